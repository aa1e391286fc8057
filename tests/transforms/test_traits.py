"""Every transform's declared traits against what it does, and what declaring a new one takes."""

import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from loaders import Loader, LoaderError, fields
from loaders import transforms as T
from loaders.imaging.pixels import colour
from loaders.transforms.adapters.to_torchvision import TorchvisionBaseline
from loaders.transforms.base import BY_NAME
from loaders.transforms.batchwise import Batchwise
from loaders.transforms.compiler.checking import checked_chain
from loaders.transforms.compiler.saving import from_json, to_json
from loaders.transforms.compiler.steps import StepCompiler
from loaders.transforms.compiler.validation import random_transforms, without_randomness
from loaders.transforms.function import Function
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.pixel_op import pixel_op
from loaders.transforms.kernels.rng import uniform
from loaders.transforms.normalize import LenientNormalize
from loaders.transforms.photometric import Photometric
from loaders.transforms.spatial import CenterResizedCrop, FittedResize, PlacedCrop, Spatial
from loaders.transforms.spatial.crops import StrictCenterCrop
from tests.support import ROOT, images_of, photo, write

EXAMPLES = {
    type(example): example
    for example in [
        CenterResizedCrop(24, 0.8),
        FittedResize(24, 24),
        Function.of(np.copy),
        LenientNormalize(0, 1 / 255),
        PlacedCrop(24, (0.5, 1)),
        T.CLAHE(tile_grid_size=(1, 1)),
        T.AutoAugment("cifar10"),  # ImageNet's equalizes often, which is coarse on few pixels.
        StrictCenterCrop(24),
        T.Affine(scale=(0.9, 1.1), translate_percent=(-0.2, 0.2), rotate=(-5, 5)),
        T.CenterCrop(24),
        T.CoarseDropout(),
        T.LongestMaxSize(32),
        T.Pad(6),
        T.PadIfNeeded(50, 70, position="random"),
        T.RandomAffine(5, (0.2, 0.2)),
        T.RandomApply([T.RandomHorizontalFlip(1)]),
        T.RandomResize(30, 50),
        T.RandomRotation(15),
        T.RandomScale((-0.3, -0.1), p=1),
        T.RandomShortestSize([30, 50]),
        T.RandomSizedCrop((20, 30), 24),
        T.ResizeKeepRatio(32),
        T.ScaleJitter((40, 40), (0.8, 1.2)),
        T.SmallestMaxSize(32),
        T.ColorJitter(0.4, 0.4, 0.4, 0.1),
        T.CutMix(num_classes=2),
        T.Cutout(16),
        T.FiveCrop(24),
        T.GaussianBlur(9, (1, 3)),
        T.GaussNoise(0.07),
        T.MixUp(num_classes=2),
        T.MotionBlur(allow_shifted=False, direction_range=0),
        T.Normalize(0, 1 / 255),
        T.OneHot(2),
        T.RandomAdjustSharpness(4),
        T.RandomChoice([T.MixUp(num_classes=2), T.CutMix(num_classes=2)]),
        T.RandomCrop(24, 2),
        T.RandomPosterize(3),
        T.RandomResizedCrop(24),
        T.RandomSolarize(128),
        T.RandomTranslate(12),
        T.Resize(24),
        T.TenCrop(24),
        T.TimmMixup(1, 1, num_classes=2),
        T.Views([[], []]),
    ]
}
"""An instance of each transform that needs arguments to do anything. The others take defaults."""
TYPES = {
    "image": fields.Image(),
    "mask": fields.Mask(),
    "boxes": fields.Boxes(),
    "label": fields.Int(),
}
FILTERS = (
    *(T.Blur, T.GaussianBlur, T.MedianBlur, T.MotionBlur, T.OpenCVGaussianBlur),
    *(T.RandomAdjustSharpness, T.Sharpen),
)
"""The transforms that change only the marker's outline."""
SIZED_AT_RANDOM = (
    *(T.RandomResize, T.RandomScale, T.RandomShortestSize, T.ScaleJitter),
    *(T.Transpose, T.RandomRotate90),
)
CANVAS = (64, 88)
"""What those are laid on, so that their results can be stacked."""
SAMPLES = 48
SIZE = (40, 56)


@pytest.fixture(params=sorted(BY_NAME))
def transform(request):
    kind = BY_NAME[request.param]
    return EXAMPLES.get(kind) or kind()


def marked(tmp_path, height, width):
    """Dark images with a bright rectangle, which also is their mask and their box.

    It lies off the middle, and in every other image on the other side.
    """
    samples = []
    for n in range(SAMPLES):
        top = height // 4
        left = width // 2 if n % 2 else width // 4
        bottom = top + height // 4
        right = left + width // 4
        mask = np.zeros((height, width), np.uint8)
        mask[top:bottom, left:right] = 1
        image = np.where(mask[..., None], (210, 180, 160), (40, 60, 50)).astype(np.uint8)
        samples.append((image, mask, [[left, top, right, bottom]], n % 2))
    return write(samples, tmp_path / f"{height}x{width}", fields=TYPES, write_mode="raw")


def load(path, transforms, seed=0, names=("image", "label"), canvas_scale=1):
    """One batch of all the samples, with the last view of each field that has several."""
    if any(isinstance(transform, SIZED_AT_RANDOM) for transform in transforms):
        transforms = [*transforms, T.CenterCrop(np.multiply(CANVAS, canvas_scale))]
    [batch] = Loader(path, SAMPLES, transforms=transforms, fields=names, seed=seed, num_workers=0)
    if isinstance(batch[0], list):
        return [v[-1] if n != "label" else v for n, v in zip(names, batch, strict=True)]
    return batch


def is_bright(images):
    return images.float().mean(1) > 115


def marker_in(images, transform):
    """Where the marker shows. A transform that moves no pixels may have made a negative."""
    bright = is_bright(images)
    if transform.moves_pixels:
        return bright
    return bright ^ (bright.float().mean((1, 2), keepdim=True) > 0.5)


def test_seeds_differ_only_if_it_is_random(tmp_path, transform):
    path = marked(tmp_path, *SIZE)
    first, *others = (load(path, [transform], seed)[0] for seed in range(3))
    assert any(not torch.equal(first, other) for other in others) == transform.is_random
    assert bool(random_transforms([transform], {})) == transform.is_random


def test_its_validation_form_is_fixed_and_of_the_same_shape(tmp_path, transform):
    path = marked(tmp_path, *SIZE)
    fixed = without_randomness([transform], {})
    first, second = (load(path, fixed, seed)[0] for seed in range(2))
    assert torch.equal(first, second)
    if not isinstance(transform, SIZED_AT_RANDOM):
        assert first.shape == load(path, [transform])[0].shape
    assert random_transforms(fixed, {}) == []


def test_it_resizes_and_fixes_the_size_as_declared(tmp_path, transform):
    sizes = [SIZE, (64, 44)]
    found = [tuple(load(marked(tmp_path, *size), [transform])[0].shape[-2:]) for size in sizes]
    if isinstance(transform, SIZED_AT_RANDOM):  # The part of the canvas that any of them covers.
        covered = [load(marked(tmp_path, *size), [transform])[0].any(0).any(0) for size in sizes]
        found = [(int(shown.any(1).sum()), int(shown.any(0).sum())) for shown in covered]
    assert (found != sizes) == transform.resizes
    assert (found[0] == found[1]) == transform.fixes_size


@pytest.mark.slow
def test_a_marker_leaves_its_position_only_if_it_moves_pixels(tmp_path, transform):
    path = marked(tmp_path, *SIZE)
    marker = is_bright(load(path, [])[0])
    results = [marker_in(load(path, [transform], seed)[0], transform) for seed in range(8)]
    # Erasing may darken part of the marker, but only moving it brightens what lies outside.
    has_moved = any(r.shape != marker.shape or (r & ~marker).any() for r in results)
    assert has_moved == transform.moves_pixels


def test_masks_and_boxes_stay_on_their_object_or_are_refused(tmp_path, transform):
    path = marked(tmp_path, *SIZE)
    for name in ("mask", "boxes"):
        names = ("image", name, "label")
        is_branching = isinstance(transform, T.FiveCrop)
        can_follow = is_branching or isinstance(TYPES[name], transform.followed_by)
        if transform.moves_pixels and not can_follow:
            with pytest.raises(LoaderError, match=r"cannot follow|cannot be used with"):
                load(path, [transform], names=names)
            continue
        images, inside, _ = load(path, [transform], names=names)
        if name == "boxes":
            inside = torch.stack([filled(box, images.shape[-2:]) for (box,) in inside])
        wrong = marker_in(images, transform) != inside.bool()
        if not transform.moves_pixels:
            wrong &= marker_in(images, transform)
        assert wrong.float().mean() < 0.02  # Its edge may round otherwise. Its area is 0.06.


def filled(box, size):
    left, top, right, bottom = box.round().int().tolist()
    inside = torch.zeros(size)
    inside[top:bottom, left:right] = 1
    return inside


@pytest.mark.slow
def test_twice_the_size_matters_only_if_it_is_measured_in_pixels(tmp_path, transform):
    paths = {scale: marked(tmp_path, *np.multiply(SIZE, scale)) for scale in (1, 2)}
    only_turns = isinstance(transform, T.Transpose | T.RandomRotate90)
    small, large = (
        load(paths[n], [transform], canvas_scale=n if only_turns else 1)[0].float() for n in paths
    )
    large = torch.nn.functional.adaptive_avg_pool2d(large, small.shape[-2:])
    differing_share = ((small - large).abs() > 30).float().mean()
    is_known_exception = isinstance(transform, T.TrivialAugmentWide)  # See its class.
    if isinstance(transform, FILTERS):
        differing_share *= 20
    assert (differing_share > 0.03) == (transform.is_measured_in_pixels or is_known_exception)


def test_it_survives_a_file_and_holds_only_its_arguments(transform):
    assert from_json(to_json([transform])) == [transform]
    assert pickle.loads(pickle.dumps(transform)) == transform
    assert not set(vars(transform)) & set(dir(T.Transform))  # A trait with an annotation would be.


def test_torchvision_can_stand_in_for_it_and_its_namesake_is_translated(tmp_path, transform):
    *_, theirs = TorchvisionBaseline([transform])(photo(*SIZE))
    assert theirs.shape[0] == load(marked(tmp_path, *SIZE), [transform])[0].shape[1]
    if transform.has_torchvision_namesake:
        namesakes = transform.to_torchvision(v2)
        if isinstance(transform, Batchwise):
            namesakes = [getattr(v2, type(transform).__name__)(**vars(transform))]
        assert checked_chain(namesakes) == (transform,)


def test_all_that_is_exported_can_be_named_in_a_file():
    assert set(T.__all__) - set(BY_NAME) == {"Transform"}


def test_a_transform_is_exported_unless_only_adapters_make_it():
    only_for_adapters = {
        "CenterResizedCrop",
        "FittedResize",
        "Function",
        "LenientNormalize",
        "PlacedCrop",
        "StrictCenterCrop",
    }
    assert set(BY_NAME) - set(T.__all__) == only_for_adapters


def test_the_manual_names_every_exported_transform():
    page = (ROOT / "docs/transforms.md").read_text()
    assert [name for name in T.__all__ if name in BY_NAME and f"`{name}" not in page] == []


def test_pickles_of_the_first_release_are_the_same_transforms():
    """The file holds an instance of each class with its repr and JSON, as version 0.1.0 gave."""
    pickled = pickle.loads(Path(__file__).with_name("pickled_by_version_1.pickle").read_bytes())
    assert len({type(transform) for transform, _, _ in pickled}) == 26
    for transform, old_repr, old_json in pickled:
        assert (repr(transform), to_json(transform)) == (old_repr, old_json)
        assert from_json([old_json]) == [transform]


@pixel_op(probability="f8")
def invert(image, arguments, key, workspace):
    if uniform(key, 0) < arguments.probability:
        colour.posterize_and_solarize(image, 8, 0.0, workspace.spare)
    return image


@dataclasses.dataclass(frozen=True)
class RandomInvert(Photometric):
    p: float = 0.5

    is_random = True
    moves_pixels = False
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    def to_steps(self, pixels):
        return [invert.step(probability=self.p)]


def test_a_new_pixel_transform_needs_only_its_class_and_its_kernel(tmp_path, monkeypatch):
    # Defining it in loaders would do this. Here it takes the place of the built-in class.
    monkeypatch.setitem(BY_NAME, "RandomInvert", RandomInvert)
    image = photo(9, 11)
    path = write([image], tmp_path / "a", write_mode="raw")
    loader = Loader(path, transforms=[v2.RandomInvert(1)])
    assert from_json(to_json(loader.transforms)) == [RandomInvert(1)]
    assert "native: RandomInvert" in loader.explain()
    assert without_randomness(loader.transforms, {}) == []
    assert np.array_equal(images_of(loader)[0], v2.RandomInvert(1)(image))


def test_an_op_takes_exactly_its_arguments():
    with pytest.raises(TypeError, match=r"invert takes \['probability'\], not \[\]"):
        invert.step()


SPATIAL_MEMBERS = {
    "is_random": True,
    "resizes": True,
    "fixes_size": False,
    "is_measured_in_pixels": False,
    "has_torchvision_namesake": True,
    "for_validation": lambda self: [],
    "to_steps": lambda self, pixels: [],
}
IN_THE_PACKAGE = {"__module__": "loaders.transforms.new"}


@pytest.mark.parametrize("omitted", SPATIAL_MEMBERS)
def test_a_class_that_omits_a_trait_cannot_be_defined(omitted):
    members = {name: value for name, value in SPATIAL_MEMBERS.items() if name != omitted}
    with pytest.raises(TypeError, match=rf"New must declare (either )?{omitted}\b[^,]*$"):
        type("New", (Spatial,), members | IN_THE_PACKAGE)


def test_a_trait_cannot_become_an_argument():
    annotated = {"__annotations__": {"is_random": bool}}
    with pytest.raises(TypeError, match="is_random without an annotation"):
        type("New", (Spatial,), SPATIAL_MEMBERS | IN_THE_PACKAGE | annotated)


def test_a_pixel_transform_must_say_whether_it_moves_pixels():
    with pytest.raises(TypeError, match="moves_pixels"):
        type("New", (Photometric,), SPATIAL_MEMBERS | IN_THE_PACKAGE)


def test_a_users_callable_subclass_is_a_python_function():
    class OwnBase(T.Transform):
        pass

    class Own(OwnBase):
        def __call__(self, image):
            return image

    [wrapped] = checked_chain([Own()])
    assert isinstance(wrapped, Function)


def compiling_to(monkeypatch, step):
    """A Spatial transform that compiles to this step."""
    kind = type("New", (Spatial,), SPATIAL_MEMBERS | {"to_steps": lambda self, pixels: [step]})
    monkeypatch.setitem(BY_NAME, "New", kind)
    return kind()


@pytest.mark.parametrize("flag_bits", [0, layout.KEEPS_SIZE])
def test_an_unknown_kind_is_refused_when_it_is_compiled(tmp_path, monkeypatch, flag_bits):
    step = layout.new_step(layout.RESIZE)
    step.row.kind = 99
    step.row.flag_bits = flag_bits
    with pytest.raises(NotImplementedError, match="does not know this kind"):
        Loader(marked(tmp_path, *SIZE), transforms=[compiling_to(monkeypatch, step)])


@pytest.mark.parametrize("workers", [0, 2])
def test_an_unknown_kind_that_reaches_a_worker_is_raised(tmp_path, monkeypatch, workers):
    monkeypatch.setattr(StepCompiler, "_check_can_run", lambda *_: None)
    step = layout.new_step(layout.HORIZONTAL_FLIP)
    step.row.kind = 99
    unknown = compiling_to(monkeypatch, step)
    loader = Loader(marked(tmp_path, *SIZE), transforms=[unknown], num_workers=workers)
    with pytest.raises(NotImplementedError, match="does not know this kind"):
        list(loader)


def test_boxes_are_never_sent_through_a_pixel_op(tmp_path, monkeypatch):
    rotation = compiling_to(monkeypatch, invert.step(probability=1))
    with pytest.raises(LoaderError, match="Boxes cannot follow New"):
        Loader(marked(tmp_path, *SIZE), transforms=[rotation])


def test_python_can_read_every_field_of_a_step():
    assert not set(layout.STEP.names) & set(dir(np.record))


@pytest.mark.parametrize(("second_fill", "passes"), [(1, 1), (2, 2)])
def test_explain_shows_the_pass_that_another_fill_adds(tmp_path, second_fill, passes):
    crops = [T.RandomCrop(60, 12, fill=1), T.RandomCrop(70, 9, fill=second_fill)]
    loader = Loader(marked(tmp_path, *SIZE), transforms=crops, fields=["image"])
    assert len(loader.explain().splitlines()) == 1 + passes
