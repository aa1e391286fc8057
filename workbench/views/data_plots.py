"""What a survey found, as one row of small plots."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from workbench.results.study import Survey
from workbench.results.units import printable
from workbench.views.figures import BLUE, INK, Plot, finish, new_row

_MOST_NAMED, _LONGEST_NAME = 12, 13


def overview(survey: Survey) -> Plot:
    histograms = {"Shorter side (px)": np.min(survey.sizes, axis=1)}
    if survey.source_bytes:
        histograms["File size (kB)"] = np.array(survey.source_bytes) / 1e3
    figure, row = new_row(len(histograms) + 1 + bool(survey.class_counts), 2.5)
    for axes, (name, values) in zip(row, histograms.items(), strict=False):
        axes.hist(values, 20, color=BLUE)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        finish(axes, name, "Sampled images" if axes is row[0] else "")
    _counts(row[len(histograms)], survey.formats, "Sampled, by format")
    if survey.class_counts:
        _counts(row[-1], survey.class_counts, "Images per class")
    return figure


def _counts(axes: Axes, counts: dict[str, int], name: str) -> None:
    if len(counts) > _MOST_NAMED:
        axes.stairs(sorted(counts.values(), reverse=True), fill=True, color=BLUE)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        finish(axes, f"{name},\nlargest class first")
        return
    axes.barh(range(len(counts)), list(counts.values()), 0.75, color=BLUE, alpha=0.35)
    for place, text in enumerate(map(printable, counts)):
        text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
        axes.text(0, place, f" {text}", va="center", size=8, color=INK, parse_math=False)
    axes.set(yticks=[], ylim=(max(len(counts), 6) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    finish(axes, name, grid="x")
