"""The native steps that work on finished pixels. They are compiled apart, when a plan has one."""

import math

from loaders.imaging import buffers, colour, warp
from loaders.imaging.axis import NEAREST
from loaders.imaging.buffers import Picture, Pixels
from loaders.imaging.header import HEADER, describe_raw
from loaders.imaging.render import paint
from loaders.native import (
    Callback,
    Entry,
    Struct,
    kernel,
    load_i64,
    reserve,
    store_i64,
    struct_reader,
)
from loaders.transforms.kernels import layout as kinds
from loaders.transforms.kernels.geometry import erased_box, padded_size, padding_of
from loaders.transforms.kernels.layout import step_at
from loaders.transforms.kernels.rng import derive_key, uniform

(
    _IDENTITY,
    _SHEAR_X,
    _SHEAR_Y,
    _TRANSLATE_X,
    _TRANSLATE_Y,
    _ROTATE,
    _BRIGHTNESS,
    _SATURATION,
    _CONTRAST,
    _SHARPNESS,
    _POSTERIZE,
    _SOLARIZE,
    _AUTOCONTRAST,
    _EQUALIZE,
    _OPERATIONS,
) = range(15)
_header_at = struct_reader(HEADER)


@Callback
def retouch(
    header_address: int, key: int, step_address: int, scratch: int, free_buffer: int
) -> int:
    """Changes the raw image that a header describes, or describes a new one in `free_buffer`."""
    header, step = _header_at(header_address, 0), step_at(step_address, 0)
    image = Picture(header.address, header.height, header.width, header.channels)
    size_bytes = image.height * image.width * image.channels
    spare = reserve(scratch, buffers.RETOUCHING, colour.SPARE_BYTES + size_bytes)
    if step.kind == kinds.PAD:
        height, width = padded_size(step, image.height, image.width)
        address = reserve(scratch, free_buffer, height * width * image.channels)
        top, left = padding_of(step, 0, image.height)[0], padding_of(step, 1, image.width)[0]
        warp.pad(image, top, left, step.mode, Picture(address, height, width, image.channels))
        describe_raw(header, address, height, width, image.channels)
    elif step.kind == kinds.CUTOUT:
        rows, columns = min(step.height, image.height), min(step.width, image.width)
        top = int(uniform(key, 0) * (image.height - rows + 1))
        left = int(uniform(key, 1) * (image.width - columns + 1))
        _fill(image, (top, left, rows, columns), step.fill)
    elif step.kind == kinds.ERASE:
        _fill(image, erased_box(step, image.height, image.width, key), step.fill)
    elif step.kind == kinds.GREY and step.channels != image.channels:
        address = reserve(scratch, free_buffer, image.height * image.width * step.channels)
        colour.to_grey(image, step.channels, address)
        describe_raw(header, address, image.height, image.width, step.channels)
    elif step.kind >= kinds.RAND_AUGMENT:
        for draw in range(0, 3 * step.repeats, 3):
            is_wide = step.kind == kinds.TRIVIAL_AUGMENT
            level = int(uniform(key, draw + 2) * step.bins) if is_wide else step.low[0]
            sign = 1 if uniform(key, draw + 1) < 0.5 else -1
            operation = int(uniform(key, draw) * _OPERATIONS)
            _operate(image, step, operation, sign * level / (step.bins - 1), spare)
    elif uniform(key, 0) < step.probability:
        if step.kind == kinds.GREY:
            colour.saturate(image, 0.0)
        else:
            _jitter(image, step, key, spare)
    return 1


@kernel
def _fill(image: Picture, box: tuple[int, int, int, int], fill: int) -> None:
    top, left, height, width = box
    corner = image.address + (top * image.width + left) * image.channels
    paint(Pixels(corner, image.width * image.channels, image.channels), height, width, fill)


@kernel
def _jitter(image: Picture, step: Struct, key: int, spare: int) -> None:
    remaining = 0x3210  # The changes that are left, a hexadecimal digit each.
    for count in range(4, 0, -1):
        shift = 4 * int(uniform(key, count) * count)
        change = remaining >> shift & 15
        remaining = remaining >> shift + 4 << shift | remaining & (1 << shift) - 1
        amount = step.low[change] + uniform(key, 5 + change) * (
            step.high[change] - step.low[change]
        )
        if change == 3:
            if amount:
                colour.shift_hue(image, amount)
        elif amount != 1 and change == 2:
            colour.saturate(image, amount)
        elif amount != 1:
            colour.scale_from(image, colour.mean_luma(image) if change else 0, amount, spare)


@kernel
def _operate(image: Picture, step: Struct, operation: int, strength: float, spare: int) -> None:
    """`strength` is from -1 to 1. The reaches are torchvision's."""
    is_wide = step.kind == kinds.TRIVIAL_AUGMENT
    factor = 1 + strength * (0.99 if is_wide else 0.9)
    if _IDENTITY < operation <= _ROTATE:
        to_x, to_y = _matrix(image, operation, strength, is_wide)
        warp.affine(image, to_x, to_y, step.filter != NEAREST, step.fill, spare)
    elif operation in (_BRIGHTNESS, _CONTRAST):
        colour.scale_from(
            image, colour.mean_luma(image) if operation == _CONTRAST else 0, factor, spare
        )
    elif operation == _SATURATION:
        colour.saturate(image, factor)
    elif operation == _SHARPNESS:
        colour.sharpen(image, factor, spare)
    elif operation in (_POSTERIZE, _SOLARIZE):
        bits = round(8 - abs(strength) * (6 if is_wide else 4)) if operation == _POSTERIZE else 8
        threshold = 255 * (1 - abs(strength)) if operation == _SOLARIZE else 256.0
        colour.posterize_and_solarize(image, bits, threshold, spare)
    elif operation != _IDENTITY:
        colour.spread_levels(image, operation == _EQUALIZE, spare)


@kernel
def _matrix(
    image: Picture, operation: int, strength: float, is_wide: bool
) -> tuple[warp.Row, warp.Row]:
    if operation <= _SHEAR_Y:
        shear = strength * (0.99 if is_wide else 0.3)
        return (1.0, shear * (operation == _SHEAR_X), 0.0), (
            shear * (operation == _SHEAR_Y),
            1.0,
            0.0,
        )
    if operation <= _TRANSLATE_Y:
        is_x = operation == _TRANSLATE_X
        shift = float(
            int(strength * (32 if is_wide else 150 / 331 * (image.width if is_x else image.height)))
        )
        return (1.0, 0.0, -shift * is_x), (0.0, 1.0, -shift * (not is_x))
    angle = math.radians(strength * (135 if is_wide else 30))
    cos, sin, x, y = math.cos(angle), math.sin(angle), image.width / 2, image.height / 2
    return (cos, -sin, x - cos * x + sin * y), (sin, cos, y - sin * x - cos * y)


@Entry
def draw_erased_boxes(
    step_address: int, height: int, width: int, epoch_key: int, rows: int, count: int
) -> None:
    """Each row of five int64s starts with a sample's draw number, and gets its key and its box."""
    step = step_at(step_address, 0)
    for row in range(rows, rows + 40 * count, 40):
        key = derive_key(derive_key(epoch_key, load_i64(row)), step.stream)
        store_i64(row, key)
        for n, number in enumerate(erased_box(step, height, width, key)):
            store_i64(row + 8 * (n + 1), number)
