"""Finding the DataLoader in what the user gave, and making changed copies of it."""

import copy
import warnings
from typing import Any

from torch.utils import data

_SETTINGS = (
    "dataset",
    "collate_fn",
    "num_workers",
    "pin_memory",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "generator",
    "prefetch_factor",
    "persistent_workers",
    "in_order",
)
_NEED_WORKERS = ("prefetch_factor", "persistent_workers", "multiprocessing_context", "timeout")


def dataloader_in(loader: Any) -> Any:
    """Gives the DataLoader that a loader is, or that a WebLoader or timm's prefetcher wraps.

    It gives None for any other, and for a subclass that iterates in its own way.
    """
    kind = type(loader).__name__
    if kind == "WebLoader":
        loader = loader.pipeline[0]
    elif kind == "PrefetchLoader":
        loader = getattr(loader, "loader", None)
    is_plain = getattr(type(loader), "__iter__", None) is data.DataLoader.__iter__
    return loader if is_plain else None


def with_inner_loader(loader: Any, inner: Any) -> Any:
    """Gives a loader that does what this one does, with `inner` in place of its DataLoader."""
    if isinstance(loader, data.DataLoader):
        return inner
    wrapper = copy.copy(loader)
    if type(loader).__name__ == "WebLoader":
        wrapper.pipeline = [inner, *loader.pipeline[1:]]
    else:
        wrapper.loader = inner
    return wrapper


def is_indexed(loader: Any) -> bool:
    """Whether a DataLoader makes each batch of a list of indices."""
    return loader.batch_sampler is not None and not isinstance(loader.dataset, data.IterableDataset)


def settings_of(loader: Any) -> dict[str, Any]:
    """A DataLoader's arguments, but for those that choose its samples."""
    return {name: getattr(loader, name) for name in _SETTINGS}


def changed_copy(loader: Any, **changes: Any) -> Any:
    """Makes a DataLoader with this one's settings, but for the `changes`."""
    settings = settings_of(loader)
    if "batch_sampler" in changes or (is_indexed(loader) and loader.batch_size is None):
        settings["batch_sampler"] = loader.batch_sampler
    elif isinstance(loader.dataset, data.IterableDataset):
        settings |= {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    else:
        settings |= {name: getattr(loader, name) for name in ("batch_size", "drop_last", "sampler")}
    settings |= changes
    if not settings["num_workers"]:
        settings = {name: value for name, value in settings.items() if name not in _NEED_WORKERS}
    with warnings.catch_warnings(action="ignore"):  # torch warns of more workers than cores.
        return data.DataLoader(**settings)
