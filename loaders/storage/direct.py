"""The fast way to read S3: obstore, with the address, region and credentials that s3fs has found.

s3fs holds the GIL for milliseconds per request, and Python's TLS takes it for every 16 kB. obstore
does without it for a whole request. After any failure here s3fs does the reading, so errors and
retries are handled only in requests.py.
"""

import os
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from loaders.errors import warn
from loaders.storage.requests import bucket_of, file_system, is_s3

_RENEWAL_S = 300
"""Credentials are fetched anew this often. botocore gives none that expire in under 10 minutes."""
_CLIENT_OPTIONS = {"allow_http": True, "read_timeout": "15s", "timeout": "1h"}
_MAX_FAILURES = 8
"""After so many reads have failed in a row, obstore is not used for `_PAUSE_S`."""
_PAUSE_S = 60
_KEY_THAT_IT_WOULD_CHANGE = re.compile(r"(^|/)\.{0,2}(/|$)|[\x00-\x1f\x7f]")


@dataclass
class _Bucket:
    """One process's client for a bucket, and its recent failures."""

    store: Any = None
    renew_at_s: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)
    failures: int = 0
    paused_until_s: float = 0.0
    unsaid_reason: str = ""


_buckets: dict[tuple[int, str], _Bucket] = {}


def fetch(url: str, span: range | None, through_fsspec: Callable[[], bytes]) -> bytes:
    """Reads a span of an object, or all of it. `through_fsspec` does the same more slowly."""
    bucket_url = bucket_of(url)
    key = url.removeprefix(f"{bucket_url}/")
    if not is_s3(url) or _KEY_THAT_IT_WOULD_CHANGE.search(key):
        return through_fsspec()
    bucket = _buckets.setdefault((os.getpid(), bucket_url), _Bucket())
    if time.monotonic() >= bucket.paused_until_s:
        try:
            data = _read(_store_of(bucket, bucket_url), key, span)
        except FileNotFoundError:
            pass
        except Exception as error:
            _note_failure(bucket, error)
        else:
            bucket.failures = 0
            return data
    data = through_fsspec()
    if reason := bucket.unsaid_reason:  # Only now is it known that the storage itself works.
        bucket.unsaid_reason = ""
        warn(f"{bucket_url} is read through s3fs, at a few hundred requests a second: {reason}.")
    return data


def _read(store: Any, key: str, span: range | None) -> bytes:
    if span is None:
        return bytes(store.get(key).bytes())
    return bytes(store.get_range(key, start=span.start, end=span.stop))


def _note_failure(bucket: _Bucket, error: Exception) -> None:
    bucket.failures += 1
    if bucket.failures >= _MAX_FAILURES:
        bucket.paused_until_s = time.monotonic() + _PAUSE_S
        bucket.renew_at_s = 0
    if bucket.failures == _MAX_FAILURES:
        # The message itself may repeat the request, with its token.
        bucket.unsaid_reason = f"obstore, the faster client, fails with a {type(error).__name__}"
        if isinstance(error, ImportError):
            bucket.unsaid_reason = "obstore is missing, which the extra [s3] installs"


def _store_of(bucket: _Bucket, bucket_url: str) -> Any:
    if time.monotonic() >= bucket.renew_at_s:
        with bucket.lock:
            if time.monotonic() >= bucket.renew_at_s:
                bucket.store = _new_store(bucket_url)
                bucket.renew_at_s = time.monotonic() + _RENEWAL_S
    return bucket.store


def _new_store(bucket_url: str) -> Any:
    """Makes a client that goes where s3fs would. A URL that s3fs has signed shows where that is."""
    from obstore.store import S3Store

    system = file_system(bucket_url)
    name = bucket_url.partition("://")[2]
    signed = urlsplit(system.sign(f"{bucket_url}/key"))
    folder = signed.path.removesuffix("/key")
    options: dict[str, Any] = {
        "endpoint": f"{signed.scheme}://{signed.netloc}{folder.removesuffix(f'/{name}')}",
        "virtual_hosted_style_request": not folder.endswith(f"/{name}"),
        "request_payer": bool(system.req_kw),
        "client_options": dict(_CLIENT_OPTIONS),
        "retry_config": {"max_retries": 0},
    }
    authorities = system.client_kwargs.get("verify") or system.session.get_config_variable(
        "ca_bundle"
    )
    if isinstance(authorities, str):
        options["client_options"]["root_certificate"] = Path(authorities).read_bytes()
    if system.anon:
        return S3Store(name, skip_signature=True, **options)
    (scope,) = parse_qs(signed.query)["X-Amz-Credential"]
    credentials: Any = _credentials_of(system) | {"expires_at": None}
    region = scope.split("/")[-3]
    return S3Store(name, region=region, credential_provider=lambda: credentials, **options)


def _credentials_of(system: Any) -> dict[str, str | None]:
    """The credentials that were given to s3fs, or else those that botocore finds."""
    from fsspec.asyn import sync

    async def find() -> Any:
        return await (await system.session.get_credentials()).get_frozen_credentials()

    names = ("access_key_id", "secret_access_key", "session_token")
    given = [system.client_kwargs.get(f"aws_{name}") for name in names]
    if system.key:
        given = [system.key, system.secret, system.token]
    key, secret, token, *_ = given if given[0] else sync(system.loop, find)
    return {"access_key_id": key, "secret_access_key": secret, "token": token}
