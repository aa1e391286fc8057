"""A fast path for reading S3: fsspec signs an object's URL once, and plain HTTP fetches ranges.

s3fs holds the GIL for milliseconds per request, which would cap a host at a few hundred a second.
After any failure here the caller reads through s3fs instead, so errors and retries are handled only
in requests.py. http.client is used because it logs nothing, and a signed URL is a credential.
"""

import functools
import http.client
import os
import ssl
import time
import urllib.request
from collections import deque
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import SplitResult, urlsplit

from loaders.storage.requests import bucket_of, file_system, is_s3

_SIGNATURE_LIFETIME_S = 900
_SIGNATURE_RENEWAL_S = 300
_MAX_SIGNATURES = 4096
_TIMEOUT_S = 15
_MAX_FAILURES = 8
"""After so many new connections have failed in a row, the fast path pauses for `_PAUSE_S`."""
_PAUSE_S = 60


@dataclass
class _Bucket:
    """One process's idle connections to a bucket, and its recent failures."""

    idle: deque[http.client.HTTPConnection] = field(default_factory=deque)
    failures: int = 0
    paused_until_s: float = 0.0


_buckets: dict[tuple[int, str], _Bucket] = {}


def fetch(url: str, offset: int = 0, length: int | None = None) -> bytes | None:
    """Reads a range, or the whole object. Returns None if the caller must read it with fsspec."""
    if not is_s3(url):
        return None
    bucket = _buckets.setdefault((os.getpid(), bucket_of(url)), _Bucket())
    if time.monotonic() < bucket.paused_until_s:
        return None
    headers = {} if length is None else {"Range": f"bytes={offset}-{offset + length - 1}"}
    expected_status = HTTPStatus.PARTIAL_CONTENT if headers else HTTPStatus.OK
    is_reused = bool(bucket.idle)
    connection = None
    try:
        target = _signed_url(url, time.time() // _SIGNATURE_RENEWAL_S)
        connection = bucket.idle.pop() if is_reused else _connect(target)
        connection.request("GET", f"{target.path}?{target.query}", headers=headers)
        response = connection.getresponse()
        if response.status == expected_status and length in (None, response.length):
            data = response.read()
            bucket.idle.append(connection)
            bucket.failures = 0
            return data
    except Exception:
        pass  # If the fault is real, fsspec meets it too and reports it.
    if connection:
        connection.close()
    bucket.idle = deque()  # The others may have been idle for too long as well.
    if not is_reused:
        bucket.failures += 1
    if bucket.failures >= _MAX_FAILURES:
        bucket.paused_until_s = time.monotonic() + _PAUSE_S
    return None


@functools.lru_cache(_MAX_SIGNATURES)
def _signed_url(url: str, _period: float) -> SplitResult:
    """Signs a URL. `_period` is only a key of the cache, so that a new period signs again."""
    return urlsplit(str(file_system(url).sign(str(url), expiration=_SIGNATURE_LIFETIME_S)))


def _connect(target: SplitResult) -> http.client.HTTPConnection:
    """Makes a direct connection. It refuses to go round a proxy that the user has set."""
    has_proxy = target.scheme in urllib.request.getproxies()
    if has_proxy and not urllib.request.proxy_bypass(target.netloc):
        raise ConnectionError("it is behind a proxy")
    if target.scheme == "http":
        return http.client.HTTPConnection(target.netloc, timeout=_TIMEOUT_S)
    return http.client.HTTPSConnection(target.netloc, timeout=_TIMEOUT_S, context=_ssl_context())


@functools.cache
def _ssl_context() -> ssl.SSLContext:
    return ssl.create_default_context(cafile=os.environ.get("AWS_CA_BUNDLE"))
