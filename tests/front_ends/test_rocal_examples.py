"""What rocAL's own examples use, beyond the ImageNet pipeline."""

import numpy as np
import pytest
from PIL import Image

import loaders.rocal.fn as fn
import loaders.rocal.types as types
from loaders import LoaderError, LoaderWarning
from loaders.rocal.pipeline import Pipeline
from loaders.rocal.plugin import generic, pytorch, tf

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 8, 12, 3), np.uint8)
MEAN, STD = [120, 110, 100], [60, 55, 50]


@pytest.fixture
def pipeline(tmp_path):
    for label, pixels in enumerate(PIXELS):
        (tmp_path / str(label)).mkdir()
        Image.fromarray(pixels).save(tmp_path / f"{label}/a.png")

    def build(make=lambda images: images, **arguments):
        with Pipeline(2, 1, rocal_cpu=True, **arguments) as pipe:
            jpegs, _ = fn.readers.file(file_root=tmp_path)
            pipe.set_outputs(make(fn.decoders.image(jpegs)))
        return pipe.build()

    return build


def normalized(images):
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=0, output_dtype=types.FLOAT)


@pytest.mark.filterwarnings("error::loaders.LoaderWarning")
@pytest.mark.parametrize("plugin", [pytorch, generic])
def test_a_mean_and_std_that_are_given_everywhere_are_applied_once(pipeline, plugin):
    pipe = pipeline(normalized, mean=MEAN, std=STD)
    batches = plugin.ROCALGenericIterator(pipe, multiplier=pipe._multiplier, offset=pipe._offset)
    [images], _ = batches.next()
    np.testing.assert_allclose(images, (PIXELS - np.array(MEAN)) / STD, atol=1e-5)
    np.testing.assert_allclose(
        images, PIXELS * np.array(pipe._multiplier) + pipe._offset, atol=1e-5
    )


@pytest.mark.parametrize(
    "arguments", [{"std": [255] * 3}, {"mean": MEAN}, {"reverse_channels": True}]
)
def test_a_pipelines_conversion_changes_no_pixel_and_is_pointed_out(pipeline, arguments):
    with pytest.warns(LoaderWarning, match=f"Pipeline's .*{next(iter(arguments))} .*no effect"):
        pipe = pipeline(**arguments)
    assert np.array_equal(next(pytorch.ROCALClassificationIterator(pipe))[0][0], PIXELS)


@pytest.mark.parametrize(
    "iterator",
    [
        pytorch.ROCALGenericIterator,
        pytorch.ROCALClassificationIterator,
        generic.ROCALGenericIterator,
        generic.ROCALClassificationIterator,
        tf.ROCALIterator,
    ],
)
def test_an_iterators_conversion_changes_no_pixel_and_is_pointed_out(pipeline, iterator):
    with pytest.warns(LoaderWarning, match="iterator's multiplier and offset have no effect"):
        batches = iterator(pipeline(), multiplier=[2, 2, 2], offset=[1, 1, 1])
    assert np.array_equal(next(batches)[0][0], PIXELS)


@pytest.mark.parametrize(("arguments", "keywords"), [(["cpu", 0], {}), ([], {"device": "gpu"})])
def test_the_generic_iterator_gives_arrays(pipeline, arguments, keywords):
    batches = generic.ROCALClassificationIterator(pipeline(), *arguments, **keywords)
    [([images], labels)] = batches
    assert (type(images), type(labels), len(batches)) == (np.ndarray, np.ndarray, 1)
    np.testing.assert_equal((images, labels), (PIXELS, [0, 1]))


def test_a_pipeline_runs_without_an_iterator(pipeline):
    pipe = pipeline(lambda images: fn.flip(images, output_layout=types.NCHW))
    with pytest.raises(LoaderError, match=r"must follow run\(\)"):
        pipe.get_image_labels()
    for _ in range(2):
        [output] = pipe.run()
        assert (output.layout(), output.dtype(), output.batch_size()) == (types.NCHW, "uint8", 2)
        assert np.array_equal(output.at(1), PIXELS[1].transpose(2, 0, 1))
        assert (pipe.get_image_labels().tolist(), pipe.run()) == ([0, 1], None)


@pytest.mark.parametrize(
    ("operator", "arguments", "wanted"),
    [
        (fn.center_crop, {"crop": (4, 6)}, PIXELS[:, 2:6, 3:9]),
        (fn.crop, {"crop": (4, 6), "crop_pos_x": 0, "crop_pos_y": 1}, PIXELS[:, 4:, :6]),
        (fn.flip, {"horizontal": 1}, PIXELS[:, :, ::-1]),
        (fn.flip, {"vertical": 1}, PIXELS[:, ::-1]),
        (
            fn.resize_mirror_normalize,
            {
                "resize_width": 24,
                "interpolation_type": types.NEAREST_NEIGHBOR_INTERPOLATION,
                "std": [2],
                "output_dtype": types.FLOAT,
            },
            PIXELS.repeat(2, 1).repeat(2, 2)[:, :, ::-1] / 2,
        ),
    ],
)
def test_crops_and_flips(pipeline, operator, arguments, wanted):
    pipe = pipeline(lambda images: operator(images, **arguments))
    np.testing.assert_allclose(next(generic.ROCALGenericIterator(pipe))[0][0], wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"std": [1, 0, 1]}, "std cannot have a zero"),
        ({"mean": [1, 2]}, "mean must be one number or three"),
        ({"make": fn.crop}, "crop of a random size"),
        ({"make": lambda _: fn.flip(fn.decoders.image_slice())}, "must be a resize"),
    ],
)
def test_bad_arguments_are_named(pipeline, arguments, message):
    with pytest.raises(LoaderError, match=message):
        pipeline(**arguments)
