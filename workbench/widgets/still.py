"""The verdict and the plot as an ordinary output, for a notebook that is read without a kernel.

JupyterLab shows no fallback for a widget that has no kernel, so this is an output of its own. The
widget's front end hides it.
"""

import secrets

from IPython.display import DisplayHandle

from workbench.views import pages
from workbench.views.summary import StudySummary
from workbench.widgets.state import State


class Still:
    """One output for each cell that displays the workbench. All are updated together."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.css_class = f"lw-still-{secrets.token_hex(4)}"
        self._handle = DisplayHandle()  # type: ignore[no-untyped-call]
        self._summary: StudySummary | None = None
        self._shown: object = None
        """What the outputs were drawn from. None if there are none."""

    @property
    def is_current(self) -> bool:
        return self._shown is None or self._shown == self._contents()

    def note(self, summary: StudySummary | None) -> None:
        """Notes what is to be shown, and leaves drawing it for later."""
        self._summary = summary

    def display(self) -> None:
        with self._state.lock:
            self._handle.display(self._draw(), raw=True)  # type: ignore[no-untyped-call]

    def update(self) -> None:
        if not self.is_current:
            self._handle.update(self._draw(), raw=True)  # type: ignore[no-untyped-call]

    def _contents(self) -> object:
        summary = self._summary
        return (summary.as_text(), summary.goal, len(summary.study.trials)) if summary else ()

    def _draw(self) -> dict[str, str]:
        summary = self._summary
        self._shown = self._contents()
        html = pages.render("widget/still.html", view=summary, css_class=self.css_class)
        return {"text/html": html, "text/plain": summary.headline() if summary else "No sweep yet"}
