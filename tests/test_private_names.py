"""Each private name of another library that the product uses has a test of what it must do."""

import ast
import io
import re
import signal

import numba
import numpy as np
import pytest
from PIL import Image

from tests.support import ROOT, run_python

_PRIVATE = re.compile(r"_[a-zA-Z]\w*(?<!_)")
_DOCUMENTED = {"_thread", "_asdict", "_fields", "_make", "_replace"}
"""The standard library documents these, in spite of their underscores."""


def foreign_private_names():
    used, ours = set(), set()
    for file in (*ROOT.glob("loaders/**/*.py"), *ROOT.glob("workbench/**/*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            match node:
                case ast.Attribute(attr=name, ctx=ast.Load()) | ast.keyword(arg=str(name)):
                    used.add(name)
                case ast.alias(name=path) | ast.ImportFrom(module=str(path)):
                    used.update(path.split("."))
                case ast.Call(
                    func=ast.Name("getattr" | "hasattr"), args=[_, ast.Constant(name), *_]
                ):
                    used.add(name)
                case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(str(name)), *_]):
                    used.add(name)
                case ast.Attribute(attr=name) | ast.Name(name, ast.Store()):
                    ours.add(name)
                case ast.FunctionDef(name) | ast.ClassDef(name):
                    ours.add(name)
    return set(filter(_PRIVATE.fullmatch, used - ours - _DOCUMENTED))


def test_every_one_has_its_test_here():
    tested = {name.removeprefix("test_name") for name in globals() if name.startswith("test_name_")}
    assert foreign_private_names() == tested


def test_name_signal():
    import _signal

    def handler(*_):
        pass

    usual = _signal.signal(signal.SIGINT, handler)
    try:
        assert _signal.getsignal(signal.SIGINT) is signal.getsignal(signal.SIGINT) is handler
    finally:
        signal.signal(signal.SIGINT, usual)


def test_name_register_atexit():
    code = """
        import threading
        released = threading.Event()
        threading.Thread(target=lambda: print(released.wait(20))).start()
        threading._register_atexit(released.set)
    """
    assert run_python(code).stdout == "True\n"


def test_name_new():
    image = Image.new("RGB", (2, 2))
    image.info["comment"] = b"mine"
    twin = image._new(image.im)
    twin.info = {}
    image.putpixel((0, 0), (9, 9, 9))
    twin.save(file := io.BytesIO(), "JPEG")
    assert (twin.getpixel((0, 0)), b"mine" in file.getvalue()) == ((9, 9, 9), False)


def test_name_strip_protocol():
    fsspec = pytest.importorskip("fsspec")
    assert fsspec.filesystem("memory")._strip_protocol("memory://a/b") == "/a/b"


def test_name_fingerprint():
    datasets = pytest.importorskip("datasets")
    prints = [datasets.Dataset.from_dict({"a": [n]})._fingerprint for n in (1, 1, 2)]
    assert prints[0] == prints[1] != prints[2]


def test_name_policies():
    from torchvision.transforms import v2

    (name, probability, _), _ = v2.AutoAugment()._policies[0]
    assert (name, probability) == ("Posterize", 0.4)


def test_name_getvalue():
    from loaders.native import address_of, array_at

    values = np.arange(3, dtype=np.int64)
    assert numba.njit(lambda at: array_at(at, 3, np.int64).sum())(address_of(values)) == 3


def test_name_nrt():
    with pytest.raises(Exception, match="NRT"):
        numba.njit(_nrt=False)(lambda: np.zeros(1))()
