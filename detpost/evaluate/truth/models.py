"""The points of objects' 3D models, for ADD and ADD-S."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.files import FilePath, reading
from detpost.base.text import read_bytes, read_text
from detpost.detections.classes import name_key
from detpost.evaluate.truth.units import metres_per_unit
from detpost.formats import read_arrays
from detpost.formats.labels.ply import read_ply
from detpost.formats.text.lines import Lines

_SIZES = (0.002, 10)
"""Metres that an object measures, as a rule."""
_NUMBERED = re.compile(r"(?:obj|object|model)?[_-]?(\d{1,18})", re.IGNORECASE)


def read_models(
    path: FilePath, *, unit: str | None = None, classes: dict[int, str] | None = None
) -> dict[int, Array]:
    """(N, 3) points in metres for each label.

    `path` is an .npz file with `points` (C, N, 3) or an array for each model; a .ply or .xyz file;
    or a folder of those, or of folders that each hold one. A model is named by its label, as in
    obj_000005.ply, or by a name in `classes`. `unit` is mm for .ply, as in BOP, and otherwise m.
    """
    files = model_files(path)
    if files[0].suffix.lower() == ".npz":
        named = _from_archive(files[0])
    else:
        inside = Path(path).is_dir() and files[0].parent != Path(path)
        for one, other in pairwise(files) if inside else ():
            if one.parent == other.parent:
                raise InputError(f"{one.parent} holds several models. Give that folder itself.")
        named = {file.parent.name if inside else file.stem: _points(file) for file in files}
    for name, points in named.items():
        if not len(points) or not np.isfinite(points).all():
            raise InputError(f"{path}: the model {name} is empty, or has NaN or infinite points.")
    models = _labelled(named, classes or {})
    if not models:
        raise InputError(
            f"{path}: none of its models ({', '.join(named)}) has a label or class name."
        )
    sizes = np.array([np.ptp(points, axis=0).max() for points in models.values()])
    usual = "mm" if files[0].suffix.lower() == ".ply" else "m"
    what = f"the models of {path} measure about"
    factor = metres_per_unit(sizes, unit, usual, _SIZES, what, "--model-unit")
    return {label: points * factor for label, points in models.items()}


def model_files(path: FilePath) -> list[Path]:
    if not Path(path).is_dir():
        return [Path(path)]
    for depth in ("*", "*/*"):
        entries = sorted(entry for entry in Path(path).glob(depth) if entry.name[0] != ".")
        for ending in (".xyz", ".ply"):
            if files := [entry for entry in entries if entry.suffix.lower() == ending]:
                return files
    raise InputError(f"{path}: there are no .ply or .xyz models in this folder.")


def _from_archive(file: Path) -> dict[str, Array]:
    arrays = read_arrays(file)
    stacked = arrays.get("points", next(iter(arrays.values())) if len(arrays) == 1 else None)
    if stacked is not None and stacked.ndim == 3:
        # A row of zeros stands for the background.
        arrays = {str(label): points for label, points in enumerate(stacked) if points.any()}
    models = {
        name: array.astype(float)
        for name, array in arrays.items()
        if array.ndim == 2
        and array.shape[1] == 3
        and array.dtype.kind in "iuf"
        and name != "extents"
    }
    if not models:
        raise InputError(
            f"{file}: it needs an array points (C, N, 3), or one (N, 3) for each label."
        )
    return models


def _points(file: Path) -> Array:
    with reading(file):
        if file.suffix.lower() == ".ply":
            return read_ply(read_bytes(file)).vertices
        if file.suffix.lower() != ".xyz":
            raise InputError("a model must be an .npz, .ply or .xyz file.")
        lines = Lines.of_text(read_text(file), file.name)
        for row in np.flatnonzero(lines.widths < 3):
            raise lines.error(row, "a point has x, y and z.")
        return lines.numbers({"x": 0, "y": 1, "z": 2})


def _labelled(named: dict[str, Array], classes: dict[int, str]) -> dict[int, Array]:
    labels = {name_key(name): label for label, name in classes.items()}
    models = {}
    for name, points in named.items():
        if name_key(name) in labels:
            models[labels[name_key(name)]] = points
        elif numbered := _NUMBERED.fullmatch(name):
            models[int(numbered[1])] = points
    if models or classes:
        return models
    warn(
        f"the models are numbered from 1 in the order of their names, so 1 is {min(named)}. "
        "To match them by name, pass --classes."
    )
    return {label: named[name] for label, name in enumerate(sorted(named), 1)}
