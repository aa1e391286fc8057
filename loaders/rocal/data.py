"""Opening the data that a pipeline's reader names, with the fields and labels that rocAL gives."""

from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, warn
from loaders.records.subset import Subset
from loaders.rocal import readers, types
from loaders.sources import open_reader, open_source

_SOURCE_OPTIONS: dict[str, Any] = {"upright": False, "label_offset": 0, "class_order": "text"}


def open_data(settings: dict[str, Any]) -> Subset:
    """Opens the data of a graph's settings as the two fields "image" and "label"."""
    if "file_list" in settings:
        source = open_source(
            settings["file_list"], root=settings["path"], label_type="int", **_SOURCE_OPTIONS
        )
    else:
        key_options = readers.source_options(settings.get("key_map", {}))
        source = open_source(settings["path"], None, **_SOURCE_OPTIONS | key_options)
    data = Subset(open_reader(source))
    channels = 1 if settings["output_type"] == types.GRAY else 3
    data.fields = {"image": fields.Image(channels, upright=False), "label": fields.Int()}
    if "label" in source.fields and hasattr(source, "labels"):
        labels = source.labels()
    else:
        labels = np.zeros(len(data), np.int64)
    if num_classes := settings.get("num_classes"):
        may_count_from_1 = settings["reader"] == "tfrecord" and not source.classes
        labels = _one_hot_columns(labels, num_classes, may_count_from_1, str(source.path))
    data.values = {"label": labels}
    return data


def _one_hot_columns(
    labels: np.ndarray, num_classes: int, may_count_from_1: bool, path: str
) -> np.ndarray:
    """Gives the column of `fn.one_hot` for each label, and checks that all of them exist.

    rocAL takes every label as counted from 1, but only classic TFRecords count that way.
    """
    if may_count_from_1 and labels.min() >= 1:
        if labels.max() < num_classes:
            warn(
                f"The labels of {path} run from {labels.min()} to {labels.max()}, so one_hot takes "
                "them as counted from 1. If they count from 0, every class is in the wrong column: "
                "leave out one_hot."
            )
        labels = labels - 1
    if labels.min() < 0 or labels.max() >= num_classes:
        raise LoaderError(
            f"one_hot has num_classes={num_classes}, but the labels run from {labels.min()} to "
            f"{labels.max()}."
        )
    return labels
