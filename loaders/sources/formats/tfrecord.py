"""TFRecord files of tf.train.Example, read without TensorFlow."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import google_crc32c

from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.sources.options import SourceOptions
from loaders.sources.shards import DamageError, Row, Scan, first_of
from loaders.storage.checksum import checksum
from loaders.storage.locations import is_file, location, read_whole

HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_IMAGE_KEYS, _LABEL_KEYS = ("image/encoded", "image"), ("image/class/label", "label")
_NAME_KEYS = ("image/filename", "file_name")
_MOST_RECORD_BYTES = 2**31  # Protocol buffers allow no more.
_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3


def _masked_crc(data: bytes) -> int:
    crc = int(google_crc32c.value(data))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def is_tfrecord(start: bytes) -> bool:
    return len(start) >= HEADER.size and HEADER.unpack_from(start)[1] == _masked_crc(start[:8])


def scan_tfrecord(stream: IO[bytes], options: SourceOptions, scan: Scan) -> None:
    """Checks every record. The image's own checksum is kept, for the reads to come."""
    offset, file = 0, Path(getattr(stream, "name", "")).name
    while header := stream.read(HEADER.size):
        if not is_tfrecord(header) or (length := HEADER.unpack(header)[0]) > _MOST_RECORD_BYTES:
            raise DamageError("a record's length fails its checksum")
        record, stored = _read_up_to(stream, length), stream.read(_CHECKSUM.size)
        if len(stored) < _CHECKSUM.size:
            raise DamageError("it ends inside a record")
        name = f"{file}:{len(scan.rows)}"
        try:
            if stored != _CHECKSUM.pack(_masked_crc(record)):
                raise ValueError("it fails its checksum")
            scan.rows.append(_row(record, offset + HEADER.size, name, options, scan))
        except (ValueError, IndexError, struct.error) as error:
            scan.rows.append(Row(name, problem=f"its record is damaged: {error}"))
        offset += HEADER.size + length + _CHECKSUM.size


def _read_up_to(stream: IO[bytes], length: int) -> bytes:
    """In pieces, so that a false length takes no more memory than the file can fill."""
    pieces = []
    while length and (piece := stream.read(min(length, 1 << 24))):
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)


def _row(record: bytes, offset: int, name: str, options: SourceOptions, scan: Scan) -> Row:
    features = dict(_features(record))
    for key in features:
        scan.keys[key] = scan.keys.get(key, 0) + 1

    def value(key: str | None) -> Any:
        items = _items(record, features[key]) if key in features else []
        items = [record[i].decode(errors="replace") if isinstance(i, slice) else i for i in items]
        return items[0] if len(items) == 1 else items or None

    if (own := value(first_of(features, options.name, _NAME_KEYS))) not in (None, ""):
        name = str(own)
    image_key = first_of(features, options.image, _IMAGE_KEYS)
    images = _items(record, features[image_key]) if image_key else []
    if len(images) != 1 or not isinstance(images[0], slice):
        return Row(name, problem="it has no image under a known key. Name one as the option image")
    image = record[images[0]]
    if all(row.problem for row in scan.rows[-1:]):  # So that a wrong key is found on opening.
        try:
            formats.open_image(image)
        except LoaderError as error:
            return Row(name, problem=f"its {image_key!r} is no image file: {error}")
    label = (
        None
        if options.label is False
        else value(first_of(features, options.label_key(), _LABEL_KEYS))
    )
    extra = tuple(map(value, options.extra or ()))
    return Row(name, offset + images[0].start, len(image), checksum(image), label, extra)


def _features(record: bytes) -> Iterator[tuple[str, slice]]:
    for features in _parts(record, slice(0, len(record)), 1):
        for entry in _parts(record, features, 1):
            key, feature = (next(_parts(record, entry, n), slice(0, 0)) for n in (1, 2))
            yield record[key].decode(errors="replace"), feature


def _items(record: bytes, feature: slice) -> list[Any]:
    """Numbers, or the places of byte strings. Numbers may be packed or come one by one."""
    items: list[Any] = []
    for kind in (_BYTES_LIST, _FLOAT_LIST, _INT64_LIST):
        for part in (
            p for listed in _parts(record, feature, kind) for p in _parts(record, listed, 1)
        ):
            if kind == _BYTES_LIST:
                items.append(part)
            elif kind == _FLOAT_LIST:
                items += [number for (number,) in struct.iter_unpack("<f", record[part])]
            else:
                place = part.start
                while place < part.stop:
                    number, place = _varint(record, place)
                    items.append((number + 2**63) % 2**64 - 2**63)
    return items


def _parts(record: bytes, message: slice, wanted: int) -> Iterator[slice]:
    """The place of each value of one field of a protocol buffer message."""
    place = message.start
    while place < message.stop:
        tag, start = _varint(record, place)
        if tag & 7 == _DELIMITED:
            length, start = _varint(record, start)
            place = start + length
        elif tag & 7 == _VARINT:
            place = _varint(record, start)[1]
        else:
            place = start + {_FIXED_64: 8, _FIXED_32: 4}.get(tag & 7, len(record) + 1)
        if place > message.stop:
            raise ValueError("it is not a tf.train.Example")
        if tag >> 3 == wanted:
            yield slice(start, place)


def _varint(record: bytes, place: int) -> tuple[int, int]:
    number = 0
    for n in range(10):
        number |= (record[place + n] & 127) << 7 * n
        if record[place + n] < 128:
            return number, place + n + 1
    raise ValueError("it is not a tf.train.Example")


def tfds_classes(files: list[str], options: SourceOptions) -> list[str] | None:
    """TensorFlow Datasets keeps the names in a file beside the shards."""
    listed = location(files[0]).with_name(
        f"{(options.label_key() or 'label').replace('/', '-')}.labels.txt"
    )
    return read_whole(listed).decode(errors="replace").splitlines() if is_file(listed) else None
