"""The scripts and the styles, each joined with its imports into one text for a page or a widget."""

import base64
import functools
import hashlib
import re
from importlib import resources

_IMPORT = re.compile(r'^(?:@import|import \{[^}]*\} from) "\./(.+)";\n', re.MULTILINE)
_NAMED_EXPORT = re.compile(r"^export (?!default)", re.MULTILINE)


@functools.cache
def script(entry: str) -> str:
    """Joins a module and all that it imports. They then share their top-level names."""
    return _NAMED_EXPORT.sub("", _joined("scripts", entry))


def script_digest(entry: str) -> str:
    """The digest by which a Content-Security-Policy allows this script, and no other."""
    return "sha256-" + base64.b64encode(hashlib.sha256(script(entry).encode()).digest()).decode()


@functools.cache
def style(entry: str) -> str:
    """Joins a style sheet and all that it imports, on one line: a notebook saves many copies."""
    return " ".join(_joined("styles", entry).split())


def _joined(folder: str, entry: str) -> str:
    texts: dict[str, str] = {}

    def add(name: str) -> None:
        text = (resources.files("workbench.views") / folder / name).read_text(encoding="utf-8")
        for imported in _IMPORT.findall(text):
            add(imported)
        texts.setdefault(name, _IMPORT.sub("", text))

    add(entry)
    return "\n".join(texts.values())
