"""Following one call into a dataset, to see which stage, line and step its time goes to.

It uses the interpreter's trace hooks, which are this thread's alone, so no code is patched. They
slow Python down, and so `timed.py` traces only a small share of the calls.
"""

import functools
import linecache
import sys
import time
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

from workbench.measuring.dataloaders import roles
from workbench.measuring.dataloaders.roles import Stage
from workbench.measuring.dataloaders.stopwatch import Stopwatch

_MAX_LINE_CHARACTERS = 100
_MAX_LINES_PER_CALL = 300
"""A loop that runs more lines is no longer followed, since tracing would multiply its time."""
_CALIBRATION_CALLS = 1000
_ENTRY_METHODS = ("__call__", "forward")


class Place(NamedTuple):
    """Where in a dataset some time was spent."""

    stage: Stage
    line: str
    """The innermost line of the user's own code, if there is one."""
    step: str
    """The library's transform or function that was running, if it is a known one."""


class Spent(NamedTuple):
    cpu_ns: int = 0
    blocked_ns: int = 0


Trace = dict[Place, Spent]


def add_time(trace: Trace, place: Place, spent: Spent) -> None:
    before = trace.get(place, Spent())
    trace[place] = Spent(before.cpu_ns + spent.cpu_ns, before.blocked_ns + spent.blocked_ns)


class _Scope(NamedTuple):
    """A call that is under way."""

    owner: object
    """Its frame, or the C function."""
    place: Place
    is_transform: bool
    """Whether it is inside a transform. Anywhere else, a thread that is blocked waits for data."""
    follows_builtins: bool = False
    """Whether calls of C functions are looked at. Inside libraries they would be far too many."""
    lines: int = 0


class Tracer:
    """Runs calls of one dataset, and adds their time to a trace."""

    def __init__(self, dataset: Any) -> None:
        self._dataset_module = type(dataset).__module__
        transform = getattr(dataset, "transform", None)
        function = transform if hasattr(transform, "__code__") else type(transform).__call__
        self._transform_code = getattr(function, "__code__", None)
        self._kinds: dict[int, roles.Role | bool] = {}
        """By the id of a function's code: its role in a library, or whether it is the user's."""
        self._codes: list[CodeType] = []
        """Keeps those ids from being used again. Hashing the code itself is slow."""
        self._lines: dict[tuple[int, int], tuple[str, Stage]] = {}

    def run(self, trace: Trace, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls the function. A debugger's or a profiler's hooks are put back afterwards."""
        hooks = sys.gettrace(), sys.getprofile()
        self._trace = trace
        self._scopes = [_Scope(None, Place("transform", "", ""), False, follows_builtins=True)]
        self._calls = 0
        self._call_cost_ns = _call_cost_ns()
        self._stopwatch = Stopwatch()
        try:
            sys.setprofile(self._on_builtin)
            sys.settrace(self._on_call)
            return function(*arguments)
        finally:
            sys.settrace(hooks[0])
            # cProfile's hook is an object that must install itself.
            getattr(hooks[1], "enable", lambda: sys.setprofile(hooks[1]))()
            self._charge()

    def _charge(self) -> None:
        """Gives the time since the last event to the innermost scope, less the hooks' own."""
        lap = self._stopwatch.lap()
        scope = self._scopes[-1]
        cpu_ns = max(lap.cpu_ns - self._calls * self._call_cost_ns, 0)
        self._calls = 0
        add_time(self._trace, scope.place, Spent(cpu_ns=cpu_ns))
        if lap.blocked_ns:
            waits_for_work = scope.is_transform and scope.place.stage == "transform"
            place = scope.place if waits_for_work else scope.place._replace(stage="read")
            add_time(self._trace, place, Spent(blocked_ns=lap.blocked_ns))

    def _enter(self, scope: _Scope) -> None:
        self._charge()
        self._scopes.append(scope)

    def _leave(self, owner: object) -> None:
        if self._scopes[-1].owner == owner:  # From Python 3.12, each event binds a C method anew.
            self._charge()
            self._scopes.pop()

    def _resume(self) -> None:
        """Ends the handling of an event of Python's."""
        sys.setprofile(self._on_builtin if self._scopes[-1].follows_builtins else None)
        self._stopwatch.skip()

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Opens a scope for a Python call that matters. Most do not, and must leave quickly."""
        self._calls += 1
        code = frame.f_code
        kind = self._kinds.get(id(code))
        if kind is None:
            self._charge()
            kind = self._kinds[id(code)] = self._kind_of(frame)
            self._codes.append(code)
            self._stopwatch.skip()
        outer = self._scopes[-1]
        leaves_users_code = outer.owner is not None and outer.follows_builtins
        if kind is False and not leaves_users_code and code.co_name not in _ENTRY_METHODS:
            return None
        place = outer.place
        is_transform = outer.is_transform or code is self._transform_code
        if isinstance(kind, roles.Role):
            is_for_a_step = is_transform and code.co_name == "convert"
            if is_for_a_step or (kind.stage == place.stage and place.step):
                return None
            place = Place(kind.stage, place.line, kind.name)
        elif not place.step and (transform := _transform_of(frame)) is not None:
            is_transform = True
            is_container = hasattr(transform, "transforms")
            place = Place("transform", place.line, "" if is_container else type(transform).__name__)
        elif kind is False and not leaves_users_code:
            return None
        frame.f_trace_lines = kind is True
        self._enter(_Scope(frame, place, is_transform, kind is True and not place.step))
        self._resume()
        return self._on_frame_event

    def _kind_of(self, frame: FrameType) -> roles.Role | bool:
        module = str(frame.f_globals.get("__name__"))
        if roles.is_users_code(module, frame.f_code, self._dataset_module):
            return True
        return roles.library_role(module, frame.f_code) or False

    def _on_frame_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return":
            self._leave(frame)
        elif event == "line" and self._scopes[-1].owner is frame:
            self._charge()
            scope = self._scopes[-1]
            line, stage = self._line_at(frame)
            place = scope.place._replace(line=line)
            if not place.step:
                place = place._replace(stage=stage)
            self._scopes[-1] = scope._replace(place=place, lines=scope.lines + 1)
            frame.f_trace_lines = scope.lines < _MAX_LINES_PER_CALL
        self._resume()
        return self._on_frame_event

    def _line_at(self, frame: FrameType) -> tuple[str, Stage]:
        code = frame.f_code
        key = (id(code), frame.f_lineno)
        if key not in self._lines:
            text = linecache.getline(code.co_filename, frame.f_lineno).strip()
            line = f"{code.co_qualname.rpartition('<locals>.')[2]}, line {frame.f_lineno}"
            if text:
                line += f": {text[:_MAX_LINE_CHARACTERS]}"
            self._lines[key] = (line, roles.stage_of_line(text))
        return self._lines[key]

    def _on_builtin(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            if role := roles.builtin_role(function):
                place = Place(role.stage, self._scopes[-1].place.line, role.name)
                self._enter(_Scope(function, place, role.stage == "transform", True))
        elif event in ("c_return", "c_exception"):
            self._leave(function)


def _transform_of(frame: FrameType) -> object:
    """The library's transform that this frame is a call of, if it is one."""
    if frame.f_code.co_name not in _ENTRY_METHODS:
        return None
    transform = frame.f_locals.get("self")
    return transform if roles.is_library_transform(transform) else None


@functools.cache
def _call_cost_ns() -> int:
    """Measures what the trace hook adds to a call that it passes over."""

    class Counter:
        calls = 0

        def on_call(self, frame: FrameType, event: str, argument: Any) -> None:
            self.calls += frame.f_code.co_name not in _ENTRY_METHODS

    def cpu_ns(hook: Any) -> int:
        former = sys.gettrace()
        sys.settrace(hook)
        start_ns = time.thread_time_ns()
        for _ in range(_CALIBRATION_CALLS):
            Spent._make((0, 0))
        sys.settrace(former)
        return time.thread_time_ns() - start_ns

    # While any hook is set, a function's own code loses about as much again.
    return 2 * max(cpu_ns(Counter().on_call) - cpu_ns(None), 0) // _CALIBRATION_CALLS
