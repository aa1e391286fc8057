"""Calling pixel kernels on arrays, with guard bytes around what they write."""

import functools

import numba
import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture
from loaders.native import SLACK_BYTES, Scratch, address_of

SIZES = [(1, 1), (1, 9), (9, 1), (2, 2), (3, 5), (17, 33), (64, 32), (75, 131)]
SCRATCH = Scratch(buffers.BUFFER_COUNT)
_GUARD = 0xA5


@functools.cache
def compiled(kernel):
    return numba.njit(error_model="numpy")(kernel)


def noise(height, width, channels, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


class Guarded:
    """A copy of an image between guard bytes."""

    def __init__(self, pixels):
        self._memory = np.full(pixels.size + 2 * SLACK_BYTES, _GUARD, np.uint8)
        self._pixels = self._memory[SLACK_BYTES:-SLACK_BYTES].reshape(pixels.shape)
        self._pixels[...] = pixels
        self.address = address_of(self._pixels)
        self.picture = Picture(self.address, *pixels.shape)

    def checked(self):
        """The pixels, if nothing around them was written."""
        assert (self._memory[:SLACK_BYTES] == _GUARD).all()
        assert (self._memory[-SLACK_BYTES:] == _GUARD).all()
        return self._pixels


def in_place(kernel, pixels, *arguments):
    image = Guarded(pixels)
    compiled(kernel)(image.picture, *arguments)
    return image.checked()


def by_channel(operation, pixels):
    """Applies a function of grey images to each channel, so that none is taken for alpha."""
    planes = np.moveaxis(pixels, 2, 0)
    return np.dstack([np.asarray(operation(np.ascontiguousarray(plane))) for plane in planes])


def errors(got, wanted):
    return got.astype(int) - np.reshape(wanted, got.shape)
