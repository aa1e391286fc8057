"""AutoAugment's policies: the published ones, and checking and packing any.

A policy is a list of sub-policies, and each of those a list of (name, probability, magnitude).
"""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from loaders.errors import LoaderError, check_choice, checked_float
from loaders.transforms.kernels.ops.listed_policies import MAX_ROWS
from loaders.transforms.photometric.scales import WITHOUT_MAGNITUDE, Row, Scale

SubPolicies = Sequence[Sequence[tuple[str, float, float]]]

# The results of the searches in Cubuk et al., "AutoAugment" (2019), and the one that EfficientNet
# was trained with. A semicolon ends a sub-policy.
_IMAGENET = """
    Posterize 0.4 8, Rotate 0.6 9; Solarize 0.6 5, AutoContrast 0.6;
    Equalize 0.8, Equalize 0.6; Posterize 0.6 7, Posterize 0.6 6;
    Equalize 0.4, Solarize 0.2 4; Equalize 0.4, Rotate 0.8 8;
    Solarize 0.6 3, Equalize 0.6; Posterize 0.8 5, Equalize 1;
    Rotate 0.2 3, Solarize 0.6 8; Equalize 0.6, Posterize 0.4 6;
    Rotate 0.8 8, Color 0.4 0; Rotate 0.4 9, Equalize 0.6;
    Equalize 0, Equalize 0.8; Invert 0.6, Equalize 1;
    Color 0.6 4, Contrast 1 8; Rotate 0.8 8, Color 1 2;
    Color 0.8 8, Solarize 0.8 7; Sharpness 0.4 7, Invert 0.6;
    ShearX 0.6 5, Equalize 1; Color 0.4 0, Equalize 0.6;
    Equalize 0.4, Solarize 0.2 4; Solarize 0.6 5, AutoContrast 0.6;
    Invert 0.6, Equalize 1; Color 0.6 4, Contrast 1 8;
    Equalize 0.8, Equalize 0.6
"""
_CIFAR10 = """
    Invert 0.1, Contrast 0.2 6; Rotate 0.7 2, TranslateX 0.3 9;
    Sharpness 0.8 1, Sharpness 0.9 3; ShearY 0.5 8, TranslateY 0.7 9;
    AutoContrast 0.5, Equalize 0.9; ShearY 0.2 7, Posterize 0.3 7;
    Color 0.4 3, Brightness 0.6 7; Sharpness 0.3 9, Brightness 0.7 9;
    Equalize 0.6, Equalize 0.5; Contrast 0.6 7, Sharpness 0.6 5;
    Color 0.7 7, TranslateX 0.5 8; Equalize 0.3, AutoContrast 0.4;
    TranslateY 0.4 3, Sharpness 0.2 6; Brightness 0.9 6, Color 0.2 8;
    Solarize 0.5 2, Invert 0; Equalize 0.2, AutoContrast 0.6;
    Equalize 0.2, Equalize 0.6; Color 0.9 9, Equalize 0.6;
    AutoContrast 0.8, Solarize 0.2 8; Brightness 0.1 3, Color 0.7 0;
    Solarize 0.4 5, AutoContrast 0.9; TranslateY 0.9 9, TranslateY 0.7 9;
    AutoContrast 0.9, Solarize 0.8 3; Equalize 0.8, Invert 0.1;
    TranslateY 0.7 9, AutoContrast 0.9
"""
_SVHN = """
    ShearX 0.9 4, Invert 0.2; ShearY 0.9 8, Invert 0.7;
    Equalize 0.6, Solarize 0.6 6; Invert 0.9, Equalize 0.6;
    Equalize 0.6, Rotate 0.9 3; ShearX 0.9 4, AutoContrast 0.8;
    ShearY 0.9 8, Invert 0.4; ShearY 0.9 5, Solarize 0.2 6;
    Invert 0.9, AutoContrast 0.8; Equalize 0.6, Rotate 0.9 3;
    ShearX 0.9 4, Solarize 0.3 3; ShearY 0.8 8, Invert 0.7;
    Equalize 0.9, TranslateY 0.6 6; Invert 0.9, Equalize 0.6;
    Contrast 0.3 3, Rotate 0.8 4; Invert 0.8, TranslateY 0 2;
    ShearY 0.7 6, Solarize 0.4 8; Invert 0.6, Rotate 0.8 4;
    ShearY 0.3 7, TranslateX 0.9 3; ShearX 0.1 6, Invert 0.6;
    Solarize 0.7 2, TranslateY 0.6 7; ShearY 0.8 4, Invert 0.8;
    ShearX 0.7 9, TranslateY 0.8 3; ShearY 0.8 5, AutoContrast 0.7;
    ShearX 0.7 2, Invert 0.1
"""
_EFFICIENTNET = """
    Equalize 0.8, ShearY 0.8 4; Color 0.4 9, Equalize 0.6;
    Color 0.4 1, Rotate 0.6 8; Solarize 0.8 3, Equalize 0.4;
    Solarize 0.4 2, Solarize 0.6 2; Color 0.2 0, Equalize 0.8;
    Equalize 0.4, SolarizeAdd 0.8 3; ShearX 0.2 9, Rotate 0.6 8;
    Color 0.6 1, Equalize 1; Invert 0.4, Rotate 0.6 0;
    Equalize 1, ShearY 0.6 3; Color 0.4 7, Equalize 0.6;
    Posterize 0.4 6, AutoContrast 0.4; Solarize 0.6 8, Color 0.6 9;
    Solarize 0.2 4, Rotate 0.8 9; Rotate 1 7, TranslateYRel 0.8 9;
    ShearX 0 0, Solarize 0.8 4; ShearY 0.8 0, Color 0.6 4;
    Color 1 0, Rotate 0.6 2; Equalize 0.8, Equalize 0;
    Equalize 1, AutoContrast 0.6; ShearY 0.4 7, SolarizeAdd 0.6 7;
    Posterize 0.8 2, Solarize 0.6 10; Solarize 0.6 8, Equalize 0.6;
    Color 0.8 6, Rotate 0.4 5
"""


def _parsed(text: str, posterize: str = "Posterize") -> SubPolicies:
    """Reads a policy, and gives its Posterize the name of one of timm's variants."""
    return tuple(
        tuple(_parsed_operation(*operation.split()) for operation in sub_policy.split(","))
        for sub_policy in text.replace("Posterize", posterize).split(";")
    )


def _parsed_operation(name: str, chance: str, magnitude: str = "0") -> tuple[str, float, float]:
    return name, float(chance), float(magnitude)


OF_TORCHVISION = {
    "imagenet": _parsed(_IMAGENET),
    "cifar10": _parsed(_CIFAR10),
    "svhn": _parsed(_SVHN),
}
OF_TIMM = {
    "original": _parsed(_IMAGENET, "PosterizeOriginal"),
    "originalr": _parsed(_IMAGENET, "PosterizeIncreasing"),
    "v0": _parsed(_EFFICIENTNET),
    "v0r": _parsed(_EFFICIENTNET, "PosterizeIncreasing"),
    "3a": _parsed("Solarize 1 5; Desaturate 1 10; GaussianBlurRand 1 10"),
}


def checked_policy(
    label: str,
    policy: Any,
    published: Mapping[str, SubPolicies],
    names: Collection[str],
    max_magnitude: float,
) -> str | SubPolicies:
    """Gives a policy as its name if it is a published one, and else as tuples."""
    policy = getattr(policy, "value", policy)  # Such as torchvision's AutoAugmentPolicy.
    if isinstance(policy, str):
        check_choice(label, policy, published)
        return policy
    if not (_is_list(policy) and policy and all(map(_is_sub_policy, policy))):
        raise LoaderError(
            f"{label} must be a name, or a list of lists of (name, probability, magnitude), not "
            f"{policy!r}."
        )
    if max(len(policy), sum(map(len, policy))) > MAX_ROWS:
        raise LoaderError(f"{label} can have at most {MAX_ROWS} operations.")

    def checked(name: Any, chance: Any, magnitude: Any) -> tuple[str, float, float]:
        check_choice(f"An operation in {label}", name, names)
        magnitude = 0 if name in WITHOUT_MAGNITUDE else magnitude
        return (
            name,
            checked_float(f"A probability in {label}", chance, 0, 1),
            checked_float(f"A magnitude in {label}", magnitude, 0, max_magnitude),
        )

    found = tuple(tuple(itertools.starmap(checked, sub_policy)) for sub_policy in policy)
    return next((name for name, known in published.items() if known == found), found)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _is_sub_policy(value: Any) -> bool:
    return _is_list(value) and all(_is_list(part) and len(part) == 3 for part in value)


def rows_of(
    policy: str | SubPolicies, published: Mapping[str, SubPolicies], scales: Mapping[str, Scale]
) -> list[list[Row]]:
    """The rows of each sub-policy."""
    listed = published[policy] if isinstance(policy, str) else policy
    return [[Row(p, magnitude, scales[name]) for name, p, magnitude in part] for part in listed]


def packed_starts(sub_policies: Sequence[Sequence[Row]]) -> dict[str, Any]:
    """Where each sub-policy starts among all the rows, as the arguments of a pixel op."""
    starts = np.zeros(MAX_ROWS + 1, np.int64)
    starts[1 : len(sub_policies) + 1] = np.cumsum([len(rows) for rows in sub_policies])
    return {"sub_policies": len(sub_policies), "starts": starts}
