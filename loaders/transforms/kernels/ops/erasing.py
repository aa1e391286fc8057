"""Pixel ops that fill a random rectangle."""

from loaders.imaging.buffers import Picture, Pixels
from loaders.imaging.render import paint
from loaders.native import Entry, Struct, int_struct, kernel, struct_reader
from loaders.transforms.kernels.geometry import BOX_TRIES, DRAWS_PER_TRY, Box, random_sides
from loaders.transforms.kernels.pixel_op import Workspace, pixel_op
from loaders.transforms.kernels.rng import derive_key, uniform


@pixel_op(side="i8", fill="i8")
def cutout(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Fills a square that lies wholly inside the image."""
    height = min(arguments.side, image.height)
    width = min(arguments.side, image.width)
    top = int(uniform(key, 0) * (image.height - height + 1))
    left = int(uniform(key, 1) * (image.width - width + 1))
    _fill_box(image, (top, left, height, width), arguments.fill)
    return image


@pixel_op(probability="f8", area_range=("f8", 2), aspect_range=("f8", 2), fill="i8")
def erase(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Fills a rectangle that is drawn as torchvision's RandomErasing draws it."""
    _fill_box(image, _erased_box(arguments, image.height, image.width, key), arguments.fill)
    return image


@kernel
def _fill_box(image: Picture, box: Box, fill: int) -> None:
    top, left, height, width = box
    corner = image.address + (top * image.width + left) * image.channels
    paint(Pixels(corner, image.width * image.channels, image.channels), height, width, fill)


@kernel
def _erased_box(arguments: Struct, height: int, width: int, key: int) -> Box:
    """Draws the rectangle for `erase`. It is empty if chance spares the image, or none fits."""
    if uniform(key, 0) < arguments.probability:
        for draw in range(1, DRAWS_PER_TRY * BOX_TRIES, DRAWS_PER_TRY):
            box_width, box_height = random_sides(arguments, height * width, key, draw)
            if box_height < height and box_width < width:
                top = int(uniform(key, draw + 2) * (height - box_height + 1))
                left = int(uniform(key, draw + 3) * (width - box_width + 1))
                return top, left, box_height, box_width
    return 0, 0, 0, 0


ERASED_BOX = int_struct("draw key top left height width")
"""A sample's draw number, and the key and the rectangle that follow from it."""
_erased_box_at = struct_reader(ERASED_BOX)
_erase_arguments_at = struct_reader(erase.dtype)


@Entry
def draw_erased_boxes(
    arguments_address: int,
    size: tuple[int, int],
    epoch_key: int,
    stream: int,
    boxes_address: int,
    count: int,
) -> None:
    """Fills in ERASED_BOX rows from their `draw`, with the rectangles that `erase` would fill."""
    arguments = _erase_arguments_at(arguments_address, 0)
    height, width = size
    for n in range(count):
        box = _erased_box_at(boxes_address, n)
        box.key = derive_key(derive_key(epoch_key, box.draw), stream)
        box.top, box.left, box.height, box.width = _erased_box(arguments, height, width, box.key)
