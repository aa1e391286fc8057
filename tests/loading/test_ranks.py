"""Loaders that are made before the process group, under the launchers that people use."""

import os
import pickle
import warnings

import pytest
from torch.utils.data import DistributedSampler, WeightedRandomSampler

from loaders import Loader, LoaderError, LoaderWarning, cores
from tests.support import run_ranks

MAKING = """
import json, os, sys, warnings
import torch, loaders
import torch.distributed as dist

os.sched_getaffinity = lambda _: set(range(6))
loaders.cores.cgroup_values = lambda *_: []

def make():
    options = {"fields": ["sample_index"], "order": "random"}
    return [loaders.Loader(sys.argv[1], 16, distributed=d, **options) for d in (True, None)]

def report(shared, unset, seen=None):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        everything = sum(len(batch) for _ in range(2) for (batch,) in unset)
    facts = {
        "seen": seen or [index for (batch,) in shared for index in batch.tolist()],
        "batches": len(shared),
        "workers": shared.num_workers,
        "everything": everything,
        "warnings": [str(w.message) for w in caught],
    }
    with open(f"{dist.get_rank()}.json", "w") as file:
        json.dump(facts, file)
"""
SCRIPTS = {
    "torchrun": """
both = make()
dist.init_process_group("gloo")
report(*both)
dist.destroy_process_group()
""",
    "spawn": """
def train(rank, both):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
    report(*both)
    dist.destroy_process_group()

if __name__ == "__main__":
    torch.cuda.device_count = lambda: 0
    torch.multiprocessing.spawn(train, [make()], nprocs=2)
""",
    "accelerate": """
from accelerate import Accelerator

both = make()
accelerator = Accelerator(cpu=True)
report(*accelerator.prepare(*both))
accelerator.end_training()
""",
    "lightning": """
import lightning

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def training_step(self, batch, _):
        self.seen += batch[0].tolist()
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

shared, unset = make()
trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, logger=False,
    enable_checkpointing=False, enable_progress_bar=False,
)
trainer.fit(model := Model(), shared)
report(shared, unset, model.seen)
dist.barrier()
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("launcher", SCRIPTS)
def test_a_loader_made_before_the_group_shares_the_data_and_the_cores(launcher, records, tmp_path):
    by_torchrun = 2 if launcher in ("torchrun", "accelerate") else 0
    script = MAKING + SCRIPTS[launcher]
    ranks = run_ranks(script, records, tmp_path, by_torchrun, CUDA_VISIBLE_DEVICES="")
    assert sorted(ranks[0]["seen"] + ranks[1]["seen"]) == list(range(160))
    for rank in ranks:
        assert (len(rank["seen"]), rank["batches"], rank["workers"]) == (80, 5, 3)
        assert rank["everything"] == 2 * 160
        (warning,) = rank["warnings"]
        assert "Pass distributed=True" in warning


@pytest.fixture
def join_group(monkeypatch):
    def join(place):
        for module in ("loaders.loading.order.ranks", "loaders.loading.loader", "loaders.cores"):
            monkeypatch.setattr(f"{module}.rank_and_world", lambda: place)

    return join


def test_without_a_group_a_distributed_loader_refuses_to_guess(records):
    loader = Loader(records, 16, distributed=True)
    assert "batches of 16" in repr(loader)
    for use in (len, iter, lambda loader: len(loader.sampler)):
        with pytest.raises(LoaderError, match=r"there is none yet.*init_process_group"):
            use(loader)


def test_a_pickle_takes_the_share_of_the_rank_that_opens_it(records, join_group):
    join_group((0, 2))
    pickled = pickle.dumps(Loader(records, 160, fields=["sample_index"], distributed=True))
    join_group((1, 2))
    assert next(iter(pickle.loads(pickled)))[0].tolist() == list(range(1, 160, 2))
    join_group(None)
    with pytest.warns(LoaderWarning, match="still gives rank 0's share among 2"):
        assert len(next(iter(pickle.loads(pickled)))[0]) == 80


def test_too_few_samples_for_the_ranks_are_found_when_the_epoch_starts(records, join_group):
    loader = Loader(records, 64, drop_last=True, distributed=True)
    join_group((0, 4))
    with pytest.raises(LoaderError, match="on each of 4 ranks"):
        iter(loader)


def test_a_sampler_that_does_not_share_gets_a_warning(records, join_group):
    join_group((0, 2))
    weighted = WeightedRandomSampler([1] * 160, 160)
    with pytest.warns(LoaderWarning, match="all that its WeightedRandomSampler gives"):
        Loader(records, sampler=weighted)
    with warnings.catch_warnings(action="error"):
        Loader(records, sampler=weighted, distributed=False)
        Loader(records, sampler=DistributedSampler(range(160), 2, 0))


def test_a_config_is_compared_with_the_cores_once_the_ranks_are_known(
    records, tmp_path, join_group, monkeypatch
):
    monkeypatch.setattr(cores, "usable_cores", lambda *_: 8)
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    made = {}
    with warnings.catch_warnings(action="error"):
        for ranks in (1, 4):
            path = tmp_path / f"{ranks}.toml"
            path.write_text(f"[load]\nnum_workers = 2\n[tuned_for]\ncores = 8\nranks = {ranks}")
            made[ranks] = Loader.from_config(path, records, distributed=True, fields=["label"])
        join_group((0, 4))
        iter(made[4])
    with pytest.warns(LoaderWarning, match=r"1 rank.*This rank has 2 of"):
        iter(made[1])


SRUN = {"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_CPUS_ON_NODE": "32"}


@pytest.mark.parametrize(
    ("variables", "own_cores", "world", "wanted"),
    [
        ({"LOCAL_WORLD_SIZE": "8"}, 64, None, 8),
        ({"LOCAL_WORLD_SIZE": "8"}, 32, None, 8),  # Bound to one of two sockets.
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 2, None, 2),
        (SRUN | {"SLURM_NODEID": "1"}, 32, None, 8),
        (SRUN | {"SLURM_NODEID": "2"}, 32, None, 16),
        (SRUN | {"SLURM_NODEID": "0"}, 8, None, 8),  # Each task has its own cores.
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x4)"}, 64, 16, 16),  # Each task spawns a rank per GPU.
        ({"SLURM_NTASKS_PER_NODE": "4"}, 64, None, 64),  # A batch script, without srun.
        ({"MASTER_ADDR": "127.0.0.1"}, 64, 8, 8),
        ({}, 64, 2, 32),
    ],
)
def test_a_rank_gets_its_share_of_the_cores(
    variables, own_cores, world, wanted, monkeypatch, join_group
):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(cores, "usable_cores", lambda process=0: 64 if process else own_cores)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    join_group(world and (0, world))
    assert cores.default_workers() == wanted
