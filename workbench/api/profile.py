"""Finding out why a trainer waits."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from loaders import Dataset, Loader, LoaderError
from loaders import transforms as T
from loaders.errors import check_choice, checked_float, checked_positive
from loaders.introspection import unwrap_front_end
from loaders.storage import PathLike, as_path, write_text
from workbench.measuring.profiler.flame import record_flame
from workbench.measuring.profiler.recorder import Recorder
from workbench.measuring.profiler.runner import ProfileRunner, as_step
from workbench.results.profile import Advice, CacheState, ProfileResult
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
_LIVE_EVERY_S = 10.0


class Profile:
    """One measured run of a loader. Figures leave out the first batch, which is timed apart."""

    def __init__(self, result: ProfileResult) -> None:
        self._result = result

    @property
    def verdict(self) -> str:
        """The finding, the next step, and what to expect from it."""
        return " ".join(words.profile_verdict(self._result))

    @property
    def bottleneck(self) -> str:
        """One of "read", "decode", "transform", "transfer", "other" and "trainer"."""
        return self._result.bottleneck

    @property
    def advice(self) -> Advice:
        """`.step` in words, the `.load` and `.write` settings to change, and `.images_per_s`."""
        return self._result.advice or advise(self._result)

    @property
    def images_per_s(self) -> float:
        return self._result.images_per_s

    @property
    def demand(self) -> float | None:
        """The img/s that the trainer would take if it never waited."""
        return self._result.demand

    @property
    def elapsed_s(self) -> float:
        return self._result.elapsed_s

    @property
    def first_batch_s(self) -> float:
        return self._result.first_batch_s

    @property
    def stall_s(self) -> dict[str, float]:
        """The trainer's waits by cause. They add up to all of its waiting."""
        return self._result.stall_s

    @property
    def stall_share(self) -> float:
        return self._result.stall_share

    @property
    def wait_percentiles_s(self) -> dict[int, float]:
        return words.wait_percentiles_s(self._result)

    @property
    def capacity_images_per_s(self) -> dict[str, float]:
        """What each stage could deliver alone."""
        return self._result.capacity_images_per_s

    @property
    def gil_wait_s(self) -> float:
        """The time that workers spent off the CPU while they needed Python, summed."""
        return self._result.costs.gil_wait_s * self._result.images if self._result.costs else 0.0

    @property
    def cache(self) -> CacheState:
        """What was `.asked` for, whether it was `.verified`, and `.notes` on that."""
        return self._result.cache

    def to_dict(self) -> dict[str, Any]:
        """The figures above, ready for JSON."""
        names = [name for name, member in vars(Profile).items() if isinstance(member, property)]
        figures = {name: getattr(self, name) for name in names}
        figures |= {"storage": self._result.storage, "listing_s": self._result.subject.listing_s}
        return {k: v.model_dump() if hasattr(v, "model_dump") else v for k, v in figures.items()}

    def plot(self, view: str = "waits") -> Plot:
        """A matplotlib Figure of the "waits", the "stages" or the "timeline"."""
        check_choice("view", view, _PLOTS)
        return _PLOTS[view](self._result)

    def report(self, path: PathLike) -> Path:
        """Writes one HTML file that needs no network."""
        write_text(file := as_path("The report", path), pages.profile_page(self._result))
        return file

    def export_trace(self, path: PathLike) -> Path:
        """Writes the timeline for ui.perfetto.dev or chrome://tracing."""
        write_text(file := as_path("The trace", path), json.dumps(chrome_trace(self._result)))
        return file

    def save(self, path: PathLike) -> Path:
        """Writes JSON that `workbench.load` opens on any machine."""
        return self._result.save(path)

    def __repr__(self) -> str:
        result = self._result
        facts = [f"  {name:<20} {text}" for name, text in words.profile_facts(result).items()]
        notes = [*words.profile_notes(result), *([result.flame.note] if result.flame else [])]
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
        flame_graph: Whether to run for 3 s more under py-spy.
    """
    if step is not None and step_ms is not None:
        raise LoaderError("Give step or step_ms, not both.")
    if cache is not None:
        check_choice("cache", cache, ("warm", "cold"))
    seconds = checked_positive("seconds", seconds)
    step_ms = None if step_ms is None else checked_float("step_ms", step_ms, 0)
    if isinstance(loader, str | os.PathLike | Dataset):
        loader = usual_loader(loader)
    loader, on_batch, state = unwrap_front_end(loader), as_step(step, step_ms), cache
    bench = ProfileRunner.around(loader, state)  # type: ignore[arg-type]
    trainer = "step" if step is not None else "sleep" if step_ms else "none"
    result = bench.profile(loader, on_batch, trainer, seconds)
    result.advice = advise(result, bench)
    if flame_graph:
        calls_back = bool(result.costs and result.costs.python_calls > 0.05)
        result.flame = record_flame(lambda done: bench.run(on_batch, lambda *_: done()), calls_back)
    return Profile(result)


def usual_loader(data: Any, crop_size: int = 224, **settings: Any) -> Loader:
    transforms = [T.RandomResizedCrop(crop_size), T.RandomHorizontalFlip()]
    usual: dict[str, Any] = {
        "batch_size": DEFAULT_BATCH_SIZE,
        "order": "random",
        "transforms": transforms,
    }
    return Loader(data, **usual | settings)


class Watcher:
    """Stands in for a loader in a training loop. It keeps the latest 2,000 batches' timings."""

    def __init__(self, loader: Any, live: bool) -> None:
        self._loader, self._recorder, self._live = loader, Recorder(loader), live
        self._display: Any = None

    def __iter__(self) -> Iterator[Any]:
        return self._showing() if self._live else iter(self._recorder)

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._loader, name, value) if name[0] != "_" else super().__setattr__(name, value)

    def profile(self) -> Profile:
        """The profile so far. It may be asked for inside the loop."""
        result = self._recorder.result("watched", CacheState())
        result.advice = advise(result)
        return Profile(result)

    def _showing(self) -> Iterator[Any]:
        shown_s = time.monotonic()
        for batch in self._recorder:
            yield batch
            if time.monotonic() - shown_s >= _LIVE_EVERY_S and len(self._recorder) > 1:
                self._show(self.profile().verdict)
                shown_s = time.monotonic()

    def _show(self, verdict: str) -> None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if not hasattr(shell, "kernel"):
            print(verdict, file=sys.stderr, flush=True)
            return
        from IPython.display import DisplayHandle

        if self._display is None:
            self._display = DisplayHandle()  # type: ignore[no-untyped-call]
            self._display.display({"text/plain": verdict}, raw=True)
        self._display.update({"text/plain": verdict}, raw=True)


def watch(loader: Any, *, live: bool = False) -> Watcher:
    """Wraps a loader for your own training loop. Call `.profile()` on the result at any time.

    With `live`, the verdict is shown every 10 s.
    """
    return Watcher(loader, live)
