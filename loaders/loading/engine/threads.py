"""The threads of one epoch, and the queues between them."""

import ctypes
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError

import numpy as np

from loaders.imaging.decoder import Decoder
from loaders.interrupts import guarding_callbacks
from loaders.loading.engine import thread_loops
from loaders.loading.engine.pipes import STOP, Queue
from loaders.loading.engine.python_reads import Fallback, Read
from loaders.native import LIBC, Scratch, address_of, function_address, new_struct
from loaders.storage.checksum import native_hash
from loaders.threads import reporting_thread_limits
from loaders.timeline import JOB_TIMING

_MOST_JOBS_PER_BATCH = 250
_JOB_BYTES = 1 << 19
"""Enough that handing a job over costs little, and little enough to be in cache for its worker."""
_FOREVER = 1 << 62
_JOIN_S = 2.0


class Engine:
    """Reads and transforms the values of up to `slots` batches at once.

    Each thread holds this object, and this object holds all the memory that the threads use.
    With no workers there are no threads, and `wait` does the work.
    """

    def __init__(
        self,
        slots: int,
        readers: int,
        workers: int,
        key: int,
        library: ctypes.CDLL | None,
        os_cache: bool = True,
    ) -> None:
        self._process = os.getpid()
        self._workers = workers
        self._file_bytes = _JOB_BYTES  # For files not yet opened: the mean of the last batch.
        self._to_read, self._free, self._to_work, self._done = (Queue() for _ in range(4))
        self._jobs = np.zeros((slots, _MOST_JOBS_PER_BATCH), thread_loops.JOB)
        self._jobs["slot"] = np.arange(slots)[:, None]
        self._timings = np.zeros((slots, _MOST_JOBS_PER_BATCH), JOB_TIMING)
        self._jobs_left = np.zeros(slots, np.int64)
        self._job_counts = [0] * slots
        self._finished: set[int] = set()
        self._failures: list[BaseException] = []
        self._fallback = Fallback(self._failures)

        buffers = readers + 2 * workers if workers else 1
        self._buffers, self._buffer_jobs = Scratch(buffers), np.zeros(buffers, np.int64)
        self._free.put(range(buffers))
        self._decoders = [Decoder(library) for _ in range(max(workers, 1))]
        self._spare = np.zeros((2, max(readers, workers), 64), np.uint8)
        self._shared = new_struct(
            thread_loops.SHARED,
            to_read=self._to_read.outlet,
            free_outlet=self._free.outlet,
            free_inlet=self._free.inlet,
            to_work_outlet=self._to_work.outlet,
            to_work_inlet=self._to_work.inlet,
            done=self._done.inlet,
            jobs=address_of(self._jobs),
            timings=address_of(self._timings),
            jobs_left=address_of(self._jobs_left),
            buffers=self._buffers.address,
            buffer_jobs=address_of(self._buffer_jobs),
            hash_function=function_address(native_hash()),
            fallback=self._fallback.address,
            fadvise=0
            if os_cache or not hasattr(LIBC, "posix_fadvise")
            else function_address(LIBC.posix_fadvise),
            key=key,
        )
        self._readers = readers if workers else 0
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        self._read(0, 0)  # No jobs yet: this loads the kernels, in the caller's thread.
        self._work(0, 0)
        loops = (("read", self._read, self._readers), ("work", self._work, self._workers))
        for name, loop, count in loops:
            for n in range(count):
                thread = threading.Thread(
                    target=self._run, args=(loop, n), name=f"loaders-{name}-{n}", daemon=True
                )
                with reporting_thread_limits():
                    thread.start()
                self._threads.append(thread)

    def _read(self, thread: int, limit: int) -> None:
        thread_loops.read_jobs(self._shared, thread, address_of(self._spare[0, thread]), limit)

    def _work(self, thread: int, limit: int) -> None:
        decoder, spare = self._decoders[thread], address_of(self._spare[1, thread])
        thread_loops.work_on_jobs(self._shared, thread, spare, limit, decoder.header, decoder.state)

    def _run(self, loop: Callable[[int, int], None], thread: int) -> None:
        try:
            loop(thread, _FOREVER)
        except BaseException as error:
            self._failures.append(error)
            self._done.put([STOP])

    def submit(self, slot: int, values: np.ndarray, read: Read) -> None:
        """Queues a batch's VALUEs, a row per sample.

        `read` must keep alive all that they point to.
        """
        per_sample, values = values.shape[1], values.reshape(-1)
        self._fallback.batches[slot] = values, read
        if not len(values):
            self._job_counts[slot] = 0
            self._finished.add(slot)
            return
        size_bytes = int(values["length"].sum()) or len(values) * self._file_bytes
        count = max(size_bytes // _JOB_BYTES, self._workers, self._readers, 1)
        count = self._job_counts[slot] = min(count, len(values) // per_sample, _MOST_JOBS_PER_BATCH)
        edges = np.arange(count + 1) * (len(values) // per_sample) // count * per_sample
        self._jobs["values"][slot, :count] = address_of(values) + edges[:-1] * values.itemsize
        self._timings["values"][slot, :count] = edges[1:] - edges[:-1]
        self._jobs_left[slot] = count
        first = slot * _MOST_JOBS_PER_BATCH
        self._to_read.put(range(first, first + count))

    def wait(self, slot: int) -> np.ndarray:
        """Waits for a batch, and gives the timings of its jobs."""
        while not self._workers and self._jobs_left[slot]:
            with guarding_callbacks(self._failures):
                self._read(0, 1)
                self._work(0, 1)
            self._raise_failures()
        while slot not in self._finished:
            self._raise_failures()  # First, since an earlier wait may have taken the only STOP.
            self._finished.add(self._done.take())
        self._raise_failures()
        self._finished.remove(slot)
        del self._fallback.batches[slot]
        timings = self._timings[slot, : self._job_counts[slot]].copy()
        self._file_bytes = int(timings["read_bytes"].sum() // max(timings["values"].sum(), 1))
        return timings

    def is_done(self, slot: int) -> bool:
        return not self._jobs_left[slot]

    def _raise_failures(self) -> None:
        for failures in (self._failures, *(decoder.interrupts for decoder in self._decoders)):
            if failures:
                raise failures[0]

    def belongs_here(self) -> bool:
        """False in a forked child, which shares the queues but has none of the threads."""
        return os.getpid() == self._process

    def stop(self) -> None:
        if not self.belongs_here():
            return
        self._shared.stopping = True
        self._failures.append(CancelledError())
        self._done.put([STOP])  # For a thread that is in `wait`.
        for queue in (self._free, self._to_work):
            queue.put([STOP] * (len(self._threads) + 1))  # One more, for `wait` or a late start.
        self._to_read.put_if_room([STOP] * self._readers)
        if threading.current_thread() not in self._threads:  # The collector may run in any thread.
            deadline_s = time.monotonic() + _JOIN_S
            for thread in self._threads:  # One that is stuck on storage ends when it comes back.
                thread.join(max(deadline_s - time.monotonic(), 0))
