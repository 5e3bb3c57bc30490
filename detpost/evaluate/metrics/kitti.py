"""KITTI's object benchmark: AP at 40 points of recall, in the image, from above and in 3D."""

import numpy as np

from detpost.backend.match import CROWD, Rows, Scene, box_overlap, kitti_precision
from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.detections import Detections
from detpost.detections.classes import name_key
from detpost.evaluate.geometry import footprints
from detpost.evaluate.metrics.scoring import Score
from detpost.evaluate.truth.truth import Truth
from detpost.formats.labels.kitti import IMAGE_BOX

_CLASSES = {"Car": (0.7, "Van"), "Pedestrian": (0.5, "Person_sitting"), "Cyclist": (0.5, "")}
"""The IoU to exceed, and the similar class whose objects are ignored."""
_DIFFICULTIES = {"moderate": (25, 1, 0.3), "easy": (40, 0, 0.15), "hard": (25, 2, 0.5)}
"""The height to exceed in pixels, and the most occlusion and truncation."""
_KINDS = {
    "3d": "AP of the 3D boxes",
    "bev": "AP from above",
    "2d": "AP in the image",
    "aos": "average orientation similarity",
}
_NO_ALPHA = -10


class KittiScore(Score):
    """`detections` have the images and labels of `truth`. Figures are named CLASS_KIND_DIFFICULTY.

    A kind is reported if both sides have what it compares.
    """

    metric = "kitti"

    def __init__(self, detections: Detections, truth: Truth) -> None:
        # Ties go to the earlier line of a file.
        detections, objects = (
            x.reordered(np.lexsort((x.source_index, x.image_index)))
            for x in (detections, truth.objects)
        )
        self._sides = detections, objects
        self.image_ids, self.image_count = objects.image_ids, objects.image_count
        self._labels = {name_key(name): label for label, name in truth.classes.items()}
        names = [name for name in _CLASSES if name_key(name) in self._labels]
        if not names or not {"occluded", "truncated"} <= objects.row_extras.keys():
            raise InputError(
                "the kitti metric needs KITTI's labels, with their classes, occlusion and "
                "truncation. For others, --metric dota gives AP at one --iou-threshold."
            )
        self.classes = dict(sorted((self._labels[name_key(name)], name) for name in names))
        self.detections = np.array([(detections.labels == n).sum() for n in self.classes])
        self.positives = np.array([(objects.labels == n).sum() for n in self.classes])

        self._boxes = _boxes_by_kind(detections, objects)
        self._alpha = _scored_alpha(detections, objects) if "2d" in self._boxes else None
        self._values: dict[str, float] = {}
        for name in names:
            for kind in self._boxes:
                self._score(name, kind)

        kinds = [kind for kind in _KINDS if f"{names[0]}_{kind}_easy" in self._values]
        self.figures = {
            f"{name}_{kind}_{difficulty}": f"{_KINDS[kind]}, at IoU {_CLASSES[name][0]}"
            for name in names
            for kind in kinds
            for difficulty in _DIFFICULTIES
        }
        self.class_figures = tuple(f"{kind}_moderate" for kind in kinds)

    def _is(self, side: Detections, name: str) -> Array:
        label = self._labels.get(name_key(name))
        return np.zeros(len(side), bool) if label is None else side.labels == label

    def _score(self, name: str, kind: str) -> None:
        (detections, objects), (threshold, similar) = self._sides, _CLASSES[name]
        own, true = self._is(detections, name), self._is(objects, name)
        rows, true_rows = (Rows(x.image_index, np.zeros(len(x), int)) for x in self._sides)
        overlap, least = box_overlap(*self._boxes[kind]), np.nextafter(threshold, 1)
        pairs = Scene(rows, true_rows.only(true | self._is(objects, similar)), overlap).pairs(least)
        pairs = pairs[np.lexsort((pairs["detection"], pairs["object"]))]
        can_be_false = own.copy()
        if kind == "2d":
            regions = true_rows.only(self._is(objects, "DontCare"))
            regions = regions._replace(flags=np.full(len(objects), CROWD))
            can_be_false[Scene(rows, regions, overlap).pairs(least)["detection"]] = False

        heights, true_heights = (_heights(x) for x in self._sides)
        extras = objects.row_extras
        for difficulty, (height, occlusion, truncation) in _DIFFICULTIES.items():
            visible = (extras["occluded"] <= occlusion) & (extras["truncated"] <= truncation)
            counting, is_tall = true & visible & (true_heights > height), heights >= height
            # A low detection of any class can take an object out of the count.
            usable = pairs[(own | ~is_tall)[pairs["detection"]]]
            turn = np.zeros(len(usable))
            if self._alpha is not None:
                turn = extras["alpha"][usable["object"]] - self._alpha[usable["detection"]]
            curves = kitti_precision(
                usable,
                (1 + np.cos(turn)) / 2,
                (counting, own & is_tall),
                can_be_false & is_tall,
                detections.scores,
            )
            precision, similarity = curves[:, 1:].mean(axis=1) if counting.any() else [np.nan] * 2
            self._values[f"{name}_{kind}_{difficulty}"] = precision
            if kind == "2d" and self._alpha is not None:
                self._values[f"{name}_aos_{difficulty}"] = similarity

    def overall(self, name: str) -> float:
        return float(self._values[name])

    def by_class(self, name: str) -> Array:
        """`name` is KIND_DIFFICULTY, or a whole figure's, which stands for that part of it."""
        ending = "_".join(name.split("_")[-2:])
        return np.array([self._values[f"{own}_{ending}"] for own in self.classes.values()])


def _scored_alpha(detections: Detections, objects: Detections) -> Array:
    """The detections' alpha. None unless both sides have angles throughout."""
    alpha = detections.row_extras.get("alpha", np.full(len(detections), _NO_ALPHA))
    if "alpha" not in objects.row_extras or not (alpha != _NO_ALPHA).all():
        return None
    angles = np.concatenate([alpha, objects.row_extras["alpha"]], dtype=np.float64)
    if not (np.abs(angles) < 1e30).all():
        warn("an alpha is NaN or no angle, so orientation is not scored.")
        return None
    return alpha


def _image_boxes(side: Detections) -> Array:
    """None if it has none."""
    if side.box_format == "xyxy":
        return side.boxes
    boxes = side.row_extras.get(IMAGE_BOX) if len(side) else np.zeros((0, 4))
    return boxes if boxes is not None and boxes.shape[1:] == (4,) else None


def _heights(side: Detections) -> Array:
    boxes = _image_boxes(side)
    return np.full(len(side), np.inf) if boxes is None else np.abs(boxes[:, 3] - boxes[:, 1])


def _boxes_by_kind(detections: Detections, objects: Detections) -> dict[str, tuple[Array, Array]]:
    kinds = {}
    if not len(detections):
        detections = detections.replace(boxes=objects.boxes[:0])
    if detections.box_format == objects.box_format == "box3d":
        kinds["3d"] = detections.boxes, objects.boxes
        kinds["bev"] = footprints(detections.boxes), footprints(objects.boxes)
    own, true = _image_boxes(detections), _image_boxes(objects)
    if true is None or (own is None and not kinds):
        raise InputError(
            "the kitti metric needs the truth's boxes in the image, and results with those or with "
            "3D boxes as the truth has them."
        )
    if own is not None:
        return kinds | {"2d": (own, true)}
    warn(
        f"the results have no extra {IMAGE_BOX}, so those too small in the image to count cannot "
        "be ignored, and AP is lower than KITTI's. They must be measured from the camera."
    )
    return kinds
