"""Making, finding and destroying groups."""

import ctypes
import os
import subprocess
import sys
import threading
import time

import hocket
import hocket.ray as collective
import numpy as np
import pytest
import ray
from ray_support import (
    AsyncWorker,
    Worker,
    actor_id,
    each,
    failure,
    get,
    join,
    leave,
    on,
    start,
    stored_keys,
    sum_of_ranks,
    wait_until,
)


def facts(_, name="default"):
    return (
        collective.is_group_initialized(name),
        collective.get_rank(name),
        collective.get_collective_group_size(name),
    )


def test_a_group_made_by_its_actors(actors):
    assert each(actors, facts) == [(False, -1, -1)] * 3
    for members in (actors, actors[::-1], actors[1:], actors[:1]):
        size = len(members)
        join(members)
        assert stored_keys() == []
        assert each(members, facts) == [(True, rank, size) for rank in range(size)]
        assert each(members, sum_of_ranks) == [size * (size + 1) // 2] * size
        assert "twice" in str(failure(members[0].run.remote(collective.init_collective_group, size, 0)))
        leave(members)
        assert each(actors, facts) == [(False, -1, -1)] * 3
    assert "'default' is not initialized" in str(failure(actors[0].run.remote(collective.barrier)))


def test_a_group_declared_by_the_driver_needs_no_other_actor(actors):
    before = set(ray._private.state.actors())
    for ranks in ([2, 0, 1], [0, 1, 2]):
        collective.create_collective_group(actors, 3, ranks)
        assert each(actors, facts) == [(True, rank, 3) for rank in ranks]
        assert each(actors, sum_of_ranks) == [6] * 3
        leave(actors)
        assert stored_keys() == []
        assert each(actors, facts) == [(False, -1, -1)] * 3
    assert set(ray._private.state.actors()) <= before | {actor_id(actor) for actor in actors}


def test_two_ranks_of_a_declared_group_talk_while_the_third_makes_no_call(actors):
    def work(rank):
        data = np.array([rank + 7])
        (collective.recv if rank else collective.send)(data, 1 - rank)
        return data[0]

    collective.create_collective_group(actors, 3, [0, 1, 2])
    assert each(actors[:2], work) == [7, 7]


def test_an_actor_that_is_already_busy_finds_the_declaration(actors):
    def serve(rank):
        wait_until(lambda: collective.is_group_initialized("default"))
        return sum_of_ranks(rank)

    replies = start(actors, serve)
    collective.create_collective_group(actors, 3, [0, 1, 2])
    assert get(replies) == [6] * 3


def test_an_actor_outside_a_declared_group_is_no_member(actors):
    collective.create_collective_group(actors[:2], 2, [0, 1])
    assert each(actors, facts)[2] == (False, -1, -1)
    with pytest.raises(RuntimeError, match="twice"):
        collective.create_collective_group(actors[2:], 1, [0])
    leave(actors[2:])
    assert each(actors[:2], sum_of_ranks) == [3, 3]


def test_actors_may_also_initialize_a_declared_group(actors):
    collective.create_collective_group(actors, 3, [0, 1, 2])
    error = failure(actors[0].run.remote(collective.init_collective_group, 3, 1))
    assert "declared this actor rank 0 of 3" in str(error.cause)
    join(actors)
    assert each(actors, sum_of_ranks) == [6] * 3


def test_a_late_destroy_spares_a_newer_group_of_the_same_name(actors):
    collective.create_collective_group(actors, 3, [0, 1, 2])
    each(actors, sum_of_ranks)
    leave(actors[:1])
    collective.create_collective_group(actors[:2], 2, [1, 0])
    leave(actors[2:])
    assert each(actors[:2], facts) == [(True, 1, 2), (True, 0, 2)]
    assert each(actors[:2], sum_of_ranks) == [3, 3]
    assert len(stored_keys()) == 1


def test_destroy_ends_a_start_that_is_still_waiting(actors, tmp_path):
    busy = actors[2].run.remote(wait_until, (tmp_path / "go").exists)
    collective.create_collective_group(actors, 3, [0, 1, 2])
    leave(actors[:2])
    (tmp_path / "go").touch()
    get(busy)
    assert each(actors, facts) == [(False, -1, -1)] * 3


def test_a_late_actor_does_not_spoil_a_declared_group_that_nobody_has_used(actors, tmp_path):
    busy = actors[1].run.remote(wait_until, (tmp_path / "go").exists)
    collective.create_collective_group(actors[:2], 2, [0, 1], gloo_timeout=2000)
    wait_until(lambda: on(actors[0], lambda: not collective._membership._seats))
    (tmp_path / "go").touch()
    get(busy)
    assert each(actors[:2], sum_of_ranks) == [3, 3]


def test_several_groups_with_awkward_names(actors):
    names = ["a", "a/b", "a/", "ü \n%2F" * 40]
    join(actors[:2], names[0])
    join(actors[::-1], names[1])
    collective.create_collective_group(actors[1:], 2, [1, 0], group_name=names[2])
    collective.create_collective_group(actors, 3, [1, 2, 0], group_name=names[3])
    assert [each(actors, facts, name)[1] for name in names] == [
        (True, 1, 2),
        (True, 1, 3),
        (True, 1, 2),
        (True, 2, 3),
    ]
    for name, members in zip(names, [actors[:2], actors, actors[1:], actors], strict=True):
        assert set(each(members, sum_of_ranks, name)) == {3 if len(members) == 2 else 6}


def test_threaded_and_async_actors_use_groups_at_the_same_time(actors):
    pair = [Worker.options(max_concurrency=4).remote(), AsyncWorker.remote()]

    def work(rank, name):
        if name != "declared":
            collective.init_collective_group(2, rank, group_name=name)
        totals = [sum_of_ranks(rank, name) for _ in range(50)]
        collective.destroy_collective_group(name)
        return totals, threading.get_ident()

    collective.create_collective_group(pair, 2, [0, 1], group_name="declared")
    # In opposite orders, so that a lock held over a wait would deadlock.
    names = ["first", "second", "declared"]
    replies = [pair[0].run.remote(work, 0, name) for name in names]
    replies += [pair[1].run.remote(work, 1, name) for name in reversed(names)]
    assert [totals for totals, _ in get(replies)] == [[3] * 50] * 6


def test_tasks_can_form_a_group(actors):
    @ray.remote
    def work(rank):
        collective.init_collective_group(2, rank)
        try:
            return sum_of_ranks(rank)
        finally:
            collective.destroy_collective_group()

    assert get([work.remote(0), work.remote(1)]) == [3, 3]


def test_the_environment_can_declare_a_group(actors):
    def work(rank, size):
        variables = {"group_name": "env", "rank": str(rank), "world_size": size, "backend": "gloo"}
        with pytest.MonkeyPatch.context() as patch:
            for name, value in variables.items():
                patch.setenv("collective_" + name, value)
            collective.barrier("env")
        return sum_of_ranks(rank, "env")

    assert "collective_world_size" in str(failure(start(actors[:1], work, "three")[0]).cause)
    assert each(actors, work, "3") == [6] * 3


def test_pytorchs_default_group_and_variables_are_left_alone(actors):
    def state(_):
        import torch.distributed

        return torch.distributed.is_initialized(), dict(os.environ)

    before = each(actors, state)
    each(actors, lambda rank: collective.init_collective_group(3, rank, "gloo"))
    assert each(actors, sum_of_ranks) == [6] * 3
    assert each(actors, state) == before


def test_a_launcher_that_started_ray_is_ignored(actors):
    def environment(rank):
        torchrun = {"RANK": "5", "WORLD_SIZE": "9", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(9 + rank)}
        return {**torchrun, "HOCKET_RANK": "1", "HOCKET_SIZE": "2", "HOCKET_STORE": "file:///nonexistent"}

    join(actors, environment=environment)
    assert each(actors, sum_of_ranks) == [6] * 3


def test_the_job_secret_keeps_out_an_actor_without_it(actors):
    def work(rank, secret):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOCKET_SECRET", secret)
            collective.init_collective_group(2, rank)

    first = actors[0].run.remote(work, 0, "right")
    assert "HOCKET_SECRET" in str(failure(actors[2].run.remote(work, 1, "wrong")).cause)
    get([first, actors[1].run.remote(work, 1, "right")])
    assert each(actors[:2], sum_of_ranks) == [3, 3]


@pytest.mark.parametrize(
    "backend", ["auto", "native", "hocket", "gloo", "torch_gloo", collective.Backend.GLOO]
)
def test_back_ends_for_host_memory(actors, backend):
    join(actors, backend=backend)
    assert each(actors, sum_of_ranks) == [6] * 3


def test_a_back_end_that_is_missing_or_unknown_is_refused(actors):
    assert collective.gloo_available() and not collective.nccl_available()
    for backend, kind in [(collective.Backend.NCCL, hocket.UnsupportedError), ("glue", hocket.ArgumentError)]:
        error = failure(actors[0].run.remote(collective.init_collective_group, 1, 0, backend))
        assert isinstance(error, kind) and backend.lower() in str(error.cause).lower()
    with pytest.raises(hocket.ArgumentError, match="glue"):
        collective.create_collective_group(actors, 3, [0, 1, 2], "glue")


def test_bad_groups_are_refused(actors):
    for arguments, words in [
        ((actors, 2, [0, 1, 2]), "world_size is 2"),
        ((actors, 3, [0, 1]), "2 ranks"),
        ((actors, 3, [0, 1, 1]), "permutation"),
        (([], 0, []), "1 or more"),
        (([actors[0]] * 2, 2, [0, 1]), "listed twice"),
        ((actors, 3, [0, 1, 2], "auto", ""), "group_name"),
        ((actors, 3, [0, 1, 2], None), "backend"),
        ((actors, 3, [0, 1, 2], "auto", "a", -1), "gloo_timeout"),
    ]:
        with pytest.raises(hocket.ArgumentError, match=words):
            collective.create_collective_group(*arguments)
    with pytest.raises(TypeError, match="handle of a Ray actor"):
        collective.create_collective_group(["actor"], 1, [0])
    assert "from 0 to 1" in str(failure(actors[0].run.remote(collective.init_collective_group, 2, 2)))
    for call in (collective.barrier, collective.get_rank, lambda: collective.init_collective_group(1, 0)):
        with pytest.raises(RuntimeError, match="not in the driver"):
            call()


def test_a_late_rank_is_named_at_the_timeout(actors):
    collective.create_collective_group(actors, 3, [0, 1, 2], gloo_timeout=2000)
    each(actors, sum_of_ranks)
    began = time.monotonic()
    for reply in start(actors[:2], sum_of_ranks):
        error = failure(reply)
        assert isinstance(error, hocket.TimeoutError) and error.cause.actor_ids == (actor_id(actors[2]),)
    assert time.monotonic() - began >= 2


def test_actors_in_separate_network_namespaces(actors):
    """As on two hosts, the ranks share no Unix socket, and find each other's address in Ray's store."""
    pair = [Worker.remote(), Worker.remote()]

    def isolate(_):
        collective.get_rank()  # connects to Ray while that is still possible
        collective._cluster.own_member()
        # Only this thread and its children move. Ray's own threads keep their loopback.
        assert ctypes.CDLL(None).unshare(0x40000000) == 0  # CLONE_NEWNET
        return os.getpid()

    def ip(command):
        subprocess.run(["ip", *command.split()], check=True)

    def bring_up(rank):
        ip(f"address add 10.77.0.{rank + 1}/24 dev wire{rank}")
        ip(f"link set wire{rank} up")
        ip("link set lo up")

    pids = each(pair, isolate)
    ip(f"link add wire0 netns {pids[0]} type veth peer name wire1 netns {pids[1]}")
    each(pair, bring_up)
    join(pair, "own")
    collective.create_collective_group(pair, 2, [1, 0], group_name="declared")
    for name in ("own", "declared"):
        assert each(pair, sum_of_ranks, name) == [3, 3]
        leave(pair, name)


def test_importing_needs_no_pytorch():
    check = "import sys, hocket.ray; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
