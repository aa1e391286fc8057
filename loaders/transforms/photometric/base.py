"""The bases of the transforms that compile to pixel ops."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch

from loaders.transforms.native import Native


@dataclass(frozen=True)
class Photometric(Native, abstract=True):
    """A transform that compiles to pixel ops, and so keeps the image's size."""

    resizes = False
    fixes_size = False


@dataclass(frozen=True)
class AlsoOnFloats(Photometric, abstract=True):
    """A transform that may also come after Normalize. There it runs with torch, on the batch.

    It must move no pixels, since masks and boxes are finished by then.
    """

    moves_pixels = False

    @abstractmethod
    def fits_channels(self, channels: int) -> bool:
        """Whether it can run on a batch of images with so many channels."""

    @abstractmethod
    def apply_in_place(
        self, images: torch.Tensor, epoch_key: int, stream: int, draws: np.ndarray
    ) -> None:
        """Changes a batch, with the draws that its pixel op would make for each sample."""
