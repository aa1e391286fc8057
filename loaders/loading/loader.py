"""The Loader."""

import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from loaders import config
from loaders.cores import default_workers
from loaders.dataset import Dataset, chosen_fields
from loaders.devices import streams
from loaders.devices.ring import PinnedRing
from loaders.devices.transfer import Uploader
from loaders.errors import LoaderError, LoaderWarning, check_choice, checked_int
from loaders.fields import Image
from loaders.imaging import turbo
from loaders.loading.batch import Batch, Memory
from loaders.loading.engine import Engine
from loaders.loading.epoch import Epoch
from loaders.loading.memory import BatchMemory
from loaders.loading.order import Sampling
from loaders.loading.progress import Progress
from loaders.loading.sharding import Steps, rank_and_world
from loaders.settings import MAX_SEED, MAX_THREADS, LoadSettings, default_readers
from loaders.sources import open_reader
from loaders.storage.files import PathLike
from loaders.timeline import KEPT_BATCHES, BatchTiming
from loaders.transforms.draws import SAMPLE_STREAM, epoch_key
from loaders.transforms.plan import Plan
from loaders.transforms.steps import Function, Transforms

_NOT_IN_CONFIGS = ("indices", "weights", "sampler", "distributed")


class Loader:
    """Batches from a record file or an image folder. Each `iter()` is an epoch.

    A batch is a tuple with an entry per field, and is the caller's to keep. Images are a
    (batch, channels, height, width) tensor, uint8 unless normalised. Numbers and fixed-shape
    arrays are tensors too, and other fields are lists.

    Args:
        data: A path, or a Dataset.
        batch_size: Samples per batch.
        transforms: A list from `loaders.transforms` for the image, or a dict of lists by field.
            It may also hold functions from one (height, width, channels) uint8 array to another.
            One with a parameter `rng` gets a NumPy generator that is seeded for the sample.
        fields: The entries of the batch, by default the data's own. "source_name",
            "source_position" and "sample_index" may be among them.
        order: "sequential" or "random".
        seed: With the epoch, it decides the order and every random transform.
        drop_last: Whether to leave out a last batch that is short.
        channels_last: False gives images that are contiguous in (batch, channels, height, width).
        num_workers: Threads that decode and transform, by default this rank's share of the usable
            cores. With 0 all work is done in the caller's thread.
        read_concurrency: Threads that read, by default as many as the workers and at least 8.
        batches_ahead: How many batches are prepared while the caller uses one.
        device: Where the batch's tensors are: "cpu", "cuda", "cuda:1", "mps", or a torch.device.
            They are ready on the stream that is current when the batch is taken.
        decode: "gpu" decodes and resizes JPEGs on an NVIDIA GPU, for hosts that are short of cores.
        indices: The samples to use, such as one fold. The default is all.
        weights: One per sample in use. Each epoch draws that many samples, with replacement.
        sampler: A torch Sampler, or any sized iterable of indices, in place of `order`.
        distributed: True gives each rank of torch.distributed its own share of every epoch.
    """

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
        )
        self._reader = open_reader(data)
        self._names = chosen_fields(self._reader, self._settings.fields)
        self._sampling = Sampling(
            len(self._reader), order, self._settings.seed, indices, weights, sampler
        )
        self._rank, self._world = rank_and_world(distributed, sampler is not None)
        self._attach()
        self._plans()  # So that a transform that does not fit is refused now.
        self._progress = Progress()
        if len(self._sampling) < (self.batch_size * self._world if drop_last else 1):
            raise LoaderError(
                f"{self._reader.path} has {len(self._sampling)} samples in use, so with batch_size="
                f"{batch_size} and drop_last={drop_last} there would be no batch."
            )

    def _attach(self) -> None:
        """Sets up all that belongs to this process, and so is not pickled."""
        settings, decodes = self._settings, self._settings.decode == "gpu"
        device = streams.open_device(settings.device, decodes)
        self._library = turbo.find_library()
        self._uploader = Uploader(device, settings.channels_last, decodes) if device else None
        self._memory: dict[str, Memory] = defaultdict(
            lambda: PinnedRing(device) if device else BatchMemory()
        )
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
        settings = config.overridden(tuned.train if split == "train" else tuned.val, overrides)
        transforms = config.with_functions(settings.transforms, functions)
        loader = cls(
            data, **vars(config.overridden(settings, {"transforms": transforms})), **of_this_run
        )
        for message in tuned.mismatches(loader._reader, "num_workers" not in overrides):
            warnings.warn(f"{path} {message}", LoaderWarning, stacklevel=2)
        return loader

    @property
    def dataset(self) -> Dataset:
        return Dataset(self._reader, fields=self._names)

    @property
    def batch_size(self) -> int:
        return self._settings.batch_size

    @property
    def num_workers(self) -> int:
        chosen = self._settings.num_workers
        return min(default_workers(), MAX_THREADS) if chosen is None else chosen

    @property
    def read_concurrency(self) -> int:
        return self._settings.read_concurrency or default_readers(self.num_workers)

    @property
    def decoder(self) -> str:
        """What decodes JPEGs: "libjpeg-turbo 2" or "libjpeg-turbo 3", or else "simplejpeg"."""
        return turbo.describe(self._library)

    @property
    def decoded_on(self) -> dict[str, int]:
        """For a loader with a device: how many images the "gpu" and the "cpu" have decoded."""
        return dict(self._uploader.decoded_on) if self._uploader else {}

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next `iter()`. Later ones count on from there."""
        self._progress.set_epoch(checked_int("epoch", epoch, 0, MAX_SEED))

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was taken. It is the same on every rank."""
        return self._progress.save(self._identity())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `iter()` go on from there, with any workers, batch size or ranks."""
        self._progress.load(state, self._identity())
        transforms, sampler = self._settings.transforms, self._sampling.sampler
        chains = transforms.values() if isinstance(transforms, Mapping) else [transforms]
        unseeded = [
            s.label
            for chain in chains
            for s in chain
            if isinstance(s, Function) and not s.takes_rng
        ]
        if not (sampler is None or hasattr(sampler, "set_epoch") or isinstance(sampler, Sequence)):
            unseeded.append(type(sampler).__name__)
        if unseeded:
            message = (
                "The resumed run is exact only if these draw no random numbers: "
                f"{', '.join(unseeded)}."
            )
            warnings.warn(message, LoaderWarning, stacklevel=2)

    def _identity(self) -> dict[str, Any]:
        settings = self._settings
        return {"seed": settings.seed, "order": settings.order, "samples": len(self._sampling)}

    def _steps(self, length: int, start: int = 0) -> Steps:
        sharing = self._rank, self._world, self._sampling.is_random
        return Steps(length, start, self.batch_size, self._settings.drop_last, *sharing)

    def __len__(self) -> int:
        return len(self._steps(len(self._sampling)))

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        settings, plans, place = self._settings, self._plans(), self._progress.begin_epoch()
        order = self._sampling.of_epoch(place.epoch)
        steps = self._steps(order.length, min(place.samples_used, order.length))
        decodes = settings.decode == "gpu"
        self._reader.expect(is_sequential=order.indices is None and self._world == 1)

        def make_batch(number: int) -> Batch:
            indices, draws = order.at(steps.places(number))
            return Batch(self._reader, self._names, plans, self._memory, indices, draws, decodes)

        ahead = settings.batches_ahead if self.num_workers else 0
        key = epoch_key(settings.seed, place.epoch, SAMPLE_STREAM)
        engine = Engine(ahead + 1, self.read_concurrency, self.num_workers, key, self._library)
        executor = ThreadPoolExecutor(1, "loaders-gpu") if decodes and self.num_workers else None
        return Epoch(
            place,
            steps,
            make_batch,
            engine,
            ahead,
            self._memory,
            self._uploader,
            executor,
            self._timeline,
        )

    def __repr__(self) -> str:
        settings = self._settings
        on_device = f", to {settings.device}, decode={settings.decode}" if self._uploader else ""
        return (
            f"<Loader {self._reader.path.name}: {len(self):,} batches of {self.batch_size}, "
            f"{self.num_workers} workers, {self.decoder}{on_device}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {
            k: vars(self)[k]
            for k in ("_settings", "_reader", "_names", "_sampling", "_rank", "_world", "_progress")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach()

    def _plans(self) -> dict[str, Plan]:
        images = {
            name: field
            for name, field in self._reader.fields.items()
            if name in self._names and isinstance(field, Image)
        }
        transforms = self._settings.transforms
        if not isinstance(transforms, Mapping):
            if transforms and len(images) != 1:
                raise LoaderError(
                    f"A list of transforms is for one image field, and the batch has "
                    f"{list(images)}. Give a dict with a list for each."
                )
            transforms = dict.fromkeys(images, transforms)
        for name in transforms:
            check_choice("A field in transforms", name, images)
        return {
            name: Plan(
                transforms.get(name, ()),
                field,
                self._settings.channels_last,
                bool(self._uploader),
            )
            for name, field in images.items()
        }
