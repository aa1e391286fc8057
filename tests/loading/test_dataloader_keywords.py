"""shuffle, batch_sampler and collate_fn. The reference is torch's DataLoader."""

import inspect
import pickle

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    default_collate,
)
from torchvision.transforms import v2

import loaders
import workbench as wb
from loaders import Loader, LoaderError, LoaderWarning, fields
from loaders import transforms as T
from tests.loading.damage import damaged_folder
from tests.loading.test_head_start import epoch_and_early_batches, settle
from tests.support import AUGMENT, VAL, photo, write

INDICES = {"fields": ["sample_index"]}
TYPES = {"image": fields.Image(), "label": fields.Int(), "caption": fields.Text()}
SAMPLES = [(np.asarray(photo(8 + n, 20))[:8], n % 3, "a cat " * (n + 1)) for n in range(10)]


def indices_of(loader):
    return [indices.tolist() for *_, indices in loader]


def tokenise(caption):
    return torch.tensor([len(word) for word in caption.split()])


@pytest.fixture(scope="module")
def captioned(tmp_path_factory):
    return write(SAMPLES, tmp_path_factory.mktemp("data") / "a", fields=TYPES, write_mode="raw")


def test_shuffle_is_the_random_order(records):
    shuffled = indices_of(Loader(records, 16, order="random", **INDICES))
    assert indices_of(Loader(records, 16, True, **INDICES)) == shuffled
    assert indices_of(Loader(records, 160, shuffle=False, **INDICES)) == [list(range(160))]


@pytest.mark.parametrize(
    "make",
    [
        lambda: BatchSampler(RandomSampler(range(160)), 48, drop_last=False),
        lambda: BatchSampler(RandomSampler(range(160), replacement=True), 48, drop_last=True),
        lambda: [[5], np.array([3, 3, 159]), torch.arange(40)],
    ],
)
def test_a_batch_sampler_gives_a_dataloaders_batches(records, make):
    def two_epochs(loader):
        epochs = []
        for seed in range(2):
            torch.manual_seed(seed)
            if isinstance(loader, Loader):
                torch.empty((), dtype=torch.int64).random_()  # As a DataLoader does.
            epochs.append(indices_of(loader))
        return len(loader), epochs

    ours = Loader(
        records, batch_sampler=make(), transforms=AUGMENT, fields=["image", "sample_index"]
    )
    theirs = DataLoader([(n,) for n in range(160)], batch_sampler=make())
    assert two_epochs(ours) == two_epochs(theirs)
    assert ours.batch_size is None


def test_a_batch_sampler_follows_the_epoch_resumes_and_has_a_head_start(records):
    def make():
        batches = BatchSampler(DistributedSampler(range(160), 2, 1), 12, drop_last=False)
        names = ["image", "sample_index"]
        return Loader(records, batch_sampler=batches, transforms=[T.RandomCrop(4)], fields=names)

    first, second = make(), make()
    epoch_0, _ = epoch_and_early_batches(first)
    settle()
    epoch_1, early_batches = epoch_and_early_batches(first)
    assert early_batches == 3
    assert epoch_0[0][1] != epoch_1[0][1]
    first.set_epoch(1)
    next(batches := iter(first)), next(batches)
    second.load_state_dict(first.state_dict())
    assert epoch_and_early_batches(pickle.loads(pickle.dumps(second)))[0] == epoch_1[2:]
    with pytest.raises(LoaderError, match="order='batch_sampler'"):
        Loader(records, 12).load_state_dict(first.state_dict())


def test_resuming_warns_of_a_batch_sampler_that_draws_from_torchs_generator(records):
    loader = Loader(records, batch_sampler=BatchSampler(RandomSampler(range(160)), 8, False))
    with pytest.warns(LoaderWarning, match="RandomSampler"):
        loader.load_state_dict(loader.state_dict())


def pad_captions(samples):
    images, labels, captions = zip(*samples, strict=True)
    tokens = pad_sequence(list(map(tokenise, captions)), batch_first=True)
    return {"pixels": torch.stack(images).view(len(images), -1), "tokens": tokens, "y": labels}


def mix(samples):
    torch.manual_seed(0)
    images, labels, _ = default_collate(samples)
    return v2.MixUp(num_classes=3)(images.float(), labels)


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize(
    "collate_fn",
    [pad_captions, mix, lambda b: tuple(zip(*b, strict=True))[:2], lambda _: None],
)
def test_collate_fn_gets_what_a_dataloader_gives_it(captioned, collate_fn, num_workers):
    dataset = [(v2.functional.to_image(x.copy()).data.contiguous(), *rest) for x, *rest in SAMPLES]
    ours = list(Loader(captioned, 4, collate_fn=collate_fn, num_workers=num_workers))
    torch.testing.assert_close(ours, list(DataLoader(dataset, 4, collate_fn=collate_fn)))


def test_collate_fn_gets_views_mixed_labels_and_what_a_fields_function_gave(captioned):
    views = {"image": [T.Views([[T.CenterCrop(2)], [T.CenterCrop(4)]])], "caption": tokenise}
    (small, large), label, tokens = next(
        iter(Loader(captioned, 4, transforms=views, collate_fn=list))
    )[1]
    assert (small.shape, large.shape, label) == ((3, 2, 2), (3, 4, 4), 1)
    assert tokens.tolist() == [1, 3, 1, 3]
    mixed = {"transforms": [T.MixUp(num_classes=3)], "fields": ["image", "label"]}
    collated = list(map(tuple, Loader(captioned, 4, collate_fn=default_collate, **mixed)))
    torch.testing.assert_close(collated, list(Loader(captioned, 4, **mixed)))


def test_collate_fn_never_sees_a_bad_sample_and_its_own_error_is_not_skipped(tmp_path):
    options = {"transforms": AUGMENT, "on_error": "skip"}
    folder = damaged_folder(tmp_path / "a", [0, 9])
    with pytest.warns(LoaderWarning):
        assert list(Loader(folder, 8, collate_fn=len, **options)) == [7, 7, 8, 8, 8]
    with pytest.raises(LoaderError, match="collate_fn raised StopIteration"):
        list(Loader(VAL, 8, collate_fn=lambda _: next(iter(())), **options))


def test_they_override_a_config(records, tmp_path):
    (config := tmp_path / "c.toml").write_text('[load]\nbatch_size = 80\norder = "random"\n')
    loader = Loader.from_config(config, records, shuffle=False, **INDICES)
    assert indices_of(loader)[0] == list(range(80))
    loader = Loader.from_config(config, records, batch_sampler=[[4, 2]], collate_fn=list, **INDICES)
    assert list(loader) == [[(4,), (2,)]]
    with pytest.raises(LoaderError, match="batches_ahead"):
        Loader.from_config(config, records, prefetch_factor=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pin_memory": True}, "device='cuda'"),
        ({"prefetch_factor": 4}, "batches_ahead"),
        ({"persistent_workers": True}, "Remove it"),
        ({"worker_init_fn": print}, "rng"),
        ({"generator": torch.Generator()}, "seed"),
        ({"timeout": 60}, "Remove it"),
        ({"shufle": True}, "Did you mean 'shuffle'"),
        ({"shuffle": "yes"}, "shuffle must be True or False"),
        ({"shuffle": False, "order": "random"}, "contradicts"),
        ({"shuffle": True, "sampler": [0]}, "A sampler decides the order"),
        ({"batch_sampler": [[0]], "batch_size": 2}, "takes no batch_size"),
        ({"batch_sampler": [[0]], "shuffle": True}, "takes no order or shuffle"),
        ({"batch_sampler": [[0]], "distributed": True}, "its own sharing"),
        ({"batch_sampler": iter([[0]])}, "must have a length"),
        ({"batch_sampler": [0, 1]}, "flat list"),
        ({"batch_sampler": [[0], []]}, "no samples"),
        ({"batch_sampler": [[160]]}, "include 160"),
        ({"collate_fn": "pad"}, "must be a function"),
    ],
)
def test_what_cannot_work_says_what_to_do(records, options, message):
    with pytest.raises(LoaderError, match=message):
        iter(Loader(records, **options))


def test_every_keyword_of_a_dataloader_is_taken_at_its_default(records):
    _, *parameters = inspect.signature(DataLoader).parameters.values()
    assert len(Loader(records, **{one.name: one.default for one in parameters})) == 160


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*It is left out")
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4, "on_error": "skip", "transforms": AUGMENT},
        {"batch_size": 4, "on_error": "skip", "buckets": [(32, 32), (24, 40)], "drop_last": True},
        {"batch_size": 4, "on_error": "skip", "ragged": True, "transforms": [T.Resize(30)]},
        {
            "batch_sampler": BatchSampler(RandomSampler(range(40)), 3, True),
            "on_error": "skip",
            "collate_fn": lambda samples: {"samples": samples},
            "transforms": {"label": lambda label: label + 1},
        },
    ],
)
def test_a_loader_with_these_keywords_can_be_profiled(tmp_path, options):
    loader = loaders.Loader(damaged_folder(tmp_path / "a", [0]), num_workers=1, **options)
    seen = []
    assert wb.profile(loader, step=seen.append, seconds=0.05).images_per_s > 0
    assert {type(batch) for batch in seen} == {type(next(iter(loader)))}


class Estimating:
    """A sampler whose length is a guess."""

    def __init__(self, items, length):
        self.items, self.length = items, length

    def __iter__(self):
        return iter(self.items)

    def __len__(self):
        return self.length

    def set_epoch(self, epoch):
        pass


@pytest.mark.parametrize("length", [3, 7])
@pytest.mark.parametrize("keyword", ["sampler", "batch_sampler"])
def test_a_sampler_whose_length_is_a_guess_resumes_exactly(records, keyword, length):
    batches = [[n] for n in range(5)]

    def make():
        if keyword == "sampler":
            return Loader(records, 1, sampler=Estimating(range(5), length), **INDICES)
        return Loader(records, batch_sampler=Estimating(batches, length), **INDICES)

    first = make()
    for taken, state in enumerate([first.state_dict() for _ in first], 1):
        second, third = make(), make()
        second.load_state_dict(state)
        third.load_state_dict(second.state_dict())
        assert indices_of(second) == indices_of(third) == (batches[taken:] or batches)


def test_a_state_of_a_batch_sampler_with_another_batch_size_is_refused(records):
    fours, fives = (
        Loader(records, batch_sampler=BatchSampler(range(12), n, False)) for n in (4, 5)
    )
    with pytest.raises(LoaderError, match="batch_size=4"):
        fives.load_state_dict(fours.state_dict())


def test_resuming_warns_of_a_batch_sampler_that_may_shuffle_its_list(records):
    class Shuffling(BatchSampler):
        def __iter__(self):
            return iter(torch.randperm(12).view(3, 4).tolist())

    loader = Loader(records, batch_sampler=Shuffling(range(12), 4, False))
    with pytest.warns(LoaderWarning, match="Shuffling"):
        loader.load_state_dict(loader.state_dict())
    assert len(loader.sampler) == 12
