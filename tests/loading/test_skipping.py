"""on_error="skip". The reference is a loader over the good samples alone."""

import errno
import gc
import os
import pickle
import threading
import warnings

import numpy as np
import pytest
import torch

import loaders
from loaders import Loader, LoaderError, LoaderWarning, fields
from loaders import transforms as T
from loaders.errors import StorageError
from loaders.loading.batches.submission import Submission
from tests.loading.damage import damage_records, damaged_folder
from tests.support import AUGMENT, VAL, encoded, photo, run_ranks, write

pytestmark = pytest.mark.filterwarnings("ignore:.*It is left out")
SKIP = {"on_error": "skip", "max_skipped_share": 0.5}
JOB = {"transforms": AUGMENT, "fields": ["image", "label", "sample_index"]}


def plain(value):
    return [plain(part) for part in value] if isinstance(value, list | tuple) else _plain(value)


def _plain(value):
    return value.tolist() if isinstance(value, torch.Tensor) else value


def assert_only_left_out(loader, sound, bad, **options):
    """Each batch must be what the sound data gives for the good samples of that batch."""
    everything = range(len(loader.dataset))
    groups = [everything[n : n + loader.batch_size] for n in everything[:: loader.batch_size]]
    good = [kept for group in groups if (kept := [n for n in group if n not in bad])]
    wanted = [next(iter(Loader(sound, len(kept), indices=kept, **options))) for kept in good]
    assert plain(list(loader)) == plain(wanted)
    assert len(loader.skipped) == len(bad)


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize(
    "last_steps",
    [
        [],
        [T.Normalize(0.5, 0.2), T.RandomErasing(1)],
        [T.MixUp()],
        [T.CutMix()],
        [T.Views([[T.CenterCrop(8)], [T.RandomCrop(16), T.Normalize(0, 1)]])],
        [lambda image: image.mean((0, 1))],
    ],
)
def test_bad_samples_are_left_out_and_nothing_else_changes(tmp_path, last_steps, num_workers):
    bad = [0, 1, 5, 15, *range(24, 32), 39]
    options = JOB | {"transforms": [T.RandomResizedCrop(24), *last_steps]}
    folder = damaged_folder(tmp_path / "a", bad)
    loader = Loader(folder, 8, num_workers=num_workers, **SKIP, **options)
    assert_only_left_out(loader, VAL, bad, **options)


def test_skipped_says_what_the_writer_says_and_there_is_one_warning(tmp_path):
    folder = damaged_folder(tmp_path / "a", [3, 9, 30])
    loader = Loader(folder, 8, on_error="skip", **JOB)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        batches = iter(loader)
        next(batches)
        assert len(loader.skipped) == 1  # Batches that are made ahead do not count yet.
        list(batches), list(loader)
    [warning] = caught
    assert (warning.category, warning.filename) == (LoaderWarning, __file__)
    assert loader.skipped[0][0] in str(warning.message)
    written = loaders.write(folder, tmp_path / "b", on_error="skip", progress=False)
    assert loader.skipped == written.skipped == pickle.loads(pickle.dumps(loader)).skipped


def test_a_sample_is_left_out_of_every_field_whichever_is_damaged(tmp_path):
    rng = np.random.default_rng(0)
    samples = [
        (
            photo(30, 40 + n),
            rng.integers(0, 9, (30, 40 + n), np.uint8),
            [[n, 1, 20, 25]],
            f"no {n}.",
        )
        for n in range(12)
    ]
    types = {"image": fields.Image(), "mask": fields.Mask(), "boxes": fields.Boxes()}
    sound = write(samples, tmp_path / "a", fields=types | {"caption": fields.Text()})
    damaged = damage_records(sound, image=[0], mask=[2, 7], boxes=[7, 8], caption=[11])
    options = {"transforms": [T.RandomResizedCrop(16), T.RandomHorizontalFlip()]}
    assert_only_left_out(Loader(damaged, 6, **SKIP, **options), sound, [0, 2, 7, 8, 11], **options)


@pytest.mark.parametrize("first", [b"", encoded(photo(90, 70), quality=95)[:1500]])
def test_a_bad_first_sample_does_not_set_the_size(tmp_path, first):
    for number, data in enumerate([first, *[encoded(photo(20, 30))] * 3]):
        (tmp_path / f"{number}.jpg").write_bytes(data)
    loader = Loader(tmp_path, 4, **SKIP)
    assert [tuple(images.shape) for (images,) in loader] == [(3, 3, 20, 30)]
    assert [name for name, _ in loader.skipped] == ["0.jpg"]


def test_images_that_differ_in_size_are_not_bad_samples(tmp_path):
    with pytest.raises(LoaderError, match="does not come out at the batch's"):
        list(Loader(damaged_folder(tmp_path / "a", [1]), 8, **SKIP))


def test_what_a_transform_cannot_take_is_a_bad_sample(tmp_path):
    def refuse_red(image):
        assert image[0, 0].tolist() != [255, 0, 0]
        return image

    red = np.full((20, 20, 3), (255, 0, 0), np.uint8)
    samples = [(photo(20, 20), 0), (photo(9, 9), 0), (red, 1), (photo(20, 20), 7)] * 2
    path = write(samples, tmp_path / "a", write_mode="raw")
    steps = [T.RandomCrop(16), refuse_red, T.OneHot(2)]
    loader = Loader(path, 8, transforms=steps, on_error="skip", max_skipped_share=1)
    assert [labels.tolist() for _, labels in loader] == [[[1, 0], [1, 0]]]
    causes = ["smaller than a crop", "refuse_red raised", "its label is 7"] * 2
    assert all(cause in why for cause, (_, why) in zip(causes, loader.skipped, strict=True))


@pytest.mark.parametrize("names", [["image", "label"], ["label"]])
def test_a_row_without_a_label_is_a_bad_sample(tmp_path, names):
    for name in "abc":
        photo(8, 8).save(tmp_path / f"{name}.jpg")
    (tmp_path / "t.csv").write_text("file,label\na.jpg,cat\nb.jpg,\nc.jpg,dog\n")
    loader = Loader(loaders.Table(tmp_path / "t.csv", tmp_path), 3, fields=names, **SKIP)
    assert [batch[-1].tolist() for batch in loader] == [[0, 1]]


def test_a_batch_with_bad_samples_is_freed_at_once(tmp_path):
    folder = damaged_folder(tmp_path / "a", [0, 9, 18])
    steps = {"image": [T.CenterCrop(8)], "label": lambda label: 1 / (label - 7)}
    loader = Loader(folder, 8, transforms=steps, head_start=False, **SKIP)
    (folder / loader._reader.name(30)).unlink()
    gc.collect()
    gc.disable()  # Reference counts alone must do it.
    try:
        assert sum(len(images) for images, _ in loader) == 31
        for thread in threading.enumerate():
            if thread.name.startswith("loaders-finish"):
                thread.join(60)
        assert not [
            o for o in gc.get_objects() if type(o) is Submission and o.plan.reader is loader._reader
        ]
    finally:
        gc.enable()


def test_too_many_bad_samples_are_an_error(tmp_path):
    allowed = Loader(damaged_folder(tmp_path / "a", range(4)), 8, on_error="skip", **JOB)
    assert [sum(len(images) for images, *_ in allowed) for _ in range(2)] == [36, 36]
    loader = Loader(damaged_folder(tmp_path / "b", range(5)), 8, on_error="skip", **JOB)
    with pytest.raises(LoaderError, match=r"5 of this epoch's 40 .* max_skipped_share=0\.1.*empty"):
        list(loader)


def test_an_outage_is_an_error_even_after_a_bad_sample(tmp_path, monkeypatch):
    loader = Loader(damaged_folder(tmp_path / "a", [0]), 8, **SKIP, **JOB)
    failing = tmp_path / "a" / loader._reader.name(2)
    failing.unlink()
    real_open = os.open

    def open_stale(path, *arguments):
        if str(path) == str(failing):
            raise OSError(errno.ESTALE, "Stale file handle")
        return real_open(path, *arguments)

    monkeypatch.setattr(os, "open", open_stale)
    with pytest.raises(StorageError, match="Stale file handle"):
        list(loader)


@pytest.mark.parametrize("stop", [1, 4, 9])
def test_resuming_is_exact(tmp_path, stop):
    folder = damaged_folder(tmp_path / "a", range(0, 36, 2))
    first, second = (Loader(folder, 2, order="random", **SKIP, **JOB) for _ in range(2))
    batches = iter(first)
    for _ in range(stop):
        next(batches)
    second.load_state_dict(first.state_dict())
    assert plain([*batches, *first]) == plain([*second, *second])


def test_a_config_sets_it_for_validation_too(tmp_path):
    (tmp_path / "c.toml").write_text('[load]\non_error = "skip"\nmax_skipped_share = 0.5\n')
    folder = damaged_folder(tmp_path / "a", range(9))
    assert len(list(Loader.from_config(tmp_path / "c.toml", folder, split="val"))) == 31


TRAINING = """
import json, sys
import torch, loaders
import torch.distributed as dist
from loaders import transforms as T

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(192, 8))

def make(**sharing):
    steps = [T.RandomResizedCrop(8), T.Normalize(0.5, 0.5)]
    names = ["image", "label", "sample_index"]
    skip = {"on_error": "skip", "max_skipped_share": 0.6}
    return loaders.Loader(sys.argv[1], 4, transforms=steps, fields=names, **skip, **sharing)

def train(batches):
    seen = []
    for images, labels, indices in batches:
        loss = torch.nn.functional.cross_entropy(model(images.flatten(1)), labels)
        loss.backward()  # It waits for the other rank.
        assert loss.isfinite()
        seen.append([indices.tolist(), images.sum().item()])
    return seen

shared, resumed = make(distributed=True), make(distributed=True)
batches = iter(shared)
facts = {"shared": train([next(batches) for _ in range(4)])}
resumed.load_state_dict(state := shared.state_dict())
facts["shared"] += train(batches)
facts["resumed"] = train(resumed)
sampler = torch.utils.data.DistributedSampler(range(40), shuffle=False)
facts["sampled"] = train(make(sampler=sampler))
with open(f"{dist.get_rank()}.json", "w") as file:
    json.dump(facts | {"state": state, "skipped": len(shared.skipped)}, file)
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_ranks_stay_in_step_even_if_a_whole_batch_is_bad(tmp_path):
    bad = [0, 2, 4, 6, 11, 32, 34, 36, 38]  # Rank 0's first and last batches, and one of rank 1's.
    ranks = run_ranks(TRAINING, damaged_folder(tmp_path / "a", bad), tmp_path, torchrun_ranks=2)
    for way in ("shared", "sampled"):
        sizes = [[len(indices) for indices, _ in rank[way]] for rank in ranks]
        assert sizes == [[1, 4, 4, 4, 1], [4, 3, 4, 4, 4]]
        seen = {index for rank in ranks for indices, _ in rank[way] for index in indices}
        assert seen == set(range(40)) - set(bad)
    assert [rank["resumed"] for rank in ranks] == [rank["shared"][4:] for rank in ranks]
    assert ranks[0]["state"] == ranks[1]["state"]
    assert [rank["skipped"] for rank in ranks] == [8, 1]


def test_a_rank_that_finds_no_stand_in_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("loaders.loading.order.ranks.rank_and_world", lambda: (0, 2))
    folder = damaged_folder(tmp_path / "a", range(40))
    with pytest.raises(LoaderError, match="so are the samples that were tried in its place"):
        list(Loader(folder, 2, distributed=True, **SKIP, **JOB))
