import errno
import itertools
import json
import os
import pickle
import resource
import shutil
import signal

import numpy as np
import pytest

import loaders
from loaders import Dataset, Loader, LoaderError
from loaders.records import manifest
from loaders.storage import checksum
from tests.storage.common import contents, epoch
from tests.support import ROOT, TRAIN, VAL, photo, run_python, write

PIXEL = np.zeros((2, 2, 3), np.uint8)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write(TRAIN, tmp_path_factory.mktemp("shards") / "train", shard_samples=25)


def numbered(count, start=0):
    return [(PIXEL + n % 256, n) for n in range(start, start + count)]


def labels(data):
    return [n for (batch,) in Loader(data, 1000, fields=["label"]) for n in batch.tolist()]


class Stop(BaseException):
    pass


def interrupted(source, folder, after, **settings):
    def stop(done, _):
        if done > after:
            raise Stop

    with pytest.raises(Stop):
        loaders.write(source, folder, progress=stop, **settings)


@pytest.mark.parametrize("order", ["sequential", "random", "quasi_random"])
def test_shards_give_the_batches_of_one_file(shards, records, order, tmp_path):
    expected = epoch(records, order=order, shuffle_bytes=2e6)
    assert epoch(shards, order=order, shuffle_bytes=2e6) == expected
    for _ in range(2):
        assert epoch(shards, order=order, shuffle_bytes=2e6, stage_to=tmp_path) == expected


def test_a_dataset_of_shards(shards, records, tmp_path):
    data, whole = pickle.loads(pickle.dumps(Dataset(shards))), Dataset(records)
    assert len(list(shards.glob("*.records"))) == 7
    assert (data.classes, data.write_settings) == (whole.classes, whole.write_settings)
    for n in (0, 24, 25, 159):
        assert np.array_equal(data[n][0], whole[n][0])
    assert len(Dataset(max(shards.glob("*.records")))) == 10
    assert epoch(write(shards, tmp_path / "again", write_mode="original")) == epoch(records)


def test_several_blobs_and_columns(tmp_path):
    samples = [(PIXEL, f"text {n}", n / 2, [n] * (n % 3)) for n in range(11)]
    types = {"a": loaders.fields.Image(), "b": loaders.fields.Text()}
    types |= {"c": loaders.fields.Float(), "d": loaders.fields.Json()}
    write(samples, tmp_path / "s", fields=types, shard_samples=4)
    ((_, texts, halves, lists),) = Loader(tmp_path / "s", 11)
    assert list(zip(texts, halves.tolist(), lists, strict=True)) == [s[1:] for s in samples]


def test_the_bytes_do_not_depend_on_threads(shards, tmp_path):
    assert contents(write(TRAIN, tmp_path / "s", shard_samples=25, num_workers=0)) == contents(
        shards
    )


def test_shards_by_size(tmp_path):
    write(TRAIN, tmp_path / "s", shard_bytes=1e6)
    sizes = [file.stat().st_size for file in sorted((tmp_path / "s").glob("*.records"))]
    assert len(sizes) > 2
    assert np.mean(sizes[:-1]) == pytest.approx(1e6, rel=0.25)


def test_thousands_of_shards_need_few_descriptors(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    write(numbered(2000), tmp_path / "s", shard_samples=1, write_mode="raw", num_workers=0)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        batches = list(Loader(tmp_path / "s", 500, order="random"))
        loaders.join(sorted((tmp_path / "s").glob("*.records"))[:300], tmp_path / "joined")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert labels(tmp_path / "joined") == list(range(300))
    assert sorted(n for _, batch in batches for n in batch.tolist()) == list(range(2000))
    assert all((images[:, 0, 0, 0] == batch % 256).all() for images, batch in batches)


def test_a_killed_write_resumes(shards, tmp_path):
    code = """
        import loaders, os, sys
        loaders.write(sys.argv[1], sys.argv[2], shard_samples=25,
                      progress=lambda done, _: done == 90 and os.kill(os.getpid(), 9))
    """
    assert run_python(code, TRAIN, tmp_path / "s").returncode == -signal.SIGKILL
    with pytest.raises(LoaderError, match="writing has not finished"):
        Dataset(tmp_path / "s")
    before = {file: file.stat().st_ino for file in (tmp_path / "s").glob("*.records")}
    summary = loaders.write(TRAIN, tmp_path / "s", shard_samples=25, progress=False)
    assert (summary.samples, summary.shards, summary.resumed_shards) == (160, 7, 3)
    assert {file: file.stat().st_ino for file in before} == before
    assert contents(tmp_path / "s") == contents(shards)


def test_an_iterable_resumes(tmp_path):
    interrupted(iter(numbered(200)), tmp_path / "s", 130, shard_samples=30)
    summary = loaders.write(iter(numbered(200)), tmp_path / "s", shard_samples=30, progress=False)
    assert (summary.shards, summary.resumed_shards) == (7, 4)
    assert labels(tmp_path / "s") == list(range(200))


@pytest.mark.parametrize("order", [range(100), [*range(70), *range(199, 69, -1)]])
def test_an_iterable_that_has_changed_is_not_resumed(tmp_path, order):
    samples = numbered(200)
    interrupted(iter(samples), tmp_path / "s", 130, shard_samples=30)
    with pytest.raises(LoaderError, match="does not give the samples that it gave"):
        write((samples[n] for n in order), tmp_path / "s", shard_samples=30)
    assert labels(write((samples[n] for n in order), tmp_path / "s", shard_samples=30)) == [*order]


def test_a_change_at_the_end_is_seen(tmp_path):
    samples = numbered(127)
    interrupted(samples, tmp_path / "s", 120, shard_samples=10)
    samples[70:] = numbered(57)
    assert labels(write(samples, tmp_path / "s", shard_samples=10))[70:] == list(range(57))


def test_a_share_that_fails_costs_no_samples(tmp_path, monkeypatch):
    data, pread = Dataset(VAL), os.pread

    def stale(*arguments):
        if next(calls) > 10:
            raise OSError(errno.ESTALE, "Stale file handle")
        return pread(*arguments)

    calls = itertools.count()
    monkeypatch.setattr(os, "pread", stale)
    with pytest.raises(LoaderError, match="Stale file handle"):
        write(data, tmp_path / "a.records", on_error="skip")


def test_shards_inside_their_source_would_be_a_class(tmp_path):
    shutil.copytree(VAL, tmp_path / "val")
    (tmp_path / "link").symlink_to(tmp_path / "val")
    for name in ("val/out", "link/out"):
        with pytest.raises(LoaderError, match="taken for a class"):
            write(tmp_path / "val", tmp_path / name, shard_samples=10)
    assert len(Dataset(write(tmp_path / "val", tmp_path / "val/../out", shard_samples=10))) == 40


@pytest.mark.parametrize("change", [{"source": numbered(40, 1)}, {"jpeg_quality": 50}])
def test_other_data_or_settings_resume_nothing(tmp_path, change):
    interrupted(numbered(40), tmp_path / "s", 25, shard_samples=10)
    call = {"source": numbered(40), "path": tmp_path / "s", "shard_samples": 10} | change
    assert loaders.write(**call, progress=False).resumed_shards == 0
    assert len(contents(tmp_path / "s")) == 5


def test_the_old_dataset_stays_until_the_new_one_is_whole(tmp_path):
    samples = numbered(200)
    folder = write(samples, tmp_path / "s", shard_samples=50)
    samples[1] = (PIXEL, -5)  # One that the pilot does not look at.
    interrupted(samples, folder, 120, shard_samples=50)
    assert labels(folder) == list(range(200))
    write(samples, folder, shard_samples=50)
    assert labels(folder)[:3] == [0, -5, 2]
    assert len(contents(folder)) == 5


def test_bad_samples_are_all_named_and_tried_again(tmp_path):
    samples = [(b"no image" if n in (3, 10, 11, 12, 13, 14) else PIXEL, n) for n in range(20)]
    types = {"image": loaders.fields.Image(), "label": loaders.fields.Int()}
    options = {"shard_samples": 5, "fields": types, "progress": False}
    with pytest.raises(LoaderError, match=r"(?s)6 of 20 samples are bad.*Sample 3 .*Sample 14 "):
        loaders.write(samples, tmp_path / "s", **options)
    interrupted(samples, tmp_path / "s", 15, shard_samples=5, fields=types, on_error="skip")
    with pytest.raises(LoaderError, match="6 of 20"):
        loaders.write(samples, tmp_path / "s", **options)
    summary = loaders.write(samples, tmp_path / "s", on_error="skip", **options)
    assert (summary.samples, summary.shards, summary.resumed_shards) == (14, 3, 2)
    assert [name for name, _ in summary.skipped] == ["3", "10", "11", "12", "13", "14"]
    interrupted(samples, tmp_path / "t", 15, shard_samples=5, fields=types, on_error="skip")
    assert loaders.write(samples, tmp_path / "t", on_error="skip", **options).resumed_shards == 1


def test_joining_matches_classes_by_name(tmp_path):
    for part, classes in (("a", ["cat", "dog"]), ("b", ["ant", "dog"])):
        for name in classes:
            (tmp_path / part / name).mkdir(parents=True)
            photo(8, 8).save(tmp_path / part / name / f"{part}.png")
    first = write(tmp_path / "a", tmp_path / "first", shard_samples=1)
    second = write(tmp_path / "b", tmp_path / "b.records", jpeg_quality=50)
    loaders.join([first, second], tmp_path / "both")
    loaders.join([first, second], first)
    second.unlink()
    for folder in (tmp_path / "both", first):
        data = Dataset(folder, fields=["label", "source_name"])
        assert data.classes == ["cat", "dog", "ant"]
        assert list(data) == [
            (0, "cat/a.png"),
            (1, "dog/a.png"),
            (2, "ant/b.png"),
            (1, "dog/b.png"),
        ]
        assert data.write_settings == {"write_mode": "jpg"}


def test_joins_that_would_spoil_data_are_refused(tmp_path):
    def part(name, classes, count=2):
        samples = type("Samples", (list,), {"classes": classes})(numbered(count))
        return write(samples, tmp_path / name)

    first, second, folder = part("a", ["x", "y"]), part("b", ["y", "z"]), tmp_path / "s"
    loaders.join([first, second], folder)
    interrupted(numbered(9), tmp_path / "unfinished", 5, shard_samples=2)
    for datasets, target, words in [
        ([folder, part("c", ["x", "x"])], folder, "more than one class named 'x'"),
        ([folder, part("d", ["q", "r"], 3)], folder, "the label 2 and 2 classes"),
        ([folder, second], folder, "already"),
        ([first], tmp_path / "unfinished", "has not finished"),
        ([Dataset(first)], tmp_path / "t", "must hold paths"),
    ]:
        with pytest.raises(LoaderError, match=words):
            loaders.join(datasets, target)
    assert labels(folder) == [0, 1, 1, 2]


def test_joining_keeps_shards_apart_whose_checksums_are_equal(tmp_path, monkeypatch):
    monkeypatch.setattr(checksum, "MASK", 0)
    parts = [write(numbered(2, n), tmp_path / f"{n}", write_mode="raw") for n in (0, 2, 4)]
    loaders.join(parts[:2], folder := tmp_path / "s")
    loaders.join([folder, parts[2]], folder)
    assert [label for _, label in Dataset(folder)] == list(range(6))


def test_joining_copies_where_it_cannot_link(shards, records, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("across devices")

    monkeypatch.setattr(os, "link", refuse)
    assert loaders.join([shards, records], tmp_path / "s").samples == 320
    assert labels(tmp_path / "s") == 2 * labels(records)


def test_what_cannot_be_done_is_refused(shards, records, tmp_path):
    plain = write(numbered(2), tmp_path / "plain.records")
    other = write([(PIXEL, "text")], tmp_path / "other.records")
    for call, words in [
        (lambda: loaders.join([records, other], tmp_path / "s"), "different fields"),
        (lambda: loaders.join([records, plain], tmp_path / "s"), "different classes"),
        (lambda: loaders.join([records, VAL], tmp_path / "s"), "loaders.write converts it"),
        (lambda: loaders.join([records], shards), "name it among the datasets"),
        (lambda: loaders.join(records, tmp_path / "s"), "must be a list"),
        (lambda: write(shards, shards, shard_samples=9), "is the source"),
        (lambda: write(shards, min(shards.iterdir())), "is the source"),
        (lambda: write(Dataset(shards, upright=False), min(shards.iterdir())), "is the source"),
        (lambda: write(VAL, tmp_path, shard_samples=9), "a folder of their own"),
        (lambda: write(VAL, plain, shard_samples=9), "is a file"),
        (lambda: write(VAL, tmp_path / "s.beton", shard_samples=9), "cannot be written in shards"),
        (lambda: write(VAL, tmp_path / "s", shard_samples=0), "shard_samples must be"),
        (lambda: write(VAL, tmp_path / "s", shard_samples=9, shard_bytes=9), "not both"),
        (lambda: Dataset(tmp_path / "*.records"), "loaders.join"),
    ]:
        with pytest.raises(LoaderError, match=words):
            call()
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("fault", ["missing", "swapped", "cut", "outside", "newer"])
def test_a_shard_that_is_not_the_manifests_is_named(tmp_path, fault):
    folder = write(numbered(20, 100), tmp_path / "s", shard_samples=10, write_mode="raw")
    first, second = sorted(folder.glob("*.records"))
    stored, words = json.loads((folder / manifest.NAME).read_text()), second.name
    if fault == "missing":
        second.unlink()
    elif fault in ("swapped", "cut"):
        second.write_bytes(first.read_bytes() if fault == "swapped" else second.read_bytes()[:-1])
    elif fault == "outside":
        stored["shards"][1]["file"] = f"../s/{second.name}"
    else:
        stored["version"], words = 2, "newer loader-workbench"
    (folder / manifest.NAME).write_text(json.dumps(stored))
    with pytest.raises(LoaderError, match=words):
        labels(folder)


def test_splits_of_shards(tmp_path):
    write(VAL, tmp_path / "train", shard_samples=30)
    write(VAL, tmp_path / "val", shard_samples=30, indices=[39, 0])
    assert labels(Dataset(tmp_path, split="val")) == [labels(VAL)[39], 0]


def test_a_compressed_archive_is_sharded(tmp_path):
    archive = ROOT / "tests/sources/fixtures/shard.tar.gz"
    one, many = write(archive, tmp_path / "one"), write(archive, tmp_path / "s", shard_samples=2)
    assert epoch(many) == epoch(one)
