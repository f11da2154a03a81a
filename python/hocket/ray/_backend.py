"""Which back ends a group may ask for, and hocket as a back end of `ray.util.collective` itself."""

import functools
import importlib
import os
import sys

import ray

import hocket
from hocket.ray._group import Group
from hocket.ray._meeting import Meeting, library_backend
from hocket.ray._membership import plan_by_name


def is_backend_available(backend: str) -> bool:
    """Whether a group can be made with this `backend` argument on this host."""
    try:
        hocket.init(0, 1, backend=library_backend(backend)).close()
    except hocket.Error:
        return False
    return True


def gloo_available() -> bool:
    """Whether `backend="gloo"` works, which here means hocket's own transports for host memory."""
    return is_backend_available("gloo")


def nccl_available() -> bool:
    """Whether `backend="nccl"` works."""
    return is_backend_available("nccl")


class _RegisteredGroup(Group):
    """A group as Ray makes it, from a size, a rank and a name."""

    def __init__(self, world_size: int, rank: int, group_name: str) -> None:
        joined = Meeting(plan_by_name(group_name, world_size, "auto", None), rank).join()
        super().__init__(group_name, joined.communicator, list(joined.members.values()))

    @classmethod
    def check_backend_availability(cls) -> bool:
        return True


def register_backend() -> bool:
    """Lets `ray.util.collective` take `backend="hocket"` in this process, and says whether Ray can.

    Importing `hocket.ray` does this. It may be called any number of times.
    """
    # Importing Ray's package imports PyTorch, which takes seconds, so look before doing it.
    registry = os.path.join(ray.util.__path__[0], "collective", "backend_registry.py")
    if "ray.util.collective" not in sys.modules and not os.path.exists(registry):
        return False
    collective = importlib.import_module("ray.util.collective")
    if not hasattr(collective, "register_collective_backend"):
        return False
    _register_once()
    return True


@functools.cache
def _register_once() -> None:
    base = importlib.import_module("ray.util.collective.collective_group.base_collective_group").BaseGroup
    group_class = type(base)("HocketGroup", (_RegisteredGroup, base), {"__module__": __name__})
    sys.modules["ray.util.collective"].register_collective_backend(Group.backend(), group_class)
