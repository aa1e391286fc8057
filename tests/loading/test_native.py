"""Raw memory in kernels."""

import ctypes

import numba
import numpy as np

from loaders.native import LIBC, address_of, reserve


def test_an_offset_that_is_a_constant_zero_loses_no_store():
    table = np.zeros(3, np.int64)
    start = numba.njit(lambda scratch: reserve(scratch, 0, 100))(address_of(table))
    assert start - 64 < table[0] <= start == table[1]
    LIBC.free(ctypes.c_void_p(table[0].item()))
