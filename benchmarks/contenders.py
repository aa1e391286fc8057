"""The same job in each library.

Each function writes its own data, and gives its files and a function that makes its loader.
A loader gives an epoch's batches of images and labels. A label is the number of the photograph.
A writer's epoch converts a folder, and its one batch is the file that it has written.
`loaders` is imported only inside the functions, since a process may take it from another commit.
"""

import dataclasses
import functools
import importlib
import itertools
import math
import os
import random
import shutil
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from benchmarks.recipes import RECIPES, dataset_with, for_our_loader

SIDE = 500
CROP = 224
QUALITY = 90
MEAN = 0.45
STD = 0.225
_CAMERA_ORIGINALS = 16
_CENTRE_RESIZE_PX = 256
RunEpoch = Callable[[], Iterable[tuple[Any, Any]]]
Contender = tuple[list[Path], Callable[[], RunEpoch]]


@dataclass(frozen=True)
class Job:
    """It is also the dataset that the writers take."""

    files: list[Path]
    samples: int
    batch_size: int
    workers: int
    scratch: Path
    write_mode: str = "jpg"
    side: int = SIDE
    """The cap on the longer side. 32 makes squares, and 4,000 camera originals."""
    steps: str = "crop"
    """Or "centre", "cutout", "float", "augment", "write", or the name of one of RECIPES."""
    commit: str = ""
    """The commit that `loaders` is taken from, which writes its own files. Empty for this tree."""

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        number = index % len(self.files)
        return _shrunk(self.files[number], self.side), number

    @property
    def is_camera(self) -> bool:
        return self.side > 1000

    @property
    def distinct_images(self) -> int:
        return min(self.samples, _CAMERA_ORIGINALS if self.is_camera else len(self.files))

    def path(self, ending: str) -> Path:
        return self.scratch / f"{self.write_mode}-{self.side}-{self.samples}{ending}"


@functools.lru_cache(maxsize=1000)
def _shrunk(file: Path, side: int) -> Any:
    """Every writer gets the image at its stored size, so that all of them store the same pixels."""
    image = Image.open(file).convert("RGB")
    if side == 32:
        return np.array(image.resize((32, 32)))
    image.thumbnail((side, side), Image.Resampling.BICUBIC)
    return image


def input_image(job: Job, label: int) -> Image.Image:
    """Pillow's pixels of the image that every contender starts from, at the stored size."""
    if job.write_mode == "raw" or job.steps == "write":
        return job[label][0]
    return Image.open(plain_jpegs(job)[label])


def _torchvision_steps(job: Job) -> list[Any]:
    import torch
    from torchvision.transforms import v2

    crop = [v2.RandomResizedCrop(CROP), v2.RandomHorizontalFlip()]
    floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([MEAN], [STD])]
    return {
        "crop": crop,
        "centre": [v2.Resize(_CENTRE_RESIZE_PX), v2.CenterCrop(CROP)],
        "float": crop + floats,
        "augment": [*crop, v2.RandAugment(), *floats],
    }[job.steps]


def _our_loader(job: Job, path: Path) -> RunEpoch:
    import loaders
    from loaders import transforms as T

    if job.steps in RECIPES:
        transforms = for_our_loader(job.steps)
    elif job.steps == "cutout":
        transforms = [T.RandomHorizontalFlip(), T.RandomTranslate(2), T.Cutout(8)]
    else:
        transforms = _torchvision_steps(job)
    loader = loaders.Loader(
        path, job.batch_size, transforms=transforms, order="random", num_workers=job.workers
    )
    return _epochs_of(loader)


def _epochs_of(loader: Any) -> RunEpoch:
    """Gives a loader's epochs. Of several views, only the first is passed on to be counted."""
    return lambda: (
        (images[0] if isinstance(images, list) else images, labels) for images, labels in loader
    )


def ours(job: Job) -> Contender:
    import loaders

    if not (path := job.path(f"{job.commit}.records")).exists():
        loaders.write(job, path, write_mode=job.write_mode, jpeg_quality=QUALITY, progress=False)
    return [path], lambda: _our_loader(job, path)


def ours_on_folder(job: Job) -> Contender:
    return plain_jpegs(job), lambda: _our_loader(job, job.path(""))


def ours_on_originals(job: Job) -> Contender:
    import loaders

    plain_jpegs(job)
    if not (path := job.path(f"{job.commit}-original.records")).exists():
        loaders.write(job.path(""), path, write_mode="original", progress=False)
    return [path], lambda: _our_loader(job, path)


def ffcv(job: Job, library: str = "ffcv") -> Contender:
    """The file is always the real FFCV's."""
    decoders, T, loading = (  # noqa: N806
        importlib.import_module(f"{library}.{name}")
        for name in ("fields.decoders", "transforms", "loader")
    )
    if not (path := job.path(".beton")).exists():
        from ffcv import DatasetWriter, fields

        image = fields.RGBImageField(job.write_mode, jpeg_quality=QUALITY)
        types = {"image": image, "label": fields.IntField()}
        DatasetWriter(str(path), types).from_indexed_dataset(job)

    def make() -> RunEpoch:
        crop = [decoders.RandomResizedCropRGBImageDecoder((CROP, CROP)), T.RandomHorizontalFlip()]
        small = [decoders.SimpleRGBImageDecoder(), T.RandomHorizontalFlip()]
        mean, std = (np.full(3, 255 * value) for value in (MEAN, STD))
        steps = {
            "crop": crop,
            "centre": [decoders.CenterCropRGBImageDecoder((CROP, CROP), CROP / _CENTRE_RESIZE_PX)],
            "cutout": [*small, T.RandomTranslate(2), T.Cutout(8)],
            "float": [*crop, T.NormalizeImage(mean, std, np.float32)],
        }[job.steps]
        loader = loading.Loader(
            str(path),
            job.batch_size,
            job.workers,
            order=loading.OrderOption.RANDOM,
            drop_last=False,
            pipelines={
                "image": [*steps, T.ToTensor()],
                "label": [decoders.IntDecoder(), T.ToTensor()],
            },
        )
        return lambda: loader

    return [path], make


def _camera_original(job: Job, number: int) -> Image.Image:
    """12 megapixels of photographs side by side, so with detail at every pixel."""
    image = Image.new("RGB", (4000, 3000))
    for n in range(64):
        image.paste(job[7 * number + n][0].resize((500, 375)), (n % 8 * 500, n // 8 * 375))
    return image


def plain_jpegs(job: Job) -> list[Path]:
    """A file per sample, at the size and quality that the record files have.

    The copies of a photograph are a class, so a loader's label tells which one it has loaded.
    """
    distinct = job.distinct_images
    paths = [job.path("") / f"{n % distinct:07}" / f"{n}.jpg" for n in range(job.samples)]
    if not job.path("").exists():
        for n, path in enumerate(paths):
            if n < distinct:
                path.parent.mkdir(parents=True)
                image = _camera_original(job, n) if job.is_camera else job[n][0]
                image.save(path, quality=QUALITY)
            else:
                path.write_bytes(paths[n % distinct].read_bytes())
    return paths


def dali(job: Job) -> Contender:
    from nvidia.dali import fn, pipeline_def

    paths = plain_jpegs(job)

    @pipeline_def(batch_size=job.batch_size, num_threads=job.workers, device_id=None)
    def graph() -> Any:
        jpegs, labels = fn.readers.file(
            file_root=str(job.path("")), random_shuffle=True, initial_fill=job.batch_size
        )
        crops = fn.decoders.image_random_crop(jpegs, random_area=[0.08, 1.0])
        images = fn.resize(crops, size=(CROP, CROP))
        return fn.flip(images, horizontal=fn.random.coin_flip()), labels

    def make() -> RunEpoch:
        pipeline = graph()
        pipeline.build()

        def run_epoch() -> Iterator[tuple[Any, Any]]:
            pipeline.run()  # DALI made this batch while the clock was stopped.
            for _ in range(job.samples // job.batch_size):
                yield pipeline.run()

        return run_epoch

    return paths, make


def torchvision(job: Job) -> Contender:
    from torch.utils.data import DataLoader
    from torchvision import datasets
    from torchvision.transforms import v2

    paths = plain_jpegs(job)

    def make() -> RunEpoch:
        if job.steps in RECIPES:
            dataset = dataset_with(job.steps, job.path(""))
        else:  # Tensors resize faster than PIL images, and are augmented more slowly.
            steps = [v2.PILToTensor()] * (job.steps != "augment") + _torchvision_steps(job)
            dataset = datasets.ImageFolder(job.path(""), v2.Compose(steps))
        loader = DataLoader(
            dataset,
            job.batch_size,
            shuffle=True,
            num_workers=job.workers,
            persistent_workers=True,
            multiprocessing_context="fork",
        )
        return _epochs_of(loader)

    return paths, make


def turboloader(job: Job, is_preprocessed: bool = False, antialias: bool = False) -> Contender:
    """Its fused C++ pass, on a tar of JPEGs or on the raw file that it advises for many epochs.

    That pass has no centre crop, always gives floats, and has no setting for its threads.
    """
    import turboloader as library

    if not (path := job.path(".tar")).exists():
        with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
            for n, file in enumerate(plain_jpegs(job)):
                archive.add(file, f"{n:09}.jpg")
    if is_preprocessed and not (path := job.path(".tbl")).exists():
        # It advises storing squares a little larger than the crop.
        library.preprocess_to_tbl(str(job.path(".tar")), str(path), image_size=256)

    def make() -> RunEpoch:
        loader = library.DataLoader(
            str(path),
            job.batch_size,
            shuffle=True,
            transform=library.Normalize([MEAN] * 3, [STD] * 3) if job.steps == "float" else None,
            image_size=CROP,
            output_format="pytorch",
            train_aug=True,
            antialias=antialias,
        )
        epochs = itertools.count()

        def run_epoch() -> Iterator[tuple[Any, Any]]:
            loader.set_epoch(next(epochs))
            for images, facts in loader:
                yield images, np.asarray(facts["indices"]) % job.distinct_images

        return run_epoch

    return [path], make


def _random_box(width: int, height: int) -> tuple[int, int, int, int]:
    """Draws a width, height, left and top as RandomResizedCrop does, without the cost of torch."""
    for _ in range(10):
        area = width * height * random.uniform(0.08, 1)
        ratio = (4 / 3) ** random.uniform(-1, 1)
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < across <= width and 0 < down <= height:
            return across, down, random.randint(0, width - across), random.randint(0, height - down)
    return _centre_box(width, height, 1)


def _centre_box(width: int, height: int, share: float) -> tuple[int, int, int, int]:
    side = round(min(width, height) * share)
    return side, side, (width - side) // 2, (height - side) // 2


def _ffmpeg_filters(steps: str, width: int, height: int) -> str:
    """Crops and flips before the one pass that resizes and converts to RGB, as SPDL advises."""
    if steps == "centre":
        box, flip = _centre_box(width, height, CROP / _CENTRE_RESIZE_PX), ""
    else:
        box, flip = _random_box(width, height), random.choice(["", "hflip,"])
    return f"crop={':'.join(map(str, box))},{flip}scale={CROP}:{CROP}:flags=bilinear,format=rgb24"


def spdl(job: Job) -> Contender:
    """A thread decodes a whole batch, as in SPDL's ImageNet example."""
    from spdl import io
    from spdl.pipeline import PipelineBuilder

    paths = plain_jpegs(job)

    def decode(indices: list[int]) -> tuple[Any, list[int]]:
        frames = []
        for index in indices:
            packets = io.demux_image(str(paths[index]))
            filters = _ffmpeg_filters(job.steps, packets.width, packets.height)
            frames.append(io.decode_packets(packets, filter_desc=filters))
        return io.to_numpy(io.convert_frames(frames)), [n % job.distinct_images for n in indices]

    def run_epoch() -> Iterator[tuple[Any, Any]]:
        pipeline = (
            PipelineBuilder()
            .add_source(random.sample(range(job.samples), job.samples))
            .aggregate(job.batch_size)
            .pipe(decode, concurrency=job.workers)
            .add_sink(3)
            .build(num_threads=job.workers)
        )
        with pipeline.auto_stop():
            yield from pipeline.get_iterator()

    try:
        decode([0])
    except RuntimeError as error:  # SPDL looks for FFmpeg only when it first decodes.
        raise ImportError(f"SPDL cannot decode: {error}") from error
    return paths, lambda: run_epoch


def _source_folder(job: Job) -> tuple[Path, list[Path]]:
    """Copies the photographs as they are, with a file per sample and a class per photograph."""
    folder = job.path("-sources")
    paths = []
    for n in range(job.samples):
        number = n % job.distinct_images
        paths.append(folder / f"{number:07}" / f"{n}{job.files[number].suffix}")
        if not paths[-1].exists():
            paths[-1].parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(job.files[number], paths[-1])
    return folder, paths


@dataclass(frozen=True)
class _Written:
    """A field of a written file, as a batch. The file is opened only if it is scored."""

    path: Path
    samples: int
    field: str

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, index: int) -> Any:
        import loaders

        return loaders.Dataset(self.path, fields=[self.field])[index][0]


def _writer(job: Job, suffix: str, write: Callable[[Path, Path], object]) -> Contender:
    folder, paths = _source_folder(job)
    path = job.path(f"-written-{os.getpid()}{suffix}")

    def run_epoch() -> Iterator[tuple[Any, Any]]:
        write(folder, path)
        yield _Written(path, job.samples, "image"), _Written(path, job.samples, "label")

    return paths, lambda: run_epoch


def our_writer(job: Job, **settings: Any) -> Contender:
    import loaders

    write = functools.partial(loaders.write, num_workers=job.workers, progress=False, **settings)
    return _writer(job, ".records", write)


def ffcv_writer(job: Job) -> Contender:
    from ffcv import DatasetWriter, fields
    from torchvision.datasets import ImageFolder

    def write(folder: Path, path: Path) -> None:
        image = fields.RGBImageField("jpg", max_resolution=SIDE, jpeg_quality=QUALITY)
        types = {"image": image, "label": fields.IntField()}
        writer = DatasetWriter(str(path), types, num_workers=job.workers)
        writer.from_indexed_dataset(ImageFolder(folder))

    return _writer(job, ".beton", write)


_our_jpg_writer = functools.partial(our_writer, max_resolution=SIDE, jpeg_quality=QUALITY)
OURS: dict[str, Callable[[Job], Contender]] = {
    "loaders": ours,
    "loaders, no conversion": ours_on_folder,
    "loaders, original": ours_on_originals,
    "loaders.ffcv, on FFCV's file": functools.partial(ffcv, library="loaders.ffcv"),
    "loaders.write": _our_jpg_writer,
    "loaders.write, jpeg_optimize": functools.partial(_our_jpg_writer, jpeg_optimize=True),
    "loaders.write, original": functools.partial(our_writer, write_mode="original"),
}
PEERS: dict[str, Callable[[Job], Contender]] = {
    "FFCV": ffcv,
    "DALI, CPU": dali,
    "torchvision": torchvision,
    "TurboLoader": turboloader,
    "TurboLoader, antialiased": functools.partial(turboloader, antialias=True),
    "TurboLoader, raw at 256 px": functools.partial(turboloader, is_preprocessed=True),
    "SPDL": spdl,
}
CONTENDERS = OURS | PEERS | {"FFCV's writer": ffcv_writer}


class Comparison(NamedTuple):
    """A job, and who takes part in it."""

    changes: dict[str, Any]
    """What differs from the usual job."""
    contenders: list[str]
    """In `JOBS`, the first is the reference."""
    samples_factor: float = 1
    times_first_epoch: bool = False
    """Whether ours is also timed on the first epoch of a new Loader."""
    has_twins: bool = True
    """Whether ours is also timed at the earlier commit, if one is given."""

    def job(self, usual: Job) -> Job:
        """Gives the job, with at least one batch and only whole ones, since DALI has no others."""
        job = dataclasses.replace(usual, **self.changes)
        batches = max(round(job.samples * self.samples_factor / job.batch_size), 1)
        return dataclasses.replace(job, samples=batches * job.batch_size)


_PAIR = ["FFCV", "loaders"]
_WRITERS = ["FFCV's writer", "loaders.write"]
_ON_FOLDER = "loaders, no conversion"
_BESIDE_DATALOADER = ["torchvision", _ON_FOLDER]
_NOT_RECODED = [_ON_FOLDER, "loaders, original", "loaders.ffcv, on FFCV's file"]
JOBS = {
    "jpg": Comparison({}, [*PEERS, "loaders", _ON_FOLDER]),
    "centre": Comparison({"steps": "centre"}, [*_PAIR, "SPDL"]),
    "originals": Comparison({}, ["FFCV", *_NOT_RECODED], 1 / 2, times_first_epoch=True),
    "float": Comparison({"steps": "float"}, [*_PAIR, "TurboLoader"]),
    "augment": Comparison({"steps": "augment"}, ["torchvision", "loaders"], 1 / 4),
    "timm": Comparison({"steps": "timm"}, _BESIDE_DATALOADER, 1 / 2),
    "byol": Comparison({"steps": "byol", "batch_size": 64}, _BESIDE_DATALOADER, 1 / 4),
    "dino": Comparison({"steps": "dino", "batch_size": 32}, _BESIDE_DATALOADER, 1 / 8),
    "albumentations": Comparison({"steps": "albumentations"}, _BESIDE_DATALOADER, 1 / 2),
    "raw-500": Comparison({"write_mode": "raw"}, _PAIR),
    "raw-400": Comparison({"write_mode": "raw", "side": 400}, _PAIR),
    "raw-32": Comparison(
        {"write_mode": "raw", "side": 32, "steps": "cutout", "batch_size": 512}, _PAIR, 6
    ),
    "camera": Comparison(
        {"side": 4000, "batch_size": 4},
        ["DALI, CPU", "torchvision", _ON_FOLDER],
        1 / 64,
        times_first_epoch=True,
    ),
    "write": Comparison(
        {"steps": "write"},
        [*_WRITERS, "loaders.write, jpeg_optimize", "loaders.write, original"],
        1 / 2,
    ),
}
TARGETS = {
    "jpg": JOBS["jpg"]._replace(contenders=_PAIR),
    "centre": JOBS["centre"]._replace(contenders=["loaders"], samples_factor=1 / 4),
    "originals": JOBS["originals"]._replace(contenders=_NOT_RECODED, samples_factor=1 / 8),
    "camera": JOBS["camera"]._replace(
        contenders=["DALI, CPU", _ON_FOLDER], samples_factor=1 / 128, times_first_epoch=False
    ),
    "raw-500": JOBS["raw-500"]._replace(contenders=["loaders"], samples_factor=1 / 4),
    "raw-32": JOBS["raw-32"]._replace(contenders=["loaders"]),
    "write": JOBS["write"]._replace(contenders=_WRITERS, has_twins=False),
}
"""The main jobs, with only the contenders that the headline ratios need.

Epochs are shorter, except beside FFCV, whose fixed cost per epoch would then flatter us.
"""
