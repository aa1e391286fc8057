"""The fused pass against Pillow and torchvision."""

import io

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy import stats
from torchvision.transforms import v2

import loaders
from loaders import transforms as T
from tests.imaging.baseline import jpeg
from tests.support import (
    AUGMENT,
    TRAIN,
    encoded,
    images_of,
    largest_difference,
    photo,
    psnr_db,
    random_box,
    reference,
    write,
)

SIDES = st.one_of(st.integers(1, 4), st.integers(1, 70), st.integers(1, 300))
SIZES = st.tuples(SIDES, SIDES)
STEPS = st.one_of(
    st.builds(T.RandomResizedCrop, SIZES, st.sampled_from([(0.08, 1.0), (0.0, 0.01), (1.0, 1.0)])),
    st.builds(T.Resize, SIZES),
    st.builds(T.Resize, st.integers(1, 12)),
    st.builds(T.CenterCrop, SIZES),
    st.builds(T.RandomHorizontalFlip, st.sampled_from([0.0, 0.5, 1.0])),
)
SUBSAMPLINGS = st.sampled_from(["4:2:0", "4:2:2", "4:4:4", "4:4:0", "4:1:1", "grey"])
CODINGS = [{"progressive": True}, *({"restart_marker_blocks": n} for n in (0, 1, 2, 3, 5))]


def load(path, transforms, **options):
    return images_of(loaders.Loader(path, transforms=transforms, num_workers=0, **options))


def stored(tmp_path, files):
    rgb = {"image": loaders.fields.Image(3)}
    return write(files, tmp_path / "a.records", write_mode="original", fields=rgb)


@settings(max_examples=300)
@given(SIZES, st.sampled_from(["L", "RGB", "RGBA"]), st.lists(STEPS, max_size=4))
def test_any_chain_on_raw_pixels_means_what_it_means_in_torchvision(tmp_path, size, mode, steps):
    image = photo(*size, mode)
    path = write([image] * 3, tmp_path / "a.records", write_mode="raw")
    resizes = sum(isinstance(step, T.Resize | T.RandomResizedCrop) for step in steps)
    for index, got in enumerate(load(path, steps)):
        # Pillow resizes the other axis first, and each rounds between its passes.
        assert largest_difference(got, reference(image, steps, index)) <= resizes + (resizes > 0)


@settings(max_examples=150)
@given(SIZES, SUBSAMPLINGS, st.sampled_from(CODINGS), STEPS)
def test_jpegs_of_any_shape_match_pillow(tmp_path, decoder, size, subsampling, coding, step):
    data = jpeg(size, subsampling, **coding)
    image = Image.open(io.BytesIO(data)).convert("RGB")
    for index, got in enumerate(load(stored(tmp_path, [data] * 4), [step])):
        wanted = reference(image, [step], index)
        may_be_decoded_smaller = (4 * np.array(got.shape[:2]) <= image.size[::-1]).all()
        if isinstance(step, T.CenterCrop | T.RandomHorizontalFlip):
            assert np.array_equal(got, wanted)
        elif subsampling in ("grey", "4:1:1") and not may_be_decoded_smaller:
            assert largest_difference(got, wanted) <= 2
        else:  # Chroma is resized before it is upsampled.
            assert got.shape == wanted.shape
            assert psnr_db(got, wanted) > (38 if got.size > 300 else 33)


@settings(max_examples=150)
@given(SIZES, SUBSAMPLINGS, st.sampled_from(["blocks", "rows"]), st.integers(1, 4), STEPS)
def test_restart_markers_change_no_pixel(tmp_path, size, subsampling, unit, interval, step):
    marked = jpeg(size, subsampling, **{f"restart_marker_{unit}": interval})
    in_tiles = load(stored(tmp_path, [marked] * 6), [step])
    whole = load(stored(tmp_path, [jpeg(size, subsampling)] * 6), [step])
    assert all(map(np.array_equal, in_tiles, whole))


def test_only_the_crop_is_decoded(tmp_path):
    """The first tile has lost its data, which sends the image to Pillow if it is decoded."""
    path = write([photo(256, 256)], tmp_path / "a.records")
    data = bytearray(loaders.Dataset(path)._source.read("image", 0))
    start, end = data.index(b"\xff\xda") + 14, data.index(b"\xff\xd0")
    del data[start + 1 : end]
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat" / "garbled.jpg").write_bytes(data)

    def python_decodes(crop):
        loader = loaders.Loader(tmp_path, transforms=[T.CenterCrop(crop)])
        images = images_of(loader)
        return images, loader._timeline[0].jobs["python_calls"].sum()

    middle, by_pillow = python_decodes(64)
    assert by_pillow == 0
    assert np.array_equal(middle, load(path, [T.CenterCrop(64)]))
    assert python_decodes(256)[1] == 1


def psnrs_db(path, epochs):
    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    loader, data = loaders.Loader(path, 32, transforms=steps), loaders.Dataset(path)
    return [
        psnr_db(got, reference(Image.fromarray(data[index][0]), steps, index, epoch=epoch))
        for epoch in range(epochs)
        for index, got in enumerate(images_of(loader))
    ]


def test_random_crops_of_the_samples_meet_the_fidelity_target(records):
    scores = psnrs_db(records, epochs=1)
    assert np.median(scores) >= 46
    assert np.percentile(scores, 1) >= 41


def test_random_crops_of_imagenet_meet_the_fidelity_target(tmp_path, reference_data):
    scores = psnrs_db(
        write(reference_data / "photos", tmp_path / "a", max_resolution=500), epochs=3
    )
    assert np.median(scores) >= 46
    assert np.percentile(scores, 1) >= 41


@pytest.mark.parametrize("size", [(3000, 5), (5, 3000), (1200, 1200)])
@pytest.mark.parametrize("output", [1, 7, 30])
@pytest.mark.parametrize("level", [0, 1, 254, 255])
def test_strong_downscaling_keeps_a_flat_colour(tmp_path, size, output, level):
    path = write([np.full((*size, 3), level, np.uint8)], tmp_path / "a", write_mode="raw")
    assert (load(path, [T.Resize((output, output))])[0] == level).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("write_mode", ["original", "raw"])
def test_images_come_out_upright(tmp_path, decoder, orientation, kind, write_mode):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(photo(75, 120), kind, exif=exif, restart_marker_blocks=2)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    path = write([data] * 4, tmp_path / "a", write_mode=write_mode)
    assert np.array_equal(loaders.Dataset(path)[0][0], upright)
    assert np.array_equal(load(path, [])[0], upright)
    for steps in (AUGMENT, [T.CenterCrop((100, 51))]):
        for index, got in enumerate(load(path, steps)):
            assert psnr_db(got, reference(upright, steps, index)) > 40


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [True, False])
def test_normalize_gives_torchvisions_values(records, dtype, channels_last):
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    pixels, _ = next(iter(loaders.Loader(records, 5, transforms=AUGMENT)))
    steps = [*AUGMENT, T.Normalize(mean, std, dtype=dtype)]
    got, _ = next(iter(loaders.Loader(records, 5, transforms=steps, channels_last=channels_last)))
    assert torch.equal(got, v2.Normalize(mean, std)(pixels / 255).to(dtype))
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert got.is_contiguous(memory_format=layout)


def test_contiguous_uint8_has_the_same_pixels(records):
    last, first = (
        next(iter(loaders.Loader(records, 5, transforms=AUGMENT, channels_last=flag)))[0]
        for flag in (True, False)
    )
    assert torch.equal(last, first)
    assert first.is_contiguous()
    assert not last.is_contiguous()


@settings(max_examples=100)
@given(SIZES, st.integers(1, 40), st.integers(1, 60))
def test_max_size_gives_torchvisions_shape(tmp_path, size, side, more):
    assume(side * min(size) >= max(size))  # Otherwise torchvision makes a side of 0, and fails.
    steps = [T.Resize(side, max_size=side + more)]
    path = write([photo(*size)], tmp_path / "a", write_mode="raw")
    assert load(path, steps)[0].shape == reference(photo(*size), steps, 0).shape


@pytest.mark.parametrize("size", [(375, 500), (40, 400), (3, 3)])
def test_random_boxes_have_torchvisions_distribution(size):
    step, image = T.RandomResizedCrop(8), torch.empty(3, *size)
    ours = np.array([random_box(step, *size, key) for key in range(3000)])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        theirs = np.array(
            [v2.RandomResizedCrop.get_params(image, step.scale, step.ratio) for _ in range(3000)]
        )
    for mine, other in zip(ours.T, theirs.T, strict=True):
        assert stats.ks_2samp(mine, other, method="asymp").pvalue > 0.001


def test_flips_happen_at_their_rate(tmp_path):
    path = write(
        [np.array([[[0], [255]]], np.uint8).repeat(2, 0)] * 4000, tmp_path / "a", write_mode="raw"
    )
    images = load(path, [T.RandomHorizontalFlip(0.3)], batch_size=500)
    assert np.mean([image[0, 0, 0] == 255 for image in images]) == pytest.approx(0.3, abs=0.025)


def test_odd_files_give_pillows_pixels_in_every_mode(tmp_path, reference_data, decoder):
    files = [
        path
        for path in sorted((reference_data / "odd-images").glob("*/*"))
        if not path.name.startswith(("LICENSE", "README", "truncated", "monkey12"))
    ]
    assert len(files) == 50
    wanted = []
    for path in files:
        image = ImageOps.exif_transpose(Image.open(path))
        if image.mode.startswith("I"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        wanted.append(image.convert("RGBA").convert("RGB"))
    steps = [T.RandomResizedCrop(48, scale=(0.5, 1))]
    for mode, floor_db in (("raw", 48), ("original", 27), ("jpg", 14)):
        path = write(files, tmp_path / mode, write_mode=mode, jpeg_quality=100)
        scores = [
            psnr_db(got, reference(wanted[index], steps, index))
            for index, got in enumerate(load(path, steps))
        ]
        # The lowest are synthetic patterns of saturated colour, which subsampled chroma blurs.
        assert min(scores) > floor_db, (mode, files[np.argmin(scores)])
        assert np.median(scores) > 42


def test_a_folder_and_its_original_bytes_give_the_same_batches(tmp_path):
    path = write(TRAIN, tmp_path / "a", write_mode="original")
    options = {"transforms": AUGMENT, "order": "random"}
    for ours, theirs in zip(
        *(loaders.Loader(d, 64, **options) for d in (path, TRAIN)), strict=True
    ):
        assert all(map(torch.equal, ours, theirs))


@pytest.mark.slow
@pytest.mark.parametrize("subsampling", ["4:2:0", "4:2:2", "4:4:4", "grey"])
@pytest.mark.parametrize("coding", CODINGS[:3])
@pytest.mark.parametrize("side", [8, 16, 40, 100])
def test_large_jpegs_that_are_decoded_smaller_match_pillow(
    tmp_path, decoder, subsampling, coding, side
):
    data = jpeg((701, 933), subsampling, **coding)
    image = Image.open(io.BytesIO(data)).convert("RGB")
    steps = [T.RandomResizedCrop(side), T.RandomHorizontalFlip()]
    loader = loaders.Loader(stored(tmp_path, [data] * 12), 12, transforms=steps)
    scores = [psnr_db(got, reference(image, steps, n)) for n, got in enumerate(images_of(loader))]
    assert min(scores) > 41
    is_for_python = decoder == "simplejpeg" and "progressive" in coding
    assert loader._timeline[0].jobs["python_calls"].sum() == 12 * is_for_python
