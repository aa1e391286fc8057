"""The plots of a profile."""

import math
from typing import Any

import numpy as np

from workbench.results.base import CAUSES
from workbench.results.profile import ProfileResult
from workbench.results.units import number_text
from workbench.views.figures import (
    FONT_PT,
    INK,
    MUTED,
    STAGE_COLOURS,
    THOUSANDS,
    Plot,
    finish,
    new_plot,
)
from workbench.views.words.profile import named_capacities

_MAX_BARS = 300
_TIMELINE_BATCHES = 12
_MAX_THREADS = 40
_MAX_CAPACITY_OVER_RATE = 6


def waits(result: ProfileResult) -> Plot:
    """Plots the wait for each batch over time, stacked by cause. Many batches share a bar."""
    figure, axes = new_plot(2.8)
    stalls_ms = np.array([[wait.stall_s.get(c, 0) * 1e3 for c in CAUSES] for wait in result.waits])
    per_bar = math.ceil(len(stalls_ms) / _MAX_BARS)
    edges = np.append(np.arange(0, len(stalls_ms), per_bar), len(stalls_ms))
    bars = np.add.reduceat(stalls_ms, edges[:-1]) / np.diff(edges)[:, None]
    times_s = np.cumsum([0, *(wait.wait_s + wait.step_s for wait in result.waits)])[edges]
    bottom = np.zeros(len(bars))
    for cause, heights in zip(CAUSES, bars.T, strict=True):
        if heights.any():
            style: dict[str, Any] = {"color": STAGE_COLOURS[cause], "label": cause, "linewidth": 0}
            axes.stairs(bottom + heights, times_s, baseline=bottom, fill=True, **style)
            bottom = bottom + heights
    step_ms = 1e3 * result.step_s / len(result.waits)
    if result.demand:
        axes.axhline(step_ms, color=INK, linestyle="--", linewidth=1, label="the trainer's step")
    axes.set(xlim=(0, times_s[-1] or 1), ylim=(0, 1.1 * max(bottom.max(), step_ms, 1e-3)))
    y_label = "Wait per batch (ms)" if per_bar == 1 else f"Wait (ms, mean of {per_bar})"
    finish(axes, "Time (s)", y_label)
    return figure


def capacities(result: ProfileResult) -> Plot:
    """Plots what each stage could deliver alone, against the trainer's demand."""
    capacity = named_capacities(result)
    if not ("decode" in capacity and "transform" in capacity):  # It would repeat the one there is.
        capacity.pop("decode and transform", None)
    figure, axes = new_plot(1.2 + 0.34 * max(len(capacity), 1), left_in=1.7)
    # A stage far above the rest would squash them, so its bar stops at the edge.
    longest = min(max(capacity.values(), default=0), _MAX_CAPACITY_OVER_RATE * result.images_per_s)
    limit = max(longest, result.demand or 0, result.images_per_s)
    for row, (stage, rate) in enumerate(capacity.items()):
        axes.barh(row, min(rate, limit), 0.6, color=STAGE_COLOURS.get(stage, MUTED))
        text = f" » {number_text(rate)}" if rate > limit else f" {number_text(rate)}"
        axes.text(min(rate, limit), row, text, va="center", color=INK, fontsize=FONT_PT)
    axes.set_yticks(range(len(capacity)), list(capacity))
    if result.demand:
        label = f"the trainer's demand, {number_text(result.demand)} img/s"
        axes.axvline(result.demand, color=INK, linestyle="--", linewidth=1, label=label)
    axes.set(xlim=(0, 1.18 * limit), ylim=(len(capacity) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(THOUSANDS)
    finish(axes, "What the stage could deliver alone (img/s)", grid="x")
    return figure


def timeline(result: ProfileResult) -> Plot:
    """Plots what each thread did during the first batches."""
    spans = [span for span in result.spans if span.batch < _TIMELINE_BATCHES]
    threads = thread_order({span.thread for span in spans})[:_MAX_THREADS]
    figure, axes = new_plot(1.2 + 0.2 * max(len(threads), 2), left_in=0.95)
    for stage in ("step", "wait", "read", "decode", "transform", "collate"):
        label = stage
        for row, thread in enumerate(threads):
            bars = [
                (span.start_s * 1e3, (span.end_s - span.start_s) * 1e3)
                for span in spans
                if span.thread == thread and span.stage == stage
            ]
            if bars:
                axes.broken_barh(
                    bars, (row - 0.4, 0.8), color=STAGE_COLOURS[stage], linewidth=0, label=label
                )
                label = "_"  # matplotlib leaves this out of the legend.
    axes.set_yticks(range(len(threads)), threads)
    axes.set_ylim(len(threads) - 0.4, -0.6)
    finish(axes, "Time from the first request (ms)", grid="x")
    return figure


def thread_order(threads: set[str]) -> list[str]:
    """Sorts threads' names: the trainer, the workers and then the readers, each by number."""
    kinds = {"trainer": 0, "worker": 1}
    return sorted(threads, key=lambda name: (kinds.get(name.split(" ")[0], 2), len(name), name))
