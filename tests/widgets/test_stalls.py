"""The Stalls tab."""

import pytest
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import workbench as wb
from benchmarks.own_datasets import PillowDataset
from tests.made_up import made_up_study
from tests.support import VAL
from workbench.widgets import stalls


@pytest.fixture(autouse=True)
def _short_profiles(monkeypatch):
    monkeypatch.setattr(stalls, "_PROFILE_S", 0.3)


def test_a_step_time_says_whether_the_trainer_would_wait(opened):
    user = opened(made_up_study(noise=0)).open("stalls")
    user.type("Step time", "16 ms")
    warm, cold = (epoch.text for epoch in user.find(".epoch"))
    assert "keeps up with the 4,000 img/s" in warm
    assert "waits 38% of the time. The bottleneck is reading from storage" in cold
    user.press("Recommend for this")
    assert user.open("choose").control("Demand")["value"] == "4,000 img/s"


def test_storage_that_keeps_up_is_not_called_the_bottleneck(opened):
    study = made_up_study(noise=0, variants=[(None, 1, None, 500)])
    for trial in study._result.trials:
        trial.timing.stall_s = {"read": 0.2, "decode": 0.8}
    assert "from storage." not in opened(study).open("stalls").text(".epoch")
    for trial in study._result.trials:  # The cold trials were slower, but not for their reads.
        trial.timing.seconds *= 2 if trial.cache == "cold" else 1
    assert "from storage." not in opened(wb.Study(study._result)).open("stalls").text(".epoch")


def test_a_profile_is_put_away_when_the_choice_changes(swept):
    swept.pick("JPEG quality 80, 1 worker")
    swept.open("stalls").press("Profile warm")
    assert "The bottleneck is" in swept.text(".profile")
    assert "sweep" not in swept.text(".profile")
    assert swept.find(".flame button")
    swept.pick("JPEG quality 95, 1 worker")
    assert not swept.open("stalls").find(".profile, .flame")
    assert "was of another choice" in swept.text()


def test_a_profile_can_be_stopped(swept, monkeypatch, tmp_path):
    monkeypatch.setattr(stalls, "_PROFILE_S", 3600)
    swept.open("stalls").press("Profile warm", waits=False)
    swept.press("Stop")
    assert swept.text(".messages") == "Stopped."
    assert swept.is_enabled("Profile warm")
    assert not list((tmp_path / "out").glob(".workbench*"))


def test_a_dataloader_can_be_profiled_before_any_sweep(opened):
    recipe = v2.Compose([v2.RandomResizedCrop(16), v2.ToImage()])
    user = opened(DataLoader(PillowDataset(VAL, recipe), 5)).open("stalls")
    user.press("Profile warm")
    assert "your DataLoader" in user.text(".profile")
    assert "PillowDataset.load" in user.text(".flame")


def test_a_profile_stays_when_its_step_becomes_the_demand(swept):
    swept.open("stalls").type("Step time", "30")
    swept.press("Profile warm")
    swept.press("Recommend for this")
    assert swept.find(".profile")
