"""A compiled program in words."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from loaders import fields
from loaders.transforms.compiler.plan import Plan
from loaders.transforms.compiler.program import Program
from loaders.transforms.function import name_of
from loaders.transforms.kernels.geometry import needs_new_pass
from loaders.transforms.kernels.layout import BRANCH, CONSTANT_PAD, MAY_PAD, OWN_PASS, RESAMPLES

_JOINT = " (with its masks and boxes)"
_UNREPEATABLE = " (draws from a global generator, so it cannot be repeated)"


def explain_program(program: Program) -> Iterator[str]:
    """Yields a heading for each view of each field, and under it a line for each pass."""
    for name, plans in program.plans.items():
        for view, plan in enumerate(plans):
            yield f"{name}, view {view + 1}:" if name in program.listed else f"{name}:"
            if isinstance(plan.field, fields.Annotation):
                labels = _labels(plan, range(len(plan.steps)))
                yield f"  follows {plan.field.of}: {labels or 'as stored'}"
                continue
            for line in _explain_passes(plan):
                yield f"  {line}"
            if plan.is_normalised:
                where = "on the device" if plan.for_device else "fused with the copy into the batch"
                yield f"  {where}: Normalize"
            if name in program.late and program.late[name][view]:
                names = ", ".join(name_of(transform) for _, transform in program.late[name][view])
                yield f"  on the whole batch: {names}"


def _explain_passes(plan: Plan) -> Iterator[str]:
    decoding, *later = _passes(plan)
    if decoding:
        yield f"fused with decoding: {_labels(plan, decoding)}"
    else:
        yield "the whole image is decoded"
    for numbers in later:
        if numbers[0] not in plan.callers:
            yield f"native: {_labels(plan, numbers)}"
            continue
        caller = plan.callers[numbers[0]]
        for function, is_joint in zip(caller.chain.functions, caller.chain.is_joint, strict=True):
            notes = _JOINT if is_joint and caller.is_joint else ""
            notes += _UNREPEATABLE if function.label in caller.chain.unrepeatable else ""
            yield f"in Python, with the GIL: {function.label}{notes}"
            if function.reason:
                yield f"  {function.reason}"


def _labels(plan: Plan, numbers: Iterable[int]) -> str:
    """The names of the transforms that these steps belong to. One with several steps comes once."""
    steps = [plan.steps[n] for n in numbers]
    labels = {step.row.stream: step.label for step in steps if step.row.kind != BRANCH}
    return ", ".join(labels.values())


def _passes(plan: Plan) -> list[list[int]]:
    """The numbers of the steps in each pass. The first pass decodes, and may have no step.

    The workers decide for each image. This is for one that every resize scales, that only the steps
    with a padding pad, and that skips no step, except where it must choose between two.
    """
    passes: list[list[int]] = [[]]
    state = _PassState()
    states_at: dict[int, _PassState] = {}  # Those with which branches arrive at a later step.
    has_jumped = False
    for number, step in enumerate(plan.rows):
        if has_jumped:  # This starts another alternative, which does not follow the last one.
            state = states_at.get(number, state)
        has_jumped = step.kind == BRANCH and step.probability == 0
        if step.kind == BRANCH:
            states_at.setdefault(number + 1 + step.skipped_steps, state)
            continue
        is_open = state.number == len(passes) - 1 and not state.follows_own_pass
        if not is_open or needs_new_pass(step, state.is_scaled, state.is_padded, state.fill):
            state = _PassState(number=len(passes))
            passes.append([])
        passes[-1].append(number)
        state = state._replace(follows_own_pass=bool(step.flag_bits & OWN_PASS))
        if step.flag_bits & RESAMPLES:
            state = state._replace(is_scaled=True)
        pads = step.padding.any() or step.pads_to_fit or step.kind == CONSTANT_PAD
        if step.flag_bits & MAY_PAD and pads:
            state = state._replace(is_padded=True, fill=step.fill_levels)
    return passes


class _PassState(NamedTuple):
    """A pass, and what it does so far."""

    number: int = 0
    is_scaled: bool = False
    is_padded: bool = False
    fill: int = 0
    follows_own_pass: bool = False
