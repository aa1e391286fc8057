"""Everything that names a setting agrees with the setting's declaration."""

import dataclasses
import inspect
import re

import numpy as np
import pytest
import torch

import loaders
import workbench as wb
from loaders import LoaderError
from loaders.imaging import can_add_markers
from loaders.settings import (
    KNOBS,
    LOAD_KNOBS,
    LOAD_SETTINGS,
    WRITE_KNOBS,
    WRITE_MODES,
    WRITE_SETTINGS,
    WriteSettings,
    short_name,
)
from loaders.sources import RecordReader
from tests.support import ROOT, VAL, write
from workbench.tuning import grid

TAKERS = [
    *(pytest.param(loaders.write, s, id=f"write-{name}") for name, s in WRITE_SETTINGS.items()),
    *(pytest.param(loaders.Loader, s, id=f"Loader-{name}") for name, s in LOAD_SETTINGS.items()),
]


def values_of(name):
    """Two or more values of a knob: its examples, and its default if there is only one."""
    values = grid.parse_values(name, KNOBS[name].example)
    return values if len(values) > 1 else [*values, KNOBS[name].default]


def planned_table(**knobs):
    return wb.sweep(VAL, sample_size=2, start=False, **knobs).to_frame()


@pytest.mark.parametrize(("taker", "setting"), TAKERS)
def test_a_setting_is_a_keyword_with_the_declared_default(taker, setting):
    assert inspect.signature(taker).parameters[setting.name].default == setting.default


@pytest.mark.parametrize(("taker", "setting"), TAKERS)
def test_a_setting_is_described_in_the_docstring(taker, setting):
    assert re.search(rf"^ +{setting.name}: \S", taker.__doc__, re.MULTILINE)


@pytest.mark.parametrize(("taker", "setting"), TAKERS)
def test_a_keyword_is_passed_on_and_checked(taker, setting, records, tmp_path):
    arguments = [records, tmp_path / "a.records"] if taker is loaders.write else [records]
    with pytest.raises(LoaderError, match=setting.name):
        taker(*arguments, **{setting.name: -0.5})


@pytest.mark.parametrize("name", WRITE_KNOBS)
def test_a_storage_setting_is_swept_and_gives_each_variant_its_own_name(name):
    values = values_of(name)
    if name == "restart_markers" and not can_add_markers():
        pytest.skip("adding markers needs libjpeg-turbo 3")
    table = planned_table(**{name: values}, num_workers=1, device="cpu")
    assert table.query("write_mode != 'unconverted'")[name].nunique(dropna=False) == len(values)
    variants = grid.write_variants({name: values}, survey=None, crop=224)
    assert len({short_name(variant) for variant in variants}) == len(values)


@pytest.mark.parametrize("name", LOAD_KNOBS)
def test_a_loader_knob_is_swept(name, monkeypatch):
    monkeypatch.setattr(grid, "check_device", lambda *_: None)  # No trial runs.
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    values = values_of(name)
    table = planned_table(**{"write_mode": "raw", "num_workers": 1, name: values})
    assert table.query("write_mode == 'raw'")[name].tolist() == values


@pytest.mark.parametrize("name", [name for name in WRITE_KNOBS if name != "write_mode"])
def test_a_storage_setting_changes_the_images_in_just_its_declared_modes(name, tmp_path):
    if name == "restart_markers" and not can_add_markers():
        pytest.skip("adding markers needs libjpeg-turbo 3")
    values = {
        "max_resolution": [32, None],
        "max_short_side": [32, None],
        "smart_threshold": [0, 2**31],
        "compress_probability": [0, 1],
    }.get(name) or values_of(name)[:2]
    all_jpeg = {"compress_probability": 1, "smart_threshold": 0}

    def sizes_and_pixels(mode, value):
        path = tmp_path / f"{mode}-{value}.records"
        write(VAL, path, indices=[0, 1], **all_jpeg | {"write_mode": mode, name: value})
        sizes = RecordReader(path).sample_bytes(np.arange(2)).tolist()
        return sizes, [image.tobytes() for image, _ in loaders.Dataset(path)]

    def has_an_effect(mode):
        try:
            return sizes_and_pixels(mode, values[0]) != sizes_and_pixels(mode, values[1])
        except LoaderError as error:
            if f"takes no {name}" not in str(error):
                raise
            return False

    assert set(filter(has_an_effect, WRITE_MODES)) == set(WRITE_KNOBS[name].modes)


def test_a_new_setting_at_its_default_leaves_stored_descriptions_as_they_are(monkeypatch):
    new = dataclasses.replace(WRITE_KNOBS["max_resolution"], name="sharpen", default=0)
    monkeypatch.setitem(WRITE_SETTINGS, "sharpen", new)
    monkeypatch.setattr(WriteSettings, "__post_init__", lambda _: None)
    monkeypatch.setattr(WriteSettings, "sharpen", 0, raising=False)
    assert WriteSettings().in_effect() == {"write_mode": "jpg", "jpeg_quality": 90}
    monkeypatch.setattr(WriteSettings, "sharpen", 2)
    assert WriteSettings().in_effect()["sharpen"] == 2


@pytest.mark.parametrize("name", KNOBS)
def test_a_knob_is_a_keyword_of_sweep_and_is_in_the_manual(name):
    assert name in inspect.signature(wb.sweep).parameters
    assert f"`{name}`" in (ROOT / "docs/tuning.md").read_text()


def test_only_the_settings_in_effect_are_kept():
    assert WriteSettings().in_effect() == {"write_mode": "jpg", "jpeg_quality": 90}
    assert WriteSettings("raw", jpeg_optimize=True).in_effect() == {"write_mode": "raw"}
    assert WriteSettings("smart", smart_threshold=0).in_effect()["smart_threshold"] == 0


def test_a_name_gives_the_mode_first_and_the_caps_last():
    settings = WriteSettings("proportion", 500, 320, jpeg_optimize=True)
    assert short_name(settings.in_effect()) == "proportion 50% jpg q90 optimised short 320 long 500"


def test_a_short_form_that_hides_the_value_is_refused():
    with pytest.raises(TypeError, match="must show the value"):
        dataclasses.replace(WRITE_KNOBS["jpeg_quality"], short_form="lossy")


@pytest.mark.parametrize("name", [name for name in LOAD_SETTINGS if name not in KNOBS])
def test_a_setting_that_is_not_a_knob_is_refused_by_the_grid(name):
    with pytest.raises(LoaderError, match=f"{name} cannot be swept"):
        grid.checked_grid({name: [LOAD_SETTINGS[name].default]})
