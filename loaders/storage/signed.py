"""A short cut for reading S3: fsspec signs an object's URL once, and plain HTTP fetches ranges.

s3fs holds the GIL for milliseconds per request, which would cap a host at a few hundred a second.
Whatever goes wrong here is left to it, so errors and retries have one home. http.client is used
because it logs nothing, and a signed URL is a credential.
"""

import functools
import http.client
import os
import ssl
import time
import urllib.request
from collections import deque
from urllib.parse import SplitResult, urlsplit

from loaders.storage.requests import S3_SCHEMES, file_system

_VALID_S, _RENEWED_S, _TIMEOUT_S = 900, 300, 15
_MOST_FAILURES, _REST_S = 8, 60


class _Host:
    def __init__(self) -> None:
        self.idle: deque[http.client.HTTPConnection] = deque()
        self.failures, self.rests_until_s = 0, 0.0


_hosts: dict[tuple[int, str], _Host] = {}


def fetch(url: str, offset: int = 0, length: int | None = None) -> bytes | None:
    """A range, or the whole object. None if it has to be read the usual way."""
    if not url.startswith(tuple(f"{scheme}://" for scheme in S3_SCHEMES)):
        return None
    host = _hosts.setdefault((os.getpid(), url.split("/")[2]), _Host())
    if time.monotonic() < host.rests_until_s:
        return None
    headers = {} if length is None else {"Range": f"bytes={offset}-{offset + length - 1}"}
    connection, is_reused = None, bool(host.idle)
    try:
        target = _signed(url, time.time() // _RENEWED_S)
        connection = host.idle.pop() if is_reused else _connect(target)
        connection.request("GET", f"{target.path}?{target.query}", headers=headers)
        response = connection.getresponse()
        if response.status == (206 if headers else 200) and length in (None, response.length):
            data = response.read()
            host.idle.append(connection)
            host.failures = 0
            return data
    except Exception:
        pass
    if connection:
        connection.close()
    host.idle = deque()  # The others may have been idle for too long as well.
    host.failures += not is_reused
    if host.failures >= _MOST_FAILURES:
        host.rests_until_s = time.monotonic() + _REST_S
    return None


@functools.lru_cache(4096)
def _signed(url: str, _period: float) -> SplitResult:
    return urlsplit(str(file_system(url).sign(str(url), expiration=_VALID_S)))


def _connect(target: SplitResult) -> http.client.HTTPConnection:
    if target.scheme in urllib.request.getproxies() and not urllib.request.proxy_bypass(
        target.netloc
    ):
        raise ConnectionError("it is behind a proxy")
    if target.scheme == "http":
        return http.client.HTTPConnection(target.netloc, timeout=_TIMEOUT_S)
    return http.client.HTTPSConnection(target.netloc, timeout=_TIMEOUT_S, context=_trust())


@functools.cache
def _trust() -> ssl.SSLContext:
    return ssl.create_default_context(cafile=os.environ.get("AWS_CA_BUNDLE"))
