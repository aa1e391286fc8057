"""Reading the lists in which published datasets name their images."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from loaders.errors import LoaderError, format_names
from loaders.sources.catalogue import Catalogue
from loaders.sources.folders import File, Folder
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.listing import is_image
from loaders.sources.pairing import pick_files
from loaders.sources.tables.matching import Matcher
from loaders.sources.text import decode_text
from loaders.storage.strings import Strings


def read_text(file: File) -> str:
    try:
        return decode_text(file.read()).text
    except UnicodeError as error:
        raise LoaderError(f"{file} is not text, or is in an unknown encoding.") from error


def read_json(file: File) -> Any:
    try:
        return json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise LoaderError(f"{file} is not valid JSON, or is cut short: {error!s:.80}.") from error


def read_lines(file: File) -> list[str]:
    """Reads the lines that are not empty, without the spaces around them."""
    return [line for line in map(str.strip, read_text(file).split("\n")) if line]


def read_pairs(file: File) -> dict[str, str]:
    """Reads lines of an id and then a value, which may have spaces."""
    rows = [line.split(maxsplit=1) for line in read_lines(file)]
    for row in rows:
        if len(row) < 2:
            raise LoaderError(
                f"{file} should have an id and a value in each line, not {row[0]!r:.60}."
            )
    return dict(rows)


def required_file(folder: Folder, name: str) -> File:
    file = folder.find_file(name)
    if file is None:
        raise LoaderError(f"{folder.describe(name)} is missing, and this layout needs it.")
    return file


def listed_images(folder: Folder, names: Sequence[str], what: str = "image") -> Catalogue:
    """Picks images by their paths from a folder, with or without their endings.

    A name that is not there makes a bad sample.
    """
    return pick_listed(open_image_folder(folder, is_labelled=False), names, folder.describe(), what)


def pick_listed(
    images: Catalogue, names: Sequence[str], place: str | None = None, what: str = "image"
) -> Catalogue:
    """Is `listed_images` for images that have been listed. `place` says where they are."""
    place = place or str(images.path)
    matcher = Matcher(images.names.tolist())
    matches = list(map(matcher.find, names))
    for name, match in zip(names, matches, strict=True):
        if len(match) > 1:
            choices = format_names(matcher.names[number] for number in match)
            raise LoaderError(f"In {place}, the {what} {name!r} could be {choices}.")
    if not any(matches):
        first = f", such as {names[0]}" if names else ""
        raise LoaderError(f"{place} has none of the {len(names):,} {what}s that are listed{first}.")
    numbers = [match[0] if match else None for match in matches]
    picked = pick_files(images, numbers, f"{place} has no such {what}")
    picked.names = Strings.of(
        name if number is None else matcher.names[number]
        for name, number in zip(names, numbers, strict=True)
    )
    picked.ignored = {}
    return picked


def stem_of(name: str) -> str:
    return name.rpartition(".")[0] if is_image(name) else name


def check_extras(given: Iterable[str] | None, choices: Sequence[str], layout: str) -> None:
    for name in given or ():
        if name not in choices:
            raise LoaderError(f"In {layout}, extra can be {' or '.join(choices)}, not {name!r}.")
