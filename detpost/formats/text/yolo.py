"""YOLO text: a file for each image, with lines of class, box in 0..1, then score and track id."""

import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError, warn
from detpost.base.files import FilePath, reading
from detpost.base.text import read_text
from detpost.detections import Detections, Ragged
from detpost.detections.columns import text_array
from detpost.detections.geometry import from_corners, need_boxes, to_quads
from detpost.detections.images import photograph_sizes
from detpost.formats.catalog import CLASS_LIST, label_files
from detpost.formats.labels.data_yaml import DataSet, data_set_of
from detpost.formats.text import named_lines, records
from detpost.formats.text.columns import Columns
from detpost.formats.text.field_names import has_geometry, own_name
from detpost.formats.text.folders import image_files, image_id_of, with_need_of_scores
from detpost.formats.text.lines import LARGEST_UNIT, Lines, line_texts, score_warning
from detpost.formats.text.rows import Texts, joined
from detpost.formats.text.shapes import UNIT_POLYGON, with_masks
from detpost.formats.text.yolo_rows import read_rows

__all__ = ["LARGEST_UNIT", "check", "files", "listed_classes", "parse", "read_files", "read_folder"]

_USUAL = ("cx", "cy", "w", "h")
_CENTRED = {"x": "cx", "y": "cy", "width": "w", "height": "h", "x_center": "cx", "y_center": "cy"}


def parse(text: str, name: str, columns: Columns | None = None) -> Detections:
    return _detections(Lines.of_text(text, name), columns, None, name)


def read_folder(folder: FilePath, columns: Columns | None = None) -> Detections:
    if not (paths := label_files(folder, ".txt")):
        raise InputError("there are no .txt files of detections in it.")
    return read_files(paths, folder, columns)


def read_files(
    paths: Sequence[FilePath],
    folder: FilePath | None = None,
    columns: Columns | None = None,
    data_set: DataSet | None = None,
) -> Detections:
    """The classes are named by `data_set`, else by classes.txt, else by a data.yaml nearby."""
    home = os.path.dirname(paths[0]) if paths else ""
    names = data_set.names if data_set else None
    if names is None and os.path.exists(listed := os.path.join(home, CLASS_LIST)):
        with reading(CLASS_LIST if folder else listed):
            names = listed_classes(read_text(listed))
    data_set = data_set or data_set_of(home)
    names = names or (data_set.names if data_set else None)
    detections = _detections(Lines.of_files(paths, folder), columns, data_set, home or ".")
    if names and detections.class_names is None:
        detections.class_names = text_array(names)
        if len(detections) and not 0 <= detections.labels.min() <= detections.labels.max() < len(
            names
        ):
            warn(
                f"the labels run from {detections.labels.min()} to {detections.labels.max()}, but "
                f"the list of classes names 0 to {len(names) - 1}. Do they count from 1?",
                home or ".",
            )
    return detections


def _detections(
    lines: Lines, columns: Columns | None, data_set: DataSet | None, source: str
) -> Detections:
    if columns := columns or _unusual_header(lines):
        return named_lines.read(lines, columns)
    rows = read_rows(lines, data_set.keypoint_shape if data_set else None, data_set is not None)
    sample = np.abs(rows.boxes[:: len(lines) // 4096 + 1])
    in_pixels = bool(len(lines)) and (sample.max(axis=1) > LARGEST_UNIT).mean() >= 0.5
    if in_pixels:
        rows.warnings.append(
            "YOLO boxes are in 0..1, but these look like pixels, and are left so. If the columns "
            "are not class, cx, cy, w, h, name them with --columns."
        )
    elif warning := score_warning(rows.scores, "class, box and score"):
        rows.warnings.append(warning)
    for warning in rows.warnings:
        warn(warning, source)
    detections = Detections(
        boxes=rows.boxes,
        scores=astype(rows.scores, "float32"),
        labels=rows.labels,
        image_index=lines.file_index,
        source_index=lines.rows_in_file(),
        image_ids=text_array([image_id_of(name) for name in lines.names]),
        space="unknown" if in_pixels else "unit",
        keypoints=rows.keypoints,
        row_extras=rows.extras,
    )
    return records.attach(detections, records.Source("yolo", mark=lines.mark), lines.texts)


def _unusual_header(lines: Lines) -> Columns | None:
    """The columns of a header that has others than YOLO's, or another order."""
    for titles in sorted(lines.titles):
        names = tuple(_CENTRED.get(name, name) for name in map(own_name, titles))
        if len(names) == lines.widths[0] and has_geometry(set(names)):
            is_usual = names[1:5] == _USUAL or names[1:9:7] == ("x1", "y4")
            return None if is_usual and "angle" not in names else Columns(order=names)
    return None


def listed_classes(text: str) -> list[str]:
    """A name on each line, from label 0. Blank lines take no label."""
    return [line.strip() for line in text.split("\n") if line.strip()]


def check(detections: Detections) -> None:
    need_boxes(detections, "YOLO", ("image", "unit"))
    if detections.space != "unit" and not all(records.original_texts(detections)):
        shapes = photograph_sizes(detections)
        if shapes is None or not (shapes[detections.image_index] > 0).all():
            raise InputError(
                "YOLO boxes are fractions of the photograph, but this result does not have its "
                "size. Give --images."
            )


def files(parts: Iterable[Detections]) -> Iterator[tuple[str, str]]:
    """If all scores are 1 they are left out, since YOLO's trainers refuse labels with scores."""
    for index, (part, scored) in enumerate(with_need_of_scores(parts)):
        if not index and part.class_names is not None:
            names = enumerate(part.class_names.tolist())
            yield CLASS_LIST, "".join(f"{' '.join(name.split()) or n}\n" for n, name in names)
        lines = records.original_texts(part)
        if not all(lines):
            # A file's lines are all old or all new, since they must have the same columns.
            is_new = np.isin(part.image_index, part.image_index[[not line for line in lines]])
            lines = [
                both[new]
                for *both, new in zip(lines, _lines(part, scored), is_new.tolist(), strict=True)
            ]
        yield from image_files(part, lines)


def _lines(detections: Detections, scored: bool) -> list[str]:
    check(detections)
    for name in ("iscrowd", "difficult"):
        if (detections.row_extras.get(name, np.zeros(0)) == 1).any():
            warn(f"YOLO has no flag {name}, so such objects are written as ordinary ones.")
    sizes = np.ones((len(detections), 2))
    if detections.space != "unit":
        sizes = photograph_sizes(detections)[detections.image_index, ::-1]
    with np.errstate(all="ignore"):
        columns = [detections.labels, *_shapes(with_masks(detections), sizes)]
    if scored:
        columns.append(astype(detections.scores, "float32"))
    tracks = detections.row_extras.get("track_id")
    if tracks is not None and tracks.ndim == 1 and tracks.dtype.kind in "iu":
        columns.append(tracks.astype(np.int64))
    return line_texts(columns)


def _shapes(detections: Detections, sizes: Array) -> list[Array | Texts]:
    """A quad, a box with any keypoints, or a polygon. Boxes are divided by `sizes`."""
    if detections.box_format != "xyxy":
        return [to_quads(detections.boxes) / np.tile(sizes, 4)]
    boxes, points = (
        from_corners(detections.boxes, "cxcywh") / np.tile(sizes, 2),
        detections.keypoints,
    )
    if points is not None and points.size:
        if detections.masks is not None:
            warn("a YOLO line has keypoints or a polygon, so the masks are left out.")
        points = np.dstack([points[..., :2] / sizes[:, None], points[..., 2:]])
        return [boxes, astype(points, "float32").reshape(len(points), -1)]
    if detections.masks is not None:
        from detpost.formats.labels.polygons import polygons_of

        frames = detections.image_shape[detections.image_index, ::-1]
        polygons = [
            corners / frame for corners, frame in zip(polygons_of(detections), frames, strict=True)
        ]
    elif isinstance(listed := detections.row_extras.get(UNIT_POLYGON), Ragged):
        polygons = [corners.reshape(-1, 2) for corners in listed]
    else:
        return [boxes]
    return [_polygon_texts(polygons, to_quads(detections.boxes) / np.tile(sizes, 4))]


def _polygon_texts(polygons: list[Array], quads: Array) -> Texts:
    for row, (corners, quad) in enumerate(zip(polygons, quads.reshape(-1, 4, 2), strict=True)):
        if not len(corners):
            warn("some objects have no mask, so their boxes are written as polygons.")
            corners = quad
        elif not np.abs([corners.min(axis=0), corners.max(axis=0)] - quad[::2]).max() < 1e-4:
            warn(
                "YOLO has no box beside a polygon, and some boxes do not just enclose their masks. "
                "To write the boxes instead, pass --format yolo-boxes."
            )
        # With fewer corners, it would be read as a quad or as a box with a score.
        polygons[row] = np.vstack([corners, *[corners[-1]] * (5 - len(corners))]).ravel()
    return Texts.of(joined(Ragged.from_rows(polygons, np.float32), " "))
