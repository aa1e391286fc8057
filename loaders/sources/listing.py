"""Listing a tree of folders: in parallel, and again only where it has changed."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import NamedTuple

from loaders.storage import cache
from loaders.storage.files import reporting_os_errors
from loaders.storage.locations import Location
from loaders.storage.remote import Url
from loaders.threads import ThreadPool

EXTENSIONS = (
    *[".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".ppm", ".bmp", ".pgm"],
    *[".tif", ".tiff", ".webp", ".gif", ".avif", ".heic", ".heif"],
)
HIDDEN = "hidden or system"
NOT_IMAGES = "not images"
_SYSTEM_NAMES = {
    *("__macosx", "__pycache__", "@eadir", "lost+found", "$recycle.bin"),
    *("system volume information", "thumbs.db", "desktop.ini"),
}
_LISTING_THREADS = 32
MIN_CACHED_IMAGES = 10_000
_MIN_CACHED_LISTING_S = 0.5
"""A listing is cached if it has MIN_CACHED_IMAGES images, or takes longer than this."""
SETTLED_NS = 3 * 10**9
"""A folder that changed more lately than this could change again within one tick of its clock."""


class FolderContents(NamedTuple):
    """What one folder holds. The order of these fields is their order in the cache.

    File names are sorted and joined into one string, with a NUL after each, since millions of
    separate strings would be slow to cache and to prefix.
    """

    stamp: list[int] | None
    """Values that change when the folder does, or None if they cannot be trusted."""
    images: str
    others: str
    subfolders: list[str]
    hidden: int
    """How many hidden or system entries were passed over."""
    image_bytes: Sequence[int] = ()
    """The images' sizes. Only object storage lists them."""

    @property
    def image_count(self) -> int:
        return self.images.count("\0")


Tree = dict[str, FolderContents]
"""Each folder's contents, by its path from the root. The root's own path is empty."""
_Ancestors = frozenset[tuple[int, int]]
"""The device and inode numbers of the folders on the way from the root."""


def is_hidden(name: str) -> bool:
    """Says whether a file or folder is hidden, or belongs to the operating system."""
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_image(name: str) -> bool:
    """Says whether a name ends like an image's."""
    return name.lower().endswith(EXTENSIONS)


class Entries(NamedTuple):
    """The visible names directly in a folder, sorted. Those of images are left out."""

    subfolders: list[str]
    files: list[str]


def entries_of(root: Location) -> Entries:
    if isinstance(root, Url):
        found = root.entries()
    else:
        with reporting_os_errors("list", root), os.scandir(root) as listed:
            found = {entry.name: entry.is_dir() for entry in listed if not is_image(entry.name)}
    visible = sorted(name for name in found if not is_hidden(name))
    files = [name for name in visible if not found[name] and not is_image(name)]
    return Entries([name for name in visible if found[name]], files)


def subfolders(root: Location) -> list[str]:
    """Lists the visible folders directly in `root`, sorted."""
    return entries_of(root).subfolders


def list_tree(root: Location) -> Tree:
    """Lists a folder and all below it. Links are followed, except back to a folder above."""
    if isinstance(root, Url):
        return _list_objects(root)
    start_s = time.monotonic()
    key = ["tree", os.path.realpath(root)]
    cached = {name: FolderContents(*row[:5]) for name, row in (cache.recall(key) or {}).items()}
    tree = _walk(root, cached)
    is_large = sum(contents.image_count for contents in tree.values()) >= MIN_CACHED_IMAGES
    is_slow = time.monotonic() - start_s > _MIN_CACHED_LISTING_S
    if tree != cached and (cached or is_large or is_slow):
        cache.keep(key, tree)
    return tree


class _Visit(NamedTuple):
    """The result of looking at one folder."""

    folder: str
    contents: FolderContents | None
    """None for a link back to a folder above."""
    ancestors: _Ancestors
    """The ancestors of its subfolders, which include the folder itself."""


def _walk(root: Location, cached: Tree) -> Tree:
    """Visits every folder in a pool of threads, each as soon as its parent has been listed."""
    tree: Tree = {}
    finished: SimpleQueue[Future[_Visit]] = SimpleQueue()
    pool = ThreadPool(_LISTING_THREADS, "loaders-list")

    def submit(folder: str, ancestors: _Ancestors) -> None:
        future = pool.submit(_visit, root, folder, ancestors, cached.get(folder))
        future.add_done_callback(finished.put)

    try:
        submit("", frozenset())
        unfinished = 1
        while unfinished:
            visit = finished.get().result()
            unfinished -= 1
            if visit.contents:
                tree[visit.folder] = visit.contents
                for name in visit.contents.subfolders:
                    submit(os.path.join(visit.folder, name), visit.ancestors)
                    unfinished += 1
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return tree


def _visit(
    root: Location, folder: str, ancestors: _Ancestors, cached: FolderContents | None
) -> _Visit:
    """Lists one folder, unless its cached listing still holds."""
    path = os.path.join(root, folder)
    with reporting_os_errors("list", path):
        status = os.stat(path)
        identity = (status.st_dev, status.st_ino)
        if identity in ancestors:
            return _Visit(folder, None, ancestors)
        stamp = [status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_nlink]
        if cached and cached.stamp == stamp:
            return _Visit(folder, cached, ancestors | {identity})
        changed_ns = max(status.st_mtime_ns, status.st_ctime_ns)
        # Object stores that are mounted as folders may give every folder the time 0.
        is_settled = status.st_mtime_ns > 0 and changed_ns < time.time_ns() - SETTLED_NS
        contents = _list(path, stamp if is_settled else None, status.st_nlink)
        return _Visit(folder, contents, ancestors | {identity})


def _list(path: str, stamp: list[int] | None, link_count: int) -> FolderContents:
    with os.scandir(path) as listing:
        entries = {entry.name: entry for entry in listing}
    visible = sorted(name for name in entries if not is_hidden(name))
    # On some shares, asking whether an entry is a folder is a round trip. So one that is named
    # like an image is asked only if the link count says that a folder may be unaccounted for.
    # A folder has two links, and one more for each subfolder.
    folders = {name for name, entry in entries.items() if not is_image(name) and entry.is_dir()}
    if link_count != 2 + len(folders):
        folders = {name for name, entry in entries.items() if entry.is_dir()}
    files = [name for name in visible if name not in folders]
    images, others = _joined_images_and_others(files)
    return FolderContents(
        stamp=stamp,
        images=images,
        others=others,
        subfolders=[name for name in visible if name in folders],
        hidden=len(entries) - len(visible),
    )


def _joined_images_and_others(sorted_names: list[str]) -> tuple[str, str]:
    images = "".join(f"{name}\0" for name in sorted_names if is_image(name))
    others = "".join(f"{name}\0" for name in sorted_names if not is_image(name))
    return images, others


def _list_objects(root: Url) -> Tree:
    """Lists a prefix in object storage. It is never cached: nothing shows that it has changed."""
    sizes_bytes = root.sizes_below()
    tree = tree_of(list(sizes_bytes))
    for folder, contents in tree.items():
        names = split_names(joined_image_paths(tree, [folder]))
        tree[folder] = contents._replace(image_bytes=[sizes_bytes[name] for name in names])
    return tree


def tree_of(paths: list[str]) -> Tree:
    """Builds a tree from the paths of files, such as an archive's members.

    The root counts the hidden files of the whole tree.
    """
    files: dict[str, list[str]] = {"": []}
    hidden = 0
    for path in paths:
        if any(map(is_hidden, path.split("/"))):
            hidden += 1
        else:
            folder, _, name = path.rpartition("/")
            files.setdefault(folder, []).append(name)
    children: dict[str, set[str]] = {}
    for folder in list(files):
        while folder:
            folder, _, child = folder.rpartition("/")
            children.setdefault(folder, set()).add(child)
            files.setdefault(folder, [])
    tree = {}
    for folder, names in files.items():
        images, others = _joined_images_and_others(sorted(names))
        tree[folder] = FolderContents(
            stamp=None,
            images=images,
            others=others,
            subfolders=sorted(children.get(folder, ())),
            hidden=0 if folder else hidden,
        )
    return tree


def joined_image_paths(tree: Tree, folders: list[str], root: str = "") -> str:
    """Joins the paths of these folders' images, each with `root` before it and a NUL after it."""
    return "".join(_prefixed(os.path.join(root, name, ""), tree[name].images) for name in folders)


def other_files(tree: Tree, folders: list[str]) -> list[str]:
    """Lists the paths of these folders' files that are not named like images."""
    joined = "".join(_prefixed(os.path.join(name, ""), tree[name].others) for name in folders)
    return split_names(joined)


def _prefixed(prefix: str, joined_names: str) -> str:
    if not joined_names:
        return ""
    return prefix + joined_names[:-1].replace("\0", "\0" + prefix) + "\0"


def split_names(joined_names: str) -> list[str]:
    """Splits names that each end in a NUL."""
    return joined_names.split("\0")[:-1]


def count_ignored(tree: Tree) -> Counter[str]:
    """Counts the files that are no samples, by reason. A reason with no files is left out."""
    counts = {
        HIDDEN: sum(contents.hidden for contents in tree.values()),
        NOT_IMAGES: sum(contents.others.count("\0") for contents in tree.values()),
    }
    return Counter({reason: count for reason, count in counts.items() if count})
