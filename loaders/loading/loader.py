"""The Loader."""

import copy
import inspect
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from loaders import config
from loaders.cores import default_workers, rank_and_world
from loaders.dataset import Dataset, chosen_fields
from loaders.devices import streams
from loaders.devices.destination import Destination
from loaders.errors import LoaderError, check_choice, checked_int, checked_positive
from loaders.imaging import turbo
from loaders.loading import checkpoint, configured, pickling, programs
from loaders.loading.adapters import dataloader
from loaders.loading.adapters.front_end import FrontEnd
from loaders.loading.adapters.lightning import MovableIterator, SamplerStandIn
from loaders.loading.adapters.numpy import NumpyBatches
from loaders.loading.adapters.tensorflow import make_tf_dataset
from loaders.loading.batches.memory import MemoryPools
from loaders.loading.batches.skipping import SkipLog
from loaders.loading.engine.reuse import IdleEngines
from loaders.loading.epoch import Epoch
from loaders.loading.epoch_plan import EpochPlan
from loaders.loading.head_start import NextEpoch
from loaders.loading.kept_indexes import KeptIndexes
from loaders.loading.order.choosing import check_has_a_batch, choose_sampling
from loaders.loading.order.ranks import Ranks, Share, has_other_ranks
from loaders.settings import (
    MAX_SEED,
    MAX_THREADS,
    LoadSettings,
    default_batches_ahead,
    default_readers,
)
from loaders.sources import open_reader
from loaders.storage.files import PathLike, as_path
from loaders.timeline import KEPT_BATCHES, BatchTiming
from loaders.transforms.compiler.checking import Transforms
from loaders.transforms.compiler.program import Program


class Loader:
    """Batches from a record file, or any other data with random access. Each `iter()` is an epoch.

    A batch is a tuple with an entry per field, and is the caller's to keep. Images are a
    (batch, channels, height, width) tensor, uint8 unless normalised. Numbers and fixed-shape
    arrays are tensors too, and other fields are lists.

    Args:
        data: A path, a URL such as "s3://bucket/train", or a Dataset.
        batch_size: Samples per batch.
        shuffle: True means order="random".
        transforms: A list for the image, or a dict of lists by field. It may hold those of
            `loaders.transforms`, torchvision and albumentations, and functions of a (height, width,
            channels) uint8 array. A parameter `rng` gets a NumPy generator seeded for the sample.
            Any other field takes functions of one sample's value, whose results are stacked.
        fields: The entries of the batch, by default the data's own. "source_name",
            "source_position" and "sample_index" may be among them.
        order: "sequential", "random", or "quasi_random" for data that is larger than memory.
        seed: With the epoch, it decides the order and every random transform.
        drop_last: Whether to leave out a last batch that is short.
        channels_last: False gives images that are contiguous in (batch, channels, height, width).
        ragged: True gives images and masks as lists, in which each has its own size.
        buckets: The (height, width) pairs that a batch may have. Each image goes to the one nearest
            its aspect ratio, and is cropped to that shape and resized before its transforms.
        collate_fn: Makes the batch of a list of samples, as in a DataLoader. A sample is a tuple,
            in which an image is a (channels, height, width) tensor of any size.
        num_workers: Threads that decode and transform, by default this rank's share of the usable
            cores. With 0 all work is done in the caller's thread.
        read_concurrency: Threads that read, by default as many as the workers and at least 8,
            or 32 for object storage.
        batches_ahead: How many batches are prepared while the caller uses one. By default it is 3,
            and more with many workers.
        head_start: Whether the next epoch's first batches are prepared as this one ends. They never
            are if that would run a Python transform or a sampler of yours early.
        device: Where the batch's tensors are: "cpu", "cuda", "cuda:1", "mps", or a torch.device.
            They are ready on the stream that is current when the batch is taken.
        decode: "gpu" decodes and resizes JPEGs on an NVIDIA GPU, for hosts that are short of cores.
        shuffle_bytes: The memory in which "quasi_random" mixes blocks of neighbouring samples.
        os_cache: False drops what is read from the page cache.
        entry_index_bytes: The most memory for entry indexes. A JPEG without restart markers gets
            one, of up to 3% of its size, when it is first decoded. Later crops of it are faster.
        on_error: "skip" leaves a bad sample out of its batch, and names it in `skipped`. An outage
            of the storage is still an error.
        max_skipped_share: It is also an error if more of an epoch's samples than this are bad.
        stage_to: A folder on a local disk, to keep a copy of each sample in once it is read.
        stage_bytes: The most to keep there. The default is 90% of the free space.
        indices: The samples to use, such as one fold. The default is all.
        weights: One per sample in use. Each epoch draws that many samples, with replacement.
        sampler: A torch Sampler, or any sized iterable of indices, in place of `order`.
        batch_sampler: A sized iterable of lists of indices, in place of `batch_size` and `order`.
        distributed: True gives each rank of torch.distributed its own share of every epoch.
            The process group must exist by the first `len()` or `iter()`.
        others: Any other keyword of a DataLoader gets an error that says what to use in its place.
    """

    batch_sampler: Any = None
    """The one that was given, if any. Lightning expects it beside `sampler`."""
    _check_cores: configured.CoresCheck | None = None

    def __init__(
        self,
        data: Any,
        batch_size: int = LoadSettings.batch_size,
        shuffle: bool | None = None,
        *,
        transforms: Transforms = (),
        fields: Sequence[str] | None = None,
        order: str = LoadSettings.order,
        seed: int = LoadSettings.seed,
        drop_last: bool = LoadSettings.drop_last,
        channels_last: bool = LoadSettings.channels_last,
        ragged: bool = LoadSettings.ragged,
        buckets: Sequence[Sequence[int]] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int | None = None,
        read_concurrency: int | None = None,
        batches_ahead: int | None = None,
        head_start: bool = LoadSettings.head_start,
        device: Any = LoadSettings.device,
        decode: str = LoadSettings.decode,
        shuffle_bytes: int = LoadSettings.shuffle_bytes,
        os_cache: bool = LoadSettings.os_cache,
        entry_index_bytes: int = LoadSettings.entry_index_bytes,
        on_error: str = LoadSettings.on_error,
        max_skipped_share: float = LoadSettings.max_skipped_share,
        stage_to: PathLike | None = None,
        stage_bytes: float | None = None,
        indices: Any = None,
        weights: Any = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        distributed: bool | None = None,
        **others: Any,
    ) -> None:
        if others:
            dataloader.refuse_other_keywords(others, inspect.signature(Loader).parameters)
        if fields is None and isinstance(data, Dataset):
            fields = list(data.fields)
        self._settings = LoadSettings(
            batch_size=batch_size,
            transforms=transforms,
            fields=fields,
            order=dataloader.order_with_shuffle(order, shuffle),
            seed=seed,
            drop_last=drop_last,
            channels_last=channels_last,
            ragged=ragged,
            buckets=buckets,  # type: ignore[arg-type]
            collate_fn=collate_fn,
            num_workers=num_workers,
            read_concurrency=read_concurrency,
            batches_ahead=batches_ahead,
            head_start=head_start,
            device=device,
            decode=decode,
            shuffle_bytes=shuffle_bytes,
            os_cache=os_cache,
            entry_index_bytes=entry_index_bytes,
            on_error=on_error,
            max_skipped_share=max_skipped_share,
        )
        self._stage_to = None if stage_to is None else as_path("stage_to", stage_to).absolute()
        self._stage_bytes = (
            None if stage_bytes is None else checked_positive("stage_bytes", stage_bytes)
        )
        self._reader = open_reader(data)
        self._field_names = chosen_fields(self._reader, self._settings.fields)
        self._sampling = choose_sampling(
            self._reader,
            self._settings,
            self._field_names,
            indices=indices,
            weights=weights,
            sampler=sampler,
            batch_sampler=batch_sampler,
        )
        self.batch_sampler = batch_sampler
        self._ranks = Ranks(distributed, self._sampling.source_of_chance)
        self._progress = checkpoint.Progress()
        self._skipped = SkipLog()
        self._front_end: FrontEnd | None = None
        self._set_up_process()
        self._check_has_a_batch(self._ranks.share_if_known() or Share())

    def _set_up_process(self) -> None:
        """Makes all that belongs to this process, and so is not pickled."""
        settings = self._settings
        decodes_on_gpu = settings.decode == "gpu"
        streams.check_device(settings.device, decodes_on_gpu)
        self._turbojpeg = turbo.find_library()
        self._kept_indexes = KeptIndexes(self._reader.base, settings.entry_index_bytes)
        self._destination = None
        if not settings.device.startswith("cpu"):
            self._destination = Destination(settings.device, settings.channels_last, decodes_on_gpu)
        self._programs = self._compile(settings)
        self._memory = MemoryPools()
        self._idle_engines = IdleEngines()
        self._next_epoch = NextEpoch()
        self._timeline: deque[BatchTiming] = deque(maxlen=KEPT_BATCHES)
        self._start_lock = threading.RLock()  # Two threads that call iter() each get an epoch.
        self._latest_iterator: Callable[[], MovableIterator | None] = lambda: None

    def _compile(self, settings: LoadSettings) -> tuple[Program, ...]:
        return programs.compile_programs(settings, self._reader, self._field_names, self._front_end)

    @property
    def _program(self) -> Program:
        return self._programs[0]

    def _check_has_a_batch(self, share: Share) -> None:
        check_has_a_batch(self._sampling, self._settings, share, self._reader)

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
        loader = cls(data, **configured.keywords(getattr(tuned, split), overrides, functions))
        if tuned.write:
            configured.warn_if_stored_otherwise(path, tuned.write, loader._reader)
        if split == "val" and "transforms" not in overrides:
            configured.warn_if_validation_is_random(path, loader._program.chains, loader._reader)
        if tuned.cores and "num_workers" not in overrides:
            loader._check_cores = configured.CoresCheck(path, tuned.cores, tuned.ranks)
            if tuned.ranks == 1 or rank_and_world():  # Else the ranks may be yet to start.
                loader._check_cores()
        return loader

    def __len__(self) -> int:
        return self._sampling.count_batches(self._settings, self._ranks.share())

    def __iter__(self) -> Iterator[Any]:
        iterator = MovableIterator(self._start_epoch())
        self._latest_iterator = weakref.ref(iterator)
        return iterator

    def _start_epoch(self) -> Epoch:
        with self._start_lock:
            share = self._ranks.share()
            if share.world > 1:
                self._check_has_a_batch(share)
            if self._check_cores:
                self._check_cores()
            uploader = self._destination.open() if self._destination else None
            self._memory.device = uploader.device if uploader else None
            plan = EpochPlan(
                settings=self._settings,
                reader=self._reader,
                field_names=self._field_names,
                sampling=self._sampling,
                share=share,
                has_other_ranks=share.world > 1 or has_other_ranks(),
                programs=self._programs,
                front_end=self._front_end,
                num_workers=self.num_workers,
                read_concurrency=self.read_concurrency,
                batches_ahead=self.batches_ahead if self.num_workers else 0,
                idle_engines=self._idle_engines,
                turbojpeg=self._turbojpeg,
                kept_indexes=self._kept_indexes,
                uploader=uploader,
                memory=self._memory,
                stage_to=self._stage_to,
                stage_bytes=self._stage_bytes,
            )
            return Epoch(
                plan,
                self._progress,
                timeline=self._timeline,
                skipped=self._skipped,
                next_epoch=self._next_epoch,
            )

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next `iter()`. Later ones count on from there."""
        self._progress.set_epoch(checked_int("epoch", epoch, 0, MAX_SEED))
        self._next_epoch.discard(unless_epoch=epoch)

    def state_dict(self) -> dict[str, Any]:
        """Gives the position after the last batch that was taken. It is the same on every rank."""
        return checkpoint.save_state(self._progress, self._settings, self._sampling)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `iter()` go on from a state, with any workers, batch size or ranks."""
        checkpoint.load_state(state, self._progress, self._settings, self._sampling)
        unrepeatable = [*self._program.unrepeatable(), *self._sampling.unrepeatable()]
        checkpoint.warn_if_not_repeatable(unrepeatable)

    @property
    def sampler(self) -> SamplerStandIn:
        """A stand-in for a DataLoader's sampler, for code that calls `loader.sampler.set_epoch`."""
        return SamplerStandIn(self._set_epoch_of_iterator_too, self._count_own_samples)

    def _set_epoch_of_iterator_too(self, epoch: int) -> None:
        self.set_epoch(epoch)
        iterator = self._latest_iterator()
        if iterator is not None:
            iterator.move_to(epoch, self._start_epoch)

    def _count_own_samples(self) -> int:
        rank, world = self._ranks.share()
        samples = self._sampling.source_of_chance
        return len(range(rank, len(self._sampling if samples is None else samples), world))

    @property
    def skipped(self) -> list[tuple[str, str]]:
        """The name of each sample that this rank has left out so far, and the reason."""
        return list(self._skipped.by_index.values())

    @property
    def dataset(self) -> Dataset:
        """The loader's data, with the fields of its batches."""
        return Dataset(self._reader, fields=self._field_names)

    @property
    def transforms(self) -> Transforms:
        """The transforms. New ones, such as a larger crop, take effect at the next `iter()`."""
        return self._settings.transforms

    @transforms.setter
    def transforms(self, transforms: Transforms) -> None:
        settings = config.with_overrides(self._settings, {"transforms": transforms})
        self._programs = self._compile(settings)  # First, so that an error changes nothing.
        self._settings = settings
        self._next_epoch.discard()

    def explain(self) -> str:
        """Says which transforms are fused with decoding, which are native, and which are Python."""
        return "\n".join(programs.explain(self._program, self._settings))

    def numpy(self) -> NumpyBatches:
        """Gives the epochs as NumPy arrays, with images as (batch, height, width, channels)."""
        if self._destination:
            raise LoaderError(
                "Batches for NumPy or TensorFlow must stay on the CPU. Leave device unset."
            )
        if self._settings.collate_fn:
            raise LoaderError("A collate_fn decides what a batch is, so let that make the arrays.")
        return NumpyBatches(self, self._settings.ragged)

    def tf_dataset(self) -> Any:
        """Gives those arrays as a `tf.data.Dataset`, for Keras. Each pass over it is an epoch."""
        if self._progress.starts_part_way:
            raise LoaderError(
                "Every pass over a tf.data.Dataset has the same length, so it cannot resume within "
                "an epoch. Finish this one with numpy(), or call set_epoch with the next."
            )
        batches = self.numpy()
        twin: Loader = copy.copy(self)
        twin._progress = copy.deepcopy(self._progress)  # So that its example costs us no epoch.
        return make_tf_dataset(batches, twin.numpy(), self.dataset.fields, self._settings)

    @property
    def batch_size(self) -> int | None:
        """The samples in a batch, on each rank. It is None with a `batch_sampler`."""
        return self._settings.batch_size if self.batch_sampler is None else None

    @property
    def num_workers(self) -> int:
        """The threads that decode and transform, as given or by default."""
        chosen = self._settings.num_workers
        return min(default_workers(), MAX_THREADS) if chosen is None else chosen

    @property
    def read_concurrency(self) -> int:
        """The threads that read, as given or by default."""
        chosen = self._settings.read_concurrency
        return chosen or default_readers(self.num_workers, self._reader.is_remote)

    @property
    def batches_ahead(self) -> int:
        """The batches that are prepared while the caller uses one, as given or by default."""
        chosen = self._settings.batches_ahead
        return chosen or default_batches_ahead(self.num_workers, self._settings.batch_size)

    @property
    def decoder(self) -> str:
        """The library for progressive and rarer JPEGs. The loader decodes baseline ones itself.

        It is "libjpeg-turbo 2" or "libjpeg-turbo 3", or else "simplejpeg".
        """
        return turbo.describe(self._turbojpeg)

    @property
    def decoded_on(self) -> dict[str, int]:
        """How many images the "gpu" and the "cpu" have decoded. It is empty without a device."""
        uploader = self._destination and self._destination.uploader
        return dict(uploader.decoded_on) if uploader else {}

    def __repr__(self) -> str:
        batches = "batches"
        if share := self._ranks.share_if_known():
            count = self._sampling.count_batches(self._settings, share)
            batches = "1 batch" if count == 1 else f"{count:,} batches"
        workers = "1 worker" if self.num_workers == 1 else f"{self.num_workers} workers"
        parts = [f"{batches} of {self.batch_size or 'a batch_sampler'}", workers, self.decoder]
        if self._destination:
            parts += [f"to {self._settings.device}", f"decode={self._settings.decode}"]
        return f"<Loader {self._reader.path.name}: {', '.join(parts)}>"

    def __getstate__(self) -> dict[str, Any]:
        return pickling.to_pickle(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(pickling.from_pickle(state))
        self._set_up_process()
