"""The one next step after a profile, and the rate to expect from it.

A pipeline runs at the rate of its slowest part: the trainer, the reads or the workers. Each
remedy changes one or two of those. The cheapest remedy that is worth having is the advice.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from loaders import LoaderError
from loaders.fields import Image
from loaders.introspection import cap_changes_crops, observe, plans_of
from loaders.settings import MAX_THREADS
from workbench.measuring.profiler.runner import ProfileRunner
from workbench.measuring.quality.fidelity import seen_size
from workbench.results.base import CACHE_SHARE_OF_MEMORY
from workbench.results.profile import Advice, ProfileResult
from workbench.tuning.grid import short_side_for

WORTHWHILE_GAIN = 1.15
_GIL_BOUND_SHARE, _USUAL_SIZE = 0.3, (375, 500)


def advise(result: ProfileResult, bench: ProfileRunner | None = None) -> Advice:
    """With a bench, remedies that need a new file are tried on a few samples."""
    if result.bottleneck == "trainer":
        return Advice(step="Leave the loader as it is: tuning it will not help")
    if not result.capacity_images_per_s or result.bottleneck == "other":
        step = "Profile it as a loaders.Loader, or a DataLoader over an ImageFolder, to see why"
        if result.costs:
            step = "Use larger batches or a lighter collate function: handing over takes the time"
        return Advice(step=step, images_per_s=result.demand, is_upper_bound=True)
    if result.bottleneck == "transfer":
        step = "Try the other decode= setting, or larger batches: the device's stages take the time"
        rate = min(result.capacity_images_per_s["decode and transform"], result.demand or math.inf)
        return Advice(step=step, images_per_s=rate, is_upper_bound=True)
    model = _Model(result)
    for advice in model.remedies(bench):
        rate = advice.images_per_s = min(advice.images_per_s or 0, model.demand)
        if rate >= min(WORTHWHILE_GAIN * result.images_per_s, model.demand):
            return advice
    return model.last_resort()


def _has_a_request_per_sample(bench: ProfileRunner) -> bool:
    """Though the samples lie together."""
    whole, is_random = bench.whole, bench.settings and bench.settings.order == "random"
    return bool(whole and whole.is_remote and is_random and whole.container(np.zeros(1, np.int64)))


def _cap_for(chain: Sequence[Any]) -> dict[str, int]:
    """The cap that suits these transforms, as a keyword of `write`, if they can bear one."""
    plans = plans_of(chain, Image(), _USUAL_SIZE)
    if cap_changes_crops(chain, observe(chain, Image(), _USUAL_SIZE)):
        return {}
    side = max(max(seen_size(plan.output_shape(*_USUAL_SIZE).shape)) for plan in plans)
    return {"max_short_side": short_side_for(side)}


class _Model:
    def __init__(self, result: ProfileResult) -> None:
        assert result.costs
        self.result, self.costs, self.cores = result, result.costs, result.machine.cores
        self.workers = max(result.subject.num_workers or 0, 1)
        self.demand = result.demand or math.inf
        self.is_ours = result.subject.kind == "loaders"
        capacity, rate = result.capacity_images_per_s, result.images_per_s
        self.cpu_s = self.costs.work_cpu_s + self.costs.read_cpu_s
        # The stage that limits the run has shown its real capacity, overheads included.
        self.read = max(capacity.get("read", math.inf), rate)
        self.work = max(min(capacity["decode and transform"], self.cores / self.cpu_s), rate)
        self.waits_on_storage = result.bottleneck == "read" and not result.is_from_memory
        if result.subject.read_concurrency and self.waits_on_storage:
            self.read = rate
        elif result.subject.read_concurrency:
            self.work = rate

    def remedies(self, bench: ProfileRunner | None) -> Iterator[Advice]:
        costs, result = self.costs, self.result
        if (
            costs.gil_wait_s > _GIL_BOUND_SHARE * costs.work_s
            and result.machine.decoder == "simplejpeg"
            and costs.python_calls <= 1  # More are the user's own functions.
        ):
            yield Advice(
                step="If the images are JPEGs, install libturbojpeg (apt's libturbojpeg0, or "
                "conda's libjpeg-turbo), so that the workers stop waiting for the GIL",
                images_per_s=min(min(self.workers, self.cores) / self.cpu_s, self.read),
                is_upper_bound=True,
            )
        if bench and self.waits_on_storage and _has_a_request_per_sample(bench):
            yield Advice(
                step="Set order='quasi_random', which reads many samples with each request",
                load={"order": "quasi_random"},
                images_per_s=bench.try_quasi_random(),
            )
        yield from self._more_threads(bench) if self.is_ours else self._more_processes(bench)
        if bench and bench.reader and bench.settings:
            yield from self._conversions(bench)

    def _more_threads(self, bench: ProfileRunner | None) -> Iterator[Advice]:
        storage, readers = self.result.storage, self.result.subject.read_concurrency
        if readers and self.waits_on_storage:
            rates = (
                storage.images_per_s if storage else {min(4 * readers, MAX_THREADS): 4 * self.read}
            )
            enough = min(0.9 * max(rates.values()), 1.3 * min(self.work, self.demand))
            level = min(level for level, rate in rates.items() if rate >= enough)
            if level > readers:
                yield Advice(
                    step=f"Set read_concurrency={level}",
                    load={"read_concurrency": level},
                    images_per_s=min(rates[level], self.work),
                    is_upper_bound=storage is None,
                )
        elif self.workers < self.cores or not readers:
            wanted = math.ceil(min(1.3 * self.demand * self.costs.work_s, self.cores))
            workers = min(max(wanted, self.workers + 1), self.cores)
            rate = min(self.work * workers / self.workers, self.cores / self.cpu_s, self.read)
            is_tried = False
            if bench and bench.reader and readers:  # Cores may be hyperthreads, or share the GIL.
                rate, is_tried = min(rate, self.work * bench.speed_up_with(workers)), True
            calls_python = self.costs.python_calls > (self.result.machine.decoder == "simplejpeg")
            yield Advice(
                step=f"Set num_workers={workers}",
                load={"num_workers": workers},
                images_per_s=rate,
                is_upper_bound=calls_python and not is_tried,
            )

    def _more_processes(self, bench: ProfileRunner | None) -> Iterator[Advice]:
        """A DataLoader's worker reads and decodes in turn, so more workers also hide reads."""
        costs = self.costs
        each_s = costs.read_s + costs.work_s
        workers = min(math.ceil(self.cores * each_s / self.cpu_s - 0.2), 8 * self.cores)
        if workers > (self.result.subject.num_workers or 0):
            rate = min(workers / each_s, self.cores / self.cpu_s)
            if self.result.subject.num_workers:  # Collating and handing over take their share.
                rate *= min(self.result.images_per_s * each_s / self.workers, 1)
            if bench and self.waits_on_storage:  # Only trying shows how many reads it will bear.
                rate = min(rate, bench.try_dataloader_workers(workers))
            yield Advice(
                step=f"Set num_workers={workers}",
                load={"num_workers": workers},
                images_per_s=rate,
                is_upper_bound=bench is None,
            )

    def _conversions(self, bench: ProfileRunner) -> Iterator[Advice]:
        steps: Any = bench.settings and bench.settings.transforms
        try:
            cap = _cap_for(steps if isinstance(steps, tuple) else ())
            for mode in ("jpg", "raw") if self.result.cache.asked == "warm" else ("jpg",):
                yield from self._conversion(bench, {"write_mode": mode} | cap)
        except LoaderError:
            return  # The profile stands without this remedy.

    def _conversion(self, bench: ProfileRunner, settings: dict[str, Any]) -> Iterator[Advice]:
        old, new = bench.try_conversion(**settings)
        memory_bytes = CACHE_SHARE_OF_MEMORY * self.result.machine.memory_bytes
        if (
            new.stored_bytes > old.stored_bytes
            and new.stored_bytes * bench.total_samples > memory_bytes
        ):
            return
        if (
            self.is_ours
            and max(old.cpu_s / new.cpu_s, old.stored_bytes / new.stored_bytes) < WORTHWHILE_GAIN
        ):
            return  # It is much as the data is already.
        work = self.cores / new.cpu_s
        if self.is_ours:  # Each part is scaled alone, since a cold read takes far more CPU.
            cpu_s = self.costs.work_cpu_s * new.work_cpu_s / old.work_cpu_s
            cpu_s += self.costs.read_cpu_s * new.read_cpu_s / old.read_cpu_s
            work = self.work * self.cpu_s / cpu_s
        read, size_share = math.inf, new.stored_bytes / old.stored_bytes
        if self.result.cache.asked != "warm":
            readers = self.result.subject.read_concurrency or max(self.cores, 8)
            read = bench.read_rate(readers, size_share).images_per_s / max(size_share, 1)
        arguments = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        then = "" if self.is_ours else " and load it with loaders.Loader"
        yield Advice(
            step=f"Convert the data with loaders.write({arguments}){then}; workbench.sweep shows "
            "what that costs in fidelity",
            write=settings,
            images_per_s=min(work, read),
        )

    def last_resort(self) -> Advice:
        costs, bottleneck = self.costs, self.result.bottleneck
        place = self.result.subject.place
        if self.waits_on_storage and place and place.is_remote:
            step, rate = "Set stage_to to a local disk, for the epochs after the first", self.work
        elif self.waits_on_storage:
            step, rate = (
                "Move the data to faster storage, or give it room in the page cache",
                self.work,
            )
        elif bottleneck == "transform" and costs.decode_s:
            step = f"Make {costs.slowest_step or 'the transforms'} cheaper, or use more cores"
            rate = min(self.work * costs.work_s / costs.decode_s, self.read)
        else:
            step, rate = "Use more cores, or find a cheaper format with workbench.sweep", self.read
        rate = min(rate, self.demand)
        return Advice(
            step=step, images_per_s=rate if rate < math.inf else None, is_upper_bound=True
        )
