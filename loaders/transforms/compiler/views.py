"""Expanding a list of transforms into its views, and dividing each between workers and batch."""

from collections.abc import Sequence

import numpy as np

from loaders.transforms.base import Branching, Transform
from loaders.transforms.batchwise import Batchwise
from loaders.transforms.choosing import Choosing, as_batchwise, works_on_batches
from loaders.transforms.kernels.rng import derive_key
from loaders.transforms.masks import MaskDtype
from loaders.transforms.normalize import Normalize

NumberedTransforms = list[tuple[int, Transform]]
"""Each transform after its stream, which is the number that its random draws follow from."""
_STREAMS_PER_VIEW = 1 << 16


def views_of(chain: Sequence[Transform]) -> list[NumberedTransforms]:
    """All the transforms of each view. Those before the branching have the same stream in each."""
    for index, transform in enumerate(chain):
        if isinstance(transform, Branching):
            shared = list(enumerate(chain[:index]))
            views = []
            for view, branch in enumerate(transform.branches()):
                own = [*branch, *chain[index + 1 :]]
                views.append([*shared, *enumerate(own, index + view * _STREAMS_PER_VIEW)])
            return views
    return [list(enumerate(chain))]


def alternatives_of(stream: int, choosing: Choosing) -> list[NumberedTransforms]:
    """The transforms of each alternative, with streams that follow from that of the choice."""
    with np.errstate(over="ignore"):
        return [
            [(int(derive_key(derive_key(stream, n), m)), part) for m, part in enumerate(parts)]
            for n, (parts, _) in enumerate(choosing.alternatives())
        ]


def split_view(view: NumberedTransforms) -> tuple[NumberedTransforms, NumberedTransforms]:
    """The transforms that the workers run, and the late ones, which run on the finished batch."""
    view = [(stream, as_batchwise(t) if works_on_batches(t) else t) for stream, t in view]
    for index, (_, transform) in enumerate(view):
        if isinstance(transform, Normalize):
            return view[: index + 1], view[index + 1 :]
        if isinstance(transform, Batchwise | MaskDtype):
            return view[:index], view[index:]
    return view, []
