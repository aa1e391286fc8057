"""Reading S3 with obstore, and falling back on s3fs."""

import io
import sys
import threading

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.seaweed import self_signed
from loaders import Dataset, LoaderWarning
from loaders.storage.locations import open_file
from loaders.storage.remote import RemoteFile
from tests.storage.common import epoch
from tests.storage.conftest import SECRET, serving
from tests.storage.test_object_storage import ODD_KEYS, upload
from tests.support import encoded, photo

pytestmark = pytest.mark.filterwarnings("error::loaders.LoaderWarning")


def is_obstore(request):
    return "botocore" not in request.get("HTTP_USER_AGENT", "").lower()


@pytest.fixture
def seen(server):
    """The requests of obstore."""
    seen = []
    server.fault = lambda request: is_obstore(request) and seen.append(request)
    return seen


@pytest.fixture
def remote(s3, bucket, records):
    return upload(s3, records, f"{bucket}/train.records")


def test_samples_come_through_obstore_over_tls(
    server, remote, records, seen, tmp_path, monkeypatch
):
    certificate, key = self_signed(tmp_path)
    with serving(server, ssl_context=(certificate, key)) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", address.replace("http:", "https:"))
        monkeypatch.setenv("AWS_CA_BUNDLE", certificate)
        assert epoch(remote, order="random") == epoch(records, order="random")
    assert len(seen) > 160
    assert {request["wsgi.url_scheme"] for request in seen} == {"https"}


def test_a_bucket_in_another_region(server, s3, bucket, records):
    def refuse_other_regions(request):
        if request["REQUEST_METHOD"] == "GET" and is_obstore(request):
            regions.append(request["HTTP_AUTHORIZATION"].split("/")[2])
            return regions[-1] != "eu-west-2" and (400, "AuthorizationHeaderMalformed", "No")
        return None

    far, regions = f"{bucket}-far", []
    s3.create_bucket(Bucket=far[5:], CreateBucketConfiguration={"LocationConstraint": "eu-west-2"})
    remote = upload(s3, records, f"{far}/train.records")
    server.fault = refuse_other_regions
    assert epoch(remote, order="random") == epoch(records, order="random")
    assert set(regions) == {"eu-west-2"}


@pytest.mark.parametrize(
    ("settings", "key", "token"),
    [
        ({}, "a-key-for-tests", "a-token-from-the-environment"),
        ({"key": "given", "secret": SECRET}, "given", None),
        (
            {"client_kwargs": {"aws_access_key_id": "mine", "aws_secret_access_key": "x"}},
            "mine",
            None,
        ),
        ({"anon": True}, None, None),
    ],
)
def test_it_has_the_credentials_of_s3fs(s3, bucket, seen, monkeypatch, settings, key, token):
    s3.put_object(Bucket=bucket[5:], Key="a", Body=b"content", ACL="public-read")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "a-token-from-the-environment")
    monkeypatch.setitem(fsspec.config.conf, "s3", settings)
    assert open_file(f"{bucket}/a").read(3, 4) == b"tent"
    (request,) = seen
    sent_key = request.get("HTTP_AUTHORIZATION", "").partition("Credential=")[2].partition("/")[0]
    assert (sent_key or None, request.get("HTTP_X_AMZ_SECURITY_TOKEN")) == (key, token)


def test_each_odd_key_gives_its_own_object(s3, bucket, server):
    keys = ["a/b", "b", "a%b", "a+b", "ä~*", *(key for key in ODD_KEYS if "./" not in key)]
    for key in keys:
        s3.put_object(Bucket=bucket[5:], Key=key, Body=key.encode())
    assert [open_file(f"{bucket}/{key}").read_all().decode() for key in keys] == keys


@pytest.mark.parametrize("cause", ["PermissionDeniedError", "obstore is missing"])
def test_falling_back_is_said_once(server, remote, records, monkeypatch, cause):
    def refuse(request):
        refused.append(is_obstore(request))
        return refused[-1] and (403, "AccessDenied", SECRET)

    refused = []
    server.fault = refuse
    if "missing" in cause:
        monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.warns(LoaderWarning, match=f"is read through s3fs.*{cause}") as warned:
        assert epoch(remote, order="random", num_workers=0) == epoch(records, order="random")
    assert [SECRET in str(warning.message) for warning in warned] == [False]
    assert sum(refused) == (0 if "missing" in cause else 8)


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
