"""Where a test runs: skipping what this machine lacks, and settings that last for one block."""

from contextlib import contextmanager

import pytest

import detpost
from detpost import backend


def skip_without_gpu():
    count, reason = backend.gpu_status()
    if not count:
        pytest.skip(f"no GPU: {reason}")


def torch_for(device):
    """The torch module. Skips unless both it and detpost can use the device."""
    torch = pytest.importorskip("torch")
    if device == "cuda":
        skip_without_gpu()
        if not torch.cuda.is_available():
            pytest.skip("this torch has no CUDA")
    return torch


@contextmanager
def simd_level(level):
    before = backend.simd_level()
    backend.set_simd_level(level)
    try:
        yield
    finally:
        backend.set_simd_level(before)


@contextmanager
def threads(count):
    detpost.set_threads(count)
    try:
        yield
    finally:
        detpost.set_threads(None)
