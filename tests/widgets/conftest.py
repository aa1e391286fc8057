import shutil

import pytest

import workbench as wb
from tests.support import VAL
from tests.widgets.user import User


@pytest.fixture
def opened(tmp_path, in_this_process):
    """Gives a function that opens a workbench, and gives its user."""
    benches = []

    def open_bench(source, **options):
        benches.append(wb.Workbench(source, **{"out": tmp_path / "out"} | options))
        return User(benches[-1])

    yield open_bench
    for bench in benches:
        bench.close()


@pytest.fixture
def swept(opened, tmp_path, untimed):
    """The user of a workbench with a finished sweep, on data with two splits."""
    for split in ("train", "val"):
        shutil.copytree(VAL, tmp_path / split)
    options = {"jpeg_quality": [80, 95], "num_workers": 1, "crop_size": 32, "sample_size": 8}
    user = opened(tmp_path / "train", rounds=1, batch_size=16, **options)
    user.open("sweep").press("Run")
    assert user.bench.study.is_finished, user.text()
    return user
