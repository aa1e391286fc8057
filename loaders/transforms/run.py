"""Running a plan on one stored image."""

from loaders.imaging import buffers
from loaders.imaging.axis import whole
from loaders.imaging.buffers import Pixels
from loaders.imaging.decoder import decode_with_pillow, in_python, needs_pillow
from loaders.imaging.formats import MAX_PIXELS
from loaders.imaging.header import describe_raw, read_header
from loaders.imaging.render import is_sideways, look_up, render
from loaders.imaging.staging import STAGED, stage
from loaders.native import Struct, kernel, reserve, struct_reader
from loaders.transforms.draws import derive
from loaders.transforms.geometry import FUNCTION, STEP, apply_step, needs_new_pass

DONE, UNDECODABLE, WRONG_SIZE, TOO_LARGE, FUNCTION_FAILED = range(5)

_step_at, _staged_at = struct_reader(STEP), struct_reader(STAGED)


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
    Crops, flips and one resize make a single pass over the pixels. Each further resize, and each
    Python function, adds one.
    """
    address, length = stored
    output_address, height, width, staged = output
    channels, first, passes = plan.channels, 0, 0
    read_header(address, length, header)
    use_pillow = needs_pillow(header, channels)
    while True:
        if use_pillow and not decode_with_pillow(address, length, channels, decoder):
            return UNDECODABLE
        if not plan.is_upright:
            header.orientation = 1
        rows, columns = whole(header.height), whole(header.width)
        if is_sideways(header):
            rows, columns = columns, rows
        end = first
        while end < plan.step_count and not needs_new_pass(
            _step_at(plan.steps, end), rows, columns
        ):
            rows, columns = apply_step(_step_at(plan.steps, end), rows, columns, derive(key, end))
            end += 1
        is_last = end == plan.step_count
        if is_last and (rows.size != height or columns.size != width):
            return WRONG_SIZE
        if rows.size * columns.size > MAX_PIXELS:
            return TOO_LARGE
        if (
            staged
            and is_last
            and stage(header, rows, columns, _staged_at(staged, 0), decoder.scratch)
        ):
            return DONE

        target, stride = output_address, columns.size * channels
        if plan.table or not is_last:
            target = reserve(decoder.scratch, buffers.EVEN_PASS + passes % 2, rows.size * stride)
        # Pillow has the last word on a JPEG that drew an error or a warning.
        use_pillow = not render(header, rows, columns, Pixels(target, stride, channels), decoder)
        if use_pillow:
            continue
        if is_last:
            break
        describe_raw(header, target, rows.size, columns.size, channels)
        header.orientation, first, passes = 1, end, passes + 1
        step = _step_at(plan.steps, end)
        if step.kind == FUNCTION:
            arguments = (decoder.header, derive(key, end), decoder.draw, 0, 0)
            if not in_python(decoder, step.callback, arguments):
                return FUNCTION_FAILED
            first += 1

    if plan.table:
        size, is_planar = plan.table_entry_bytes, plan.is_planar
        look_up(target, height * width, channels, plan.table, size, is_planar, output_address)
    return DONE
