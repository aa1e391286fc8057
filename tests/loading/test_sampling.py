"""Subsets, weights, samplers, ranks and resuming."""

import itertools
import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch.utils.data import DistributedSampler, RandomSampler

import workbench as wb
from loaders import Loader, LoaderError, LoaderWarning
from loaders import transforms as T
from loaders.loading.order.rank_batches import RankBatches
from tests.support import AUGMENT, run_ranks

JOB = {
    "batch_size": 24,
    "order": "random",
    "transforms": AUGMENT,
    "fields": ["image", "sample_index"],
}


def indices_of(records, **options):
    loader = Loader(records, 64, fields=["sample_index"], **options)
    return [torch.cat([batch for (batch,) in loader]).tolist() for _ in range(2)]


def same(left, right):
    return len(left) == len(right) and all(
        all(map(torch.equal, a, b)) for a, b in zip(left, right, strict=True)
    )


def test_a_subset_keeps_its_order_or_is_shuffled(records):
    fold = list(range(159, 0, -3))
    assert indices_of(records, indices=torch.tensor(fold))[0] == fold
    first, second = indices_of(records, indices=fold, order="random")
    assert first != second
    assert sorted(first) == sorted(second) == sorted(fold)


def test_a_sample_has_the_same_crop_in_any_subset_and_another_when_it_repeats(records):
    options = JOB | {"order": "sequential"}
    (everything, _), (chosen, _) = (
        next(iter(Loader(records, indices=i, **options))) for i in (None, [7, 3, 7])
    )
    assert torch.equal(chosen[:2], everything[[7, 3]])
    assert not torch.equal(chosen[0], chosen[2])


def test_weights_set_the_odds(records):
    weights = np.tile([0, 1, 3, 4], 2000)
    first, second = indices_of(records, indices=np.tile([5, 6, 7, 8], 2000), weights=weights)
    assert first != second
    assert 5 not in first
    assert stats.chisquare(np.bincount(first)[6:], [1000, 3000, 4000]).pvalue > 0.001


def test_a_torch_sampler_decides_each_epoch(records):
    sampler, wanted = DistributedSampler(range(160), 3, 1), []
    for epoch in range(2):
        sampler.set_epoch(epoch)
        wanted.append(list(sampler))
    assert indices_of(records, sampler=sampler) == wanted


def test_a_profile_uses_the_loaders_own_samples(records):
    seen = set()
    loader = Loader(
        records, indices=range(40, 90), **JOB | {"fields": ["image", "source_position"]}
    )
    wb.profile(loader, step=lambda _, positions: seen.update(positions.tolist()), seconds=0.1)
    assert seen == set(range(40, 90))


@settings(max_examples=500)
@given(st.integers(1, 90), st.integers(1, 7), st.integers(1, 6), st.booleans(), st.booleans())
def test_ranks_share_an_epoch_and_any_step_can_be_resumed(
    length, batch_size, world, drop_last, may_repeat
):
    def shares(start):
        ranks = [
            RankBatches(length, start, batch_size, drop_last, r, world, may_repeat)
            for r in range(world)
        ]
        return ranks[0], [
            [steps.positions(n).tolist() for n in range(len(steps))] for steps in ranks
        ]

    steps, ranks = shares(0)
    places = sorted(place for batches in ranks for batch in batches for place in batch)
    can_be_exact = drop_last or (length >= world and (batch_size > 1 or length % world == 0))
    assert all(1 <= len(batch) <= batch_size for batches in ranks for batch in batches)
    if can_be_exact or may_repeat:
        assert len(set(map(len, ranks))) == 1
    wanted = list(range(length - length % (batch_size * world) * drop_last))
    assert (places if can_be_exact or not may_repeat else sorted(set(places))) == wanted
    for done in range(len(steps)):
        assert shares(steps.used_before(done))[1] == [batches[done:] for batches in ranks]


@pytest.mark.parametrize("taken", [0, 1, 6, 7, 9])
@pytest.mark.parametrize("sets_epochs", [False, True])
def test_resuming_gives_the_batches_of_an_uninterrupted_run(records, taken, sets_epochs):
    def run(loader, first_epoch=0):
        for epoch in itertools.count(first_epoch):
            if sets_epochs:
                loader.set_epoch(epoch)
            yield from loader

    whole, stopped, resumed = (Loader(records, num_workers=n, **JOB) for n in (1, 2, 3))
    list(itertools.islice(run(stopped), taken))
    state = json.loads(json.dumps(stopped.state_dict()))
    resumed.load_state_dict(state)
    if taken != 7:  # The end of an epoch becomes the start of the next.
        assert resumed.state_dict() == state
    wanted = list(itertools.islice(run(whole), taken, 16))
    assert same(list(itertools.islice(run(resumed, state["epoch"]), 16 - taken)), wanted)


class Growing:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return 4 + self.epoch

    def __iter__(self):
        return iter(range(len(self)))


def test_a_sampler_whose_length_changes_is_resumed(records):
    stopped, resumed = (
        Loader(records, 2, fields=["sample_index"], sampler=Growing()) for _ in range(2)
    )
    stopped.set_epoch(2)
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    assert [indices.tolist() for (indices,) in resumed] == [[2, 3], [4, 5]]


def test_weights_whose_sum_overflows_are_refused(records):
    with pytest.raises(LoaderError, match="finite"):
        Loader(records, weights=[1e308] * 160)


def test_a_tf_dataset_does_not_begin_within_an_epoch(records):
    loader = Loader(records, **JOB)
    next(iter(loader))
    assert not loader._progress.starts_part_way
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(LoaderError, match="cannot resume within an epoch"):
        loader.tf_dataset()


def test_a_state_that_does_not_fit_is_refused_and_what_may_not_repeat_is_named(records):
    state = Loader(records, **JOB).state_dict()
    with pytest.raises(LoaderError, match="seed=0, and this loader has 1"):
        Loader(records, seed=1, **JOB).load_state_dict(state)
    with pytest.raises(LoaderError, match="state_dict"):
        Loader(records, **JOB).load_state_dict({"epoch": 1})
    loader = Loader(
        records,
        sampler=RandomSampler(range(160)),
        transforms=[*AUGMENT, np.copy, lambda x, rng: x, np.random.permutation],
    )
    with pytest.warns(LoaderWarning, match="seed: permutation, RandomSampler"):
        loader.load_state_dict(loader.state_dict())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("setting", ["indices", "weights"])
def test_resuming_with_another_selection_of_the_same_size_is_pointed_out(records, setting):
    values = np.arange(160)
    state = Loader(records, **JOB, **{setting: values}).state_dict()
    Loader(records, **JOB, **{setting: values.tolist()}).load_state_dict(state)
    for other in ({setting: values[::-1]}, {}):
        with pytest.warns(LoaderWarning, match="other indices or weights"):
            Loader(records, **JOB, **other).load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"indices": [160]}, "include 160"),
        ({"indices": [-1]}, "include -1"),
        ({"indices": [True, False]}, "whole numbers"),
        ({"indices": [[1], [1, 2]]}, "flat list"),
        ({"indices": []}, "no batch"),
        ({"weights": [1, 2]}, "160 numbers"),
        ({"weights": [-1] * 160}, "not negative"),
        ({"weights": torch.ones(160, requires_grad=True)}, "requires grad"),
        ({"sampler": iter([1])}, "a length"),
        ({"sampler": [1], "order": "random"}, "takes no order"),
    ],
)
def test_mistakes_are_named(records, options, message):
    with pytest.raises(LoaderError, match=message):
        Loader(records, **options)


RANK_SCRIPT = """
import json, sys, warnings
import torch.distributed as dist
import loaders

dist.init_process_group("gloo")
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    loaders.Loader(sys.argv[1])
steps = [loaders.transforms.RandomResizedCrop(16)]
loader = loaders.Loader(
    sys.argv[1], 53, order="random", transforms=steps, fields=["image", "sample_index"],
    distributed=True,
)
batches, states = [], []
for images, indices in loader:
    dist.barrier()  # It would hang if a rank had fewer batches.
    batches.append(list(zip(indices.tolist(), images.sum((1, 2, 3)).tolist())))
    states.append(loader.state_dict())
with open(f"{dist.get_rank()}.json", "w") as file:
    json.dump([batches, states[0], [str(w.message) for w in caught]], file)
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_under_torchrun_and_resumed_on_another_world_size(records, tmp_path):
    batches, states, warned = zip(*run_ranks(RANK_SCRIPT, records, tmp_path, 3), strict=True)
    assert [[len(batch) for batch in rank] for rank in batches] == [[52, 2], [52, 1], [52, 1]]
    assert states[0] == states[1] == states[2]
    assert any("distributed=True" in message for message in warned[0])

    def seen(loader):
        return sorted(
            [int(i), int(image.sum())] for batch in loader for image, i in zip(*batch, strict=True)
        )

    alone = Loader(records, **JOB | {"transforms": [T.RandomResizedCrop(16)]})
    assert seen(alone) == sorted(sample for rank in batches for batch in rank for sample in batch)
    alone.load_state_dict(states[0])
    assert seen(alone) == sorted(sample for rank in batches for sample in rank[1])
