"""How close a loader's crop is to Pillow's, where the loader does not say which box it cut.

The box is recovered from the pixels, so any loader can be scored on the very batches that it is
timed on. Only blur, aliasing and colour count against it, and no convention for placing the box.
"""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageOps
from scipy.optimize import least_squares

_BILINEAR = Image.Resampling.BILINEAR
_SEARCH_SIDE_PX = 12
_SEARCH_SHARES = 0.88 ** np.arange(14)
"""The sides of the boxes to try, as shares of the image's. A random crop has over a sixth."""
_SEARCH_IMAGE_SIZE = (96, 96)
_GUESSES_REFINED = 4
_ROUGH_SIDE_PX = 24
_MAX_FITTED_SIDE_PX = 1000
_MAX_STEPS = 12
_LEAST_SHARE = 0.01
_LEAST_ERROR = 255**2 / 1e10
"""Identical pixels score 100 dB."""


def psnr_db(crop: Image.Image, image: Image.Image) -> float:
    """Compares a crop, flipped or not, with Pillow's antialiased bilinear resize of its box."""
    box, is_flipped = _find_box(crop, image)
    box_px = box * np.tile(image.size, 2)
    # A crop before the resize has whole pixels and sees nothing outside. One after it has neither.
    references = [
        image.crop(tuple(box_px.round())).resize(crop.size, _BILINEAR),
        image.resize(crop.size, _BILINEAR, tuple(box_px)),
    ]
    pixels = np.asarray(ImageOps.mirror(crop) if is_flipped else crop, float)
    error = min(np.mean((pixels - np.asarray(reference)) ** 2) for reference in references)
    return float(10 * np.log10(255**2 / max(error, _LEAST_ERROR)))


def _find_box(crop: Image.Image, image: Image.Image) -> tuple[np.ndarray, bool]:
    """Gives left, top, right and bottom as shares of the image, and whether the crop is flipped."""
    grey = image.convert("F")
    if max(grey.size) > _MAX_FITTED_SIDE_PX:
        grey = ImageOps.contain(grey, (_MAX_FITTED_SIDE_PX, _MAX_FITTED_SIDE_PX), _BILINEAR)
    small = grey.resize(_SEARCH_IMAGE_SIZE, _BILINEAR)
    crops = {False: crop.convert("F"), True: ImageOps.mirror(crop).convert("F")}
    guesses = [
        (*match, is_flipped) for is_flipped in crops for match in _search(crops[is_flipped], small)
    ]
    rough = [
        (*_refine(box, _shrunk(crops[is_flipped], _ROUGH_SIDE_PX), small), is_flipped)
        for _, box, is_flipped in sorted(guesses, key=lambda guess: guess[0])[:_GUESSES_REFINED]
    ]
    _, box, is_flipped = min(rough, key=lambda guess: guess[0])
    _, box = _refine(box, crops[is_flipped], grey)
    return box, is_flipped


def _search(crop: Image.Image, image: Image.Image) -> list[tuple[float, np.ndarray]]:
    """For each size of box, gives the error at the place where the crop fits best, and that box."""
    pattern = np.asarray(_shrunk(crop, _SEARCH_SIDE_PX))
    sides_px = sorted({round(_SEARCH_SIDE_PX / share) for share in _SEARCH_SHARES})
    matches = []
    for size in itertools.product(sides_px, sides_px):
        windows = sliding_window_view(np.asarray(image.resize(size, _BILINEAR)), pattern.shape)
        differences = windows - pattern
        errors = np.einsum("yxij,yxij->yx", differences, differences)
        top, left = np.unravel_index(errors.argmin(), errors.shape)
        box_px = np.array([left, top, left + _SEARCH_SIDE_PX, top + _SEARCH_SIDE_PX])
        matches.append((errors.min(), box_px / np.tile(size, 2)))
    return matches


def _refine(box: np.ndarray, crop: Image.Image, image: Image.Image) -> tuple[float, np.ndarray]:
    """Moves the box's sides to where the error is least. Gives that error, and the box."""
    wanted = np.asarray(crop)

    def differences(shifted: np.ndarray) -> np.ndarray:
        box_px = _inside(shifted - 1) * np.tile(image.size, 2)
        return (np.asarray(image.resize(crop.size, _BILINEAR, tuple(box_px))) - wanted).ravel()

    # SciPy's steps are in proportion to the values, so these are kept away from 0. Pillow takes the
    # box in single precision, and would not see a step of the default size.
    fit = least_squares(
        lambda shifted: differences(shifted).astype(float),
        box + 1,
        bounds=(1, 2),
        method="dogbox",
        diff_step=1e-4,
        max_nfev=_MAX_STEPS,
        xtol=1e-5,
    )
    return fit.cost, _inside(fit.x - 1)


def _inside(box: np.ndarray) -> np.ndarray:
    """The nearest box that lies in the image and is not empty."""
    start = box[:2].clip(0, 1 - _LEAST_SHARE)
    return np.concatenate([start, box[2:].clip(start + _LEAST_SHARE, 1)])


def _shrunk(crop: Image.Image, side_px: int) -> Image.Image:
    return crop.resize((side_px, side_px), _BILINEAR)
