"""The checks of a machine."""

import pytest
from support.toy import write_files

from stepwatch.measure import health


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, "warning"),
        ({"a/b/cpu.max": "400000 100000"}, "ok"),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, "warning"),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "ok"),
    ],
)
def test_a_cpu_quota_is_found_in_any_enclosing_group(tmp_path, files, status):
    write_files(tmp_path, {"proc/self/cgroup": "3:cpu:/docker/1\n0::/a/b\n"})
    write_files(tmp_path / "sys/fs/cgroup", files)
    assert health.cpu_quota({0, 1, 2, 3}, tmp_path).status == status


def test_only_the_governors_of_usable_cores_count(tmp_path):
    names = {"cpu0/cpufreq/scaling_governor": "performance\n"}
    names["cpu1/cpufreq/scaling_governor"] = "powersave\n"
    write_files(tmp_path / "sys/devices/system/cpu", names)
    assert health.governor({0}, tmp_path).status == "ok"
    assert "cpupower" in health.governor({0, 1}, tmp_path).cure


@pytest.mark.parametrize(
    ("ticks", "words"),
    [("1 0 0 99 0 0 0 0", "ok"), ("90 0 5 5 0 0 0 0", "`top`"), ("0 0 0 80 0 0 0 20", "dedicated")],
)
def test_load_tells_other_processes_from_other_tenants(tmp_path, monkeypatch, ticks, words):
    def write(ticks):
        write_files(tmp_path, {"proc/stat": f"cpu {ticks}\ncpu0 {ticks} 0 0\nintr 7\n"})

    write("0 0 0 0 0 0 0 0")
    monkeypatch.setattr("time.sleep", lambda _: write(ticks))
    check = health.load({0}, tmp_path)
    assert words in (check.cure or check.status)


def test_other_processes_on_the_card_are_a_warning(monkeypatch):
    monkeypatch.setattr(health, "describe_gpus", lambda: {"gpu": "A card"})
    for others, status in ((0, "ok"), (2, "warning")):
        monkeypatch.setattr(health, "processes_on_gpu", lambda others=others: others)
        assert health.gpu().status == status
