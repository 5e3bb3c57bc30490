"""YOLO text without keypoints or polygons. It is read as any YOLO text is."""

from collections.abc import Iterable, Iterator

from detpost.detections import Detections
from detpost.formats.text import yolo
from detpost.formats.text.shapes import without_outlines
from detpost.formats.text.yolo import check, parse, read_folder

__all__ = ["check", "files", "parse", "read_folder"]


def files(parts: Iterable[Detections]) -> Iterator[tuple[str, str]]:
    return yolo.files(without_outlines(part).replace(keypoints=None, masks=None) for part in parts)
