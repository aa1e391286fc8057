"""Bytes to text."""

import pytest

from loaders.sources.text import decode_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
SHORT_TABLES = [
    "7.jpg,cat\n",
    "id,y\n7,\u22120.25\n",
    "一覧,y\n7.jpg,松\n",
    "id\n±÷§\n",
    "image,label\n0.jpg,5€\n",
    "image,label\n0.jpg,قطة\n",
    "",
]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", SHORT_TABLES)
def test_short_unicode_files_are_read_exactly(text, encoding):
    assert decode_text(text.encode(encoding)).text == text


@pytest.mark.parametrize("label", ["chêne", "niño", "älg", "5€", "café"])
def test_short_files_from_western_windows_are_read_exactly(label):
    text = f"0.jpg,{label}"
    assert decode_text(text.encode("cp1252")) == (text, "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_in_the_last_line_of_a_long_file_decides(encoding):
    text = "a.jpg,oak\n" * 100_000 + "b.jpg,chêne\n"
    assert decode_text(text.encode(encoding)) == (text, encoding)


def test_line_endings_become_line_feeds():
    assert decode_text(b"a\r\nb\rc\n").text == "a\nb\nc\n"


def test_a_named_encoding_is_never_overruled():
    assert decode_text("żółw".encode("cp1250"), "cp1250").text == "żółw"
    with pytest.raises(UnicodeDecodeError):
        decode_text("chêne".encode("cp1252"), "utf-8")
