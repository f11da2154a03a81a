"""hocket as a whole `ProcessGroup` with a `Backend` inside, from PyTorch 2.14 on.

A call goes through PyTorch's dispatcher to that back end whenever something may be listening there: a
tensor subclass, a dispatch mode, the profiler or a hook. Otherwise it skips the trip, which costs more
than a small collective does.
"""

import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d
from torch.nn import Parameter

import hocket
from hocket import Span, from_address
from hocket.torch._backend import Backend
from hocket.torch._buffers import CODES
from hocket.torch._calls import Calls
from hocket.torch._group import METHODS, Common, is_full_form, own_work
from hocket.torch._meeting import add_global_ranks
from hocket.torch._reductions import OPS_BY_HASH
from hocket.torch._work import this_thread

_modes = torch._C._len_torch_dispatch_stack
_profiling = torch._C._autograd._profiler_enabled
_tracking_work = c10d._allow_inflight_collective_as_graph_input

_AllreduceOptions, _BroadcastOptions = c10d.AllreduceOptions, c10d.BroadcastOptions
_AllgatherOptions, _ReduceScatterOptions = c10d.AllgatherOptions, c10d.ReduceScatterOptions
_AllToAllOptions = c10d.AllToAllOptions
_STRIDED = torch.strided
_REAL_CODES = {dtype: code for dtype, code in CODES.items() if not dtype.is_complex}  # never conjugated


def _code(tensor: Any) -> int | None:
    """Its type, if hocket can use its memory as it is."""
    if (
        type(tensor) is Tensor
        and tensor.is_cpu
        and tensor.layout is _STRIDED
        and tensor.is_contiguous()
        and not tensor.is_neg()
    ):
        return _REAL_CODES.get(tensor.dtype)
    return None


def _span(tensor: Any) -> Span | None:
    code = _code(tensor)
    return None if code is None else from_address(tensor.data_ptr(), tensor.numel(), code, tensor)


def _spans(input: Any, output: Any, input_times: int, output_times: int) -> tuple[Span, Span] | None:
    code = _code(input)
    if code is None or code != _code(output):
        return None
    count, out_count, start, out_start = input.numel(), output.numel(), input.data_ptr(), output.data_ptr()
    apart = out_start - start >= input.nbytes if start < out_start else start - out_start >= output.nbytes
    if not apart or count * input_times != out_count * output_times:
        return None
    return from_address(start, count, code, input), from_address(out_start, out_count, code, output)


def _all_plain(items: Any) -> bool:
    for item in items:
        kind = type(item)
        if kind is list:
            if not _all_plain(item):
                return False
        elif kind is not Tensor and kind is not Parameter and isinstance(item, Tensor):
            return False
    return True


def _route(name: str) -> Callable[..., Any]:
    call, dispatch = getattr(Calls, METHODS[name]), getattr(dist.ProcessGroup, name)

    def route(self: "DispatchingGroup", *arguments: Any, **keywords: Any) -> Any:
        if "opts" in keywords:
            arguments += (keywords.pop("opts"),)
        if is_full_form(name, arguments, keywords) and _all_plain(arguments) and not self._is_watched():
            return call(self.calls, *arguments)
        this_thread.newest = None
        stand_in = dispatch(self, *arguments, **keywords)
        work = own_work(stand_in)
        if work is not stand_in and _tracking_work():
            work.tracked_as = stand_in
        return work

    # pybind11 calls the C++ method, and not this one again, only from a function of the same name.
    route.__code__ = route.__code__.replace(co_name=METHODS[name])
    return route


_ROUTES = {name: _route(name) for name in METHODS if hasattr(dist.ProcessGroup, name)}


class DispatchingGroup(Common):
    def __init__(self, store: dist.Store, backend: Backend, devices: list[torch.device]) -> None:
        super().__init__(store, backend.rank(), backend.size())
        self.calls, self._comm, self._size = backend.calls, backend.calls.comm, backend.size()
        self._hooked = os.environ.get("TORCH_DIST_NAN_CHECK") == "1"
        for device in devices:
            self._register_backend(device, dist.ProcessGroup.BackendType.CUSTOM, backend)
        self._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)

    def _is_watched(self) -> bool:
        return bool(self._hooked or _modes() or _profiling() or _tracking_work())

    def register_pre_hook(self, hook_id: int, hook: Any) -> None:
        self._hooked = True
        super().register_pre_hook(hook_id, hook)

    def register_post_hook(self, hook_id: int, hook: Any) -> None:
        self._hooked = True
        super().register_post_hook(hook_id, hook)

    # The five calls whose speed matters most have a short cut for their commonest case: blocking, on packed
    # host tensors of matching sizes that lie apart. Anything else takes the route, which also explains it.

    def _is_simple(self, options: Any) -> bool:
        return not (
            options.asyncOp
            or options.timeout.days >= 0
            or self._hooked
            or _modes()
            or _profiling()
            or _tracking_work()
        )

    def _finish(self, start: Callable[..., hocket.Request], *arguments: Any) -> None:
        calls = self.calls
        calls.count += 1
        try:
            start(*arguments, timeout=calls.timeout).wait()
        except hocket.Error as error:
            add_global_ranks(error, calls.members)
            raise

    def allreduce(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 2 and type(arguments[1]) is _AllreduceOptions:
            tensors, options = arguments
            if self._is_simple(options) and len(tensors) == 1 and (data := _span(tensors[0])):
                op = OPS_BY_HASH.get(hash(options.reduceOp))
                if op is not None:
                    return self._finish(self._comm.iallreduce, data, None, op)
        return _ROUTES["allreduce"](self, *arguments, **keywords)

    def broadcast(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 2 and type(arguments[1]) is _BroadcastOptions:
            tensors, options = arguments
            if self._is_simple(options) and len(tensors) == 1 and (data := _span(tensors[0])):
                return self._finish(self._comm.ibroadcast, data, options.rootRank)
        return _ROUTES["broadcast"](self, *arguments, **keywords)

    def all_gather_single(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 3 and type(arguments[2]) is _AllgatherOptions:
            output, input, options = arguments
            if self._is_simple(options) and (spans := _spans(input, output, self._size, 1)):
                return self._finish(self._comm.iallgather, *spans)
        return _ROUTES["all_gather_single"](self, *arguments, **keywords)

    def reduce_scatter_single(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 3 and type(arguments[2]) is _ReduceScatterOptions:
            output, input, options = arguments
            if self._is_simple(options) and (spans := _spans(input, output, 1, self._size)):
                op = OPS_BY_HASH.get(hash(options.reduceOp))
                if op is not None:
                    return self._finish(self._comm.ireduce_scatter, *spans, op)
        return _ROUTES["reduce_scatter_single"](self, *arguments, **keywords)

    def all_to_all_single(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 5 and type(arguments[4]) is _AllToAllOptions:
            output, input, output_splits, input_splits, options = arguments
            if not (output_splits or input_splits) and self._is_simple(options):
                spans, shape = _spans(input, output, 1, 1), input.shape
                if spans and shape and shape == output.shape and not shape[0] % self._size:
                    return self._finish(self._comm.ialltoall, *spans)
        return _ROUTES["all_to_all_single"](self, *arguments, **keywords)


for _name, _method in _ROUTES.items():
    if _name not in vars(DispatchingGroup):
        setattr(DispatchingGroup, _name, _method)
