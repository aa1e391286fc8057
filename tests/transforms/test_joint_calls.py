"""Python transforms that get an image, its masks and its boxes in one call."""

import random
import warnings

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import v2

from loaders import Loader, LoaderError, LoaderWarning, fields
from loaders import transforms as T
from tests.support import write
from tests.transforms.common import python_steps
from tests.transforms.test_annotations import TYPES, square

SAMPLES = 40


@pytest.fixture
def scenes(tmp_path):
    """Images of several sizes. Each has a white rectangle of class 7, and a corner of class 3."""
    samples = []
    for n in range(SAMPLES):
        image, mask, boxes = square(60 + n % 3 * 8, 80 + n % 4 * 6)
        samples.append((image, mask, [*boxes, [0, 0, 6, 6, 3]]))
    return write(samples, tmp_path / "scenes", fields=TYPES, write_mode="raw")


def box_around(mask):
    rows, columns = mask.numpy().nonzero()
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def assert_they_agree(images, masks, all_boxes, slack_px):
    brightness = images.float().mean(1)
    is_bright = brightness > (brightness.min() + brightness.max()) / 2
    assert (is_bright != (masks == 1)).float().mean() < 0.02  # Its area is about 0.1.
    assert len({mask.numpy().tobytes() for mask in masks}) > SAMPLES / 2
    for mask, boxes in zip(masks == 1, all_boxes, strict=True):
        for box in boxes[boxes[:, 4] == 7] if mask.sum() > 20 else ():
            assert box[:4].tolist() == pytest.approx(box_around(mask), abs=slack_px)


class Counted(A.VerticalFlip):
    calls = 0

    def get_params(self):
        Counted.calls += 1
        return {}


@pytest.mark.parametrize("workers", [0, 2])
def test_a_pipeline_with_bbox_params_makes_one_call_and_drops_boxes(scenes, workers):
    params = A.BboxParams("pascal_voc", label_fields=["classes"], min_visibility=0.5)
    steps = [A.RandomCrop(54, 70), Counted(), A.Resize(48, 48), A.Normalize(), A.ToTensorV2()]
    loader = Loader(scenes, SAMPLES, transforms=A.Compose(steps, params), num_workers=workers)
    assert "(with its masks and boxes)" in loader.explain()
    assert "copy into the batch: Normalize" in loader.explain()
    [(images, masks, boxes)] = loader
    assert_they_agree(images, masks, boxes, 1.5)
    assert {tuple(rows[:, 4].tolist()) for rows in boxes} == {(7,), (7, 3)}


def test_it_runs_once_for_each_sample(scenes):
    pipeline = A.Compose([Counted(1), A.Resize(8, 8)], A.BboxParams("pascal_voc"))
    batches = iter(Loader(scenes, SAMPLES, transforms=pipeline, num_workers=0))
    Counted.calls = 0
    next(batches)
    assert Counted.calls == SAMPLES


def test_the_library_may_add_boxes(scenes):
    padding = A.PadIfNeeded(250, 300, border_mode=cv2.BORDER_REFLECT_101)
    pipeline = A.Compose([padding], A.BboxParams("pascal_voc"))
    _, _, boxes = next(iter(Loader(scenes, 4, transforms=[pipeline, T.Resize((125, 150))])))
    image, _, [box] = square(60, 80)
    theirs = pipeline(image=image, bboxes=np.array([box, [0, 0, 6, 6, 3]], np.float32))["bboxes"]
    assert len(theirs) > 10
    np.testing.assert_allclose(boxes[0], theirs * (0.5, 0.5, 0.5, 0.5, 1), atol=1e-3)


def test_another_format_of_boxes_gets_a_warning_and_the_same_boxes(scenes):
    def boxes_with(format):
        pipeline = A.Compose([A.RandomCrop(50, 50)], A.BboxParams(format))
        return torch.cat(next(iter(Loader(scenes, 8, transforms=pipeline)))[2])

    with pytest.warns(LoaderWarning, match="'yolo', but 'boxes' stays as left, top"):
        assert torch.equal(boxes_with("yolo"), boxes_with("pascal_voc"))


def test_several_python_steps_may_lie_between_native_ones(scenes):
    elastic = A.ElasticTransform(60, 6, p=1)
    steps = [A.Resize(64, 64), elastic, A.Rotate(p=1), A.OneOf([A.GridDistortion(), A.Transpose()])]
    recipe = [T.Views([[A.Compose(steps)]] * 2)]
    one, two = (
        next(
            iter(
                Loader(scenes, SAMPLES, transforms=recipe, fields=["mask", "image"], num_workers=n)
            )
        )
        for n in (0, 2)
    )
    for masks, images in zip(*one, strict=True):
        assert_they_agree(images, masks, torch.zeros(SAMPLES, 0, 5), 0)
    assert all(map(torch.equal, one[0], two[0]))
    assert not torch.equal(*one[0])
    [(alone,)] = Loader(scenes, SAMPLES, transforms=recipe, fields=["mask"])
    assert torch.equal(alone[1], one[0][1])


@pytest.fixture
def _sanitizing_takes_semantic_masks():
    boxes = tv_tensors.BoundingBoxes([[0, 0, 2, 2]], format="XYXY", canvas_size=(4, 4))
    try:
        v2.SanitizeBoundingBoxes(labels_getter=None)(boxes, tv_tensors.Mask(torch.zeros(4, 4)))
    except IndexError:
        pytest.skip("this torchvision takes every mask for one mask per box")


@pytest.mark.usefixtures("_sanitizing_takes_semantic_masks")
def test_torchvisions_detection_recipe(scenes):
    recipe = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomZoomOut(side_range=(1, 1.5), fill={tv_tensors.Mask: 255, "others": 0}),
            v2.RandomIoUCrop(),
            v2.RandomHorizontalFlip(),
            v2.Resize((64, 64)),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
            v2.SanitizeBoundingBoxes(),
        ]
    )
    torch.manual_seed(0)
    [(images, masks, boxes)] = Loader(scenes, SAMPLES, transforms=recipe, num_workers=0)
    assert (images.dtype, images.max()) == (torch.float32, 1)
    assert_they_agree(images, masks, boxes, 3)
    assert 255 in masks
    assert all((rows[:, 2:4] > rows[:, :2]).all() for rows in boxes)
    assert {len(rows) for rows in boxes} == {1, 2}


def test_two_masks_of_other_dtypes_go_along(tmp_path):
    image, mask, _ = square()
    types = {"image": fields.Image(), "a": fields.Mask("uint16"), "b": fields.Mask("int32")}
    sample = image, mask.astype(np.uint16) * 60_000, mask.astype(np.int32) * -5
    path = write([sample] * 8, tmp_path / "a", fields=types, write_mode="raw")
    for step in (v2.RandomPerspective(p=1), A.GridDistortion(p=1)):
        [(images, first, second)] = Loader(path, 8, transforms=[step])
        assert torch.equal(first.int() == 60_000, second == -5)
        assert ((images[:, 0] > 127) != (second == -5)).float().mean() < 0.01
        assert not torch.equal(second[0], second[1])


class Picky(v2.RandomVerticalFlip):
    def forward(self, image, target=None):
        if target and target["masks"].shape[1] == 86:
            raise ValueError("too wide")
        return super().forward(image, target) if target else image


def test_an_error_in_a_joint_call_names_the_sample_and_spares_the_others(scenes):
    recipe = [Picky(), T.Resize((48, 48))]
    with pytest.raises(LoaderError, match=r"Sample 1 .*Picky.*too wide"):
        list(Loader(scenes, 8, transforms=recipe))


def test_a_field_that_fails_before_the_call_is_reported(scenes):
    recipe = [T.RandomCrop(64), v2.RandomPerspective()]
    with pytest.raises(LoaderError, match=r"Sample 0 .*smaller than a crop"):
        list(Loader(scenes, 8, transforms=recipe))


def test_boxes_cannot_come_in_another_format(scenes):
    with pytest.raises(LoaderError, match="convert to CXCYWH later"):
        Loader(scenes, transforms=[v2.ConvertBoundingBoxFormat("CXCYWH")])


def flip_now_and_then(image):
    return image[:, ::-1] if random.random() < 0.5 else image


def shift(image, rng):
    return np.roll(image, rng.integers(-12, 13, 2), (0, 1))


def rotate(image):
    return np.asarray(Image.fromarray(image).rotate(25))


@pytest.mark.parametrize("function", [np.flipud, flip_now_and_then, shift, rotate])
def test_a_plain_function_that_moves_pixels_gets_a_warning(scenes, function):
    random.seed(0)
    with pytest.warns(LoaderWarning, match=f"{function.__name__} moves pixels, and 'mask'"):
        Loader(scenes, transforms=[function])


@pytest.mark.parametrize(
    "function",
    [
        np.copy,
        lambda image: 255 - image,
        lambda image: image / image.std(),
        lambda image: image[..., ::-1],
        lambda image: cv2.GaussianBlur(image, (9, 9), 3),
        lambda image: np.asarray(ImageOps.equalize(Image.fromarray(image))),
        lambda image: np.asarray(Image.fromarray(image).filter(ImageFilter.FIND_EDGES)),
        lambda image: image ^ np.random.randint(0, 64, image.shape, np.uint8),
        lambda image: image ^ np.random.default_rng().integers(0, 256, image.shape, np.uint8),
    ],
)
def test_one_that_moves_none_does_not(scenes, function):
    with warnings.catch_warnings(action="error"):
        assert "in Python" in Loader(scenes, transforms=[function]).explain()


def test_noise_that_no_seed_repeats_is_never_taken_for_a_move(scenes):
    rng = np.random.default_rng(0)

    def add_noise(image):
        return image ^ rng.integers(0, 256, image.shape, np.uint8)

    with warnings.catch_warnings(action="error"):
        assert all(
            "in Python" in Loader(scenes, transforms=[add_noise]).explain() for _ in range(99)
        )


@pytest.mark.parametrize("ragged", [False, True])
def test_torchvisions_segmentation_recipe_is_native_and_gives_long_masks(scenes, ragged):
    dtypes = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    fill = {tv_tensors.Mask: 255, "others": 0}
    steps = [v2.ToImage(), v2.RandomResize(40, 120), v2.RandomHorizontalFlip()]
    steps += [v2.RandomCrop(64, pad_if_needed=True, fill=fill)] * (not ragged)
    recipe = v2.Compose([*steps, v2.ToDtype(dtypes, scale=True), v2.Normalize([0.5], [0.5])])
    loader = Loader(scenes, SAMPLES, transforms=recipe, ragged=ragged)
    assert "Python" not in loader.explain()
    [(images, masks, _)] = loader
    for image, mask in zip(images, masks, strict=True):
        assert mask.dtype == torch.int64
        assert ((image[0] > 0) != (mask == 1)).float().mean() < 0.02
    assert any(255 in mask for mask in masks) != ragged


@pytest.mark.usefixtures("_sanitizing_takes_semantic_masks")
def test_a_detection_recipe_may_leave_images_at_their_own_sizes(scenes):
    recipe = v2.Compose([v2.ToImage(), v2.RandomIoUCrop(), v2.SanitizeBoundingBoxes()])
    torch.manual_seed(0)
    [samples] = Loader(scenes, SAMPLES, transforms=recipe, collate_fn=list, num_workers=0)
    assert len({image.shape for image, _, _ in samples}) > SAMPLES / 2
    for image, mask, boxes in samples:
        assert torch.equal(image[0] == 255, mask == 1)
        assert [box[:4].tolist() for box in boxes if box[4] == 7] in ([], [box_around(mask)])


def test_a_sample_whose_joint_call_fails_can_be_skipped(scenes):
    recipe = [Picky(), T.Resize((48, 48))]
    loader = Loader(scenes, SAMPLES, transforms=recipe, on_error="skip", max_skipped_share=0.5)
    with pytest.warns(LoaderWarning, match="too wide"):
        [(images, masks, boxes)] = loader
    assert (len(images), len(masks), len(boxes), len(loader.skipped)) == (30, 30, 30, 10)
    for mask, (box, _) in zip(masks, boxes, strict=True):
        assert box[:4].tolist() == pytest.approx(box_around(mask), abs=1)


ON_FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


@pytest.mark.parametrize(
    "functions",
    [
        [lambda image: image.flip(-1)],
        [lambda image: image.numpy(), lambda planes: planes[:, ::-1].copy()],
        [lambda image: image[:, 8:], lambda image: torch.nn.functional.pad(image, (0, 0, 0, 8))],
    ],
)
def test_a_function_that_moves_floats_gets_a_warning(scenes, functions):
    with pytest.warns(LoaderWarning, match="moves pixels, and 'mask'"):
        Loader(scenes, transforms=v2.Compose([v2.Resize((48, 48)), *ON_FLOATS, *functions]))


def test_one_that_only_changes_their_levels_does_not(scenes):
    recipe = v2.Compose([v2.Resize((48, 48)), *ON_FLOATS, lambda image: image.sqrt() * 2 - 1])
    with warnings.catch_warnings(action="error"):
        assert "in Python" in Loader(scenes, transforms=recipe).explain()


def test_a_crop_of_the_image_alone_is_refused_before_a_joint_call(scenes):
    recipe = v2.Compose([*ON_FLOATS, lambda image: image[:, 8:], v2.Resize((48, 48))])
    with pytest.raises(LoaderError, match="changes the image's size"):
        Loader(scenes, transforms=recipe)


@pytest.mark.filterwarnings("ignore:Got processor for bboxes")
def test_bbox_params_drop_boxes_though_no_step_moves_pixels(scenes):
    pipeline = A.Compose([A.InvertImg(p=1)], A.BboxParams("pascal_voc", min_area=50))
    loader = Loader(scenes, SAMPLES, transforms=pipeline, ragged=True)
    assert "InvertImg" not in str(python_steps(pipeline))
    [(_, _, boxes)] = loader
    assert {tuple(rows[:, 4].tolist()) for rows in boxes} == {(7,)}


def test_a_mask_is_not_rounded_back_to_its_dtype(scenes):
    def scaled(mask, **_):
        return mask / 255

    pipeline = A.Compose([A.Resize(32, 32), A.Lambda(mask=scaled)], A.BboxParams("pascal_voc"))
    with pytest.raises(LoaderError, match="values that its uint8 cannot hold"):
        list(Loader(scenes, transforms=pipeline))


@pytest.mark.parametrize("fill", [9, 9.0])
def test_one_fill_of_v2_fills_the_mask_too(scenes, fill):
    recipe = v2.Compose([v2.Resize((32, 32)), v2.Pad(4, fill)])
    _, masks, _ = next(iter(Loader(scenes, 2, transforms=recipe)))
    theirs = recipe(tv_tensors.Mask(torch.zeros(40, 40, dtype=torch.uint8)))
    assert masks[0, 0, 0] == theirs[0, 0] == 9
