"""A loader's transforms, compiled: a plan per view of each field, and then the late transforms."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, check_choice
from loaders.records.base import Stored
from loaders.transforms.base import Branching, Transform
from loaders.transforms.batchwise import OneHot
from loaders.transforms.compiler.annotations import check_can_follow, check_stays_in_place
from loaders.transforms.compiler.field_functions import FieldFunctions
from loaders.transforms.compiler.late import LABEL, LateTransforms
from loaders.transforms.compiler.plan import OutputLayout, Plan, Size
from loaders.transforms.compiler.views import NumberedTransforms, split_view, views_of

_MAX_EXAMPLES_TRIED = 16


class Program:
    """All that happens to the fields `names` of a source between reading them and the batch."""

    def __init__(
        self, transforms: Any, source: Stored, names: Sequence[str], layout: OutputLayout
    ) -> None:
        self.chains, self.field_functions = _chains_by_field(transforms, source, names)
        """The chains of the images and a label's OneHot, and the functions of the other fields."""
        self.plans: dict[str, list[Plan]] = {}
        """A plan per view, for each image and annotation."""
        self.listed: set[str] = set()
        """The fields that have views, and so are lists in the batch."""
        self._source = source
        self._names = names
        self._layout = layout
        self._image_plans: dict[str, list[Plan]] = {}
        """An annotation needs those of its image, even if that is not in the batch."""
        self._late = LateTransforms(source, names, self.listed)
        self.late = self._late.by_field
        """The transforms that run on the finished batch, by field and view."""
        for name in names:
            self._add_field(name)
        if LABEL in self.field_functions and self._late.changes_labels:
            raise LoaderError(
                "MixUp, CutMix and OneHot use the stored labels, so 'label' cannot have a function "
                "too. Mix in a collate_fn, or store the labels that you want."
            )

    def _add_field(self, name: str) -> None:
        field = self._source.fields.get(name)
        image_name = field.of if isinstance(field, fields.Annotation) else name
        chain = self.chains.get(image_name, ())
        if any(isinstance(transform, Branching) for transform in chain):
            self.listed.add(name)
        views = [split_view(view) for view in views_of(chain)]
        if isinstance(field, fields.AnyImage | fields.Annotation):
            self.plans[name] = self._plans_of(name, image_name, [early for early, _ in views])
        self._late.add(name, [late for _, late in views], self.plans.get(name, ()))

    def _plans_of(self, name: str, image_name: str, views: list[NumberedTransforms]) -> list[Plan]:
        if image_name not in self._image_plans:
            self._image_plans[image_name] = [self._plan_image(image_name, view) for view in views]
        image_plans = self._image_plans[image_name]
        field = self._source.fields[name]
        if not isinstance(field, fields.Annotation):
            return image_plans
        example = functools.partial(example_size, self._source, image_name)
        return [
            Plan(view, field, example, layout=self._layout, follows=(name, image_plan))
            for view, image_plan in zip(views, image_plans, strict=True)
        ]

    def _plan_image(self, name: str, transforms: NumberedTransforms) -> Plan:
        """Plans one view of an image, and checks that the batch's annotations can follow it."""
        types: Any = self._source.fields
        followers = [n for n in self._names if getattr(types.get(n), "of", None) == name]
        annotations = {n: types[n] for n in followers}
        for annotation in annotations.items():
            check_can_follow(*annotation, transforms)
        is_sent = self._layout.for_device and name not in self._layout.host_fields
        plan = Plan(
            transforms,
            types[name],
            functools.partial(example_size, self._source, name),
            layout=self._layout._replace(for_device=is_sent),
            annotations=annotations,
        )
        for call in plan.calls.values() if annotations else ():
            check_stays_in_place(annotations, call)
        return plan

    def check_labels(self, indices: np.ndarray) -> None:
        """Raises if a late transform would meet a label that is no class."""
        self._late.check_labels(indices)

    def finish(self, values: tuple[Any, ...], epoch_key: int, draws: np.ndarray) -> tuple[Any, ...]:
        """Runs the late transforms, on whatever device the values are."""
        return self._late.apply(values, epoch_key, draws) if self.late else values

    @property
    def mixes_samples(self) -> bool:
        """Whether a late transform needs the images of a batch in one tensor."""
        return self._late.mixed_field is not None

    @property
    def has_python_steps(self) -> bool:
        """Whether the workers call any function of the user's or of another library's."""
        return any(plan.callers for plan in self._every_plan())

    def unrepeatable(self) -> list[str]:
        """The labels of the Python functions that draw from a global generator."""
        labels: set[str] = set()
        for plan in self._every_plan():
            for caller in plan.callers.values():
                labels |= caller.chain.unrepeatable
        return sorted(labels)

    def step_costs_s(self) -> dict[str, float]:
        """The mean time per sample, over all of its views, of each step with its own pass."""
        costs_s: dict[str, float] = {}
        for plan in self._every_plan():
            for label, cost_s in plan.step_costs_s().items():
                costs_s[label] = costs_s.get(label, 0) + float(cost_s)
        return costs_s

    def _every_plan(self) -> Iterator[Plan]:
        for plans in self.plans.values():
            yield from plans


def plans_of(chain: Sequence[Transform], field: fields.AnyImage, size: Size) -> list[Plan]:
    """Plans each view of a chain with no data, to learn what it makes of images of this size."""
    return [Plan(split_view(view)[0], field, lambda: size) for view in views_of(chain)]


def example_size(source: Stored, field: str) -> Size:
    """The size of an early image that can be read."""
    for index in range(min(len(source), _MAX_EXAMPLES_TRIED) - 1):
        with contextlib.suppress(LoaderError):  # A bad sample is reported with its batch.
            return source.image_size(field, index)
    return source.image_size(field, len(source) - 1)


def images_in_use(source: Stored, names: Sequence[str]) -> list[str]:
    """The image fields among `names`. A mask or boxes bring their image into use."""
    used = {getattr(source.fields.get(name), "of", name) for name in names}
    return [
        name
        for name, field in source.fields.items()
        if name in used and isinstance(field, fields.AnyImage)
    ]


def _chains_by_field(
    transforms: Any, source: Stored, names: Sequence[str]
) -> tuple[dict[str, Sequence[Transform]], dict[str, FieldFunctions]]:
    """Divides the transforms into the chains to compile, and the functions of other fields."""
    images = images_in_use(source, names)
    if not isinstance(transforms, Mapping):
        if transforms and len(images) != 1:
            raise LoaderError(
                f"A list of transforms is for one image field, but the batch has {images}. Give a "
                "dict with a list for each."
            )
        return dict.fromkeys(images, transforms), {}
    chains, functions = {}, {}
    for name, chain in transforms.items():
        if name in images or (name == LABEL and all(isinstance(t, OneHot) for t in chain)):
            chains[name] = chain
            continue
        check_choice("A field in transforms", name, list(dict.fromkeys([*images, *names])))
        if chain:
            functions[name] = FieldFunctions(name, chain)
    return chains, functions
