"""The threads that serve an epoch, and the queues between them."""

import ctypes
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError

import numpy as np

from loaders.imaging.decoder import Decoder
from loaders.imaging.jpeg.entry_index import IndexCache
from loaders.interrupts import guarding_callbacks
from loaders.loading.engine import thread_loops
from loaders.loading.engine.pipes import STOP, Queue
from loaders.loading.engine.python_reads import PythonReads, ReadFunction
from loaders.native import LIBC, Scratch, Struct, address_of, function_address, new_struct
from loaders.storage.checksum import native_hash
from loaders.threads import reporting_thread_limits
from loaders.timeline import JOB_TIMING

_MAX_JOBS_PER_BATCH = 250
"""With 257 slots, a job's number still fits in a queue's 16 bits."""
_JOB_BYTES = 1 << 19
"""Enough that handing a job over costs little, and little enough to be in cache for its worker."""
_MIN_JOB_NS = 500_000
"""A batch is not cut finer than this for the sake of more threads, since each must be woken."""
_ENDLESS_JOBS = 1 << 62
_CACHE_LINE_BYTES = 64
_JOIN_S = 2.0


class Engine:
    """Reads and transforms the values of up to `slots` batches at once.

    Each thread holds this object, and this object holds all the memory that the threads use.
    With no workers there are no threads, and `wait` does the work.

    A bad sample only gets a status in its VALUE. Anything else that is raised on the way, such as
    a Ctrl-C or a bug, is a failure of the engine, and every later `wait` raises it.
    """

    def __init__(
        self,
        *,
        slots: int,
        readers: int,
        workers: int,
        key: int,
        library: ctypes.CDLL | None,
        index_cache: IndexCache | None = None,
        os_cache: bool = True,
    ) -> None:
        self._process_id = os.getpid()
        self._size = slots, readers, workers
        self._workers = workers
        self._readers = readers if workers else 0
        self._threads: list[threading.Thread] = []
        self._failures: list[BaseException] = []
        self._python_reads = PythonReads(self._failures)
        self._hash_function = function_address(native_hash())
        self._decoders = [
            Decoder(library, self._hash_function, index_cache, self._failures)
            for _ in range(max(workers, 1))
        ]

        self._jobs = np.zeros((slots, _MAX_JOBS_PER_BATCH), thread_loops.JOB)
        self._jobs["slot"] = np.arange(slots)[:, None]
        self._timings = np.zeros((slots, _MAX_JOBS_PER_BATCH), JOB_TIMING)
        self._job_counts = [0] * slots
        self._jobs_left = np.zeros(slots, np.int64)
        self._finished_slots: set[int] = set()
        self._mean_value_bytes = _JOB_BYTES
        """That of the last batch. It stands in for the sizes of files that are not open yet."""
        self._mean_read_ns = self._mean_work_ns = _MIN_JOB_NS
        """The time that a value of the last batch took in each stage."""

        self._to_read = Queue()
        self._to_work = Queue()
        self._done = Queue()
        self._free = Queue()
        buffer_count = readers + 2 * workers if workers else 1
        self._buffers = Scratch(buffer_count)
        self._buffer_jobs = np.zeros(buffer_count, np.int64)
        self._free.put(range(buffer_count))
        self._reader_tokens = np.zeros((max(readers, 1), _CACHE_LINE_BYTES), np.uint8)
        self._worker_tokens = np.zeros((max(workers, 1), _CACHE_LINE_BYTES), np.uint8)
        self._shared = self._describe_for_kernels(key, os_cache)

    def _describe_for_kernels(self, key: int, os_cache: bool) -> Struct:
        drops_pages = not os_cache and hasattr(LIBC, "posix_fadvise")
        return new_struct(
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
            hash_function=self._hash_function,
            read_in_python=self._python_reads.address,
            fadvise=function_address(LIBC.posix_fadvise) if drops_pages else 0,
            key=key,
        )

    def start(self) -> None:
        """Loads the kernels in the caller's thread, and then starts the threads."""
        self._read(0, max_jobs=0)
        self._work(0, max_jobs=0)
        self._start_threads("read", self._read, self._readers)
        self._start_threads("work", self._work, self._workers)

    def _start_threads(self, name: str, loop: Callable[[int, int], None], count: int) -> None:
        for number in range(count):
            thread = threading.Thread(
                target=self._run, args=(loop, number), name=f"loaders-{name}-{number}", daemon=True
            )
            with reporting_thread_limits():
                thread.start()
            self._threads.append(thread)

    def _run(self, loop: Callable[[int, int], None], thread: int) -> None:
        try:
            loop(thread, _ENDLESS_JOBS)
        except BaseException as error:
            self._failures.append(error)
            self._done.put([STOP])

    def _read(self, thread: int, max_jobs: int) -> None:
        token_memory = address_of(self._reader_tokens[thread])
        thread_loops.read_jobs(self._shared, thread, token_memory, max_jobs)

    def _work(self, thread: int, max_jobs: int) -> None:
        decoder = self._decoders[thread]
        token_memory = address_of(self._worker_tokens[thread])
        thread_loops.work_on_jobs(
            self._shared, thread, token_memory, max_jobs, decoder.header, decoder.state
        )

    def submit(self, slot: int, values: np.ndarray, read: ReadFunction) -> None:
        """Cuts a batch's VALUEs, which have a row per sample, into jobs, and queues those.

        `read` gives the values that kernels cannot read. It must keep alive all that they point to.
        """
        samples, values_per_sample = values.shape
        values = values.reshape(-1)
        self._python_reads.batches[slot] = values, read
        if not len(values):
            self._job_counts[slot] = 0
            self._finished_slots.add(slot)
            return
        size_bytes = int(values["length"].sum()) or len(values) * self._mean_value_bytes
        readers = min(self._readers, len(values) * self._mean_read_ns // _MIN_JOB_NS)
        workers = min(self._workers, len(values) * self._mean_work_ns // _MIN_JOB_NS)
        count = max(size_bytes // _JOB_BYTES, readers, workers, 1)
        count = min(count, samples, _MAX_JOBS_PER_BATCH)
        edges = np.arange(count + 1) * samples // count * values_per_sample
        self._jobs["values"][slot, :count] = address_of(values) + edges[:-1] * values.itemsize
        self._jobs["values_per_sample"][slot, :count] = values_per_sample
        self._timings["values"][slot, :count] = edges[1:] - edges[:-1]
        self._job_counts[slot] = count
        self._jobs_left[slot] = count
        first_job = slot * _MAX_JOBS_PER_BATCH
        self._to_read.put(range(first_job, first_job + count))

    def wait(self, slot: int) -> np.ndarray:
        """Waits for a batch, and gives the timings of its jobs."""
        if not self._workers:
            with guarding_callbacks(self._failures):
                while self._jobs_left[slot] and not self._failures:
                    self._read(0, max_jobs=1)
                    self._work(0, max_jobs=1)
        while slot not in self._finished_slots:
            self._raise_failure()  # First, since an earlier wait may have taken the only STOP.
            self._finished_slots.add(self._done.take())
        self._raise_failure()
        self._finished_slots.remove(slot)
        del self._python_reads.batches[slot]
        timings = self._timings[slot, : self._job_counts[slot]].copy()
        if len(timings):
            self._note_means(timings)
        return timings

    def _note_means(self, timings: np.ndarray) -> None:
        values = int(timings["values"].sum())
        self._mean_value_bytes = int(timings["read_bytes"].sum()) // values
        self._mean_read_ns = (
            int((timings["read_end_ns"] - timings["read_start_ns"]).sum()) // values
        )
        self._mean_work_ns = (
            int((timings["work_end_ns"] - timings["work_start_ns"]).sum()) // values
        )

    @property
    def thread_count(self) -> int:
        return len(self._threads)

    def can_serve(self, slots: int, readers: int, workers: int) -> bool:
        """Whether it is of this size, and can take another epoch."""
        is_sound = self.belongs_to_this_process() and not self._failures
        return is_sound and self._size == (slots, readers, workers)

    def set_key(self, key: int) -> None:
        """Sets the key of the random draws. No batch may be under way."""
        self._shared.key = key

    def is_done(self, slot: int) -> bool:
        return not self._jobs_left[slot]

    def _raise_failure(self) -> None:
        if self._failures:
            raise self._failures[0]

    def belongs_to_this_process(self) -> bool:
        """Whether this is not a forked child, which shares the queues but has no threads."""
        return os.getpid() == self._process_id

    def stop(self) -> None:
        """Ends the threads, and makes any `wait` raise. It may be called more than once."""
        if not self.belongs_to_this_process():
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
