"""Pixel ops that fill a random rectangle."""

from collections.abc import Sequence

from loaders.imaging.buffers import Picture, Pixels
from loaders.imaging.pixels.copying import paint
from loaders.native import (
    Entry,
    Struct,
    int_struct,
    kernel,
    load_i64,
    load_u16,
    load_u32,
    store_u16,
    store_u32,
    struct_reader,
)
from loaders.transforms.kernels.geometry import BOX_TRIES, DRAWS_PER_TRY, Box, random_sides
from loaders.transforms.kernels.pixel_op import Workspace, pixel_op
from loaders.transforms.kernels.rng import derive_key, integer_in, uniform, uniform_in

# The measures of a rectangle.
BY_AREA = 0
"""`area_range` and `aspect_range`, as in torchvision and timm. The rectangles share the area."""
BY_SHARES = 1
BY_PIXELS = 2
"""`height_range` and `width_range`, as shares of the image's sides or in pixels."""
_COUNT_DRAW = 1 + DRAWS_PER_TRY * BOX_TRIES


@pixel_op(side="i8", fill="i8")
def cutout(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Fills a square that lies wholly inside the image."""
    height = min(arguments.side, image.height)
    width = min(arguments.side, image.width)
    top = int(uniform(key, 0) * (image.height - height + 1))
    left = int(uniform(key, 1) * (image.width - width + 1))
    _fill_box(image, (top, left, height, width), arguments.fill)
    return image


@pixel_op(
    probability="f8",
    count_range=("i8", 2),
    measure="i8",
    area_range=("f8", 2),
    aspect_range=("f8", 2),
    height_range=("f8", 2),
    width_range=("f8", 2),
    fill="i8",
)
def erase(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Fills some random rectangles."""
    count = _erased_count(arguments, key)
    for n in range(count):
        box = _erased_box(arguments, image.height, image.width, count, _key_of_box(key, n))
        _fill_box(image, box, arguments.fill)
    return image


@kernel
def _fill_box(image: Picture, box: Box, fill: int) -> None:
    top, left, height, width = box
    corner = image.address + (top * image.width + left) * image.channels
    paint(Pixels(corner, image.width * image.channels, image.channels), height, width, fill)


@kernel
def _erased_count(arguments: Struct, key: int) -> int:
    """How many rectangles `erase` fills. It is 0 if chance spares the image."""
    acts = uniform(key, 0) < arguments.probability
    return integer_in(arguments.count_range, key, _COUNT_DRAW) if acts else 0


@kernel
def _key_of_box(key: int, number: int) -> int:
    return derive_key(key, _COUNT_DRAW + number) if number else key


@kernel
def _erased_box(arguments: Struct, height: int, width: int, count: int, key: int) -> Box:
    """Draws one of the `count` rectangles of an image. It is empty if none fits."""
    for draw in range(1, DRAWS_PER_TRY * BOX_TRIES, DRAWS_PER_TRY):
        if arguments.measure == BY_AREA:
            box_width, box_height = random_sides(arguments, height * width / count, key, draw)
            if box_height >= height or box_width >= width:
                continue
        else:
            box_height = _random_side(arguments.measure, arguments.height_range, height, key, draw)
            box_width = _random_side(arguments.measure, arguments.width_range, width, key, draw + 1)
        top = int(uniform(key, draw + 2) * (height - box_height + 1))
        left = int(uniform(key, draw + 3) * (width - box_width + 1))
        return top, left, box_height, box_width
    return 0, 0, 0, 0


@kernel
def _random_side(measure: int, bounds: Sequence[float], side: int, key: int, draw: int) -> int:
    if measure == BY_SHARES:
        return min(int(side * uniform_in(bounds, key, draw)), side)
    return integer_in((min(int(bounds[0]), side), min(int(bounds[1]), side)), key, draw)


ERASED_BOX = int_struct("sample key top left height width")
"""A rectangle in the nth sample of a batch, and the key that it follows from."""
_erased_box_at = struct_reader(ERASED_BOX)
_erase_arguments_at = struct_reader(erase.dtype)


@Entry
def draw_erased_boxes(
    arguments_address: int,
    size: tuple[int, int],
    epoch_key: int,
    stream: int,
    draws: tuple[int, int],
    boxes_address: int,
) -> int:
    """Writes an ERASED_BOX for each rectangle that `erase` would fill, and gives their count.

    `draws` has the address and the count of the samples' draw numbers.
    """
    arguments = _erase_arguments_at(arguments_address, 0)
    height, width = size
    total = 0
    for sample in range(draws[1]):
        key = derive_key(derive_key(epoch_key, load_i64(draws[0] + 8 * sample)), stream)
        count = _erased_count(arguments, key)
        for n in range(count):
            box = _erased_box_at(boxes_address, total)
            box.sample, box.key = sample, _key_of_box(key, n)
            sides = _erased_box(arguments, height, width, count, box.key)
            box.top, box.left, box.height, box.width = sides
            total += box.height * box.width > 0
    return total


# Which entry of a table of values a level takes.
OF_CHANNEL = 0
RANDOM_PER_BOX = 1
"""A random one for each channel of a rectangle."""
RANDOM_PER_PIXEL = 2
RANDOM_ENTRIES = 1 << 15
_NOISE_DRAW = 1 << 20
"""Beyond the draws of an image's rectangles."""


@Entry
def fill_erased_boxes(
    boxes: tuple[int, int],
    batch: tuple[int, int, int],
    strides: tuple[int, int, int, int],
    table_address: int,
    choice: int,
) -> None:
    """Fills rectangles of a batch of floats from a table of values that have the same dtype.

    `boxes` has an address and a count. `batch` has an address, the channels, and a value's bytes,
    which are 2 or 4. `strides` are in values.
    """
    batch_address, channels, value_bytes = batch
    for n in range(boxes[1]):
        box = _erased_box_at(boxes[0], n)
        for c in range(channels):
            key = derive_key(box.key, _NOISE_DRAW + c)
            entry = c if choice == OF_CHANNEL else key & (RANDOM_ENTRIES - 1)
            for y in range(box.top, box.top + box.height):
                row_key = derive_key(key, y)
                row = box.sample * strides[0] + c * strides[1] + y * strides[2]
                for x in range(box.left, box.left + box.width):
                    if choice == RANDOM_PER_PIXEL:
                        entry = derive_key(row_key, x) & (RANDOM_ENTRIES - 1)
                    target = batch_address + (row + x * strides[3]) * value_bytes
                    if value_bytes == 4:
                        store_u32(target, load_u32(table_address + 4 * entry))
                    else:
                        store_u16(target, load_u16(table_address + 2 * entry))
