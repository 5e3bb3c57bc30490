"""Loads the compiled extension, or says why it cannot."""

from pathlib import Path

try:
    from detpost import _native as native
    from detpost._native import WITH_CUDA as _  # noqa: F401 The stubs' folder would import too.
except ImportError as error:
    raise ImportError(
        f"detpost's compiled extension did not load from {Path(__file__).parents[1]}. If that is "
        "a source checkout, run Python from another folder, or install with `pip install -e .`."
    ) from error

INSTALL_FOLDER = Path(native.__file__).parent
"""Where the build put the extension and the shipped configs."""

__all__ = ["INSTALL_FOLDER", "native"]
