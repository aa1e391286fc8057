"""The benchmarks must not fall behind the code unseen, so their parts run here on tiny inputs.

The parts that need FFCV, DALI, SeaweedFS, a FUSE mount or a download are only imported.
"""

import importlib
import os
import re
import shutil
from unittest import mock

import pytest

import loaders
import workbench as wb
from benchmarks import large_data, overheads, profiler, tuner
from benchmarks.common import image_files
from tests.support import ROOT, VAL, write

PROGRAMS = [p.stem for p in sorted((ROOT / "benchmarks").glob("*.py")) if "main()" in p.read_text()]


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


def test_throughput_times_each_contender(run):
    contenders = ["loaders"]
    if loaders.Loader(VAL).decoder != "simplejpeg":
        contenders.append("Bare JPEG calls")
    small = ["--samples", 64, "--batch-size", 8, "--rounds", 1, "--jobs", "jpg"]
    table = run("throughput", VAL, *small, "--only", *contenders)
    assert [name for name in contenders if has_figure(table, name)] == contenders


def test_fidelity_scores_the_crops(run):
    tables = run("fidelity", VAL, "--epochs", 1)
    assert has_figure(tables, re.escape(loaders.Loader(VAL).decoder))
    assert has_figure(tables, "4:4:4")


def test_overheads_reach_the_timeline_and_the_widget(records, tmp_path):
    assert overheads.timeline_share(records, 8) > 0
    assert len(overheads.slider_answer_ms(tmp_path)) == 30


def test_the_class_mix_is_counted(tmp_path, capsys):
    large_data.class_mix(large_data.in_class_order(image_files(VAL)[:4], 1024, tmp_path / "a"))
    assert "| 1024 | 4.0 | 4.0 | 100% |" in capsys.readouterr().out


def test_the_profiler_is_examined(tmp_path):
    write(VAL, tmp_path / "jpg.records", indices=[0] * 4 * profiler.BATCH)
    situation = profiler.Situation("a step", "trainer", step_ms=1)
    name, _, found, *_ = profiler.examine(situation, tmp_path, tmp_path, 0.01, 1)
    assert name == "a step"
    assert found.endswith(" of 1")


def test_the_tuners_forecasts_are_compared(tmp_path, in_this_process, monkeypatch, capsys):
    source = shutil.copytree(VAL, tmp_path / "val")
    monkeypatch.setattr(tuner, "GRID", {"write_mode": "raw"})
    brief = {"num_workers": 1, "batch_size": 4, "rounds": 2, "window_s": 0.01}
    configurations, *_ = tuner.rates(source, source, False, 0.01, **brief)
    assert configurations == "2"  # The folder as it is, and raw.
    tuner.sizes(source, wb.sweep(source, write_mode="raw", scratch=tmp_path, **brief), draws=2)
    assert has_figure(capsys.readouterr().out, "raw")
