"""One page on a machine with an NVIDIA GPU: its hardware, whether both paths are right, and rates.

It needs no network. The page names no file, user or host, so it can be sent to us as it is.
`--device cpu --brief` only shows that the script itself runs.
"""

import argparse
import contextlib
import functools
import importlib.metadata
import importlib.util
import io
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import torch
import torchvision
from torch.utils.data import DataLoader, RandomSampler
from torchvision.transforms import v2

import loaders
from benchmarks.common import ROOT, image_files, machine, print_table, without_head_starts
from benchmarks.contenders import Job, plain_jpegs
from benchmarks.datasets import repeated
from loaders import transforms as T
from loaders.cores import usable_cores
from loaders.devices import nvjpeg, streams

MEAN, STD = 0.45, 0.225
STEPS = [
    T.RandomResizedCrop(224),
    T.RandomHorizontalFlip(),
    T.Normalize(MEAN, STD, dtype="float16"),
]
_PACKAGES = ("loader-workbench", "torch", "torchvision", "torchcodec", "triton", "numba")
Feed = Callable[[int], Iterable[Any]]
"""Gives batches of normalised images and their labels on the device, from this many workers."""


def print_hardware(device: str) -> None:
    rows = [["CPU", machine()], ["Python", sys.version.split()[0]]]
    if device == "cuda":
        query = "nvidia-smi --query-gpu=driver_version --format=csv,noheader"
        rows.append(["GPU", f"{torch.cuda.device_count()} of {torch.cuda.get_device_name()}"])
        rows.append(["Driver", _or_error(lambda: subprocess.getoutput(query).split()[0])])
        rows.append(["JPEG engines, and the cores of each", _or_error(_count_engines)])
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            rows.append([name, importlib.metadata.version(name)])
    print_table(["Hardware and software", ""], rows)


def _count_engines() -> tuple[int, int]:
    return nvjpeg.HardwareDecoder(streams.open_device("cuda:0")).count_engines()


def _or_error(measure: Callable[[], object]) -> object:
    """One failure must not cost the rest of the page."""
    try:
        return measure()
    except Exception as error:
        return f"{type(error).__name__}: {str(error).partition(chr(10))[0]:.120}"


def print_tests(scratch: Path, device: str) -> bool:
    """Runs the tests of both paths, lists those that fail, and says whether all have passed."""
    results = scratch / "tests.xml"
    chosen = ["-m", "gpu"] if device == "cuda" else ["-k", "test_plain_torch"]
    command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={results}", "tests/devices"]
    status = subprocess.run([*command, *chosen], cwd=ROOT, stdout=sys.__stderr__).returncode
    cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    failed = [case for case in cases if {part.tag for part in case} & {"failure", "error"}]
    passed = sum(not len(case) for case in cases)
    print(f"\n{passed} of {len(cases)} tests have passed, and pytest's exit status is {status}.")
    for case in failed:
        print(f"- `{case.get('name')}` has failed.")
    return status == 0


def our_feed(path: Path, batch_size: int, device: str, decode: str, workers: int) -> Any:
    options = {"order": "random", "num_workers": workers, "device": device, "decode": decode}
    return loaders.Loader(path, batch_size, transforms=STEPS, **options)


def torchvision_feed(folder: Path, batch_size: int, device: str, workers: int) -> Iterator[Any]:
    steps = v2.Compose([v2.PILToTensor(), v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
    dataset = torchvision.datasets.ImageFolder(folder, steps)
    sampler = RandomSampler(dataset, True, 10**7)
    options = {"sampler": sampler, "num_workers": workers, "pin_memory": device == "cuda"}
    for batch in DataLoader(dataset, batch_size, **options):
        images, labels = (tensor.to(device, non_blocking=True) for tensor in batch)
        yield images.half().sub_(255 * MEAN).div_(255 * STD), labels


def dali_feed(folder: Path, batch_size: int, device: str, workers: int) -> Iterator[Any]:
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.plugin.pytorch import DALIClassificationIterator

    has_gpu = device == "cuda"

    @pipeline_def(batch_size=batch_size, num_threads=workers, device_id=0 if has_gpu else None)
    def graph() -> Any:
        jpegs, labels = fn.readers.file(file_root=str(folder), random_shuffle=True)
        crops = fn.decoders.image_random_crop(
            jpegs, random_area=[0.08, 1.0], device="mixed" if has_gpu else "cpu"
        )
        images = fn.crop_mirror_normalize(
            fn.resize(crops, size=(224, 224)),
            mirror=fn.random.coin_flip(),
            mean=255 * MEAN,
            std=255 * STD,
            dtype=types.FLOAT16,
        )
        return images, labels.gpu() if has_gpu else labels

    for (batch,) in DALIClassificationIterator(graph()):
        yield batch["data"], batch["label"].view(-1).long()


def make_feeds(images: Path, scratch: Path, device: str, job_size: tuple[int, int]) -> dict:
    """Stores the images at 500 px, as a folder and as a record file, and gives each Feed."""
    batch_size, samples = job_size
    files = image_files(images)
    job = Job(files, min(len(files), samples), batch_size, 0, scratch)
    plain_jpegs(job)
    once = loaders.write(job, scratch / "once", max_resolution=500, progress=False).path
    path = repeated(once, samples)
    feeds = {
        f'decode="{decode}"': functools.partial(our_feed, path, batch_size, device, decode)
        for decode in (["cpu", "gpu"] if device == "cuda" else ["cpu"])
    }
    feeds["torchvision"] = functools.partial(torchvision_feed, job.path(""), batch_size, device)
    if importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali"):
        feeds["DALI"] = functools.partial(dali_feed, job.path(""), batch_size, device)
    else:
        print("\nDALI is not installed.")
    return feeds


def rate(feed: Feed, workers: int, step: Callable[..., object], seconds: float) -> float:
    """The img/s once every prefetched batch is gone, with the device drained at both ends."""
    synchronize = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    stream = itertools.chain.from_iterable(itertools.repeat(feed(workers)))
    for batch in itertools.islice(stream, max(2 * workers, 4)):
        step(*batch)
    synchronize()
    start_s = time.perf_counter()
    images = 0
    for number, batch in enumerate(stream, 1):
        step(*batch)
        images += len(batch[0])
        # A DataLoader's workers deliver in turns.
        if time.perf_counter() - start_s > seconds and number % workers == 0:
            break
    synchronize()
    return images / (time.perf_counter() - start_s)


def training_step(name: str, device: str) -> Callable[..., None]:
    model = torchvision.models.get_model(name).to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9)

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        optimiser.zero_grad()
        with torch.autocast(device, torch.float16, enabled=device == "cuda"):
            scores = model(images if device == "cuda" else images.float())
        torch.nn.functional.cross_entropy(scores.float(), labels % 1000).backward()
        optimiser.step()

    return step


def medians(runs: list[Callable[[], float]], rounds: int) -> list[object]:
    """Takes the runs in turn, and gives the median rate of each, or else its error."""
    results = zip(*([_or_error(run) for run in runs] for _ in range(rounds)), strict=True)
    return [
        next((r for r in rates if isinstance(r, str)), None) or f"{statistics.median(rates):,.0f}"
        for rates in results
    ]


def print_rates(feeds: dict[str, Feed], device: str, is_brief: bool) -> None:
    seconds, rounds, models = (
        (0.1, 1, ["resnet18"]) if is_brief else (2.0, 3, ["resnet18", "resnet50"])
    )
    cores = usable_cores()
    rows = []
    for workers in sorted({1, min(4, cores), min(16, cores)}):
        runs = [functools.partial(rate, f, workers, lambda *_: 0, seconds) for f in feeds.values()]
        rows.append(["None", workers, *medians(runs, rounds), ""])
    torch.backends.cudnn.benchmark = True
    one_batch = [next(iter(feeds["torchvision"](1)))]
    for name, workers in itertools.product(models, sorted({min(2, cores), min(16, cores)})):
        step = training_step(name, device)
        sources = [*feeds.values(), lambda _: one_batch]
        runs = [functools.partial(rate, feed, workers, step, seconds) for feed in sources]
        rows.append([name, workers, *medians(runs, rounds)])
    print(f"\nImages per second: a random crop of 500 px JPEGs, by the median of {rounds} rounds.")
    print_table(["Trainer", "Workers", *feeds, "One batch, repeated"], rows)


@without_head_starts()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--brief", action="store_true")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("There is no GPU here.")
    page = io.StringIO()
    try:
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(page):
            print("# loader-workbench on a GPU")
            print_hardware(options.device)
            is_right = print_tests(Path(scratch), options.device)
            job_size = (2, 64) if options.brief else (256, 51_200)
            feeds = make_feeds(options.images, Path(scratch), options.device, job_size)
            print_rates(feeds, options.device, options.brief)
    finally:
        options.out.write_text(page.getvalue().replace(scratch, "").replace(str(Path.home()), "~"))
        print(f"{page.getvalue()}\nThis page is in {options.out}.")
    sys.exit(0 if is_right else 1)


if __name__ == "__main__":
    main()
