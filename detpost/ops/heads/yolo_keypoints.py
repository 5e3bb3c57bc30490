"""The keypoints in the last channels of a YOLO pose export."""

from typing import Any

from detpost.base.arrays import Array, like
from detpost.base.options import REQUIRED, Flag, Integer, ListOf, option
from detpost.detections import Detections
from detpost.detections.fields import as_keypoints
from detpost.ops.stage import Arrays, Step


class YoloKeypoints(Step):
    """Give each detection of `yolo` the keypoints that end its row of `pred`.

    Put it before `rescale`, which then moves them, and set `yolo`'s `class_count`. They must be
    decoded already, in the pixels of the network's input, as Ultralytics exports them.
    """

    name = "yolo_keypoints"
    inputs = {"pred": "as for `yolo`"}
    required = ("pred",)

    shape: tuple[int, int] = option(
        REQUIRED,
        ListOf(Integer(1), 2),
        "The number of keypoints, then 3 for x, y and a score, or 2: kpt_shape in data.yaml.",
    )
    channels_first: bool = option(True, Flag(), "Whether channels come before rows, as in v8.")

    def check(self) -> None:
        if self.shape[1] not in (2, 3):
            raise self.config_error("shape", "shape is the number of keypoints, then 2 or 3.")

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        if detections.space != "network":
            raise self.input_error("it must come after yolo, and before rescale.")
        given = self.need(arrays, "pred")
        pred, size = given[None] if given.ndim == 2 else given, self.shape[0] * self.shape[1]
        table = pred.swapaxes(1, 2) if self.channels_first and pred.ndim == 3 else pred
        image, row = like(detections.image_index, pred), like(detections.source_index, pred)
        if (
            table.ndim != 3
            or len(table) != detections.image_count
            or table.shape[2] < 5 + size
            or (row >= table.shape[1]).any()
        ):
            expected = f"(B, channels, N) with a box, a class and {size} channels of keypoints"
            raise self.wrong_shape("pred", given, expected, "Check shape and channels_first.")
        if (detections.labels >= table.shape[2] - 4 - size).any():
            raise self.input_error("yolo took keypoints for classes. Set its class_count.")
        points = table[image, row, -size:].reshape(len(detections), *self.shape)
        return detections.replace(keypoints=like(as_keypoints("pred", points), detections.scores))


def yolo_keypoints(detections: Detections, pred: Array, **options: Any) -> Detections:
    """The `yolo_keypoints` stage, on the result of `yolo` for this `pred`. It needs `shape`."""
    return YoloKeypoints(**options).apply(detections, {"pred": pred})
