"""Profiles of real loaders. Causes are made so large that no noise could hide them."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import loaders
import workbench as wb
from loaders import Loader, LoaderError
from tests.support import AUGMENT, TRAIN, VAL
from workbench.measuring.profiler import py_spy
from workbench.measuring.profiler.recorder import count_samples
from workbench.measuring.system import page_cache
from workbench.measuring.system.machine import storage_of

SMALL = v2.Compose([v2.RandomResizedCrop(32), v2.PILToTensor()])
BRIEF = {"seconds": 0.2}


def slow(image):
    time.sleep(0.02)
    return image


def slow_open(path):
    time.sleep(0.05)
    return Image.open(path).convert("RGB")


@pytest.fixture(scope="module")
def profile(records):
    return wb.profile(Loader(records, 4, transforms=[*AUGMENT, slow]), step_ms=1, **BRIEF)


@pytest.mark.slow
def test_a_slow_transform_is_found(profile):
    assert profile.bottleneck == "transform"
    assert list(profile.stall_s) == ["read", "decode", "transform", "transfer", "other"]
    assert sum(profile.stall_s.values()) == pytest.approx(profile.stall_share * profile.elapsed_s)
    assert profile.verdict.startswith("The trainer waits")
    assert "Next step" in profile.verdict


def test_a_slow_trainer_is_told_that_tuning_will_not_help(records):
    seen = []

    def step(images, labels):
        seen.append(images.shape)
        time.sleep(0.2)

    profile = wb.profile(Loader(records, 2, transforms=AUGMENT), step=step, **BRIEF)
    assert set(seen) == {(2, 3, 64, 64)}
    assert profile.bottleneck == "trainer"
    assert "will not help" in profile.verdict


def test_profiling_leaves_the_epoch_as_it_was(records):
    profiled, untouched = (Loader(records, 32, order="random", transforms=AUGMENT) for _ in "ab")
    wb.profile(profiled, step=lambda batch: len(batch), **BRIEF)
    assert torch.equal(next(iter(profiled))[0], next(iter(untouched))[0])


@pytest.mark.slow
@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"transform": v2.Compose([slow, SMALL])}, "transform"),
        ({"transform": SMALL, "loader": slow_open}, "read"),
    ],
)
def test_a_dataloader_over_an_imagefolder_is_split_by_stage(num_workers, options, cause):
    loader = DataLoader(
        Subset(ImageFolder(TRAIN, **options), range(0, 160, 2)), 4, True, num_workers=num_workers
    )
    profile = wb.profile(loader, **BRIEF)
    assert profile.bottleneck == cause
    assert profile.to_dict()["listing_s"] > 0


def test_any_iterable_gets_its_stall_share():
    def batches():
        for _ in range(5):
            time.sleep(0.1)
            yield {"id": "x", "pixels": np.zeros((7, 3))}

    profile = wb.profile(batches(), step_ms=1)
    assert (profile.bottleneck, profile._result.images) == ("other", 4 * 7)
    assert "files are not known" in repr(profile)


@pytest.mark.parametrize("kind", ["loaders", "dataloader", "list"])
def test_a_watcher_passes_batches_through_unchanged(records, kind):
    def make():
        torch.manual_seed(0)
        return {
            "loaders": Loader(records, 20, transforms=AUGMENT, order="random"),
            "dataloader": DataLoader(ImageFolder(VAL, SMALL), 5, shuffle=True, num_workers=1),
            "list": [(torch.ones(3), torch.tensor(n)) for n in range(8)],
        }[kind]

    wanted = list(make())
    watched = wb.watch(make())
    for number, batch in enumerate(watched):
        assert all(map(torch.equal, batch, wanted[number]))
        if number == 4:
            assert len(watched.profile()._result.waits) == 3
    assert len(watched) == len(watched.profile()._result.waits) + 1 == 8


def test_a_live_watcher_shows_its_verdict(records, capsys, monkeypatch):
    monkeypatch.setattr("workbench.api.watching._LIVE_EVERY_S", 0)
    watched = wb.watch(Loader(records, 40, transforms=AUGMENT), live=True)
    watched.set_epoch(2)
    list(watched)
    assert "".join(capsys.readouterr()).count("The trainer") == 2


def test_a_live_watcher_shows_its_verdict_after_a_short_epoch(records, capsys):
    watched = wb.watch(Loader(records, 40, transforms=AUGMENT), live=True)
    next(iter(watched))
    list(watched)
    assert "The trainer" in capsys.readouterr().err


def test_a_live_watcher_shows_its_verdict_after_a_break(records, capsys):
    for number, _ in enumerate(wb.watch(Loader(records, 10, transforms=AUGMENT), live=True)):
        if number == 5:
            break
    assert "The trainer" in capsys.readouterr().err


@pytest.mark.slow
def test_a_profile_opens_again_with_all_of_its_views(profile, tmp_path):
    profile.save(tmp_path / "profile.json")
    again = wb.load(tmp_path / "profile.json")
    assert again.to_dict() == profile.to_dict()
    assert again.report(tmp_path / "a.html").read_text().count('<img class="plot"') == 3
    assert [patch.get_label() for patch in again.plot().axes[0].patches].count("transform") == 1
    events = json.loads(again.export_trace(tmp_path / "trace.json").read_text())["traceEvents"]
    assert {e["name"] for e in events if e["ph"] == "X"} == {
        "wait",
        "step",
        "read",
        "decode",
        "transform",
    }
    assert {e["tid"] for e in events if e["ph"] == "X"} == {
        e["tid"] for e in events if e["ph"] == "M"
    }


def test_cold_evicts_only_the_datasets_own_files(records, tmp_path):
    if storage_of(tmp_path).file_system == "tmpfs" or not hasattr(os, "posix_fadvise"):
        pytest.skip("files here cannot be made cold")
    ours, other = (loaders.Dataset(shutil.copy(records, tmp_path / n))._source for n in "ab")
    everything = np.arange(160)
    assert page_cache.prepare(ours, everything, "cold")
    assert (
        page_cache.resident_share(ours, everything),
        page_cache.resident_share(other, everything),
    ) == (
        0,
        1,
    )
    assert page_cache.prepare(ours, everything, "warm")
    folder = shutil.copytree(VAL, tmp_path / "val")
    assert wb.profile(folder, cache="cold", **BRIEF).cache.verified


def test_cold_on_tmpfs_says_that_it_is_not(records):
    if storage_of(Path("/dev/shm")).file_system != "tmpfs":
        pytest.skip("there is no tmpfs")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        profile = wb.profile(shutil.copy(records, folder), cache="cold", **BRIEF)
    assert not profile.cache.verified
    assert "tmpfs keeps its files in memory" in repr(profile)


def test_a_network_server_may_still_be_caching():
    place = storage_of(Path("/")).model_copy(update={"file_system": "nfs4"})
    assert "may still be caching" in page_cache.describe("cold", True, place).notes[0]


@pytest.mark.slow
def test_the_flame_graph_shows_the_users_function(records):
    def spin(image):
        sum(range(100_000))
        return image

    profile = wb.profile(Loader(records, 8, transforms=[*AUGMENT, spin]), flame_graph=True, **BRIEF)
    if "ermission" in profile._result.flame.note:
        pytest.skip("py-spy may not attach here")
    assert 'title="' in profile._repr_html_()
    assert any("spin (" in stack for stack in profile._result.flame.stacks)


@pytest.mark.slow
def test_the_flame_graph_names_the_kernels_stages_and_agrees_with_the_verdict(records):
    blurred = [loaders.transforms.RandomResizedCrop(400), loaders.transforms.MedianBlur(p=1)]
    profile = wb.profile(Loader(records, 8, transforms=blurred), flame_graph=True, **BRIEF)
    stacks = profile._result.flame.stacks
    assert "transform;MedianBlur" in stacks
    widths = {
        stage: sum(weight for stack, weight in stacks.items() if stack.split(";")[0] == stage)
        for stage in profile.stall_s
    }
    assert max(widths, key=widths.get) == profile.bottleneck
    for stage, stall_s in profile.stall_s.items():
        wanted = stall_s / sum(profile.stall_s.values())
        assert widths[stage] / sum(stacks.values()) == pytest.approx(wanted, abs=0.001)


@pytest.mark.parametrize(
    "wait", ["read (libc.so.6)", "__syscall_cancel_arch (libc.so.6)", "read (libpthread.so.0)"]
)
def test_idle_threads_are_left_out_whatever_the_c_library(wait):
    kernel = "Engine._run (loaders/threads.py);Entry.__call__ (loaders/native/compiling.py)"
    lines = [f"{kernel};0x7f3a (?);{wait} 90", f"{kernel};blur (train.py) 10"]
    assert py_spy.called_by_kernels(py_spy._count_stacks(lines)) == {"blur (train.py)": 10}


@pytest.mark.slow
def test_where_py_spy_may_not_attach_the_rest_still_works(records, tmp_path, monkeypatch):
    (tmp_path / "py-spy").write_text("#!/bin/sh\necho 'Permission Denied' >&2; exit 1")
    (tmp_path / "py-spy").chmod(0o755)
    monkeypatch.setattr(py_spy.shutil, "which", lambda *_, **__: str(tmp_path / "py-spy"))
    loader = Loader(records, 4, transforms=[*AUGMENT, slow])
    profile = wb.profile(loader, flame_graph=True, **BRIEF)
    assert "Permission Denied" in repr(profile)
    assert "SYS_PTRACE" in profile._repr_html_()
    assert profile.images_per_s > 0


@pytest.mark.parametrize(
    ("loader", "options", "message"),
    [
        (3, {}, "iterable of batches"),
        ([], {}, "2 batches or more"),
        ([1, 2], {"step": 40}, "step_ms"),
        ([1, 2], {"step": print, "step_ms": 1}, "not both"),
        ([1, 2], {"step_ms": -1}, "step_ms"),
        ([1, 2], {"cache": "hot"}, "cache"),
        ([1, 2], {"seconds": 0}, "seconds"),
    ],
)
def test_bad_arguments(loader, options, message):
    with pytest.raises(LoaderError, match=message):
        wb.profile(loader, **options)


def test_a_dataloader_profile_ends_after_more_batches_than_are_kept(monkeypatch):
    monkeypatch.setattr("workbench.measuring.profiler.recorder._KEPT_BATCHES", 7)
    assert wb.profile(DataLoader(ImageFolder(VAL, SMALL), 1, num_workers=2), **BRIEF).images_per_s


def test_a_warm_profile_of_data_that_cannot_be_warm_points_to_cold(records, monkeypatch):
    monkeypatch.setattr("workbench.measuring.system.machine.usable_memory_bytes", lambda: 10**6)
    verdict = wb.profile(Loader(records, 8, transforms=AUGMENT), step_ms=30, **BRIEF).verdict
    assert "cache='cold'" in verdict
    assert "will not help" not in verdict


def test_images_in_a_list_are_counted():
    ragged, views = ([torch.ones(3, 9, 9)] * 5, [{}] * 5), ([torch.ones(6, 3, 9, 9)] * 2, None)
    assert [count_samples(batch) for batch in (ragged, views, "text")] == [5, 6, 1]


def test_a_watched_dataloader_follows_its_dataset():
    def shrink(_):
        torch.utils.data.get_worker_info().dataset.dataset.transform = SMALL

    subset = Subset(ImageFolder(VAL), [0, 1])
    watched = wb.watch(DataLoader(subset, 2, num_workers=1, worker_init_fn=shrink))
    subset.indices = [39, 5]
    assert [labels.tolist() for _, labels in watched] == [[7, 1]]


def test_short_epochs_are_named_as_a_cause_of_waits():
    assert "An epoch ends after batch 3," in repr(wb.profile([1, 2, 3], seconds=0.001))
    assert "An epoch ends" not in repr(wb.profile(iter([1, 2, 3])))
    assert "An epoch ends" not in repr(wb.profile(range(100), seconds=0.001))
