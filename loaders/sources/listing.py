"""Listing a tree: in parallel, and again only where it has changed."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NamedTuple

from loaders.storage import cache
from loaders.storage.files import reporting_os_errors
from loaders.storage.locations import Location
from loaders.storage.remote import Url
from loaders.threads import ThreadPool

EXTENSIONS = (
    *[".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".ppm", ".bmp", ".pgm"],
    *[".tif", ".tiff", ".webp", ".gif", ".avif"],
)
HIDDEN, NOT_IMAGES = "hidden or system", "not images"
_SYSTEM_NAMES = {
    *("__macosx", "__pycache__", "@eadir", "lost+found", "$recycle.bin"),
    *("system volume information", "thumbs.db", "desktop.ini"),
}
_THREADS = 32
WORTH_KEEPING_FILES, _WORTH_KEEPING_S = 10_000, 0.5
SETTLED_NS = 3 * 10**9
"""A folder that changed more lately than this could change again within one tick of its clock."""


class Folder(NamedTuple):
    """Names are sorted, and each ends in a NUL."""

    stamp: list[int] | None
    """What shows whether it has changed."""
    images: str
    others: str
    subfolders: list[str]
    hidden: int
    image_bytes: Sequence[int] = ()
    """Only from object storage, which lists sizes too."""


Tree = dict[str, Folder]
"""By path from the root, which is ""."""


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_image(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def subfolders(root: Location) -> list[str]:
    if isinstance(root, Url):
        return sorted(
            n for n, is_folder in root.entries().items() if is_folder and not is_hidden(n)
        )
    with reporting_os_errors("list", root), os.scandir(root) as entries:
        return sorted(
            e.name for e in entries if not is_hidden(e.name) and not is_image(e.name) and e.is_dir()
        )


def list_tree(root: Location) -> Tree:
    """Links are followed, except back to a folder above."""
    if isinstance(root, Url):
        return _list_objects(root)
    start_s, key = time.monotonic(), ["tree", os.path.realpath(root)]
    known = {place: Folder(*folder[:5]) for place, folder in (cache.recall(key) or {}).items()}
    tree: Tree = {}
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    pool = ThreadPool(_THREADS, "loaders-list")

    def visit(place: str, above: frozenset[tuple[int, int]]) -> Any:
        path = os.path.join(root, place)
        with reporting_os_errors("list", path):
            status = os.stat(path)
            if (identity := (status.st_dev, status.st_ino)) in above:
                return place, None, above
            # Object stores that are mounted as folders may give every folder the time 0.
            stamp = [status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_nlink]
            is_settled = status.st_mtime_ns > 0 and max(stamp[:2]) < time.time_ns() - SETTLED_NS
            if place in known and known[place].stamp == stamp:
                return place, known[place], above | {identity}
            return (
                place,
                _list(path, stamp if is_settled else None, status.st_nlink),
                above | {identity},
            )

    try:
        pool.submit(visit, "", frozenset()).add_done_callback(finished.put)
        waiting = 1
        while waiting:
            place, folder, above = finished.get().result()
            waiting -= 1
            if folder:
                tree[place] = folder
                waiting += len(folder.subfolders)
                for name in folder.subfolders:
                    pool.submit(visit, os.path.join(place, name), above).add_done_callback(
                        finished.put
                    )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    files = sum(folder.images.count("\0") for folder in tree.values())
    if tree != known and (
        known or files >= WORTH_KEEPING_FILES or time.monotonic() - start_s > _WORTH_KEEPING_S
    ):
        cache.keep(key, tree)
    return tree


def _list_objects(root: Url) -> Tree:
    """Never cached: nothing shows that a prefix has changed."""
    sizes = root.sizes_below()
    tree = tree_of(list(sizes))
    for place, folder in tree.items():
        names = paths_in(tree, [place]).split("\0")[:-1]
        tree[place] = folder._replace(image_bytes=[sizes[name] for name in names])
    return tree


def _list(path: str, stamp: list[int] | None, links: int) -> Folder:
    with os.scandir(path) as listing:
        entries = {entry.name: entry for entry in listing}
    shown = sorted(name for name in entries if not is_hidden(name))
    # On some shares, asking whether an entry is a folder is a round trip. So one that is named
    # like an image is asked only if the count of links says that a folder may be unaccounted for.
    folders = {name for name, e in entries.items() if not is_image(name) and e.is_dir()}
    if links != 2 + len(folders):
        folders = {name for name, entry in entries.items() if entry.is_dir()}
    files = [name for name in shown if name not in folders]
    return Folder(
        stamp,
        "".join(f"{name}\0" for name in files if is_image(name)),
        "".join(f"{name}\0" for name in files if not is_image(name)),
        [name for name in shown if name in folders],
        len(entries) - len(shown),
    )


def tree_of(names: list[str]) -> Tree:
    """The same, from the paths of an archive's files."""
    by_folder: dict[str, list[str]] = {"": []}
    hidden = 0
    for name in names:
        if any(map(is_hidden, name.split("/"))):
            hidden += 1
        else:
            folder, _, base = name.rpartition("/")
            by_folder.setdefault(folder, []).append(base)
    below: dict[str, set[str]] = {}
    for place in list(by_folder):
        while place:
            place, _, base = place.rpartition("/")
            below.setdefault(place, set()).add(base)
            by_folder.setdefault(place, [])
    return {
        place: Folder(
            None,
            "".join(f"{name}\0" for name in sorted(files) if is_image(name)),
            "".join(f"{name}\0" for name in sorted(files) if not is_image(name)),
            sorted(below.get(place, ())),
            0 if place else hidden,
        )
        for place, files in by_folder.items()
    }


def paths_in(tree: Tree, places: list[str], kind: str = "images", root: str = "") -> str:
    """Those of these folders' "images" or "others", each ending in a NUL."""
    parts = []
    for place in places:
        if names := getattr(tree[place], kind):
            prefix = os.path.join(root, place, "")
            parts += [prefix, names[:-1].replace("\0", "\0" + prefix), "\0"]
    return "".join(parts)


def passed_over(tree: Tree) -> Counter[str]:
    counts = {
        HIDDEN: sum(folder.hidden for folder in tree.values()),
        NOT_IMAGES: sum(folder.others.count("\0") for folder in tree.values()),
    }
    return +Counter(counts)
