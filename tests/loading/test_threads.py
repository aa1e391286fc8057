"""Several of the user's threads on one loader, and threads that cannot start."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from loaders import Dataset, Loader, LoaderError
from loaders import transforms as T
from tests.support import AUGMENT, VAL, write

JOB = {"transforms": AUGMENT, "fields": ["image", "sample_index"], "order": "random"}


@pytest.fixture(autouse=True)
def _switch_often():
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual_s)


def contents(batches):
    return sorted((indices.tolist(), images.sum().item()) for images, indices in batches)


def in_threads(function, count=4):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: function(), range(count)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 0},
        {"order": "quasi_random"},
        {"transforms": [*AUGMENT, T.Normalize(0, 1), T.RandomErasing()]},
    ],
)
@pytest.mark.parametrize("form", [lambda loader: loader, Loader.numpy])
def test_threads_that_share_an_iterator_get_each_batch_once(records, options, form):
    alone, shared = (form(Loader(records, 2, **JOB | options)) for _ in range(2))
    for _ in range(3):
        batches = iter(shared)
        taken = in_threads(lambda batches=batches: list(batches))
        assert contents(batch for part in taken for batch in part) == contents(alone)


def test_threads_that_each_iterate_get_an_epoch_each(records):
    alone, shared = (Loader(records, 8, **JOB) for _ in range(2))
    assert sorted(in_threads(lambda: contents(shared))) == sorted(contents(alone) for _ in range(4))


@pytest.mark.parametrize("workers", [0, 2])
def test_closing_an_iterator_ends_the_loop_of_another_thread(records, workers):
    is_working, may_go_on = threading.Event(), threading.Event()

    def wait(image):
        is_working.set()
        may_go_on.wait()
        return image

    may_go_on.set()
    loader = Loader(records, 8, transforms=[*AUGMENT, wait], num_workers=workers)
    may_go_on.clear()
    is_working.clear()
    batches = iter(loader)
    with ThreadPoolExecutor(1) as pool:
        taken = pool.submit(list, batches)
        is_working.wait()
        threading.Timer(0.1, may_go_on.set).start()
        batches.close()
        assert len(taken.result()) < len(loader)


def test_a_thread_that_cannot_start_is_a_clear_error(records, tmp_path, monkeypatch):
    loader, start = Loader(records, 8, num_workers=4, **JOB), threading.Thread.start
    started = []

    def start_a_few(thread):
        if len(started) == 3:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start(thread)

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", start_a_few)
        uses = (lambda: iter(loader), lambda: Dataset(VAL), lambda: write(records, tmp_path / "a"))
        for use in uses:
            with pytest.raises(LoaderError, match=r"would not start another thread.*ulimit"):
                use()
    assert not any(thread.is_alive() for thread in started)
    assert contents(loader) == contents(Loader(records, 8, **JOB))
