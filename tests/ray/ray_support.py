"""Actors that run whatever function a test hands them."""

import asyncio
import os
import time
from unittest import mock

import hocket.ray as collective
import numpy as np
import ray
from ray.experimental import internal_kv

PATIENCE = 120  # seconds, for anything that should end by itself


@ray.remote(num_cpus=0)
class Worker:
    def run(self, function, *arguments, **keywords):
        return function(*arguments, **keywords)


@ray.remote(num_cpus=0)
class AsyncWorker:
    async def run(self, function, *arguments, **keywords):
        return await asyncio.to_thread(function, *arguments, **keywords)


def get(replies):
    return ray.get(replies, timeout=PATIENCE)


def on(actor, function, *arguments, **keywords):
    return get(actor.run.remote(function, *arguments, **keywords))


def start(actors, function, *arguments):
    """Starts `function(index, *arguments)` in each actor."""
    return [actor.run.remote(function, index, *arguments) for index, actor in enumerate(actors)]


def each(actors, function, *arguments):
    return get(start(actors, function, *arguments))


def failure(reply):
    """The exception that an actor's task raised, as the driver gets it."""
    try:
        value = get(reply)
    except ray.exceptions.RayTaskError as error:
        return error
    raise AssertionError(f"the task gave {value!r}, not an error")


def join(actors, name="default", environment=lambda rank: {}, **options):
    def work(rank, size):
        with mock.patch.dict(os.environ, environment(rank)):
            collective.init_collective_group(size, rank, group_name=name, **options)

    each(actors, work, len(actors))


def leave(actors, name="default"):
    each(actors, lambda _: collective.destroy_collective_group(name))


def sum_of_ranks(_, name="default"):
    total = np.array([collective.get_rank(name) + 1])
    collective.allreduce(total, name)
    return int(total[0])


def stored_keys():
    return [key.decode() for key in internal_kv._internal_kv_list("", namespace="hocket")]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def actor_id(actor):
    return actor._ray_actor_id.hex()
