"""Raw memory for kernels: structs, loads and stores at an address, and buffers that grow."""

import ctypes
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from loaders.interrupts import Finalizer
from loaders.native.compiling import intrinsic, kernel

Struct = Any
"""One element of a NumPy record array, which kernels use as a mutable C struct."""

I8 = ir.IntType(8)
I16 = ir.IntType(16)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
SLACK_BYTES = 256
"""Vector loads may run this far past the data, so every buffer that kernels read has as much."""


def struct(**fields: Any) -> np.dtype[np.void]:
    """Declares a struct with these fields and types, aligned as C would align it."""
    return np.dtype(list(fields.items()), align=True)


def int_struct(names: str) -> np.dtype[np.void]:
    """Declares a struct of int64s, whose names are separated by spaces."""
    return struct(**dict.fromkeys(names.split(), np.int64))


def new_struct(dtype: np.dtype[np.void], **values: Any) -> Struct:
    """Makes one struct with these values, and zeros for the rest."""
    record = np.zeros(1, dtype).view(np.recarray)[0]
    for name, value in values.items():
        record[name] = value
    return record


def address_of(array: np.ndarray) -> int:
    return int(array.ctypes.data)


_memory_view = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_ssize_t] * 2, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


def memory_at(address: int, length: int) -> memoryview:
    """Gives Python a writable view of raw memory, which the caller must keep alive."""
    writable = 0x200
    return cast(memoryview, _memory_view(address, length, writable))


def pointer(builder: Any, address: Any) -> Any:
    """Turns an address into a pointer for loads and stores.

    The pointer is in address space 1, where LLVM takes null for a valid base. That is needed as
    numba inlines code in which LLVM has already rewritten `address + offset` with either term as
    the base. Were that an offset which then turns out to be 0, the access would be deleted.
    """
    return builder.inttoptr(address, I8.as_pointer(addrspace=1))


def load_through(builder: Any, place: Any, kind: Any, align: int | None = None) -> Any:
    """Loads a value of any type through a `pointer`. LLVM 14, in numba 0.60, needs the cast."""
    return builder.load(builder.bitcast(place, kind.as_pointer(addrspace=1)), align=align)


def store_through(builder: Any, place: Any, value: Any, align: int | None = None) -> Any:
    """Stores a value of any type through a `pointer`."""
    return builder.store(value, builder.bitcast(place, value.type.as_pointer(addrspace=1)), align)


def _opaque_pointer(builder: Any, address: Any, kind: Any) -> Any:
    """Makes a pointer in address space 0, which is safe because the sum behind it is hidden."""
    hidden = builder.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [address], side_effect=False)
    return builder.inttoptr(hidden, kind)


def _define_load(stored: Any, result: Any = types.int64) -> Callable[..., Any]:
    def load(_: Any, address: Any) -> Any:
        def codegen(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            kind = context.get_value_type(stored)
            value = load_through(builder, pointer(builder, arguments[0]), kind, align=1)
            return context.cast(builder, value, stored, result)

        return result(types.int64), codegen

    return intrinsic(load)


def _define_store(stored: Any) -> Callable[..., Any]:
    def store(_: Any, address: Any, value: Any) -> Any:
        def codegen(context: Any, builder: Any, _: Any, arguments: Any) -> None:
            narrowed = context.cast(builder, arguments[1], value, stored)
            store_through(builder, pointer(builder, arguments[0]), narrowed, align=1)

        return types.void(types.int64, value), codegen

    return intrinsic(store)


load_u8 = _define_load(types.uint8)
load_u16 = _define_load(types.uint16)
load_u32 = _define_load(types.uint32)
load_i64 = _define_load(types.int64)
load_f32 = _define_load(types.float32, types.float64)
load_f64 = _define_load(types.float64, types.float64)
store_u8 = _define_store(types.uint8)
store_u16 = _define_store(types.uint16)
store_u32 = _define_store(types.uint32)
store_i64 = _define_store(types.int64)
store_f32 = _define_store(types.float32)
store_f64 = _define_store(types.float64)


def struct_reader(dtype: np.dtype[np.void]) -> Callable[..., Struct]:
    """Makes an intrinsic `at(address, index)` that gives an element of an array of this struct."""
    record = numba.from_dtype(dtype)

    def at(_: Any, address: Any, index: Any) -> Any:
        def codegen(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            element = builder.add(arguments[0], builder.mul(arguments[1], I64(dtype.itemsize)))
            return _opaque_pointer(builder, element, context.get_value_type(record))

        return record(types.int64, types.int64), codegen

    return intrinsic(at)


@intrinsic
def array_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    """Views aligned memory as an array. LLVM vectorises loops over these, and not over loads."""
    kind = types.Array(dtype.dtype, 1, "C")
    item_bytes = I64(dtype.dtype.bitwidth // 8)

    def codegen(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        data = _opaque_pointer(builder, arguments[0], array.data.type)
        sizes = {"shape": [arguments[1]], "strides": [item_bytes], "itemsize": item_bytes}
        context.populate_array(array, data=data, meminfo=None, **sizes)
        return array._getvalue()  # noqa: SLF001 - as numba's guide to extensions does.

    return kind(types.int64, types.int64, dtype), codegen


@intrinsic
def count_down(_: Any, address: Any, amount: Any) -> Any:
    """Atomically takes `amount` from the int64 at `address`, and gives what is left."""

    def codegen(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        counter = _opaque_pointer(builder, arguments[0], I64.as_pointer())
        return builder.sub(
            builder.atomic_rmw("sub", counter, arguments[1], "seq_cst"), arguments[1]
        )

    return types.int64(types.int64, types.int64), codegen


@intrinsic
def publish(_: Any, address: Any, pointee: Any) -> Any:
    """Stores an address, so that a thread which loads it also finds what was written there."""

    def codegen(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        slot = _opaque_pointer(builder, arguments[0], I64.as_pointer())
        builder.atomic_rmw("xchg", slot, arguments[1], "seq_cst")

    return types.void(types.int64, types.int64), codegen


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Copies bytes between two addresses, as memcpy does."""

    def codegen(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        ends = (_opaque_pointer(builder, address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, *ends, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), codegen


@intrinsic
def fill_bytes(_: Any, target: Any, value: Any, count: Any) -> Any:
    """Sets bytes to one value, as memset does."""

    def codegen(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        start = _opaque_pointer(builder, arguments[0], cgutils.voidptr_t)
        cgutils.memset(builder, start, arguments[2], builder.trunc(arguments[1], I8))

    return types.void(types.int64, types.int64, types.int64), codegen


malloc = types.ExternalFunction("malloc", types.int64(types.int64))
free = types.ExternalFunction("free", types.void(types.int64))
LIBC = ctypes.CDLL(None)
_LIBC_WITH_GIL = ctypes.PyDLL(None)
"""For calls so short that winning the GIL back would cost far more."""


class Scratch:
    """Numbered buffers that kernels grow with `reserve`, and that are freed with this object."""

    def __init__(self, buffers: int) -> None:
        table = np.zeros((buffers, 3), np.int64)  # Allocation, start and capacity.
        self.address = address_of(table)
        Finalizer(self, _free_buffers, table)


def _free_buffers(table: np.ndarray) -> None:
    for address in table[:, 0].tolist():
        _LIBC_WITH_GIL.free(ctypes.c_void_p(address))


@kernel
def reserve(scratch: int, buffer: int, size_bytes: int) -> int:
    """Grows a buffer to at least this size, and gives its address. Its content may be moved."""
    entry = scratch + 24 * buffer
    allocation = load_i64(entry)
    start = load_i64(entry + 8)
    capacity = load_i64(entry + 16)
    if capacity <= size_bytes:
        new_capacity = size_bytes + size_bytes // 2 + 64
        new_allocation = malloc(new_capacity + 64 + SLACK_BYTES)
        if not new_allocation:
            raise MemoryError("no memory is left for a loader's buffer")
        new_start = (new_allocation + 63) & -64  # On a cache line.
        copy_bytes(new_start, start, capacity)
        free(allocation)
        store_i64(entry, new_allocation)
        store_i64(entry + 8, new_start)
        store_i64(entry + 16, new_capacity)
    return int(load_i64(entry + 8))
