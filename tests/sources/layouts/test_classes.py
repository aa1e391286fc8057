"""Published datasets of classes, against torchvision's own readers where it has one."""

import gzip
import io
import json
import shutil

import numpy as np
import pytest
import scipy.io
import torchvision

import loaders
from loaders import Dataset, LoaderError, LoaderWarning
from loaders import transforms as T
from tests.sources.common import column
from tests.sources.layouts.common import (
    every_form,
    follow_the_notice,
    items,
    packed,
    photo,
    put,
    tar_bytes,
)


@every_form
def test_food_101(tmp_path, form):
    classes = ["apple_pie", "cheesecake", "cheese_plate"]  # Its own order, which is not sorted.
    files = {"meta/classes.txt": "\n".join(classes), "README.txt": "Food."}
    for split, numbers in {"train": (1, 2), "test": (3,)}.items():
        ids = {name: [f"{name}/{n}" for n in numbers] for name in classes}
        files[f"meta/{split}.json"] = json.dumps(ids)
        files[f"meta/{split}.txt"] = "".join(f"{id}\r\n" for own in ids.values() for id in own)
    for label, name in enumerate(classes):
        files |= {f"images/{name}/{n}.jpg": photo(50 * label + 10 * n) for n in (1, 2, 3)}
    data = packed(put(tmp_path / "food-101", files), form)
    with pytest.raises(LoaderError, match="holds the splits train, test"):
        Dataset(data)
    for split in ("train", "test"):
        theirs = torchvision.datasets.Food101(tmp_path, split)
        ours = Dataset(data, split=split)
        assert (items(ours), ours.classes) == (items(theirs), theirs.classes)


def test_a_list_of_names_alone_offers_their_folders_as_classes(tmp_path):
    put(tmp_path, {"images/pie/1.jpg": photo(1), "images/soup/2.jpg": photo(2)})
    table = put(tmp_path, {"train.txt": "soup/2\npie/1\n"}) / "train.txt"
    plain, whole = follow_the_notice(table, root=tmp_path / "images")
    assert (items(plain), items(whole)) == ([(2,), (1,)], [(2, 1), (1, 0)])


@every_form
def test_cub(tmp_path, form):
    paths = ["001.Gull/a.jpg", "001.Gull/b.jpg", "002.Wren/c.jpg", "002.Wren/d.jpg"]
    files = {f"images/{path}": photo(10 * n) for n, path in enumerate(paths, 1)}
    files |= {
        "images.txt": "".join(f"{n} {path}\n" for n, path in enumerate(paths, 1)),
        "classes.txt": "1 001.Gull\n2 002.Wren\n",
        "image_class_labels.txt": "1 1\n2 1\n3 2\n4 2\n",
        "train_test_split.txt": "1 0\n2 1\n3 1\n4 0\n",
        "bounding_boxes.txt": "".join(f"{n} {n}.0 2.0 10.0 5.0\n" for n in range(1, 5)),
        "parts/parts.txt": "1 back\n",
    }
    data = packed(put(tmp_path / "CUB_200_2011", files), form)
    assert items(Dataset(data, split="train")) == [(20, 0), (30, 1)]
    test = Dataset(data, split="test", extra="boxes")
    assert items(test) == [(10, 0, [[1, 2, 11, 7, 0]]), (40, 1, [[4, 2, 14, 7, 1]])]
    assert test.classes == ["001.Gull", "002.Wren"]


@pytest.fixture
def celeba(tmp_path):
    names = [f"{n:06}.jpg" for n in range(1, 7)]
    rows = ["-1  1  1", "-1 -1  1", " 1  1 -1", *["-1 -1 -1"] * 3]
    lines = "".join(f"{name} {row}\r\n" for name, row in zip(names, rows, strict=True))
    files = {f"img_align_celeba/{name}": photo(10 * n) for n, name in enumerate(names, 1)}
    files["list_attr_celeba.txt"] = f"4\r\nBald Smiling Young \r\n{lines}"
    files["list_eval_partition.txt"] = "".join(map("{} {}\n".format, names, "001122"))
    files["identity_CelebA.txt"] = "".join(f"{name} 7\n" for name in names)
    for other in ("list_bbox_celeba.txt", "list_landmarks_align_celeba.txt"):
        files[other] = f"4\na b c\n{lines}"
    return put(tmp_path / "celeba", files)


@pytest.mark.parametrize("split", ["train", "valid", "test", "all"])
def test_celeba(celeba, split, monkeypatch):
    monkeypatch.setattr(torchvision.datasets.CelebA, "_check_integrity", lambda _: True)
    theirs = torchvision.datasets.CelebA(celeba.parent, split)
    ours = Dataset(celeba, split=split)
    assert items(ours) == items((image, row.numpy()) for image, row in theirs)
    assert ours.classes == ["Bald", "Smiling", "Young"]


def test_celeba_in_its_other_forms(celeba, tmp_path):
    rows = [[0, 1, 1], [0, 0, 1], [1, 1, 0], *[[0, 0, 0]] * 3]
    assert np.array_equal(column(celeba / "list_attr_celeba.txt"), rows)
    assert np.ravel(column(celeba, split="all", label="Smiling")).tolist() == [1, 0, 1, 0, 0, 0]
    assert list(Dataset(celeba, label=False).fields) == ["image"]

    kaggle = tmp_path / "kaggle"
    shutil.copytree(celeba / "img_align_celeba", kaggle / "img_align_celeba" / "img_align_celeba")
    attributes = "image_id,Bald,Young\n000001.jpg,-1,1\n000002.jpg,1,1\n000003.jpg,1,-1\n"
    splits = "image_id,partition\n000001.jpg,0\n000002.jpg,1\n000003.jpg,1\n000004.jpg,2\n"
    attributes += "".join(f"00000{n}.jpg,-1,-1\n" for n in (4, 5, 6))
    put(kaggle, {"list_attr_celeba.csv": attributes, "list_eval_partition.csv": splits})
    for form in ("folder", "zip"):
        assert items(Dataset(packed(kaggle, form), split="val")) == [(20, [1, 1]), (30, [1, 0])]


def test_columns_that_are_no_flags_are_never_taken_as_classes(tmp_path):
    put(tmp_path, {"a.jpg": photo(1), "b.jpg": photo(2), "t.csv": "id,x,y\na,-1,0\nb,1,1\n"})
    table = tmp_path / "t.csv"
    with pytest.raises(LoaderError, match=r"they hold -1.0, 0.0, 1.0. label_type='float'"):
        Dataset(table, label=["x", "y"], label_type="multi")
    assert np.array_equal(column(table, label=["x", "y"]), [[-1, 0], [1, 1]])
    with pytest.warns(LoaderWarning, match="holds -1 and 1"):
        assert column(table, label="x") == [-1, 1]


@every_form
def test_tiny_imagenet(tmp_path, form):
    files = {"wnids.txt": "n03\nn01\nn02\n", "words.txt": "n01\tfish\n"}
    for n in (1, 2, 3):
        files[f"train/n0{n}/images/n0{n}_0.JPEG"] = photo(n)
        files[f"train/n0{n}/n0{n}_boxes.txt"] = f"n0{n}_0.JPEG\t0\t1\t9\t9\n"
    files |= {f"val/images/val_{n}.JPEG": photo(10 * n) for n in (1, 2)}
    files["val/val_annotations.txt"] = "val_1.JPEG\tn03\t0\t1\t9\t9\nval_2.JPEG\tn01\t2\t3\t9\t9\n"
    files["test/images/test_0.JPEG"] = photo(99)
    data = packed(put(tmp_path / "tiny-imagenet-200", files), form)
    assert items(Dataset(data, split="train")) == [(1, 0), (2, 1), (3, 2)]
    assert items(Dataset(data, split="val")) == [(10, 2), (20, 0)]
    assert items(Dataset(data, split="test")) == [(99,)]


WORDNET_IDS = ["n00000003", "n00000001", "n00000002"]
"""In the order of the development kit, which is not that of the training folders."""


def validation_images():
    return {f"ILSVRC2012_val_{n:08}.JPEG": photo(10 * n) for n in (3, 1, 2)}


def development_kit():
    names = ["ILSVRC2012_ID", "WNID", "words", "gloss", "num_children"]
    rows = [(n, id, "thing", "a thing", 0) for n, id in enumerate(WORDNET_IDS, 1)]
    synsets = np.array([*rows, (4, "n00000000", "all", "all", 3)], [(n, object) for n in names])
    scipy.io.savemat(meta := io.BytesIO(), {"synsets": synsets})
    return {
        "ILSVRC2012_devkit_t12/data/meta.mat": meta.getvalue(),
        "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": "1\n3\n2\n",
    }


@pytest.fixture
def download(tmp_path):
    classes = {
        f"{id}.tar": tar_bytes({f"{id}_{n}.JPEG": photo(50 * int(id[-1]) + n) for n in (4, 0)})
        for id in WORDNET_IDS
    }
    files = {
        "ILSVRC2012_img_train.tar": tar_bytes(classes),
        "ILSVRC2012_img_val.tar": tar_bytes(validation_images()),
        "ILSVRC2012_devkit_t12.tar.gz": gzip.compress(tar_bytes(development_kit())),
    }
    return put(tmp_path / "download", files)


@pytest.mark.parametrize("split", ["train", "val"])
def test_imagenet_as_it_is_distributed(download, tmp_path, split, monkeypatch):
    monkeypatch.setattr(torchvision.datasets.imagenet, "_verify_archive", lambda *_: None)
    theirs = torchvision.datasets.ImageNet(shutil.copytree(download, tmp_path / "theirs"), split)
    ours = Dataset(download, split=split)
    assert (sorted(items(ours)), ours.classes) == (sorted(items(theirs)), theirs.wnids)
    [(_, labels)] = loaders.Loader(ours, len(ours), transforms=[T.CenterCrop(8)])
    assert labels.tolist() == column(ours)


def test_imagenets_archives_by_their_own_paths(download, tmp_path):
    train = download / "ILSVRC2012_img_train.tar"
    assert column(train) == [0, 0, 1, 1, 2, 2]
    plain, whole = follow_the_notice(download / "ILSVRC2012_img_val.tar")
    assert (list(plain.fields), column(whole)) == (["image"], [2, 1, 0])
    assert column(download / "ILSVRC2012_img_val.tar", classes=train) == [2, 1, 0]

    shutil.unpack_archive(train, tmp_path / "half")
    plain, whole = follow_the_notice(tmp_path / "half")
    assert (list(plain.fields), items(whole)) == (["image"], items(Dataset(train)))


def test_imagenets_list_is_never_used_without_its_translation(tmp_path):
    put(tmp_path / "val", validation_images())
    put(tmp_path, development_kit())
    data = tmp_path / "ILSVRC2012_devkit_t12" / "data"
    truth = data / "ILSVRC2012_validation_ground_truth.txt"
    assert column(truth, root=tmp_path / "val") == [2, 1, 0]
    (data / "meta.mat").unlink()
    with pytest.raises(LoaderError, match=r"an order of their own.*meta\.mat"):
        Dataset(tmp_path / "val", label=True)


def test_imagenet_as_kaggle_has_it(tmp_path):
    data = tmp_path / "ILSVRC" / "Data" / "CLS-LOC"
    put(data / "val", validation_images())
    put(data / "train", {f"{id}/{id}_1.JPEG": photo(1) for id in WORDNET_IDS})
    put(tmp_path, {"ILSVRC/ImageSets/CLS-LOC/val.txt": "ILSVRC2012_val_00000001 1\n"})
    rows = ["2,n00000003 1 2 8 9 n00000003 3 4 8 9", "1,n00000002 1 2 8 9", "3,n00000003 1 1 2 2"]
    lines = "".join(f"ILSVRC2012_val_0000000{row} \n" for row in rows)
    put(tmp_path, {"LOC_val_solution.csv": f"ImageId,PredictionString\n{lines}"})
    for root in (tmp_path, data):
        assert items(Dataset(root, split="val")) == [(20, 2), (10, 1), (30, 2)]


@pytest.mark.parametrize("form", ["folder", "zip"])
def test_a_kaggle_folder_with_a_table_for_each_split(tmp_path, form):
    files = {f"images/{n}.jpg": photo(n) for n in range(1, 5)}
    files |= {"train.csv": "id,kind\n1,oak\n2,elm\n", "test.csv": "id\n3\n4\n"}
    files["sample_submission.csv"] = "id,kind\n3,oak\n4,oak\n"
    data = packed(put(tmp_path / "trees", files), form)
    assert items(Dataset(data, split="train")) == [(1, 1), (2, 0)]
    assert items(Dataset(data, split="test")) == [(3,), (4,)]


def test_images_beside_one_table_are_read_by_the_path_alone(tmp_path):
    put(tmp_path, {f"images/{name}.jpg": photo(n) for n, name in enumerate("abc")})
    put(tmp_path, {"train.csv": "name;kind\nc;oak\na;elm\n"})
    with pytest.warns(LoaderWarning, match="no row for 1 images, such as images/b.jpg"):
        assert items(Dataset(tmp_path)) == [(2, 1), (0, 0)]
    assert len(Dataset(tmp_path, label=False)) == 3


@pytest.mark.parametrize(
    "table",
    [
        "Trees of the park,\n,\nname,kind\nc,oak\na,elm\n",
        "# Exported: 2024-12-06\n# Source: survey\nname,kind\nc,oak\na,elm\n",
        "name,kind\nc,oak\na,elm\n,\n,\n,\n",
    ],
)
def test_a_table_with_a_title_or_empty_rows_is_found(tmp_path, table):
    put(tmp_path, {"images/a.jpg": photo(1), "images/c.jpg": photo(2), "train.csv": table})
    assert items(Dataset(tmp_path)) == [(2, 1), (1, 0)]


def test_a_table_is_never_taken_for_another_split_with_the_same_ids(tmp_path):
    for split, start in (("train_images", 10), ("test_images", 20)):
        put(tmp_path, {f"{split}/{n}.png": photo(start + n) for n in (1, 2)})
    put(tmp_path, {"train.csv": "id,kind\n1,oak\n2,elm\n"})
    plain, whole = follow_the_notice(tmp_path, split="train")
    assert (items(plain), items(whole)) == ([(11,), (12,)], [(11, 1), (12, 0)])
    assert items(Dataset(tmp_path, split="test")) == [(21,), (22,)]
    assert column(tmp_path / "train_images", classes=["oak", "elm"]) == [0, 1]


def test_a_wrapping_folder_is_no_class(tmp_path):
    put(tmp_path, {"photos/cat/1.jpg": photo(1), "photos/dog/2.jpg": photo(2), "README": "Pets."})
    with pytest.warns(LoaderWarning, match="holds only the folder photos"):
        assert items(Dataset(tmp_path)) == [(1, 0), (2, 1)]
    assert column(tmp_path, classes=["photos"]) == [0, 0]
    assert column(tmp_path, "source_name", label=False)[0] == "photos/cat/1.jpg"


def test_splits_that_are_wrapped_twice(tmp_path):
    for split in ("seg_train", "seg_test"):
        put(tmp_path / "all" / split / split, {"sea/1.jpg": photo(1), "wood/2.jpg": photo(2)})
    put(tmp_path, {"all/seg_pred/seg_pred/9.jpg": photo(9)})
    assert Dataset(tmp_path, split="test").classes == ["sea", "wood"]


def test_one_class_and_no_class_get_a_notice(tmp_path):
    put(tmp_path, {"train/faces/1.jpg": photo(1), "val/2.jpg": photo(2)})
    with pytest.warns(LoaderWarning, match="only one class, 'faces'"):
        assert items(Dataset(tmp_path / "train")) == [(1, 0)]
    with pytest.warns(LoaderWarning, match="No labels were found"):
        Dataset(tmp_path / "val", classes=["cat", "dog"])
    with pytest.raises(LoaderError, match="No labels were found"):
        Dataset(tmp_path / "val", label=True)


def test_pictures_of_a_kind_that_cannot_be_read_get_a_notice(tmp_path):
    put(tmp_path, {"1.jpg": photo(1), "2.CR2": b"II", "3.cr2": b"II", "4.dcm": b""})
    with pytest.warns(LoaderWarning, match=r"left out: 2 \.cr2, 1 \.dcm"):
        Dataset(tmp_path)


@pytest.mark.parametrize("name", ["train-00000-of-00001.parquet", "a.tar", "metadata.jsonl"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    put(tmp_path, {name: f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\n"})
    if name.endswith("jsonl"):
        put(tmp_path, {"1.jpg": photo(1)})
    with pytest.raises(LoaderError, match="is a Git LFS pointer"):
        Dataset(tmp_path, label="kind")


def test_folders_that_are_parts_get_a_notice_and_take_a_table(tmp_path):
    put(tmp_path, {f"images_part_{n}/ISIC_{n}.jpg": photo(n) for n in (1, 2)})
    put(tmp_path, {"metadata_all.csv": "image_id,dx,age\nISIC_1,nv,40\nISIC_2,mel,50\n"})
    with pytest.warns(LoaderWarning, match="If they are parts of a dataset"):
        Dataset(tmp_path)
    assert items(Dataset(tmp_path, label="dx")) == [(1, 1), (2, 0)]


def test_captions_in_a_table_are_not_taken_for_classes_in_silence(tmp_path):
    put(tmp_path, {"a.jpg": photo(1), "t.csv": "image,caption\na.jpg,A dog runs on grass\n"})
    with pytest.warns(LoaderWarning, match="label_type='text'"):
        Dataset(tmp_path / "t.csv")
