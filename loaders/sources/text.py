"""Bytes to text, for the files that people edit: tables and loader.toml."""

import json

_ENCODINGS_WITH_A_MARK = ("utf-8-sig", "utf-16", "utf-32")
_PROBED_BYTES = 200


def decode_text(data: bytes, encoding: str | None = None) -> str:
    """Decodes a file, dropping its byte order mark and turning every line ending into a line feed.

    Without `encoding`, the file must be UTF-8, UTF-16 or UTF-32. Other code pages are never
    guessed: detectors such as charset_normalizer misread short files, even valid UTF-8, and that
    would change class names silently.

    Raises:
        UnicodeDecodeError: The bytes are not text in that encoding.
        LookupError: Python knows no such encoding.
    """
    text = data.decode(encoding or _unicode_encoding(data[:_PROBED_BYTES]))
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _unicode_encoding(start: bytes) -> str:
    """Names the Unicode encoding of a file that starts with these bytes."""
    encoding = json.detect_encoding(start)  # The standard library's reader of byte order marks.
    if encoding in _ENCODINGS_WITH_A_MARK or b"\0" not in start:
        return encoding
    # UTF-16 without a mark. json would need the first character to be ASCII, so count the zero
    # bytes, which are the high halves of digits and separators.
    is_little_endian = start[1::2].count(0) > start[0::2].count(0)
    return "utf-16-le" if is_little_endian else "utf-16-be"
