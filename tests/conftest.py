import faulthandler
import itertools
import os
import time
from pathlib import Path

import pytest
from devices import simd_level, skip_without_gpu, torch_for
from PIL import Image

from detpost import backend

SAMPLE_DATA = Path(__file__).parents[1] / "sample_data"
HANG_SECONDS = 120


@pytest.fixture(params=[*backend.simd_levels(), "cuda"])
def device(request):
    """Runs a test at each SIMD level of this CPU, and on the GPU."""
    if request.param == "cuda":
        skip_without_gpu()
        yield "cuda"
    else:
        with simd_level(request.param):
            yield "cpu"


@pytest.fixture(params=["cuda"])
def gpu(request):
    """For tests of the GPU alone. `pytest -k cuda` selects them with the others."""
    skip_without_gpu()
    return request.param


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    """Runs a test of tensors on the CPU and on the GPU."""
    torch_for(request.param)
    return request.param


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """Keeps the YOLO packages off the network, and undoes their patch of Pillow afterwards."""
    for name, value in {"OFFLINE": "true", "AUTOINSTALL": "false", "CONFIG_DIR": tmp_path}.items():
        monkeypatch.setenv(f"YOLO_{name}", str(value))
        monkeypatch.setenv(f"YOLOV5_{name}", str(value))
    monkeypatch.setattr(Image, "open", Image.open)


@pytest.fixture(scope="session")
def sample_data():
    return SAMPLE_DATA


@pytest.fixture
def seeds(request, tmp_path_factory):
    """For fuzzing: `seeds(n)` gives n seeds, or more to fill the test's share of the CPU time."""
    sharing = sum("seeds" in item.fixturenames for item in request.session.items)
    deadline = time.process_time() + float(os.environ.get("DETPOST_FUZZ_SECONDS", 0)) / sharing

    def each(least):
        for case in itertools.count():
            if case >= least and time.process_time() > deadline:
                break
            seed = f"{os.environ.get('DETPOST_FUZZ_SEED', 0)} {request.node.name} {case}"
            print(seed, file=log)
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=log)
            yield seed
        print(f"{request.node.name}: {case} cases")

    with (tmp_path_factory.getbasetemp() / "seeds.txt").open("a", buffering=1) as log:
        yield each
        faulthandler.cancel_dump_traceback_later()
