"""Laying out a flame graph, root at the top."""

from collections import defaultdict
from typing import NamedTuple

_NARROWEST_SHARE, _DEEPEST = 0.004, 40


class Frame(NamedTuple):
    name: str
    depth: int
    left: float
    share: float


def frames(stacks: dict[str, int]) -> list[Frame]:
    total, found = sum(stacks.values()), []

    def place(group: list[tuple[list[str], int]], depth: int, left: float) -> None:
        children = defaultdict(list)
        for names, count in group:
            if names:
                children[names[0]].append((names[1:], count))
        for name, below in sorted(children.items()):
            share = sum(count for _, count in below) / total
            if share >= _NARROWEST_SHARE and depth < _DEEPEST:
                found.append(Frame(name, depth, left, share))
                place(below, depth + 1, left)
            left += share

    place([(stack.split(";"), count) for stack, count in stacks.items()], 0, 0)
    return found
