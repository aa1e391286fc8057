"""What keeps a loader with many workers efficient: its jobs, its window, and its threads."""

import os
import threading

import pytest

from loaders import Loader, LoaderError
from loaders import transforms as T
from loaders.introspection import describe
from loaders.loading.engine import reuse, threads
from tests.loading.test_head_start import JOB, contents, settle
from tests.support import photo, write
from workbench.tuning.grid import load_variants


def engine_threads():
    return {t for t in threading.enumerate() if t.name.startswith(("loaders-read", "loaders-work"))}


@pytest.fixture
def _kept_long(monkeypatch):
    settle()
    monkeypatch.setattr(reuse, "_KEPT_S_PER_THREAD", 60)


@pytest.mark.parametrize(("least_job_ns", "jobs"), [(10**12, 1), (1, 16)])
def test_a_batch_is_shared_out_only_as_far_as_that_pays(records, monkeypatch, least_job_ns, jobs):
    monkeypatch.setattr(threads, "_MIN_JOB_NS", least_job_ns)
    loader = Loader(records, **JOB | {"batch_size": 16, "num_workers": 16, "batches_ahead": 1})
    list(loader)
    counts = [len(timing.jobs) for timing in describe(loader).timeline]
    assert counts == [16, 16, *[jobs] * 8]  # Nothing has been timed before the first two.


@pytest.mark.parametrize(
    ("workers", "batch_size", "ahead"),
    [(2, 64, 3), (14, 64, 14), (14, 256, 4), (14, 8, 14), (128, 256, 32), (512, 1, 256)],
)
def test_the_window_grows_with_the_workers(records, workers, batch_size, ahead):
    assert Loader(records, batch_size, num_workers=workers).batches_ahead == ahead
    assert Loader(records, batch_size, num_workers=workers, batches_ahead=2).batches_ahead == 2


def test_the_other_workers_go_on_while_one_image_is_slow(tmp_path):
    def wait_for_the_others(image):
        if image.shape[0] == 9:
            has_waited.append(enough_are_done.wait(60))
        seen.append(image)
        if len(seen) > 8 * 8:  # That is twice what a window of 3 batches would allow.
            enough_are_done.set()
        return image[:4, :4]

    has_waited, seen, enough_are_done = [], [], threading.Event()
    path = write([(photo(9 if n == 1 else 8, 8), n) for n in range(160)], tmp_path / "a")
    loader = Loader(path, 8, transforms=[wait_for_the_others], num_workers=12)
    seen.clear()
    has_waited.clear()
    list(loader)
    assert has_waited == [True]


@pytest.mark.usefixtures("_kept_long")
@pytest.mark.parametrize("head_start", [False, True])
@pytest.mark.parametrize("order", ["random", "quasi_random"])
def test_epochs_share_threads_and_not_draws(records, head_start, order, monkeypatch):
    options = JOB | {"order": order}
    started, start = [], threads.Engine.start
    monkeypatch.setattr(threads.Engine, "start", lambda engine: started.append(1) or start(engine))
    loader = Loader(records, num_workers=5, head_start=head_start, **options)
    epochs = [contents(loader) for _ in range(6)]
    assert len(started) <= 1 + head_start
    alone = Loader(records, num_workers=0, **options)
    assert epochs == [contents(alone) for _ in range(6)]


@pytest.mark.usefixtures("_kept_long")
def test_idle_threads_end_with_their_loader(records):
    loader = Loader(records, head_start=False, **JOB)
    list(loader)
    assert engine_threads()
    del loader
    assert not engine_threads()


def test_idle_threads_end_by_themselves(records):
    loader = Loader(records, **JOB)
    first = contents(loader)
    settle()
    loader.set_epoch(0)
    assert contents(loader) == first


@pytest.mark.usefixtures("_kept_long")
def test_the_threads_of_a_failed_epoch_are_not_kept(records):
    def fail_later(image):
        if is_armed:
            raise ValueError("It broke.")
        return image

    is_armed = False
    loader = Loader(records, 8, transforms=[T.CenterCrop(8), fail_later])
    is_armed = True
    with pytest.raises(LoaderError, match="It broke"):
        list(loader)
    assert not engine_threads()


@pytest.mark.usefixtures("_kept_long")
@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_a_fork_starts_threads_of_its_own(records):
    loader = Loader(records, head_start=False, **JOB)
    first = contents(loader)
    loader.set_epoch(0)
    if not (child := os.fork()):
        try:
            os._exit(contents(loader) != first)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert contents(loader) == first


def test_a_sweep_gives_every_worker_count_the_window_of_the_largest():
    loads = load_variants({"batch_size": [64, 256]}, 32, [None])
    assert {load["num_workers"] for load in loads} == {8, 16, 32}
    assert {(load["batch_size"], load["batches_ahead"]) for load in loads} == {(64, 32), (256, 8)}
