from pathlib import Path

import pytest

from detpost import backend

SAMPLE_DATA = Path(__file__).parents[1] / "sample_data"


def skip_without_gpu():
    count, reason = backend.gpu_status()
    if not count:
        pytest.skip(f"no GPU: {reason}")


@pytest.fixture(params=[*backend.simd_levels(), "cuda"])
def device(request):
    """Runs a test at each SIMD level of this CPU, and on the GPU."""
    if request.param == "cuda":
        skip_without_gpu()
        yield "cuda"
        return
    before = backend.simd_level()
    backend.set_simd_level(request.param)
    yield "cpu"
    backend.set_simd_level(before)


@pytest.fixture(params=["cuda"])
def gpu(request):
    """For tests of the GPU alone. `pytest -k cuda` selects them with the others."""
    skip_without_gpu()
    return request.param


@pytest.fixture(scope="session")
def sample_data():
    return SAMPLE_DATA
