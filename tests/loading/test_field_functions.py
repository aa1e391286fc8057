"""Functions for fields that are no images."""

from collections import UserDict

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from loaders import Loader, LoaderError, LoaderWarning, fields
from loaders import transforms as T
from tests.support import photo, write

BANDS = np.random.default_rng(0).integers(0, 999, (6, 13, 4, 5), np.int16)
CAPTIONS = ["a cat", "two dogs run", "", "a b c d e f", "é", "the end"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    mask = np.arange(48, dtype=np.uint8).reshape(6, 8)
    samples = [
        (photo(6, 8), n, CAPTIONS[n], BANDS[n], mask, [[1, 2, 3, 4]] * n) for n in range(1, 6)
    ]
    types = {
        "image": fields.Image(),
        "label": fields.Int(),
        "caption": fields.Text(),
        "bands": fields.Array("int16", (13, 4, 5)),
        "mask": fields.Mask(),
        "boxes": fields.Boxes(),
    }
    return write(samples, tmp_path_factory.mktemp("data") / "a", fields=types)


class Tokens(UserDict):
    """Like what Hugging Face's tokenisers give."""


def tokenise(caption):
    lengths = [len(word) for word in caption.split()][:4]
    ids = np.array(lengths + [0] * (4 - len(lengths)))
    return Tokens(ids=ids, mask=torch.from_numpy(ids > 0), words=len(lengths), share=0.5)


def flip(bands, rng):
    return bands[..., ::-1] if rng.random() < 0.5 else bands


def only(data, name, *functions, batch_size=5, **options):
    loader = Loader(data, batch_size, transforms={name: functions}, fields=[name], **options)
    return [entry for (entry,) in loader]


def test_results_are_collated_as_a_dataloader_would(data):
    [tokens] = only(data, "caption", str.upper, tokenise)
    wanted = default_collate([tokenise(caption) for caption in CAPTIONS[1:]])
    assert type(tokens) is Tokens
    torch.testing.assert_close(dict(tokens), dict(wanted))
    assert only(data, "label", lambda label: label / 2)[0].tolist() == [0.5, 1, 1.5, 2, 2.5]
    assert only(data, "caption", str.split) == [[caption.split() for caption in CAPTIONS[1:]]]
    assert only(data, "source_name", int)[0].tolist() == list(range(5))
    assert only(data, "bands", torch.nn.Flatten(0))[0].shape == (5, 260)


def test_rng_follows_the_seed_the_epoch_and_the_sample(data):
    def flips(**options):
        got = torch.cat(only(data, "bands", flip, **options)).numpy()
        is_flipped = [not np.array_equal(a, b) for a, b in zip(got, BANDS[1:], strict=True)]
        assert np.array_equal(got[is_flipped], BANDS[1:][is_flipped][..., ::-1])
        return is_flipped

    assert flips() == flips(batch_size=2, num_workers=0)
    assert len({tuple(flips(seed=seed)) for seed in range(4)}) > 2

    def paint(image, rng):
        return np.full_like(image, rng.integers(256))

    steps = {"image": paint, "label": lambda _, rng: rng.integers(256)}
    loader = Loader(data, 5, transforms=steps, fields=["image", "label"])
    [(images, first)], [(_, second)] = loader, loader
    assert images[:, 0, 0, 0].tolist() == first.tolist() != second.tolist()


def test_a_masks_or_boxes_function_runs_after_they_have_followed_the_image(data):
    def widen(mask):
        return mask.astype(np.int64)

    steps = {"image": [T.RandomHorizontalFlip(1)], "mask": widen, "boxes": lambda b: b[:, ::-1]}
    loader = Loader(data, 5, transforms=steps, fields=["mask", "boxes"])
    [(masks, boxes)] = loader
    assert (masks.dtype, masks[0, 0].tolist()) == (torch.int64, [7, 6, 5, 4, 3, 2, 1, 0])
    assert [rows.tolist() for rows in boxes] == [[[4, 7, 2, 5]] * n for n in range(1, 6)]
    assert "mask, after decoding:\n  in Python, with the GIL: widen" in loader.explain()


def test_an_error_names_the_sample_and_can_be_skipped(data):
    def first_word(caption):
        return caption.split()[0]

    with pytest.raises(LoaderError, match=r"Sample 1 .*first_word raised IndexError") as caught:
        only(data, "caption", first_word)
    assert isinstance(caught.value.__cause__, IndexError)
    steps = {"caption": first_word, "mask": np.negative}
    with pytest.warns(LoaderWarning, match="first_word"):
        [batch] = Loader(data, 5, transforms=steps, on_error="skip")
    assert (batch[1].tolist(), batch[2]) == ([1, 3, 4, 5], ["two", "a", "é", "the"])
    assert set(map(len, batch)) == {4}


def test_numpy_and_a_config_take_them(data, tmp_path):
    (config := tmp_path / "c.toml").write_text(
        '[load]\nbatch_size = 5\nfields = ["caption"]\n'
        'transforms = { caption = [{ name = "Function", label = "tokenise" }] }\n'
    )
    with pytest.raises(LoaderError, match=r"functions=\[tokenise\]"):
        Loader.from_config(config, data)
    [(tokens,)] = Loader.from_config(config, data, functions=[tokenise]).numpy()
    assert isinstance(tokens["ids"], np.ndarray)


@pytest.mark.slow
def test_tensorflow_takes_their_dicts(data):
    pytest.importorskip("tensorflow")
    steps = {"caption": lambda caption: dict(tokenise(caption)), "boxes": np.sum}
    loader = Loader(data, 5, transforms=steps, fields=["caption", "boxes"])
    with pytest.raises(LoaderError, match="not one tensor per batch"):
        loader.tf_dataset()
    loader = Loader(data, 5, transforms={"caption": steps["caption"]}, fields=["caption"])
    [(tokens,)] = loader.tf_dataset()
    assert tokens["ids"].numpy()[0].tolist() == [3, 4, 3, 0]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"caption": lambda text: np.zeros(len(text))}, r"shape \(12,\), and another \(0,\).*Pad"),
        ({"caption": lambda text: {text: 1}}, "keys differ"),
        ({"bands": [T.RandomHorizontalFlip()]}, "'bands' is no image"),
        ({"captoin": len}, "Did you mean 'caption'"),
        ({"image": [T.OneHot(9)], "label": abs}, "use the stored labels"),
    ],
)
def test_what_cannot_work_is_refused(data, steps, message):
    with pytest.raises(LoaderError, match=message):
        list(Loader(data, 5, transforms=steps))


def test_mask_dtype_casts_what_a_masks_function_gives(data):
    def load(function, **options):
        transforms = {"image": [T.MaskDtype("int64")], "mask": function}
        return next(
            iter(Loader(data, 2, transforms=transforms, fields=["image", "mask"], **options))
        )

    (_, mask), _ = load(lambda mask: mask[:, ::-1] > 0, collate_fn=list)
    assert (mask.dtype, mask[0].tolist()) == (torch.int64, [1] * 7 + [0])
    with pytest.raises(LoaderError, match="function gave a dict"):
        load(lambda mask: {"classes": mask})
