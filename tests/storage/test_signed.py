"""Reading S3 through signed URLs, and falling back on s3fs."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.seaweed import self_signed
from loaders import Dataset, LoaderError, LoaderWarning
from loaders.storage.locations import open_file
from loaders.storage.remote import RemoteFile
from tests.storage.common import epoch
from tests.storage.conftest import SECRET, serving
from tests.storage.test_object_storage import ODD_KEYS, upload
from tests.support import encoded, photo

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::loaders.LoaderWarning")]


def is_signed(request):
    return "X-Amz-Signature" in request["QUERY_STRING"]


@pytest.fixture
def seen(server):
    """The requests that have a signed URL."""
    seen = []
    server.fault = lambda request: is_signed(request) and seen.append(request)
    return seen


@pytest.fixture
def remote(s3, bucket, records):
    return upload(s3, records, f"{bucket}/train.records")


def test_samples_come_through_signed_urls_over_tls(
    server, remote, records, seen, tmp_path, monkeypatch
):
    certificate, key = self_signed(tmp_path)
    with serving(server, ssl_context=(certificate, key)) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", address.replace("http:", "https:"))
        monkeypatch.setenv("AWS_CA_BUNDLE", certificate)
        assert epoch(remote, order="random") == epoch(records, order="random")
    assert len(seen) > 160
    assert {request["wsgi.url_scheme"] for request in seen} == {"https"}


def test_a_bucket_in_another_region(server, s3, bucket):
    def refuse_other_regions(request):
        if not is_signed(request):
            return None
        region = parse_qs(request["QUERY_STRING"])["X-Amz-Credential"][0].split("/")[2]
        regions.append(region)
        if region == "eu-west-2":
            return None
        all_have_asked.wait(30)
        return 400, "AuthorizationQueryParametersError", "No"

    def read(_):
        return open_file(f"{far}/a").read(3, 4)

    far, regions, all_have_asked = f"{bucket}-far", [], threading.Barrier(16)
    s3.create_bucket(Bucket=far[5:], CreateBucketConfiguration={"LocationConstraint": "eu-west-2"})
    s3.put_object(Bucket=far[5:], Key="a", Body=b"content")
    assert open_file(f"{far}/a").size_bytes == 7
    server.fault = refuse_other_regions
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(read, range(48))) == {b"tent"}
    assert regions == ["us-east-1"] * 16 + ["eu-west-2"] * 32


def test_each_odd_key_gives_its_own_object(s3, bucket, server):
    keys = ["a/b", "b", "a%b", "a+b", "ä~*", *(key for key in ODD_KEYS if "./" not in key)]
    for key in keys:
        s3.put_object(Bucket=bucket[5:], Key=key, Body=key.encode())
    assert [open_file(f"{bucket}/{key}").read_all().decode() for key in keys] == keys


def test_falling_back_is_said_once(server, remote, records):
    def refuse(request):
        refused.append(is_signed(request))
        return refused[-1] and (403, "AccessDenied", SECRET)

    refused = []
    server.fault = refuse
    with pytest.warns(LoaderWarning, match="is being read through s3fs.*status 403") as warned:
        assert epoch(remote, order="random", num_workers=0) == epoch(records, order="random")
    assert [SECRET in str(warning.message) for warning in warned] == [False]
    assert sum(refused) == 8


def test_missing_objects_do_not_pause_the_fast_path(s3, bucket, seen):
    s3.put_object(Bucket=bucket[5:], Key="a", Body=b"content")
    for number in range(10):
        with pytest.raises(LoaderError, match="No such file"):
            open_file(f"{bucket}/{number}").read(0, 4)
    seen.clear()
    assert open_file(f"{bucket}/a").read(3, 4) == b"tent"
    assert len(seen) == 1


@pytest.mark.parametrize("group_rows", [50, 400])
def test_parquet_is_read_only_as_far_as_it_is_needed(s3, bucket, monkeypatch, group_rows):
    def read(file, offset, length):
        with lock:
            lengths.append(length)
        return usual_read(file, offset, length)

    rng = np.random.default_rng(0)
    images = [
        {"bytes": encoded(photo(8, 8)) + rng.bytes(60_000), "path": f"{n}"} for n in range(400)
    ]
    table = pa.table({"image": images, "label": [n % 7 for n in range(400)]})
    pq.write_table(
        table, file := io.BytesIO(), group_rows, write_batch_size=8, use_dictionary=False
    )
    s3.put_object(Bucket=bucket[5:], Key="a.parquet", Body=file.getvalue())
    lengths, lock, usual_read = [], threading.Lock(), RemoteFile.read
    monkeypatch.setattr(RemoteFile, "read", read)
    data = Dataset(f"{bucket}/a.parquet")
    assert sum(lengths) < 0.2e6  # Of 24 MB.
    assert data[8][1] == 1
    assert sum(lengths) < 6e6
