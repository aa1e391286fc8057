"""What version 1 stored must always open. These files are never written again."""

import json
from pathlib import Path

import numpy as np
import pytest

import loaders
import workbench as wb
from tests.support import psnr_db

HERE = Path(__file__).parent


def pixels(n):
    return np.fromfunction(lambda y, x, c: 2 * y + x + 20 * c + 9 * n, (20, 40, 3)).astype("u1")


@pytest.mark.parametrize("name", ["tiny.records", "shards"])
def test_the_records(name):
    data = loaders.Dataset(HERE / name)
    assert (len(data), data.classes) == (4, ["even", "odd"])
    assert data.write_settings["write_mode"] == "proportion"
    for n, (image, label, weight, mask, boxes, array, blob, text, more) in enumerate(data):
        assert psnr_db(image, pixels(n)) > 40
        assert (label, weight, blob, text, more) == (n % 2, n / 4, bytes([n]), f"é{n}", {"n": [n]})
        assert np.array_equal(mask, np.eye(20, 40, n))
        assert (boxes.tolist(), array.tolist()) == ([[1, 2, 10 + n, 12]], [[n, -n]] * n)


@pytest.mark.filterwarnings("error:.*was tuned for data written with")
def test_the_config_and_a_saved_place():
    loader = loaders.Loader.from_config(
        HERE / "loader.toml", HERE / "tiny.records", fields=["image", "sample_index"], num_workers=1
    )
    loader.load_state_dict(json.loads((HERE / "state.json").read_text()))
    ((images, indices),) = loader
    stored = np.load(HERE / "resumed.npz")
    assert indices.tolist() == stored["indices"].tolist()
    assert psnr_db(images, stored["images"]) > 40


def test_the_studys_table_has_the_subsampling_that_was_used():
    table = wb.load(HERE / "study.json").to_frame()
    has_jpegs = table.write_mode.isin(["jpg", "smart", "proportion"])
    assert set(table.jpeg_subsampling[has_jpegs]) == {"4:2:0"}
    assert set(table.jpeg_subsampling[~has_jpegs].isna()) == {True}


def test_the_study_and_the_profile(tmp_path):
    study, profile = wb.load(HERE / "study.json"), wb.load(HERE / "profile.json")
    choice = study.pick(study.to_frame().query("write_mode == 'proportion'").index[0])
    assert choice.write == loaders.Dataset(HERE / "tiny.records").write_settings
    assert choice.load["batch_size"] == 2
    assert profile.bottleneck == "trainer"
    for result in (study, profile):
        assert "img/s" in result.report(tmp_path / "report.html").read_text()
