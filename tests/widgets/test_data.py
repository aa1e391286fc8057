"""The Data tab."""

import base64
import io
import shutil

import numpy as np
import pytest
from PIL import Image

from loaders import transforms as T
from tests.support import VAL


def pixels_of(image):
    data = base64.b64decode(image["src"].partition(",")[2])
    return np.array(Image.open(io.BytesIO(data)).convert("RGB"), dtype=int)


@pytest.fixture
def colours(tmp_path):
    """Two classes of plain images: small red JPEGs, and large blue PNGs."""
    for name, side_px, ending in (("red", 40, "jpg"), ("blue", 90, "png")):
        (tmp_path / "train" / name).mkdir(parents=True)
        for number in range(3):
            image = Image.new("RGB", (side_px + 10, side_px), name)
            image.save(tmp_path / "train" / name / f"{number}.{ending}")
    return tmp_path / "train"


@pytest.mark.parametrize(
    ("histogram", "bar", "colour"),
    [
        ("Shorter side", "40 px.*", "red"),
        ("Shorter side", ".* 90 px:.*", "blue"),
        ("Format", "PNG.*", "blue"),
        ("Images per class", "red.*", "red"),
    ],
)
def test_a_click_on_a_bar_shows_its_images(opened, colours, histogram, bar, colour):
    user = opened(colours, crop_size=32)
    user.press(bar, within=histogram)
    names = [caption.text for caption in user.find(".gallery figcaption")]
    assert [name.split("/")[0] for name in names] == [colour] * 3
    user.press(bar, within=histogram)
    assert not user.find(".gallery img")


def test_the_batch_is_what_the_model_sees_but_for_the_normalisation(opened, colours):
    steps = [T.CenterCrop(24), T.Normalize((0.5, 0.4, 0.3), (0.2, 0.3, 0.4))]
    pictures = [pixels_of(image) for image in opened(colours, transforms=steps).find(".batch img")]
    assert {picture.shape for picture in pictures} == {(24, 24, 3)}
    means = {tuple(np.round(picture.mean((0, 1)) / 255, 1)) for picture in pictures}
    assert means == {(1, 0, 0), (0, 0, 1)}


def test_another_batch_has_other_crops(opened):
    user = opened(VAL, crop_size=32)
    first = user.find(".batch img")
    user.press("Another batch")
    assert len(first) == len(user.find(".batch img")) == 16
    assert user.find(".batch img") != first


def test_a_bad_file_is_named(opened, tmp_path):
    folder = shutil.copytree(VAL, tmp_path / "train")
    (folder / "cat" / "<i>.jpg").touch()
    user = opened(folder, crop_size=32)
    assert "cat/<i>.jpg" in user.text(".problems table")
    assert len(user.find(".batch img")) == 16
    user.press("Check every file")
    assert "the file is empty" in user.errors


def test_another_sample_puts_away_the_images_of_a_bar(opened, colours):
    user = opened(colours, crop_size=32)
    user.press("PNG.*", within="Format")
    user.open("sweep").type("Sample size", "2")
    assert not user.open("data").find(".gallery img")
    assert user.errors == ""
