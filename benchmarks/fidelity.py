"""The loader's pixels against Pillow's, and what storing costs pretrained models.

The second part needs timm, and downloads two models from huggingface.co.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import loaders
from benchmarks.common import print_table
from loaders import transforms as T
from loaders.settings import JPEG_SUBSAMPLINGS
from loaders.sources import open_source
from tests.support import images_of, psnr_db, reference
from workbench.measuring.quality import fidelity
from workbench.results import study
from workbench.results.study import variant_name

CROP = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
MODELS = ("resnet18.a1_in1k", "resnet50.a1_in1k")
STORAGE: list[dict[str, Any]] = [
    {"write_mode": "jpg", "jpeg_quality": 90},
    {"write_mode": "jpg", "jpeg_quality": 75},
    {"write_mode": "raw", "max_short_side": 320},
    {"write_mode": "raw", "max_short_side": 256},
    *(
        {"write_mode": "jpg", "jpeg_quality": q, "max_short_side": s}
        for s in (320, 256)
        for q in (90, 75)
    ),
    {"write_mode": "jpg", "jpeg_quality": 75, "max_resolution": 256},
]


def pixels(images: Path, scratch: Path, epochs: int) -> None:
    path = loaders.write(images, scratch / "a", max_resolution=500, progress=False).path
    stored = [Image.fromarray(image) for image, _ in loaders.Dataset(path)]
    loader = loaders.Loader(path, 50, transforms=CROP)
    scores = [
        psnr_db(got, reference(stored[index], CROP, index, epoch=epoch))
        for epoch in range(epochs)
        for index, got in enumerate(images_of(loader))
    ]
    row = [loader.decoder, len(scores), *(f"{n:.1f}" for n in np.percentile(scores, [50, 1, 0]))]
    print_table(["Decoder", "Crops", "Median PSNR, dB", "First percentile", "Worst"], [row])


def subsamplings(images: Path, scratch: Path) -> None:
    """Prints what each subsampling costs in bytes and in fidelity, at the default quality."""
    source = open_source(images)
    meter = fidelity.FidelityMeter(source, list(range(len(source))), CROP, [], None)
    rows = []
    for subsampling in JPEG_SUBSAMPLINGS:
        written = loaders.write(images, scratch / "c", jpeg_subsampling=subsampling, progress=False)
        pairs = zip(loaders.Dataset(written.path), loaders.Dataset(images), strict=True)
        whole_db = [psnr_db(stored[0], original[0]) for stored, original in pairs]
        crops_db = study.psnr_db(meter.of(open_source(written.path)).mean_squared_error)
        figures = (written.size_bytes / written.samples / 1e3, crops_db, np.median(whole_db))
        rows.append([subsampling, *(f"{figure:.1f}" for figure in figures)])
    header = ["Subsampling", "kB per image", "PSNR of crops, dB", "Median PSNR of whole images, dB"]
    print_table(header, rows)


def models(images: Path, scratch: Path) -> None:
    import timm

    source = open_source(images)
    validation = [T.Resize(256), T.CenterCrop(224)]
    indices = list(range(len(source)))
    rows = []
    meters = [
        fidelity.FidelityMeter(
            source, indices, CROP, validation, timm.create_model(name, pretrained=True)
        )
        for name in MODELS
    ]
    for settings in STORAGE:
        stored = open_source(loaders.write(images, scratch / "b", progress=False, **settings).path)
        results = [meter.of(stored) for meter in meters]
        psnr = study.psnr_db(results[0].mean_squared_error)
        agreements = [f"{result.top1_agreement:.1%}" for result in results]
        rows.append([variant_name(settings), f"{psnr:.1f}", f"{results[0].ssim:.3f}", *agreements])
    print_table(
        ["Storage", "PSNR, dB", "SSIM", *MODELS], sorted(rows, key=lambda row: row[1], reverse=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="an image folder")
    parser.add_argument("--epochs", type=int, default=25)
    parser.add_argument("--models", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pixels(options.images, Path(scratch), options.epochs)
        subsamplings(options.images, Path(scratch))
        if options.models:
            models(options.images, Path(scratch))


if __name__ == "__main__":
    main()
