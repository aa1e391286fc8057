"""The settings of writing and of loading, each declared once.

A field's declaration holds its default, its check and its help text. A knob is a setting that the
workbench can sweep. The sweep's axes, the command's options, the widget's boxes and the names of
variants are all derived from the declarations.
"""

from loaders.settings.declaring import Knob
from loaders.settings.load import (
    LOAD_KNOBS,
    LOAD_SETTINGS,
    MAX_SEED,
    MAX_THREADS,
    LoadSettings,
    checked_field_names,
    default_batches_ahead,
    default_readers,
)
from loaders.settings.write import (
    CAPS,
    JPEG_SUBSAMPLINGS,
    WRITE_KNOBS,
    WRITE_MODES,
    WRITE_SETTINGS,
    WriteSettings,
    short_name,
)

__all__ = [
    "CAPS",
    "JPEG_SUBSAMPLINGS",
    "KNOBS",
    "LOAD_KNOBS",
    "LOAD_SETTINGS",
    "MAX_SEED",
    "MAX_THREADS",
    "WRITE_KNOBS",
    "WRITE_MODES",
    "WRITE_SETTINGS",
    "LoadSettings",
    "WriteSettings",
    "checked_field_names",
    "default_batches_ahead",
    "default_readers",
    "short_name",
]

KNOBS: dict[str, Knob] = {**WRITE_KNOBS, **LOAD_KNOBS}
