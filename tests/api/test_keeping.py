"""A study knows its data, and nothing in an output folder is lost."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import warnings

import pytest
from torchvision.datasets import ImageFolder

import loaders
import workbench as wb
from loaders import LoaderError, LoaderWarning
from tests.made_up import made_up_study
from tests.support import BRIEF, VAL, photo
from tests.widgets.user import User
from workbench.api.saving import claim_study_file
from workbench.measuring.trials import interleaving

SMALL = {"write_mode": "raw", "num_workers": 1, "crop_size": 32, **BRIEF}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(VAL, tmp_path / "train")


def overwrite(folder):
    photo(50, 50).save(folder / "cat/03.jpg")


CHANGES = {
    "had 40 samples, and now has 41": lambda folder: (folder / "cat/broken.jpg").touch(),
    "other names": lambda folder: (folder / "cat/00.jpg").rename(folder / "rocket/99.jpg"),
    "images differ": overwrite,
}


@pytest.mark.parametrize("said", CHANGES)
def test_a_study_knows_when_its_folder_has_changed(said, folder, tmp_path, untimed):
    path = tmp_path / "study.json"
    study = wb.sweep(folder, sample_size=4, scratch=tmp_path, save=path, **SMALL)
    study._result.status = "out of time"
    study.save(path)
    os.utime(folder / "cat/00.jpg", (0, 0))
    with warnings.catch_warnings(action="error"):
        assert "has changed" not in repr(wb.load(path).recommend())

    CHANGES[said](folder)
    with pytest.warns(LoaderWarning, match=said):
        opened = wb.load(path)
    assert said in opened.report(tmp_path / "report.html", private=True).read_text()
    for either in (study, opened):
        with pytest.raises(LoaderError, match=r"data has changed|now has 41"):
            either.resume(progress=False)


def test_a_study_knows_when_a_table_is_relabelled(tmp_path):
    table, path = tmp_path / "a.csv", tmp_path / "study.json"
    table.write_text("id,kind\ncat/00,a\ncat/01,b\n")
    wb.sweep(loaders.Table(table, VAL), start=False).save(path)
    table.write_text("id,kind\ncat/00,b\ncat/01,a\n")
    with pytest.warns(LoaderWarning, match="its labels differ"):
        wb.load(path)


def test_a_study_of_the_first_release_knows_too(folder, tmp_path):
    path = wb.sweep(folder, start=False).save(tmp_path / "study.json")
    stored = json.loads(path.read_text())
    del stored["survey"]["digests"]
    path.write_text(json.dumps(stored))
    with warnings.catch_warnings(action="error"):
        wb.load(path)
    overwrite(folder)
    with pytest.warns(LoaderWarning, match="images differ"):
        wb.load(path)


def test_a_study_of_an_image_folder_knows_when_a_class_is_renamed(folder, tmp_path):
    path = wb.sweep(ImageFolder(folder), start=False).save(tmp_path / "study.json")
    (folder / "cat").rename(folder / "cats")
    with pytest.raises(LoaderError, match="classes have other names"):
        wb.load(path).resume(ImageFolder(folder))


def test_a_python_dataset_must_be_the_same_to_resume(tmp_path, untimed):
    def dataset(side):
        return [(photo(side, side), n % 2) for n in range(8)]

    path = wb.sweep(dataset(40), scratch=tmp_path, start=False, **SMALL).save(tmp_path / "a.json")
    with pytest.raises(LoaderError, match="images differ"):
        wb.load(path).resume(dataset(41))
    assert wb.load(path).resume(dataset(40), progress=False).is_finished


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names must be UTF-8")
def test_names_that_are_not_utf_8_stay_as_they_are(tmp_path, untimed, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root, classes = tmp_path / os.fsdecode(b"donn\xe9es"), ["caf\udce8", "caf\udce9"]
    for name in classes:
        shutil.copytree(VAL / "cat", root / name)
    wb.sweep(root, scratch=root.with_suffix(".tmp"), save="study.json", **SMALL)
    json.loads((tmp_path / "study.json").read_text("utf-8"))
    study = wb.load("study.json")
    assert study._result.survey.class_counts == dict.fromkeys(classes, 5)
    choice, names = study.pick(1), {}
    choice.export("loader.toml")
    exec(choice.snippet(), names)
    assert names["train"].dataset.classes == classes
    with contextlib.closing(wb.Workbench(study)) as bench:
        data_tab = User(bench).open("data").text()
    for text in (repr(study), data_tab, study.report("report.html").read_text()):
        assert rb"donn\udce9es" in text.encode()


@pytest.mark.slow
def test_a_second_sweep_into_a_folder_is_refused_while_the_first_runs(tmp_path):
    command = [sys.executable, "-m", "workbench", "tune", VAL, "--out", tmp_path]
    with claim_study_file(tmp_path / "study.json"):
        second = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert second.returncode == 2
    assert "Another sweep is running" in second.stderr
    assert not os.listdir(tmp_path)


def test_an_earlier_study_is_moved_aside_only_for_a_result(tmp_path, untimed, monkeypatch):
    path = made_up_study().save(tmp_path / "study.json")
    earlier, options = path.read_bytes(), {"scratch": tmp_path, "save": path, **SMALL}

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(interleaving, "run_pass", interrupt)
        stopped = wb.sweep(VAL, **options)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["study.json"], earlier)
    stopped.resume(progress=False)
    assert wb.load(path).is_finished
    assert sorted(os.listdir(tmp_path)) == ["study-1.json", "study.json"]
    assert (tmp_path / "study-1.json").read_bytes() == earlier


def test_an_export_replaces_a_config_only_if_it_was_not_edited(tmp_path):
    study, path = made_up_study(), tmp_path / "loader.toml"
    for row in (3, 4):
        study.pick(row).export(path)
    assert os.listdir(tmp_path) == ["loader.toml"]
    for number, edit in enumerate([lambda t: t.replace("64", "32"), lambda t: t + "# Mine."], 1):
        path.write_text(edited := edit(path.read_text()))
        with pytest.warns(LoaderWarning, match=f"is kept as .*loader-{number}.toml"):
            study.pick(5).export(path)
        assert (tmp_path / f"loader-{number}.toml").read_text() == edited != path.read_text()
