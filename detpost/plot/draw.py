"""Detections as pictures. With ground truth, each is coloured by what became of it."""

import colorsys
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.detections import Detections
from detpost.detections.masks import to_bitmaps
from detpost.evaluate.geometry import corners, enclosing
from detpost.evaluate.metrics.match_status import FALSE_NEGATIVE, judge
from detpost.evaluate.metrics.protocols import FALSE_POSITIVE, IGNORED, TRUE_POSITIVE
from detpost.evaluate.truth import Truth
from detpost.plot import solids
from detpost.plot.canvas import Canvas, Colour
from detpost.plot.poses import Camera, Surface, pose_lines

STATUSES: dict[int, tuple[str, Colour]] = {
    TRUE_POSITIVE: ("hits", (60, 220, 130)),
    FALSE_POSITIVE: ("false alarms", (255, 85, 85)),
    FALSE_NEGATIVE: ("misses", (255, 215, 40)),
    IGNORED: ("ignored", (165, 170, 180)),
}

_LEAST_KEYPOINT_SCORE = 0.25
_SIDE_FROM_ABOVE = 900


class _Shapes(NamedTuple):
    detections: Detections
    statuses: Array


class Drawing:
    """The pictures of a result. `ids[i]` is the image of `picture(i)`.

    With `truth`, images and classes take the truth's ids and order, and `matching` are the
    options of `judge`. `classes` gives names to labels that have none. `models` has the points of
    each label, whose outline then stands for a pose. 3D boxes are seen from above, unless they
    are to be `on_photographs`.
    """

    def __init__(
        self,
        detections: Detections,
        truth: Truth | None = None,
        *,
        classes: dict[int, str] | None = None,
        models: dict[int, Array] | None = None,
        on_photographs: bool = False,
        tags: bool = True,
        **matching: Any,
    ) -> None:
        detections, self._tags = detections.numpy().ranked(), tags
        self._from_above = detections.box_format == "box3d" and not on_photographs
        flatten = solids.from_above if self._from_above else solids.on_image
        if detections.box_format == "box3d":
            detections = flatten(detections)
        if truth is not None and truth.objects.box_format == "box3d":
            truth = replace(truth, objects=flatten(truth.objects), metric="coco")
        self._names = dict(classes or {})
        if detections.class_names is not None and (truth is None or not truth.classes):
            self._names |= dict(enumerate(detections.class_names.tolist()))
        self._objects: _Shapes | None = None
        statuses = None
        if truth is not None:
            detections, truth, statuses, fates = judge(detections, truth, **matching)
            self._objects = _Shapes(truth.objects, fates)
            self._names |= truth.classes
            detections.image_extras = truth.objects.image_extras | detections.image_extras
        self._detections = _Shapes(detections, statuses)
        self.detections, self.ids = detections, detections.image_ids.tolist()
        self._surfaces = None if models is None else {n: Surface(p) for n, p in models.items()}

    def picture(
        self,
        image: int,
        photograph: Image.Image | None = None,
        camera: Camera | None = None,
        votes: Array = None,
    ) -> Image.Image:
        """`votes` is an (H, W) map that covers the image. Poses are drawn only with `camera`."""
        layers = [_of_image(self._detections, image)]
        if self._objects is not None:
            objects, fates = _of_image(self._objects, image)
            layers.append(
                _Shapes(objects.take(fates != TRUE_POSITIVE), fates[fates != TRUE_POSITIVE])
            )
        detections = layers[0].detections
        if detections.boxes is None and camera is None:
            raise InputError("these poses have no boxes: give cameras by --cameras or --with.")
        canvas = self._canvas([layer.detections for layer in layers], photograph, camera, votes)
        legend: list[tuple[str, Colour]] = []
        if votes is not None:
            canvas.heat(votes / max(votes.max(), 1))
            legend.append((f"votes: 0 to {votes.max():g}", (252, 255, 164)))

        # The best are drawn last, to lie on top, and tagged first, to get the free places.
        shapes = [(layer, row) for layer in layers for row in range(len(layer.detections))]
        outlines = [self._outline(canvas, layer, row, camera) for layer, row in reversed(shapes)][
            ::-1
        ]
        if self._objects is not None:
            statuses = np.concatenate([layers[0].statuses, fates[fates == FALSE_NEGATIVE]])
            for status, (name, colour) in STATUSES.items():
                if (count := np.count_nonzero(statuses == status)) or status != IGNORED:
                    legend.append((f"{name}: {count}", colour))
        if camera is not None and detections.poses is not None and not detections.has_rotation:
            legend.append(("no rotation estimated", STATUSES[IGNORED][1]))
        if self._from_above:
            canvas.dot(np.zeros(2), STATUSES[IGNORED][1])
            legend.append(("from above; x points up from the dot", STATUSES[IGNORED][1]))
        canvas.legend(legend)
        for (layer, row), points in zip(shapes, outlines, strict=True):
            if self._tags and len(points):
                label = int(layer.detections.labels[row])
                score = layer.detections.scores[row]
                text = self._names.get(label) or str(label)
                if layer is layers[0]:
                    text += ":" * text[-1].isdigit()
                    text += f" {score:.0f}" if abs(score) >= 10 else f" {score:.2f}"
                canvas.tag(points, text, _colour(layer, row))
        return canvas.finished()

    def _outline(self, canvas: Canvas, shapes: _Shapes, row: int, camera: Camera | None) -> Array:
        """Draw one detection. Returns the points that its tag goes beside."""
        detections, colour = shapes.detections, _colour(shapes, row)
        solid = camera is not None and detections.poses is not None
        points = np.zeros((0, 2))
        if detections.masks is not None and detections.image_shape is not None:
            height, width = detections.image_shape[0].astype(int).tolist()
            canvas.tint(to_bitmaps(detections.masks[row : row + 1], height, width)[0], colour)
        if detections.boxes is not None:
            points = corners(detections.boxes[row : row + 1])[0]
            canvas.line(points, colour, 1 if solid else 2, closed=True)
        if self._from_above:
            canvas.line(solids.heading(detections.boxes[row]), colour, 1)
        if camera is not None and solid:
            label = int(detections.labels[row])
            lines, origin = pose_lines(detections.poses[row], label, camera, self._surfaces)
            for line in lines:
                canvas.line(line, colour)
            canvas.dot(origin, colour)
            points = points if len(points) else lines.reshape(-1, 2)
        if detections.keypoints is not None:
            for point in detections.keypoints[row][
                detections.keypoints[row, :, 2] >= _LEAST_KEYPOINT_SCORE
            ]:
                canvas.dot(point[:2], colour, 2.5)
        return points

    def _canvas(
        self,
        layers: list[Detections],
        photograph: Image.Image | None,
        camera: Camera | None,
        votes: Array,
    ) -> Canvas:
        detections = layers[0]
        if self._from_above:
            frame = _around(
                [np.array([[-10.0, -10, 10, 1]]), *(enclosing(x.boxes) for x in layers)]
            )
            extent = frame[2:] - frame[:2]
            return Canvas(frame, size=extent * (_SIDE_FROM_ABOVE / extent.max()))
        shapes = [layer.image_shape[0] for layer in layers if layer.image_shape is not None]
        if detections.space == "unit":
            if photograph is None:
                height, width = detections.image_extras.get("image_hw", [(640, 640)])[0]
                return Canvas(np.array([0, 0, 1.0, 1.0]), size=(width, height))
            return Canvas(np.array([0, 0, 1.0, 1.0]), photograph)
        if detections.space != "network" and "image_hw" in detections.image_extras:
            shapes.append(detections.image_extras["image_hw"][0])
        shapes = [shape for shape in shapes if min(shape) > 0]  # 0 stands for an unknown size.
        if photograph is not None:
            shapes.append(photograph.size[::-1])
            _check_fit(detections, shapes[0], photograph)
        if votes is not None:
            shapes.append(votes.shape)
        if camera is not None:
            shapes.append(2 * camera.intrinsics[[1, 0], 2])
        if shapes and min(shapes[0]) > 0:
            return Canvas(np.array([0, 0, shapes[0][1], shapes[0][0]], float), photograph)
        return Canvas(_around([enclosing(x.boxes) for x in layers if x.boxes is not None]))


def _of_image(shapes: _Shapes, image: int) -> _Shapes:
    start, stop = np.searchsorted(shapes.detections.image_index, [image, image + 1])
    statuses = None if shapes.statuses is None else shapes.statuses[start:stop]
    return _Shapes(shapes.detections.images(image, image + 1), statuses)


def _check_fit(detections: Detections, shape: Array, photograph: Image.Image) -> None:
    if detections.space == "network":
        raise InputError(
            "the boxes are in the network's pixels, not the photograph's. Add a rescale stage, "
            "or leave out --images to draw them on a blank sheet."
        )
    if abs(shape[0] * photograph.width - shape[1] * photograph.height) > 2 * max(
        *shape, *photograph.size
    ):
        warn(
            f"image {detections.image_ids[0]}: the photograph is {photograph.width} wide and "
            f"{photograph.height} high, but the boxes are for {shape[1]:g} and {shape[0]:g}. "
            "Are height and width swapped in image_hw or --images?"
        )


def _around(boxes: list[Array]) -> Array:
    """A frame with a margin around all boxes. It begins at 0 unless they are far from there."""
    points = np.concatenate([np.zeros((0, 4)), *boxes]).reshape(-1, 2)
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return np.array([0, 0, 640.0, 480.0])
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.04 * (high - low).max() or 1
    start = np.where((low >= 0) & (low < 100 * margin), 0, low - margin)
    return np.concatenate([start, high + margin])


def _colour(shapes: _Shapes, row: int) -> Colour:
    if shapes.statuses is not None:
        return STATUSES[shapes.statuses[row]][1]
    # Steps of the golden ratio keep the hues of nearby labels apart.
    hue = (0.46 + int(shapes.detections.labels[row]) * 0.618034) % 1
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.52, 1))
    return red, green, blue
