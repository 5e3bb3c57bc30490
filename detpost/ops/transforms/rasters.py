"""Where a raster lies on a map, from its GeoTIFF tags or its world file."""

import io
import os
import struct
from typing import Any, NamedTuple

from detpost.base.errors import InputError
from detpost.base.files import reading
from detpost.base.text import read_text

_TIFF = (".tif", ".tiff")
_WORLD = (".tfw", ".tifw", ".tiffw", ".jgw", ".jpgw", ".pgw", ".pngw", ".j2w", ".bpw", ".wld")
_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _GEO_KEYS = 33550, 33922, 34264, 34735
_MODEL_TYPE, _RASTER_TYPE, _GEOGRAPHIC_CRS, _PROJECTED_CRS = 1024, 1025, 2048, 3072
_GEOGRAPHIC, _PIXEL_IS_POINT, _USER_DEFINED = 2, 2, 32767


class Placement(NamedTuple):
    transform: tuple[float, ...]
    """a to f of x = a column + b row + c and y = d column + e row + f, from the image's corner."""
    crs: str
    """As EPSG:32633, or empty."""


def raster_files(path: str) -> dict[str, list[str]]:
    """The TIFFs and world files of a folder, or beside one file, by stem. A TIFF comes first."""
    is_folder = os.path.isdir(path)
    folder, own = (path, None) if is_folder else os.path.split(path)
    with reading(path):
        if not is_folder:
            os.stat(path)
        parts = [os.path.splitext(name) for name in os.listdir(folder or ".") if name[0] != "."]
    files: dict[str, list[str]] = {}
    for stem, ending in sorted(parts, key=lambda part: (part[1].lower() not in _TIFF, part)):
        if ending.lower() in _TIFF + _WORLD and (own is None or stem == os.path.splitext(own)[0]):
            files.setdefault(stem, []).append(os.path.join(folder, stem + ending))
    if not files:
        raise InputError(f"{path}: there is no GeoTIFF or world file there.")
    return files


def read_placement(paths: list[str]) -> Placement:
    """From the first of one raster's files that has a transform, as GDAL chooses."""
    crs = ""
    for path in paths:
        with reading(path):
            placement = _of_tiff(path) if path.lower().endswith(_TIFF) else _of_world_file(path)
        crs = crs or placement.crs
        if placement.transform:
            return Placement(placement.transform, crs)
    raise InputError(
        f"{paths[0]}: it has no affine transform, and no world file lies beside it. A raster with "
        "only control points must be warped first."
    )


def _from_centres(a: float, b: float, c: float, d: float, e: float, f: float) -> tuple[float, ...]:
    """For a transform that counts from the centre of the first pixel."""
    return a, b, c - (a + b) / 2, d, e, f - (d + e) / 2


def _of_world_file(path: str) -> Placement:
    try:
        a, d, b, e, c, f = (float(word.replace(",", ".")) for word in read_text(path).split())
    except InputError:
        raise
    except ValueError:
        raise InputError("a world file has six numbers, one on each line.") from None
    return Placement(_from_centres(a, b, c, d, e, f), "")


def _of_tiff(path: str) -> Placement:
    try:
        tags = _tags(path)
        listed = tags.get(_GEO_KEYS, ())
        entries = [listed[at : at + 4] for at in range(4, len(listed), 4)]
        keys = {key: value for key, location, _, value in entries if location == 0}
        transform: tuple[float, ...] = ()
        if _PIXEL_SCALE in tags and _TIE_POINTS in tags:
            (width, height, *_), (column, row, _, x, y, *_) = tags[_PIXEL_SCALE], tags[_TIE_POINTS]
            transform = width, 0, x - column * width, 0, -height, y + row * height
        elif _TRANSFORMATION in tags:
            transform = tuple(tags[_TRANSFORMATION][at] for at in (0, 1, 3, 4, 5, 7))
        transform = tuple(map(float, transform))
    except (SyntaxError, ValueError, TypeError, IndexError, OverflowError, struct.error):
        raise InputError("it is not a TIFF, or its tags are damaged.") from None
    if transform and keys.get(_RASTER_TYPE) == _PIXEL_IS_POINT:
        transform = _from_centres(*transform)
    code = keys.get(_GEOGRAPHIC_CRS if keys.get(_MODEL_TYPE) == _GEOGRAPHIC else _PROJECTED_CRS, 0)
    return Placement(transform, f"EPSG:{code}" if 0 < code < _USER_DEFINED else "")


class _ExactReader(io.BufferedReader):
    """Raises where a file is cut short. Pillow only warns, and warning filters span all threads."""

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if len(data) < (size or 0):
            raise ValueError
        return data


def _tags(path: str) -> dict[int, Any]:
    """Only the directory is read, since Pillow cannot open rasters with many bands."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    with _ExactReader(io.FileIO(path)) as file:
        header = file.read(16)
        directory = ImageFileDirectory_v2(header if header[2:3] == b"+" else header[:8])  # BigTIFF
        file.seek(directory.next)
        directory.load(file)
        wanted = _PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _GEO_KEYS
        return {tag: directory[tag] for tag in wanted if tag in directory}
