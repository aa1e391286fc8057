import multiprocessing
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import loaders
from loaders.imaging import turbo
from tests.support import TRAIN
from workbench.measuring.trials import interleaving
from workbench.measuring.trials.process import TrialProcess
from workbench.results.study import Timing

os.environ["NO_ALBUMENTATIONS_UPDATE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts ignoring it.
if sys.platform == "linux":  # From Python 3.14, each DataLoader worker would import torch anew.
    multiprocessing.set_start_method("fork", force=True)
settings.register_profile(
    "default", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("default")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["LOADERS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def records(tmp_path_factory):
    """The 160 training samples as a record file. Tests must not change it."""
    path = tmp_path_factory.mktemp("records") / "train.records"
    loaders.write(TRAIN, path, progress=False)
    return path


@pytest.fixture(params=["system", "simplejpeg", "second"])
def decoder(request, monkeypatch):
    """Runs a test with each JPEG decoder. CI names a second TurboJPEG, of the other version."""
    second = os.environ.get("LOADERS_TEST_SECOND_TURBOJPEG")
    if request.param == "second" and not second:
        pytest.skip("LOADERS_TEST_SECOND_TURBOJPEG is not set")
    library = {"system": "", "simplejpeg": "none", "second": second}[request.param]
    monkeypatch.setenv(turbo.VARIABLE, library)
    if request.param == "system" and turbo.find_library() is None:
        pytest.skip("there is no system TurboJPEG")
    return request.param


@pytest.fixture
def reference_data():
    """Files that may not be redistributed: photos/ and odd-images/."""
    if not os.environ.get("LOADERS_TEST_DATA"):
        pytest.skip("LOADERS_TEST_DATA is not set")
    return Path(os.environ["LOADERS_TEST_DATA"])


@pytest.fixture
def in_this_process(monkeypatch):
    """Runs trials here, since starting their processes takes most of a short sweep's time."""
    monkeypatch.setattr(TrialProcess, "call", lambda _, function, *arguments: function(*arguments))


@pytest.fixture
def untimed(in_this_process, monkeypatch):
    """For tests of what happens around the trials."""
    monkeypatch.setattr(interleaving, "open_timer", lambda *_: None)
    monkeypatch.setattr(interleaving, "run_pass", lambda *_: Timing(images=10, seconds=10))
