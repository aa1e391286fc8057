"""Taking the samples and the transforms from DataLoaders as people write them."""

import builtins
import io
import random

import albumentations as A
import cv2
import numpy as np
import pandas as pd
import pytest
import timm.data
import torch
import webdataset
from albumentations.pytorch import ToTensorV2
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, random_split
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import loaders
import workbench as wb
from benchmarks import own_datasets as own
from loaders import LoaderError
from loaders import transforms as T
from tests.support import TRAIN, VAL
from workbench.measuring.dataloaders import labels
from workbench.measuring.dataloaders.examining import examine

FILES = sorted(TRAIN.glob("*/*.jpg"), key=lambda file: file.name)
CENTRE = v2.Compose([v2.Resize(40), v2.CenterCrop(32), v2.ToImage()])
ALBUMENTED = A.Compose([A.Resize(32, 32), ToTensorV2()])


class Listed(Dataset):
    """Files in a list, whose label is any function of the index."""

    def __init__(self, label_of=lambda self, n: n % 3, transform=CENTRE, **held):
        self.label_of = label_of
        self.transform = transform
        vars(self).update(held)

    def __len__(self):
        return len(FILES)

    def image(self, index):
        return Image.open(FILES[index]).convert("RGB")

    def __getitem__(self, index):
        return self.transform(self.image(index)), self.label_of(self, index)


class Global(Listed):
    def __getitem__(self, index):
        return CENTRE(self.image(index)), index % 3


class Wrapper(Dataset):
    def __init__(self, subset):
        self.subset = subset
        self.tfms = CENTRE

    def __len__(self):
        return len(self.subset)

    def __getitem__(self, index):
        image, label = self.subset[index]
        return self.tfms(image), label


class Grey(Listed):
    def image(self, index):
        return Image.open(FILES[index]).convert("L")


class Retrying(Listed):
    def image(self, index):
        try:
            return super().image(index)
        except:  # noqa: E722
            return super().image(0)


def plain_function(image):
    return CENTRE(image.rotate(0))


DATASETS = {
    "Pillow and a table": lambda: own.PillowDataset(TRAIN, CENTRE),
    "OpenCV": lambda: own.OpenCvDataset(TRAIN, ALBUMENTED),
    "torchvision.io": lambda: own.TorchvisionIoDataset(TRAIN, CENTRE),
    "ImageFolder": lambda: ImageFolder(TRAIN, CENTRE, target_transform=lambda label: 7 - label),
    "a split in a wrapper": lambda: Wrapper(random_split(ImageFolder(TRAIN), [100, 60])[0]),
    "two joined": lambda: ConcatDataset([ImageFolder(VAL, CENTRE), ImageFolder(TRAIN, CENTRE)]),
    "a global transform": lambda: Global(transform=None),
    "a plain function": lambda: Listed(transform=plain_function),
    "grey": Grey,
    "a bare except": Retrying,
    "rows of labels": lambda: Listed(lambda s, n: s.y[n], y=np.eye(160, 4, dtype=np.float32)),
    "a float label": lambda: Listed(lambda s, n: s.ages[n], ages=list(np.linspace(0, 1, 160))),
}


@pytest.fixture
def large(monkeypatch):
    """Makes a dataset count as one whose items cannot all be fetched."""
    monkeypatch.setattr(labels, "_QUICK_S", 0)
    monkeypatch.setattr(labels, "_PATIENT_S", 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", DATASETS)
def test_a_loader_over_what_was_found_gives_the_dataloaders_batches(name, monkeypatch):
    monkeypatch.setattr(labels, "_QUICK_S", 0)
    theirs = DataLoader(DATASETS[name](), 500)
    found = examine(theirs)
    [(images, found_labels)] = loaders.Loader(
        wb.samples_of(theirs), 500, transforms=found.transforms
    )
    [(wanted_images, wanted_labels)] = theirs
    assert torch.equal(found_labels, wanted_labels)
    assert (images.float() - wanted_images).abs().mean((1, 2, 3)).max() < 2
    assert found.present.differences == []
    assert eval(found.present.transform_code, {"loader": theirs, "CENTRE": CENTRE}) is (
        found.found_transform.function
    )


def test_an_image_folder_is_taken_by_its_path_and_a_subset_of_it_is_not():
    assert examine(DataLoader(ImageFolder(TRAIN, CENTRE))).source.origin.path == str(TRAIN)
    subset = torch.utils.data.Subset(ImageFolder(TRAIN, CENTRE), range(159))
    assert examine(DataLoader(subset)).source.origin is None


def test_a_rare_label_is_not_lost_to_a_column_that_agrees_on_the_rest(large):
    table = pd.DataFrame({"label_noise": 0, "external": np.arange(160) == 3, "sick": 0})
    table.loc[[8, 9], "sick"] = 1
    found = examine(DataLoader(Listed(lambda s, n: int(s.table.sick[n]), table=table)))
    assert found.source.labels().tolist() == table.sick.tolist()
    assert "table['sick']" in found.present.findings[0]


FOLDERS = sorted({file.parent.name for file in FILES})
CORRECTED = [
    (FOLDERS.index(file.parent.name) + (n in (9, 55, 104))) % 8 for n, file in enumerate(FILES)
]


class Relabelling(Wrapper):
    def __getitem__(self, index):
        return self.tfms(self.subset[index][0]), self.labels[index]


def relabelled():
    inner = Listed(lambda s, n: s.labels[n], lambda image: image)
    inner.labels = [FOLDERS.index(file.parent.name) for file in FILES]
    outer = Relabelling(inner)
    outer.labels = CORRECTED
    return outer


@pytest.mark.parametrize(
    "make",
    [
        relabelled,
        lambda: Listed(lambda s, n: s.by_file[FILES[n]], by_file=dict(zip(FILES, CORRECTED))),  # noqa: B905
        lambda: Listed(
            lambda s, n: s.fixes.get(n, FOLDERS.index(FILES[n].parent.name)),
            fixes={n: CORRECTED[n] for n in (9, 55, 104)},
        ),
    ],
)
def test_a_few_corrected_labels_are_not_lost(make, monkeypatch):
    monkeypatch.setattr(labels, "_QUICK_S", 0)
    found = examine(DataLoader(make(), 4), transforms=CENTRE)
    assert found.source.labels().tolist() == CORRECTED


class Shaped(Listed):
    """Its item is any function of the image and the index."""

    def __init__(self, make_item):
        super().__init__(held=[make_item])  # As an attribute, it would count as a transform.

    def __getitem__(self, index):
        return self.held[0](self.transform(self.image(index)), index)


@pytest.mark.parametrize(
    ("item", "wanted"),
    [
        (lambda image, n: (n, image, n % 3), [0, 1, 2, 0]),
        (lambda image, n: {"id": n, "image": image, "diagnosis": n % 3}, [0, 1, 2, 0]),
        (lambda image, n: (image, "a name", n % 3), [0, 1, 2, 0]),
        (lambda image, n: (image, "abc"[n % 3]), ["a", "b", "c", "a"]),
    ],
)
def test_the_label_is_told_from_an_items_other_values(item, wanted):
    data = wb.samples_of(DataLoader(Shaped(item)))
    _, found = next(iter(loaders.Loader(data, 4, transforms=CENTRE)))
    assert list(found) == wanted


class AnyFile(Listed):
    def __getitem__(self, index):
        return np.asarray(self.image(random.randrange(160)).resize((8, 8))), 0


@pytest.mark.parametrize(
    ("dataset", "reason"),
    [
        (Shaped(lambda image, n: (image, torch.ones(2), n % 3)), "could be its label"),
        (Shaped(lambda image, n: (image, random.randrange(4))), "another label each time"),
        (Shaped(lambda image, n: (image, torch.arange(n % 3 + 1))), "differ in shape"),
        (Shaped(lambda image, n: (image, {"boxes": []})), "of the type dict"),
        (Shaped(lambda image, n: (image, image[0])), "a mask or a second image"),
        (AnyFile(), "another file each time"),
    ],
)
def test_samples_that_cannot_be_taken_for_sure_are_refused(dataset, reason):
    with pytest.raises(LoaderError, match=reason):
        wb.samples_of(DataLoader(dataset))


@pytest.mark.parametrize("change", [lambda x: x.flip(0), lambda x: x.rot90(1, (1, 2))])
def test_a_step_after_the_transform_that_only_moves_values_is_named(change):
    [said] = examine(DataLoader(Shaped(lambda x, n: (change(x), n % 3)))).present.differences
    assert "after its transform" in said


def test_transforms_that_do_not_stand_alone_are_asked_for():
    class Paired(Listed):
        def __getitem__(self, index):
            return self.transform(self.image(index), index % 3)

    dataset = timm.data.ImageDataset(str(TRAIN))
    prefetcher = timm.data.create_loader(dataset, (3, 32, 32), 8, device=torch.device("cpu"))
    for loader, reason in (
        (DataLoader(Paired()), "more than the image"),
        (prefetcher, "normalises"),
    ):
        with pytest.raises(LoaderError, match=f"{reason}.*transforms="):
            examine(loader)


def test_a_hugging_face_transform_is_found_in_a_comprehension_and_may_not_change_labels():
    def preprocess(rows):
        return {"x": [CENTRE(image) for image in rows["image"]], "label": rows["label"]}

    def relabel(rows):
        return preprocess(rows) | {"label": [label % 2 for label in rows["label"]]}

    dataset = own.hugging_face_dataset(TRAIN, CENTRE)
    assert examine(DataLoader(dataset.with_transform(preprocess))).transforms is CENTRE
    with pytest.raises(LoaderError, match="not those of its column"):
        examine(DataLoader(dataset.with_transform(relabel)))


def test_the_size_of_batches_that_the_dataset_makes_is_found(tmp_path):
    dataset = own.web_dataset(own.write_shards(TRAIN, tmp_path / "shards"), CENTRE).batched(8)
    assert examine(webdataset.WebLoader(dataset, batch_size=None)).batch_size == 8


def test_a_global_transform_is_imported_by_the_code(tmp_path, untimed):
    loader = DataLoader(Global(transform=None), 4)
    options = {"write_mode": "raw", "sample_size": 4, "rounds": 1, "progress": False}
    names = {"loader": loader}
    exec(wb.sweep(loader, scratch=tmp_path, **options).recommend().ladder[1].code, names)
    assert next(iter(names["loader"]))[0].shape == (4, 3, 32, 32)


class Cropping(Listed):
    def image(self, index):
        return super().image(index).crop((0, 0, 50, 60))


class InMemory(Listed):
    def image(self, index):
        return Image.open(io.BytesIO(self.blobs[index])).convert("RGB")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (Cropping, "changes each image before its transform"),
        (lambda: InMemory(blobs=[file.read_bytes() for file in FILES]), "not made of one image"),
        (Listed, "no list that it holds explains its labels"),
    ],
)
def test_images_that_are_not_just_their_files_are_taken_as_the_transform_gets_them(
    make, reason, tmp_path, large
):
    dataset = make()
    assert reason in examine(DataLoader(dataset)).present.findings[0]
    path = tmp_path / "a"
    loaders.write(wb.samples_of(DataLoader(dataset)), path, write_mode="raw", indices=[5, 7])
    assert [label for _, label in loaders.Dataset(path)] == [2, 1]
    assert np.array_equal(loaders.Dataset(path)[1][0], dataset.image(7))
    assert dataset.transform is CENTRE


class Kaggle(Listed):
    """It keeps OpenCV's order of channels, and goes on after its transform."""

    def __getitem__(self, index):
        image = self.transform(image=cv2.imread(str(FILES[index])))["image"]
        return {"image": image.astype(np.float32) / 255, "id": FILES[index].stem, "target": 1}


def test_every_way_in_which_our_batches_would_differ_is_said():
    loader = DataLoader(Kaggle(transform=A.Compose([A.Resize(32, 32)])), collate_fn=list)
    said = " ".join(examine(loader).present.differences)
    for difference in ("BGR", "dicts of", "after its transform", "(32, 32, 3)", "collate_fn"):
        assert difference in said


class Inline(Listed):
    def __getitem__(self, index):
        return np.asarray(self.image(index).resize((32, 32))), index % 3


class WithMask(Listed):
    def __getitem__(self, index):
        return np.asarray(self.image(index)), np.asarray(self.image(index - 1))


class Endless(IterableDataset):
    def __iter__(self):
        raise AssertionError


def test_only_what_is_missing_is_asked_for():
    loader = DataLoader(Inline(transform=None), 8)
    with pytest.raises(LoaderError, match=r"160 image files.*wb.sweep\(loader, transforms="):
        wb.sweep(loader)
    study = wb.sweep(loader, transforms=[T.Resize((32, 32))], sample_size=4, start=False)
    assert {candidate.batch_size for candidate in study._result.candidates} == {8}
    for dataset in (WithMask(), Endless()):
        with pytest.raises(LoaderError, match=r"samples of your DataLoader.*baseline=loader"):
            wb.sweep(DataLoader(dataset))
    with pytest.raises(LoaderError, match=r"Item \d+ of the dataset raised ZeroDivisionError"):
        wb.sweep(DataLoader(Listed(lambda *_: 1 / 0)))
    with pytest.raises(LoaderError, match="takes a torch DataLoader"):
        wb.samples_of(TRAIN)


@pytest.mark.parametrize("library", ["datasets", "webdataset"])
def test_other_libraries_datasets_give_their_samples_and_their_transform(library, tmp_path):
    if library == "datasets":
        dataset = own.hugging_face_dataset(TRAIN, CENTRE)
        wanted = [row["label"] for row in dataset]
    else:
        dataset = own.web_dataset(own.write_shards(TRAIN, tmp_path / "shards"), CENTRE)
        wanted = [label for _, label in dataset]
    found = examine(DataLoader(dataset, 4))
    assert found.transforms is CENTRE
    assert found.source.labels().tolist() == wanted


class Caching(Listed):
    def image(self, index):
        if index not in self.cache:
            self.cache[index] = super().image(index)
        return self.cache[index]


def test_looking_leaves_no_trace_in_the_dataset_the_generators_or_the_process():
    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    noisy = v2.Compose(
        [v2.RandomResizedCrop(8), lambda x: (random.random(), np.random.rand(), x)[2]]
    )
    dataset = Caching(transform=noisy, cache={})
    before = state(), builtins.open, cv2.imread
    examine(DataLoader(dataset), transforms=[T.Resize((8, 8))])
    assert (state(), builtins.open, cv2.imread) == before
    assert dataset.transform is noisy
    assert all(image == Listed().image(index) for index, image in dataset.cache.items())


class Damaged(Listed):
    """Its second file is cut short. If it `skips`, it gives the next item in its place."""

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        try:
            image = Image.open(self.files[index]).convert("RGB")
        except OSError:
            if not self.skips:
                raise
            return self[index + 1]
        return self.transform(image), len(self.files[index].name)


@pytest.fixture
def with_a_damaged_file(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(FILES[1].read_bytes()[:900])
    return [FILES[0], tmp_path / "cut.jpg", *FILES[2:6]]


def test_a_file_that_the_dataset_skips_is_a_bad_sample(with_a_damaged_file, tmp_path):
    job = examine(DataLoader(Damaged(files=with_a_damaged_file, skips=True), 2))
    [(name, _)] = loaders.write(job.source, tmp_path / "a", on_error="skip").skipped
    assert name.endswith("cut.jpg")


def test_a_file_at_which_the_dataset_raises_is_named(with_a_damaged_file):
    with pytest.raises(LoaderError, match=r"Item 1 .* raised OSError.* Its file is .*cut\.jpg"):
        examine(DataLoader(Damaged(files=with_a_damaged_file, skips=False), 2))
