"""Real sweeps, as short as they can be."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import loaders
import workbench as wb
from loaders import LoaderError
from loaders import transforms as T
from loaders.native import compiling
from tests.made_up import made_up_study
from tests.support import AUGMENT, BRIEF, TRAIN, VAL, photo, run_python, write
from workbench.measuring.trials import interleaving, timing
from workbench.measuring.trials.process import TrialProcess
from workbench.results.study import StudyResult, Timing


@pytest.mark.slow
def test_a_sweep_leads_to_a_snippet_that_runs_as_it_stands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shift = 3

    def brighten(image):  # A closure, like a function from a notebook's cell.
        return image // 2 + shift

    grid = {
        "write_mode": ["jpg", "raw"],
        "jpeg_quality": [75, 90],
        "max_resolution": 200,
        "num_workers": [1, 2],
    }
    study = wb.sweep(
        TRAIN, transforms=[*AUGMENT, brighten], sample_size=80, save="study.json", **grid, **BRIEF
    )
    assert study.is_finished
    assert os.listdir() == ["study.json"]
    assert not [
        child for child in psutil.Process().children() if "measuring" in str(child.cmdline())
    ]
    frame = study.to_frame()
    assert Counter(frame.write_mode) == {"unconverted": 2, "jpg": 4, "raw": 2}
    assert frame.error.isna().all()
    assert (frame[["images_per_s", "warm_images_per_s", "cold_images_per_s"]] > 0).all(axis=None)
    assert {trial.phase for trial in study.trials} == {"screen", "final", "confirm"}
    assert "times the" in repr(study.recommend())
    assert "brighten" in repr(study.recommend())

    chosen = wb.load("study.json").pick(frame.index[frame.jpeg_quality == 75][0])
    chosen.export("loader.toml")
    names = {"brighten": brighten}
    exec(chosen.snippet(), names)
    assert (len(names["train"]), len(names["val"])) == (40, 10)
    images, _ = next(iter(names["val"]))
    assert (images.shape, shift <= images.min() <= images.max() <= 127 + shift) == (
        (4, 3, 64, 64),
        True,
    )
    assert chosen.dataset_bytes == pytest.approx(os.path.getsize("train.records"), rel=0.06)


@pytest.mark.slow
def test_a_crash_is_a_failed_trial(tmp_path):
    owner = os.getpid()

    def fatal(image):
        marker = tmp_path / "crashed"
        if os.getpid() != owner and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGSEGV)
        return image

    baseline = DataLoader(ImageFolder(VAL, v2.Compose([v2.Resize((8, 8)), v2.PILToTensor()])), 4)
    study = wb.sweep(
        VAL,
        write_mode="jpg",
        num_workers=1,
        transforms=[*AUGMENT, fatal],
        baseline=baseline,
        scratch=tmp_path,
        **BRIEF,
    )
    (failed,) = [trial for trial in study.trials if trial.error]
    assert "Segmentation fault" in failed.error
    assert study.is_finished
    assert "1 trial failed" in repr(study.recommend())
    assert "of your loader" in repr(study.recommend())


@pytest.mark.slow
def test_a_full_disk_is_a_failed_trial(tmp_path, in_this_process, monkeypatch):
    fsync = os.fsync

    def fsync_with_5_mb_free(descriptor):  # The sample takes more than that only when it is raw.
        if os.fstat(descriptor).st_size > 5e6:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync_with_5_mb_free)
    study = wb.sweep(VAL, write_mode=["raw", "jpg"], num_workers=1, scratch=tmp_path, **BRIEF)
    errors = study.to_frame().set_index("write_mode").error
    assert errors.notna().to_dict() == {"unconverted": False, "raw": True, "jpg": False}
    assert os.strerror(errno.ENOSPC) in errors["raw"]
    assert study.is_finished
    assert not os.listdir(tmp_path)


def test_a_save_that_fails_loses_no_trial(tmp_path, untimed, monkeypatch):
    path, save = tmp_path / "study.json", StudyResult.save
    options = {"write_mode": "raw", "sample_size": 4, "scratch": tmp_path, **BRIEF}
    with pytest.raises(LoaderError, match="Cannot write"):
        wb.sweep(VAL, save="/dev/null/x", **options)
    monkeypatch.setattr(StudyResult, "save", lambda s, p: save(s, "/dev/null/x" if s.trials else p))
    with pytest.warns(loaders.LoaderWarning, match="Cannot write.*only in memory"):
        assert wb.sweep(VAL, save=path, **options).is_finished


@pytest.mark.slow
def test_ctrl_c_keeps_the_trials_and_resuming_repeats_none(tmp_path, in_this_process, monkeypatch):
    calls, close_timers = [], interleaving.close_timers

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return close_timers(*arguments)

    def same(image):
        return image

    monkeypatch.setattr(interleaving, "close_timers", interrupted)
    path = tmp_path / "study.json"
    stopped = wb.sweep(
        VAL, write_mode="jpg", transforms=[*AUGMENT, same], scratch=tmp_path, save=path, **BRIEF
    )
    assert not stopped.is_finished
    assert os.listdir(tmp_path) == ["study.json"]
    with pytest.raises(LoaderError, match=r"functions=\[same\]"):
        wb.load(path).resume()
    with pytest.raises(LoaderError, match="now has 160"):
        wb.load(path).resume(TRAIN)
    done = wb.load(path).resume(functions=[same], progress=False)
    assert done.status == "finished"
    assert wb.load(path).is_finished
    assert done.trials[: len(stopped.trials)] == stopped.trials != []
    repeats = Counter((t.configuration, t.phase, t.round, t.cache) for t in done.trials)
    assert max(repeats.values()) == 1


@pytest.mark.slow
def test_kill_9_leaves_no_process_and_no_scratch_file(tmp_path):
    code = f"import workbench; workbench.sweep({str(VAL)!r}, save='study.json', progress=False)"
    path = tmp_path / "study.json"
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as owner:
        while not (path.exists() and wb.load(path).trials):
            assert owner.poll() is None
            time.sleep(0.2)
        children = psutil.Process(owner.pid).children(recursive=True)
        assert children
        assert list(tmp_path.glob(".workbench*"))
        owner.kill()

    def leftovers():
        return [*tmp_path.glob(".workbench*"), *filter(is_alive, children)]

    deadline_s = time.monotonic() + 60
    while leftovers() and time.monotonic() < deadline_s:
        time.sleep(0.1)
    assert leftovers() == []
    assert wb.load(path).trials


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_time_budget_ends_the_study(tmp_path, in_this_process):
    study = wb.sweep(VAL, scratch=tmp_path, time_budget_s=0.001, **BRIEF)
    assert study.status == "out of time"
    with pytest.raises(LoaderError, match="ran out of time"):
        study.recommend()


def test_the_scratch_budget_shrinks_the_sample(tmp_path):
    options = {"write_mode": "raw", "scratch": tmp_path, "start": False}
    result = wb.sweep(TRAIN, scratch_budget_bytes=30e6, **options)._result
    sample = write(TRAIN, tmp_path / "a", write_mode="raw", indices=result.survey.indices)
    assert 15e6 < sample.stat().st_size < 30e6
    with pytest.raises(LoaderError, match="scratch space"):
        wb.sweep(TRAIN, scratch_budget_bytes=1e6, **options)


def test_the_sample_is_seeded_and_spread():
    first, again, other = (
        wb.sweep(TRAIN, sample_size=40, seed=n, start=False)._result.survey for n in (0, 0, 1)
    )
    assert first.indices == again.indices != other.indices
    assert len({index // 20 for index in first.indices}) >= 7


@pytest.mark.slow
def test_bad_images_are_named_and_rule_out_not_converting(tmp_path, in_this_process):
    folder = shutil.copytree(VAL, tmp_path / "images")
    (folder / "cat" / "00.jpg").write_bytes(b"")
    study = wb.sweep(folder, write_mode="jpg", num_workers=1, scratch=tmp_path, **BRIEF)
    assert study.recommend(demand=1).write
    assert "on_error='skip'" in study.recommend().snippet()
    assert "cat/00.jpg" in study.report(tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_python_dataset_of_small_grey_images_with_the_default_grid(tmp_path, in_this_process):
    study = wb.sweep([(photo(28, 28, "L"), n % 2) for n in range(64)], scratch=tmp_path, **BRIEF)
    assert set(study.to_frame().write_mode) == {"jpg", "raw"}
    assert study.to_frame().error.isna().all()
    assert "RandomResizedCrop(28)" in repr(study.recommend())


def test_a_cold_pass_reads_no_sample_twice_and_a_pass_spans_a_full_queue(records, monkeypatch):
    reader, located = loaders.Dataset(records)._source, []
    settings = loaders.settings.LoadSettings(64, AUGMENT, order="random")
    lengths = {"pass_s": 0.001, "max_pass_s": 1, "rate_hint": 1e5}
    cold, warm = (timing.LoaderTimer(reader, settings, c, **lengths) for c in ("cold", "warm"))
    cold.run_pass()
    locate = reader.locate
    monkeypatch.setattr(reader, "locate", lambda f, i, e: located.extend(i) or locate(f, i, e))
    monkeypatch.setattr(timing.page_cache, "resident_share", lambda *_: 0)
    timed = cold.run_pass()
    assert len(set(located)) == len(located) == timed.images >= 4 * timed.batch_size
    timed = warm.run_pass()
    assert (timed.batch_size, timed.images) == (64, 4 * 64)


def test_a_pass_has_its_full_length_though_short_ones_are_slow(records, monkeypatch):
    def with_a_slow_start(timer):  # 10 ms to start, and then 10,000 img/s.
        return Timing(images=timer._images, seconds=0.01 + timer._images / 1e4)

    monkeypatch.setattr(timing.LoaderTimer, "run_pass", with_a_slow_start)
    settings = loaders.settings.LoadSettings(16, AUGMENT, num_workers=1)
    lengths = {"pass_s": 0.1, "max_pass_s": 0.2, "rate_hint": None}
    timer = timing.LoaderTimer(loaders.Dataset(records)._source, settings, "warm", **lengths)
    assert timer.run_pass().seconds > 0.06


def test_the_passes_of_a_round_alternate(tmp_path, untimed, monkeypatch):
    keys = []
    monkeypatch.setattr(
        interleaving, "run_pass", lambda key: keys.append(key) or Timing(images=1, seconds=0.25)
    )
    jobs = dict.fromkeys(range(3), interleaving.Job(None, seconds=1))
    together = interleaving.Interleaving(TrialProcess(bool), jobs, random.Random(0))
    together.run(lambda *_: None)
    assert [sorted(keys[turn : turn + 3]) for turn in range(0, 12, 3)] == [[0, 1, 2]] * 4
    assert [timing.images for timing in together.outcomes().values()] == [4, 4, 4]


def test_compiling_does_not_count_against_the_time_budget(tmp_path, untimed, monkeypatch):
    def compile_for_an_hour(progress):
        if progress.activity == "cropping the originals":
            monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + 3600)
            monkeypatch.setattr(
                compiling._COMPILE_NOTICE, "spent_s", compiling.compiling_s() + 3600
            )

    options = {"write_mode": "raw", "sample_size": 4, "scratch": tmp_path, **BRIEF}
    assert wb.sweep(VAL, time_budget_s=600, on_progress=compile_for_an_hour, **options).is_finished


def test_there_is_a_result_before_any_variant_is_written(tmp_path, untimed):
    activities = []

    def note(progress):
        if progress.done and not activities:
            activities.append([v.dataset_bytes for v in progress.study._result.variants[1:]])

    wb.sweep(VAL, write_mode="raw", sample_size=4, scratch=tmp_path, on_progress=note, **BRIEF)
    assert activities == [[None]]


def test_an_error_in_the_users_transform_is_raised_at_once(tmp_path):
    with pytest.raises(LoaderError, match="ZeroDivisionError"):
        wb.sweep(
            VAL,
            transforms=[lambda image: 1 / 0, *AUGMENT],
            write_mode="jpg",
            scratch=tmp_path,
            **BRIEF,
        )
    assert not os.listdir(tmp_path)


def test_storage_lists_the_very_ways_to_try(tmp_path):
    storage = [{"jpeg_quality": 75, "max_short_side": 64}, {"write_mode": "raw"}]
    study = wb.sweep(VAL, storage=storage, num_workers=1, scratch=tmp_path, start=False)
    writes = [variant.write for variant in study._result.variants]
    assert writes == [None, {"write_mode": "jpg", **storage[0]}, storage[1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jpeg_quality": [75, 900]}, "jpeg_quality"),
        ({"write_mode": []}, "no values"),
        ({"storage": ["jpg"]}, "a list of dicts"),
        ({"storage": [{"quality": 75}]}, "jpeg_quality"),
        ({"storage": [{}], "jpeg_quality": 75}, "not both"),
        ({"num_workers": range(1, 99), "jpeg_quality": range(1, 99)}, "combinations"),
        ({"transforms": []}, "one size"),
        ({"transforms": AUGMENT, "crop_size": 8}, "not both"),
        ({"demand": -1}, "demand"),
        ({"on_progress": True}, "on_progress must be a function"),
        ({"baseline": 3}, "baseline"),
        ({"baseline": "torchvision"}, "baseline"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(LoaderError, match=message):
        wb.sweep(VAL, **options)


def test_a_choice_is_profiled_only_on_the_source_that_was_studied():
    with pytest.raises(LoaderError, match="now has 40"):
        made_up_study().pick(0).profile(VAL)


@pytest.mark.slow
def test_a_report_leaves_matplotlibs_settings_alone(tmp_path):
    code = """
        import sys, matplotlib
        from tests.made_up import made_up_study
        before = repr(dict.items(matplotlib.rcParams))
        made_up_study().report(sys.argv[1])
        assert before == repr(dict.items(matplotlib.rcParams))
        assert "matplotlib.pyplot" not in sys.modules
    """
    result = run_python(code, tmp_path / "report.html", cwd=TRAIN.parents[1])
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_planning_counts_against_the_first_run_only(tmp_path, in_this_process):
    study = wb.sweep(
        VAL,
        write_mode="raw",
        num_workers=1,
        scratch=tmp_path,
        time_budget_s=200,
        start=False,
        **BRIEF,
    )
    study._result.elapsed_s = 201  # As if planning had taken so long.
    assert not study.resume(progress=False).trials
    assert study.resume(progress=False).is_finished


def test_any_run_of_the_sample_spans_all_file_sizes():
    survey = wb.sweep(TRAIN, start=False)._result.survey
    ranks = [survey.indices.index(index) for index in survey.good_indices[:16]]
    assert {rank // 20 for rank in ranks} == set(range(8))


def test_a_crop_without_a_resize_gets_no_cap_unasked():
    def planned(*transforms, **grid):
        result = wb.sweep(VAL, transforms=transforms, start=False, sample_size=4, **grid)._result
        return {v.write.get("max_short_side") for v in result.variants[1:]}, result.notes

    flip, crop = T.RandomHorizontalFlip(), T.RandomCrop(64)
    assert planned(flip, crop) == ({None}, [])
    assert planned(flip, T.Resize(72), crop) == ({72, 88, 128, 184, 256, None}, [])
    assert "show more of its picture" in planned(crop, max_short_side=100)[1][0]


def test_fidelity_is_judged_at_the_size_that_a_python_function_gives(tmp_path, untimed):
    def shrink(image):
        return np.asarray(Image.fromarray(image).resize((48, 32)))

    options = {"write_mode": "raw", "max_short_side": 128, "sample_size": 8, "scratch": tmp_path}
    ours, usual = (
        wb.sweep(VAL, transforms=[step], model=torch.nn.Flatten(), **options, **BRIEF)
        for step in (shrink, T.RandomResizedCrop((32, 48)))
    )
    assert ours._result.variants[1].fidelity == usual._result.variants[1].fidelity
    assert "A Python function sets" in repr(ours.recommend())


def test_functions_that_share_a_name_are_refused():
    with pytest.raises(LoaderError, match="Two different functions are called <lambda>"):
        wb.sweep(VAL, transforms=[*AUGMENT, lambda x: x], val_transforms=[lambda x: 255 - x])


def test_a_val_folder_that_lacks_a_class_keeps_the_labels_of_train(tmp_path):
    train = shutil.copytree(VAL, tmp_path / "train")
    shutil.copytree(VAL, tmp_path / "val", ignore=lambda *_: ["cat"])
    for source in (train, tmp_path):
        survey = wb.sweep(source, start=False)._result.survey
        assert survey.samples == 40
        assert survey.validation.open()[-1][1] == loaders.Dataset(train)[-1][1] == 7

    shutil.copytree(VAL / "cat", tmp_path / "val" / "lynx")
    result = wb.sweep(train, start=False)._result
    assert result.survey.validation is None
    assert "lacks its classes 'lynx'" in result.notes[0]
