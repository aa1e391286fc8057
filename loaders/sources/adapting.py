"""The options that apply to every kind of source: classes, a shift of labels, and orientation."""

import copy
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, warn
from loaders.records.base import Reader, Source, Stored
from loaders.records.subset import Subset
from loaders.sources.catalogue import Catalogue
from loaders.sources.formats.python import ObjectSource
from loaders.sources.labels import Relabelling, in_order
from loaders.sources.options import SourceOptions


class Classes(NamedTuple):
    names: list[str] | None
    is_multi: bool = False

    @classmethod
    def of(cls, source: Source) -> "Classes":
        return cls(source.classes, isinstance(source.fields.get("label"), fields.Array))


def adapted(source: Source, options: SourceOptions, wanted: Classes | None, is_new: bool) -> Source:
    """`is_new` says that its labels were just found, and may need a notice."""
    what, has_labels = source.path or "The source", "label" in source.fields
    if wanted is None and source.classes and (is_new or options.class_order):
        wanted = Classes(in_order(source.classes, options.class_order, what))
    if wanted and not wanted.names and source.classes:
        raise LoaderError(f"The data given as classes has none, and {what} has named classes.")
    if options.label_offset and (source.classes or source.fields.get("label") != fields.Int()):
        raise LoaderError(
            f"label_offset is for labels that are plain whole numbers, and those of {what} are not."
        )
    if isinstance(source, Stored) and options.upright is not None:
        _check_followers_stay(source, options.upright)
    if (
        is_new
        and isinstance(source, Catalogue)
        and options.label_offset is None
        and not (wanted and wanted.names)
    ):
        _point_out_ones(source)

    changes = bool(wanted and wanted.names and (wanted.names != source.classes or wanted.is_multi))
    if not (changes or options.label_offset or options.upright is not None):
        return source
    result: Any = copy.copy(source)
    if isinstance(source, Reader) and not isinstance(source, Catalogue):
        result = Subset(source)
    result.fields = {
        name: dataclasses.replace(field, upright=options.upright)
        if isinstance(field, fields.Image) and options.upright is not None
        else field
        for name, field in source.fields.items()
    }
    relabel = None
    if wanted and wanted.names and changes:
        relabel, result.classes = (
            Relabelling(source.classes, wanted.names, wanted.is_multi, what),
            wanted.names,
        )
        if has_labels:
            is_multi = wanted.is_multi or Classes.of(source).is_multi
            result.fields["label"] = (
                fields.Array("float32", (len(wanted.names),)) if is_multi else fields.Int()
            )
    if has_labels and (relabel or options.label_offset):
        change = _LabelChange(options.label_offset or 0, relabel)
        if isinstance(source, Stored):
            result.values = result.values | {"label": change(source.labels())}
        else:
            assert isinstance(result, ObjectSource)
            result.change_labels = change
    return result  # type: ignore[no-any-return]


@dataclasses.dataclass
class _LabelChange:
    offset: int
    relabel: Relabelling | None

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        labels = labels + self.offset if self.offset else labels
        labels = self.relabel(labels) if self.relabel else labels
        return labels.astype(np.float32 if labels.ndim > 1 else np.int64)


def _check_followers_stay(source: Stored, upright: bool) -> None:
    for name, field in source.fields.items():
        image = source.fields[field.of] if isinstance(field, fields.Annotation) else None
        if isinstance(image, fields.Image) and image.upright != upright:
            raise LoaderError(
                f"{name!r} in {source.path} was stored for images with upright={image.upright}, "
                "and would not line up with them otherwise."
            )


def _point_out_ones(source: Catalogue) -> None:
    if source.classes is None and source.fields.get("label") == fields.Int():
        low, high = source.labels().min(), source.labels().max()
        if low == 1:
            warn(
                f"The labels of {source.path} run from 1 to {high}, and are kept so. "
                "label_offset=-1 makes them start at 0, and label_offset=0 ends this notice."
            )
