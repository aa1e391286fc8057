"""Data with some bad samples, and its sound twin."""

import shutil

import loaders
from tests.support import VAL

HARMS = [
    lambda path: path.write_bytes(b""),
    lambda path: path.write_bytes(b"<html>"),
    lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
]


def damaged_folder(folder, bad):
    """A copy of the 40 validation images, in which those with these indices are spoilt."""
    shutil.copytree(VAL, folder)
    names = loaders.Dataset(VAL, fields=["source_name"])
    for number, index in enumerate(bad):
        HARMS[number % len(HARMS)](folder / names[index][0])
    return folder


def damage_records(path, **indices_by_field):
    """Flips a bit in these values of a record file."""
    reader = loaders.Dataset(path)._source
    data = bytearray(path.read_bytes())
    for field, indices in indices_by_field.items():
        for index in indices:
            value = reader.read(field, index)
            assert data.count(value) == 1
            data[data.index(value) + len(value) // 2] ^= 1
    damaged = path.with_name("damaged")
    damaged.write_bytes(data)
    return damaged
