"""Bytes to text."""

import pytest

from loaders.sources.text import decode_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", ["7,a", "id,y\n7,\u22120.25\n", "一覧,y\n7,松\n", "id\n±÷§\n", ""])
def test_short_unicode_files_are_read_exactly(text, encoding):
    assert decode_text(text.encode(encoding)) == text


def test_line_endings_become_line_feeds():
    assert decode_text(b"a\r\nb\rc\n") == "a\nb\nc\n"


def test_a_code_page_must_be_named():
    with pytest.raises(UnicodeDecodeError):
        decode_text("chêne".encode("cp1252"))
    assert decode_text("chêne".encode("cp1252"), "cp1252") == "chêne"
