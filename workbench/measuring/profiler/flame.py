"""Making a profile's flame graph: the stages at the top, and under each what its time went to.

The stages' widths are the profile's own figures, so the graph cannot disagree with the verdict.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator

from workbench.measuring.profiler import py_spy
from workbench.measuring.profiler.runner import ProfileRunner, TrainingStep
from workbench.results.profile import Costs, Flame, ProfileResult

Stacks = dict[str, float]
"""A weight for each stack of frames, which are joined with semicolons."""

_TOTAL_WEIGHT = 100_000
_MIN_PYTHON_CALLS = 0.05
"""Calls into Python per image, above which the workers' Python is worth sampling."""
_FUSED_STEPS = "crop, resize, flip and normalise (one native pass)"
_NATIVE_DECODER = "entropy decoding and inverse DCT, or copying raw pixels (native)"
_PYTHON_DECODERS = "imaging/"
"""A part of the path of our modules that call Pillow or simplejpeg for a kernel."""


def record_flame(result: ProfileResult, runner: ProfileRunner, step: TrainingStep) -> Flame:
    """Makes the graph. Where it needs Python's call stacks, the loader runs again under py-spy."""
    unprepared = dataclasses.replace(runner, cache_state=None)  # Preparing would be sampled too.

    def run_until(is_done: Callable[[], bool]) -> None:
        unprepared.run(step, lambda *_: is_done())

    costs = result.costs
    if costs is None:
        return py_spy.sample_stacks(run_until, calls_back=False)
    sampled = Flame()
    if costs.python_calls > _MIN_PYTHON_CALLS:
        sampled = py_spy.sample_stacks(run_until, calls_back=True)
    if result.subject.kind == "loaders":
        details = _details_of_our_loader(costs, py_spy.called_by_kernels(sampled.stacks))
    else:
        details = _details_of_a_dataloader(costs)

    widths, meaning = result.stall_s, "the trainer's waiting"
    if result.bottleneck == "trainer":  # There is hardly any waiting to divide.
        stages = ("read", "decode", "transform", "collate")
        widths, meaning = {s: getattr(costs, f"{s}_s") for s in stages}, "the loader's work"
    stacks: Stacks = {}
    for stage, width in widths.items():
        stacks |= _under(stage, details.get(stage, {}), width / sum(widths.values()))
    weights = {stack: round(_TOTAL_WEIGHT * share) for stack, share in stacks.items()}
    note = f"Width is a share of {meaning}. Under each stage is where its own time goes."
    return Flame(
        stacks={stack: weight for stack, weight in weights.items() if weight},
        note=f"{note} {sampled.note}".strip(),
    )


def _under(frame: str, stacks: Stacks, weight: float) -> Stacks:
    """Puts stacks under a frame, and scales them to its weight."""
    total = sum(stacks.values())
    if not total:
        return {frame: weight}
    return {f"{frame};{stack}".rstrip(";"): weight * own / total for stack, own in stacks.items()}


def _frame(name: str) -> str:
    return name.replace(";", ",")


def _details_of_a_dataloader(costs: Costs) -> dict[str, Stacks]:
    details: dict[str, Stacks] = defaultdict(dict)
    for part in costs.parts:
        stack = ";".join(_frame(name) for name in (part.line, part.step) if name)
        details[part.stage][stack] = part.seconds
    return details


def _details_of_our_loader(costs: Costs, sampled: dict[str, int]) -> dict[str, Stacks]:
    transform = {_FUSED_STEPS: max(costs.transform_s - sum(costs.steps_s.values()), 0)}
    for label, step_s in costs.steps_s.items():
        transform |= _under(_frame(label), dict(_stacks_from(label, sampled)), step_s)
    decode: Stacks = {stack: count for stack, count in sampled.items() if _PYTHON_DECODERS in stack}
    return {"decode": decode or {_NATIVE_DECODER: 1}, "transform": transform}


def _stacks_from(label: str, sampled: dict[str, int]) -> Iterator[tuple[str, float]]:
    """Yields the sampled stacks of the Python step with this label, from its own frame down."""
    name = label.partition("(")[0]
    totals: Stacks = defaultdict(float)
    for stack, count in sampled.items():
        frames = stack.split(";")
        for depth, frame in enumerate(frames):
            if name in frame.partition(" (")[0].split(".") or f"({name}/" in frame:
                totals[";".join(frames[depth:])] += count
                break
    yield from totals.items()
