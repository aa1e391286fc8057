"""A loader's transforms, compiled: a plan per view of each field, and then the batch's steps."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders.errors import LoaderError, check_choice
from loaders.native import address_of
from loaders.records.base import Stored
from loaders.transforms.base import Transform
from loaders.transforms.batchwise import Batchwise, OneHot
from loaders.transforms.compiler.annotations import is_followed
from loaders.transforms.compiler.chains import NumberedSteps, views_of
from loaders.transforms.compiler.compiling import rows_of
from loaders.transforms.compiler.plan import OutputLayout, Plan, Size
from loaders.transforms.kernels.layout import STEP
from loaders.transforms.kernels.pixel_ops import draw_erased_boxes
from loaders.transforms.photometric import RandomErasing
from loaders.transforms.steps import PREVIOUS, Branching, Function, Normalize

_LABEL = "label"


def split_view(view: NumberedSteps) -> tuple[NumberedSteps, NumberedSteps]:
    """The steps for the workers, and those for the finished batch."""
    ends = [
        n + isinstance(s, Normalize)
        for n, (_, s) in enumerate(view)
        if isinstance(s, Normalize | Batchwise)
    ]
    end = min(ends, default=len(view))
    return view[:end], view[end:]


def plans_of(chain: Sequence[Transform], field: fields.Image, size: Size) -> list[Plan]:
    """To learn what a chain makes of images like one of this size."""
    return [Plan(split_view(view)[0], field, lambda: size) for view in views_of(chain)]


class Program:
    def __init__(
        self, transforms: Any, source: Stored, names: Sequence[str], layout: OutputLayout
    ) -> None:
        self._source, self._names = source, names
        self.chains = _chains_by_field(transforms, source, names)
        self.plans: dict[str, list[Plan]] = {}
        self.late: dict[str, list[NumberedSteps]] = {}
        """By field and view, the steps for the finished batch."""
        self.listed: set[str] = set()
        """The fields that have views."""
        self._mixed_field: str | None = None
        self._classes = len(source.classes) if source.classes else None
        for name in names:
            field = source.fields.get(name)
            image = field.of if isinstance(field, fields.Annotation) else name
            chain = self.chains.get(image, ())
            views = [split_view(view) for view in views_of(chain)]
            if any(isinstance(step, Branching) for step in chain):
                self.listed.add(name)
            if isinstance(field, fields.Image | fields.Annotation):
                example = functools.partial(example_size, source, image)
                self.plans[name] = [self._plan(name, early, example, layout) for early, _ in views]
            for view, (_, late) in enumerate(views):
                for _, step in late:
                    self._check_late(name, view, step)
            if image == name and any(late for _, late in views):
                self.late[name] = [late for _, late in views]

    def _plan(
        self, name: str, steps: NumberedSteps, example: Callable[[], Size], layout: OutputLayout
    ) -> Plan:
        types: Any = self._source.fields
        field = types[name]
        if isinstance(field, fields.Image):
            is_sent = layout.for_device and name not in layout.host_fields
            return Plan(steps, field, example, layout._replace(for_device=is_sent))
        followed = [pair for pair in steps if is_followed(pair[1], name, field)]
        image, size = types[field.of], example()
        for n, (stream, step) in enumerate(steps, 1):  # A later resize would hide the change.
            is_continued = n < len(steps) and getattr(steps[n][1], "takes", None) == PREVIOUS
            if isinstance(step, Function) and not is_continued:
                so_far = [pair for pair in followed if pair[0] <= stream]
                own = Plan(so_far, field, example, layout, image.channels).output_size(*size)
                if Plan(steps[:n], image, example).output_shape(*size).shape[-2:] != own:
                    raise LoaderError(
                        f"The field {name!r} cannot follow {step.label}, which changes the "
                        "image's size."
                    )
        return Plan(followed, field, example, layout, image.channels)

    def _check_late(self, name: str, view: int, step: Transform) -> None:
        field = self._source.fields[name]
        if isinstance(step, RandomErasing) and isinstance(field, fields.Image):
            channels = self.plans[name][view].channels
            if step.value != "random" and len(step.value) not in (1, channels):
                raise LoaderError(f"{step!r} does not fit the channels of {name!r}.")
        if not isinstance(step, Batchwise):
            return
        self._check_label_field(step)
        if isinstance(step, OneHot):
            return
        kind = type(step).__name__
        if name in self.listed or isinstance(field, fields.Annotation):
            raise LoaderError(f"{kind} cannot be used with views, masks or boxes.")
        if self._mixed_field not in (None, name):
            raise LoaderError(
                f"{kind} cannot be used with both {self._mixed_field!r} and {name!r}, since the "
                "labels would be mixed twice."
            )
        self._mixed_field = name

    def _check_label_field(self, step: Batchwise) -> None:
        kind, label = type(step).__name__, self._source.fields.get(_LABEL)
        if _LABEL not in self._names or not (
            label in (fields.Int(), fields.Float()) or getattr(label, "is_fixed", False)
        ):
            raise LoaderError(f"{kind} needs a field called 'label' in the batch, of numbers.")
        if label == fields.Int():
            if not step.class_count(self._classes):
                raise LoaderError(
                    f"{self._source.path} has no class names, so {kind} needs num_classes."
                )
            return
        # Any other label is blended as it is, which would make nonsense of a class's number.
        shape, count = getattr(label, "shape", ()), step.class_count(None)
        is_whole_number = not shape and np.dtype(getattr(label, "dtype", float)).kind != "f"
        is_not_rows = isinstance(step, OneHot) and shape in ((), (1,))
        if is_whole_number or is_not_rows or (count and shape[-1:] != (count,)):
            raise LoaderError(
                f"{kind} takes a class's number as fields.Int(), or else a row with a value per "
                f"class, and the label is {label!r}."
            )

    def check_labels(self, indices: np.ndarray) -> None:
        """On the host, since a GPU would only assert."""
        steps = (step for views in self.late.values() for view in views for _, step in view)
        counts = [
            step.class_count(self._classes) or 0 for step in steps if isinstance(step, Batchwise)
        ]
        if counts and self._source.fields[_LABEL] == fields.Int():
            labels = self._source.column(_LABEL, indices)
            for row in np.flatnonzero((labels < 0) | (labels >= min(counts)))[:1]:
                raise self._source.error(
                    indices[row],
                    f"its label is {labels[row]}, and there are {min(counts):,} classes",
                )

    def finish(self, values: tuple[Any, ...], epoch_key: int, draws: np.ndarray) -> tuple[Any, ...]:
        """Runs the late steps, on whatever device the values are."""
        if not self.late:
            return values
        batch = dict(zip(self._names, values, strict=True))
        for name, views in self.late.items():
            for view, steps in enumerate(views):
                for stream, step in steps:
                    if isinstance(step, RandomErasing):
                        _erase(
                            batch[name][view] if name in self.listed else batch[name],
                            step,
                            stream,
                            epoch_key,
                            draws,
                        )
                    elif isinstance(step, Batchwise):
                        rng = np.random.default_rng([epoch_key, int(draws[0]), stream])
                        batch[name], batch[_LABEL] = step.apply(
                            batch[name], batch[_LABEL], self._classes, rng
                        )
        return tuple(batch.values())

    def _every_plan(self) -> Iterator[Plan]:
        return (plan for plans in self.plans.values() for plan in plans)

    def unrepeatable(self) -> list[str]:
        """The Python functions that draw from a global generator."""
        chains = (caller.chain for plan in self._every_plan() for caller in plan.callers.values())
        return sorted({label for chain in chains for label in chain.unrepeatable})

    def step_costs_s(self) -> dict[str, float]:
        """Per sample, for all of its views."""
        costs: dict[str, float] = {}
        for plan in self._every_plan():
            for label, seconds in plan.step_costs_s().items():
                costs[label] = costs.get(label, 0) + float(seconds)
        return costs


def example_size(source: Stored, field: str) -> Size:
    for index in range(min(len(source), 16) - 1):
        with contextlib.suppress(LoaderError):  # A bad sample waits for its batch.
            return source.image_size(field, index)
    return source.image_size(field, len(source) - 1)


def _chains_by_field(
    transforms: Any, source: Stored, names: Sequence[str]
) -> dict[str, Sequence[Transform]]:
    used = {getattr(source.fields.get(name), "of", name) for name in names}
    images = [
        n for n, field in source.fields.items() if n in used and isinstance(field, fields.Image)
    ]
    if not isinstance(transforms, Mapping):
        if transforms and len(images) != 1:
            raise LoaderError(
                f"A list of transforms is for one image field, and the batch has {images}. Give a "
                "dict with a list for each."
            )
        return dict.fromkeys(images, transforms)
    for name, chain in transforms.items():
        if not (name == _LABEL and all(isinstance(step, OneHot) for step in chain)):
            check_choice("A field in transforms", name, images)
    return dict(transforms)


def _erase(
    images: torch.Tensor, step: RandomErasing, stream: int, epoch_key: int, draws: np.ndarray
) -> None:
    row = np.array(rows_of(dataclasses.replace(step, value=0), 1), STEP)
    row["stream"], boxes = stream, np.zeros((len(draws), 5), np.int64)
    boxes[:, 0] = draws
    draw_erased_boxes(address_of(row), *images.shape[-2:], epoch_key, address_of(boxes), len(draws))
    generator = torch.Generator(images.device) if step.value == "random" else None
    for n in np.flatnonzero(boxes[:, 3] * boxes[:, 4]).tolist():
        key, top, left, height, width = boxes[n].tolist()
        patch = images[n, :, top : top + height, left : left + width]
        if generator:
            patch.normal_(generator=generator.manual_seed(key))
        elif len(step.value) == 1:
            patch.fill_(step.value[0])
        else:
            for plane, value in zip(patch, step.value, strict=True):
                plane.fill_(value)
