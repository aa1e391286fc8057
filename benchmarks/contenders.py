"""The same job in each library: a random resized crop to 224 px and a flip, to uint8 batches.

With `augments`, RandAugment and normalising to float32 follow.

Each function writes its own data, and gives its files and a function that makes its loader.
A loader is an iterable of batch sizes.
"""

import importlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

SIDE, CROP, QUALITY = 500, 224, 90
RunEpoch = Callable[[], Iterator[int]]
Contender = tuple[list[Path], Callable[[], RunEpoch]]


@dataclass(frozen=True)
class Job:
    files: list[Path]
    samples: int
    batch_size: int
    workers: int
    scratch: Path

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return Image.open(self.files[index % len(self.files)]).convert("RGB"), index


def _checked(images: Any, augments: bool = False) -> int:
    assert sorted(images.shape[1:]) == [3, CROP, CROP], images.shape
    assert str(images.dtype).endswith("float32" if augments else "uint8"), images.dtype
    return len(images)


def _compose(augments: bool, start: list[Any]) -> Any:
    import torch
    from torchvision.transforms import v2

    floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.45], [0.225])]
    steps = [*start, v2.RandomResizedCrop(CROP), v2.RandomHorizontalFlip()]
    return v2.Compose(steps + [v2.RandAugment(), *floats] * augments)


def ours(
    job: Job, write_mode: str, library: str = "", augments: bool = False, optimize: bool = False
) -> Contender:
    import loaders

    os.environ["LOADERS_TURBOJPEG"] = library or os.environ.get("LOADERS_TURBOJPEG", "")
    path = job.scratch / f"{write_mode}-{optimize}.records"
    if not path.exists():
        settings: Any = {"write_mode": write_mode, "max_resolution": SIDE, "jpeg_quality": QUALITY}
        loaders.write(job, path, jpeg_optimize=optimize, progress=False, **settings)

    def make() -> RunEpoch:
        transforms = _compose(augments, [])
        loader = loaders.Loader(
            path, job.batch_size, transforms=transforms, order="random", num_workers=job.workers
        )
        if not library and loader.decoder == "simplejpeg":
            raise ImportError("there is no system TurboJPEG")
        return lambda: (_checked(images, augments) for images, _ in loader)

    return [path], make


def ffcv(job: Job, write_mode: str, library: str = "ffcv") -> Contender:
    """The file is always the real FFCV's."""
    from ffcv import DatasetWriter, fields

    decoders, transforms, loading = (
        importlib.import_module(f"{library}.{name}")
        for name in ("fields.decoders", "transforms", "loader")
    )
    path = job.scratch / f"{write_mode}.beton"
    image = fields.RGBImageField(write_mode, max_resolution=SIDE, jpeg_quality=QUALITY)
    writer = DatasetWriter(str(path), {"image": image, "label": fields.IntField()})
    if not path.exists():
        writer.from_indexed_dataset(job)

    def make() -> RunEpoch:
        pipelines = {
            "image": [
                decoders.RandomResizedCropRGBImageDecoder((CROP, CROP)),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
            ],
            "label": [decoders.IntDecoder(), transforms.ToTensor()],
        }
        loader = loading.Loader(
            str(path),
            job.batch_size,
            job.workers,
            order=loading.OrderOption.RANDOM,
            drop_last=False,
            pipelines=pipelines,
        )
        return lambda: (_checked(images) for images, _ in loader)

    return [path], make


def plain_jpegs(job: Job) -> list[Path]:
    """A file per sample, at the size and quality that the record files have."""
    folder = job.scratch / "plain" / "class"
    paths = [folder / f"{n}.jpg" for n in range(job.samples)]
    if not folder.exists():
        folder.mkdir(parents=True)
        for n, path in enumerate(paths):
            if n < len(job.files):
                image, _ = job[n]
                image.thumbnail((SIDE, SIDE), Image.Resampling.BICUBIC)
                image.save(path, quality=QUALITY)
            else:
                path.write_bytes(paths[n % len(job.files)].read_bytes())
    return paths


def dali(job: Job) -> Contender:
    from nvidia.dali import fn, pipeline_def

    paths = plain_jpegs(job)

    @pipeline_def(batch_size=job.batch_size, num_threads=job.workers, device_id=None)
    def graph() -> Any:
        jpegs, labels = fn.readers.file(file_root=str(job.scratch / "plain"), random_shuffle=True)
        crops = fn.decoders.image_random_crop(jpegs, random_area=[0.08, 1.0])
        images = fn.resize(crops, size=(CROP, CROP))
        return fn.flip(images, horizontal=fn.random.coin_flip()), labels

    def make() -> RunEpoch:
        pipeline = graph()
        pipeline.build()
        return lambda: (len(pipeline.run()[0]) for _ in range(job.samples // job.batch_size))

    return paths, make


def torchvision(job: Job, augments: bool = False) -> Contender:
    from torch.utils.data import DataLoader
    from torchvision import datasets
    from torchvision.transforms import v2

    paths = plain_jpegs(job)

    def make() -> RunEpoch:
        # Tensors resize faster than PIL images, and are augmented more slowly.
        steps = _compose(augments, [] if augments else [v2.PILToTensor()])
        dataset = datasets.ImageFolder(job.scratch / "plain", steps)
        loader = DataLoader(
            dataset,
            job.batch_size,
            shuffle=True,
            num_workers=job.workers,
            persistent_workers=True,
            multiprocessing_context="fork",
        )
        return lambda: (_checked(images, augments) for images, _ in loader)

    return paths, make


CONTENDERS: dict[str, tuple[str, Callable[[Job], Contender]]] = {
    "loaders, jpg": ("FFCV, jpg", lambda job: ours(job, "jpg")),
    "loaders, jpg, simplejpeg": ("FFCV, jpg", lambda job: ours(job, "jpg", library="none")),
    "loaders, jpg, jpeg_optimize": ("FFCV, jpg", lambda job: ours(job, "jpg", optimize=True)),
    "loaders.ffcv, on FFCV's file": ("FFCV, jpg", lambda job: ffcv(job, "jpg", "loaders.ffcv")),
    "FFCV, jpg": ("FFCV, jpg", lambda job: ffcv(job, "jpg")),
    "DALI, CPU": ("FFCV, jpg", dali),
    "torchvision": ("FFCV, jpg", torchvision),
    "loaders, raw": ("FFCV, raw", lambda job: ours(job, "raw")),
    "FFCV, raw": ("FFCV, raw", lambda job: ffcv(job, "raw")),
    "loaders, RandAugment": (
        "torchvision, RandAugment",
        lambda job: ours(job, "jpg", augments=True),
    ),
    "torchvision, RandAugment": (
        "torchvision, RandAugment",
        lambda job: torchvision(job, augments=True),
    ),
}
"""By name: the contender that it is compared with, and its set-up."""
