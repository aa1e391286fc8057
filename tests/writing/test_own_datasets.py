"""Writing datasets that were made for a DataLoader."""

import io
import random
import sqlite3
import tarfile
import threading
import time
import types
import warnings

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch.utils.data import ConcatDataset, Subset
from torchvision import transforms as v1
from torchvision.datasets import CocoDetection, FakeData, ImageFolder

import loaders
import workbench as wb
from loaders import Dataset, LoaderError, LoaderWarning, fields
from loaders.ffcv import DatasetWriter
from loaders.ffcv.fields import IntField, RGBImageField
from loaders.sources.objects.fetching import is_thread_safe
from loaders.writing import encoding
from tests.support import VAL, encoded, photo, write

COUNT = 200


class Items:
    def __init__(self, image_of):
        self.image_of = image_of

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return self.image_of(index), index


def pixels(index):
    return np.random.default_rng(index).integers(0, 256, (12, 16, 3), np.uint8)


def seeding_numpy(_):
    def image_of(index):
        np.random.seed(index)
        time.sleep(1e-4)
        return np.random.randint(0, 256, (12, 16, 3), np.uint8)

    return image_of


def seeding_torch_and_python(_):
    def image_of(index):
        torch.manual_seed(index)
        random.seed(index)
        time.sleep(1e-4)
        return torch.randint(0, random.randrange(9, 256), (12, 16, 3), dtype=torch.uint8).numpy()

    return image_of


def seeking_in_one_file(_):
    file = io.BytesIO(b"".join(pixels(index).tobytes() for index in range(COUNT)))

    def image_of(index):
        file.seek(index * 576)
        time.sleep(1e-4)
        return np.frombuffer(file.read(576), np.uint8).reshape(12, 16, 3)

    return image_of


def filling_one_buffer(_):
    buffer = pixels(0)

    def image_of(index):
        buffer[...] = pixels(index)
        return buffer

    return image_of


def drawing_on_one_image(_):
    canvas = Image.new("RGB", (16, 12))
    return lambda index: canvas.paste(Image.fromarray(pixels(index))) or canvas


def opening_lazily_from_one_archive(folder):
    with tarfile.open(folder / "images.tar", "w") as archive:
        for index in range(COUNT):
            data = encoded(Image.fromarray(pixels(index)), "PNG")
            member = tarfile.TarInfo(str(index))
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    archive = tarfile.open(fileobj=io.BytesIO((folder / "images.tar").read_bytes()))  # noqa: SIM115
    return lambda index: Image.open(archive.extractfile(str(index)))


def asking_sqlite(_):
    database = sqlite3.connect(":memory:")  # It refuses any other thread.
    return lambda index: pixels(database.execute("select ?", [index]).fetchone()[0])


HABITS = [
    seeding_numpy,
    seeding_torch_and_python,
    seeking_in_one_file,
    filling_one_buffer,
    drawing_on_one_image,
    opening_lazily_from_one_archive,
    asking_sqlite,
]


def by_ffcv(dataset, path):
    types = {"image": RGBImageField("raw"), "label": IntField()}
    DatasetWriter(path, types, num_workers=4).from_indexed_dataset(dataset)
    return path


WRITERS = {
    "file": lambda data, path: write(data, path, write_mode="raw", num_workers=4),
    "shards": lambda data, path: write(data, path, write_mode="raw", shard_samples=90),
    "generator": lambda data, path: write((data[n] for n in range(COUNT)), path, write_mode="raw"),
    "ffcv": by_ffcv,
}


@pytest.mark.filterwarnings("error::loaders.LoaderWarning")
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("habit", HABITS)
def test_what_is_stored_is_what_the_dataset_gives(habit, writer, tmp_path):
    dataset = Items(habit(tmp_path))
    stored = Dataset(WRITERS[writer](dataset, tmp_path / "out"))
    assert len(stored) == COUNT
    assert [n for n in range(COUNT) if not np.array_equal(stored[n][0], dataset[n][0])] == []


def test_a_sweep_surveys_such_a_dataset_in_the_callers_thread(tmp_path):
    survey = wb.sweep(Items(asking_sqlite(None)), scratch=tmp_path, start=False)._result.survey
    assert (len(survey.sizes), survey.problems) == (COUNT, {})


def test_only_fetching_is_serial_and_a_dataset_can_say_that_it_need_not_be(tmp_path, monkeypatch):
    fetchers, encoders, store = set(), set(), encoding.store_image
    dataset = Items(lambda index: fetchers.add(threading.get_ident()) or pixels(index))
    monkeypatch.setattr(
        encoding, "store_image", lambda *call: encoders.add(threading.get_ident()) or store(*call)
    )
    write(dataset, tmp_path / "a", num_workers=2)
    assert fetchers == {threading.get_ident()}
    assert encoders.isdisjoint(fetchers)
    dataset.thread_safe = True
    write(dataset, tmp_path / "b", num_workers=2)
    assert len(fetchers) > 1
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_slow_fetching_is_pointed_out_once(tmp_path, monkeypatch, capsys):
    clock = types.SimpleNamespace(now_s=0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr("loaders.writing.notices.time", clock)

    def slow(index):
        clock.now_s += 1
        return pixels(index)

    for image_of, hints in ((slow, 1), (pixels, 0)):
        assert loaders.write(Items(image_of), tmp_path / "a", num_workers=4).samples == COUNT
        assert capsys.readouterr().err.count("thread_safe = True") == hints


def test_which_datasets_are_fetched_in_threads():
    import datasets

    class Own(ImageFolder):
        def __getitem__(self, index):
            return super().__getitem__(index)

    folder, hugging_face = ImageFolder(VAL), datasets.Dataset.from_dict({"a": [1]})
    fixed = ImageFolder(VAL, v1.Compose([v1.Resize(32), v1.CenterCrop(32)]))
    safe = [folder, fixed, Subset(folder, [1]), folder + fixed, Dataset(VAL), hugging_face]
    unsafe = [
        Own(VAL),
        ImageFolder(VAL, v1.Compose([v1.Lambda(abs)])),
        ImageFolder(VAL, target_transform=abs),
        ImageFolder(VAL, loader=Image.open),
        ConcatDataset([folder, FakeData()]),
        hugging_face.with_transform(dict),
    ]
    assert list(map(is_thread_safe, safe + unsafe)) == [True] * 6 + [False] * 6


@pytest.mark.parametrize("form", [list, iter])
def test_an_opened_image_that_is_cut_short_is_a_bad_sample(form, tmp_path):
    whole = encoded(photo(64, 64))
    images = [Image.open(io.BytesIO(data)) for data in (whole, whole[:900], whole)]
    summary = loaders.write(form(images), tmp_path / "a", on_error="skip", progress=False)
    assert (summary.samples, [name for name, _ in summary.skipped]) == (2, ["1"])


def notices(source, path, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        write(source, path, **options)
    return " ".join(str(w.message) for w in caught if w.category is LoaderWarning)


def test_a_transform_that_was_left_on_is_pointed_out(tmp_path):
    steps = v1.Compose([v1.RandomResizedCrop(32), v1.ToTensor()])
    said = notices(ImageFolder(VAL, steps), tmp_path / "a", max_short_side=320)
    assert "it seems to augment" in said
    assert "float32 arrays of shape (3, 32, 32)" in said
    assert "max_short_side, write_mode" in said
    torch.manual_seed(0)
    assert "augment" in notices(ImageFolder(VAL, v1.RandomHorizontalFlip()), tmp_path / "a")
    assert not notices(ImageFolder(VAL, v1.Resize(32)), tmp_path / "a", max_short_side=20)
    with pytest.raises(LoaderError, match="another image each time"):
        wb.sweep(ImageFolder(VAL, v1.RandomResizedCrop(32)), scratch=tmp_path, start=False)


def test_arrays_that_are_meant_get_a_notice_only_for_a_cap_without_effect(tmp_path):
    maps, declared = [np.zeros((3, 32, 32), "f4")], {"depth": fields.Array("f4", (3, 32, 32))}
    assert not notices(maps, tmp_path / "a", fields=declared)
    said = notices(maps, tmp_path / "a", fields=declared, max_resolution=8)
    assert "max_resolution has no effect" in said


@pytest.fixture
def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(photo(48, 64), exif=exif)


@pytest.mark.parametrize("options", [{}, {"shard_samples": 40}])
def test_a_file_with_a_pil_image_that_was_not_turned_says_so(turned, tmp_path, options):
    images = [photo(48, 64)] * 99
    images[50] = Image.open(io.BytesIO(turned)).convert("RGB")  # It is in no probe.
    assert "upright=False" in notices(images, tmp_path / "a", **options)
    stored = Dataset(tmp_path / "a")
    assert not stored.fields["image"].upright
    assert {image.shape for (image,) in stored} == {(48, 64, 3)}

    assert not notices(images, tmp_path / "b", fields={"image": fields.Image(upright=False)})
    for upright in (turned, ImageOps.exif_transpose(images[50])):
        assert not notices([upright], tmp_path / "c")
        data = Dataset(tmp_path / "c")
        assert (data.fields["image"].upright, data[0][0].shape) == (True, (64, 48, 3))

    joined = Dataset(loaders.join([tmp_path / "c", tmp_path / "a"], tmp_path / "both").path)
    assert (joined.fields["image"].upright, joined[0][0].shape) == (False, (64, 48, 3))
    write([turned], tmp_path / "d", write_mode="original")
    joined = Dataset(loaders.join([tmp_path / "a", tmp_path / "d"], tmp_path / "mixed").path)
    assert (joined[50][0].shape, joined[-1][0].shape) == ((48, 64, 3), (64, 48, 3))
    write(Dataset(tmp_path / "d", upright=False), tmp_path / "e", write_mode="original")
    with pytest.raises(LoaderError, match="only one turns its images upright"):
        loaders.join([tmp_path / "d", tmp_path / "e"], tmp_path / "never")


def test_a_users_own_package_called_datasets_is_not_hugging_faces(tmp_path):
    members = {"__module__": "datasets.synthetic", "format": "RGB"}
    fetch = lambda self, index: Items.__getitem__(self, index)  # noqa: E731
    fetch.__module__ = "datasets.synthetic"
    dataset = type("Dataset", (Items,), members | {"__getitem__": fetch})(seeding_numpy(None))
    assert not is_thread_safe(dataset)
    stored = Dataset(write(dataset, tmp_path / "a", write_mode="raw", num_workers=4))
    assert all(np.array_equal(stored[n][0], dataset[n][0]) for n in range(COUNT))


def test_a_subclass_of_a_torchvision_dataset_with_hooks_is_fetched_in_order():
    class Own(CocoDetection):
        def __init__(self):
            pass

    assert not is_thread_safe(Own())
