"""Zip archives. zipfile reads only the directory: its file position would not survive a fork."""

import contextlib
import os
import struct
import zipfile
import zlib

import numpy as np

from loaders.errors import LoaderError
from loaders.sources.catalogue import FILE_RANGE, FileReader
from loaders.storage.files import reporting_os_errors
from loaders.storage.locations import Location, open_binary, open_file
from loaders.storage.strings import Strings

_LOCAL_HEADER = struct.Struct("<4s4xH16xHH")  # Magic, method, and the lengths of two names.
_METHODS, _ENCRYPTED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), 1
_MOST_IMAGE_BYTES, _IS_UTF_8 = 2**31, 1 << 11


class ZipReader(FileReader):
    """An offset is that of a member's header, and a checksum is its CRC-32."""

    _is_verbatim = False

    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        file = open_file(path)
        magic, method, *names = _LOCAL_HEADER.unpack(file.read(offset, _LOCAL_HEADER.size))
        if magic != b"PK\3\4":
            raise LoaderError("it is damaged: the archive has no member there")
        data = file.read(offset + _LOCAL_HEADER.size + sum(names), length)
        try:
            if method != zipfile.ZIP_STORED:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, _MOST_IMAGE_BYTES)
        except zlib.error as error:
            raise LoaderError(f"it is damaged: {error}") from error
        if zlib.crc32(data) != expected:
            raise LoaderError("it is damaged: it fails its checksum")
        return data


def zip_members(path: Location, archives: list[str]) -> ZipReader:
    members, sizes_bytes = [], []
    for number, archive in enumerate(archives):
        try:
            with (
                reporting_os_errors("read", archive),
                open_binary(archive) as file,
                zipfile.ZipFile(file) as opened,
            ):
                members += [(number, m) for m in opened.infolist() if m.filename[-1:] != "/"]
                sizes_bytes.append(file.seek(0, os.SEEK_END))
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise LoaderError(f"{archive} is damaged or cut short: {error}.") from error
    places = [(n, m.header_offset % 2**63, m.compress_size % 2**63, m.CRC) for n, m in members]
    names = Strings.of(member_name(_filename(m).replace("\\", "/")) for _, m in members)
    reader = ZipReader(path, Strings.of(archives), np.array(places, FILE_RANGE), names)
    for index, (number, member) in enumerate(members):
        if not 0 <= member.header_offset <= sizes_bytes[number] - member.compress_size:
            reader.problems[index] = "it is damaged: it lies outside the archive"
        elif member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS:
            reader.problems[index] = "it is encrypted, or compressed by another method than deflate"
    return reader


def _filename(member: zipfile.ZipInfo) -> str:
    """Some archivers write UTF-8 and do not say so, which zipfile takes for code page 437."""
    if not member.flag_bits & _IS_UTF_8:
        with contextlib.suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def member_name(name: str) -> str:
    return "/".join(part for part in name.split("/") if part not in ("", "."))
