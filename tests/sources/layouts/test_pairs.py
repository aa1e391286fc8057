"""Images with captions, masks or further images, in folders and in shards."""

import json

import datasets
import numpy as np
import pandas as pd
import pytest
import webdataset
from PIL import Image

import loaders
from loaders import Dataset, LoaderError, LoaderWarning
from loaders import transforms as T
from tests.sources.common import column
from tests.sources.layouts.common import (
    follow_the_notice,
    items,
    mask_ids,
    packed,
    palette_mask,
    photo,
    put,
    tar_bytes,
)
from tests.support import encoded, write


@pytest.mark.parametrize("form", ["folder", "zip"])
def test_captions_beside_images(tmp_path, form):
    files = {"a.jpg": photo(1), "a.txt": "a kite\r\n", "b.v2.png": photo(2), "b.v2.txt": "\ufeffé"}
    plain, whole = follow_the_notice(packed(put(tmp_path / "in", files), form))
    assert (items(plain), items(whole)) == ([(1,), (2,)], [(1, "a kite"), (2, "é")])


def test_captions_in_class_folders_leave_the_classes(tmp_path):
    put(tmp_path, {"cat/1.jpg": photo(1), "cat/1.txt": "asleep", "dog/2.jpg": photo(2)})
    assert items(Dataset(tmp_path, extra=[])) == [(1, 0), (2, 1)]
    with pytest.warns(LoaderWarning, match="such as dog/2.jpg, have no txt"):
        assert items(Dataset(tmp_path, extra="txt")) == [(1, 0, "asleep"), (2, 1, None)]
    with pytest.raises(LoaderError, match="Did you mean 'txt'"):
        Dataset(tmp_path, extra="text")


def test_a_file_that_is_no_text_is_named_and_not_printed(tmp_path):
    put(tmp_path, {"a.jpg": photo(1), "a.txt": b"\xff" + b"secret" * 99})
    with pytest.raises(LoaderError, match=r"a\.jpg.*its txt cannot be read") as error:
        Dataset(tmp_path, extra="txt")[0]
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("key", ["seg.png", "_mask.png"])
@pytest.mark.parametrize("form", ["folder", "tar"])
def test_masks_among_the_images_are_no_samples(tmp_path, form, key):
    ending = key if key[0] == "_" else f".{key}"
    for n in (1, 2):
        put(tmp_path / "in", {f"{n}.jpg": photo(n), f"{n}{ending}": palette_mask(n)})
    plain, whole = follow_the_notice(packed(tmp_path / "in", form))
    assert items(plain) == [(1,), (2,)]
    assert items(whole) == [(n, mask_ids(n).tolist()) for n in (1, 2)]


def test_a_key_that_names_a_mask_is_no_sample_whatever_its_pixels(tmp_path):
    colourful = encoded(
        Image.frombytes("RGB", (40, 24), np.random.default_rng(0).bytes(2880)), "PNG"
    )
    for n in (1, 2):
        put(tmp_path / "in", {f"{n}.jpg": photo(n), f"{n}.seg.png": colourful})
    with pytest.warns(LoaderWarning, match="seg.png"):
        assert items(Dataset(packed(tmp_path / "in", "tar"))) == [(1,), (2,)]


def test_augmented_copies_stay_samples(tmp_path):
    put(tmp_path, {name: photo(1) for name in ("a.jpg", "a_flip.jpg", "a.rot90.jpg", "a_2.jpg")})
    assert len(Dataset(tmp_path)) == 4


def test_a_png_of_each_jpegs_name_may_be_its_mask(tmp_path):
    plain, whole = follow_the_notice(put(tmp_path, {"a.jpg": photo(7), "a.png": palette_mask(3)}))
    assert (len(plain), items(whole)) == (2, [(7, mask_ids(3).tolist())])


@pytest.fixture(params=["tar", "tar.gz"])
def shard(tmp_path, request):
    """A shard that the library wrote."""
    path = tmp_path / f"a.{request.param}"
    with webdataset.TarWriter(str(path)) as writer:
        for n in range(1, 41):
            images = {"left.jpg": photo(n), "right.jpg": photo(100 + n), "seg.png": palette_mask(n)}
            writer.write({"__key__": f"{n:03}", "cls": n % 2, **images})
    return path


def test_a_shard_with_several_images_and_a_mask(shard, tmp_path):
    with pytest.raises(LoaderError, match=r"image='left.jpg', extra='right.jpg'"):
        Dataset(shard)
    data = Dataset(shard, image="left.jpg", extra="right.jpg", mask="seg.png")
    records = write(data, tmp_path / "a.records", write_mode="raw")
    for source in (data, Dataset(records)):
        for n, (left, label, mask, right) in enumerate(source, 1):
            assert (left.max(), label, right.max()) == (n, n % 2, 100 + n)
            assert np.array_equal(mask, mask_ids(n))
    if shard.suffix == ".tar":
        recipe = [T.RandomCrop(16), T.RandomHorizontalFlip()]
        options = {"transforms": {"image": recipe, "right.jpg": recipe}, "order": "random"}
        [direct], [stored] = (loaders.Loader(s, 40, seed=1, **options) for s in (data, records))
        assert all(np.array_equal(*pair) for pair in zip(direct, stored, strict=True))


def test_members_that_lie_apart_are_one_sample(tmp_path):
    order = ["a.jpg", "a.txt", "b.jpg", "c.jpg", "b.txt", "c.txt"]
    members = {name: photo(ord(name[0])) if "jpg" in name else name[0] for name in order}
    path = put(tmp_path, {"a.tar": tar_bytes(members)}) / "a.tar"
    assert items(Dataset(path, label=False, extra="txt")) == [(97, "a"), (98, "b"), (99, "c")]


@pytest.mark.parametrize("names", [["03.11", "03.12", "04.11"], ["a", "a.1", "b.jpg.rf.9f"]])
def test_names_with_dots_lose_no_sample(tmp_path, names):
    members = {}
    for n, name in enumerate(names):
        members |= {f"{name}.png": photo(n), f"{name}.cls": str(n)}
    path = put(tmp_path, {"a.tar": tar_bytes(members)}) / "a.tar"
    assert items(Dataset(path)) == [(0, 0), (1, 1), (2, 2)]


def test_names_may_recur_in_a_shard_and_between_shards(tmp_path):
    twice = [("a.jpg", photo(1)), ("a.cls", "0"), ("a.jpg", photo(2)), ("a.cls", "1")]
    assert items(Dataset(put(tmp_path, {"a.tar": tar_bytes(twice)}))) == [(1, 0), (2, 1)]
    shards = {f"{n}.tar": tar_bytes({"0.jpg": photo(n), "1.jpg": photo(n + 5)}) for n in (1, 2)}
    with pytest.warns(LoaderWarning, match="recur in several files"):
        assert items(Dataset(put(tmp_path / "plain", shards))) == [(1,), (2,), (6,), (7,)]


def test_a_shard_of_images_alone_among_shards_with_captions(tmp_path):
    put(tmp_path, {"0.tar": tar_bytes({"a.jpg": photo(1), "a.txt": "a kite"})})
    put(tmp_path, {"1.tar": tar_bytes({"b.jpg": photo(2)})})
    with pytest.warns(LoaderWarning, match="have no txt"):
        assert items(Dataset(tmp_path, label=False, extra="txt")) == [(1, "a kite"), (2, None)]


@pytest.mark.parametrize("output_format", ["webdataset", "files"])
def test_img2dataset(tmp_path, output_format):
    for n in (0, 1):
        key = f"{n:05}0000"
        members = {f"{key}.jpg": photo(n), f"{key}.json": '{"width": 9}', f"{key}.txt": f"no. {n}"}
        if output_format == "files":
            put(tmp_path / f"{n:05}", members)
        else:
            put(tmp_path, {f"{n:05}.tar": tar_bytes(members)})
        put(tmp_path, {f"{n:05}_stats.json": "{}"})
        pd.DataFrame({"key": [key]}).to_parquet(tmp_path / f"{n:05}.parquet")
    data = Dataset(tmp_path, label=False, extra=["txt", "json:width"])
    assert items(data) == [(0, "no. 0", 9), (1, "no. 1", 9)]
    with pytest.warns(LoaderWarning, match="'txt'"):
        assert list(Dataset(tmp_path).fields) == ["image"]


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_a_hugging_face_image_folder(tmp_path, ending):
    frame = pd.DataFrame({"file_name": ["b.jpg", "a.jpg"], "text": ['a "boat", moored', "fog"]})
    root = put(tmp_path / "in" / "train", {"a.jpg": photo(1), "b.jpg": photo(2)})
    options = {"orient": "records", "lines": True} if ending == "jsonl" else {}
    getattr(frame, f"to_{ending[:4] if options else ending}")(
        root / f"metadata.{ending}", index=False, **options
    )
    theirs = datasets.load_dataset("imagefolder", data_dir=root.parent, cache_dir=tmp_path / "c")
    plain, whole = follow_the_notice(root.parent)
    assert items(plain) == [(1,), (2,)]
    assert items(whole) == items((row["image"], row["text"]) for row in theirs["train"])


def test_metadata_beside_one_folder_of_images_gives_the_labels(tmp_path):
    rows = [{"file_name": f"images/{n}.jpg", "label": "ab"[n], "tags": [n]} for n in (1, 0)]
    put(tmp_path, {f"images/{n}.jpg": photo(n) for n in (0, 1)})
    put(tmp_path, {"metadata.jsonl": "\n".join(map(json.dumps, rows))})
    plain, whole = follow_the_notice(tmp_path)
    assert (items(plain), items(whole)) == ([(1, 1), (0, 0)], [(1, 1, [1]), (0, 0, [0])])


def test_one_metadata_file_above_the_splits(tmp_path):
    put(tmp_path, {"train/a.jpg": photo(1), "train/b.jpg": photo(2), "test/a.jpg": photo(3)})
    put(tmp_path, {"metadata.csv": "file_name,label\ntrain/a.jpg,x\ntest/a.jpg,y\ntrain/b.jpg,y\n"})
    assert items(follow_the_notice(tmp_path, split="train")[1]) == [(1, 0), (2, 1)]
    assert items(follow_the_notice(tmp_path, split="test")[1]) == [(3, 1)]


def test_what_save_to_disk_wrote(tmp_path):
    features = datasets.Features(
        image=datasets.Image(), label=datasets.ClassLabel(names=["y", "x"])
    )
    columns = {"image": [{"bytes": photo(n), "path": None} for n in (1, 2)], "label": [1, 0]}
    train = datasets.Dataset.from_dict(columns, features)
    datasets.DatasetDict(train=train, holdout=train.select([1])).save_to_disk(tmp_path)
    assert items(Dataset(tmp_path, split="holdout")) == [(2, 0)]
    assert (column(tmp_path / "train"), Dataset(tmp_path / "train").classes) == ([1, 0], ["y", "x"])
