import contextlib
import logging
import os
import secrets
import threading

import pytest

from loaders.storage import requests

SECRET = "a-secret-" + secrets.token_hex(8)


@contextlib.contextmanager
def serving(application, **options):
    """Gives the address of a WSGI server on loopback."""
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True, **options)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


class Server:
    """moto's S3, which notes each request and lets `fault` answer in its place."""

    def __init__(self):
        from moto.server import create_backend_app

        self._s3, self.seen, self.fault = create_backend_app("s3"), [], lambda request: None
        self.earlier_buckets = set()

    def __call__(self, request, respond):
        # The readers of an earlier test's failed epoch may still be trying again.
        if request["PATH_INFO"].split("/")[1] in self.earlier_buckets:
            return self._s3(request, respond)
        self.seen.append(
            (request["REQUEST_METHOD"], request["PATH_INFO"], request.get("HTTP_RANGE"))
        )
        if not (fault := self.fault(request)):
            return self._s3(request, respond)
        status, code, message = fault
        respond(f"{status} {code}", [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()]


@pytest.fixture(scope="session")
def _running_server():
    with serving(server := Server()) as server.address:
        yield server


@pytest.fixture
def server(_running_server, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": _running_server.address,
        "AWS_ACCESS_KEY_ID": "a-key-for-tests",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(requests, "FIRST_PAUSE_S", 0.001)
    monkeypatch.setattr(_running_server, "fault", lambda request: None)
    return _running_server


@pytest.fixture
def s3(server):
    """An independent client."""
    import boto3

    return boto3.client("s3", endpoint_url=server.address)


@pytest.fixture
def bucket(server, s3):
    s3.create_bucket(Bucket=(name := f"b{secrets.token_hex(6)}"))
    yield f"s3://{name}"
    server.earlier_buckets.add(name)
