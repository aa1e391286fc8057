"""TFRecord files of tf.train.Example, read without TensorFlow.

The protocol buffer parser below is hand-written because the Loader needs each image's byte offset
in its file, to read it later without parsing. The protobuf library gives values, never offsets.
"""

import re
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.sources import shards
from loaders.sources.catalogue import Catalogue
from loaders.sources.options import COLUMN_OPTIONS, SourceOptions
from loaders.sources.paths import FileStart
from loaders.sources.registry import FileFormat, register
from loaders.sources.shards import DamageError, Scan, ScannedSample
from loaders.storage.checksum import checksum
from loaders.storage.locations import is_file, location, read_whole

_HEADER = struct.Struct("<QI")
"""A record's length, and the checksum of that length. The record and its checksum follow."""
_LENGTH_BYTES = 8
_CHECKSUM = struct.Struct("<I")
_CRC_MASK = 0xA282EAD8
_MAX_RECORD_BYTES = 2**31  # Protocol buffers allow no more.
_CHUNK_BYTES = 1 << 24

_IMAGE_KEYS = ("image/encoded", "image")
_LABEL_KEYS = ("image/class/label", "label")
_NAME_KEYS = ("image/filename", "file_name")

# Wire types of protocol buffers, which are the low three bits of a field's tag.
_VARINT = 0
_FIXED_64 = 1
_DELIMITED = 2
_FIXED_32 = 5
_FIXED_BYTES = {_FIXED_64: 8, _FIXED_32: 4}
_MAX_VARINT_BYTES = 10

# Field numbers in TensorFlow's example.proto and feature.proto.
_EXAMPLE_FEATURES = 1
_FEATURES_ENTRY = 1
_ENTRY_KEY = 1
_ENTRY_FEATURE = 2
_BYTES_LIST = 1
_FLOAT_LIST = 2
_INT64_LIST = 3
_LIST_VALUE = 1
_NOT_AN_EXAMPLE = "it is not a tf.train.Example"


@register
class TFRecordFiles(FileFormat):
    """One or more TFRecord files, which may be compressed. Each is read through to index it."""

    description = "a TFRecord file"
    precedence = 40  # After the formats that are recognised without decompressing anything.
    option_names = ("split", *COLUMN_OPTIONS)
    shard_suffixes = (".tfrecord", ".tfrecords", ".tfrec")
    takes_many_files = True

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        if _is_record_header(file.start) or _is_record_header(file.decompressed_start()):
            return True
        return bool(re.search(r"\.tfrec|-\d+-of-\d+$", file.path))

    def open(self, split: str | None) -> Catalogue:
        scans = shards.scan_all(self.data.paths, scan_tfrecord, self.options)
        return shards.open_samples(
            self.data, scans, self.options, _LABEL_KEYS, self._tfds_classes()
        )

    def _tfds_classes(self) -> list[str] | None:
        """Reads the class names that TensorFlow Datasets keeps in a file beside the shards."""
        key = (self.options.label_key() or "label").replace("/", "-")
        names_file = location(self.data.paths[0]).with_name(f"{key}.labels.txt")
        if not is_file(names_file):
            return None
        return read_whole(names_file).decode(errors="replace").splitlines()


def _masked_crc(data: bytes) -> int:
    """Computes TFRecord's checksum: a CRC-32C, rotated by 15 bits, plus a constant."""
    import google_crc32c

    crc = int(google_crc32c.value(data))
    rotated = (crc >> 15) | (crc << 17)
    return (rotated + _CRC_MASK) % 2**32


def _is_record_header(start: bytes) -> bool:
    if len(start) < _HEADER.size:
        return False
    _, length_checksum = _HEADER.unpack_from(start)
    return bool(length_checksum == _masked_crc(start[:_LENGTH_BYTES]))


def scan_tfrecord(stream: IO[bytes], options: SourceOptions, scan: Scan) -> None:
    """Fills in `scan` with one file's samples, and verifies every record's checksum.

    Each image gets a checksum of its own, since later reads take the image without its record.
    """
    file_name = Path(getattr(stream, "name", "")).name
    offset = 0
    while header := stream.read(_HEADER.size):
        length = int.from_bytes(header[:_LENGTH_BYTES], "little")
        if not _is_record_header(header) or length > _MAX_RECORD_BYTES:
            raise DamageError("a record's length fails its checksum")
        record = _read_up_to(stream, length)
        stored_checksum = stream.read(_CHECKSUM.size)
        if len(stored_checksum) < _CHECKSUM.size:
            raise DamageError("it ends inside a record")
        offset += _HEADER.size
        name = f"{file_name}:{len(scan.rows)}"
        try:
            if stored_checksum != _CHECKSUM.pack(_masked_crc(record)):
                raise ValueError("it fails its checksum")
            sample = _describe_sample(record, offset, name, options=options, scan=scan)
        except (ValueError, IndexError, struct.error) as error:
            sample = ScannedSample(name, problem=f"its record is damaged: {error}")
        scan.rows.append(sample)
        offset += length + _CHECKSUM.size


def _read_up_to(stream: IO[bytes], length: int) -> bytes:
    """Reads in pieces, so that a false length takes no more memory than the file can fill."""
    pieces = []
    while length and (piece := stream.read(min(length, _CHUNK_BYTES))):
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)


def _describe_sample(
    record: bytes, offset: int, name: str, *, options: SourceOptions, scan: Scan
) -> ScannedSample:
    """Describes the record at `offset`. `name` is used if the record has none of its own."""
    features = dict(_features(record))
    for key in features:
        scan.keys[key] = scan.keys.get(key, 0) + 1

    def value(key: str | None) -> Any:
        return _feature_value(record, features[key]) if key in features else None

    own_name = value(_pick_key(features, options.name, _NAME_KEYS))
    if own_name not in (None, ""):
        name = str(own_name)
    image_key = _pick_key(features, options.image, _IMAGE_KEYS)
    images = _feature_items(record, features[image_key]) if image_key else []
    if len(images) != 1 or not isinstance(images[0], slice):
        problem = "it has no image under a known key. Name one as the option image"
        return ScannedSample(name, problem=problem)
    image = record[images[0]]
    if not scan.rows or scan.rows[-1].problem:  # So that a wrong key is found on opening.
        try:
            formats.open_image(image)
        except LoaderError as error:
            return ScannedSample(name, problem=f"its {image_key!r} is no image file: {error}")
    label = None
    if options.label is not False:
        label = value(_pick_key(features, options.label_key(), _LABEL_KEYS))
    return ScannedSample(
        name=name,
        offset=offset + images[0].start,
        length=len(image),
        checksum=checksum(image),
        label=label,
        extra=tuple(map(value, options.extra or ())),
    )


def _pick_key(present: Collection[str], given: str | None, usual: Collection[str]) -> str | None:
    """Returns the key that the user gave, or else the first usual one, if the record has it."""
    candidates = [given] if given else usual
    return next((key for key in candidates if key in present), None)


def _features(record: bytes) -> Iterator[tuple[str, slice]]:
    """Yields each feature's key, and where its Feature message lies in the record."""
    nothing = slice(0, 0)
    for features in _field_spans(record, slice(0, len(record)), _EXAMPLE_FEATURES):
        for entry in _field_spans(record, features, _FEATURES_ENTRY):
            key = next(_field_spans(record, entry, _ENTRY_KEY), nothing)
            feature = next(_field_spans(record, entry, _ENTRY_FEATURE), nothing)
            yield record[key].decode(errors="replace"), feature


def _feature_value(record: bytes, feature: slice) -> Any:
    """Returns a feature's only item, a list of several, or None. Byte strings become text."""
    items = [
        record[item].decode(errors="replace") if isinstance(item, slice) else item
        for item in _feature_items(record, feature)
    ]
    if len(items) == 1:
        return items[0]
    return items or None


def _feature_items(record: bytes, feature: slice) -> list[Any]:
    """Lists a feature's numbers, or the slices of its byte strings.

    Numbers may be packed into one value, or come one by one.
    """
    items: list[Any] = list(_list_values(record, feature, _BYTES_LIST))
    for span in _list_values(record, feature, _FLOAT_LIST):
        items += [number for (number,) in struct.iter_unpack("<f", record[span])]
    for span in _list_values(record, feature, _INT64_LIST):
        offset = span.start
        while offset < span.stop:
            unsigned, offset = _varint(record, offset)
            items.append((unsigned + 2**63) % 2**64 - 2**63)  # Two's complement.
    return items


def _list_values(record: bytes, feature: slice, list_field: int) -> Iterator[slice]:
    for listed in _field_spans(record, feature, list_field):
        yield from _field_spans(record, listed, _LIST_VALUE)


def _field_spans(record: bytes, message: slice, field_number: int) -> Iterator[slice]:
    """Yields where each value of one field of a protocol buffer message lies in the record."""
    end = message.start
    while end < message.stop:
        tag, start = _varint(record, end)
        wire_type = tag & 7
        if wire_type == _DELIMITED:
            length, start = _varint(record, start)
            end = start + length
        elif wire_type == _VARINT:
            _, end = _varint(record, start)
        elif wire_type in _FIXED_BYTES:
            end = start + _FIXED_BYTES[wire_type]
        else:
            raise ValueError(_NOT_AN_EXAMPLE)
        if end > message.stop:
            raise ValueError(_NOT_AN_EXAMPLE)
        if tag >> 3 == field_number:
            yield slice(start, end)


def _varint(record: bytes, offset: int) -> tuple[int, int]:
    """Reads a number of seven bits to a byte, low bits first. Also returns the offset after it."""
    number = 0
    for n in range(_MAX_VARINT_BYTES):
        byte = record[offset + n]
        number |= (byte & 0x7F) << (7 * n)
        if byte < 0x80:
            return number, offset + n + 1
    raise ValueError(_NOT_AN_EXAMPLE)
