"""The compiler's settings, and the few machine operations that Numba has no name for."""

from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

intrinsic: Any = numba.extending.intrinsic
inline: Any = numba.njit(inline="always", error_model="numpy")

GOLDEN = -0x61C8864680B583EB  # 2^64 over the golden ratio: an odd multiplier that mixes bits upward.
_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def kernel(function: Any) -> Any:
    """Compiles a function when it is first called. The result is kept on disk, if Numba finds a place to write."""
    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:
        return numba.njit(function, nogil=True, error_model="numpy")


def _pointer_to(element: Any) -> Any:
    @intrinsic
    def pointer(_: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), build

    return pointer


uints_at, floats_at, bytes_at = map(_pointer_to, (types.uint32, types.float32, types.uint8))


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Starts to bring an address into the cache. It never faults."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], _BYTE.as_pointer())
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])
        return context.get_dummy_value()

    return types.void(types.int64), build


@intrinsic
def load8(_: Any, address: Any) -> Any:
    """Eight bytes from any address, the first one lowest."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _LONG.as_pointer()), align=1)

    return types.int64(types.int64), build


@intrinsic
def store8(_: Any, address: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[1], builder.inttoptr(arguments[0], _LONG.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), build


@intrinsic
def trailing_zeros(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@inline
def address_of(array: np.ndarray) -> Any:
    return np.int64(array.ctypes.data)


@inline
def bucket(mixed: int, size: int) -> Any:
    """A place below `size`, from a hash's top 32 bits."""
    return np.int64((np.uint64(mixed) >> np.uint64(32)) * np.uint64(size) >> np.uint64(32))
