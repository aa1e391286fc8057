import io
import os
import signal
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.datasets import ImageFolder

import loaders
from loaders import Dataset, LoaderError, fields
from tests.support import TRAIN, VAL, encoded, images_of, photo, psnr_db, run_python, write


def stored_images(path):
    reader = Dataset(path)._source
    return [reader.read("image", index) for index in range(len(reader))]


def test_a_folder_has_torchvisions_order_labels_and_pixels(tmp_path):
    theirs = ImageFolder(VAL)
    ours = Dataset(
        write(VAL, tmp_path / "a", write_mode="raw"), fields=["image", "label", "source_name"]
    )
    assert (len(ours), ours.classes) == (len(theirs), theirs.classes)
    for (image, label, name), (wanted, target), (file, _) in zip(
        ours, theirs, theirs.samples, strict=True
    ):
        assert np.array_equal(image, wanted)
        assert (label, str(VAL / name)) == (target, file)


def test_nested_folders_links_and_hidden_files(tmp_path):
    root = tmp_path / "root"
    for name in ("b/z.JPG", "b/x/y/1.png", "b/x-/2.jpg", "a/1.jpg", "a/10.jpg", "a/2.jpeg"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encoded(photo(4, 4)))
    (root / "c").symlink_to(root / "a")
    wanted = [(os.path.relpath(file, root), label) for file, label in ImageFolder(root).samples]
    (root / ".ipynb_checkpoints").mkdir()
    (root / "a" / "._1.jpg").touch()
    (root / "b" / "x" / "loop").symlink_to(root / "b")
    assert list(Dataset(root, fields=["source_name", "label"])) == wanted


def test_an_imagefolder_object_gives_the_same_data_as_its_path(tmp_path):
    wanted = ["image", "label", "source_name"]
    by_object = Dataset(write(ImageFolder(VAL), tmp_path / "a", write_mode="raw"), fields=wanted)
    assert by_object.classes == Dataset(VAL).classes
    np.testing.assert_equal(list(by_object), list(Dataset(VAL, fields=wanted)))


@pytest.mark.parametrize("write_mode", ["jpg", "raw", "smart", "proportion", "original"])
def test_the_bytes_do_not_depend_on_the_workers(tmp_path, write_mode):
    files = [write(VAL, tmp_path / str(n), write_mode=write_mode, num_workers=n) for n in (0, 1, 5)]
    assert len({file.read_bytes() for file in files}) == 1


def test_the_first_write_of_a_process_has_the_same_bytes(tmp_path):
    """Its threads set up their decoders together. glibc is told to spoil freed memory."""
    code = """
        import sys, loaders
        loaders.write(sys.argv[1], sys.argv[2], num_workers=8, progress=False)
    """
    run = run_python(code, VAL, tmp_path / "a", env=os.environ | {"MALLOC_PERTURB_": "165"})
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "a").read_bytes() == write(VAL, tmp_path / "b", num_workers=0).read_bytes()


@pytest.mark.parametrize("size", [(1, 1), (17, 33), (100, 112), (333, 500)])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_jpegs_are_ordinary_ones_of_the_true_size(tmp_path, size, mode):
    (data,) = stored_images(write([photo(*size, mode)], tmp_path / "a", jpeg_quality=80))
    plain = encoded(photo(*size, mode), quality=80)
    assert np.array_equal(Image.open(io.BytesIO(data)), Image.open(io.BytesIO(plain)))
    interval = int.from_bytes(data[data.index(b"\xff\xdd\x00\x04") + 4 :][:2])
    assert -(-size[1] // (16 if mode == "RGB" else 8)) % interval == 0


@pytest.mark.parametrize(
    ("subsampling", "width", "interval"),
    [("4:2:0", 80, 1), ("4:2:2", 80, 1), ("4:4:4", 80, 5), ("4:2:2", 90, 2), ("4:4:4", 90, 4)],
)
def test_the_restart_interval_suits_the_subsampling(tmp_path, subsampling, width, interval):
    image = photo(40, width)
    path = write([image], tmp_path / "a", jpeg_subsampling=subsampling)
    wanted = encoded(image, quality=90, subsampling=subsampling, restart_marker_blocks=interval)
    assert stored_images(path) == [wanted]


def test_less_subsampling_is_larger_and_more_faithful(tmp_path):
    stripes = np.zeros((64, 64, 3), np.uint8)
    stripes[::2, :, 0] = 255
    stripes[:, ::2, 2] = 255
    paths = [
        write([stripes], tmp_path / str(n), jpeg_subsampling=subsampling)
        for n, subsampling in enumerate(["4:2:0", "4:2:2", "4:4:4"])
    ]
    sizes = [len(stored_images(path)[0]) for path in paths]
    scores = [psnr_db(images_of(loaders.Loader(path))[0], stripes) for path in paths]
    assert sizes[0] < sizes[1] < sizes[2]
    assert scores[0] < scores[1] < scores[2]


def test_subsampling_leaves_grey_images_as_they_are(tmp_path):
    grey = [photo(40, 80, "L")]
    default = stored_images(write(grey, tmp_path / "a"))
    assert stored_images(write(grey, tmp_path / "b", jpeg_subsampling="4:2:2")) == default


def test_only_another_subsampling_than_the_default_is_recorded(tmp_path):
    default = Dataset(write([photo(8, 8)], tmp_path / "a", jpeg_subsampling="4:2:0"))
    full = Dataset(write([photo(8, 8)], tmp_path / "b", jpeg_subsampling="4:4:4"))
    assert default.write_settings == {"write_mode": "jpg", "jpeg_quality": 90}
    assert full.write_settings == default.write_settings | {"jpeg_subsampling": "4:4:4"}


def test_jpeg_optimize_gives_a_smaller_file_with_the_same_pixels(tmp_path):
    plain = write(VAL, tmp_path / "plain")
    optimized = write(VAL, tmp_path / "optimized", jpeg_optimize=True)
    assert optimized.stat().st_size < plain.stat().st_size
    np.testing.assert_equal(list(Dataset(optimized)), list(Dataset(plain)))


def test_a_mode_that_the_writer_lacks_is_an_error_and_never_stored_raw(tmp_path, monkeypatch):
    monkeypatch.setattr("loaders.settings.WriteSettings.__post_init__", lambda _: None)
    with pytest.raises(LoaderError, match=r"^The writer has no encoding for write_mode='webp'"):
        write([photo(4, 4)], tmp_path / "a", write_mode="webp", on_error="skip")


def test_noise_at_the_highest_quality_is_stored(tmp_path):
    noise = np.random.default_rng(0).integers(0, 2, (400, 400, 1), np.uint8) * 255
    for quality in (94, 100):
        assert (
            psnr_db(Dataset(write([noise], tmp_path / "a", jpeg_quality=quality))[0][0], noise) > 35
        )


def test_original_keeps_the_files(tmp_path):
    files = sorted(VAL.glob("*/*.jpg"))
    assert stored_images(write(VAL, tmp_path / "a", write_mode="original")) == [
        f.read_bytes() for f in files
    ]
    with pytest.raises(LoaderError, match="gives decoded images"):
        write([photo(4, 4)], tmp_path / "a", write_mode="original", on_error="skip")


def test_smart_compresses_above_the_threshold(tmp_path):
    path = write(
        [photo(10, 10), photo(10, 11)], tmp_path / "a", write_mode="smart", smart_threshold=300
    )
    assert [data[:2] == b"\xff\xd8" for data in stored_images(path)] == [False, True]


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
def test_proportion_compresses_its_share(tmp_path, share):
    path = write(
        [photo(8, 8)] * 200, tmp_path / "a", write_mode="proportion", compress_probability=share
    )
    compressed = sum(data[:2] == b"\xff\xd8" for data in stored_images(path))
    assert compressed == pytest.approx(200 * share, abs=2 * (0 < share < 1))


@pytest.mark.parametrize(
    ("size", "caps", "wanted"),
    [
        ((300, 400), {"max_resolution": 100}, (75, 100)),
        ((322, 100), {"max_resolution": 256}, (256, 80)),
        ((300, 400), {"max_short_side": 150}, (150, 200)),
        ((100, 900), {"max_short_side": 50, "max_resolution": 90}, (10, 90)),
        ((30, 40), {"max_resolution": 100, "max_short_side": 100}, (30, 40)),
        ((1, 900), {"max_resolution": 10}, (1, 10)),
        ((1203, 1605), {"max_resolution": 107}, (80, 107)),
    ],
)
def test_caps_shrink_and_never_enlarge(tmp_path, size, caps, wanted):
    data = encoded(photo(*size), quality=95)
    (image,) = Dataset(write([data], tmp_path / "a", write_mode="raw", **caps))[0]
    assert image.shape[:2] == wanted
    assert psnr_db(image, Image.open(io.BytesIO(data)).resize(wanted[::-1])) > 38


def test_alpha_and_grey_keep_their_channels(tmp_path):
    (image,) = Dataset(write([photo(9, 9, "RGBA")], tmp_path / "a"))[0]
    assert np.array_equal(image, photo(9, 9, "RGBA"))
    assert Dataset(write([photo(9, 9, "L")], tmp_path / "a")).fields == {"image": fields.Image(1)}
    mixed = Dataset(write([photo(9, 9, "L"), photo(9, 9)], tmp_path / "a"))
    assert [image.shape for (image,) in mixed] == [(9, 9, 3)] * 2


@pytest.mark.parametrize("form", [lambda image: image, encoded])
def test_a_late_colour_image_is_not_silently_made_grey(tmp_path, form):
    with pytest.raises(LoaderError, match="Sample 99 is in colour"):
        write([form(photo(4, 4, "L"))] * 99 + [form(photo(4, 4))], tmp_path / "a")


def test_images_may_be_arrays_tensors_paths_or_bytes(tmp_path):
    pixels = np.array(photo(5, 7))
    (tmp_path / "p.png").write_bytes(png := encoded(photo(5, 7), "PNG"))
    forms = [pixels, torch.from_numpy(pixels).permute(2, 0, 1), tmp_path / "p.png", png]
    data = Dataset(
        write([(form, torch.tensor(3)) for form in forms], tmp_path / "a", write_mode="raw")
    )
    np.testing.assert_equal(list(data), [(pixels, 3)] * 4)


def test_declared_fields_name_and_type_the_values(tmp_path):
    declared = {
        "mask": fields.Array("uint8", (2, 2, 1)),
        "boxes": fields.Array(np.float32, (None, 4)),
    }
    samples = [(np.full((2, 2, 1), 7, np.uint8), boxes) for boxes in ([], [[1, 2, 3, 4.5]])]
    data = Dataset(write(samples, tmp_path / "a", fields=declared))
    assert data.fields == declared
    assert data[0][1].shape == (0, 4)
    np.testing.assert_equal(data[1], samples[1])


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        (fields.Int(), 1.5, "cannot hold"),
        (fields.Int(), 2**63, "cannot hold"),
        (fields.Float(), "1", "cannot hold"),
        (fields.Text(), b"x", "cannot hold"),
        (fields.Json(), {1, 2}, "JSON"),
        (fields.Array("uint8", (1,)), [256], "do not fit"),
        (fields.Array("float16", (1,)), [1e9], "do not fit"),
        (fields.Array("int64", (1,)), [1, 2], "shape"),
        (fields.Image(), np.zeros((4, 4, 3)), "uint8"),
        (fields.Image(), None, "not an image"),
    ],
)
def test_a_value_that_does_not_fit_is_never_bent(tmp_path, field, value, message):
    with pytest.raises(LoaderError, match=f"Sample 0 .*'x'.*{message}"):
        write([{"x": value}], tmp_path / "a", fields={"x": field})


@pytest.fixture
def spoilt(tmp_path):
    folder, good = tmp_path / "images" / "cat", encoded(photo(64, 64), quality=95)
    folder.mkdir(parents=True)
    for name, data in {
        "a": good,
        "b": b"",
        "c": good,
        "d": good[:900],
        "e": b"text",
        "g": good,
    }.items():
        (folder / f"{name}.jpg").write_bytes(data)
    (folder / "f.jpg").symlink_to("nowhere")
    return folder.parent


@pytest.mark.parametrize("write_mode", ["jpg", "raw", "original"])
def test_bad_images_are_skipped_listed_and_leave_positions_true(tmp_path, spoilt, write_mode):
    summary = loaders.write(spoilt, tmp_path / "a", write_mode=write_mode, on_error="skip")
    reasons = {"b": "empty", "d": "truncated", "e": "not an image", "f": "No such file"}
    for (name, reason), (letter, wanted) in zip(summary.skipped, reasons.items(), strict=True):
        assert name == f"cat/{letter}.jpg"
        assert wanted in reason
    assert (summary.samples, summary.size_bytes) == (3, (tmp_path / "a").stat().st_size)
    kept = [("cat/a.jpg", 0), ("cat/c.jpg", 2), ("cat/g.jpg", 6)]
    for path in (tmp_path / "a", write(tmp_path / "a", tmp_path / "again")):
        assert list(Dataset(path, fields=["source_name", "source_position"])) == kept


def test_bad_images_are_all_named_at_once_and_leave_the_old_file(tmp_path, spoilt):
    (tmp_path / "a").write_text("old")
    with pytest.raises(
        LoaderError, match=r"(?s)4 of 7.*b.jpg.*empty.*d.jpg.*e.jpg.*f.jpg.*on_error='skip'"
    ):
        write(spoilt, tmp_path / "a")
    assert (tmp_path / "a").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["a", "images"]


def test_a_kill_leaves_the_old_file_and_the_next_write_tidies_up(tmp_path):
    (tmp_path / "a").write_text("old")
    code = """
        import os, signal, sys, loaders
        class Fatal(list):
            def __getitem__(self, index):
                return bytes(100_000) if index != 99 else os.kill(os.getpid(), signal.SIGKILL)
        loaders.write(Fatal(range(100)), sys.argv[1], num_workers=0)
    """
    assert run_python(code, tmp_path / "a").returncode == -signal.SIGKILL
    assert (tmp_path / "a").read_text() == "old"
    assert len(os.listdir(tmp_path)) == 2
    write([1], tmp_path / "a")
    assert os.listdir(tmp_path) == ["a"]


def test_running_out_of_room_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    code = """
        import resource, sys, loaders
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))
        loaders.write(sys.argv[1], sys.argv[2], write_mode="raw", on_error="skip")
    """
    assert "LoaderError: Cannot write" in run_python(code, TRAIN, tmp_path / "a").stderr
    assert (tmp_path / "a").read_text() == "old"
    assert os.listdir(tmp_path) == ["a"]


def test_memory_is_bounded(tmp_path):
    class Large(list):
        def __getitem__(self, index):
            return np.zeros(100_000, np.int8)

    tracemalloc.start()
    write(Large(range(4000)), tmp_path / "a", num_workers=2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < (tmp_path / "a").stat().st_size / 5


def test_indices_choose_and_order_the_samples(tmp_path):
    data = Dataset(
        write(VAL, tmp_path / "a", indices=np.array([39, 0])), fields=["label", "source_position"]
    )
    assert list(data) == [(7, 39), (0, 0)]


def test_progress_is_shown(tmp_path, capsys):
    loaders.write(VAL, tmp_path / "a")
    assert "40/40" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"write_mode": "jpeg"}, "Did you mean 'jpg'"),
        ({"jpeg_quality": 101}, "jpeg_quality"),
        ({"jpeg_subsampling": "444"}, "jpeg_subsampling cannot be '444'. Did you mean '4:4:4'"),
        ({"jpeg_subsampling": 2}, "The choices are .*4:2:0.*4:2:2.*4:4:4"),
        ({"max_resolution": 0}, "max_resolution"),
        ({"max_resolution": (256, 256)}, "max_resolution"),
        ({"compress_probability": 50}, "compress_probability"),
        ({"write_mode": "original", "max_short_side": 256}, "takes no max_short_side"),
        ({"on_error": "ignore"}, "on_error"),
        ({"num_workers": -1}, "num_workers"),
    ],
)
def test_bad_settings_are_refused_before_the_source_is_touched(tmp_path, settings, message):
    with pytest.raises(LoaderError, match=message):
        write(tmp_path / "missing", tmp_path / "a", **settings)


def test_bad_sources_and_targets(tmp_path, records):
    for source, target, message in [
        (tmp_path / "missing", tmp_path / "a", "No such file"),
        (tmp_path, tmp_path / "a", "has no images"),
        (TRAIN.parent, tmp_path / "a", "holds the splits"),
        (7, tmp_path / "a", "or an iterable"),
        ([], tmp_path / "a", "no samples"),
        (VAL, tmp_path, "not a regular file"),
        (VAL, records / "a", "Cannot write"),
        (records, records, "is the source"),
    ]:
        with pytest.raises(LoaderError, match=message):
            write(source, target)
    assert not os.listdir(tmp_path)


def test_deep_pixels_are_scaled_only_where_their_range_is_known(tmp_path):
    def stored(dtype, value):
        image = Image.fromarray(np.full((2, 2), value, dtype))
        return Dataset(write([image], tmp_path / "a", write_mode="raw"))[0][0].max()

    assert (stored(np.uint16, 0x8000), stored(np.int32, 200)) == (128, 200)
    with pytest.raises(LoaderError, match="32-bit"):
        stored(np.int32, 1000)


def test_a_png_whose_exif_follows_its_pixels_is_stored_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    png = encoded(photo(4, 9), "PNG", exif=exif)
    start, pixels = png.index(b"eXIf") - 4, png.index(b"IDAT") - 4
    late = png[:start] + png[pixels:-12] + png[start:pixels] + png[-12:]
    assert Dataset(write([late], tmp_path / "a"))[0][0].shape == (9, 4, 3)


def test_an_array_of_strings_is_json_and_chosen_fields_are_not_ignored(tmp_path, records):
    assert Dataset(write([np.array(["a", "b"])], tmp_path / "a"))[0] == (["a", "b"],)
    with pytest.raises(LoaderError, match="chosen fields"):
        write(Dataset(records, fields=["image"]), tmp_path / "a")
