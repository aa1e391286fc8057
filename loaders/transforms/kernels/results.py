"""Where a plan leaves its result, and the status with which it ends."""

from loaders.native import Struct, int_struct, kernel, reserve, struct_reader

DONE = 0
UNDECODABLE = 1
WRONG_SIZE = 2
TOO_LARGE = 3
TOO_SMALL = 4
FUNCTION_FAILED = 5
PAUSED = 16
"""A plan that waits at a joint function has this status, plus the number of that step."""

Output = tuple[int, int, int, int]
"""An address, the height and width that the result must have, and a GPU_JPEG's address or 0."""
OWN_SIZE = 1 << 40
"""As an output's height, it lets the result have any size. The address is then an OWN_OUTPUT's."""
OWN_OUTPUT = int_struct("scratch buffer address height width")
"""A result whose memory the worker reserves.

Whoever makes it sets `scratch` and `buffer`, which say where. The worker fills in the rest. Boxes
make one row of bytes.
"""
_own_output_at = struct_reader(OWN_OUTPUT)


@kernel
def can_hold(output: Output, height: int, width: int) -> bool:
    """Whether a result may have this size."""
    return output[1] == OWN_SIZE or (output[1] == height and output[2] == width)


@kernel
def room_in(output: Output, height: int, width: int, element_bytes: int) -> int:
    """The address for a result of this size, which the output must be able to hold."""
    if output[1] != OWN_SIZE:
        return output[0]
    own: Struct = _own_output_at(output[0], 0)
    own.address = reserve(own.scratch, own.buffer, height * width * element_bytes)
    own.height, own.width = height, width
    return int(own.address)
