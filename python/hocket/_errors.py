"""One exception class for each status of the C API."""

import builtins
from collections.abc import Sequence
from typing import Any, ClassVar


class Error(RuntimeError):
    """A failed call. `ranks` are those to blame; `host`, `pid` and `call` describe the first of them."""

    __module__ = "hocket"
    status: ClassVar[str] = ""

    def __init__(
        self,
        message: str = "",
        ranks: Sequence[int] = (),
        host: str = "",
        pid: int = 0,
        call_number: int = 0,
        call: str = "",
    ) -> None:
        super().__init__(message)
        self.ranks = tuple(ranks)
        self.rank = self.ranks[0] if self.ranks else None
        self.host = host
        self.pid = pid
        self.call_number = call_number
        self.call = call

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if cls.__module__ == __name__:
            cls.__module__ = "hocket"  # the public name, in tracebacks and pickles


class ArgumentError(Error, ValueError):
    """A bad argument or setting. Buffers are untouched."""

    status = "ARGUMENT"


class TimeoutError(Error, builtins.TimeoutError):
    """A rank did not arrive by the deadline."""

    status = "TIMEOUT"


class PeerLostError(Error):
    """A rank that the call needs has died or left."""

    status = "PEER_LOST"


class MismatchError(Error):
    """The ranks made different calls."""

    status = "MISMATCH"


class DeadlockError(Error):
    """Ranks wait for each other in a cycle."""

    status = "DEADLOCK"


class UnsupportedError(Error):
    """A valid request that this build or job cannot serve."""

    status = "UNSUPPORTED"


class AbortedError(Error):
    """An abort, a close or an interrupt ended the call."""

    status = "ABORTED"


class SystemError(Error):
    """The operating system refused memory, a descriptor or a thread."""

    status = "SYSTEM"


class BackendError(Error):
    """A vendor library failed."""

    status = "BACKEND"


# Indexed by hocket_status.
BY_STATUS = (
    Error,
    ArgumentError,
    TimeoutError,
    PeerLostError,
    MismatchError,
    DeadlockError,
    UnsupportedError,
    AbortedError,
    SystemError,
    BackendError,
)
