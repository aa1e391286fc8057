"""Trials have the entry indexes that later epochs would have, and no more."""

import math

import numpy as np
import pytest

import loaders
from loaders.introspection import describe, source_of, trial_loader
from loaders.native import memory_at
from loaders.settings import LoadSettings
from loaders.sources import Subset
from tests.support import AUGMENT, TRAIN
from workbench.measuring.data.later_epochs import index_as_an_epoch_would
from workbench.measuring.profiler.narrowing import NarrowedLoader
from workbench.measuring.trials import timing


@pytest.fixture(scope="module")
def folder():
    return source_of(loaders.Dataset(TRAIN))


def share_indexed(indexes, samples):
    return np.mean(
        [any(memory_at(slot, 8)) for slot in indexes.slots_of("image", samples).tolist()]
    )


def after_a_real_epoch(folder, budget_bytes):
    loader = loaders.Loader(
        folder, 16, transforms=AUGMENT, order="random", entry_index_bytes=budget_bytes
    )
    list(loader)
    return loader._kept_indexes


@pytest.mark.parametrize("share", [0.4, 0.7, 2])
def test_a_trial_has_the_share_of_indexes_that_the_budget_holds(folder, share):
    budget_bytes = int(share * after_a_real_epoch(folder, 10**9).used_bytes)
    real = share_indexed(after_a_real_epoch(folder, budget_bytes), np.arange(len(folder)))
    half = np.arange(0, len(folder), 2)
    settings = LoadSettings(8, AUGMENT, entry_index_bytes=budget_bytes)
    indexes, samples = index_as_an_epoch_would(Subset(folder, half), settings, math.inf)
    assert samples == len(half)
    list(trial_loader(Subset(folder, np.tile(half, 2)), settings, indexes))
    assert share_indexed(indexes, half) == pytest.approx(real, abs=0.15)


def test_indexing_stops_when_time_is_up(folder):
    indexes, samples = index_as_an_epoch_would(folder, LoadSettings(), 0)
    assert 0 < samples < len(folder)
    assert share_indexed(indexes, np.arange(samples)) == 1


def test_data_with_restart_markers_is_taken_whole(records):
    reader = source_of(loaders.Dataset(records))
    indexes, samples = index_as_an_epoch_would(reader, LoadSettings(), 0)
    assert (indexes.used_bytes, samples) == (0, len(reader))


def test_the_sweep_times_a_loader_whose_samples_are_indexed(folder, monkeypatch):
    monkeypatch.setattr(timing, "_MAX_INDEXING_S", 60)
    lengths = {"pass_s": 0.01, "max_pass_s": 1, "rate_hint": None}
    timer = timing.LoaderTimer(folder, LoadSettings(8, AUGMENT), "warm", **lengths)
    loader = timer._loader(np.arange(len(folder)))
    reader = describe(loader).reader
    assert share_indexed(loader._kept_indexes, reader.base_indices(np.arange(len(reader)))) == 1


@pytest.mark.parametrize(("cache_state", "share"), [("warm", 1), (None, 0)])
def test_the_profiler_indexes_first_unless_it_leaves_the_cache_alone(cache_state, share):
    narrowed = NarrowedLoader.around(loaders.Loader(TRAIN, 8, transforms=AUGMENT), cache_state)
    samples = narrowed.reader.base_indices(np.arange(len(narrowed.reader)))
    assert share_indexed(narrowed.loader._kept_indexes, samples) == share
