"""BOP's scene_gt.json: for each frame of a scene, the poses of its objects in millimetres."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError
from detpost.base.files import FilePath, reading
from detpost.base.formatting import listing
from detpost.base.text import parse_json, read_text
from detpost.detections import Detections
from detpost.detections.geometry import quaternions_of
from detpost.formats.catalog import SCENE_FILE

SCENE, ROTATION = "scene_file", "rotation_matrix"
"""Extras of truth: the path of each image's file, and each object's matrix as it stands there.

Those matrices are often not quite rotations, which a quaternion cannot express.
"""

_FIELDS = ("obj_id", np.int64, ()), ("cam_R_m2c", float, (3, 3)), ("cam_t_m2c", float, (3,))
_SPLITS = ("test", "test_primesense", "val", "val_primesense")
_EVALUATED = ("", "_photoneo", "_xyz", "_3dlong", "_rgb", "_gray1")
"""The sensors on which BOP scores its data sets that have several."""


def read(file: BinaryIO) -> Detections:
    path = getattr(file, "name", None)
    prefix = scene_prefix(path, alone=True) if isinstance(path, str) else ""
    return _in_metres(_objects([_scene(parse_json(read_text(file)), prefix)]))


def read_folder(folder: FilePath) -> Detections:
    if not (paths := scene_files(folder)):
        raise InputError("there is no scene_gt.json in it, nor in its folders.")
    return _in_metres(read_scenes(paths))


def read_scenes(paths: Sequence[FilePath]) -> Detections:
    """The objects in the files' order, with float64 poses in the files' unit."""
    scenes = []
    for path in paths:
        with reading(path):
            prefix = scene_prefix(path, alone=len(paths) == 1)
            scenes.append(_scene(parse_json(read_text(path)), prefix))
    files = np.repeat(list(map(os.path.abspath, paths)), [len(scene.counts) for scene in scenes])
    return _objects(scenes).replace(image_extras={SCENE: files})


def scene_prefix(path: FilePath, *, alone: bool) -> str:
    """An image is SCENE/FRAME, where SCENE is the name of the file's folder without its zeros.

    A lone file in a folder that is not named by a number gives the frames alone.
    """
    scene = Path(path).absolute().parent.name
    return f"{int(scene)}/" if scene.isdecimal() else "" if alone else f"{scene}/"


def scene_files(folder: FilePath, split: str | None = None) -> list[Path]:
    """The file of this scene, of each scene in this folder, or of each in a data set's split.

    That is by default the first of test and val that has true poses.
    """
    for name in [split] if split else ["", *_SPLITS]:
        if paths := _files_in(Path(folder, name)):
            return paths
    return []


def _files_in(folder: Path) -> list[Path]:
    by_scene: dict[Path, dict[str, Path]] = {}
    for path in sorted([*folder.glob("scene_gt*"), *folder.glob("*/scene_gt*")]):
        if match := SCENE_FILE.fullmatch(path.name):
            by_scene.setdefault(path.parent, {})[match[1] or ""] = path
    return [_of_one_sensor(sensors) for sensors in by_scene.values()]


def _of_one_sensor(paths: dict[str, Path]) -> Path:
    usable = [name for name in _EVALUATED if name in paths][:1] or list(paths)
    if len(usable) > 1:
        first = paths[usable[0]]
        raise InputError(
            f"{first.parent} has the poses for several sensors: {listing(usable)}. Choose one "
            f"with a pattern, as in '{os.path.join(first.parent.parent, '*', first.name)}'."
        )
    return paths[usable[0]]


class _Scene(NamedTuple):
    image_ids: list[Any]
    counts: list[int]
    labels: Array
    rotations: Array
    translations: Array


def _scene(document: Any, prefix: str) -> _Scene:
    try:
        frames = {np.int64(frame).item(): objects for frame, objects in document.items()}
        objects = [item for listed in frames.values() for item in listed]
        labels, rotations, translations = (
            np.array([item[key] for item in objects], dtype).reshape(len(objects), *shape)
            for key, dtype, shape in _FIELDS
        )
        ids = [f"{prefix}{frame}" if prefix else frame for frame in frames]
        return _Scene(ids, list(map(len, frames.values())), labels, rotations, translations)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        frames = document if isinstance(document, dict) else {}
    for frame, listed in frames.items() if len(frames) > 1 else ():
        _scene({frame: listed}, prefix)  # To name the frame at fault.
    which = f"frame {next(iter(frames))!r}" if len(frames) == 1 else "every frame"
    raise InputError(
        f"{which} must be a number with a list of objects, each with obj_id, cam_R_m2c (9 numbers) "
        "and cam_t_m2c (3 numbers)."
    )


def _objects(scenes: Sequence[_Scene]) -> Detections:
    ids, counts, *arrays = zip(*scenes, strict=True)
    labels, matrices, translations = map(np.concatenate, arrays)
    sizes = np.array(list(chain(*counts)), np.int64)
    with np.errstate(all="ignore"):
        poses = np.hstack([quaternions_of(matrices), translations])
    return Detections(
        boxes=None,
        scores=np.ones(len(labels), np.float32),
        labels=labels,
        image_index=np.arange(len(sizes)).repeat(sizes),
        source_index=np.arange(len(labels)) - (np.cumsum(sizes) - sizes).repeat(sizes),
        image_ids=np.array(list(chain(*ids)) or np.zeros(0, np.int64)),
        space="image",
        poses=poses,
        has_rotation=True,
        row_extras={ROTATION: matrices},
    )


def _in_metres(detections: Detections) -> Detections:
    poses = detections.poses / [1, 1, 1, 1, 1000, 1000, 1000]
    return detections.replace(
        poses=astype(poses, "float32"), space="unknown", row_extras={}, image_extras={}
    )
