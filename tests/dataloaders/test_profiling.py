"""Profiles of hand-written datasets. Causes are made so large that no noise could hide them."""

import cProfile
import os
import pickle
import sys
import time

import albumentations as A
import numpy as np
import pytest
import torch
import webdataset
from cv2 import imread
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info
from torchvision.transforms import v2

import workbench as wb
from benchmarks import own_datasets as own
from tests.support import VAL, photo
from workbench.measuring.dataloaders.stopwatch import Stopwatch
from workbench.measuring.dataloaders.timed import TimedLoader
from workbench.measuring.dataloaders.tracing import Tracer

BRIEF = {"seconds": 0.2}
FILES = sorted(VAL.glob("*/*.jpg"))
TINY = v2.Compose([v2.CenterCrop(8), v2.ToImage()])


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A few JPEGs that take long to decode, as a folder and as shards."""
    folder = tmp_path_factory.mktemp("large") / "photos"
    noise = np.random.default_rng(0).integers(0, 255, (1200, 1200, 3), np.uint8)
    for name in ("a", "b"):
        (folder / name).mkdir(parents=True)
        for number in range(16):
            Image.fromarray(noise).save(folder / name / f"{name}{number}.jpg")
    own.write_shards(folder, folder.with_name("shards"), shard_samples=16)
    return folder


def large_dataset(library, folder):
    cut = A.Compose([A.CenterCrop(8, 8)])
    if library == "turbojpeg" and not os.environ.get("LOADERS_TEST_SECOND_TURBOJPEG"):
        pytest.skip("LOADERS_TEST_SECOND_TURBOJPEG is not set")
    return {
        "PIL": lambda: own.PillowDataset(folder, TINY),
        "cv2": lambda: own.OpenCvDataset(folder, cut),
        "torchvision": lambda: own.TorchvisionIoDataset(folder, TINY),
        "turbojpeg": lambda: own.TurboJpegDataset(folder, cut),
        "datasets": lambda: own.hugging_face_dataset(folder, TINY),
        "webdataset": lambda: own.web_dataset(folder.with_name("shards"), TINY),
    }[library]()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "library", ["PIL", "cv2", "torchvision", "turbojpeg", "datasets", "webdataset"]
)
def test_each_librarys_decoder_is_found_and_named(large, library, workers):
    loader = DataLoader(
        large_dataset(library, large), 2, num_workers=workers, persistent_workers=workers > 0
    )
    profile = wb.profile(loader, **BRIEF)
    assert profile.bottleneck == "decode"
    assert f"Its slowest part is {library}." in profile.verdict
    assert sum(profile.stall_s.values()) == pytest.approx(profile.stall_share * profile.elapsed_s)
    assert profile.cache.verified or library == "datasets"


class Slow(A.ImageOnlyTransform):
    def apply(self, image, **_):
        time.sleep(0.03)
        return image


class Cats(Dataset):
    """One line of it is slow, which `cause` chooses."""

    def __init__(self, cause=None):
        self.cause = cause
        self.augment = A.Compose([A.CenterCrop(8, 8), Slow(p=cause == "step")])

    def __len__(self):
        return 400

    def __getitem__(self, index):
        time.sleep(0.03 * (self.cause == "storage"))
        image = imread(str(FILES[index % 40]))
        if self.cause == "arithmetic":
            image = (np.tile(image, (4, 4, 1)) / 255.0) ** 2.2
        return self.augment(image=image)["image"], index


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "bottleneck", "named"),
    [
        ("storage", "read", "`time.sleep(0.03 *"),
        ("arithmetic", "transform", "`image = (np.tile(image, (4, 4, 1)) / 255.0) ** 2.2`"),
        ("step", "transform", "Slow (Slow.apply, line"),
    ],
)
def test_the_slowest_line_or_step_is_named_and_is_widest_in_the_flame_graph(
    cause, bottleneck, named
):
    profile = wb.profile(DataLoader(Cats(cause), 2, num_workers=1), flame_graph=True, **BRIEF)
    assert profile.bottleneck == bottleneck
    assert f"Its slowest part is {named}" in profile.verdict
    stacks = profile._result.flame.stacks
    stage, line, *_ = max(stacks, key=stacks.get).split(";")
    assert stage == bottleneck
    assert line.partition(":")[0] in profile.verdict
    assert "page cache" not in profile.verdict


def slow_collate(samples):
    time.sleep(0.1)
    return samples[0]


class SlowToReceive:
    def __reduce__(self):
        return time.sleep, (0.1,)


@pytest.mark.parametrize(
    ("collate", "cause"), [(slow_collate, "collate"), (lambda _: SlowToReceive(), "handover")]
)
def test_collating_and_handing_over_are_told_apart(collate, cause):
    profile = wb.profile(DataLoader(Cats(), 2, num_workers=1, collate_fn=collate), **BRIEF)
    assert profile.bottleneck == cause
    assert profile.advice.is_upper_bound
    assert list(profile.stall_s)[:5] == ["read", "decode", "transform", "transfer", "other"]


def test_workers_that_start_for_each_short_epoch_are_told_to_persist():
    few = torch.utils.data.Subset(Cats(), range(4))
    loader = DataLoader(few, 2, num_workers=1, worker_init_fn=lambda _: time.sleep(0.2))
    profile = wb.profile(loader, **BRIEF)
    assert (profile.bottleneck, profile.advice.load) == ("startup", {"persistent_workers": True})


def test_a_hand_written_datasets_files_are_made_cold(large):
    profile = wb.profile(DataLoader(large_dataset("cv2", large), 2), cache="cold", **BRIEF)
    assert profile.cache.asked == "cold"
    assert profile.to_dict()["storage"]["read_bytes"] == os.path.getsize(large / "a/a0.jpg")


class Stream(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        assert info is None or (isinstance(info.dataset, Stream) and info.dataset._offset == 3)
        for number in range(9):
            yield TINY(Image.open(FILES[number])), torch.rand(1)

    _offset = 3


def web_loader(shards):
    dataset = own.web_dataset(shards, TINY).batched(4)
    return webdataset.WebLoader(dataset, batch_size=None, num_workers=2).unbatched().batched(5)


@pytest.mark.parametrize(
    "make",
    [
        lambda _: DataLoader(Stream(), 2),
        lambda _: DataLoader(Stream(), 2, num_workers=2, drop_last=True),
        lambda _: DataLoader(Stream(), None, num_workers=1),
        lambda _: DataLoader(own.PillowDataset(VAL, own.torchvision_recipe()), 8, True),
        lambda _: DataLoader(own.PillowDataset(VAL, TINY), None, sampler=[3, 1, 2]),
        lambda _: DataLoader(own.PillowDataset(VAL, TINY), batch_sampler=[[3], [1, 2], [0]]),
        web_loader,
    ],
)
def test_watching_changes_no_batch_and_no_draw(make, large):
    def two_epochs(wrap):
        torch.manual_seed(0)
        loader = wrap(make(large.with_name("shards")))
        return loader, [batch for _ in range(2) for batch in loader]

    (_, wanted), (watched, got) = two_epochs(lambda loader: loader), two_epochs(wb.watch)
    assert len(got) == len(wanted) > 4
    for ours, theirs in zip(got, wanted, strict=True):
        assert type(ours) is type(theirs)
        assert all(map(np.array_equal, ours, theirs))
    assert watched.profile()._result.costs.decode_s > 0


def test_a_watched_loader_can_be_changed_between_epochs():
    watched = wb.watch(DataLoader(range(4), 2))
    list(watched)
    watched.collate_fn = sum
    assert list(watched) == [1, 5]


def test_the_timed_dataset_can_be_sent_to_a_spawned_worker():
    copy = TimedLoader(DataLoader(Cats(), 2)).timed_copy
    dataset, collate = pickle.loads(pickle.dumps((copy.dataset, copy.collate_fn)))
    *_, report = collate(dataset.__getitems__([0, 1]))
    assert (report.samples, isinstance(dataset, Cats)) == (2, True)
    assert "cv2.imread" in {place.step for place in report.trace}


def test_an_error_of_the_dataset_comes_through_and_other_hooks_are_put_back():
    def debugger(*_):
        return None

    former = sys.gettrace()
    profiler = cProfile.Profile()
    sys.settrace(debugger)
    profiler.enable()
    hooks_before = sys.gettrace(), sys.getprofile()
    try:
        with pytest.raises(ZeroDivisionError):
            Tracer(Cats()).run({}, lambda: 1 / 0)
        hooks = sys.gettrace(), sys.getprofile()
        photo(8, 8)
    finally:
        profiler.disable()
        sys.settrace(former)
    assert hooks == hooks_before
    assert "photo" in {getattr(entry.code, "co_name", "") for entry in profiler.getstats()}


def test_a_sleep_is_blocked_time_and_no_cpu_time():
    stopwatch = Stopwatch()
    time.sleep(0.05)
    lap = stopwatch.lap()
    assert lap.cpu_ns < 0.04e9 < lap.blocked_ns <= lap.end_ns - lap.start_ns


def test_a_line_of_the_users_code_stays_text_in_the_report(tmp_path):
    class Marked(Cats):
        def __getitem__(self, index):
            return time.sleep(0.01) or len("<script>")

    profile = wb.profile(DataLoader(Marked(), 2), flame_graph=True, **BRIEF)
    page = wb.load(profile.save(tmp_path / "p.json")).report(tmp_path / "p.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_read_ends_with_the_c_method_that_does_it():
    def read_and_then_work():
        with open(__file__, "rb") as file:
            file.read()
        return sum(range(10**6))

    Tracer(Cats()).run(trace := {}, read_and_then_work)
    assert "read" in {place.stage for place in trace}
    (summing,) = (place for place in trace if "sum(range" in place.line)
    assert (summing.stage, summing.step) == ("transform", "")
