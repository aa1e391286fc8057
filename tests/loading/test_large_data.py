"""The quasi-random order, the page cache, and staging."""

import ctypes
import gc
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from loaders import Dataset, Loader, LoaderError, LoaderWarning
from loaders.loading.order.quasi_random import BlockSizes, quasi_random
from loaders.loading.supply import block_memory
from loaders.loading.supply.blocks import Blocks
from loaders.loading.supply.read_ahead import ReadAhead
from loaders.native import LIBC, memory_at
from tests.support import AUGMENT, VAL, write
from workbench.measuring.system import page_cache
from workbench.measuring.system.machine import storage_of

QUASI = {"order": "quasi_random", "shuffle_bytes": 2e6}


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """3,000 samples of 4 kB, each an image and an array that spell its index."""
    samples = [(np.full((32, 32, 3), n % 251, np.uint8), np.full(128, n), n) for n in range(3000)]
    return write(samples, tmp_path_factory.mktemp("numbered") / "a.records", write_mode="raw")


def indices_of(loader):
    seen = []
    for images, arrays, numbers in loader:
        assert (images.flatten(1) == numbers[:, None] % 251).all()
        assert (arrays == numbers[:, None]).all()
        seen += numbers.tolist()
    return seen


@given(
    st.lists(st.integers(0, 400)) | st.integers(0, 400),
    st.integers(1, 20),
    st.integers(1, 30),
    st.integers(1, 5),
)
def test_the_order_is_a_permutation_and_ranks_share_almost_no_block(
    given, samples, open_blocks, world
):
    members = None if isinstance(given, int) else np.sort(np.array(given, int))
    wanted = list(range(given)) if members is None else sorted(given)
    order = quasi_random(members, len(wanted), BlockSizes(samples, open_blocks, 0), world, 7)
    assert sorted(order) == wanted
    runs = [set(order[rank::world] // samples) for rank in range(world)]
    assert sum(map(len, runs)) < len(set(order // samples)) + world


def test_batches_of_a_file_in_class_order_mix_nearly_as_well_as_at_random():
    """ImageNet's counts, and the default memory for samples of 110 kB."""
    order = quasi_random(None, 1_280_000, BlockSizes(9, 757, 0), 1, 0)
    shuffled = np.random.default_rng(0).permutation(1_280_000)
    for size in (256, 512):
        ours, random = (
            np.mean([len(set(row)) for row in (x // 1280).reshape(-1, size)[::20]])
            for x in (order, shuffled)
        )
        assert ours > 0.85 * random
    first, last = np.full(142_223, len(order)), np.zeros(142_223, int)
    np.minimum.at(first, order // 9, np.arange(len(order)))
    np.maximum.at(last, order // 9, np.arange(len(order)))
    places = np.arange(0, len(order), 999)
    assert (
        np.sort(first).searchsorted(places, "right") - np.sort(last).searchsorted(places)
    ).max() <= 757


@pytest.mark.parametrize("workers", [0, 3])
def test_it_reads_long_blocks_once_within_its_memory(numbered, monkeypatch, workers):
    # A head start would move some reads from one epoch into the one before it.
    loader = Loader(numbered, 50, num_workers=workers, head_start=False, **QUASI)
    lengths, read = [], Blocks.read
    monkeypatch.setattr(
        Blocks, "read", lambda *call: lengths.extend(call[1]["extent"]["length"]) or read(*call)
    )
    held, locate = [], ReadAhead.locate
    monkeypatch.setattr(
        ReadAhead,
        "locate",
        lambda runs, *call: (locate(runs, *call), held.append(runs.held_bytes))[0],
    )
    order = indices_of(loader)
    assert sorted(order) == list(range(3000)) != order
    assert sum(lengths) == 3000 * (16 + 3072 + 1024)
    assert np.median(lengths) > 128_000
    assert 1.5e6 < max(held) <= 2e6
    assert held[-1] == 0


def test_each_block_is_freed_once_and_soon(numbered, monkeypatch):
    def read(*call):
        addresses = usual_read(*call)
        allocated.update(addresses.tolist())
        return addresses

    def free_each(addresses, count):
        for address in filter(None, np.frombuffer(memory_at(addresses, 8 * count), np.int64)):
            allocated[address] -= 1
        usual_free(addresses, count)

    gc.collect()
    allocated, usual_read, usual_free = Counter(), Blocks.read, block_memory._free_each
    free_each.prepare = usual_free.prepare
    monkeypatch.setattr(Blocks, "read", read)
    monkeypatch.setattr(block_memory, "_free_each", free_each)
    loader = Loader(numbered, 50, num_workers=0, head_start=False, **QUASI)
    in_memory = [allocated.copy().total() for _ in loader]
    assert 10 < max(in_memory) < 35  # Of 94, of which 15 may be held.
    del loader
    gc.collect()
    assert set(allocated.values()) == {0}


def test_a_block_stays_while_it_is_lent_or_needed():
    memory = block_memory.BlockMemory(3)
    malloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", LIBC))
    memory.addresses[:] = first, second, _ = [malloc(8) for _ in range(3)]
    loans = [memory.lend(np.array(numbers)) for numbers in ([0, 1, 1], [0, 1, 2], [0])]
    is_needed, spent = np.array([False, False, True]), []
    while loans:
        del loans[0]
        memory.collect(is_needed)
        spent.append([addresses.tolist() for addresses in memory.spent])
        memory.free_spent()
    assert spent == [[], [[second]], [[first]]]


@pytest.mark.parametrize("form", [{}, {"shard_samples": 70}])
def test_every_sample_comes_from_its_block(numbered, tmp_path, monkeypatch, form):
    """That is so even where a block spans two shards. The files are spoilt once they are read."""
    path = write(numbered, tmp_path / "a", write_mode="original", indices=range(300), **form)
    wanted = [batch[0] for batch in Loader(path, 50, order="quasi_random", head_start=False)]
    unread, read = Counter(samples=300), Blocks.read

    def read_and_count(blocks, group, os_cache):
        memory = read(blocks, group, os_cache)
        unread["samples"] -= group["samples"].sum()
        if not unread["samples"]:
            for file in [path] if path.is_file() else path.glob("*.records"):
                with file.open("r+b") as stream:
                    stream.seek(5000)
                    stream.write(bytes(50_000))
        return memory

    monkeypatch.setattr(Blocks, "read", read_and_count)
    loader = Loader(path, 50, order="quasi_random", head_start=False, read_concurrency=1)
    assert all(map(torch.equal, (batch[0] for batch in loader), wanted))
    assert unread["samples"] == 0


def test_it_takes_subsets_and_folders_and_names_damage(numbered, tmp_path):
    subset = [*range(0, 900, 7), *range(1000, 2000), 1500]
    assert Counter(indices_of(Loader(numbered, 50, indices=subset, **QUASI))) == Counter(subset)
    assert sum(len(labels) for _, labels in Loader(VAL, 8, transforms=AUGMENT, **QUASI)) == 40
    spoilt = bytearray(numbered.read_bytes())
    spoilt[64 + 4112 * 77 + 100] ^= 1
    (tmp_path / "a").write_bytes(spoilt)
    with pytest.raises(LoaderError, match=r"Sample 77 .*fails its checksum"):
        list(Loader(tmp_path / "a", 50, **QUASI))


def test_it_resumes_exactly_and_loses_nothing_when_the_ranks_change(numbered, monkeypatch):
    def ranks(world, state=None):
        for rank in range(world):
            monkeypatch.setattr(
                "loaders.loading.order.ranks.rank_and_world", lambda rank=rank: (rank, world)
            )
            loader = Loader(numbered, 32, distributed=True, **QUASI)
            if state:
                loader.load_state_dict(state)
            yield loader

    whole, seen, state = [indices_of(loader) for loader in ranks(3)], [], None
    for world in (3, 2, 2, 5):
        for loader in ranks(world, state):
            batches = iter(loader)
            seen += indices_of(next(batches) for _ in range(4))
        state = loader.state_dict()
        if world == 3:
            assert [indices_of(again) for again in ranks(3, state)] == [
                order[128:] for order in whole
            ]
    assert sorted(seen + indices_of(*ranks(1, state))) == list(range(3000))


@pytest.mark.parametrize("order", ["sequential", "random", "quasi_random"])
def test_the_page_cache_can_be_left_alone(records, tmp_path, order):
    if storage_of(tmp_path).file_system == "tmpfs" or not hasattr(os, "posix_fadvise"):
        pytest.skip("files here cannot be made cold")
    reader, everything = Dataset(shutil.copy(records, tmp_path))._source, np.arange(160)
    for os_cache in (False, True):
        assert page_cache.prepare(reader, everything, "cold")
        list(Loader(reader, 16, transforms=AUGMENT, order=order, os_cache=os_cache))
        assert page_cache.resident_share(reader, everything) == pytest.approx(
            int(os_cache), abs=0.1
        )


def test_random_reads_are_kept_apart_from_reading_ahead(records, tmp_path):
    if storage_of(tmp_path).file_system == "tmpfs" or not hasattr(os, "posix_fadvise"):
        pytest.skip("files here cannot be made cold")
    path = shutil.copy(records, tmp_path)
    unread, everything = np.arange(10, 12), np.arange(160)
    watcher = Dataset(path)._source
    assert page_cache.prepare(watcher, everything, "cold")
    dataset = Dataset(path)
    [dataset[index] for index in range(9)]
    assert page_cache.resident_share(watcher, unread) == 0

    descriptors = []
    for order in ("sequential", "random", "sequential", "random"):
        list(Loader(dataset, 16, transforms=AUGMENT, order=order))
        descriptors.append(dataset._source._file.descriptor)
    assert descriptors[0] == descriptors[2] != descriptors[1] == descriptors[3]


def spoil_in_place(path):
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(64)
        file.write(bytes(3000 * 4112))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("order", ["random", "quasi_random"])
def test_after_one_epoch_the_source_is_not_read_again(numbered, tmp_path, order):
    path, stage = shutil.copy(numbered, tmp_path / "a"), tmp_path / "stage"
    first = indices_of(Loader(path, 50, order=order, stage_to=stage))
    spoil_in_place(path)
    assert indices_of(Loader(path, 50, order=order, stage_to=stage)) == first
    os.utime(path)  # Now it is another file.
    with pytest.raises(LoaderError, match="fails its checksum"):
        indices_of(Loader(path, 50, order=order, stage_to=stage))


def test_a_disk_cache_that_is_part_full_is_filled_from_blocks(numbered, tmp_path, monkeypatch):
    indices_of(Loader(numbered, 50, indices=range(0, 3000, 3), stage_to=tmp_path))
    loader, alone = Loader(numbered, 50, stage_to=tmp_path, **QUASI), []
    read = loader._reader.read
    monkeypatch.setattr(loader._reader, "read", lambda *call: alone.append(call) or read(*call))
    assert sorted(indices_of(loader)) == list(range(3000))
    assert not alone


@pytest.mark.slow
def test_processes_stage_together(numbered, tmp_path):
    path = shutil.copy(numbered, tmp_path / "a")
    code = (
        "import sys, loaders; list(loaders.Loader(sys.argv[1], 50, order='random', "
        "seed=int(sys.argv[3]), stage_to=sys.argv[2]))"
    )
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda n: subprocess.check_call(
                    [sys.executable, "-c", code, path, tmp_path / "stage", n]
                ),
                "012",
            )
        )
    spoil_in_place(path)
    assert indices_of(Loader(path, 50, stage_to=tmp_path / "stage")) == list(range(3000))


@pytest.mark.parametrize("name", ["data", "index"])
def test_a_damaged_stage_is_mended(numbered, tmp_path, name):
    loader = Loader(numbered, 50, stage_to=tmp_path)
    indices_of(loader)
    [file] = tmp_path.glob(f"*/{name}")
    content = np.fromfile(file, np.uint8)
    content[::1001] += 1
    content[: len(content) * 9 // 10].tofile(file)
    assert indices_of(loader) == list(range(3000))


def test_the_disk_cache_keeps_to_its_limit_and_survives_a_full_disk(
    numbered, tmp_path, monkeypatch
):
    loader = Loader(numbered, 50, stage_to=tmp_path / "a", stage_bytes=1e6)
    assert indices_of(loader) == indices_of(loader) == list(range(3000))
    assert 0.99e6 < next(tmp_path.glob("a/*/data")).stat().st_size <= 1e6

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "pwrite", full)
    with pytest.warns(LoaderWarning, match="No space left"):
        assert indices_of(Loader(numbered, 50, stage_to=tmp_path / "b")) == list(range(3000))


def test_later_epochs_leave_the_same_room_on_the_disk(numbered, tmp_path, monkeypatch):
    def staged_bytes():
        return sum(file.stat().st_size for file in tmp_path.glob("*/data"))

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1e6 - staged_bytes()))
    loader = Loader(numbered, 50, indices=range(500), stage_to=tmp_path)
    for _ in range(3):
        indices_of(loader)
        assert 0.89e6 < staged_bytes() <= 0.9e6


def test_a_folder_can_be_staged(tmp_path):
    folder = shutil.copytree(VAL, tmp_path / "val")
    loader = Loader(folder, 40, transforms=AUGMENT, stage_to=tmp_path / "stage")
    [first], [plain] = loader, Loader(VAL, 40, transforms=AUGMENT)
    assert torch.equal(first[0], plain[0])
    assert next(tmp_path.glob("stage/*/data")).stat().st_size == sum(
        f.stat().st_size for f in VAL.glob("*/*")
    )
