"""Telling splits, such as train and val, from classes and from shards."""

import re
from collections.abc import Collection

from loaders.errors import LoaderError, did_you_mean

TRAINING, VALIDATION = ("train", "training"), ("val", "valid", "validation", "dev", "eval")
_NAMES = (*TRAINING, *VALIDATION, "test", "testing")
_IN_NAME = re.compile(rf"(?<![a-z])({'|'.join(_NAMES)})(?![a-z])", re.IGNORECASE)


def are_splits(folders: Collection[str]) -> bool:
    """One class that is called "train" or "test" is a class."""
    names = {name.lower() for name in folders}
    found = names & set(_NAMES)
    return bool(found) and (found == names or (len(found) > 1 and bool(found & set(TRAINING))))


def look_like_splits(folders: Collection[str]) -> bool:
    """Such as train2017 and val2017, which might yet be classes."""
    found = {(split_in(name) or "").lower() for name in folders}
    return len(found) > 1 and "" not in found and bool(found & set(TRAINING))


def split_in(shard: str) -> str | None:
    """As in data/train-00000-of-00004.parquet or val/shard-0.tar. The last mention counts."""
    return next(reversed(_IN_NAME.findall(shard)), None)


def find_split(splits: Collection[str], spellings: Collection[str]) -> str | None:
    return next((name for name in splits if name.lower() in spellings), None)


def chosen(what: object, splits: Collection[str], wanted: str | None) -> str:
    """ "val" finds "validation" too. The only split needs no choosing."""
    if wanted is None and len(splits) == 1:
        return next(iter(splits))
    if wanted is None:
        raise SplitsError(
            f"{what} holds the splits {', '.join(splits)}. Choose one with the option split, as in "
            f"loaders.Dataset(path, split={next(iter(splits))!r})."
        )
    spellings = next((s for s in (TRAINING, VALIDATION) if wanted.lower() in s), [wanted.lower()])
    found = wanted if wanted in splits else find_split(splits, spellings)
    if found is None:
        raise LoaderError(
            f"{what} has no split {wanted!r}. "
            f"{did_you_mean(wanted, splits) if splits else 'It has no splits.'}"
        )
    return found


class SplitsError(LoaderError):
    """A split must be chosen."""
