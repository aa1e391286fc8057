"""Whether a model learns, and predicts, the same from this loader as from torchvision's.

The second part needs timm, and downloads two models from huggingface.co.
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import loaders
from benchmarks.common import image_files, print_table
from benchmarks.datasets import varied_crops
from benchmarks.recipes import timm_training

_TO_FLOATS = [
    v2.ToImage(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
]
TRAIN = v2.Compose(
    [
        v2.RandomResizedCrop(32, (0.3, 1)),
        v2.RandomHorizontalFlip(),
        v2.RandAugment(),
        *_TO_FLOATS,
        v2.RandomErasing(0.25),
    ]
)
_CLASSES = 10
_BATCH_SIZE = 64


def evaluation(side: int) -> Any:
    return v2.Compose([v2.Resize(side * 8 // 7), v2.CenterCrop(side), *_TO_FLOATS])


def accuracy(train: Any, val: Any, epochs: int) -> float:
    layers = [
        layer
        for inputs, outputs in ((3, 16), (16, 32), (32, 64))
        for layer in (nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())
    ]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, _CLASSES))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs * len(train))
    for images, labels in (batch for _ in range(epochs) for batch in train):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        schedule.step()
    with torch.inference_mode():
        hits = [model.eval()(images).argmax(1) == labels for images, labels in val]
    return 100 * torch.cat(hits).float().mean().item()


def learning(files: list[Path], scratch: Path, recipe: Any, seeds: int, epochs: int) -> None:
    """A class is a tenth of the photographs, so there is a fair amount to learn by heart."""
    folder = varied_crops(
        files[: len(files) // _CLASSES * _CLASSES], scratch / "crops", 3000, (64, 128)
    )
    records = loaders.write(folder, scratch / "a.records", progress=False).path
    order = torch.randperm(3000, generator=torch.Generator().manual_seed(0)).tolist()
    train = order[:2000]
    val = order[2000:]
    scores: dict[str, list[float]] = {"loaders, jpg": [], "DataLoader": []}
    for seed in range(seeds):
        ours = (
            loaders.Loader(
                records, _BATCH_SIZE, transforms=recipe, indices=train, order="random", seed=seed
            ),
            loaders.Loader(records, _BATCH_SIZE, transforms=evaluation(32), indices=val),
        )
        theirs = (
            DataLoader(
                ImageFolder(folder, recipe),
                _BATCH_SIZE,
                sampler=torch.utils.data.SubsetRandomSampler(train),
            ),
            DataLoader(ImageFolder(folder, evaluation(32)), _BATCH_SIZE, sampler=val),
        )
        for results, pair in zip(scores.values(), (ours, theirs), strict=True):
            torch.manual_seed(seed)
            random.seed(seed)  # timm draws from these two.
            np.random.seed(seed)
            results.append(accuracy(*pair, epochs))
    rows = [
        (
            name,
            f"{statistics.mean(s):.1f} ± {statistics.stdev(s):.1f}",
            " ".join(f"{n:.1f}" for n in s),
        )
        for name, s in scores.items()
    ]
    print_table(("Loader", "Accuracy, %", "By seed"), rows)
    low, high = stats.ttest_rel(*scores.values()).confidence_interval()
    print(
        f"The difference is {(low + high) / 2:+.1f} points, with a 95% interval of {low:+.1f} to "
        f"{high:+.1f}."
    )


def predictions(images: Path, scratch: Path) -> None:
    import timm

    path = loaders.write(images, scratch / "b.records", write_mode="original", progress=False).path
    steps = evaluation(224)
    for name in ("resnet18.a1_in1k", "resnet50.a1_in1k"):
        model = timm.create_model(name, pretrained=True).eval()
        with torch.inference_mode():
            ours, theirs = (
                torch.cat([model(batch).argmax(1) for batch, _ in loader])
                for loader in (
                    loaders.Loader(path, 20, transforms=steps),
                    DataLoader(ImageFolder(images, steps), 20),
                )
            )
        print(f"{name} agrees on {(ours == theirs).sum()} of {len(ours)} images.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="an image folder")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--recipe", choices=["torchvision", "timm"], default="torchvision")
    parser.add_argument("--models", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.models:
            predictions(options.images, Path(scratch))
        recipe = timm_training(32) if options.recipe == "timm" else TRAIN
        learning(image_files(options.images), Path(scratch), recipe, options.seeds, options.epochs)


if __name__ == "__main__":
    main()
