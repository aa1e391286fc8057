"""Labelling points so that no label covers another, or a point."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from workbench.views.figures import INK, MUTED

_FONT_PT = 8
_CHARACTER_PX, _LINE_PX, _MARKER_PX = 6.5, 13, 6
_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))


def place_labels(
    axes: Axes, labels: Sequence[tuple[float, float, str]], points: Sequence[tuple[float, float]]
) -> None:
    """The first labels get the best places. One with no free place is left out."""
    pixels = axes.transData.transform(points)
    taken = np.hstack([pixels - _MARKER_PX, pixels + _MARKER_PX])
    left, bottom, right, top = axes.bbox.extents
    for x, y, text in labels:
        centre_x, centre_y = axes.transData.transform((x, y))
        half_width, half_height = len(text) * _CHARACTER_PX / 2, _LINE_PX / 2
        for gap, (across, up) in ((gap, way) for gap in (12, 26, 44) for way in _DIRECTIONS):
            reach = gap * (0.7 if across and up else 1)
            shift_x, shift_y = across * (reach + half_width), up * (reach + half_height)
            middle = np.array([centre_x + shift_x, centre_y + shift_y])
            box = np.hstack(
                [middle - (half_width, half_height), middle + (half_width, half_height)]
            )
            is_inside = left < box[0] and box[2] < right and bottom < box[1] and box[3] < top
            if is_inside and not ((box[:2] < taken[:, 2:]) & (box[2:] > taken[:, :2])).all(1).any():
                taken = np.vstack([taken, box])
                where = axes.transData.inverted().transform
                axes.text(
                    *where(middle),
                    text,
                    ha="center",
                    va="center",
                    fontsize=_FONT_PT,
                    color=INK,
                    parse_math=False,
                )
                if gap > 12:
                    end = where((centre_x + across * reach, centre_y + up * reach))
                    axes.plot([x, end[0]], [y, end[1]], color=MUTED, linewidth=0.6, zorder=1)
                break
