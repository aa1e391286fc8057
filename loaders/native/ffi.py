"""Calls from kernels into C: any function by its address, and the clocks."""

import ctypes
import time
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from loaders.native.compiling import intrinsic
from loaders.native.memory import I32, I64

WALL_CLOCK = time.CLOCK_MONOTONIC
THREAD_CPU_CLOCK = time.CLOCK_THREAD_CPUTIME_ID


def function_address(function: Any) -> int:
    """The address of a ctypes function or callback, for a kernel to call."""
    # ctypes.cast would put the function in a reference cycle, and all that it holds.
    return ctypes.c_void_p.from_address(ctypes.addressof(function)).value or 0


def c_caller(prototype: str) -> Callable[..., Any]:
    """Makes an intrinsic `call(function_address, (arguments...))` for one C prototype.

    `prototype` has a letter per type, the result's first: i for int, and q for anything of 64
    bits. Addresses are arguments, not constants, so that cached code is valid in any process.
    """
    result, *parameters = ({"i": I32, "q": I64}[letter] for letter in prototype)
    function_type = ir.FunctionType(result, parameters)

    def call(_: Any, function: Any, values: Any) -> Any:
        def codegen(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            target = builder.inttoptr(arguments[0], function_type.as_pointer())
            unpacked = zip(cgutils.unpack_tuple(builder, arguments[1]), parameters, strict=True)
            return builder.sext(builder.call(target, [builder.trunc(*p) for p in unpacked]), I64)

        return types.int64(types.int64, types.UniTuple(types.int64, len(parameters))), codegen

    return intrinsic(call)


@intrinsic
def clock_ns(_: Any, clock: Any) -> Any:
    """Reads WALL_CLOCK or THREAD_CPU_CLOCK."""

    def codegen(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(I32, [I32, ir.ArrayType(I64, 2).as_pointer()])
        clock_gettime = cgutils.get_or_insert_function(builder.module, prototype, "clock_gettime")
        timespec = cgutils.alloca_once(builder, ir.ArrayType(I64, 2))
        builder.call(clock_gettime, [builder.trunc(arguments[0], I32), timespec])
        seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(timespec), 2)
        return builder.add(builder.mul(seconds, I64(10**9)), nanoseconds)

    return types.int64(types.int64), codegen
