"""The Choose tab, and the header."""

import pytest

from tests.made_up import VARIANTS, made_up_study


@pytest.fixture
def user(opened):
    return opened(made_up_study(noise=0))


def test_the_verdict_comes_first_with_its_change_against_today(user):
    assert user.text(".headline") == "Use JPEG quality 90, shorter side 320 px, 4 workers"
    assert [card.text for card in user.find(".figure")] == [
        "8,000 img/s 16.0\N{MULTIPLICATION SIGN}",
        "2.1 min 31 min less",
        "40 GB 64% less",
        "39.8 dB slight loss",
    ]
    assert "<b>train, 1,000,000 images" in user.text(part="header")


@pytest.mark.parametrize(
    ("box", "typed", "shown"),
    [
        ("Demand", "1200", "1,200 img/s"),
        ("Demand", " 1,234.5 img/s", "1,234.5 img/s"),
        ("Demand", "2.5k", "2,500 img/s"),
        ("Size limit", "150 MB", "150 MB"),
        ("Size limit", "1.5tb", "1.5 TB"),
        ("RAM", "64GiB", "68.72 GB"),
        ("Storage speed", "2 GB/s", "2,000 MB/s"),
        ("Storage speed", "10 Gb/s", "1,250 MB/s"),
        ("Demand", "0.004", "0.004 img/s"),
        ("Fidelity floor", "35", "35 dB"),
        ("Images", "1 281 167", "1,281,167"),
        ("Images", "", ""),
    ],
)
def test_a_typed_value_shows_as_it_applies(user, box, typed, shown):
    user.type(box, typed)
    assert (user.errors, user.control(box)["value"]) == ("", shown)


@pytest.mark.parametrize(
    ("box", "typed"),
    [
        ("Demand", "fast"),
        ("Demand", "-5"),
        ("Demand", "0"),
        ("Demand", "1,5"),
        ("Demand", "1e999"),
        ("Size limit", "150"),
        ("Size limit", "<b>1 MB"),
        ("Images", "1.5"),
    ],
)
def test_any_other_value_is_refused_and_changes_nothing(user, box, typed):
    before = user.text(".verdict, .cards")
    user.type(box, typed)
    assert user.errors.startswith(f"{box} takes a")
    assert user.errors.endswith(f"not {typed!r}.")
    assert (user.control(box)["value"], user.text(".verdict, .cards")) == (typed, before)


def test_the_goal_and_the_machine_decide_the_choice(user):
    user.type("Prefer", "fastest")
    assert user.bench.recommendation.write == VARIANTS[4][0]
    user.type("Size limit", "50 GB")
    assert user.bench.recommendation.write == VARIANTS[2][0]
    user.type("Size limit", "")
    user.type("RAM", "60 GB")
    assert user.bench.recommendation.write == VARIANTS[2][0]
    user.type("Demand slider", 100)
    assert "Nothing qualifies" in user.text(".verdict")
    user.type("Fidelity floor", "25")
    user.type("Demand", "10,000")
    assert user.bench.recommendation.write == VARIANTS[3][0]


def test_a_pick_stays_while_the_sliders_move(user):
    recommended = user.bench.recommendation.id
    user.pick("JPEG quality 90, 1 worker")
    for slider in ("RAM slider", "Images slider", "Demand slider"):
        user.type(slider, 30)
        assert user.bench.recommendation.id == 3
    assert "Picked by hand" in user.text(part="header")
    for box in ("RAM", "Images", "Demand"):
        user.type(box, "")
    user.press("Back to the recommendation")
    assert user.bench.recommendation.id == recommended


@pytest.mark.parametrize(("which", "rate"), [("Forecast", 600), ("Warm", 32_000), ("Cold", 400)])
def test_a_tooltip_gives_the_rate_that_is_plotted(user, which, rate):
    user.type("RAM", "170 GB")  # Half of the raw data fits, and a third of the reads hit.
    user.press(which)
    points = user.values_of("plot")["chart"]["points"]
    (raw,) = [point for point in points if point["id"] == 14]
    plotted = raw["images_per_s"][0]
    assert plotted == pytest.approx(rate, rel=0.05)
    assert raw["figures"][0].startswith(f"{float(f'{plotted:.3g}'):,.0f} img/s, {which.lower()}")


def test_the_header_leads_from_the_data_to_the_code(opened, swept, tmp_path):
    def next_step(user):
        return user.text(".next", "header").removeprefix("Next: ")

    assert next_step(opened(tmp_path / "val", out=tmp_path / "other")) == "run a sweep"
    assert next_step(swept) == "see the verdict"
    swept.pick("JPEG quality 80, 1 worker")
    assert next_step(swept) == "look at the stored images"
    assert next_step(swept.open("quality")) == "export the config"
    swept.open("export").press("Save report and config")
    assert next_step(swept) == "convert the dataset"
    swept.press("Convert the full dataset")
    assert next_step(swept) == "copy the code that loads it"
