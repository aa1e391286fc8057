"""The Loader."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from loaders import config
from loaders.cores import default_workers, rank_and_world
from loaders.dataset import Dataset, chosen_fields
from loaders.devices import streams
from loaders.devices.destination import Destination
from loaders.errors import LoaderError, check_choice, checked_int, checked_positive, warn
from loaders.imaging import turbo
from loaders.loading import config_checks
from loaders.loading.adapters.front_end import FrontEnd
from loaders.loading.adapters.numpy import NumpyBatches, tf_dataset
from loaders.loading.batch import Batch, Recipe
from loaders.loading.checkpoint import EpochPosition, Progress
from loaders.loading.engine.threads import Engine
from loaders.loading.epoch import Epoch
from loaders.loading.memory import Memories
from loaders.loading.order.quasi_random import BlockSizes
from loaders.loading.order.rank_batches import RankBatches
from loaders.loading.order.ranks import Ranks, Share
from loaders.loading.order.sampling import Sampling
from loaders.loading.supply.base import Supply
from loaders.loading.supply.disk_cache import DiskCache
from loaders.loading.supply.read_ahead import ReadAhead
from loaders.settings import MAX_SEED, MAX_THREADS, LoadSettings, default_readers
from loaders.sources import open_reader
from loaders.storage.files import PathLike, as_path
from loaders.threads import ThreadPool
from loaders.timeline import KEPT_BATCHES, BatchTiming
from loaders.transforms.compiler.chains import Transforms
from loaders.transforms.compiler.explaining import explain_program
from loaders.transforms.compiler.plan import OutputLayout
from loaders.transforms.compiler.program import Program
from loaders.transforms.kernels.rng import SAMPLE_STREAM, epoch_key

_NOT_IN_CONFIGS = ("indices", "weights", "sampler", "distributed", "stage_to", "stage_bytes")
_OF_THIS_PROCESS = (
    *("_latest", "_library", "_destination", "_memory"),
    *("_program", "_timeline", "_starting"),
)


@dataclass
class _Sampler:
    set_epoch: Callable[[int], None]
    _count_samples: Callable[[], int]

    def __len__(self) -> int:
        return self._count_samples()


class Loader:
    """Batches from a record file, or any other data with random access. Each `iter()` is an epoch.

    A batch is a tuple with an entry per field, and is the caller's to keep. Images are a
    (batch, channels, height, width) tensor, uint8 unless normalised. Numbers and fixed-shape
    arrays are tensors too, and other fields are lists.

    Args:
        data: A path, a URL such as "s3://bucket/train", or a Dataset.
        batch_size: Samples per batch.
        transforms: A list for the image, or a dict of lists by field. It may hold steps from
            `loaders.transforms`, torchvision and albumentations, and functions of a (height, width,
            channels) uint8 array. A parameter `rng` gets a NumPy generator seeded for the sample.
        fields: The entries of the batch, by default the data's own. "source_name",
            "source_position" and "sample_index" may be among them.
        order: "sequential", "random", or "quasi_random" for data that is larger than memory.
        seed: With the epoch, it decides the order and every random transform.
        drop_last: Whether to leave out a last batch that is short.
        channels_last: False gives images that are contiguous in (batch, channels, height, width).
        num_workers: Threads that decode and transform, by default this rank's share of the usable
            cores. With 0 all work is done in the caller's thread.
        read_concurrency: Threads that read, by default as many as the workers and at least 8,
            or 32 for object storage.
        batches_ahead: How many batches are prepared while the caller uses one.
        device: Where the batch's tensors are: "cpu", "cuda", "cuda:1", "mps", or a torch.device.
            They are ready on the stream that is current when the batch is taken.
        decode: "gpu" decodes and resizes JPEGs on an NVIDIA GPU, for hosts that are short of cores.
        shuffle_bytes: The memory in which "quasi_random" mixes long runs of samples.
        os_cache: False drops what is read from the page cache.
        stage_to: A folder on a local disk, to keep a copy of each sample in once it is read.
        stage_bytes: The most to keep there. The default is 90% of the free space.
        indices: The samples to use, such as one fold. The default is all.
        weights: One per sample in use. Each epoch draws that many samples, with replacement.
        sampler: A torch Sampler, or any sized iterable of indices, in place of `order`.
        distributed: True gives each rank of torch.distributed its own share of every epoch.
            The process group must exist by the first `len()` or `iter()`.
    """

    batch_sampler = None
    """Lightning expects it beside `sampler`."""
    _check_cores: config_checks.CoresCheck | None = None

    def __init__(
        self,
        data: Any,
        batch_size: int = LoadSettings.batch_size,
        *,
        transforms: Transforms = (),
        fields: Sequence[str] | None = None,
        order: str = LoadSettings.order,
        seed: int = LoadSettings.seed,
        drop_last: bool = LoadSettings.drop_last,
        channels_last: bool = LoadSettings.channels_last,
        num_workers: int | None = None,
        read_concurrency: int | None = None,
        batches_ahead: int = LoadSettings.batches_ahead,
        device: Any = LoadSettings.device,
        decode: str = LoadSettings.decode,
        shuffle_bytes: int = LoadSettings.shuffle_bytes,
        os_cache: bool = LoadSettings.os_cache,
        stage_to: PathLike | None = None,
        stage_bytes: float | None = None,
        indices: Any = None,
        weights: Any = None,
        sampler: Any = None,
        distributed: bool | None = None,
    ) -> None:
        if fields is None and isinstance(data, Dataset):
            fields = list(data.fields)
        self._settings = LoadSettings(
            batch_size=batch_size,
            transforms=transforms,
            fields=fields,
            order=order,
            seed=seed,
            drop_last=drop_last,
            channels_last=channels_last,
            num_workers=num_workers,
            read_concurrency=read_concurrency,
            batches_ahead=batches_ahead,
            device=device,
            decode=decode,
            shuffle_bytes=shuffle_bytes,
            os_cache=os_cache,
        )
        self._stage_to = None if stage_to is None else as_path("stage_to", stage_to).absolute()
        self._stage_bytes = (
            None if stage_bytes is None else checked_positive("stage_bytes", stage_bytes)
        )
        self._reader = open_reader(data)
        self._names = chosen_fields(self._reader, self._settings.fields)
        self._sampling = Sampling(
            len(self._reader), order, self._settings.seed, indices, weights, sampler
        )
        if order == "quasi_random":
            self._sampling.run_sizes = BlockSizes.of(self._reader, self._settings.shuffle_bytes)
        self._ranks = Ranks(distributed, sampler)
        self._front: FrontEnd | None = None
        self._attach()
        self._progress = Progress()
        self._check_has_a_batch(self._ranks.look() or Share())

    def _check_has_a_batch(self, share: Share) -> None:
        drop_last = self._settings.drop_last
        if len(self._sampling) < (self.batch_size * share.world if drop_last else 1):
            ranks = f" on each of {share.world} ranks" if share.world > 1 else ""
            raise LoaderError(
                f"{self._reader.path} has {len(self._sampling)} samples in use, so with batch_size="
                f"{self.batch_size}{ranks} and drop_last={drop_last} there would be no batch."
            )

    def _attach(self) -> None:
        """Sets up all that belongs to this process, and so is not pickled."""
        settings, decodes = self._settings, self._settings.decode == "gpu"
        streams.check_device(settings.device, decodes)
        self._library = turbo.find_library()
        self._destination = None
        if not settings.device.startswith("cpu"):
            self._destination = Destination(settings.device, settings.channels_last, decodes)
        self._memory = Memories()
        self._starting = threading.RLock()  # Two threads that call iter() each get an epoch.
        self._program = self._compiled(settings)
        self._latest: Callable[[], Epoch | None] = lambda: None
        self._timeline: deque[BatchTiming] = deque(maxlen=KEPT_BATCHES)

    @classmethod
    def from_config(
        cls,
        path: PathLike,
        data: Any,
        *,
        split: str = "train",
        functions: Sequence[Callable[..., Any]] = (),
        **overrides: Any,
    ) -> Self:
        """A Loader with the settings of a `loader.toml`, for "train" or "val". Keywords override.

        A config holds only the names of Python functions. `functions` supplies them again.
        """
        check_choice("split", split, ("train", "val"))
        tuned = config.read_config(path)
        of_this_run = {name: overrides.pop(name) for name in _NOT_IN_CONFIGS if name in overrides}
        settings = config.with_overrides(tuned.train if split == "train" else tuned.val, overrides)
        transforms = config.with_functions(settings.transforms, functions)
        loader = cls(
            data, **vars(config.with_overrides(settings, {"transforms": transforms})), **of_this_run
        )
        if tuned.write:
            config_checks.point_out_other_storage(path, tuned.write, loader._reader)
        if split == "val" and "transforms" not in overrides:
            config_checks.point_out_random_validation(path, loader._program.chains, loader._reader)
        if tuned.cores and "num_workers" not in overrides:
            loader._check_cores = config_checks.CoresCheck(path, tuned.cores, tuned.ranks)
            if tuned.ranks == 1 or rank_and_world():  # Else the ranks may be yet to start.
                loader._check_cores()
        return loader

    @property
    def dataset(self) -> Dataset:
        return Dataset(self._reader, fields=self._names)

    @property
    def transforms(self) -> Transforms:
        """Setting it, such as to a larger crop, acts from the next `iter()`."""
        return self._settings.transforms

    @transforms.setter
    def transforms(self, transforms: Transforms) -> None:
        settings = config.with_overrides(self._settings, {"transforms": transforms})
        self._settings, self._program = settings, self._compiled(settings)

    def numpy(self) -> NumpyBatches:
        """The same epochs as NumPy arrays, with images as (batch, height, width, channels)."""
        return NumpyBatches(self)

    def tf_dataset(self) -> Any:
        """Those arrays as a `tf.data.Dataset`, for Keras. Each pass over it is an epoch."""
        return tf_dataset(self)

    def explain(self) -> str:
        """Which steps are fused with decoding, which are native, and which run in Python."""
        return "\n".join(explain_program(self._program))

    @property
    def batch_size(self) -> int:
        return self._settings.batch_size

    @property
    def num_workers(self) -> int:
        chosen = self._settings.num_workers
        return min(default_workers(), MAX_THREADS) if chosen is None else chosen

    @property
    def read_concurrency(self) -> int:
        return self._settings.read_concurrency or default_readers(
            self.num_workers, self._reader.is_remote
        )

    @property
    def decoder(self) -> str:
        """What decodes JPEGs: "libjpeg-turbo 2" or "libjpeg-turbo 3", or else "simplejpeg"."""
        return turbo.describe(self._library)

    @property
    def decoded_on(self) -> dict[str, int]:
        """For a loader with a device: how many images the "gpu" and the "cpu" have decoded."""
        uploader = self._destination and self._destination.uploader
        return dict(uploader.decoded_on) if uploader else {}

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next `iter()`. Later ones count on from there."""
        self._progress.set_epoch(checked_int("epoch", epoch, 0, MAX_SEED))

    @property
    def sampler(self) -> "_Sampler":
        """For code that calls `loader.sampler.set_epoch`, as Lightning does."""
        return _Sampler(self._set_epoch_now, self._own_samples)

    def _own_samples(self) -> int:
        rank, world = self._ranks.share()
        return len(range(rank, len(self._sampling), world))

    def _set_epoch_now(self, epoch: int) -> None:
        """On resuming, Lightning sets the epoch of an iterator that it has already made."""

        def begin() -> Epoch:
            self.set_epoch(epoch)
            return self._begin_epoch()

        self.set_epoch(epoch)
        if (latest := self._latest()) is not None:
            latest.move_to(epoch, begin)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was taken. It is the same on every rank."""
        return self._progress.save(self._identity) | {"selection": self._sampling.selection}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `iter()` go on from there, with any workers, batch size or ranks."""
        self._progress.load(state, self._identity)
        if state.get("selection", "") != self._sampling.selection:
            warn(
                "The state was saved with other indices or weights, so the resumed run draws "
                "other samples. If they come from a random split, give it a seed."
            )
        unseeded, sampler = self._program.unrepeatable(), self._sampling.sampler
        if not (sampler is None or hasattr(sampler, "set_epoch") or isinstance(sampler, Sequence)):
            unseeded.append(type(sampler).__name__)
        if unseeded:
            warn(
                "The resumed run will not be exact, since these do not follow the loader's seed: "
                f"{', '.join(unseeded)}."
            )

    def _identity(self, epoch: int) -> dict[str, Any]:
        settings, samples = self._settings, self._sampling.length_of(epoch)
        identity = {"seed": settings.seed, "order": settings.order, "samples": samples}
        return identity | (
            {"shuffle_bytes": settings.shuffle_bytes} if self._sampling.run_sizes else {}
        )

    def _steps(self, share: Share, length: int, start: int = 0) -> RankBatches:
        sharing = share.rank, share.world, self._sampling.is_random
        return RankBatches(length, start, self.batch_size, self._settings.drop_last, *sharing)

    def __len__(self) -> int:
        return len(self._steps(self._ranks.share(), len(self._sampling)))

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._begin_epoch()

    def _begin_epoch(self) -> Epoch:
        with self._starting:
            share = self._ranks.share()
            if share.world > 1:
                self._check_has_a_batch(share)
            if self._check_cores:
                self._check_cores()
            place = self._progress.begin_epoch(share.world)
            try:
                return self._epoch_from(place, share)
            except BaseException:  # Or a second try would skip this epoch, and any place in it.
                self._progress.close(place)
                raise

    def _epoch_from(self, place: EpochPosition, share: Share) -> Epoch:
        settings, workers = self._settings, self.num_workers
        uploader = self._destination.open() if self._destination else None
        self._memory.device = uploader.device if uploader else None
        order = self._sampling.of_epoch(place.epoch, place.shares)
        steps = self._steps(share, order.length, min(place.samples_used, order.length))
        self._reader.expect(
            is_sequential=order.indices is None and share.world == 1 and settings.os_cache
        )
        supply, runs = self._supply(order.indices, steps)
        key, decodes = (
            epoch_key(settings.seed, place.epoch, SAMPLE_STREAM),
            settings.decode == "gpu",
        )
        recipe = Recipe(
            self._reader,
            supply,
            self._names,
            self._program,
            self._memory,
            key,
            decodes,
            self._front,
        )

        ahead = settings.batches_ahead if workers else 0
        engine = Engine(
            ahead + 1, self.read_concurrency, workers, key, self._library, settings.os_cache
        )
        has_late_work = self._program.late or (self._front and self._front.prepare)
        blocks_host = decodes or (has_late_work and not uploader)
        progress = self._progress

        def on_stop() -> None:
            if len(steps):
                progress.close(place)
            if runs:
                runs.close()

        epoch = Epoch(
            place,
            steps,
            lambda number: Batch(recipe, *order.at(steps.places(number))),
            engine,
            ahead,
            self._memory,
            on_stop,
            uploader,
            ThreadPool(1, "loaders-finish") if blocks_host and workers else None,
            self._timeline,
        )
        self._latest = weakref.ref(epoch)
        return epoch

    def _supply(
        self, order: np.ndarray | None, steps: RankBatches
    ) -> tuple[Supply, ReadAhead | None]:
        reader, sizes, runs = self._reader, self._sampling.run_sizes, None
        blobs = [name for name in reader.blobs if name in self._names]
        stage = (
            DiskCache(reader, self._stage_to, self._stage_bytes)
            if self._stage_to and blobs
            else None
        )
        if reader.is_remote and self._sampling.is_ascending:
            sizes = BlockSizes.in_order(reader, self._settings.shuffle_bytes)
        if sizes and blobs and reader.container(np.zeros(1, np.int64)):
            order = np.arange(len(reader), dtype=np.uint32) if order is None else order
            wanted = order[steps.start + steps.rank :: steps.world]
            wanted = stage.lacking(blobs, wanted) if stage else wanted
            runs = ReadAhead(
                reader, blobs, wanted, sizes, self.read_concurrency, self._settings.os_cache
            )
        if stage:
            stage.behind = runs or reader
        return stage or runs or reader, runs

    def __repr__(self) -> str:
        settings = self._settings
        on_device = f", to {settings.device}, decode={settings.decode}" if self._destination else ""
        batches = "batches"
        if share := self._ranks.look():
            count = len(self._steps(share, len(self._sampling)))
            batches = f"{count:,} batch{'es' * (count != 1)}"
        workers = f"{self.num_workers} worker{'s' * (self.num_workers != 1)}"
        return (
            f"<Loader {self._reader.path.name}: {batches} of {self.batch_size}, "
            f"{workers}, {self.decoder}{on_device}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _OF_THIS_PROCESS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_ranks" not in state:  # The first release kept the share that it was made with.
            share = Share(state.pop("_rank"), state.pop("_world"))
            state["_ranks"] = Ranks(share.world > 1, None, share)
        vars(self).update(state)
        self._attach()

    def _with_front(self, front: FrontEnd | None) -> Self:
        self._front = front
        self._program = self._compiled(self._settings) if front else self._program
        return self

    def _compiled(self, settings: LoadSettings) -> Program:
        host_fields = self._front.host_fields if self._front else frozenset()
        layout = OutputLayout(settings.channels_last, bool(self._destination), host_fields)
        return Program(settings.transforms, self._reader, self._names, layout)
