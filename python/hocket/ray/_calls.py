"""The calls of `ray.util.collective`. All block, write their results in place and return None."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

from hocket.ray._group import Options
from hocket.ray._membership import get_group_handle
from hocket.ray._tensors import Tensor
from hocket.ray.types import ReduceOp


def barrier(group_name: str = "default") -> None:
    """Returns once all ranks have called it."""
    get_group_handle(group_name).barrier()


def allreduce(tensor: Tensor, group_name: str = "default", op: Any = ReduceOp.SUM) -> None:
    """Replaces the tensor on every rank with the reduction of all."""
    get_group_handle(group_name).allreduce([tensor], Options(op))


def reduce(tensor: Tensor, dst_rank: int = 0, group_name: str = "default", op: Any = ReduceOp.SUM) -> None:
    """Replaces the tensor on `dst_rank` with the reduction of all. The others stay as they are."""
    get_group_handle(group_name).reduce([tensor], Options(op, dst_rank))


def broadcast(tensor: Tensor, src_rank: int = 0, group_name: str = "default") -> None:
    """Replaces the tensor on every rank with that of `src_rank`."""
    get_group_handle(group_name).broadcast([tensor], Options(root_rank=src_rank))


def allgather(tensor_list: Sequence[Tensor], tensor: Tensor, group_name: str = "default") -> None:
    """Fills `tensor_list[r]` with the tensor of rank r."""
    get_group_handle(group_name).allgather([tensor_list], [tensor])


def reducescatter(
    tensor: Tensor, tensor_list: Sequence[Tensor], group_name: str = "default", op: Any = ReduceOp.SUM
) -> None:
    """Fills the tensor on rank r with the reduction of every rank's `tensor_list[r]`."""
    get_group_handle(group_name).reducescatter([tensor], [tensor_list], Options(op))


def send(tensor: Tensor, dst_rank: int, group_name: str = "default") -> None:
    """Sends a tensor. A small one may return before its receive starts."""
    get_group_handle(group_name).send([tensor], Options(dst_rank=dst_rank))


def recv(tensor: Tensor, src_rank: int, group_name: str = "default") -> None:
    """Fills the tensor with the next one that `src_rank` sends here."""
    get_group_handle(group_name).recv([tensor], Options(src_rank=src_rank))


def allreduce_multidevice(
    tensor_list: Sequence[Tensor], group_name: str = "default", op: Any = ReduceOp.SUM
) -> None:
    """Replaces every tensor of every rank with the reduction of all."""
    get_group_handle(group_name).allreduce(tensor_list, Options(op))


def reduce_multidevice(
    tensor_list: Sequence[Tensor],
    dst_rank: int = 0,
    dst_tensor: int = 0,
    group_name: str = "default",
    op: Any = ReduceOp.SUM,
) -> None:
    """Replaces `tensor_list[dst_tensor]` on `dst_rank` with the reduction of every tensor of every rank."""
    get_group_handle(group_name).reduce(tensor_list, Options(op, dst_rank, dst_tensor))


def broadcast_multidevice(
    tensor_list: Sequence[Tensor], src_rank: int = 0, src_tensor: int = 0, group_name: str = "default"
) -> None:
    """Replaces every tensor of every rank with `tensor_list[src_tensor]` of `src_rank`."""
    get_group_handle(group_name).broadcast(tensor_list, Options(root_rank=src_rank, root_tensor=src_tensor))


def allgather_multidevice(
    output_tensor_lists: Sequence[Sequence[Tensor]],
    input_tensor_list: Sequence[Tensor],
    group_name: str = "default",
) -> None:
    """With k inputs on each rank, fills item r * k + i of every output list with input i of rank r."""
    get_group_handle(group_name).allgather(output_tensor_lists, input_tensor_list)


def reducescatter_multidevice(
    output_tensor_list: Sequence[Tensor],
    input_tensor_lists: Sequence[Sequence[Tensor]],
    group_name: str = "default",
    op: Any = ReduceOp.SUM,
) -> None:
    """With k outputs on each rank, fills output i of rank r with the reduction of all items r * k + i."""
    get_group_handle(group_name).reducescatter(output_tensor_list, input_tensor_lists, Options(op))


def send_multidevice(
    tensor: Tensor, dst_rank: int, dst_device_index: int, group_name: str = "default", n_elements: int = 0
) -> None:
    """Sends the first `n_elements` of a tensor, or with 0 all of it, to a device of `dst_rank`."""
    options = Options(dst_rank=dst_rank, dst_gpu_index=dst_device_index, n_elements=n_elements)
    get_group_handle(group_name).send([tensor], options)


def recv_multidevice(
    tensor: Tensor, src_rank: int, src_device_index: int, group_name: str = "default", n_elements: int = 0
) -> None:
    """Fills the first `n_elements` of a tensor, or with 0 all of it, from a device of `src_rank`."""
    options = Options(src_rank=src_rank, src_gpu_index=src_device_index, n_elements=n_elements)
    get_group_handle(group_name).recv([tensor], options)


def send_multigpu(
    tensor: Tensor, dst_rank: int, dst_gpu_index: int, group_name: str = "default", n_elements: int = 0
) -> None:
    """Deprecated: use `send_multidevice`."""
    warnings.warn("send_multigpu is deprecated: use send_multidevice", DeprecationWarning, stacklevel=2)
    send_multidevice(tensor, dst_rank, dst_gpu_index, group_name, n_elements)


def recv_multigpu(
    tensor: Tensor, src_rank: int, src_gpu_index: int, group_name: str = "default", n_elements: int = 0
) -> None:
    """Deprecated: use `recv_multidevice`."""
    warnings.warn("recv_multigpu is deprecated: use recv_multidevice", DeprecationWarning, stacklevel=2)
    recv_multidevice(tensor, src_rank, src_gpu_index, group_name, n_elements)


allreduce_multigpu = allreduce_multidevice
reduce_multigpu = reduce_multidevice
broadcast_multigpu = broadcast_multidevice
allgather_multigpu = allgather_multidevice
reducescatter_multigpu = reducescatter_multidevice


def synchronize(gpu_id: int) -> None:
    """Waits for the work queued on a CUDA device. Calls on host memory leave none."""
    # A library that was never imported has queued nothing.
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and torch.cuda.is_initialized():
        torch.cuda.synchronize(gpu_id)
    elif cupy is not None and cupy.cuda.is_available():
        cupy.cuda.Device(gpu_id).synchronize()
