"""Which files hold the ground truth, and in which format. The readers are those of results."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detpost.base.errors import ConfigError, InputError, warn
from detpost.base.files import FilePath, reading
from detpost.base.text import plain_name
from detpost.batch.inputs import expand_inputs
from detpost.detections import Detections
from detpost.evaluate.truth import arrays, coco
from detpost.evaluate.truth.objects import truth_of
from detpost.evaluate.truth.truth import Truth
from detpost.evaluate.truth.units import metres_per_unit
from detpost.formats import FORMATS, Images, folder_format
from detpost.formats.catalog import (
    data_file,
    formats_of,
    head_of,
    is_label_file,
    label_files,
    lines_format,
)
from detpost.formats.labels import bop, dota, kitti
from detpost.formats.labels import yolo as yolo_labels
from detpost.formats.labels.data_yaml import DataSet
from detpost.formats.text import yolo
from detpost.formats.text.columns import Columns
from detpost.formats.text.json_table import read_document

TRUTH_FORMATS = ("coco", "dota", "voc", "yolo", "bop", "cvat", "labelme", "kitti", "detections")
_INNER_FOLDERS = ("labelTxt", "Annotations", "labels", "label_2")
_ENDINGS = (".xml", ".npz", ".json", ".txt", ".jsonl", ".csv")
_DISTANCES = (0.02, 100)
"""Metres from the camera at which objects are, as a rule."""


def read_truth(
    path: FilePath,
    format: str | None = None,
    *,
    classes: dict[int, str] | None = None,
    images: Images | None = None,
    unit: str | None = None,
    split: str | None = None,
    columns: str | None = None,
    data_set: DataSet | None = None,
) -> Truth:
    """The truth in a file, a folder or a glob. `format` is one of TRUTH_FORMATS, or is recognised.

    `classes` numbers the classes of files that have only names, and names those of the others.
    `images` gives sizes and file names, and adds the images that the files do not list, as empty.
    `unit` is that of translations: mm in BOP files and m elsewhere, unless it is given. `split`
    picks a part of a YOLO or BOP data set, `columns` is as --columns, and `data_set`
    describes YOLO labels.
    """
    if format not in (None, *TRUTH_FORMATS):
        raise ConfigError(f"--gt-format must be one of {', '.join(TRUTH_FORMATS)}; got {format!r}.")
    files = _find(path, split)
    format = format or _recognise(files, bool(columns))
    if split and not _is_data_set(files) and files[0].parent.parent != Path(path, split):
        raise ConfigError(f"{path} has no split {split}. --split is for a YOLO or BOP data set.")
    if columns and format not in ("yolo", "dota", "kitti", "detections"):
        raise ConfigError(f"the format {format} has no columns for --gt-columns to name.")
    if len(files) > 1 and (format == "coco" or _is_data_set(files)):
        raise InputError(f"{path}: such truth is one file, and here are {len(files)}. Name one.")

    if format == "coco":
        with reading(files[0]):
            truth = coco.read(read_document(files[0]))
        truth = truth.with_classes(classes) if classes else truth
    else:
        truth = truth_of(_objects(files, format, split, columns, data_set), format, classes)
    if format == "yolo" and not _is_data_set(files):
        images = images or yolo_labels.photographs_of(files[0].parent)

    if not len(truth.objects):
        warn(f"{path}: the ground truth has no objects.")
    with reading(path):
        truth = truth.described_by(images, add=True) if images is not None else truth
        _check_numbers(truth)
    if (poses := truth.objects.poses) is not None:
        distances = np.linalg.norm(poses[:, 4:], axis=1)
        what = f"the objects of {path} are at a distance of about"
        usual = "mm" if format == "bop" else "m"
        factor = metres_per_unit(distances, unit, usual, _DISTANCES, what, "--gt-unit")
        truth.objects.poses = poses * np.array([1, 1, 1, 1, factor, factor, factor])
    return truth


def _objects(
    files: list[Path], format: str, split: str | None, columns: str | None, data_set: DataSet | None
) -> Detections:
    given = Columns.parse(columns) if columns else None
    if _is_data_set(files):
        with reading(files[0]):
            return yolo_labels.read_split(files[0], split, given)
    if format == "detections":
        return arrays.read(files, columns)
    if format == "bop":
        return bop.read_scenes(files)
    if format == "yolo":
        return yolo.read_files(files, None, given, data_set)
    if format == "dota":
        return dota.read_files(files, None, given)
    if format == "kitti":
        return kitti.read_files(files, None, given)
    objects: Detections = FORMATS[format].module.read_files(files)
    return objects


def truth_files(path: FilePath, split: str | None = None) -> list[Path]:
    """The files that `read_truth` reads. A folder of Task1 or .npy files counts as one."""
    files = _find(path, split)
    return files + (yolo_labels.split_files(files[0], split) if _is_data_set(files) else [])


def _find(path: FilePath, split: str | None = None) -> list[Path]:
    folder = Path(path)
    if not folder.is_dir():
        files = [Path(source.path) for source in expand_inputs([os.fspath(path)])]
        return list(filter(is_label_file, files)) or files
    if scenes := bop.scene_files(folder, split):
        return scenes
    described = data_file(folder)
    if described and split:
        return [Path(described)]
    for inner in (folder / name for name in _INNER_FOLDERS):
        if inner.is_dir() and any(label_files(inner, ending) for ending in _ENDINGS):
            return _find(inner)
    whole = folder_format(folder)
    if whole in ("dota", "voc-results", "npy"):
        texts = label_files(folder, ".txt") if whole == "dota" else []
        if not texts or lines_format(texts, labels=True) != "dota-labels":
            return [folder]
    if described and not label_files(folder, ".txt"):
        return [Path(described)]
    for ending in _ENDINGS:
        if paths := label_files(folder, ending):
            return list(map(Path, paths))
    if (folder / "annotations").is_dir():
        return _find(folder / "annotations")
    raise InputError(
        f"{path}: there is no ground truth directly in this folder "
        "(.json, .xml, .txt, .npz or data.yaml)."
    )


def _is_data_set(files: Sequence[Path]) -> bool:
    return data_file(files[0]) == str(files[0])


def _recognise(files: Sequence[Path], has_columns: bool) -> str:
    ending = Path(plain_name(files[0])).suffix.lower()
    if ending == ".txt":
        name = lines_format(files, labels=not has_columns)
    elif ending in (".json", ".xml", ".yaml", ".yml"):
        name = formats_of(files[0])[0].name
    else:
        return "detections"
    is_list = name == "coco" and head_of(files[0]).lstrip().startswith("[")
    return "detections" if is_list or name in ("dota", "voc-results") else name.partition("-")[0]


def _check_numbers(truth: Truth) -> None:
    boxes, poses = truth.objects.boxes, truth.objects.poses
    if poses is not None and not (np.isfinite(poses).all() and poses[:, :4].any(axis=1).all()):
        raise InputError("a true pose has a NaN, an infinity or a zero quaternion.")
    if boxes is not None and not np.isfinite(boxes).all():
        image = truth.objects.image_index[np.isfinite(boxes).all(axis=1).argmin()]
        raise InputError(
            f"a true box of image {truth.objects.image_ids[image]} has a NaN or an infinity."
        )
