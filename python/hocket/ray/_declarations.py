"""Groups that a driver declared, kept in Ray's key-value store until they are destroyed."""

import dataclasses
import time
import uuid
from collections.abc import Sequence

from hocket.ray import _cluster
from hocket.ray._meeting import Plan

_SECONDS_FOR_NEWS_OF_A_DEATH = 1


def declare(name: str, actor_ids: Sequence[str], backend: str, timeout: float | None) -> None:
    """Takes the name, unless a group whose actors are all alive has it."""
    declarations = _cluster.folder("declared", name)
    # A key of its own, so that a late destroy cannot remove a newer declaration of the same name.
    token = uuid.uuid4().hex
    key = declarations + token
    plan = Plan(name, len(actor_ids), backend, timeout, f"unique/{token}/", actor_ids, key)
    _cluster.sweep()
    if _becomes_empty(declarations):
        _cluster.put(key, dataclasses.asdict(plan), actor_ids)
        if _cluster.keys(declarations) == [key]:  # no other driver came at the same time
            return
        withdraw(plan)
    raise RuntimeError(f"cannot initialize the group {name!r} twice: destroy it in its actors first")


def find(name: str) -> tuple[Plan, int] | None:
    """The declared group of this name, and the rank in it, if this actor belongs to one."""
    own_id = _cluster.own_actor_id()
    for key in _cluster.keys(_cluster.folder("declared", name)) if own_id else ():
        fields = _cluster.get(key)
        if fields and own_id in fields["actor_ids"]:
            return Plan(**fields), fields["actor_ids"].index(own_id)
    return None


def withdraw(plan: Plan) -> None:
    if plan.declaration:
        _cluster.remove(plan.declaration)


def _becomes_empty(declarations: str) -> bool:
    deadline = time.monotonic() + _SECONDS_FOR_NEWS_OF_A_DEATH
    while _cluster.keys(declarations):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
        _cluster.sweep(declarations)
    return True
