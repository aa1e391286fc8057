import re
import shutil
import textwrap

import numpy as np
import pytest
import torch
from PIL import Image

import loaders.rocal.fn as fn
import loaders.rocal.types as types
import workbench as wb
from loaders import LoaderError, LoaderWarning
from loaders.rocal.pipeline import Pipeline, pipeline_def
from loaders.rocal.plugin.pytorch import ROCALClassificationIterator
from loaders.rocal.plugin.tf import ROCALIterator
from tests.sources.common import FILES, FIXTURES, IMAGES, LABELS, tree
from tests.support import VAL, largest_difference

KEYS = {key: key for key in ("image/encoded", "image/class/label", "image/filename")}


def iterator(make=lambda images: images, root=IMAGES, batch_size=1, seed=1, **decoding):
    with Pipeline(batch_size, 1, seed=seed, rocal_cpu=True) as pipe:
        jpegs, labels = fn.readers.file(file_root=root)
        outputs = make(fn.decoders.image(jpegs, file_root=root, **decoding))
        pipe.set_outputs(*outputs if isinstance(outputs, tuple) else [outputs], labels)
    return ROCALClassificationIterator(pipe.build())


def test_the_imagenet_pipeline_in_todays_spelling():
    @pipeline_def(seed=10, prefetch_queue_depth=6)
    def train(root):
        jpegs, _ = fn.readers.file(file_root=root)
        crops = fn.decoders.image_slice(
            jpegs, output_type=types.RGB, file_root=root, random_shuffle=True
        )
        images = fn.resize(
            crops,
            resize_width=48,
            resize_height=32,
            interpolation_type=types.TRIANGULAR_INTERPOLATION,
        )
        flip = fn.random.coin_flip(probability=0.5)
        return fn.crop_mirror_normalize(
            images,
            crop=(32, 48),
            mirror=flip,
            mean=[120] * 3,
            std=[60] * 3,
            output_layout=types.NCHW,
            output_dtype=types.FLOAT16,
        )

    batches = ROCALClassificationIterator(train(VAL, batch_size=8).build())
    first, second = list(batches), list(batches)
    [images], labels = first[0]
    assert (images.shape, images.dtype, images.is_contiguous()) == (
        (8, 3, 32, 48),
        torch.float16,
        True,
    )
    assert (labels.dtype, len(first), len(batches)) == (torch.int64, 5, 5)
    assert not torch.equal(labels, second[0][1])
    assert wb.profile(batches, seconds=0.05)._result.costs.decode_s > 0


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ({"resize_shorter": 9}, (14, 9)),
        ({"resize_longer": 10}, (10, 7)),
        ({"resize_width": 12}, (12, 8)),
        ({"resize_x": 7, "resize_y": 5}, (7, 5)),
        ({"resize_x": 6, "resize_y": 8, "scaling_mode": types.SCALING_MODE_NOT_SMALLER}, (12, 8)),
        ({"resize_x": 6, "resize_y": 8, "scaling_mode": types.SCALING_MODE_NOT_LARGER}, (6, 4)),
    ],
)
def test_resizing_a_24_by_16_image(tmp_path, arguments, size):
    (tmp_path / "cat").mkdir()
    Image.open(FILES[0]).save(tmp_path / "cat/a.png")  # A JPEG would be resized as YCbCr.
    [images], _ = next(iterator(lambda images: fn.resize(images, **arguments), tmp_path))
    assert largest_difference(images[0], Image.open(FILES[0]).resize(size, Image.BILINEAR)) <= 2


def test_cropping_mirrors_by_default_and_keeps_the_order_of_channels():
    def make(images):
        return fn.crop_mirror_normalize(
            images,
            crop=(4, 6),
            crop_pos_x=1,
            crop_pos_y=0.25,
            mean=[10, 20, 30],
            std=[2],
            output_dtype=types.FLOAT,
        )

    [images], _ = next(iterator(make, output_type=types.BGR))
    wanted = (np.asarray(Image.open(FILES[0]), float)[3:7, :17:-1, ::-1] - [10, 20, 30]) / 2
    np.testing.assert_allclose(images[0], wanted, atol=1e-4)
    assert next(iterator(lambda x: fn.crop_mirror_normalize(x, crop=4)))[0][0].shape == (1, 4, 4, 3)
    assert next(iterator(output_type=types.GRAY))[0][0].shape == (1, 16, 24, 1)


def test_two_outputs_share_their_first_operators():
    def make(images):
        flipped = fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip())
        return flipped, fn.crop_mirror_normalize(flipped, output_layout=types.NCHW)

    for (first, second), _ in iterator(make):
        assert torch.equal(first.flip(2), second.permute(0, 2, 3, 1))


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, [0, 1, 2, 3, 4, 5, 6, 6]),
        ({"pad_last_batch": False}, [0, 1, 2, 3, 4, 5, 6, 0]),
        ({"last_batch_policy": types.LAST_BATCH_DROP}, [0, 1, 2, 3, 4, 5]),
        ({"last_batch_policy": types.LAST_BATCH_PARTIAL}, [0, 1, 2, 3, 4, 5, 6]),
        ({"shard_id": 0, "num_shards": 2}, [0, 1, 2, 2]),
        ({"shard_id": 1, "num_shards": 2, "last_batch_policy": types.LAST_BATCH_DROP}, [3, 4]),
    ],
)
def test_last_batches(tmp_path, options, wanted):
    root = tree(tmp_path, *(f"c{n}/same.png" for n in range(7)))
    assert [
        n for _, labels in iterator(root=root, batch_size=2, **options) for n in labels.tolist()
    ] == wanted


def test_shuffled_shards_are_disjoint_and_see_all_classes_whatever_their_seeds(tmp_path):
    root = tree(tmp_path, *(f"c{n // 10}/{n}.png" for n in range(60)))
    shards = [
        iterator(
            root=root, batch_size=5, seed=10 + n, shard_id=n, num_shards=2, random_shuffle=True
        )
        for n in (0, 1)
    ]
    for _ in range(2):
        seen = [
            [level for [images], _ in shard for level in images[:, 0, 0, 0].tolist()]
            for shard in shards
        ]
        assert sorted(seen[0] + seen[1]) == list(range(60))
        assert {level // 10 for level in seen[0]} == set(range(6))


def test_one_hot_rotates_no_class_and_a_file_list_gives_labels(tmp_path):
    (tmp_path / "list").write_text("rocket/rocket0.jpg 2\ncat/cat1.jpg 0\n")
    with Pipeline(2) as pipe:
        jpegs, labels = fn.readers.file(IMAGES, file_list=tmp_path / "list")
        fn.one_hot(labels, 3)
        pipe.set_outputs(fn.resize(fn.decoders.image(jpegs), resize_x=2, resize_y=2))
    [(_, hot)] = ROCALClassificationIterator(pipe.build())
    assert (hot.tolist(), hot.dtype) == ([[[0, 0, 1], [1, 0, 0]]], torch.int32)


def test_one_hot_shifts_no_tfrecord_label_on_a_silent_guess(tmp_path):
    def columns(path, count):
        with Pipeline(2) as pipe:
            inputs = fn.readers.tfrecord(path, KEYS, {})
            fn.one_hot(inputs["image/class/label"], count)
            pipe.set_outputs(fn.resize(fn.decoders.image(), resize_x=2, resize_y=2))
        return next(ROCALClassificationIterator(pipe.build()))[1][0].argmax(1).tolist()

    twos = FIXTURES / "classic/validation-*"
    assert columns(twos, 3) == [1, 1]
    with pytest.warns(LoaderWarning, match="run from 2 to 3.*counted from 1"):
        assert columns(twos, 4) == [1, 1]
    shutil.copy(next(twos.parent.glob(twos.name)), tmp_path / "a.tfrecord")
    (tmp_path / "label.labels.txt").write_text("a\nb\nc\nd\n")  # With names, they count from 0.
    assert columns(tmp_path, 4) == [2, 2]


def test_tfrecords_are_sharded_and_keep_their_labels():
    with Pipeline(3) as pipe:
        inputs = fn.readers.tfrecord(FIXTURES / "classic/train-*", KEYS, {})
        crops = fn.decoders.image_random_crop(inputs["image/encoded"], shard_id=1, num_shards=2)
        pipe.set_outputs(fn.resize(crops, resize_x=4, resize_y=4))
    [(images, labels)] = batches = ROCALIterator(pipe.build())
    assert (np.asarray(images).shape, labels.tolist(), len(batches)) == (
        (3, 4, 4, 3),
        [n + 1 for n in LABELS[3:]],
        3,
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda images: fn.rotate(images), "fn.rotate is not supported"),
        (lambda images: fn.readers.coco(), "fn.readers.coco is not supported"),
        (lambda images: fn.resize(images, resize_x=2, roi=1), "unexpected keyword argument 'roi'"),
        (lambda images: fn.resize(images, resize_x=2, antialias=False), "always antialiases"),
        (
            lambda images: fn.resize(
                images, resize_x=2, interpolation_type=types.LANCZOS_INTERPOLATION
            ),
            "LANCZOS",
        ),
        (lambda images: fn.crop_mirror_normalize(images, mean=[9]), "needs output_dtype"),
        (lambda images: fn.crop_mirror_normalize(images, pad_output=True), "pad_output"),
        (lambda images: fn.decoders.image_slice(), "After a random crop"),
        (lambda images: fn.decoders.image(file_root="elsewhere"), "in one place, and 'elsewhere'"),
        (
            lambda images: tuple(
                fn.crop_mirror_normalize(images, mirror=coin)
                for coin in [fn.random.coin_flip()] * 2
            ),
            "One coin_flip for two operators",
        ),
        (
            lambda images: tuple(
                fn.resize(crop, resize_x=2, resize_y=2) for crop in [fn.decoders.image_slice()] * 2
            ),
            "One random crop for two operators",
        ),
        (
            lambda images: fn.decoders.image(user_feature_key_map={"x": "y"}),
            "user_feature_key_map cannot be 'x'",
        ),
        (lambda images: (fn.one_hot([], 2), images), "labels run from 0 to 2"),
    ],
)
def test_what_is_not_supported_fails_when_it_is_built(make, message):
    with pytest.raises(LoaderError, match=message):
        iterator(make)


def test_the_guides_pytorch_program_runs(reference_data):
    """Its imports are changed, and its lost indentation is put back."""
    text = (reference_data.parent / "programs/rocal-integration.txt").read_text()
    imports = "\n".join(re.findall(r"^(?:from|import) amd.*", text, re.M)).replace(
        "amd.", "loaders."
    )
    head, body = re.search(r"(def trainPipeline.*?:\n)(.*?)return pipe", text, re.S).groups()
    before, inside = body.replace("if(one_hot):\n", "if(one_hot): ").split("with pipe:\n")
    code = f"{imports}\n{head}" + textwrap.indent(
        f"{before}with pipe:\n{textwrap.indent(inside, ' ')}return pipe", " "
    )
    exec(code, names := {})
    with pytest.warns(LoaderWarning, match="Multiply both by 255"):
        pipe = names["trainPipeline"](str(VAL), 4, 8, True, 1, 2, 1, 224, True, False)
    pipe.build()
    loader = ROCALClassificationIterator(pipe, device="cpu", device_id=1)
    for _ in range(2):
        shapes = [(inputs.to("cpu").shape, labels.to("cpu").shape) for inputs, labels in loader]
        assert shapes == [((4, 3, 224, 224), (1, 4, 8))] * 5
