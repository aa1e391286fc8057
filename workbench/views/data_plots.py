"""What a survey found, as one row of small plots."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from workbench.results.study import Survey
from workbench.results.units import printable
from workbench.views.figures import BLUE, INK, Plot, finish, new_row

_MAX_NAMED_BARS = 12
_MAX_NAME_LENGTH = 13
_HISTOGRAM_BINS = 20


def overview(survey: Survey) -> Plot:
    """Plots the sampled images' sizes and formats, and the sizes of the classes."""
    histograms = {"Shorter side (px)": np.min(survey.sizes, axis=1)}
    if survey.source_bytes:
        histograms["File size (kB)"] = np.array(survey.source_bytes) / 1e3
    bar_charts = 2 if survey.class_counts else 1
    figure, row = new_row(len(histograms) + bar_charts, 2.5)
    for axes, (name, values) in zip(row, histograms.items(), strict=False):
        axes.hist(values, _HISTOGRAM_BINS, color=BLUE)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        finish(axes, name, "Sampled images" if axes is row[0] else "")
    _draw_counts(row[len(histograms)], survey.formats, "Sampled, by format")
    if survey.class_counts:
        _draw_counts(row[-1], survey.class_counts, "Images per class")
    return figure


def _draw_counts(axes: Axes, counts: dict[str, int], name: str) -> None:
    """Draws a named bar for each count, or only their outline if there are many."""
    if len(counts) > _MAX_NAMED_BARS:
        axes.stairs(sorted(counts.values(), reverse=True), fill=True, color=BLUE)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        finish(axes, f"{name},\nlargest class first")
        return
    axes.barh(range(len(counts)), list(counts.values()), 0.75, color=BLUE, alpha=0.35)
    for position, text in enumerate(map(printable, counts)):
        if len(text) > _MAX_NAME_LENGTH:
            text = text[: _MAX_NAME_LENGTH - 1] + "…"
        axes.text(0, position, f" {text}", va="center", size=8, color=INK, parse_math=False)
    axes.set(yticks=[], ylim=(max(len(counts), 6) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    finish(axes, name, grid="x")
