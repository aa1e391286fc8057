"""What every panel has: a template, actions that its controls call, and a place for errors."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from loaders import LoaderError
from workbench.measuring.trials.process import StoppedError
from workbench.views import pages
from workbench.views.summary import StudySummary
from workbench.widgets.jobs import error_text
from workbench.widgets.state import State

Method = TypeVar("Method", bound=Callable[..., Any])


class Message(NamedTuple):
    text: str
    kind: Literal["note", "error"] = "note"


class Refusal(NamedTuple):
    """What was typed into a box, and why it does not apply."""

    typed: str
    reason: str


class Download(NamedTuple):
    """A file for the browser to save. An action may return one."""

    name: str
    text: str


def action(method: Method) -> Method:
    """Lets a control call this method. The control's value comes as the argument `text`."""
    vars(method)["is_action"] = True
    return method


class Panel:
    """One part of the workbench. Its HTML is the template `name`, filled in with `values`."""

    name: ClassVar[str]

    def __init__(self, state: State) -> None:
        self.state = state
        self.message: Message | None = None
        self.refusals: dict[str, Refusal] = {}
        """By the name of the box."""

    def values(self, view: StudySummary | None) -> dict[str, Any]:
        """Gives the template's variables. It must be quick, since every control waits for it."""
        return {}

    def prepare(self, view: StudySummary | None) -> None:
        """Asks for whatever is slow to work out. It is called only while the panel can be seen."""

    def html(self, view: StudySummary | None) -> str:
        shared = {"panel": self, "state": self.state, "view": view}
        return pages.render(f"widget/{self.name}.html", **shared, **self.values(view))

    def act(self, action_name: str, arguments: dict[str, Any]) -> Download | None:
        """Calls an action. Any error becomes the panel's message."""
        self.message = None
        with self.showing_errors():
            method = getattr(self, action_name)
            assert method.is_action
            download: Download | None = method(**arguments)
            return download
        return None

    @contextlib.contextmanager
    def showing_errors(self) -> Iterator[None]:
        try:
            yield
        except StoppedError:
            self.message = Message("Stopped.")
        except Exception as error:
            self.message = Message(error_text(error), "error")

    @contextlib.contextmanager
    def refusing(self, box: str, typed: str) -> Iterator[None]:
        """Shows a LoaderError beside this box, which keeps what was typed."""
        self.refusals.pop(box, None)
        try:
            yield
        except LoaderError as error:
            self.refusals[box] = Refusal(typed, str(error))

    def start(self, title: str, job: Callable[[], None]) -> None:
        """Runs a long job in the background, with a progress bar and a Stop button."""

        def task() -> None:
            with self.showing_errors():
                job()

        self.state.jobs.start(title, task)
