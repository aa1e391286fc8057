"""Fetching a few items of a torch dataset, and telling which of their values is the label."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from loaders import LoaderError
from workbench.measuring.dataloaders.files import items_of
from workbench.measuring.dataloaders.transform import Call, fetch_watching, is_image, slots_of

_LABEL_KEYS = ("label", "labels", "target", "targets", "y", "cls", "class")
_MIN_PROBES = 8
_MAX_PROBES = 48
_PROBING_S = 1.0

Key = int | str
"""The place of a value in an item: its position in a tuple, or its key in a dict."""


class NotFoundError(LoaderError):
    """Something cannot be found in the user's DataLoader. The message is a part of a sentence."""


class Probe(NamedTuple):
    """One item of a dataset, and the calls of transforms that made it."""

    sample: int
    item: Any
    calls: list[Call]


def probe_items(dataset: Any, count: int = _MAX_PROBES) -> list[Probe]:
    """Fetches items at random, for about a second."""
    slots = slots_of(dataset)
    end_s = time.monotonic() + _PROBING_S
    probes: list[Probe] = []
    for index in np.random.default_rng(0).choice(len(dataset), min(count, len(dataset)), False):
        if len(probes) >= _MIN_PROBES and time.monotonic() > end_s:
            break
        with naming_the_item(dataset, int(index)):
            probes.append(Probe(int(index), *fetch_watching(dataset, int(index), slots)))
    return probes


@contextlib.contextmanager
def naming_the_item(dataset: Any, index: int) -> Iterator[None]:
    """Raises what the user's dataset raises as a LoaderError, which names any file of the item."""
    try:
        yield
    except NotFoundError:
        raise
    except Exception as error:
        message = f"Item {index} of the dataset raised {error!r}."
        if items := items_of(dataset, [index]):
            message += (
                f" Its file is {items[0].path}. If that is damaged, training would stop there too. "
                "`workbench verify FOLDER` names all such files."
            )
        raise LoaderError(message) from error


def values_of(item: Any) -> dict[Key, Any]:
    if isinstance(item, Mapping):
        return dict(item)
    return dict(enumerate(item if isinstance(item, tuple | list) else [item]))


def label_key(probes: list[Probe]) -> Key | None:
    """Finds the place of the label in an item, or gives None if there is only an image."""
    values = values_of(probes[0].item)
    others = [key for key, value in values.items() if not is_image(value)]
    if len(values) - len(others) > 1:
        raise NotFoundError("its items have a mask or a second image")
    if len(others) == len(values):
        raise NotFoundError("its items have no single image")
    named = [key for key in others if key in _LABEL_KEYS]
    numbers = [key for key in others if not isinstance(values[key], str)]
    not_indices = [
        key
        for key in numbers
        if not all(np.array_equal(values_of(probe.item)[key], probe.sample) for probe in probes)
    ]
    candidates = named or not_indices or numbers or others
    if len(candidates) > 1:
        raise NotFoundError(f"any of the values {candidates} of an item could be its label")
    return candidates[0] if candidates else None


def label_in(item: Any, key: Key) -> np.ndarray:
    """Gives an item's label as an array of numbers or of one text."""
    label = values_of(item)[key]
    if not isinstance(label, str | int | float | np.generic | np.ndarray | torch.Tensor):
        raise NotFoundError(f"its labels are of the type {type(label).__name__}")
    return np.asarray(label, object if isinstance(label, str) else None)


def check_labels_repeat(dataset: Any, probes: list[Probe], key: Key) -> None:
    """Raises unless the labels have one shape, and are the same when fetched again."""
    labels = [label_in(probe.item, key) for probe in probes]
    if len({label.shape for label in labels}) > 1:
        raise NotFoundError("its labels differ in shape")
    for probe, label in zip(probes, labels, strict=True):
        if not np.array_equal(label_in(dataset[probe.sample], key), label):
            raise NotFoundError("an item has another label each time that it is fetched")
