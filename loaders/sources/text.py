"""Bytes to text, for the files that people edit: tables and loader.toml."""

from typing import NamedTuple

from loaders.errors import LoaderError

_LFS_POINTER = b"version https://git-lfs"
WINDOWS_1252 = "cp1252"
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", WINDOWS_1252]
"""What is recognised. Choosing among more code pages would misread short files."""


class Decoded(NamedTuple):
    """A file's text, and the encoding that it was read in."""

    text: str
    encoding: str


def decode_text(data: bytes, encoding: str | None = None) -> Decoded:
    """Decodes a file, dropping its byte order mark and turning every line ending into a line feed.

    Raises:
        UnicodeDecodeError: The bytes are not text in the given or the detected encoding.
        LookupError: Python knows no such encoding.
    """
    import chardet  # Importing it takes 70 ms, and most programs read no text.

    if encoding is None:
        # All of the file counts, since its only accent may be in the last line.
        found = chardet.detect(
            data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1, compat_names=False
        )
        encoding = found["encoding"] or "utf-8"
    text = data.decode(encoding).removeprefix("\ufeff")
    return Decoded(text.replace("\r\n", "\n").replace("\r", "\n"), encoding)


def check_is_no_lfs_pointer(start: bytes, file: object) -> None:
    """Refuses the few lines that Git leaves in place of a large file."""
    if start.startswith(_LFS_POINTER):
        raise LoaderError(
            f"{file} is a Git LFS pointer, and not the file itself. Run git lfs pull in its clone."
        )
