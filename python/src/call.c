/* Hands a prepared call to the library, and tidies up after it. */
#include "call.h"

static hocket_status start_collective(const call *self, hocket_comm *comm)
{
    const side in = self->in, out = self->out;
    const hocket_opts *opts = &self->opts;
    hocket_dtype dtype = self->dtype;
    switch (self->kind) {
    case ALLREDUCE:
        return hocket_allreduce(comm, in.data, out.data, in.count, dtype, self->op, opts);
    case REDUCE:
        return hocket_reduce(comm, in.data, out.data, in.count, dtype, self->op, self->root, opts);
    case SCAN:
        return hocket_scan(comm, in.data, out.data, in.count, dtype, self->op, opts);
    case EXSCAN:
        return hocket_exscan(comm, in.data, out.data, in.count, dtype, self->op, opts);
    case BROADCAST:
        return hocket_broadcast(comm, self->arrays->data, self->arrays->count, dtype, self->root, opts);
    case ALLGATHER:
        return hocket_allgather(comm, in.data, out.data, in.count, dtype, opts);
    case GATHER:
        return hocket_gather(comm, in.data, out.data, in.count, dtype, self->root, opts);
    case SCATTER:
        return hocket_scatter(comm, in.data, out.data, out.count, dtype, self->root, opts);
    case REDUCE_SCATTER:
        return hocket_reduce_scatter(comm, in.data, out.data, out.count, dtype, self->op, opts);
    case ALLTOALL:
        return hocket_alltoall(comm, in.data, out.data, in.count / (size_t)self->size, dtype, opts);
    case ALLGATHERV:
        return hocket_allgatherv(comm, in.data, in.count, out.data, out.counts, out.offsets, dtype, opts);
    case GATHERV:
        return hocket_gatherv(comm, in.data, in.count, out.data, out.counts, out.offsets, dtype, self->root,
                              opts);
    case SCATTERV:
        return hocket_scatterv(comm, in.data, in.counts, in.offsets, out.data, out.count, dtype, self->root,
                               opts);
    case REDUCE_SCATTERV:
        return hocket_reduce_scatterv(comm, in.data, out.data, in.counts, dtype, self->op, opts);
    case ALLTOALLV:
        return hocket_alltoallv(comm, in.data, in.counts, in.offsets, out.data, out.counts, out.offsets,
                                dtype, opts);
    default:
        return hocket_barrier(comm, opts);
    }
}

hocket_status call_start(call *self, hocket_comm *comm)
{
    for (size_t i = 0; self->copies && i < self->array_count; i++)
        array_pack(&self->arrays[i]);
    if (self->kind == SEND)
        return hocket_send(comm, self->in.data, self->in.count, self->dtype, self->peer, self->tag,
                           &self->opts);
    if (self->kind == RECV)
        return hocket_recv(comm, self->out.data, self->out.count, self->dtype, self->peer, self->tag,
                           &self->opts);
    if (self->kind == BATCH)
        return hocket_batch(comm, self->transfers, self->array_count, &self->opts);
    return start_collective(self, comm);
}

/* What lies between the pieces of an output is not this call's to write. */
void call_deliver(const call *self)
{
    for (size_t i = 0; self->copies && i < self->array_count; i++) {
        const array *each = &self->arrays[i];
        if (!self->out.counts)
            array_unpack(each, 0, each->count);
        for (int rank = 0; self->out.counts && rank < self->size; rank++)
            array_unpack(each, self->out.offsets[rank], self->out.counts[rank]);
    }
}

PyObject *call_sources(const call *self)
{
    const int *sources = self->kind == BATCH ? self->sources + self->send_count : &self->source;
    Py_ssize_t count = self->kind == BATCH ? (Py_ssize_t)self->recv_count : self->kind == RECV;
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *source = PyLong_FromLong(sources[i]);
        if (!source || PyList_SetItem(list, i, source) < 0)
            Py_CLEAR(list);
    }
    return list;
}

void call_release_arrays(call *self)
{
    while (self->array_count)
        array_close(&self->arrays[--self->array_count]);
}

void call_release(call *self)
{
    call_release_arrays(self);
    PyMem_Free(self->sizes);
    if (self->arrays == self->few)
        return;
    PyMem_Free(self->transfers);
    PyMem_Free(self->sources);
    PyMem_Free(self->arrays);
}
