"""The Sweep tab."""

import shutil
import signal

import numpy as np
import pytest

import loaders
import workbench as wb
from loaders.settings import KNOBS
from tests.made_up import made_up_study
from tests.support import VAL, files_in
from workbench.measuring.trials import interleaving
from workbench.measuring.trials.process import TrialError
from workbench.results.study import Timing
from workbench.widgets.jobs import Jobs


def planned_storage(user):
    variants = user.bench._state.plan.value._result.variants
    return [variant.write for variant in variants if variant.write]


def test_the_controls_are_filled_with_the_default_grid(opened, tmp_path):
    user = opened(VAL).open("sweep")
    default = wb.sweep(VAL, scratch=tmp_path, start=False)._result
    writes = [variant.write for variant in default.variants if variant.write]
    assert planned_storage(user) == writes
    assert len(user.find(".tag")) == len(writes)
    qualities = {str(write["jpeg_quality"]) for write in writes if "jpeg_quality" in write}
    assert set(user.chips_on("JPEG quality")) == qualities
    assert user.chips_on("Batch size") == ["64"]
    assert {group["aria-label"] for group in user.find(".knob")} == {
        knob.label for knob in KNOBS.values()
    }


def test_what_the_chips_show_is_what_runs(opened, untimed):
    user = opened(VAL, write_mode="jpg", jpeg_quality=np.array([75, 90]), num_workers=1, rounds=1)
    user.open("sweep").press("75", within="JPEG quality")
    user.press("raw", within="Write modes")
    user.type("Add to Shorter side cap", "48 px")
    user.press("full size", within="Shorter side cap")
    user.type("Crop size", "32")
    user.press("Run")
    result = user.bench.study._result
    assert [variant.write for variant in result.variants[1:]] == [
        {"write_mode": "jpg", "jpeg_quality": 90, "max_short_side": 48},
        {"write_mode": "raw", "max_short_side": 48},
    ]
    assert result.recipe.transforms[0]["size"][0] == 32
    labels = {point["label"] for point in user.values_of("plot")["chart"]["points"]}
    assert labels == {"unconverted", "JPEG 90, 48 px", "raw, 48 px"}


@pytest.mark.parametrize(
    ("typed", "caps"), [("1,280", ["1280 px"]), ("128, 280", ["128 px", "280 px"])]
)
def test_a_comma_in_a_cap_is_read_as_it_was_meant(opened, typed, caps):
    user = opened(VAL, write_mode="raw").open("sweep")
    user.type("Add to Shorter side cap", typed)
    assert user.chips_on("Shorter side cap") == [*caps, "full size"]


def test_bad_values_are_refused_beside_their_control(opened):
    user = opened(VAL, write_mode="jpg", jpeg_quality=75, num_workers=1).open("sweep")
    user.type("Add to JPEG quality", "900")
    assert "a whole number from 1 to 100" in user.text('[aria-label="JPEG quality"]')
    user.press("1", within="Workers")
    assert "needs one value" in user.text('[aria-label="Workers"]')
    assert (user.chips_on("JPEG quality"), user.chips_on("Workers")) == (["75"], ["1"])
    user.type("Crop size", "big")
    user.press("Run")
    assert "Mend it first" in user.errors
    assert user.bench.study is None


def test_a_scratch_folder_that_cannot_be_written_is_named(opened, tmp_path):
    (tmp_path / "file").touch()
    user = opened(VAL).open("sweep")
    user.type("Trial files in", tmp_path / "file" / "scratch")
    assert "Not a directory" in user.errors
    assert not user.is_enabled("Run")
    assert "40 images" in user.text(part="header")
    assert user.control("Next: mend the error")["data-go"] == "sweep"
    user.type("Trial files in", "")
    assert (user.errors, user.is_enabled("Run")) == ("", True)


def test_a_double_click_on_run_is_one_sweep_and_no_error(opened, tmp_path, untimed):
    user = opened(VAL, write_mode="raw", num_workers=1, rounds=1).open("sweep")
    run = user.control("Run")
    user._use(run, waits=False)
    user._use(run, waits=True)
    assert (user.errors, user.text(".note")) == ("", "The sweep is finished.")
    assert not (tmp_path / "out" / "study-1.json").exists()


def test_points_appear_before_the_first_trial_has_ended(opened, untimed, monkeypatch):
    user = opened(VAL, write_mode="raw", num_workers=1, rounds=1).open("sweep")
    charts = []

    def poll_during_a_pass(*_):
        user.poll()
        if user.find("[data-component=plot]"):
            charts.append([p["is_early"] for p in user.values_of("plot")["chart"]["points"]])
        return Timing(images=10, seconds=0.1)

    monkeypatch.setattr(interleaving, "run_pass", poll_during_a_pass)
    user.press("Run")
    assert (charts[0], charts[-1]) == ([True], [False, False])


@pytest.mark.slow
def test_resuming_a_study_from_elsewhere_keeps_the_one_that_was_saved(opened, tmp_path):
    made_up_study().save(tmp_path / "out" / "study.json")
    options = {"write_mode": "raw", "num_workers": 1, "rounds": 1, "window_s": 0.02}
    opened(wb.sweep(VAL, scratch=tmp_path, start=False, **options)).press("Resume")
    assert wb.load(tmp_path / "out" / "study.json").is_finished
    assert len(wb.load(tmp_path / "out" / "study-1.json").to_frame()) == 15


@pytest.mark.parametrize("ending", ["stopped", "every trial failed"])
def test_a_run_without_a_result_leaves_the_earlier_results(swept, tmp_path, monkeypatch, ending):
    finished, before = swept.bench.study, files_in(tmp_path / "out")

    def fail(*_):
        raise TrialError("No memory.")

    if ending == "stopped":
        monkeypatch.setattr(Jobs, "report", lambda jobs, *_: jobs.stop())
    else:
        monkeypatch.setattr(interleaving, "run_pass", fail)
    swept.press("Run")
    assert {"stopped": "results stay"}.get(ending, "No memory") in swept.text(".messages")
    assert swept.bench.study is finished
    assert swept.open("choose").text(".headline")
    assert files_in(tmp_path / "out") == before


def test_convert_and_run_see_files_that_came_while_the_widget_was_open(swept, tmp_path):
    shutil.copytree(VAL / "cat", tmp_path / "train" / "lynx")
    swept.pick("JPEG quality 80, 1 worker")
    swept.open("export").press("Convert the full dataset")
    assert len(loaders.Dataset(tmp_path / "out" / "train.records")) == 45
    assert "now has 45" in swept.text(".messages")
    swept.open("sweep").press("Run")
    assert (swept.bench.study._result.survey.samples, swept.text(".warning")) == (45, "")


def test_a_grid_that_is_too_large_for_the_disk_can_be_made_smaller(opened):
    user = opened(VAL, write_mode=["jpg", "raw"], scratch_budget_bytes=1).open("sweep")
    assert user.errors
    user.press("raw", within="Write modes")
    assert user.chips_on("Write modes") == ["JPEG"]


def test_an_interrupt_that_lands_in_a_poll_stops_the_job(opened, monkeypatch):
    user = opened(VAL)
    jobs = user.bench._state.jobs
    jobs.start("Waiting", jobs.stopping.wait)
    with monkeypatch.context() as patch:
        patch.setattr(user.bench._board, "draw", lambda *_: signal.raise_signal(signal.SIGINT))
        user.poll()
    assert jobs.stopping.is_set()


def test_the_next_step_moves_on_once_its_tab_has_shown_the_results(opened, untimed):
    user = opened(VAL, write_mode="original", num_workers=1, rounds=1).open("sweep")
    user.press("Run")
    assert "Next: see the verdict" in user.text(part="header")
    user.press("Run", waits=False)
    user.open("choose").poll()
    assert "Next: export the config" in user.text(part="header")
