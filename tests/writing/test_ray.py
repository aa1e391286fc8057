"""A real cluster on loopback: a head that runs no task, and two worker nodes."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from loaders import LoaderError
from tests.storage.common import contents
from tests.storage.conftest import serving
from tests.support import TRAIN, run_python, write

pytestmark = pytest.mark.slow

_CLUSTER = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster()
cluster.add_node(num_cpus=0, node_ip_address="127.0.0.1", include_dashboard=False)
for _ in range(2):
    cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture(scope="module")
def cluster():
    """Gives its address, and the environment of a client."""
    strays = []

    def trap(request, respond):
        strays.append(request["RAW_URI"])
        respond("403 Forbidden", [])
        return []

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, serving(trap) as proxy:
        # Without this file Ray asks the clouds' metadata servers, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        environment = os.environ | dict.fromkeys(("HOME", "RAY_TMPDIR"), home)
        environment |= {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"{proxy}/off",  # Ray reports even that they are off.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Every address is then 127.0.0.1.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "GLOO_SOCKET_IFNAME": "lo",
            "http_proxy": proxy,
            "https_proxy": proxy,
            "no_proxy": "127.0.0.1,localhost",
        }
        with subprocess.Popen(
            [sys.executable, "-c", _CLUSTER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        ) as process:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address, environment
    assert set(strays) <= {"/off"}


def test_ray_writes_the_same_bytes_as_threads(cluster, tmp_path):
    address, environment = cluster
    command = ["write", TRAIN, tmp_path / "ray", "--shard-samples", 25, "--ray", address]
    done = run_python("from workbench.cli import main; main()", *command, env=environment)
    assert "Wrote 160 samples in 7 shards" in done.stdout, done.stderr
    assert contents(tmp_path / "ray") == contents(write(TRAIN, tmp_path / "here", shard_samples=25))


def test_a_killed_workers_shard_is_written_again(cluster, tmp_path):
    address, environment = cluster
    code = """
        import os, pathlib, sys, time
        import loaders, numpy as np, ray
        folder, driver = pathlib.Path(sys.argv[2]), os.getpid()

        class Numbers:
            def __len__(self):
                return 40

            def __getitem__(self, n):
                if os.getpid() != driver:
                    (folder / f"node-{ray.get_runtime_context().get_node_id()}").touch()
                    while len(list(folder.glob("node-*"))) < 2:
                        time.sleep(0.05)
                    if n == 25 and not (folder / "killed").exists():
                        (folder / "killed").touch()
                        os.kill(os.getpid(), 9)
                return np.full((8, 8, 3), n, np.uint8), n

        loaders.write(Numbers(), folder / "ray", shard_samples=10, ray=sys.argv[1])
        loaders.write(Numbers(), folder / "here", shard_samples=10)
    """
    done = run_python(code, address, tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "killed").exists()
    assert contents(tmp_path / "ray") == contents(tmp_path / "here")


def test_storage_that_fails_loses_only_its_own_shard(cluster, tmp_path):
    """The first shard fails for good, and the second once. All but the first must be written."""
    address, environment = cluster
    code = """
        import os, pathlib, sys
        import loaders, numpy as np
        from loaders.errors import StorageError
        folder, driver = pathlib.Path(sys.argv[2]), os.getpid()

        class Numbers:
            def __len__(self):
                return 80

            def __getitem__(self, n):
                is_first_try = n == 10 and not (folder / "failed").exists()
                if os.getpid() != driver and (n == 0 or is_first_try):
                    (folder / ("failed" if n else "lost")).touch()
                    raise StorageError("The share did not answer.")
                return np.full((8, 8, 3), n, np.uint8), n

        loaders.write(Numbers(), folder / "ray", shard_samples=10, ray=sys.argv[1])
    """
    done = run_python(code, address, tmp_path, env=environment)
    assert "00000.records: The share did not answer. Finished shards are kept" in done.stderr
    assert (tmp_path / "failed").exists()
    written = sorted(path.stem[-1] for path in (tmp_path / "ray").glob("*.records"))
    assert written == list("1234567")


def test_ray_train_workers_share_the_samples(cluster, tmp_path, records):
    address, environment = cluster
    code = """
        import json, pathlib, sys
        import loaders, ray, ray.train.torch
        address, folder, data = sys.argv[1:]

        def train():
            steps = [loaders.transforms.RandomResizedCrop(32)]
            loader = loaders.Loader(data, 16, transforms=steps, fields=["image", "sample_index"],
                                    order="quasi_random", distributed=True)
            seen = [n for _, indices in loader for n in indices.tolist()]
            rank = ray.train.get_context().get_world_rank()
            pathlib.Path(folder, f"{rank}.json").write_text(json.dumps(seen))

        ray.init(address)
        ray.train.torch.TorchTrainer(
            train,
            scaling_config=ray.train.ScalingConfig(num_workers=2),
            run_config=ray.train.RunConfig(storage_path=folder),
        ).fit()
    """
    done = run_python(code, address, tmp_path, records, env=environment)
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert len(first) == 80
    assert sorted(first + second) == list(range(160))


def test_what_ray_cannot_take(tmp_path):
    with pytest.raises(LoaderError, match="ray must be an address"):
        write(TRAIN, tmp_path / "s", ray=True)
    with pytest.raises(LoaderError, match="this is an iterable"):
        write(iter([(1,), (2,)]), tmp_path / "s", ray="127.0.0.1:1")
