from pathlib import Path

import pytest
from devices import simd_level, skip_without_gpu, torch_for

from detpost import backend

SAMPLE_DATA = Path(__file__).parents[1] / "sample_data"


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


@pytest.fixture(scope="session")
def sample_data():
    return SAMPLE_DATA
