"""The floor of the loader's time: libjpeg-turbo alone, on crops that are already spliced."""

import ctypes
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from loaders import transforms as T
from loaders.imaging import buffers, turbo
from loaders.imaging.axis import BILINEAR, trimmed, whole
from loaders.imaging.header import HEADER, read_header
from loaders.imaging.splice import splice
from loaders.native import SLACK_BYTES, Entry, Scratch, Struct, address_of, new_struct
from loaders.records.reader import RecordReader
from loaders.transforms.kernels.geometry import apply_step
from loaders.transforms.native import PixelFormat

_STRIDE = 544


@Entry
def _crop(address: int, length: int, step: Struct, key: int, header: Struct, scratch: int):
    read_header(address, length, header)
    rows, columns = apply_step(step, whole(header.height), whole(header.width), key)
    piece = splice(header, trimmed(rows, BILINEAR), trimmed(columns, BILINEAR), 0, scratch)
    return piece.address, piece.length


def bare_calls(path: Path, crop: int, workers: int) -> Callable[[], Iterator[int]]:
    if (library := turbo.find_library()) is None:
        raise ImportError("there is no system TurboJPEG")
    reader = RecordReader(path)
    step = T.RandomResizedCrop(crop).to_steps(PixelFormat(3))[0].row
    header = new_struct(HEADER)
    scratch = Scratch(buffers.BUFFER_COUNT)
    pieces = []
    for index, key in enumerate(
        np.random.default_rng(0).integers(2**62, size=len(reader)).tolist()
    ):
        data = np.frombuffer(reader.read("image", index) + bytes(SLACK_BYTES), np.uint8)
        place = _crop(address_of(data), len(data) - SLACK_BYTES, step, key, header, scratch.address)
        pieces.append(ctypes.string_at(*place))

    def decode(share: list[bytes]) -> int:
        handle = ctypes.c_void_p(library.tjInitDecompress())
        planes = np.empty((3, _STRIDE**2), "u1")
        table = (ctypes.c_void_p * 3)(*map(address_of, planes))
        strides = (ctypes.c_int * 3)(*[_STRIDE] * 3)
        for jpeg in share:
            length = ctypes.c_ulong(len(jpeg))
            assert not library.tjDecompressToYUVPlanes(
                handle, jpeg, length, table, 0, strides, 0, 0
            )
        library.tjDestroy(handle)
        return len(share)

    pool = ThreadPoolExecutor(workers)
    return lambda: pool.map(decode, [pieces[n::64] for n in range(64)])
