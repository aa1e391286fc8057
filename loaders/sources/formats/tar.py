"""Tar files: plain trees, which may hold further tars, or WebDataset shards."""

import dataclasses
import os
import re
import tarfile
from collections import Counter
from collections.abc import Iterator
from typing import IO

from loaders.errors import LoaderError
from loaders.records.base import Source
from loaders.sources import pairing, shards, webdataset
from loaders.sources.catalogue import Catalogue, Offer
from loaders.sources.folders import Archive, ArchiveFolder, member_name
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.labels import add_labels
from loaders.sources.listing import HIDDEN, is_hidden, is_image
from loaders.sources.opening import open_data
from loaders.sources.options import ALL_OPTIONS, COLUMN_OPTIONS, SourceOptions
from loaders.sources.paths import Files, FileStart
from loaders.sources.registry import DeclaredFields, FileFormat, register
from loaders.sources.shards import DamageError, Scan, ScannedSample
from loaders.sources.splits import choose_split
from loaders.sources.understanding import state
from loaders.sources.webdataset import Member, Sample
from loaders.storage.locations import Location

_MAGIC = b"ustar"
_MAGIC_OFFSET = 257
_WEBDATASET_KEYS = {*pairing.LABEL_KEYS, "json", "txt"}
"""A member with one of these keys, beside an image of its stem, shows that a tar is no tree."""
_WORDNET_TAR = re.compile(r"n\d{8}\.tar")
_MAX_VALUE_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 20
_NO_CONTENT = "it is a link or a sparse file. Pack it with tar --dereference, and without --sparse"


@register
class TarArchive(FileFormat):
    """One or more tar files, which may be compressed. Each is read through to index it."""

    description = "a tar file"
    precedence = 50  # After TFRecord, whose checksum is the surer sign.
    option_names = ALL_OPTIONS
    shard_suffixes = (".tar", ".tgz")
    takes_many_files = True
    passes_split_on = True

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        has_magic = file.decompressed_start().startswith(_MAGIC, _MAGIC_OFFSET)
        return has_magic or file.has_suffix(".tar", ".tgz", ".tar.gz")

    def __init__(
        self, data: Files, options: SourceOptions, declared_fields: DeclaredFields = None
    ) -> None:
        super().__init__(data, options, declared_fields)
        self._scans = shards.scan_all(data.paths, scan_tar, options)
        self._is_tree = all(scan.is_tree for scan in self._scans)
        for number, (path, scan) in enumerate(zip(data.paths, self._scans, strict=True)):
            if scan.is_tree and not self._is_tree:  # It is a shard whose samples have images alone.
                [self._scans[number]] = shards.scan_all([path], scan_shard, options)

    def layout_name(self, inner: str) -> str:
        return f"{inner}, in {self.description}" if self._is_tree else "WebDataset shards"

    def open(self, split: str | None) -> Source:
        if not self._is_tree:
            choose_split(self.data.path, [], split)
            return self._open_shards()
        folder, options = _folder_of(self.data, self._scans), self.options
        are_classes = len(self.data.paths) > 1 and not folder.image_subfolders()
        if are_classes and options.label is True:
            return _labelled_by_file(open_image_folder(folder, is_labelled=False))
        source = open_data(folder, dataclasses.replace(options, split=split))
        names = map(os.path.basename, self.data.paths)
        if (
            are_classes
            and isinstance(source, Catalogue)
            and all(map(_WORDNET_TAR.fullmatch, names))
        ):
            source.offer = Offer("Each tar is named after its class", {"label": True})
        return source

    def all_images(self) -> Catalogue:
        if not self._is_tree:
            return self._open_shards()
        return open_image_folder(_folder_of(self.data, self._scans), is_labelled=False)

    def _open_shards(self) -> Catalogue:
        options = self.options
        options.allow_only("WebDataset shards", ("mask", *COLUMN_OPTIONS))
        samples = shards.open_samples(self.data, self._scans, options, pairing.LABEL_KEYS)
        counts = sum((Counter(scan.keys) for scan in self._scans), Counter())
        taken = {*map(pairing.file_key, options.given_keys()), *pairing.LABEL_KEYS}
        own = {key for key in counts if pairing.is_image_key(key) and "." not in key}
        if not options.image:  # A sample has one of these, or else the scan has refused it.
            taken |= own or {
                k for k in counts if pairing.is_image_key(k) and not pairing.is_mask_key(k)
            }
        unread = [key for key in counts if key not in taken]
        samples.layout = samples.layout._replace(unused={f".{key}": counts[key] for key in unread})
        offer = pairing.offer_of(unread, options)
        # Without a label, a notice has listed the keys. Whoever names the image knows of them.
        is_news = "label" in samples.fields and not options.image
        samples.offer = offer and offer._replace(is_notice=offer.is_notice and is_news)
        return samples


def folder_of_tar(path: Location) -> ArchiveFolder:
    """Opens any tar as a folder."""
    files = Files(path, [str(path)])
    return _folder_of(files, shards.scan_all(files.paths, scan_tar, SourceOptions()))


def _folder_of(files: Files, scans: list[Scan]) -> ArchiveFolder:
    for file, scan in zip(files.paths, scans, strict=True):
        if scan.damage:
            raise LoaderError(f"Cannot open {file}: {scan.damage}.")
    members, _ = shards.catalogue_of(files, scans)
    return ArchiveFolder(Archive(members))


def _labelled_by_file(images: Catalogue) -> Catalogue:
    names = [os.path.basename(path).partition(".")[0] for path in images.paths.tolist()]
    add_labels(images, [names[file] for file in images.places["file"].tolist()], "class")
    images.layout = images.layout._replace(name="a folder of images")
    state(images, "the names of the tar files")
    return images


def scan_shard(stream: IO[bytes], options: SourceOptions, scan: Scan) -> None:
    scan_tar(stream, options, scan, may_be_tree=False)


def scan_tar(
    stream: IO[bytes], options: SourceOptions, scan: Scan, may_be_tree: bool = True
) -> None:
    """Fills in `scan` with one tar's samples, or with all of its files if it is a plain tree."""
    given_keys = set(map(pairing.file_key, options.given_keys()))
    value_keys = [
        key for key in (*given_keys, *pairing.LABEL_KEYS) if not pairing.is_image_key(key)
    ]
    members: list[Member] = []
    try:
        members.extend(_members(stream, tuple(f".{key}" for key in value_keys)))
    except tarfile.TarError as error:
        raise DamageError(error) from error
    finally:  # The members before any damage are still good.
        members = _without_stray_tars(members)
        neighbours, hidden = webdataset.group_neighbours(members)
        samples = webdataset.regroup(neighbours, given_keys)
        scan.ignored = {HIDDEN: hidden} if hidden else {}
        # The option mask does not count, since a tree gives masks too, and its classes with them.
        names_key = any(key in given_keys - {options.mask} for s in samples for key in s.members)
        scan.is_tree = may_be_tree and not names_key and _is_plain_tree(members, neighbours)
        if scan.is_tree:
            scan.rows = [
                ScannedSample(member.name, member.offset, member.length, problem=member.problem)
                for member in members
            ]
        else:
            scan.keys = Counter(key for sample in samples for key in sample.members)
            scan.rows = [webdataset.describe_sample(sample, options) for sample in samples]


def _is_plain_tree(members: list[Member], neighbours: list[Sample]) -> bool:
    """Says whether a tar has nothing that WebDataset would pair with an image."""
    paired = (sample.members for sample in neighbours if sample.members.keys() & _WEBDATASET_KEYS)
    if any(map(pairing.is_image_key, (key for keys in paired for key in keys))):
        return False
    # Label files count even apart from their images, since a tree would lose them unseen.
    image_stems = {member.name.rpartition(".")[0] for member in members if is_image(member.name)}
    label_files = (member.name for member in members if member.name.endswith(".cls"))
    if any(name.removesuffix(".cls") in image_stems for name in label_files):
        return False
    return bool(image_stems) or 2 * len(neighbours) > len(members)


def _members(stream: IO[bytes], wanted_endings: tuple[str, ...]) -> Iterator[Member]:
    """Yields a tar's files in order. Those with a wanted ending come with their content."""
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        yield from _members_of(archive, stream, wanted_endings)
        _check_end(stream, archive.offset)


def _members_of(
    archive: tarfile.TarFile, stream: IO[bytes], wanted_endings: tuple[str, ...], folder: str = ""
) -> Iterator[Member]:
    """A tar among the members is read as a folder of its name, as ImageNet's classes are."""
    files: dict[str, Member] = {}
    while info := archive.next():
        name = folder + member_name(info.name)
        if info.islnk() and folder + member_name(info.linkname) in files:
            yield files[folder + member_name(info.linkname)]._replace(name=name)
        elif info.isreg() and not info.issparse():
            stream.seek(info.offset_data)
            if not folder and name.endswith(".tar") and not is_hidden(os.path.basename(name)):
                yield from _inner_members(name, stream, wanted_endings)
                continue
            is_wanted = name.lower().endswith(wanted_endings) and info.size <= _MAX_VALUE_BYTES
            content = stream.read(info.size) if is_wanted else None
            if content is not None and len(content) < info.size:
                raise DamageError(f"it ends inside {name}")
            files[name] = Member(name, info.offset_data, info.size, content)
            yield files[name]
        elif is_image(name) and not info.isdir():
            yield Member(name, problem=_NO_CONTENT)


def _inner_members(name: str, stream: IO[bytes], endings: tuple[str, ...]) -> Iterator[Member]:
    """Yields the files of the tar that starts here. Its lost end is one bad image."""
    folder = f"{name.removesuffix('.tar')}/"
    try:
        with tarfile.open(fileobj=stream, mode="r:") as inner:
            for member in _members_of(inner, stream, endings, folder):
                yield member._replace(inner_tar=name)
    except tarfile.TarError as error:
        yield Member(f"{folder}rest.jpg", problem=f"{name} is damaged: {error}", inner_tar=name)


def _without_stray_tars(members: list[Member]) -> list[Member]:
    """Leaves the inner tars unopened if the outer one has images of its own."""
    tars = dict.fromkeys(member.inner_tar for member in members if member.inner_tar)
    own = [member for member in members if not member.inner_tar]
    if tars and any(is_image(member.name) for member in own):
        return own + [Member(name) for name in tars]
    return members


def _check_end(stream: IO[bytes], end_offset: int) -> None:
    """Checks that only zeros follow. tarfile takes a short or damaged header for the end too."""
    is_whole = stream.tell() == end_offset + tarfile.BLOCKSIZE
    # Reading to the very end also makes gzip verify its checksum.
    while is_whole and (rest := stream.read(_CHUNK_BYTES)):
        is_whole = not rest.strip(b"\0")
    if not is_whole:
        raise DamageError("it does not end as a tar does")
