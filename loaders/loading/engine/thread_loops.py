"""The loops of the reading and the working threads.

A thread enters its loop once and takes job after job inside it, so it never waits for the GIL
unless an image needs a decoder that only Python can call.

    to_read (jobs) -> reader -> to_work (buffers) -> worker -> done (batch slots)
                         ^------- free (buffers) <-----'
"""

import numpy as np

from loaders.imaging import sharing
from loaders.imaging.jpeg.baseline import request_at
from loaders.loading.engine.pipes import STOP, put, take
from loaders.native import (
    THREAD_CPU_CLOCK,
    WALL_CLOCK,
    Entry,
    Struct,
    c_caller,
    clock_ns,
    count_down,
    inlined,
    int_struct,
    kernel,
    load_i64,
    reserve,
    store_i64,
    struct_reader,
)
from loaders.storage.extents import (
    EXTENT,
    RAW_PREFIX_BYTES,
    close_extent,
    drop_from_cache,
    open_extent,
    read_entry_index,
    read_extent,
    write_raw_header,
)
from loaders.timeline import JOB_TIMING
from loaders.transforms.kernels.execute import PLAN, expect_plan, run_plan
from loaders.transforms.kernels.results import DONE, PAUSED
from loaders.transforms.kernels.rng import derive_key

SHARED = int_struct(
    "to_read free_outlet free_inlet to_work_outlet to_work_inlet done "
    "jobs timings jobs_left buffers buffer_jobs hash_function read_in_python fadvise key stopping"
)
"""The ends of the queues, and the addresses of the tables that all threads use.

`fadvise` is 0 unless what is read is to be dropped from the page cache.
"""
JOB = int_struct("slot values values_per_sample")
"""Some samples of the batch in a slot.

`values` is the address of the job's first VALUE. How many follow is in its timing.
"""
VALUE = np.dtype(
    EXTENT.descr
    + int_struct(
        "draw_number plan output height width gpu_jpeg index_slot is_repeat buffered_at status"
    ).descr,
    align=True,
)
"""One field of one sample: the EXTENT to read, the plan to run on it, and where the result goes.

Without a plan, its bytes are read straight to `output`, if there is one. A repeat is another view
of the value before it, and is not read again. `buffered_at` is its offset in the job's buffer.
A stored entry index follows it there. `index_slot` is 0, or its slot in an IndexCache.
"""
UNREADABLE = -1
"""The status of a value that was not read. The other statuses are those of running a plan."""

_job_at = struct_reader(JOB)
_timing_at = struct_reader(JOB_TIMING)
_value_at = struct_reader(VALUE)
_plan_at = struct_reader(PLAN)
_call_python_read = c_caller("iqq")
_VALUE_BYTES = VALUE.itemsize
_QUICK_READ_NS = 200_000
"""A read that takes no longer than this, and a nanosecond for each byte, met no slow storage."""


@Entry
def read_jobs(shared: Struct, thread: int, token_memory: int, max_jobs: int) -> None:
    """A reader thread's loop: it reads each job into a free buffer, and passes that to a worker."""
    cpu_ns = clock_ns(THREAD_CPU_CLOCK)
    for _ in range(max_jobs):
        buffer = take(shared.free_outlet, token_memory)
        job = STOP if buffer == STOP else take(shared.to_read, token_memory)
        if job == STOP or shared.stopping:
            return
        timing = _timing_at(shared.timings, job)
        timing.reader = thread
        timing.read_start_ns = clock_ns(WALL_CLOCK)
        timing.read_bytes = _read_values(shared, _job_at(shared.jobs, job), timing, buffer)
        timing.read_cpu_ns = clock_ns(THREAD_CPU_CLOCK) - cpu_ns
        cpu_ns += timing.read_cpu_ns
        timing.read_end_ns = clock_ns(WALL_CLOCK)
        store_i64(shared.buffer_jobs + 8 * buffer, job)
        put(shared.to_work_inlet, buffer, token_memory)


@kernel
def _read_values(shared: Struct, job: Struct, timing: Struct, buffer: int) -> int:
    """Reads a job's values, sets the status of each, and gives the bytes that were read."""
    buffered_bytes = 0
    read_bytes = 0
    for n in range(timing.values):
        value = _value_at(job.values, n)
        if value.is_repeat:
            previous = _value_at(job.values, n - 1)
            value.status = previous.status
            value.buffered_at = previous.buffered_at
            value.length = previous.length
            value.index_length = previous.index_length
            continue
        value.status = UNREADABLE
        value.buffered_at = buffered_bytes
        if shared.stopping:
            continue
        output_bytes = value.length
        worked = _read_value(shared, value, buffer, output_bytes)
        if not worked:  # Python reads it into memory, from where it is copied like any other.
            address = job.values + n * _VALUE_BYTES
            if _call_python_read(shared.read_in_python, (job.slot, address)) == 0:
                worked = _read_value(shared, value, buffer, output_bytes)
        if worked:
            value.status = DONE
            read_bytes += value.length
            if _is_buffered(value):  # The next starts on a cache line.
                buffered_bytes += (value.length + value.index_length + 63) & -64
    return read_bytes


@kernel
def _is_buffered(value: Struct) -> bool:
    """Whether the value is read into the job's buffer, rather than straight to its output."""
    return bool(value.plan or not value.output)


@kernel
def _read_value(shared: Struct, value: Struct, buffer: int, output_bytes: int) -> bool:
    """Reads and checks one value, and says whether that worked.

    A value that is not an image must have the `output_bytes` for which room was made.
    """
    worked = open_extent(value) and (
        value.height > 0 or not value.output or value.length == output_bytes
    )
    if worked:
        if not _wants_stored_index(value):
            value.index_length = 0
        target = value.output
        if _is_buffered(value):
            end = value.buffered_at + value.length + value.index_length
            target = reserve(shared.buffers, buffer, end + 128) + value.buffered_at
            if value.raw_size:
                write_raw_header(target, value.raw_size)
                target += RAW_PREFIX_BYTES
        start_ns = clock_ns(WALL_CLOCK) if value.index_length else 0
        worked = read_extent(value, target, shared.hash_function)
        # Where storage is slow, a second read would cost more than making the index again.
        if value.index_length and clock_ns(WALL_CLOCK) - start_ns < _QUICK_READ_NS + value.length:
            read_entry_index(value, target + value.length)
        else:
            value.index_length = 0
        if shared.fadvise:
            drop_from_cache(value, shared.fadvise)
        if value.raw_size:
            value.length += RAW_PREFIX_BYTES
    close_extent(value)
    return worked


@kernel
def _wants_stored_index(value: Struct) -> bool:
    """Whether the value has an entry index in its file, which the worker does not have already."""
    is_stored = value.descriptor >= 0 and 0 < value.index_length < value.length
    return bool(is_stored and value.plan and not (value.index_slot and load_i64(value.index_slot)))


@Entry
def work_on_jobs(
    shared: Struct, thread: int, token_memory: int, max_jobs: int, header: Struct, decoder: Struct
) -> None:
    """A worker thread's loop: it runs the plans of each job, and reports each finished batch."""
    cpu_ns = clock_ns(THREAD_CPU_CLOCK)
    for _ in range(max_jobs):
        buffer = take(shared.to_work_outlet, token_memory)
        if buffer == STOP or shared.stopping:
            return
        number = load_i64(shared.buffer_jobs + 8 * buffer)
        job = _job_at(shared.jobs, number)
        timing = _timing_at(shared.timings, number)
        timing.worker = thread
        timing.work_start_ns = clock_ns(WALL_CLOCK)
        decoder.decode_ns = decoder.python_calls = decoder.gil_wait_ns = 0

        start = reserve(shared.buffers, buffer, 0)
        sample_bytes = job.values_per_sample * _VALUE_BYTES
        for values in range(job.values, job.values + timing.values * _VALUE_BYTES, sample_bytes):
            if not shared.stopping:
                _run_plans(values, job.values_per_sample, start, shared.key, header, decoder)

        timing.decode_ns = decoder.decode_ns
        timing.gil_wait_ns = decoder.gil_wait_ns
        timing.python_calls = decoder.python_calls
        timing.work_cpu_ns = clock_ns(THREAD_CPU_CLOCK) - cpu_ns
        cpu_ns += timing.work_cpu_ns
        timing.work_end_ns = clock_ns(WALL_CLOCK)
        slot = job.slot
        put(shared.free_inlet, buffer, token_memory)
        if count_down(shared.jobs_left + 8 * slot, 1) == 0:
            put(shared.done, slot, token_memory)


@inlined
def _run_plans(
    values: int, count: int, buffer_start: int, epoch_key: int, header: Struct, decoder: Struct
) -> None:
    """Runs the plans of one sample's values.

    At a joint function each plan pauses, and all go on once the others have come so far too.
    """
    request = request_at(decoder.request, 0)
    is_first_round = True
    has_failed = False
    while True:
        has_paused = False
        for n in range(count):
            value = _value_at(values, n)
            if is_first_round and not value.is_repeat:
                _survey_views(values, n, count, buffer_start, epoch_key, header, decoder)
            is_due = value.status == DONE if is_first_round else value.status >= PAUSED
            if value.plan and is_due:
                if has_failed and not is_first_round:  # The function would lack an input.
                    value.status = DONE
                    continue
                stored = (buffer_start + value.buffered_at, value.length)
                output = (value.output, value.height, value.width, value.gpu_jpeg)
                key = derive_key(epoch_key, value.draw_number)
                decoder.draw = value.draw_number
                request.index = buffer_start + value.buffered_at + value.length
                request.index_bytes = value.index_length
                request.index_slot = value.index_slot
                plan = _plan_at(value.plan, 0)
                value.status = run_plan(plan, stored, key, output, header, decoder, value.status)
            has_paused |= value.status >= PAUSED
            has_failed |= value.status != DONE and value.status < PAUSED
        if not has_paused:
            return
        is_first_round = False


@kernel
def _survey_views(
    values: int,
    first: int,
    count: int,
    buffer_start: int,
    epoch_key: int,
    header: Struct,
    decoder: Struct,
) -> None:
    """Tells the decoder the crops of a value and its repeats, so that they can share a decode."""
    end = first + 1
    while end < count and _value_at(values, end).is_repeat:
        end += 1
    has_views = end - first > 1
    sharing.start(decoder.sharing, has_views)
    for n in range(first, end * has_views):
        value = _value_at(values, n)
        if value.plan and value.status == DONE:
            stored = (buffer_start + value.buffered_at, value.length)
            key = derive_key(epoch_key, value.draw_number)
            expect_plan(_plan_at(value.plan, 0), stored, key, header, decoder)
