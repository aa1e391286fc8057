"""On a machine with an NVIDIA GPU: the tests marked `gpu`, then loading and training rates.

It needs no network. `--device cpu --brief` only shows that the script itself runs.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch.utils.data import DataLoader, RandomSampler
from torchvision.transforms import v2

import loaders
from benchmarks.common import image_files, machine, print_table, warm, without_head_starts
from benchmarks.contenders import Job, plain_jpegs
from loaders import transforms as T
from loaders.cores import usable_cores

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
STEPS = [
    T.RandomResizedCrop(224),
    T.RandomHorizontalFlip(),
    T.Normalize(MEAN, STD, dtype="bfloat16"),
]


def rate(
    batches: Iterable[Any], step: Callable[..., object], device: str, seconds: float, turn: int = 1
) -> float:
    """After a warm-up, and with the device drained at both ends."""
    synchronize = torch.cuda.synchronize if device == "cuda" else lambda: None
    stream = itertools.chain.from_iterable(itertools.repeat(batches))
    for batch in itertools.islice(stream, max(turn, 4)):
        step(*batch)
    synchronize()
    start_s = time.perf_counter()
    images = 0
    for number, batch in enumerate(stream, 1):
        step(*batch)
        images += len(batch[0])
        if time.perf_counter() - start_s > seconds and number % turn == 0:
            break
    synchronize()
    return images / (time.perf_counter() - start_s)


def torchvision_loader(folder: Path, batch_size: int, workers: int, device: str) -> Any:
    steps = v2.Compose([v2.PILToTensor(), v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
    dataset = torchvision.datasets.ImageFolder(folder, steps)
    sampler = RandomSampler(dataset, True, 10**6)
    return DataLoader(
        dataset, batch_size, sampler=sampler, num_workers=workers, pin_memory=device == "cuda"
    )


def resnet50_step(device: str) -> Callable[..., None]:
    model = torchvision.models.resnet50().to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9)

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            scores = model(images if device == "cuda" else images.float())
        torch.nn.functional.cross_entropy(scores.float(), labels % 1000).backward()
        optimiser.step()

    return step


def measure(images: Path, scratch: Path, device: str, is_brief: bool) -> None:
    batch_size, seconds, rounds, samples = (2, 0.1, 1, 64) if is_brief else (256, 2.0, 3, 51_200)
    files = image_files(images)
    job = Job(files, min(len(files), samples), batch_size, 0, scratch)
    plain_jpegs(job)
    once = loaders.write(job, scratch / "once", max_resolution=500, progress=False).path
    indices = [n % len(job) for n in range(samples)]
    path = loaders.write(
        once, scratch / "all", write_mode="original", indices=indices, progress=False
    ).path
    warm([path])
    paths = ["cpu", "gpu"] if device == "cuda" else ["cpu"]

    def ours(decode: str, workers: int | None = None) -> loaders.Loader:
        return loaders.Loader(
            path,
            batch_size,
            transforms=STEPS,
            order="random",
            num_workers=workers,
            device=device,
            decode=decode,
        )

    def upload(batch: torch.Tensor, _: object) -> None:
        batch.to(device, non_blocking=True)

    rows = []
    for workers in (n for n in (1, 2, 4, 8, 16) if n <= usable_cores()):
        rates = [rate(ours(decode, workers), upload, device, seconds) for decode in paths]
        theirs = torchvision_loader(job.path(""), batch_size, workers, device)
        rows.append(
            [
                workers,
                *(f"{r:,.0f}" for r in (*rates, rate(theirs, upload, device, seconds, workers))),
            ]
        )
    print_table(
        ["Workers", *(f'decode="{decode}", img/s' for decode in paths), "torchvision"], rows
    )

    torch.backends.cudnn.benchmark = True
    step = resnet50_step(device)
    feeds = {decode: ours(decode) for decode in paths}
    sources: dict[str, Any] = {"synthetic": [next(iter(feeds["cpu"]))], **feeds}
    runs = [
        {name: rate(source, step, device, 2 * seconds) for name, source in sources.items()}
        for _ in range(rounds)
    ]
    rows = [
        [
            name,
            f"{statistics.median(run[name] for run in runs):,.0f}",
            f"{statistics.median(run[name] / run['synthetic'] for run in runs):.1%}",
        ]
        for name in sources
    ]
    print_table(["ResNet-50 fed by", "img/s", "Of the synthetic rate"], rows)
    print({f"decode={name}": loader.decoded_on for name, loader in feeds.items()})


@without_head_starts()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--brief", action="store_true")
    options = parser.parse_args()
    failed = 0
    if options.device == "cuda":
        if not torch.cuda.is_available():
            raise SystemExit("There is no GPU here.")
        print(f"{torch.cuda.get_device_name()}, with {machine()}.", flush=True)
        failed = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/devices"]
        ).returncode
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.images, Path(scratch), options.device, options.brief)
    sys.exit(failed)


if __name__ == "__main__":
    main()
