"""Whole pictures in faulty files, HEIC, and the words for a file that is no picture."""

import io
import struct
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageFile

import loaders
from loaders import Dataset, Loader, LoaderError
from loaders import transforms as T
from loaders.imaging import formats
from tests.rasters import folder_of
from tests.support import encoded, images_of, photo, psnr_db, write

VIDEO = b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(60_000)
JPEGS = {
    "baseline": ("RGB", {}),
    "restart markers": ("RGB", {"restart_marker_blocks": 2}),
    "progressive": ("RGB", {"progressive": True}),
    "grey": ("L", {}),
    "CMYK": ("CMYK", {}),
}


def jpeg(kind):
    mode, options = JPEGS[kind]
    return encoded(photo(48, 64, mode), **options)


def opencv(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


def check_every_route(tmp_path, files, wanted, ending):
    folder = folder_of(tmp_path / "in", files, ending)
    written = [write(folder, tmp_path / mode, write_mode=mode) for mode in ("raw", "original")]
    for data in (folder, *written):
        np.testing.assert_array_equal([image for image, _ in Dataset(data)], wanted)
        np.testing.assert_array_equal(images_of(Loader(data)), wanted)


@pytest.mark.parametrize("kind", JPEGS)
def test_a_jpeg_needs_no_end_marker(tmp_path, kind):
    whole = jpeg(kind)
    files = [whole[:-2] + tail for tail in (b"", b"\xff", bytes(500), VIDEO)]
    wanted = np.asarray(Image.open(io.BytesIO(whole)).convert("RGB"))
    check_every_route(tmp_path, files, [wanted] * len(files), "jpg")
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("kind", JPEGS)
def test_a_jpeg_that_lacks_any_coded_data_is_refused(kind):
    whole = jpeg(kind)
    for length in range(len(whole) - 2):
        with pytest.raises(LoaderError):
            formats.decode(whole[:length], 3)


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("tail", [bytes(5000), VIDEO], ids=["zeros", "video"])
def test_what_follows_a_truncated_jpeg_does_not_complete_it(tmp_path, decoder, kind, tail):
    folder = folder_of(tmp_path / "in", [jpeg(kind)[:-30] + tail], "jpg")
    for use in (
        lambda: Dataset(folder)[0],
        lambda: list(Loader(folder)),
        lambda: write(folder, tmp_path / "a"),
        lambda: write(folder, tmp_path / "a", write_mode="original"),
    ):
        with pytest.raises(LoaderError, match="truncated"):
            use()


def test_damaged_metadata_does_not_cost_a_jpeg(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    whole = encoded(photo(48, 64), exif=exif)
    segments = [(0xE0, b"JFIF\0"), (0xEE, b"Adobe"), (0xE2, b"ICC_PROFILE\0")]
    faults = [struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in segments]
    files = [whole[:2] + fault + whole[2:] for fault in (*faults, b"\xff\x01")]
    check_every_route(tmp_path, files, list(map(opencv, files)), "jpg")


def test_large_or_damaged_metadata_does_not_cost_a_png(tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    whole = encoded(photo(20, 30), "PNG")
    large = b"a\0\0" + zlib.compress(bytes(3 << 20))
    faults = [
        chunk(b"zTXt", large),
        chunk(b"iCCP", large),
        chunk(b"tEXt", b"a\0b")[:-4] + bytes(4),
        chunk(b"pHYs", b"a"),
    ]
    files = [whole[:place] + fault + whole[place:] for fault in faults for place in (33, -12)]
    check_every_route(tmp_path, files, list(map(opencv, files)), "png")


def heic(image, **options):
    pillow_heif.from_pillow(image).save(file := io.BytesIO(), quality=95, **options)
    return file.getvalue()


def test_heic_is_read_upright_and_pillow_is_left_alone(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = heic(photo(64, 96), exif=exif.tobytes())
    wanted = np.asarray(pillow_heif.open_heif(io.BytesIO(data)).to_pillow())
    assert psnr_db(wanted, np.rot90(photo(64, 96), -1)) > 30
    check_every_route(tmp_path, [data], [wanted], "HEIC")
    assert "HEIF" not in Image.OPEN


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_without_the_extra_heic_is_one_error(tmp_path, monkeypatch, on_error):
    folder = folder_of(tmp_path / "in", [heic(photo(64, 64))] * 20, "heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    for use in (
        lambda: write(folder, tmp_path / "a", on_error=on_error),
        lambda: list(Loader(folder, on_error=on_error)),
        lambda: list(Loader(folder, transforms=[T.CenterCrop(8)], on_error=on_error)),
        lambda: Dataset(folder)[0],
    ):
        with pytest.raises(LoaderError, match=r"^The data has HEIC.*\[heic\] installs.$"):
            use()


def test_git_lfs_pointers_are_named_once(tmp_path):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"
    folder = folder_of(tmp_path / "in", [pointer] * 40, "jpg")
    with pytest.raises(LoaderError, match=r"Git LFS.*The same goes for 39 more") as raised:
        write(folder, tmp_path / "a")
    assert str(raised.value).count("\n") < 5
    with pytest.raises(LoaderError, match="Git LFS"):
        list(Loader(folder))


def test_errors_quote_no_bytes(tmp_path):
    class Undecodable:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            return (b"secret\xff" * 1000).decode()

    for source, declared in (
        (Undecodable(), None),
        ([{"x": b"secret"}], {"x": loaders.fields.Int()}),
        ([{"x": b"P6 secret 1 255 "}], {"x": loaders.fields.Image()}),
    ):
        with pytest.raises(LoaderError, match="Sample 0") as raised:
            write(source, tmp_path / "a", fields=declared)
        assert "secret" not in str(raised.value)
