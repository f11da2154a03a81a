"""The kinds of array that calls take."""

import array
import ctypes
import gc
import mmap
import random
import tracemalloc
import weakref

import hocket
import numpy as np
import pytest
from jobs import eventually, ranks
from numpy.testing import assert_array_equal


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@ranks(3)
def test_one_column_leaves_the_others_alone(comm):
    def table(rank):
        return np.arange(15.0).reshape(5, 3) + 100 * rank

    def check(data, column):
        expected = table(comm.rank)
        expected[:, 1] = column
        assert_array_equal(data, expected)

    comm.broadcast((data := table(comm.rank))[:, 1], 2)
    check(data, table(2)[:, 1])
    comm.scatter(table(7).T, (data := table(comm.rank))[:, 1:2])
    check(data, table(7)[:, comm.rank])
    comm.reduce((data := table(comm.rank))[:, 1])
    check(data, sum(map(table, range(3)))[:, 1] if comm.rank == 0 else table(comm.rank)[:, 1])


def random_view(chance, shape, dtype):
    """A view of that shape with its axes permuted, reversed and stepped, and the array behind it."""
    order = chance.sample(range(len(shape)), len(shape))
    steps = [chance.choice([1, 1, 2, -1, -3]) for _ in shape]
    base = np.zeros([shape[axis] * abs(steps[axis]) for axis in order], dtype)
    return base.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)], base


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
@ranks(1)
def test_random_views_are_read_and_written_in_row_major_order(comm, wrap):
    chance = random.Random(1)
    for _ in range(400):
        shape = [chance.randint(1, 4) for _ in range(chance.randint(1, 4))]
        dtype = chance.choice(["u1", "i2", "f4", "f8", "c16"])
        (data, _), (out, base) = random_view(chance, shape, dtype), random_view(chance, shape, dtype)
        data[...] = (np.arange(data.size) % 200 + 1).reshape(shape)
        count = chance.randint(0, data.size)
        first, out_first = chance.randint(0, data.size - count), chance.randint(0, data.size - count)
        comm.alltoallv(wrap(data), wrap(out), [count], [count], [first], [out_first])
        expected = np.zeros(data.size, dtype)
        expected[out_first : out_first + count] = data.ravel()[first : first + count]
        assert_array_equal(out.ravel(), expected)
        assert np.count_nonzero(base) == count


@ranks(2)
def test_buffer_objects(comm):
    for data in array.array("f", [1, 2]), (ctypes.c_double * 2)(1, 2), bytearray([1, 2]), mmap.mmap(-1, 2):
        data[0], data[1] = 1, 2
        comm.allreduce(data)
        assert [data[0], data[1]] == [2, 4]
    comm.allgather(b"ab" if comm.rank else memoryview(b"c.d.")[::2], out := bytearray(4))
    assert out == b"cdab"
    comm.allreduce(np.float32(1.5), total := np.zeros((), np.float32))
    assert total == 3


@ranks(2)
def test_dlpack(comm):
    for wrap in OnlyDLPack, OldDLPack:
        for code in "bBhHiIlLefdFD":
            data = np.array([1, -2 * comm.rank]).astype(code)
            comm.allreduce(wrap(data) if comm.rank else data)
            assert_array_equal(data, np.array([2, -2]).astype(code))
        alive = weakref.ref(data)
        del data
        assert alive() is None
        (frozen := np.ones(2)).flags.writeable = False
        with pytest.raises(hocket.ArgumentError, match="read-?only"):
            comm.allreduce(wrap(frozen))


@ranks(2)
def test_dtype_reinterprets_bytes(comm):
    halves = np.array([0x3F80, 0, 0x4000], np.uint16)  # 1 and 2 as bf16
    comm.allreduce(halves[::2], dtype="bf16")
    assert halves.tolist() == [0x4000, 0, 0x4080]
    comm.allreduce(raw := bytearray(np.float32([1.5, 2]).tobytes()), dtype=hocket.DType.F32)
    assert np.frombuffer(raw, np.float32).tolist() == [3, 4]
    records = np.array([(comm.rank, 2.5)], dtype=[("Owner", "i1"), ("mass", "f8")])
    comm.broadcast(records, 1, dtype="u8")
    assert records.tolist() == [(1, 2.5)]


@ranks(2)
def test_read_only_arrays_serve_as_inputs(comm):
    ones = np.broadcast_to(1.0, 4)
    comm.allreduce(ones, out := np.zeros(4))
    assert out.tolist() == [2] * 4
    comm.broadcast(out if comm.rank else ones)
    comm.reduce(ones if comm.rank else out)
    assert out.tolist() == [1 if comm.rank else 3] * 4


@ranks(2)
def test_packed_arrays_are_used_where_they_lie(comm):
    data = np.zeros(3)
    if comm.rank == 0:
        comm.barrier()
        return comm.send(np.ones(3), 1)
    request = comm.irecv(data, 0)
    comm.barrier()
    # A copy would reach the array only once the request is asked.
    eventually(data.all)
    request.wait()


@ranks(2)
def test_from_address(comm):
    data = np.arange(6, dtype=np.int32)
    comm.allreduce(hocket.from_address(data.ctypes.data, 2, hocket.DType.I32, data))
    comm.allreduce(hocket.from_address(data.ctypes.data + 12, 2, "i32", shape=[2], strides=[2]))
    assert data.tolist() == [0, 2, 2, 6, 4, 10]
    for words, arguments, named in [
        ("no memory", (0, 1, "u8"), {}),
        ("overflow", (8, 2**62, "f64"), {}),
        ("shape makes 6", (8, 5, "u8"), {"shape": (2, 3), "strides": (3, 1)}),
        ("strides has 1", (8, 6, "u8"), {"shape": (2, 3), "strides": (1,)}),
        ("at most 64", (8, 1, "u8"), {"shape": (1,) * 65, "strides": (1,) * 65}),
        ("host, cuda, npu", (8, 1, "u8"), {"memory": "tape"}),
    ]:
        with pytest.raises(hocket.ArgumentError, match=words):
            hocket.from_address(*arguments, **named)


@ranks(2)
def test_device_memory_reaches_the_library_and_is_never_touched(comm):
    on_device = hocket.from_address(4096, 4, "f32", memory="cuda", device=1)
    with pytest.raises(hocket.UnsupportedError, match="device back end"):
        comm.allreduce(on_device)
    with pytest.raises(hocket.ArgumentError, match="same device"):
        comm.allreduce(on_device, np.zeros(4, np.float32))
    with pytest.raises(hocket.UnsupportedError, match="contiguous"):
        comm.allreduce(hocket.from_address(4096, 4, "f32", shape=[4], strides=[2], memory="npu"))
    comm.barrier()


@ranks(2)
def test_alloc(comm):
    shared = comm.alloc((comm.rank + 1, 3), np.float32)
    assert (shared.shape, shared.dtype, shared.any()) == ((comm.rank + 1, 3), np.float32, False)
    assert shared.ctypes.data % mmap.PAGESIZE == 0
    assert comm.alloc(0).shape == (0,)
    assert comm.alloc(np.array([2, 1])).shape == (2, 1)
    large = comm.alloc_bytes(1 << 20)
    if comm.rank:
        large[-1] = 9
        comm.send(large, 0)
    else:
        comm.recv(large)
    assert large[-1] == 9


def mappings():
    with open("/proc/self/maps") as lines:
        return sum("memfd:hocket" in line for line in lines)


def test_allocated_memory_lasts_exactly_as_long_as_its_views():
    comm = hocket.init()
    view = comm.alloc(1000)[10:]
    view[:] = 5
    comm.close()
    del comm
    gc.collect()
    assert view.sum() == 4950
    assert mappings()
    del view
    assert not mappings()


@ranks(1)
def test_calls_leak_nothing(comm):
    def work():
        data = np.ones(4)
        comm.iallreduce(OnlyDLPack(data[::2])).add_done_callback(id)
        comm.iallgatherv(data, data.copy(), [4]).wait()
        comm.ibatch([(data, 0)], [(data.copy(), 0)])
        comm.allgather_object(comm.alloc(2).shape)
        for bad in [1], data[::-1].astype(">f8"):
            try:
                comm.ialltoallv(data, bad, [4], [4])
            except hocket.ArgumentError:
                continue

    def used_after(rounds):
        for _ in range(rounds):
            work()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    before = used_after(50)
    assert used_after(1000) - before < 16 * 1000
