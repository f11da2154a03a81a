"""Which PyTorch this is."""

import torch
import torch.distributed as dist

from hocket import UnsupportedError

RELEASE = tuple(int(part) for part in torch.__version__.split(".")[:2])


def check_release() -> None:
    if RELEASE < (2, 7):  # its C++ lets go of a Work written in Python while it still needs it
        raise UnsupportedError(
            f"the hocket back end needs PyTorch 2.7 or later, and this is {torch.__version__}"
        )
    if not dist.is_available():
        raise UnsupportedError("the hocket back end needs a PyTorch that was built with torch.distributed")
