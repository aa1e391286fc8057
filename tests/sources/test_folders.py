import os
import shutil

import pytest
from torchvision.datasets import ImageFolder

import loaders
from loaders import Dataset, Loader, LoaderError, LoaderWarning
from loaders.sources import listing
from tests.sources.common import column, tree
from tests.support import write


def test_the_order_and_labels_are_torchvisions(tmp_path):
    names = [
        "b/2.png",
        "b/10.PNG",
        "b/z/1.png",
        "b/z-1/1.png",
        "b/z/y/1.png",
        "b/d.png/1.png",
        "B/é.png",
        "b-1/a.jpg",
        "a b/1.png",
    ]
    theirs = ImageFolder(tree(tmp_path, *names))
    ours = Dataset(tmp_path, fields=["source_name", "label"])
    assert list(ours) == [(os.path.relpath(path, tmp_path), n) for path, n in theirs.samples]
    assert ours.classes == theirs.classes


def test_a_flat_folder_has_names_and_no_labels(tmp_path):
    [(images, names)] = Loader(tree(tmp_path, "b.png", "a.png"), 2, fields=["image", "source_name"])
    assert (images[:, 0, 0, 0].tolist(), names) == ([1, 0], ["a.png", "b.png"])
    assert list(Dataset(tmp_path).fields) == ["image"]


def test_what_is_passed_over_is_counted(tmp_path):
    junk = [
        ".ipynb_checkpoints/x.png",
        "a/.ipynb_checkpoints/x.png",
        "a/._x.png",
        "__MACOSX/a/x.png",
        "a/Thumbs.db",
    ]
    root = tree(tmp_path / "in", "a/1.png", "a/notes.txt", "b/1.png", "loose.png", *junk)
    with pytest.warns(LoaderWarning, match="1 images outside the class folders"):
        summary = loaders.write(root, tmp_path / "a")
    assert summary.ignored == {
        "hidden or system": 5,
        "not images": 1,
        "outside the class folders": 1,
    }
    assert "5 hidden or system" in str(summary)
    assert Dataset(summary.path).classes == ["a", "b"]
    assert len(Dataset(root, label=False)) == 3


def test_a_folder_of_other_files_that_shifts_the_labels_is_pointed_out(tmp_path):
    (tree(tmp_path, "cat/1.png", "cat/notes.txt") / "bird").mkdir()
    assert column(tmp_path) == [1]
    with pytest.warns(LoaderWarning, match="'annotations' has files but no images"):
        assert column(tree(tmp_path, "annotations/1.xml")) == [2]


def test_links_are_followed_and_cycles_end(tmp_path):
    root = tree(tmp_path / "in", "a/1.png")
    (root / "b").symlink_to(tree(tmp_path / "far", "2.png"))
    (root / "a" / "again").symlink_to(root / "a")
    (root / "a" / "up").symlink_to(root)
    os.mkfifo(root / "a" / "pipe.png")
    summary = loaders.write(root, tmp_path / "a", on_error="skip")
    assert column(summary.path, "source_name") == ["a/1.png", "b/2.png"]
    assert [name for name, _ in summary.skipped] == ["a/pipe.png"]


@pytest.mark.parametrize("names", [("train2017", "val2017"), ("seg_test", "seg_train")])
def test_folders_that_are_named_alike_around_a_split_are_splits(tmp_path, names):
    root = tree(tmp_path, *(f"{name}/{name}.png" for name in names))
    with pytest.raises(LoaderError, match="holds the splits"):
        Dataset(root)
    assert "train" in column(root, "source_name", split="train")[0]
    assert len(Dataset(root, label=False)) == 2


@pytest.mark.parametrize(
    ("names", "doubt"), [(("test_tube", "train_station"), "splits"), (("crops", "images"), "parts")]
)
def test_doubtful_classes_get_a_notice(tmp_path, names, doubt):
    with pytest.warns(LoaderWarning, match=f"If they are {doubt}"):
        assert Dataset(tree(tmp_path, *(f"{name}/1.png" for name in names))).classes == [*names]


def test_splits_are_never_classes_and_share_their_labels(tmp_path):
    root = tree(
        tmp_path / "in",
        "Train/a/1.png",
        "Train/b/1.png",
        "valid/b/1.png",
        "test/1.png",
        "docs/1.png",
    )
    with pytest.raises(LoaderError, match="holds the splits Train, "):
        Dataset(root)
    assert (column(root, split="train"), column(root, split="val")) == ([0, 1], [1])
    assert len(Dataset(root, split="test")) == 1
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path, "in")
    assert column(archive, split="val") == [1]
    assert Dataset(tree(tmp_path / "vehicles", "bus/1.png", "train/1.png")).classes == [
        "bus",
        "train",
    ]


def test_val_takes_its_classes_from_the_train_file(tmp_path):
    train = write(tree(tmp_path / "t", "a/1.png", "b/1.png", "c/1.png"), tmp_path / "t.records")
    val = tree(tmp_path / "v", "a/1.png", "c/1.png")
    written = Dataset(write(val, tmp_path / "v.records", classes=train))
    assert (column(written), written.classes) == ([0, 2], ["a", "b", "c"])
    too_early = write(val, tmp_path / "early.records")
    assert next(iter(Loader(Dataset(too_early, classes=train), 2)))[1].tolist() == [0, 2]
    assert column(write(ImageFolder(val), tmp_path / "x", classes=Dataset(train))) == [0, 2]
    with pytest.raises(LoaderError, match="not among the 3 given: 'd'"):
        write(tree(val, "d/1.png"), tmp_path / "x", classes=train)


def test_numeric_names_get_a_notice_and_a_choice(tmp_path):
    root = tree(tmp_path / "in", "1/a.png", "10/a.png", "2/a.png")
    with pytest.warns(LoaderWarning, match=r"'1' has the label 0.*classes=range\(11\)"):
        assert column(root) == [0, 1, 2]
    assert column(root, class_order="text") == [0, 1, 2]
    assert column(root, class_order="numeric") == [0, 2, 1]
    assert column(root, classes=range(11)) == [1, 10, 2]
    assert column(tree(tmp_path / "digits", "0/a.png", "1/a.png")) == [0, 1]


@pytest.fixture
def listed(monkeypatch):
    """The folders that are really listed."""
    monkeypatch.setattr(listing, "MIN_CACHED_IMAGES", 0)
    monkeypatch.setattr(listing, "SETTLED_NS", -(10**9))
    paths, real = [], listing._list
    monkeypatch.setattr(
        listing,
        "_list",
        lambda path, *rest: paths.append(os.path.basename(path)) or real(path, *rest),
    )
    return paths


def test_only_folders_that_changed_are_listed_again(tmp_path, listed):
    root = tree(tmp_path, "a/1.png", "b/deep/1.png")
    assert len(Dataset(root)) == len(Dataset(root)) == 2
    assert sorted(listed) == ["", "a", "b", "deep"]
    listed.clear()
    (root / "b/deep/1.png").rename(root / "b/deep/2.png")
    assert (column(root, "source_name"), listed) == (["a/1.png", "b/deep/2.png"], ["deep"])
    shutil.rmtree(root / "a")
    assert column(tree(root, "c/1.png"), "source_name") == ["b/deep/2.png", "c/1.png"]


def test_a_folder_that_has_just_changed_is_not_trusted(tmp_path, listed, monkeypatch):
    monkeypatch.setattr(listing, "SETTLED_NS", 10**12)
    assert len(Dataset(tree(tmp_path, "1.png"))) == len(Dataset(tmp_path))
    assert listed == ["", ""]


def test_a_damaged_or_unusable_cache_costs_only_time(tmp_path, listed, monkeypatch):
    root = tree(tmp_path / "in", "a/1.png", "b/9.png")
    monkeypatch.setenv("LOADERS_CACHE", str(tmp_path / "cache"))
    Dataset(root)
    [kept] = (tmp_path / "cache").iterdir()
    kept.write_bytes(kept.read_bytes().replace(b"1.png", b"2.png"))
    assert column(root, "source_name") == ["a/1.png", "b/9.png"]
    monkeypatch.setenv("LOADERS_CACHE", str(kept / "below a file"))
    assert column(root, "source_name") == ["a/1.png", "b/9.png"]
