import pytest

from loaders import cores


@pytest.mark.parametrize(
    ("membership", "files", "wanted"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/host/path", {"cpu.max": "400000 100000"}, 4),
        (
            "4:cpu,cpuacct:/a\n3:memory:/a",
            {
                "cpu,cpuacct/a/cpu.cfs_quota_us": "800000",
                "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
            },
            8,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_container_quotas_limit_the_cores(tmp_path, monkeypatch, membership, files, wanted):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert cores.usable_cores() == wanted
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert cores.default_workers() == max(wanted // 4, 1)
