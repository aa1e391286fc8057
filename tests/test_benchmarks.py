"""The benchmarks must not fall behind the code unseen, so their parts run here on tiny inputs.

The parts that need another loader, SeaweedFS, a FUSE mount or a download are only imported.
"""

import importlib
import importlib.util
import os
import re
import shutil
import subprocess
from unittest import mock

import numpy as np
import pytest
from PIL import Image, ImageOps

import loaders
import workbench as wb
from benchmarks import (
    crop_scoring,
    large_data,
    opening,
    overheads,
    own_profiles,
    profiler,
    throughput,
    tuner,
    widget,
)
from benchmarks.common import FIRST_RELEASE, image_files
from benchmarks.timed_process import Timing
from tests.browser import needs_browser
from tests.support import ROOT, VAL, psnr_db, write

pytestmark = pytest.mark.slow

PROGRAMS = [p.stem for p in sorted((ROOT / "benchmarks").glob("*.py")) if "main()" in p.read_text()]
BRIEF = ["--samples", 32, "--batch-size", 8, "--rounds", 1, "--scored-images", 3]


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        with mock.patch.dict(os.environ):  # Some choose the decoder through it.
            importlib.import_module(f"benchmarks.{name}").main()
        return capsys.readouterr().out

    return run


def has_figure(table, row_name):
    return re.search(rf"^\| {row_name}.*\| \d", table, re.MULTILINE) is not None


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_benchmark_imports_and_shows_its_help(name, run, capsys):
    with pytest.raises(SystemExit, match="0"):
        run(name, "--help")
    assert "usage:" in capsys.readouterr().out


def rows_of(tables):
    """The cells of each row of printed tables, by the row's name and the column's."""
    rows = {}
    for table in re.findall(r"(?:^\|.*\n)+", tables, re.MULTILINE):
        header, _, *lines = (line[2:-2].split(" | ") for line in table.splitlines())
        rows |= {cells[0]: dict(zip(header, cells, strict=True)) for cells in lines}
    return rows


def test_throughput_times_and_scores_first_and_later_epochs(run):
    name = "loaders, no conversion"
    tables = run("throughput", VAL, *BRIEF, "--jobs", "originals", "--only", name)
    assert "ratios are medians" in tables
    rows = rows_of(tables)
    assert list(rows) == [name, f"{name}, first epoch"]
    assert all(float(row["PSNR, dB"]) > 40 and row["img/s"] for row in rows.values())


@pytest.mark.parametrize("recipe", ["dino", "albumentations"])
def test_throughput_gives_a_recipe_to_both_loaders(run, recipe):
    rows = rows_of(run("throughput", VAL, *BRIEF, "--samples", 128, "--jobs", recipe))
    assert float(rows["loaders, no conversion"]["img/s"].replace(",", "")) > 0
    assert rows["torchvision"]["Against torchvision, median"].startswith("1.00")


def test_throughput_compares_a_writer_with_its_twin(run):
    if subprocess.run(["git", "cat-file", "-e", FIRST_RELEASE], cwd=ROOT).returncode:
        pytest.skip("this checkout lacks the first release's commit")
    name = "loaders.write, original"
    tables = run("throughput", VAL, *BRIEF, "--only", name, "--against", FIRST_RELEASE)
    if "there is no system TurboJPEG" in tables:
        pytest.skip("there is no system TurboJPEG")
    rows = rows_of(tables)
    assert list(rows) == [name, f"{name}, at {FIRST_RELEASE}"]
    assert rows[name][f"Against {FIRST_RELEASE}, median"]
    assert [row["PSNR, dB"] for row in rows.values()] == ["100.0", "100.0"]


@pytest.mark.skipif(importlib.util.find_spec("spdl") is not None, reason="SPDL is installed")
def test_throughput_says_why_a_peer_is_left_out(run):
    tables = run("throughput", VAL, *BRIEF, "--jobs", "centre", "--only", "SPDL")
    assert "Left out: SPDL, because No module named 'spdl'" in tables
    assert "|" not in tables


def test_a_ratio_is_the_median_of_the_ratios_within_rounds():
    ours, theirs = (
        throughput.Result(0, [Timing(rate, 0) for rate in rates])
        for rates in ([10, 40, 90], [10, 5, 30])
    )
    assert throughput.ratio_text(ours, theirs) == "3.00 (1.00 to 8.00)"


@pytest.mark.parametrize("is_flipped", [False, True])
@pytest.mark.parametrize("box", [(0.1, 0.2, 0.7, 0.9), (0.5, 0.05, 0.85, 0.4), (0, 0, 1, 1)])
def test_a_crop_is_scored_without_knowing_its_box(box, is_flipped):
    image = Image.open(image_files(VAL)[0]).convert("RGB")
    exact = image.crop(tuple(np.multiply(box, image.size * 2).round()))
    exact = exact.resize((64, 64), Image.Resampling.BILINEAR)
    noisy = np.asarray(exact) + np.random.default_rng(0).normal(0, 4, (64, 64, 3))
    noisy = Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))
    true_db = psnr_db(np.asarray(noisy), np.asarray(exact))
    crop = ImageOps.mirror(noisy) if is_flipped else noisy
    assert crop_scoring.psnr_db(crop, image) == pytest.approx(true_db, abs=0.1)


def test_fidelity_scores_the_crops(run):
    tables = run("fidelity", VAL, "--epochs", 1)
    assert has_figure(tables, re.escape(loaders.Loader(VAL).decoder))
    assert has_figure(tables, "4:4:4")


def test_overheads_reach_the_timeline(records):
    assert overheads.timeline_share(records, 8) > 0


@needs_browser
def test_every_timed_control_of_the_widget_answers():
    configurations, times_ms = widget.measure(more_variants=1, uses=2)
    assert (configurations, {len(times) for times in times_ms.values()}) == (18, {2})


@pytest.mark.slow
def test_the_page_for_a_gpu_is_written_without_one(run, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        run("gpu", VAL, "--device", "cpu", "--brief", "--out", tmp_path / "page.md")
    page = (tmp_path / "page.md").read_text()
    assert re.search(r"\b([1-9]\d*) of \1 tests have passed", page)
    for trainer in ("None", "resnet18"):
        row = rows_of(page)[trainer]
        assert all(row[feed][0].isdigit() for feed in ('decode="cpu"', "torchvision"))


def test_the_class_mix_is_counted(tmp_path, capsys):
    large_data.class_mix(large_data.in_class_order(image_files(VAL)[:4], 1024, tmp_path / "a"))
    assert "| 1024 | 4.0 | 4.0 | 100% |" in capsys.readouterr().out


def test_the_profiler_is_examined(tmp_path):
    write(VAL, tmp_path / "jpg.records", indices=[0] * 4 * profiler.BATCH)
    situation = profiler.Situation("a step", "trainer", step_ms=1)
    name, _, found, *_ = profiler.examine(situation, tmp_path, tmp_path, 0.01, 1)
    assert name == "a step"
    assert found.endswith(" of 1")


def test_the_profiler_is_examined_on_a_hand_written_dataset(tmp_path):
    shutil.copytree(VAL.with_name("train"), tmp_path / "photos")
    situation = own_profiles.OwnSituation("OpenCV", "collate", 0)
    row = own_profiles.examine_own(situation, tmp_path, tmp_path, None, 0.01, 1)
    assert row[:3] == ["OpenCV, 0 workers", "collate", "1 of 1"]


def test_the_tuners_forecasts_are_compared(tmp_path, in_this_process, monkeypatch, capsys):
    source = shutil.copytree(VAL, tmp_path / "val")
    monkeypatch.setattr(tuner, "GRID", {"write_mode": "raw"})
    brief = {"num_workers": 1, "batch_size": 4, "rounds": 2, "window_s": 0.01}
    configurations, *_ = tuner.rates(source, source, False, **brief)
    assert configurations == "2"  # The folder as it is, and raw.
    tuner.sizes(source, wb.sweep(source, write_mode="raw", scratch=tmp_path, **brief), draws=2)
    assert has_figure(capsys.readouterr().out, "raw")


@pytest.mark.parametrize("name", opening.LAYOUTS)
def test_every_timed_layout_opens_with_its_labels(name):
    assert opening.opening_s(opening.LAYOUTS[name], samples=200, runs=1) > 0
