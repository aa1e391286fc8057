"""Telling how a Loader's batches would differ from those of the user's DataLoader."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

import loaders
from loaders.sources import Source
from workbench.measuring.data.survey import upright_image
from workbench.measuring.dataloaders import transform
from workbench.measuring.dataloaders.items import Probe, values_of
from workbench.measuring.dataloaders.samples import is_readable


def differences_from_loader(
    probes: list[Probe], source: Source, transforms: Any, is_found: bool
) -> list[str]:
    """Says how an item of the user's differs from what a Loader would make of the same sample."""
    probe = next((probe for probe in probes if is_readable(source, probe)), probes[0])
    item = probe.item
    values = list(values_of(item).values())
    differences = []
    entries = ", ".join(source.fields)
    if isinstance(item, Mapping) or len(values) != len(source.fields):
        theirs = f"dicts of {list(item)}" if isinstance(item, Mapping) else f"{len(values)} values"
        differences.append(f"Your items are {theirs}. A Loader's batch is a tuple: {entries}.")
    image = next(filter(transform.is_image, values), None)
    if not isinstance(image, np.ndarray | torch.Tensor):
        return differences
    if is_found and any(map(_changes_result, probes)):
        differences.append(
            "Your dataset changes each image after its transform. A Loader does not, so add that "
            "step to the transforms."
        )
    original = upright_image(source, probe.sample)
    ours = loaders.transform(original, transforms, channels=len(original.getbands()))
    if isinstance(ours, torch.Tensor) and _layout_of(ours) != _layout_of(image):
        differences.append(
            f"Your images are {_layout_of(image)}. A Loader's are {_layout_of(ours)}."
        )
    return differences


def _changes_result(probe: Probe) -> bool:
    """Whether an item's image is not its transform's result, but for its type and its layout."""
    if not probe.calls:
        return False
    result = probe.calls[0].result
    result = result["image"] if isinstance(result, Mapping) else result
    if not transform.is_image(result):
        return False
    before = np.atleast_3d(np.asarray(result))
    after = np.asarray(next(filter(transform.is_image, values_of(probe.item).values())))
    layouts = (before, before.transpose(2, 0, 1))
    return not any(np.array_equal(layout.squeeze(), after.squeeze()) for layout in layouts)


def _layout_of(image: Any) -> str:
    return f"{str(image.dtype).removeprefix('torch.')} of shape {tuple(image.shape)}"
