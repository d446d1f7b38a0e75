import pytest

from simcore.kernel.cores import usable_cores

V1 = {"cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/pod/box", {"pod/cpu.max": "400000 100000", "pod/box/cpu.max": "max 100000"}, 4),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("5:memory:/x\n4:cpu,cpuacct:/docker/x", V1 | {"cpu/cpu.cfs_quota_us": "200000"}, 2),
        ("4:cpu,cpuacct:/", V1 | {"cpu/cpu.cfs_quota_us": "-1"}, 64),
    ],
)
def test_a_containers_quota_caps_the_cores(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    for name, text in ({"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores
