"""Labelling points so that no label covers another, a point or a line."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from workbench.views.figures import INK, MUTED

_FONT_PT = 8
_CHARACTER_PX = 6.3
_LINE_HEIGHT_PX = 13
_MARKER_RADIUS_PX = 6
_DOT_SPACING_PX = 6
_DIRECTIONS = np.array([(1, 0), (-1, 0), (1, 1), (-1, 1), (0, 1), (1, -1), (-1, -1), (0, -1)])
_GAPS_PX = (13, 26, 42, 62)


def place_labels(
    axes: Axes,
    labels: Sequence[tuple[float, float, str]],
    points: Sequence[tuple[float, float]],
    lines: Iterable[Line2D],
) -> None:
    """Draws each (x, y, text) near its point, with a leader line if that is one of `points`.

    The first labels get the best spots. A label with no free spot is left out.
    """
    to_data = axes.transData.inverted().transform
    taken = _obstacles(axes, points, lines)
    # The spots to try: each direction at the smallest gap, and then each at the next.
    directions = np.tile(_DIRECTIONS, (len(_GAPS_PX), 1))
    gaps_px = np.repeat(_GAPS_PX, len(_DIRECTIONS))
    offsets_px = directions * (gaps_px / np.hypot(*directions.T))[:, None]
    places = axes.transData.transform(points)
    leaders = []
    for x, y, text in labels:
        anchor = axes.transData.transform((x, y))
        half_size = np.array([len(text) * _CHARACTER_PX, _LINE_HEIGHT_PX]) / 2
        middles = anchor + offsets_px + directions * half_size
        boxes = _boxes(middles, half_size)
        is_clear = _is_plainly_of(anchor, offsets_px, boxes, places) if (x, y) in points else True
        spot = _first_free(axes, boxes, taken, is_clear)
        if spot is None:
            continue
        taken = np.vstack([taken, boxes[spot]])
        text_x, text_y = to_data(middles[spot])
        axes.text(text_x, text_y, text, ha="center", va="center", size=_FONT_PT, color=INK)
        if (x, y) in points:
            leaders.append(to_data([anchor, anchor + offsets_px[spot]]))
    leader_lines = LineCollection(leaders, colors=MUTED, linewidths=0.6, zorder=1)
    axes.add_collection(leader_lines, autolim=False)


def _obstacles(
    axes: Axes, points: Sequence[tuple[float, float]], lines: Iterable[Line2D]
) -> np.ndarray:
    """The boxes that no label may cover: one around each point, and small ones along each line."""
    to_pixels = axes.transData.transform
    boxes = [_boxes(to_pixels(points), _MARKER_RADIUS_PX)]
    for line in lines:
        for start, end in itertools.pairwise(to_pixels(np.asarray(line.get_xydata()))):
            dots = int(np.abs(end - start).max() / _DOT_SPACING_PX) + 2
            boxes.append(_boxes(np.linspace(start, end, dots), 0.5))
    return np.vstack(boxes)


def _is_plainly_of(
    anchor: np.ndarray, offsets_px: np.ndarray, boxes: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Tells for each spot whether its label and its leader keep away from all other points."""
    others = places[np.hypot(*(places - anchor).T) > 1]
    nearest_in_box = np.clip(others, boxes[:, None, :2], boxes[:, None, 2:])
    is_box_clear = np.linalg.norm(nearest_in_box - others, axis=2) > _GAPS_PX[0]
    along = (others - anchor) @ offsets_px.T / np.square(offsets_px).sum(1)
    nearest_on_leader = anchor + np.clip(along.T, 0, 1)[..., None] * offsets_px[:, None]
    is_leader_clear = np.linalg.norm(nearest_on_leader - others, axis=2) > _MARKER_RADIUS_PX
    return np.asarray((is_box_clear & (is_leader_clear | (along.T <= 0))).all(1))


def _first_free(
    axes: Axes, boxes: np.ndarray, taken: np.ndarray, is_clear: np.ndarray | bool
) -> int | None:
    """Finds the first clear box that is inside the axes and overlaps none that is taken."""
    lows = boxes[:, :2]
    highs = boxes[:, 2:]
    is_inside = ((lows > axes.bbox.min) & (highs < axes.bbox.max)).all(1)
    # Comparing all pairs is slow, so only what is near any of the boxes is compared.
    is_near = (taken[:, 2:] > lows.min(0)) & (taken[:, :2] < highs.max(0))
    near = taken[is_near.all(1)]
    overlaps = ((lows[:, None] < near[:, 2:]) & (highs[:, None] > near[:, :2])).all(2)
    free = np.flatnonzero(is_clear & is_inside & ~np.any(overlaps, axis=1))
    return int(free[0]) if len(free) else None


def _boxes(middles: np.ndarray, half_size: np.ndarray | float) -> np.ndarray:
    """Rows of left, bottom, right and top, in pixels."""
    return np.hstack([middles - half_size, middles + half_size])
