"""A head for a network that finds people as points, and a step that keeps those in a zone."""

import numpy as np

import detpost
from detpost import Detections
from detpost.stages import REQUIRED, Arrays, Head, ListOf, Number, Step, option


class Points(Head):
    """A square around each point, without those that overlap a better one."""

    name = "points"
    inputs = {"points": "(N, 3) x, y and score"}
    required = ("points",)

    side: float = option(20.0, Number(0, above=True), "Of each square, in pixels.")
    iou_threshold: float = option(0.3, Number(0, 1), "Suppress above this overlap.")

    def detect(self, arrays: Arrays, device: str | None = None) -> Detections:
        points = self.need(arrays, "points")
        if points.ndim != 2 or points.shape[1] != 3:
            raise self.wrong_shape("points", points, "(N, 3)")
        boxes = np.hstack([points[:, :2] - self.side / 2, points[:, :2] + self.side / 2])
        return detpost.suppress(
            boxes, points[:, 2], iou_threshold=self.iou_threshold, device=device
        )


class Zone(Step):
    """Keep the boxes whose centre lies in a rectangle."""

    name = "zone"

    corners: tuple[float, ...] = option(REQUIRED, ListOf(Number(), 4), "x1, y1, x2 and y2.")

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        x, y, _, _ = detections.boxes_as("cxcywh").T
        x1, y1, x2, y2 = self.corners
        return detections[(x >= x1) & (y >= y1) & (x <= x2) & (y <= y2)]
