"""Ctrl-C at a random moment of each stage stops it, and leaves nothing behind."""

import _thread
import gc
import operator
import os
import random
import signal
import tarfile
import threading
import time

import numpy as np
import pytest

import workbench as wb
from loaders import Dataset, Loader
from loaders import transforms as T
from loaders.interrupts import Finalizer
from tests.support import AUGMENT, VAL, write
from workbench.api.inspection import find_damage

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _no_collections():
    """A Ctrl-C during a collection lands in the finalizers of whatever earlier tests left."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def load(data, **options):
    return [images.sum().item() for images, _ in Loader(data, 8, transforms=AUGMENT, **options)]


STAGES = {
    "list": lambda folder, _: len(Dataset(VAL)),
    "scan": lambda folder, _: len(Dataset(folder / "a.tar")),
    "write": lambda folder, _: write(VAL, folder / "out").read_bytes(),
    "shard": lambda folder, _: load(write(VAL, folder / "out", shard_samples=9)),
    "load": lambda _, records: load(records, order="random"),
    "read_ahead": lambda _, records: load(records, order="quasi_random"),
    "disk_cache": lambda folder, records: load(records, stage_to=folder / "out"),
    "function": lambda _, records: len(list(Loader(records, transforms=[*AUGMENT, abs]))),
    "verify": lambda _, records: find_damage(records, False),
    "profile": lambda _, records: wb.profile(records, seconds=0.05).images_per_s > 0,
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", STAGES)
def test_ctrl_c(name, records, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(VAL, "val")
    expected, threads = STAGES[name](tmp_path, records), set(threading.enumerate())
    rng, stopped = random.Random(0), 0
    for _ in range(5):
        timer = threading.Timer(rng.uniform(0.02, 0.2), os.kill, (os.getpid(), signal.SIGINT))
        try:
            timer.start()
            while timer.is_alive():
                STAGES[name](tmp_path, records)
            time.sleep(1)  # One that landed in a finalizer is sent again.
        except KeyboardInterrupt:
            stopped += 1
    assert stopped >= 4  # The standard library's own finalizers can still drop one, rarely.
    gc.collect()
    for thread in set(threading.enumerate()) - threads:
        if thread.name.startswith("loaders"):
            thread.join(60)
            assert not thread.is_alive()
    assert STAGES[name](tmp_path, records) == expected
    assert not list(tmp_path.rglob("*.partial"))


class Owner:
    pass


def ctrl_c_and_then(*actions):
    """Runs the actions from C with a Ctrl-C pending, so the first Python code to run gets it."""
    list(map(operator.call, [_thread.interrupt_main, *actions]))


@pytest.mark.parametrize("moment", ["before", "during"])
def test_a_ctrl_c_that_lands_in_a_finalizer_is_not_lost(moment):
    owners, ran = [Owner()], []

    def action():
        ran.append(True)
        if moment == "during":
            signal.raise_signal(signal.SIGINT)

    Finalizer(owners[0], action)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        ctrl_c_and_then(owners.clear) if moment == "before" else owners.clear()
        time.sleep(10)
    assert ran == [True]


def test_an_action_that_must_finish_is_run_again_after_a_ctrl_c():
    owners, steps = [Owner()], []

    def action():
        steps.append("began")
        if len(steps) == 1:
            signal.raise_signal(signal.SIGINT)
        steps.append("ended")

    Finalizer(owners[0], action, must_finish=True)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        owners.clear()
        time.sleep(10)
    assert steps == ["began", "began", "ended"]


def test_a_ctrl_c_as_an_iterator_is_dropped_is_not_lost_and_stops_its_threads(records):
    threads = set(threading.enumerate())
    iterators = [iter(Loader(records, 8, transforms=AUGMENT))]
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        ctrl_c_and_then(iterators.clear)
        time.sleep(10)
    for thread in set(threading.enumerate()) - threads:
        thread.join(10)
        assert not thread.is_alive()


def test_with_no_workers_a_ctrl_c_never_skips_a_python_transform(records):
    """It arrives while a kernel decodes, so the entry of the callback is where Python raises it."""
    steps = [T.Resize((600, 600)), T.Resize((8, 8)), np.zeros_like]
    loader = Loader(records, 16, transforms=steps, num_workers=0)
    handler = signal.getsignal(signal.SIGINT)
    for _ in range(10):
        timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            timer.start()
            while timer.is_alive():
                assert not any(images.any() for images, _ in loader)
            time.sleep(1)
    assert signal.getsignal(signal.SIGINT) is handler
