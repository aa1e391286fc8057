"""Both paths to a device, on the stand-in and, where there is one, on a GPU."""

import threading

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

import workbench as wb
from loaders import Loader, LoaderError, fields
from loaders import transforms as T
from loaders.devices import streams
from loaders.devices.ring import PinnedRing
from tests.devices import stand_in as fakes
from tests.devices.conftest import NEEDS_GPU
from tests.loading.test_head_start import settle
from tests.support import AUGMENT, TRAIN, encoded, photo, psnr_db, write
from workbench.measuring.profiler import clocks
from workbench.tuning import grid

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
JOB = {"batch_size": 8, "order": "random", "transforms": AUGMENT, "num_workers": 2}


def on_cpu(data, **options):
    return [torch.cat(column) for column in zip(*Loader(data, **JOB | options), strict=True)]


def lowest_psnr_db(got, wanted):
    return min(psnr_db(a, b) for a, b in zip(got, wanted, strict=True))


def is_right(got, wanted, decode):
    # nvJPEG upsamples chroma by repeating it, which libjpeg does not.
    images_match = (
        torch.equal(got[0], wanted[0])
        if decode == "cpu"
        else lowest_psnr_db(got[0], wanted[0]) > 33
    )
    return images_match and torch.equal(got[1], wanted[1])


@pytest.mark.parametrize("decode", ["cpu", "gpu"])
@pytest.mark.parametrize("delayed", ["trainer", "loader"])
@pytest.mark.parametrize("num_workers", [0, 2])
def test_batches_are_right_however_late_a_stream_runs(records, train, decode, delayed, num_workers):
    loader = Loader(records, device="cuda", decode=decode, **JOB | {"num_workers": num_workers})
    assert is_right(train(loader, delayed), on_cpu(records), decode)
    assert loader.decoded_on == {decode: 160}


@pytest.mark.slow
@pytest.mark.parametrize("decode", ["cpu", "gpu"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [True, False])
def test_normalising_and_layout_on_the_device(records, train, decode, dtype, channels_last):
    options = {
        "transforms": [T.Resize(40), T.CenterCrop(32), T.Normalize(MEAN, STD, dtype=dtype)],
        "batch_size": 64,
    }
    loader = Loader(
        records, device="cuda", decode=decode, channels_last=channels_last, **JOB | options
    )
    got, wanted = train(loader)[0], on_cpu(records, **options)[0]
    assert got.dtype == dtype
    assert (got - wanted).abs().float().mean() < (0.02 if decode == "gpu" else 1e-4)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert next(iter(loader))[0].is_contiguous(memory_format=layout)


@pytest.mark.parametrize(
    ("owner", "wait", "decode"),
    [
        (streams.CudaDevice, "wait_on_host", "cpu"),  # Before the ring's memory is filled again.
        # `hand_over` makes both of these calls, so each is disabled in the stand-in.
        (fakes.Stream, "wait_event", "cpu"),
        (fakes.StandInCuda, "record_stream", "cpu"),
        (streams.CudaDevice, "drain", "gpu"),
    ],
)
@pytest.mark.parametrize("train", ["stand-in"], indirect=True)
def test_on_the_stand_in_disabling_any_one_wait_gives_wrong_batches(
    records, train, monkeypatch, owner, wait, decode
):
    monkeypatch.setattr(owner, wait, lambda *_: None)
    assert not is_right(
        train(Loader(records, device="cuda", decode=decode, **JOB)), on_cpu(records), decode
    )


def test_what_the_gpu_cannot_take_goes_the_other_way_in_the_same_batch(tmp_path, train):
    image, exif = photo(90, 121), Image.Exif()
    exif[0x0112] = 6
    takes = [
        encoded(image, subsampling=s, restart_marker_blocks=n) for s in (0, 1, 2) for n in (0, 2)
    ]
    takes += [encoded(image.convert("L")), encoded(photo(1, 1))]
    leaves = [
        encoded(image, progressive=True),
        encoded(image.convert("CMYK")),
        encoded(image, "PNG"),
        encoded(image, exif=exif),
    ]
    files = [*takes[:3], *leaves[:2], *takes[3:], *leaves[2:]]
    path = write(
        [(f, n) for n, f in enumerate(files)],
        tmp_path / "a",
        write_mode="original",
        fields={"image": fields.Image()},
    )
    loader = Loader(path, device="cuda", decode="gpu", **JOB | {"batch_size": 12})
    assert is_right(train(loader), on_cpu(path), "gpu")
    assert loader.decoded_on == {"gpu": 8, "cpu": 4}


@pytest.mark.parametrize(
    ("settings", "transforms", "on_gpu"),
    [
        ({"write_mode": "raw"}, AUGMENT, 0),
        ({"write_mode": "proportion"}, AUGMENT, 20),
        ({}, [*AUGMENT, lambda image: 255 - image], 0),
        ({}, [T.CenterCrop(70)], 0),  # It pads.
    ],
)
def test_raw_samples_and_plans_that_the_kernel_cannot_run(
    tmp_path, train, settings, transforms, on_gpu
):
    path = write([(photo(60, 80), n) for n in range(40)], tmp_path / "a", **settings)
    loader = Loader(path, device="cuda", decode="gpu", **JOB | {"transforms": transforms})
    assert is_right(train(loader), on_cpu(path, transforms=transforms), "gpu")
    assert loader.decoded_on.get("gpu", 0) == on_gpu


def test_a_cut_file_is_named(tmp_path, train):
    (tmp_path / "cat").mkdir()
    for name, end in (("a", None), ("b", 1500)):
        (tmp_path / "cat" / f"{name}.jpg").write_bytes(encoded(photo(100, 100), quality=95)[:end])
    with pytest.raises(LoaderError, match=r"cat/b\.jpg.*truncated"):
        train(Loader(tmp_path, device="cuda", decode="gpu", **JOB))


def test_floats_and_masks_go_through_the_ring_too(tmp_path, train, monkeypatch):
    samples = [(photo(30, 40).rotate(n), np.full((30, 40), n, np.uint8)) for n in range(160)]
    path = write(samples, tmp_path / "a", fields={"image": fields.Image(), "mask": fields.Mask()})
    options = {"transforms": [T.RandomCrop(24), lambda image: np.asarray(image, np.float32) / 7]}
    given_back, give_back = [], PinnedRing.give_back
    monkeypatch.setattr(
        PinnedRing, "give_back", lambda *call: given_back.append(call[1].dtype) or give_back(*call)
    )
    got = train(Loader(path, device="cuda", **JOB | options))
    assert all(map(torch.equal, got, on_cpu(path, **options)))
    assert given_back == [torch.float32, torch.uint8] * 20


@pytest.mark.parametrize("head_start", [False, True])
@pytest.mark.parametrize("decode", ["cpu", "gpu"])
def test_the_ring_stays_small_and_abandoning_stops_the_threads(
    records, stand_in, monkeypatch, decode, head_start
):
    blocks, allocate = [], streams.CudaDevice.host_memory
    monkeypatch.setattr(
        streams.CudaDevice, "host_memory", lambda *call: blocks.append(call) or allocate(*call)
    )
    loader = Loader(records, device="cuda", decode=decode, head_start=head_start, **JOB)
    for _ in range(2):
        list(loader)
    # Ahead, being taken, resting, and the next epoch's head start. An epoch has 20.
    assert 0 < len(blocks) <= 3 + 1 + 3 + 3 * head_start
    settle()

    threads_before = set(threading.enumerate())
    batches = iter(loader)
    next(batches)
    epoch_threads = set(threading.enumerate()) - threads_before
    assert any(thread.name.startswith("loaders-") for thread in epoch_threads)
    del batches
    for thread in epoch_threads:
        thread.join(timeout=60)
    assert [thread.name for thread in epoch_threads if thread.is_alive()] == []


@pytest.mark.parametrize("decode", [pytest.param(d, marks=NEEDS_GPU) for d in ("cpu", "gpu")])
def test_memory_is_flat_over_thousands_of_batches(records, decode):
    loader, used = Loader(records, device="cuda", decode=decode, **JOB), []
    for _ in range(3):
        for _ in range(50):
            sum(1 for _ in loader)
        free_bytes, _ = torch.cuda.mem_get_info()
        used.append((-free_bytes, psutil.Process().memory_info().rss))
    assert np.all(np.subtract(used[2], used[0]) < 100e6)


@pytest.mark.parametrize("device", [torch.device("cuda", 63), "mps", 64])
def test_an_absent_device_is_a_clear_error(device):
    if device == "mps" and torch.backends.mps.is_available():
        pytest.skip("this is a Mac")
    with pytest.raises(LoaderError, match="There is no device"):
        Loader(TRAIN, device=device)


def test_gpu_decoding_without_a_gpu_and_an_unknown_device_name_are_errors():
    with pytest.raises(LoaderError, match="needs an NVIDIA GPU"):
        Loader(TRAIN, decode="gpu")
    with pytest.raises(LoaderError, match="device must be like"):
        Loader(TRAIN, device="gpu")


def test_a_blocking_device_on_cpu_tensors_gives_the_same_batches(records, monkeypatch):
    wanted = on_cpu(records)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(streams, "open_device", lambda _: streams.Device(torch.device("cpu")))
    assert is_right(on_cpu(records, device="mps"), wanted, "cpu")


def test_a_blocking_device_on_cpu_tensors_turns_doubles_into_floats(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(streams, "open_device", lambda _: streams.Device(torch.device("cpu")))
    ((_, weights),) = Loader(write([(photo(4, 4), 0.25)], tmp_path / "a"), device="mps")
    assert (weights.dtype, weights.tolist()) == (torch.float32, [0.25])


def test_the_profiler_counts_the_devices_work_as_transfer(records, train):
    profile = wb.profile(
        Loader(records, device="cuda", decode="gpu", **JOB), seconds=0.1, cache=None
    )
    assert profile.capacity_images_per_s["transfer"] > 0
    assert (profile.stall_s["transfer"] > 0, profile.stall_s["other"]) == (True, 0)


def test_moments_in_a_stream_are_put_on_the_hosts_clock(stand_in, monkeypatch):
    monkeypatch.setattr(clocks, "now_ns", lambda: 10**9)
    monkeypatch.setattr(fakes, "monotonic", iter([0.1, 0.3, 0.7]).__next__)
    first, second = clocks.mark(None, stand_in), clocks.mark(None, stand_in)
    times_ns = clocks.in_ns([5, first, second, second], None, stand_in)
    assert times_ns == [5, 4 * 10**8, 6 * 10**8, 6 * 10**8]


def test_the_profiler_times_the_loaders_gpu(records, stand_in, monkeypatch):
    asked = set()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(clocks, "mark", lambda gpu: asked.add(gpu) or clocks.now_ns())
    wb.profile(Loader(records, device="cuda:1", **JOB), seconds=0.1, cache=None)
    assert asked == {1}


def test_the_sweep_loads_to_a_gpu_only_when_asked(monkeypatch):
    def paths(**given):
        return {
            (load.get("device"), load.get("decode"))
            for load in grid.load_variants(given, 4, [None])
        }

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert paths() == paths(device=["cpu"]) == {(None, None)}
    assert paths(device=["cuda"]) == {("cuda", None)}
    assert paths(decode=["cpu", "gpu"]) == {("cuda", "cpu"), ("cuda", "gpu")}
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(LoaderError, match="There is no device 'cuda'"):
        paths(decode=["gpu"])
