"""Making, mixing and destroying groups."""

import os
import random
import time
from datetime import timedelta
from unittest import mock

import hocket
import hocket.torch
import pytest
import torch
import torch.distributed as dist
from torch_job import SHARED, needs_backend_class

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def total(value, group=None):
    tensor = torch.tensor([value])
    dist.all_reduce(tensor, group=group)
    return tensor.item()


@pytest.mark.parametrize("world, part", [("hocket", "hocket"), ("gloo", "hocket"), ("hocket", "gloo")])
def test_subgroups(job, world, part):
    def body(rank):
        group = dist.new_group([0, 2], backend=part)
        assert total(rank + 1) == 6
        if rank != 1:
            assert (dist.get_backend(), dist.get_backend(group)) == (world, part)
            assert total(rank + 1, group) == 4
            if part == "hocket":
                assert hocket.torch.communicator(group).size == 2
            else:
                with pytest.raises(hocket.ArgumentError, match="no hocket back end"):
                    hocket.torch.communicator(group)
            dist.destroy_process_group(group)
        assert total(rank) == 3

    job.run(body, backend=world)


def test_pg_options_choose_the_allreduce(job):
    def body(rank):
        group = dist.new_group(pg_options={"custom_allreduce": "off", "p2p_check": "on"})
        assert total(rank + 1, group) == 3
        assert "HOCKET_CUSTOM_ALLREDUCE is off" in hocket.torch.communicator(group).describe()
        for name in ("p2p_check", "colour"):
            with pytest.raises(hocket.ArgumentError, match=name):
                dist.new_group(pg_options={name: "maybe"})

    job.run(body, 2)


def test_one_rank(job):
    assert job.run(lambda rank: total(5), 1) == [5]


def test_across_hosts(job, monkeypatch):
    monkeypatch.setenv("HOCKET_TRANSPORT", "tcp")
    monkeypatch.setenv("HOCKET_INTERFACE", "lo")

    def body(rank):
        pieces = [torch.empty(50_000 * peer) for peer in range(3)]
        dist.all_gather(pieces, torch.full((50_000 * rank,), float(rank)), async_op=True).get_future().wait()
        return total(torch.cat(pieces).sum().item()), "tcp" in hocket.torch.communicator().describe().lower()

    assert job.run(body) == [(750_000, True)] * 3


@pytest.mark.parametrize("kind", ["file", "tcp"])
def test_fifty_groups_in_turn_on_one_store(job, kind):
    def body(rank):
        if kind == "file":
            store = dist.FileStore(str(job.folder / "shared"), -1)
        elif rank == 0:
            store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
            (job.folder / "port").write_text(str(store.port))
            job.signal("serving")
        else:
            job.wait_for("serving")
            store = dist.TCPStore("127.0.0.1", int((job.folder / "port").read_text()))
        delays, descriptors = random.Random(1), []
        for turn in range(50):
            time.sleep(delays.uniform(0, 0.05) * (rank == turn % 2 and turn % 5 == 0))
            dist.init_process_group("hocket", store=store, rank=rank, world_size=3)
            assert total(turn + rank) == 3 * turn + 3
            dist.destroy_process_group()
            descriptors.append(len(os.listdir("/proc/self/fd")))
        assert descriptors[-1] <= descriptors[1] + 5

    job.run(body, backend=None)


@needs_backend_class
@pytest.mark.parametrize(
    "config", [SHARED, "cuda:gloo,cpu:hocket", "cpu:hocket,cuda:fake", "cuda:fake,cpu:hocket"]
)
def test_a_shared_group_keeps_both_halves(job, config):
    import torch.testing._internal.distributed.fake_pg  # noqa: F401  (registers a third party's back end)

    def body(rank):
        for group in (dist.group.WORLD, dist.new_group([0, 1])):
            assert group._get_backend(CPU).name() == "hocket"
            other = group._get_backend(CUDA)
            assert other.name() in config.replace("hocket", "")
            assert total(rank + 1, group) == 3
            if other.name() == "gloo":  # with no GPU, only a direct call reaches that half
                tensor = torch.tensor([rank + 1])
                other.allreduce([tensor]).wait()
                assert tensor.item() == 3

    job.run(body, 2, config)


@needs_backend_class
def test_split_group(job):
    """DeviceMesh makes its groups this way where there are GPUs."""

    def body(rank):
        part = dist.group.WORLD.split_group([0, 2] if rank != 1 else [1], group_name=f"part{rank % 2}")
        tensor = torch.tensor([rank + 1])
        part.allreduce([tensor]).wait()
        only_first = dist.group.WORLD.split_group([0], group_name="first")
        if rank and only_first is not None:
            with pytest.raises(hocket.Error, match="closed"):
                only_first.allreduce([tensor])
        return tensor.item()

    assert job.run(body, backend="hocket") == [4, 2, 4]


@needs_backend_class
def test_debug_wrapper_in_a_shared_group(job):
    def body(rank):
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        job.join(rank, 2, SHARED)
        return total(rank + 1), hocket.torch.communicator().size

    assert job.run(body, 2, None) == [(3, 2)] * 2


def test_an_old_release_refuses_to_share_a_group(job):
    def body(rank):
        hocket.torch._backend.AVAILABLE = False
        with pytest.raises(hocket.UnsupportedError, match="needs PyTorch 2.14 or later"):
            job.join(rank, 1, SHARED)

    job.run(body, 1, None)


def test_too_old_a_release_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.6.0+cpu")
    monkeypatch.setattr(hocket.torch._release, "RELEASE", (2, 6))
    with pytest.raises(hocket.UnsupportedError, match=r"needs PyTorch 2\.7 or later, and this is 2\.6\.0"):
        hocket.torch.register()


@pytest.mark.parametrize(
    "setting, passed, expected",
    [
        ("7", None, None),
        ("7", timedelta(seconds=50), 50),
        ("7", timedelta(minutes=30), 1800),  # equal to PyTorch's default, but passed
        ("", None, 1800),
    ],
)
def test_which_timeout_wins(job, monkeypatch, setting, passed, expected):
    monkeypatch.setenv("HOCKET_TIMEOUT", setting)

    def body(rank):
        with mock.patch("hocket.init", wraps=hocket.init) as init:
            job.join(rank, 1, timeout=passed)
        return init.call_args.kwargs["timeout"]

    assert job.run(body, 1, None) == [expected]
