"""All that the workbench and the front ends may ask of a Loader or of a list of transforms.

This module is not public API. It alone reads the private attributes of a Loader and a Dataset.
"""

import itertools
from collections import ChainMap, deque
from typing import Any, NamedTuple

import numpy as np
import torch

from loaders.config import with_overrides
from loaders.dataset import Dataset
from loaders.devices.streams import check_device
from loaders.imaging import turbo
from loaders.loading.adapters.front_end import FrontEnd, WrapsLoader
from loaders.loading.batches.memory import MemoryPools
from loaders.loading.checkpoint import Progress
from loaders.loading.engine.read_speed import Reading, time_reads
from loaders.loading.kept_indexes import KeptIndexes
from loaders.loading.loader import Loader
from loaders.loading.order.epoch_order import EpochOrder
from loaders.native.compiling import compiling_s
from loaders.records.base import Reader, Stored
from loaders.settings import LoadSettings
from loaders.timeline import BatchTiming
from loaders.transforms.adapters.behaviour import image_size_of, observe
from loaders.transforms.adapters.to_torchvision import TorchvisionBaseline
from loaders.transforms.compiler.chains import every_transform, functions_by_label
from loaders.transforms.compiler.crop_box import crop_box
from loaders.transforms.compiler.program import plans_of
from loaders.transforms.compiler.saving import from_json, to_json
from loaders.transforms.compiler.sizing import cap_changes_crops, sizing_transforms
from loaders.transforms.compiler.validation import random_transforms, without_randomness
from loaders.transforms.function import Function

__all__ = [
    "Function",
    "KeptIndexes",
    "LoaderFacts",
    "MemoryPools",
    "Reading",
    "TorchvisionBaseline",
    "attach_front_end",
    "cap_changes_crops",
    "check_device",
    "compiling_s",
    "crop_box",
    "decoder_name",
    "describe",
    "every_transform",
    "first_batches",
    "first_samples",
    "from_json",
    "functions_by_label",
    "image_size_of",
    "observe",
    "plans_of",
    "random_transforms",
    "sizing_transforms",
    "source_of",
    "time_reads",
    "to_json",
    "transform_costs_s",
    "trial_loader",
    "unwrap_front_end",
    "without_randomness",
]

_TRIAL_OPEN_BLOCKS = 24


class LoaderFacts(NamedTuple):
    """What a Loader was made of, and what it has done so far."""

    reader: Reader
    settings: LoadSettings
    front_end: FrontEnd | None
    is_shuffled: bool
    """Whether the order, the weights or a sampler take samples out of their stored order."""
    progress: Progress
    timeline: deque[BatchTiming]
    """The timings of the latest batches, oldest first. It grows as batches are taken."""
    gpu: int | None
    """The index of the GPU that its batches go to, if that is settled."""


def describe(loader: Loader) -> LoaderFacts:
    """Gives the facts of a Loader."""
    return LoaderFacts(
        reader=loader._reader,
        settings=loader._settings,
        front_end=loader._front_end,
        is_shuffled=loader._sampling.is_random or loader._sampling.sampler is not None,
        progress=loader._progress,
        timeline=loader._timeline,
        gpu=loader._destination.gpu if loader._destination else None,
    )


def unwrap_front_end(loader: Any) -> Any:
    """Gives the Loader behind FFCV's or rocAL's API. Any other loader is given back as it is."""
    return loader.native_loader if isinstance(loader, WrapsLoader) else loader


def attach_front_end(loader: Loader, front_end: FrontEnd) -> Loader:
    """Makes the loader give its batches in a front end's form, and returns it."""
    loader._front_end = front_end
    loader._programs = loader._compile(loader._settings)
    return loader


def transform_costs_s(loader: Loader) -> dict[str, float]:
    """The mean time per sample of each transform that makes its own pass over the pixels."""
    return dict(ChainMap(*(program.step_costs_s() for program in loader._programs)))


def _first_order(loader: Loader) -> EpochOrder:
    with torch.random.fork_rng(devices=[]):  # A sampler may draw from torch's generator.
        return loader._sampling.of_epoch(0)


def first_batches(loader: Loader, samples: int) -> list[np.ndarray] | None:
    """The first batches of the loader's `batch_sampler`, if it has one, up to these samples."""
    if loader.batch_sampler is None:
        return None
    order = _first_order(loader)
    assert order.edges is not None
    edges = order.edges[: max(order.edges.searchsorted(samples, "right"), 2)]
    return [order.at(np.arange(*span)).indices for span in itertools.pairwise(edges)]


def first_samples(loader: Loader, count: int) -> np.ndarray:
    """The indices of the first `count` samples of this rank's first epoch.

    For the quasi-random order, which depends on reading neighbours, they are the lowest in use.
    """
    order = _first_order(loader)
    if loader._settings.order == "quasi_random":
        return np.unique(order.indices)[:count]  # type: ignore[arg-type]
    rank, world = loader._ranks.share_if_known() or (0, 1)
    return order.at(np.arange(rank, order.length, world)[:count]).indices


def trial_loader(
    reader: Reader,
    settings: LoadSettings,
    indexes: KeptIndexes | None = None,
    *,
    batch_sampler: Any = None,
    memory: MemoryPools | None = None,
    **overrides: Any,
) -> Loader:
    """Makes a Loader for a short timed run in this process alone.

    Its quasi-random order keeps few blocks open, so that reads soon reach their steady pace. It
    uses `memory` and `indexes` if they are given, and those must be of the reader's base. No epoch
    has a head start, whose work would be done before its clock starts, or its cache is made cold.
    """
    # A few samples may hold more than their share of the bad ones.
    settings = with_overrides(settings, overrides | {"head_start": False, "max_skipped_share": 1})
    loader = Loader(reader, **vars(settings), batch_sampler=batch_sampler, distributed=False)
    loader._kept_indexes = indexes or loader._kept_indexes
    loader._memory = memory or loader._memory
    sizes = loader._sampling.block_sizes
    if sizes and sizes.open_blocks > 2 * _TRIAL_OPEN_BLOCKS:
        held_bytes = sizes.held_bytes * 2 * _TRIAL_OPEN_BLOCKS // sizes.open_blocks
        loader._sampling.block_sizes = sizes._replace(
            open_blocks=_TRIAL_OPEN_BLOCKS, held_bytes=held_bytes
        )
    return loader


def source_of(dataset: Dataset) -> Stored:
    """The open data behind a Dataset, with all of its fields."""
    return dataset._source


def decoder_name() -> str:
    """What a new Loader would decode JPEGs with, as `Loader.decoder` words it."""
    return turbo.describe(turbo.find_library())
