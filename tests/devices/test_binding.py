"""Which GPU a plain "cuda" means. torch's record of the current device is replaced."""

import types
import warnings

import pytest
import torch

from loaders import Loader, LoaderWarning
from loaders.devices import streams


@pytest.fixture
def gpus(monkeypatch):
    gpus = types.SimpleNamespace(current=None, opened=[])

    def open_device(name):
        gpus.opened.append(name)
        return streams.Device(torch.device("cpu"))

    monkeypatch.setattr(streams, "open_device", open_device)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: gpus.current is not None)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: gpus.current)
    return gpus


def test_the_gpu_is_the_one_that_is_current_in_the_first_epoch(records, gpus):
    loader = Loader(records, 160, fields=["label"], device="cuda")
    assert (len(loader), loader.decoded_on, gpus.opened) == (1, {}, [])
    with warnings.catch_warnings(action="error"):
        for gpus.current in (3, 1):
            list(loader)
    assert gpus.opened == ["cuda:3"]


def test_a_gpu_that_was_set_before_holds_in_a_thread_that_has_set_none(records, gpus):
    gpus.current = 2
    loader = Loader(records, 160, fields=["label"], device="cuda")
    gpus.current = 0
    list(loader)
    assert gpus.opened == ["cuda:2"]


def test_a_batch_taken_before_set_device_gets_a_warning_later(records, gpus):
    loader = Loader(records, 160, fields=["label"], device="cuda")
    next(iter(loader))
    gpus.current = 3
    with pytest.warns(LoaderWarning, match="go to cuda:0.*now cuda:3"):
        list(loader)
