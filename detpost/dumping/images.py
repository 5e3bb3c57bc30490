"""The images that a user hands to `dump`."""

import os
from typing import Any

import numpy as np

from detpost.base.errors import InputError
from detpost.base.files import reading


def opened(image: Any) -> Any:
    """A path or a Pillow image as an RGB array; anything else as it is.

    A file is turned by its EXIF orientation, as `--images` and `draw` take it.
    """
    if isinstance(image, str | os.PathLike):
        from PIL import Image, ImageOps

        with reading(image), Image.open(image) as file:
            ImageOps.exif_transpose(file, in_place=True)
            return np.array(file.convert("RGB"))
    return np.array(image.convert("RGB")) if hasattr(image, "convert") else image


def photograph_size(image: Any) -> tuple[int, int]:
    """The height and width of an image with its channels first, last or left out."""
    shape = tuple(np.shape(image))
    shape = shape[1:] if len(shape) == 4 and shape[0] == 1 else shape
    if len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4 and shape[2] <= shape[0]):
        return shape[0], shape[1]
    if len(shape) == 3 and shape[0] <= 4:
        return shape[1], shape[2]
    raise InputError(f"dump: an image must have shape (H, W, 3) or (3, H, W); got {shape}.")
