"""Stacking, splitting and `--device auto`, against a stand-in GPU that computes on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from commandline import invoke

from detpost.backend import devices, loading
from detpost.base.errors import DeviceError, DeviceMemoryError
from detpost.batch import detector, device_choice
from detpost.batch.device_choice import CROSSOVER, DeviceChoice
from detpost.cli import running
from detpost.ops.heads.proposals import Proposals


class StandIn:
    """Records the batch size of each GPU call, and holds `room` images."""

    def __init__(self):
        self.batches, self.room, self.fault = [], 99, DeviceMemoryError
        self.starts = True

    def admit(self, arrays):
        size = len(arrays["scores"]) if arrays["scores"].ndim == 4 else 1
        if size > self.room:
            raise self.fault("the GPU failed")
        self.batches.append(size)


@pytest.fixture
def stand_in(monkeypatch, in_tmp_path):
    gpu, on_cpu = StandIn(), Proposals.detect

    def detect(self, arrays, device=None):
        if device.startswith("cuda"):
            gpu.admit(arrays)
        return on_cpu(self, arrays, "cpu")

    monkeypatch.setattr(Proposals, "detect", detect)
    monkeypatch.setattr(running, "check_devices", lambda devices: None)
    monkeypatch.setattr(loading, "device_number", lambda device: devices.CPU)
    monkeypatch.setattr(device_choice, "start_gpu", lambda device: gpu.starts)
    monkeypatch.setattr(device_choice, "gpu_status", lambda: (1, "stand-in"))
    Path("in").mkdir()
    return gpu


def write(number, images=None, side=4, anchor_size=20):
    rng, batch = np.random.default_rng(number), () if images is None else (images,)
    corners = np.random.default_rng(0).uniform(0, 50, (side, side, 2, 2))
    np.savez(
        f"in/{number:02}",
        scores=rng.random((*batch, 2, side, side), np.float32),
        deltas=rng.normal(0, 0.1, (*batch, 8, side, side)).astype(np.float32),
        anchors=np.concatenate([corners, corners + anchor_size], -1),
        im_shape=rng.uniform(50, 70, (*batch, 2)),
    )


def result(device):
    invoke("proposals", "in", "-o", "out.npz", "--device", device, "--threads", "1")
    return Path("out.npz").read_bytes()


def test_only_like_files_are_stacked(stand_in):
    for number in range(36):
        write(number, *[(None,), (3,), (1, 5), (1, 5, 21), (1,)][max(0, number - 16) // 4])
    assert result("cuda") == result("cpu")
    assert stand_in.batches[:16] == [1] * 16
    assert sum(stand_in.batches[16:]) == 28 and 9 <= len(stand_in.batches[16:]) < 16


def test_a_batch_is_split_until_it_fits(stand_in):
    write(0, images=7)
    stand_in.room = 2
    assert result("cuda") == result("cpu")
    assert stand_in.batches == [1, 2, 2, 2]


@pytest.mark.parametrize(
    ("fault", "advice"),
    [(DeviceMemoryError, ". Free some, or pass --device cpu."), (DeviceError, "")],
)
def test_cuda_never_falls_back(stand_in, fault, advice):
    write(0, images=2)
    stand_in.room, stand_in.fault = 0, fault
    done = invoke("proposals", "in", "-o", "out.npz", "--device", "cuda", "--keep-going", status=1)
    assert done.stderr == f"error: {Path('in/00.npz')}: the GPU failed{advice}\n"
    assert not Path("out.npz").exists()


def test_a_bad_file_in_a_gpu_batch_is_named(stand_in):
    for number in range(8):
        write(number, images=1)
    np.savez("in/03", **{**np.load("in/02.npz"), "deltas": np.zeros((1, 7, 4, 4))})
    done = invoke("proposals", "in", "--device", "cuda", "--keep-going", "--threads", "1", status=1)
    assert "03.npz: proposals: deltas" in done.stderr
    assert "from 7 inputs" in done.stderr


def tune(monkeypatch, **constants):
    for module in (device_choice, detector):
        monkeypatch.setattr(module, "CROSSOVER", CROSSOVER._replace(**constants))


@pytest.mark.parametrize("room", [99, 0])
def test_auto_may_move_midway_and_falls_back(stand_in, monkeypatch, room):
    write(0, images=32)
    write(1, images=3)
    stand_in.room = room
    tune(monkeypatch, startup_s=-np.inf, trust_s=0, probe_bytes=0)
    assert result("auto") == result("cpu")
    assert stand_in.batches == ([30, 3] if room else [])
    summary = invoke("proposals", "in", "-o", "out.npz", "--threads", "1").stderr
    assert f" on {'cuda' if room else 'cpu'}," in summary


@pytest.mark.parametrize(
    ("inputs", "workers", "seconds", "size", "expected"),
    [
        (2, 1, 0.02, 1e6, "cpu"),
        (5000, 2, 0.02, 1e6, "cuda"),
        (5000, 2, 0.02, 1e9, "cpu"),
        (5000, 1024, 0.02, 1e6, "cpu"),
        (1, 1, 60.0, 1e6, "cpu"),
    ],
)
def test_auto_weighs_what_is_left_against_starting_and_copying(
    monkeypatch, inputs, workers, seconds, size, expected
):
    asked = []
    monkeypatch.setattr(device_choice, "start_gpu", lambda device: True)
    monkeypatch.setattr(device_choice, "gpu_status", lambda: asked.append(1) or (1, "stand-in"))
    choice = DeviceChoice("auto", inputs, workers)
    choice.observe(seconds, size)
    assert (choice.device, bool(asked)) == (expected, expected == "cuda")


def test_auto_goes_on_without_a_gpu_that_cannot_run_this_build(stand_in, monkeypatch):
    write(0, images=32)
    stand_in.starts = False
    tune(monkeypatch, startup_s=-np.inf, trust_s=0, probe_bytes=0)
    assert result("auto") == result("cpu")
    assert stand_in.batches == []


def test_threads_are_dealt_to_the_gpus(monkeypatch):
    monkeypatch.setattr(device_choice, "gpu_status", lambda: (4, "stand-ins"))
    for request, size, count in [("cuda:1,3", 0, 2), ("cuda", 25 << 30, 3), ("cuda", 1 << 30, 1)]:
        choice, used = DeviceChoice(request, 99, 8, size), set()
        for _ in range(8):
            with ThreadPoolExecutor(1) as pool:
                used.add(pool.submit(getattr, choice, "device").result())
        assert used == set(choice.devices) and len(used) == count
