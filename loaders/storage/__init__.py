"""Reading and writing bytes, in local files and in object storage.

The names here are those that the workbench uses. They are not public API.
"""

from loaders.storage.checksum import digest
from loaders.storage.extents import EXTENT, WHOLE_FILE
from loaders.storage.files import URL, PathLike, as_path, reporting_os_errors, write_text
from loaders.storage.locations import (
    Location,
    as_location,
    is_file,
    is_folder,
    is_same,
    location,
    open_file,
)
from loaders.storage.remote import Url
from loaders.storage.requests import request
from loaders.storage.strings import Strings

__all__ = [
    "EXTENT",
    "URL",
    "WHOLE_FILE",
    "Location",
    "PathLike",
    "Strings",
    "Url",
    "as_location",
    "as_path",
    "digest",
    "is_file",
    "is_folder",
    "is_same",
    "location",
    "open_file",
    "reporting_os_errors",
    "request",
    "write_text",
]
