"""Reading and storing deep and many-band images."""

import io
import pickle

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps

import loaders
from loaders import Dataset, Loader, LoaderError, LoaderWarning, fields
from loaders.fields import Raster
from tests.rasters import folder_of, many_band_tiff, tiff, values
from tests.support import VAL, encoded, images_of, photo, write

pytestmark = pytest.mark.filterwarnings("error::loaders.LoaderWarning", "ignore:.*only one class")


def planes(pixels):
    return np.ascontiguousarray(pixels.transpose(2, 0, 1))


def page_by_page(pixels):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for plane in planes(pixels):
            writer.write(plane)
    return file.getvalue()


LAYOUTS = {
    "contiguous": many_band_tiff,
    "planar": lambda p: tiff(planes(p), photometric="minisblack", planarconfig="separate"),
    "RGB and more planes": lambda p: tiff(planes(p), photometric="rgb", planarconfig="separate"),
    "pages": lambda p: tiff(planes(p)),
    "page by page": page_by_page,
    "a page per row": tiff,
    "ImageJ": lambda p: tiff(planes(p), imagej=True),
    "OME": lambda p: tiff(planes(p), ome=True, metadata={"axes": "CYX"}),
    "LZW tiles": lambda p: many_band_tiff(p, compression="lzw", tile=(16, 16), predictor=True),
    "big-endian": lambda p: many_band_tiff(p, byteorder=">"),
    "BigTIFF": lambda p: many_band_tiff(p, bigtiff=True, compression="zstd"),
    "big-endian BigTIFF": lambda p: many_band_tiff(p, bigtiff=True, byteorder=">"),
}


def check_every_route(data, wanted, tmp_path):
    """Compares the items and the batches of the data, and of its record files, with arrays."""
    written = [write(data, tmp_path / mode, write_mode=mode) for mode in ("jpg", "original")]
    for source in (data, *written):
        assert Dataset(source).fields["image"] == Raster(wanted[0].dtype, wanted[0].shape[2])
        items = [item[0] for item in Dataset(source)]
        for found in (items, images_of(Loader(source, 2))):
            np.testing.assert_array_equal(np.stack(found), np.stack(wanted), strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_thirteen_bands_open_by_their_path(tmp_path, caplog, layout):
    wanted = [values("uint16", 13, seed=n) for n in range(3)]
    check_every_route(folder_of(tmp_path / "in", map(LAYOUTS[layout], wanted)), wanted, tmp_path)
    assert not caplog.records


@pytest.mark.parametrize(
    ("dtype", "bands"),
    [("int16", 1), ("int32", 1), ("float32", 1), ("float32", 3), ("float64", 2), ("uint8", 6)],
)
def test_other_pixels_that_are_no_picture_open_by_their_path(tmp_path, dtype, bands):
    wanted = [values(dtype, bands, seed=n) for n in range(2)]
    encode = {1: lambda p: tiff(p[..., 0]), 3: lambda p: tiff(p, photometric="rgb")}
    files = map(encode.get(bands, many_band_tiff), wanted)
    check_every_route(folder_of(tmp_path / "in", files), wanted, tmp_path)


def test_raw_planes_of_16_bit_rgb_are_not_misread(tmp_path):
    wanted = values("uint16", 3)
    folder = folder_of(tmp_path / "in", [LAYOUTS["RGB and more planes"](wanted)])
    check_every_route(folder, [wanted], tmp_path)


@pytest.mark.parametrize(("dtype", "wide"), [("int8", "int16"), ("float16", "float32")])
def test_narrow_types_are_widened(tmp_path, dtype, wide):
    pixels = values(dtype, 1)
    folder = folder_of(tmp_path / "in", [tiff(pixels[..., 0])])
    check_every_route(folder, [pixels.astype(wide)], tmp_path)


@pytest.mark.parametrize("bands", [1, 3, 4])
@pytest.mark.parametrize("ending", ["png", "tif"])
def test_16_bits_are_scaled_unless_they_are_asked_for_exactly(tmp_path, ending, bands):
    pixels = values("uint16", bands)
    as_opencv = pixels[..., [2, 1, 0, 3][:bands]] if bands > 1 else pixels
    folder = folder_of(tmp_path / "in", [cv2.imencode(f".{ending}", as_opencv)[1].data], ending)
    scaled = np.broadcast_to(pixels[..., :3] >> 8, (37, 45, 3))
    np.testing.assert_array_equal(Dataset(folder)[0][0], scaled)
    check_every_route(Dataset(folder, exact=True), [pixels], tmp_path)


@pytest.mark.parametrize(
    ("encode", "dtype", "bands"),
    [
        (imagecodecs.png_encode, "uint16", 2),
        (imagecodecs.png_encode, "uint8", 3),
        (imagecodecs.jpeg2k_encode, "uint16", 3),
        (lambda pixels: cv2.imencode(".pgm", pixels)[1].data, "uint16", 1),
    ],
)
def test_other_formats_are_read_exactly(tmp_path, encode, dtype, bands):
    pixels = values(dtype, bands)
    folder = folder_of(tmp_path / "in", [encode(pixels)], "png")
    check_every_route(Dataset(folder, exact=True), [pixels], tmp_path)


def test_a_format_that_pillow_would_cut_to_8_bits_is_refused(tmp_path):
    folder = folder_of(tmp_path, [cv2.imencode(".ppm", values("uint16", 3))[1].data], "ppm")
    with pytest.raises(LoaderError, match="PPM cannot be read exactly"):
        Dataset(folder, exact=True)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_raster_is_turned_as_a_picture_is(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    files = [encoded(photo(20, 30), kind, exif=exif) for kind in ("PNG", "TIFF")]
    wanted = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(files[0]))))
    data = Dataset(folder_of(tmp_path / "in", files), exact=True)
    check_every_route(data, [wanted, wanted], tmp_path)
    assert Dataset(data, upright=False)[0][0].shape == (20, 30, 3)


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("route", ["write", "original", "Dataset", "Loader"])
def test_12_bits_in_16_do_not_go_dark_in_silence(tmp_path, route, bands):
    folder = folder_of(tmp_path, [imagecodecs.png_encode(values("uint16", bands) >> 4)], "png")
    use = {
        "write": lambda data: write(data, tmp_path / "a"),
        "original": lambda data: write(data, tmp_path / "a", write_mode="original"),
        "Dataset": lambda data: Dataset(data)[0],
        "Loader": lambda data: list(Loader(data)),
    }[route]
    with pytest.warns(LoaderWarning, match=r"almost black.*exact=True"):
        use(folder)
    use(Dataset(folder, exact=True))


def test_pictures_stay_pictures_and_unused_bands_are_pointed_out(tmp_path):
    pixels = values("uint8", 4)
    small = values("uint8", 1).astype(np.int32)[..., 0]
    first, second = (Image.fromarray(pixels[..., n]) for n in (0, 1))
    plain = Dataset(folder_of(tmp_path / "plain", [tiff(small), tiff(pixels[..., :3])]))
    assert plain.fields["image"] == fields.Image()
    np.testing.assert_array_equal(plain[0][0][..., 0], small)
    for name, file, bands in (
        ("infrared", tiff(pixels, photometric="rgb", extrasamples=[0]), 4),
        ("document", encoded(first, "TIFF", save_all=True, append_images=[second]), 2),
    ):
        folder = folder_of(tmp_path / name, [file])
        with pytest.warns(LoaderWarning, match=r"more bands or pages.*exact=True"):
            np.testing.assert_array_equal(Dataset(folder)[0][0][..., 0], pixels[..., 0])
        np.testing.assert_array_equal(Dataset(folder, exact=True)[0][0], pixels[..., :bands])


def test_a_raster_among_pictures_is_refused_with_the_call(tmp_path):
    folder = folder_of(tmp_path, [tiff(values("uint8", 3)), many_band_tiff(values("uint16", 13))])
    for use in (lambda: Dataset(folder)[1], lambda: list(Loader(folder, 2))):
        with pytest.raises(LoaderError, match=r"001.tif.*exact=True.*Raster\('uint16', 13\)"):
            use()
    with pytest.raises(LoaderError, match=r"000.tif has 3, class/001.tif has 13"):
        Dataset(folder, exact=True)


def test_files_that_do_not_fit_are_bad_samples(tmp_path):
    good = values("uint16", 5)
    whole, pages = many_band_tiff(good), tiff(planes(good))
    bad = [
        many_band_tiff(good[..., :2]),
        many_band_tiff(good + np.float32(0.5)),
        whole[: len(whole) // 2],
        pages[: len(pages) // 2],
    ]
    folder = folder_of(tmp_path / "in", [whole, *bad, whole, whole, whole, whole, whole, whole])
    summary = loaders.write(folder, tmp_path / "a", on_error="skip", progress=False)
    reasons = [reason for _, reason in summary.skipped]
    assert len(reasons) == 4
    assert "2 band(s)" in reasons[0]
    assert "float32 values do not fit exactly" in reasons[1]
    loader = Loader(folder, 4, on_error="skip", max_skipped_share=1)
    with pytest.warns(LoaderWarning, match="It is left out"):
        np.testing.assert_array_equal(images_of(loader), [good] * 7)
    assert loader.skipped == summary.skipped


@pytest.mark.parametrize("form", [np.array, planes, lambda p: torch.from_numpy(planes(p))])
def test_a_python_dataset_declares_its_raster(tmp_path, form):
    pixels = values("float32", 5)
    pixels[0, :3, 0] = np.nan, -np.inf, -0.0
    path = write([(form(pixels), 7)], tmp_path / "a", fields={"image": Raster("float32", 5)})
    data = pickle.loads(pickle.dumps(Dataset(path)))
    assert data.write_settings == {"write_mode": "raw"}
    assert (data[0][0].tobytes(), data[0][1]) == (pixels.tobytes(), 7)
    assert images_of(Loader(path, channels_last=False))[0].tobytes() == pixels.tobytes()


def test_shards_of_rasters_join(tmp_path):
    wanted = [values("int16", 2, seed=n) for n in range(3)]
    shards = write(wanted, tmp_path / "a", fields={"image": Raster("int16", 2)}, shard_samples=2)
    loaders.join([shards, shards], tmp_path / "b")
    np.testing.assert_array_equal(images_of(Loader(tmp_path / "b", 4)), wanted * 2)


def test_what_would_change_a_raster_is_refused(tmp_path):
    declared = {"fields": {"image": Raster("float32", 2)}}
    with pytest.raises(LoaderError, match="float64 values do not fit exactly"):
        write([values("float64", 2)], tmp_path / "a", **declared)
    with pytest.raises(LoaderError, match="takes no max_short_side"):
        write([values("float32", 2)], tmp_path / "a", max_short_side=8, **declared)
    with pytest.raises(LoaderError, match=r"\.beton file cannot hold"):
        write([values("float32", 2)], tmp_path / "a.beton", **declared)
    with pytest.raises(LoaderError, match="written with write_mode='jpg'"):
        Dataset(write(VAL, tmp_path / "a"), exact=True)
    with pytest.raises(
        LoaderError, match="complex numbers in 1 band, which no kind of image holds"
    ):
        Dataset(folder_of(tmp_path / "in", [tiff(np.zeros((4, 4), np.complex64))]))[0]
