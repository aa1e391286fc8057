import ast
import csv
import itertools
import json
import re
import tomllib

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import workbench as wb
from loaders import LoaderError, LoaderWarning
from loaders import transforms as T
from loaders.introspection import to_json
from loaders.settings import WRITE_MODES
from loaders.transforms.normalize import LenientNormalize
from tests.made_up import JPG, made_up_study
from workbench.results.study import CropPair, Opening, Thumbnail, Trial
from workbench.views import assets, export, ffcv_snippet, study_plots, words

HOSTILE = "=cmd|'<script>alert(1)</script>\"\n"


@pytest.fixture
def study():
    study = made_up_study()
    result = study._result
    result.goal.prefer = "fastest"
    result.survey.problems = {1: (HOSTILE, HOSTILE)}
    result.survey.place.path = HOSTILE
    result.survey.origin = Opening(path=HOSTILE)
    result.survey.validation = Opening(path=HOSTILE, options={"label": HOSTILE})
    result.survey.thumbnails = [Thumbnail(name=HOSTILE, picture="AAAA")]
    result.variants[4].fidelity.worst = [
        CropPair(name=HOSTILE, mean_squared_error=1, original="AAAA", stored="AAAA")
    ]
    result.trials.append(Trial(candidate=2, phase="final", round=0, cache="warm", error=HOSTILE))
    return study


def test_the_report_is_offline_and_users_text_stays_text(study, tmp_path):
    page = study.report(tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert (page.count("<script"), "<b>train" in page) == (1, False)
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    for section in (
        "Size against",
        "by workers",
        "Where the time",
        "Fidelity",
        "All conf",
        "Failed",
        "The config",
        "The machine",
        "The method",
    ):
        assert re.search(f"<h2>[^<]*{section}", page)
    assert re.search(r"6[345]\.\d times", page)


def test_a_large_gain_has_no_decimal():
    study = made_up_study(variants=[(None, 110, None, 10), (JPG, 60, 40, 600)], noise=0)
    assert "That is 240 times" in repr(study.recommend())


def test_the_assumptions_call_a_translated_normalize_by_its_usual_name(study):
    study._result.recipe.transforms.append(to_json(LenientNormalize(0, 1 / 255)))
    assert "Assumes RandomResizedCrop(224), Normalize;" in repr(study.recommend())


def test_a_private_report_has_no_names_or_pictures(study, tmp_path):
    public, private = (
        study.report(tmp_path / "a", private=flag).read_text() for flag in (False, True)
    )
    for secret in ("alert", "secret-host", "b&gt;train", "image/webp"):
        assert secret in public
        assert secret not in private


def test_a_private_report_shows_only_the_notes_that_are_marked_public(study, tmp_path):
    study._result.notes.append("However this is worded, it names the class 'tumour'.")
    study._result.survey.class_counts = {"tumour": 3}
    study._result.add_public_note("Cold is not verified.")
    page = wb.load(study.save(tmp_path / "a")).report(tmp_path / "b", private=True).read_text()
    assert "tumour" not in page
    assert "Cold is not verified." in page
    assert "The full report has more notes" in page


def test_a_spreadsheet_will_not_run_text_from_the_csv(study, tmp_path):
    with study.to_csv(tmp_path / "a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[2]["error"]) == (15, "'" + HOSTILE)


def test_paths_stay_strings_in_the_snippet(study):
    tree = ast.parse(study.recommend().snippet())
    assert [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)].count(
        HOSTILE
    ) == 3


def test_the_snippet_does_not_write_over_its_source(study):
    study._result.survey.origin = Opening(path="/data/train.records")
    assert "write('/data/train.records', 'train-tuned.records'," in study.recommend().snippet()


def test_the_same_choice_exports_the_same_bytes(tmp_path):
    first, second = (
        made_up_study(noise=noise).recommend(2500).export(tmp_path / str(noise)).read_text()
        for noise in (0.01, 0.02)
    )
    assert first == second
    config = tomllib.loads(first)
    assert config["write"] == JPG | {"max_short_side": 320}
    assert (config["load"]["num_workers"], config["tuned_for"]) == (2, {"cores": 4, "ranks": 1})
    assert [step["name"] for step in config["load"]["val"]["transforms"]] == [
        "Resize",
        "CenterCrop",
    ]


def test_nested_transforms_and_users_text_come_back_from_the_config(study, tmp_path):
    function = {"name": "Function", "label": HOSTILE}
    views = to_json(T.Views([[T.RandomResizedCrop(32)], [T.RandomResizedCrop(16)]]))
    recipe = study._result.recipe
    recipe.transforms = [function, views]
    recipe.val_transforms = []
    recipe.random_val_steps = [HOSTILE]
    with pytest.warns(LoaderWarning, match="Validation can differ"):
        text = study.recommend().export(tmp_path / "loader.toml").read_text()
    load = tomllib.loads(text)["load"]
    assert (load["transforms"], load["val"]["transforms"]) == ([function, views], [])
    assert export.is_unedited(text.encode())
    assert not export.is_unedited(text.replace("random", "sequential").encode())


def test_every_write_mode_has_a_marker_and_a_rule_for_ffcv():
    assert set(WRITE_MODES) <= study_plots.MODE_MARKERS.keys()
    assert set(WRITE_MODES) <= words.MODE_MEANINGS.keys()
    assert all(f'  {mode}: "M' in assets.script("drawing.js") for mode in WRITE_MODES)
    assert set(WRITE_MODES) == ffcv_snippet.FFCV_WRITES_MODE.keys()


def test_ffcv_is_not_offered_a_write_mode_that_it_does_not_know(monkeypatch):
    monkeypatch.delitem(ffcv_snippet.FFCV_WRITES_MODE, "raw")
    code = made_up_study().recommend(prefer="fastest").ffcv_snippet()
    assert "no counterpart of write_mode='raw'" in code
    assert not ast.parse(code).body


@pytest.mark.parametrize("view", ["forecast", "warm", "cold", "workers"])
def test_labels_do_not_overlap(view):
    crowded = [(None, 110, None, 500)] + [
        (JPG | {"jpeg_quality": 60 + n}, 40 + n, 35, 2000 - 9 * n) for n in range(20)
    ]
    figure = made_up_study(memory_gb=70, variants=crowded).plot(view)
    FigureCanvasAgg(figure).draw()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) >= 4
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_the_plot_has_the_front_and_the_lines():
    study = made_up_study(memory_gb=100)
    study._result.goal.demand = 3000
    axes = study.plot().axes[0]
    assert {"demand 3,000", "fits in RAM 75 GB"} <= {text.get_text() for text in axes.texts}
    frame = study.to_frame()
    assert frame[frame.is_pareto].label.tolist() == ["jpg q90 short 320, 4 workers"]


def test_two_studies_compare():
    table = (
        made_up_study()
        .compare(made_up_study(memory_gb=100))
        .set_index(["write_mode", "num_workers"])
    )
    assert table.loc["jpg"].is_tie.all()
    assert (table.loc["raw"].speed_ratio < 0.1).all()
    other = made_up_study()
    other._result.recipe.transforms = []
    with pytest.warns(LoaderWarning, match="different transforms"):
        made_up_study().compare(other)


def test_a_study_opens_again_and_damage_is_named(study, tmp_path):
    path = study.save(tmp_path / "study.json")
    assert wb.load(path).to_frame().equals(study.to_frame())
    text = path.read_text()
    for changed, message in [
        (text[:500], "cut short"),
        ("[]", "not a saved study or profile"),
        (json.dumps(json.loads(text) | {"version": 2}), "needs a newer"),
        (json.dumps(json.loads(text) | {"candidates": []}), "no candidate"),
        (text.replace('"images":1000', '"images":0', 1), "trials.0.timing.images"),
        (text.replace('"AAAA"', '"\\" onerror=x"', 1), "thumbnails.0.picture"),
        (text.replace("RandomResizedCrop", "eval"), "cannot be 'eval'"),
    ]:
        path.write_text(changed)
        with pytest.raises(LoaderError, match=message):
            wb.load(path)


def test_an_error_that_names_a_file_in_another_encoding_can_be_saved(study, tmp_path):
    study._result.trials[0].error = study._result.variants[1].error = "caf\udce9.jpg"
    study.save(tmp_path / "study.json")
    assert wb.load(tmp_path / "study.json").to_frame().error[0] == r"caf\udce9.jpg"
