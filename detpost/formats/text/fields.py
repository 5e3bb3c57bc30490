"""What the named fields of JSON records and CSV rows mean."""

import os
import re
from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np

from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError, warn
from detpost.base.formatting import listing
from detpost.detections import Detections
from detpost.detections.classes import name_key as class_key
from detpost.detections.classes import name_table, number_names
from detpost.detections.columns import text_array
from detpost.detections.concatenation import concatenate, empty_result
from detpost.detections.fields import POSE_COLUMNS, SPACES
from detpost.detections.geometry import in_degrees, to_corners
from detpost.detections.images import IMAGE_EXTENSIONS, with_scenes
from detpost.formats.image_ids import group_ids
from detpost.formats.text import shapes
from detpost.formats.text.box_fields import WIDTHS, box_warning, take_box
from detpost.formats.text.cells import Cells, Column, distinct, gaps, only
from detpost.formats.text.extras import extra_arrays
from detpost.formats.text.field_names import (
    ALIASES,
    BOX_COLUMNS,
    FRAMES,
    PATHS,
    SEQUENCES,
    SHAPE_COLUMNS,
    field_key,
    known_key,
)
from detpost.formats.text.named_cells import NamedCells, SplitMatrix
from detpost.formats.text.numbers import NumberReader, shown

Sizes = Callable[[Array], Array]

_VAGUE = (*FRAMES, *PATHS)
_GAP = re.compile(r"n/?a|none|null|#[a-z/0]+[!?]?", re.IGNORECASE)
_ROBOFLOW = {"x", "y", "width", "height", "confidence", "class", "class_id"}
_FAMILIAR = re.compile(
    r"(row\.|image\.|is_?)\w+|area|difficult|truncated|occluded|ignore|pose|visibility|time(stamp)?"
    r"|(track(er|ing)?|object|instance|detection|annotation)_?id|(image_?|img_?)?(width|height|depth)"
    r"|index|unnamed:_0|num_keypoints|segmentation|source|split|v[xyz]|[xyzwh]"
)
"""Fields that are not understood, but are known to be no image, class or score."""


class Fields(NamedCells):
    """The columns of a file. Those that no meaning takes become extras."""

    def __init__(
        self, columns: Mapping[str, Cells], numbers: NumberReader, is_json: bool, angle: str | None
    ) -> None:
        super().__init__(columns, numbers, is_json)
        self.angle = angle
        """The caller's unit for angles. `detections` makes it None unless it applies."""
        self.nameless = not self.first(*ALIASES["image_id"])
        self.kept: Array = slice(None)
        """The rows that are detections, and do not only list an image that has none."""
        self._lacks = {
            "image": self.nameless,
            "class": not self.first(*ALIASES["label"], *ALIASES["class_name"]),
            "score": not self.first(*ALIASES["score"]),
        }

    def detections(
        self, file_name: str, *, coco: bool = False, sizes: Sizes | None = None
    ) -> Detections:
        """The rows in the order of the file. COCO has no fields of ours beyond its own.

        `sizes` gives the height and width of the images of these ids, for a file that lists them.
        """
        ids, listed_ids = self._take_ids()
        if self.names.keys() >= _ROBOFLOW and "box_format" not in self.names:
            warn(
                "x and y are read as the top left corner, but these are the fields of Roboflow's "
                "predictions, where they are the centre. If so, pass --columns cx=x,cy=y.",
                file_name,
            )
        box_format, box_cells = take_box(self)
        pose_cells = {} if coco else self.group("pose", POSE_COLUMNS)
        if gaps(self.peek("image_shape")).any():  # Joined from files with and without it.
            self.take("image_shape")
        shape_cells = {} if coco else self.group("image_shape", SHAPE_COLUMNS)
        has_shapes = not self.is_ours or bool(self.take(shapes.VERSION))
        no_box = InputError(
            f"its records have no box (found the fields {shown(list(self.columns))}). "
            "Expected box, bbox, or x1, y1, x2, y2; --columns gives fields those names."
        )
        if not (box_cells or pose_cells or self.first(shapes.SEGMENTATION, shapes.KEYPOINTS)):
            raise no_box
        scores = self.take(*ALIASES["score"])
        cells = box_cells | pose_cells | shape_cells | ({"score": scores} if scores else {})
        values = self.numbers.floats(cells)

        def matrix(names: Mapping[str, Cells]) -> Array:
            if isinstance(names, SplitMatrix):
                return names.matrix
            return np.column_stack([values[name] for name in names]) if names else None

        # In JSON, "7" is text, unless the file has all its numbers in quotes.
        quoted = not self.is_json or {type(column[0]) for column in cells.values()} == {str}
        image_ids, image_index = self._images(ids, quoted, coco, file_name)
        first_rows = np.searchsorted(np.maximum.accumulate(image_index), np.arange(len(image_ids)))
        labels, class_names, numbered = self._labels(coco, file_name)
        marks = {str(cell).lower() for cell in distinct(self.peek("numbered"))[0]}
        if class_names is not None and marks - {""} == {"false"}:
            del self.columns[self.names["numbered"]]
            numbered = False
        detections = Detections(
            boxes=self._boxes(matrix(box_cells), box_format, file_name) if box_cells else None,
            scores=astype(values["score"] if scores else np.ones(self.count), "float32"),
            labels=labels,
            image_index=image_index,
            source_index=np.arange(self.count),
            image_ids=image_ids,
            image_shape=matrix(shape_cells)[first_rows] if shape_cells else None,
            space="image" if coco else self.constant("space", SPACES) or "unknown",
            class_names=class_names,
            numbered=numbered,
            poses=astype(matrix(pose_cells), "float32") if pose_cells else None,
        )
        self.angle = self.angle if box_format == "rotated" else None
        if has_shapes:
            self._add_masks(detections, sizes, file_name)
            self._add_keypoints(detections)
        if detections.boxes is None and not pose_cells:
            raise no_box
        if pose_cells:
            detections.has_rotation = self.constant("has_rotation", ("true", "false")) != "false"
        if source_cells := [] if coco else self.take("source_index"):
            if gaps(source_cells).any():
                source_cells = [n if cell == "" else cell for n, cell in enumerate(source_cells)]
            detections.source_index = self.numbers.integers("source_index", source_cells)
        for name, array in extra_arrays(self.columns, self.numbers, self.is_json).items():
            if name.startswith("image.") and not coco:
                detections.image_extras[name.removeprefix("image.")] = array[first_rows]
            else:
                detections.row_extras[name.removeprefix("row.")] = array
        return _with_empty_images(detections, listed_ids) if listed_ids else detections

    def no_detections(self) -> Detections:
        """The result of a header without rows, which still tells the kind of its boxes."""
        widths = [WIDTHS[name] for name, keys in BOX_COLUMNS if self.names.keys() >= {*keys}]
        return empty_result().replace(boxes=np.empty((0, widths[0] if widths else 4)))

    def warn_of_unknown(self, detections: Detections, file_name: str) -> None:
        """If the image, class or score is missing, and a column that is left over could be it."""
        scopes = () if self.nameless else (*SEQUENCES, "scene_id")
        unknown = {
            name: detections.row_extras[name]
            for name in self.columns
            if name in detections.row_extras
            and not _FAMILIAR.fullmatch(field_key(name))
            and known_key(name) not in (*ALIASES["image_id"], "class_name", *scopes)
        }
        effects = {"image": "are on one image", "class": "are of one class", "score": "score 1"}
        for role in filter(self._lacks.get, effects):
            if names := [name for name, array in unknown.items() if _could_be(role, name, array)]:
                warn(
                    f"no column is known to hold the {role}, so all rows {effects[role]}. If it is "
                    f"{'one of ' * (len(names) > 1)}{listing(names)}, pass --columns "
                    f"{role}={names[0]} (for ground truth, --gt-columns). If not, name that column "
                    f"row.{names[0]}.",
                    file_name,
                )

    def _boxes(self, boxes: Array, box_format: str, file_name: str) -> Array:
        if "source_index" in self.names:  # Then the names and units are known to be right.
            self.angle = None
        elif warning := box_warning(boxes, box_format, self.angle):
            warn(warning, file_name)
        if box_format == "rotated" and self.angle:
            return in_degrees(boxes, self.angle)
        return to_corners(boxes, box_format)

    def _add_masks(self, detections: Detections, sizes: Sizes | None, file_name: str) -> None:
        """Polygons also stay an extra, and are only that if their image's size is not known."""
        if not (cells := self.peek(shapes.SEGMENTATION)):
            return
        texts, index = shapes.segmentations(cells, self.is_json), detections.image_index
        frames = sizes(detections.image_ids) if sizes else detections.image_shape
        has_polygons, where = shapes.has_lists(texts), self.numbers.where
        if has_polygons and frames is None and detections.boxes is not None:
            return
        try:
            masks = shapes.read_masks(texts, None if frames is None else frames[index], where)
            if frames is None:
                frames = shapes.image_sizes(masks, index, detections.image_count, where)
        except InputError as error:
            if detections.boxes is None:
                raise
            warn(f"{error} The masks are carried along as they are, and not used.", file_name)
            return
        if not len(masks.runs.data):
            return
        detections.masks, detections.image_shape = masks.runs, frames
        if not has_polygons:
            del self.columns[self.names[shapes.SEGMENTATION]]
        if detections.boxes is None and detections.poses is None:
            self.layout.append(shapes.SEGMENTATION)
            detections.boxes = masks.boxes.astype(np.float64)
            detections.row_extras["area"] = masks.areas

    def _add_keypoints(self, detections: Detections) -> None:
        cells = self.peek(shapes.KEYPOINTS)
        if (points := shapes.read_keypoints(cells, self.numbers, self.is_json)) is None:
            return
        del self.columns[self.names[shapes.KEYPOINTS]]
        detections.keypoints = astype(points, "float32")
        if detections.boxes is None and detections.poses is None:
            self.layout.append(shapes.KEYPOINTS)
            detections.boxes = np.hstack([points[..., :2].min(axis=1), points[..., :2].max(axis=1)])

    def _take_ids(self) -> tuple[Cells, list[str]]:
        """The ids of the detections; and the image files that are listed with nothing else."""
        ids = self.take(*ALIASES["image_id"])
        blank = np.full(self.count, bool(ids and self.columns))
        for cells in self.columns.values():
            if not (blank := blank & gaps(cells)).any():
                return ids, []
        names = [ids[row] for row in np.flatnonzero(blank).tolist()]
        if blank.all() or not all(str(name).lower().endswith(IMAGE_EXTENSIONS) for name in names):
            return ids, []
        self.kept = ~blank
        self.keep_rows(self.kept)
        return only(ids, self.kept), names

    def _images(
        self, cells: Cells, quoted: bool, coco: bool, file_name: str
    ) -> tuple[Array, Array]:
        """A scene is part of the id. So is a frame or a video, if it tells images apart."""
        if not cells:
            return np.array([os.path.splitext(file_name)[0]]), np.zeros(self.count, np.int64)
        ids, index = group_ids(cells, self.numbers, quoted)
        is_frame = not any(key in self.names for key in ALIASES["image_id"] if key not in _VAGUE)
        for key in (*FRAMES, *(PATHS if is_frame else ()), *SEQUENCES, "scene_id"):
            if not (others := self.peek(key)) or (key != "scene_id" and gaps(others).any()):
                continue
            names, places = group_ids(others, self.numbers, quoted)
            pairs = _pairs(index, places)
            if key == "scene_id":
                joins = not all(str(ids[i]).startswith(f"{names[n]}/") for i, n in pairs)
            else:
                joins = len(pairs) > len(ids)
            if joins and coco and key != "scene_id":  # COCO's image_id is all of the id.
                warn(f"records of one image_id differ in {key}, but count as one image.", file_name)
                continue
            if joins and key in FRAMES:
                ids, index = with_scenes(ids[index], names, places)
            elif joins:
                ids, index = with_scenes(names[places], ids, index)
            self.layout += [key] * joins
        return ids, index

    def _labels(self, coco: bool, file_name: str) -> tuple[Array, Array, bool]:
        """Also their names, and whether the numbers are the file's own."""
        keys = ["category_id"] if coco else [key for key in ALIASES["label"] if self.first(key)]
        name_key = "" if coco else self.first(*ALIASES["class_name"])
        worded = [
            key
            for key in keys[:2]
            if not key.endswith("_id") and holds_names(key, self.peek(key), self.numbers, file_name)
        ]
        number_key = next((key for key in keys[:2] if key not in worded), "")
        if worded and (not name_key or worded[0] == keys[0]):
            name_key = worded[0]
        if number_key and (number_key == keys[0] or _are_integers(self.peek(number_key))):
            labels = self.numbers.integers(number_key, self.peek(number_key))
            names, _, index = distinct(self.peek(name_key))
            table = None
            if names and all(isinstance(name, str) for name in names):
                pairs = [(label, names[n]) for label, n in _pairs(labels, index) if names[n]]
                if (table := name_table(pairs)) is None and name_key not in ("name", keys[0]):
                    _warn_of_two_names(pairs, file_name)
            # Names that do not fit the numbers stay an extra, unless they are the class itself.
            if table is not None or number_key == keys[0]:
                self.take(number_key), self.take(name_key if table is not None else "")
                return labels, table, True
        if not name_key:
            return np.zeros(self.count, np.int64), None, True
        names, first_rows, index = distinct(self.take(name_key))
        if "" in names:
            raise self.numbers.input_error(first_rows[names.index("")], "the class is missing.")
        self.layout.append("classes by name")
        if self.nameless and all(str(name).lower().endswith(IMAGE_EXTENSIONS) for name in names):
            title = self.names[name_key]
            warn(
                f"{title} is read as the class, but has the names of image files. If it is the "
                f"image, pass --columns image={title}.",
                file_name,
            )
        labels, table = number_names(list(map(str, names)))
        return labels[index], table, False


def _warn_of_two_names(pairs: list[tuple[int, str]], file_name: str) -> None:
    for (label, name), (next_label, other) in pairwise(sorted(pairs)):
        if label == next_label and class_key(name) != class_key(other):
            warn(
                f"label {label} is called {shown(name)} and {shown(other)}, so the class names are "
                "not used. To go by the names, skip the labels: --columns _=label.",
                file_name,
            )
            return


def _are_integers(cells: Cells) -> bool:
    return all(re.fullmatch(r"-?[0-9]{1,18}", str(cell)) for cell in distinct(cells)[0])


def _pairs(first: Array, index: Array) -> list[tuple[int, int]]:
    """The distinct pairs of any integers and of indices."""
    used, places = np.unique(first, return_inverse=True)
    seconds, places = np.divmod(np.unique(index * len(used) + places), len(used))
    return list(zip(used[places].tolist(), seconds.tolist(), strict=True))


def _could_be(role: str, name: str, array: Array) -> bool:
    kind: str = array.dtype.kind
    if array.ndim > 1 or kind == "b":
        return False
    if field_key(name) == "id":  # As a rule it counts the rows or the tracks.
        return role == "image" and (kind != "i" or len(np.unique(array)) < len(array))
    if role == "score":
        return kind == "f" or bool(kind == "i" and 0 <= array.min() < array.max() <= 100)
    return kind != "f" or not (array[np.isfinite(array)] % 1).any()


def _with_empty_images(detections: Detections, names: list[str]) -> Detections:
    known = set(map(str, detections.image_ids.tolist()))
    ids = text_array([name for name in dict.fromkeys(names) if name not in known])
    return concatenate([detections, empty_result().replace(image_ids=ids)])


def holds_names(key: str, cells: Cells, numbers: NumberReader, file_name: str) -> bool:
    """Whether a column of classes has names. One stray word would renumber every label."""
    if isinstance(cells, Column) and cells.floats(gaps=True) is not None:
        return False
    cells = distinct(cells)[0]
    words = {cell for cell in cells if isinstance(cell, str) and cell}
    names = {word for word in words if numbers.parse(word) is None}
    if not names or all(cell == "" or (isinstance(cell, str) and cell in names) for cell in cells):
        return bool(names)
    if all(map(_GAP.fullmatch, names)):
        return False
    warn(
        f"{key} has numbers and also words such as {shown(min(names))}, so all are read as class "
        "names. If that is right, name the column class_name.",
        file_name,
    )
    return True
