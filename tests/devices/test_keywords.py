"""The Loader's keywords that change what a batch holds, on the way to a device."""

import pytest
import torch

from loaders import Loader
from loaders import transforms as T
from loaders.devices import streams
from tests.devices.test_transfer import JOB, is_right, on_cpu
from tests.loading.damage import damaged_folder
from tests.support import encoded, photo

pytestmark = pytest.mark.filterwarnings("ignore:.*It is left out")


@pytest.mark.parametrize("decode", ["cpu", "gpu"])
def test_bad_samples_are_left_out(tmp_path, train, decode):
    folder = damaged_folder(tmp_path / "a", [0, 7, 8, 33])
    loader = Loader(folder, device="cuda", decode=decode, on_error="skip", **JOB)
    got = train(loader)
    assert (len(got[0]), len(loader.skipped)) == (36, 4)
    assert is_right(got, on_cpu(folder, on_error="skip"), decode)


@pytest.mark.filterwarnings("ignore:.*nvJPEG failed")
def test_damage_that_only_the_gpus_decoder_meets_is_left_out(tmp_path, train):
    whole = encoded(photo(32, 32))
    table = whole.rindex(b"\xff\xc4") + 5
    for name, data in {"a": whole, "b": whole[:table] + b"\x09" + whole[table + 1 :]}.items():
        for kind in ("cat", "dog"):
            (tmp_path / kind).mkdir(exist_ok=True)
            (tmp_path / kind / f"{name}.jpg").write_bytes(data)
    skip = {"on_error": "skip", "max_skipped_share": 1}
    loader = Loader(tmp_path, device="cuda", decode="gpu", **JOB | skip)
    assert is_right(train(loader), on_cpu(tmp_path, **skip), "gpu")
    assert sorted(name for name, _ in loader.skipped) == ["cat/b.jpg", "dog/b.jpg"]


@pytest.fixture
def blocking_device(monkeypatch):
    """Makes device="cuda" mean copies on the CPU that are done at once."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(streams, "open_device", lambda _: streams.Device(torch.device("cpu")))


def test_a_bad_sample_is_not_mixed_in(tmp_path, blocking_device):
    folder = damaged_folder(tmp_path / "a", [0, 7, 8, 33])
    options = JOB | {"transforms": [T.RandomResizedCrop(16), T.MixUp()], "on_error": "skip"}
    got = list(Loader(folder, device="cuda", **options))
    torch.testing.assert_close(got, list(Loader(folder, **options)))
