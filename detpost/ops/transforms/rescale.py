"""From the network's input back to the photograph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detpost.backend.steps import Steps, holds_sizes
from detpost.base.arrays import (
    Array,
    as_array,
    astype,
    dtype_name,
    like,
    namespace,
    one_nan,
    to_numpy,
)
from detpost.base.options import REQUIRED, Choice, Flag, Integer, ListOf, option
from detpost.detections import Detections
from detpost.detections.fields import INPUT_WINDOW
from detpost.detections.moving import moved_fields, warn_of_unmoved
from detpost.ops.stage import Arrays, Stage, Step


class Rescale(Step):
    """Move boxes from the network's input, or from 0..1, to the pixels of the photograph.

    `stretch` undoes a resize of each axis on its own. The letterbox modes undo one scale,
    min(input / photograph) over both axes, and padding: none at the top left for
    `letterbox_top_left`, and half of it, rounded down to whole pixels, for `letterbox_center`.
    A rotated box that is stretched unevenly keeps the direction of its width, and each side its
    stretched length. Keypoints and masks move with their boxes; poses are left as they are.
    """

    name = "rescale"
    inputs = {
        "image_hw": "(B, 2) height and width of the photograph",
        "input_hw": "(2,) or (B, 2) height and width of the network's input, padding included",
        "ratio": "(B,) the letterbox scale, used only where `input_hw` is not known",
    }

    mode: str = option(
        REQUIRED,
        Choice("stretch", "letterbox_top_left", "letterbox_center"),
        "How the photograph was fitted to the network's input.",
    )
    input_hw: tuple[int, int] | None = option(
        None,
        ListOf(Integer(1), 2),
        "Height and width of the network's input. Else the array of that name, else the frame "
        "of the boxes.",
    )
    image_hw: tuple[int, int] | None = option(
        None,
        ListOf(Integer(1), 2),
        "Height and width of every photograph. Else the array of that name, or --images.",
    )
    clip: bool = option(False, Flag(), "Clip upright boxes, and keypoints, to the photograph.")
    round_sides: bool = option(
        False,
        Flag(),
        "The letterbox resized each side to whole pixels, so each axis has a scale of its own.",
    )
    marks_input = False
    """Whether a later stage needs to know where the network's input lies on the photograph."""

    def before(self, later: Sequence[Stage]) -> "Rescale":
        marks = any(stage.reads("prototypes") for stage in later)
        if marks == self.marks_input:
            return self
        stage = Rescale(**self.given)
        stage.marks_input = marks
        return stage

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        if detections.space == "image":
            raise self.input_error(
                "the boxes are in the photograph's pixels already. Remove the stage."
            )
        if detections.boxes is None:
            raise self.input_error("this result has poses and no boxes.")
        if detections.box_format == "box3d":
            raise self.input_error("3D boxes do not lie on a photograph. Remove the stage.")
        if self.clip and detections.box_format != "xyxy":
            raise self.config_error(
                "clip", f"clip is for upright boxes; these are {detections.box_format}."
            )
        photograph = self._sizes("image_hw", detections, arrays)
        if photograph is None:
            raise self.input_error(
                "the photographs' sizes are not known. Save an array image_hw (B, 2), pass "
                "--images, or set the option image_hw."
            )
        scale, shift = self._transform(detections, arrays, photograph)
        boxes = astype(detections.boxes, "float64")

        def for_each_box(sizes: Array, points: int) -> Array:
            table, rows = like(np.tile(sizes[:, ::-1], points), boxes), detections.image_index
            return table.take(rows, 0) if type(table) is np.ndarray else table[rows]

        with np.errstate(all="ignore"):
            if detections.box_format == "rotated":
                boxes = _move_rotated(boxes, for_each_box(scale, 1), for_each_box(shift, 1))
            else:
                points = boxes.shape[1] // 2
                boxes = boxes * for_each_box(scale, points) + for_each_box(shift, points)
        if self.clip:
            xp = namespace(boxes)
            boxes = xp.minimum(xp.where(boxes > 0, boxes, 0.0), for_each_box(photograph, 2))
        warn_of_unmoved(self.name, detections)
        if self.marks_input:
            window = {INPUT_WINDOW: self._window(detections, arrays, scale, shift)}
            detections = detections.replace(row_extras=detections.row_extras | window)
        return detections.replace(
            **moved_fields(detections, scale[:, ::-1], shift[:, ::-1], photograph, self.clip),
            boxes=one_nan(astype(boxes, dtype_name(detections.boxes))),
            image_shape=like(photograph.astype(np.float32), detections.scores),
            space="image",
        )

    def fold(self, steps: Steps, arrays: Arrays) -> bool:
        unit, stretch, columns = steps.space == "unit", self.mode == "stretch", steps.engine.columns
        photograph = self.image_hw or arrays.get("image_hw")
        uneven = columns == 7 or (columns == 5 and (unit or stretch or self.round_sides))
        if self.marks_input:
            return False
        if steps.space == "image" or photograph is None or uneven or (self.clip and columns != 4):
            return False
        fit, padded, frame = self.mode, self.input_hw or arrays.get("input_hw"), steps.frame
        frame = None if unit else frame
        source = frame if padded is None else padded
        if stretch and unit:
            source = padded = None
        elif stretch and not self.input_hw and frame is not None:
            source = frame
        elif fit == "letterbox_top_left" and padded is None and not unit and "ratio" in arrays:
            fit, source = "ratio", arrays["ratio"]
        elif source is None:
            return False
        sizes = [steps.sizes(photograph), steps.sizes(source, 1 if fit == "ratio" else 2)]
        sizes += [steps.sizes(None if other is source else other) for other in (padded, frame)]
        rounded = self.round_sides and not stretch
        views = [view for view in sizes if view is not None]
        if len(views) == len(sizes):
            steps.rescale(fit, self.clip, rounded, views)
        return len(views) == len(sizes)

    def _transform(
        self, detections: Detections, arrays: Arrays, photograph: Array
    ) -> tuple[Array, Array]:
        """Scale and shift, each (B, 2) as y and x: photograph = box × scale + shift."""
        unit, no_shift = detections.space == "unit", np.zeros_like(photograph)
        if self.mode == "stretch" and unit:
            return photograph, no_shift
        padded = self._sizes("input_hw", detections, arrays)
        frame = (
            None if unit else self._checked("image_shape", detections.image_shape, detections, 2)
        )
        if self.mode == "stretch":
            # Padding after the resize does not move a box, so the frame comes before the array.
            resized = padded if self.input_hw or frame is None else frame
            return photograph / self._known(resized), no_shift
        if padded is None and self.mode == "letterbox_top_left" and not unit:
            ratio = self._sizes("ratio", detections, arrays, columns=1)
            if ratio is not None:
                gain = np.round(photograph * ratio).clip(1) / photograph
                return 1 / gain if self.round_sides else np.tile(1 / ratio, 2), no_shift
        padded = self._known(frame if padded is None else padded)
        ratio = (padded / photograph).min(axis=1, keepdims=True)
        resized = np.round(photograph * ratio)
        gain = resized.clip(1) / photograph if self.round_sides else ratio
        scale = (padded if unit else np.ones_like(padded)) / gain
        if self.mode == "letterbox_top_left":
            return scale, no_shift
        return scale, -np.floor((padded - resized) / 2) / gain

    def _window(self, detections: Detections, arrays: Arrays, scale: Array, shift: Array) -> Array:
        """For each row, the corners of the network's input on the photograph."""
        sides = np.ones_like(scale)
        if detections.space != "unit":
            sides = self._sizes("input_hw", detections, arrays)
            if sides is None:
                sides = self._checked("image_shape", detections.image_shape, detections, 2)
        corners = np.hstack([shift[:, ::-1], (self._known(sides) * scale + shift)[:, ::-1]])
        return like(corners, detections.scores)[detections.image_index]

    def _sizes(self, name: str, detections: Detections, arrays: Arrays, columns: int = 2) -> Array:
        sources = (getattr(self, name, None), detections.image_extras.get(name), arrays.get(name))
        value = next((each for each in sources if each is not None), None)
        return self._checked(name, value, detections, columns)

    def _checked(self, name: str, value: Array, detections: Detections, columns: int) -> Array:
        """(B, columns) float64 on the host, or None."""
        if value is None:
            return None
        sizes, shape = to_numpy(value), (detections.image_count, columns)
        if sizes.dtype.kind not in "iuf" or not holds_sizes(sizes.shape, *shape):
            raise self.wrong_shape(name, sizes, str(shape), "It must hold numbers.")
        sizes = np.broadcast_to(sizes.astype(np.float64).reshape(-1, columns), shape)
        wrong = ~(np.isfinite(sizes) & (sizes > 0))
        if wrong.any():
            raise self.input_error(f"{name} must be above 0 and finite; got {sizes[wrong][0]:g}.")
        return sizes

    def _known(self, sizes: Array) -> Array:
        if sizes is None:
            raise self.input_error(
                "the size of the network's input is not known. Set the option input_hw, such as "
                "[640, 640], or save an array of that name."
            )
        return sizes


def _move_rotated(boxes: Array, scale: Array, shift: Array) -> Array:
    moved = namespace(boxes).concatenate(
        [boxes[:, :2] * scale + shift, boxes[:, 2:4] * scale, boxes[:, 4:]], axis=1
    )
    uneven = scale[:, 0] != scale[:, 1]
    if uneven.any():
        # On the host for tensors too: a GPU's sine rounds differently.
        width, height, angle = to_numpy(boxes[uneven][:, 2:]).T
        along_x, along_y = to_numpy(scale[uneven]).T
        cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        turn = np.arctan2((along_y - along_x) * sin * cos, along_x * cos**2 + along_y * sin**2)
        sides_and_angle = [
            width * np.hypot(along_x * cos, along_y * sin),
            height * np.hypot(along_x * sin, along_y * cos),
            angle + np.degrees(turn),
        ]
        moved[uneven, 2:] = like(np.stack(sides_and_angle, axis=1), moved)
    return moved


def rescale(detections: Detections, **options: Any) -> Detections:
    """The `rescale` stage: boxes, keypoints and masks in the pixels of the photographs.

    `image_hw` may also be a (B, 2) array. Without it, the result's image extra is used.
    """
    if np.ndim(options.get("image_hw", 0)) == 2 and isinstance(detections, Detections):
        sizes = {"image_hw": as_array(options.pop("image_hw"))}
        detections = detections.replace(image_extras=detections.image_extras | sizes)
    return Rescale(**options).apply_to(detections)
