"""Laying out a flame graph, root at the top."""

from collections import Counter, defaultdict
from typing import NamedTuple

_MIN_SHARE = 0.004
_MAX_DEPTH = 40
_LISTED = 6


class Frame(NamedTuple):
    """One box of a flame graph. `left` and `share` are shares of the graph's width."""

    name: str
    depth: int
    left: float
    share: float


def frames(stacks: dict[str, int]) -> list[Frame]:
    """Lays out samples by call stack as boxes, leaving out the narrowest and the deepest."""
    total = sum(stacks.values())
    found = []

    def lay_out(group: list[tuple[list[str], int]], depth: int, left: float) -> None:
        children = defaultdict(list)
        for names, count in group:
            if names:
                children[names[0]].append((names[1:], count))
        for name, below in sorted(children.items()):
            share = sum(count for _, count in below) / total
            if share >= _MIN_SHARE and depth < _MAX_DEPTH:
                found.append(Frame(name, depth, left, share))
                lay_out(below, depth + 1, left)
            left += share

    lay_out([(stack.split(";"), count) for stack, count in stacks.items()], 0, 0)
    return found


def busiest_frames(stacks: dict[str, int]) -> list[tuple[str, float]]:
    """The innermost frames with the largest shares. The graph may have no room for their names."""
    weights: Counter[str] = Counter()
    for stack, weight in stacks.items():
        weights[stack.rpartition(";")[2]] += weight
    shares = [(name, weight / weights.total()) for name, weight in weights.most_common(_LISTED)]
    return [(name, share) for name, share in shares if share >= 0.01]
