"""Killed actors: the others name them, and nothing stays in the way of the next group."""

import time

import hocket
import hocket.ray as collective
import pytest
import ray
from ray_support import (
    Worker,
    actor_id,
    each,
    get,
    join,
    leave,
    on,
    start,
    stored_keys,
    sum_of_ranks,
    wait_until,
)

# The promise is 1 s, which bench/ray_race.py measures. This bound only tells a death from a timeout.
SECONDS_TO_NOTICE = 10


@pytest.fixture
def victim(actors, request):
    actor = Worker.options(name=f"victim of {request.node.name}").remote()
    on(actor, collective.get_rank)
    return actor


def caught(rank, function):
    with pytest.raises(hocket.Error) as raised:
        function(rank)
    return raised.value


def kill_and_check(victim, rank, replies):
    began = time.monotonic()
    ray.kill(victim)
    errors = get(replies)
    assert time.monotonic() - began < SECONDS_TO_NOTICE
    for error in errors:
        assert isinstance(error, hocket.PeerLostError)
        assert (error.ranks, error.actor_ids) == ((rank,), (actor_id(victim),))
        assert f"rank {rank} is the actor Worker 'victim of test_" in str(error)
        assert f"(id {actor_id(victim)})" in str(error)


def test_a_death_during_a_call(actors, victim):
    members = [actors[0], actors[1], victim]
    join(members, "near")
    join(members, "far", environment=lambda rank: {"HOCKET_TRANSPORT": "tcp"})
    collective.create_collective_group(members, 3, [0, 1, 2], group_name="declared")
    each(members, sum_of_ranks, "declared")
    replies = []
    for name in ("near", "far", "declared"):
        replies += start(actors[:2], caught, lambda rank, name=name: sum_of_ranks(rank, name))
    kill_and_check(victim, 2, replies)

    leave(actors[:2], "near")
    join(actors, "near")
    assert each(actors, sum_of_ranks, "near") == [6] * 3
    # The driver may declare the name again, even though no survivor has destroyed its group.
    collective.create_collective_group(actors, 3, [2, 1, 0], group_name="declared")
    assert each(actors, sum_of_ranks, "declared") == [6] * 3


def test_a_root_that_dies_while_the_group_starts(actors, victim):
    victim.run.remote(collective.init_collective_group, 3, 0)
    reply = actors[0].run.remote(caught, 1, lambda rank: collective.init_collective_group(3, rank))
    wait_until(lambda: len(stored_keys()) == 3)  # two members, and the root's address
    time.sleep(1)  # for rank 1 to connect, which leaves no trace in Ray
    kill_and_check(victim, 0, [reply])
    wait_until(lambda: collective._cluster.is_dead(actor_id(victim)))
    join(actors)
    assert each(actors, sum_of_ranks) == [6] * 3


def test_a_declared_actor_that_dies_before_it_joins(actors, victim):
    victim.run.remote(time.sleep, 600)
    collective.create_collective_group([actors[0], victim, actors[1]], 3, [0, 1, 2])
    kill_and_check(victim, 1, start(actors[:2], caught, sum_of_ranks))


def test_a_restarted_actor_stops_waiting_once_its_old_group_is_destroyed(actors):
    members = [actors[0], Worker.options(max_restarts=1, max_task_retries=1).remote()]
    collective.create_collective_group(members, 2, [0, 1])
    assert each(members, sum_of_ranks) == [3, 3]
    ray.kill(members[1], no_restart=False)
    assert on(actors[0], caught, 0, sum_of_ranks).actor_ids == (actor_id(members[1]),)

    waiting = members[1].run.remote(caught, 1, sum_of_ranks)
    wait_until(lambda: any(key.endswith("member/1") for key in stored_keys()))
    leave(actors[:1])
    assert "destroyed the group" in str(get(waiting))
    collective.create_collective_group(members, 2, [0, 1])
    assert each(members, sum_of_ranks) == [3, 3]


def test_the_keys_of_dead_actors_go_when_any_group_is_next_made(actors, victim):
    collective.create_collective_group([victim], 1, [0], group_name="declared")
    victim.run.remote(collective.init_collective_group, 2, 0, group_name="starting")
    wait_until(lambda: sum("starting" in key for key in stored_keys()) == 2)
    ray.kill(victim)
    wait_until(lambda: collective._cluster.is_dead(actor_id(victim)))
    assert len(stored_keys()) == 3
    join(actors)
    assert stored_keys() == []
