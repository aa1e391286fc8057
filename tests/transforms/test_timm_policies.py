"""timm's policies against timm itself: the pixels of each operation, and what is drawn."""

import pickle
import tomllib

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from timm.data import auto_augment as timm_policies
from timm.data import create_transform

from loaders import Loader, LoaderError, fields
from loaders import transforms as T
from loaders.transforms.adapters.to_torchvision import TorchvisionBaseline
from loaders.transforms.compiler.saving import from_json, to_json
from loaders.transforms.forms import PIL, TENSOR
from loaders.transforms.kernels import distributions
from loaders.transforms.translations.registry import counterparts
from tests.support import photo, write
from tests.transforms.comparing import assert_same_outcomes, likeness, our_results, their_results
from workbench.views.export import _transforms_array

IMAGE = photo(150, 190).resize((31, 24)).point(lambda level: 10 + level * 7 // 8)
FILL = (124, 116, 104)
DRAWS = 3000
UNLIKELY = 1e-3
WARPS = [name for name in timm_policies.NAME_TO_OP if name.startswith(("Rot", "Shear", "Trans"))]


def policy_of(config, **arguments):
    """The policy in timm's training transform."""
    return create_transform(32, is_training=True, auto_augment=config, **arguments).transforms[2]


def single(name, magnitude, **hparams):
    """A policy that always applies one operation."""
    defaults = {"img_mean": FILL, "translate_const": 9, "interpolation": Image.BICUBIC}
    op = timm_policies.AugmentOp(name, 1, magnitude, defaults | hparams)
    return timm_policies.AutoAugment([[op]])


def both_results(theirs, count, image=IMAGE):
    return our_results(counterparts(theirs, PIL), image, count), their_results(theirs, image, count)


@pytest.mark.parametrize("magnitude", [0, 3, 7.3, 10, 25])
@pytest.mark.parametrize("name", sorted(set(timm_policies.NAME_TO_OP) - {"GaussianBlurRand"}))
def test_an_operation_gives_timms_pixels(name, magnitude):
    results = both_results(single(name, magnitude, magnitude_max=30), 16)
    is_rounded = name in WARPS or name == "GaussianBlur"
    assert_same_outcomes(*results, levels=int(is_rounded), stray_share=0.002 * (name in WARPS))


@pytest.mark.parametrize(
    "filter", [Image.NEAREST, Image.BILINEAR, (Image.BILINEAR, Image.BICUBIC)], ids=str
)
@pytest.mark.parametrize("name", WARPS)
def test_a_warp_takes_each_filter(name, filter):
    results = both_results(single(name, 7.3, interpolation=filter), 48)
    assert_same_outcomes(*results, stray_share=0.005)


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("fill", [(90,), 90, None])
def test_a_fill_of_one_level_means_what_it_does_to_pillow(fill, mode):
    theirs = single("TranslateXRel", 8, img_mean=fill)
    assert_same_outcomes(*both_results(theirs, 16, IMAGE.convert(mode)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        "rand-m9-mstd0.5-inc1",
        "rand-m7-n3-p0.8",
        "rand-m15-n1-p1-mstd4-mmax20-inc1",
        "rand-m8-mstd101-inc1",
        "rand-n3-p1-tweights",
        "rand-m6-t3a",
        "rand-m6-mstd1-t3aw",
        "3a",
        "original-mstd0.5",
        "v0r",
    ],
)
def test_a_policy_draws_as_timm_does(config):
    assert likeness(*both_results(policy_of(config), DRAWS), IMAGE) > UNLIKELY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "levels"), [("augmix-m5-w4-d2", 1), ("augmix-m8-a0.3", 1), ("augmix-m5-b1", 1.5)]
)
def test_augmix_draws_as_timm_does(config, levels):
    """timm rounds down after each blend, and we do once."""
    assert likeness(*both_results(policy_of(config), DRAWS), IMAGE, levels) > UNLIKELY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "other"),
    [
        ("rand-m9-mstd0.5-inc1", "rand-m7-mstd0.5-inc1"),
        ("rand-m9-mstd0.5-inc1", "rand-m9-mstd0.5-inc1-p0.6"),
        ("augmix-m5-w4-d2", "augmix-m5-w4-d1"),
    ],
)
def test_the_comparison_tells_near_policies_apart(config, other):
    ours = our_results(counterparts(policy_of(config), PIL), IMAGE, DRAWS)
    assert likeness(ours, their_results(policy_of(other), IMAGE, DRAWS), IMAGE, 1) < UNLIKELY


@pytest.mark.slow
@pytest.mark.parametrize(
    "theirs",
    [
        single("Brightness", 5, magnitude_std=1.5),
        single("BrightnessIncreasing", 9, magnitude_std=2),
        single("Brightness", 14, magnitude_std=float("inf")),
        single("GaussianBlurRand", 10),
        single("GaussianBlurRand", 4),
        timm_policies.RandAugment(
            timm_policies.rand_augment_ops(8, 1, None, ["Invert", "Brightness", "SolarizeAdd"]),
            choice_weights=[0.7, 0.2, 0.1],
        ),
    ],
    ids=["normal", "clipped", "uniform", "blur", "slight blur", "no repeats"],
)
def test_one_kind_of_draw_has_timms_distribution(theirs):
    assert likeness(*both_results(theirs, DRAWS), IMAGE, levels=0.02) > UNLIKELY


@pytest.mark.parametrize(("alpha", "count"), [(0.2, 2), (1, 3), (7.5, 4)])
def test_shares_follow_dirichlets_distribution(alpha, count):
    with np.errstate(over="ignore"):
        shares = [distributions.dirichlet(alpha, count, 1, key) for key in range(1000)]
        assert sum(distributions.dirichlet(alpha, count, n, 5) for n in range(count)) == (
            pytest.approx(1)
        )
    assert stats.kstest(shares, stats.beta(alpha, alpha * (count - 1)).cdf).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("config", "ours"),
    [
        (
            "rand-m9-mstd0.5-inc1",
            T.TimmRandAugment(9, operations="increasing", magnitude_std=0.5, fill=FILL),
        ),
        ("rand", T.TimmRandAugment(fill=FILL)),
        ("augmix-m5-w4-d2", T.TimmAugMix(5, 4, 2, fill=FILL, shift_share=0.3)),
        *[
            (name, T.TimmAutoAugment(name, fill=FILL))
            for name in ("original", "originalr", "v0", "v0r", "3a")
        ],
    ],
)
def test_a_translation_is_what_one_would_write(config, ours):
    theirs = pickle.loads(pickle.dumps(policy_of(config, interpolation="random")))
    assert counterparts(theirs, PIL) == [ours]


@pytest.mark.parametrize(
    "theirs", [policy_of("rand-mstd101-t3aw"), single("TranslateX", 4), policy_of("3a")], ids=type
)
def test_a_translation_fits_in_toml_and_has_a_baseline(theirs):
    ours = counterparts(theirs, PIL)
    text = f"transforms = {_transforms_array(to_json(ours)).as_string()}"
    assert from_json(tomllib.loads(text)["transforms"]) == ours
    assert TorchvisionBaseline(ours)(IMAGE)[0].shape == (3, 24, 31)


def test_a_mask_may_stand_beside_a_policy_without_warps(tmp_path):
    types = {"image": fields.Image(), "mask": fields.Mask()}
    path = write([(IMAGE, np.eye(24, 31, dtype=np.uint8))], tmp_path / "a", fields=types)
    [(_, masks)] = Loader(path, transforms=[T.TimmAutoAugment("3a")])
    assert np.array_equal(masks[0], np.eye(24, 31))
    with pytest.raises(LoaderError, match="cannot follow"):
        Loader(path, transforms=[T.TimmAutoAugment("v0")])


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
@pytest.mark.parametrize("size", [(1, 1), (2, 67), (67, 1)])
def test_the_most_extreme_arguments_run_on_the_smallest_images(size, mode):
    extreme = {
        "operations": list(timm_policies.NAME_TO_OP),
        "magnitude_std": 1000,
        "magnitude_max": 1000,
        "shift_pixels": 32_768,
    }
    policies = [T.TimmRandAugment(0, 100, 1, **extreme), T.TimmAugMix(0, 9, 9, 1e-6, **extreme)]
    image = photo(*size, mode)
    assert our_results(policies, image, 20).shape == (20, np.asarray(image).size)


def changed(**attributes):
    """timm's RandAugment, with another attribute on one operation."""
    policy = policy_of("rand-m9")
    vars(policy.ops[3]).update(attributes)
    return policy


@pytest.mark.parametrize(
    ("theirs", "reason"),
    [
        (changed(aug_fn=lambda image, *_, **__: image), "Rotate has a function that is not timm's"),
        (changed(level_fn=timm_policies._shear_level_to_arg), "not timm's own"),
        (changed(magnitude=2), "differ in their magnitude"),
        (changed(kwargs={"expand": True}), "are not understood"),
        (timm_policies.RandAugment([Image.Image.copy]), "not timm's own AugmentOp"),
        (timm_policies.RandAugment([]), "no operations"),
        (policy_of("rand", interpolation="lanczos"), "interpolation"),
        (timm_policies.AugMixAugment(timm_policies.rand_augment_ops()), "prob below 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_understood_says_why(theirs, reason):
    with pytest.raises(LoaderError, match=reason):
        counterparts(theirs, PIL)


def test_a_replaced_function_or_a_tensor_is_not_translated(monkeypatch):
    with pytest.raises(LoaderError, match="take a PIL image"):
        counterparts(policy_of("rand"), TENSOR)
    monkeypatch.setitem(timm_policies.NAME_TO_OP, "Invert", lambda image, **_: image)
    with pytest.raises(LoaderError, match="Invert has a function"):
        counterparts(policy_of("rand"), PIL)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.TimmRandAugment("rand-m9"), "magnitude must be a number"),
        (lambda: T.TimmRandAugment(operations=["Rotat"]), "Rotate"),
        (lambda: T.TimmRandAugment(operations=[]), "1 to 256 names"),
        (lambda: T.TimmRandAugment(weights=[1]), "list of names"),
        (lambda: T.TimmRandAugment(operations=["Invert", "Color"], weights=[1, 0]), "too few"),
        (lambda: T.TimmRandAugment(magnitude_std=float("nan")), "magnitude_std"),
        (lambda: T.TimmAutoAugment("v1"), "policy cannot be 'v1'"),
        (lambda: T.TimmAutoAugment([("Invert", 1, 0)]), "list of lists"),
        (lambda: T.TimmAutoAugment([[("Invert", 2, 0)]]), "probability"),
        (lambda: T.TimmAutoAugment([[("Invert", 1, 0)]] * 257), "at most 256"),
        (lambda: T.TimmAugMix(alpha=0), "alpha"),
        (lambda: T.TimmAugMix(width=10**6), "width"),
    ],
)
def test_a_bad_argument_is_named(make, message):
    with pytest.raises(LoaderError, match=message):
        make()
