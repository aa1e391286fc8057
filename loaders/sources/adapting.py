"""Applying the options that every format takes, which are about its labels and its images."""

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
from loaders.sources.labels import Relabelling, ordered_classes
from loaders.sources.options import SourceOptions
from loaders.sources.pixels import changed_images


class Classes(NamedTuple):
    """The classes that labels count in."""

    names: list[str] | None
    is_multi: bool = False
    """Whether a label is a multi-hot row, and not a single class."""

    @classmethod
    def of(cls, source: Source) -> "Classes":
        return cls(source.classes, isinstance(source.fields.get("label"), fields.Array))


def apply_common_options(
    source: Source, options: SourceOptions, classes: Classes | None, has_new_labels: bool
) -> Source:
    """Returns a changed copy of the source, or the source itself if nothing changes.

    Args:
        classes: The classes that its labels must count in, or None to keep its own.
        has_new_labels: Whether its labels were found just now, and may need a notice.
    """
    if classes is None and source.classes and (has_new_labels or options.class_order):
        names = ordered_classes(source.classes, options.class_order, _name_of(source))
        classes = Classes(names)
    _check_options_fit(source, options, classes)
    if classes and not classes.names:
        classes = None
    if has_new_labels and options.label_offset is None and classes is None:
        _warn_if_labels_start_at_one(source)
    if classes and classes.names == source.classes and not classes.is_multi:
        classes = None
    images = changed_images(source, options, is_new=has_new_labels)
    if classes is None and not options.label_offset and not images:
        return source

    result = _changeable_copy(source)
    result.fields |= images
    if classes or options.label_offset:
        _change_labels(result, source, classes, options.label_offset or 0)
    return result


def _name_of(source: Source) -> object:
    return source.path or "The source"


def _check_options_fit(source: Source, options: SourceOptions, classes: Classes | None) -> None:
    name = _name_of(source)
    if classes and not classes.names and source.classes:
        raise LoaderError(f"The data given as classes has none, and {name} has named classes.")
    if options.label_offset and not _has_bare_integer_labels(source):
        raise LoaderError(
            f"label_offset is for labels that are plain whole numbers, and those of {name} are not."
        )
    if isinstance(source, Stored) and options.upright is not None:
        _check_annotations_line_up(source, options.upright)


def _has_bare_integer_labels(source: Source) -> bool:
    return not source.classes and source.fields.get("label") == fields.Int()


def _check_annotations_line_up(source: Stored, upright: bool) -> None:
    for name, field in source.fields.items():
        image = source.fields[field.of] if isinstance(field, fields.Annotation) else None
        if isinstance(image, fields.AnyImage) and image.upright != upright:
            raise LoaderError(
                f"{name!r} in {source.path} was stored for images with upright={image.upright}, "
                "and would not line up with them otherwise."
            )


def _warn_if_labels_start_at_one(source: Source) -> None:
    if isinstance(source, Stored) and _has_bare_integer_labels(source):
        labels = source.labels()
        if labels.min() == 1:
            warn(
                f"The labels of {source.path} run from 1 to {labels.max()}, and are not shifted. "
                "label_offset=-1 makes them start at 0, and label_offset=0 ends this notice."
            )


def _changeable_copy(source: Source) -> Source:
    """Makes a source of the same samples, whose fields, classes and labels can be replaced."""
    result: Source
    if isinstance(source, Reader) and not isinstance(source, Catalogue):
        result = Subset(source)  # Its labels are in its files, and a Subset can override them.
    else:
        result = copy.copy(source)
    result.fields = dict(source.fields)
    return result


def _change_labels(result: Any, source: Source, classes: Classes | None, offset: int) -> None:
    """Gives `result`, which is a copy of `source`, other classes or shifted labels."""
    relabel = None
    if classes and classes.names:
        relabel = Relabelling(source.classes, classes.names, classes.is_multi, _name_of(source))
        result.classes = classes.names
    if "label" not in source.fields:
        return
    if classes and classes.names:
        is_multi = classes.is_multi or Classes.of(source).is_multi
        multi_hot = fields.Array("float32", (len(classes.names),))
        result.fields["label"] = multi_hot if is_multi else fields.Int()
    change = _LabelChange(offset, relabel)
    if isinstance(source, Stored):
        result.values = result.values | {"label": change(source.labels())}
    else:
        assert isinstance(result, ObjectSource)
        result.change_labels = change


@dataclasses.dataclass
class _LabelChange:
    """A function that shifts labels and then relabels them. It is a class so that it pickles."""

    offset: int
    relabel: Relabelling | None

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        if self.offset:
            labels = labels + self.offset
        if self.relabel:
            labels = self.relabel(labels)
        return labels.astype(np.float32 if labels.ndim > 1 else np.int64)
