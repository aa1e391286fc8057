"""The arguments that ask for a last conversion of the images, which rocAL stores and never does.

A Pipeline and an iterator both take them. They have no effect here either, and get a warning.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders.errors import LoaderError, warn
from loaders.rocal import types
from loaders.rocal.graph import Images


def per_channel(name: str, values: Any, default: float) -> np.ndarray:
    """Checks an argument that has one number, or one for each channel, and gives three."""
    try:
        is_missing = values is None or not np.size(values)
        return np.broadcast_to(np.asarray(default if is_missing else values, float), 3)
    except (TypeError, ValueError) as error:
        raise LoaderError(f"{name} must be one number or three, not {values!r:.60}.") from error


@dataclass(frozen=True)
class IgnoredConversion:
    """What a Pipeline or an iterator was asked to make of its images."""

    owner: str
    scaling_arguments: str
    """What the owner calls the arguments that `multiplier` and `offset` came from."""
    multiplier: Any
    offset: Any
    reverse_channels: bool = False
    layout: str | None = None
    dtype: str | None = None

    def point_out(self, output: Images, output_type: str | None) -> None:
        """Warns of each request that the operators do not already meet."""
        for name in ("layout", "dtype"):
            expected, actual = getattr(self, name), getattr(output, name)
            if expected and actual != expected:
                warn(
                    f"The {self.owner}'s tensor_{name}={expected} has no effect. The last "
                    f"operator's output_{name} decides, and it is {actual}."
                )
        if self.reverse_channels and output_type == types.RGB:
            warn(
                f"The {self.owner}'s reverse_channels has no effect, as in rocAL. To reverse them, "
                "give the decoder output_type=types.BGR."
            )
        if not (self._scales_like(0, 1) or self._scales_like(output.mean, output.std)):
            warn(
                f"The {self.owner}'s {self.scaling_arguments} have no effect, as in rocAL. To "
                "normalise images, give crop_mirror_normalize a mean and std."
            )

    def _scales_like(self, mean: Any, std: Any) -> bool:
        """Whether the multiplier and the offset do what this mean and std do."""
        mean, std = per_channel("mean", mean, 0), per_channel("std", std, 1)
        multiplier = per_channel("multiplier", self.multiplier, 1)
        offset = per_channel("offset", self.offset, 0)
        return np.allclose([multiplier, offset], [1 / std, -mean / std], rtol=1e-3)
