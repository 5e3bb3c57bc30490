"""NumPy and torch adapters, device choice and workspace. The only importer of the extension."""

from detpost.backend.devices import (
    get_threads,
    gpu_status,
    set_simd_level,
    set_threads,
    simd_level,
    simd_levels,
)
from detpost.backend.extension import INSTALL_FOLDER

__all__ = [
    "INSTALL_FOLDER",
    "get_threads",
    "gpu_status",
    "set_simd_level",
    "set_threads",
    "simd_level",
    "simd_levels",
]
