"""A compiled program in words."""

from collections.abc import Iterator

from loaders import fields
from loaders.transforms.compiler.plan import Plan
from loaders.transforms.compiler.program import Program
from loaders.transforms.function import name_of
from loaders.transforms.kernels.geometry import needs_new_pass
from loaders.transforms.kernels.layout import MAY_PAD, OWN_PASS, RESAMPLES

_UNREPEATABLE = " (draws from a global generator, so it cannot be repeated)"


def explain_program(program: Program) -> Iterator[str]:
    """Yields a heading for each view of each field, and under it a line for each pass."""
    for name, plans in program.plans.items():
        for view, plan in enumerate(plans):
            yield f"{name}, view {view + 1}:" if name in program.listed else f"{name}:"
            if isinstance(plan.field, fields.Annotation):
                labels = ", ".join(dict.fromkeys(plan.labels))
                yield f"  follows {plan.field.of}: {labels or 'as stored'}"
                continue
            for line in _explain_passes(plan):
                yield f"  {line}"
            if plan.output_dtype.is_floating_point:
                where = "on the device" if plan.for_device else "fused with the copy into the batch"
                yield f"  {where}: Normalize"
            if name in program.late and program.late[name][view]:
                names = ", ".join(name_of(transform) for _, transform in program.late[name][view])
                yield f"  on the whole batch: {names}"


def _explain_passes(plan: Plan) -> Iterator[str]:
    decoding, *later = _passes(plan)
    if decoding:
        yield f"fused with decoding: {', '.join(plan.labels[n] for n in decoding)}"
    else:
        yield "the whole image is decoded"
    for numbers in later:
        if numbers[0] not in plan.callers:
            yield f"native: {', '.join(plan.labels[n] for n in numbers)}"
            continue
        chain = plan.callers[numbers[0]].chain
        for function in chain.functions:
            note = _UNREPEATABLE if function.label in chain.unrepeatable else ""
            yield f"in Python, with the GIL: {function.label}{note}"


def _passes(plan: Plan) -> list[list[int]]:
    """The numbers of the steps in each pass. The first pass decodes, and may have no step.

    The workers decide for each image. This is for one that every resize scales, and that only the
    steps with a padding pad.
    """
    passes: list[list[int]] = [[]]
    is_scaled = is_padded = follows_own_pass = False
    fill = 0
    for number, step in enumerate(plan.rows):
        if follows_own_pass or needs_new_pass(step, is_scaled, is_padded, fill):
            passes.append([])
            is_scaled = is_padded = False
        passes[-1].append(number)
        follows_own_pass = bool(step.flag_bits & OWN_PASS)
        if step.flag_bits & RESAMPLES:
            is_scaled = True
        if step.flag_bits & MAY_PAD and (step.padding.any() or step.pads_to_fit):
            is_padded = True
            fill = step.fill_levels
    return passes
