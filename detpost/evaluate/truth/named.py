"""Truth that names its classes and keeps a file for each image: DOTA's labelTxt and VOC's XML."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.files import reading
from detpost.base.text import read_text
from detpost.detections.classes import name_key
from detpost.evaluate.truth.truth import Truth, true_objects
from detpost.formats.text.folders import from_file_name
from detpost.formats.text.numbers import NumberReader, split_words

# A subset of a benchmark may lack a class that a detector of that benchmark still reports.
_DOTA_CLASSES = """plane baseball-diamond bridge ground-track-field small-vehicle large-vehicle ship
tennis-court basketball-court storage-tank soccer-ball-field roundabout harbor swimming-pool
helicopter container-crane airport helipad"""
_VOC_CLASSES = """aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse
motorbike person pottedplant sheep sofa train tvmonitor"""


class _Object(NamedTuple):
    name: str
    box: list[float]
    difficult: bool


def read_dota(files: Sequence[Path], classes: dict[int, str]) -> Truth:
    images = []
    for file in files:
        with reading(file):
            images.append(_dota_objects(read_text(file)))
    return _gather(files, images, classes, "dota")


def read_voc(files: Sequence[Path], classes: dict[int, str]) -> Truth:
    """Coordinates are taken as they stand, without moving VOC's origin from 1 to 0."""
    images, sizes = [], []
    for file in files:
        with reading(file):
            root = _parse_xml(read_text(file))
            images.append(_voc_objects(root.findall("object")))
            sides = [root.findtext(f"size/{side}") or "0" for side in ("height", "width")]
            sizes.append(NumberReader(lambda _: "<size>").integers("a side", sides))
    return _gather(files, images, classes, "voc", np.array(sizes) if np.all(sizes) else None)


def _dota_objects(text: str) -> list[_Object]:
    rows = {n: split_words(line) for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    # What comes before the first number is a title, such as imagesource:GoogleEarth.
    first = min((n for n, words in rows.items() if re.match(r"[-+.\d]", words[0])), default=np.inf)
    places = [n for n in rows if n >= first]
    lines, numbers = [rows[n] for n in places], NumberReader(lambda row: f"line {places[row]}")
    for row, words in enumerate(lines):
        if len(words) < 9:
            expected = "8 coordinates, the class, and optionally the difficulty"
            raise numbers.input_error(row, f"a DOTA label has {expected}; got {len(words)} fields.")
    names = [f"{axis}{corner}" for corner in "1234" for axis in "xy"]
    boxes = _boxes({name: [words[n] for words in lines] for n, name in enumerate(names)}, numbers)
    objects = []
    for words, box in zip(lines, boxes, strict=True):
        grade = int(words.pop()) if len(words) > 9 and words[-1].isdecimal() else 0
        objects.append(_Object(" ".join(words[8:]), box, grade > 0))
    return objects


def _parse_xml(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text:
        raise InputError("it declares XML entities, which a VOC annotation has no use for.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"it is not valid XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.lower()
    if root.tag != "annotation":
        raise InputError(f"it begins with <{root.tag}>, and a VOC file with <annotation>.")
    return root


def _voc_objects(elements: list[ElementTree.Element]) -> list[_Object]:
    def texts(tag: str) -> list[str]:
        return [(element.findtext(tag) or "").strip() for element in elements]

    numbers, names = NumberReader(lambda row: f"object {row + 1}"), texts("name")
    if "" in names:
        raise numbers.input_error(names.index(""), "<name> is missing.")
    sides = {f"<{side}>": texts(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")}
    difficult = [text.lower() in ("1", "true") for text in texts("difficult")]
    return list(map(_Object, names, _boxes(sides, numbers), difficult))


def _boxes(columns: dict[str, list[str]], numbers: NumberReader) -> list[list[float]]:
    boxes = np.column_stack(list(numbers.floats(columns).values()))
    for row in np.flatnonzero(~np.isfinite(boxes).all(axis=1)):
        raise numbers.input_error(row, "a coordinate is NaN or infinite.")
    return list(boxes.tolist())


def _gather(
    files: Sequence[Path],
    images: list[list[_Object]],
    classes: dict[int, str],
    metric: str,
    shapes: Array = None,
) -> Truth:
    objects = [item for image in images for item in image]
    spellings = {item.name: name_key(item.name) for item in objects}
    numbered = bool(classes)
    if not classes:
        usual = (_DOTA_CLASSES if metric == "dota" else _VOC_CLASSES).split()
        own = {key: name for name, key in spellings.items()}
        standard = own.keys() <= set(map(name_key, usual))
        classes = dict(enumerate(usual if standard else sorted(own.values())))
    labels = {name_key(name): label for label, name in classes.items()}
    if unlisted := sorted(name for name, key in spellings.items() if key not in labels):
        raise InputError(
            f"the ground truth has classes that --classes lacks: {', '.join(unlisted)}."
        )

    detections = true_objects(
        [from_file_name(file.stem) for file in files],
        np.repeat(np.arange(len(files)), list(map(len, images))),
        [labels[spellings[item.name]] for item in objects],
        np.array([item.box for item in objects], float).reshape(-1, 8 if metric == "dota" else 4),
        difficult=[item.difficult for item in objects],
    )
    return Truth(detections.replace(image_shape=shapes), classes, metric, numbered)
