"""Running a plan on one stored value."""

from loaders.imaging import buffers
from loaders.imaging.annotations import SIZE_BYTES, has_size, unpack_mask
from loaders.imaging.axis import BILINEAR, NEAREST, Axis, cropped, is_padded, is_scaled, whole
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
    kernel,
    load_f32,
    load_u32,
    reserve,
    store_f32,
    struct,
    struct_reader,
)
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.geometry import (
    COLUMNS,
    ROWS,
    apply_step,
    fits,
    needs_new_pass,
    padded_size,
    padding_of,
    size_after,
)
from loaders.transforms.kernels.layout import STEP, step_at
from loaders.transforms.kernels.rng import derive_key

PLAN = struct(
    kind="i8",  # IMAGE, MASK or BOXES.
    steps="i8",  # The address of STEP rows.
    step_count="i8",
    channels="i8",  # The input's. A mask has the bytes of a value here, and boxes their columns.
    is_upright="i8",
    table="i8",  # If not 0, the address of a table from each channel's bytes to outputs.
    table_entry_bytes="i8",
    is_planar="i8",
    is_finished_in_python="i8",
)
IMAGE = 0
MASK = 1
BOXES = 2

# The status that run_plan returns.
DONE = 0
UNDECODABLE = 1
WRONG_SIZE = 2
TOO_LARGE = 3
TOO_SMALL = 4
FUNCTION_FAILED = 5

_STEP_BYTES = STEP.itemsize
_FLOAT_BYTES = 4
_gpu_jpeg_at = struct_reader(GPU_JPEG)


@kernel
def run_plan(
    plan: Struct,
    stored: tuple[int, int],
    key: int,
    output: tuple[int, int, int, int],
    header: Struct,
    decoder: Struct,
) -> int:
    """Takes `stored` (address, length) to `output` (address, height, width, gpu_jpeg).

    It returns a status. If `gpu_jpeg` is the address of a GPU_JPEG row, a GPU may be left to do the
    work. Crops, flips and one resize make a single pass over the pixels. Each other step adds one.
    """
    address, length = stored
    output_address, height, width, gpu_jpeg = output
    channels = plan.channels
    use_pillow = False
    if plan.kind == IMAGE:
        read_header(address, length, header)
        use_pillow = needs_pillow(header, channels)
    elif plan.kind == MASK:
        if not unpack_mask(address, length, channels, header, decoder.scratch):
            return UNDECODABLE
    elif plan.kind == BOXES:
        return _move_boxes(plan, address, length, key, output_address)
    else:
        raise NotImplementedError("run_plan does not know this kind of plan")

    first = 0
    while True:  # Once for each pass of fused steps, and again if Pillow has to take over.
        if use_pillow and not decode_with_pillow(address, length, channels, decoder):
            return UNDECODABLE
        if not plan.is_upright:
            header.orientation = 1
        status, end, rows, columns, filter, fill = _fuse_steps(plan, first, key, header)
        if status != DONE:
            return status
        is_last = end == plan.step_count
        if is_last and (rows.size != height or columns.size != width):
            return WRONG_SIZE
        if rows.size * columns.size > MAX_PIXELS:
            return TOO_LARGE
        suits_gpu = gpu_jpeg != 0 and is_last and filter == BILINEAR
        scratch = decoder.scratch
        if suits_gpu and leave_for_gpu(header, rows, columns, _gpu_jpeg_at(gpu_jpeg, 0), scratch):
            return DONE

        stride = columns.size * channels
        target = output_address
        if plan.table or not is_last:
            target = reserve(scratch, _free_buffer(header, decoder), rows.size * stride)
        pixels = Pixels(target, stride, channels)
        # Pillow has the last word on a JPEG that drew an error or a warning.
        use_pillow = not render(header, rows, columns, filter, fill, pixels, decoder)
        if use_pillow:
            continue
        describe_raw(header, target, rows.size, columns.size, channels)
        while end < plan.step_count and step_at(plan.steps, end).flag_bits & layout.OWN_PASS:
            step_address = plan.steps + end * _STEP_BYTES
            status = _call_step(step_address, key, output_address, header, decoder)
            if status != DONE:
                return status
            end += 1
        if end == plan.step_count:
            return _write_output(plan, header, output_address, height, width)
        header.orientation = 1
        channels = header.channels
        first = end


@kernel
def _fuse_steps(
    plan: Struct, first: int, key: int, header: Struct
) -> tuple[int, int, Axis, Axis, int, int]:
    """Combines as many steps as one pass can do, from `first` on.

    It returns a status, the number of the next step, and the pass's rows, columns, filter and fill.
    """
    rows = whole(header.height)
    columns = whole(header.width)
    if is_sideways(header):
        rows, columns = columns, rows
    filter = NEAREST if plan.kind == MASK else BILINEAR
    fill = 0
    end = first
    while end < plan.step_count:
        step = step_at(plan.steps, end)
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
        rows, columns = apply_step(step, rows, columns, derive_key(key, step.stream))
        end += 1
    return DONE, end, rows, columns, filter, fill


@kernel
def _free_buffer(header: Struct, decoder: Struct) -> int:
    """The buffer that does not hold the image, of the two that passes take turns with."""
    is_even = header.address == reserve(decoder.scratch, buffers.EVEN_PASS, 0)
    return buffers.ODD_PASS if is_even else buffers.EVEN_PASS


@kernel
def _call_step(address: int, key: int, output: int, header: Struct, decoder: Struct) -> int:
    """Runs a step that has its own pass on the raw image that the header describes."""
    step = step_at(address, 0)
    if step.kind == layout.FUNCTION:
        arguments = (decoder.header, key, decoder.draw, output, 0)
        return DONE if in_python(decoder, step.callback, arguments) else FUNCTION_FAILED
    start_ns = clock_ns(WALL_CLOCK)
    height, width = size_after(step, header.height, header.width)
    buffer = _free_buffer(header, decoder)
    arguments = (decoder.header, derive_key(key, step.stream), address, decoder.scratch, buffer)
    if height * width > MAX_PIXELS or not call_back(step.callback, arguments):
        return TOO_LARGE
    step.spent_ns += clock_ns(WALL_CLOCK) - start_ns  # A race may lose a call. A mean can bear it.
    step.calls += 1
    return DONE


@kernel
def _write_output(plan: Struct, header: Struct, output: int, height: int, width: int) -> int:
    """Puts the image into the batch, through the plan's table if it has one."""
    if plan.is_finished_in_python:
        return DONE
    if header.height != height or header.width != width:
        return WRONG_SIZE
    source = header.address
    pixels = height * width
    if plan.table:
        entry_bytes = plan.table_entry_bytes
        look_up(source, pixels, header.channels, plan.table, entry_bytes, plan.is_planar, output)
    elif source != output:
        copy_bytes(output, source, pixels * header.channels)
    return DONE


@kernel
def _move_boxes(plan: Struct, address: int, length: int, key: int, output: int) -> int:
    """Copies stored boxes to `output`, and moves them there as the steps move their image."""
    box_bytes = _FLOAT_BYTES * plan.channels
    if not has_size(address, length) or (length - SIZE_BYTES) % box_bytes:
        return UNDECODABLE
    copy_bytes(output, address, length)
    height, width = load_u32(address), load_u32(address + 4)
    for n in range(plan.step_count):
        step = step_at(plan.steps, n)
        if not fits(step, height, width):
            return TOO_SMALL
        if step.kind == layout.PAD:
            top, _ = padding_of(step, ROWS, height)
            left, _ = padding_of(step, COLUMNS, width)
            padded_height, padded_width = padded_size(step, height, width)
            rows = cropped(whole(height), -top, padded_height)
            columns = cropped(whole(width), -left, padded_width)
        else:
            step_key = derive_key(key, step.stream)
            rows, columns = apply_step(step, whole(height), whole(width), step_key)
        for box in range(output + SIZE_BYTES, output + length, box_bytes):
            _move_sides(box, columns)
            _move_sides(box + _FLOAT_BYTES, rows)
        height, width = rows.size, columns.size
    return DONE


@kernel
def _move_sides(near: int, axis: Axis) -> None:
    """Moves a box's two sides along one axis, and clips them to the image."""
    far = near + 2 * _FLOAT_BYTES
    one = min(max((load_f32(near) - axis.start) / axis.step, axis.first), axis.end)
    other = min(max((load_f32(far) - axis.start) / axis.step, axis.first), axis.end)
    store_f32(near, min(one, other))
    store_f32(far, max(one, other))
