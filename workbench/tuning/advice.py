"""The profiler's advice: the one next step after a profile, and the rate to expect from it.

A pipeline runs at the rate of its slowest part: the trainer, the reads or the workers. Each
remedy changes one or two of those. The cheapest remedy that is worth having is the advice.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from loaders import LoaderError
from loaders.fields import Image, Raster
from loaders.introspection import Function, cap_changes_crops, every_transform, observe, plans_of
from loaders.settings import MAX_THREADS, default_readers
from workbench.measuring.profiler.runner import ProfileRunner
from workbench.measuring.quality.fidelity import seen_size
from workbench.results.base import CACHE_SHARE_OF_MEMORY
from workbench.results.profile import Advice, ProfileResult
from workbench.tuning.grid import short_side_for

WORTHWHILE_GAIN = 1.15
"""A remedy must multiply the rate by this much, unless it meets the trainer's demand."""
_GIL_BOUND_SHARE = 0.3
"""Workers that wait for the GIL for more than this share of their time are limited by it."""
_HEADROOM = 1.3
"""A stage is given this many times the capacity that it needs."""
_NEARLY_BEST_SHARE = 0.9
_UNPROBED_READER_FACTOR = 4
"""Without a probe of the storage, this many times the readers are advised."""
_MAX_PROCESSES_PER_CORE = 8
_IGNORED_PART_OF_A_PROCESS = 0.2
_USUAL_IMAGE_SIZE = (375, 500)
_OVERHEAD_CURES = {
    "other": "Use larger batches or a lighter collate function: handing over takes the time",
    "collate": "Make collate_fn cheaper, or move its work to the GPU",
    "handover": "Send less between the processes: give each batch as a few uint8 tensors, not as "
    "arrays, lists or floats, and convert it on the GPU",
    "startup": "Set persistent_workers=True",
}


def advise(
    result: ProfileResult, runner: ProfileRunner | None = None, is_tuned: bool = False
) -> Advice:
    """Finds the next step. With a runner, remedies are tried on a few samples where they can be.

    `is_tuned` says that a study has compared the ways of storing, so none is advised.
    """
    if result.bottleneck == "trainer":
        return Advice(step="Leave the loader as it is: tuning it will not help")
    if not result.capacity_images_per_s:
        step = "Profile the torch DataLoader or the loaders.Loader inside it, to see why"
        return Advice(step=step, images_per_s=result.demand, is_upper_bound=True)
    if result.bottleneck in _OVERHEAD_CURES:
        return _without_overhead(result)
    demand = result.demand or math.inf
    if result.bottleneck == "transfer":
        step = "Try the other decode= setting, or larger batches: the device's stages take the time"
        rate = min(result.capacity_images_per_s["decode and transform"], demand)
        return Advice(step=step, images_per_s=rate, is_upper_bound=True)
    model = _PipelineModel(result, is_tuned)
    for advice in model.remedies(runner):
        advice.images_per_s = min(advice.images_per_s or 0, demand)
        if advice.images_per_s >= min(WORTHWHILE_GAIN * result.images_per_s, demand):
            return advice
    return model.last_resort()


def _without_overhead(result: ProfileResult) -> Advice:
    """Gives the cure for a bottleneck that is no stage of a sample, and the rate if it all went."""
    cause = result.bottleneck
    rate = result.images_per_s / max(1 - result.stall_shares[cause], 1e-3)
    assert result.costs
    samples_s = result.costs.decode_s + result.costs.transform_s
    rate = min(rate, result.machine.cores / min(samples_s, result.costs.work_cpu_s or samples_s))
    return Advice(
        step=_OVERHEAD_CURES[cause],
        load={"persistent_workers": True} if cause == "startup" else {},
        images_per_s=max(min(rate, result.demand or math.inf), result.images_per_s),
        is_upper_bound=True,
    )


def _has_a_request_per_sample(runner: ProfileRunner) -> bool:
    """Tells whether random order fetches samples one by one that lie together in a bucket."""
    data = runner.whole
    if not (data and data.is_remote and runner.settings and runner.settings.order == "random"):
        return False
    return bool(data.container(np.zeros(1, np.int64)))


def _cap_for(chain: Sequence[Any]) -> dict[str, int]:
    """Returns the cap that suits these transforms as a keyword of `write`, if they can bear one."""
    plans = plans_of(chain, Image(), _USUAL_IMAGE_SIZE)
    if cap_changes_crops(chain, observe(chain, Image(), _USUAL_IMAGE_SIZE)):
        return {}
    crop = max(max(seen_size(plan.output_shape(*_USUAL_IMAGE_SIZE).shape)) for plan in plans)
    return {"max_short_side": short_side_for(crop)}


class _PipelineModel:
    """The img/s that the profiled reads and workers can deliver, and what would raise them."""

    def __init__(self, result: ProfileResult, is_tuned: bool) -> None:
        assert result.costs
        self.result = result
        self.is_tuned = is_tuned
        self.costs = result.costs
        self.cores = result.machine.cores
        self.workers = max(result.subject.num_workers or 0, 1)
        self.readers = result.subject.read_concurrency
        self.demand = result.demand or math.inf
        self.is_ours = result.subject.kind == "loaders"
        self.uses_simplejpeg = result.machine.decoder == "simplejpeg"
        self.waits_on_storage = result.bottleneck == "read" and not result.is_from_memory
        self.cpu_s = self.costs.work_cpu_s + self.costs.read_cpu_s
        self.cpu_bound_rate = self.cores / self.cpu_s

        capacity = result.capacity_images_per_s
        rate = result.images_per_s
        self.read_rate = max(capacity.get("read", math.inf), rate)
        self.work_rate = max(min(capacity["decode and transform"], self.cpu_bound_rate), rate)
        # The stage that limited the profile has shown its real capacity, overheads included.
        if self.readers and self.waits_on_storage:
            self.read_rate = rate
        elif self.readers:
            self.work_rate = rate

    def remedies(self, runner: ProfileRunner | None) -> Iterator[Advice]:
        """Yields the remedies that apply, cheapest first. Each is tried only when it is reached."""
        yield from self._install_turbojpeg()
        if runner and self.waits_on_storage and _has_a_request_per_sample(runner):
            yield Advice(
                step="Set order='quasi_random', which reads many samples with each request",
                load={"order": "quasi_random"},
                images_per_s=runner.try_quasi_random(),
            )
        if not self.is_ours:
            yield from self._more_processes(runner)
        elif self.readers and self.waits_on_storage:
            yield from self._more_readers(self.readers)
        elif self.workers < self.cores or not self.readers:
            yield self._more_workers(runner)
        if self.is_tuned:
            return
        if runner and runner.reader and runner.settings and not self._stays_in_python(runner):
            yield from self._conversions(runner, runner.settings.transforms)

    def _stays_in_python(self, runner: ProfileRunner) -> bool:
        """Whether a DataLoader is held up by transforms that our Loader would run in Python."""
        if self.is_ours or self.result.bottleneck != "transform" or not runner.settings:
            return False
        chain: Any = runner.settings.transforms
        return any(isinstance(step, Function) for step in every_transform(chain))

    def _install_turbojpeg(self) -> Iterator[Advice]:
        """Advises the library if it is decoding, and no transform, that waits for the GIL."""
        is_gil_bound = self.costs.gil_wait_s > _GIL_BOUND_SHARE * self.costs.work_s
        if is_gil_bound and self.uses_simplejpeg and not self.costs.steps_s:
            yield Advice(
                step="If the images are progressive JPEGs, install libturbojpeg (apt's "
                "libturbojpeg0, or conda's libjpeg-turbo), so that the workers stop waiting for "
                "the GIL",
                images_per_s=min(min(self.workers, self.cores) / self.cpu_s, self.read_rate),
                is_upper_bound=True,
            )

    def _more_readers(self, readers: int) -> Iterator[Advice]:
        """Advises the fewest readers that are nearly the fastest, or that outrun the rest."""
        probe = self.result.storage
        if probe:
            rates = probe.images_per_s
        else:
            guess = min(_UNPROBED_READER_FACTOR * readers, MAX_THREADS)
            rates = {guess: _UNPROBED_READER_FACTOR * self.read_rate}
        needed_rate = _HEADROOM * min(self.work_rate, self.demand)
        enough = min(_NEARLY_BEST_SHARE * max(rates.values()), needed_rate)
        advised = min(count for count, rate in rates.items() if rate >= enough)
        if advised > readers:
            yield Advice(
                step=f"Set read_concurrency={advised}",
                load={"read_concurrency": advised},
                images_per_s=min(rates[advised], self.work_rate),
                is_upper_bound=probe is None,
            )

    def _more_workers(self, runner: ProfileRunner | None) -> Advice:
        """Advises as many of our worker threads as the demand needs, up to one per core."""
        needed = math.ceil(min(_HEADROOM * self.demand * self.costs.work_s, self.cores))
        workers = min(max(needed, self.workers + 1), self.cores)
        rate = min(self.work_rate * workers / self.workers, self.cpu_bound_rate, self.read_rate)
        is_upper_bound = self.costs.python_calls > 0
        if runner and runner.reader and self.readers:
            # Only trying shows whether the cores are hyperthreads, or the workers share the GIL.
            rate = min(rate, self.work_rate * runner.speed_up_with(workers))
            is_upper_bound = False
        return Advice(
            step=f"Set num_workers={workers}",
            load={"num_workers": workers},
            images_per_s=rate,
            is_upper_bound=is_upper_bound,
        )

    def _more_processes(self, runner: ProfileRunner | None) -> Iterator[Advice]:
        """Advises enough DataLoader workers to keep every core busy.

        Such a worker reads and decodes in turn, so more workers than cores also hide the reads.
        """
        # Where every core has a worker, some of the workers' time is spent queueing for one.
        is_crowded = self.workers >= self.cores
        image_s = self.costs.read_s + (self.costs.work_cpu_s if is_crowded else self.costs.work_s)
        needed = math.ceil(self.cores * image_s / self.cpu_s - _IGNORED_PART_OF_A_PROCESS)
        workers = min(needed, _MAX_PROCESSES_PER_CORE * self.cores)
        present = self.result.subject.num_workers or 0
        if workers <= present:
            return
        rate = min(workers / image_s, self.cpu_bound_rate)
        if present:  # Collating and handing over take their share.
            rate *= min(self.result.images_per_s * image_s / present, 1)
        if (
            runner and runner.reader and self.waits_on_storage
        ):  # Only trying shows how many reads it will bear.
            rate = min(rate, runner.try_dataloader_workers(workers))
        yield Advice(
            step=f"Set num_workers={workers}",
            load={"num_workers": workers},
            images_per_s=rate,
            is_upper_bound=runner is None or (self.waits_on_storage and not runner.reader),
        )

    def _conversions(self, runner: ProfileRunner, transforms: object) -> Iterator[Advice]:
        """Advises storing the images as JPEG and then, if the profile was warm, as raw pixels."""
        modes = ["jpg", "raw"] if self.result.cache.asked == "warm" else ["jpg"]
        types = runner.whole.fields.values() if runner.whole else ()
        is_raster = any(isinstance(field, Raster) for field in types)
        try:
            if is_raster:
                yield from self._conversion(runner, {"write_mode": "raw"})
                return
            has_buckets = runner.settings and runner.settings.buckets
            chain = transforms if isinstance(transforms, tuple) else ()
            cap = {} if has_buckets else _cap_for(chain)
            for mode in modes:
                yield from self._conversion(runner, {"write_mode": mode} | cap)
        except LoaderError:
            return  # The profile stands without this remedy.

    def _conversion(self, runner: ProfileRunner, settings: dict[str, Any]) -> Iterator[Advice]:
        """Converts a few samples, and advises converting all if that changes enough."""
        old, new = runner.try_conversion(**settings)
        cache_bytes = CACHE_SHARE_OF_MEMORY * self.result.machine.memory_bytes
        is_larger = new.stored_bytes > old.stored_bytes
        if is_larger and new.stored_bytes * runner.total_samples > cache_bytes:
            return
        if self.is_ours:
            if max(old.cpu_s / new.cpu_s, old.stored_bytes / new.stored_bytes) < WORTHWHILE_GAIN:
                return  # It is much as the data is already.
            # Each part is scaled alone, since a cold read takes far more CPU.
            cpu_s = self.costs.work_cpu_s * new.work_cpu_s / old.work_cpu_s
            cpu_s += self.costs.read_cpu_s * new.read_cpu_s / old.read_cpu_s
            rate = self.work_rate * self.cpu_s / cpu_s
        else:
            rate = self.cores / new.cpu_s
        if self.result.cache.asked != "warm":
            size_ratio = new.stored_bytes / old.stored_bytes
            reading = runner.read_rate(self.readers or default_readers(self.cores), size_ratio)
            rate = min(rate, reading.images_per_s / max(size_ratio, 1))
        arguments = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        then = ""
        more = "workbench.sweep shows what that costs in fidelity"
        if not self.is_ours:
            then = " and load it with loaders.Loader"
            more = "workbench.sweep(loader) gives the code, and tries cures that take less effort"
        yield Advice(
            step=f"Convert the data with loaders.write({arguments}){then}; {more}",
            write=settings,
            images_per_s=rate,
        )

    def last_resort(self) -> Advice:
        """Gives the advice for when no setting helps. Its rate is that of the next limit."""
        costs = self.costs
        storage = self.result.subject.place
        if self.waits_on_storage and storage and storage.is_remote:
            step = "Set stage_to to a local disk, for the epochs after the first"
            rate = self.work_rate
        elif self.waits_on_storage:
            step = "Move the data to faster storage, or give it room in the page cache"
            rate = self.work_rate
        elif self.result.bottleneck == "transform" and costs.decode_s > 0:
            part = costs.slowest_part("transform")
            slowest = (part.step or "that line") if part else costs.slowest_step
            step = f"Make {slowest or 'the transforms'} cheaper, or use more cores"
            rate = min(self.work_rate * costs.work_s / costs.decode_s, self.read_rate)
        elif self.is_tuned:
            step = "Use more cores, or choose a faster one of the study's settings, if it has one"
            rate = math.inf
        else:
            step = "Use more cores, or find a cheaper format"
            step += " with workbench.sweep" if self.is_ours else ""
            rate = self.read_rate if self.is_ours else math.inf
        if not self.is_ours and not self.is_tuned:
            step += ". workbench.sweep(loader) tries loaders.Loader and other formats on it"
        rate = min(rate, self.demand)
        return Advice(
            step=step, images_per_s=rate if rate < math.inf else None, is_upper_bound=True
        )
