"""Requests to object storage through fsspec, with retries, and with errors that show no secret."""

import os
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from loaders.errors import LoaderError, StorageError, import_optional

Answer = TypeVar("Answer")
TRIES = 8
FIRST_PAUSE_S = 0.1
S3_SCHEMES = ("s3", "s3a")
_TRIES_OF_MANY_PARTS = 2
"""How often to try a call of many requests, each of which has had its own tries."""
_S3_CONFIG = {"max_pool_connections": 512, "signature_version": "s3v4"}

_PERMANENT_ERRORS = (PermissionError, IsADirectoryError, ValueError, TypeError, NotImplementedError)
_TRANSIENT_STATUSES = (408, 409, 429)
_TRANSIENT_CODE = re.compile(
    r"Timeout|Incomplete|BadDigest|Mismatch|Throttl|SlowDown|LimitExceeded"
)
"""Codes that S3 sends with the status 400, although the request was sound."""

_SECRET_NAME = re.compile(r"key|secret|token|password|credential|connection_string", re.IGNORECASE)
_SECRET_TEXT = re.compile(
    r"(?<=://)[^/\s]*:[^/\s]*(?=@)"  # A user and password in a URL.
    r"|(?<=\?)[^\s'\"]*=[^\s'\"]*"  # A URL's query.
    r"|A[KS]IA[A-Z0-9]{16}"  # An AWS access key.
)
_MIN_SECRET_LENGTH = 6

_file_systems: dict[tuple[int, str, bool, bool], Any] = {}


class MissingError(LoaderError):
    """There is no such object."""


class _S3Answer(NamedTuple):
    """The HTTP status and S3's error code of a failed request."""

    status: int
    code: str


def is_s3(url: str) -> bool:
    return url.partition("://")[0] in S3_SCHEMES


def bucket_of(url: str) -> str:
    """Returns a URL up to the end of its bucket or host, such as `s3://photos`."""
    return "/".join(url.split("/", 3)[:3])


def request(
    action: str, url: str, call: Callable[[Any, str], Answer], *, has_parts: bool = False
) -> Answer:
    """Returns `call(system, path)` for the URL's fsspec file system, and retries it if it fails.

    `action` is the verb for the error "Cannot <action> <url>". Errors are raised from None, since a
    library's own may show a credential.

    `has_parts` is for a call that makes many requests, such as an upload or a listing. On S3, a
    request that fails is then tried again alone, since the whole would rarely get through.
    """
    retries_parts = has_parts and is_s3(url)
    system = file_system(url, retries_parts=retries_parts)
    max_tries = _TRIES_OF_MANY_PARTS if retries_parts else TRIES
    tries = 0
    while True:
        try:
            # fsspec's public strip_protocol asks the class, but a cache's paths are its target's.
            return call(system, system._strip_protocol(str(url)))  # noqa: SLF001
        except FileNotFoundError as error:
            if _s3_answer(error).code == "NoSuchBucket":  # Not a name that is free to write to.
                raise StorageError(f"Cannot {action} {url}: there is no such bucket.") from None
            raise MissingError(f"Cannot {action} {url}: No such file or directory.") from None
        except LoaderError:
            raise
        except Exception as error:
            tries += 1
            if tries == max_tries or _is_permanent(error):
                after = f" after {tries} tries" if tries > 1 and not retries_parts else ""
                reason = _message_without_secrets(error)
                raise StorageError(f"Cannot {action} {url}{after}: {reason}.") from None
        jitter = random.SystemRandom().uniform(0.5, 1.5)
        time.sleep(FIRST_PAUSE_S * 2 ** (tries - 1) * jitter)


def _is_permanent(error: Exception) -> bool:
    """Returns whether another try would fail in the same way."""
    status, code = _s3_answer(error)
    if 400 <= status < 500:
        return not (status in _TRANSIENT_STATUSES or _TRANSIENT_CODE.search(code))
    return isinstance(error, _PERMANENT_ERRORS) or "Credentials" in repr(type(error))


def _s3_answer(error: Exception) -> _S3Answer:
    """Returns S3's answer, which s3fs leaves in the error's cause. Other errors give 0 and ""."""
    response = getattr(error.__cause__, "response", None)
    if not isinstance(response, Mapping):
        return _S3Answer(0, "")
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return _S3Answer(status, str(response.get("Error", {}).get("Code")))


def file_system(url: str, *, retries_parts: bool = False, finds_region: bool = False) -> Any:
    """Returns the fsspec file system for a URL.

    There is one per bucket, choice of options and process: a fork cannot use its parent's
    connections.

    `finds_region` asks S3 where the bucket is. Only signing a URL needs that, since botocore
    follows a redirect by itself. It is not the default, because a store that names no region would
    be asked again before every request.
    """
    key = (os.getpid(), bucket_of(url), retries_parts, finds_region)
    if key not in _file_systems:
        _file_systems[key] = _new_file_system(url, retries_parts, finds_region)
    return _file_systems[key]


def _new_file_system(url: str, retries_parts: bool, finds_region: bool) -> Any:
    fsspec = import_optional("fsspec", "remote", f"Opening {url}")
    options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
    if is_s3(url):
        import_optional("s3fs", "s3", f"Opening {url}")
        scheme = url.partition("://")[0]
        user_config = fsspec.config.conf.get(scheme, {}).get("config_kwargs", {})
        retries = {"mode": "standard", "total_max_attempts": TRIES if retries_parts else 1}
        options["config_kwargs"] = _S3_CONFIG | {"retries": retries} | user_config
        if finds_region:
            options["cache_regions"] = True
    try:
        system, _ = fsspec.url_to_fs(str(url), **options)
    except Exception as error:
        raise LoaderError(f"Cannot open {url}: {_message_without_secrets(error)}.") from None
    if is_s3(url):
        system.retries = 1  # Three layers of retries would multiply to minutes.
    return system


def _message_without_secrets(error: Exception) -> str:
    """Returns the error's message, with *** for each known secret and all that looks like one."""
    import fsspec

    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    for secret in (*_secrets_in(os.environ), *_secrets_in(fsspec.config.conf)):
        text = text.replace(secret, "***")
    return _SECRET_TEXT.sub("***", text).removesuffix(".")


def _secrets_in(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yields the values, at any depth, whose names suggest a secret."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _secrets_in(value)
        elif _SECRET_NAME.search(name) and len(str(value)) >= _MIN_SECRET_LENGTH:
            yield str(value)
