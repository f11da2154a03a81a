"""PyTorch's reductions in hocket's terms, the sparse sum included."""

import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from hocket import Communicator, Op, Request
from hocket.torch._buffers import CODES, Buffers, Refusal

_OPS: dict[Any, Op] = {
    ReduceOp.SUM: Op.SUM,
    ReduceOp.PRODUCT: Op.PROD,
    ReduceOp.MIN: Op.MIN,
    ReduceOp.MAX: Op.MAX,
    ReduceOp.AVG: Op.AVG,
    ReduceOp.BAND: Op.BAND,
    ReduceOp.BOR: Op.BOR,
    ReduceOp.BXOR: Op.BXOR,
}
# A ReduceOp hashes to its number, and that is the quickest way to read it.
OPS_BY_HASH = {hash(ReduceOp(theirs)): int(ours) for theirs, ours in _OPS.items()}
# On a device, bools go as bytes of 0 and 1.
_DEVICE_BOOL_OPS: dict[int, Op] = {
    **dict.fromkeys((Op.SUM, Op.MAX, Op.BOR), Op.MAX),
    **dict.fromkeys((Op.PROD, Op.MIN, Op.BAND), Op.MIN),
}


def reduction(options: Any, tensor: Tensor) -> tuple[int, Any]:
    """Gives the reduction, and for PREMUL_SUM the factor by which each rank first scales its input."""
    if tensor.dtype not in CODES:
        raise Refusal(f"tensors of {tensor.dtype} can be moved but not reduced")
    theirs = options.reduceOp
    ours = OPS_BY_HASH.get(hash(theirs))
    if ours is not None:
        if tensor.dtype is not torch.bool or tensor.is_cpu:
            return ours, None
        if ours not in _DEVICE_BOOL_OPS:
            raise Refusal(f"the reduction {theirs.op.name} is not supported for bools on a device")
        return _DEVICE_BOOL_OPS[ours], None
    if theirs != ReduceOp.PREMUL_SUM:
        raise Refusal(f"the reduction {theirs.op.name} is not supported")
    if not tensor.is_floating_point():
        raise Refusal(f"PREMUL_SUM needs a floating-point tensor, not one of {tensor.dtype}")
    return Op.SUM, theirs.__getstate__()[1]


def scaled(tensor: Tensor, factor: Any) -> Tensor:
    if factor is None:
        return tensor
    if isinstance(factor, Tensor):
        factor = factor.detach().reshape(())
    return tensor.detach().mul(factor).to(tensor.dtype)


def start_sparse_sum(
    comm: Communicator, tensor: Tensor, op: int, timeout: float | None
) -> tuple[list[Request], Callable[[], None]]:
    """Every rank collects all entries and adds them up itself.

    It waits for the peers' entry counts: a second stage that started later would have no fixed place
    among the group's collectives.
    """
    if op not in (Op.SUM, Op.AVG):
        raise Refusal("a sparse all_reduce supports only SUM and AVG")
    if not tensor.is_cpu:
        raise Refusal("a sparse all_reduce supports only CPU tensors")
    own = tensor.detach().coalesce()
    form = f"{tuple(own.shape)} by {own.sparse_dim()}"
    label = f"sparse {form if len(form) < 50 else zlib.crc32(form.encode())}"

    def collect(part: Tensor, rows: list[int]) -> tuple[Request, Tensor]:
        whole = part.new_empty((sum(rows), *part.shape[1:]))
        counts = [count * part.shape[1:].numel() for count in rows]
        buffers = Buffers(part)
        arrays = buffers.input(part), buffers.output(whole)
        return comm.iallgatherv(*arrays, counts, timeout=timeout, label=label, **buffers.options), whole

    request, sizes = collect(own.indices().new_tensor([own._nnz()]), [1] * comm.size)
    request.wait()
    index_request, indices = collect(own.indices().t(), sizes.tolist())
    value_request, values = collect(own.values(), sizes.tolist())

    def finish() -> None:
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            total = torch.sparse_coo_tensor(indices.t(), values, own.shape, check_invariants=False).coalesce()
            tensor.copy_(total / len(sizes) if op == Op.AVG else total)

    return [index_request, value_request], finish
