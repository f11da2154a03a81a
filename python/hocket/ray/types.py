"""The constants of `ray.util.collective.types`, which cannot be imported without PyTorch."""

from enum import Enum


class ReduceOp(Enum):
    """A reduction. Calls also take the members of Ray's own two enums of this name."""

    SUM = 0
    PRODUCT = 1
    MIN = 2
    MAX = 3


class Backend:
    """Names for the `backend` argument, which also takes any value of HOCKET_BACKEND."""

    AUTO = "auto"
    GLOO = "GLOO"
    NCCL = "NCCL"
