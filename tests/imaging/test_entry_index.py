"""Entry indexes, as the Loader builds them and as record files store them."""

import pickle

import numpy as np
import pytest

import loaders
from loaders import fields
from loaders import transforms as T
from loaders.imaging.jpeg.workspace import FRAME
from loaders.native import memory_at
from loaders.records.index import Index
from loaders.storage.locations import open_file
from tests.imaging.baseline import SUBSAMPLINGS, Direct, jpeg
from tests.support import AUGMENT, encoded, images_of, photo, write

FILES = [jpeg((200 + n, 300 - n), SUBSAMPLINGS[n % 5], optimize=n % 2 > 0) for n in range(40)]
RGB = {"image": fields.Image(3)}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos/cat").mkdir(parents=True)
    for number, data in enumerate(FILES):
        (tmp_path / f"photos/cat/{number:02}.jpg").write_bytes(data)
    return tmp_path / "photos"


def make_loader(data, **options):
    return loaders.Loader(data, 8, **{"transforms": AUGMENT} | options)


def epochs(loader, count=3):
    return np.array([images_of(loader) for _ in range(count)])


def without_indexes(data):
    return epochs(make_loader(data, entry_index_bytes=0))


def kept_bytes(loader):
    return loader._kept_indexes.used_bytes


@pytest.mark.parametrize("workers", [0, 3])
def test_indexes_are_built_once_and_change_no_pixel(folder, workers):
    loader = make_loader(folder, num_workers=workers)
    first = epochs(loader, 1)
    after_first = kept_bytes(loader)
    assert after_first == sum(len(Direct().index(data)) for data in FILES) > 0
    assert np.array_equal([*first, *epochs(loader, 2)], without_indexes(folder))
    assert kept_bytes(loader) == after_first


@pytest.mark.parametrize("budget_bytes", [0, 100, 2000, 5000])
def test_the_budget_is_kept(folder, budget_bytes):
    loader = make_loader(folder, entry_index_bytes=budget_bytes, num_workers=3)
    assert np.array_equal(epochs(loader), without_indexes(folder))
    assert budget_bytes - 1000 <= kept_bytes(loader) <= budget_bytes


def test_a_file_that_is_replaced_between_epochs_gives_its_new_pixels(tmp_path):
    """The two files have the same length, size and tables, so only their content differs."""
    images = photo(200, 200), photo(200, 200).rotate(90)
    old, new = (encoded(image, quality=90).ljust(30_000, b"\0") for image in images)
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/a.jpg").write_bytes(old)
    loader = make_loader(tmp_path, transforms=[T.CenterCrop(50)], head_start=False)
    before = images_of(loader)
    assert kept_bytes(loader)
    (tmp_path / "cat/a.jpg").write_bytes(new)
    after = images_of(loader)
    assert not np.array_equal(before, after)
    assert np.array_equal(after, images_of(make_loader(tmp_path, transforms=[T.CenterCrop(50)])))


def test_a_damaged_jpeg_gives_the_same_pixels_with_any_budget(folder):
    """Pillow decodes these files, to pixels that differ a little from those made of planes."""
    for file in folder.glob("cat/*"):
        data = file.read_bytes()
        file.write_bytes(data[: len(data) * 9 // 10] + b"\xff\xd9")
    assert np.array_equal(epochs(make_loader(folder)), without_indexes(folder))


def test_with_an_index_the_data_below_the_crop_is_left_alone():
    direct = Direct()
    data = jpeg((400, 100), "4:2:0")

    def unstuffed_bits(index):
        assert direct.ask(data, (0, 16, 0, 16), index=index) == 1
        return np.frombuffer(memory_at(direct.request["workspace"], FRAME.itemsize), FRAME)[
            "stream_bits"
        ].item()

    assert unstuffed_bits(direct.index(data)) < unstuffed_bits(b"") / 4


def test_a_pickled_loader_builds_its_own_indexes(folder):
    loader = make_loader(folder)
    epochs(loader, 1)
    twin = pickle.loads(pickle.dumps(loader))
    assert kept_bytes(twin) == 0
    assert np.array_equal(epochs(twin), epochs(loader))
    assert kept_bytes(twin) == kept_bytes(loader)


@pytest.mark.parametrize("options", [{}, {"shard_samples": 7}])
def test_originals_are_stored_with_their_indexes(tmp_path, folder, options):
    path = write(folder, tmp_path / "a", write_mode="original", **options)
    data = loaders.Dataset(path)
    assert [data._source.read("image", n) for n in range(len(FILES))] == FILES
    stored, built = make_loader(path, num_workers=0), make_loader(folder)
    assert np.array_equal(epochs(stored), epochs(built))
    assert kept_bytes(stored) < kept_bytes(built) / 2  # A read that was held up makes its own.


def test_each_field_and_view_gets_its_own_index(tmp_path):
    types = {"left": fields.Image(3), "note": fields.Text(), "right": fields.Image(3)}
    samples = [(left, "text", right) for left, right in zip(FILES, FILES[::-1], strict=True)]
    path = write(samples, tmp_path / "a", write_mode="original", fields=types)
    crop = [T.CenterCrop(64)]
    transforms = {"left": [T.Views([crop, crop])], "right": crop}
    loader = loaders.Loader(path, len(FILES), transforms=transforms, num_workers=0)
    (((first, second), _, right),) = loader
    assert first.equal(second)
    assert first.equal(right.flip(0))
    assert kept_bytes(loader) < sum(len(Direct().index(data)) for data in FILES) / 2


def test_stored_indexes_cost_at_most_3_percent(tmp_path, reference_data):
    path = write(reference_data / "photos", tmp_path / "a", write_mode="original")
    reader = loaders.Dataset(path)._source
    index_bytes = np.diff(reader.index.columns["entry_offsets"].whole())
    assert np.mean(index_bytes > 0) > 0.9
    assert (index_bytes + 8 <= 0.03 * reader.sample_bytes(np.arange(len(reader)))).all()


def test_files_with_nothing_to_index_have_no_such_column(tmp_path, folder):
    tiny = [
        jpeg((32, 32), "4:2:0"),
        encoded(photo(99, 99), "PNG"),
        jpeg((99, 99), "4:2:0", progressive=True),
    ]
    for source, mode in ((folder, "jpg"), (tiny, "original")):
        path = write(source, tmp_path / mode, write_mode=mode)
        assert "entry_offsets" not in Index(open_file(path)).columns


def test_damaged_stored_indexes_change_no_pixel(tmp_path, folder):
    path = write(folder, tmp_path / "a", write_mode="original")
    index = Index(open_file(path))
    data = np.fromfile(path, np.uint8)
    data[index.entry_indexes_offset : index.offset : 37] ^= 4
    data.tofile(path)
    loader = make_loader(path)
    assert np.array_equal(epochs(loader), without_indexes(folder))
    assert kept_bytes(loader) == index.offset - index.entry_indexes_offset


@pytest.mark.parametrize("options", [{"order": "quasi_random"}, {"os_cache": False}, "staged"])
def test_every_way_of_reading_gives_the_same_pixels(tmp_path, folder, options):
    path = write(folder, tmp_path / "a", write_mode="original", shard_samples=16)
    options = {"stage_to": tmp_path / "stage"} if options == "staged" else options
    loader = make_loader(
        path, transforms=[T.CenterCrop(64)], fields=["image", "sample_index"], **options
    )
    wanted = images_of(make_loader(folder, transforms=[T.CenterCrop(64)], entry_index_bytes=0))
    for _ in range(2):
        for images, numbers in loader:
            assert np.array_equal(images.permute(0, 2, 3, 1), np.array(wanted)[numbers])


def test_shards_with_and_without_indexes_make_one_dataset(tmp_path):
    files = [encoded(photo(70, 70), "PNG")] * 8 + FILES[:8] + [encoded(photo(80, 70), "PNG")] * 8
    whole = write(files, tmp_path / "a", write_mode="original", fields=RGB)
    shards = write(files, tmp_path / "b", write_mode="original", fields=RGB, shard_samples=8)
    assert np.array_equal(epochs(make_loader(shards)), epochs(make_loader(whole)))
