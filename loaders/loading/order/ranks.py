"""Which rank's share of an epoch a Loader gives.

Launchers such as Lightning's start the process group after the script has made its loaders, so
the group is looked at again whenever an epoch starts.
"""

from typing import Any, NamedTuple

from torch.utils import data

from loaders.cores import rank_and_world
from loaders.errors import LoaderError, check_flag, warn

_UNSHARED_SAMPLERS = (data.SequentialSampler, data.RandomSampler, data.WeightedRandomSampler)
"""Lightning and Accelerate share these out when a DataLoader has them, so users expect that."""


class Share(NamedTuple):
    """A process's rank, and the number of ranks that share each epoch."""

    rank: int = 0
    world: int = 1


class Ranks:
    """A Loader's `distributed` setting, and what it has seen of the process group."""

    def __init__(self, distributed: bool | None, sampler: Any, seen: Share | None = None) -> None:
        if distributed is not None:
            check_flag("distributed", distributed)
        if distributed and sampler is not None:
            raise LoaderError(
                "A sampler must do its own sharing among ranks. Leave distributed unset."
            )
        self._is_distributed = bool(distributed)
        self._seen = seen
        self._warning = _unshared_warning(sampler) if distributed is None else None

    def share_if_known(self) -> Share | None:
        """Gives this process's share, or None while a distributed loader has seen no group."""
        group = rank_and_world()
        if self._is_distributed:
            self._seen = Share(*group) if group else self._seen
            return self._seen
        if group and Share(*group).world > 1 and self._warning:
            message = self._warning
            self._warning = None  # First, since a filter may turn the warning into an error.
            warn(message)
        return Share()

    def share(self) -> Share:
        """Gives this process's share, which must be known by now."""
        share = self.share_if_known()
        if share is None:
            raise LoaderError(
                "With distributed=True, the loader's length and batches depend on the process "
                "group, and there is none yet. Use the loader after "
                "torch.distributed.init_process_group(), after Accelerator(), or inside "
                "Lightning's fit(). In a single process, leave distributed unset."
            )
        if share.world > 1 and not rank_and_world():
            warn(
                f"The process group is gone, so the loader still gives rank {share.rank}'s share "
                f"among {share.world}. For all of the data, make one with distributed=False."
            )
        return share


def has_other_ranks() -> bool:
    """Whether this process is one of several in a process group."""
    return Share(*rank_and_world() or ()).world > 1


def _unshared_warning(sampler: Any) -> str | None:
    """What to say if a loader that leaves `distributed` unset finds itself among several ranks."""
    if sampler is None:
        return (
            "Every rank will load all of the data. Pass distributed=True to share it, or "
            "distributed=False if that is meant."
        )
    if type(sampler) in _UNSHARED_SAMPLERS:
        return (
            f"Every rank will load all that its {type(sampler).__name__} gives. To share the data, "
            "use order or weights in its place, with distributed=True. Pass distributed=False if "
            "that is meant."
        )
    return None
