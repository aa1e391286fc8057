"""Which stage of loading a function belongs to, judged by its module and its name."""

import functools
import io
import re
import site
import sys
import sysconfig
from types import CodeType
from typing import Any, Literal, NamedTuple

Stage = Literal["read", "decode", "transform", "collate"]

_STAGE_BY_NAME: tuple[tuple[Stage, str], ...] = (
    ("read", r"(tarfile|zipfile|gzip|fsspec|s3fs|botocore|requests|urllib3?|http|h5py|zarr)\..*"),
    ("read", r"webdataset\.(tariterators|gopen|cache)\..*"),
    ("read", r"datasets\.(table\..*|formatting\.formatting\.(query_table|.*Extractor\..*))"),
    ("read", r"torchvision\.io\.image\.read_file|numpy\..*\.load|torch\.serialization\.load"),
    ("decode", r"PIL\.(ImageFile|\w+ImagePlugin)\..*"),
    ("decode", r"PIL\.(Image\.open|Image\.Image\.convert|ImageOps\.exif_transpose)"),
    ("decode", r"torchvision\.io\.image\.(decode|read)_\w+"),
    ("decode", r"(turbojpeg|jpeg4py|imageio|tifffile|pydicom|torchcodec|skimage\.io)\..*"),
    ("decode", r"datasets\.features\.image\..*|webdataset\.autodecode\..*"),
    ("decode", r".*\.(imread|imdecode|imfrombytes)"),
    ("collate", r"webdataset\.filters\.default_collation_fn"),
)
"""Patterns for a library function's module and qualified name."""
_TRANSFORM_MODULES = re.compile(
    r"(torchvision\.transforms|albumentations|timm\.data|kornia|monai\.transforms|imgaug)\b"
)
_FRAMEWORKS = ("torch", "torchvision", "timm", "datasets", "webdataset", "loaders", "workbench")
_DECODING_CALL = re.compile(r"(decode|imread)\w*\(")


class Role(NamedTuple):
    """What a function does for a dataset."""

    stage: Stage
    name: str


@functools.cache
def library_role(module: str, code: CodeType) -> Role | None:
    """The role of a library's Python function, if it reads, decodes or collates."""
    full_name = f"{module}.{code.co_qualname}"
    for stage, pattern in _STAGE_BY_NAME:
        if re.fullmatch(pattern, full_name):
            return Role(stage, f"{module.partition('.')[0]}.{code.co_qualname}")
    return None


def builtin_role(function: Any) -> Role | None:
    """The role of a function that is written in C, if it is OpenCV's or works on a file."""
    name = function.__name__
    if vars(sys.modules.get("cv2", io)).get(name) is function and function is not open:
        # A dataset's own cvtColor only puts the channels in order, as Pillow's convert does.
        is_decoding = name in ("imread", "imdecode", "cvtColor")
        return Role("decode" if is_decoding else "transform", f"cv2.{name}")
    is_of_a_file = isinstance(function.__self__, io.BufferedReader | io.FileIO)
    if is_of_a_file or function is open or name in ("fromfile", "pread"):
        return Role("read", name)
    return None


def stage_of_line(text: str) -> Stage:
    """The stage of a line's own time. Calls of Cython's decoders show in nothing but its text."""
    return "decode" if _DECODING_CALL.search(text) else "transform"


def is_library_transform(value: object) -> bool:
    """Whether an object's class is, or derives from, a transform of a known library."""
    kind: Any = type(value)
    return callable(value) and _is_transform_class(kind)


@functools.cache
def _is_transform_class(kind: type) -> bool:
    return any(_TRANSFORM_MODULES.match(str(base.__module__)) for base in kind.__mro__)


def is_users_code(module: str, code: CodeType, dataset_module: str) -> bool:
    """Whether the user can be expected to edit a function: it is not an installed library's."""
    package = module.partition(".")[0]
    if package in _FRAMEWORKS and not _hides_framework(package, code):
        return False
    is_installed = code.co_filename.startswith(_library_folders())
    return not is_installed or package == dataset_module.partition(".")[0]


def _hides_framework(package: str, code: CodeType) -> bool:
    """Many projects have a module `datasets` of their own."""
    return package == "datasets" and not code.co_filename.startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    return (sysconfig.get_path("stdlib"), "<frozen ", *installed)
