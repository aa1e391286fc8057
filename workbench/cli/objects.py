"""Python objects that are named on the command line, as in `--transforms train.py:augment`."""

import functools
import importlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

_NAME = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<attribute>[\w.]+)(?P<call>\(\))?")


def names_an_object(text: str) -> bool:
    """Whether an argument that may also be a path is of the form file.py:name."""
    found = _NAME.fullmatch(text)
    return bool(found and found["module"].endswith(".py"))


def open_data(text: str, source_options: dict[str, Any]) -> Any:
    """Opens the training data at a path, or gives the DataLoader or the dataset that is named."""
    from workbench.measuring.data.splits import open_training
    from workbench.measuring.dataloaders.examining import is_dataloader

    data = load_object("The data", text) if names_an_object(text) else text
    if is_dataloader(data) and not source_options:
        return data
    return open_training(data, **source_options)


def load_object(option: str, text: str) -> Any:
    """Imports a file or a module, and gives an object of it. With "()" at the end, it is called."""
    from loaders import LoaderError
    from loaders.errors import did_you_mean

    found = _NAME.fullmatch(text)
    if not found:
        raise LoaderError(
            f"{option} names a Python object, such as train.py:augment or 'train.py:make()', "
            f"not {text!r}."
        )
    if found["module"].endswith(".py") and not os.path.isfile(found["module"]):
        raise LoaderError(f"{option}: there is no file {found['module']}.")
    try:
        value: Any = _import(found["module"])
    except (Exception, SystemExit) as error:
        raise LoaderError(
            f"{option}: importing {found['module']} raised {error!r}. Code that should run only "
            'in a script belongs under `if __name__ == "__main__":`.'
        ) from error
    for name in found["attribute"].split("."):
        if not hasattr(value, name):
            hint = did_you_mean(name, [known for known in dir(value) if not known.startswith("_")])
            raise LoaderError(f"{option}: {found['module']} has no {found['attribute']}. {hint}")
        value = getattr(value, name)
    try:
        return value() if found["call"] else value
    except Exception as error:
        raise LoaderError(f"{option}: calling {text} raised {error!r}.") from error


@functools.cache
def _import(name: str) -> ModuleType:
    """Imports a file as Python would run it: with its folder first on the path."""
    if not name.endswith(".py"):
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(name)
    import cloudpickle

    file = Path(name).absolute()
    sys.path.insert(0, str(file.parent))
    module_name = f"<{file.stem}>"  # No import can name it, so it hides no other module.
    spec = importlib.util.spec_from_file_location(module_name, file)
    assert spec
    assert spec.loader
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    cloudpickle.register_pickle_by_value(module)  # So that no trial process runs the file again.
    return module
