"""The groups of this process, by name: making them, finding them and destroying them."""

import contextlib
import logging
import operator
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import hocket
from hocket.ray import _cluster, _declarations
from hocket.ray._group import Group
from hocket.ray._meeting import Meeting, Plan, check_backend

_log = logging.getLogger("hocket.ray")


class _Seat:
    """This process's place in a group that may still be starting."""

    def __init__(self, plan: Plan, rank: int) -> None:
        self.meeting = Meeting(plan, rank)
        self.group: Future[Group] = Future()
        self.claimed = False  # whether the program has asked for the group yet

    def join(self) -> None:
        try:
            self.group.set_result(self.meeting.join())
        except BaseException as error:
            with _lock:
                # A declared group keeps its failure for the next call, unless nobody was waiting and an
                # actor was merely late. Any other name is free to be tried again.
                early = isinstance(error, hocket.TimeoutError) and not self.claimed
                if (early or not self.meeting.plan.declaration) and _seats.get(
                    self.meeting.plan.name
                ) is self:
                    del _seats[self.meeting.plan.name]
            self.group.set_exception(error)

    def join_in_background(self) -> None:
        threading.Thread(target=self.join, name="hocket-ray-join", daemon=True).start()

    def leave(self) -> None:
        self.meeting.cancel()
        if self.group.exception() is None:
            self.group.result().destroy_group()


_seats: dict[str, _Seat] = {}
_lock = threading.RLock()  # never held while waiting for a peer, so groups do not hold each other up


def init_collective_group(
    world_size: int,
    rank: int,
    backend: str = "auto",
    group_name: str = "default",
    gloo_timeout: float | None = None,
) -> None:
    """Joins a group from inside an actor or task, and returns once all ranks have.

    `gloo_timeout` is in milliseconds, and replaces HOCKET_TIMEOUT for the start and for every call.
    """
    _cluster.require_worker()
    plan = plan_by_name(group_name, world_size, backend, _seconds(gloo_timeout))
    if not 0 <= operator.index(rank) < plan.size:
        raise hocket.ArgumentError(f"rank is {rank}, but must be from 0 to {plan.size - 1}")
    with _lock:
        seat = _find_seat(group_name)
        is_new = seat is None
        if seat is None:
            seat = _seats[group_name] = _Seat(plan, operator.index(rank))
        elif seat.claimed:
            raise RuntimeError(f"cannot initialize the group {group_name!r} twice: destroy it first")
        elif (seat.meeting.rank, seat.meeting.plan.size) != (rank, world_size):
            raise hocket.ArgumentError(
                f"the driver declared this actor rank {seat.meeting.rank} of {seat.meeting.plan.size} in the "
                f"group {group_name!r}, not rank {rank} of {world_size}"
            )
        seat.claimed = True
    if is_new:
        seat.join()
    seat.group.result()


def create_collective_group(
    actors: Sequence[Any],
    world_size: int,
    ranks: Sequence[int],
    backend: str = "auto",
    group_name: str = "default",
    gloo_timeout: float | None = None,
) -> None:
    """Declares that `actors[i]` is rank `ranks[i]` of a group, and returns without waiting for them."""
    plan = plan_by_name(group_name, world_size, backend, _seconds(gloo_timeout))
    if not len(actors) == len(ranks) == plan.size:
        raise hocket.ArgumentError(
            f"there are {len(actors)} actors and {len(ranks)} ranks, but world_size is {world_size}"
        )
    if sorted(ranks) != list(range(plan.size)):
        raise hocket.ArgumentError(f"ranks must be a permutation of 0 to {plan.size - 1}, not {list(ranks)}")
    check_backend(backend)
    id_by_rank = dict(zip(ranks, distinct_ids(actors), strict=True))
    _declarations.declare(group_name, [id_by_rank[rank] for rank in range(plan.size)], backend, plan.timeout)
    for actor in actors:
        actor.__ray_call__.remote(_start_joining, group_name)


def _start_joining(_actor: object, name: str) -> None:
    """Joins without waiting for a first call, so that a send needs no call from the other ranks."""
    with _lock:
        declared = _declarations.find(name)
        old = _seats.get(name)
        if declared is None or (
            old and (not old.meeting.plan.declaration or old.meeting.plan == declared[0])
        ):
            return
        seat = _seats[name] = _Seat(*declared)
        seat.join_in_background()
    if old:
        old.leave()  # the name was free again, so that group had lost a member or been destroyed in one


def destroy_collective_group(group_name: str = "default") -> None:
    """Leaves a group without waiting for its other ranks, and frees its name."""
    _cluster.require_worker()
    with _lock:
        seat = _seats.pop(group_name, None)
        declared = None if seat else _declarations.find(group_name)
        if declared:
            _declarations.withdraw(declared[0])
        elif seat:
            _declarations.withdraw(seat.meeting.plan)
    if seat:
        seat.leave()
    elif not declared:
        _log.warning("the group %r does not exist in this process", group_name)


def get_group_handle(group_name: str = "default") -> Group:
    """The group of this name, once it has started."""
    seat = _seats.get(group_name)
    if seat is None or not seat.claimed:
        _cluster.require_worker()
        with _lock:
            seat = _find_seat(group_name) or _seat_from_environment(group_name)
            if seat is None:
                raise RuntimeError(
                    f"the group {group_name!r} is not initialized in this process: call "
                    "init_collective_group here, or create_collective_group in the driver"
                )
            seat.claimed = True
    return seat.group.result()


def is_group_initialized(group_name: str) -> bool:
    """Whether this process belongs to the group."""
    with _lock:
        return _find_seat(group_name) is not None


def get_rank(group_name: str = "default") -> int:
    """This process's rank, or -1 if it does not belong to the group."""
    _cluster.require_worker()
    with _lock:
        seat = _find_seat(group_name)
    return seat.meeting.rank if seat else -1


def get_collective_group_size(group_name: str = "default") -> int:
    """The number of ranks, or -1 if this process does not belong to the group."""
    _cluster.require_worker()
    with _lock:
        seat = _find_seat(group_name)
    return seat.meeting.plan.size if seat else -1


def plan_by_name(name: str, size: int, backend: str, timeout: float | None) -> Plan:
    """The plan of a group whose ranks know nothing of each other but its name."""
    _check_name(name)
    if operator.index(size) < 1:
        raise hocket.ArgumentError(f"world_size is {size}, but must be 1 or more")
    if not isinstance(backend, str):
        raise hocket.ArgumentError(f"backend must be a name such as 'auto', not {backend!r}")
    return Plan(name, operator.index(size), backend, timeout, _cluster.folder("named", name))


def distinct_ids(actors: Sequence[Any]) -> list[str]:
    actor_ids = [_cluster.id_of(actor) for actor in actors]
    if len(set(actor_ids)) != len(actor_ids):
        raise hocket.ArgumentError("an actor is listed twice, but can hold only one rank of a group")
    return actor_ids


def _find_seat(name: str) -> _Seat | None:
    if name not in _seats and name and isinstance(name, str) and (declared := _declarations.find(name)):
        _seats[name] = _Seat(*declared)
        _seats[name].join_in_background()
    return _seats.get(name)


def _seat_from_environment(name: str) -> _Seat | None:
    """Ray also lets an actor's runtime environment declare its one group."""
    if not name or _variable("group_name") != name:
        return None
    with contextlib.suppress(ValueError):
        rank, size = int(_variable("rank")), int(_variable("world_size"))
        timeout = _seconds(float(_variable("gloo_timeout") or 0))
        plan = plan_by_name(name, size, _variable("backend") or "auto", timeout)
        _seats[name] = _Seat(plan, rank)
        _seats[name].join_in_background()
        return _seats[name]
    raise hocket.ArgumentError(
        "with collective_group_name set, collective_rank and collective_world_size must be valid numbers, "
        "and collective_gloo_timeout too if it is set"
    )


def _variable(name: str) -> str:
    return os.environ.get("collective_" + name, "")


def _check_name(name: str) -> None:
    if not name or not isinstance(name, str):
        raise hocket.ArgumentError(f"group_name must be a string that is not empty, not {name!r}")


def _seconds(milliseconds: float | None) -> float | None:
    if milliseconds is not None and not milliseconds >= 0:
        raise hocket.ArgumentError(f"gloo_timeout is {milliseconds}, but must be a time in milliseconds")
    return float(milliseconds) / 1000 if milliseconds else None
