"""Every kind of source gives the same samples, wherever a source is taken."""

import errno
import gzip
import io
import json
import pickle
import shutil
import struct
import tarfile
import tracemalloc
import zipfile

import datasets
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch

import loaders
import workbench as wb
from loaders import Dataset, Loader, LoaderError, LoaderWarning
from loaders import transforms as T
from loaders.errors import StorageError
from loaders.sources import shards
from loaders.sources.formats import tar, tfrecord
from tests.sources.common import (
    CLASSES,
    FILES,
    FIXTURES,
    IMAGES,
    LABELS,
    assert_same,
    column,
    grey,
    tree,
)
from tests.support import write

CLASSIC = FIXTURES / "classic"
IN_ORDER_ONLY = ("tar.gz", "TFRecord, gzip", "Parquet", "plain tar.xz")


def zipped(path, method=zipfile.ZIP_DEFLATED, top="photos/"):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("__MACOSX/photos/._cat", b"junk")
        for file in reversed(FILES):
            archive.write(file, f"{top}{file.parent.name}/{file.name}")
    return path


def tarred(path, mode):
    with tarfile.open(path, mode) as archive:
        archive.add(IMAGES, "./photos")
    return path


def tar_of(path, members):
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def hugging_face():
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=CLASSES))
    return datasets.Dataset.from_dict({"image": list(map(str, FILES)), "label": LABELS}, features)


def table(folder):
    (folder / "a.csv").write_text(
        "id,kind\n" + "".join(f"{f.stem},{f.parent.name}\n" for f in FILES)
    )
    return folder / "a.csv"


KINDS = {
    "folder": lambda _: IMAGES,
    "table": lambda folder: loaders.Table(table(folder), IMAGES),
    "table and zip": lambda folder: loaders.Table(table(folder), zipped(folder / "a.zip")),
    "DataFrame": lambda _: pd.DataFrame({"path": FILES, "label": LABELS}),
    "zip": lambda folder: zipped(folder / "a.zip"),
    "stored zip": lambda folder: zipped(folder / "a.zip", zipfile.ZIP_STORED, ""),
    "plain tar": lambda folder: tarred(folder / "a.tar", "w"),
    "plain tar.xz": lambda folder: tarred(folder / "a.tar.xz", "w:xz"),
    "tars by range": lambda _: f"{FIXTURES}/shards/part-{{000..001}}.tar",
    "tars by glob": lambda _: FIXTURES / "shards/*.tar",
    "tars by list": lambda _: sorted((FIXTURES / "shards").iterdir()),
    "tars by folder": lambda _: FIXTURES / "shards",
    "tar.gz": lambda _: FIXTURES / "shard.tar.gz",
    "TFRecord": lambda _: Dataset(CLASSIC, split="train", label_offset=-1),
    "TFRecord, gzip": lambda _: Dataset(FIXTURES / "classic.tfrecord.gz", label="image/class/text"),
    "TFDS": lambda _: FIXTURES / "tfds",
    "Parquet": lambda _: FIXTURES / "images.parquet",
    "datasets": lambda _: hugging_face().select([5, 4, 3, 2, 1, 0]).select([5, 4, 3, 2, 1, 0]),
}
OBJECTS = {
    "generator": lambda _: ((file.read_bytes(), n) for file, n in zip(FILES, LABELS, strict=True)),
    "streamed datasets": lambda _: hugging_face().to_iterable_dataset(),
}


@pytest.mark.parametrize("kind", KINDS | OBJECTS)
def test_each_kind_is_written_byte_for_byte(tmp_path, kind):
    source = (KINDS | OBJECTS)[kind](tmp_path)
    data = Dataset(write(source, tmp_path / "a", write_mode="original"))
    assert_same(data)
    assert data.classes in (CLASSES, None)
    assert [data._source.read("image", n) for n in range(6)] == [f.read_bytes() for f in FILES]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_a_dataset_and_loads_if_it_has_random_access(tmp_path, kind):
    data = pickle.loads(pickle.dumps(Dataset(KINDS[kind](tmp_path))))
    assert_same(data)
    assert [data[n][1] for n in (5, 0, 3, 1)] == [2, 0, 1, 0]
    assert column(write(data, tmp_path / "a", indices=[5, 0, 3]), "source_position") == [5, 0, 3]
    options = {"transforms": [T.RandomResizedCrop(8)], "order": "random"}
    if kind in IN_ORDER_ONLY:
        with pytest.raises(LoaderError, match="only be read in order"):
            Loader(data)
    else:
        [got], [wanted] = (Loader(source, 6, **options) for source in (data, IMAGES))
        assert all(map(torch.equal, got, wanted))


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["table", "zip", "TFRecord", "tar.gz", "Parquet", "datasets", "generator"]
)
def test_each_kind_can_be_tuned(tmp_path, monkeypatch, in_this_process, kind):
    monkeypatch.chdir(tmp_path)
    grid = {"write_mode": "raw", "num_workers": 1, "batch_size": 2}
    study = wb.sweep(
        (KINDS | OBJECTS)[kind](tmp_path),
        rounds=1,
        window_s=0.01,
        save="s.json",
        progress=False,
        **grid,
    )
    assert study.is_finished
    assert [trial.error for trial in study._result.trials if trial.error] == []
    if kind not in ("datasets", "generator"):
        chosen = wb.load("s.json").recommend()
        names = {}
        exec(chosen.snippet(chosen.export("loader.toml")), names)
        assert sorted(n for _, labels in names["train"] for n in labels.tolist()) == LABELS
        assert ("val" in names) == (kind == "TFRecord")


def test_labels_from_1_are_pointed_out_and_kept():
    with pytest.warns(LoaderWarning, match="run from 1 to 3.*label_offset=-1"):
        assert column(CLASSIC, split="train") == [1, 1, 2, 2, 3, 3]
    assert column(CLASSIC, split="val", label_offset=0) == [2, 2, 3, 3]
    with pytest.raises(LoaderError, match="has the label 3, and there are 3 classes"):
        Dataset(CLASSIC, split="train", classes=CLASSES)


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_archives_that_each_wrap_their_split_agree_on_the_classes(tmp_path, kind):
    tree(tmp_path, "train/a/0.png", "train/b/1.png", "train/c/2.png", "val/b/3.png", "val/c/4.png")
    for split in ("train", "val"):
        shutil.make_archive(tmp_path / "archives" / split, kind, tmp_path, split)
    assert column(tmp_path / "archives" / f"*.{kind}", split="val") == [1, 2]


def test_shards_of_several_splits_are_never_merged(tmp_path):
    with pytest.raises(LoaderError, match="holds the splits train, validation"):
        Dataset(CLASSIC)
    val = Dataset(CLASSIC, split="val", label="image/class/text")
    assert (val.classes, column(val)) == (CLASSES, [1, 1, 2, 2])
    shutil.copy(CLASSIC / "train-00001-of-00002", tmp_path)
    with pytest.warns(LoaderWarning, match="Only 1 of the 2 shards"):
        Dataset(tmp_path)


def test_tfrecord_keys_can_be_remapped():
    extra = ["image/object/bbox/xmin", "nothing"]
    with pytest.warns(LoaderWarning, match="have no nothing"):
        data = Dataset(CLASSIC / "train-*", label="debt", name="image/class/text", extra=extra)
    assert data[5][1:] == (-3, [0.25, 2.0], None)
    assert column(data, "source_name")[5] == "rocket"
    assert column(FIXTURES / "tfds", "source_name") == [file.name for file in FILES]
    assert column(FIXTURES / "tfds", "source_name", name="label") == list(map(str, LABELS))
    with pytest.raises(LoaderError, match="Did you mean 'image/encoded'"):
        Dataset(CLASSIC / "train-*", image="image/encode")
    with pytest.raises(LoaderError, match="'image/filename' is no image file"):
        Dataset(CLASSIC / "train-*", image="image/filename")


def test_every_flipped_byte_of_a_tfrecord_is_noticed(tmp_path):
    whole = (CLASSIC / "train-00001-of-00002").read_bytes()
    for place in [*range(0, len(whole), 7), len(whole) - 1]:
        spoilt = bytearray(whole)
        spoilt[place] ^= 4
        (tmp_path / "a.tfrecord").write_bytes(spoilt)
        with pytest.raises(LoaderError, match="fails its checksum"):
            list(Dataset(tmp_path / "a.tfrecord"))


def test_a_tfrecord_that_changes_after_it_is_opened_fails_in_the_loader(tmp_path):
    path = shutil.copy(CLASSIC / "train-00001-of-00002", tmp_path / "a.tfrecord")
    loader = Loader(path)
    path.write_bytes(path.read_bytes().replace(FILES[4].read_bytes()[-9:], b"\1" * 7 + b"\xff\xd9"))
    with pytest.raises(LoaderError, match=r"rocket0.jpg.*damaged"):
        list(loader)


@pytest.mark.parametrize(
    ("name", "kept_bytes"),
    [("shards/part-000.tar", n) for n in (3072, 3100, 4300, 4700)]
    + [("shard.tar.gz", 1500), ("classic/train-00000-of-00002", 1500)],
)
def test_a_file_that_is_cut_short_loses_only_its_end_and_says_so(tmp_path, name, kept_bytes):
    path = tmp_path / name.replace("/", "-")
    path.write_bytes((FIXTURES / name).read_bytes()[:kept_bytes])
    summary = loaders.write(Dataset(path, label_offset=0), tmp_path / "a", on_error="skip")
    assert summary.samples >= 1
    assert "cut short" in summary.skipped[-1][1]


def test_webdataset_keys(tmp_path):
    data = Dataset(FIXTURES / "shards", label="json:kind", extra="json")
    assert (data.classes, data[2][1:]) == (CLASSES, (1, {"kind": "coffee"}))
    members = {
        "a.PNG": grey(1),
        "a.mask.png": grey(2),
        "a.cls": b"0",
        "._a.png": b"",
        "b.cls": b"1",
        "c.png": grey(3),
    }
    with pytest.warns(LoaderWarning, match="mask='mask.png'"):
        summary = loaders.write(
            tar_of(tmp_path / "a.tar", members), tmp_path / "a", on_error="skip"
        )
    assert summary.skipped == [("b", "it has no image"), ("c.png", "it has no label")]
    assert summary.ignored == {"hidden or system": 1}
    assert Dataset(tmp_path / "a.tar", image="mask.png")[0][0].max() == 2
    with pytest.raises(LoaderError, match="has the images 'png', 'jpg'"):
        Dataset(tar_of(tmp_path / "b.tar", {"a.png": b"", "a.jpg": b"", "a.cls": b"0"}))
    with pytest.raises(LoaderError, match=r"part-002.tar: No such file"):
        Dataset(f"{FIXTURES}/shards/part-{{000..002}}.tar")


def test_a_tar_loses_no_link_or_label_silently(tmp_path):
    root = tree(tmp_path / "in", "a/1.png", "b/2.png")
    (root / "b/3.png").symlink_to("../a/1.png")
    summary = loaders.write(shutil.make_archive(root, "tar", root), tmp_path / "a", on_error="skip")
    [(name, reason)] = summary.skipped
    assert (summary.samples, name, "--dereference" in reason) == (2, "b/3.png", True)
    apart = {"a.png": grey(1), "b.png": grey(2), "a.cls": b"0", "b.cls": b"1"}
    assert column(tar_of(tmp_path / "b.tar", apart)) == [0, 1]


def test_a_list_of_shards_is_never_written_as_text(tmp_path):
    assert column(write([f"{FIXTURES}/shards/*.tar"], tmp_path / "a")) == LABELS
    with pytest.raises(LoaderError, match=r"gone.tar: No such file"):
        write([str(tmp_path / "gone.tar")], tmp_path / "b")


def test_a_shard_is_read_through_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MIN_CACHED_SCAN_S", 0)
    path = shutil.copy(FIXTURES / "shards/part-000.tar", tmp_path / "a.tar")
    assert column(path) == LABELS[:4]
    with monkeypatch.context() as patched:
        patched.setattr(tar, "_members", None)
        assert column(path) == LABELS[:4]
    shutil.copy(FIXTURES / "shards/part-001.tar", path)
    assert column(path) == LABELS[4:]


def test_a_zips_names_may_be_utf_8_without_its_saying_so(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for name in ("chXXne", "elm", "mYre"):
            archive.writestr(f"{name}/1.png", grey(0))
    data = path.read_bytes().replace(b"chXXne", "chêne".encode())
    path.write_bytes(data.replace(b"mYre", "mûre".encode("cp437")))
    assert Dataset(path).classes == ["chêne", "elm", "mûre"]


def test_damaged_zips_and_parquet_are_named(tmp_path):
    path = zipped(tmp_path / "a.zip", zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(FILES[1].read_bytes()[-9:], bytes(9)))
    with pytest.raises(LoaderError, match=r"cat/cat1.jpg.*fails its checksum"):
        list(Loader(path, transforms=[T.Resize((4, 4))]))
    for whole in (path, FIXTURES / "images.parquet"):
        (tmp_path / "cut").write_bytes(whole.read_bytes()[:-30])
        with pytest.raises(LoaderError, match="/cut"):
            Dataset(tmp_path / "cut")
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"words"))
    with pytest.raises(LoaderError, match="not a record file"):
        Dataset(tmp_path / "a.gz")


def test_hugging_face_splits_and_label_kinds(tmp_path):
    whole = hugging_face()
    tags = whole.add_column("tags", [[0, 2], [], [1]] * 2).cast_column(
        "tags", datasets.List(datasets.ClassLabel(names=CLASSES))
    )
    tags.to_parquet(tmp_path / "a.parquet")
    for source in (tags, tmp_path / "a.parquet"):
        np.testing.assert_equal(column(source, label="tags")[:2], [[1, 0, 1], [0, 0, 0]])
    test = whole.map(lambda _: {"label": -1}, features=whole.features)
    splits = datasets.DatasetDict(train=whole, test=test)
    assert list(Dataset(splits, split="test").fields) == ["image"]
    with pytest.raises(LoaderError, match="holds the splits"):
        write(splits, tmp_path / "a")


def test_parquet_may_describe_a_column_as_lists_of_lists(tmp_path):
    whole = pq.read_table(FIXTURES / "images.parquet").append_column("boxes", [[[[1.0]]] * 6])
    described = json.loads(whole.schema.metadata[b"huggingface"])
    described["info"]["features"]["boxes"] = [[{"dtype": "float64", "_type": "Value"}]]
    pq.write_table(
        whole.replace_schema_metadata({"huggingface": json.dumps(described)}), tmp_path / "a"
    )
    assert (Dataset(tmp_path / "a").classes, column(tmp_path / "a")) == (CLASSES, LABELS)


def test_parquet_files_that_number_their_classes_differently_are_refused(tmp_path):
    hugging_face().to_parquet(tmp_path / "a.parquet")
    other = hugging_face().cast_column("label", datasets.ClassLabel(names=CLASSES[::-1]))
    other.to_parquet(tmp_path / "b.parquet")
    with pytest.raises(LoaderError, match=r"b.parquet and .*a.parquet name their classes"):
        Dataset(tmp_path)


def test_false_lengths_and_names_in_a_zips_directory(tmp_path):
    data = bytearray(zipped(tmp_path / "a.zip", zipfile.ZIP_STORED).read_bytes())
    junk, first_image = data.index(b"PK\1\2"), data.rindex(b"PK\1\2")
    data[junk + 46] = 0  # The name's first letter.
    data[first_image + 20 : first_image + 24] = b"\xfe" * 4  # The size.
    (tmp_path / "a.zip").write_bytes(data)
    dataset = Dataset(tmp_path / "a.zip")
    assert len(dataset) == 6
    with pytest.raises(LoaderError, match="lies outside the archive"):
        dataset[0]


def test_a_false_length_in_a_tfrecord_takes_no_memory():
    length = struct.pack("<Q", 2**31)
    stream = io.BufferedReader(io.BytesIO(length + struct.pack("<I", tfrecord._masked_crc(length))))
    tracemalloc.start()
    with pytest.raises(shards.DamageError, match="ends inside a record"):
        tfrecord.scan_tfrecord(stream, None, None)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1e8


def test_an_outage_under_a_compressed_archive_skips_nothing(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    dataset = Dataset(FIXTURES / "shard.tar.gz")
    monkeypatch.setattr(gzip.GzipFile, "read", fail)
    for source in (dataset, shutil.copy(FIXTURES / "shard.tar.gz", tmp_path)):
        with pytest.raises(StorageError, match="Input/output error"):
            write(source, tmp_path / "a", on_error="skip")


def test_a_dataset_in_memory_is_in_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert column(write(hugging_face(), "dataset/train", shard_samples=4)) == LABELS


def test_iterables(tmp_path):
    def samples():
        yield {"__key__": "a", "image": grey(1), "label": "dog"}
        yield {"__key__": "b", "image": grey(2), "label": "cat"}

    assert column(write(samples(), tmp_path / "a", classes=["cat", "dog"])) == [1, 0]
    with pytest.raises(LoaderError, match="not among the 1 given: 'dog'"):
        write(samples(), tmp_path / "a", classes=["cat"], on_error="skip")
    with pytest.raises(LoaderError, match="raised ZeroDivisionError"):
        write((1 // (50 - n) for n in range(99)), tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_options_that_do_not_apply_are_refused():
    for options, message in [
        ({"name": "x"}, "name does not apply to a folder"),
        ({"lable": "x"}, "Did you mean 'label'"),
        ({"split": "train"}, "has no split 'train'"),
        ({"label_offset": 1}, "plain whole numbers"),
    ]:
        with pytest.raises(LoaderError, match=message):
            Dataset(IMAGES, **options)


def test_no_split_or_label_option_is_passed_over(tmp_path):
    with pytest.raises(LoaderError, match="split does not apply to a Hugging Face dataset"):
        Dataset(hugging_face(), split="val")
    for data in (write(IMAGES, tmp_path / "a"), Dataset(IMAGES)):
        with pytest.raises(LoaderError, match="label does not apply"):
            Dataset(data, label=False)
    assert list(Dataset(zipped(tmp_path / "a.zip"), label=False).fields) == ["image"]


@pytest.mark.parametrize("name", ["run{1", "run}", "run{a..c}"])
def test_braces_in_the_name_of_a_real_folder_are_no_pattern(tmp_path, name):
    folder = shutil.copytree(FIXTURES / "shards", tmp_path / name)
    assert_same(Dataset(folder / "part-{000..001}.tar"))
    assert_same(Dataset(folder / "part-*.tar"))


@pytest.mark.parametrize("name", ["run[1]", "run?", "run*"])
def test_wildcards_in_the_name_of_a_real_folder_match_no_other_folder(tmp_path, name):
    for folder in (name, "run1"):
        shutil.copytree(FIXTURES / "shards", tmp_path / folder)
    (tmp_path / "run1/part-001.tar").unlink()
    assert_same(Dataset(tmp_path / name / "part-*.tar"))


def test_public_files(reference_data, tmp_path):
    formats = reference_data / "formats"
    digits = Dataset(write(formats / "webdataset/webdataset/sample.tgz", tmp_path / "a"))
    with tarfile.open(formats / "webdataset/webdataset/sample.tgz") as archive:
        wanted = [int(archive.extractfile(m).read()) for m in archive if m.name.endswith(".cls")]
    assert (column(digits), digits[0][0].shape) == (wanted, (28, 28, 3))
    for name, ending in (("mpdata.tar", "mp"), ("compressed.tar", "gz")):
        with pytest.raises(LoaderError, match=f"has no images.* with .{ending}"):
            Dataset(formats / "webdataset/webdataset" / name)
    with pytest.warns(LoaderWarning, match="No label was found.*image/encoded"):
        assert len(Dataset(formats / "tfrecord/datumaro-tf-detection", split="val")) == 1
    with pytest.raises(LoaderError, match="'image' is no image file"):
        Dataset(formats / "tfrecord/tfrecorder")
