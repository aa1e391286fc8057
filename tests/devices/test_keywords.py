"""The Loader's keywords that change what a batch holds, on the way to a device."""

import pytest
import torch
from torchvision import tv_tensors

from loaders import Loader, LoaderError
from loaders import transforms as T
from loaders.devices import streams
from loaders.devices.nested import leaves
from tests.devices.conftest import NEEDS_GPU
from tests.devices.stand_in import StandInCuda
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


def as_targets(samples):
    images, labels = zip(*samples, strict=True)
    return images, [{"label": torch.tensor([label])} for label in labels]


@pytest.mark.parametrize(
    "options",
    [
        {"ragged": True, "transforms": [T.Resize(20), T.Normalize(0.5, 0.2), T.RandomErasing(1)]},
        {"collate_fn": as_targets, "transforms": [T.Resize(20)]},
        {"transforms": {"image": [T.CenterCrop(8)], "label": lambda n: {"twice": 2 * n}}},
        {"buckets": [(16, 16), (12, 20)], "transforms": []},
    ],
)
@pytest.mark.parametrize("device", ["stand-in", pytest.param("cuda", marks=NEEDS_GPU)])
def test_every_tensor_of_a_batch_goes_to_the_device(records, request, options, device):
    if device == "stand-in":
        stand_in = request.getfixturevalue("stand_in")
    loader, twin = (Loader(records, device=name, **JOB | options) for name in ("cuda", "cpu"))
    for _ in range(2):
        for got, wanted in zip(loader, twin, strict=True):
            if device == "stand-in":
                assert not torch.equal(*(list(leaves(batch))[-1] for batch in (got, wanted)))
                stand_in.default_stream.synchronize()  # Only now are its copies made.
            else:
                assert all(tensor.is_cuda for tensor in leaves(got))
            torch.testing.assert_close(got, wanted, check_device=False)


def test_torchvisions_boxes_keep_their_class():
    boxes = tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYXY", canvas_size=(9, 9))
    sent = streams.CudaDevice(torch.device("cpu"), StandInCuda()).upload(boxes)
    assert (sent.canvas_size, sent.tolist()) == ((9, 9), [[1, 2, 3, 4]])


def test_separate_samples_are_not_decoded_on_the_gpu(records, stand_in):
    with pytest.raises(LoaderError, match="use decode='cpu'"):
        Loader(records, device="cuda", decode="gpu", ragged=True)
