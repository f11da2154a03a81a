"""The types and reductions of the C API, and what calls accept."""

from enum import IntEnum
from typing import Any, Protocol, TypeAlias


class DType(IntEnum):
    """An element type. Calls also take its name, as in "bf16"."""

    I8 = 0
    U8 = 1
    I16 = 2
    U16 = 3
    I32 = 4
    U32 = 5
    I64 = 6
    U64 = 7
    F16 = 8
    BF16 = 9
    F32 = 10
    F64 = 11
    F8E4M3 = 12
    F8E5M2 = 13
    BOOL = 14
    C64 = 15
    C128 = 16


class Op(IntEnum):
    """A reduction. Calls also take its name, as in "max"."""

    SUM = 0
    PROD = 1
    MIN = 2
    MAX = 3
    AVG = 4
    BAND = 5
    BOR = 6
    BXOR = 7


class Store(Protocol):
    """A key-value store that all ranks reach. No method may block for long.

    It may also have `remove(key)`, to drop a key that is no longer needed, and
    `replace(key, expected, value) -> bool`, an atomic compare-and-set in which "" means absent.
    """

    def set(self, key: str, value: str, /) -> object:
        """Stores or replaces a value."""

    def get(self, key: str, /) -> str | bytes | None:
        """Gives the value, or None if the key is not there yet."""


# A NumPy array, a torch tensor, a Span, or anything with DLPack or the buffer protocol. Python 3.11 has no
# type for the last.
Array: TypeAlias = Any
OpLike: TypeAlias = Op | int | str
DTypeLike: TypeAlias = DType | int | str
