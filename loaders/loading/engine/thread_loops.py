"""The loops of the reading and the working threads.

A thread enters its loop once and takes job after job inside it, so it never waits for the GIL
unless an image needs a decoder that only Python can call.

    to_read (jobs) -> reader -> to_work (buffers) -> worker -> done (batch slots)
                         ^------- free (buffers) <-----'
"""

import numpy as np

from loaders.loading.engine.pipes import STOP, put, take
from loaders.native import (
    THREAD_CPU_CLOCK,
    WALL_CLOCK,
    Entry,
    Struct,
    c_caller,
    clock_ns,
    count_down,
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
    read_extent,
    write_raw_header,
)
from loaders.timeline import JOB_TIMING
from loaders.transforms.kernels.execute import DONE, PLAN, run_plan
from loaders.transforms.kernels.rng import derive_key

SHARED = int_struct(
    "to_read free_outlet free_inlet to_work_outlet to_work_inlet done "
    "jobs timings jobs_left buffers buffer_jobs hash_function fallback fadvise key stopping"
)
"""The ends of the queues, and the addresses of the tables that all threads use.

`fadvise` is 0 unless what is read is to be dropped from the page cache.
"""
JOB = int_struct("slot values")
"""`values` is the address of the job's first VALUE. How many follow is in its timing."""
VALUE = np.dtype(
    EXTENT.descr
    + int_struct("draw plan output height width staged is_repeat buffered_at status").descr,
    align=True,
)
"""One field of one sample. Without a plan, its bytes are read straight to `output`, if any.

`draw` is the number that its random draws follow from. A repeat is another view of the value
before it, and is not read again.
"""
UNREADABLE = -1

_job_at, _timing_at, _value_at, _plan_at = map(struct_reader, (JOB, JOB_TIMING, VALUE, PLAN))
_call_fallback = c_caller("iqq")
_VALUE_BYTES = VALUE.itemsize


@Entry
def read_jobs(shared: Struct, thread: int, spare: int, limit: int) -> None:
    cpu_ns = clock_ns(THREAD_CPU_CLOCK)
    for _ in range(limit):
        buffer = take(shared.free_outlet, spare)
        job = STOP if buffer == STOP else take(shared.to_read, spare)
        if job == STOP or shared.stopping:
            return
        timing = _timing_at(shared.timings, job)
        timing.reader, timing.read_start_ns = thread, clock_ns(WALL_CLOCK)
        timing.read_bytes = _read_values(shared, _job_at(shared.jobs, job), timing, buffer)
        timing.read_cpu_ns = clock_ns(THREAD_CPU_CLOCK) - cpu_ns
        cpu_ns += timing.read_cpu_ns
        timing.read_end_ns = clock_ns(WALL_CLOCK)
        store_i64(shared.buffer_jobs + 8 * buffer, job)
        put(shared.to_work_inlet, buffer, spare)


@kernel
def _read_values(shared: Struct, job: Struct, timing: Struct, buffer: int) -> int:
    buffered_bytes, read_bytes = 0, 0
    for n in range(timing.values):
        value = _value_at(job.values, n)
        value.status, value.buffered_at, room = UNREADABLE, buffered_bytes, value.length
        if value.is_repeat:
            first = _value_at(job.values, n - 1)
            value.status, value.buffered_at, value.length = (
                first.status,
                first.buffered_at,
                first.length,
            )
        if shared.stopping or value.is_repeat:
            continue
        if _read_value(shared, value, buffer, room) or (
            _call_fallback(shared.fallback, (job.slot, job.values + n * _VALUE_BYTES)) == 0
            and _read_value(shared, value, buffer, room)
        ):
            value.status = DONE
            buffered_bytes += (value.length + 63) & -64 if _is_buffered(value) else 0
            read_bytes += value.length
    return read_bytes


@kernel
def _is_buffered(value: Struct) -> bool:
    return bool(value.plan or not value.output)


@kernel
def _read_value(shared: Struct, value: Struct, buffer: int, room: int) -> bool:
    """`room` is the size of its `output`, unless that is an image's."""
    worked = open_extent(value) and (value.height > 0 or not value.output or value.length == room)
    if worked:
        target = value.output
        if _is_buffered(value):
            target = reserve(shared.buffers, buffer, value.buffered_at + value.length + 128)
            target += value.buffered_at
            if value.raw_size:
                write_raw_header(target, value.raw_size)
                target += RAW_PREFIX_BYTES
        worked = read_extent(value, target, shared.hash_function)
        if shared.fadvise:
            drop_from_cache(value, shared.fadvise)
        value.length += RAW_PREFIX_BYTES if value.raw_size else 0
    close_extent(value)
    return worked


@Entry
def work_on_jobs(
    shared: Struct, thread: int, spare: int, limit: int, header: Struct, decoder: Struct
) -> None:
    cpu_ns = clock_ns(THREAD_CPU_CLOCK)
    for _ in range(limit):
        buffer = take(shared.to_work_outlet, spare)
        if buffer == STOP or shared.stopping:
            return
        number = load_i64(shared.buffer_jobs + 8 * buffer)
        job, timing = _job_at(shared.jobs, number), _timing_at(shared.timings, number)
        timing.worker, timing.work_start_ns = thread, clock_ns(WALL_CLOCK)
        decoder.decode_ns = decoder.python_calls = decoder.gil_wait_ns = 0

        start = reserve(shared.buffers, buffer, 0)
        for n in range(timing.values):
            value = _value_at(job.values, n)
            if value.plan and value.status == DONE and not shared.stopping:
                stored = (start + value.buffered_at, value.length)
                output = (value.output, value.height, value.width, value.staged)
                key = derive_key(shared.key, value.draw)
                decoder.draw = value.draw
                value.status = run_plan(
                    _plan_at(value.plan, 0), stored, key, output, header, decoder
                )

        timing.decode_ns, timing.gil_wait_ns = decoder.decode_ns, decoder.gil_wait_ns
        timing.python_calls = decoder.python_calls
        timing.work_cpu_ns = clock_ns(THREAD_CPU_CLOCK) - cpu_ns
        cpu_ns += timing.work_cpu_ns
        timing.work_end_ns = clock_ns(WALL_CLOCK)
        slot = job.slot
        put(shared.free_inlet, buffer, spare)
        if count_down(shared.jobs_left + 8 * slot) == 0:
            put(shared.done, slot, spare)
