"""The views of an image share a decode where that is cheaper, and get the same pixels."""

import io

import numpy as np
import pytest
from PIL import Image

import loaders
from loaders import transforms as T
from loaders.imaging import buffers
from loaders.imaging.decoder import Decoder
from loaders.loading.engine import threads
from loaders.native import memory_at
from loaders.transforms.spatial import PlacedCrop
from tests.imaging.baseline import SUBSAMPLINGS, jpeg
from tests.support import encoded, photo, psnr_db, write

DINO = [[T.RandomResizedCrop(64, (0.32, 1), interpolation="bicubic")]] * 2 + [
    [T.RandomResizedCrop(32, (0.05, 0.32), interpolation="bicubic"), T.RandomHorizontalFlip()]
] * 8
MIXED = [
    [T.RandomResizedCrop(100)],
    [T.RandomResizedCrop(8), T.RandomVerticalFlip()],
    [T.RandomCrop(150)],
    [T.RandomResizedCrop(90, interpolation="nearest")],
    [T.CenterCrop(500), T.Resize(20)],
    [T.RandomResizedCrop(60, (0.001, 0.01))],
] * 2


def stored(tmp_path, files):
    tmp_path.mkdir(exist_ok=True)
    rgb = {"image": loaders.fields.Image(3)}
    return write(files, tmp_path / "a.records", write_mode="original", fields=rgb)


def views_of(path, transforms):
    """The first batch's views, each as an array of images, and the calls that went to Python."""
    loader = loaders.Loader(path, 64, transforms=transforms, num_workers=1)
    ((views, *_),) = loader
    calls = loader._timeline[0].jobs["python_calls"].sum()
    return [view.permute(0, 2, 3, 1).numpy() for view in views], calls


def each_alone(path, chains):
    """Each view with its own draws, but with only single pixels as other views."""
    idle = [T.CenterCrop(1)]
    return [views_of(path, [T.Views([idle] * n + [chain])])[0][n] for n, chain in enumerate(chains)]


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("chains", [DINO, MIXED])
def test_a_shared_decode_changes_no_pixel(tmp_path, chains):
    files = [jpeg(size, kind) for size in [(203, 301), (701, 933)] for kind in SUBSAMPLINGS]
    files += [jpeg((203, 301), "4:2:0", exif=turned(n), restart_marker_blocks=3) for n in (3, 6)]
    files += [encoded(photo(160, 170), "PNG", exif=turned(n)) for n in (1, 8)]
    path = stored(tmp_path, files)
    views, python_calls = views_of(path, [T.Views(chains)])
    assert python_calls == 2
    for view, alone in zip(views, each_alone(path, chains), strict=True):
        assert np.array_equal(view, alone)


@pytest.mark.parametrize("chains", [DINO, MIXED])
def test_a_progressive_jpeg_is_decoded_once(tmp_path, decoder, chains):
    files = [
        jpeg((701, 933), kind, progressive=is_on) for kind in ("4:2:0", "grey") for is_on in (0, 1)
    ]
    progressive, python_calls = views_of(stored(tmp_path, files[1::2]), [T.Views(chains)])
    baseline, _ = views_of(stored(tmp_path / "other", files[::2]), [T.Views(chains)])
    assert python_calls == 2 * (decoder == "simplejpeg")
    assert min(map(psnr_db, progressive, baseline)) > 42


@pytest.mark.parametrize(("side", "is_shared"), [(60, False), (300, True)])
def test_crops_share_only_if_their_union_is_cheaper(tmp_path, monkeypatch, side, is_shared):
    decoders = []
    monkeypatch.setattr(threads, "Decoder", lambda *a: decoders.append(Decoder(*a)) or decoders[-1])
    views_of(stored(tmp_path, [jpeg((400, 400), "4:2:0")]), [T.FiveCrop(side)])

    def has_planes(scratch):
        entries = (memory_at(d.state[scratch] + 24 * buffers.PLANES, 8) for d in decoders)
        return any(map(any, entries))

    assert has_planes("shared_scratch") == is_shared
    assert has_planes("scratch") != is_shared


def test_damage_between_the_crops_harms_none_of_them(tmp_path):
    data = jpeg((256, 256), "4:2:0", restart_marker_blocks=4)
    damaged = bytearray(data)
    del damaged[data.index(b"\xff\xda") + 15 : data.index(b"\xff\xd0")]  # The top left tile.
    crops = [T.Views([[PlacedCrop(180, corner)] for corner in ((0, 1), (1, 0), (1, 1))])]
    wanted, _ = views_of(stored(tmp_path, [data]), crops)
    (tmp_path / "folder" / "cat").mkdir(parents=True)
    (tmp_path / "folder" / "cat" / "garbled.jpg").write_bytes(damaged)
    got, python_calls = views_of(tmp_path / "folder", crops)
    assert np.array_equal(got, wanted)
    assert python_calls == 0


def test_each_field_has_its_own_decode(tmp_path):
    left, right = photo(40, 50), photo(40, 50).rotate(180)
    types = {"left": loaders.fields.Image(3), "right": loaders.fields.Image(3)}
    for kind, options in (("PNG", {}), ("JPEG", {"progressive": True}), ("JPEG", {})):
        files = [encoded(image, kind, **options) for image in (left, right)]
        path = write(
            [tuple(files)], tmp_path / f"{kind}{len(options)}", write_mode="original", fields=types
        )
        ((views, single),) = loaders.Loader(path, 1, transforms={"left": [T.Views([[], []])]})
        for got, data in zip([*views, single], [files[0], *files], strict=True):
            assert np.array_equal(got[0].permute(1, 2, 0), Image.open(io.BytesIO(data)))
