import io
import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import loaders
from loaders import Dataset, Loader, LoaderError, fields
from loaders import transforms as T
from loaders.imaging import checking, formats, lossless
from loaders.writing.images import check_image
from tests.support import encoded, images_of, photo, psnr_db, write

MODES = ["jpg", "raw", "smart", "proportion", "original"]


def folder_of(tmp_path, *files):
    (tmp_path / "in").mkdir()
    for n, data in enumerate(files):
        (tmp_path / "in" / f"{n:02}.JPG").write_bytes(data)
    return tmp_path / "in"


@pytest.mark.parametrize("mode", [*MODES, "unconverted"])
@pytest.mark.parametrize("upright", [True, False])
def test_orientation_follows_the_recorded_policy(tmp_path, decoder, mode, upright):
    exif = Image.Exif()
    exif[0x0112] = 6
    files = [encoded(photo(24, 40), kind, exif=exif) for kind in ("JPEG", "PNG", "WEBP")]
    data = Dataset(folder_of(tmp_path, *files), upright=upright)
    if mode != "unconverted":
        data = Dataset(write(data, tmp_path / "a", write_mode=mode))
    assert data.fields["image"].upright == upright
    for file, (item,), loaded in zip(files, data, images_of(Loader(data, 3)), strict=True):
        wanted = Image.open(io.BytesIO(file))
        assert np.array_equal(item, loaded)
        assert psnr_db(item, ImageOps.exif_transpose(wanted) if upright else wanted) > 30


@pytest.mark.parametrize("mode", MODES)
def test_harmless_warnings_are_silent(tmp_path, decoder, capfd, mode):
    whole = encoded(photo(32, 32))
    scan = whole.index(b"\xff\xda")
    files = (
        whole[:-2] + b"junk" * 9 + whole[-2:],
        whole[:scan] + b"ab" + whole[scan:],
        whole + b"tail",
    )
    loader = Loader(write(folder_of(tmp_path, *files), tmp_path / "a", write_mode=mode))
    assert all(psnr_db(image, Image.open(io.BytesIO(whole))) > 35 for image in images_of(loader))
    assert "JPEG" not in capfd.readouterr().err


def test_the_quick_check_refuses_just_what_decoding_does():
    whole, rng = encoded(photo(40, 40), restart_marker_blocks=2), np.random.default_rng(0)
    assert len(checking._start_of_whole_scan(whole)) < len(whole)
    cases = [whole[:n] for n in range(0, len(whole), 13)]
    for place in rng.integers(0, len(whole), 1500):
        cases.append(
            whole[:place]
            + rng.choice([b"\xff", b"\0", rng.bytes(1)]).tobytes()[:1]
            + whole[place + 1 :]
        )

    def works(check, data):
        try:
            check(data)
        except LoaderError:
            return False
        return True

    cases = [
        data
        for data in cases
        if not works(formats.open_image, data) or max(formats.open_image(data).size) < 999
    ]
    decodes = [works(lambda data: formats.decode(data, 3), data) for data in cases]
    assert [
        works(lambda data: check_image(data, fields.Image()), data) for data in cases
    ] == decodes
    assert 100 < sum(decodes) < len(cases) - 100


def png_header(side):
    chunk = b"IHDR" + struct.pack(">II5B", side, side, 1, 0, 0, 0, 0)
    png = encoded(Image.new("1", (1, 1)), "PNG")
    return png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:]


def test_the_pixel_limit_is_above_cameras_and_is_named(tmp_path):
    assert formats.open_image(png_header(15_000) + bytes(10**5)).size == (15_000, 15_000)
    with pytest.raises(LoaderError, match="67 bytes cannot hold 15000 x 15000"):
        formats.open_image(png_header(15_000))
    folder = folder_of(tmp_path, png_header(60_000))
    for use in (
        lambda: write(folder, tmp_path / "a"),
        lambda: list(Loader(folder, transforms=[T.CenterCrop(8)])),
    ):
        with pytest.raises(LoaderError, match=r"00.JPG.*60000 x 60000.*500,000,000"):
            use()


def test_restart_markers_change_no_pixel(tmp_path, decoder):
    import simplejpeg

    exif = Image.Exif()
    exif[0x0112] = 8
    image = photo(150, 203)
    files = [
        encoded(image, exif=exif),
        encoded(image, progressive=True, subsampling="4:2:2"),
        encoded(image.convert("L")),
        *(
            simplejpeg.encode_jpeg(np.array(image), 90, "RGB", name)
            for name in ("444", "440", "411")
        ),
        encoded(image.convert("CMYK")),
        encoded(image, "PNG"),
    ]
    folder, settings = (
        folder_of(tmp_path, *files),
        {"write_mode": "original", "restart_markers": True},
    )
    if not lossless.can_add_markers():
        with pytest.raises(LoaderError, match="needs libjpeg-turbo 3"):
            write(folder, tmp_path / "a", **settings)
        return
    marked = Dataset(write(folder, tmp_path / "a", **settings))
    assert marked.write_settings == settings
    stored = [marked._source.read("image", n) for n in range(8)]
    assert [data.count(b"\xff\xd7") > 3 for data in stored[:6]] == [True] * 6
    assert stored[6:] == files[6:]
    np.testing.assert_equal(list(marked), list(Dataset(folder)))
    crops = (
        images_of(Loader(data, transforms=[T.RandomResizedCrop(64)])) for data in (marked, folder)
    )
    np.testing.assert_equal(*crops)


def test_a_folder_of_public_odd_files_loads_as_it_is_and_names_the_bad_ones(
    tmp_path, reference_data, decoder
):
    warnings.filterwarnings("ignore", "Some 16-bit images", loaders.LoaderWarning)
    data = Dataset(reference_data / "odd-images")
    summary = loaders.write(data, tmp_path / "a", write_mode="original", on_error="skip")
    # Pillow's truncated_jpeg.jpg lacks only the last byte of its end marker.
    assert [name for name, _ in summary.skipped] == ["libjpeg-turbo/monkey12.jpg"]
    good = [n for (n,) in Dataset(summary.path, fields=["source_position"])]
    steps = [T.Resize((32, 32))]
    direct, written = (
        Loader(data, transforms=steps, indices=good),
        Loader(summary.path, transforms=steps),
    )
    np.testing.assert_equal(images_of(direct), images_of(written))
