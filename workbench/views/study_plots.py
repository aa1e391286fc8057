"""The plots of a study."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from workbench.results.base import CAUSES
from workbench.results.study import Goal, variant_name
from workbench.results.units import bytes_text, number_text
from workbench.tuning import choice, comparing
from workbench.tuning.forecast import Band, Row
from workbench.views import figures
from workbench.views.figures import INK, MUTED, STAGE_COLOURS, THOUSANDS, Plot, finish, new_plot
from workbench.views.labels import place_labels

Point = tuple[float, float]
_Label = tuple[float, float, str]

_UNCONVERTED = variant_name(None)
MODE_STYLES = {
    "jpg": (figures.BLUE, "o"),
    "raw": (figures.ORANGE, "s"),
    "smart": (figures.SKY, "v"),
    "proportion": (figures.RED, "P"),
    "original": (figures.GREEN, "D"),
    _UNCONVERTED: (figures.PINK, "^"),
}
"""The colour and the marker of each write mode."""
_MAX_LABELS = 14
_MAX_CURVES = 7
_SIZE_MARGIN = 1.7
_RATE_MARGIN = 1.12
_MAX_INTERVAL_OVER_RATE = 1.3
"""A wider interval runs off the top of the plot, so that it does not squash the points."""
RATES = {
    "forecast": "Throughput, forecast (img/s)",
    "warm": "Throughput, measured warm (img/s)",
    "cold": "Throughput, measured cold (img/s)",
}


def _rate_of(row: Row, which: str) -> Band | None:
    """A row's "forecast", "warm" or "cold" rate, if it has that one."""
    rate = {"forecast": row.images_per_s, "warm": row.warm, "cold": row.cold}[which]
    return Band(rate.value, rate.low, rate.high) if rate else None


def _mode(row: Row) -> str:
    settings = row.write_settings
    return settings.write_mode if settings else _UNCONVERTED


def _point(row: Row) -> Point:
    return row.dataset_bytes.value, row.images_per_s.value


def size_against_throughput(
    rows: Sequence[Row],
    *,
    goal: Goal,
    chosen: Row | None,
    cache_bytes: float,
    which: str = "forecast",
    reused: Plot | None = None,
) -> tuple[Plot, dict[int, Point]]:
    """Plots each row's size against one of its RATES, in a new figure or a `reused` one.

    It also gives where each row's point is, by row id, as shares of the figure from its top left.
    """
    if reused:
        figure, axes = figures.clear_plot(reused)
    else:
        figure, axes = new_plot(4.6)
        axes.set_xscale("log")
    shown = [row._replace(images_per_s=rate) for row in rows if (rate := _rate_of(row, which))]
    ours = [row for row in shown if not row.baseline]
    points = {row.id: _point(row) for row in ours}
    top_rate = _set_limits(axes, shown, goal)

    best = comparing.best_of_each_variant(ours)
    allowed = choice.within_limits(ours, goal)
    front = comparing.pareto_front(allowed)
    _draw_points(axes, ours, best, allowed)
    lines = _draw_front(axes, front)
    if chosen and chosen.id in points:
        x, y = points[chosen.id]
        axes.scatter(x, y, s=230, facecolors="none", edgecolors=INK, linewidths=1.4, label="chosen")

    rates = [(goal.demand, "demand", "--")] if goal.demand else []
    if baseline := comparing.present_baseline(shown):
        rates.append((baseline.images_per_s.value, str(baseline.baseline), ":"))
    sizes = {"fits in RAM": cache_bytes, "size limit": goal.max_bytes}
    guides, labels = _draw_guides(axes, rates, sizes, top_rate)
    labels += _variant_labels(best, front, chosen)
    if points:
        place_labels(axes, labels, list(points.values()), [*lines, *guides])
    finish(axes, "Dataset size, forecast (log scale)", RATES[which])
    axes.yaxis.set_major_formatter(THOUSANDS)

    to_figure = (axes.transData + figure.transFigure.inverted()).transform
    shares = {number: to_figure(point) for number, point in points.items()}
    return figure, {number: (float(x), float(1 - y)) for number, (x, y) in shares.items()}


def _set_limits(axes: Axes, rows: list[Row], goal: Goal) -> float:
    """Fits the axes around the rows and the demand, and gives the highest rate to be shown."""
    sizes = [row.dataset_bytes.value for row in rows if not row.baseline] or [1e9]
    low = min(sizes) / _SIZE_MARGIN
    high = max(sizes) * _SIZE_MARGIN
    rates = [row.images_per_s for row in rows]
    highs = [min(rate.high, _MAX_INTERVAL_OVER_RATE * rate.value) for rate in rates]
    top_rate = max([goal.demand or 0, *highs, 1])
    axes.set(xlim=(low, high), ylim=(0, _RATE_MARGIN * top_rate))
    _set_size_ticks(axes, low, high)
    return top_rate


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


def _draw_points(axes: Axes, rows: list[Row], best: list[Row], allowed: list[Row]) -> None:
    """Draws a point for each row: large for the `best`, and hollow unless it is `allowed`."""
    best_ids = {row.id for row in best}
    allowed_ids = {row.id for row in allowed}
    for mode, (colour, marker) in MODE_STYLES.items():
        group = [row for row in rows if _mode(row) == mode]
        if not group:
            continue
        axes.scatter([], [], color=colour, marker=marker, label=mode)  # For the legend.
        tints = [colour + ("ff" if row.id in best_ids else "66") for row in group]
        fills = [
            tint if row.id in allowed_ids else "none"
            for row, tint in zip(group, tints, strict=True)
        ]
        axes.scatter(
            [row.dataset_bytes.value for row in group],
            [row.images_per_s.value for row in group],
            s=[44 if row.id in best_ids else 16 for row in group],
            marker=marker,
            edgecolors=tints,
            facecolors=fills,
            zorder=3,
        )
        _draw_intervals(axes, [row for row in group if row.id in best_ids], colour)
    if len(allowed) < len(rows):
        axes.scatter([], [], facecolors="none", edgecolors=MUTED, label="outside the limits")


def _draw_intervals(axes: Axes, rows: list[Row], colour: str) -> None:
    """Draws the rows' error bars as one line, which a NaN breaks after each bar."""
    x: list[float] = []
    y: list[float] = []
    for row in rows:
        size = row.dataset_bytes
        rate = row.images_per_s
        x += [size.value, size.value, math.nan, size.low, size.high, math.nan]
        y += [rate.low, rate.high, math.nan, rate.value, rate.value, math.nan]
    axes.plot(x, y, color=colour, linewidth=0.9, alpha=0.6)


def _draw_front(axes: Axes, front: list[Row]) -> list[Line2D]:
    """Draws the Pareto front as a staircase."""
    if not front:
        return []
    sizes, rates = zip(*map(_point, front), strict=True)
    x = np.repeat(sizes, 2)[1:]
    y = np.repeat(rates, 2)[:-1]
    return axes.plot(x, y, color=MUTED, linewidth=1.2, zorder=1, label="Pareto front")


def _draw_guides(
    axes: Axes,
    rates: list[tuple[float, str, str]],
    sizes: dict[str, float | None],
    top_rate: float,
) -> tuple[list[Line2D], list[_Label]]:
    """Draws a line across the plot at each (rate, name, dashes), and up it at each named size.

    It gives the lines in the data's coordinates, for labels to avoid, and the lines' own labels.
    """
    low, high = axes.get_xlim()
    lines = []
    labels = []
    for rate, name, dashes in rates:
        axes.axhline(rate, color=INK, linewidth=0.9, linestyle=dashes)
        lines.append(Line2D([low, high], [rate, rate]))
        labels.append((high / 1.01, rate + 0.03 * top_rate, f"{name} {number_text(rate)}"))
    for name, size in sizes.items():
        if size and low < size < high:
            axes.axvline(size, color=INK, linewidth=0.9, linestyle="-.")
            lines.append(Line2D([size, size], [0, _RATE_MARGIN * top_rate]))
            labels.append((size, 0.04 * top_rate, f"{name} {bytes_text(size)}"))
    return lines, labels


def _variant_labels(best: list[Row], front: list[Row], chosen: Row | None) -> list[_Label]:
    """Labels for the best row of each variant: the chosen one first, then those on the front."""
    on_front = {row.variant for row in front}

    def priority(row: Row) -> tuple[bool, bool]:
        return not _has_variant_of(row, chosen), row.variant not in on_front

    named = sorted(best, key=priority)[:_MAX_LABELS]
    return [(*_point(row), variant_name(row.write)) for row in named]


def _has_variant_of(row: Row, chosen: Row | None) -> bool:
    return chosen is not None and row.variant == chosen.variant


def throughput_by_workers(rows: Sequence[Row], chosen: Row | None) -> Plot:
    """Plots the warm rate by workers, for the baselines, the chosen variant and the fastest."""
    figure, axes = new_plot(3.6)
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    fastest: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: row.warm.value):  # A faster row replaces a slower.
        name = row.baseline or variant_name(row.write)
        curves[name][row.measured_workers] = row.warm.value
        fastest[name] = row

    def priority(name: str) -> tuple[bool, bool, float]:
        row = fastest[name]
        return not row.baseline, not _has_variant_of(row, chosen), -row.warm.value

    labels: list[_Label] = []
    points: list[Point] = []
    for name in sorted(curves, key=priority)[:_MAX_CURVES]:
        row = fastest[name]
        curve = sorted(curves[name].items())
        colour, marker = (MUTED, "x") if row.baseline else MODE_STYLES[_mode(row)]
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


def time_per_image(rows: Sequence[Row]) -> Plot:
    """Plots where the time goes with no trainer, for a few configurations, warm and cold."""
    bars = [
        (f"{variant_name(row.write)}, {cache}", 1e6 / rate.value, row.stall_shares(cache))
        for row in rows
        for cache, rate in (("warm", row.warm), ("cold", row.cold))
        if rate and rate.runs
    ]
    figure, axes = new_plot(1.2 + 0.24 * max(len(bars), 2), left_in=2.3)
    left = np.zeros(len(bars))
    for cause in CAUSES:
        widths = np.array([total_us * shares.get(cause, 0) for _, total_us, shares in bars])
        if widths.any():
            colour = STAGE_COLOURS[cause]
            axes.barh(range(len(bars)), widths, height=0.7, left=left, color=colour, label=cause)
            left = left + widths
    axes.set_yticks(range(len(bars)), [name for name, _, _ in bars])
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(THOUSANDS)
    finish(axes, "Wait per image, measured (µs)", grid="x")
    return figure
