"""The plots of a profile."""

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

_MOST_BARS, _TIMELINE_BATCHES, _MOST_THREADS = 300, 12, 40


def waits(result: ProfileResult) -> Plot:
    figure, axes = new_plot(2.8)
    stalls_ms = np.array([[wait.stall_s.get(c, 0) * 1e3 for c in CAUSES] for wait in result.waits])
    per_bar = -(-len(stalls_ms) // _MOST_BARS)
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
    finish(
        axes, "Time (s)", "Wait per batch (ms)" if per_bar == 1 else f"Wait (ms, mean of {per_bar})"
    )
    return figure


def capacities(result: ProfileResult) -> Plot:
    capacity = result.capacity_images_per_s
    if len(capacity.keys() & {"decode", "transform"}) < 2:
        capacity.pop("decode and transform", None)
    figure, axes = new_plot(1.2 + 0.34 * max(len(capacity), 1), left_in=1.7)
    # A stage far above the rest would squash them, so its bar stops at the edge.
    limit = max(
        min(max(capacity.values(), default=0), 6 * result.images_per_s),
        result.demand or 0,
        result.images_per_s,
    )
    for row, (stage, rate) in enumerate(capacity.items()):
        axes.barh(row, min(rate, limit), 0.6, color=STAGE_COLOURS.get(stage, MUTED))
        text = f" {'» ' * (rate > limit)}{number_text(rate)}"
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
    spans = [span for span in result.spans if span.batch < _TIMELINE_BATCHES]
    threads = thread_order({span.thread for span in spans})[:_MOST_THREADS]
    figure, axes = new_plot(1.2 + 0.2 * max(len(threads), 2), left_in=0.95)
    for stage in ("step", "wait", "read", "decode", "transform"):
        label = stage
        for row, thread in enumerate(threads):
            bars = [
                (s.start_s * 1e3, (s.end_s - s.start_s) * 1e3)
                for s in spans
                if (s.thread, s.stage) == (thread, stage)
            ]
            if bars:
                axes.broken_barh(
                    bars, (row - 0.4, 0.8), color=STAGE_COLOURS[stage], linewidth=0, label=label
                )
                label = "_"
    axes.set_yticks(range(len(threads)), threads)
    axes.set_ylim(len(threads) - 0.4, -0.6)
    finish(axes, "Time from the first request (ms)", grid="x")
    return figure


def thread_order(threads: set[str]) -> list[str]:
    kinds = {"trainer": 0, "worker": 1}
    return sorted(threads, key=lambda name: (kinds.get(name.split(" ")[0], 2), len(name), name))
