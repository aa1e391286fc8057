"""Zip archives of a folder of images.

zipfile reads only the directory. Members are read here, since its file position would not survive
a fork.
"""

import contextlib
import dataclasses
import os
import struct
import zipfile
import zlib

import numpy as np

from loaders.errors import LoaderError
from loaders.records.base import Source
from loaders.sources.catalogue import FILE_RANGE, Catalogue, FileReader
from loaders.sources.folders import Archive, ArchiveFolder, member_name
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.opening import open_data
from loaders.sources.options import ALL_OPTIONS, SourceOptions
from loaders.sources.paths import Files, FileStart
from loaders.sources.registry import CERTAIN, DeclaredFields, FileFormat, register
from loaders.storage.files import reporting_os_errors
from loaders.storage.locations import open_binary, open_file
from loaders.storage.strings import Strings

_MEMBER_MAGIC = b"PK\3\4"
_EMPTY_ARCHIVE_MAGIC = b"PK\5\6"
_MEMBER_HEADER = struct.Struct("<4s4xH16xHH")
"""The magic, the compression method, and the lengths of the name and of the extra field."""
_READABLE_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED_FLAG = 1
_UTF_8_FLAG = 1 << 11
_MAX_IMAGE_BYTES = 2**31


@register
class ZipArchive(FileFormat):
    """One or more zip files, whose members make up one tree."""

    description = "a zip archive"
    precedence = CERTAIN
    option_names = ALL_OPTIONS
    passes_split_on = True
    takes_many_files = True

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        is_zip = file.start.startswith((_MEMBER_MAGIC, _EMPTY_ARCHIVE_MAGIC))
        if is_zip and file.has_suffix(".xlsx", ".ods"):
            raise LoaderError(
                f"{file.path} is a workbook. Save it as CSV, or give pandas.read_excel's DataFrame."
            )
        return is_zip

    def __init__(
        self, data: Files, options: SourceOptions, declared_fields: DeclaredFields = None
    ) -> None:
        super().__init__(data, options, declared_fields)
        self._folder = ArchiveFolder(Archive(_list_members(data)))

    def layout_name(self, inner: str) -> str:
        return f"{inner}, in {self.description}"

    def open(self, split: str | None) -> Source:
        return open_data(self._folder, dataclasses.replace(self.options, split=split))

    def all_images(self) -> Catalogue:
        return open_image_folder(self._folder, is_labelled=False)


class ZipReader(FileReader):
    """Reads a zip's members. An offset is that of a member's header, and a checksum its CRC-32."""

    _is_verbatim = False

    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        file = open_file(path)
        header = file.read(offset, _MEMBER_HEADER.size)
        magic, method, name_bytes, extra_bytes = _MEMBER_HEADER.unpack(header)
        if magic != _MEMBER_MAGIC:
            raise LoaderError("it is damaged: the archive has no member there")
        data = file.read(offset + _MEMBER_HEADER.size + name_bytes + extra_bytes, length)
        try:
            if method != zipfile.ZIP_STORED:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, _MAX_IMAGE_BYTES)
        except zlib.error as error:
            raise LoaderError(f"it is damaged: {error}") from error
        if zlib.crc32(data) != expected:
            raise LoaderError("it is damaged: it fails its checksum")
        return data


def _list_members(archives: Files) -> ZipReader:
    """Lists every file in the archives, whether it is an image or not."""
    ranges: list[tuple[int, int, int, int]] = []
    names = []
    problems = {}
    for number, archive in enumerate(archives.paths):
        members, size_bytes = _read_directory(archive)
        for member in members:
            if problem := _problem_with(member, size_bytes):
                problems[len(ranges)] = problem
            # A damaged directory may hold numbers that overflow an int64.
            offset = member.header_offset % 2**63
            length = member.compress_size % 2**63
            ranges.append((number, offset, length, member.CRC))
            names.append(member_name(_decoded_name(member).replace("\\", "/")))
    paths = Strings.of(archives.paths)
    reader = ZipReader(archives.path, paths, np.array(ranges, FILE_RANGE), Strings.of(names))
    reader.problems = problems
    return reader


def _read_directory(archive: str) -> tuple[list[zipfile.ZipInfo], int]:
    """Returns an archive's members, without its folders, and its size in bytes."""
    try:
        with (
            reporting_os_errors("read", archive),
            open_binary(archive) as file,
            zipfile.ZipFile(file) as opened,
        ):
            members = [member for member in opened.infolist() if not member.filename.endswith("/")]
            return members, file.seek(0, os.SEEK_END)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise LoaderError(f"{archive} is damaged or cut short: {error}.") from error


def _problem_with(member: zipfile.ZipInfo, archive_bytes: int) -> str | None:
    if not 0 <= member.header_offset <= archive_bytes - member.compress_size:
        return "it is damaged: it lies outside the archive"
    if member.flag_bits & _ENCRYPTED_FLAG or member.compress_type not in _READABLE_METHODS:
        return "it is encrypted, or compressed by another method than deflate"
    return None


def _decoded_name(member: zipfile.ZipInfo) -> str:
    """Returns a member's name, as UTF-8 if it is valid as that.

    Some archivers write UTF-8 and do not say so, which zipfile takes for code page 437.
    """
    if not member.flag_bits & _UTF_8_FLAG:
        with contextlib.suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename
