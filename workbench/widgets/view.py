"""The widget that shows a workbench's panels. views/scripts/widget.js is its front end."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import anywidget
import ipywidgets
import traitlets
from IPython.display import display

from workbench.views import assets
from workbench.widgets.still import Still

_WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"


class Drawing(NamedTuple):
    """The HTML of one part. By the version, the front end can tell that it missed an update."""

    version: int
    html: str


def _drawing_trait() -> Any:
    return traitlets.Tuple((0, "")).tag(sync=True)


class View(anywidget.AnyWidget):
    """Shows the header and some panels, one at a time. `answer` answers its requests.

    Each part is a trait of its own, so that only what has changed is sent.
    """

    _esm = assets.script("widget.js")
    style_sheet = traitlets.Unicode(assets.style("widget.css")).tag(sync=True)
    tabs: Any = traitlets.List().tag(sync=True)
    first_tab = traitlets.Unicode().tag(sync=True)
    still_class = traitlets.Unicode().tag(sync=True)
    part_header = _drawing_trait()
    part_data = _drawing_trait()
    part_sweep = _drawing_trait()
    part_choose = _drawing_trait()
    part_quality = _drawing_trait()
    part_stalls = _drawing_trait()
    part_export = _drawing_trait()

    def __init__(
        self,
        tabs: Sequence[str],
        first_tab: str,
        drawings: Mapping[str, Drawing],
        answer: Callable[["View", dict[str, Any]], dict[str, Any]],
        still: Still | None,
    ) -> None:
        self._parts = ["header", *tabs]
        self._still = still
        self.seen_tab: str | None = None
        """The tab that the front end last said was in front."""
        super().__init__(
            tabs=list(tabs),
            first_tab=first_tab,
            still_class=still.css_class if still else "",
            **{f"part_{name}": tuple(drawings[name]) for name in self._parts},
        )
        self.on_msg(lambda _, request, __: self.send(answer(self, request) | {"id": request["id"]}))

    def show(self, name: str, drawing: Drawing) -> None:
        if name in self._parts:
            setattr(self, f"part_{name}", tuple(drawing))

    def resend_unless(self, versions: Mapping[str, int]) -> None:
        """Sends again each part of which the front end has another version.

        Colab drops what a background thread sends, and any host may while the widget is opening.
        """
        for name in self._parts:
            if versions[name] != getattr(self, f"part_{name}")[0]:
                self.send_state(f"part_{name}")

    def display_as(self, widget: ipywidgets.Widget) -> None:
        """Displays a widget that is this one or holds it, and then the still that goes with it."""
        data, metadata = self._repr_mimebundle_() or ({}, {})
        if data:
            data[_WIDGET_MIME_TYPE]["model_id"] = widget.model_id
        data["text/plain"] = repr(widget)
        display(data, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]
        if self._still:
            self._still.display()

    def _ipython_display_(self) -> None:
        self.display_as(self)

    def close(self) -> None:
        self.layout.close()
        super().close()

    def __repr__(self) -> str:
        return f"<The workbench's {', '.join(self.tabs)}: run this cell in a notebook to see it>"
