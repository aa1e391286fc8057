"""The file against docs/format.md, and damaged files."""

import itertools
import json
import os
import random
import struct

import numpy as np
import pytest
import torch
import xxhash

from loaders import Dataset, Loader, LoaderError, fields
from loaders import transforms as T
from loaders.records.description import Description
from loaders.records.writer import RecordWriter
from tests.support import encoded, photo, write


def check(data):
    return struct.pack("<I", xxhash.xxh3_64_intdigest(data) % 2**32)


def metadata_of(data):
    offset, length = struct.unpack_from("<QQ", data, 24)
    return json.loads(data[offset : offset + length])


def with_metadata(data, metadata, version=1):
    text, offset = json.dumps(metadata).encode(), struct.unpack_from("<Q", data, 24)[0]
    header = data[:8] + struct.pack("<I", version) + check(text) + data[16:32]
    header += struct.pack("<Q", len(text)) + bytes(20)
    return header + check(header) + data[64:offset] + text


def test_a_reader_written_from_the_specification_finds_everything(tmp_path):
    count = 9000  # More than one chunk of the index.
    samples = [
        (np.full((2, 5, 3), n % 256, np.uint8), n, np.arange(n % 3, dtype=np.int16), f"é{n}")
        for n in range(count)
    ]
    data = write(samples, tmp_path / "a", write_mode="raw").read_bytes()
    assert data[:12] == bytes.fromhex("89 4c 57 52 45 43 0d 0a 01 00 00 00")
    assert data[48:64] == bytes(12) + check(data[:60])
    assert struct.unpack_from("<Q", data, 16) == (count,)
    text = data[struct.unpack_from("<Q", data, 24)[0] :]
    assert data[12:16] == check(text)
    assert struct.unpack_from("<Q", data, 40) == (xxhash.xxh3_64_intdigest(text),)
    metadata = metadata_of(data)
    assert metadata["fields"] == [
        {"name": "image", "kind": "image", "channels": 3, "upright": True},
        {"name": "label", "kind": "int"},
        {"name": "field_2", "kind": "array", "dtype": "int16", "shape": [None]},
        {"name": "field_3", "kind": "text"},
    ]
    assert metadata["write_settings"] == {"write_mode": "raw"}
    assert metadata["image_sizes"] == {"image": [2, 5]}

    def column(name, dtype):
        place, content = metadata["columns"][name], b""
        offset, size = place["offset"], place["length"] * np.dtype(dtype).itemsize
        while len(content) < size:
            block = data[offset : offset + min(65536, size - len(content))]
            assert data[offset + len(block) :][:4] == check(block)
            offset, content = offset + len(block) + 4, content + block
        return np.frombuffer(content, dtype)

    offsets, checksums = column("offsets", "<i8"), column("checksums", "<u4")
    blobs = [data[start:end] for start, end in itertools.pairwise(offsets)]
    assert b"".join(map(check, blobs)) == checksums.tobytes()
    assert (
        column("field/label", "<i8").tolist()
        == column("positions", "<i8").tolist()
        == [*range(count)]
    )
    assert column("names", "u1").tobytes()[slice(*column("name_offsets", "<i8")[-2:])] == b"8999"
    assert blobs[-3:] == [
        b"\x89RAW" + struct.pack("<III", 2, 5, 3) + bytes([8999 % 256] * 30),
        struct.pack("<Qhh", 2, 0, 1),
        "é8999".encode(),
    ]
    np.testing.assert_equal(Dataset(tmp_path / "a")[-1], samples[-1])


def test_opening_reads_the_same_however_many_samples_there_are(tmp_path, monkeypatch):
    path = write(range(100_000), tmp_path / "a", num_workers=0)
    lengths, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *call: lengths.append(call[1]) or pread(*call))
    data = Dataset(path)
    assert sum(lengths) < 1200
    assert data[77_777] == (77_777,)
    assert sum(lengths) < 70_000


def test_names_that_are_not_unicode_or_look_like_html_survive(tmp_path):
    folder = tmp_path / "images" / "<b>&"
    folder.mkdir(parents=True)
    (folder / os.fsdecode(b"\xff<script>.jpg")).write_bytes(encoded(photo(4, 4)))
    data = Dataset(write(folder.parent, tmp_path / "a"), fields=["source_name"])
    assert (data.classes, data[0]) == (["<b>&"], (os.fsdecode(b"<b>&/\xff<script>.jpg"),))
    assert "&lt;script&gt;" in data._repr_html_()
    assert "<script>" not in data._repr_html_()


def test_a_dataset_works_in_a_torch_dataloader(records):
    data = Dataset(records, fields=["label"])
    batches = torch.utils.data.DataLoader(data, 80, num_workers=1)
    assert torch.cat([labels for (labels,) in batches]).tolist() == [n // 20 for n in range(160)]
    with pytest.raises(IndexError, match="160 samples"):
        data[160]


def test_a_dataset_of_a_dataset_keeps_its_fields(records):
    assert Dataset(Dataset(records, fields=["label"]), upright=False)[159] == (7,)


@pytest.fixture
def small(tmp_path):
    samples = [(photo(6, 6 + n), n, "text") for n in range(2)]
    return write(samples, tmp_path / "small", write_mode="raw").read_bytes()


def everything(path):
    names = [*Dataset(path).fields, "source_name", "source_position"]
    list(Loader(path, 2, transforms=[T.CenterCrop(4)], fields=names, num_workers=0))


def test_a_file_that_is_written_again_keeps_its_permissions(tmp_path):
    write([1], tmp_path / "a").chmod(0o600)
    assert write([2], tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_a_path_of_the_wrong_kind_is_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(LoaderError, match="pipe is not a record file"):
        Dataset(tmp_path / "pipe")
    with pytest.raises(LoaderError, match="Not a directory"):
        write([1], tmp_path / "pipe/a")


def test_every_changed_byte_and_every_cut_is_noticed(tmp_path, small):
    for n in range(len(small)):
        for damaged in (small[:n] + bytes([small[n] ^ 0x10]) + small[n + 1 :], small[:n]):
            (tmp_path / "a").unlink(missing_ok=True)
            (tmp_path / "a").write_bytes(damaged)
            with pytest.raises(LoaderError, match=r"damaged|not a record file"):
                everything(tmp_path / "a")


def test_files_from_a_later_release_say_so_or_open(tmp_path, small):
    metadata, path = metadata_of(small), tmp_path / "a"
    path.write_bytes(with_metadata(small, metadata | {"something_new": 1}))
    everything(path)
    path.write_bytes(with_metadata(small, metadata, version=2))
    with pytest.raises(LoaderError, match="version 2, which needs a newer"):
        Dataset(path)
    metadata["fields"][0]["kind"] = "hologram"
    path.write_bytes(with_metadata(small, metadata))
    with pytest.raises(LoaderError, match="'hologram', which needs a newer"):
        Dataset(path)


@pytest.mark.parametrize("value", [None, -1, 2**62, 1.5, "x", [], {}])
def test_false_metadata_with_a_true_checksum_is_refused(tmp_path, small, value):
    for column in metadata_of(small)["columns"]:
        for key in ("offset", "length"):
            metadata = metadata_of(small)
            metadata["columns"][column][key] = value
            (tmp_path / "a").write_bytes(with_metadata(small, metadata))
            with pytest.raises(LoaderError, match="damaged"):
                everything(tmp_path / "a")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_garbled_images_with_true_checksums_give_pixels_or_an_error(tmp_path, decoder):
    """Set LOADERS_TEST_FUZZ_CASES for a longer run."""
    exif = photo(1, 1).getexif()
    exif[0x0112] = 6
    seeds = [
        encoded(photo(40, 64), restart_marker_blocks=2, optimize=True, exif=exif),
        encoded(photo(33, 47), restart_marker_blocks=1, optimize=True, subsampling="4:4:4"),
        encoded(photo(40, 40, "L"), restart_marker_rows=1, optimize=True),
        encoded(photo(20, 20), progressive=True),
        b"\x89RAW" + struct.pack("<III", 3, 3, 3) + bytes(27),
    ]
    rng, outcomes = random.Random(0), set()
    for _ in range(int(os.environ.get("LOADERS_TEST_FUZZ_CASES", 1000))):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(min(len(data), rng.choice([400, 10_000])))
            data[place : place + rng.choice([1, 1, 1, 0, 9])] = [
                rng.choice([0, 255, rng.randrange(256)])
            ]
        (tmp_path / "a").unlink(missing_ok=True)
        with (tmp_path / "a").open("wb") as file:
            writer = RecordWriter(file, {"image": fields.Image()}, tmp_path)
            writer.add({"image": bytes(data)}, "garbled", 0)
            writer.finish(Description({"image": fields.Image()}, None, {}, {}))
            writer.close()
        steps = [T.RandomResizedCrop(16)]
        try:
            ((images,),) = Loader(
                tmp_path / "a", transforms=steps, seed=rng.randrange(99), num_workers=0
            )
            outcomes.add(images.shape)
        except LoaderError as error:
            outcomes.add(str(error).split(" of ")[0])
    assert outcomes == {(1, 3, 16, 16), "Sample 0 (garbled)"}
