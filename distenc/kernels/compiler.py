"""How a kernel is compiled, and the machine operations that Numba does not offer.

Every new installation compiles the kernels that its first job needs, so they are kept small. An argument that is None
helps: Numba drops the branches that test for it before it compiles anything.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba counts references to arrays atomically around a helper's call, which makes a hash table's
# loop several times slower. Without the counts a kernel cannot allocate, so its caller does.
_NO_REFERENCE_COUNTS = {"_nrt": False}


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk, but a file that cannot be read or written only costs a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a truncated pickle can raise almost anything
            self._empty()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            self._empty()  # the index is written first, and may now name a file that holds older code

    def _empty(self) -> None:
        with suppress(OSError):
            self.flush()


def kernel(function: Function) -> Function:
    """Compile on first use, without the GIL, and cache the code on disk where that is possible."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_NO_REFERENCE_COUNTS)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable
        compiled._cache = _OptionalCache(function)  # as `cache=True` sets Numba's own
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it. Python cannot call it, which saves compiling a way in."""
    no_wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(forceinline=True, **no_wrappers, **_NO_REFERENCE_COUNTS)(function))


def address_of(context: Any, builder: Any, signature: Any, arguments: Any, first: int = 0) -> Any:
    """Within an intrinsic, the address of an element. Its array is one argument, and its flat position the next."""
    array = context.make_array(signature.args[first])(context, builder, arguments[first])
    return builder.gep(array.data, [arguments[first + 1]])


def _load_word(_: Any, data: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(data, numba.int64), generate


def _prefetch(_: Any, data: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        flag = ir.IntType(32)
        address = builder.bitcast(address_of(context, builder, signature, arguments), pointer)
        shape = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, into every cache, as data
        return context.get_dummy_value()

    return numba.void(data, numba.uint64), generate


def _add_label(_: Any, running: Any, position: Any, label: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = ir.DoubleType()
        word = ir.IntType(64)
        lanes = ir.VectorType(ir.DoubleType(), 4)
        coarse = builder.bitcast(builder.and_(builder.bitcast(arguments[2], word), word(-1 << 30)), double)
        added = lanes([0.0] * 4)
        for lane, part in enumerate([arguments[3], coarse, builder.fsub(arguments[2], coarse)]):
            added = builder.insert_element(added, part, word(lane))
        address = builder.bitcast(address_of(context, builder, signature, arguments), lanes.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=8), added), address, align=8)
        return context.get_dummy_value()

    return numba.void(running, numba.uint64, numba.float64, numba.float64), generate


#: In one step, add to four floats from a flat position on: a count, a label's first 23 bits, the rest of it, and 0.
add_label: Any = intrinsic(_add_label)
#: The eight bytes of a byte array from a position on, at any alignment. Bounds are not checked.
load_word: Any = intrinsic(_load_word)
#: Start to fetch an array's element, counted as if the array were flat.
prefetch: Any = intrinsic(_prefetch)
