"""The profiler on hand-written datasets, against a stopwatch and against differencing runs.

A cause is set from outside: by a slow mount, large JPEGs, a costly recipe or a collate function.
"""

import itertools
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, default_collate

import workbench as wb
from benchmarks import own_datasets as own
from workbench.results.units import count_text

BATCH = 16
STAGES = ("read", "decode", "transform", "batching")
_TIMED_BATCHES = 6
_DATASETS: dict[str, tuple[Callable[..., Any], Callable[[bool], Any]]] = {
    "Pillow": (own.PillowDataset, own.torchvision_recipe),
    "OpenCV": (own.OpenCvDataset, own.albumentations_recipe),
    "torchvision.io": (own.TorchvisionIoDataset, own.torchvision_recipe),
    "TurboJPEG": (own.TurboJpegDataset, own.albumentations_recipe),
    "Hugging Face": (own.hugging_face_dataset, own.torchvision_recipe),
    "WebDataset": (own.web_dataset, own.torchvision_recipe),
}
_COLLATES = {"collate": own.collate_with_sorting, "handover": own.collate_to_lists}


@dataclass
class OwnSituation:
    library: str
    cause: str
    workers: int

    @property
    def name(self) -> str:
        return f"{self.library}, {count_text(self.workers, 'worker')}"

    @property
    def mount(self) -> tuple[float, float] | None:
        return (10, 5) if self.cause == "read" else None

    @property
    def data(self) -> str:
        folder = "large" if self.cause == "decode" else "photos"
        return f"{folder}-shards" if self.library == "WebDataset" else folder

    def recipe(self) -> Any:
        return _DATASETS[self.library][1](self.cause == "transform")

    def loader(self, folder: Path, transform: Any = None, is_plain: bool = False) -> Any:
        dataset = _DATASETS[self.library][0](folder / self.data, transform or self.recipe())
        shuffle = not isinstance(dataset, IterableDataset)
        collate = None if is_plain else _COLLATES.get(self.cause)
        return DataLoader(dataset, BATCH, shuffle, num_workers=self.workers, collate_fn=collate)


OWN_SITUATIONS = [
    OwnSituation(library, cause, workers)
    for library, causes in {
        "Pillow": [("read", 2), ("decode", 2), ("transform", 0)],
        "OpenCV": [("read", 0), ("decode", 0), ("transform", 2), ("collate", 2), ("handover", 2)],
        "torchvision.io": [("read", 2), ("decode", 1)],
        "TurboJPEG": [("read", 1), ("transform", 2)],
        "Hugging Face": [("decode", 2), ("transform", 0)],
        "WebDataset": [("read", 2), ("decode", 0), ("transform", 2)],
    }.items()
    for cause, workers in causes
]


def stopwatch_shares(situation: OwnSituation, folder: Path) -> dict[str, float]:
    """Times the stages of some batches, in this process and with a worker's threads.

    Decoding is a dataset's `load` without its transform, or else the whole item without that.
    """
    seconds = dict.fromkeys(("item", "load", "transform", "batching"), 0.0)

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            start_s = time.perf_counter()
            result = function(*arguments, **keywords)
            seconds[name] += time.perf_counter() - start_s
            return result

        return call

    dataset = situation.loader(folder, timed("transform", situation.recipe())).dataset
    if isinstance(dataset, own.TableDataset):
        dataset.load = timed("load", dataset.load)
    is_iterable = isinstance(dataset, IterableDataset)
    items = iter(dataset) if is_iterable else (dataset[n] for n in range(len(dataset)))
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if situation.workers else threads)
    next(items)
    seconds = dict.fromkeys(seconds, 0.0)
    for _ in range(_TIMED_BATCHES):
        samples = timed("item", list)(itertools.islice(items, BATCH))
        timed("batching", _COLLATES.get(situation.cause, default_collate))(samples)
    torch.set_num_threads(threads)
    decode_s = (seconds["load"] or seconds["item"]) - seconds["transform"]
    stages_s = (0, decode_s, seconds["item"] - decode_s, seconds["batching"])
    return {stage: spent_s / sum(stages_s) for stage, spent_s in zip(STAGES, stages_s, strict=True)}


def examine_own(
    situation: OwnSituation,
    local: Path,
    folder: Path,
    plain_s: Callable[[Any, Path, bool], float],
    seconds: float,
    rounds: int,
) -> list[str]:
    """`plain_s(loader, its data, is_cold)` is the time per image of a plain loop."""
    is_cold = situation.mount is not None
    data = local / situation.data
    found = []
    pairs = []
    warnings.simplefilter("ignore")
    for _ in range(rounds):
        profile = wb.profile(
            situation.loader(folder), cache="cold" if is_cold else "warm", seconds=seconds
        )
        found.append(profile.bottleneck)
        shares = {cause: spent_s / profile.elapsed_s for cause, spent_s in profile.stall_s.items()}
        shares["batching"] = shares.get("collate", 0) + shares.get("handover", 0)
        truth = stopwatch_shares(situation, local)
        # A stopwatch cannot see storage or the processes, so those are taken away and timed again.
        if stage := {"read": "read", "handover": "batching"}.get(situation.cause):
            total_s = plain_s(situation.loader(folder), data, is_cold)
            rest = plain_s(situation.loader(local, is_plain=True), data, False) / total_s
            truth = {name: share * rest for name, share in truth.items()}
            truth[stage] += 1 - rest
        pairs.append([(100 * shares[stage], 100 * truth[stage]) for stage in STAGES])
    medians = [
        [statistics.median(values) for values in zip(*of_stage, strict=True)]
        for of_stage in zip(*pairs, strict=True)
    ]
    return [
        situation.name,
        situation.cause,
        f"{found.count(situation.cause)} of {rounds}",
        *(f"{ours:.0f} / {true:.0f}" for ours, true in medians),
        f"{max(abs(ours - true) for ours, true in medians):.0f}",
    ]
