"""Keeping Ctrl-C from being lost in the two places where Python drops exceptions.

Python raises KeyboardInterrupt in whatever Python code runs next. If that is a finalizer, or a
function that C has called, it prints the exception and goes on.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import atexit
import contextlib
import functools
import signal
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from types import CodeType, FrameType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
_RESEND_AFTER_S = 0.01
"""Long enough for the finalizers of all that was dropped together to end."""

_pending: dict["Finalizer", Callable[[], object]] = {}
_called_from_c: set[CodeType] = set()


class Finalizer:
    """Runs an action when its owner is freed, and sends a Ctrl-C that lands in it again afterwards.

    With `must_finish`, an action that was interrupted is run again, so it must be safe to repeat.
    It is then also run at exit.
    """

    def __init__(
        self,
        owner: object,
        action: Callable[..., object],
        *arguments: Any,
        must_finish: bool = False,
    ) -> None:
        self.must_finish = must_finish
        # A function can be interrupted on entry, before its `try`. A generator resumes inside it.
        waiting = _run_when_resumed(weakref.ref(self))
        next(waiting)
        self._watch = weakref.ref(owner, waiting.send)
        _pending[self] = functools.partial(action, *arguments)

    def __call__(self) -> None:
        """Runs the action now, unless it has run already."""
        action = _pending.get(self) if self.must_finish else _pending.pop(self, None)
        if action:
            action()
            self.cancel()

    def cancel(self) -> None:
        _pending.pop(self, None)


def _run_when_resumed(finalizer: "weakref.ref[Finalizer]") -> Generator[None, object, None]:
    """Waits to be resumed by a weak reference's callback, and then runs the finalizer."""
    is_interrupted = False
    try:
        yield
    except KeyboardInterrupt:
        is_interrupted = True
    try:
        _run(finalizer())
    except KeyboardInterrupt:
        is_interrupted = True
    if is_interrupted:
        _run(finalizer())
        _thread.start_new_thread(_resend, ())
    yield  # Ending would raise StopIteration in the weak reference's callback.


def _run(finalizer: Finalizer | None) -> None:
    if finalizer:
        finalizer()


def _resend() -> None:
    time.sleep(_RESEND_AFTER_S)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


@atexit.register
def _run_at_exit() -> None:
    for finalizer in list(_pending):
        if finalizer.must_finish:
            finalizer()
        else:
            finalizer.cancel()


def called_from_c(function: Function) -> Function:
    """Marks a ctypes callback for `guarding_callbacks`. All of its calls must be in a `try`."""
    _called_from_c.add(function.__code__)
    return function


@contextlib.contextmanager
def guarding_callbacks(failures: list[BaseException]) -> Iterator[None]:
    """While the main thread runs kernels, puts a Ctrl-C that lands on a callback in `failures`.

    ctypes would drop it, and give the kernel an arbitrary result, which may read as success.
    """
    # This runs for every batch, and the enums of `signal` would make it ten times slower.
    usual = _signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            usual(number, frame)
        except BaseException as interrupt:
            if frame is None or frame.f_code not in _called_from_c:
                raise
            failures.append(interrupt)

    try:
        _signal.signal(signal.SIGINT, handle)
        yield
    finally:
        _signal.signal(signal.SIGINT, usual)
