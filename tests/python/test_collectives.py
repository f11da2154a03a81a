"""Every collective against NumPy, blocking and not, on packed and strided arrays."""

import itertools

import hocket
import numpy as np
import pytest
from jobs import ranks, run_group
from numpy.testing import assert_array_equal

UNWRITTEN = -7


def values(rank, count):
    return np.arange(count, dtype=np.int64) * 3 + 1000 * (rank + 1)


def packed(array):
    return array.copy()


def every_other(array):
    return np.repeat(array, 2)[::2]


def backwards(array):
    return array[::-1].copy()[::-1]


def misaligned(array):
    return np.ndarray(array.shape, array.dtype, bytearray(b"x" + array.tobytes()), offset=1)


def check_even_forms(comm, call, make, n, root):
    me, size = comm.rank, comm.size
    everyone = np.stack([values(rank, n * size) for rank in range(size)])
    mine, piece = everyone[me], slice(me * n, me * n + n)
    untouched = np.full(n * size, UNWRITTEN)

    def result(name, data, count, **arguments):
        data, out = make(data), make(np.full(count, UNWRITTEN))
        before = data.copy()
        call(name, data, out, **arguments)
        assert_array_equal(data, before)
        return out

    def in_place(name, **arguments):
        data = make(mine)
        call(name, data, **arguments)
        return data

    for name, arguments, expected in [
        ("allreduce", {}, everyone.sum(0)),
        ("reduce", {"root": root, "op": "max"}, everyone.max(0) if me == root else None),
        ("scan", {}, everyone[: me + 1].sum(0)),
        ("exscan", {}, everyone[:me].sum(0) if me else None),
        ("alltoall", {}, everyone[:, piece].ravel()),
    ]:
        out = result(name, mine, n * size, **arguments)
        assert_array_equal(out, untouched if expected is None else expected, name)
        assert_array_equal(in_place(name, **arguments), mine if expected is None else expected, name)
    assert_array_equal(in_place("broadcast", root=root), everyone[root])
    assert_array_equal(result("allgather", mine[:n], n * size), everyone[:, :n].ravel())
    gathered = result("gather", mine[:n], n * size, root=root)
    assert_array_equal(gathered, everyone[:, :n].ravel() if me == root else untouched)
    assert_array_equal(result("scatter", mine, n, root=root), everyone[root, piece])
    assert_array_equal(result("reduce_scatter", mine, n, op=hocket.Op.MIN), everyone.min(0)[piece])

    whole = make(mine)
    call("allgather", whole[piece], whole)
    assert_array_equal(whole, np.concatenate([everyone[r, r * n : r * n + n] for r in range(size)]))
    whole = make(mine)
    call("reduce_scatter", whole, whole[piece])
    assert_array_equal(whole[piece], everyone.sum(0)[piece])


def spaced(pieces):
    """The pieces in falling order with gaps between, and their offsets."""
    offsets = [sum(len(piece) + 1 for piece in pieces[rank + 1 :]) for rank in range(len(pieces))]
    return np.concatenate([np.append(piece, UNWRITTEN) for piece in reversed(pieces)]), offsets


def check_uneven_forms(comm, call, make, n, root):
    me, everyone = comm.rank, range(comm.size)
    counts = [rank * n for rank in everyone]
    pieces = [values(rank, counts[rank]) for rank in everyone]
    joined = np.concatenate(pieces)
    gapped, offsets = spaced(pieces)

    def blank(like):
        return make(np.full_like(like, UNWRITTEN))

    call("allgatherv", make(pieces[me]), out := blank(joined), counts)
    assert_array_equal(out, joined)
    call("allgatherv", make(pieces[me]), out := blank(gapped), np.array(counts), offsets)
    assert_array_equal(out, gapped)
    if me == root:
        call("gatherv", make(pieces[me]), out := blank(gapped), counts, offsets, root)
        assert_array_equal(out, gapped)
        call("scatterv", make(gapped), out := blank(pieces[me]), counts, offsets, root)
    else:
        call("gatherv", make(pieces[me]), root=root)
        call("scatterv", None, out := blank(pieces[me]), root=root)
    assert_array_equal(out, pieces[me])
    call("reduce_scatterv", make(joined * (me + 1)), out := blank(pieces[me]), counts)
    assert_array_equal(out, pieces[me] * sum(rank + 1 for rank in everyone))

    sent = [values(10 * me + to, (me + 2 * to) * n) for to in everyone]
    received = [values(10 * sender + me, (sender + 2 * me) * n) for sender in everyone]
    (data, offsets), (expected, out_offsets) = spaced(sent), spaced(received)
    counts, out_counts = list(map(len, sent)), list(map(len, received))
    call("alltoallv", make(data), out := blank(expected), counts, out_counts, offsets, out_offsets)
    assert_array_equal(out, expected)


@pytest.mark.parametrize(("size", "transport"), [(1, None), (3, None), (3, "tcp")])
def test_every_collective(size, transport):
    def body(comm):
        def blocking(name, *arguments, **named):
            assert getattr(comm, name)(*arguments, **named) is None

        def started(name, *arguments, **named):
            assert getattr(comm, "i" + name)(*arguments, **named).wait() is True

        makers = [packed, every_other, backwards, misaligned]
        for turn, (call, make, n) in enumerate(itertools.product([blocking, started], makers, [0, 5, 9001])):
            call("barrier")
            check_even_forms(comm, call, make, n, root=turn // 2 % size)
            check_uneven_forms(comm, call, make, n, root=turn // 2 % size)

    run_group(size, body, transport=transport)


@ranks(3)
def test_every_numpy_type_and_reduction(comm):
    folds = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
    bitwise = {"band": np.bitwise_and, "bor": np.bitwise_or, "bxor": np.bitwise_xor}
    for code in "bBhHiIlLqQefdFD":
        dtype = np.dtype(code)
        # Negative values tell signed from unsigned.
        everyone = np.array([[1, 2, -3], [4, -1, 2], [2, 5, 1]]).astype(dtype)
        chosen = {"sum": np.add} if dtype.kind == "c" else folds if dtype.kind == "f" else folds | bitwise
        for name, fold in chosen.items():
            data = everyone[comm.rank].copy()
            comm.allreduce(data, op=name)
            assert_array_equal(data, fold.reduce(everyone, dtype=dtype), f"{dtype} {name}")
    data = np.array([float(comm.rank)])
    comm.allreduce(data, None, hocket.Op.AVG)
    assert data == 1


@ranks(3)
def test_bools(comm):
    everyone = np.array([[0, 1, 1, 0, 1, 0, 1], [0, 1, 0, 1, 1, 0, 0], [0, 1, 0, 0, 0, 1, 1]], dtype=bool)
    comm.broadcast(data := everyone[comm.rank].copy(), 1)
    assert_array_equal(data, everyone[1])
    comm.gather(everyone[comm.rank], out := np.zeros_like(everyone))
    assert comm.rank or (out == everyone).all()
    for op, fold in {"sum": np.any, "max": np.any, "prod": np.all, "min": np.all}.items():
        comm.allreduce(data := everyone[comm.rank].copy(), op=op)
        assert_array_equal(data.view(np.uint8), fold(everyone, 0).astype(np.uint8))


@ranks(3)
def test_sends_and_receives(comm):
    after, before = (comm.rank + 1) % 3, (comm.rank - 1) % 3
    for make, count in itertools.product([packed, every_other], [0, 4, 100_000]):
        out = make(np.zeros(count, np.int64))
        sending = comm.isend(make(values(comm.rank, count)), after, tag=5)
        assert comm.recv(out, before, 5) == before
        sending.wait()
        assert_array_equal(out, values(before, count))


@ranks(3)
def test_receive_from_any_source(comm):
    if comm.rank:
        return comm.send(np.array([comm.rank * 10]), 0)
    first, second = np.zeros(1, int), np.zeros(1, int)
    sender = comm.recv(first)
    request = comm.irecv(second, hocket.ANY_SOURCE)
    request.wait()
    assert {sender, request.source} == {1, 2}
    assert (first, second) == (sender * 10, request.source * 10)


@ranks(3)
def test_batches(comm):
    after, before = (comm.rank + 1) % 3, (comm.rank - 1) % 3
    large, small = every_other(np.zeros(100_000, np.int64)), np.zeros(2, np.float32)
    sends = [(values(comm.rank, len(large)), after), (np.float32([comm.rank, 1]), before, 9)]
    recvs = [(small, hocket.ANY_SOURCE, 9), (large, before)]
    assert comm.batch(sends, recvs) == [after, before]
    assert_array_equal(large, values(before, len(large)))
    assert small.tolist() == [after, 1]
    request = comm.ibatch(recvs=recvs, sends=sends)
    request.wait()
    assert request.sources == [after, before]
    assert comm.batch() == []


@ranks(4)
def test_split(comm):
    part = comm.split(None if comm.rank == 3 else comm.rank % 2, key=-comm.rank)
    comm.close()
    if comm.rank == 3:
        assert part is None
    else:
        assert part.allgather_object(comm.rank) == ([1] if comm.rank == 1 else [2, 0])


@pytest.mark.parametrize("size", [1, 3])
def test_objects(size):
    def value(*numbers):
        return {"numbers": numbers, "text": "é" * (70_000 * numbers[0])}

    def body(comm):
        me, everyone, root = comm.rank, range(size), size - 1
        assert comm.broadcast_object(value(me), root) == value(root)
        assert comm.allgather_object(value(me)) == [value(rank) for rank in everyone]
        assert comm.gather_object(value(me), root) == ([value(r) for r in everyone] if me == root else None)
        assert comm.scatter_object([value(r) for r in everyone] if me == root else None, root) == value(me)
        assert comm.alltoall_object([value(me, to) for to in everyone]) == [value(r, me) for r in everyone]
        if me:
            comm.send_object(value(me), 0, tag=3)
            assert comm.recv_object(0) is None
        for _ in range(size - 1 if me == 0 else 0):
            received, source = comm.recv_object_with_source(tag=3)
            assert received == value(source)
            comm.send_object(None, source)

    run_group(size, body)
