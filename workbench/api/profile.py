"""Finding out why a trainer waits."""

import json
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

from pydantic import BaseModel

from loaders import Dataset, Loader, LoaderError
from loaders import transforms as T
from loaders.errors import check_choice, checked_float, checked_positive
from loaders.introspection import unwrap_front_end
from loaders.storage import PathLike, as_path, write_text
from workbench.measuring.profiler.flame import record_flame
from workbench.measuring.profiler.runner import ProfileRunner, TrainingStep, as_step
from workbench.measuring.trials.process import StoppedError
from workbench.results.base import Cache
from workbench.results.profile import Advice, CacheState, ProfileResult
from workbench.results.study import USUAL_CROP
from workbench.results.units import printable
from workbench.tuning.advice import advise
from workbench.tuning.grid import DEFAULT_BATCH_SIZE
from workbench.views import pages, profile_plots, words
from workbench.views.figures import Plot
from workbench.views.trace import chrome_trace

_PLOTS = {
    "waits": profile_plots.waits,
    "stages": profile_plots.capacities,
    "timeline": profile_plots.timeline,
}


class Profile:
    """The measurements of one loader. Figures leave out the first batch, which is timed apart."""

    def __init__(self, result: ProfileResult) -> None:
        self._result = result

    @property
    def verdict(self) -> str:
        """The finding, the next step, and what to expect from it."""
        return " ".join(words.profile_verdict(self._result))

    @property
    def bottleneck(self) -> str:
        """What sets the pace: "trainer", or a key of `stall_s`."""
        return self._result.bottleneck

    @property
    def advice(self) -> Advice:
        """What to do next: `.step` in words, `.load` and `.write` settings, and `.images_per_s`."""
        return self._result.advice or advise(self._result)

    @property
    def images_per_s(self) -> float:
        """The rate at which the trainer got images."""
        return self._result.images_per_s

    @property
    def demand(self) -> float | None:
        """The img/s that the trainer would take if it never waited."""
        return self._result.demand

    @property
    def elapsed_s(self) -> float:
        """The time that the figures cover."""
        return self._result.elapsed_s

    @property
    def first_batch_s(self) -> float:
        """The wait for the first batch."""
        return self._result.first_batch_s

    @property
    def stall_s(self) -> dict[str, float]:
        """The trainer's waits by cause. They add up to all of its waiting.

        The causes are "read", "decode", "transform", "transfer" and "other". A DataLoader may also
        have "collate", "handover" and "startup".
        """
        return self._result.stall_s

    @property
    def stall_share(self) -> float:
        """The share of its time that the trainer spent waiting."""
        return self._result.stall_share

    @property
    def wait_percentiles_s(self) -> dict[int, float]:
        """The trainer's wait for one batch, by percentile."""
        return words.wait_percentiles_s(self._result)

    @property
    def capacity_images_per_s(self) -> dict[str, float]:
        """What each stage could deliver alone."""
        return self._result.capacity_images_per_s

    @property
    def gil_wait_s(self) -> float:
        """The time that workers spent off the CPU while they needed Python, summed."""
        costs = self._result.costs
        return costs.gil_wait_s * self._result.images if costs else 0.0

    @property
    def cache(self) -> CacheState:
        """The page cache's state: what was `.asked` for, whether it was `.verified`, `.notes`."""
        return self._result.cache

    @property
    def internal_result(self) -> ProfileResult:
        """The document that `save` writes, for the workbench's own modules. Not public."""
        return self._result

    def to_dict(self) -> dict[str, Any]:
        """Gives every public property, and a few facts of the storage, ready for JSON."""
        figures = {
            name: getattr(self, name)
            for name, member in vars(Profile).items()
            if isinstance(member, property) and not name.startswith("internal_")
        }
        figures["storage"] = self._result.storage
        figures["listing_s"] = self._result.subject.listing_s
        return {
            name: value.model_dump() if isinstance(value, BaseModel) else value
            for name, value in figures.items()
        }

    def plot(self, view: str = "waits") -> Plot:
        """Draws a matplotlib Figure of the "waits", the "stages" or the "timeline"."""
        check_choice("view", view, _PLOTS)
        return _PLOTS[view](self._result)

    def report(self, path: PathLike) -> Path:
        """Writes one HTML file that needs no network."""
        file = as_path("The report", path)
        write_text(file, pages.profile_page(self._result))
        return file

    def export_trace(self, path: PathLike) -> Path:
        """Writes the timeline for ui.perfetto.dev or chrome://tracing."""
        file = as_path("The trace", path)
        write_text(file, json.dumps(chrome_trace(self._result)))
        return file

    def save(self, path: PathLike) -> Path:
        """Writes JSON that `workbench.load` opens on any machine."""
        return self._result.save(path)

    def __repr__(self) -> str:
        result = self._result
        facts = [f"  {name:<20} {text}" for name, text in words.profile_facts(result).items()]
        notes = list(words.profile_notes(result))
        if result.flame:
            notes.append(result.flame.note)
        lines = [*words.profile_verdict(result), "", *facts, "", *notes]
        return printable("\n".join(lines).strip())

    def _repr_html_(self) -> str:
        return pages.profile_page(self._result, is_fragment=True)


def profile(
    loader: Any,
    *,
    step: Callable[..., object] | None = None,
    step_ms: float | None = None,
    cache: str | None = "warm",
    seconds: float = 5.0,
    flame_graph: bool = False,
) -> Profile:
    """Runs a loader for a few seconds, and says what the trainer waits for.

    Args:
        loader: A `loaders.Loader`, which keeps its epoch; a torch DataLoader; or any iterable of
            batches. A path or a Dataset gets a Loader with a random crop to 224 px and a flip.
        step: The training step, which takes a batch or its parts. It really runs.
        step_ms: A step's time, in place of `step`. With neither, the loader runs alone.
        cache: "warm" first reads the data into the page cache, and "cold" drops it from there.
            None leaves the cache as it is.
        seconds: How long to measure.
        flame_graph: Whether to add one. Python that was not timed is run for 3 s under py-spy.
    """
    options = ProfileOptions(step, step_ms, cache, seconds, flame_graph)
    if isinstance(loader, str | os.PathLike | Dataset):
        loader = default_loader(loader)
    return run_profile(unwrap_front_end(loader), options)


@dataclass
class ProfileOptions:
    """The checked keywords of `profile`."""

    step: Callable[..., object] | None = None
    step_ms: float | None = None
    cache: str | None = "warm"
    seconds: float = 5.0
    flame_graph: bool = False

    def __post_init__(self) -> None:
        if self.step is not None and self.step_ms is not None:
            raise LoaderError("Give step or step_ms, not both.")
        if self.cache is not None:
            check_choice("cache", self.cache, ("warm", "cold"))
        self.seconds = checked_positive("seconds", self.seconds)
        if self.step_ms is not None:
            self.step_ms = checked_float("step_ms", self.step_ms, 0)

    @property
    def trainer(self) -> Literal["step", "sleep", "none"]:
        if self.step is not None:
            return "step"
        return "sleep" if self.step_ms else "none"


def run_profile(
    loader: Any,
    options: ProfileOptions,
    *,
    is_tuned: bool = False,
    stop: threading.Event | None = None,
) -> Profile:
    """Profiles a loader, which `is_tuned` if a study has been made for it.

    Setting `stop` raises a StoppedError. With it, the trainer can only be one of `step_ms`.
    """
    on_batch = as_step(options.step, options.step_ms)
    if stop:
        on_batch = _stoppable_sleep(stop, options.step_ms or 0)
    runner = ProfileRunner.around(loader, cast(Cache | None, options.cache))
    result = runner.profile(loader, on_batch, options.trainer, options.seconds)
    result.advice = advise(result, runner, is_tuned)
    if options.flame_graph:
        result.flame = record_flame(result, runner, on_batch)
    return Profile(result)


def _stoppable_sleep(stop: threading.Event, step_ms: float) -> TrainingStep:
    def sleep(_batch: Any) -> None:
        if stop.wait(step_ms / 1e3):
            raise StoppedError

    return sleep


def default_loader(data: Any, crop_size: int = USUAL_CROP, **settings: Any) -> Loader:
    """Makes the Loader that is profiled when only data is given. `settings` override its own."""
    defaults: dict[str, Any] = {
        "batch_size": DEFAULT_BATCH_SIZE,
        "order": "random",
        "transforms": [T.RandomResizedCrop(crop_size), T.RandomHorizontalFlip()],
    }
    return Loader(data, **defaults | settings)
