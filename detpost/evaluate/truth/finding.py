"""Which files hold the ground truth, and in which format."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from detpost.base.errors import ConfigError, InputError, warn
from detpost.base.files import FilePath, reading
from detpost.base.text import read_text
from detpost.batch.inputs import expand_inputs
from detpost.detections.schema import RECORD
from detpost.evaluate.truth import arrays, bop, coco, named
from detpost.evaluate.truth.truth import Truth
from detpost.evaluate.truth.units import metres_per_unit
from detpost.formats import Images, folder_format, read_images
from detpost.formats.catalog import CLASS_LIST, DOTA_FILE
from detpost.formats.text.json_table import read_document

TRUTH_FORMATS = ("coco", "dota", "voc", "yolo", "bop", "detections")
_INNER_FOLDERS = ("labelTxt", "Annotations", "labels")
_DISTANCES = (0.02, 100)
"""Metres from the camera at which objects are, as a rule."""


def read_truth(
    path: FilePath,
    format: str | None = None,
    *,
    classes: dict[int, str] | None = None,
    images: Images | None = None,
    unit: str | None = None,
) -> Truth:
    """The truth in a file, a folder or a glob. `format` is one of TRUTH_FORMATS, or is recognised.

    `classes` numbers the classes of DOTA and VOC files, and names those of the others. `images`
    gives sizes and file names, and for YOLO labels and tables also the empty images. `unit` is
    that of translations: mm in BOP files and m elsewhere, unless it is given.
    """
    if format not in (None, *TRUTH_FORMATS):
        raise ConfigError(f"--gt-format must be one of {', '.join(TRUTH_FORMATS)}; got {format!r}.")
    files = truth_files(path)
    document = _json(files[0]) if format in (None, "coco", "bop") else None
    format = format or _recognise(files, document)
    if format == "coco":
        if len(files) > 1:
            raise InputError(
                f"{path}: COCO truth is one file, and here are {len(files)}. Name one."
            )
        with reading(files[0]):
            truth = coco.read(document)
    elif format == "bop":
        truth = bop.read(files, [document, *map(_json, files[1:])])
    elif format in ("dota", "voc"):
        truth = (named.read_dota if format == "dota" else named.read_voc)(files, classes or {})
    elif format == "yolo":
        truth = arrays.read_yolo(files)
        images = images or _images_beside(files[0].absolute().parent)
    else:
        truth = arrays.read(files)

    if not len(truth.objects):
        warn(f"{path}: the ground truth has no objects.")
    if classes:
        if unlisted := sorted(set(truth.objects.labels.tolist()) - classes.keys()):
            raise InputError(f"{path} has the label {unlisted[0]}, which --classes does not list.")
        truth = replace(truth, classes=classes)
    if images is not None:
        # YOLO labels and tables have no way to list an image without objects.
        is_text = format == "yolo" or RECORD in truth.objects.row_extras
        truth = truth.described_by(images, add=is_text)
    if (poses := truth.objects.poses) is not None:
        if not np.isfinite(poses).all() or not poses[:, :4].any(axis=1).all():
            raise InputError(f"{path}: a true pose has a NaN, an infinity or a zero quaternion.")
        distances = np.linalg.norm(poses[:, 4:], axis=1)
        what = f"the objects of {path} are at a distance of about"
        usual = "mm" if format == "bop" else "m"
        factor = metres_per_unit(distances, unit, usual, _DISTANCES, what, "--gt-unit")
        truth.objects.poses = poses * np.array([1, 1, 1, 1, factor, factor, factor])
    return truth


def truth_files(path: FilePath) -> list[Path]:
    """The files that `read_truth` reads. A folder of Task1 or .npy files counts as one."""
    folder = Path(path)
    if not folder.is_dir():
        return [Path(source.path) for source in expand_inputs([os.fspath(path)])]
    if scenes := sorted([*folder.glob("scene_gt.json"), *folder.glob("*/scene_gt.json")]):
        return scenes
    for inner in _INNER_FOLDERS:
        if (folder / inner).is_dir():
            return truth_files(folder / inner)
    if folder_format(folder) in ("dota", "npy"):
        return [folder]
    entries = sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name.lower() != CLASS_LIST
    )
    for ending in (".xml", ".npz", ".json", ".txt", ".jsonl", ".csv"):
        if files := [entry for entry in entries if entry.suffix.lower() == ending]:
            return files
    raise InputError(
        f"{path}: there is no ground truth directly in this folder (.json, .xml, .txt or .npz)."
    )


def _json(file: Path) -> Any:
    if file.suffix.lower() != ".json":
        return None
    with reading(file):
        return read_document(file)


def _recognise(files: Sequence[Path], document: Any) -> str:
    ending = files[0].suffix.lower()
    if isinstance(document, dict):
        return "bop" if document and all(key.isdecimal() for key in document) else "coco"
    if ending == ".xml":
        return "voc"
    if ending != ".txt" or DOTA_FILE.fullmatch(files[0].name):
        return "detections"
    for file in files:
        with reading(file):
            text = read_text(file)
        if re.match(r"\s*(imagesource|gsd)\s*:", text, re.IGNORECASE):
            return "dota"
        if words := text.strip().rpartition("\n")[2].replace(";", " ").split():
            # Oriented YOLO labels have as many words, but all are numbers, and near 0..1.
            is_named = any(re.match(r'"?[^\W\d]', word) for word in words[8:])
            in_pixels = any(re.match(r'"?-?[1-9]\d', word) for word in words[1:8])
            return "dota" if len(words) >= 8 and (is_named or in_pixels) else "yolo"
    return "yolo"


def _images_beside(labels: Path) -> Images | None:
    """YOLO data sets keep the photographs of .../labels/X in .../images/X."""
    for folder in (labels, labels.parent):
        beside = folder.parent / "images" / labels.relative_to(folder)
        if folder.name == "labels" and beside.is_dir() and any(beside.iterdir()):
            return read_images(beside)
    return None
