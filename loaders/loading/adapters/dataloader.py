"""The keywords of torch's DataLoader: those that a Loader takes, and what to do for the rest."""

from collections.abc import Collection, Mapping
from typing import Any

from loaders.errors import LoaderError, check_flag, did_you_mean

_PINNING = (
    "Pass device='cuda' in its place, and batches arrive on the GPU, copied from pinned memory."
)
_ADVICE = {
    "pin_memory": _PINNING,
    "pin_memory_device": _PINNING,
    "prefetch_factor": "Pass batches_ahead in its place, which counts for all workers together.",
    "persistent_workers": "Remove it: the workers are threads, and start within milliseconds.",
    "worker_init_fn": (
        "Remove it: the workers are threads of this process, so run any set-up once, beforehand. "
        "Random transforms follow seed, and a function with a parameter rng gets a generator."
    ),
    "generator": "Pass seed in its place, such as seed=generator.initial_seed().",
    "timeout": "Remove it: there is no worker process that could die unnoticed.",
    "multiprocessing_context": "Remove it: the workers are threads, and no process is started.",
    "in_order": "Remove it: batches always come in order.",
}


def refuse_other_keywords(given: Mapping[str, Any], known: Collection[str]) -> None:
    """Says what to do about a keyword that a Loader lacks, unless it asks for nothing."""
    for name, value in given.items():
        if name not in _ADVICE:
            raise LoaderError(f"A Loader has no keyword {name!r}. {did_you_mean(name, known)}")
        asks_for_nothing = value is True if name == "in_order" else not value
        if not asks_for_nothing:
            raise LoaderError(f"A DataLoader's {name} means nothing to a Loader. {_ADVICE[name]}")


def order_with_shuffle(order: str, shuffle: bool | None) -> str:
    """The order that `order` and `shuffle` ask for together."""
    if shuffle is None:
        return order
    check_flag("shuffle", shuffle)
    if shuffle:
        return "random" if order == "sequential" else order
    if order != "sequential":
        raise LoaderError(f"shuffle=False contradicts order={order!r}. Give only one of them.")
    return order
