"""What a pickle of a Loader holds, and opening those that earlier releases made."""

from typing import Any

from loaders.loading.batches.skipping import SkipLog
from loaders.loading.order.ranks import Ranks, Share

_NOT_PICKLED = (
    "_destination",
    "_idle_engines",
    "_kept_indexes",
    "_latest_iterator",
    "_memory",
    "_next_epoch",
    "_programs",
    "_start_lock",
    "_timeline",
    "_turbojpeg",
)
"""The attributes that `Loader._set_up_process` makes."""


def to_pickle(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in _NOT_PICKLED}


def from_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """Gives the attributes in their present form, whichever release pickled them."""
    if "_ranks" not in state:
        _upgrade_from_first_release(state)
    return {"_skipped": SkipLog()} | state


def _upgrade_from_first_release(state: dict[str, Any]) -> None:
    share = Share(state.pop("_rank"), state.pop("_world"))
    state["_ranks"] = Ranks(distributed=share.world > 1, sampler=None, seen=share)
    state["_field_names"] = state.pop("_names")
    state["_front_end"] = state.pop("_front")
    sampling = vars(state["_sampling"])
    sampling["block_sizes"] = sampling.pop("run_sizes", None)
