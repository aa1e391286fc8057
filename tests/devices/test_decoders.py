"""What decodes with decode="gpu": the hardware, then a library, and then the CPU."""

import importlib.util
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image

from loaders import Loader, LoaderWarning, fields
from loaders import transforms as T
from loaders.devices import decoders, nvjpeg, streams, transfer
from tests.devices.test_transfer import JOB, is_right, on_cpu
from tests.support import encoded, photo, write

on_the_stand_in = pytest.mark.parametrize("train", ["stand-in"], indirect=True)
has_torchcodec = bool(importlib.util.find_spec("torchcodec"))


@pytest.fixture(params=["torchcodec", "torchvision"])
def library(request, monkeypatch):
    """The real library, which decodes on the CPU here."""
    if request.param == "torchvision":
        monkeypatch.setitem(sys.modules, "torchcodec.decoders", None)
    elif not has_torchcodec:
        pytest.skip("torchcodec is not installed")
    return request.param


def gpu_loader(data, **options):
    return Loader(data, device="cuda", decode="gpu", **JOB | options)


@on_the_stand_in
def test_without_the_hardware_a_library_decodes_and_says_so(records, train, stand_in, library):
    stand_in.nvjpeg.create_status = 7
    loader = gpu_loader(records)
    with pytest.warns(LoaderWarning, match=f"NVIDIA_DRIVER_CAPABILITIES. {library} decodes"):
        assert is_right(train(loader), on_cpu(records), "gpu")
    assert (loader.decoded_on, stand_in.nvjpeg.sizes) == ({"gpu": 160}, [])


@on_the_stand_in
def test_no_library_turns_an_image_that_is_not_to_be_upright(tmp_path, train, stand_in, library):
    stand_in.nvjpeg.create_status = 7
    (exif := Image.Exif())[0x0112] = 3
    samples = [(encoded(photo(48, 64), exif=exif), 0)]
    stored = {"write_mode": "original", "fields": {"image": fields.Image(upright=False)}}
    loader = gpu_loader(path := write(samples, tmp_path / "a", **stored))
    with pytest.warns(LoaderWarning, match="hardware decoder"):
        assert is_right(train(loader), on_cpu(path), "gpu")
    assert loader.decoded_on == {"gpu": 1}


@on_the_stand_in
def test_hardware_that_gives_wrong_pixels_is_not_used(records, train, stand_in):
    stand_in.nvjpeg.nvjpegDecodeBatched = lambda *_: 0
    with pytest.warns(LoaderWarning, match="its pixels were wrong"):
        assert is_right(train(gpu_loader(records)), on_cpu(records), "gpu")


@on_the_stand_in
def test_a_refused_batch_goes_to_the_library_and_then_the_cpu(records, train, stand_in):
    def refuse(*_):
        raise RuntimeError("Unknown chroma subsampling")

    _, library = decoders.decoders_for(streams.open_device("cuda"))
    stand_in.nvjpeg.decode_status = 4
    for where, words in (("gpu", "gave the status 4"), ("cpu", "status 4|Unknown chroma")):
        loader = gpu_loader(records)
        with pytest.warns(LoaderWarning, match=words):
            assert is_right(train(loader), on_cpu(records), "gpu")
        assert loader.decoded_on == {where: 160}
        library._decode = refuse


@on_the_stand_in
def test_grey_images(tmp_path, train):
    samples = [(photo(50 + n, 70).convert("L"), n) for n in range(9)]
    path = write(samples, tmp_path / "a", fields={"image": fields.Image(1)})
    loader = gpu_loader(path)
    assert is_right(train(loader), on_cpu(path), "gpu")
    assert loader.decoded_on == {"gpu": 9}


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_the_real_library_has_these_functions_and_fails_cleanly_without_a_gpu():
    try:
        library = nvjpeg.load_library()
    except nvjpeg.NvjpegError:
        pytest.skip("this build of torchvision is not for CUDA")
    for name in ("JpegStateCreate", "GetHardwareDecoderInfo", "DecodeBatchedInitialize"):
        assert hasattr(library, f"nvjpeg{name}")
    with pytest.raises(nvjpeg.NvjpegError, match=r"nvjpegCreateEx gave the status|no JPEG engine"):
        nvjpeg.HardwareDecoder(streams.Device(torch.device("cpu")))


def test_two_loaders_take_turns_on_the_stream(records, stand_in):
    def initialise_slowly(*call):
        if threading.current_thread() is not threading.main_thread():
            time.sleep(next(pauses_s, 0))  # For the other to queue work, which decoding spoils.
        return initialise(*call)

    pauses_s, initialise = iter([0.3]), stand_in.nvjpeg.nvjpegDecodeBatchedInitialize
    stand_in.nvjpeg.nvjpegDecodeBatchedInitialize = initialise_slowly
    list(zip(*(gpu_loader(records, indices=range(16)) for _ in range(2)), strict=True))
    assert stand_in.nvjpeg.queued == [0] * 5  # The first is the check of its pixels.


def test_the_decoder_gets_only_the_spliced_crop(records, stand_in):
    list(gpu_loader(records, transforms=[T.CenterCrop(32)]))
    assert len(stand_in.nvjpeg.sizes) == 2 + 160
    assert np.max(stand_in.nvjpeg.sizes) <= 128


def test_no_call_into_torch_is_made_for_a_single_image(tmp_path, stand_in, monkeypatch):
    """Each would give up the GIL. Half of these images are raw, and take the CPU's way."""

    class Counting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, _, arguments=(), options=None):
            if not isinstance(function, torch._ops.OpOverload):  # The stand-in's delayed work.
                calls[batch_size][function.__name__] += 1
            return function(*arguments, **options or {})

    monkeypatch.setattr(transfer, "best_resampler", lambda _: lambda *_: None)
    path = write([(photo(60, 80), n) for n in range(128)], tmp_path / "a", write_mode="proportion")
    calls = {8: Counter(), 64: Counter()}
    for batch_size in (8, 64):
        batches = iter(gpu_loader(path, batch_size=batch_size, num_workers=0))
        with Counting():
            next(batches)
    assert calls[8] == calls[64] != {}
