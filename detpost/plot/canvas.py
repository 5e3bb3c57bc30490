"""A photograph, or a blank sheet, to draw on in the coordinates of its detections."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError
from detpost.base.files import atomic_output

Colour = tuple[int, int, int]

PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
_SMALLEST_SHEET, _LARGEST_SHEET = 400, 4096
_CELL = (648, 540)
_SMOOTH_UP_TO = 2048
"""Pillow's lines are jagged, so pictures up to this side are drawn at twice the size."""


class Canvas:
    def __init__(
        self, frame: Array, photograph: Image.Image | None = None, size: Array = None
    ) -> None:
        """`frame` is the left, top, right and bottom that the picture shows.

        A blank sheet has the width and height `size`, or else the frame's, within limits.
        """
        self._origin, extent = frame[:2], frame[2:] - frame[:2]
        if photograph is None:
            size = extent if size is None else np.maximum(size, 1)
            zoom = np.clip(size.max(), _SMALLEST_SHEET, _LARGEST_SHEET) / size.max()
            width, height = np.maximum(np.round(size * zoom), 1).astype(int).tolist()
            photograph = Image.new("RGB", (width, height), (36, 38, 43))
        self._picture = photograph.convert("RGB")
        self._fine = fine = 2 if max(photograph.size) <= _SMOOTH_UP_TO else 1
        self._ink = Image.new("RGBA", (photograph.width * fine, photograph.height * fine))
        self._pen = ImageDraw.Draw(self._ink)
        self._zoom = np.array(self._ink.size) / extent
        self._unit = fine * float(np.clip(max(photograph.size) / 900, 1, 2))
        self._font = ImageFont.load_default(round(12 * self._unit))
        self._written = np.zeros(self._ink.size, bool)  # indexed by x, y
        self._text_width = cache(self._font.getlength)

    def _pixels(self, points: Array) -> list[tuple[float, float]]:
        # Pillow takes time in proportion to a line's length, even outside the picture.
        limit = 20 * max(self._ink.size)
        pixels = np.clip((points - self._origin) * self._zoom, -limit, limit)
        return [(x, y) for x, y in pixels.tolist()]

    def line(self, points: Array, colour: Colour, width: float = 2, closed: bool = False) -> None:
        if np.isfinite(points).all():
            path = self._pixels(points)
            path += path[:2] if closed else []
            self._pen.line(path, colour, round(width * self._unit), joint="curve")

    def dot(self, point: Array, colour: Colour, size: float = 4) -> None:
        if np.isfinite(point).all():
            (x, y), radius = self._pixels(point[None])[0], size * self._unit
            self._pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour, "black")

    def tint(self, mask: Array, colour: Colour) -> None:
        """Colour the picture faintly where a bitmap, whose pixels are the frame's, is set."""
        stencil = Image.fromarray(mask)
        if (box := stencil.getbbox()) is None:
            return
        corners = np.array(self._pixels(np.reshape(box, (2, 2)))) / self._fine
        (left, top), (right, bottom) = np.round(corners).astype(int).tolist()
        size = max(right - left, 1), max(bottom - top, 1)
        alpha = stencil.crop(box).convert("L").point(lambda value: value * 2 // 5).resize(size)
        self._picture.paste(colour, (left, top), alpha)

    def tag(self, points: Array, text: str, colour: Colour) -> None:
        """Write beside a shape, in the first of a few places that no earlier tag has, if any."""
        if not np.isfinite(points).all():
            return
        pixels = self._pixels(points)
        x, top = min(pixels, key=lambda point: point[::-1])
        bottom = max(y for _, y in pixels)
        width, height = self._tag_size(text)
        if bottom < 0 or top > self._ink.height:
            return
        left = max(min(x - self._unit, self._ink.width - width), 0)
        for wanted in (top - height, top, bottom - height, bottom):
            y = max(min(wanted, self._ink.height - height), 0)
            if not self._area(left, y, width, height).any():
                self._write(left, y, text, colour)
                return

    def legend(self, entries: Sequence[tuple[str, Colour]]) -> None:
        """A row of tags in the bottom left corner."""
        left = 0.0
        for text, colour in entries:
            width, height = self._tag_size(text)
            self._write(left, self._ink.height - height, text, colour)
            left += width

    def _tag_size(self, text: str) -> tuple[float, float]:
        return self._text_width(" ".join(text.split())) + 6 * self._unit, 15 * self._unit

    def _area(self, left: float, top: float, width: float, height: float) -> Array:
        """Whether each pixel of a rectangle has a tag on it."""
        return self._written[round(left) : round(left + width), round(top) : round(top + height)]

    def _write(self, left: float, top: float, text: str, colour: Colour) -> None:
        width, height = self._tag_size(text)
        self._area(left, top, width, height)[:] = True
        self._pen.rectangle((left, top, left + width, top + height), colour)
        middle = (left + width / 2, top + height / 2)
        self._pen.text(middle, " ".join(text.split()), "black", self._font, anchor="mm")

    def heat(self, values: Array) -> None:
        """Lay a map of values from 0 to 1 over the whole picture, dimming it where they are low."""
        from matplotlib import colormaps

        colours = colormaps["inferno"](values, bytes=True)
        colours[..., 3] = 110 + 130 * np.sqrt(values)
        layer = Image.fromarray(colours).resize(self._picture.size, Image.Resampling.BILINEAR)
        self._picture.paste(layer, mask=layer)

    def finished(self) -> Image.Image:
        picture, ink = self._picture.copy(), self._ink.reduce(self._fine)
        picture.paste(ink, mask=ink)
        return picture


def picture_format(path: str | Path) -> str:
    try:
        return PICTURE_FORMATS[Path(path).suffix.lower()]
    except KeyError:
        raise ConfigError(
            f"{path}: a picture's name must end in {', '.join(PICTURE_FORMATS)}; "
            "a folder's must end in /."
        ) from None


def save_picture(picture: Image.Image, path: str | Path) -> None:
    with atomic_output(path) as stream:
        # Full colour resolution: JPEG's usual half of it smears thin lines.
        picture.save(stream, picture_format(path), quality=85, subsampling=0)


def contact_sheet(pictures: Iterable[tuple[str, Image.Image]], count: int) -> Image.Image:
    """Pictures in rows, each shrunk to fit its cell and headed by its name."""
    columns = math.ceil(math.sqrt(count))
    width, height = _CELL
    sheet = Image.new("RGB", (columns * width, math.ceil(count / columns) * height))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for at, (name, picture) in enumerate(pictures):
        left, top = at % columns * width, at // columns * height
        picture.thumbnail((width - 8, height - 28), Image.Resampling.LANCZOS)
        sheet.paste(picture, (left + 4, top + 24))
        pen.text((left + 4, top + 4), " ".join(name.split()), "white", font)
    return sheet
