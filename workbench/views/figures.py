"""The look of every plot. pyplot and rcParams are left alone, as they are the user's."""

import base64
import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

INK, MUTED = "#222222", "#8a8a8a"
# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
)
STAGE_COLOURS = {
    "read": ORANGE,
    "decode": BLUE,
    "transform": GREEN,
    "transfer": PINK,
    "other": MUTED,
    "wait": RED,
    "step": "#c4c4c4",
}
WIDTH_IN, DPI, FONT_PT = 8.0, 100, 9
THOUSANDS = FuncFormatter(lambda value, _: f"{value:,.0f}" if abs(value) >= 10 else f"{value:g}")


class Plot(Figure):
    """A Figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(file := io.BytesIO(), format="png", dpi=2 * DPI, facecolor="white")
        return file.getvalue(), {"width": round(self.get_figwidth() * DPI)}


def new_plot(
    height_in: float, left_in: float = 0.8, width_in: float = WIDTH_IN
) -> tuple[Plot, Axes]:
    """Margins are fixed, since a layout engine would double the time to draw."""
    figure = Plot((width_in, height_in), dpi=DPI)
    figure.set_layout_engine("none")
    box = (
        left_in / width_in,
        0.55 / height_in,
        1 - (left_in + 0.25) / width_in,
        1 - 1.0 / height_in,
    )
    return figure, _styled(figure.add_axes(box))


def emptied(figure: Plot) -> tuple[Plot, Axes]:
    """To draw in again, which is faster than a new one and leaves less for the collector."""
    axes = figure.axes[0]
    for artist in (*axes.lines, *axes.collections, *axes.texts):
        artist.remove()
    return figure, axes


def new_row(count: int, height_in: float) -> tuple[Plot, list[Axes]]:
    figure, _ = new_plot(height_in)
    figure.clear()
    width = 0.98 / count
    boxes = [
        (0.07 + n * width, 0.65 / height_in, width - 0.06, 1 - 0.8 / height_in)
        for n in range(count)
    ]
    return figure, [_styled(figure.add_axes(box)) for box in boxes]


def _styled(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED)
    axes.tick_params(which="both", color=MUTED, labelcolor=INK, labelsize=FONT_PT)
    axes.set_axisbelow(True)
    return axes


def finish(axes: Axes, x_label: str, y_label: str = "", grid: Any = "y") -> None:
    axes.set_xlabel(x_label, color=INK, fontsize=FONT_PT + 1)
    axes.set_ylabel(y_label, color=INK, fontsize=FONT_PT + 1)
    axes.grid(axis=grid, color=MUTED, alpha=0.2)
    if handles := axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower left",
            bbox_to_anchor=(-0.01, 1),
            ncols=min(len(handles), 7),
            frameon=False,
            fontsize=FONT_PT,
            labelcolor=INK,
            handletextpad=0.4,
            columnspacing=1.2,
            borderaxespad=0.2,
        )


def svg(figure: Figure) -> str:
    figure.savefig(file := io.StringIO(), format="svg", transparent=True, metadata={"Date": None})
    return file.getvalue()[file.getvalue().index("<svg") :]


def themed_svg(figure: Figure) -> str:
    """To put inside a page, whose text colour it takes."""
    return svg(figure).replace(INK, "currentColor")


def data_url(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg(figure).encode()).decode()
