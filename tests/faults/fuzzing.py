"""Damages each kind of file that we parse, and uses it: `python -m tests.faults.fuzzing CASES`.

A case must give data or a LoaderError, soon and in little memory. If the file's checksums were
left as they were, the data must be right. A target named "sealed" mends them after the damage.
"""

import collections
import faulthandler
import json
import lzma
import random
import re
import resource
import struct
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from PIL import Image

import loaders
from loaders import fields
from loaders import transforms as T
from loaders.records import manifest
from loaders.sources.formats.tfrecord import _masked_crc
from loaders.storage.checksum import checksum
from tests.support import ROOT, encoded, photo, write

MOST_SECONDS, MOST_BYTES = 20, 600e6
CROPS = [
    [T.RandomResizedCrop(8), T.RandomHorizontalFlip()],
    [T.RandomResizedCrop(40, (0.01, 0.3))],
    [T.CenterCrop(20)],
    [T.Resize((9, 33), interpolation="bicubic")],
]
_NUMBERS = [0, 1, 2, 3, 4, 127, 128, 255, 256, 20_000, 65_535, 2**31 - 1, 2**32 - 1, 2**63 - 1, -1]
_WORDS = ["null", "true", '""', "[]", "{}", "1.5", "1e999", "nan", "[[1]]", '"image"', *_NUMBERS]


class Target(NamedTuple):
    path: Path
    use: Callable[[int], object]
    is_checked: bool = False
    seal: Callable[[bytearray], None] | None = None
    """It needs the length to stay."""


def damaged(data, rng, keeps_length):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        reach = min(rng.choice([64, 700, len(data), len(data)]), len(data)) or 1
        at = rng.choice([rng.randrange(reach), max(len(data) - 1 - rng.randrange(reach), 0)])
        size, kind = rng.choice([1, 2, 4, 8]), rng.randrange(5 if keeps_length else 8)
        old = data[at : at + (rng.randrange(1, 64) if kind in (1, 5) else size)]
        if kind == 0:
            new = bytes(byte ^ 1 << rng.randrange(8) for byte in old[:1]) + old[1:]
        elif kind == 1:
            new = bytes(len(old))
        elif kind == 2:
            new = (rng.choice(_NUMBERS) % 256**size).to_bytes(size, rng.choice(["little", "big"]))
        elif kind == 3:
            new = bytes([255, rng.choice([0, 255, *range(0xC0, 0xE2)])]) + old[2:]
        elif kind in (4, 6) and (token := re.search(rb'\d+|"\w+"', data[at:])):
            at, old, new = at + token.start(), token[0], str(rng.choice(_WORDS)).encode()
            new = new.ljust(len(old))
        elif kind == 7:
            old, new = data[at:], b""
        else:
            new = rng.choice([b"", old * 2])
        data[at : at + len(old)] = new[: len(old)].ljust(len(old)) if keeps_length else new
    return data


def batches(data, **options):
    def use(number):
        opened = loaders.Dataset(data)
        steps = {n: CROPS[number % 4] for n, f in opened.fields.items() if f.kind == "image"}
        names = [*opened.fields, "source_name", "source_position"]
        # The room for indexes is untouched until it is used, but counts towards RLIMIT_AS.
        small = {"num_workers": 0, "entry_index_bytes": 100_000}
        loader = loaders.Loader(opened, 4, transforms=steps, fields=names, **small, **options)
        return repr([[plain(value) for value in batch] for batch in loader])

    return use


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    return checksum(np.ascontiguousarray(value)) if hasattr(value, "shape") else value


def record_sealer(data):
    """Mends the checksums of blobs, columns, metadata and header, where they first lay."""
    start, length = struct.unpack_from("<QQ", data, 24)
    columns = json.loads(data[start:])["columns"]
    edges = [column["offset"] for column in columns.values()] + [start]
    offsets = np.frombuffer(data, "<i8", columns["offsets"]["length"], edges[0]).tolist()

    def seal(data):
        for n in range(len(offsets) - 1):
            struct.pack_into(
                "<I", data, edges[1] + 4 * n, checksum(data[offsets[n] : offsets[n + 1]])
            )
        for n in range(len(columns)):
            struct.pack_into(
                "<I", data, edges[n + 1] - 4, checksum(data[edges[n] : edges[n + 1] - 4])
            )
        struct.pack_into("<I", data, 12, checksum(data[start : start + length]))
        struct.pack_into("<I", data, 60, checksum(data[:60]))

    return seal


def seal_tfrecord(data):
    data[8:12] = struct.pack("<I", _masked_crc(bytes(data[:8])))
    data[-4:] = struct.pack("<I", _masked_crc(bytes(data[12:-4])))


def targets(folder):
    def put(name, data):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
        return folder / name

    types = {"image": fields.Image(), "label": fields.Int(), "mask": fields.Mask()}
    types |= {"boxes": fields.Boxes(), "array": fields.Array("int16", (None, 2))}
    types |= {"json": fields.Json(), "text": fields.Text()}
    values = (np.eye(9, 11, dtype="u1"), [[1, 1, 5, 5]], [[1, 2]], {"a": [1]}, "text")
    samples = [(photo(9, 11), n, *values) for n in range(3)]
    options = {"fields": types, "write_mode": "proportion"}
    records = write(samples, folder / "a.records", **options)
    shards = write(samples, folder / "shards", shard_samples=2, **options)
    shard, in_runs = min(shards.iterdir()), batches(shards, order="quasi_random")
    beton = lzma.decompress((ROOT / "tests/front_ends/fixtures/by_ffcv.beton.xz").read_bytes())
    sources = ROOT / "tests/sources/fixtures"
    tfrecord = (sources / "classic/train-00000-of-00002").read_bytes()
    tfrecord = put("a.tfrecord", tfrecord[: 16 + int.from_bytes(tfrecord[:8], "little")])
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jpg", encoded(photo(9, 11)))
    table = put("table/a.csv", b'id,label\n"a",1\na.jpg,2\n')
    put("table/a.jpg", encoded(photo(9, 11)))
    config = put("loader.toml", (ROOT / "tests/version_1/loader.toml").read_bytes())
    jpegs = [encoded(photo(150, 200), quality=95)] * 2
    originals = write(jpegs, folder / "b.records", write_mode="original")
    assert b"entry_offsets" in originals.read_bytes()
    found = {
        "originals": Target(originals, batches(originals), True),
        "originals, sealed": Target(
            originals, batches(originals), seal=record_sealer(originals.read_bytes())
        ),
        "records": Target(records, batches(records), True),
        "records, sealed": Target(
            records, batches(records), seal=record_sealer(records.read_bytes())
        ),
        "shard": Target(shard, in_runs, True),
        "manifest": Target(shards / manifest.NAME, in_runs, True),
        "beton": Target(put("a.beton", beton), batches(folder / "a.beton")),
        "tfrecord": Target(tfrecord, batches(tfrecord), True),
        "tfrecord, sealed": Target(tfrecord, batches(tfrecord), seal=seal_tfrecord),
        "tar": Target(
            put("a.tar", (sources / "shards/part-001.tar").read_bytes()), batches(folder / "a.tar")
        ),
        "zip": Target(folder / "a.zip", batches(folder / "a.zip")),
        "table": Target(table, batches(table)),
        "config": Target(
            config, lambda _: loaders.Loader.from_config(config, records, fields=["image"])
        ),
    }
    exif = Image.Exif()
    exif[0x0112] = 6
    for name, mode, more in [
        ("markers", "RGB", {"restart_marker_blocks": 2}),
        ("rows, turned", "RGB", {"restart_marker_rows": 1, "subsampling": 1, "exif": exif}),
        ("grey", "L", {"restart_marker_blocks": 3}),
        ("plain", "RGB", {"optimize": True}),
        ("progressive", "RGB", {"progressive": True}),
    ]:
        file = put(f"{name}/a.jpg", encoded(photo(75, 90, mode), quality=30, **more))
        found[f"JPEG, {name}"] = Target(file, batches(file.parent, indices=[0] * 4))
    return found


def fuzz(folder, cases, first=0):
    """Gives the failures. A crash or a hang ends the process, and its case is left in a file."""
    found, outcomes, failures = targets(folder), collections.Counter(), {}
    right = {name: [target.use(n) for n in range(4)] for name, target in found.items()}
    limit = int(psutil.Process().memory_info().vms + MOST_BYTES)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    for number in range(first, first + cases):
        rng = random.Random(number)
        name, target = rng.choice(list(found.items()))
        original = target.path.read_bytes()
        data = (
            _damaged_beton(original, rng)
            if name == "beton"
            else damaged(original, rng, bool(target.seal))
        )
        if target.seal:
            target.seal(data)
        target.path.write_bytes(data)
        (folder / "case").write_text(f"{number} {name}")
        faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
        try:
            result = target.use(number)
            assert not target.is_checked or result == right[name][number % 4], "wrong data"
            outcomes["data"] += 1
        except loaders.LoaderError:
            outcomes["LoaderError"] += 1
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            failures.setdefault(
                (name, place.filename, place.lineno), f"Case {number}: {error!r:.200}"
            )
        target.path.write_bytes(original)
    faulthandler.cancel_dump_traceback_later()
    print(dict(outcomes))
    return failures


def _damaged_beton(data, rng):
    """Most of it is padding, so the damage goes to its start, its page or its end."""
    start = rng.choice([0, 0, 1 << 21, len(data) - 600])
    end = start + (600 if start > 1 << 21 else 12_000)
    return data[:start] + damaged(data[start:end], rng, rng.random() < 0.9) + data[end:]


if __name__ == "__main__":
    faulthandler.enable()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        failed = fuzz(Path(scratch), *map(int, sys.argv[1:]))
    for where, what in failed.items():
        print(*where, what)
    sys.exit(bool(failed))
