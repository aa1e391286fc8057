"""The late transforms, which run with torch on a finished batch: checking and running them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.records.base import Stored
from loaders.transforms.batchwise import Batchwise, OneHot
from loaders.transforms.compiler.plan import Plan
from loaders.transforms.compiler.views import NumberedTransforms
from loaders.transforms.function import name_of
from loaders.transforms.masks import MaskDtype
from loaders.transforms.photometric import AlsoOnFloats

LABEL = "label"
"""The field that is mixed along with the images."""


class LateTransforms:
    """The late transforms of all the fields of a batch. `listed` are the fields that have views."""

    def __init__(self, source: Stored, names: Sequence[str], listed: Collection[str]) -> None:
        self.by_field: dict[str, list[NumberedTransforms]] = {}
        """The transforms of each view, for the fields that have any."""
        self._source = source
        self._names = names
        self._listed = listed
        self._classes = len(source.classes) if source.classes else None
        self.mixed_field: str | None = None
        self._class_counts: list[int] = []

    @property
    def changes_labels(self) -> bool:
        return bool(self._class_counts)

    def add(self, name: str, views: list[NumberedTransforms], plans: Sequence[Plan]) -> None:
        """Checks a field's late transforms and keeps those that act on that field."""
        field = self._source.fields.get(name)
        for view, transforms in enumerate(views):
            for _, transform in transforms:
                if isinstance(transform, Batchwise):
                    self._check_label_field(transform)
                    self._class_counts.append(transform.class_count(self._classes) or 0)
                    if not isinstance(transform, OneHot):
                        self._check_mixing(name, transform)
                        _check_can_blend(transform, plans[view])
                elif isinstance(transform, AlsoOnFloats) and isinstance(field, fields.AnyImage):
                    _check_channels(name, transform, plans[view].channels)
        is_mask = isinstance(field, fields.Mask)
        views = [[pair for pair in v if isinstance(pair[1], MaskDtype) == is_mask] for v in views]
        if any(views) and not isinstance(field, fields.Boxes):
            self.by_field[name] = views

    def _check_mixing(self, name: str, transform: Batchwise) -> None:
        kind = name_of(transform)
        if name in self._listed or isinstance(self._source.fields[name], fields.Annotation):
            raise LoaderError(f"{kind} cannot be used with views, masks or boxes.")
        if self.mixed_field not in (None, name):
            raise LoaderError(
                f"{kind} cannot be used with both {self.mixed_field!r} and {name!r}, since the "
                "labels would be mixed twice."
            )
        self.mixed_field = name

    def _check_label_field(self, transform: Batchwise) -> None:
        kind = name_of(transform)
        label = self._source.fields.get(LABEL)
        is_numbers = label in (fields.Int(), fields.Float()) or getattr(label, "is_fixed", False)
        if LABEL not in self._names or not is_numbers:
            raise LoaderError(f"{kind} needs the batch to have a numeric field called 'label'.")
        if label == fields.Int():
            if not transform.class_count(self._classes):
                raise LoaderError(
                    f"{self._source.path} has no class names, so {kind} needs num_classes."
                )
            return
        # Any other label is blended as it is, which would make nonsense of a class's number.
        shape = getattr(label, "shape", ())
        count = transform.class_count(None)
        is_whole_number = not shape and np.dtype(getattr(label, "dtype", float)).kind != "f"
        is_not_rows = isinstance(transform, OneHot) and shape in ((), (1,))
        has_other_length = bool(count) and shape[-1:] != (count,)
        if is_whole_number or is_not_rows or has_other_length:
            raise LoaderError(
                f"{kind} takes a class's number as fields.Int(), or else a row with a value per "
                f"class, but the label is {label!r}."
            )

    def check_labels(self, indices: np.ndarray) -> None:
        """Names a sample whose label is no class. On a GPU it would be a bare assertion."""
        if not self._class_counts or self._source.fields[LABEL] != fields.Int():
            return
        count = min(self._class_counts)
        labels = self._source.column(LABEL, indices)
        outside = np.flatnonzero((labels < 0) | (labels >= count))
        if outside.size:
            row = outside[0]
            problem = f"its label is {labels[row]}, and there are {count:,} classes"
            raise self._source.error(indices[row], problem)

    def apply(self, values: tuple[Any, ...], epoch_key: int, draws: np.ndarray) -> tuple[Any, ...]:
        """Transforms a batch, on whatever device its values are."""
        batch = dict(zip(self._names, values, strict=True))
        for name, views in self.by_field.items():
            for view, transforms in enumerate(views):
                for stream, transform in transforms:
                    if isinstance(transform, Batchwise):
                        rng = np.random.default_rng([epoch_key, int(draws[0]), stream])
                        batch[name], batch[LABEL] = transform.apply(
                            batch[name], batch[LABEL], self._classes, rng
                        )
                    elif isinstance(transform, MaskDtype):
                        if name in self._listed:
                            batch[name][view] = transform.apply(batch[name][view])
                        else:
                            batch[name] = transform.apply(batch[name])
                    else:
                        assert isinstance(transform, AlsoOnFloats)  # As checked_chain made sure.
                        images = batch[name][view] if name in self._listed else batch[name]
                        for part, own_draws in _stacks(images, draws):
                            transform.apply_in_place(part, epoch_key, stream, own_draws)
        return tuple(batch.values())


def _stacks(images: Any, draws: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    """A batch with its draw numbers or, if its images are a list, each as a batch of one."""
    if not isinstance(images, list):
        return [(images, draws)]
    return [(image[None], draws[row : row + 1]) for row, image in enumerate(images)]


def _check_can_blend(transform: Batchwise, plan: Plan) -> None:
    if isinstance(plan.field, fields.Raster) and not plan.output_dtype.is_floating_point:
        raise LoaderError(
            f"{name_of(transform)} needs a Raster as floats. Put Normalize before it."
        )


def _check_channels(name: str, transform: AlsoOnFloats, channels: int) -> None:
    if not transform.fits_channels(channels):
        raise LoaderError(f"{transform!r} does not fit the channels of {name!r}.")
