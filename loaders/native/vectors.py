"""Writing vector code as if with small NumPy arrays.

    @vectorised
    def halve(start: Vector, end: Vector) -> None:
        for address in loop(start, end, 32):
            store(address, load(address, np.uint8, 32) >> 1, end)

Such a function runs once, while the kernel that calls it is compiled, and emits portable LLVM IR.
So Python's own `for` and `if` unroll and choose code. What must happen at run time is written with
`loop`, `when`, `cases` and `Variable`. Unlike in numba's loops, no type is ever widened unasked.
"""

import contextvars
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from loaders.native.compiling import intrinsic
from loaders.native.memory import I32, load_through, pointer, store_through

_BUILDER: contextvars.ContextVar[Any] = contextvars.ContextVar("builder")
_Operator = Callable[["Vector", Any], "Vector"]


def _operator(signed: str, unsigned: str, real: str = "", is_reflected: bool = False) -> _Operator:
    """Makes an operator from the builder's instructions for the three kinds of number."""

    def operate(self: "Vector", other: Any) -> "Vector":
        name = {"i": signed, "f": real}.get(self.dtype.kind, unsigned)
        left, right = _alike(other, self) if is_reflected else _alike(self, other)
        return Vector(getattr(_BUILDER.get(), name)(left.value, right.value), self.dtype)

    return operate


def _comparison(sign: str) -> _Operator:
    def compare(self: "Vector", other: Any) -> "Vector":
        name = {"i": "icmp_signed", "f": "fcmp_ordered"}.get(self.dtype.kind, "icmp_unsigned")
        left, right = _alike(self, other)
        return Vector(getattr(_BUILDER.get(), name)(sign, left.value, right.value), bool)

    return compare


class Vector:
    """Some lanes of one NumPy type. With a single lane it is a scalar, which broadcasts."""

    def __init__(self, value: Any, dtype: Any) -> None:
        self.value = value
        self.dtype = np.dtype(dtype)
        self.lanes: int = getattr(value.type, "count", 1)

    __add__ = __radd__ = _operator("add", "add", "fadd")
    __sub__ = _operator("sub", "sub", "fsub")
    __rsub__ = _operator("sub", "sub", "fsub", is_reflected=True)
    __mul__ = __rmul__ = _operator("mul", "mul", "fmul")
    __truediv__ = _operator("", "", "fdiv")
    __and__ = _operator("and_", "and_")
    __or__ = _operator("or_", "or_")
    __xor__ = _operator("xor", "xor")
    __lshift__ = _operator("shl", "shl")
    __rshift__ = _operator("ashr", "lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")

    def __bool__(self) -> bool:
        raise TypeError("a Vector's value is not known yet: use `when` or `where`")

    def __abs__(self) -> "Vector":
        return _call("fabs", self)

    def __getitem__(self, picks: int | slice | Sequence[int]) -> "Vector":
        """One lane, or a vector of the chosen lanes."""
        if isinstance(picks, int):
            return Vector(_BUILDER.get().extract_element(self.value, I32(picks)), self.dtype)
        return _shuffle(self, self, range(self.lanes)[picks] if isinstance(picks, slice) else picks)

    def astype(self, dtype: Any) -> "Vector":
        """Converts each lane, as C does. A float must be in the range of its new type."""
        old, new = self.dtype, np.dtype(dtype)
        if old.kind == "f":
            resizes = "fpext" if new.itemsize > old.itemsize else "fptrunc"
            name = {"f": resizes, "i": "fptosi", "u": "fptoui"}[new.kind]
        elif new.kind == "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        elif new.itemsize < old.itemsize:
            name = "trunc"
        else:
            name = "sext" if old.kind == "i" else "zext"
        return Vector(getattr(_BUILDER.get(), name)(self.value, _type(new, self.lanes)), new)

    def view(self, dtype: Any) -> "Vector":
        """The same bytes, as lanes of another type."""
        lanes = self.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize
        return Vector(_BUILDER.get().bitcast(self.value, _type(dtype, lanes)), dtype)


class Variable:
    """A value that a `loop`, a `when` or one of some `cases` may replace."""

    def __init__(self, initial: Vector) -> None:
        self._dtype = initial.dtype
        self._slot = cgutils.alloca_once_value(_BUILDER.get(), initial.value)

    def get(self) -> Vector:
        return Vector(_BUILDER.get().load(self._slot), self._dtype)

    def set(self, vector: Vector) -> None:
        _BUILDER.get().store(vector.value, self._slot)


def vectorised(function: Callable[..., Vector | None]) -> Callable[..., Any]:
    """Lets kernels call a function of Vectors. Each number arrives as a scalar, in tuples too.

    If the function is annotated to return anything, that must be an int64 scalar.
    """
    signature = inspect.signature(function)
    result = types.void if signature.return_annotation is None else types.int64

    def codegen(_: Any, builder: Any, call: Any, arguments: Any) -> Any:
        token = _BUILDER.set(builder)
        try:
            returned = function(*_wrap(call.args[0], arguments[0]))
        finally:
            _BUILDER.reset(token)
        return None if returned is None else returned.value

    def define(_: Any, *arguments: Any) -> Any:
        return result(types.StarArgTuple.from_types(arguments)), codegen

    define.__name__ = function.__name__
    return intrinsic(define)


def _wrap(kind: Any, value: Any) -> Any:
    """Turns numba's value into scalars. Integers become int64s."""
    if isinstance(kind, types.BaseTuple):
        items = map(_wrap, kind, cgutils.unpack_tuple(_BUILDER.get(), value, len(kind)))
        return kind.instance_class(*items) if hasattr(kind, "instance_class") else tuple(items)
    scalar = Vector(value, as_dtype(types.unliteral(kind)))
    return scalar.astype(np.int64) if scalar.dtype.kind in "iu" else scalar


def _type(dtype: Any, lanes: int) -> Any:
    dtype = np.dtype(dtype)
    element = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    if dtype.kind == "f":
        element = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.VectorType(element, lanes) if lanes > 1 else element


def _shuffle(first: Vector, second: Vector, picks: Iterable[int]) -> Vector:
    mask = constant(list(picks), np.int32).value
    return Vector(_BUILDER.get().shuffle_vector(first.value, second.value, mask), first.dtype)


def _alike(*operands: Any) -> list[Vector]:
    """Gives Python numbers the type of the Vectors among them, and broadcasts scalars."""
    vectors = [operand for operand in operands if isinstance(operand, Vector)]
    (dtype,) = {vector.dtype for vector in vectors}
    lanes = max(vector.lanes for vector in vectors)
    return [
        repeat(operand, lanes)
        if isinstance(operand, Vector)
        else constant([operand] * lanes, dtype)
        for operand in operands
    ]


def _call(name: str, *operands: Any) -> Vector:
    """Calls one of LLVM's intrinsics whose operands and result are all of one type."""
    builder, vectors = _BUILDER.get(), _alike(*operands)
    dtype, lanes = vectors[0].dtype, vectors[0].lanes
    suffix = f"v{lanes}" * (lanes > 1) + ("f" if dtype.kind == "f" else "i")
    prototype = ir.FunctionType(_type(dtype, lanes), [_type(dtype, lanes)] * len(vectors))
    full_name = f"llvm.{name}.{suffix}{8 * dtype.itemsize}"
    function = cgutils.get_or_insert_function(builder.module, prototype, full_name)
    return Vector(builder.call(function, [vector.value for vector in vectors]), dtype)


def constant(values: Sequence[float], dtype: Any) -> Vector:
    items = np.array(values, dtype).tolist()
    return Vector(_type(dtype, len(items))(items if len(items) > 1 else items[0]), dtype)


def repeat(scalar: Vector, lanes: int) -> Vector:
    """Broadcasts a scalar. A vector that has so many lanes is left as it is."""
    if scalar.lanes == lanes:
        return scalar
    first = _BUILDER.get().insert_element(_type(scalar.dtype, lanes)(None), scalar.value, I32(0))
    return Vector(first, scalar.dtype)[[0] * lanes]


def concatenate(parts: Sequence[Vector]) -> Vector:
    """Joins scalars, or else vectors of one length whose count is a power of two."""
    if parts[0].lanes == 1:
        joined = _type(parts[0].dtype, len(parts))(None)
        for lane, part in enumerate(parts):
            joined = _BUILDER.get().insert_element(joined, part.value, I32(lane))
        return Vector(joined, parts[0].dtype)
    if len(parts) == 1:
        return parts[0]
    first, second = concatenate(parts[: len(parts) // 2]), concatenate(parts[len(parts) // 2 :])
    return _shuffle(first, second, range(2 * first.lanes))


def where(condition: Vector, chosen: Any, other: Any) -> Vector:
    chosen, other = (repeat(v, max(v.lanes, condition.lanes)) for v in _alike(chosen, other))
    return Vector(_BUILDER.get().select(condition.value, chosen.value, other.value), chosen.dtype)


def is_any(conditions: Vector) -> Vector:
    builder, bits = _BUILDER.get(), ir.IntType(conditions.lanes)
    return Vector(
        builder.icmp_unsigned("!=", builder.bitcast(conditions.value, bits), bits(0)), bool
    )


def minimum(vector: Vector, limit: Any) -> Vector:
    """The smaller of each pair of lanes. A NaN gives the limit."""
    return where(vector < limit, vector, limit)


def maximum(vector: Vector, limit: Any) -> Vector:
    """The larger of each pair of lanes. A NaN gives the limit."""
    return where(vector > limit, vector, limit)


def clip(vector: Vector, low: Any, high: Any) -> Vector:
    return minimum(maximum(vector, low), high)


def floor(vector: Vector) -> Vector:
    return _call("floor", vector)


def multiply_add(left: Any, right: Any, addend: Any) -> Vector:
    """Computes `left * right + addend` in floats, with one instruction if the CPU has it."""
    return _call("fmuladd", left, right, addend)


def fenced(vector: Vector) -> Vector:
    """The same vector, hidden from LLVM, which can merge cheap shuffles into dear ones."""
    return _call("arithmetic.fence", vector.view(np.float32)).view(vector.dtype)


def load(address: Vector, dtype: Any, lanes: int = 1) -> Vector:
    builder = _BUILDER.get()
    start = pointer(builder, address.value)
    return Vector(load_through(builder, start, _type(dtype, lanes), align=1), dtype)


def store(address: Vector, vector: Vector, end: Vector | None = None) -> None:
    """Stores a vector, but nothing from `end` on. If given, that must be above the address."""
    builder = _BUILDER.get()
    start = pointer(builder, address.value)
    if end is None:
        store_through(builder, start, vector.value, align=1)
        return
    fits = address + vector.lanes * vector.dtype.itemsize <= end
    with builder.if_else(fits.value, likely=True) as (whole, part):
        with whole:
            store_through(builder, start, vector.value, align=1)
        with part:
            spilled = cgutils.alloca_once_value(builder, vector.value)
            target = builder.addrspacecast(start, cgutils.voidptr_t)
            cgutils.raw_memcpy(builder, target, spilled, (end - address).value, 1)


def stream(address: Vector, vector: Vector) -> None:
    """Stores a vector past the caches, at an address that is a multiple of its size.

    Other threads are sure to see it only after this one's next atomic operation or lock.
    """
    builder = _BUILDER.get()
    size_bytes = vector.lanes * vector.dtype.itemsize
    written = store_through(
        builder, pointer(builder, address.value), vector.value, align=size_bytes
    )
    written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


def loop(start: Any, stop: Vector, step: Any = 1) -> Iterator[Vector]:
    """Runs the body of a `for` at run time, as `range` would with a positive step."""
    builder = _BUILDER.get()
    bounds = (bound.value for bound in _alike(start, stop, step))
    with cgutils.for_range_slice(builder, *bounds) as (index, _):
        yield Vector(index, np.int64)


def when(condition: Vector) -> Any:
    """Runs the body of a `with` only if a scalar is true."""
    return _BUILDER.get().if_then(condition.value)


def cases(scalar: Vector, choices: Iterable[int]) -> Iterator[int]:
    """Emits the body of a `for` once for each choice, and runs the one that equals the scalar."""
    builder = _BUILDER.get()
    after = builder.append_basic_block()
    switch = builder.switch(scalar.value, after)
    for choice in choices:
        block = builder.append_basic_block()
        switch.add_case(choice, block)
        builder.position_at_end(block)
        yield choice
        builder.branch(after)
    builder.position_at_end(after)
