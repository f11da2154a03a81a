"""hocket as a whole `ProcessGroup` with a `Backend` inside, from PyTorch 2.14 on.

A call goes through PyTorch's dispatcher to that back end whenever something may be listening there: a
tensor subclass, a dispatch mode, the profiler or a hook. Otherwise it skips the trip, which costs more
than a small collective does.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d
from torch.nn import Parameter

from hocket.torch._backend import COMPLETE, Backend
from hocket.torch._calls import COLLECTIVES, FORMER_NAMES, TRANSFERS, Calls
from hocket.torch._group import Common, is_full_form, own_work
from hocket.torch._work import this_thread

modes = torch._C._len_torch_dispatch_stack
profiling = torch._C._autograd._profiler_enabled
tracking_work = c10d._allow_inflight_collective_as_graph_input


def _all_plain(items: Any) -> bool:
    for item in items:
        kind = type(item)
        if kind is list:
            if not _all_plain(item):
                return False
        elif kind is Tensor or kind is Parameter:
            if item.is_meta:
                return False
        elif isinstance(item, Tensor):
            return False
    return True


def _route(name: str) -> Callable[..., Any]:
    call, dispatch = getattr(Calls, name), getattr(dist.ProcessGroup, name)
    unreachable = name == "gather_single" and not COMPLETE  # C++ does not pass it on to a Backend

    def route(self: "DispatchingGroup", *arguments: Any, **keywords: Any) -> Any:
        if "opts" in keywords:
            arguments += (keywords.pop("opts"),)
        if (
            is_full_form(name, arguments, keywords)
            and _all_plain(arguments)
            and (unreachable or not self._is_watched())
        ):
            return call(self.calls, *arguments)
        this_thread.newest = None
        stand_in = dispatch(self, *arguments, **keywords)
        work = own_work(stand_in)
        if work is not stand_in and tracking_work():
            work.tracked_as = stand_in
        return work

    # pybind11 calls the C++ method, and not this one again, only from a function of the same name.
    route.__code__ = route.__code__.replace(co_name=name)
    return route


def _alias(former: str, name: str) -> property:
    """Where C++ passes over a route, it tries the former name next, and must not find the route there."""

    def find(self: "DispatchingGroup") -> Any:
        caller = sys._getframe().f_back
        if caller and caller.f_code is ROUTES[name].__code__:
            return getattr(super(DispatchingGroup, self), former)
        return getattr(self, name)

    return property(find)


ROUTES = {name: _route(name) for name in (*COLLECTIVES, *TRANSFERS)}


class DispatchingGroup(Common):
    def __init__(self, store: c10d.Store, backend: Backend, devices: list[torch.device]) -> None:
        super().__init__(store, backend.rank(), backend.size())
        self.calls = backend.calls
        self._hooked = os.environ.get("TORCH_DIST_NAN_CHECK") == "1"
        for device in devices:
            self._register_backend(device, dist.ProcessGroup.BackendType.CUSTOM, backend)
        self._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)

    def _is_watched(self) -> bool:
        return bool(self._hooked or modes() or profiling() or tracking_work())

    def register_pre_hook(self, hook_id: int, hook: Any) -> None:
        self._hooked = True
        super().register_pre_hook(hook_id, hook)

    def register_post_hook(self, hook_id: int, hook: Any) -> None:
        self._hooked = True
        super().register_post_hook(hook_id, hook)


for _name, _method in ROUTES.items():
    setattr(DispatchingGroup, _name, _method)
for _former, _name in FORMER_NAMES.items():
    if hasattr(dist.ProcessGroup, _former):
        setattr(DispatchingGroup, _former, _alias(_former, _name))
