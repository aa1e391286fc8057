"""Planning, following, stopping and resuming a sweep, through the public API alone."""

import copy
import dataclasses
import inspect
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import loaders
import workbench as wb
from loaders import LoaderError, LoaderWarning
from loaders.settings import KNOBS
from tests.made_up import made_up_study
from tests.support import BRIEF, ROOT, VAL, photo
from workbench.measuring.data import changes
from workbench.measuring.trials import timing

SMALL = {"write_mode": "raw", "num_workers": 1, "crop_size": 32, "sample_size": 4, **BRIEF}


@pytest.fixture
def planned(tmp_path):
    return wb.sweep(VAL, scratch=tmp_path, save=tmp_path / "study.json", start=False, **SMALL)


def stop_after(trials):
    def on_progress(progress):
        if progress.done >= trials:
            progress.study.stop()

    return on_progress


def test_every_declared_knob_is_a_keyword_of_sweep():
    keywords = list(inspect.signature(wb.sweep).parameters)
    assert set(keywords[1 : keywords.index("storage")]) == KNOBS.keys()


def test_planning_runs_no_trial_and_writes_no_file(planned, tmp_path):
    assert (planned.status, planned.trials, list(tmp_path.iterdir())) == ("unfinished", [], [])
    plan = planned.plan
    assert (plan.configurations, plan.sample_size) == (4, 4)  # Two of them are torchvision's.
    assert min(plan.max_trials, plan.expected_s, plan.expected_scratch_bytes) > 0


def test_progress_counts_every_trial_once_it_is_saved(tmp_path, untimed):
    path = tmp_path / "study.json"
    seen = []

    def on_progress(progress):
        assert progress.done == len(progress.study.trials) == len(wb.load(path).trials)
        seen.append(progress)

    study = wb.sweep(VAL, scratch=tmp_path, save=path, on_progress=on_progress, **SMALL)
    *running, last = seen
    assert {progress.done for progress in seen} == set(range(len(study.trials) + 1))
    assert {progress.total for progress in running} == {study.plan.max_trials}
    assert (last.study, last.total, study.status) == (study, last.done, "finished")
    ours = {trial.configuration for trial in study.trials if not trial.baseline}
    assert ours == set(study.to_frame().index)
    assert {trial.baseline for trial in study.trials} == {None, "torchvision"}
    assert {(trial.images_per_s, trial.error) for trial in study.trials} == {(1, None)}


def test_the_callback_stops_a_sweep_and_resuming_finishes_it(planned, tmp_path, untimed):
    first = planned.resume(progress=False, on_progress=stop_after(3)).trials
    assert (planned.status, len(first)) == ("unfinished", 3)
    assert wb.load(tmp_path / "study.json").trials == first
    planned.resume(progress=False)
    assert (planned.status, planned.trials[:3]) == ("finished", first)
    assert wb.load(tmp_path / "study.json").is_finished


@pytest.mark.slow
def test_another_thread_stops_a_sweep_in_the_middle_of_a_trial(planned, tmp_path, monkeypatch):
    has_begun = tmp_path / "begun"

    def never_end(*_):  # It runs in the trial process.
        has_begun.touch()
        time.sleep(1e6)

    monkeypatch.setattr(timing, "time_storage", never_end)
    with ThreadPoolExecutor(1) as executor:
        sweeping = executor.submit(planned.resume, progress=False)
        try:
            while not has_begun.exists():
                assert not sweeping.done(), sweeping.result()
                time.sleep(0.05)
            with pytest.raises(LoaderError, match="running already"):
                planned.resume()
        finally:
            planned.stop()
        assert sweeping.result() is planned
    assert (planned.status, len(planned.trials)) == ("unfinished", 1)  # That of the source.
    assert sorted(path.name for path in tmp_path.iterdir()) == ["begun", "study.json"]


def test_a_sweep_that_another_thread_stopped_can_be_resumed(planned, untimed):
    def stop_from_another_thread(progress):
        if progress.done == 2:
            thread = threading.Thread(target=planned.stop)
            thread.start()
            thread.join()

    assert len(planned.resume(progress=False, on_progress=stop_from_another_thread).trials) == 2
    assert planned.resume(progress=False).is_finished


def test_stop_does_nothing_while_no_sweep_runs(planned, untimed):
    planned.stop()
    assert planned.resume(progress=False).is_finished


def test_an_error_in_the_callback_is_raised_and_loses_no_trial(planned, tmp_path, untimed):
    def fail(progress):
        if progress.done:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        planned.resume(progress=False, on_progress=fail)
    assert [path.name for path in tmp_path.iterdir()] == ["study.json"]
    assert len(wb.load(tmp_path / "study.json").trials) == 1
    assert planned.resume(progress=False).is_finished


def test_progress_tells_of_a_renamed_study_and_a_failed_save(planned, tmp_path, untimed):
    path = made_up_study().save(tmp_path / "study.json")
    seen = []

    def block_the_file(progress):
        seen.append(progress)
        if progress.earlier_study and path.is_file():
            path.unlink()
            path.mkdir()

    with pytest.warns(LoaderWarning, match="only in memory"):
        planned.resume(progress=False, on_progress=block_the_file)
    assert (seen[0].earlier_study, seen[0].save_error) == (None, None)
    assert seen[-1].earlier_study == tmp_path / "study-1.json"
    assert "Cannot write" in seen[-1].save_error


def test_a_new_goal_decides_the_recommendation_and_is_saved(tmp_path):
    study = made_up_study()
    fastest = study.recommend().id
    for_demand = study.recommend(2500).id
    assert study.goal == wb.Goal()
    study.goal = dataclasses.replace(study.goal, demand=2500)
    assert study.recommend().id == for_demand != fastest
    assert wb.load(study.save(tmp_path / "study.json")).goal == wb.Goal(demand=2500)
    study.goal = wb.Goal()
    assert study.recommend().id == fastest


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda study: pickle.loads(pickle.dumps(study))],
    ids=["deepcopy", "pickle"],
)
def test_an_opened_study_can_be_duplicated_and_then_resumed(planned, tmp_path, untimed, duplicate):
    opened = wb.load(planned.save(tmp_path / "study.json"))
    twin = duplicate(opened)
    twin.resume(progress=False, on_progress=stop_after(2))
    assert (twin.plan, len(twin.trials), opened.trials) == (opened.plan, 2, [])


def test_a_goal_takes_its_demand_from_a_profile():
    profile = wb.load(ROOT / "tests/version_1/profile.json")
    assert wb.Goal(profile).demand == profile.demand > 0


def test_a_bad_goal_is_refused():
    with pytest.raises(LoaderError, match="max_bytes must be above 0"):
        wb.Goal(max_bytes=0)
    with pytest.raises(LoaderError, match=r"must be a workbench\.Goal"):
        made_up_study().goal = 2500


def test_resuming_compares_the_data_once(planned, tmp_path, untimed, monkeypatch):
    planned.resume(progress=False, on_progress=stop_after(1))
    opened = wb.load(tmp_path / "study.json")
    comparisons = []
    digests_of = changes.digests_of

    def counted(*arguments):
        comparisons.append(None)
        return digests_of(*arguments)

    monkeypatch.setattr(changes, "digests_of", counted)
    for count, study in enumerate([opened, planned], 1):
        study.resume(progress=False, on_progress=stop_after(1))
        assert len(comparisons) == count


def test_resuming_sees_a_file_that_an_open_dataset_has_not_listed(tmp_path):
    folder = shutil.copytree(VAL, tmp_path / "train")
    dataset = loaders.Dataset(folder)
    opened = wb.load(wb.sweep(dataset, start=False, **SMALL).save(tmp_path / "study.json"))
    photo(50, 50).save(folder / "cat" / "new.jpg")
    with pytest.raises(LoaderError, match="now has 41"):
        opened.resume(dataset)
