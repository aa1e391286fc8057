"""Requests to object storage through fsspec: tried again, and reported without secrets."""

import os
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from loaders.errors import LoaderError, StorageError, import_optional

Answer = TypeVar("Answer")
TRIES, FIRST_PAUSE_S = 8, 0.1
S3_SCHEMES = ("s3", "s3a")
_LASTING = (PermissionError, IsADirectoryError, ValueError, TypeError, NotImplementedError)
_PASSING_STATUSES = (408, 409, 429)
_PASSING_CODE = re.compile(r"Timeout|Incomplete|BadDigest|Mismatch|Throttl|SlowDown|LimitExceeded")
"""S3 answers 400 to these too, though the request was sound."""
_SECRET_NAME = re.compile(r"key|secret|token|password|credential|connection_string", re.IGNORECASE)
_SECRET_TEXT = re.compile(
    r"(?<=://)[^/\s]*:[^/\s]*(?=@)|(?<=\?)[^\s'\"]*=[^\s'\"]*|A[KS]IA[A-Z0-9]{16}"
)
_SHORTEST_SECRET = 6
_S3_CONFIG = {"max_pool_connections": 512, "signature_version": "s3v4"}
_TRIES_OF_MANY_PARTS = 2
"""For a call of many requests, each of which has had its own tries."""
_file_systems: dict[tuple[int, str, bool], Any] = {}


class MissingError(LoaderError):
    """There is no such object."""


def request(
    action: str, url: str, call: Callable[[Any, str], Answer], *, has_parts: bool = False
) -> Answer:
    """Runs `call(file system, the URL as that spells it)`, and tries it again if it fails.

    `has_parts` is for a call that makes many requests, such as an upload or a listing. On S3, a
    request that fails is then tried again alone, since the whole would rarely get through.

    Errors are raised from None, since a library's own may show a credential.
    """
    retries_parts = has_parts and url.partition("://")[0] in S3_SCHEMES
    system, tries = file_system(url, retries_parts), 0
    most_tries = _TRIES_OF_MANY_PARTS if retries_parts else TRIES
    while True:
        try:
            return call(system, system._strip_protocol(str(url)))
        except FileNotFoundError as error:
            if _s3_answer(error)[1] == "NoSuchBucket":  # Not a name that is free to write to.
                raise StorageError(f"Cannot {action} {url}: there is no such bucket.") from None
            raise MissingError(f"Cannot {action} {url}: No such file or directory.") from None
        except LoaderError:
            raise
        except Exception as error:
            tries += 1
            if tries == most_tries or _is_lasting(error):
                after = f" after {tries} tries" if tries > 1 and not retries_parts else ""
                raise StorageError(f"Cannot {action} {url}{after}: {_scrubbed(error)}.") from None
        time.sleep(FIRST_PAUSE_S * 2 ** (tries - 1) * random.SystemRandom().uniform(0.5, 1.5))


def _is_lasting(error: Exception) -> bool:
    status, code = _s3_answer(error)
    if 400 <= status < 500:
        return not (status in _PASSING_STATUSES or _PASSING_CODE.search(code))
    return isinstance(error, _LASTING) or "Credentials" in repr(type(error))


def _s3_answer(error: Exception) -> tuple[int, str]:
    """The HTTP status and S3's code, which s3fs leaves in the cause. 0 and "" for other errors."""
    response = getattr(error.__cause__, "response", None)
    if not isinstance(response, Mapping):
        return 0, ""
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return status, str(response.get("Error", {}).get("Code"))


def file_system(url: str, retries_parts: bool = False) -> Any:
    """One per bucket, process and way of retrying. A fork cannot use its parent's connections."""
    scheme, _, rest = url.partition("://")
    key = os.getpid(), f"{scheme}://{rest.partition('/')[0]}", retries_parts
    if key not in _file_systems:
        fsspec = import_optional("fsspec", "remote", f"Opening {url}")
        options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
        if is_s3 := scheme in S3_SCHEMES:
            import_optional("s3fs", "s3", f"Opening {url}")
            users = fsspec.config.conf.get(scheme, {}).get("config_kwargs", {})
            retries = {"mode": "standard", "total_max_attempts": TRIES if retries_parts else 1}
            options["config_kwargs"] = _S3_CONFIG | {"retries": retries} | users
        try:
            system = fsspec.url_to_fs(str(url), **options)[0]
        except Exception as error:
            raise LoaderError(f"Cannot open {url}: {_scrubbed(error)}.") from None
        if is_s3:
            system.retries = 1  # Three layers of retries would multiply to minutes.
        _file_systems[key] = system
    return _file_systems[key]


def _scrubbed(error: Exception) -> str:
    import fsspec

    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    for secret in (*_secrets_in(os.environ), *_secrets_in(fsspec.config.conf)):
        text = text.replace(secret, "***")
    return _SECRET_TEXT.sub("***", text).removesuffix(".")


def _secrets_in(settings: Mapping[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _secrets_in(value)
        elif _SECRET_NAME.search(name) and len(str(value)) >= _SHORTEST_SECRET:
            yield str(value)
