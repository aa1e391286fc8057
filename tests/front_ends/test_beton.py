import importlib.util
import io

import numpy as np
import pytest
import torch
from PIL import Image

import loaders
from loaders import Dataset, Loader, LoaderError, fields
from loaders import transforms as T
from tests.front_ends import programs
from tests.made_up import made_up_study
from tests.support import AUGMENT, VAL, encoded, images_of, photo, psnr_db, write
from workbench.results.study import Opening

needs_ffcv = pytest.mark.skipif(
    not importlib.util.find_spec("ffcv"), reason="`make test-peers` runs it"
)


def test_ffcvs_file_opens_as_a_record_file_does(beton, tmp_path):
    for data in (Dataset(beton), Dataset(write(beton, tmp_path / "b", write_mode="original"))):
        for got, wanted in zip(data, programs.samples(), strict=True):
            np.testing.assert_equal(got[2:], (*wanted[2:7], wanted[7].numpy()))
            assert got[1] == wanted[1].tobytes()
            assert (
                psnr_db(got[0], Image.fromarray(wanted[0]).resize(got[0].shape[1::-1], Image.BOX))
                > 29
            )
    assert set(Dataset(beton)._source._rows["image"]["mode"]) == {0, 1}


@pytest.mark.parametrize("options", [{}, {"order": "quasi_random"}, {"stage_to": "stage"}])
def test_the_loader_runs_on_it(beton, decoder, options, monkeypatch):
    monkeypatch.chdir(beton.parent)
    loader = Loader(
        beton, 6, fields=["image", "sample_index"], transforms=[T.CenterCrop(30)], **options
    )
    for _ in range(2):
        [(images, indices)] = loader
        for image, index in zip(images, indices, strict=True):
            assert torch.equal(
                image, loaders.transform(Dataset(beton)[index][0], [T.CenterCrop(30)])
            )


def test_an_unfinished_cut_or_custom_file_is_named(beton):
    whole = beton.read_bytes()
    for data, message in [
        (whole[:16] + bytes(8) + whole[24:], "is unfinished"),
        (whole[:3_000_000], "cut short"),
        (whole[:24] + b"\xff" + whole[25:], "custom field 'image'"),
        (whole[:8] + (2**60).to_bytes(8, "little") + whole[16:], "too short for its samples"),
        (b"", "not a .beton file"),
    ]:
        beton.write_bytes(data)
        with pytest.raises(LoaderError, match=message):
            Dataset(beton)


def test_garbled_tables_give_data_or_an_error(beton):
    whole, rng, failures = np.fromfile(beton, np.uint8), np.random.default_rng(0), 0
    rows = 24 + 8 * 1041
    places = np.r_[
        0:24, 24:rows:1041, 4205:4500:3, rows : rows + 6 * 96, len(whole) - 600 : len(whole)
    ]
    with beton.open("r+b", buffering=0) as file:
        for place in rng.choice(places, 400):
            file.seek(place)
            file.write(rng.bytes(1))
            try:
                list(Loader(beton, 6, transforms={"image": AUGMENT}, num_workers=0))
            except LoaderError:
                failures += 1
            file.seek(place)
            file.write(whole[place].tobytes())
    assert 50 < failures < 350


def test_the_layout_is_ffcvs_own(beton, tmp_path):
    """Byte for byte, but for the images, which another encoder made."""
    ours, theirs = (
        Dataset(path)._source
        for path in (programs.write("loaders.ffcv", tmp_path / "b.dat"), beton)
    )
    assert (ours._rows.dtype, ours.page_bytes, ours._end) == (
        theirs._rows.dtype,
        theirs.page_bytes,
        theirs._end,
    )
    tensor_type = 24 + 7 * 1041  # FFCV gives tensors a type of their own, with the same layout.
    assert ours.path.read_bytes()[:tensor_type] == beton.read_bytes()[:tensor_type]
    assert (
        ours._rows["image"][["mode", "width", "height"]].tolist()
        == theirs._rows["image"][["mode", "width", "height"]].tolist()
    )
    for n in range(6):
        np.testing.assert_equal(ours.sample(n)[1:], theirs.sample(n)[1:])
        assert psnr_db(ours.value("image", n), theirs.value("image", n)) > 38


def test_no_sample_crosses_a_page(tmp_path):
    samples = [(photo(700, 900 + n), b"x" * n) for n in range(10)]
    types = {"image": fields.Image(), "blob": fields.Bytes()}
    data = Dataset(write(samples, tmp_path / "a.beton", write_mode="raw", fields=types))
    np.testing.assert_equal(list(data), [(np.asarray(image), blob) for image, blob in samples])
    rows = data._source._rows
    assert (
        list(rows["image"]["offset"] >> 23)
        == list(rows["blob"]["offset"] >> 23)
        == [1] * 4 + [2] * 4 + [3] * 2
    )


@pytest.mark.parametrize(
    ("sample", "settings", "message"),
    [
        ({"caption": "text"}, {}, "cannot hold the field 'caption'"),
        ({"seventeen_letters": 1}, {}, "cannot hold the field name"),
        ({"image": photo(2, 2, "RGBA")}, {}, "cannot hold the field 'image'"),
        (
            {"image": encoded(photo(2, 2), "PNG")},
            {"write_mode": "original"},
            "Sample 0.*only RGB and grey JPEGs",
        ),
        ({"blob": bytes(2**23)}, {}, "Sample 0.*a .beton page has"),
    ],
)
def test_what_the_format_cannot_hold_is_refused_by_name(tmp_path, sample, settings, message):
    with pytest.raises(LoaderError, match=message):
        write([sample], tmp_path / "a.beton", **settings)
    assert not list(tmp_path.iterdir())


def test_an_iterator_is_refused_before_it_is_used_up(tmp_path):
    samples = iter(range(99))
    with pytest.raises(LoaderError, match="needs its samples counted first"):
        write(samples, tmp_path / "a.beton")
    assert list(samples)


@pytest.mark.parametrize("library", ["loaders.ffcv", pytest.param("ffcv", marks=needs_ffcv)])
@pytest.mark.parametrize("settings", [{"max_resolution": 99}, {"max_short_side": 99}])
def test_the_exported_snippet_runs(tmp_path, monkeypatch, library, settings):
    monkeypatch.chdir(tmp_path)
    study = made_up_study()
    study._result.survey.origin, study._result.survey.class_counts = (
        Opening(path=str(VAL)),
        {"cat": 1},
    )
    study._result.recipe.transforms += [
        {"name": "RandAugment"},
        {"name": "Normalize", "mean": 0.5, "std": 0.5},
    ]
    study._result.variants[1].write = {"write_mode": "jpg", "jpeg_quality": 90} | settings
    chosen = next(n for n, c in enumerate(study._result.candidates) if c.variant == 1)
    code, names = study.pick(chosen).ffcv_snippet(), {}
    assert ("DatasetWriter(" in code) == ("max_resolution" in settings)
    assert "no counterpart of this RandAugment" in code
    exec(
        code.replace("from ffcv", f"from {library}").replace(
            "'train.beton', 64", "'train.beton', 40"
        ),
        names,
    )
    [(images, labels)] = names["train"]
    assert (images.shape[:2], images.min(), sorted(set(labels.flatten().tolist()))) == (
        (40, 3),
        -1,
        list(range(8)),
    )


@needs_ffcv
def test_the_real_ffcv_reads_what_this_writes(tmp_path):
    import ffcv
    from ffcv.fields.decoders import CenterCropRGBImageDecoder

    path = programs.write("loaders.ffcv", tmp_path / "a.beton")
    theirs, ours = (programs.outputs(library, path) for library in ("ffcv", "loaders.ffcv"))
    for name in ("blob", "label", "notes", "array", "weight", "tensor", "custom"):
        assert np.array_equal(theirs[name], ours[name])
    for mode in ("proportion", "original"):
        path = write(VAL, tmp_path / "b.beton", write_mode=mode)
        for os_cache in (True, False):
            [(images, labels)] = ffcv.Loader(
                str(path),
                40,
                1,
                os_cache,
                pipelines={"image": [CenterCropRGBImageDecoder((64, 64), 1)]},
            )
            wanted = images_of(Loader(VAL, transforms=[T.spatial.CenterResizedCrop(64, 1, "area")]))
            assert min(map(psnr_db, images, wanted)) > 33
            assert labels.flatten().tolist() == [label for _, label in Dataset(VAL)]


def test_jpegs_in_it_have_restart_markers(tmp_path):
    data = Dataset(write([photo(64, 64)], tmp_path / "a.beton"))._source.read("image", 0)
    assert Image.open(io.BytesIO(data)).format == "JPEG"
    assert b"\xff\xd0" in data


def test_an_empty_axis_does_not_hide_a_damaged_array_shape(tmp_path):
    path = write([{"features": np.zeros((3, 5), "float32")}], tmp_path / "a.beton")
    shape, damaged = (
        np.array(sides, "<u8").tobytes() for sides in ([3, 5, 0, 0], [3, 5, 0, 2**57])
    )
    path.write_bytes(path.read_bytes().replace(shape, damaged, 1))
    with pytest.raises(LoaderError, match=str(2**57)):
        Dataset(path)
