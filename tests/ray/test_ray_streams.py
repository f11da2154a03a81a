"""What a device tensor brings to the communicator. There is no device: torch's `meta` stands in for one."""

from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from hocket.ray import Group
from hocket.ray._group import Options

STREAM = 0x5000
PEER = Options(dst_rank=1, src_rank=1, dst_gpu_index=3, src_gpu_index=3)


@pytest.mark.parametrize("length", [2, 100_000])
@pytest.mark.parametrize(("device", "stream"), [("meta", STREAM), ("cpu", None)])
def test_every_call_carries_the_current_stream(monkeypatch, device, stream, length):
    module = SimpleNamespace(current_stream=lambda _: SimpleNamespace(meta_stream=STREAM))
    monkeypatch.setattr(torch, "meta", module, raising=False)
    communicator = mock.Mock(rank=0, size=2)
    group = Group("default", communicator, [])
    tensor, *pieces = (torch.zeros(length, device=device) for _ in range(3))
    group.allreduce([tensor])
    group.reduce([tensor])
    group.broadcast([tensor])
    group.allgather([pieces], [tensor])
    group.reducescatter([tensor], [pieces])
    group.send([tensor], PEER)
    group.recv([tensor], PEER)
    calls = communicator.method_calls
    assert len(calls) >= 7
    assert {(str(call.args[0].device), call.kwargs["stream"]) for call in calls} == {(device, stream)}
    assert [call.kwargs["peer_device"] for call in calls[-2:]] == [3, 3]
