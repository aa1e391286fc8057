"""Raw memory in kernels."""

import ctypes
import shutil
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

from loaders.native import LIBC, Callback, address_of, compiling, reserve
from tests.support import ROOT


def test_an_offset_that_is_a_constant_zero_loses_no_store():
    table = np.zeros(3, np.int64)
    start = numba.njit(lambda scratch: reserve(scratch, 0, 100))(address_of(table))
    assert start - 64 < table[0] <= start == table[1]
    LIBC.free(ctypes.c_void_p(table[0].item()))


@pytest.mark.parametrize("file", ["timeline.py", "imaging/buffers.py", "imaging/formats.py"])
def test_the_kernel_cache_is_keyed_by_the_files_that_hold_layouts(file, tmp_path, monkeypatch):
    package = shutil.copytree(
        ROOT / "loaders", tmp_path / "loaders", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(compiling, "__file__", str(package / "native/compiling.py"))
    key_now = compiling._kernel_source_digest.__wrapped__
    before = key_now()
    with open(package / file, "a") as source:
        source.write("ANOTHER_FIELD = 1\n")
    assert key_now() != before


def test_threads_that_ask_for_a_callback_together_get_one_address():
    @Callback
    def add(a, b, _c, _d, _e):
        return a + b

    with ThreadPoolExecutor(4) as pool:
        (address,) = set(pool.map(lambda _: add.address, range(4)))
    assert ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 5)(address)(2, 3, 0, 0, 0) == 5
