"""Datasets as people write them by hand, one for each common way of decoding.

Each takes a folder with a subfolder per class, and has a cheap or a costly recipe.
"""

import io
import os
import tarfile
from pathlib import Path
from typing import Any

import albumentations as A
import cv2
import numpy as np
import pandas as pd
import torch
from albumentations.pytorch import ToTensorV2
from PIL import Image
from torch.utils.data import Dataset
from torchvision.io import ImageReadMode, decode_image, read_file
from torchvision.transforms import v2

CROP = 224
_SHARD_SAMPLES = 100


def torchvision_recipe(is_costly: bool = False) -> v2.Compose:
    costly = [v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.GaussianBlur(23)] * is_costly
    return v2.Compose([v2.RandomResizedCrop(CROP), *costly, v2.ToImage()])


def albumentations_recipe(is_costly: bool = False) -> A.Compose:
    costly = [A.ElasticTransform(p=1), A.ISONoise(p=1)] * is_costly
    return A.Compose([A.RandomResizedCrop((CROP, CROP)), *costly, ToTensorV2()])


def table_of(folder: Path) -> pd.DataFrame:
    files = sorted(folder.glob("*/*.jpg"), key=lambda file: file.name)
    names = [f"{file.parent.name}/{file.stem}" for file in files]
    return pd.DataFrame({"id": names, "kind": [file.parent.name for file in files]})


class TableDataset(Dataset[Any]):
    """A table of ids and class names, beside a folder. A subclass decodes in its own way."""

    def __init__(self, folder: Path, transform: Any) -> None:
        self.folder = str(folder)
        self.table = table_of(folder)
        self.numbers = {kind: n for n, kind in enumerate(sorted(set(self.table.kind)))}
        self.transform = transform

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        row = self.table.iloc[index]
        return self.load(os.path.join(self.folder, f"{row.id}.jpg")), self.numbers[row.kind]

    def load(self, path: str) -> Any:
        raise NotImplementedError


class PillowDataset(TableDataset):
    def load(self, path: str) -> Any:
        image = Image.open(path).convert("RGB")
        return self.transform(image)


class OpenCvDataset(TableDataset):
    def load(self, path: str) -> Any:
        image = cv2.imread(path)
        image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        return self.transform(image=image)["image"]


class TorchvisionIoDataset(TableDataset):
    def load(self, path: str) -> Any:
        return self.transform(decode_image(read_file(path), ImageReadMode.RGB))


class TurboJpegDataset(TableDataset):
    decoder: Any = None

    def load(self, path: str) -> Any:
        from turbojpeg import TJPF_RGB, TurboJPEG

        # PyTurboJPEG 2 needs libjpeg-turbo 3, which this variable may name.
        self.decoder = self.decoder or TurboJPEG(os.environ.get("LOADERS_TEST_SECOND_TURBOJPEG"))
        with open(path, "rb") as file:
            image = self.decoder.decode(file.read(), pixel_format=TJPF_RGB)
        return self.transform(image=image)["image"]


def hugging_face_dataset(folder: Path, transform: Any) -> Any:
    """A Hugging Face dataset that names the files, as its image folders do."""
    import datasets

    table = table_of(folder)
    paths = [str(folder / f"{name}.jpg") for name in table.id]
    dataset = datasets.Dataset.from_dict({"image": paths, "label": pd.factorize(table.kind)[0]})

    def preprocess(batch: dict[str, Any]) -> dict[str, Any]:
        pixels = [transform(image.convert("RGB")) for image in batch["image"]]
        return {"pixel_values": pixels, "label": batch["label"]}

    return dataset.cast_column("image", datasets.Image()).with_transform(preprocess)


def write_shards(folder: Path, shards: Path, shard_samples: int = _SHARD_SAMPLES) -> Path:
    """Packs an image folder into WebDataset shards."""
    shards.mkdir()
    table = table_of(folder)
    labels = pd.factorize(table.kind, sort=True)[0]
    for start in range(0, len(table), shard_samples):
        with tarfile.open(shards / f"{start:06}.tar", "w") as archive:
            for n in range(start, min(start + shard_samples, len(table))):
                image = (folder / f"{table.id[n]}.jpg").read_bytes()
                for ending, content in (("jpg", image), ("cls", str(labels[n]).encode())):
                    member = tarfile.TarInfo(f"{n}.{ending}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    return shards


def web_dataset(shards: Path, transform: Any) -> Any:
    import webdataset

    urls = sorted(map(str, shards.glob("*.tar")))
    samples = webdataset.WebDataset(urls, shardshuffle=False).decode("pil").to_tuple("jpg", "cls")
    return samples.map_tuple(transform, None)


def collate_with_sorting(samples: list[Any]) -> Any:
    """A collate function with work of its own."""
    images, labels = torch.utils.data.default_collate(samples)
    return images.flatten(1).float().sort()[0][:, :16], labels


def collate_to_lists(samples: list[Any]) -> Any:
    """A collate function that does next to nothing, and leaves many small tensors to send."""
    labels = np.array([label for _, label in samples])
    return [row.clone() for image, _ in samples for row in image[0, :24]], labels
