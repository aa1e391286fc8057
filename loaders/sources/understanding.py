"""Saying what was understood of a dataset, and what more could be read."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import Any

from loaders.errors import warn
from loaders.records.base import Source
from loaders.sources.catalogue import Catalogue
from loaders.sources.listing import HIDDEN
from loaders.sources.mask_signs import warn_of_masks_among
from loaders.sources.options import SourceOptions

FOLDER_NAMES = "the names of the folders"
"""Where the labels of a tree of images come from."""
_MAX_ENDINGS_SHOWN = 8
_MAX_LISTED_VALUES = 20
_UNREADABLE_IMAGES = {
    *(".dcm", ".dicom", ".nii", ".svs", ".exr", ".hdr", ".fits", ".jxl", ".jp2", ".psd", ".svg"),
    *(".tga", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
}
"""The endings of pictures that are not listed as images. Leaving them out loses samples."""


def count_endings(names: Iterable[str]) -> Counter[str]:
    return Counter(os.path.splitext(name)[1].lower() or "no ending" for name in names)


def state(source: Source, labels: str | None = None, unused: Iterable[str] = ()) -> None:
    """Notes where a source's labels came from, and more files that gave nothing."""
    counts = Counter(source.layout.unused) + count_endings(unused)
    layout = source.layout._replace(unused=dict(counts.most_common()))
    source.layout = layout._replace(labels=labels) if labels is not None else layout


def understood(source: Source) -> list[str]:
    """Says in sentences what the layout is, where the labels came from, and what was left."""
    layout = source.layout
    sentences = [f"It is read as {layout.name}."] if layout.name else []
    if layout.labels:
        sentences.append(f"The labels come from {layout.labels}.")
    elif isinstance(source, Catalogue) and not _has_labels(source):
        sentences.append("It has no labels.")
    counts = Counter(layout.unused).most_common()
    passed = [f"{count:,} with {ending}" for ending, count in counts[:_MAX_ENDINGS_SHOWN]]
    if others := sum(count for _, count in counts[_MAX_ENDINGS_SHOWN:]):
        passed.append(f"{others:,} with other endings")
    if hidden := source.ignored.get(HIDDEN):
        passed.append(f"{hidden:,} {HIDDEN}")
    if passed:
        sentences.append(f"Files passed over: {', '.join(passed)}.")
    return [*sentences, layout.offer] if layout.offer else sentences


def give_notices(source: Catalogue, data: Any, options: SourceOptions, has_classes: bool) -> None:
    """Warns of what a newly opened source leaves out, and words its offer with the exact call.

    `has_classes` says whether the user, or the training split, has said what the classes are.
    """
    is_settled = options.label is False or options.extra is not None
    if offer := source.offer:
        text = f"{offer.what}. To read that too, use {call_text(data, options, offer.keywords)}."
        source.layout = source.layout._replace(offer=text)
        if offer.is_notice and not is_settled:
            warn(f"{source.path} is not read in full. {text}")
    elif has_classes and not is_settled and not _has_labels(source):
        warn(
            f"No labels were found for {source.path}, so its samples have no class. If a file "
            "lists them, use loaders.Table(that_file, root=the_images). label=False ends this "
            "notice."
        )
    if (
        source.layout.labels in ("", FOLDER_NAMES)
        and options.extra is None
        and not source.companions
    ):
        warn_of_masks_among(source)
    if not has_classes and source.layout.labels == FOLDER_NAMES:
        if source.wrapper:
            warn(
                f"{source.path} holds only the folder {source.wrapper}, so the classes are folders "
                "inside that. Giving the path that has them ends this notice. If it is the one "
                f"class, set classes=[{source.wrapper!r}]."
            )
        _warn_of_one_class(source)
    if lost := {e: n for e, n in source.layout.unused.items() if e in _UNREADABLE_IMAGES}:
        counts = ", ".join(f"{count:,} {ending}" for ending, count in lost.items())
        warn(
            f"{source.path} has pictures of a kind that cannot be read, which are left out: "
            f"{counts}. Convert them, or give loaders.write a dataset that decodes them."
        )


def call_text(data: Any, options: SourceOptions, more: dict[str, Any]) -> str:
    """Writes the call that opens the data with more options."""
    keywords = {name: _as_code(name, value) for name, value in (options.given() | more).items()}
    listed = [_as_code("data", data), *(f"{name}={code}" for name, code in keywords.items())]
    return f"loaders.Dataset({', '.join(listed)})"


def _as_code(name: str, value: Any) -> str:
    """A value's repr. The option's own name stands for a value that is too long to repeat."""
    if isinstance(value, str | os.PathLike):
        return repr(os.fspath(value))
    is_short_list = isinstance(value, list) and len(value) <= _MAX_LISTED_VALUES
    return repr(value) if is_short_list or isinstance(value, int) else name


def _has_labels(source: Catalogue) -> bool:
    return "label" in source.fields or bool(source.companions)


def _warn_of_one_class(source: Catalogue) -> None:
    if source.classes and len(source.classes) == 1:
        warn(
            f"{source.path} has only one class, {source.classes[0]!r}, so every label is 0. "
            f"label=False takes no label, and classes={source.classes!r} ends this notice."
        )
