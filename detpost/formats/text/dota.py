"""DOTA Task1: a file Task1_CLASS.txt for each class, with lines of image, score and corners."""

from collections.abc import Iterable, Iterator, Sequence

from detpost.base.errors import warn
from detpost.base.files import FilePath
from detpost.detections import Detections
from detpost.detections.geometry import need_boxes, to_quads
from detpost.formats.catalog import DOTA_FILE, lines_format
from detpost.formats.labels import dota as dota_labels
from detpost.formats.text import class_files
from detpost.formats.text.columns import Columns
from detpost.formats.text.lines import Lines, format_of_lines, score_warning


def parse(text: str, name: str, columns: Columns | None = None) -> Detections:
    is_labels = not DOTA_FILE.fullmatch(name) and format_of_lines(text[: 2**16]) == "dota-labels"
    if is_labels:
        return dota_labels.parse(text, name, columns)
    return _detections(Lines.of_text(text, name), columns)


def read_folder(folder: FilePath, columns: Columns | None = None) -> Detections:
    return read_files(class_files.folder_files(folder, DOTA_FILE), folder, columns)


def read_files(
    paths: Sequence[FilePath], folder: FilePath | None = None, columns: Columns | None = None
) -> Detections:
    if lines_format(paths) == "dota-labels":
        return dota_labels.read_files(paths, folder, columns)
    return _detections(class_files.lines_by_class(paths, folder), columns)


def _detections(lines: Lines, columns: Columns | None) -> Detections:
    """MOT's lines, and DOTA's labels with numbers for classes, have ten numbers too."""
    detections = class_files.read(lines, 8, columns)
    is_guess = not columns and not any(map(DOTA_FILE.fullmatch, lines.names))
    if is_guess and (warning := score_warning(detections.scores, "image, score and four corners")):
        warn(warning, lines.names[0])
    return detections


def check(detections: Detections) -> None:
    need_boxes(detections, "DOTA")


def files(parts: Iterable[Detections]) -> Iterator[tuple[str, str]]:
    return class_files.files(parts, "Task1_", to_quads)
