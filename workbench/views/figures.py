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
_TOP_MARGIN_IN = 0.45
_RIGHT_MARGIN_IN = 0.25
_MAX_LEGEND_COLUMNS = 7


class Plot(Figure):
    """A Figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=2 * DPI, facecolor="white")
        return file.getvalue(), {"width": round(self.get_figwidth() * DPI)}


def new_plot(
    height_in: float, left_in: float = 0.8, width_in: float = WIDTH_IN
) -> tuple[Plot, Axes]:
    """Makes a figure with one set of axes. `left_in` is the margin for the y axis's labels.

    Margins are fixed, since a layout engine would double the time to draw.
    """
    figure = Plot((width_in, height_in), dpi=DPI)
    figure.set_layout_engine("none")
    box = (
        left_in / width_in,
        _BOTTOM_MARGIN_IN / height_in,
        1 - (left_in + _RIGHT_MARGIN_IN) / width_in,
        1 - (_BOTTOM_MARGIN_IN + _TOP_MARGIN_IN) / height_in,
    )
    return figure, _apply_style(figure.add_axes(box))


def clear_plot(figure: Plot) -> tuple[Plot, Axes]:
    """Empties a figure to draw in again. That is faster than a new one, and leaves less garbage."""
    axes = figure.axes[0]
    for artist in (*axes.lines, *axes.collections, *axes.texts):
        artist.remove()
    return figure, axes


def new_row(count: int, height_in: float) -> tuple[Plot, list[Axes]]:
    """Makes a figure with `count` sets of axes side by side."""
    figure, _ = new_plot(height_in)
    figure.clear()
    width = 0.98 / count
    boxes = [
        (0.07 + n * width, 0.65 / height_in, width - 0.06, 1 - 0.8 / height_in)
        for n in range(count)
    ]
    return figure, [_apply_style(figure.add_axes(box)) for box in boxes]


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


def svg(figure: Figure) -> str:
    """Draws a figure as an <svg> element, without the XML prologue."""
    file = io.StringIO()
    figure.savefig(file, format="svg", transparent=True, metadata={"Date": None})
    text = file.getvalue()
    return text[text.index("<svg") :]


def themed_svg(figure: Figure) -> str:
    """Draws a figure as SVG that takes the text colour of the page that it is put in."""
    return svg(figure).replace(INK, "currentColor")


def data_url(figure: Figure) -> str:
    """Draws a figure as the `src` of an <img>."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg(figure).encode()).decode()
