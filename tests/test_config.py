import functools

import numpy as np
import pytest
import torch

from loaders import Loader, LoaderError, LoaderWarning
from loaders import transforms as T
from loaders.config import read_config
from tests.support import TRAIN

CONFIG = """\
version = 1
[write]
write_mode = "jpg"  # é
[load]
batch_size = 32
order = "random"
drop_last = true
transforms = [{ name = "RandomResizedCrop", size = 56 }, { name = "RandomHorizontalFlip" }]
"""


@pytest.fixture
def config(tmp_path):
    def save(text=CONFIG, encoding="utf-8"):
        (tmp_path / "loader.toml").write_bytes(text.encode(encoding))
        return tmp_path / "loader.toml"

    return save


def same_first_batch(left, right):
    return all(map(torch.equal, next(iter(left)), next(iter(right))))


@pytest.mark.filterwarnings("error")
def test_a_config_gives_the_loader_that_its_keywords_give(config, records):
    steps = [T.RandomResizedCrop(56), T.RandomHorizontalFlip()]
    by_hand = Loader(records, 32, order="random", transforms=steps, seed=4)
    assert same_first_batch(Loader.from_config(config(), records, seed=4), by_hand)


def test_validation_is_in_order_whole_and_not_random(config, records):
    val = Loader.from_config(config(), records, split="val", batch_size=50)
    assert len(val) == 4
    assert same_first_batch(val, Loader(records, 50, transforms=[T.Resize(64), T.CenterCrop(56)]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(config, encoding, newline):
    assert read_config(config()) == read_config(config(CONFIG.replace("\n", newline), encoding))


def test_a_file_that_is_not_text_is_refused(records):
    for path in (records, min(TRAIN.glob("*/*"))):
        with pytest.raises(LoaderError, match=f"{path.name}.* a loader config"):
            read_config(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch_size", "bacth_size", r"'bacth_size' in \[load\]. Did you mean 'batch_size'"),
        ("[load]", "[laod]", "Did you mean 'load'"),
        ("[load]", "[load.valid]\n[load]", "Did you mean 'val'"),
        ("write_mode", "mode", r"in \[write\]"),
        ("RandomResizedCrop", "RandomResizeCrop", "Did you mean 'RandomResizedCrop'"),
        ("RandomHorizontalFlip", "os.system", "cannot be 'os.system'"),
        ("size = 56", "szie = 56", "Did you mean 'size'"),
        (", size = 56", "", "needs a size"),
        ("= 32", '= "32"', "batch_size must be a whole number"),
        ("= 32", "= ", "not valid TOML.*line 5"),
        ("version = 1", "version = 2", "needs a newer"),
        (CONFIG, "", "neither"),
    ],
)
def test_mistakes_are_named(config, old, new, message):
    with pytest.raises(LoaderError, match=f"loader.toml.*{message}"):
        read_config(config(CONFIG.replace(old, new)))


def test_a_misspelt_override_gets_a_suggestion(config, records):
    with pytest.raises(LoaderError, match="Did you mean 'num_workers'"):
        Loader.from_config(config(), records, workers=2)


def test_other_data_or_another_machine_gets_a_warning(config, records):
    with pytest.warns(LoaderWarning, match=r"'jpeg_quality': 75.*was written with.*90"):
        Loader.from_config(config(CONFIG.replace("[write]", "[write]\njpeg_quality = 75")), records)
    with pytest.warns(LoaderWarning, match="is not a record file"):
        Loader.from_config(config(), TRAIN)
    with pytest.warns(LoaderWarning, match="tuned for 999 cores"):
        Loader.from_config(config(CONFIG + "[tuned_for]\ncores = 999"), records)


def test_a_function_is_only_a_name_until_it_is_passed_again(config, records):
    def invert(image):
        return 255 - image

    path = config(CONFIG.replace('"RandomHorizontalFlip"', '"Function", label = "invert"'))
    with pytest.raises(LoaderError, match=r"functions=\[invert\]"):
        Loader.from_config(path, records)
    by_hand = Loader(records, 32, order="random", transforms=[T.RandomResizedCrop(56), invert])
    assert same_first_batch(Loader.from_config(path, records, functions=[invert]), by_hand)


def test_a_partial_is_not_mistaken_for_its_function(config, records):
    path = config(CONFIG.replace('"RandomHorizontalFlip"', '"Function", label = "flip(...)"'))
    with pytest.raises(LoaderError, match="Pass it again"):
        Loader.from_config(path, records, functions=[np.flip])
    assert next(
        iter(Loader.from_config(path, records, functions=[functools.partial(np.flip, axis=0)]))
    )
    with pytest.raises(LoaderError, match="a list of functions"):
        Loader.from_config(path, records, functions=np.flip)
