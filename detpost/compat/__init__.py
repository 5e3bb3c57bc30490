"""The same calls and results as the operators that detpost replaces, on arrays and tensors.

Where an original is arbitrary, as on ties, detpost's own rules hold. No module here imports the
package that it is named after.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from detpost.compat import detectron2, mmcv, mxnet, paddle, posecnn, torchvision, ultralytics

__all__ = ["detectron2", "mmcv", "mxnet", "paddle", "posecnn", "torchvision", "ultralytics"]


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'detpost.compat' has no attribute {name!r}")
        return import_module(f"detpost.compat.{name}")
