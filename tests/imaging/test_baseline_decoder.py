"""Our own JPEG decoder against libjpeg-turbo and Pillow."""

import ctypes
import io
import itertools
import re

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from loaders.imaging import turbo
from loaders.imaging.jpeg import baseline
from loaders.native import address_of
from tests.imaging.baseline import NOT_BASELINE, SUBSAMPLINGS, Direct, jpeg
from tests.support import largest_difference

SIZES = st.tuples(st.integers(1, 150), st.integers(5, 150))
QUALITIES = st.sampled_from([1, 100]) | st.integers(1, 100)
OPTIONS = st.fixed_dictionaries(
    {"optimize": st.booleans(), "restart_marker_blocks": st.sampled_from([0, 0, 1, 2, 3, 7, 50])}
)
JPEGS = st.builds(
    lambda size, subsampling, quality, is_noise, options: jpeg(
        size, subsampling, quality, is_noise, **options | ({"optimize": False} if is_noise else {})
    ),
    SIZES,
    st.sampled_from(SUBSAMPLINGS),
    QUALITIES,
    st.booleans(),
    OPTIONS,
)


@pytest.fixture(scope="module")
def direct():
    """All tests share it, so that tables which are left from one JPEG meet the next."""
    return Direct()


@pytest.fixture
def library(monkeypatch):
    monkeypatch.setenv(turbo.VARIABLE, "")
    return turbo.find_library() or pytest.skip("there is no system TurboJPEG")


def by_pillow(data):
    return np.atleast_3d(Image.open(io.BytesIO(data)))


def plane_errors(direct, library, data, shrink):
    """Our Y, Cb and Cr less those of libjpeg-turbo, as one flat array."""
    assert direct.ask(data, shrink=shrink) == 1
    header = direct.header
    height, width = (-(-int(header[side]) // shrink) for side in ("height", "width"))
    theirs = np.zeros((3, height + 32, width + 32), np.uint8)
    planes = (ctypes.c_void_p * 3)(*map(address_of, theirs))
    strides = (ctypes.c_int * 3)(*[width + 32] * 3)
    handle = ctypes.c_void_p(library.tjInitDecompress())
    source = handle, data, ctypes.c_ulong(len(data))
    assert library.tjDecompressToYUVPlanes(*source, planes, width, strides, height, 0) == 0
    library.tjDestroy(handle)
    chroma = -(-height * 8 // header["mcu_height"]), -(-width * 8 // header["mcu_width"])
    shapes = {"pixels": (height, width), "blue": chroma, "red": chroma}
    errors = [
        direct.rows(name, *shape).astype(int) - plane[: shape[0], : shape[1]]
        for (name, shape), plane in zip(shapes.items(), theirs[: header["channels"]], strict=False)
    ]
    return np.concatenate(errors, axis=None)


@settings(max_examples=600)
@given(JPEGS)
def test_pixels_equal_pillows(direct, data):
    assert np.array_equal(direct.pixels(data), by_pillow(data))


@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
def test_every_small_size_equals_pillows(direct, subsampling):
    for size in itertools.product(range(1, 35), range(5, 35)):
        data = jpeg(size, subsampling)
        assert np.array_equal(direct.pixels(data), by_pillow(data)), size


@settings(max_examples=400)
@given(JPEGS, st.data())
def test_a_crop_equals_that_part_of_the_whole(direct, data, draws):
    whole = by_pillow(data)
    (top, bottom), (left, right) = (
        sorted(draws.draw(st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True)))
        for side in whole.shape[:2]
    )
    with_margin = max(top - 2, 0), bottom + 2, max(left - 2, 0), right + 2
    for index in (b"", direct.index(data)):
        got = direct.pixels(data, with_margin, index)[min(top, 2) :, min(left, 2) :]
        assert np.array_equal(got[: bottom - top, : right - left], whole[top:bottom, left:right])


@pytest.mark.parametrize("shrink", [1, 2, 4, 8])
@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
def test_planes_are_within_one_level_of_libjpeg_turbos(direct, library, subsampling, shrink):
    for quality, is_noise in itertools.product((1, 10, 50, 75, 90, 100), (False, True)):
        data = jpeg((203, 317), subsampling, quality, is_noise)
        errors = plane_errors(direct, library, data, shrink)
        assert np.abs(errors).max() <= (shrink > 1)
        assert abs(errors.mean()) < 0.02


@pytest.mark.parametrize("shrink", [1, 2, 8])
def test_the_planes_of_real_photographs_have_no_bias(direct, library, reference_data, shrink):
    files = [*reference_data.glob("photos/*/*"), *reference_data.glob("flowers/*/*")]
    taken = [data for data in (f.read_bytes() for f in files) if direct.ask(data) != NOT_BASELINE]
    assert len(taken) > 0.9 * len(files)
    for data in taken:
        errors = plane_errors(direct, library, data, shrink)
        assert np.abs(errors).max() <= (shrink > 1)
        assert abs(errors.mean()) < 0.02


def test_odd_files_equal_pillows_or_are_left_to_others(direct, reference_data):
    files = [path for path in reference_data.glob("odd-images/**/*") if path.is_file()]
    decoded = {path: direct.pixels(path.read_bytes()) for path in files}
    decoded = {path: pixels for path, pixels in decoded.items() if pixels is not None}
    assert len(decoded) >= 10
    for path, pixels in decoded.items():
        assert largest_difference(pixels, by_pillow(path.read_bytes())) == 0, path


def test_tables_of_16_bits_are_read(direct):
    data = jpeg((40, 40), "4:2:0", -1, qtables=[[3] * 32 + [300] * 32] * 2)
    assert b"\xff\xc1" in data
    assert np.array_equal(direct.pixels(data), by_pillow(data))


@pytest.mark.parametrize("interval", [0, 2])
def test_a_file_that_is_cut_anywhere_is_refused_for_any_crop(direct, interval):
    data = jpeg((64, 64), "4:2:0", restart_marker_blocks=interval)
    assert direct.ask(data, (0, 8, 0, 8)) == 1
    assert all(direct.ask(data[:end], (0, 8, 0, 8)) != 1 for end in range(len(data)))


@pytest.mark.parametrize("marker", range(0xE0, 0xFF))
def test_a_segment_is_passed_over_only_if_libjpeg_does_so(direct, marker):
    data = jpeg((64, 64), "4:2:0")
    data = data[:2] + bytes([0xFF, marker, 0, 4, 0, 0]) + data[2:]
    is_reserved = 0xF0 <= marker <= 0xFD
    assert direct.ask(data) == (NOT_BASELINE if is_reserved else 1)


@pytest.mark.parametrize("rectangle", [(64, 99, 0, 8), (0, 8, 64, 99), (200, 300, 200, 300)])
def test_a_rectangle_outside_the_image_is_refused(direct, rectangle):
    assert direct.ask(jpeg((64, 64), "4:2:0"), rectangle, pixel_bytes=3) == 0


def test_bytes_after_the_end_of_the_image_are_ignored(direct):
    data = jpeg((64, 64), "4:2:0", restart_marker_blocks=2)
    assert np.array_equal(direct.pixels(data + data), by_pillow(data))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("triple", "cpu", "expected"),
    [
        ("aarch64-unknown-linux-gnu", "generic", "smlal"),
        ("x86_64-unknown-linux-gnu", "x86-64", "pmaddwd"),
    ],
)
def test_the_decoder_compiles_for_other_cpus(portable_ir, triple, cpu, expected):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, opt=1)
    module = llvm.parse_assembly(portable_ir)
    module.triple, module.data_layout = triple, str(machine.target_data)
    assembly = machine.emit_assembly(module)
    assert expected in assembly
    assert "%ymm" not in assembly


@pytest.fixture(scope="module")
def portable_ir():
    compiled = numba.njit("i8(i8, i8, i8, i8, i8)", error_model="numpy")(
        baseline._decode_rectangle._function
    )
    (ir,) = compiled.inspect_llvm().values()
    assert not re.search(r"llvm\.(x86|aarch64)\.", ir)
    return re.sub(r'"target-(cpu|features)"="[^"]*"', "", ir)
