"""Calling pixel kernels on arrays, with guard bytes around what they write."""

import functools

import numba
import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture, Pixels
from loaders.imaging.decoder import Decoder, needs_pillow
from loaders.imaging.header import read_header
from loaders.imaging.render import render
from loaders.imaging.resampling import axis
from loaders.native import SLACK_BYTES, Entry, Scratch, address_of, function_address, memory_at
from loaders.storage.checksum import native_hash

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


def stays_within_working(work):
    """Whether a function of a scratch's address writes only as much of WORKING as it reserves."""
    scratch = Scratch(buffers.BUFFER_COUNT)
    work(scratch.address)
    _, start, capacity = memory_at(scratch.address + 24 * buffers.WORKING, 24).cast("q")
    reserved = -(-2 * (capacity - 64) // 3)  # `reserve` adds a half, and 64 bytes.
    beyond = np.frombuffer(memory_at(start + reserved, capacity - reserved), np.uint8)
    beyond[:] = _GUARD
    work(scratch.address)
    return (beyond == _GUARD).all()


def by_channel(operation, pixels):
    """Applies a function of grey images to each channel, so that none is taken for alpha."""
    planes = np.moveaxis(pixels, 2, 0)
    return np.dstack([np.asarray(operation(np.ascontiguousarray(plane))) for plane in planes])


def errors(got, wanted):
    return got.astype(int) - np.reshape(wanted, got.shape)


@Entry
def _render_crop(box, target, filter, header, decoder):
    top, left, height, width = box
    rows = axis.resized(axis.cropped(axis.whole(header.height), top, height), target.height)
    columns = axis.resized(axis.cropped(axis.whole(header.width), left, width), target.width)
    pixels = Pixels(target.address, 3 * target.width, 3)
    return render(header, rows, columns, filter, 0, pixels, decoder)


class Renderer:
    """Draws resized crops of JPEGs, as a worker does."""

    def __init__(self):
        self._decoder = Decoder(None, function_address(native_hash()), None, [])

    def takes(self, data):
        self._data = np.frombuffer(data + bytes(SLACK_BYTES), np.uint8)
        header = self._decoder.header
        compiled(read_header)(address_of(self._data), len(data), header)
        return not needs_pillow(header, 3) and header.orientation == 1

    def crop(self, data, box, size, filter):
        assert self.takes(data)
        target, decoder = Guarded(np.zeros((*size, 3), np.uint8)), self._decoder
        box = tuple(map(int, box))
        assert _render_crop(box, target.picture, filter, decoder.header, decoder.state)
        return target.checked()
