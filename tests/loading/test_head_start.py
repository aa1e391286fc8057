"""The next epoch's first batches are made early. The reference is a loader with that turned off."""

import gc
import pickle
import random
import threading
import weakref

import psutil
import pytest
import torch
from torch.utils.data import DistributedSampler, RandomSampler

from loaders import Loader, LoaderError
from loaders import transforms as T
from loaders.introspection import describe, trial_loader
from loaders.loading.supply.base import Supply
from loaders.timeline import now_ns
from tests.loading.damage import damaged_folder
from tests.support import run_python

STEPS = [T.RandomResizedCrop(8), T.RandomHorizontalFlip()]
JOB = {"batch_size": 32, "transforms": STEPS, "fields": ["image", "label", "sample_index"]}


def settle():
    """Waits until every thread of a loader has ended."""
    while threads := [t for t in threading.enumerate() if t.name.startswith("loaders-")]:
        threads[0].join(60)
        assert not threads[0].is_alive()


def contents(batches):
    return [[value.tolist() for value in batch] for batch in batches]


def epoch_and_early_batches(loader):
    """An epoch's contents, and how many of its batches were made before it started."""
    timeline = describe(loader).timeline
    timeline.clear()
    start_ns = now_ns()
    batches = contents(loader)
    return batches, sum(timing.jobs["work_end_ns"].max() < start_ns for timing in timeline)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"order": "random", "transforms": [*STEPS, T.MixUp()]},
        {"order": "quasi_random"},
        {"weights": range(160)},
        {"sampler": DistributedSampler(range(160), 1, 0)},
    ],
)
def test_the_first_batches_are_ready_and_nothing_differs(records, options):
    early, plain = (Loader(records, head_start=h, **JOB | options) for h in (True, False))
    for epoch in range(3):
        settle()
        early.sampler.set_epoch(epoch)
        assert epoch_and_early_batches(early) == (contents(plain), 3 if epoch else 0)
        assert early.state_dict() == plain.state_dict()


@pytest.mark.parametrize("batch_size", [16, 100])
def test_an_epoch_may_start_while_they_are_being_made(records, batch_size):
    options = JOB | {"order": "random", "batch_size": batch_size}
    early, plain = (Loader(records, head_start=h, **options) for h in (True, False))
    assert [contents(early) for _ in range(8)] == [contents(plain) for _ in range(8)]


@pytest.mark.parametrize(
    "change",
    [
        lambda loader, _: loader.set_epoch(5),
        lambda loader, _: loader.set_epoch(0),
        lambda loader, _: setattr(loader, "transforms", [T.CenterCrop(4)]),
        lambda loader, _: loader.load_state_dict(
            loader.state_dict() | {"epoch": 1, "samples_used": 7}
        ),
        lambda _, indices: indices.reverse(),
    ],
)
def test_a_change_voids_them(records, change):
    def second_epoch(head_start):
        indices = list(range(160))
        loader = Loader(records, head_start=head_start, sampler=indices, **JOB)
        list(loader)
        settle()
        change(loader, indices)
        return epoch_and_early_batches(loader)

    assert second_epoch(True) == second_epoch(False)


def test_the_users_code_is_never_run_early(records):
    calls = []

    def add_noise(image):
        calls.append(random.random())
        return image

    class Noting(DistributedSampler):
        def set_epoch(self, epoch):
            calls.append(epoch)

    for options in (
        {"transforms": [*STEPS, add_noise]},
        {"sampler": RandomSampler(range(160))},
        {"sampler": Noting(range(160), 1, 0)},
    ):
        loader = Loader(records, **JOB | options)
        calls.clear()
        batches = iter(loader)
        state = torch.get_rng_state()
        list(batches)
        settle()
        assert len(calls) == {"Noting": 1, "RandomSampler": 0}.get(
            type(options.get("sampler")).__name__, 160
        )
        assert torch.equal(state, torch.get_rng_state())


def test_the_users_sampler_keeps_its_epoch(records):
    loader = Loader(records, sampler=(sampler := DistributedSampler(range(160), 1, 0)), **JOB)
    list(loader)
    settle()
    assert sampler.epoch == 0


def run_an_epoch_whose_head_start_misses(loader, file, elsewhere):
    """Runs an epoch, and moves the file away once that has read it."""
    batches = iter(loader)
    next(batches)
    file.rename(elsewhere)
    list(batches)


def test_a_read_that_failed_early_is_tried_again(tmp_path):
    folder = damaged_folder(tmp_path / "a", [])
    loader = Loader(folder, **JOB | {"batch_size": 8, "batches_ahead": 1})
    file = folder / loader._reader.name(0)
    run_an_epoch_whose_head_start_misses(loader, file, tmp_path / "away")
    settle()
    (tmp_path / "away").rename(file)
    assert len(list(loader)) == 5
    settle()
    (folder / loader._reader.name(39)).unlink()
    with pytest.raises(LoaderError, match="No such file"):
        list(loader)


def test_a_trial_has_none(records):
    facts = describe(Loader(records, **JOB))
    loader = trial_loader(facts.reader, facts.settings)
    list(loader)
    settle()
    assert epoch_and_early_batches(loader)[1] == 0


def test_a_pickle_leaves_them_behind(records):
    loader = Loader(records, order="random", **JOB)
    list(loader)
    assert contents(pickle.loads(pickle.dumps(loader))) == contents(loader)


@pytest.mark.parametrize("order", ["random", "quasi_random"])
def test_no_thread_or_pipe_is_left_after_the_last_epoch(records, order):
    loader = Loader(records, order=order, **JOB | {"head_start": False})
    list(loader)
    gc.collect()
    descriptors = psutil.Process().num_fds()
    gc.disable()  # Reference counts alone must do it.
    try:
        loader = Loader(records, order=order, **JOB)
        list(loader)
        settle()
        assert psutil.Process().num_fds() <= descriptors
        list(loader)
        del loader
        assert not [t for t in threading.enumerate() if t.name.startswith("loaders-work")]
    finally:
        gc.enable()


def test_a_loader_in_a_cycle_with_its_collate_fn_is_freed(records):
    class DataModule:
        def __init__(self):
            self.loader = Loader(records, collate_fn=self.collate, **JOB)

        def collate(self, samples):
            return len(samples)

    module = DataModule()
    list(module.loader)
    settle()
    alive = weakref.ref(module)
    del module
    gc.collect()
    assert alive() is None


def test_a_fork_and_an_exit_are_harmless(records):
    code = """
        import os, sys, warnings, loaders
        warnings.filterwarnings("ignore", ".* is multi-threaded")
        steps = [loaders.transforms.Resize(999), loaders.transforms.RandomCrop(8)]
        loader = loaders.Loader(sys.argv[1], 32, transforms=steps, order="quasi_random")
        list(loader)
        is_parent = os.fork()
        os.write(1, b"%d " % sum(n * images.sum() for n, (images, _) in enumerate(loader)))
        if is_parent:
            assert os.wait()[1] == 0
    """
    list(Loader(records, transforms=[T.CenterCrop(8)], order="quasi_random"))  # It compiles here.
    result = run_python(code, records)
    assert (result.returncode, result.stderr) == (0, "")
    one, other = result.stdout.split()
    assert one == other


def test_a_file_that_was_absent_only_between_epochs_is_not_skipped(tmp_path):
    folder = damaged_folder(tmp_path / "a", [])
    loader = Loader(folder, 4, transforms=STEPS, on_error="skip")
    first_file = min(folder.glob("*/*"))
    run_an_epoch_whose_head_start_misses(loader, first_file, tmp_path / "away")
    settle()
    (tmp_path / "away").rename(first_file)
    assert sum(len(labels) for _, labels in loader) == 40


def test_a_read_that_is_still_under_way_does_not_void_the_head_start(tmp_path, monkeypatch):
    folder = damaged_folder(tmp_path / "a", [])
    loader = Loader(folder, 4, transforms=STEPS)
    reads, has_begun, may_end = [], threading.Event(), threading.Event()

    def read_slowly(supply, field, index):  # Python is asked for a file that the kernel misses.
        reads.append(index)
        has_begun.set()
        may_end.wait(60)
        return (tmp_path / "away").read_bytes()

    monkeypatch.setattr(Supply, "read", read_slowly)
    run_an_epoch_whose_head_start_misses(loader, min(folder.glob("*/*")), tmp_path / "away")
    assert has_begun.wait(60)
    batches = iter(loader)
    may_end.set()
    next(batches)
    batches.close()
    assert reads == [0]
