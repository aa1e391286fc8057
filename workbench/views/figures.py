"""The look of every plot. pyplot and rcParams are left alone, as they are the user's."""

import base64
import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

INK = "#222222"
MUTED = "#8a8a8a"
# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
PINK = "#cc79a7"
SKY = "#56b4e9"
RED = "#d55e00"
YELLOW = "#f0e442"
STAGE_COLOURS = {
    "read": ORANGE,
    "decode": BLUE,
    "transform": GREEN,
    "transfer": PINK,
    "other": MUTED,
    "collate": SKY,
    "handover": RED,
    "startup": YELLOW,
    "wait": RED,
    "step": "#c4c4c4",
}
WIDTH_IN = 8.0
DPI = 100
FONT_PT = 9
THOUSANDS = FuncFormatter(lambda value, _: f"{value:,.0f}" if abs(value) >= 10 else f"{value:g}")
_BOTTOM_MARGIN_IN = 0.55
_RIGHT_MARGIN_IN = 0.25
_MAX_LEGEND_COLUMNS = 5


class Plot(Figure):
    """A Figure that a notebook shows even if pyplot was never imported."""

    def png(self) -> bytes:
        """Draws it on white, at twice the resolution at which it is shown."""
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=2 * DPI, facecolor="white")
        return file.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": round(self.get_figwidth() * DPI)}


def new_plot(height_in: float, left_in: float = 0.8, top_in: float = 0.45) -> tuple[Plot, Axes]:
    """Makes a figure with one set of axes. The margins hold the y axis's labels and the legend.

    Margins are fixed, since a layout engine would double the time to draw.
    """
    figure = Plot((WIDTH_IN, height_in), dpi=DPI)
    figure.set_layout_engine("none")
    box = (
        left_in / WIDTH_IN,
        _BOTTOM_MARGIN_IN / height_in,
        1 - (left_in + _RIGHT_MARGIN_IN) / WIDTH_IN,
        1 - (_BOTTOM_MARGIN_IN + top_in) / height_in,
    )
    return figure, _apply_style(figure.add_axes(box))


def _apply_style(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED)
    axes.tick_params(which="both", color=MUTED, labelcolor=INK, labelsize=FONT_PT)
    axes.set_axisbelow(True)
    return axes


def finish(axes: Axes, x_label: str, y_label: str = "", grid: Any = "y") -> None:
    """Adds the axis labels, a grid across the `grid` axis, and a legend above the plot."""
    axes.set_xlabel(x_label, color=INK, fontsize=FONT_PT + 1)
    axes.set_ylabel(y_label, color=INK, fontsize=FONT_PT + 1)
    axes.grid(axis=grid, color=MUTED, alpha=0.2)
    if handles := axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower left",
            bbox_to_anchor=(-0.01, 1),
            ncols=min(len(handles), _MAX_LEGEND_COLUMNS),
            frameon=False,
            fontsize=FONT_PT,
            labelcolor=INK,
            handletextpad=0.4,
            columnspacing=1.2,
            borderaxespad=0.2,
        )


def data_url(figure: Figure) -> str:
    """Draws a figure as the `src` of an <img>."""
    file = io.BytesIO()
    figure.savefig(file, format="svg", transparent=True, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def png_data_url(figure: Plot) -> str:
    """Draws a figure as the `src` of an <img>, for viewers that refuse SVG."""
    return "data:image/png;base64," + base64.b64encode(figure.png()).decode()
