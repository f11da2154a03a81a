"""Short cuts for the calls whose speed matters most, on packed host tensors of matching sizes that lie apart.

Reading one attribute of a tensor costs about as much as a small collective, so each is read once. Any other
case takes the general route, which also explains what is wrong with it.
"""

from _thread import _count as other_threads
from typing import Any

from torch import Tensor
from torch._C._distributed_c10d import (
    AllgatherOptions,
    AllreduceOptions,
    AllToAllOptions,
    BroadcastOptions,
    ReduceScatterOptions,
)

import hocket
from hocket import Span, from_address
from hocket.torch._buffers import CODES, Refusal, owner_of
from hocket.torch._calls import seconds
from hocket.torch._dispatching_group import ROUTES, DispatchingGroup, modes, profiling, tracking_work
from hocket.torch._meeting import add_global_ranks
from hocket.torch._reductions import OPS_BY_HASH

_REAL_CODES = {dtype: code for dtype, code in CODES.items() if not dtype.is_complex}  # never conjugated
# A view of a freed storage has its offset for an address, so only low addresses need a closer look.
_LOW_ADDRESS = 1 << 40


def _span(tensors: Any, later: bool) -> Span | None:
    try:
        [tensor] = tensors
        if type(tensor) is Tensor and tensor.is_cpu and tensor.is_contiguous() and not tensor.is_neg():
            start = tensor.data_ptr()
            owner = owner_of(tensor) if later or start < _LOW_ADDRESS else tensor
            return from_address(start, tensor.numel(), _REAL_CODES[tensor.dtype], owner)
    except (KeyError, Refusal, RuntimeError, TypeError, ValueError):  # another type, layout or count
        pass
    return None


def _spans(
    input: Any, output: Any, input_times: int, output_times: int, later: bool
) -> tuple[Span, Span] | None:
    try:
        if (
            type(input) is Tensor is type(output)
            and (dtype := input.dtype) is output.dtype
            and input.is_cpu
            and output.is_cpu
            and input.is_contiguous()
            and output.is_contiguous()
            and not (input.is_neg() or output.is_neg())
            and (count := input.numel()) * input_times == (out_count := output.numel()) * output_times
        ):
            start, out_start, code = input.data_ptr(), output.data_ptr(), _REAL_CODES[dtype]
            if not -count < (start - out_start) / dtype.itemsize < out_count:
                if later or start < _LOW_ADDRESS or out_start < _LOW_ADDRESS:
                    input, output = owner_of(input), owner_of(output)
                return from_address(start, count, code, input), from_address(
                    out_start, out_count, code, output
                )
    except (KeyError, Refusal, RuntimeError):
        pass
    return None


class QuickGroup(DispatchingGroup):
    def _run(self, name: str, arguments: tuple[Any, ...], output: Tensor, options: Any, later: bool) -> Any:
        """Gives None for a blocking call, as NCCL does."""
        calls, timeout = self.calls, options.timeout
        limit = calls.timeout if timeout.days < 0 else seconds(timeout)
        try:
            if later:
                request = getattr(calls.comm, "i" + name)(*arguments, timeout=limit)
                return calls.make_work([request], [output], (), options)
            calls.count += 1
            # hocket's blocking form is the fastest, but no other thread may start a collective meanwhile.
            if limit is None and not other_threads():
                getattr(calls.comm, name)(*arguments)
            else:
                getattr(calls.comm, "i" + name)(*arguments, timeout=limit).wait()
        except hocket.Error as error:
            add_global_ranks(error, calls.members)
            raise

    def allreduce(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 2 and not (self._hooked or modes() or profiling() or tracking_work()):
            tensors, options = arguments
            if type(options) is AllreduceOptions and (data := _span(tensors, later := options.asyncOp)):
                op = OPS_BY_HASH.get(hash(options.reduceOp))
                if op is not None:
                    return self._run("allreduce", (data, None, op), tensors[0], options, later)
        return ROUTES["allreduce"](self, *arguments, **keywords)

    def broadcast(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 2 and not (self._hooked or modes() or profiling() or tracking_work()):
            tensors, options = arguments
            if type(options) is BroadcastOptions and (data := _span(tensors, later := options.asyncOp)):
                return self._run("broadcast", (data, options.rootRank), tensors[0], options, later)
        return ROUTES["broadcast"](self, *arguments, **keywords)

    def all_gather_single(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 3 and not (self._hooked or modes() or profiling() or tracking_work()):
            output, input, options = arguments
            if type(options) is AllgatherOptions and (
                spans := _spans(input, output, self.calls.size, 1, later := options.asyncOp)
            ):
                return self._run("allgather", spans, output, options, later)
        return ROUTES["all_gather_single"](self, *arguments, **keywords)

    def reduce_scatter_single(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 3 and not (self._hooked or modes() or profiling() or tracking_work()):
            output, input, options = arguments
            if type(options) is ReduceScatterOptions and (
                spans := _spans(input, output, 1, self.calls.size, later := options.asyncOp)
            ):
                op = OPS_BY_HASH.get(hash(options.reduceOp))
                if op is not None:
                    return self._run("reduce_scatter", (*spans, op), output, options, later)
        return ROUTES["reduce_scatter_single"](self, *arguments, **keywords)

    def all_to_all_single(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 5 and not (self._hooked or modes() or profiling() or tracking_work()):
            output, input, output_splits, input_splits, options = arguments
            even = type(options) is AllToAllOptions and not (output_splits or input_splits)
            if even and (spans := _spans(input, output, 1, 1, later := options.asyncOp)):
                shape = input.shape
                if shape and shape == output.shape and not shape[0] % self.calls.size:
                    return self._run("alltoall", spans, output, options, later)
        return ROUTES["all_to_all_single"](self, *arguments, **keywords)
