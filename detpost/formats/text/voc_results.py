"""The VOC kit's results: a file for each class, with lines of image, score and two corners."""

from collections.abc import Iterable, Iterator, Sequence

from detpost.base.errors import InputError
from detpost.base.files import FilePath
from detpost.detections import Detections
from detpost.detections.geometry import need_boxes
from detpost.formats.catalog import VOC_RESULTS_FILE
from detpost.formats.text import class_files
from detpost.formats.text.columns import Columns
from detpost.formats.text.lines import Lines


def parse(text: str, name: str, columns: Columns | None = None) -> Detections:
    return class_files.read(Lines.of_text(text, name), 4, columns)


def read_folder(folder: FilePath, columns: Columns | None = None) -> Detections:
    return read_files(class_files.folder_files(folder, VOC_RESULTS_FILE), folder, columns)


def read_files(
    paths: Sequence[FilePath], folder: FilePath | None = None, columns: Columns | None = None
) -> Detections:
    return class_files.read(class_files.lines_by_class(paths, folder), 4, columns)


def check(detections: Detections) -> None:
    need_boxes(detections, "VOC")
    if detections.box_format != "xyxy":
        raise InputError(
            f"VOC results hold upright boxes, but these are {detections.box_format}. Write dota."
        )


def files(parts: Iterable[Detections]) -> Iterator[tuple[str, str]]:
    return class_files.files(parts, "comp4_det_test_", lambda boxes: boxes.astype(float))
