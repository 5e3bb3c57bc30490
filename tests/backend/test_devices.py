import pytest

from detpost.backend import devices

PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "400000 100000\n"}, 4),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "1000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", **PERIOD}, None),
        ({"cpu/cpu.cfs_quota_us": "300000\n", **PERIOD}, 3),
    ],
)
def test_the_cpu_quota_of_a_container(tmp_path, files, quota):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert devices.cpu_quota(str(tmp_path)) == quota


@pytest.mark.parametrize(("quota", "threads"), [(None, 64), (3, 3), (100, 64)])
def test_the_quota_bounds_the_default_threads(monkeypatch, quota, threads):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(devices, "cpu_quota", lambda: quota)
    assert devices._cores.__wrapped__() == threads
