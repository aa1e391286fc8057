"""Compiling kernels with numba, and caching their machine code on disk."""

import contextlib
import functools
import hashlib
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import event
from numba.core.ccallback import CFunc
from numba.extending import intrinsic as _intrinsic
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Lets compiled code call `function`. From Python it stays a plain function."""
    return cast(Function, register_jitable(error_model="numpy", _nrt=False)(function))


def inlined(function: Function) -> Function:
    """Makes a kernel that is compiled as a part of its caller. Python must not call it.

    numba optimises all that a kernel calls once more for that kernel. So this saves seconds for
    one that has a single caller, and much code below it.
    """
    return cast(Function, numba.njit(inline="always")(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Defines a function for kernels by the LLVM IR that it emits. It is numba's, with types."""
    return cast(Callable[..., Any], _intrinsic(definition))


class Entry:
    """A kernel that Python calls. It releases the GIL, and its machine code is cached on disk."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # numba notices edits to the entry's own file only. Its cache is keyed by this name.
        function.__qualname__ += f"_{_kernel_source_digest()}"
        self._dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
        self._is_prepared = False
        with contextlib.suppress(RuntimeError):  # Nowhere to write: compile in every process.
            self._dispatcher.enable_caching()

    def prepare(self, *arguments: Any) -> None:
        """Loads or compiles the machine code now, so that no worker thread has to."""
        if not self._is_prepared:
            with _COMPILING, event.install_listener("numba:compile", _COMPILE_NOTICE):
                if not self._is_prepared:
                    self._dispatcher.compile(tuple(map(numba.typeof, arguments)))
                    self._dispatcher.disable_compile()
                    self._is_prepared = True

    def __call__(self, *arguments: Any) -> Any:
        self.prepare(*arguments)
        return self._dispatcher(*arguments)


class Callback:
    """A kernel of five int64s that other kernels call by address, so that it is compiled apart."""

    def __init__(self, function: Callable[..., int]) -> None:
        function.__qualname__ += f"_{_kernel_source_digest()}"
        self._function = function
        self._compiled: CFunc | None = None

    @property
    def address(self) -> int:
        """The address of the machine code, which the first thread to ask loads or compiles."""
        if self._compiled is None:
            with _COMPILING, event.install_listener("numba:compile", _COMPILE_NOTICE):
                self._compiled = self._compiled or self._compile()
        return cast(int, self._compiled.address)

    def _compile(self) -> CFunc:
        signature = (types.int64,) * 5, types.int32
        compiled = CFunc(self._function, signature, {}, {"error_model": "numpy"})
        with contextlib.suppress(RuntimeError):
            compiled.enable_caching()
        compiled.compile()
        return compiled


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Tells the user, once per process, why the first batch takes so long, and times that."""

    given = False
    depth = 0
    """One function's compilation includes that of the functions that it calls."""
    start_s = 0.0
    spent_s = 0.0

    def on_start(self, _: object) -> None:
        if not self.depth:
            self.start_s = time.monotonic()
        self.depth += 1
        if not self.given:
            self.given = True
            print(
                "loaders: compiling the image kernels for this CPU. This takes under a minute, "
                "once; later runs load them from disk.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if not self.depth:
            self.spent_s += time.monotonic() - self.start_s


_COMPILE_NOTICE = _CompileNotice()
_COMPILING = threading.Lock()


def compiling_s() -> float:
    """The time that this process has spent on compiling kernels, with any that is under way."""
    notice = _COMPILE_NOTICE
    return notice.spent_s + (time.monotonic() - notice.start_s if notice.depth else 0)


@functools.cache
def _kernel_source_digest() -> str:
    """A digest of the whole package, since a kernel can take a constant from any of its files."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
