"""The Export tab."""

import csv
import io
import os
import shutil

import pytest

import loaders
import workbench as wb
from tests.support import VAL, files_in, write
from workbench.widgets.jobs import Jobs


@pytest.fixture
def user(swept):
    swept.pick("JPEG quality 80, 1 worker")
    return swept.open("export")


def run_code(user):
    names = {}
    exec(user.find("pre")[0].text, names)
    return names


def test_convert_writes_both_splits_and_skips_a_bad_file(user, tmp_path):
    (tmp_path / "train" / "cat" / "<i>.jpg").touch()
    user.press("Convert the full dataset")
    assert "Skipped cat/<i>.jpg" in user.text(".messages")
    os.utime(tmp_path / "out" / "train.records", (1e9, 1e9))  # The new survey came much later.
    assert user.open("choose").open("export").text(".tasks .badge") == "saved converted"
    for split in ("train", "val"):
        data = tmp_path / "out" / f"{split}.records"
        loader = loaders.Loader.from_config(tmp_path / "out" / "loader.toml", data, split=split)
        assert (len(loader.dataset), loader.dataset.write_settings["jpeg_quality"]) == (40, 80)


def test_the_code_does_what_the_buttons_do_and_only_once(user, tmp_path):
    (tmp_path / "train" / "cat" / "empty.jpg").touch()
    with pytest.raises(FileNotFoundError, match="Export it from the workbench first"):
        run_code(user)
    assert not list((tmp_path / "out").glob("*.records"))

    user.press("Save report and config")
    assert len(run_code(user)["train"].dataset) == 40
    records = tmp_path / "out" / "train.records"
    written_ns = records.stat().st_mtime_ns
    run_code(user)
    assert records.stat().st_mtime_ns == written_ns

    user.press("Only load")
    assert "write" not in user.find("pre")[0].text
    assert next(iter(run_code(user)["val"]))[0].shape == (16, 3, 32, 32)


def test_the_files_of_an_earlier_choice_are_not_shown_as_current(user):
    user.press("Convert the full dataset")
    assert user.text(".tasks .badge") == "saved converted"
    user.pick("JPEG quality 95, 1 worker")
    assert (
        user.open("export").text(".tasks .badge")
        == "the saved config differs stored in another way"
    )
    assert "for JPEG quality 80, 1 worker" in user.text(".messages")
    assert "Convert first" in user.text(".warning")


def test_a_missing_split_is_not_called_converted(user, tmp_path):
    user.press("Convert the full dataset")
    (tmp_path / "out" / "val.records").unlink()
    assert user.open("data").open("export").text(".tasks .badge") == "saved not converted"


@pytest.mark.slow
@pytest.mark.parametrize("change", ["none", "more images", "another label"])
def test_records_of_earlier_data_are_not_called_converted(user, tmp_path, change):
    user.press("Convert the full dataset")
    os.utime(tmp_path / "out" / "train.records", (1e9, 1e9))
    cats = tmp_path / "train" / "cat"
    if change == "more images":
        shutil.copy(next(cats.iterdir()), cats / "new.jpg")
    elif change == "another label":
        other = next(folder for folder in cats.parent.iterdir() if folder != cats)
        next(other.iterdir()).rename(cats / "new.jpg")
    user.open("sweep").press("Run")
    user.pick("JPEG quality 80, 1 worker")
    wanted = "converted" if change == "none" else "differs from the data"
    assert user.open("export").find(".tasks .badge")[1].text == wanted
    user.press("Convert the full dataset")
    assert user.text(".tasks .badge") == "saved converted"


def test_a_failed_conversion_is_told_though_the_choice_has_changed(user, monkeypatch):
    def pick_another_and_fail(*_):
        user.bench._state.pick(0)
        raise loaders.LoaderError("No space left.")

    monkeypatch.setattr(Jobs, "report", pick_another_and_fail)
    user.press("Convert the full dataset")
    assert "No space left" in user.errors


def test_the_downloads_are_of_the_choice(user, tmp_path):
    def downloaded(name):
        download = user.press(name)["download"]
        assert download["name"] == name
        return download["text"]

    assert downloaded("loader.toml") == user.bench.recommendation.export(tmp_path / "a").read_text()
    (tmp_path / "b.json").write_text(downloaded("study.json"))
    frame = wb.load(tmp_path / "b.json").to_frame()
    assert frame.equals(user.bench.study.to_frame())
    assert len(list(csv.DictReader(io.StringIO(downloaded("configurations.csv"))))) == len(frame)
    assert str(tmp_path) in downloaded("report.html")
    user.press("Leave pictures and names out of the report")
    assert str(tmp_path) not in downloaded("report.html")


def test_converting_keeps_earlier_records_and_an_edited_config(user, tmp_path):
    out = tmp_path / "out"
    user.press("Convert the full dataset")
    (out / "loader.toml").write_text("# Mine.")
    user.press("Save report and config")
    assert "kept as" in user.text(".messages")
    before = files_in(out)
    assert before["loader-1.toml"] == b"# Mine."

    user.pick("JPEG quality 95, 1 worker")
    user.open("export").press("Convert the full dataset")
    assert "val-2.records, train-2.records, loader-2.toml" in user.text(".messages")
    after = files_in(out)
    for name in ("train.records", "val.records", "loader.toml"):
        assert after[name.replace(".", "-2.")] == before[name] != after[name]


@pytest.mark.slow
@pytest.mark.parametrize("split", ["train", "val"])
def test_stopping_a_conversion_changes_no_file(user, tmp_path, monkeypatch, split):
    user.press("Convert the full dataset")
    user.pick("JPEG quality 95, 1 worker")
    before = files_in(tmp_path / "out")
    monkeypatch.setattr(Jobs, "report", lambda jobs, _, caption: split in caption and jobs.stop())
    user.open("export").press("Convert the full dataset")
    assert "Stopped" in user.text(".messages")
    assert files_in(tmp_path / "out") == before


def test_convert_never_replaces_its_source(opened, tmp_path, untimed):
    source = write(VAL, tmp_path / "out" / "train.records")
    (tmp_path / "link.records").symlink_to(source)
    before = source.read_bytes()
    user = opened(tmp_path / "link.records", rounds=1, jpeg_quality=50, num_workers=1)
    user.open("sweep").press("Run")
    user.pick("JPEG quality 50, 1 worker")
    user.open("export").press("Convert the full dataset")
    assert "is the source" in user.errors
    assert source.read_bytes() == before
