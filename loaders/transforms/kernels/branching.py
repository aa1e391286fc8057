"""Steps that run only for some samples: making the branches, and following them."""

from collections.abc import Sequence

from loaders.native import Struct, kernel
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.layout import Step, new_step, step_at
from loaders.transforms.kernels.rng import derive_key, uniform

_FIRST_DRAW = 1 << 20
"""Beyond the draws of any step that shares the branch's stream."""


def one_of(alternatives: Sequence[Sequence[Step]], weights: Sequence[float]) -> list[Step]:
    """Steps that run one of the alternatives, which is drawn by the weights."""
    weighted = [pair for pair in zip(alternatives, weights, strict=True) if pair[1] > 0]
    last, rest_weight = weighted.pop()
    rest = list(last)
    for draw, (steps, weight) in enumerate(reversed(weighted), _FIRST_DRAW):
        rest_weight += weight
        own = [*steps, _branch(0, len(rest), draw)] if rest else steps
        rest = [_branch(weight / rest_weight, len(own), draw), *own, *rest]
    return rest


def sometimes(steps: Sequence[Step], probability: float) -> list[Step]:
    """Steps that run these with a probability."""
    return one_of([steps, []], [probability, 1 - probability])


def _branch(probability: float, skipped_steps: int, draw: int) -> Step:
    return new_step(layout.BRANCH, probability=probability, skipped_steps=skipped_steps, draw=draw)


@kernel
def skipped_by(branch: Struct, sample_key: int) -> int:
    """How many of the steps after a branch a sample skips."""
    goes_on = uniform(derive_key(sample_key, branch.stream), branch.draw) < branch.probability
    return 0 if goes_on else int(branch.skipped_steps)


@kernel
def next_step(plan: Struct, number: int, sample_key: int) -> int:
    """The first step from `number` on that does something to this sample, or the plan's end."""
    while number < plan.step_count and step_at(plan.steps, number).kind == layout.BRANCH:
        number += 1 + skipped_by(step_at(plan.steps, number), sample_key)
    return number
