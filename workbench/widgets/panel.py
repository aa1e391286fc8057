"""What every panel has: a place for errors, and drawing only when it can be seen."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import ipywidgets as w

from loaders import LoaderError
from workbench.measuring.trials.process import StoppedError
from workbench.views import pages
from workbench.widgets.state import State

LABEL_WIDTH = {"description_width": "110px"}
_DATA_CHANGED = (
    "The data has changed since the last sweep: {}. The Data tab shows it as it is now, but the "
    "results are of the data as it was. Run a new sweep."
)


class Panel(w.VBox):  # type: ignore[misc]
    def __init__(self, state: State) -> None:
        super().__init__(layout={"max_width": "880px"})
        self.state, self._message = state, w.HTML()
        self._data_change = w.HTML()
        self._is_alone, self._is_in_front, self._is_stale = False, False, True
        state.listeners.append(self._on_change)

    def lay_out(self, *children: w.Widget) -> None:
        self.children = [self._data_change, self._message, *children]

    def draw(self) -> None:
        raise NotImplementedError

    def bring_forward(self, is_in_front: bool) -> None:
        self._is_in_front = is_in_front
        self._draw_if_seen()

    def _on_change(self) -> None:
        self._is_stale = True
        self._draw_if_seen()

    def _draw_if_seen(self) -> None:
        if self._is_stale and (self._is_alone or self._is_in_front):
            self._is_stale = False
            with self.state.lock, self.showing_errors():
                change = self.state.data_change
                notice = change and _DATA_CHANGED.format(change)
                self._data_change.value = pages.part("message")(notice, "warning")
                self.draw()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if not self._is_alone:
            self._is_alone = True
            self.children = [w.HTML(pages.render("widget_style.html")), *self.children]
            self._draw_if_seen()
        return super()._repr_mimebundle_(**options)

    def __repr__(self) -> str:
        return f"<The workbench's {type(self).__name__}>"

    def say(self, text: str = "", kind: str = "note") -> None:
        self._message.value = pages.part("message")(text, kind)

    @contextlib.contextmanager
    def showing_errors(self) -> Iterator[None]:
        try:
            yield
        except StoppedError:
            self.say("Stopped.")
        except LoaderError as error:
            self.say(str(error), "error")
        except Exception as error:  # In a callback or a thread it would be seen by nobody.
            self.say(f"Something unexpected went wrong: {error!r}", "error")

    def button(self, label: str, action: Callable[[], None], **options: Any) -> w.Button:
        def click(_: object) -> None:
            self.say()
            with self.showing_errors():
                action()

        button = w.Button(description=label, layout={"width": "auto"}, **options)
        button.on_click(click)
        return button

    def follow(self, controls: list[w.Widget], action: Callable[[], None]) -> None:
        def change(_: object) -> None:
            self.say()
            with self.showing_errors():
                action()

        for control in controls:
            control.observe(change, "value")

    def start(self, job: Callable[[], None]) -> None:
        """Runs a long job in the background. `state.stop` asks it to end."""
        state = self.state
        if state.is_measuring:
            raise LoaderError("Something else is running. Wait for it, or stop it.")

        def task() -> None:
            with self.showing_errors():
                job()
            state.is_measuring = False
            state.changed()

        state.stop.clear()
        state.is_measuring = True
        state.in_background(task)
        state.changed()


def row(*children: w.Widget) -> w.HBox:
    return w.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


class Progress(w.HBox):  # type: ignore[misc]
    def __init__(self, state: State) -> None:
        self._state, self._bar, self._text = state, w.FloatProgress(max=1), w.Label()
        super().__init__([self._bar, self._text], layout={"display": "none"})

    def show(self, share: float, text: str) -> None:
        self.layout.display, self._bar.value, self._text.value = None, share, text

    def counting(self, doing: str) -> Callable[[int, int], None]:
        """A callback for work on samples, which also ends that work on Stop."""

        def update(done: int, total: int) -> None:
            if self._state.stop.is_set():
                raise StoppedError
            if done == total or done % max(total // 200, 1) == 0:
                self.show(done / total, f"{doing}: {done:,} of {total:,}")

        return update
