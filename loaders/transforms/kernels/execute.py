"""Running a plan on one stored value."""

from loaders.imaging import buffers
from loaders.imaging.annotations import SIZE_BYTES, has_size, unpack_mask
from loaders.imaging.axis import BILINEAR, NEAREST, Axis, cropped, whole
from loaders.imaging.buffers import Pixels
from loaders.imaging.decoder import call_back, decode_with_pillow, in_python, needs_pillow
from loaders.imaging.formats import MAX_PIXELS
from loaders.imaging.gpu_handoff import GPU_JPEG, leave_for_gpu
from loaders.imaging.header import describe_raw, read_header
from loaders.imaging.render import is_sideways, look_up, render
from loaders.native import (
    WALL_CLOCK,
    Struct,
    clock_ns,
    copy_bytes,
    int_struct,
    kernel,
    load_f32,
    load_u32,
    reserve,
    store_f32,
    struct_reader,
)
from loaders.transforms.kernels import layout as kinds
from loaders.transforms.kernels.geometry import (
    apply_step,
    fits,
    needs_new_pass,
    padded_size,
    padding_of,
    size_after,
)
from loaders.transforms.kernels.layout import STEP, step_at
from loaders.transforms.kernels.rng import derive_key

PLAN = int_struct(
    "kind steps step_count channels is_upright table table_entry_bytes is_planar "
    "is_finished_in_python"
)
"""`steps` is the address of STEP rows. `table`, if not 0, maps each channel's bytes to outputs.

`channels` are the input's. For a mask they are the bytes of a value, and for boxes the columns.
"""
IMAGE, MASK, BOXES = range(3)
DONE, UNDECODABLE, WRONG_SIZE, TOO_LARGE, TOO_SMALL, FUNCTION_FAILED = range(6)

_staged_at, _STEP_BYTES = struct_reader(GPU_JPEG), STEP.itemsize


@kernel
def run_plan(
    plan: Struct,
    stored: tuple[int, int],
    key: int,
    output: tuple[int, int, int, int],
    header: Struct,
    decoder: Struct,
) -> int:
    """Takes `stored` (address, length) to `output` (address, height, width, staged).

    Gives a status. If `staged` is the address of a STAGED row, a GPU may be left to do the work.
    Crops, flips and one resize make a single pass over the pixels. Each other step adds one.
    """
    address, length = stored
    output_address, height, width, staged = output
    channels, first, use_pillow = plan.channels, 0, False
    if plan.kind == BOXES:
        return _move_boxes(plan, address, length, key, output_address)
    if plan.kind == IMAGE:
        read_header(address, length, header)
        use_pillow = needs_pillow(header, channels)
    elif not unpack_mask(address, length, channels, header, decoder.scratch):
        return UNDECODABLE
    while True:
        if use_pillow and not decode_with_pillow(address, length, channels, decoder):
            return UNDECODABLE
        if not plan.is_upright:
            header.orientation = 1
        rows, columns = whole(header.height), whole(header.width)
        if is_sideways(header):
            rows, columns = columns, rows
        end, filter, fill = first, NEAREST if plan.kind == MASK else BILINEAR, 0
        while end < plan.step_count:
            step = step_at(plan.steps, end)
            if needs_new_pass(step, rows, columns, fill):
                break
            if not fits(step, rows.size, columns.size):
                return TOO_SMALL
            filter = step.filter if step.kind <= kinds.RESIZE_SHORT_SIDE else filter
            fill = step.fill if step.kind <= kinds.TRANSLATE else fill
            rows, columns = apply_step(step, rows, columns, derive_key(key, step.stream))
            end += 1
        is_last = end == plan.step_count
        if is_last and (rows.size != height or columns.size != width):
            return WRONG_SIZE
        if rows.size * columns.size > MAX_PIXELS:
            return TOO_LARGE
        if (
            staged
            and is_last
            and filter == BILINEAR
            and leave_for_gpu(header, rows, columns, _staged_at(staged, 0), decoder.scratch)
        ):
            return DONE

        target, stride = output_address, columns.size * channels
        if plan.table or not is_last:
            target = reserve(decoder.scratch, _free_buffer(header, decoder), rows.size * stride)
        # Pillow has the last word on a JPEG that drew an error or a warning.
        use_pillow = not render(
            header, rows, columns, filter, fill, Pixels(target, stride, channels), decoder
        )
        if use_pillow:
            continue
        describe_raw(header, target, rows.size, columns.size, channels)
        while end < plan.step_count and step_at(plan.steps, end).callback:
            status = _call_step(
                plan.steps + end * _STEP_BYTES, key, output_address, header, decoder
            )
            if status != DONE:
                return status
            end += 1
        header.orientation, channels, first = 1, header.channels, end
        if end == plan.step_count:
            return _finish(plan, header, output_address, height, width)


@kernel
def _free_buffer(header: Struct, decoder: Struct) -> int:
    """Of the two that passes take turns with, one that does not hold the image."""
    is_even = header.address == reserve(decoder.scratch, buffers.EVEN_PASS, 0)
    return buffers.ODD_PASS if is_even else buffers.EVEN_PASS


@kernel
def _call_step(address: int, key: int, output: int, header: Struct, decoder: Struct) -> int:
    step, start_ns = step_at(address, 0), clock_ns(WALL_CLOCK)
    if step.kind == kinds.FUNCTION:
        return (
            DONE
            if in_python(decoder, step.callback, (decoder.header, key, decoder.draw, output, 0))
            else FUNCTION_FAILED
        )
    height, width = size_after(step, header.height, header.width)
    buffer = _free_buffer(header, decoder)
    if height * width > MAX_PIXELS or not call_back(
        step.callback,
        (decoder.header, derive_key(key, step.stream), address, decoder.scratch, buffer),
    ):
        return TOO_LARGE
    step.spent_ns += clock_ns(WALL_CLOCK) - start_ns  # A race loses a call, which no mean minds.
    step.calls += 1
    return DONE


@kernel
def _finish(plan: Struct, header: Struct, output: int, height: int, width: int) -> int:
    if plan.is_finished_in_python:
        return DONE
    if header.height != height or header.width != width:
        return WRONG_SIZE
    if plan.table:
        size, is_planar = plan.table_entry_bytes, plan.is_planar
        look_up(
            header.address, height * width, header.channels, plan.table, size, is_planar, output
        )
    elif header.address != output:
        copy_bytes(output, header.address, height * width * header.channels)
    return DONE


@kernel
def _move_boxes(plan: Struct, address: int, length: int, key: int, output: int) -> int:
    if not has_size(address, length) or (length - SIZE_BYTES) % (4 * plan.channels):
        return UNDECODABLE
    copy_bytes(output, address, length)
    height, width = load_u32(address), load_u32(address + 4)
    for n in range(plan.step_count):
        step, rows, columns = step_at(plan.steps, n), whole(height), whole(width)
        if not fits(step, height, width):
            return TOO_SMALL
        if step.kind == kinds.PAD:
            top, left = padding_of(step, 0, height)[0], padding_of(step, 1, width)[0]
            height, width = padded_size(step, height, width)
            rows, columns = cropped(rows, -top, height), cropped(columns, -left, width)
        else:
            rows, columns = apply_step(step, rows, columns, derive_key(key, step.stream))
        for box in range(output + SIZE_BYTES, output + length, 4 * plan.channels):
            _move_sides(box, columns)
            _move_sides(box + 4, rows)
        height, width = rows.size, columns.size
    return DONE


@kernel
def _move_sides(near: int, axis: Axis) -> None:
    """The far side lies two floats on. Both are clipped to the image."""
    one = min(max((load_f32(near) - axis.start) / axis.step, axis.first), axis.end)
    other = min(max((load_f32(near + 8) - axis.start) / axis.step, axis.first), axis.end)
    store_f32(near, min(one, other))
    store_f32(near + 8, max(one, other))
