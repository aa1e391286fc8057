import collections
import json
import multiprocessing
import os
import re
import signal
import tempfile
import time
import traceback
import zipfile
from pathlib import Path

import fsspec
import pytest
import torch
from PIL import Image

import loaders
import workbench as wb
from loaders import Dataset, Loader, LoaderError
from loaders import transforms as T
from loaders.errors import StorageError
from loaders.storage import requests
from loaders.storage.locations import open_binary, open_file
from loaders.storage.remote import Url
from tests.loading.test_head_start import settle
from tests.storage.common import contents, epoch
from tests.storage.conftest import SECRET
from tests.support import AUGMENT, ROOT, TRAIN, VAL, encoded, run_python, write

pytestmark = pytest.mark.slow

FIXTURES = ROOT / "tests/sources/fixtures"


def upload(s3, local, url):
    bucket, _, key = url.removeprefix("s3://").partition("/")
    for file in [local] if local.is_file() else filter(Path.is_file, local.rglob("*")):
        name = str(Path(key, file.relative_to(local)))
        s3.put_object(Bucket=bucket, Key=name, Body=file.read_bytes())
    return url


def objects(s3, bucket):
    name = bucket.removeprefix("s3://")
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket=name).get("Contents", [])]
    return {key: s3.get_object(Bucket=name, Key=key)["Body"].read() for key in keys}


@pytest.fixture
def remote(s3, bucket, records):
    return upload(s3, records, f"{bucket}/train.records")


def test_writing_gives_the_local_bytes(s3, bucket, tmp_path):
    for name, options in {"a.records": {}, "a.beton": {}, "s": {"shard_samples": 15}}.items():
        write(VAL, tmp_path / name, **options)
        summary = loaders.write(VAL, f"{bucket}/{name}", progress=False, **options)
        assert epoch(summary.path) == epoch(tmp_path / name)
    local = {str(f.relative_to(tmp_path)): f.read_bytes() for f in tmp_path.rglob("*.*")}
    assert objects(s3, bucket) == local


@pytest.mark.parametrize("is_sharded", [False, True])
@pytest.mark.parametrize("order", ["sequential", "quasi_random", "random"])
def test_neighbours_share_a_request(server, bucket, remote, records, order, is_sharded):
    if is_sharded:
        remote = write(records, f"{bucket}/s", write_mode="original", shard_samples=70)
    server.seen.clear()
    assert epoch(remote, order=order) == epoch(records, order=order)
    assert len(server.seen) > 160 if order == "random" else len(server.seen) < 25


@pytest.mark.parametrize("order", ["sequential", "quasi_random", "random"])
def test_a_head_start_changes_no_batch(remote, records, order):
    options = {"transforms": [T.RandomResizedCrop(8)], "order": order, "indices": range(60)}
    there, here = (Loader(data, 12, **options) for data in (remote, records))
    for _ in range(2):
        torch.testing.assert_close(list(there), list(here), rtol=0, atol=0)
        settle()


def test_a_missing_object_is_skipped_and_an_outage_is_not(server, s3, bucket):
    upload(s3, VAL, f"{bucket}/val")
    loader = Loader(f"{bucket}/val", 8, transforms=AUGMENT, on_error="skip", head_start=False)
    s3.delete_object(Bucket=bucket.removeprefix("s3://"), Key="val/astronaut/00.jpg")
    with pytest.warns(loaders.LoaderWarning, match="astronaut/00.jpg"):
        assert sum(len(images) for images, _ in loader) == 39
    server.fault = lambda _: (503, "SlowDown", "Busy")
    with pytest.raises(StorageError, match="Cannot read"):
        list(loader)
    assert len(loader.skipped) == 1


def test_requests_overlap(server, remote):
    active, peaks = [], []

    def wait(_):
        active.append(1)
        time.sleep(0.1)
        peaks.append(len(active))
        active.pop()

    loader = Loader(remote, 80, transforms=AUGMENT, order="random")
    server.fault = wait
    list(loader)
    assert max(peaks) > 4


@pytest.mark.filterwarnings("ignore::loaders.LoaderWarning")
@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("images", {}),
        ("images/", {"label": False}),
        ("shards", {}),
        ("shards/part-{000..001}.tar", {}),
        ("shards/part-00?.tar", {}),
        ("shard.tar.gz", {}),
        ("classic", {"split": "train"}),
        ("classic.tfrecord.gz", {}),
        ("tfds", {}),
        ("images.parquet", {}),
    ],
)
def test_every_source(s3, bucket, tmp_path, path, options):
    upload(s3, FIXTURES, f"{bucket}/data")
    here, there = (Dataset(f"{top}/{path}", **options) for top in (FIXTURES, f"{bucket}/data"))
    one, other = (
        write(d, tmp_path / n, write_mode="original") for d, n in ((here, "a"), (there, "b"))
    )
    assert one.read_bytes() == other.read_bytes()
    if not path.endswith((".gz", ".parquet")):
        assert epoch(there, fields=None) == epoch(here, fields=None)


def test_a_table_and_a_zip(s3, bucket, tmp_path):
    with zipfile.ZipFile(tmp_path / "images.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in (FIXTURES / "images").glob("*/*"):
            archive.write(file, file.name)
    (tmp_path / "t.csv").write_text("id,kind\nrocket1,b\ncat0,a\n")
    upload(s3, tmp_path, f"{bucket}/d")
    upload(s3, FIXTURES / "images", f"{bucket}/images")
    s3.put_object(Bucket=bucket[5:], Key="images/cat/", Body=b"")  # As a web console makes.
    expected = epoch(loaders.Table(tmp_path / "t.csv", tmp_path / "images.zip"))
    for table in (tmp_path / "t.csv", f"{bucket}/d/t.csv"):
        for root in (f"{bucket}/d/images.zip", f"{bucket}/images"):
            assert epoch(loaders.Table(table, root)) == expected


def test_another_file_system(tmp_path, records):
    folder = write(records, f"memory://{tmp_path.name}/s", write_mode="original", shard_samples=70)
    assert epoch(folder) == epoch(f"file://{records}")


def test_a_file_system_that_wraps_another(tmp_path, monkeypatch):
    options = {"target_protocol": "memory", "cache_storage": str(tmp_path)}
    monkeypatch.setitem(fsspec.config.conf, "simplecache", options)
    for name in ("cat/1.png", "dog/2.png"):
        image = encoded(Image.new("RGB", (3, 2)), "PNG")
        fsspec.filesystem("memory").pipe(f"{tmp_path.name}/{name}", image)
    data = Dataset(f"simplecache://{tmp_path.name}", fields=["source_name", "label", "image"])
    assert [(name, label, image.shape) for name, label, image in data] == [
        ("cat/1.png", 0, (2, 3, 3)),
        ("dog/2.png", 1, (2, 3, 3)),
    ]


def test_joining_across_storage(s3, bucket, remote, records, tmp_path):
    loaders.join([remote, write(VAL, tmp_path / "val")], f"{bucket}/all")
    loaders.join([f"{bucket}/all"], tmp_path / "all")
    assert epoch(tmp_path / "all")[:10] == epoch(records)
    assert {f"all/{n}": b for n, b in contents(tmp_path / "all").items()}.items() < objects(
        s3, bucket
    ).items()


@pytest.mark.filterwarnings("ignore:.*is being read through s3fs")
def test_passing_faults_are_tried_again(server, bucket, records):
    tries = collections.Counter()

    def fail_twice(request):
        tries[key := server.seen[-1]] += 1
        return tries[key] <= 2 and (503, "SlowDown", "Reduce your request rate")

    server.fault = fail_twice
    remote = write(records, f"{bucket}/s", write_mode="original", shard_samples=70)
    assert epoch(remote) == epoch(records)
    assert min(tries.values()) > 2


def test_a_failed_part_of_an_upload_is_sent_again_alone(server, s3, bucket, monkeypatch):
    pytest.importorskip("s3fs", minversion="2026.1")
    monkeypatch.setattr("s3fs.core.calculate_chunksize", lambda *_, **__: 5 * 2**20)
    sent = collections.Counter()

    def fail_each_part_once(request):
        part = re.search(r"partNumber=(\d+)", request["QUERY_STRING"])
        sent[part[1] if part else request["QUERY_STRING"]] += 1
        return part and sent[part[1]] == 1 and (500, "InternalError", "It broke")

    server.fault = fail_each_part_once
    blobs = [bytes([n]) * 2**20 for n in range(17)]
    assert [blob for (blob,) in Dataset(write(blobs, f"{bucket}/a"))] == blobs
    assert [sent[name] for name in ("uploads", "1", "2", "3", "4")] == [1, 2, 2, 2, 2]


def test_a_failed_page_of_a_listing_is_fetched_again_alone(server, s3, bucket, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "15")
    photos, pages = upload(s3, VAL, f"{bucket}/photos"), collections.Counter()

    def fail_each_later_page_once(request):
        query = request["QUERY_STRING"]
        pages[query] += 1
        return "continuation" in query and pages[query] == 1 and (503, "SlowDown", "Busy")

    server.fault = fail_each_later_page_once
    assert len(Url(photos).sizes_below()) == 40
    assert list(pages.values()) == [1, 2, 2]


@pytest.mark.parametrize("name", ["a.records", "a.beton"])
def test_a_conversion_that_cannot_be_uploaded_is_kept(server, bucket, tmp_path, monkeypatch, name):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    server.fault = lambda r: r["REQUEST_METHOD"] == "PUT" and (403, "AccessDenied", "Read only")
    with pytest.raises(LoaderError, match="Read only"):
        write(VAL, f"{bucket}/.scratch/{name}")
    assert not list(tmp_path.iterdir())
    with pytest.raises(LoaderError, match=r"Read only\. The finished file is kept") as caught:
        write(VAL, f"{bucket}/{name}", write_mode="raw")
    (kept,) = tmp_path.glob(f"*/{name}")
    assert f"{kept}. Copy it to {bucket}/{name}." in str(caught.value)
    assert kept.read_bytes() == write(VAL, tmp_path / name, write_mode="raw").read_bytes()


def test_a_lasting_fault_names_the_object_after_growing_pauses(server, remote, monkeypatch):
    data, pauses = Dataset(remote), []
    data[0]
    server.fault = lambda _: (500, "InternalError", "It broke")
    monkeypatch.setattr(requests, "time", type("Clock", (), {"sleep": pauses.append}))
    with pytest.raises(LoaderError, match=remote):
        data[0]
    assert len(pauses) == 7
    assert pauses[-1] > 10 * pauses[0]
    # The epoch comes last, since its other readers go on pausing after the error.
    with pytest.raises(LoaderError, match=rf"{remote} after 8 tries: It broke"):
        epoch(data)


@pytest.mark.parametrize(
    ("status", "code", "tries"),
    [
        (400, "InvalidArgument", 1),
        (405, "MethodNotAllowed", 1),
        (416, "InvalidRange", 1),
        (400, "RequestTimeout", 8),
        (429, "TooManyRequests", 8),
    ],
)
def test_only_what_may_pass_is_tried_again(server, bucket, status, code, tries):
    server.seen.clear()
    server.fault = lambda _: (status, code, "No")
    with pytest.raises(LoaderError, match="Cannot read"):
        open_file(f"{bucket}/a").read(0, 10)
    assert len(server.seen) == 1 + tries  # The first is the signed URL's.


def test_a_failed_write_resumes(server, s3, bucket):
    server.fault = lambda r: r["PATH_INFO"].endswith("2.records") and (403, "AccessDenied", "No")
    with pytest.raises(LoaderError, match=r"00002\.records"):
        write(VAL, f"{bucket}/s", shard_samples=10)
    server.fault = lambda _: None
    assert loaders.write(VAL, f"{bucket}/s", shard_samples=10, progress=False).resumed_shards == 2


@pytest.mark.parametrize("options", [{}, {"shard_samples": 10}])
def test_an_outage_skips_no_sample(server, s3, bucket, tmp_path, options):
    photos = Dataset(upload(s3, VAL, f"{bucket}/photos"))
    expected = epoch(write(photos, tmp_path / "out", **options))
    server.fault = lambda r: "coffee" in r["PATH_INFO"] and (503, "SlowDown", "Busy")
    with pytest.raises(LoaderError, match="after 8 tries"):
        write(photos, tmp_path / "out", on_error="skip", **options)
    assert epoch(tmp_path / "out") == expected


def test_an_object_that_changes_but_keeps_its_size_is_staged_again(s3, bucket, tmp_path):
    for level in (10, 200):
        body = encoded(Image.new("RGB", (4, 4), (level,) * 3), "BMP")
        s3.put_object(Bucket=bucket[5:], Key="photos/a.bmp", Body=body)
        for _ in range(2):
            ((images,),) = Loader(f"{bucket}/photos", stage_to=tmp_path)
            assert images.unique().tolist() == [level]


def test_names_that_could_be_mistaken(bucket):
    assert len(Dataset(write(VAL, f"{bucket}/d/w[1].records"))) == 40
    with pytest.raises(LoaderError, match="is a folder"):
        write(VAL, f"{bucket}/d")


ODD_KEYS = ["a?b", "a#b", "a%20b", "a b", "a//b", "a/./b", "a/../b", "a[1]", "a.", "a::b"]


@pytest.mark.parametrize("key", ODD_KEYS)
def test_a_key_is_never_normalised_or_parsed(key):
    url = Url("s3://bucket/folder") / key
    assert url == f"s3://bucket/folder/{key}"
    assert url.name == key.split("/")[-1]
    assert url.parent / url.name == url
    assert url.bucket == "s3://bucket"


@pytest.mark.parametrize("key", ["a?b", "a#b", "a%20b", "a b", "a[1]", "a."])
def test_an_object_with_an_odd_key_is_listed_and_read(s3, bucket, key):
    s3.put_object(Bucket=bucket[5:], Key=f"folder/{key}", Body=b"content")
    folder = Url(bucket) / "folder"
    assert folder.sizes_below() == {key: 7}
    assert open_file(folder / key).read(3, 4) == b"tent"
    with open_binary(folder / key) as stream:
        assert stream.read() == b"content"


def test_a_stream_seeks_like_a_file_and_is_tried_again(server, s3, bucket):
    s3.put_object(Bucket=bucket[5:], Key="a", Body=b"one\ntwo\nthree")
    server.seen.clear()
    server.fault = lambda _: len(server.seen) in (2, 3) and (503, "SlowDown", "Busy")
    with open_binary(f"{bucket}/a") as stream:
        assert stream.readline() == b"one\n"
        assert stream.read(4) == b"two\n"
        # The size, the signed URL's failure, fsspec's failure, and one read that fills the buffer.
        assert [method for method, _, _ in server.seen] == ["HEAD", "GET", "GET", "GET"]
        assert stream.seek(-5, os.SEEK_END) == 8
        assert stream.read(100) == b"three"
        assert stream.read() == b""
        with pytest.raises(OSError, match="before"):
            stream.seek(-100, os.SEEK_END)


@pytest.mark.parametrize("start", ["S3://", " s3://", "simplecache::s3://"])
def test_a_mistyped_url_is_no_folder_and_shows_no_password(start):
    url = f"{start}me:{SECRET}@b/a"
    for call in (lambda: write(VAL, url), lambda: Dataset(url), lambda: loaders.join(url, "a")):
        with pytest.raises(LoaderError, match="must be") as caught:
            call()
        assert SECRET not in str(caught.value)


def test_an_unset_bucket_writes_nowhere_else(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in ("s3://", f"s3:///{bucket[5:]}/a"):
        with pytest.raises(LoaderError, match="no bucket"):
            write(VAL, url)


@pytest.mark.parametrize("shards", ["part-*.tar", "part-{000..001}.tar", "part-00[01].tar"])
def test_brackets_in_the_name_of_a_real_folder_match_no_other_folder(s3, bucket, shards):
    upload(s3, FIXTURES / "shards", f"{bucket}/run[1]")
    upload(s3, FIXTURES / "shards/part-000.tar", f"{bucket}/run1/part-000.tar")
    assert len(Dataset(f"{bucket}/run[1]/{shards}")) == len(Dataset(FIXTURES / "shards"))
    assert len(Dataset(f"{bucket}/run[12]/part-*.tar")) < len(Dataset(FIXTURES / "shards"))


def test_what_is_missing_is_named(bucket):
    for url in (f"{bucket}/none.records", f"{bucket}/*.tar"):
        with pytest.raises(LoaderError, match="No such file") as caught:
            Dataset(url)
        assert url in str(caught.value)
    with pytest.raises(LoaderError, match="made a Path"):
        write(VAL, Path(bucket, "a.records"))
    with pytest.raises(LoaderError, match="local path"):
        Loader(VAL, stage_to=bucket)
    with pytest.raises(LoaderError, match="nosuch"):
        Dataset("nosuch://a/b")


def test_a_missing_bucket_is_found_before_the_work(server, bucket, records):
    url, done = f"{bucket}x/a", []
    server.seen.clear()
    for call in (
        lambda: Dataset(url),
        lambda: loaders.write(VAL, url, progress=lambda *_: done.append(1)),
        lambda: loaders.write(VAL, url, progress=lambda *_: done.append(1), shard_samples=9),
        lambda: loaders.join([records], url),
    ):
        with pytest.raises(LoaderError, match=f"{url}: there is no such bucket"):
            call()
    assert not done
    assert "PUT" not in {method for method, _, _ in server.seen}


def test_no_credential_is_shown(server, remote):
    data = Dataset(remote)
    server.fault = lambda r: (403, "AccessDenied", f"{SECRET} in {r.get('HTTP_AUTHORIZATION')}")
    in_urls = [f"s3://me:{SECRET}@b/a", f"{remote}?token={SECRET}"]
    for call in (
        lambda: data[0],
        lambda: Dataset(in_urls[0]),
        lambda: write(VAL, in_urls[1]),
        lambda: Dataset(server.address.replace("//", f"//{SECRET}@") + "/a"),
    ):
        with pytest.raises(LoaderError) as caught:
            call()
        shown = "".join(traceback.format_exception(caught.value))
        assert SECRET not in shown
        assert "a-key-for-tests" not in shown


@pytest.mark.parametrize("limit_bytes", [None, 1e6])
def test_staging(server, remote, records, tmp_path, limit_bytes):
    options = {"order": "quasi_random", "fields": ["image", "label"]}
    data, expected = Dataset(remote), epoch(records, **options)
    for _ in range(2):
        server.seen.clear()
        assert epoch(data, stage_to=tmp_path, stage_bytes=limit_bytes, **options) == expected
    (staged,) = tmp_path.glob("*/data")
    if limit_bytes:
        assert 0.9e6 < staged.stat().st_size <= 1e6
    else:
        assert [seen[2] for seen in server.seen] == ["bytes=0-63"]  # Whether it has changed.


def test_a_fork_makes_its_own_connections(remote):
    data = Dataset(remote)
    data[0]
    child = multiprocessing.get_context("fork").Process(target=data.__getitem__, args=(1,))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_the_profiler_sees_read_stalls(server, remote):
    server.fault = lambda _: time.sleep(0.02)
    loader = Loader(remote, 16, transforms=AUGMENT, order="random", read_concurrency=8)
    profile = wb.profile(loader, seconds=0.3)
    assert profile.bottleneck == "read"
    assert profile.advice.load == {"order": "quasi_random"}
    assert "Object storage" in profile.cache.notes[0]


def test_a_sweep_against_the_bucket(s3, bucket, tmp_path, in_this_process):
    for split in ("train", "val"):
        upload(s3, VAL, f"{bucket}/photos/{split}")
    grid = {"jpeg_quality": 75, "num_workers": 2, "crop_size": 32, "rounds": 1, "window_s": 0.01}
    study = wb.sweep(
        f"{bucket}/photos/train", scratch=f"{bucket}/tmp", sample_size=12, progress=False, **grid
    )
    frame, choice = study.to_frame(), study.recommend()
    assert frame.error.isna().all()
    assert set(frame.cached_share) == {0}
    assert choice.load["order"] == "quasi_random"
    assert f"{bucket}/photos/val" in choice.snippet()
    assert not [key for key in objects(s3, bucket) if key.startswith("tmp")]
    study.save(tmp_path / "study.json")
    choice.report(tmp_path / "report.html")
    choice.export(tmp_path / "loader.toml")
    for text in contents(tmp_path).values():
        assert SECRET.encode() not in text
        assert b"a-key-for-tests" not in text


def test_a_kill_leaves_no_trial_file_in_the_bucket(s3, bucket):
    code = """
        import os, sys
        from loaders.storage.remote import Url
        from loaders.storage.uploads import upload
        from workbench.measuring.trials.scratch import scratch_folder
        with scratch_folder(Url(sys.argv[1])) as folder:
            upload(sys.argv[2], folder / "trial")
            assert (folder / "trial").exists()
            os.kill(os.getpid(), 9)
    """
    assert run_python(code, bucket, TRAIN / "coffee/00.jpg").returncode == -signal.SIGKILL
    while s3.list_objects_v2(Bucket=bucket[5:])["KeyCount"]:  # Or the test times out.
        time.sleep(0.1)


def test_the_commands(bucket, capsys):
    from workbench.cli import app

    for line in (
        f"write {VAL} {bucket}/a --shard-size 300kB --quiet",
        f"join {bucket}/a {bucket}/a --out {bucket}/b",
        f"inspect {bucket}/b --json",
    ):
        capsys.readouterr()
        app(line.split(), standalone_mode=False)
    facts = json.loads(capsys.readouterr().out)
    assert (facts["path"], facts["samples"]) == (f"{bucket}/b", 80)
    assert facts["shards"] > 2
