"""The panels through their controls, with no browser."""

import shutil
import threading

import ipywidgets
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import loaders
import workbench as wb
from benchmarks.own_datasets import PillowDataset
from loaders.settings import KNOBS
from tests.made_up import VARIANTS, made_up_study
from tests.support import AUGMENT, VAL, run_python, write
from workbench.measuring.trials import interleaving
from workbench.measuring.trials.process import TrialError, TrialProcess


@pytest.fixture
def opened(tmp_path, in_this_process):
    benches = []

    def open_bench(source, **options):
        benches.append(wb.Workbench(source, out=tmp_path / "out", **options))
        benches[-1]._state.background.wait()
        return benches[-1]

    yield open_bench
    for bench in benches:
        bench.close()


def shown(bench, name):
    panel = getattr(bench, name)
    bench._tabs.selected_index = bench._tabs.children.index(panel)
    return panel


def press(bench, button):
    assert not button.disabled
    button.click()
    bench._state.background.wait()


@pytest.fixture(scope="module")
def tuned_by_hand(tmp_path_factory):
    """A workbench in which settings were typed and swept, on two splits with one bad image.

    Tests may move its controls and export from it, but must leave its study as it is.
    """
    root = tmp_path_factory.mktemp("by_hand")
    folder = shutil.copytree(VAL, root / "train")
    shutil.copytree(VAL, root / "val")
    (folder / "cat" / "<i>.jpg").touch()
    bench = wb.Workbench(folder, out=root / "out", rounds=1, window_s=0.02)
    sweep = shown(bench, "sweep")
    typed = {"write_mode": "jpg", "jpeg_quality": "80, 95", "num_workers": "1", "crop_size": "64"}
    for name, text in typed.items():
        sweep._boxes[name].value = text
    bench._state.background.wait()
    with pytest.MonkeyPatch.context() as patch:  # As `in_this_process`, which lasts for one test.
        patch.setattr(TrialProcess, "call", lambda _, function, *arguments: function(*arguments))
        press(bench, sweep._run)
    assert bench.study.is_finished, sweep._message.value
    yield bench, root
    bench.close()


def test_the_data_tab_names_a_bad_file(tuned_by_hand):
    bench, _ = tuned_by_hand
    data = shown(bench, "data")
    assert "cat/&lt;i&gt;.jpg" in data._summary.value
    press(bench, data._check)
    assert "the file is empty" in data._found.value


def test_the_sweep_tab_plans_what_was_typed_and_plots_it(tuned_by_hand):
    sweep = shown(tuned_by_hand[0], "sweep")
    assert "of 5 configurations, on 41 images" in sweep._estimate.value
    assert "<svg" in sweep._plot.value


def test_the_quality_and_stalls_tabs_follow_the_choice(tuned_by_hand):
    bench, _ = tuned_by_hand
    shown(bench, "choose")._pick(1)
    quality = shown(bench, "quality")
    assert quality._quality.value == 80
    before = quality._pictures.value
    quality._quality.value = 5
    assert "Difference" in quality._pictures.value != before
    assert "The bottleneck is" in shown(bench, "stalls")._summary.value


def test_the_quality_tab_previews_another_subsampling(tuned_by_hand):
    quality = shown(tuned_by_hand[0], "quality")
    quality._mode.value = "jpg"
    before = quality._pictures.value
    quality._subsampling.value = "4:4:4"
    assert "Difference" in quality._pictures.value != before
    quality._mode.value = "raw"
    assert quality._subsampling.disabled


def test_convert_writes_both_splits_and_skips_the_bad_file(tuned_by_hand):
    bench, root = tuned_by_hand
    shown(bench, "choose")._pick(1)
    export = shown(bench, "export")
    press(bench, export._convert)
    assert "Skipped cat/&lt;i&gt;.jpg" in export._message.value
    for split in ("train", "val"):
        data = root / "out" / f"{split}.records"
        loader = loaders.Loader.from_config(root / "out" / "loader.toml", data, split=split)
        assert (len(loader.dataset), loader.dataset.write_settings["jpeg_quality"]) == (40, 80)


@pytest.mark.parametrize("job", [{"crop_size": 32}, {"ranks": 2}, {"val_transforms": AUGMENT}])
def test_a_saved_study_of_another_job_is_not_opened(tuned_by_hand, opened, tmp_path, job):
    bench, root = tuned_by_hand
    bench.study.save(tmp_path / "out" / "study.json")
    assert opened(root / "train", **job).study is None


def test_a_saved_study_is_opened_again_and_kept_by_a_new_sweep(tuned_by_hand, opened, tmp_path):
    bench, root = tuned_by_hand
    (tmp_path / "out").mkdir()
    shutil.copy(root / "out" / "study.json", tmp_path / "out")
    again = opened(root / "train", rounds=1, window_s=0.02, write_mode="raw", num_workers=1)
    assert again.study.to_frame().equals(bench.study.to_frame())
    press(again, shown(again, "sweep")._run)
    assert "The earlier study is now" in again.sweep._message.value
    assert wb.load(tmp_path / "out" / "study-1.json").to_frame().equals(bench.study.to_frame())


def test_every_declared_knob_has_a_box(opened):
    boxes = opened(made_up_study()).sweep._boxes
    assert boxes.keys() - KNOBS.keys() == {"crop_size", "sample_size", "time_budget_s"}
    for name, knob in KNOBS.items():
        assert boxes[name].description == knob.label
        assert boxes[name].placeholder.endswith(knob.example)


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
        bench.sweep._run.click()
        in_a_trial.wait()
    """
    result = run_python(code, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_a_study_from_another_machine_answers_the_sliders(opened, tmp_path):
    made_up_study().save(tmp_path / "study.json")
    bench = opened(tmp_path / "study.json")
    choose = bench.choose
    choose._prefer.value = "fastest"
    assert (bench.recommendation.write, len(choose._plot.points)) == (VARIANTS[4][0], 15)
    choose._memory.value = 60e9
    assert bench.recommendation.write == VARIANTS[2][0]
    choose._demand.value = 1e5
    assert "Nothing qualifies" in choose._verdict.value
    choose._floor.value, choose._demand.value = 25, 1e4
    assert bench.recommendation.write == VARIANTS[3][0]
    forecast = choose._plot.points
    choose._which.value = "cold"
    assert choose._plot.points != forecast
    assert shown(bench, "sweep")._run.disabled
    assert "not on this machine" in shown(bench, "quality")._pictures.value
    for name in ("data", "stalls", "export"):
        assert not shown(bench, name)._message.value


def test_a_panel_alone_stays_linked(opened):
    bench = opened(made_up_study())
    assert "application/vnd.jupyter.widget-view+json" in bench.export._repr_mimebundle_()
    bench.choose._pick(3)
    assert "jpg q90, 1 worker" in bench.export._text.value


def test_errors_show_in_the_panel_in_words(opened, tmp_path):
    assert "No such file" in opened(tmp_path / "missing").data._message.value
    sweep = shown(opened(VAL, jpeg_quality=np.array([75, 90])), "sweep")
    assert (sweep._boxes["jpeg_quality"].value, sweep._message.value) == ("75, 90", "")
    sweep._boxes["jpeg_quality"].value = "75, 900"
    assert "jpeg_quality must be a whole number from 1 to 100" in sweep._message.value
    with pytest.raises(loaders.LoaderError, match="Did you mean 'transforms'"):
        wb.Workbench(VAL, transform=[])


def test_making_it_again_leaks_no_widget_and_no_thread(opened):
    def counts():
        opened(VAL)
        return len(ipywidgets.widgets.widget._instances), threading.active_count()

    assert counts() == counts() == counts()


def test_resuming_a_study_from_elsewhere_keeps_the_one_that_was_saved(opened, tmp_path):
    made_up_study().save(tmp_path / "out" / "study.json")
    options = {"write_mode": "raw", "num_workers": 1, "rounds": 1, "window_s": 0.02}
    bench = opened(wb.sweep(VAL, scratch=tmp_path, start=False, **options))
    press(bench, shown(bench, "sweep")._resume)
    assert wb.load(tmp_path / "out" / "study.json").is_finished
    assert len(wb.load(tmp_path / "out" / "study-1.json").to_frame()) == 15


@pytest.fixture
def swept(opened, tmp_path, untimed):
    """A workbench with a finished sweep, on data with two splits."""
    for split in ("train", "val"):
        shutil.copytree(VAL, tmp_path / split)
    options = {"jpeg_quality": [80, 95], "num_workers": 1, "crop_size": 32, "sample_size": 8}
    bench = opened(tmp_path / "train", rounds=1, **options)
    press(bench, shown(bench, "sweep")._run)
    assert bench.study.is_finished, bench.sweep._message.value
    return bench


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_running_the_cell_again_after_the_data_changed_says_so(swept, opened, tmp_path):
    shutil.copytree(VAL / "cat", tmp_path / "train" / "lynx")
    (tmp_path / "train" / "lynx" / "broken.jpg").touch()
    for source in (tmp_path / "train", tmp_path / "out" / "study.json", swept.study):
        again = opened(source, crop_size=32)
        assert "had 40 samples, and now has 46" in shown(again, "choose")._verdict.value
        for name in ("sweep", "quality", "stalls", "export", "data"):
            assert "has changed" in shown(again, name)._data_change.value
        assert "<b>46</b>" in again.data._summary.value

    again.choose._pick(1)
    press(again, shown(again, "export")._convert)
    train, val = (loaders.Dataset(tmp_path / "out" / f"{n}.records") for n in ("train", "val"))
    assert train.classes == val.classes
    assert train[-1][1] == val[-1][1] == 8


def test_converting_keeps_earlier_records_and_an_edited_config(swept, tmp_path):
    out, export = tmp_path / "out", shown(swept, "export")
    swept.choose._pick(1)
    press(swept, export._convert)
    (out / "loader.toml").write_text("# Mine.")
    press(swept, export._export)
    assert "kept as" in export._message.value
    before = files_in(out)
    assert before["loader-1.toml"] == b"# Mine."

    swept.choose._pick(2)
    press(swept, export._convert)
    assert "val-2.records, train-2.records, loader-2.toml" in export._message.value
    after = files_in(out)
    for name in ("train.records", "val.records", "loader.toml"):
        assert after[name.replace(".", "-2.")] == before[name] != after[name]


@pytest.mark.parametrize("split", ["train", "val"])
def test_stopping_a_conversion_changes_no_file(swept, tmp_path, monkeypatch, split):
    export = shown(swept, "export")
    swept.choose._pick(1)
    press(swept, export._convert)
    before = files_in(tmp_path / "out")
    monkeypatch.setattr(
        export._progress, "show", lambda _, text: split in text and export._stop.click()
    )
    swept.choose._pick(2)
    press(swept, export._convert)
    assert "Stopped" in export._message.value
    assert files_in(tmp_path / "out") == before


@pytest.mark.parametrize("ending", ["stopped", "failed", "every trial failed"])
def test_a_run_without_a_result_leaves_the_earlier_results(swept, tmp_path, monkeypatch, ending):
    sweep, finished, before = swept.sweep, swept.study, files_in(tmp_path / "out")

    def fail(*_):
        raise TrialError("No memory.")

    if ending == "stopped":
        monkeypatch.setattr(sweep._progress, "show", lambda *_: sweep._stop.click())
    elif ending == "failed":
        sweep._scratch.value = str(tmp_path / "out" / "study.json" / "below a file")
    else:
        monkeypatch.setattr(interleaving, "run_pass", fail)
    swept._state.background.wait()
    press(swept, sweep._run)
    said = {"stopped": "results stay", "failed": "Not a directory"}.get(ending, "No memory")
    assert said in sweep._message.value
    assert swept.study is finished
    assert "no results yet" not in shown(swept, "choose")._verdict.value
    assert files_in(tmp_path / "out") == before


def test_convert_and_run_see_files_that_came_while_the_widget_was_open(swept, tmp_path):
    shutil.copytree(VAL / "cat", tmp_path / "train" / "lynx")
    swept.choose._pick(1)
    press(swept, shown(swept, "export")._convert)
    assert len(loaders.Dataset(tmp_path / "out" / "train.records")) == 45
    assert "now has 45" in swept.export._data_change.value
    press(swept, shown(swept, "sweep")._run)
    assert (swept.study._result.survey.samples, swept.sweep._data_change.value) == (45, "")


def test_convert_never_replaces_its_source(opened, tmp_path, untimed):
    source = write(VAL, tmp_path / "out" / "train.records")
    (tmp_path / "link.records").symlink_to(source)
    before = source.read_bytes()
    bench = opened(tmp_path / "link.records", rounds=1, jpeg_quality=50, num_workers=1)
    press(bench, shown(bench, "sweep")._run)
    bench.choose._pick(1)
    press(bench, shown(bench, "export")._convert)
    assert "is the source" in bench.export._message.value
    assert source.read_bytes() == before


def test_a_dataloader_leads_to_a_ladder_and_an_accuracy_check(opened, untimed):
    steps = []
    recipe = v2.Compose([v2.RandomResizedCrop(16), v2.ToImage()])
    bench = opened(
        DataLoader(PillowDataset(VAL, recipe), 5),
        step=steps.append,
        model=torch.nn.Flatten(),
        jpeg_quality=30,
        rounds=1,
    )
    assert "The label is item[1]" in bench.data._summary.value
    measured = len(steps)
    shown(bench, "sweep")._boxes["num_workers"].value = "1"
    bench._state.background.wait()
    press(bench, bench.sweep._run)
    assert len(steps) == measured > 0
    assert "Swap in loaders.Loader" in shown(bench, "choose")._verdict.value
    assert bench.choose._demand.value == bench.study.goal.demand > 0
    assert bench.recommendation.load["batch_size"] == 5

    bench.choose._prefer.value = "smallest"
    assert (bench._state.goal.prefer, bench._state.goal.demand) == (
        "smallest",
        bench.study.goal.demand,
    )
    assert not bench.recommendation.internal_summary.goal.has_own_floor
    press(bench, shown(bench, "quality")._check)
    assert "jpg q30" in bench.quality._accuracy.value
