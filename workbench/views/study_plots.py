"""The plots of a study."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from workbench.results.base import CAUSES
from workbench.results.study import Goal
from workbench.results.units import bytes_text, number_text
from workbench.tuning import choice
from workbench.tuning.forecast import Band, Row
from workbench.views import figures
from workbench.views.figures import INK, MUTED, STAGE_COLOURS, THOUSANDS, Plot, finish, new_plot
from workbench.views.labels import place_labels
from workbench.views.words import storage_label

_MODES = {
    "jpg": (figures.BLUE, "o"),
    "raw": (figures.ORANGE, "s"),
    "smart": (figures.SKY, "v"),
    "proportion": (figures.RED, "P"),
    "original": (figures.GREEN, "D"),
    "unconverted": (figures.PINK, "^"),
}
_MOST_LABELS, _MOST_CURVES = 14, 7
RATES = {
    "forecast": "Throughput, forecast (img/s)",
    "warm": "Throughput, measured warm (img/s)",
    "cold": "Throughput, measured cold (img/s)",
}


def rate_of(row: Row, which: str) -> Band | None:
    rate = {"forecast": row.images_per_s, "warm": row.warm, "cold": row.cold}[which]
    return rate and Band(*rate[:3])


def _mode(row: Row) -> str:
    return str(row.write["write_mode"]) if row.write else "unconverted"


def size_against_throughput(
    rows: Sequence[Row],
    goal: Goal,
    chosen: Row | None,
    cache_bytes: float,
    which: str = "forecast",
    reused: Plot | None = None,
) -> tuple[Plot, dict[int, tuple[float, float]]]:
    """Also gives each point's place as shares of the figure from its top left, by row id."""
    figure, axes = figures.emptied(reused) if reused else new_plot(4.6)
    if not reused:
        axes.set_xscale("log")
    shown = [row._replace(images_per_s=rate) for row in rows if (rate := rate_of(row, which))]
    ours, baseline = [row for row in shown if not row.baseline], choice.best_baseline(shown)
    points = {row.id: (row.dataset_bytes.value, row.images_per_s.value) for row in ours}
    sizes = [size for size, _ in points.values()] or [1e9]
    low, high = min(sizes) / 1.7, max(sizes) * 1.7
    top = max(
        [
            goal.demand or 0,
            *(min(r.images_per_s.high, 1.3 * r.images_per_s.value) for r in shown),
            1,
        ]
    )
    axes.set(xlim=(low, high), ylim=(0, 1.12 * top))
    _size_ticks(axes, low, high)

    best = choice.best_of_each_variant(ours)
    allowed = choice.within_limits(ours, goal)
    _draw_points(axes, ours, best, {row.id for row in allowed})
    front = choice.pareto_front(allowed)
    lines = []
    if front:
        x, y = zip(*(points[row.id] for row in front), strict=True)
        lines += axes.plot(
            np.repeat(x, 2)[1:],
            np.repeat(y, 2)[:-1],
            color=MUTED,
            linewidth=1.2,
            zorder=1,
            label="Pareto front",
        )
    if chosen and chosen.id in points:
        axes.scatter(
            *points[chosen.id],
            s=230,
            facecolors="none",
            edgecolors=INK,
            linewidths=1.4,
            label="chosen",
        )

    labels = []
    levels = [(goal.demand, "demand", "--")] if goal.demand else []
    levels += [(baseline.images_per_s.value, str(baseline.baseline), ":")] if baseline else []
    for level, name, dashes in levels:
        axes.axhline(level, color=INK, linewidth=0.9, linestyle=dashes)
        lines.append(Line2D([low, high], [level, level]))
        labels.append((high / 1.01, level + 0.03 * top, f"{name} {number_text(level)}"))
    for size, name in ((cache_bytes, "fits in RAM"), (goal.max_bytes, "size limit")):
        if size and low < size < high:
            axes.axvline(size, color=INK, linewidth=0.9, linestyle="-.")
            lines.append(Line2D([size, size], [0, 1.12 * top]))
            labels.append((size, 0.04 * top, f"{name} {bytes_text(size)}"))
    first = {row.variant for row in front}
    named = sorted(
        best,
        key=lambda row: (not (chosen and row.variant == chosen.variant), row.variant not in first),
    )
    labels += [(*points[row.id], storage_label(row.write)) for row in named[:_MOST_LABELS]]
    if points:
        place_labels(axes, labels, list(points.values()), lines)
    finish(axes, "Dataset size, forecast (log scale)", RATES[which])
    axes.yaxis.set_major_formatter(THOUSANDS)
    to_figure = axes.transData + figure.transFigure.inverted()
    places = {number: to_figure.transform(point) for number, point in points.items()}
    return figure, {number: (float(x), float(1 - y)) for number, (x, y) in places.items()}


def _draw_points(axes: Axes, rows: list[Row], best: list[Row], allowed: set[int]) -> None:
    leading = {row.id for row in best}
    for mode, (colour, marker) in _MODES.items():
        if not (group := [row for row in rows if _mode(row) == mode]):
            continue
        axes.scatter([], [], color=colour, marker=marker, label=mode)
        tints = [colour + ("ff" if row.id in leading else "66") for row in group]
        axes.scatter(
            [row.dataset_bytes.value for row in group],
            [row.images_per_s.value for row in group],
            s=[44 if row.id in leading else 16 for row in group],
            marker=marker,
            edgecolors=tints,
            facecolors=[
                tint if row.id in allowed else "none"
                for row, tint in zip(group, tints, strict=True)
            ],
            zorder=3,
        )
        x, y = np.array(
            [(r.dataset_bytes, r.images_per_s) for r in group if r.id in leading]
        ).transpose(1, 2, 0)
        gaps = np.full(x.shape[1], np.nan)  # All of a mode's error bars as one broken line.
        bars = np.array(
            [[x[0], x[0], gaps, x[1], x[2], gaps], [y[1], y[2], gaps, y[0], y[0], gaps]]
        )
        axes.plot(bars[0].T.ravel(), bars[1].T.ravel(), color=colour, linewidth=0.9, alpha=0.6)
    if len(allowed) < len(rows):
        axes.scatter([], [], facecolors="none", edgecolors=MUTED, label="outside the limits")


def _size_ticks(axes: Axes, low: float, high: float) -> None:
    steps = (1, 1.5, 2, 3, 5, 7) if high / low < 8 else (1, 2, 5) if high / low < 600 else (1,)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [
        size for power in powers for step in steps if low <= (size := step * 10.0**power) <= high
    ]
    axes.set_xticks(ticks, [bytes_text(size) for size in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def throughput_by_workers(rows: Sequence[Row], chosen: Row | None) -> Plot:
    figure, axes = new_plot(3.6)
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    examples: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: row.warm.value):
        name = row.baseline or storage_label(row.write)
        curves[name][row.measured_workers], examples[name] = row.warm.value, row
    names = sorted(
        curves,
        key=lambda n: (
            not examples[n].baseline,
            not (chosen and examples[n].variant == chosen.variant),
            -examples[n].warm.value,
        ),
    )
    labels: list[tuple[float, float, str]] = []
    points: list[tuple[float, float]] = []
    for name in names[:_MOST_CURVES]:
        row, curve = examples[name], sorted(curves[name].items())
        colour, marker = (MUTED, "x") if row.baseline else _MODES[_mode(row)]
        is_chosen = chosen and not row.baseline and row.variant == chosen.variant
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
    axes.set(xlim=(0, 1.3 * workers[-1] + 0.5), ylim=(0, 1.1 * max([1, *(y for _, y in points)])))
    axes.set_xticks(workers)
    axes.yaxis.set_major_formatter(THOUSANDS)
    if points:
        place_labels(axes, labels, points, axes.lines)
    finish(axes, "Workers", RATES["warm"])
    return figure


def time_per_image(rows: Sequence[Row]) -> Plot:
    """Where the time goes with no trainer, for each of a few configurations, warm and cold."""
    bars = [
        (f"{storage_label(row.write)}, {cache}", 1e6 / rate.value, row.stall_shares(cache))
        for row in rows
        for cache, rate in (("warm", row.warm), ("cold", row.cold))
        if rate
    ]
    figure, axes = new_plot(1.2 + 0.24 * max(len(bars), 2), left_in=2.3)
    left = np.zeros(len(bars))
    for cause in CAUSES:
        widths = np.array([total_us * shares.get(cause, 0) for _, total_us, shares in bars])
        if widths.any():
            axes.barh(range(len(bars)), widths, 0.7, left, color=STAGE_COLOURS[cause], label=cause)
            left = left + widths
    axes.set_yticks(range(len(bars)), [name for name, _, _ in bars])
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(THOUSANDS)
    finish(axes, "Wait per image, measured (µs)", grid="x")
    return figure
