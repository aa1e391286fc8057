"""A fast path for reading S3: fsspec signs an object's URL once, and plain HTTP fetches ranges.

s3fs holds the GIL for milliseconds per request, which would cap a host at a few hundred a second.
After any failure here s3fs does the reading, so errors and retries are handled only in requests.py.
http.client is used because it logs nothing, and a signed URL is a credential. obstore is no faster,
and hangs in a forked child, such as a DataLoader's worker, once the parent has used it.
"""

import functools
import http.client
import os
import ssl
import time
import urllib.request
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import SplitResult, urlsplit

from loaders.errors import warn
from loaders.storage.requests import bucket_of, file_system, is_s3

_SIGNATURE_LIFETIME_S = 900
_SIGNATURE_RENEWAL_S = 300
_MAX_SIGNATURES = 4096
_TIMEOUT_S = 15
_MAX_FAILURES = 8
"""After so many new connections have failed in a row, the fast path pauses for `_PAUSE_S`."""
_PAUSE_S = 60
_WRONG_REGION_STATUSES = (301, 307, 400)


@dataclass
class _Bucket:
    """One process's idle connections to a bucket, and its recent failures."""

    idle: deque[http.client.HTTPConnection] = field(default_factory=deque)
    is_in_another_region: bool = False
    failures: int = 0
    paused_until_s: float = 0.0
    unsaid_cause: str = ""


class _FastPathError(Exception):
    """A failure whose message holds no URL, and so can be shown."""


_buckets: dict[tuple[int, str], _Bucket] = {}


def fetch(url: str, span: range | None, through_fsspec: Callable[[], bytes]) -> bytes:
    """Reads a span of an object, or all of it. `through_fsspec` does the same more slowly."""
    if not is_s3(url):
        return through_fsspec()
    bucket = _buckets.setdefault((os.getpid(), bucket_of(url)), _Bucket())
    if time.monotonic() >= bucket.paused_until_s:
        has_idle_connection = bool(bucket.idle)
        was_in_another_region = bucket.is_in_another_region
        try:
            return _get(bucket, url, span)
        except Exception as error:  # If the fault is real, fsspec meets it too and reports it.
            bucket.idle = deque()  # The others may have been idle for too long as well.
            has_moved = bucket.is_in_another_region != was_in_another_region
            if not (has_idle_connection or has_moved or isinstance(error, FileNotFoundError)):
                _count_failure(bucket, error)
    data = through_fsspec()
    cause, bucket.unsaid_cause = bucket.unsaid_cause, ""
    if cause:  # Only now is it known that the storage itself works.
        warn(
            f"{bucket_of(url)} is being read through s3fs, at a few hundred requests a second. "
            f"Signed URLs are faster, but {cause}."
        )
    return data


def _get(bucket: _Bucket, url: str, span: range | None) -> bytes:
    headers = {} if span is None else {"Range": f"bytes={span.start}-{span.stop - 1}"}
    expected_status = HTTPStatus.PARTIAL_CONTENT if headers else HTTPStatus.OK
    target = _signed_url(url, bucket.is_in_another_region, time.time() // _SIGNATURE_RENEWAL_S)
    try:
        connection = bucket.idle.pop()
    except IndexError:
        connection = _connect(target)
    with ExitStack() as on_failure:
        on_failure.callback(connection.close)
        connection.request("GET", f"{target.path}?{target.query}", headers=headers)
        response = connection.getresponse()
        if response.status == HTTPStatus.NOT_FOUND:
            raise FileNotFoundError
        if response.status in _WRONG_REGION_STATUSES:
            bucket.is_in_another_region = True
        if response.status != expected_status:
            raise _FastPathError(f"the server answers them with the status {response.status}")
        if span is not None and response.length != len(span):
            raise _FastPathError("the server answers them with the wrong number of bytes")
        data = response.read()
        on_failure.pop_all()
    bucket.idle.append(connection)
    bucket.failures = 0
    return data


def _count_failure(bucket: _Bucket, error: Exception) -> None:
    bucket.failures += 1
    if bucket.failures >= _MAX_FAILURES:
        bucket.paused_until_s = time.monotonic() + _PAUSE_S
    if bucket.failures == _MAX_FAILURES:
        is_ours = isinstance(error, _FastPathError)
        bucket.unsaid_cause = str(error) if is_ours else f"they fail with {type(error).__name__}"


@functools.lru_cache(_MAX_SIGNATURES)
def _signed_url(url: str, finds_region: bool, _period: float) -> SplitResult:
    """Signs a URL. `_period` is only a key of the cache, so that a new period signs again."""
    system = file_system(url, finds_region=finds_region)
    return urlsplit(str(system.sign(str(url), expiration=_SIGNATURE_LIFETIME_S)))


def _connect(target: SplitResult) -> http.client.HTTPConnection:
    """Makes a direct connection. It refuses to go round a proxy that the user has set."""
    has_proxy = target.scheme in urllib.request.getproxies()
    if has_proxy and not urllib.request.proxy_bypass(target.netloc):
        raise _FastPathError("they are not sent through a proxy")
    if target.scheme == "http":
        return http.client.HTTPConnection(target.netloc, timeout=_TIMEOUT_S)
    return http.client.HTTPSConnection(target.netloc, timeout=_TIMEOUT_S, context=_ssl_context())


@functools.cache
def _ssl_context() -> ssl.SSLContext:
    return ssl.create_default_context(cafile=os.environ.get("AWS_CA_BUNDLE"))
