"""The Quality tab."""

import numpy as np
import pytest
from PIL import Image

import workbench as wb


@pytest.fixture
def user(opened, tmp_path, untimed):
    """Has swept plain images, of which a JPEG loses little, and one of noise."""
    folder = tmp_path / "train" / "all"
    folder.mkdir(parents=True)
    for number in range(12):
        Image.new("RGB", (80, 64), (20 * number, 90, 90)).save(folder / f"{number}.jpg")
    noise = np.random.default_rng(0).integers(0, 256, (64, 80, 3), np.uint8)
    Image.fromarray(noise).save(folder / "7.jpg", quality=100, subsampling=0)
    options = {"write_mode": ["jpg", "original"], "jpeg_quality": [50, 95], "num_workers": 1}
    user = opened(folder.parent, crop_size=32, rounds=1, **options)
    user.open("sweep").press("Run")
    user.pick("JPEG quality 50, 1 worker")
    return user.open("quality")


def test_the_worst_image_comes_first(user):
    assert user.values_of("wipe")["name"] == "all/7.jpg"
    assert "1 of 12" in user.text("h2")
    assert not user.is_enabled("Worse")
    user.press("Better")
    assert user.values_of("wipe")["name"] != "all/7.jpg"
    assert "2 of 12" in user.text("h2")


def test_original_shows_the_file_itself(user, tmp_path):
    user.pick("original bytes, 1 worker")
    wipe = user.open("quality").values_of("wipe")
    assert wipe["left"]["picture"] == wipe["right"]["picture"]
    size_bytes = (tmp_path / "train" / wipe["name"]).stat().st_size
    assert [line.text for line in user.find(".stored")][1].startswith(
        f"80 \N{MULTIPLICATION SIGN} 64 px, {size_bytes} B"
    )


def test_any_two_settings_compare_and_are_called_a_preview(user):
    assert "preview" not in user.text()
    user.type("Right", "2")
    assert "only a preview. Your choice is still JPEG quality 50" in user.text(".note")
    user.type("Left", "custom")
    user.type("JPEG quality slider", 5)
    user.type("Shorter side", "16")
    wipe = user.values_of("wipe")
    assert (wipe["left"]["label"], wipe["right"]["label"]) == ("JPEG 5, 16 px", "JPEG 95")
    assert user.text(".stored").startswith("20 \N{MULTIPLICATION SIGN} 16 px")
    assert user.bench.recommendation.write["jpeg_quality"] == 50

    user.press("Choose the right side")
    assert user.bench.recommendation.write["jpeg_quality"] == 95
    assert "preview" not in user.text()


def test_the_right_side_follows_a_new_choice(user):
    user.type("Right", "custom")
    user.pick("JPEG quality 95, 1 worker")
    assert user.open("quality").values_of("wipe")["right"]["label"] == "JPEG 95"


def test_without_the_images_it_shows_the_crops_that_were_kept(user, opened, tmp_path):
    (tmp_path / "train").rename(tmp_path / "gone")
    away = opened(wb.load(tmp_path / "out" / "study.json")).open("quality")
    assert away.values_of("wipe")["name"] == "all/7.jpg"
    away.press("Better")
    assert away.values_of("wipe")["name"] != "all/7.jpg"


def test_a_preview_is_called_one_when_the_choice_is_not_to_convert(user):
    user.pick("unconverted files, 1 worker")
    user.open("quality").type("Right", "2")
    assert "only a preview" in user.text(".note")


def test_a_picture_that_has_to_wait_keeps_its_own_label(user):
    jobs = user.bench._state.jobs
    jobs.start("Waiting", jobs.stopping.wait)
    user._use(user.control("Right"), waits=False, text="2")
    assert user.values_of("wipe")["right"]["label"] == "JPEG 50"
    assert user.find(".card.outdated")
    user.press("Stop")
    assert user.values_of("wipe")["right"]["label"] == "JPEG 95"


def test_a_button_of_an_earlier_study_is_refused(user):
    user._send({"action": "quality.choose", "arguments": {"id": 999}})
    assert "999" in user.errors
    assert user.bench.recommendation.write["jpeg_quality"] == 50
