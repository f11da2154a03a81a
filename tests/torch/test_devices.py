"""What a device tensor passes down. With no GPU, host tensors pose as being on one."""

from unittest import mock

import hocket
import pytest
import torch
import torch.distributed as dist
from hocket.torch._calls import Calls


class OnDevice(torch.Tensor):
    device = torch.device("cuda", 1)
    is_cpu = False


def on_device(*shape):
    return torch.ones(shape).as_subclass(OnDevice)


@pytest.fixture
def stream():
    current = mock.Mock(cuda_stream=64)
    with (
        mock.patch("torch.cuda.current_stream", {OnDevice.device: current}.get),
        mock.patch("torch.cuda.stream"),
    ):
        yield current


@pytest.fixture
def calls(monkeypatch):
    """On a mock communicator, which gets each array as the arguments that describe it."""
    monkeypatch.setattr("hocket.torch._buffers.from_address", lambda *_, **place: place)
    comm = mock.Mock(rank=0, size=2)
    for name in ("iallreduce", "iallgatherv", "isend", "irecv"):
        getattr(comm, name).return_value.exception.return_value = None
    return Calls(comm, [])


PLACE = {"memory": "cuda", "device": 1}


def test_each_call_passes_its_device_and_the_current_stream(calls, stream):
    for stream.cuda_stream in (64, 128):
        calls.allreduce([on_device(2)], dist.AllreduceOptions())
        calls.comm.iallreduce.assert_called_with(
            PLACE, None, hocket.Op.SUM, timeout=None, stream=stream.cuda_stream
        )


def allreduce_bools(calls, op):
    options = dist.AllreduceOptions()
    options.reduceOp = getattr(dist.ReduceOp, op)
    calls.allreduce([torch.ones(2, dtype=torch.bool).as_subclass(OnDevice)], options)


@pytest.mark.parametrize(
    ("op", "on_bytes"),
    [("SUM", "MAX"), ("MAX", "MAX"), ("BOR", "MAX"), ("PRODUCT", "MIN"), ("MIN", "MIN"), ("BAND", "MIN")],
)
def test_bools_are_reduced_as_bytes(calls, stream, monkeypatch, op, on_bytes):
    monkeypatch.setattr("hocket.torch._buffers.from_address", lambda _, count, code, *__, **___: code)
    allreduce_bools(calls, op)
    calls.comm.iallreduce.assert_called_once_with(
        hocket.DType.U8, None, hocket.Op[on_bytes], timeout=None, stream=64, label="torch.bool"
    )


@pytest.mark.parametrize("op", ["AVG", "BXOR"])
def test_other_reductions_of_bools_are_refused(calls, stream, op):
    with pytest.raises(hocket.ArgumentError, match=f"{op} is not supported for bools"):
        allreduce_bools(calls, op)
    calls.comm.refuse.assert_called_once()


def test_the_streams_handle_is_read_after_staging(calls, stream, monkeypatch):
    """That is when torch_npu submits the copy."""

    def stage(tensor):
        stream.cuda_stream = 128
        return tensor.contiguous()

    monkeypatch.setattr("hocket.torch._buffers._packed_copy", stage)
    calls.send([on_device(2, 2).t()], 1, 0)
    calls.comm.isend.assert_called_once_with(PLACE, 1, 0, timeout=None, stream=128)


def test_transfers_use_tag_0(calls, stream):
    calls.send([on_device(2)], 1, 7)
    calls.recv([on_device(2)], 1, 7)
    for start in (calls.comm.isend, calls.comm.irecv):
        start.assert_called_once_with(PLACE, 1, 0, timeout=None, stream=64)


def test_a_list_is_copied_out_on_the_calls_stream(calls, stream):
    calls.allgather([[on_device(2), on_device(3)]], [on_device(2)], dist.AllreduceOptions()).wait()
    calls.comm.iallgatherv.assert_called_once_with(PLACE, PLACE, [2, 3], None, timeout=None, stream=64)
    torch.cuda.stream.assert_called_once_with(stream)
    stream.synchronize.assert_called_once_with()


def test_the_native_back_end_refuses_clearly(job, stream, monkeypatch):
    monkeypatch.setenv("HOCKET_BACKEND", "native")

    def body(rank):
        with pytest.raises(hocket.UnsupportedError, match="native"):
            dist.group.WORLD.calls.allreduce([on_device(2)], dist.AllreduceOptions())

    job.run(body, 2)
