"""Order, ownership, errors and threads."""

import ctypes
import gc
import os
import pickle
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import CancelledError
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from scipy import stats

import loaders
from loaders import Loader, LoaderError, fields
from loaders import transforms as T
from loaders.loading.engine import threads
from loaders.storage import checksum
from loaders.timeline import now_ns
from tests.support import AUGMENT, TRAIN, encoded, photo, run_python, write

WITH_POSITIONS = {"transforms": AUGMENT, "fields": ["image", "label", "source_position"]}


def epoch(loader):
    return [torch.cat(column) for column in zip(*loader, strict=True)]


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("loaders-")]


def test_batches_are_tensors_with_the_right_labels(records):
    loader = Loader(records, 50, order="random", **WITH_POSITIONS)
    batches = list(loader)
    assert [len(images) for images, _, _ in batches] == [50, 50, 50, 10]
    assert len(loader) == 4
    for images, labels, positions in batches:
        assert (images.shape[1:], images.dtype) == ((3, 64, 64), torch.uint8)
        assert labels.dtype == torch.int64
        assert torch.equal(labels, positions // 20)


def test_drop_last(records):
    loader = Loader(records, 50, drop_last=True, fields=["label"])
    assert [len(labels) for (labels,) in loader] == [50] * len(loader) == [50] * 3


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 0},
        {"num_workers": 7, "read_concurrency": 1, "batches_ahead": 1},
        {"num_workers": 2, "read_concurrency": 40, "batches_ahead": 30, "batch_size": 3},
    ],
)
def test_threads_and_batch_size_change_nothing(records, decoder, options):
    fixed = {"order": "random", "seed": 5, "batch_size": 32, "num_workers": 1, **WITH_POSITIONS}
    assert all(
        map(torch.equal, epoch(Loader(records, **fixed)), epoch(Loader(records, **fixed | options)))
    )


def test_each_epoch_and_seed_has_its_own_order_and_crops(records):
    loader = Loader(records, 64, order="random", **WITH_POSITIONS)
    first, second = epoch(loader), epoch(loader)
    other_seed = epoch(Loader(records, 64, order="random", seed=1, **WITH_POSITIONS))
    assert len({tuple(run[2].tolist()) for run in (first, second, other_seed)}) == 3
    crops = [images[positions.argsort()] for images, _, positions in (first, second, other_seed)]
    assert sorted(first[2].tolist()) == list(range(160))
    assert not any(map(torch.equal, crops[0], crops[1]))
    assert not any(map(torch.equal, crops[1], crops[2]))
    loader.set_epoch(1)
    assert torch.equal(epoch(loader)[0], second[0])


def test_every_order_is_equally_likely(tmp_path):
    loader = Loader(write([0, 1, 2], tmp_path / "a"), 3, order="random", num_workers=0)
    orders = [tuple(next(iter(loader))[0].tolist()) for _ in range(600)]
    counts = [orders.count(order) for order in set(orders)]
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > 0.001


def test_kept_batches_and_views_of_them_are_never_overwritten(records):
    copies = [images.clone() for images, _ in Loader(records, 4, transforms=AUGMENT)]
    keep = [
        lambda x: x,
        lambda x: x[1:, 0],
        torch.Tensor.numpy,
        np.from_dlpack,
        lambda x: x.clone(),
    ]
    kept = [keep[n % 5](x) for n, (x, _) in enumerate(Loader(records, 4, transforms=AUGMENT))]
    for n, copy in enumerate(copies):
        assert np.array_equal(kept[n], keep[n % 5](copy))


def test_dropped_batches_are_used_again(records):
    assert len({images.data_ptr() for images, _ in Loader(records, 4, transforms=AUGMENT)}) <= 7


def test_two_iterators_of_one_loader_are_independent(records):
    loader = Loader(records, 16, order="random", **WITH_POSITIONS)
    together = list(zip(loader, loader, strict=True))
    loader.set_epoch(0)
    for number in (0, 1):
        assert torch.equal(epoch(loader)[0], torch.cat([pair[number][0] for pair in together]))


def test_every_kind_of_field_is_batched(tmp_path):
    samples = [
        {
            "left": photo(20, 30),
            "right": photo(9, 9, "L"),
            "weight": n / 2,
            "point": np.array([n, 1], np.float16),
            "boxes": np.ones((n, 4), np.int32),
            "blob": b"x" * n,
            "caption": "é" * n,
            "meta": {"n": [n]},
        }
        for n in range(3)
    ]
    path = write(samples, tmp_path / "a", write_mode="raw")
    (batch,) = Loader(path, 3, transforms={"left": [T.Resize((4, 5))]})
    left, right, weight, point, boxes, blob, caption, meta = batch
    assert (left.shape, right.shape) == ((3, 3, 4, 5), (3, 1, 9, 9))
    assert np.array_equal(right[2, 0], samples[2]["right"])
    assert weight.tolist() == [0, 0.5, 1]
    assert torch.equal(point, torch.tensor([[0, 1], [1, 1], [2, 1]], dtype=torch.float16))
    assert [tuple(b.shape) for b in boxes] == [(0, 4), (1, 4), (2, 4)]
    assert (blob, caption) == ([b"", b"x", b"xx"], ["", "é", "éé"])
    assert meta == [{"n": [0]}, {"n": [1]}, {"n": [2]}]
    assert list(Loader(path, 3, fields=["caption", "source_name"])) == [(caption, ["0", "1", "2"])]
    with pytest.raises(LoaderError, match="Give a dict"):
        Loader(path, transforms=AUGMENT)


def test_images_of_different_sizes_need_a_transform(tmp_path):
    path = write([photo(8, 8), photo(8, 8), photo(8, 9)], tmp_path / "a")
    assert [images.shape[3] for (images,) in Loader(path, 2)] == [8, 9]
    with pytest.raises(LoaderError, match=r"Sample 2 .* 9 x 8, .* 8 x 8"):
        list(Loader(path, 3))


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_damaged_sample_is_named_after_the_good_batches(records, tmp_path, num_workers):
    data = bytearray(records.read_bytes())
    data[data.index(loaders.Dataset(records)._source.read("image", 45)) + 900] ^= 1
    (tmp_path / "a").write_bytes(data)
    batches = iter(Loader(tmp_path / "a", 20, transforms=AUGMENT, num_workers=num_workers))
    next(batches), next(batches)
    with pytest.raises(LoaderError, match=r"Sample 45 \(coffee/05.jpg\).*checksum"):
        next(batches)
    assert not loader_threads()


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(b"<html>"), "not an image"),
        (lambda path: path.write_bytes(path.read_bytes()[:1500]), "truncated"),
        (lambda path: path.unlink(), "No such file"),
    ],
)
def test_a_bad_file_in_a_folder_is_named(tmp_path, decoder, damage, reason):
    (tmp_path / "cat").mkdir()
    for name in "ab":
        (tmp_path / "cat" / f"{name}.jpg").write_bytes(encoded(photo(100, 100), quality=95))
    loader = Loader(tmp_path, 2, transforms=AUGMENT)
    damage(tmp_path / "cat" / "b.jpg")
    with pytest.raises(LoaderError, match=f"cat/b.jpg.*{reason}"):
        list(loader)


def test_a_file_cut_short_while_open_is_an_error(records, tmp_path):
    loader = Loader(shutil.copy(records, tmp_path / "a"), 32, transforms=AUGMENT)
    list(loader)
    os.truncate(tmp_path / "a", 1_000_000)
    with pytest.raises(LoaderError, match="cut short"):
        list(loader)


def test_an_epoch_that_fails_to_start_is_not_skipped(records, tmp_path):
    options = {"order": "random", "transforms": AUGMENT, "fields": ["image", "sample_index"]}
    first = Loader(records, 40, **options)
    next(batches := iter(first))
    resumed = Loader(records, 40, stage_to=tmp_path / "stage", **options)
    resumed.load_state_dict(first.state_dict())
    (tmp_path / "stage").touch()
    with pytest.raises(LoaderError, match="Cannot stage"):
        iter(resumed)
    (tmp_path / "stage").unlink()
    assert epoch(resumed)[1].tolist() == epoch(batches)[1].tolist()


def test_a_file_replaced_while_open_is_still_read(records, tmp_path):
    loader = Loader(shutil.copy(records, tmp_path / "a"), 32, transforms=AUGMENT)
    write([photo(8, 8)], tmp_path / "a")
    assert torch.equal(epoch(loader)[0], epoch(Loader(records, 32, transforms=AUGMENT))[0])


@pytest.fixture
def progressive(tmp_path):
    """A folder of JPEGs that go to the library, and not to our own decoder."""
    for n in range(8):
        photo(60, 80).save(tmp_path / f"{n}.jpg", progressive=True)
    return tmp_path


def test_an_unexpected_error_in_a_worker_reaches_the_caller(progressive, monkeypatch):
    monkeypatch.setenv("LOADERS_TURBOJPEG", "none")
    monkeypatch.setattr("simplejpeg.decode_jpeg", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(Loader(progressive, 8, transforms=AUGMENT))


@pytest.mark.slow
def test_abandoned_iterators_free_threads_descriptors_and_memory(records, decoder):
    loader, process = Loader(records, 2, transforms=[T.RandomResizedCrop(224)]), psutil.Process()

    def abandon(times):
        for _ in range(times):
            next(iter(loader))
        return process.num_fds(), process.memory_info().rss

    gc.collect()
    gc.disable()  # Reference counts alone must do it.
    try:
        descriptors, resident_bytes = abandon(20)
        after = abandon(1000 if decoder == "system" else 250)
    finally:
        gc.enable()
    assert not loader_threads()
    assert after[0] == descriptors
    assert after[1] - resident_bytes < 60e6  # Each iterator's batches are over 1 MB.


@pytest.mark.timeout(20)
def test_no_wait_on_a_stopped_engine_blocks():
    """The thread that finishes batches waits for each in turn, and Python joins it at exit."""
    stopped = threads.Engine(slots=3, readers=1, workers=1, key=0, library=None)
    stopped.stop()
    for slot in range(3):
        with pytest.raises(CancelledError):
            stopped.wait(slot)


def test_stopping_waits_once_however_many_threads_are_stuck(monkeypatch):
    monkeypatch.setattr(threads, "_JOIN_S", 0.01)
    stuck, waits_s = threads.Engine(slots=1, readers=4, workers=1, key=0, library=None), []
    stuck._threads = [SimpleNamespace(join=lambda s: waits_s.append(s) or time.sleep(2 * s))] * 5
    stuck.stop()
    assert waits_s[1:] == [0] * 4


def test_workers_finish_batches_while_the_caller_holds_the_gil(records, decoder):
    slow = [T.Resize(1000), T.Resize((8, 8))]
    batches = iter(Loader(records, 80, transforms=slow, batches_ahead=1))
    next(batches)  # The second batch is now under way.
    jobs_left, sleep_with_the_gil = (
        batches._epoch._feed._engine._jobs_left,
        ctypes.PyDLL(None).usleep,
    )
    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        for _ in range(3000):
            if not any(jobs_left.tolist()):
                break
            sleep_with_the_gil(10_000)
        else:
            pytest.fail("the workers needed the GIL")
    finally:
        sys.setswitchinterval(interval_s)


def test_ctrl_c_interrupts_a_wait_on_storage(records, monkeypatch):
    loader, (outlet, inlet) = Loader(records, transforms=AUGMENT, read_concurrency=1), os.pipe()
    monkeypatch.setattr(loader._reader, "locate", lambda *call: call[2]["descriptor"].fill(-1))
    monkeypatch.setattr(loader._reader, "read", lambda *_: os.read(outlet, 1))
    batches = iter(loader)
    threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    os.close(inlet)
    for thread in loader_threads():
        thread.join(60)
    assert not loader_threads()


def test_the_timeline_follows_each_batch_through_the_stages(records):
    loader, start_ns = Loader(records, 64, transforms=AUGMENT), now_ns()
    list(loader)
    assert [(t.number, t.samples) for t in loader._timeline] == [(0, 64), (1, 64), (2, 32)]
    for timing in loader._timeline:
        jobs = timing.jobs
        stages = [
            jobs[f"{name}_ns"] for name in ("read_start", "read_end", "work_start", "work_end")
        ]
        assert (np.diff(stages, axis=0) >= 0).all()
        assert (
            start_ns <= timing.submitted_ns <= stages[0].min() <= stages[3].max() <= timing.ready_ns
        )
        assert jobs["values"].sum() == timing.samples
    read_bytes = sum(timing.jobs["read_bytes"].sum() for timing in loader._timeline)
    assert read_bytes == sum(len(loader._reader.read("image", n)) for n in range(160))


def test_checksums_work_where_xxhash_hides_its_symbols(records, monkeypatch):
    monkeypatch.setattr(threads, "native_hash", lambda: checksum._PYTHON_HASH)
    assert len(epoch(Loader(records, 64, transforms=AUGMENT))[0]) == 160


@pytest.mark.parametrize("source", ["records", "folder"])
def test_a_loader_survives_pickling(records, source):
    loader = Loader(
        records if source == "records" else TRAIN, 64, order="random", transforms=AUGMENT
    )
    loader.set_epoch(3)
    assert torch.equal(epoch(pickle.loads(pickle.dumps(loader)))[0], epoch(loader)[0])


def test_a_fork_and_an_exit_in_mid_epoch_are_harmless(records):
    result = run_python(
        """
        import os, sys, loaders
        loader = loaders.Loader(sys.argv[1], 8, transforms=[loaders.transforms.CenterCrop(32)])
        batches = iter(loader)
        next(batches)
        if not os.fork():
            try:
                next(batches)
            except loaders.LoaderError:
                print("child", len(list(loader)), flush=True)
            sys.exit()
        os.wait()
        print("parent", len(list(batches)))
        unfinished = iter(loader)
        """,
        records,
    )
    assert (result.returncode, result.stdout) == (0, "child 20\nparent 19\n"), result.stderr


def test_loading_imports_no_notebook_library_and_changes_no_global_state(records):
    result = run_python(
        """
        import random, sys, numpy, torch
        def state():
            return (torch.get_num_threads(), sys.getswitchinterval(), random.getstate(),
                    torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist())
        before = state()
        import loaders
        steps = [loaders.transforms.RandomResizedCrop(32)]
        list(loaders.Loader(sys.argv[1], 64, transforms=steps, order="random"))
        assert state() == before
        assert not {"workbench", "pandas", "matplotlib", "ipywidgets", "IPython"} & set(sys.modules)
        """,
        records,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_the_first_compilation_is_announced_and_then_cached(records, tmp_path):
    code = """
        import sys, loaders
        list(loaders.Loader(sys.argv[1], 64, transforms=[loaders.transforms.CenterCrop(8)]))
    """
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (run_python(code, records, env=environment) for _ in range(2))
    assert first.stderr.count("compiling") == 1
    assert (second.returncode, second.stderr) == (0, "")


def test_the_decoder_in_use_is_reported(progressive, decoder):
    loader = Loader(progressive, 8, transforms=AUGMENT)
    list(loader)
    assert loader.decoder in repr(loader)
    assert (loader.decoder == "simplejpeg") == (decoder == "simplejpeg")
    assert loader._timeline[0].jobs["python_calls"].sum() == 8 * (decoder == "simplejpeg")


def test_baseline_jpegs_never_need_python(records, decoder):
    loader = Loader(records, 160, transforms=AUGMENT)
    list(loader)
    assert not loader._timeline[0].jobs["python_calls"].any()


def test_a_library_that_is_not_turbojpeg_is_refused(records, monkeypatch):
    monkeypatch.setenv("LOADERS_TURBOJPEG", str(records))
    with pytest.raises(LoaderError, match="LOADERS_TURBOJPEG"):
        Loader(records)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"batch_size": 200, "drop_last": True}, "no batch"),
        ({"num_workers": -1}, "num_workers"),
        ({"read_concurrency": 0}, "read_concurrency"),
        ({"seed": -1}, "seed"),
        ({"drop_last": "no"}, "drop_last"),
        ({"order": "rondom"}, "Did you mean 'random'"),
        ({"fields": ["lable"]}, "Did you mean 'label'"),
        ({"fields": "image"}, "list of names"),
        ({"transforms": [T.Resize]}, "cannot run the transform .*Resize"),
        ({"transforms": T.Resize(4)}, "must be a list"),
        ({"transforms": {"label": AUGMENT}}, "'label'"),
        ({"transforms": [T.Normalize(0.5, 0.5), T.Resize(4)]}, "must come last"),
        ({"transforms": [T.Normalize([0.5] * 4, 0.5)]}, "3 channel"),
    ],
)
def test_bad_settings_are_refused_by_name(records, options, message):
    with pytest.raises(LoaderError, match=message):
        Loader(records, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Resize(0), "Resize's size"),
        (lambda: T.Resize((4, 4), max_size=9), "max_size"),
        (lambda: T.CenterCrop((1, 2, 3)), "1 or 2 numbers"),
        (lambda: T.CenterCrop("224"), "CenterCrop's size"),
        (lambda: T.RandomResizedCrop(8, scale=(1, 0.5)), r"\(low, high\)"),
        (lambda: T.RandomResizedCrop(8, ratio=(0, 1)), "ratio"),
        (lambda: T.RandomHorizontalFlip(float("nan")), "RandomHorizontalFlip's p"),
        (lambda: T.RandomHorizontalFlip(10**400), "RandomHorizontalFlip's p"),
        (lambda: T.Normalize((123, 116, 103), (58, 57, 57)), "Divide them by 255"),
        (lambda: T.Normalize(0.5, 0), "std"),
        (lambda: T.Normalize(0.5, 0.5, dtype=torch.int8), "dtype"),
        (lambda: fields.Image(2), "1, 3 or 4"),
        (lambda: fields.Array(object, (2,)), "dtype"),
    ],
)
def test_bad_arguments_are_refused_when_a_step_or_field_is_made(make, message):
    with pytest.raises(LoaderError, match=message):
        make()


def test_a_jpeg_that_lacks_a_table_never_borrows_the_last_ones(tmp_path, decoder):
    (tmp_path / "cat").mkdir()
    whole = encoded(photo(32, 32))
    second = whole.rindex(b"\xff\xdb\x00\x43")
    (tmp_path / "cat" / "a.jpg").write_bytes(whole)
    (tmp_path / "cat" / "b.jpg").write_bytes(whole[:second] + whole[second + 69 :])
    with pytest.raises(LoaderError, match=r"cat/b\.jpg"):
        list(Loader(tmp_path, 2, transforms=AUGMENT, num_workers=0))
