"""Running a plan on one stored value."""

from loaders.imaging import buffers
from loaders.imaging.annotations import SIZE_BYTES, has_size, unpack_mask
from loaders.imaging.buffers import Pixels
from loaders.imaging.decoder import call_back, decode_with_pillow, in_python, needs_pillow
from loaders.imaging.formats import MAX_PIXELS
from loaders.imaging.gpu_handoff import GPU_JPEG, leave_for_gpu
from loaders.imaging.header import describe_raw, read_header
from loaders.imaging.pixels.look_up import look_up
from loaders.imaging.rasters import stored as stored_rasters
from loaders.imaging.rasters.rendering import raster_at, render_raster
from loaders.imaging.render import expect_render, is_sideways, render
from loaders.imaging.resampling.axis import BILINEAR, NEAREST, Axis, is_padded, is_scaled, whole
from loaders.native import (
    WALL_CLOCK,
    Struct,
    clock_ns,
    copy_bytes,
    inlined,
    kernel,
    load_u32,
    reserve,
    struct,
    struct_reader,
)
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.boxes import FLOAT_BYTES, move_boxes
from loaders.transforms.kernels.branching import next_step
from loaders.transforms.kernels.geometry import apply_step, needs_new_pass, sampled_at_corners
from loaders.transforms.kernels.layout import STEP, step_at
from loaders.transforms.kernels.results import (
    DONE,
    FUNCTION_FAILED,
    OWN_SIZE,
    PAUSED,
    TOO_LARGE,
    TOO_SMALL,
    UNDECODABLE,
    WRONG_SIZE,
    Output,
    can_hold,
    room_in,
)
from loaders.transforms.kernels.rng import derive_key
from loaders.transforms.kernels.sizes import fits, size_after

PLAN = struct(
    kind="i8",  # IMAGE, RASTER, MASK or BOXES.
    field_handle="i8",
    raster="i8",  # The address of a RASTER, in a plan of that kind.
    steps="i8",  # The address of STEP rows.
    step_count="i8",
    channels="i8",  # The input's. A mask or a raster has a pixel's bytes, and boxes their columns.
    is_upright="i8",
    table="i8",  # If not 0, the address of a table from each channel's bytes to outputs.
    table_entry_bytes="i8",
    is_planar="i8",
    is_finished_in_python="i8",
    runs="i8",  # A race may lose one, as it may a step's time. A mean can bear that.
)
IMAGE = 0
MASK = 1
BOXES = 2
RASTER = 3

_STEP_BYTES = STEP.itemsize
_TRANSPOSED_ORIENTATIONS = (0, 5, 8, 7, 6, 1, 4, 3, 2)
"""For each EXIF orientation, the one under which the upright image comes out transposed."""
_gpu_jpeg_at = struct_reader(GPU_JPEG)


@inlined
def run_plan(
    plan: Struct,
    stored: tuple[int, int],
    key: int,
    output: Output,
    header: Struct,
    decoder: Struct,
    status: int,
) -> int:
    """Takes `stored`, an address and a length, to `output`, and returns a status.

    If the `status` so far is a PAUSED one, it goes on from there. Crops, flips and one resize make
    a single pass over the pixels. Each other step adds one.
    """
    number = 0
    is_stored = status < PAUSED and plan.kind != BOXES  # Then the first pass has to decode it.
    plan.runs += status < PAUSED
    if status >= PAUSED:
        number = status - PAUSED + 1
        if not _call_python(step_at(plan.steps, number - 1), key, output, decoder, True):
            return FUNCTION_FAILED
    elif not _describe_stored(plan, stored, header, decoder):
        return UNDECODABLE

    number = next_step(plan, number, key)
    while number < plan.step_count or is_stored:
        step = step_at(plan.steps, number)
        if is_stored or (plan.kind != BOXES and not step.flag_bits & layout.OWN_PASS):
            source = stored if is_stored else (0, 0)
            status, number = _run_pass(plan, number, source, key, output, header, decoder)
            if status != DONE or number < 0:
                return status
            is_stored = False
            continue
        if step.kind in (layout.FUNCTION, layout.JOINT_FUNCTION):
            if not _call_python(step, key, output, decoder, False):
                return FUNCTION_FAILED
            if step.kind == layout.JOINT_FUNCTION:
                return PAUSED + number
        elif plan.kind == BOXES:
            if not fits(step, header.height, header.width):
                return TOO_SMALL
            move_boxes(step, derive_key(key, step.stream), header)
        elif not _call_kernel(plan.steps + number * _STEP_BYTES, key, header, decoder):
            return TOO_LARGE
        number = next_step(plan, number + 1, key)
    if plan.kind == BOXES:
        return _write_boxes(header, stored[0], output)
    return _write_pixels(plan, header, output)


@kernel
def expect_plan(
    plan: Struct, stored: tuple[int, int], key: int, header: Struct, decoder: Struct
) -> None:
    """Tells the decoder what `run_plan` will ask it for with these arguments."""
    if plan.kind != IMAGE:
        return
    read_header(stored[0], stored[1], header)
    if not needs_pillow(header, plan.channels):
        if not plan.is_upright:
            header.orientation = 1
        status, _, rows, columns, filter, _ = _fuse_steps(
            plan, next_step(plan, 0, key), key, header
        )
        if status == DONE:
            expect_render(header, rows, columns, filter, decoder)


@kernel
def _describe_stored(
    plan: Struct, stored: tuple[int, int], header: Struct, decoder: Struct
) -> bool:
    """Makes the header describe a stored value, and tells whether that is valid so far."""
    address, length = stored
    channels = plan.channels
    if plan.kind == IMAGE:
        read_header(address, length, header)
        is_native = not needs_pillow(header, channels)
        return is_native or decode_with_pillow(address, length, plan.field_handle, decoder)
    if plan.kind == RASTER:
        is_native = stored_rasters.describe(address, length, raster_at(plan.raster, 0), header)
        return is_native or decode_with_pillow(address, length, plan.field_handle, decoder)
    if plan.kind == MASK:
        return unpack_mask(address, length, channels, header, decoder.scratch)
    if plan.kind != BOXES:
        raise NotImplementedError("run_plan does not know this kind of plan")
    header.length = length - SIZE_BYTES
    if not has_size(address, length) or header.length % (FLOAT_BYTES * channels):
        return False
    copy = reserve(decoder.scratch, buffers.UNPACKED, header.length)  # Views share the original.
    copy_bytes(copy, address + SIZE_BYTES, header.length)
    describe_raw(header, copy, load_u32(address), load_u32(address + 4), channels)
    return True


@inlined
def _run_pass(
    plan: Struct,
    first: int,
    stored: tuple[int, int],
    key: int,
    output: Output,
    header: Struct,
    decoder: Struct,
) -> tuple[int, int]:
    """Draws the image through as many steps from `first` on as one pass can do.

    It returns a status and the number of the next step, and the header describes the result. The
    number is -1 if the rest was left to a GPU. `stored` is (0, 0) once the image is decoded.
    """
    is_stored = stored[0] != 0
    channels = plan.channels if is_stored else header.channels
    while True:  # A second time if Pillow has to take over.
        if not (is_stored and plan.is_upright):
            header.orientation = 1
        status, end, rows, columns, filter, fill = _fuse_steps(plan, first, key, header)
        is_last = end == plan.step_count
        if status != DONE:
            return status, end
        if is_last and not can_hold(output, rows.size, columns.size):
            return WRONG_SIZE, end
        if rows.size * columns.size > MAX_PIXELS:
            return TOO_LARGE, end
        suits_gpu = output[3] != 0 and is_last and filter == BILINEAR
        scratch = decoder.scratch
        if suits_gpu and leave_for_gpu(header, rows, columns, _gpu_jpeg_at(output[3], 0), scratch):
            return DONE, -1

        stride = columns.size * channels
        if is_last and not (plan.table or _finishes_raster(plan)):
            target = room_in(output, rows.size, columns.size, channels)
        else:
            target = reserve(scratch, _free_buffer(header, decoder), rows.size * stride)
        if plan.kind == RASTER:
            raster = raster_at(plan.raster, 0)
            is_drawn = render_raster(raster, rows, columns, filter, fill, target, decoder)
            describe_raw(header, target, rows.size, columns.size, channels)
            return DONE if is_drawn else TOO_LARGE, end
        if render(header, rows, columns, filter, fill, Pixels(target, stride, channels), decoder):
            describe_raw(header, target, rows.size, columns.size, channels)
            return DONE, end
        # Pillow has the last word on a JPEG that drew an error or a warning.
        if not decode_with_pillow(stored[0], stored[1], plan.field_handle, decoder):
            return UNDECODABLE, end


@kernel
def _fuse_steps(
    plan: Struct, first: int, key: int, header: Struct
) -> tuple[int, int, Axis, Axis, int, int]:
    """Combines as many steps as one pass can do, from `first` on.

    It returns a status, the number of the next step, and the pass's rows, columns, filter and fill.
    A step that transposes changes the header's orientation.
    """
    rows = whole(header.height)
    columns = whole(header.width)
    if is_sideways(header):
        rows, columns = columns, rows
    filter = NEAREST if plan.kind == MASK else BILINEAR
    fill = 0
    end = next_step(plan, first, key)
    while end < plan.step_count:
        step = step_at(plan.steps, end)
        step_key = derive_key(key, step.stream)
        size = (rows.size, columns.size)
        if step.kind == layout.PAD and size_after(step, rows.size, columns.size, step_key) == size:
            end = next_step(plan, end + 1, key)  # With nothing to pad, it needs no pass.
            continue
        scales = is_scaled(rows) or is_scaled(columns)
        pads = is_padded(rows) or is_padded(columns)
        if needs_new_pass(step, scales, pads, fill):
            break
        if not fits(step, rows.size, columns.size):
            return TOO_SMALL, end, rows, columns, filter, fill
        if step.flag_bits & layout.RESAMPLES:
            filter = step.filter
        if step.flag_bits & layout.MAY_PAD:
            fill = step.fill_levels
        if step.kind == layout.TRANSPOSE:
            header.orientation = _TRANSPOSED_ORIENTATIONS[header.orientation]
        rows, columns = apply_step(step, rows, columns, step_key)
        if step.samples_corners:
            rows, columns = sampled_at_corners(rows), sampled_at_corners(columns)
        end = next_step(plan, end + 1, key)
    return DONE, end, rows, columns, filter, fill


@kernel
def _free_buffer(header: Struct, decoder: Struct) -> int:
    """The buffer that does not hold the image, of the two that passes take turns with."""
    is_even = header.address == reserve(decoder.scratch, buffers.EVEN_PASS, 0)
    return buffers.ODD_PASS if is_even else buffers.EVEN_PASS


@kernel
def _call_python(step: Struct, key: int, output: Output, decoder: Struct, resumes: bool) -> bool:
    """Gives Python the value that the decoder's header describes, or takes it back."""
    address = 0 if output[1] == OWN_SIZE else output[0]
    arguments = (decoder.header, key, decoder.draw, address, int(resumes))
    return in_python(decoder, step.callback, arguments)


@kernel
def _call_kernel(address: int, key: int, header: Struct, decoder: Struct) -> bool:
    """Runs a step that has its own pass on the raw image that the header describes.

    It gives False if the result would be too large.
    """
    step = step_at(address, 0)
    start_ns = clock_ns(WALL_CLOCK)
    step_key = derive_key(key, step.stream)
    height, width = size_after(step, header.height, header.width, step_key)
    arguments = (decoder.header, step_key, address, decoder.scratch, _free_buffer(header, decoder))
    if height * width > MAX_PIXELS or not call_back(step.callback, arguments):
        return False
    step.spent_ns += clock_ns(WALL_CLOCK) - start_ns
    return True


@kernel
def _finishes_raster(plan: Struct) -> bool:
    """Whether the plan's raster is normalised or split into planes on its way into the batch."""
    return bool(plan.kind == RASTER and raster_at(plan.raster, 0).finish)


@kernel
def _write_pixels(plan: Struct, header: Struct, output: Output) -> int:
    """Puts the image into the batch, through the plan's table if it has one."""
    if plan.is_finished_in_python:
        return DONE
    if not can_hold(output, header.height, header.width):
        return WRONG_SIZE
    source = header.address
    pixels = header.height * header.width
    entry_bytes = plan.table_entry_bytes
    channels = raster_at(plan.raster, 0).bands if plan.kind == RASTER else header.channels
    target = room_in(output, header.height, header.width, channels * entry_bytes)
    if _finishes_raster(plan):
        call_back(raster_at(plan.raster, 0).finish, (plan.raster, source, pixels, target, 0))
    elif plan.table:
        look_up(source, pixels, header.channels, plan.table, entry_bytes, plan.is_planar, target)
    elif source != target:
        copy_bytes(target, source, pixels * header.channels)
    return DONE


@kernel
def _write_boxes(header: Struct, stored: int, output: Output) -> int:
    """Puts boxes into the batch, in the form in which they are stored."""
    target = room_in(output, 1, SIZE_BYTES + header.length, 1)
    copy_bytes(target, stored, SIZE_BYTES)
    copy_bytes(target + SIZE_BYTES, header.address, header.length)
    return DONE
