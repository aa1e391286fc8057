"""The same job in each library.

Each function writes its own data, and gives its files and a function that makes its loader.
A loader gives an iterable of batch sizes.
"""

import dataclasses
import functools
import importlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

SIDE = 500
CROP = 224
QUALITY = 90
MEAN = 0.45
STD = 0.225
RunEpoch = Callable[[], Iterator[int]]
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
    """Or "centre", "cutout", "float" or "augment"."""

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        file = self.files[index % len(self.files)]
        return _square_of_32(file) if self.side == 32 else Image.open(file).convert("RGB"), index

    def path(self, ending: str) -> Path:
        return self.scratch / f"{self.write_mode}-{self.side}-{self.samples}{ending}"

    def checked(self, images: Any) -> int:
        assert sorted(images.shape[1:]) == [3, *[min(CROP, self.side)] * 2], images.shape
        assert str(images.dtype).endswith(
            "float32" if self.steps in ("float", "augment") else "uint8"
        )
        return len(images)


@functools.cache
def _square_of_32(file: Path) -> np.ndarray:
    return np.array(Image.open(file).convert("RGB").resize((32, 32)))


def _torchvision_steps(job: Job) -> list[Any]:
    import torch
    from torchvision.transforms import v2

    crop = [v2.RandomResizedCrop(CROP), v2.RandomHorizontalFlip()]
    floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([MEAN], [STD])]
    return {
        "crop": crop,
        "centre": [v2.Resize(256), v2.CenterCrop(CROP)],
        "float": crop + floats,
        "augment": [*crop, v2.RandAugment(), *floats],
    }[job.steps]


def records(job: Job) -> Path:
    import loaders

    if not (path := job.path(".records")).exists():
        settings: Any = {"write_mode": job.write_mode, "jpeg_quality": QUALITY}
        loaders.write(job, path, max_resolution=job.side, progress=False, **settings)
    return path


def ours(job: Job, library: str = "", converts: bool = True) -> Contender:
    import loaders
    from loaders import transforms as T

    os.environ["LOADERS_TURBOJPEG"] = library or os.environ.get("LOADERS_TURBOJPEG", "")
    files = [records(job)] if converts else plain_jpegs(job)

    def make() -> RunEpoch:
        cutout = [T.RandomHorizontalFlip(), T.RandomTranslate(2), T.Cutout(8)]
        loader = loaders.Loader(
            files[0] if converts else job.path(""),
            job.batch_size,
            transforms=cutout if job.steps == "cutout" else _torchvision_steps(job),
            order="random",
            num_workers=job.workers,
        )
        if not library and loader.decoder == "simplejpeg":
            raise ImportError("there is no system TurboJPEG")
        return lambda: (job.checked(images) for images, _ in loader)

    return files, make


def ffcv(job: Job, library: str = "ffcv") -> Contender:
    """The file is always the real FFCV's."""
    from ffcv import DatasetWriter, fields

    decoders, T, loading = (  # noqa: N806
        importlib.import_module(f"{library}.{name}")
        for name in ("fields.decoders", "transforms", "loader")
    )
    if not (path := job.path(".beton")).exists():
        image = fields.RGBImageField(job.write_mode, max_resolution=job.side, jpeg_quality=QUALITY)
        types = {"image": image, "label": fields.IntField()}
        DatasetWriter(str(path), types).from_indexed_dataset(job)

    def make() -> RunEpoch:
        crop = [decoders.RandomResizedCropRGBImageDecoder((CROP, CROP)), T.RandomHorizontalFlip()]
        small = [decoders.SimpleRGBImageDecoder(), T.RandomHorizontalFlip()]
        mean, std = (np.full(3, 255 * value) for value in (MEAN, STD))
        steps = {
            "crop": crop,
            "centre": [decoders.CenterCropRGBImageDecoder((CROP, CROP), CROP / 256)],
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
        return lambda: (job.checked(images) for images, _ in loader)

    return [path], make


def _camera_original(job: Job, number: int) -> Image.Image:
    """12 megapixels of photographs side by side, so with detail at every pixel."""
    image = Image.new("RGB", (4000, 3000))
    for n in range(64):
        image.paste(job[7 * number + n][0].resize((500, 375)), (n % 8 * 500, n // 8 * 375))
    return image


def plain_jpegs(job: Job) -> list[Path]:
    """A file per sample, at the size and quality that the record files have."""
    folder = job.path("") / "class"
    is_camera = job.side > 1000
    paths = [folder / f"{n}.jpg" for n in range(job.samples)]
    distinct = 16 if is_camera else len(job.files)
    if not folder.exists():
        folder.mkdir(parents=True)
        for n, path in enumerate(paths):
            if n < distinct:
                image = _camera_original(job, n) if is_camera else job[n][0]
                image.thumbnail((job.side, job.side), Image.Resampling.BICUBIC)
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
        return lambda: (len(pipeline.run()[0]) for _ in range(job.samples // job.batch_size))

    return paths, make


def torchvision(job: Job) -> Contender:
    from torch.utils.data import DataLoader
    from torchvision import datasets
    from torchvision.transforms import v2

    paths = plain_jpegs(job)

    def make() -> RunEpoch:
        # Tensors resize faster than PIL images, and are augmented more slowly.
        steps = [v2.PILToTensor()] * (job.steps != "augment") + _torchvision_steps(job)
        loader = DataLoader(
            datasets.ImageFolder(job.path(""), v2.Compose(steps)),
            job.batch_size,
            shuffle=True,
            num_workers=job.workers,
            persistent_workers=True,
            multiprocessing_context="fork",
        )
        return lambda: (job.checked(images) for images, _ in loader)

    return paths, make


def bare(job: Job) -> Contender:
    from benchmarks.bare_jpeg import bare_calls

    path = records(job)
    return [path], lambda: bare_calls(path, CROP, job.workers)


CONTENDERS: dict[str, Callable[[Job], Contender]] = {
    "loaders": ours,
    "loaders, simplejpeg": lambda job: ours(job, library="none"),
    "loaders, no conversion": lambda job: ours(job, converts=False),
    "loaders.ffcv, on FFCV's file": lambda job: ffcv(job, "loaders.ffcv"),
    "Bare JPEG calls": bare,
    "FFCV": ffcv,
    "DALI, CPU": dali,
    "torchvision": torchvision,
}
_PAIR = ["FFCV", "loaders"]
_FOLDER = ["DALI, CPU", "torchvision", "loaders, no conversion"]
JOBS: dict[str, tuple[dict[str, Any], float, list[str]]] = {
    "jpg": ({}, 1, ["FFCV", *(name for name in CONTENDERS if name != "FFCV")]),
    "centre": ({"steps": "centre"}, 1, _PAIR),
    "float": ({"steps": "float"}, 1, _PAIR),
    "augment": ({"steps": "augment"}, 1 / 4, ["torchvision", "loaders"]),
    "raw-500": ({"write_mode": "raw"}, 1, _PAIR),
    "raw-400": ({"write_mode": "raw", "side": 400}, 1, _PAIR),
    "raw-32": ({"write_mode": "raw", "side": 32, "steps": "cutout", "batch_size": 512}, 6, _PAIR),
    "camera": ({"side": 4000, "batch_size": 4}, 1 / 64, _FOLDER),
}
"""By name: what differs, a factor on the samples, and the contenders, the reference first."""


def job_named(name: str, usual: Job) -> Job:
    changes, factor, _ = JOBS[name]
    return dataclasses.replace(usual, samples=int(usual.samples * factor), **changes)
