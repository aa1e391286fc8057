"""Expanding a list of transforms into its views, and dividing each between workers and batch."""

from collections.abc import Sequence

from loaders.transforms.base import Branching, Transform
from loaders.transforms.batchwise import Batchwise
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


def split_view(view: NumberedTransforms) -> tuple[NumberedTransforms, NumberedTransforms]:
    """The transforms that the workers run, and the late ones, which run on the finished batch."""
    for index, (_, transform) in enumerate(view):
        if isinstance(transform, Normalize):
            return view[: index + 1], view[index + 1 :]
        if isinstance(transform, Batchwise):
            return view[:index], view[index:]
    return view, []
