"""The attribution arithmetic, on a clock that the tests set. Times are in ms."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loaders import transforms as T
from loaders.settings import LoadSettings
from loaders.timeline import JOB_TIMING
from workbench.measuring.profiler import stalls
from workbench.measuring.profiler.experiments import Conversion
from workbench.measuring.system.machine import this_machine
from workbench.results.profile import CacheState, ProfileResult, StorageProbe, Subject
from workbench.tuning.advice import advise
from workbench.views.words import profile_verdict

MS = 1_000_000


def job(read, work, decode):
    row = np.zeros(1, JOB_TIMING)
    row["read_start_ns"], row["read_end_ns"] = (n * MS for n in read)
    row["work_start_ns"], row["work_end_ns"] = (n * MS for n in work)
    row["decode_ns"], row["work_cpu_ns"] = decode * MS, (work[1] - work[0]) * MS
    return row


def batch(requested, delivered, resumed, jobs, queued=0):
    jobs = np.concatenate([np.zeros(0, JOB_TIMING), *jobs])
    return stalls.Observed(10, requested * MS, delivered * MS, resumed * MS, jobs, queued * MS)


def stall_ms(wait):
    return {cause: round(s * 1e3, 6) for cause, s in wait.stall_s.items() if s}


def pipeline(read, decode, transform, step, count=60, ahead=3):
    """One reader, then one worker, then the trainer."""
    batches, read_end, work_end, now = [], 0, 0, 0
    for number in range(count):
        queued = now if not number else batches[max(number - ahead, 0)].requested_ns // MS
        read_start = max(read_end, queued)
        read_end = read_start + read
        work_start = max(work_end, read_end)
        work_end = work_start + decode + transform
        delivered = max(now, work_end)
        jobs = [job((read_start, read_end), (work_start, work_end), decode)]
        batches.append(batch(now, delivered, delivered + step, jobs, queued))
        now = delivered + step
    return batches


def result_of(batches, trainer="sleep", cores=4, **more):
    return ProfileResult(
        created="",
        machine=this_machine().model_copy(update={"cores": cores, "decoder": "libjpeg-turbo 3"}),
        subject=Subject(kind="loaders", description="", num_workers=1, read_concurrency=1),
        trainer=trainer,
        cache=CacheState(),
        first_batch_s=0,
        waits=stalls.attribute(batches, 1, 3)[20:40],
        costs=stalls.costs(batches),
        **more,
    )


def test_one_batch_is_split_in_the_order_of_its_stages():
    (wait,) = stalls.attribute([batch(0, 32, 40, [job((0, 10), (10, 30), 15)])], 1, 3)
    assert stall_ms(wait) == {"read": 10, "decode": 15, "transform": 5, "other": 2}
    assert wait.step_s == pytest.approx(0.008)


def test_reading_is_charged_by_the_share_of_the_workers_that_it_kept_idle():
    jobs = [job((0, 0), (0, 20), 20), job((0, 10), (10, 20), 10)]
    assert stall_ms(stalls.attribute([batch(0, 20, 20, jobs)], 2, 3)[0]) == {
        "read": 5,
        "decode": 15,
    }


def test_a_black_box_has_only_other():
    assert stall_ms(stalls.attribute([batch(3, 10, 12, [])], 1, 0)[0]) == {"other": 7}


@pytest.mark.parametrize(
    ("read", "decode", "transform", "step", "wanted", "bottleneck"),
    [
        (30, 20, 10, 40, {}, "trainer"),  # Prefetch hides it all.
        (100, 20, 5, 40, {"read": 60}, "read"),
        (100, 56, 14, 20, {"read": 30, "decode": 40, "transform": 10}, "read"),
        (50, 80, 20, 40, {"decode": 48, "transform": 12}, "decode"),
        (5, 10, 90, 0, {"decode": 10, "transform": 90}, "transform"),
    ],
)
def test_steady_states(read, decode, transform, step, wanted, bottleneck):
    batches = pipeline(read, decode, transform, step)
    assert all(stall_ms(wait) == wanted for wait in stalls.attribute(batches, 1, 3)[20:40])
    assert result_of(batches).bottleneck == bottleneck


def test_a_bottleneck_that_has_not_the_largest_share_comes_with_its_reason():
    finding, *_ = profile_verdict(result_of(pipeline(100, 56, 14, 20)))
    assert "is reading from storage. More of the time goes to decoding (40% against 30%)" in finding
    assert "More of the time" not in profile_verdict(result_of(pipeline(100, 20, 5, 40)))[0]


def test_a_trainer_that_wakes_late_loses_nothing_while_the_workers_are_the_limit():
    jobs = [job((0, 0), (10 * n, 10 * n + 10), 10) for n in range(3)]
    batches = [
        batch(0, 13, 13, jobs[:1]),
        batch(13, 23, 23, jobs[1:2]),
        batch(23, 33, 33, jobs[2:]),
    ]
    waits = [stall_ms(wait) for wait in stalls.attribute(batches, 1, 3)]
    assert waits == [{"decode": 13}, {"decode": 10}, {"decode": 7, "other": 3}]


@given(*[st.integers(1, 100)] * 4)
def test_stalls_add_up_and_agree_with_differencing(read, decode, transform, step):
    cold, warm = (result_of(pipeline(r, decode, transform, step, ahead=8)) for r in (read, 0))
    batches = pipeline(read, decode, transform, step, ahead=8)[20:40]
    waited_s = sum(b.delivered_ns - b.requested_ns for b in batches) / 1e9
    assert sum(cold.stall_s.values()) == pytest.approx(waited_s)
    assert cold.stall_s["read"] == pytest.approx(
        cold.elapsed_s - warm.elapsed_s, abs=0.02 * cold.elapsed_s
    )


def test_capacities_and_demand():
    result = result_of(pipeline(read=50, decode=80, transform=20, step=40))
    assert result.capacity_images_per_s == pytest.approx(
        {"read": 200, "decode": 125, "transform": 500, "decode and transform": 100}
    )
    assert (result.demand, result.images_per_s, result.stall_share) == pytest.approx(
        (250, 100, 0.6)
    )


def test_the_gain_from_more_workers_stops_at_the_next_bottleneck():
    advice = advise(result_of(pipeline(read=50, decode=80, transform=20, step=40)))
    assert (advice.load, advice.images_per_s) == ({"num_workers": 4}, pytest.approx(200))


def test_more_readers_are_advised_only_where_the_probe_shows_a_gain():
    batches = pipeline(read=100, decode=20, transform=5, step=40)

    def advice(rates):
        return advise(
            result_of(batches, storage=StorageProbe(read_bytes=1, latency_s=0, images_per_s=rates))
        )

    assert (advice({1: 100, 8: 800, 32: 3000}).load) == {"read_concurrency": 8}
    assert advice({1: 100, 8: 800}).images_per_s == pytest.approx(250)
    assert "faster storage" in advice({1: 100, 8: 102}).step
    assert advice({1: 100, 8: 102}).is_upper_bound


def test_no_worker_is_advised_that_has_no_core():
    advice = advise(result_of(pipeline(read=5, decode=80, transform=20, step=40), cores=1))
    assert not advice.load
    assert "more cores" in advice.step


def test_a_conversions_gain_scales_the_cpu_of_reading_and_of_working_apart():
    result = result_of(pipeline(read=100, decode=0, transform=2, step=0), "none", cores=1)
    result.costs.read_cpu_s = 0.8e-3  # Four times that of the work, as for large cold reads.
    runner = SimpleNamespace(
        reader=True,
        whole=None,
        total_samples=100,
        settings=LoadSettings(10, [T.RandomResizedCrop(224)]),
        try_conversion=lambda **_: (Conversion(1, 0.08, 1000), Conversion(2, 0.01, 100)),
        read_rate=lambda *_: SimpleNamespace(images_per_s=1e6),
    )
    result.storage = StorageProbe(read_bytes=1, latency_s=0, images_per_s={1: 100})
    advice = advise(result, runner)
    assert advice.write == {"write_mode": "jpg", "max_short_side": 320}
    assert advice.images_per_s == pytest.approx(1 / (0.2e-3 * 2 + 0.8e-3 / 8))
