"""Ctrl-C at a random moment of each stage stops it, and leaves nothing behind."""

import gc
import os
import random
import signal
import tarfile
import threading
import time

import pytest

import workbench as wb
from loaders import Dataset, Loader
from tests.support import AUGMENT, VAL, write
from workbench.api.inspection import damage


def load(data, **options):
    return [images.sum().item() for images, _ in Loader(data, 8, transforms=AUGMENT, **options)]


STAGES = {
    "list": lambda folder, _: len(Dataset(VAL)),
    "scan": lambda folder, _: len(Dataset(folder / "a.tar")),
    "write": lambda folder, _: write(VAL, folder / "out").read_bytes(),
    "shard": lambda folder, _: load(write(VAL, folder / "out", shard_samples=9)),
    "load": lambda _, records: load(records, order="random"),
    "runs": lambda _, records: load(records, order="quasi_random"),
    "stage": lambda folder, records: load(records, stage_to=folder / "out"),
    "function": lambda _, records: len(list(Loader(records, transforms=[*AUGMENT, abs]))),
    "verify": lambda _, records: damage(records, False),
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
        except KeyboardInterrupt:
            stopped += 1
    assert stopped >= 3  # Python drops an interrupt that lands in a finaliser.
    gc.collect()
    while any(t.name.startswith("loaders") for t in set(threading.enumerate()) - threads):
        time.sleep(0.05)  # Or the test times out.
    assert STAGES[name](tmp_path, records) == expected
    assert not list(tmp_path.rglob("*.partial"))
