"""Timing the loaders to compare with: the user's own, and torch DataLoaders that we set up."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from loaders import Dataset, fields
from loaders.imaging import raster_reading
from loaders.introspection import TorchvisionBaseline
from loaders.sources import Reader, Source
from loaders.transforms import Transform
from workbench.measuring.data.survey import image_field, image_value, upright_image
from workbench.measuring.dataloaders.copying import changed_copy
from workbench.measuring.dataloaders.transform import as_given
from workbench.measuring.profiler.recorder import count_samples, exhaust
from workbench.measuring.system import page_cache
from workbench.measuring.trials.timing import touched_memory
from workbench.results.base import Cache
from workbench.results.present import Form
from workbench.results.study import Timing

_TURNS_PER_PASS = 5
"""Workers deliver in turn, a batch each. A pass has more turns than a queue prefetches."""
_MIN_BATCH_SIZE = 2
"""Sizes are kept even, since a collate function may mix the samples in pairs."""
_MIN_AS_IS_TURNS = 4


class PillowDataset(torch.utils.data.Dataset[Any]):
    """A source as a torch dataset, which decodes with Pillow and transforms with torchvision.

    A raster is read as the Loader reads it, and made floats, since torch does little with uint16.
    """

    def __init__(self, source: Source, transforms: Sequence[Transform]) -> None:
        self._source = source
        self._transform = TorchvisionBaseline(transforms)

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        _, field = image_field(self._source)
        if isinstance(field, fields.Raster):
            pixels = raster_reading.pixels_of(image_value(self._source, index), field)
            return self._transform(torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1))
        return self._transform(upright_image(self._source, index))


class RecordsDataset(torch.utils.data.Dataset[Any]):
    """Our records with the user's own transform, as the advice would have them write it."""

    def __init__(self, records: Reader, transform: Callable[..., Any], form: Form) -> None:
        self._records = Dataset(records)
        self._transform = transform
        self._form = form

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image, *rest = self._records[index]
        return as_given(self._transform, self._form, image), *rest


class DataLoaderTimer:
    """Times passes of a DataLoader over some of its dataset's indices, with workers that persist.

    Its batch shrinks so that a pass lasts about `pass_s`. `files` has a sample for each of the
    `indices`, and lets it put them in the `cache` state.
    """

    def __init__(
        self,
        loader: Any,
        indices: np.ndarray,
        files: Reader | None,
        cache: Cache,
        *,
        pass_s: float,
    ) -> None:
        self._indices = indices
        self._files = files
        self._cache = cache
        self._workers = max(loader.num_workers, 1)
        self._next_sample = 0
        self._batches: list[list[int]] = []
        """The copy's batch sampler. Each pass fills it anew."""
        forks = {"multiprocessing_context": "fork"} if sys.platform == "linux" else {}
        self._loader = changed_copy(
            loader, batch_sampler=self._batches, persistent_workers=True, **forks
        )
        if files is None:  # Reading the samples once is the only way to make them warm.
            self._indices = indices[: _TURNS_PER_PASS * self._workers * loader.batch_size]
        self._startup_s = 0.0
        self._batch_size = _MIN_BATCH_SIZE
        first, second = (self._time(turns=1) for _ in range(2))
        touched_memory.clear()  # After a fork, writing to a page copies it.
        if loader.num_workers:
            self._startup_s = max(first.seconds - second.seconds, 0)
        images = self._time(turns=2).images_per_s * pass_s
        if cache == "cold":  # A repeated sample would not be cold.
            images = min(images, len(indices))
        pairs = max(int(images / (_TURNS_PER_PASS * self._workers * 2)), 1)
        self._batch_size = min(2 * pairs, loader.batch_size)
        if files is None:
            self._indices = self._indices[: _TURNS_PER_PASS * self._workers * self._batch_size]
            self.run_pass()

    def run_pass(self) -> Timing:
        return self._time(_TURNS_PER_PASS)

    def _time(self, turns: int) -> Timing:
        count = turns * self._workers * self._batch_size
        places = (self._next_sample + np.arange(count)) % len(self._indices)
        self._next_sample += count
        self._batches[:] = self._indices[places].reshape(-1, self._batch_size).tolist()
        verified = bool(self._files and page_cache.prepare(self._files, places, self._cache))
        start_s = time.perf_counter()
        exhaust(self._loader)
        return Timing(
            images=count,
            seconds=time.perf_counter() - start_s,
            batch_size=self._batch_size,
            cache_verified=verified,
            startup_s=self._startup_s,
        )


class AsIsTimer:
    """Times a loader whose samples cannot be chosen. It runs on its own data, cached or not."""

    def __init__(self, loader: Any, workers: int, *, pass_s: float) -> None:
        self._loader = loader
        self._has_workers = workers > 0
        self._turn = max(workers, 1)
        self._pass_s = pass_s

    def run_pass(self) -> Timing:
        """Skips the first turn of batches, which is start-up, and times whole turns."""
        start_s = time.perf_counter()
        batches = self._epochs()
        exhaust(itertools.islice(batches, self._turn))
        started_s = time.perf_counter()
        touched_memory.clear()  # After a fork, writing to a page copies it.
        images = 0
        for number, batch in enumerate(batches, 1):
            images += count_samples(batch)
            seconds = time.perf_counter() - started_s
            turns, extra_batches = divmod(number, self._turn)
            if turns >= _MIN_AS_IS_TURNS and not extra_batches and seconds >= self._pass_s:
                break
        startup_s = max(started_s - start_s - seconds / turns, 0) if self._has_workers else 0
        return Timing(images=images, seconds=seconds, startup_s=startup_s)

    def _epochs(self) -> Iterator[Any]:
        while True:
            batches = iter(self._loader)
            yield next(batches)  # An empty loader raises here, where it would loop for ever.
            yield from batches
