import dataclasses
import inspect
import json
import re
import shutil
import sys
import warnings

import pytest

import loaders
import workbench as wb
from loaders.settings import KNOBS, LOAD_KNOBS, WRITE_KNOBS
from loaders.sources import SourceOptions
from tests.made_up import made_up_study
from tests.support import VAL, run_python
from workbench import cli
from workbench.measuring.trials import interleaving, timing


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["workbench", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        out, err = capsys.readouterr()
        assert (ended.value.code or 0) == status, err
        return err + out if status else out

    return run


@pytest.mark.slow
def test_tune_then_write_then_profile(run, tmp_path, in_this_process):
    grid = ["--write-mode=raw", "--max-resolution=100", "--num-workers=1", "--crop-size=32"]
    made_up_study().save("out/study.json")
    said = run("tune", VAL, "--out=out", "--rounds=1", "--max-size=1MB", "--min-psnr-db=10", *grid)
    assert "Use raw pixels, longer side 100 px, 1 worker" in said
    assert "out/report.html" in said
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == [
        "loader.toml",
        "report.html",
        "study-1.json",
        "study.json",
    ]
    assert len(wb.load("out/study-1.json").to_frame()) == 15

    assert "Wrote 40 samples" in run("write", VAL, "val.records", "--config=out/loader.toml")
    facts = json.loads(run("inspect", "val.records", "--json"))
    assert facts["write_settings"] == {"write_mode": "raw", "max_resolution": 100}
    profile = ["profile", "val.records", "--config=out/loader.toml", "--seconds=0.1"]
    assert json.loads(run(*profile, "--json", "--min-rate=1", "--save=p.json"))["images_per_s"] > 1
    assert "Too slow" in run(*profile, "--min-rate=1e9", "--step-ms=1", status=1)
    assert "The bottleneck is" in run("report", "p.json", "--out=p.html")


@pytest.mark.slow
def test_subsampling_goes_from_the_sweep_through_the_config_to_the_file(run, in_this_process):
    grid = ["--jpeg-subsampling=4:2:2", "--num-workers=1", "--crop-size=32", "--rounds=1"]
    run("tune", VAL, "--out=out", *grid)
    study = wb.load("out/study.json")
    choice = study.pick(study.to_frame().query("jpeg_subsampling == '4:2:2'").index[0])
    assert "JPEG quality 90, colour 4:2:2" in repr(choice)
    choice.export("loader.toml")
    run("write", VAL, "a", "--config=loader.toml")
    run("write", VAL, "b", "--config=loader.toml", "--jpeg-subsampling=4:4:4")
    written = [loaders.Dataset(name).write_settings["jpeg_subsampling"] for name in "ab"]
    assert written == ["4:2:2", "4:4:4"]


def test_tune_never_overwrites_an_unfinished_study(run):
    study = made_up_study()
    study._result.status = "unfinished"
    study.save("out/study.json")
    assert "--resume" in run("tune", VAL, "--out=out", status=2)
    assert re.search(
        "cannot be mixed|now has 40", run("tune", VAL, "--out=out", "--resume", status=2)
    )
    assert len(wb.load("out/study.json").trials) == len(study.trials)


def test_report_chooses_again_without_the_data(run, tmp_path):
    made_up_study().save("study.json")
    assert "Use JPEG quality 90, shorter side 320 px, 2 workers" in run(
        "report", "study.json", "--demand=2500", "--export=a.toml"
    )
    assert "safely feeds 2,500" in (tmp_path / "report.html").read_text()
    assert "num_workers = 2" in (tmp_path / "a.toml").read_text()
    for option in ("--out", "--export"):
        assert "would be overwritten" in run("report", "study.json", option, "study.json", status=2)


def test_verify_names_each_damaged_sample(run, records, tmp_path):
    assert "whole" in run("verify", records)
    data, reader = bytearray(records.read_bytes()), loaders.Dataset(records)._source
    for index in (3, 150):
        data[data.index(reader.read("image", index)) + 700] ^= 1
    (tmp_path / "a").write_bytes(data)
    said = run("verify", "a", "--quiet", status=1).splitlines()
    assert [line.split(" of ")[0] for line in said] == [
        "Sample 3 (astronaut/03.jpg)",
        "Sample 150 (tissue/10.jpg)",
    ]


def test_skipped_images_are_listed(run, tmp_path):
    (shutil.copytree(VAL, tmp_path / "images") / "cat" / "00.jpg").write_bytes(b"")
    assert "Skipped cat/00.jpg: the file is empty." in run(
        "write", "images", "a", "--on-error=skip"
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["inspect", "missing"], "No such file"),
        (["write", VAL, "a", "--write-mode=png"], "write_mode"),
        (["tune", VAL, "--out=a", "--jpeg-quality=high"], "jpeg_quality"),
        (["tune", VAL, "--out=a", "--jpeg-subsampling=444"], "Did you mean '4:4:4'"),
        (["tune", VAL, "--out=a", "--max-size=big"], "not a size"),
        (["report", VAL / "cat" / "00.jpg"], "not a saved study"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(run, words, message):
    assert message in run(*words, status=2)


def test_the_commands_take_the_options_of_a_source(run, tmp_path):
    (tmp_path / "a.csv").write_text("file,kind,weight\ncat/00,cat,3\nrocket/01,rocket,5\n")
    table = ["a.csv", f"--root={VAL}"]
    assert "label could be 'kind', 'weight'" in run("inspect", *table, status=2)
    run("write", *table, "a", "--label=kind", "--extra=weight", f"--classes={VAL}", "--no-upright")
    data = loaders.Dataset("a")
    assert (data.classes[data[1][1]], data[1][2], len(data.classes)) == ("rocket", 5, 8)
    assert not data.fields["image"].upright
    assert "whole" in run("verify", *table, "--label=none")
    assert json.loads(run("inspect", VAL.parent, "--split=val", "--json"))["samples"] == 40


def test_ctrl_c_ends_tune_and_resume_finishes_it(run, untimed, monkeypatch):
    command = ["tune", VAL, "--out=out", "--write-mode=raw", "--sample-size=4", "--rounds=1"]

    def interrupt(*_):
        raise KeyboardInterrupt

    made_up_study().save("out/study.json")
    with monkeypatch.context() as patch:
        patch.setattr(interleaving, "run_pass", interrupt)
        assert "is still the earlier study" in run(*command, status=130)
    with monkeypatch.context() as patch:
        patch.setattr(timing, "time_storage", interrupt)
        assert "with --resume" in run(*command, status=130)
    assert "out/loader.toml" in run(*command, "--resume")
    assert wb.load("out/study.json").is_finished


TRAIN_PY = """
import torch, torchvision
from torchvision.transforms import v2

def flip(image):
    return image[::-1]

augment = [v2.RandomResizedCrop(24), flip]
model = torch.nn.Flatten()

def step(images, labels):
    assert images.shape[1:] == (3, 24, 24)

def make_loader():
    steps = v2.Compose([v2.RandomResizedCrop(24), v2.ToImage()])
    return torch.utils.data.DataLoader(torchvision.datasets.ImageFolder({folder!r}, steps), 5)
"""


@pytest.mark.slow
def test_the_commands_take_python_objects(run, untimed, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    script = tmp_path / "train.py"
    script.write_text(TRAIN_PY.format(folder=str(VAL)))
    brief = ["--jpeg-quality=20", "--sample-size=4", "--rounds=1", "--quiet"]
    own = [f"--transforms={script}:augment", f"--step={script}:step"]
    assert "Assumes RandomResizedCrop(24), flip" in run("tune", VAL, "--out=a", *own, *brief)
    assert "DataLoader of ImageFolder" in run("profile", f"{script}:make_loader()", "--seconds=0.1")
    assert "flip" in run("profile", VAL, *own, "--seconds=0.1")

    checking = ["--check-accuracy", f"--model={script}:model"]
    printed = run("tune", f"{script}:make_loader()", "--out=b", *checking, *brief)
    assert all(text in printed for text in ("1. Change the DataLoader's", "linear probe"))
    assert "your Flatten" in run("accuracy", "a/study.json", checking[1], "--quiet")
    assert len(wb.load("a/study.json")._result.accuracy) == 1
    assert "smallest" in run("report", "a/study.json", "--prefer=smallest")

    (tmp_path / "script.py").write_text("raise SystemExit('usage')")
    for name, message in {
        f"{script}:agument": "Did you mean 'augment'",
        "absent.py:augment": "there is no file absent.py",
        "train.py": "such as train.py:augment",
        "script.py:augment": "__main__",
    }.items():
        assert message in run("tune", VAL, "--out=c", "--transforms", name, status=2)


def options_of(command):
    return {option.name for option in cli.build_command(command).params}


def test_the_commands_offer_every_declared_setting():
    assert options_of("tune") >= KNOBS.keys()
    assert options_of("write") >= WRITE_KNOBS.keys()
    assert options_of("profile") >= LOAD_KNOBS.keys()
    assert options_of("inspect") >= {field.name for field in dataclasses.fields(SourceOptions)}


def test_tune_passes_every_knob_to_the_sweep(run, monkeypatch):
    signature = inspect.signature(wb.sweep)
    passed = {}

    def record(*arguments, **keywords):
        passed.update(signature.bind(*arguments, **keywords).arguments)
        raise loaders.LoaderError("Recorded.")

    monkeypatch.setitem(vars(wb), "sweep", record)
    flags = [f"--{name.replace('_', '-')}={n},0.5" for n, name in enumerate(KNOBS)]
    assert "Recorded." in run("tune", VAL, "--out=out", *flags, status=2)
    assert [passed[name] for name in KNOBS] == [[n, 0.5] for n in range(len(KNOBS))]


def test_the_list_of_commands_does_not_wait_for_torch():
    code = """
        import sys
        from workbench.cli import app
        app(["--help"], standalone_mode=False)
        assert "torch" not in sys.modules
    """
    result = run_python(code)
    assert result.returncode == 0, result.stderr
    assert re.search(r"tune +Try storage", result.stdout)
