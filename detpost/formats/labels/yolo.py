"""A split of a YOLO data set: the labels and photographs that its data.yaml leads to."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.files import FilePath, reading
from detpost.base.formatting import counted, listing
from detpost.base.text import read_text
from detpost.detections import Detections
from detpost.detections.columns import text_array
from detpost.detections.images import FILE_NAME, IMAGE_EXTENSIONS, Images
from detpost.formats.catalog import DATA_FILES, data_file, is_label_file
from detpost.formats.images import read_images
from detpost.formats.labels.data_yaml import DataSet, read_data_set
from detpost.formats.text import yolo
from detpost.formats.text.columns import Columns
from detpost.formats.text.folders import image_id_of


def read(file: BinaryIO) -> Detections:
    if not isinstance(path := getattr(file, "name", None), str):
        raise InputError("a data.yaml must be a file, since its paths begin at its folder.")
    return read_split(path, None, mention_others=True)


def read_folder(folder: FilePath) -> Detections:
    if (path := data_file(folder)) is None:
        raise InputError(f"there is no {DATA_FILES[0]} in it.")
    with reading(os.path.basename(path)):
        return read_split(path, None, mention_others=True)


def read_split(
    path: FilePath,
    split: str | None,
    columns: Columns | None = None,
    *,
    mention_others: bool = False,
) -> Detections:
    """Every photograph is an image, with or without labels. Errors do not name the data.yaml."""
    data_set = read_data_set(path)
    chosen = _choose(data_set, split)
    if (mention_others and len(data_set.splits) > 1) or chosen not in (split, "val", "valid"):
        others = ", ".join(name for name in data_set.splits if name != chosen) or "no other"
        warn(
            f"its split {chosen} is read; it also has {others}. convert and eval take --split.",
            os.fspath(path),
        )
    pairs = _files(path, data_set, chosen)
    labelled = [row for row, label in enumerate(pairs) if label.exists()]
    if not labelled:
        raise InputError(f"its split {chosen} has no labels, such as {next(iter(pairs), '.txt')}.")
    labels, photographs = list(pairs), list(pairs.values())
    detections = yolo.read_files([labels[row] for row in labelled], None, columns, data_set)

    ids = list(map(image_id_of, labels))
    if len(set(ids)) < len(ids):
        common = os.path.commonpath([label.absolute() for label in labels])
        ids = [label.absolute().relative_to(common).with_suffix("").as_posix() for label in labels]
    names = [
        name + photo.suffix if photo else "" for name, photo in zip(ids, photographs, strict=True)
    ]
    extras = {FILE_NAME: text_array(names)}
    if all(photo and photo.exists() for photo in photographs):
        extras["image_hw"] = _sizes([photo for photo in photographs if photo])
    return detections.replace(
        image_ids=text_array(ids),
        image_index=np.array(labelled)[detections.image_index],
        image_extras=extras,
    )


def split_files(path: FilePath, split: str | None) -> list[Path]:
    """The label files that `read_split` reads."""
    with reading(path):
        data_set = read_data_set(path)
    return [label for label in _files(path, data_set, _choose(data_set, split)) if label.exists()]


def photographs_of(labels: FilePath) -> Images | None:
    """Those of .../labels/X are in .../images/X, or else among the labels."""
    folder = Path(labels).absolute()
    beside = [_swapped(folder, "labels", "images")] if "labels" in folder.parts[-2:] else []
    for place in [*beside, folder]:
        if place.is_dir() and any(map(_is_photograph, os.listdir(place))):
            return read_images(place)
    return None


def _choose(data_set: DataSet, split: str | None) -> str:
    known = list(data_set.splits)
    names = [split, *(["val", "valid"] if split in ("val", "valid") else [])] if split else known
    if not (chosen := [name for name in names if name in known]):
        raise InputError(
            f"it has no split {split or 'val'}; its splits are {listing(known)}. To take only the "
            "class names from it, pass it as --classes, and the folder of labels in its place."
        )
    return chosen[0]


def _files(path: FilePath, data_set: DataSet, split: str) -> dict[Path, Path | None]:
    """The label file that each image has or would have, with its photograph if that is known."""
    home = Path(path).parent
    # YOLO resolves the root in a folder of its own settings, which is often this one or datasets/.
    roots = [home / data_set.root, home / "datasets" / data_set.root, home, Path(data_set.root)]
    pairs: dict[Path, Path | None] = {}
    for entry in data_set.splits[split]:
        place = _locate(entry, roots)
        if place is None:
            raise InputError(
                f"{entry}, of its split {split}, is not in {os.path.normpath(roots[0])}, nor are "
                "its labels. Mend 'path', or pass the folder of labels and this file as --classes."
            )
        pairs |= dict(_listed(place, roots) if place.is_file() else _in_folder(place))
    return pairs


def _locate(entry: str, roots: list[Path]) -> Path | None:
    """Roboflow writes ../valid/images for valid/images; absolute paths outlive their machine."""
    parts = Path(entry.replace("\\", "/")).parts
    is_foreign = parts[:1] in (("..",), ("/",)) or ":" in "".join(parts[:1])
    shorter = [parts[n:] for n in range(1, len(parts) - (parts[0] != ".."))] if is_foreign else []
    for tail in [parts, *shorter]:
        for place in (root.joinpath(*tail) for root in roots):
            if place.exists() or _swapped(place, "images", "labels").is_dir():
                return place
    return None


def _in_folder(folder: Path) -> Iterator[tuple[Path, Path | None]]:
    if (folder / "images").is_dir():
        folder /= "images"
    photographs = {_label_of(photo): photo for photo in _photographs(folder)}
    found = _swapped(folder, "images", "labels").rglob("*.txt")
    labels = sorted(label for label in found if is_label_file(label))
    if photographs and (lone := [label for label in labels if label not in photographs]):
        warn(
            f"{counted(len(lone), 'label file')} without a photograph left out, such as {lone[0]}."
        )
    yield from photographs.items() or ((label, None) for label in labels)


def _listed(file: Path, roots: list[Path]) -> Iterator[tuple[Path, Path]]:
    with reading(file):
        lines = [line.strip() for line in read_text(file).split("\n") if line.strip()]
    for line in lines:
        name = Path(line.replace("\\", "/"))
        photo = (_locate(str(name.parent), [file.parent, *roots]) or name.parent) / name.name
        yield _label_of(photo), photo


def _photographs(folder: Path) -> list[Path]:
    return sorted(
        Path(parent, name)
        for parent, _, names in os.walk(folder)
        for name in names
        if _is_photograph(name)
    )


def _is_photograph(name: str) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS) and not name.startswith(".")


def _label_of(photograph: Path) -> Path:
    return _swapped(photograph.parent, "images", "labels") / f"{photograph.stem}.txt"


def _swapped(folder: Path, old: str, new: str) -> Path:
    """With its last part of that name replaced."""
    parts = list(folder.parts)
    if old in parts:
        parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts)


def _sizes(photographs: list[Path]) -> Array:
    known: dict[Path, Array] = {}
    for folder in {photo.parent for photo in photographs}:
        images = read_images(folder)
        known |= {
            folder / n: size for n, size in zip(images.file_names or (), images.sizes, strict=True)
        }
    return np.array([known.get(photo, (0, 0)) for photo in photographs], np.int64)
