"""A compiled program in words."""

import itertools
from collections.abc import Iterator

from loaders import fields
from loaders.transforms.compiler.plan import Plan
from loaders.transforms.compiler.program import Program
from loaders.transforms.kernels import layout as kinds


def explain_program(program: Program) -> Iterator[str]:
    for name, plans in program.plans.items():
        for view, plan in enumerate(plans):
            yield f"{name}, view {view + 1}:" if name in program.listed else f"{name}:"
            if isinstance(plan.field, fields.Annotation):
                steps = ", ".join(dict.fromkeys(plan.labels))
                yield f"  follows {plan.field.of}: {steps or 'as stored'}"
                continue
            yield from (f"  {line}" for line in _passes(plan))
            if plan.output_dtype.is_floating_point:
                where = "on the device" if plan.for_device else "fused with the copy into the batch"
                yield f"  {where}: Normalize"
            if late := program.late.get(name, [[]] * len(plans))[view]:
                yield f"  on the whole batch: {', '.join(type(step).__name__ for _, step in late)}"


def _passes(plan: Plan) -> Iterator[str]:
    passes, can_resize = [0], True
    for row in plan.rows:
        resizes = row.kind <= kinds.RESIZE_SHORT_SIDE
        follows_callback = len(passes) > 1 and plan.rows[len(passes) - 2].callback
        is_new = row.callback or follows_callback or (resizes and not can_resize)
        pads = row.kind == kinds.TRANSLATE or row.padding.any() or row.pads_to_fit
        can_resize = ((can_resize or is_new) and not (resizes or pads)) or bool(row.callback)
        passes.append(passes[-1] + bool(is_new))
    if len(passes) == 1 or passes[1]:
        yield "the whole image is decoded"
    for number, group in itertools.groupby(range(len(plan.rows)), lambda n: passes[n + 1]):
        places = list(group)
        if places[0] in plan.callers:
            chain = plan.callers[places[0]].chain
            for step in chain.steps:
                doubt = " (draws from a global generator, so it cannot be repeated)" * (
                    step.label in chain.unrepeatable
                )
                yield f"in Python, with the GIL: {step.label}{doubt}"
        else:
            how = "native" if number else "fused with decoding"
            yield f"{how}: {', '.join(plan.labels[n] for n in places)}"
