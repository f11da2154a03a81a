"""Collective communication between processes, on arrays and Python objects."""

from hocket._communicator import Communicator, init
from hocket._core import ANY_SOURCE, Request, Span, from_address, launcher, make_group_id
from hocket._core import version as __version__
from hocket._errors import (
    AbortedError,
    ArgumentError,
    BackendError,
    DeadlockError,
    Error,
    MismatchError,
    PeerLostError,
    SystemError,
    TimeoutError,
    UnsupportedError,
)
from hocket._values import DType, Op, Store

__all__ = [
    "ANY_SOURCE",
    "AbortedError",
    "ArgumentError",
    "BackendError",
    "Communicator",
    "DType",
    "DeadlockError",
    "Error",
    "MismatchError",
    "Op",
    "PeerLostError",
    "Request",
    "Span",
    "Store",
    "SystemError",
    "TimeoutError",
    "UnsupportedError",
    "__version__",
    "from_address",
    "init",
    "launcher",
    "make_group_id",
]
