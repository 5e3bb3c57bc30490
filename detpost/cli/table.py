"""A result as a table for a terminal."""

from typing import Any

import click

from detpost.base.formatting import table
from detpost.detections import Detections
from detpost.detections.fields import POSE_COLUMNS
from detpost.formats.text.field_names import own_columns

SHOWN_ROWS = 40
_TEXT_COLUMNS = ("image", "class")


class TableWriter:
    """Keeps the first rows, counts the rest, and prints when the run has succeeded."""

    def __init__(self) -> None:
        self._rows: list[dict[str, str]] = []
        self._count = 0

    def __enter__(self) -> "TableWriter":
        return self

    def __exit__(self, error: Any, *details: Any) -> None:
        if error is not None:
            return
        if not self._rows:
            click.echo("No detections.")
            return
        names = list(dict.fromkeys(name for row in self._rows for name in row))
        print_table(names, [[row.get(name, "") for name in names] for row in self._rows])
        if hidden := self._count - len(self._rows):
            click.echo(f"... and {hidden:,} more. For all of them, pass -o FILE or --format csv.")

    def add(self, detections: Detections) -> None:
        self._count += len(detections)
        shown = min(len(detections), SHOWN_ROWS - len(self._rows))
        self._rows += [_cells(detections, row) for row in range(shown)]


def print_table(names: list[str], rows: list[list[str]]) -> None:
    align = "".join("<" if name in _TEXT_COLUMNS else ">" for name in names)
    header, *lines = table([names, *rows], align).split("\n")
    click.echo("\n".join([click.style(header, bold=True), *lines]))


def _cells(detections: Detections, row: int) -> dict[str, str]:
    cells = {
        "image": str(detections.image_ids[detections.image_index[row]]),
        "label": str(detections.labels[row]),
    }
    if detections.class_names is not None:
        (cells["class"],) = detections.take(slice(row, row + 1)).label_names()
    cells["score"] = f"{detections.scores[row]:.4f}"
    if detections.boxes is not None:
        digits = (
            4 if detections.space == "unit" or abs(detections.boxes[:SHOWN_ROWS]).max() <= 2 else 1
        )
        corners = zip(own_columns(detections.box_format), detections.boxes[row], strict=True)
        cells |= {name: f"{value:.{digits}f}" for name, value in corners}
    if detections.poses is not None:
        first = 0 if detections.has_rotation else 4
        pose = zip(POSE_COLUMNS[first:], detections.poses[row, first:], strict=True)
        cells |= {name: f"{value:.3f}" for name, value in pose}
    return cells
