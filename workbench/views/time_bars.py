"""Where a configuration's time per image goes: to decoding, or to waiting for the storage."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.results.base import CAUSES, Cache
from workbench.results.profile import main_cause
from workbench.results.units import rate_text
from workbench.tuning.forecast import Row
from workbench.views.words.profile import bottleneck_text

_HELD_BACK_SHARE = 0.9
"""A cold rate above this share of the warm one shows that the storage is not the limit."""
_MIN_ADDED_READ_SHARE = 0.05
"""If reads take no more of the time than when warm, a lower cold rate is only noise."""


class TimeBar(NamedTuple):
    """The wait for one image with no trainer, and each cause's share of it."""

    row: Row
    cache: Cache
    images_per_s: float
    shares: dict[str, float]
    is_estimated: bool = False
    """Whether it comes from the cold trials of other configurations."""

    @property
    def image_us(self) -> float:
        return 1e6 / self.images_per_s

    def finding(self, demand: float | None) -> str:
        """Says whether a trainer of this demand would wait, and what for."""
        if demand and self.images_per_s >= demand:
            return f"The loader keeps up with the {rate_text(demand)} that the trainer takes."
        is_held_back = self.images_per_s < _HELD_BACK_SHARE * self.row.warm.value
        added_read_share = self.shares["read"] - self.row.stall_shares("warm").get("read", 0)
        waits_on_storage = is_held_back and added_read_share > _MIN_ADDED_READ_SHARE
        cause = main_cause(self.shares, waits_on_storage)
        text = bottleneck_text(cause, self.shares, is_from_memory=self.cache == "warm")
        if demand:
            return f"The trainer waits {1 - self.images_per_s / demand:.0%} of the time. {text}"
        return text


def time_bars(rows: Sequence[Row]) -> list[TimeBar]:
    """Gives each row's warm bar, and its cold one if the study can tell it."""
    bars = []
    for row in rows:
        warm = _shares(row, "warm")
        if warm:
            bars.append(TimeBar(row, "warm", row.warm.value, warm))
        if row.cold and (cold := _shares(row, "cold")):
            bars.append(TimeBar(row, "cold", row.cold.value, cold))
        elif row.cold and warm:
            # The work is the same as when warm, and all further time is spent waiting for reads.
            working = min(row.cold.value / row.warm.value, 1)
            shares = {cause: share * working for cause, share in warm.items()}
            shares["read"] += 1 - working
            bars.append(TimeBar(row, "cold", row.cold.value, shares, is_estimated=True))
    return bars


def _shares(row: Row, cache: Cache) -> dict[str, float]:
    """Every cause's share, in the usual order. It is empty if no trial recorded any."""
    shares = row.stall_shares(cache)
    return {cause: shares.get(cause, 0) for cause in CAUSES} if shares else {}
