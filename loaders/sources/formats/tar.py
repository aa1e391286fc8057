"""Tar files: plain trees of images, or WebDataset shards, where one stem's members are a sample."""

import json
import re
import tarfile
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from loaders.errors import LoaderError, format_names
from loaders.sources import shards
from loaders.sources.catalogue import Catalogue
from loaders.sources.formats.folder import ArchiveTree, member_name
from loaders.sources.listing import HIDDEN, is_hidden, is_image
from loaders.sources.options import COLUMN_OPTIONS, SourceOptions
from loaders.sources.paths import Files, FileStart
from loaders.sources.registry import DeclaredFields, FileFormat, register
from loaders.sources.shards import DamageError, Scan, ScannedSample

_MAGIC = b"ustar"
_MAGIC_OFFSET = 257
_LABEL_KEYS = ("cls", "cls2", "label")
_INTEGER_KEYS = (*_LABEL_KEYS, "index", "inx", "id")
_WEBDATASET_KEYS = {*_LABEL_KEYS, "json", "txt"}
"""A member with one of these keys, beside another of its stem, shows that a tar is no tree."""
_MAX_VALUE_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 20
_NO_CONTENT = "it is a link or a sparse file. Pack it with tar --dereference, and without --sparse"


@register
class TarArchive(FileFormat):
    """One or more tar files, which may be compressed. Each is read through to index it."""

    description = "a tar file"
    precedence = 50  # After TFRecord, whose checksum is the surer sign.
    option_names = ("split", *COLUMN_OPTIONS)
    shard_suffixes = (".tar", ".tgz")
    takes_many_files = True

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        has_magic = file.decompressed_start().startswith(_MAGIC, _MAGIC_OFFSET)
        return has_magic or file.has_suffix(".tar", ".tgz", ".tar.gz")

    def __init__(
        self, data: Files, options: SourceOptions, declared_fields: DeclaredFields = None
    ) -> None:
        super().__init__(data, options, declared_fields)
        self._scans = shards.scan_all(data.paths, scan_tar, options)
        self._tree: ArchiveTree | None = None
        """None for WebDataset shards."""
        if all(scan.is_tree for scan in self._scans):
            for file, scan in zip(data.paths, self._scans, strict=True):
                if scan.damage:
                    raise LoaderError(f"Cannot open {file}: {scan.damage}.")
            members, _ = shards.catalogue_of(data, self._scans)
            self._tree = ArchiveTree(members)

    def splits(self) -> list[str]:
        return self._tree.splits() if self._tree else []

    def open(self, split: str | None) -> Catalogue:
        if self._tree:
            return self._tree.open(split, is_labelled=self.options.label is not False)
        return shards.open_samples(self.data, self._scans, self.options)

    def all_images(self) -> Catalogue:
        return self._tree.all_images() if self._tree else self.open(None)


class _Member(NamedTuple):
    """A file in a tar. WebDataset reads its name as a stem, a dot and a key."""

    name: str
    stem: str
    key: str
    offset: int = 0
    length: int = 0
    content: bytes | None = None
    """It is kept only if it is wanted as a label or another value."""
    problem: str | None = None


def scan_tar(stream: IO[bytes], options: SourceOptions, scan: Scan) -> None:
    """Fills in `scan` with one tar's samples, or with all of its files if it is a plain tree."""
    given_keys = (options.label_key(), options.name, *(options.extra or ()))
    value_keys = {key.partition(":")[0] for key in given_keys if key}
    members: list[_Member] = []
    try:
        members.extend(_members(stream, {*value_keys, *_LABEL_KEYS}))
    except tarfile.TarError as error:
        raise DamageError(error) from error
    finally:  # The members before any damage are still good.
        samples, hidden = _group_by_stem(members)
        scan.ignored = {HIDDEN: hidden} if hidden else {}
        scan.is_tree = not (value_keys or options.image) and _is_plain_tree(members, samples)
        if scan.is_tree:
            scan.rows = [
                ScannedSample(member.name, member.offset, member.length, problem=member.problem)
                for member in members
            ]
        else:
            scan.keys = Counter(key for sample in samples for key in sample)
            scan.rows = [_describe_sample(sample, options) for sample in samples]


def _is_plain_tree(members: list[_Member], samples: list[dict[str, _Member]]) -> bool:
    """Says whether a tar has images, and nothing that WebDataset would pair with them."""
    if any(len(sample) > 1 and sample.keys() & _WEBDATASET_KEYS for sample in samples):
        return False
    # Label files count even apart from their images, since a tree would lose them unseen.
    image_stems = {member.name.rpartition(".")[0] for member in members if is_image(member.name)}
    label_files = (member.name for member in members if member.name.endswith(".cls"))
    has_labels = any(name.removesuffix(".cls") in image_stems for name in label_files)
    return bool(image_stems) and not has_labels


def _members(stream: IO[bytes], wanted_keys: set[str]) -> Iterator[_Member]:
    """Yields a tar's files in order. Those with one of the wanted keys come with their content."""
    files: dict[str, _Member] = {}
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        while info := archive.next():
            name = member_name(info.name)
            folder, slash, base = name.rpartition("/")
            base_stem, _, key = base.partition(".")
            stem = folder + slash + base_stem
            key = key.lower()
            if info.islnk() and member_name(info.linkname) in files:
                yield files[member_name(info.linkname)]._replace(name=name, stem=stem, key=key)
            elif info.isreg() and not info.issparse():
                is_wanted = key in wanted_keys and info.size <= _MAX_VALUE_BYTES
                stream.seek(info.offset_data)
                content = stream.read(info.size) if is_wanted else None
                if content is not None and len(content) < info.size:
                    raise DamageError(f"it ends inside {name}")
                files[name] = _Member(
                    name, stem, key, offset=info.offset_data, length=info.size, content=content
                )
                yield files[name]
            elif is_image(name) and not info.isdir():
                yield _Member(name, stem, key, problem=_NO_CONTENT)
        _check_end(stream, archive.offset)


def _check_end(stream: IO[bytes], end_offset: int) -> None:
    """Checks that only zeros follow. tarfile takes a short or damaged header for the end too."""
    is_whole = stream.tell() == end_offset + tarfile.BLOCKSIZE
    # Reading to the very end also makes gzip verify its checksum.
    while is_whole and (rest := stream.read(_CHUNK_BYTES)):
        is_whole = not rest.strip(b"\0")
    if not is_whole:
        raise DamageError("it does not end as a tar does")


def _group_by_stem(members: list[_Member]) -> tuple[list[dict[str, _Member]], int]:
    """Groups neighbours of one stem into samples, by key. Also counts the hidden members."""
    samples: list[dict[str, _Member]] = []
    stem = None
    hidden = 0
    for member in members:
        is_metadata = not member.key or re.match("__.*__(/|$)", member.name)
        if is_metadata or any(map(is_hidden, member.name.split("/"))):
            hidden += 1
            continue
        if member.stem != stem or member.key in samples[-1]:
            samples.append({})
        stem = member.stem
        samples[-1][member.key] = member
    return samples, hidden


def _describe_sample(sample: dict[str, _Member], options: SourceOptions) -> ScannedSample:
    stem = next(iter(sample.values())).stem
    image = _image_member(sample, stem, options.image)
    if image is None:
        return ScannedSample(stem, problem="it has no image")
    label_key = options.label_key()
    if not label_key and options.label is not False:
        label_key = next((key for key in _LABEL_KEYS if key in sample), None)
    try:
        name = _value(sample, options.name)
        label = _value(sample, label_key)
        extra = tuple(_value(sample, key) for key in options.extra or ())
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        return ScannedSample(image.name, problem=f"one of its values cannot be read: {error!r}")
    return ScannedSample(
        name=image.name if name is None else str(name),
        offset=image.offset,
        length=image.length,
        label=label,
        extra=extra,
        problem=image.problem,
    )


def _image_member(sample: dict[str, _Member], stem: str, given_key: str | None) -> _Member | None:
    if given_key:
        return sample.get(given_key)
    keys = [key for key in sample if is_image(f".{key}")]
    keys = [key for key in keys if "." not in key] or keys  # x.jpg wins over x.mask.png.
    if len(keys) > 1:
        raise LoaderError(
            f"the sample {stem} has the images {format_names(keys)}. Name one as the option image."
        )
    return sample[keys[0]] if keys else None


def _value(sample: dict[str, _Member], key: str | None) -> Any:
    """Parses a member as JSON, an integer or text. The key json:label picks from a JSON member."""
    key, _, json_key = (key or "").partition(":")
    if key not in sample:
        return None
    content = sample[key].content
    if content is None:
        raise ValueError(f"its {key} is too large to be a label")
    text = content.decode("utf-8-sig")
    if key.endswith("json"):
        document = json.loads(text)
        return document[json_key] if json_key else document
    if key in _INTEGER_KEYS and re.fullmatch(r"\s*-?\d+\s*", text):
        return int(text)
    return text.strip()
