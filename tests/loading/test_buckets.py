"""Aspect-ratio buckets."""

import collections
import json
import math
import pickle

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import loaders
from loaders import Loader, LoaderError, LoaderWarning, fields
from loaders import transforms as T
from tests.loading.damage import damaged_folder
from tests.loading.test_head_start import contents, epoch_and_early_batches, settle
from tests.support import TRAIN, VAL, encoded, photo, psnr_db, run_ranks, write

BUCKETS = [(32, 32), (28, 40), (40, 28), (24, 48), (48, 24)]
JOB = {"buckets": BUCKETS, "fields": ["image", "sample_index"]}


def nearest(height, width):
    return min(BUCKETS, key=lambda size: abs(math.log(size[0] / size[1] * width / height)))


def indices_of(batches):
    return [indices.tolist() for _, indices in batches]


@pytest.fixture
def as_rank(monkeypatch):
    return lambda *place: monkeypatch.setattr(
        "loaders.loading.order.ranks.rank_and_world", lambda: place
    )


@pytest.mark.parametrize("order", ["sequential", "random"])
@pytest.mark.parametrize("write_mode", [None, "jpg", "raw"])
def test_each_image_comes_once_fitted_to_the_nearest_bucket(tmp_path, order, write_mode):
    data = write(VAL, tmp_path / "a", write_mode=write_mode) if write_mode else VAL
    dataset, loader = loaders.Dataset(data), Loader(data, 4, order=order, **JOB)
    batches = list(loader)
    assert sorted(np.concatenate(indices_of(batches))) == list(range(40))
    counts = collections.Counter(nearest(*image.shape[:2]) for image, _ in dataset)
    assert len(loader) == len(batches) == sum(math.ceil(count / 4) for count in counts.values())
    assert len(counts) > 2
    for images, indices in batches:
        for image, index in zip(images, indices, strict=True):
            original = dataset[index][0]
            size = nearest(*original.shape[:2])
            wanted = ImageOps.fit(Image.fromarray(original), size[::-1], Image.Resampling.BILINEAR)
            assert image.shape[1:] == size
            assert psnr_db(image.permute(1, 2, 0), wanted) > 30


def test_the_size_is_that_after_turning_wherever_the_header_lies(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    wide = photo(30, 60)
    files = {
        "a.jpg": encoded(wide, exif=exif),
        "b.png": encoded(wide, "PNG", exif=exif),
        "c.webp": encoded(wide, "WEBP"),
        "d.jpg": encoded(wide, icc_profile=bytes(200_000)),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    shapes = {tuple(i.tolist()): x.shape[2:] for x, i in Loader(tmp_path, 4, **JOB)}
    assert shapes == {(0, 1): (48, 24), (2, 3): (24, 48)}


def test_masks_and_boxes_follow_and_the_transforms_come_after(tmp_path):
    samples = []
    for height, width in [(48, 100), (64, 64), (100, 48), (70, 64)]:
        mask = np.zeros((height, width), np.uint8)
        mask[16:32, 8:40] = 1
        samples.append((np.repeat(255 * mask[..., None], 3, 2), mask, [[8, 16, 40, 32]]))
    types = {"image": fields.Image(), "mask": fields.Mask(), "boxes": fields.Boxes()}
    path = write(samples, tmp_path / "a", fields=types, write_mode="raw")
    steps = [T.RandomHorizontalFlip(1), T.Normalize(0.5, 0.5)]
    loader = Loader(path, 2, buckets=BUCKETS, transforms=steps)
    assert "the bucket's crop and resize, RandomHorizontalFlip" in loader.explain()
    for batch in loader:
        for image, mask, [box] in zip(*batch, strict=True):
            assert ((image[0] > 0) == mask.bool()).float().mean() > 0.97
            rows, columns = mask.nonzero().T
            found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert (torch.tensor(found) - box).abs().max() <= 1
            assert box[2] > mask.shape[1] / 2


def test_the_order_follows_the_seed_and_the_epoch(records):
    loader = Loader(records, 8, True, **JOB)
    first, _ = epoch_and_early_batches(loader)
    twin = pickle.loads(pickle.dumps(loader))
    settle()
    second, early_batches = epoch_and_early_batches(loader)
    assert early_batches == 3
    assert second == contents(twin) != first
    assert contents(Loader(records, 8, True, num_workers=0, **JOB)) == first
    assert contents(Loader(records, 8, True, seed=1, **JOB)) != first


def test_drop_last_gives_full_batches_and_warns_of_a_bucket_that_has_none(records):
    with pytest.warns(LoaderWarning, match="samples are never loaded"):
        loader = Loader(records, 24, True, drop_last=True, **JOB)
    assert [len(images) for images, _ in loader] == [24] * len(loader) != []


@pytest.mark.parametrize("world", [2, 3, 5, 7])
@pytest.mark.parametrize("order", ["sequential", "random"])
def test_ranks_take_the_same_steps_and_every_sample_once(records, as_rank, world, order):
    seen = []
    for rank in range(world):
        as_rank(rank, world)
        loader = Loader(records, 8, order=order, distributed=True, **JOB)
        seen.append(indices_of(loader))
        assert len(seen[0]) == len(seen[rank]) == len(loader)
    assert sorted(n for batches in seen for batch in batches for n in batch) == list(range(160))


def test_resuming_is_exact_and_works_with_other_ranks(records, as_rank):
    first, second = (Loader(records, 8, True, **JOB) for _ in range(2))
    batches = iter(first)
    used = [n for _ in range(5) for n in next(batches)[1].tolist()]
    second.load_state_dict(state := json.loads(json.dumps(first.state_dict())))
    assert contents([*batches, *first]) == contents([*second, *second])
    for other in ({"batch_size": 4}, {"buckets": BUCKETS[:3]}, {"buckets": None}):
        with pytest.raises(LoaderError, match="The state was saved with"):
            Loader(records, **JOB | {"batch_size": 8, "shuffle": True} | other).load_state_dict(
                state
            )
    for rank in range(3):
        as_rank(rank, 3)
        (shared := Loader(records, 8, True, distributed=True, **JOB)).load_state_dict(state)
        used += np.concatenate(indices_of(shared)).tolist()
    assert sorted(used) == list(range(160))


TRAINING = """
import json, sys
import torch, loaders
import torch.distributed as dist

loader = loaders.Loader(
    sys.argv[1], 4, True, buckets=[(16, 16), (12, 20), (20, 12)], fields=["image", "sample_index"],
    distributed=True, on_error="skip", max_skipped_share=0.5,
)
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Conv2d(3, 1, 3))
seen = []
for epoch in range(2):
    loader.set_epoch(epoch)
    for images, indices in loader:
        model(images.float()).mean().backward()
        seen += indices.tolist()
with open(f"{dist.get_rank()}.json", "w") as file:
    json.dump(seen, file)
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_training_under_torchrun_with_bad_samples(tmp_path):
    ranks = run_ranks(TRAINING, damaged_folder(tmp_path / "a", [0, 1, 2]), tmp_path, 2)
    assert set(ranks[0] + ranks[1]) == set(range(3, 40))


@pytest.mark.filterwarnings("error")
def test_a_config_holds_them(tmp_path):
    (config := tmp_path / "c.toml").write_text("[load]\nbuckets = [[8, 16], [16, 8]]\n")
    loader = Loader.from_config(config, VAL, split="val", batch_size=40)
    assert {images.shape[2:] for images, _ in loader} == {(8, 16), (16, 8)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"buckets": [512, 640]}, "pairs of height and width"),
        ({"buckets": []}, "pairs of height and width"),
        ({"buckets": [(0, 5)]}, "A side in buckets"),
        ({"buckets": [(8, 8), (16, 16)]}, "same aspect ratio"),
        ({"transforms": [T.CenterCrop(32)]}, r"\(28, 40\) .* Take their resizes and crops out"),
        ({"order": "quasi_random"}, "sequential or the random order"),
        ({"weights": [1] * 160}, "repeat it in indices"),
        ({"fields": ["label"]}, "need an image"),
        ({"batch_size": 150, "drop_last": True}, "no batch"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(LoaderError, match=message):
        Loader(TRAIN, **JOB | options)


@pytest.mark.filterwarnings("ignore:.*It is left out")
def test_no_sample_is_lost_if_a_repair_changes_the_buckets(tmp_path):
    shapes = [nearest(*image.shape[:2]) for image, _ in loaders.Dataset(VAL)]
    oblong = next(n for n, (height, width) in enumerate(shapes) if height != width)
    before = Loader(damaged_folder(tmp_path / "a", [oblong]), 4, True, on_error="skip", **JOB)
    states = [before.state_dict() for _ in before]
    repaired = Loader(VAL, 4, True, **JOB)
    with pytest.warns(LoaderWarning, match="starts again from the beginning"):
        repaired.load_state_dict(states[2])
    assert sorted(np.concatenate(indices_of(repaired))) == list(range(40))
    epoch_1 = indices_of(repaired)
    repaired.load_state_dict(before.state_dict())
    assert indices_of(repaired) == epoch_1
    with pytest.raises(LoaderError, match="images=40"):
        Loader(TRAIN, 4, True, **JOB).load_state_dict(states[2])
