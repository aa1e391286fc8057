"""Tar files: plain trees, or WebDataset shards, where members with one stem are a sample."""

import json
import re
import tarfile
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from loaders.errors import LoaderError, format_names
from loaders.sources.formats.zip import member_name
from loaders.sources.listing import HIDDEN, is_hidden, is_image
from loaders.sources.options import SourceOptions
from loaders.sources.shards import DamageError, Row, Scan, first_of

_LABEL_KEYS = ("cls", "cls2", "label")
_INTEGER_KEYS = (*_LABEL_KEYS, "index", "inx", "id")
_MOST_VALUE_BYTES = 1 << 20
_NOT_HELD = "it is a link or a sparse file. Pack it with tar --dereference, and without --sparse"


class _Member(NamedTuple):
    name: str
    stem: str
    key: str
    offset: int
    length: int
    content: bytes | None
    """Only if it is wanted as a label or another value."""
    problem: str | None = None


def scan_tar(stream: IO[bytes], options: SourceOptions, scan: Scan) -> None:
    label = options.label_key()
    named = [key.partition(":")[0] for key in (label, options.name, *(options.extra or ())) if key]
    members: list[_Member] = []
    try:
        members.extend(_members(stream, {*named, *_LABEL_KEYS}))
    except tarfile.TarError as error:
        raise DamageError(error) from error
    finally:
        samples = _grouped(members, scan)
        is_paired = any(len(s) > 1 and (s.keys() & {*_LABEL_KEYS, "json", "txt"}) for s in samples)
        is_paired = is_paired or _has_label_files(members)
        scan.is_tree = not (is_paired or named or options.image) and any(
            is_image(m.name) for m in members
        )
        if scan.is_tree:
            scan.rows = [Row(m.name, m.offset, m.length, problem=m.problem) for m in members]
        else:
            scan.keys = Counter(key for sample in samples for key in sample)
            scan.rows = [_row(sample, options) for sample in samples]


def _has_label_files(members: list[_Member]) -> bool:
    """Even apart from their images, where reading a plain tree would lose them unseen."""
    images = {m.name.rpartition(".")[0] for m in members if is_image(m.name)}
    return any(m.name.endswith(".cls") and m.name.removesuffix(".cls") in images for m in members)


def _members(stream: IO[bytes], wanted: set[str]) -> Iterator[_Member]:
    files: dict[str, _Member] = {}
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        while info := archive.next():
            name = member_name(info.name)
            folder, slash, base = name.rpartition("/")
            stem, _, key = base.partition(".")
            place = name, folder + slash + stem, key.lower()
            if info.islnk() and member_name(info.linkname) in files:
                linked = files[member_name(info.linkname)]
                yield _Member(*place, linked.offset, linked.length, linked.content)
            elif info.isreg() and not info.issparse():
                is_wanted = key.lower() in wanted and info.size <= _MOST_VALUE_BYTES
                stream.seek(info.offset_data)
                content = stream.read(info.size) if is_wanted else None
                if content is not None and len(content) < info.size:
                    raise DamageError(f"it ends inside {name}")
                files[name] = _Member(*place, info.offset_data, info.size, content)
                yield files[name]
            elif is_image(name) and not info.isdir():
                yield _Member(*place, 0, 0, None, _NOT_HELD)
        # tarfile takes a short or damaged header for the end. The true end is followed by zeros.
        is_whole = stream.tell() == archive.offset + tarfile.BLOCKSIZE
        while is_whole and (rest := stream.read(1 << 20)):  # To a gzip's checksum, too.
            is_whole = not rest.strip(b"\0")
        if not is_whole:
            raise DamageError("it does not end as a tar does")


def _grouped(members: list[_Member], scan: Scan) -> list[dict[str, _Member]]:
    samples: list[dict[str, _Member]] = []
    stem, hidden = None, 0
    for member in members:
        if (
            not member.key
            or any(map(is_hidden, member.name.split("/")))
            or re.match("__.*__(/|$)", member.name)
        ):
            hidden += 1
            continue
        if member.stem != stem or member.key in samples[-1]:
            samples.append({})
        stem, samples[-1][member.key] = member.stem, member
    scan.ignored = {HIDDEN: hidden} if hidden else {}
    return samples


def _row(sample: dict[str, _Member], options: SourceOptions) -> Row:
    stem = next(iter(sample.values())).stem
    keys = [
        key for key in sample if key == options.image or (not options.image and is_image(f".{key}"))
    ]
    keys = [key for key in keys if "." not in key] or keys  # x.jpg before x.mask.png.
    if len(keys) > 1:
        raise LoaderError(
            f"the sample {stem} has the images {format_names(keys)}. Name one as the option image."
        )
    if not keys:
        return Row(stem, problem="it has no image")
    image, label = sample[keys[0]], options.label_key()
    label = None if options.label is False else label or first_of(sample, None, _LABEL_KEYS)
    try:
        values = [_value(sample, key) for key in (options.name, label, *(options.extra or ()))]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        return Row(image.name, problem=f"one of its values cannot be read: {error!r}")
    name = image.name if values[0] is None else str(values[0])
    row = Row(name, image.offset, image.length, label=values[1], extra=tuple(values[2:]))
    return row._replace(problem=image.problem)


def _value(sample: dict[str, _Member], key: str | None) -> Any:
    """A key such as json:label picks from a JSON member."""
    key, _, inner = (key or "").partition(":")
    if key not in sample:
        return None
    if (content := sample[key].content) is None:
        raise ValueError(f"its {key} is too large to be a label")
    text = content.decode("utf-8-sig")
    if key.endswith("json"):
        return json.loads(text)[inner] if inner else json.loads(text)
    return (
        int(text) if key in _INTEGER_KEYS and re.fullmatch(r"\s*-?\d+\s*", text) else text.strip()
    )
