"""What a new workbench starts with, and what it leaves behind."""

import shutil
import threading

import ipywidgets
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import loaders
import workbench as wb
from benchmarks.own_datasets import PillowDataset
from tests.made_up import made_up_study
from tests.support import AUGMENT, ROOT, VAL, run_python
from workbench.measuring.dataloaders import items
from workbench.widgets.header import TABS


@pytest.mark.slow
@pytest.mark.parametrize("job", [{"crop_size": 48}, {"ranks": 2}, {"val_transforms": AUGMENT}])
def test_a_saved_study_of_another_job_is_not_opened(swept, opened, tmp_path, job):
    assert opened(tmp_path / "train", **job).bench.study is None


def test_the_form_the_goal_and_the_pick_outlast_the_kernel(swept, opened, tmp_path):
    swept.open("choose").type("Demand", "1200")
    swept.type("RAM", "64 GB")
    swept.pick("JPEG quality 80, 1 worker")

    again = opened(tmp_path / "train")
    assert again.bench.study.to_frame().equals(swept.bench.study.to_frame())
    assert again.bench.recommendation.id == swept.bench.recommendation.id
    assert [again.control(box)["value"] for box in ("Demand", "RAM")] == ["1,200 img/s", "64 GB"]
    again.open("sweep")
    assert (again.chips_on("JPEG quality"), again.chips_on("Batch size")) == (["80", "95"], ["16"])
    assert again.control("Crop size")["value"] == "32 px"

    again.press("Run")
    assert "The earlier study is now" in again.text(".messages")
    first, second = (wb.load(tmp_path / "out" / name) for name in ("study-1.json", "study.json"))
    for part in ("recipe", "candidates"):
        assert getattr(second._result, part) == getattr(first._result, part)
    assert second.goal.demand == 1200


@pytest.mark.parametrize("threads", [{}, {"batches_ahead": 5, "read_concurrency": 3}])
def test_a_study_that_tried_no_workers_runs_again_with_the_same_settings(
    opened, tmp_path, untimed, threads
):
    options = {"write_mode": "raw", "num_workers": [0, 2], "crop_size": 32, "rounds": 1}
    opened(VAL, **options, **threads).open("sweep").press("Run")
    opened(VAL).open("sweep").press("Run")
    first, second = (wb.load(tmp_path / "out" / name) for name in ("study-1.json", "study.json"))
    assert second._result.candidates == first._result.candidates


def test_a_changed_goal_in_the_cell_overrules_the_one_that_was_typed(swept, opened, tmp_path):
    swept.open("choose").type("Demand", "1200")
    assert opened(tmp_path / "train", demand=500).control("Demand")["value"] == "500 img/s"


def test_what_was_set_in_sweep_stands_until_the_cell_changes_it(opened, tmp_path, untimed):
    cell = {"batch_size": 16, "crop_size": 32, "write_mode": "raw", "num_workers": 1, "rounds": 1}
    user = opened(VAL, **cell).open("sweep")
    user.type("Add to Batch size", "8")
    user.press("16", within="Batch size")
    user.type("Crop size", "24")
    user.type("Trial files in", tmp_path / "ssd")
    user.press("Run")

    again = opened(VAL, **cell).open("sweep")
    assert again.bench.study._result.created == user.bench.study._result.created
    assert again.chips_on("Batch size") == ["8"]
    boxes = [again.control(box)["value"] for box in ("Crop size", "Trial files in")]
    assert boxes == ["24 px", str(tmp_path / "ssd")]
    assert opened(VAL, **cell | {"batch_size": 4}).bench.study is None
    assert opened(VAL, **cell | {"num_workers": 3}).open("sweep").chips_on("Workers") == ["3"]


def test_each_saved_study_keeps_its_own_goal(swept, opened, tmp_path):
    swept.open("choose").type("Demand", "1200")
    other = made_up_study().save(tmp_path / "out" / "other.json")
    opened(other, out=tmp_path / "elsewhere").type("Demand", "300")
    for path, demand in ((other, "300 img/s"), (other.with_name("study.json"), "1,200 img/s")):
        assert opened(path, out=tmp_path / "elsewhere").control("Demand")["value"] == demand


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["", "[]", '{"demand":-1}', '{"a":1}'])
def test_damaged_wishes_do_not_keep_the_study_from_opening(swept, opened, tmp_path, damage):
    file = tmp_path / "out" / "workbench.json"
    before, after = file.read_text().split('"edits":{}')
    file.write_text(f'{before}"edits":{damage}{after}')
    with pytest.warns(match="workbench.json is damaged"):
        again = opened(tmp_path / "train")
    assert (again.errors, again.bench.recommendation.id) == ("", swept.bench.recommendation.id)


def test_an_option_of_none_is_one_that_was_not_given(opened):
    assert opened(VAL, scratch=None, batch_size=None).open("sweep").errors == ""


def test_running_the_cell_again_after_the_data_changed_says_so(swept, opened, tmp_path):
    shutil.copytree(VAL / "cat", tmp_path / "train" / "lynx")
    (tmp_path / "train" / "lynx" / "broken.jpg").touch()
    for source in (tmp_path / "train", tmp_path / "out" / "study.json", swept.bench.study):
        again = opened(source, crop_size=32)
        for tab in TABS:
            assert "had 40 samples, and now has 46" in again.open(tab).text(".messages")
        assert "Images46" in again.open("data").text(".card")

    again.pick("JPEG quality 80, 1 worker")
    again.open("export").press("Convert the full dataset")
    train, val = (loaders.Dataset(tmp_path / "out" / f"{n}.records") for n in ("train", "val"))
    assert train.classes == val.classes
    assert train[-1][1] == val[-1][1] == 8


def test_a_study_from_another_machine_opens_and_makes_no_folder(opened, tmp_path):
    study = made_up_study()
    study._result.scratch.path = str(tmp_path / "theirs" / "scratch")
    user = opened(study.save(tmp_path / "study.json"))
    for tab in TABS:
        assert user.open(tab).errors == ""
        assert not [bold for bold in user.find("b") if bold.text == "train"]  # Its name has a <b>.
    assert not user.open("sweep").is_enabled("Run")
    assert "not on this machine" in user.open("quality").text()
    assert [path.name for path in tmp_path.iterdir()] == ["study.json"]


def test_a_study_of_data_that_is_here_does_not_make_its_old_scratch_folder(swept, opened, tmp_path):
    swept.bench.study._result.scratch.path = str(tmp_path / "theirs" / "scratch")
    user = opened(swept.bench.study.save(tmp_path / "moved.json"))
    for tab in TABS:
        assert user.open(tab).errors == ""
    assert not (tmp_path / "theirs").exists()


def test_a_study_of_the_first_release_opens_in_every_tab(opened):
    user = opened(ROOT / "tests" / "version_1" / "study.json")
    assert user.values_of("plot")["chart"]["chosen"] == user.bench.recommendation.id
    for tab in TABS:
        assert user.open(tab).errors == ""


def test_an_error_takes_the_place_of_looking_at_the_data(opened, tmp_path):
    user = opened(tmp_path / "missing")
    assert "No such file" in user.errors
    assert "Looking" not in user.text()
    assert "Next: mend the error" in user.text(part="header")
    with pytest.raises(loaders.LoaderError, match="Did you mean 'transforms'"):
        wb.Workbench(VAL, transform=[])


def test_a_panel_alone_stays_linked(opened):
    user = opened(made_up_study())
    alone = user.bench.export
    assert isinstance(alone, ipywidgets.DOMWidget)
    user.pick("JPEG quality 90, 1 worker")
    assert "JPEG quality 90, 1 worker" in alone.part_export[1]


def test_making_it_again_leaks_no_widget_and_no_thread(opened):
    def counts():
        assert opened(VAL).bench.choose
        is_7 = ipywidgets.__version__.startswith("7.")
        widgets = ipywidgets.Widget.widgets if is_7 else ipywidgets.widgets.widget._instances
        return len(widgets), threading.active_count()

    assert counts() == counts() == counts()


@pytest.mark.slow
def test_a_running_sweep_does_not_keep_python_from_exiting(tmp_path):
    code = """
        import threading
        import workbench as wb
        from workbench.measuring.trials.process import TrialProcess

        in_a_trial = threading.Event()

        def never_end(*_):
            in_a_trial.set()
            threading.Event().wait()

        TrialProcess.call = never_end
        bench = wb.Workbench(wb.sample_data("val"), write_mode="raw", sample_size=4)
        bench._board.panels["sweep"].run()
        in_a_trial.wait()
    """
    result = run_python(code, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_a_dataloader_leads_to_a_ladder_and_an_accuracy_check(opened, untimed, monkeypatch):
    steps = []
    recipe = v2.Compose([v2.RandomResizedCrop(16), v2.ToImage()])
    loader = DataLoader(PillowDataset(VAL, recipe), 5)
    user = opened(loader, step=steps.append, model=torch.nn.Flatten(), jpeg_quality=30, rounds=1)
    assert "The label is item[1]" in user.text()
    measured = len(steps)
    user.open("sweep").type("Add to Workers", "3")
    user.press("Run")
    assert len(steps) == measured > 0
    assert "Swap in loaders.Loader" in user.open("choose").text()
    assert user.control("Demand")["value"]
    assert user.bench.recommendation.load["batch_size"] == 5

    user.type("Prefer", "smallest")
    goal = user.bench.recommendation.internal_summary.goal
    assert (goal.prefer, goal.demand) == ("smallest", user.bench.study.goal.demand)
    assert not goal.has_own_floor
    user.open("quality").press("Check accuracy")
    assert "JPEG quality 30" in user.text("table.accuracy")

    monkeypatch.setattr(items, "_PROBING_S", 0)  # A busy machine compares fewer items.
    assert opened(loader).bench.study._result.created == user.bench.study._result.created
