"""Custom fields and their decoders, for either library: `ffcv`, or `loaders.ffcv`.

Run as a module where the real FFCV is installed, this writes their file in fixtures/.
"""

import lzma
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.front_ends.programs import FIXTURES, module

SAMPLES = [
    (n - 2, [np.arange(n + 1.0) + 10 * part for part in range(2)], "abcde"[: n + 1], n + 0.5)
    for n in range(5)
]


def classes(library):
    fields, decoders = module(library, "fields"), module(library, "fields.basics")
    arguments = module(library, "fields.base").ARG_TYPE
    query = module(library, "pipeline.allocation_query").AllocationQuery
    compiler = module(library, "pipeline.compiler").Compiler
    memcpy = module(library, "libffcv").memcpy

    class ShortDecoder(decoders.BasicDecoder):
        dtype = np.dtype("<i2")

    class Short(fields.IntField):
        """A number in a cell of two bytes."""

        metadata_type = np.dtype("<i2")

        @staticmethod
        def from_binary(binary):
            return Short()

        def encode(self, destination, value, malloc):
            destination[0] = value

        def get_decoder_class(self):
            return ShortDecoder

    class PartsDecoder(module(library, "pipeline.operation").Operation):
        def declare_state_and_memory(self, state):
            shape, dtype = (self.field.parts, int(self.metadata["length"].max())), np.dtype("<f8")
            return replace(state, jit_mode=True, shape=shape, dtype=dtype), query(shape, dtype)

        def generate_code(self):
            read, copy = self.memory_read, compiler.compile(memcpy)

            def decode(indices, batch, cells, storage):
                batch[:] = -1
                for row in range(len(indices)):
                    pointers = read(cells[indices[row]]["table"], storage).view(np.uint64)
                    for part in range(len(pointers)):
                        copy(read(pointers[part], storage), batch[row, part])
                return batch

            return decode

    class Parts(fields.Field):
        """Arrays of any one length. The cell points at a blob of pointers to them."""

        metadata_type = np.dtype([("length", "<u2"), ("table", "<u8")], align=True)

        def __init__(self, parts):
            self.parts = parts

        def to_binary(self):
            binary = np.zeros(1, arguments)[0]
            binary[0][5] = self.parts
            return binary

        @staticmethod
        def from_binary(binary):
            return Parts(int(binary[5]))

        def encode(self, destination, value, malloc):
            destination["length"] = len(value[0])
            destination["table"], table = malloc(8 * self.parts)
            for part, array in enumerate(value):
                table.view("<u8")[part], buffer = malloc(array.nbytes)
                buffer[:] = array.view(np.uint8)

        def get_decoder_class(self):
            return PartsDecoder

    class Word(fields.NDArrayField):
        def __init__(self):
            super().__init__(np.dtype("uint8"), (6,))

        def encode(self, destination, value, malloc):
            super().encode(destination, np.frombuffer(value.ljust(6).encode(), np.uint8), malloc)

    return SimpleNamespace(
        types={"short": Short, "parts": Parts, "word": Word},
        fields={"short": Short(), "parts": Parts(2), "word": Word(), "weight": fields.FloatField()},
    )


def write(library, path, samples=SAMPLES):
    writer = module(library, "writer").DatasetWriter(str(path), classes(library).fields, 2**21, 1)
    writer.from_indexed_dataset(samples)
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        written = write("ffcv", Path(folder, "a.beton"))
        (FIXTURES / "custom_by_ffcv.beton.xz").write_bytes(lzma.compress(written.read_bytes()))
