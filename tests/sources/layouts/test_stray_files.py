"""Ordinary folders open as they are, whatever lies about in them."""

import warnings

import pytest

from loaders import Dataset, LoaderWarning
from tests.sources.layouts.common import items, photo, put, tar_bytes

CLASSES = {"cat/1.jpg": photo(101), "dog/2.jpg": photo(102)}
LABELLED = [(101, 0), (102, 1)]


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


@pytest.mark.parametrize(
    "stray",
    [
        {"hparams.yaml": "class_names: !!python/object:a.B {}\n---\nnames: ["},
        {"2024_stats.json": "{}"},
        {"labels.csv": "file,kind\ncat/1.jpg,b\ndog/2.jpg,a\n"},
        {"cat/1.json": "{}", "dog/2.json": "{}"},
    ],
)
def test_a_stray_file_changes_no_class(tmp_path, stray):
    assert items(Dataset(put(tmp_path, CLASSES | stray))) == LABELLED


def test_metadata_beside_classes_is_only_offered(tmp_path):
    put(tmp_path, CLASSES | {"metadata.csv": "file_name,label\ndog/2.jpg,cat\n"})
    assert items(Dataset(tmp_path, classes=["cat", "dog"], extra=[])) == LABELLED


@pytest.mark.parametrize("name", ["stats.csv", "metadata.jsonl"])
def test_a_table_that_cannot_be_read_gets_a_notice(tmp_path, name):
    put(tmp_path, {"1.jpg": photo(1), name: "version https://git-lfs.github.com/spec/v1\n"})
    with pytest.warns(LoaderWarning, match="is a Git LFS pointer"):
        assert len(Dataset(tmp_path)) == 1


@pytest.mark.parametrize("name", ["x_label.jpg", "x_mask.jpg", "x.seg.jpg", "x-annecy.jpg"])
def test_a_photograph_that_is_named_like_a_mask_is_a_sample(tmp_path, name):
    assert len(Dataset(put(tmp_path, {"x.jpg": photo(101), name: photo(102)}))) == 2


def test_classes_may_be_called_image_and_mask(tmp_path):
    put(tmp_path, {"image/1.jpg": photo(101), "mask/1.jpg": photo(102)})
    with pytest.warns(LoaderWarning, match="are taken as classes"):
        assert items(Dataset(tmp_path)) == LABELLED


@pytest.mark.parametrize(
    ("val", "wanted"),
    [
        ({"val/3.jpg": photo(3), "folds.csv": "file,fold\n3.jpg,1\n"}, [(3,)]),
        ({"val/dog/3.jpg": photo(3), "val/val.csv": "file,width\n3.jpg,0\n"}, [(3, 1)]),
        ({"val/dog/3.jpg": photo(3), "val.txt": "3.jpg\n"}, [(3, 1)]),
        ({"val/dog/pup/3.jpg": photo(3), "val/dog/old/4.jpg": photo(4)}, [(4, 1), (3, 1)]),
    ],
)
def test_only_what_is_surely_labels_becomes_the_labels_of_a_split(tmp_path, val, wanted):
    put(tmp_path, under("train", CLASSES) | val)
    with warnings.catch_warnings(action="ignore"):
        assert items(Dataset(tmp_path, split="val")) == wanted


def test_a_flat_split_opens_without_its_training_split(tmp_path):
    put(tmp_path, {"train/train.zip": b"", "val/3.jpg": photo(3)})
    assert items(Dataset(tmp_path, split="val")) == [(3,)]


def test_a_tar_that_lies_in_a_tar_of_classes_is_no_class(tmp_path):
    members = {"backup.tar": tar_bytes({"9.jpg": photo(9)}), "broken.tar": b"no", **CLASSES}
    assert items(Dataset(put(tmp_path, {"a.tar": tar_bytes(members)}) / "a.tar")) == LABELLED
