"""Calls in flight: their handles and futures, and who else may be listening."""

import contextlib
import gc
import threading
import time
import weakref
from datetime import timedelta

import hocket
import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch_job import both_shapes, needs_backend_class

seen = []  # each rank has its own


class Listener(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        seen.append(str(function))
        return function(*arguments, **keywords or {})


@both_shapes
def test_a_call_is_pending_until_the_peer_joins(job, backend):
    def body(rank):
        tensor = torch.ones(3)
        if rank:
            job.wait_for("checked")
            return dist.all_reduce(tensor)
        work = dist.all_reduce(tensor, async_op=True)
        doubled = work.get_future().then(lambda future: future.value()[0] * 2)
        with pytest.raises(hocket.TimeoutError, match="still running"):
            work.wait(timedelta(milliseconds=20))
        assert not work.is_completed() and not doubled.done()
        job.signal("checked")
        assert doubled.wait().tolist() == [4, 4, 4]
        assert work.is_completed() and work.wait() and work.result()[0].tolist() == [2, 2, 2]
        assert work.get_future().value()[0].data_ptr() == tensor.data_ptr()

    job.run(body, 2, backend)


def test_a_dropped_work_still_ends_and_frees_its_tensors(job):
    def body(rank):
        if rank:
            job.wait_for("started")
        strided, temporary = torch.ones(4, 2).t(), torch.ones(1 << 20)
        alive = weakref.ref(temporary)
        dist.all_reduce(temporary, async_op=True)
        dist.all_reduce(strided, async_op=True)
        del temporary
        assert rank or alive() is not None
        job.signal("started")
        while not (strided == 2).all():
            time.sleep(0.005)
        while alive() is not None:
            time.sleep(0.005)

    job.run(body, 2)


def test_a_barrier_ends_the_calls_before_it(job):
    def body(rank):
        for _ in range(200):
            strided = torch.ones(4, 2).t()
            dist.all_reduce(strided, async_op=True)
            dist.barrier()
            assert strided[0, 0].item() == 2

    job.run(body, 2)


def test_finished_calls_leave_nothing_for_the_garbage_collector(job):
    def body(rank):
        gc.disable()
        alive = []
        for _ in range(20):
            tensor = torch.ones(4, 2).t()
            alive.append(weakref.ref(tensor))
            dist.all_reduce(tensor, async_op=True).get_future().wait()
        del tensor
        while any(reference() is not None for reference in alive):
            time.sleep(0.005)

    job.run(body, 2)


def test_a_futures_callback_may_wait_for_another_call(job):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()

    def body(rank):
        for _ in range(20):
            future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
            assert future.then(again).then(again).wait()[0].item() == 8

    job.run(body, 2)


def test_a_second_thread_may_call_while_the_first_waits(job):
    def body(rank):
        first, second = torch.ones(1), torch.ones(2)
        if rank:
            job.wait_for("both started")
            dist.all_reduce(first)
            dist.all_reduce(second)
        else:
            thread = threading.Thread(target=dist.all_reduce, args=[first])
            thread.start()
            while not dist.group.WORLD._get_sequence_number_for_group():
                time.sleep(0.005)
            time.sleep(0.1)
            work = dist.all_reduce(second, async_op=True)
            job.signal("both started")
            work.wait()
            thread.join()
        assert torch.cat([first, second]).tolist() == [2, 2, 2]

    job.run(body, 2)


@needs_backend_class
@pytest.mark.parametrize("watched", [False, True])
def test_every_method_by_each_name(job, watched):
    def body(rank):
        group, own, two = dist.group.WORLD, torch.tensor([rank + 1.0]), torch.tensor([rank, rank + 2.0])
        gathered, summed, swapped = [1, 2], [1 + 4 * rank], [2 * rank, 2 * rank + 1]
        cases = [
            ("all_gather_single _allgather_base", lambda out: (out, own), gathered),
            (
                "all_gather_single_coalesced allgather_into_tensor_coalesced",
                lambda out: ([out], [own]),
                gathered,
            ),
            ("reduce_scatter_single _reduce_scatter_base", lambda out: (out, two), summed),
            (
                "reduce_scatter_single_coalesced reduce_scatter_tensor_coalesced",
                lambda out: ([out], [two]),
                summed,
            ),
            ("all_to_all_single alltoall_base", lambda out: (out, two, [], []), swapped),
        ]
        with Listener() if watched else contextlib.nullcontext():
            for names, arguments, expected in cases:
                for name in names.split():
                    output = torch.empty(len(expected))
                    work = getattr(group, name)(*arguments(output))
                    while not work.is_completed():
                        pass
                    assert output.tolist() == expected
            dist.gather_single(own, two if rank == 0 else None, dst=0)
            assert rank or two.tolist() == [1, 2]

    job.run(body, 2)


@needs_backend_class
def test_a_waited_call_leaves_the_list_for_compiled_graphs(job):
    def body(rank):
        listed = torch._C._distributed_c10d._get_work_registry_size
        with functional.allow_inflight_collective_as_graph_input_ctx():
            tensor = torch.ones(1)
            work = dist.all_reduce(tensor, async_op=True)
            assert listed() == 1 and work.wait() and listed() == 0

    job.run(body, 2)


@needs_backend_class
def test_modes_hooks_and_the_profiler_see_calls(job):
    def body(rank):
        tensor = torch.ones(2)
        with Listener():
            dist.all_reduce(tensor)
        assert seen == ["c10d.allreduce_.default"]
        with torch.profiler.profile() as profile:
            work = dist.all_reduce(tensor, async_op=True)
            while not work.is_completed():
                pass
        assert "c10d::allreduce_" in [event.name for event in profile.events()]
        dist.group.WORLD.register_pre_hook(1, lambda call: seen.append(call.name.name))
        dist.all_reduce(tensor)
        assert seen[1:] == ["ALLREDUCE"] and tensor.tolist() == [8, 8]

    job.run(body, 2)
