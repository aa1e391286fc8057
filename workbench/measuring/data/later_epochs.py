"""Making a short trial as fast as the epochs after the first, of which a training run consists.

A Loader indexes each JPEG without restart markers when it first decodes it, until its budget is
spent. So a trial first indexes the share of its samples for which the whole dataset leaves room.
"""

import contextlib
import time
from typing import NamedTuple

import numpy as np

from loaders import Loader, LoaderError
from loaders import transforms as T
from loaders.fields import AnyImage
from loaders.introspection import KeptIndexes, trial_loader
from loaders.settings import LoadSettings
from loaders.sources import Reader, Subset
from workbench.measuring.data.selection import evenly_spaced

_PILOT_SAMPLES = 16
_BATCH_SIZE = 16


class Indexed(NamedTuple):
    indexes: KeptIndexes
    samples: int
    """How many of the first samples are as in a later epoch."""


def index_as_an_epoch_would(reader: Reader, settings: LoadSettings, seconds: float) -> Indexed:
    """Builds entry indexes for the reader's samples, in order, until time is up."""
    indexes = KeptIndexes(reader.base, settings.entry_index_bytes)
    in_use = [name for name in reader.blobs if name in (settings.fields or reader.fields)]
    images = [name for name in in_use if isinstance(reader.fields[name], AnyImage)]

    def indexer(samples: np.ndarray) -> Loader:
        one_pixel = {name: [T.CenterCrop(1)] for name in images}
        cheapest = LoadSettings(
            _BATCH_SIZE, one_pixel, images, batches_ahead=1, on_error=settings.on_error
        )
        return trial_loader(Subset(reader, samples), cheapest, indexes)

    if not images or reader.is_remote:  # There, requests set the pace, and each has a price.
        return Indexed(indexes, len(reader))
    with contextlib.suppress(LoaderError):  # The trial itself names a bad sample.
        pilot = evenly_spaced(len(reader), _PILOT_SAMPLES)
        list(indexer(pilot))
        if indexes.used_bytes:
            share = indexes.room_bytes / (indexes.used_bytes / len(pilot) * len(reader.base))
            chosen = np.flatnonzero(np.diff(np.ceil(np.arange(len(reader) + 1) * min(share, 1))))
            done = _samples_loaded_within(indexer(chosen), seconds)
            if share < 1:
                indexes.take_no_more()
            if done < len(chosen):
                return Indexed(indexes, int(chosen[done]))
    return Indexed(indexes, len(reader))


def _samples_loaded_within(loader: Loader, seconds: float) -> int:
    end_s = time.perf_counter() + seconds
    samples = 0
    for images, *_ in loader:
        samples += len(images)
        if time.perf_counter() > end_s:
            break
    return samples
