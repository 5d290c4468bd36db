import pytest

from fnlhpc.cluster import machine

VERSION_2 = {
    "membership": "0::/job/step\n",
    "job/memory.max": "1000000\n",
    "job/step/memory.max": "max\n",
    "job/cpu.max": "250000 100000\n",
    "job/step/cpu.max": "max 100000\n",
}
VERSION_1 = {
    "membership": "4:memory:/job\n2:cpu,cpuacct:/job\n0::/\n",
    "memory/memory.limit_in_bytes": "9223372036854771712\n",
    "memory/job/memory.limit_in_bytes": "1000000\n",
    "cpu/cpu.cfs_quota_us": "-1\n",
    "cpu/cpu.cfs_period_us": "100000\n",
    "cpu/job/cpu.cfs_quota_us": "250000\n",
    "cpu/job/cpu.cfs_period_us": "100000\n",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_the_tightest_control_group_counts(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    assert (machine.memory_bytes(), machine.cpu_quota()) == (1_000_000, 2.5)
