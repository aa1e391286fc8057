"""The plots of a study."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from workbench.results.base import CAUSES
from workbench.results.units import bytes_text
from workbench.tuning.forecast import Row
from workbench.views import figures
from workbench.views.chart import RATES, Chart, Point, grade_of
from workbench.views.figures import INK, MUTED, STAGE_COLOURS, THOUSANDS, Plot, finish, new_plot
from workbench.views.labels import place_labels
from workbench.views.time_bars import TimeBar
from workbench.views.words import storage_label
from workbench.views.words.settings import UNCONVERTED, mode_of

_Label = tuple[float, float, str]

MODE_MARKERS = {
    "jpg": "o",
    "raw": "s",
    "smart": "v",
    "proportion": "P",
    "original": "D",
    UNCONVERTED: "^",
}
_GRADE_COLOURS = {
    "lossless": figures.GREEN,
    "high": figures.BLUE,
    "fair": figures.ORANGE,
    "low": figures.RED,
    "unknown": MUTED,
}
_MAX_LABELS = 14
_MAX_CURVES = 7


def size_against_throughput(chart: Chart) -> Plot:
    """Plots a chart. A point's shape is its write mode, and its colour is its fidelity."""
    figure, axes = new_plot(5, top_in=0.8)
    axes.set(xscale="log", xlim=chart.size_range, ylim=(0, chart.top_rate))
    _set_size_ticks(axes, *chart.size_range)
    places = {point.id: _place(point) for point in chart.points}
    _draw_points(axes, chart)
    lines = _draw_front(axes, [places[number] for number in chart.front])
    if chart.chosen in places:
        x, y = places[chart.chosen]
        axes.scatter(x, y, s=190, facecolors="none", edgecolors=INK, linewidths=1.4, label="chosen")
    guides, labels = _draw_guides(axes, chart)
    labels += [(*_place(point), point.label) for point in chart.points if point.label][:_MAX_LABELS]
    if places:
        place_labels(axes, labels, list(places.values()), [*lines, *guides])
    finish(axes, "Dataset size, forecast (log scale)", chart.rate_title)
    axes.yaxis.set_major_formatter(THOUSANDS)
    return figure


def _place(point: Point) -> tuple[float, float]:
    return point.size_bytes.value, point.images_per_s.value


def _set_size_ticks(axes: Axes, low: float, high: float) -> None:
    """Puts ticks at round sizes: the wider the range, the fewer to each power of ten."""
    factors: tuple[float, ...] = (1,)
    if high / low < 8:
        factors = (1, 1.5, 2, 3, 5, 7)
    elif high / low < 600:
        factors = (1, 2, 5)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    sizes = [factor * 10.0**power for power in powers for factor in factors]
    ticks = [size for size in sizes if low <= size <= high]
    axes.set_xticks(ticks, [bytes_text(size) for size in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def _draw_points(axes: Axes, chart: Chart) -> None:
    """Draws the points: large if they have a label, and hollow if they are outside the limits."""
    for mode in chart.modes:
        group = [point for point in chart.points if point.mode == mode.key]
        colours = [_GRADE_COLOURS[point.grade] for point in group]
        axes.scatter(
            [point.size_bytes.value for point in group],
            [point.images_per_s.value for point in group],
            s=[44 if point.label else 14 for point in group],
            marker=MODE_MARKERS[mode.key],
            edgecolors=colours,
            facecolors=[c if p.is_allowed else "none" for p, c in zip(group, colours, strict=True)],
            zorder=3,
        )
        axes.scatter([], [], color=MUTED, marker=MODE_MARKERS[mode.key], label=mode.name)
    for grade in chart.grades:
        colour = _GRADE_COLOURS[grade.key]
        _draw_intervals(axes, [p for p in chart.points if p.label and p.grade == grade.key], colour)
        axes.plot([], [], color=colour, linewidth=5, solid_capstyle="butt", label=grade.name)
    if not all(point.is_allowed for point in chart.points):
        axes.scatter([], [], facecolors="none", edgecolors=MUTED, label="outside the limits")
    if not all(point.label for point in chart.points):
        axes.scatter([], [], s=10, color=MUTED, label="other loader settings")


def _draw_intervals(axes: Axes, points: list[Point], colour: str) -> None:
    """Draws the points' error bars as one line, which a NaN breaks after each bar."""
    x: list[float] = []
    y: list[float] = []
    for point in points:
        size = point.size_bytes
        rate = point.images_per_s
        x += [size.value, size.value, math.nan, size.low, size.high, math.nan]
        y += [rate.low, rate.high, math.nan, rate.value, rate.value, math.nan]
    axes.plot(x, y, color=colour, linewidth=0.9, alpha=0.6)


def _draw_front(axes: Axes, front: list[tuple[float, float]]) -> list[Line2D]:
    """Draws the Pareto front as a staircase."""
    if not front:
        return []
    sizes, rates = zip(*front, strict=True)
    x = np.repeat(sizes, 2)[1:]
    y = np.repeat(rates, 2)[:-1]
    return axes.plot(x, y, color=MUTED, linewidth=1.2, zorder=1, label="fastest for the size")


def _draw_guides(axes: Axes, chart: Chart) -> tuple[list[Line2D], list[_Label]]:
    """Draws the guides. Gives their lines and their labels, for other labels to avoid."""
    low, high = chart.size_range
    lines = []
    labels = []
    for guide in chart.rate_guides:
        axes.axhline(guide.value, color=INK, linewidth=0.9, ls="--" if guide.is_limit else ":")
        lines.append(Line2D([low, high], [guide.value] * 2))
        labels.append((high / 1.01, guide.value + 0.03 * chart.top_rate, guide.label))
    for guide in chart.size_guides:
        axes.axvline(guide.value, color=INK, linewidth=0.9, ls="--" if guide.is_limit else ":")
        lines.append(Line2D([guide.value] * 2, [0, chart.top_rate]))
        labels.append((guide.value, 0.04 * chart.top_rate, guide.label))
    return lines, labels


def _has_variant_of(row: Row, chosen: Row | None) -> bool:
    return chosen is not None and row.variant == chosen.variant


def throughput_by_workers(rows: Sequence[Row], chosen: Row | None) -> Plot:
    """Plots the warm rate by workers, for the baselines, the chosen variant and the fastest."""
    figure, axes = new_plot(3.6)
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    fastest: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: row.warm.value):  # A faster row replaces a slower.
        name = row.baseline or storage_label(row.write)
        curves[name][row.measured_workers] = row.warm.value
        fastest[name] = row

    def priority(name: str) -> tuple[bool, bool, float]:
        row = fastest[name]
        return not row.baseline, not _has_variant_of(row, chosen), -row.warm.value

    labels: list[_Label] = []
    points: list[tuple[float, float]] = []
    for name in sorted(curves, key=priority)[:_MAX_CURVES]:
        row = fastest[name]
        curve = sorted(curves[name].items())
        colour = MUTED if row.baseline else _GRADE_COLOURS[grade_of(row.psnr_db)]
        marker = "x" if row.baseline else MODE_MARKERS[mode_of(row.write)]
        is_chosen = not row.baseline and _has_variant_of(row, chosen)
        axes.plot(
            *zip(*curve, strict=True),
            color=colour,
            marker=marker,
            markersize=4,
            linewidth=2.4 if is_chosen else 1,
        )
        labels.append((*curve[-1], name))
        points += curve
    workers = sorted({row.measured_workers for row in rows}) or [1]
    top_rate = max([1, *(rate for _, rate in points)])
    axes.set(xlim=(0, 1.3 * workers[-1] + 0.5), ylim=(0, 1.1 * top_rate))
    axes.set_xticks(workers)
    axes.yaxis.set_major_formatter(THOUSANDS)
    if points:
        place_labels(axes, labels, points, axes.lines)
    finish(axes, "Workers", RATES["warm"])
    return figure


def time_per_image(bars: Sequence[TimeBar]) -> Plot:
    """Plots where the time goes with no trainer, for a few configurations, warm and cold."""
    figure, axes = new_plot(1.2 + 0.24 * max(len(bars), 2), left_in=2.3)
    left = np.zeros(len(bars))
    for cause in CAUSES:
        widths = np.array([bar.image_us * bar.shares[cause] for bar in bars])
        if widths.any():
            colour = STAGE_COLOURS[cause]
            axes.barh(range(len(bars)), widths, height=0.7, left=left, color=colour, label=cause)
            left = left + widths
    axes.set_yticks(range(len(bars)), [f"{storage_label(b.row.write)}, {b.cache}" for b in bars])
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(THOUSANDS)
    finish(axes, "Wait per image, measured (µs)", grid="x")
    return figure
