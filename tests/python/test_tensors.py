"""Torch tensors, with no torch.distributed."""

import gc

import hocket
import pytest
import torch
from jobs import ranks


@ranks(2)
def test_every_type(comm):
    names = "int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64"
    for name in f"{names} float8_e4m3fn float8_e5m2 complex64 complex128 bool".split():
        dtype = getattr(torch, name)
        data = torch.tensor([1, 3 * comm.rank, 0]).to(dtype)
        comm.allreduce(data)
        assert data.tolist() == torch.tensor([2, 3, 0]).to(dtype).tolist(), name


@ranks(5)
def test_bf16_is_rounded_once(comm):
    for holder in range(5):
        comm.allreduce(data := torch.tensor(256 if comm.rank == holder else 1, dtype=torch.bfloat16))
        assert data.item() == 260


@ranks(2)
def test_parameters_and_views(comm):
    weight = torch.nn.Parameter(torch.arange(15.0).reshape(5, 3))
    comm.allreduce(weight[1:, 1])
    expected = torch.arange(15.0).reshape(5, 3)
    expected[1:, 1] *= 2
    assert weight.requires_grad and torch.equal(weight, expected)
    comm.allgather(weight.t(), out := torch.zeros(2, 3, 5))
    assert torch.equal(out[1], expected.t())
    comm.allreduce(torch.ones(1).expand(3), out := torch.zeros(3))
    assert out.tolist() == [2, 2, 2]
    comm.allreduce(torch.tensor([1 + 1j]).conj(), out := torch.zeros(1, dtype=torch.complex64))
    assert out.item() == 2 - 2j


@ranks(3)
def test_empty_tensors(comm):
    empty = torch.empty(4, 0)
    for name in "allreduce", "reduce", "scan", "exscan", "broadcast", "alltoall":
        getattr(comm, name)(empty)
    for name in "allgather", "gather", "scatter", "reduce_scatter":
        getattr(comm, name)(empty, torch.empty(12, 0))
    comm.allreduce(data := torch.ones(1))
    assert data.item() == 3


@ranks(1)
def test_refusals(comm):
    freed = torch.ones(8)[4:]
    freed.untyped_storage().resize_(0)
    shrunk = torch.ones(8)[4:]
    shrunk.untyped_storage().resize_(20)
    for tensor, error, words in [
        (torch.ones(1).expand(3), hocket.ArgumentError, "share memory"),
        (torch.tensor([1j]).conj(), hocket.ArgumentError, "read-only"),
        (torch.ones(2).to_sparse(), hocket.ArgumentError, "sparse"),
        (torch.ones(2).to(torch.float8_e4m3fnuz), hocket.ArgumentError, "float8_e4m3fnuz"),
        (torch.ones(2, device="meta"), hocket.UnsupportedError, "meta"),
        (freed, hocket.ArgumentError, "storage"),
        (shrunk, hocket.ArgumentError, "storage"),
    ]:
        with pytest.raises(error, match=words):
            comm.allreduce(tensor)


@ranks(1)
def test_a_request_holds_the_memory_of_a_tensor_whose_data_is_swapped(comm):
    data = torch.full((1 << 22,), 7.0)
    request = comm.isend(data, 0)
    data.data = torch.zeros(1)
    gc.collect()
    comm.recv(out := torch.zeros(1 << 22), 0)
    request.wait()
    assert out.min() == 7
