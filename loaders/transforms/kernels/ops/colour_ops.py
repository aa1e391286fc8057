"""Pixel ops that change colours."""

from loaders.imaging.buffers import Picture
from loaders.imaging.pixels import colour
from loaders.native import Struct, kernel
from loaders.transforms.kernels.pixel_op import Workspace, pixel_op
from loaders.transforms.kernels.rng import derive_key, uniform, uniform_in

# A draw picks a change by its number, so a seed's results depend on these.
_BRIGHTNESS = 0
_CONTRAST = 1
_SATURATION = 2
_HUE = 3
_CHANGE_COUNT = 4
_FIRST_AMOUNT_DRAW = 1 + _CHANGE_COUNT
"""Draw 0 decides whether to jitter, and the next four the order."""


@pixel_op(probability="f8")
def grayscale(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Takes the colour out. Only an image that keeps its channel count is subject to chance."""
    output = workspace.output
    if output.channels != image.channels:
        colour.to_grey(image, output.channels, output.address)
        return output
    if uniform(key, 0) < arguments.probability:
        colour.saturate(image, 0.0)
    return image


@pixel_op(probability="f8", bits="i8", threshold="f8")
def posterize_and_solarize(
    image: Picture, arguments: Struct, key: int, workspace: Workspace
) -> Picture:
    """Inverts the levels from a threshold up, and keeps the highest bits of each level."""
    if uniform(key, 0) < arguments.probability:
        colour.posterize_and_solarize(image, arguments.bits, arguments.threshold, workspace.spare)
    return image


@pixel_op(probability="f8", equalizes="i8")
def spread_levels(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Equalizes each channel's histogram, or else stretches its levels."""
    if uniform(key, 0) < arguments.probability:
        colour.spread_levels(image, arguments.equalizes != 0, workspace.spare)
    return image


@pixel_op(probability="f8", factor="f8")
def sharpen(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Scales each pixel's distance from a slight blur."""
    if uniform(key, 0) < arguments.probability:
        colour.sharpen(image, arguments.factor, workspace.spare)
    return image


@pixel_op(
    probability="f8",
    brightness=("f8", 2),
    contrast=("f8", 2),
    saturation=("f8", 2),
    hue=("f8", 2),
)
def jitter(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Makes four changes in a random order, each by a random amount from its range."""
    if uniform(key, 0) >= arguments.probability:
        return image
    done_bits = 0
    for remaining in range(_CHANGE_COUNT, 0, -1):
        change = _nth_clear_bit(done_bits, int(uniform(key, remaining) * remaining))
        done_bits |= 1 << change
        draw = _FIRST_AMOUNT_DRAW + change
        if change == _BRIGHTNESS:
            factor = uniform_in(arguments.brightness, key, draw)
            if factor != 1:
                colour.scale_from(image, 0, factor, workspace.spare)
        elif change == _CONTRAST:
            factor = uniform_in(arguments.contrast, key, draw)
            if factor != 1:
                colour.scale_from(image, colour.mean_luma(image), factor, workspace.spare)
        elif change == _SATURATION:
            factor = uniform_in(arguments.saturation, key, draw)
            if factor != 1:
                colour.saturate(image, factor)
        elif change == _HUE:
            turns = uniform_in(arguments.hue, key, draw)
            if turns != 0:
                colour.shift_hue(image, turns)
        else:
            raise NotImplementedError("jitter drew a change that it does not know")
    return image


@pixel_op(
    probability="f8",
    brightness=("f8", 2),
    contrast=("f8", 2),
    saturation=("f8", 2),
    hue=("f8", 2),
)
def distort(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Makes four changes, each by a chance of its own. The contrast comes second or last.

    It leaves the key's first two draws to the step that then reorders the channels.
    """
    chances = derive_key(key, 2)
    amounts = derive_key(key, 3)
    chance = arguments.probability
    has_contrast = uniform(chances, _CONTRAST) < chance
    contrast = uniform_in(arguments.contrast, amounts, _CONTRAST)
    is_contrast_early = uniform(chances, _CHANGE_COUNT) < 0.5
    if uniform(chances, _BRIGHTNESS) < chance:
        brightness = uniform_in(arguments.brightness, amounts, _BRIGHTNESS)
        colour.scale_from(image, 0, brightness, workspace.spare)
    if has_contrast and is_contrast_early:
        colour.scale_from(image, colour.mean_luma(image), contrast, workspace.spare)
    if uniform(chances, _SATURATION) < chance:
        colour.saturate(image, uniform_in(arguments.saturation, amounts, _SATURATION))
    if uniform(chances, _HUE) < chance:
        colour.shift_hue(image, uniform_in(arguments.hue, amounts, _HUE))
    if has_contrast and not is_contrast_early:
        colour.scale_from(image, colour.mean_luma(image), contrast, workspace.spare)
    return image


@kernel
def _nth_clear_bit(bits: int, n: int) -> int:
    """The position of the nth bit that is not set, counting from 0."""
    position = -1
    for _ in range(n + 1):
        position += 1
        while bits & (1 << position):
            position += 1
    return position
