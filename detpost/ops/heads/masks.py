"""Masks from prototypes, or from a small map for each box or query, straight to run lengths."""

from typing import Any

import numpy as np

from detpost.backend.masks import Maps, rasterise
from detpost.base.arrays import Array, like, to_numpy
from detpost.base.options import Choice, Flag, Number, option
from detpost.detections import Detections
from detpost.detections.fields import INPUT_WINDOW, MASK_MAPS
from detpost.detections.ragged import Ragged
from detpost.ops.heads.anchors import input_size
from detpost.ops.heads.channels import ReadsQuantised
from detpost.ops.heads.dense_options import MASK_COEFFICIENTS
from detpost.ops.stage import Arrays, Step, lists_rows

_MOST_CELLS = 2**26


class Masks(ReadsQuantised, Step):
    """Give each detection its mask, from prototypes or from a map for each box or query.

    Put it after `rescale`, so that masks are drawn once, in the photograph's pixels. A pixel is
    set if the map, sampled bilinearly at its centre, is over `threshold`. Prototypes are summed
    with the `mask_coefficients` of `dense`; they span the network's input, and a mask is cut to
    the pixels whose centres are in its box. A query's map spans the input and is not cut. A box's
    map spans the box and has zeros around it. The source index picks a query's or a box's map,
    and the label one of a box's classes, so a `relabel` to a data set's ids goes after this stage.
    """

    name = "masks"
    inputs = {
        "prototypes": "(B, P, h, w), or",
        "query_masks": "(B, Q, h, w), or",
        "box_masks": "([B,] N, C, h, w), where the label picks one of C maps unless there is 1",
        "input_hw": "(2,), height and width of the network's input",
    }

    channels_last: bool = option(False, Flag(), "The axis P, Q or C comes after h and w.")
    activation: str = option(
        "none", Choice("none", "sigmoid"), "What is applied to a map's cells before sampling."
    )
    threshold: float | None = option(
        None,
        Number(-1e30, 1e30),
        "By default 0.5 for box_masks or after a sigmoid, and otherwise 0, as for logits.",
    )

    def check(self) -> None:
        self.check_quantised_names(MASK_MAPS)

    def reads(self, name: str) -> bool:  # type: ignore[override]
        return name.removesuffix("_scale").removesuffix("_zero_point") in self.inputs

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        given = [name for name in MASK_MAPS if arrays.get(name) is not None]
        if len(given) != 1:
            raise self.input_error(
                f"it needs one of the arrays {', '.join(MASK_MAPS)} (found: "
                f"{', '.join(arrays) or 'none'}). If it has another name, map it in the config: "
                "inputs: {prototypes: NAME}."
            )
        (name,), extras = given, dict(detections.row_extras)
        if name != "query_masks" and detections.box_format != "xyxy":
            raise self.input_error(f"{name} needs upright boxes, got {detections.box_format}.")
        maps, frames = self._maps(arrays, name, detections), self._frames(detections, arrays)
        coefficients = None
        if name == "prototypes":
            coefficients = self._coefficients(extras.pop(MASK_COEFFICIENTS, None), maps, arrays)
        boxes, windows = detections.boxes, extras.pop(INPUT_WINDOW, None)
        if detections.space == "unit":
            sides = to_numpy(frames)[to_numpy(detections.image_index)][:, [1, 0, 1, 0]]
            with np.errstate(all="ignore"):
                boxes = to_numpy(boxes).astype(np.float64) * sides
        if name == "box_masks":
            windows = boxes
        elif windows is None and detections.space == "image":
            raise self.input_error(
                f"it is not known where {name} lies on the photograph. Run rescale and masks in "
                "one pipeline."
            )
        elif windows is None and detections.space != "unit" and (size := input_size(self, arrays)):
            windows = np.tile([0.0, 0.0, *size[::-1]], (len(detections), 1))  # with its padding
        if not len(detections):
            masks = Ragged(np.empty(0, np.uint32), np.zeros(1, np.int64))
        else:
            columns = detections.image_index, detections.source_index, detections.labels
            boxes = None if name == "query_masks" else boxes
            runs = rasterise(maps, coefficients, boxes, windows, frames, columns, device)
            if runs is None:
                raise self._no_map(detections, arrays, name, maps)
            masks = Ragged(*runs)
        return detections.replace(masks=masks, row_extras=extras, image_shape=frames)

    def _maps(self, arrays: Arrays, name: str, detections: Detections) -> Maps:
        values, images = self.need(arrays, name), detections.image_count
        per_box = name == "box_masks"
        factors = self.in_place(arrays, name)
        if factors is None and values.ndim >= 3:
            values = self.dequantiser(arrays, name, -1 if self.channels_last else -3)(values)
        flat = per_box and values.ndim == 4 and lists_rows(arrays)
        values = values[None] if values.ndim == 3 + per_box else values
        if self.channels_last and values.ndim >= 3:
            values = values.swapaxes(-1, -2).swapaxes(-2, -3)
        shape = values.shape
        if (
            len(shape) != 4 + per_box
            or shape[0] != (1 if flat else images)
            or not 0 < shape[-1] * shape[-2] <= _MOST_CELLS
            or (0 in shape and len(detections))
        ):
            axis = {"prototypes": "P", "query_masks": "Q", "box_masks": "C"}[name]
            axes = f"h, w, {axis}" if self.channels_last else f"{axis}, h, w"
            raise self.wrong_shape(name, arrays[name], f"({images}, {'N, ' * per_box}{axes})")
        activated = self.activation == "sigmoid"
        usual = 0.5 if per_box or activated else 0.0
        threshold = usual if self.threshold is None else self.threshold
        by = name != "prototypes", per_box and shape[2] > 1
        return Maps(values, *by, activated, per_box, threshold, factors or (1.0, 0.0))

    def _frames(self, detections: Detections, arrays: Arrays) -> Array:
        if detections.image_shape is not None:
            return detections.image_shape
        if detections.space == "image" or (size := input_size(self, arrays)) is None:
            raise self.input_error(
                "the size of the masks is not known. Put rescale before this stage, or save an "
                "array image_shape or input_hw."
            )
        return like(
            np.tile(np.array(size, np.float32), (detections.image_count, 1)), detections.scores
        )

    def _coefficients(self, coefficients: Array, maps: Maps, arrays: Arrays) -> Array:
        if coefficients is None:
            raise self.input_error(
                f"prototypes need the row extra {MASK_COEFFICIENTS}. Set that option of dense."
            )
        if tuple(coefficients.shape[1:]) != (maps.shape[2],):
            count = ", ".join(map(str, coefficients.shape[1:]))
            axes = f"h, w, {count}" if self.channels_last else f"{count}, h, w"
            hint = f"Check {MASK_COEFFICIENTS} and channels_last."
            raise self.wrong_shape("prototypes", arrays["prototypes"], f"(B, {axes})", hint)
        return coefficients

    def _no_map(self, detections: Detections, arrays: Arrays, name: str, maps: Maps) -> Exception:
        for axis, picks, column in (
            (1, maps.by_source, "source_index"),
            (2, maps.by_label, "labels"),
        ):
            values = to_numpy(getattr(detections, column))
            wrong = values[(values < 0) | (values >= maps.shape[axis])]
            if picks and len(wrong):
                return self.input_error(
                    f"{name} {tuple(np.shape(arrays[name]))} has {maps.shape[axis]} maps "
                    f"for {column} to pick from, and that holds {wrong[0]}."
                )
        return self.input_error(
            "masks need a frame of whole pixels: under 2^32 of them, and 2^22 at most on a side."
        )


def masks(
    detections: Detections,
    prototypes: Array = None,
    *,
    query_masks: Array = None,
    box_masks: Array = None,
    device: str | None = None,
    **options: Any,
) -> Detections:
    """The `masks` stage, in the frame `detections.image_shape`.

    To have masks from prototypes or queries in the photograph's pixels, use a `Pipeline`.
    """
    arrays = {"prototypes": prototypes, "query_masks": query_masks, "box_masks": box_masks}
    return Masks.shared(options).apply_to(detections, arrays, device)
