"""timm's Mixup against timm itself, and label smoothing against torch's."""

import pickle

import numpy as np
import pytest
import torch
from scipy import stats
from timm.data import FastCollateMixup, Mixup
from timm.data import mixup as timm_mixup

from loaders import Loader, LoaderError, fields
from loaders import transforms as T
from loaders.transforms.compiler.saving import from_json, to_json
from loaders.transforms.forms import FLOATS
from loaders.transforms.timm_mixup import mix_at_once, mix_in_pairs
from loaders.transforms.translations.registry import counterparts
from tests.support import write

SIZE = (13, 18)
MODES = ["batch", "pair", "elem"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def numbered_batch(samples=4):
    """Images that each are all their own label."""
    labels = torch.arange(samples)
    return labels.float().view(-1, 1, 1, 1).repeat(1, 2, *SIZE), labels


def measures(images, labels):
    """What the first sample took from the last, and how that compares with what the others did."""
    taken = images[0, 0] / 3
    weights = torch.arange(SIZE[0]).view(-1, 1), torch.arange(SIZE[1])
    found = [
        labels[0, 3],
        labels[0, 1],
        labels[0, 3] - labels[3, 0],
        labels[0, 3] - labels[1, 2],
        taken.mean(),
        taken.max(),
        taken.mean() - labels[0, 3],
        (taken - (3 - images[3, 0]) / 3).abs().mean(),
        *(taken.amax(axis).sum() for axis in (0, 1)),
        *((taken * weight).sum() / (taken.sum() + 1e-9) for weight in weights),
    ]
    return [round(float(value) + 1.7e-5, 3) for value in found]


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "arguments",
    [
        {"mixup_alpha": 0.8, "cutmix_alpha": 1.0},
        {"mixup_alpha": 0.2, "prob": 0.6, "label_smoothing": 0},
        {"mixup_alpha": 0, "cutmix_alpha": 3, "correct_lam": False},
        {"cutmix_minmax": (0.2, 0.8), "switch_prob": 0.8},
    ],
    ids=str,
)
def test_it_draws_as_timm_does(arguments, mode):
    theirs = Mixup(**arguments, mode=mode, num_classes=4)
    [ours] = counterparts(theirs, FLOATS)
    np.random.seed(0)
    rng = np.random.default_rng(0)
    expected = [measures(*theirs(*numbered_batch())) for _ in range(800)]
    found = [measures(*ours.apply(*numbered_batch(), None, rng)) for _ in range(800)]
    assert stats.ks_2samp(found, expected, method="asymp").pvalue.min() > 1e-3


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("pastes", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_with_the_same_draws_it_gives_timms_batch(monkeypatch, mode, pastes, multi_label):
    theirs = Mixup(int(not pastes), int(pastes), mode=mode, num_classes=6, multi_label=multi_label)
    [ours] = counterparts(theirs, FLOATS)
    images = torch.randn(6, 3, *SIZE, generator=torch.manual_seed(0))
    labels = torch.eye(6).cumsum(0) if multi_label else torch.arange(6)
    found = ours.apply(images.clone(), labels, None, np.random.default_rng(0))

    mixes = ours._draw_for_batch(6, *SIZE, np.random.default_rng(0))
    lams = (1 - mixes.label_shares).astype(np.float32)
    boxes = iter(mixes.boxes)
    theirs._params_per_batch = lambda: (float(lams[0]), pastes)
    theirs._params_per_elem = lambda count: (lams[:count].copy(), [pastes] * count)
    monkeypatch.setattr(timm_mixup, "rand_bbox", lambda *_, **__: next(boxes))
    torch.testing.assert_close(found, theirs(images, labels))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("mode", MODES)
def test_the_gpus_way_gives_the_cpus_result(mode, layout, dtype, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    images = torch.randint(200, (7, 3, *SIZE), generator=torch.manual_seed(0))
    images = images.to(dtype, memory_format=layout)
    for seed in range(8):
        mixes = T.TimmMixup(1, 1, mode=mode, prob=0.8)._draw_for_batch(
            7, *SIZE, np.random.default_rng(seed)
        )
        in_pairs, at_once = images.clone(), images.to(device, copy=True)
        mix_in_pairs(in_pairs, mixes)
        mix_at_once(at_once, mixes)
        assert (in_pairs.float() - at_once.float().cpu()).abs().max() <= 1
        assert torch.equal(in_pairs[3], images[3])


@pytest.fixture
def path(tmp_path):
    """Nine samples, whose level is 20 times their label."""
    samples = [(np.full((*SIZE, 3), 20 * n, np.uint8), n) for n in range(9)]
    return write(samples, tmp_path / "a", write_mode="raw")


@pytest.mark.parametrize("batch_size", [4, 5])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", [Mixup, FastCollateMixup])
def test_labels_match_the_pixels_in_batches_of_any_size(path, kind, mode, batch_size):
    theirs = kind(0.8, 1.0, mode=mode, label_smoothing=0, num_classes=9)
    transforms = [T.Normalize(0, 20 / 255), theirs]
    images, labels = map(
        torch.cat, zip(*Loader(path, batch_size, transforms=transforms), strict=True)
    )
    torch.testing.assert_close(images.mean((1, 2, 3)), labels @ torch.arange(9.0))
    assert labels.amax(1).min() < 1
    assert labels[8 if batch_size == 4 else 2].max() == 1


@pytest.mark.parametrize("kind", [Mixup, FastCollateMixup])
def test_a_script_can_switch_mixing_off_and_on(path, kind):
    theirs = kind(8.0, num_classes=9)
    loader = Loader(path, 9, transforms=[theirs])
    for is_enabled in (True, False, True):
        theirs.mixup_enabled = is_enabled
        [(images, labels)] = loader
        assert bool(images[0].any()) == is_enabled
        is_only_smoothed = torch.allclose(labels, torch.eye(9) * 0.9 + 0.1 / 9)
        assert is_only_smoothed != is_enabled
    by_hand = [T.TimmMixup(8, num_classes=9)]
    assert from_json(to_json(loader.transforms)) == by_hand
    assert list(pickle.loads(pickle.dumps(loader.transforms))) == by_hand


@pytest.mark.parametrize("kind", [T.MixUp, T.CutMix, T.OneHot])
def test_smoothing_is_that_of_torchs_loss_and_changes_no_draw(path, kind):
    smoothing = kind(num_classes=9, label_smoothing=0.2)
    [(images, labels)] = Loader(path, 9, transforms=[kind(num_classes=9)])
    [(same_images, smoothed)] = Loader(path, 9, transforms=[smoothing])
    logits = torch.randn(9, 9, generator=torch.manual_seed(0))
    loss = torch.nn.functional.cross_entropy
    assert torch.equal(images, same_images)
    torch.testing.assert_close(loss(logits, smoothed), loss(logits, labels, label_smoothing=0.2))
    assert from_json(to_json([smoothing])) == [smoothing] != [kind(num_classes=9)]
    assert repr(smoothing).endswith("num_classes=9, label_smoothing=0.2)")
    assert smoothing.for_validation() == ([T.OneHot(9)] if kind is T.OneHot else [])


def test_a_label_of_one_number_is_not_smoothed(tmp_path):
    types = {"image": fields.Image(), "label": fields.Float()}
    path = write([(np.zeros((*SIZE, 3), np.uint8), 2.5)] * 2, tmp_path / "a", fields=types)
    with pytest.raises(LoaderError, match="label_smoothing needs labels with a value per class"):
        list(Loader(path, 2, transforms=[T.TimmMixup()]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.TimmMixup(0, 0), "above 0"),
        (lambda: T.TimmMixup(cutmix_minmax=(0.5, 2)), "cutmix_minmax"),
        (lambda: T.MixUp(label_smoothing=-1), "label_smoothing"),
        (lambda: counterparts(FastCollateMixup(mode="half"), FLOATS), "mode cannot be 'half'"),
    ],
)
def test_a_bad_argument_is_named(make, message):
    with pytest.raises(LoaderError, match=message):
        make()
