"""Damaged JPEGs and entry indexes, decoded with a guard page beside every buffer.

    python -m tests.faults.jpeg_fuzzing 1000000

A read or write outside a buffer ends the process. So does a JPEG that we decode but Pillow refuses,
and a damaged index that changes a pixel.
"""

import argparse
import collections
import ctypes
import faulthandler
import io
import itertools
import mmap
import random
import re
import warnings

import numpy as np
import xxhash
from PIL import Image

from loaders.imaging import buffers
from loaders.imaging.jpeg.workspace import WORKSPACE_BYTES
from loaders.native import LIBC, SLACK_BYTES, address_of
from tests.imaging.baseline import NOT_BASELINE, SUBSAMPLINGS, WHOLE, Direct, jpeg

ROOM_BYTES = 1 << 26
TELLING_BYTES = (0, 1, 2, 3, 4, 15, 16, 17, 0x21, 0x22, 0x3F, 0x7F, 0x80, 0xF0, 0xFE, 0xFF)


class Guarded:
    """Memory between two pages that cannot be read or written."""

    def __init__(self, room_bytes=ROOM_BYTES):
        self._memory = mmap.mmap(-1, room_bytes + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE)
        self._start = address_of(np.frombuffer(self._memory, np.uint8)) + mmap.PAGESIZE
        self._end = self._start + room_bytes
        for page in (self._start - mmap.PAGESIZE, self._end):
            assert LIBC.mprotect(ctypes.c_void_p(page), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

    def place(self, size_bytes, at_end):
        """The address of a buffer that touches one of the pages."""
        assert size_bytes <= self._end - self._start
        return self._end - size_bytes if at_end else self._start

    def put(self, data, slack_bytes, at_end):
        address = self.place(len(data) + slack_bytes, at_end)
        ctypes.memmove(address, data, len(data))
        return address


class GuardedDecoder:
    """A decoder whose buffers have only the size that it asks for, and the promised slack."""

    def __init__(self, at_end, slack_bytes):
        self._at_end = at_end
        self._slack_bytes = slack_bytes
        self._direct = Direct()
        self._workspace, self._jpeg, self._index = Guarded(), Guarded(), Guarded()
        self._buffers = [Guarded() for _ in range(buffers.BUFFER_COUNT)]
        self._table = np.zeros((buffers.BUFFER_COUNT, 3), np.int64)
        self._scratch = address_of(self._table)
        self._direct.request["workspace"] = self._workspace.place(WORKSPACE_BYTES, at_end)

    def decode(self, data, index, rectangle, shrink, pixel_bytes):
        """Gives the status of `Direct.call`."""
        asked = dict(zip(("top", "bottom", "left", "right"), rectangle, strict=True))
        asked |= {"shrink": shrink, "pixel_bytes": pixel_bytes, "index_bytes": len(index)}
        asked["index"] = self._index.put(index, 0, self._at_end)
        address = self._jpeg.put(data, self._slack_bytes, self._at_end)
        # A first run, with empty buffers, shows from their growth what sizes the decoder asks for.
        self._table[:] = 0
        status = self._direct.call(address, len(data), self._scratch, **asked)
        for number, (allocation, _, capacity) in enumerate(self._table.tolist()):
            if allocation:
                LIBC.free(ctypes.c_void_p(allocation))
                size_bytes = ((capacity - 64) * 2 + 2) // 3
                start = self._buffers[number].place(size_bytes + self._slack_bytes, self._at_end)
                self._table[number] = 0, start, size_bytes + 1
        assert self._direct.call(address, len(data), self._scratch, **asked) == status
        assert not self._table[:, 0].any(), "a buffer was replaced by one without guards"
        return status

    def whole_pixels(self):
        header = self._direct.header
        return self._direct.rows("pixels", header["height"], header["width"] * header["channels"])


class Seed:
    """A valid JPEG, with its index and the places of its parts."""

    def __init__(self, direct, data):
        self.data = data
        self.index = direct.index(data)
        self.pixels = direct.pixels(data).tobytes()
        self.size = int(direct.header["height"]), int(direct.header["width"])
        self.scan = int(direct.header["scan"])
        self.segments = []
        end = 2
        while end < self.scan:
            start, end = end, end + 2 + int.from_bytes(data[end + 2 : end + 4])
            self.segments.append((start, end))
        self.markers = [found.start() for found in re.finditer(b"\xff", data)]


def any_byte(rng):
    return rng.choice(TELLING_BYTES) if rng.random() < 0.5 else rng.randrange(256)


def damage_tables(rng, seed, data):
    start, end = rng.choice(seed.segments)
    data[rng.randrange(start + 4, min(end, start + rng.choice((22, 999))))] = any_byte(rng)


def damage_lengths(rng, seed, data):
    """Changes a segment's length, or a number at its start, such as a size or an interval."""
    place = rng.choice(seed.segments)[0] + rng.choice((2, 4, 5, 7))
    value = int.from_bytes(data[place : place + 2]) + rng.choice((-16, -8, -2, -1, 1, 2, 8, 16))
    value = rng.choice((value, value, 0, 1, 2, 0xFFFF, rng.randrange(600)))
    data[place : place + 2] = (value & 0xFFFF).to_bytes(2)


def damage_markers(rng, seed, data):
    code = rng.choice((0, 0xFF, rng.randrange(0xC0, 0x100), rng.randrange(0xD0, 0xDA)))
    place = rng.choice(seed.markers) if rng.random() < 0.7 else rng.randrange(len(data) - 1)
    data[place : place + 2] = 0xFF, code


def damage_entropy_data(rng, seed, data):
    start = rng.randrange(seed.scan, len(data) - 2)
    count = min(rng.choice((1, 1, 2, 8, 300)), len(data) - 2 - start)
    filler = rng.choice((rng.randbytes(count), bytes(count), b"\xff\0" * count, b"\xfe" * count))
    data[start : start + count] = filler[:count]


def cut_or_repeat(rng, seed, data):
    start, end = rng.choice([*seed.segments, sorted(rng.choices(range(len(data)), k=2))])
    start, end = rng.choice([(start, end), (rng.randrange(len(data)), len(data) - 2)])
    data[start:end] = data[start:end] * rng.choice((0, 0, 2))


DAMAGES = (damage_tables, damage_lengths, damage_markers, damage_entropy_data, cut_or_repeat)


def damaged_index(rng, index):
    index = bytearray(index)
    for _ in range(rng.choice((1, 1, 3))):
        index[rng.randrange(rng.choice((16, len(index))))] = any_byte(rng)
    return bytes(index[: rng.randrange(len(index))] if rng.random() < 0.1 else index)


def sealed(index, data):
    """The index with a seal that fits, as someone would make it who means harm."""
    seal = xxhash.xxh3_64_intdigest(index[8:]) ^ xxhash.xxh3_64_intdigest(data)
    return seal.to_bytes(8, "little") + index[8:]


def run_case(rng, seeds, decoder):
    """Decodes one damaged case, and names the kind of damage and the outcome."""
    seed = rng.choice(seeds)
    if rng.random() < 0.3:  # Few of these small JPEGs have room for an index.
        seed = rng.choice([seed for seed in seeds if seed.index])
    if seed.index and rng.random() < 0.5:
        index = damaged_index(rng, seed.index)
        assert decoder.decode(seed.data, index, WHOLE, 1, 3) == 1
        assert decoder.whole_pixels().tobytes() == seed.pixels
        kind, data = "damage_index", seed.data
    else:
        damages = rng.choices(DAMAGES, k=rng.choice((1, 1, 2, 4)))
        data = bytearray(seed.data)
        for damage in damages:
            damage(rng, seed, data)
            if damage is cut_or_repeat:  # The seed's places no longer hold.
                break
        kind, data, index = damages[0].__name__, bytes(data), seed.index
    index = sealed(index, data) if rng.random() < 0.7 else b""

    rectangle = WHOLE
    if rng.random() < 0.6:
        top, left = (rng.randrange(-4, side) for side in seed.size)
        rectangle = (
            top,
            max(top, 0) + rng.randrange(1, 99),
            left,
            max(left, 0) + rng.randrange(1, 99),
        )
    pixel_bytes = rng.choice((0, 0, 3, 4))
    shrink = 1 if pixel_bytes else rng.choice((1, 2, 4, 8))
    status = decoder.decode(data, index, rectangle, shrink, pixel_bytes)
    if status == 1 and rectangle == WHOLE and not index:
        Image.open(io.BytesIO(data)).load()
    return kind, {1: "decoded", 0: "refused", NOT_BASELINE: "not baseline"}[status]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--slack-bytes", type=int, default=SLACK_BYTES)
    options = parser.parse_args()
    faulthandler.enable()
    warnings.simplefilter("ignore")
    direct = Direct()
    kinds = itertools.product(((9, 17), (40, 56), (70, 100)), SUBSAMPLINGS, (5, 98), (0, 0, 1, 5))
    seeds = [
        Seed(
            direct, jpeg(size, sampling, quality, restart_marker_blocks=blocks, optimize=n % 3 > 0)
        )
        for n, (size, sampling, quality, blocks) in enumerate(kinds)
    ]
    decoders = [GuardedDecoder(at_end, options.slack_bytes) for at_end in (True, False)]
    outcomes = collections.Counter()
    for case in range(options.first, options.first + options.cases):
        rng = random.Random(case)
        try:
            outcomes[run_case(rng, seeds, decoders[case % 4 == 0])] += 1
        except Exception as error:
            error.add_note(f"This is case {case}.")
            raise
    for (kind, outcome), count in sorted(outcomes.items()):
        print(f"{kind}, {outcome}: {count:,}")


if __name__ == "__main__":
    main()
