"""What every panel has: a line for errors, and drawing only when it can be seen."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import ipywidgets as w

from loaders import LoaderError
from workbench.measuring.trials.process import StoppedError
from workbench.views import pages
from workbench.widgets.state import State

LABEL_WIDTH = {"description_width": "110px"}
_MAX_PROGRESS_UPDATES = 200
_DATA_CHANGED = (
    "The data has changed since the last sweep: {}. The Data tab shows it as it is now, but the "
    "results are of the data as it was. Run a new sweep."
)


class Panel(w.VBox):  # type: ignore[misc]
    """One tab of the workbench. A subclass makes its controls, calls `lay_out`, and has `draw`."""

    def __init__(self, state: State) -> None:
        super().__init__(layout={"max_width": "880px"})
        self.state = state
        self._message = w.HTML()
        self._data_change = w.HTML()
        self._is_displayed_alone = False
        self._is_in_front = False
        self._is_stale = True
        state.observe(lambda _: self.redraw(), "revision")

    def lay_out(self, *children: w.Widget) -> None:
        """Stacks the children below the panel's messages."""
        self.children = [self._data_change, self._message, *children]

    def draw(self) -> None:
        """Brings the controls up to date with the state."""
        raise NotImplementedError

    def redraw(self) -> None:
        """Draws at once if the panel can be seen, and otherwise when it next is."""
        self._is_stale = True
        self._draw_if_seen()

    def set_in_front(self, is_in_front: bool) -> None:
        """Tells the panel whether its tab is the selected one."""
        self._is_in_front = is_in_front
        self._draw_if_seen()

    def _draw_if_seen(self) -> None:
        if self._is_stale and (self._is_displayed_alone or self._is_in_front):
            self._is_stale = False
            with self.state.drawing_lock, self.showing_errors():
                change = self.state.data_change
                notice = _DATA_CHANGED.format(change) if change else ""
                self._data_change.value = message_html(notice, "warning")
                self.draw()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Is called when a cell displays this panel alone, which then needs its own styles."""
        if not self._is_displayed_alone:
            self._is_displayed_alone = True
            self.children = [style_sheet(), *self.children]
            self._draw_if_seen()
        return super()._repr_mimebundle_(**options)

    def __repr__(self) -> str:
        return f"<The workbench's {type(self).__name__}>"

    def say(self, text: str = "", kind: str = "note") -> None:
        """Shows a message at the top of the panel. With no text, it clears the message."""
        self._message.value = message_html(text, kind)

    @contextlib.contextmanager
    def showing_errors(self) -> Iterator[None]:
        """Catches any error, and shows it as the panel's message."""
        try:
            yield
        except StoppedError:
            self.say("Stopped.")
        except LoaderError as error:
            self.say(str(error), "error")
        except Exception as error:  # In a callback or a thread it would be seen by nobody.
            self.say(f"Something unexpected went wrong: {error!r}", "error")

    def button(self, label: str, action: Callable[[], None], **options: Any) -> w.Button:
        """Makes a button that calls `action`."""
        button = w.Button(description=label, layout={"width": "auto"}, **options)
        button.on_click(lambda _: self._respond(action))
        return button

    def on_edit(self, controls: list[w.Widget], action: Callable[[], None]) -> None:
        """Calls `action` whenever the value of one of the controls changes."""
        for control in controls:
            control.observe(lambda _: self._respond(action), "value")

    def _respond(self, action: Callable[[], None]) -> None:
        self.say()
        with self.showing_errors():
            action()

    def start(self, job: Callable[[], None]) -> None:
        """Runs a long job in the background. `State.request_stop` asks it to end."""
        state = self.state
        if state.is_busy:
            raise LoaderError("Something else is running. Wait for it, or stop it.")

        def task() -> None:
            with self.showing_errors():
                job()
            state.is_busy = False
            state.notify_panels()

        state.is_stop_requested = False
        state.is_busy = True
        state.background.submit(task)
        state.notify_panels()


class ProgressBar(w.HBox):  # type: ignore[misc]
    """A bar with a caption, which is hidden until its first use."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._bar = w.FloatProgress(max=1)
        self._text = w.Label()
        super().__init__([self._bar, self._text], layout={"display": "none"})

    def show(self, share: float, text: str) -> None:
        self.layout.display = None
        self._bar.value = share
        self._text.value = text

    def sample_counter(self, caption: str) -> Callable[[int, int], None]:
        """Makes a progress callback for work on samples, which also ends that work on Stop."""

        def update(done: int, total: int) -> None:
            if self._state.is_stop_requested:
                raise StoppedError
            samples_per_update = max(total // _MAX_PROGRESS_UPDATES, 1)
            if done == total or done % samples_per_update == 0:
                self.show(done / total, f"{caption}: {done:,} of {total:,}")

        return update


def row(*children: w.Widget) -> w.HBox:
    """Sets widgets side by side, on as many lines as they need."""
    return w.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


def message_html(text: str, kind: str = "note") -> str:
    """Renders a "note", a "warning", an "error" or a "quiet" hint. No text gives no HTML."""
    return pages.part("message")(text, kind)


def style_sheet() -> w.HTML:
    return w.HTML(pages.render("widget_style.html"))
