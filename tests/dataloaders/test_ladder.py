"""The advice for a DataLoader: from real sweeps, and from timings that the tests choose."""

import pytest
import torch
from torch.utils.data import DataLoader, SubsetRandomSampler
from torchvision.transforms import v2

import loaders
import workbench as wb
from benchmarks import own_datasets as own
from loaders import LoaderError
from tests.made_up import SAMPLES, VARIANTS, made_up_study
from tests.support import AUGMENT, VAL
from workbench.measuring.dataloaders.examining import describe_dataloader
from workbench.results.study import (
    OVER_RECORDS,
    USERS_LOADER,
    USERS_RETUNED,
    Candidate,
    Timing,
    Trial,
)

BRIEF = {"rounds": 1, "window_s": 0.02, "write_mode": "jpg", "num_workers": 1, "progress": False}


def in_python(image):
    return image.rotate(0)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A study of a DataLoader that has a Python step, and a sampler of a part of the data."""
    recipe = v2.Compose([v2.RandomResizedCrop(32), in_python, v2.ToImage()])
    sampler = SubsetRandomSampler(range(0, 40, 2))
    loader = DataLoader(
        own.PillowDataset(VAL, recipe), 4, sampler=sampler, num_workers=1, persistent_workers=True
    )
    list(loader)  # It now holds its workers, and cannot be pickled as it is.
    steps = []
    folder = tmp_path_factory.mktemp("swept")
    study = wb.sweep(
        loader,
        step=lambda images, labels: steps.append(images.shape),
        scratch=folder,
        save=folder / "study.json",
        **BRIEF,
    )
    return loader, wb.load(folder / "study.json"), steps, study


@pytest.mark.slow
def test_the_dataloader_is_the_baseline_and_its_own_arguments_are_tried(swept):
    _, study, steps, _ = swept
    assert study.is_finished
    assert [trial.error for trial in study.trials if trial.error] == []
    timed = {(trial.baseline, trial.cache) for trial in study.trials}
    assert timed >= {(USERS_LOADER, "warm"), (USERS_LOADER, "cold"), (USERS_RETUNED, "warm")}
    assert (OVER_RECORDS, "warm") in timed
    assert set(steps) == {(4, 3, 32, 32)}
    assert study.goal.demand > 0
    assert "40 image files" in repr(study.recommend())


@pytest.mark.slow
@pytest.mark.parametrize("fastest", [None, USERS_RETUNED, OVER_RECORDS])
def test_every_rungs_code_runs_and_gives_the_same_samples(swept, fastest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loader, study, *_ = swept
    study = wb.Study(study._result.model_copy(deep=True))
    for trial in study._result.trials:
        baseline = study._result.candidates[trial.candidate].baseline
        trial.timing = Timing(images=1000 if baseline == fastest else 10, seconds=1)
    study.goal = wb.Goal()
    ladder = study.recommend().ladder
    assert ("keep a DataLoader" in ladder[2].title) == (fastest == OVER_RECORDS)
    assert bool(ladder[0].code) == (fastest == USERS_RETUNED)
    wanted = sorted(torch.cat([labels for _, labels in loader]).tolist())
    for rung in (rung for rung in ladder if rung.code):
        names = {"loader": loader}
        exec(rung.code, names)
        batches = list(names["loader"])
        assert names["loader"] is not loader
        assert {images.shape for images, _ in batches} == {(4, 3, 32, 32)}
        assert sorted(torch.cat([labels for _, labels in batches]).tolist()) == wanted


@pytest.mark.slow
def test_the_report_has_the_ladder_and_a_private_one_has_no_path(swept, tmp_path):
    _, study, *_ = swept
    full, private = (study.report(tmp_path / "r", private=p).read_text() for p in (False, True))
    assert all("What to do, by effort" in page for page in (full, private))
    assert (str(VAL) in full, str(VAL) in private) == (True, False)


@pytest.mark.slow
def test_a_study_of_a_dataloader_resumes_with_it(swept, tmp_path, untimed):
    loader, *_ = swept
    path = wb.sweep(loader, scratch=tmp_path, start=False, **BRIEF).save(tmp_path / "study.json")
    with pytest.raises(LoaderError, match=r"resume\(loader\)"):
        wb.load(path).resume()
    study = wb.load(path).resume(loader, progress=False)
    assert study.is_finished
    assert study.pick(1).convert(loader, tmp_path / "a").samples == 40


@pytest.mark.slow
def test_a_webdataset_is_timed_as_it_is(tmp_path, in_this_process):
    shards = own.write_shards(VAL, tmp_path / "shards", shard_samples=10)
    recipe = v2.Compose([v2.RandomResizedCrop(32), v2.ToImage()])
    loader = DataLoader(own.web_dataset(shards, recipe), 4)
    study = wb.sweep(loader, scratch=tmp_path, **BRIEF)
    assert [trial.error for trial in study.trials if trial.error] == []
    for rung in (rung for rung in study.recommend().ladder[:2] if rung.code):
        names = {"loader": loader, "your_transforms": recipe}
        exec(rung.code, names)
        assert sum(len(labels) for _, labels in names["loader"]) == 40


def test_a_step_needs_no_dataloader():
    shapes = set()
    options = {"transforms": AUGMENT, "batch_size": 6, "sample_size": 4, "start": False}
    assert wb.sweep(VAL, step=lambda batch: shapes.add(batch[0].shape), **options).goal.demand
    assert shapes == {(6, 3, 64, 64)}
    with pytest.raises(LoaderError, match="step or demand"):
        wb.sweep(VAL, step=print, demand=5)
    with pytest.raises(LoaderError, match="The step raised ZeroDivisionError"):
        wb.sweep(VAL, step=lambda _: 1 / 0, **options)


def study_with(*timings, workers=1, startup_s=0.0, variants=VARIANTS):
    """Adds the user's loader, and others of (workers, img/s), to the made-up study."""
    result = made_up_study(variants=variants, noise=0.001)._result
    result.candidates.pop()
    result.trials = [trial for trial in result.trials if trial.candidate < len(result.candidates)]
    result.present = describe_dataloader(DataLoader(range(SAMPLES), 64, True, num_workers=workers))
    for number, (count, rate) in enumerate([(workers, timings[0]), *timings[1:]]):
        load = {"num_workers": count, "batch_size": 64, "order": "random"}
        name = USERS_RETUNED if number else USERS_LOADER
        timing = Timing(images=rate, seconds=1, startup_s=startup_s)
        result.trials += [
            Trial(
                candidate=len(result.candidates),
                phase="screen",
                round=n,
                cache="warm",
                timing=timing,
            )
            for n in range(3)
        ]
        result.candidates.append(Candidate(variant=0, load=load, baseline=name))
    return wb.Study(result)


def minutes(images_per_s):
    return pytest.approx(SAMPLES / images_per_s / 60, rel=0.01)


def test_each_rung_has_its_gain_in_minutes_per_epoch():
    ladder = study_with(250, (4, 1000), (8, 1010)).recommend().ladder
    assert [rung.helps for rung in ladder] == [True, True, True]
    assert [rung.epoch_minutes for rung in ladder] == [minutes(n) for n in (1000, 2000, 8000)]
    assert ladder[0].saved_minutes == minutes(1 / (1 / 250 - 1 / 1000))
    assert "num_workers=4," in ladder[0].code
    assert ladder[0].finding.startswith("Saves 50 min per epoch")


def test_no_rung_gains_more_than_the_trainer_can_take():
    ladder = study_with(250, (4, 1000)).recommend(demand=500).ladder
    assert [rung.helps for rung in ladder] == [True, False, False]
    assert ladder[0].epoch_minutes == minutes(500)
    assert "trainer already sets the pace" in ladder[2].finding


def test_without_workers_loading_and_training_add_up():
    ladder = study_with(1000, (4, 4000), workers=0).recommend(demand=500).ladder
    assert (ladder[0].helps, ladder[0].saved_minutes) == (True, minutes(1000))


def test_workers_that_load_no_faster_help_only_beside_a_trainer():
    study = study_with(1000, (4, 1000), workers=0)
    assert [study.recommend(demand).ladder[0].helps for demand in (None, 500)] == [False, True]


def test_it_says_so_if_ours_is_not_faster():
    recommendation = study_with(50_000, (4, 50_000)).recommend()
    assert not any(rung.helps for rung in recommendation.ladder)
    assert "It is not faster than your loader" in recommendation.ladder[1].finding
    assert repr(recommendation).startswith("Slower than your loader")
    assert recommendation.ladder[0].code == ""


def test_workers_that_are_slow_to_start_are_told_to_persist():
    ladder = study_with(1000, startup_s=200).recommend().ladder
    assert ladder[0].saved_minutes == pytest.approx(200 / 60)
    assert "persistent_workers=True" in ladder[0].code


def test_without_a_dataloader_there_is_no_ladder():
    assert made_up_study().recommend().ladder == []
    with pytest.raises(LoaderError, match="its own baseline"):
        wb.sweep(
            DataLoader(own.PillowDataset(VAL, v2.Resize((8, 8)))), baseline=loaders.Loader(VAL)
        )
