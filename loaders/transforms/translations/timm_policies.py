"""The translations of timm's augmentation policies, and of its Mixup."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image

from loaders.errors import LoaderError
from loaders.transforms import forms
from loaders.transforms.adapters.libraries import TIMM
from loaders.transforms.base import Transform
from loaders.transforms.photometric.timm_policies import (
    TimmAugMix,
    TimmAutoAugment,
    TimmRandAugment,
    name_of_set,
)
from loaders.transforms.timm_mixup import TimmMixup
from loaders.transforms.translations.registry import translates

_MODULE = "timm.data.auto_augment"
_MIXUP_ARGUMENTS = (
    "mixup_alpha cutmix_alpha cutmix_minmax prob switch_prob mode correct_lam label_smoothing "
    "num_classes multi_label"
)
_INTERPOLATIONS: dict[frozenset[int], str] = {
    frozenset([Image.Resampling.NEAREST]): "nearest",
    frozenset([Image.Resampling.BILINEAR]): "bilinear",
    frozenset([Image.Resampling.BICUBIC]): "bicubic",
    frozenset([Image.Resampling.BILINEAR, Image.Resampling.BICUBIC]): "random",
}


@translates(TIMM, "RandAugment", arguments="ops num_layers choice_weights")
def _rand_augment(theirs: Any, form: str) -> Transform:
    settings = _settings(theirs.ops, form)
    names = [op.name for op in theirs.ops]
    return TimmRandAugment(
        magnitude=_shared(theirs.ops, "magnitude", lambda op: op.magnitude),
        num_layers=theirs.num_layers,
        p=_shared(theirs.ops, "prob", lambda op: op.prob),
        operations=name_of_set(names) if theirs.choice_weights is None else names,
        weights=theirs.choice_weights,
        **settings,
    )


@translates(TIMM, "AutoAugment", arguments="policy")
def _auto_augment(theirs: Any, form: str) -> Transform:
    settings = _settings([op for part in theirs.policy for op in part], form)
    policy = [[(op.name, op.prob, op.magnitude) for op in part] for part in theirs.policy]
    return TimmAutoAugment(policy, **settings)


@translates(TIMM, "AugMixAugment", arguments="ops alpha width depth blended")
def _aug_mix(theirs: Any, form: str) -> Transform:
    """`blended` only has timm add up the same shares in another order, which rounds otherwise."""
    settings = _settings(theirs.ops, form)
    if any(op.prob < 1 for op in theirs.ops):
        raise LoaderError("Its operations have a prob below 1, which TimmAugMix does not take.")
    return TimmAugMix(
        magnitude=_shared(theirs.ops, "magnitude", lambda op: op.magnitude),
        width=theirs.width,
        depth=theirs.depth,
        alpha=theirs.alpha,
        operations=name_of_set([op.name for op in theirs.ops]),
        **settings,
    )


@translates(TIMM, "Mixup", arguments=_MIXUP_ARGUMENTS)
@translates(TIMM, "FastCollateMixup", arguments=_MIXUP_ARGUMENTS)
def _mixup(theirs: Any, form: str) -> Transform:
    ours = TimmMixup(
        theirs.mixup_alpha,
        theirs.cutmix_alpha,
        cutmix_minmax=theirs.cutmix_minmax if theirs.cutmix_alpha else None,
        prob=theirs.mix_prob,
        switch_prob=theirs.switch_prob,
        mode=theirs.mode,
        correct_lam=bool(theirs.correct_lam),
        label_smoothing=theirs.label_smoothing,
        num_classes=theirs.num_classes,
        multi_label=bool(getattr(theirs, "multi_label", False)),  # Older versions lack it.
        mixup_enabled=bool(theirs.mixup_enabled),
    )
    return ours.switched_by(theirs)


def _settings(ops: Sequence[Any], form: str) -> dict[str, Any]:
    """Checks a policy's operations, and gives the arguments that all of our policies take."""
    if form != forms.PIL:
        raise LoaderError("timm's policies take a PIL image, and it would not be given one.")
    for op in ops:
        _check_is_timms_own(op)
    settings = {
        "magnitude_std": _shared(ops, "magnitude_std", lambda op: op.magnitude_std),
        "magnitude_max": _shared(ops, "magnitude_max", lambda op: op.magnitude_max or 10),
        "interpolation": _interpolation(_shared(ops, "filter", lambda op: op.kwargs["resample"])),
        "fill": _fill(_shared(ops, "fill", lambda op: op.kwargs["fillcolor"])),
        "shift_share": _shared(ops, "shift", lambda op: op.hparams.get("translate_pct", 0.45)),
    }
    if in_pixels := [op for op in ops if op.name in ("TranslateX", "TranslateY")]:
        settings["shift_pixels"] = _shared(
            in_pixels, "shift", lambda op: op.hparams.get("translate_const")
        )
    return settings


def _shared(ops: Sequence[Any], what: str, read: Callable[[Any], Any]) -> Any:
    """A value that all the operations must have in common."""
    values = [read(op) for op in ops]
    if not values:
        raise LoaderError("It has no operations.")
    if any(repr(value) != repr(values[0]) for value in values):
        raise LoaderError(f"Its operations differ in their {what}, and ours share one.")
    return values[0]


def _check_is_timms_own(op: Any) -> None:
    module = sys.modules[_MODULE]
    if type(op) is not module.AugmentOp:
        raise LoaderError(f"It holds {op!r}, which is not timm's own AugmentOp.")
    is_own = _is_same(op.aug_fn, module.NAME_TO_OP.get(op.name))
    if not (is_own and _is_same(op.level_fn, module.LEVEL_TO_ARG.get(op.name))):
        raise LoaderError(f"Its operation {op.name} has a function that is not timm's own.")
    if set(op.kwargs) != {"fillcolor", "resample"}:
        raise LoaderError(f"The arguments {op.kwargs!r} of its {op.name} are not understood.")


def _is_same(function: Any, listed: Any) -> bool:
    """Whether a function is the one that timm lists, and nobody has replaced that."""
    if isinstance(function, functools.partial) and isinstance(listed, functools.partial):
        # Pickling copies a partial.
        is_bound_alike = (function.args, function.keywords) == (listed.args, listed.keywords)
        return is_bound_alike and _is_same(function.func, listed.func)
    is_from_timm = function is None or getattr(function, "__module__", None) == _MODULE
    return function is listed and is_from_timm and not hasattr(function, "__wrapped__")


def _interpolation(resample: Any) -> str:
    choices = list(resample) if isinstance(resample, list | tuple) else [resample]
    name = _INTERPOLATIONS.get(frozenset(choices))
    if name is None or len(set(choices)) < len(choices):
        raise LoaderError(f"Its interpolation {resample!r} has no native counterpart.")
    return name


def _fill(colour: Any) -> Any:
    """Pillow reads a single level as the first channel's, and leaves the others at 0."""
    levels = colour if isinstance(colour, tuple) else (colour or 0,)
    return (*levels, 0, 0) if len(levels) == 1 else levels[:3]
