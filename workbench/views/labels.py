"""Labelling points so that no label covers another, a point or a line."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from workbench.views.figures import INK, MUTED

_FONT_PT = 8
_CHARACTER_PX, _LINE_PX, _MARKER_PX = 6.3, 13, 6
_DIRECTIONS = np.array([(1, 0), (-1, 0), (1, 1), (-1, 1), (0, 1), (1, -1), (-1, -1), (0, -1)])
_GAPS_PX = (13, 26, 42, 62)


def place_labels(
    axes: Axes,
    labels: Sequence[tuple[float, float, str]],
    points: Sequence[tuple[float, float]],
    lines: Iterable[Line2D],
) -> None:
    """The first labels get the best places. One with no free place is left out."""
    to_pixels, to_data = axes.transData.transform, axes.transData.inverted().transform
    markers = to_pixels(points)
    on_lines = [
        np.linspace(start, end, int(np.abs(end - start).max() / 6) + 2)
        for line in lines
        for start, end in itertools.pairwise(to_pixels(np.asarray(line.get_xydata())))
    ]
    taken = np.vstack([_boxes(markers, _MARKER_PX), *(_boxes(dots, 0.5) for dots in on_lines)])
    ways = np.tile(_DIRECTIONS, (len(_GAPS_PX), 1))
    reaches = ways * (np.repeat(_GAPS_PX, len(_DIRECTIONS)) / np.hypot(*ways.T))[:, None]
    leaders = []
    for x, y, text in labels:
        anchor, half = to_pixels((x, y)), np.array([len(text) * _CHARACTER_PX, _LINE_PX]) / 2
        middles = anchor + reaches + ways * half
        boxes = _boxes(middles, half)
        is_inside = ((boxes[:, :2] > axes.bbox.min) & (boxes[:, 2:] < axes.bbox.max)).all(1)
        is_near = (taken[:, 2:] > boxes[:, :2].min(0)) & (taken[:, :2] < boxes[:, 2:].max(0))
        near = taken[is_near.all(1)]
        hits = (boxes[:, None, :2] < near[:, 2:]) & (boxes[:, None, 2:] > near[:, :2])
        for n in np.flatnonzero(is_inside & ~np.any(hits.all(2), axis=1))[:1]:
            taken = np.vstack([taken, boxes[n]])
            left, up = to_data(middles[n])
            axes.text(left, up, text, ha="center", va="center", size=_FONT_PT, color=INK)
            if (x, y) in points:
                leaders.append(to_data([anchor, anchor + reaches[n]]))
    axes.add_collection(LineCollection(leaders, colors=MUTED, linewidths=0.6, zorder=1), False)


def _boxes(middles: np.ndarray, half: np.ndarray | float) -> np.ndarray:
    return np.hstack([middles - half, middles + half])
