"""A copy of a DataLoader whose workers report how long each batch took them, and what for."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils import data

from loaders.timeline import now_ns
from workbench.measuring.dataloaders.copying import changed_copy, settings_of
from workbench.measuring.dataloaders.stopwatch import Lap, Stopwatch
from workbench.measuring.dataloaders.tracing import Trace, Tracer

_TRACED_SHARE = 0.1
"""The share of a worker's time in which it is traced."""


@dataclass
class Report:
    """What a worker did for one batch."""

    worker: int
    samples: int | None
    """None if the dataset makes the batches itself."""
    fetching: Lap
    collating: Lap
    trace: Trace
    """The split of those calls into the dataset that were traced."""
    first_trace: Trace
    """That of a worker's very first call, which may also import modules and open files."""
    pickling_cpu_ns: int = 0
    """The time for which the worker's other thread packed the batch up for the trainer."""
    starts_workers: bool = False
    """Whether the workers were started for this batch."""


class TimedLoader(data.IterableDataset[Any]):
    """Gives a DataLoader's batches unchanged, and keeps a Report on each.

    `changes` replace settings of the DataLoader. Its other attributes are read from it. It is an
    IterableDataset so that a WebLoader takes it as a stage.
    """

    def __init__(self, loader: Any, **changes: Any) -> None:
        self._loader = loader
        self._changes = changes
        self._reports: list[Report] = []
        self._copy_loader()

    def _copy_loader(self) -> None:
        loader = self._loader
        meter = _Meter(loader.dataset)
        is_iterable = isinstance(loader.dataset, data.IterableDataset)
        self.timed_copy = changed_copy(
            loader,
            dataset=(_TimedIterable if is_iterable else _TimedIndexed)(loader.dataset, meter),
            collate_fn=_TimedCollate(loader.collate_fn, meter, loader.batch_sampler is not None),
            **self._changes,
        )
        self._copied_settings = settings_of(loader)
        self._has_workers = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return len(self.timed_copy)

    def __iter__(self) -> Iterator[Any]:
        now = settings_of(self._loader)
        if any(now.get(name) is not then for name, then in self._copied_settings.items()):
            self._copy_loader()  # The user has changed theirs between epochs.
        starts_workers = self.timed_copy.num_workers > 0 and not self._has_workers
        self._has_workers = self.timed_copy.persistent_workers
        for before, batch, after, report in self.timed_copy:
            report.pickling_cpu_ns = after.cpu_ns - before.cpu_ns
            report.starts_workers = starts_workers
            starts_workers = False
            self._reports.append(report)
            yield batch

    def take_reports(self) -> list[Report]:
        """Gives the reports on the batches since the last call."""
        reports, self._reports = self._reports, []
        return reports


class _PicklingMark:
    """Notes the CPU time of the thread that pickles it. Two around a batch time its pickling."""

    def __init__(self, cpu_ns: int = 0) -> None:
        self.cpu_ns = cpu_ns

    def __reduce__(self) -> tuple[Any, ...]:
        return _PicklingMark, (time.thread_time_ns(),)


class _Meter:
    """Times one worker's calls into the dataset, and traces some of them."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._tracer: Tracer | None = None
        self._traced_ns = 0
        self._total_ns = 0
        self._begin_batch()

    def _begin_batch(self) -> None:
        self._stopwatch: Stopwatch | None = None
        self._trace: Trace = {}
        self._first_trace: Trace = {}

    def fetch(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._stopwatch = self._stopwatch or Stopwatch()
        if self._tracer is None:
            self._tracer = Tracer(self._dataset)
            return self._tracer.run(self._first_trace, function, *arguments)
        is_traced = self._traced_ns <= _TRACED_SHARE * self._total_ns
        start_ns = now_ns()
        if is_traced:
            item = self._tracer.run(self._trace, function, *arguments)
        else:
            item = function(*arguments)
        spent_ns = now_ns() - start_ns
        self._total_ns += spent_ns
        self._traced_ns += is_traced * spent_ns
        return item

    def forget_unfinished_batch(self) -> None:
        """Drops the start of a batch that an error, or the end of the data, has cut short."""
        self._begin_batch()

    def collate(self, collate: Callable[[Any], Any], items: Any, count: int | None) -> Any:
        stopwatch = self._stopwatch or Stopwatch()
        traces = self._trace, self._first_trace
        self._begin_batch()
        fetching = stopwatch.lap()
        batch = collate(items)
        worker = getattr(data.get_worker_info(), "id", 0)
        report = Report(worker, count, fetching, stopwatch.lap(), *traces)
        return _PicklingMark(), batch, _PicklingMark(), report


class _TimedCollate:
    """The user's collate function, which ends the timing of a batch."""

    def __init__(self, collate: Callable[[Any], Any], meter: _Meter, gets_lists: bool) -> None:
        self._collate = collate
        self._meter = meter
        self._gets_lists = gets_lists

    def __call__(self, items: Any) -> Any:
        is_counted = self._gets_lists and isinstance(items, list)
        return self._meter.collate(self._collate, items, len(items) if is_counted else None)


class _TimedDataset:
    """Stands in for a dataset. A worker_init_fn finds the real one's class and attributes."""

    _timed_dataset: Any
    _timing_meter: _Meter

    def __init__(self, dataset: Any, meter: _Meter) -> None:
        vars(self).update(_timed_dataset=dataset, _timing_meter=meter)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._timed_dataset)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self._timed_dataset, self._timing_meter)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._timed_dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._timed_dataset, name, value)

    def __len__(self) -> int:
        return len(self._timed_dataset)


class _TimedIndexed(_TimedDataset):
    def __getitem__(self, index: Any) -> Any:
        return self._timing_meter.fetch(self._timed_dataset.__getitem__, index)

    def __getitems__(self, indices: list[Any]) -> Any:
        self._timing_meter.forget_unfinished_batch()
        if fetch_all := getattr(self._timed_dataset, "__getitems__", None):
            return self._timing_meter.fetch(fetch_all, indices)
        return [self[index] for index in indices]


class _TimedIterable(_TimedDataset):
    def __iter__(self) -> Iterator[Any]:
        self._timing_meter.forget_unfinished_batch()
        items = iter(self._timed_dataset)
        return map(self._timing_meter.fetch, itertools.repeat(next), itertools.repeat(items))
