"""Public datasets' lists that would be misread as ordinary tables. Each is known by its name."""

import dataclasses

from loaders.sources.options import SourceOptions
from loaders.sources.tables.spreadsheet import Sheet


def as_ordinary_table(
    name: str, sheet: Sheet, options: SourceOptions
) -> tuple[Sheet, SourceOptions]:
    """Gives a sheet and options that read the list as it is meant. Named columns are left alone."""
    named = [*options.label_names, *(options.extra or ()), *filter(None, [options.image])]
    has_default_label = not options.label_names and options.label is not False
    if name == "val_annotations.txt" and has_default_label:  # Tiny-ImageNet's has a box too.
        options = dataclasses.replace(options, label="2")
    elif name.startswith("LOC_") and has_default_label:  # ImageNet's has a class before each box.
        sheet = sheet._replace(
            rows=[[row[0], *" ".join(row[1:]).split()[:1]] for row in sheet.rows]
        )
    elif name.endswith("_celeba.txt") and not any(map(str.isdigit, named)) and len(sheet.rows) > 2:
        # It begins with the number of rows, and the header may have no cell for the image.
        count, header, *rows = sheet.rows
        if len(count) == 1:
            header = ["image_id"] * (len(rows[0]) - len(header)) + header
            sheet = sheet._replace(rows=[header, *rows], lines=sheet.lines[1:])
    return sheet, options
