"""The calls of the stages, with their options. Written by docs/make_stubs.py."""

# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap"
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, overload

from numpy.typing import NDArray

from detpost.base.arrays import A, ArrayLike, T
from detpost.base.files import FilePath
from detpost.detections import Detections, PaddedDetections, PaddedPoses
from detpost.ops.suppression.explain import Explanation

__all__ = ['box_head', 'correct_depth', 'dense', 'dense_pnp', 'detr', 'end_to_end', 'explain', 'fcos', 'filter', 'fuse', 'georeference', 'hough', 'iou', 'keypoint_nms', 'keypoint_voting', 'keypoints', 'mask_nms', 'masks', 'matrix_nms', 'merge_tiles', 'nms', 'pnp', 'proposals', 'relabel', 'rescale', 'retinanet', 'soft_nms', 'ssd', 'suppress', 'weighted_nms', 'yolo']

@overload
def box_head(
    scores: T | Sequence[T],
    deltas: ArrayLike,
    proposals: ArrayLike,
    image_shape: ArrayLike | None = None,
    *,
    image_index: ArrayLike | None = None,
    padded: Literal[False] = False,
    device: str | None = None,
    score_threshold: float | None = 0.05,
    iou_threshold: float | None = 0.5,
    pre_nms_top_n: int | None = None,
    max_detections: int | None = 100,
    min_size: float | None = 0.01,
    variances: Sequence[float] | ArrayLike = (0.1, 0.1, 0.2, 0.2),
    background: Literal['first', 'last', 'none'] = 'first',
    activation: Literal['none', 'sigmoid', 'softmax'] = 'softmax',
    multi_label: bool = True,
    class_agnostic: bool = False,
    inclusive: bool = False,
) -> Detections[T]:
    """The `box_head` stage: `Detections`, or `PaddedDetections` with `padded`.

    `scores` is (B, N, C) logits, `deltas` (B, N, 4C) and `proposals` (B, N, 4); or all are flat,
    with `image_index`. Boxes are xyxy in the pixels of the network's input.

    Options:
        score_threshold: Keep scores of at least this.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        pre_nms_top_n: Examine only this many of the best candidates of each image.
        max_detections: Keep at most this many in each image.
        min_size: Drop boxes with a side under this.
        variances: Factors for the deltas of x, y, width and height.
        background: Which class is the background: first in torchvision, last in detectron2.
        activation: What turns the input's values into scores. Thresholds apply after it.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        class_agnostic: Boxes of different labels suppress each other too.
        inclusive: Also suppress at an overlap equal to the threshold.
    """

@overload
def box_head(scores: ArrayLike, deltas: ArrayLike, proposals: ArrayLike, image_shape: ArrayLike | None = None, *, image_index: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, score_threshold: float | None = 0.05, iou_threshold: float | None = 0.5, pre_nms_top_n: int | None = None, max_detections: int | None = 100, min_size: float | None = 0.01, variances: Sequence[float] | ArrayLike = (0.1, 0.1, 0.2, 0.2), background: Literal['first', 'last', 'none'] = 'first', activation: Literal['none', 'sigmoid', 'softmax'] = 'softmax', multi_label: bool = True, class_agnostic: bool = False, inclusive: bool = False) -> Detections[NDArray[Any]]: ...

@overload
def box_head(scores: ArrayLike, deltas: ArrayLike, proposals: ArrayLike, image_shape: ArrayLike | None = None, *, image_index: ArrayLike | None = None, padded: Literal[True], device: str | None = None, score_threshold: float | None = 0.05, iou_threshold: float | None = 0.5, pre_nms_top_n: int | None = None, max_detections: int | None = 100, min_size: float | None = 0.01, variances: Sequence[float] | ArrayLike = (0.1, 0.1, 0.2, 0.2), background: Literal['first', 'last', 'none'] = 'first', activation: Literal['none', 'sigmoid', 'softmax'] = 'softmax', multi_label: bool = True, class_agnostic: bool = False, inclusive: bool = False) -> PaddedDetections: ...

@overload
def box_head(scores: ArrayLike, deltas: ArrayLike, proposals: ArrayLike, image_shape: ArrayLike | None = None, *, image_index: ArrayLike | None = None, padded: bool, device: str | None = None, score_threshold: float | None = 0.05, iou_threshold: float | None = 0.5, pre_nms_top_n: int | None = None, max_detections: int | None = 100, min_size: float | None = 0.01, variances: Sequence[float] | ArrayLike = (0.1, 0.1, 0.2, 0.2), background: Literal['first', 'last', 'none'] = 'first', activation: Literal['none', 'sigmoid', 'softmax'] = 'softmax', multi_label: bool = True, class_agnostic: bool = False, inclusive: bool = False) -> Detections | PaddedDetections: ...

def correct_depth(
    detections: Detections[A],
    depth_map: ArrayLike,
    label_map: ArrayLike,
    intrinsics: ArrayLike,
    *,
    points: ArrayLike | None = None,
    coordinate_map: ArrayLike | None = None,
    depth_scale: float = 1.0,
    min_points: int = 10,
    optional: bool = False,
) -> Detections[A]:
    """The `correct_depth` stage. It needs the models' `points` (C, N, 3), or a `coordinate_map`.

    Options:
        depth_scale: Metres for each unit of depth_map: 0.001 for millimetres.
        min_points: With fewer measured points, a pose stays as it is.
        optional: Without a depth_map, do nothing instead of failing.
    """

@overload
def dense(
    arrays: Mapping[str, T],
    *,
    padded: Literal[False] = False,
    device: str | None = None,
    quantisation: Mapping[str, Sequence[float | Sequence[float] | ArrayLike] | ArrayLike] | None = None,
    compare: Literal['volume', 'footprint', 'distance'] = 'volume',
    radius: float | None = None,
    layout: Literal['nchw', 'nhwc', 'nahwc', 'rows', 'columns'],
    boxes: str | Sequence[str] | ArrayLike,
    sizes: str | Sequence[str] | ArrayLike | None = None,
    scores: str | Sequence[str] | ArrayLike,
    objectness: str | Sequence[str] | ArrayLike | None = None,
    labels: str | Sequence[str] | ArrayLike | None = None,
    angles: str | Sequence[str] | ArrayLike | None = None,
    elevations: str | Sequence[str] | ArrayLike | None = None,
    keypoints: str | Sequence[str] | ArrayLike | None = None,
    mask_coefficients: str | Sequence[str] | ArrayLike | None = None,
    carry: Mapping[str, str | Sequence[str] | ArrayLike] | None = None,
    y_first: bool = False,
    strides: Sequence[float] | ArrayLike | None = None,
    grid_offset: float = 0.5,
    origin: Sequence[float] | ArrayLike | None = None,
    input_hw: Sequence[int] | ArrayLike | None = None,
    anchor_sizes: Sequence[Sequence[Sequence[float] | ArrayLike] | ArrayLike] | ArrayLike | None = None,
    anchors: str | None = None,
    anchor_format: Literal['xyxy', 'cxcywh'] = 'xyxy',
    anchors_per_cell: int | Sequence[int] | ArrayLike | None = None,
    box: Literal['corners', 'centre_size', 'deltas', 'distances', 'bins', 'darknet', 'yolov5'],
    box_unit: Literal['prior', 'pixel'] = 'prior',
    variances: Sequence[float] | ArrayLike | None = None,
    max_log_scale: float | None = None,
    centre_range: float | None = None,
    angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees',
    angle_range: Sequence[float] | ArrayLike | None = None,
    cosine_first: bool = False,
    space: Literal['network', 'unit', 'unknown'] = 'network',
    clip: bool = False,
    min_size: float | None = None,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'none',
    background: Literal['none', 'first', 'last'] = 'none',
    geometric_mean: bool = False,
    peaks: bool = False,
    multi_label: bool = False,
    score_threshold: float | None = 0.25,
    pre_nms_top_n: int | None = None,
    iou_threshold: float | None = 0.5,
    overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou',
    class_radii: Mapping[int, float] | None = None,
    max_detections: int | None = 300,
    class_agnostic: bool = False,
    inclusive: bool = False,
    keypoint_shape: Sequence[int] | ArrayLike | None = None,
    keypoint_origin: Literal['prior', 'box'] = 'prior',
    keypoint_scale: float = 1.0,
    keypoint_offset: float | None = None,
    keypoint_activation: Literal['none', 'sigmoid'] = 'none',
) -> Detections[T]:
    """The `dense` stage: `Detections`, or `PaddedDetections` with `padded`.

    `arrays` maps the names that the options use to arrays. `layout`, `boxes`, `scores` and `box`
    are required.

    Options:
        quantisation: For an array X of integers, [scale, zero point], each a number or one for each
            channel. Else the arrays X_scale and X_zero_point. A value is (X - zero point) × scale.
        compare: What of 3D boxes is compared: their volumes, their footprints, or their centres.
        radius: With compare: distance, boxes match if their centres are closer than this, seen from
            above. It takes the place of iou_threshold, and their overlap is 1 - distance / radius.
        layout: The axes of the arrays: nchw is (B, channels, H, W); nhwc is (B, H, W, channels);
            nahwc is (B, anchors, H, W, channels); rows is (B, N, channels); columns is (B,
            channels, N).
        boxes: The array and channels of the boxes, such as output[:4]. The name may hold {level} or
            {stride}; a list has an entry for each level. Channels count within one anchor's.
        sizes: Two channels for the width and height, if boxes has only the centre's two.
        scores: Likewise, a channel for each class.
        objectness: One channel that multiplies the scores, or centerness.
        labels: One channel of labels, for one of scores. Rows with a negative one are dropped.
        angles: One channel of angles. The boxes are then rotated.
        elevations: One channel for the centre's z. The boxes are then 3D: sizes has length, width
            and height, angles has yaw's sine and cosine, and strides is one step on the ground.
        keypoints: The channels of the keypoints, point by point.
        mask_coefficients: The channels for a later `masks` stage.
        carry: Further channels, each of which becomes the row extra so named.
        y_first: y comes before x in boxes, stored anchors and keypoints.
        strides: The steps of the levels' grids, in the arrays' order.
        grid_offset: Where a prior is centred in its cell, in strides.
        origin: For 3D boxes, the x and y at which the grid begins.
        input_hw: Height and width of the network's input. Else the array of that name, else the
            maps' size times their stride.
        anchor_sizes: For each level, the [width, height] of each of a cell's anchors, in pixels.
        anchors: The name of an array (N, 4) of stored anchors.
        anchor_format: How stored anchors are given.
        anchors_per_cell: For all levels or for each, if anchor_sizes does not tell. A cell's rows
            are adjacent.
        box: How the values give a box; docs/detectors.md has the formulas.
        box_unit: What a value of 1 stands for: the anchor's size or else the stride, or one pixel.
        variances: Factors for the deltas of x, y, width and height. x is first here.
        max_log_scale: The most that exp is taken of, for a size.
        centre_range: The cells that a centre spans: 1 for darknet (scale_x_y), 2 for yolov5.
        angle: Direction and unit of the angles in the input; clockwise is with y pointing down.
        angle_range: Angles are logits, and their sigmoid spans this range.
        cosine_first: For 3D boxes, yaw's cosine comes before its sine.
        space: Whether boxes are in the input's pixels, or in 0..1. That of 3D boxes is unknown.
        clip: Clip upright boxes to the network's input, before NMS.
        min_size: Drop boxes with a side under this.
        activation: What turns the input's values into scores. Thresholds apply after it.
        background: A channel of the scores that is no class.
        geometric_mean: Take the root of score times objectness.
        peaks: Only scores with no higher one of their class in their 3 × 3 cells count.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        score_threshold: Keep scores of at least this.
        pre_nms_top_n: Examine only this many of the best candidates of each level.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        overlap: The measure of overlap: IoU, intersection over the smaller box, distance IoU or
            ProbIoU.
        class_radii: Labels with a radius of their own.
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels suppress each other too.
        inclusive: Also suppress at an overlap equal to the threshold.
        keypoint_shape: The number of keypoints, then 3 for x, y and a score, or 2.
        keypoint_origin: Keypoints count from the prior's centre in box_unit, or from the box's top
            left corner in its width and height.
        keypoint_scale: A factor for the keypoints' values.
        keypoint_offset: grid_offset for keypoints, if it differs.
        keypoint_activation: What turns a keypoint's third value into its score.
    """

@overload
def dense(arrays: Mapping[str, NDArray[Any]], *, padded: Literal[False] = False, device: str | None = None, quantisation: Mapping[str, Sequence[float | Sequence[float] | ArrayLike] | ArrayLike] | None = None, compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, layout: Literal['nchw', 'nhwc', 'nahwc', 'rows', 'columns'], boxes: str | Sequence[str] | ArrayLike, sizes: str | Sequence[str] | ArrayLike | None = None, scores: str | Sequence[str] | ArrayLike, objectness: str | Sequence[str] | ArrayLike | None = None, labels: str | Sequence[str] | ArrayLike | None = None, angles: str | Sequence[str] | ArrayLike | None = None, elevations: str | Sequence[str] | ArrayLike | None = None, keypoints: str | Sequence[str] | ArrayLike | None = None, mask_coefficients: str | Sequence[str] | ArrayLike | None = None, carry: Mapping[str, str | Sequence[str] | ArrayLike] | None = None, y_first: bool = False, strides: Sequence[float] | ArrayLike | None = None, grid_offset: float = 0.5, origin: Sequence[float] | ArrayLike | None = None, input_hw: Sequence[int] | ArrayLike | None = None, anchor_sizes: Sequence[Sequence[Sequence[float] | ArrayLike] | ArrayLike] | ArrayLike | None = None, anchors: str | None = None, anchor_format: Literal['xyxy', 'cxcywh'] = 'xyxy', anchors_per_cell: int | Sequence[int] | ArrayLike | None = None, box: Literal['corners', 'centre_size', 'deltas', 'distances', 'bins', 'darknet', 'yolov5'], box_unit: Literal['prior', 'pixel'] = 'prior', variances: Sequence[float] | ArrayLike | None = None, max_log_scale: float | None = None, centre_range: float | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', angle_range: Sequence[float] | ArrayLike | None = None, cosine_first: bool = False, space: Literal['network', 'unit', 'unknown'] = 'network', clip: bool = False, min_size: float | None = None, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', background: Literal['none', 'first', 'last'] = 'none', geometric_mean: bool = False, peaks: bool = False, multi_label: bool = False, score_threshold: float | None = 0.25, pre_nms_top_n: int | None = None, iou_threshold: float | None = 0.5, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', class_radii: Mapping[int, float] | None = None, max_detections: int | None = 300, class_agnostic: bool = False, inclusive: bool = False, keypoint_shape: Sequence[int] | ArrayLike | None = None, keypoint_origin: Literal['prior', 'box'] = 'prior', keypoint_scale: float = 1.0, keypoint_offset: float | None = None, keypoint_activation: Literal['none', 'sigmoid'] = 'none') -> Detections[NDArray[Any]]: ...

@overload
def dense(arrays: Mapping[str, Any], *, padded: Literal[False] = False, device: str | None = None, quantisation: Mapping[str, Sequence[float | Sequence[float] | ArrayLike] | ArrayLike] | None = None, compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, layout: Literal['nchw', 'nhwc', 'nahwc', 'rows', 'columns'], boxes: str | Sequence[str] | ArrayLike, sizes: str | Sequence[str] | ArrayLike | None = None, scores: str | Sequence[str] | ArrayLike, objectness: str | Sequence[str] | ArrayLike | None = None, labels: str | Sequence[str] | ArrayLike | None = None, angles: str | Sequence[str] | ArrayLike | None = None, elevations: str | Sequence[str] | ArrayLike | None = None, keypoints: str | Sequence[str] | ArrayLike | None = None, mask_coefficients: str | Sequence[str] | ArrayLike | None = None, carry: Mapping[str, str | Sequence[str] | ArrayLike] | None = None, y_first: bool = False, strides: Sequence[float] | ArrayLike | None = None, grid_offset: float = 0.5, origin: Sequence[float] | ArrayLike | None = None, input_hw: Sequence[int] | ArrayLike | None = None, anchor_sizes: Sequence[Sequence[Sequence[float] | ArrayLike] | ArrayLike] | ArrayLike | None = None, anchors: str | None = None, anchor_format: Literal['xyxy', 'cxcywh'] = 'xyxy', anchors_per_cell: int | Sequence[int] | ArrayLike | None = None, box: Literal['corners', 'centre_size', 'deltas', 'distances', 'bins', 'darknet', 'yolov5'], box_unit: Literal['prior', 'pixel'] = 'prior', variances: Sequence[float] | ArrayLike | None = None, max_log_scale: float | None = None, centre_range: float | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', angle_range: Sequence[float] | ArrayLike | None = None, cosine_first: bool = False, space: Literal['network', 'unit', 'unknown'] = 'network', clip: bool = False, min_size: float | None = None, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', background: Literal['none', 'first', 'last'] = 'none', geometric_mean: bool = False, peaks: bool = False, multi_label: bool = False, score_threshold: float | None = 0.25, pre_nms_top_n: int | None = None, iou_threshold: float | None = 0.5, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', class_radii: Mapping[int, float] | None = None, max_detections: int | None = 300, class_agnostic: bool = False, inclusive: bool = False, keypoint_shape: Sequence[int] | ArrayLike | None = None, keypoint_origin: Literal['prior', 'box'] = 'prior', keypoint_scale: float = 1.0, keypoint_offset: float | None = None, keypoint_activation: Literal['none', 'sigmoid'] = 'none') -> Detections: ...

@overload
def dense(arrays: Mapping[str, Any], *, padded: Literal[True], device: str | None = None, quantisation: Mapping[str, Sequence[float | Sequence[float] | ArrayLike] | ArrayLike] | None = None, compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, layout: Literal['nchw', 'nhwc', 'nahwc', 'rows', 'columns'], boxes: str | Sequence[str] | ArrayLike, sizes: str | Sequence[str] | ArrayLike | None = None, scores: str | Sequence[str] | ArrayLike, objectness: str | Sequence[str] | ArrayLike | None = None, labels: str | Sequence[str] | ArrayLike | None = None, angles: str | Sequence[str] | ArrayLike | None = None, elevations: str | Sequence[str] | ArrayLike | None = None, keypoints: str | Sequence[str] | ArrayLike | None = None, mask_coefficients: str | Sequence[str] | ArrayLike | None = None, carry: Mapping[str, str | Sequence[str] | ArrayLike] | None = None, y_first: bool = False, strides: Sequence[float] | ArrayLike | None = None, grid_offset: float = 0.5, origin: Sequence[float] | ArrayLike | None = None, input_hw: Sequence[int] | ArrayLike | None = None, anchor_sizes: Sequence[Sequence[Sequence[float] | ArrayLike] | ArrayLike] | ArrayLike | None = None, anchors: str | None = None, anchor_format: Literal['xyxy', 'cxcywh'] = 'xyxy', anchors_per_cell: int | Sequence[int] | ArrayLike | None = None, box: Literal['corners', 'centre_size', 'deltas', 'distances', 'bins', 'darknet', 'yolov5'], box_unit: Literal['prior', 'pixel'] = 'prior', variances: Sequence[float] | ArrayLike | None = None, max_log_scale: float | None = None, centre_range: float | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', angle_range: Sequence[float] | ArrayLike | None = None, cosine_first: bool = False, space: Literal['network', 'unit', 'unknown'] = 'network', clip: bool = False, min_size: float | None = None, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', background: Literal['none', 'first', 'last'] = 'none', geometric_mean: bool = False, peaks: bool = False, multi_label: bool = False, score_threshold: float | None = 0.25, pre_nms_top_n: int | None = None, iou_threshold: float | None = 0.5, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', class_radii: Mapping[int, float] | None = None, max_detections: int | None = 300, class_agnostic: bool = False, inclusive: bool = False, keypoint_shape: Sequence[int] | ArrayLike | None = None, keypoint_origin: Literal['prior', 'box'] = 'prior', keypoint_scale: float = 1.0, keypoint_offset: float | None = None, keypoint_activation: Literal['none', 'sigmoid'] = 'none') -> PaddedDetections: ...

@overload
def dense(arrays: Mapping[str, Any], *, padded: bool, device: str | None = None, quantisation: Mapping[str, Sequence[float | Sequence[float] | ArrayLike] | ArrayLike] | None = None, compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, layout: Literal['nchw', 'nhwc', 'nahwc', 'rows', 'columns'], boxes: str | Sequence[str] | ArrayLike, sizes: str | Sequence[str] | ArrayLike | None = None, scores: str | Sequence[str] | ArrayLike, objectness: str | Sequence[str] | ArrayLike | None = None, labels: str | Sequence[str] | ArrayLike | None = None, angles: str | Sequence[str] | ArrayLike | None = None, elevations: str | Sequence[str] | ArrayLike | None = None, keypoints: str | Sequence[str] | ArrayLike | None = None, mask_coefficients: str | Sequence[str] | ArrayLike | None = None, carry: Mapping[str, str | Sequence[str] | ArrayLike] | None = None, y_first: bool = False, strides: Sequence[float] | ArrayLike | None = None, grid_offset: float = 0.5, origin: Sequence[float] | ArrayLike | None = None, input_hw: Sequence[int] | ArrayLike | None = None, anchor_sizes: Sequence[Sequence[Sequence[float] | ArrayLike] | ArrayLike] | ArrayLike | None = None, anchors: str | None = None, anchor_format: Literal['xyxy', 'cxcywh'] = 'xyxy', anchors_per_cell: int | Sequence[int] | ArrayLike | None = None, box: Literal['corners', 'centre_size', 'deltas', 'distances', 'bins', 'darknet', 'yolov5'], box_unit: Literal['prior', 'pixel'] = 'prior', variances: Sequence[float] | ArrayLike | None = None, max_log_scale: float | None = None, centre_range: float | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', angle_range: Sequence[float] | ArrayLike | None = None, cosine_first: bool = False, space: Literal['network', 'unit', 'unknown'] = 'network', clip: bool = False, min_size: float | None = None, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', background: Literal['none', 'first', 'last'] = 'none', geometric_mean: bool = False, peaks: bool = False, multi_label: bool = False, score_threshold: float | None = 0.25, pre_nms_top_n: int | None = None, iou_threshold: float | None = 0.5, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', class_radii: Mapping[int, float] | None = None, max_detections: int | None = 300, class_agnostic: bool = False, inclusive: bool = False, keypoint_shape: Sequence[int] | ArrayLike | None = None, keypoint_origin: Literal['prior', 'box'] = 'prior', keypoint_scale: float = 1.0, keypoint_offset: float | None = None, keypoint_activation: Literal['none', 'sigmoid'] = 'none') -> Detections | PaddedDetections: ...

@overload
def dense_pnp(
    label_map: T | Sequence[T],
    coordinate_map: ArrayLike,
    intrinsics: ArrayLike,
    *,
    distortion: ArrayLike | None = None,
    device: str | None = None,
    max_error: float = 8.0,
    min_inliers: int = 4,
    iterations: int = 128,
    min_keypoint_score: float = 0.1,
    min_pixels: int = 50,
    max_points: int | None = 4096,
    seed: int = 0,
) -> Detections[T]:
    """A box and a pose for each class, from the model's point at each pixel: the `pnp` stage.

    `label_map` is (B, H, W) with 0 as background, and `coordinate_map` (B, H, W, 3) in metres, or
    with its channels first. The camera is as for `pnp`. Rows are ordered by image, then by their
    descending share of inliers. On a GPU the host waits for them.

    Options:
        max_error: An inlier's error is under this many pixels.
        min_inliers: A pose needs at least this many inliers.
        iterations: Triples of points that are tried. If there are no more, each is tried once.
        min_keypoint_score: Keypoints with a lower score are not used.
        min_pixels: An object takes part if it has more pixels than this.
        max_points: Use at most this many of an object's pixels, from all over it.
        seed: Chooses the samples. The same seed gives the same result.
    """

@overload
def dense_pnp(label_map: ArrayLike, coordinate_map: ArrayLike, intrinsics: ArrayLike, *, distortion: ArrayLike | None = None, device: str | None = None, max_error: float = 8.0, min_inliers: int = 4, iterations: int = 128, min_keypoint_score: float = 0.1, min_pixels: int = 50, max_points: int | None = 4096, seed: int = 0) -> Detections[NDArray[Any]]: ...

@overload
def detr(
    logits: T | Sequence[T],
    pred_boxes: ArrayLike,
    *,
    padded: Literal[False] = False,
    device: str | None = None,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'softmax',
    score_threshold: float | None = None,
    max_detections: int | None = 100,
    multi_label: bool | None = None,
    no_object: bool | None = None,
    iou_threshold: float | None = None,
    class_agnostic: bool = False,
) -> Detections[T]:
    """The `detr` stage: `Detections`, or `PaddedDetections` with `padded`.

    `logits` is (B, Q, C) and `pred_boxes` (B, Q, 4) as cx, cy, w, h. Boxes are xyxy in 0..1.

    Options:
        activation: What turns the input's values into scores. Thresholds apply after it.
        score_threshold: Keep scores of at least this.
        max_detections: Keep at most this many in each image.
        multi_label: A query proposes every class, not only its best. On for a sigmoid.
        no_object: The last class means that there is no object. On for a softmax.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        class_agnostic: Boxes of different labels suppress each other too.
    """

@overload
def detr(logits: ArrayLike, pred_boxes: ArrayLike, *, padded: Literal[False] = False, device: str | None = None, activation: Literal['none', 'sigmoid', 'softmax'] = 'softmax', score_threshold: float | None = None, max_detections: int | None = 100, multi_label: bool | None = None, no_object: bool | None = None, iou_threshold: float | None = None, class_agnostic: bool = False) -> Detections[NDArray[Any]]: ...

@overload
def detr(logits: ArrayLike, pred_boxes: ArrayLike, *, padded: Literal[True], device: str | None = None, activation: Literal['none', 'sigmoid', 'softmax'] = 'softmax', score_threshold: float | None = None, max_detections: int | None = 100, multi_label: bool | None = None, no_object: bool | None = None, iou_threshold: float | None = None, class_agnostic: bool = False) -> PaddedDetections: ...

@overload
def detr(logits: ArrayLike, pred_boxes: ArrayLike, *, padded: bool, device: str | None = None, activation: Literal['none', 'sigmoid', 'softmax'] = 'softmax', score_threshold: float | None = None, max_detections: int | None = 100, multi_label: bool | None = None, no_object: bool | None = None, iou_threshold: float | None = None, class_agnostic: bool = False) -> Detections | PaddedDetections: ...

@overload
def end_to_end(
    boxes: T | Sequence[T],
    scores: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    num_dets: ArrayLike | None = None,
    *,
    columns: Sequence[Literal['x1', 'y1', 'x2', 'y2', 'cx', 'cy', 'w', 'h', 'score', 'label', 'image', 'skip']] | ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    space: Literal['network', 'unit'] = 'network',
) -> Detections[T]:
    """The `end_to_end` stage: finished rows without their padding, ranked within each image.

    Options:
        columns: What each column of boxes is; image counts from 0. By default x1, y1, x2, y2, and
            then score and label unless they have arrays of their own.
        score_threshold: Keep scores of at least this.
        max_detections: Keep at most this many in each image.
        space: Whether boxes are in the input's pixels, or in 0..1.
    """

@overload
def end_to_end(boxes: ArrayLike, scores: ArrayLike | None = None, labels: ArrayLike | None = None, num_dets: ArrayLike | None = None, *, columns: Sequence[Literal['x1', 'y1', 'x2', 'y2', 'cx', 'cy', 'w', 'h', 'score', 'label', 'image', 'skip']] | ArrayLike | None = None, score_threshold: float | None = None, max_detections: int | None = None, space: Literal['network', 'unit'] = 'network') -> Detections[NDArray[Any]]: ...

def explain(
    boxes: Detections | ArrayLike,
    scores: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    image_index: ArrayLike | None = None,
    device: str | None = None,
    box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None,
    angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees',
    pixel_offset: bool = False,
    overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou',
    compare: Literal['volume', 'footprint', 'distance'] = 'volume',
    radius: float | None = None,
    iou_threshold: float | None = 0.5,
    class_iou_thresholds: Mapping[int, float] | None = None,
    class_radii: Mapping[int, float] | None = None,
    score_threshold: float | None = None,
    pre_nms_top_n: int | None = None,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    multi_label: bool = True,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'none',
    inclusive: bool = False,
    eta: float = 1.0,
) -> Explanation:
    """What `suppress`, with the same arguments, does to each row. It also takes a result.

    The answer is in NumPy arrays, whatever the input.

    Options:
        box_format: How to read the columns. Four are xyxy and eight are quad unless this says
            otherwise.
        angle: Direction and unit of the angles in the input; clockwise is with y pointing down.
        pixel_offset: Count both edge pixels: add 1 to every width and height.
        overlap: The measure of overlap: IoU, intersection over the smaller box, distance IoU or
            ProbIoU.
        compare: What of 3D boxes is compared: their volumes, their footprints, or their centres.
        radius: With compare: distance, boxes match if their centres are closer than this, seen from
            above. It takes the place of iou_threshold, and their overlap is 1 - distance / radius.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        class_iou_thresholds: Labels with an IoU threshold of their own.
        class_radii: Labels with a radius of their own.
        score_threshold: Keep scores of at least this.
        pre_nms_top_n: Examine only this many of the best candidates of each image.
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels suppress each other too.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        activation: What turns the input's values into scores. Thresholds apply after it.
        inclusive: Also suppress at an overlap equal to the threshold.
        eta: Each kept box multiplies the IoU threshold by this, while it is above 0.5.
    """

@overload
def fcos(
    scores: T | Sequence[T],
    deltas: ArrayLike,
    centerness: ArrayLike,
    anchors: ArrayLike | None = None,
    image_shape: ArrayLike | None = None,
    *,
    input_hw: ArrayLike | None = None,
    level_sizes: ArrayLike | None = None,
    padded: Literal[False] = False,
    device: str | None = None,
    anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None,
    anchor_ratios: Sequence[float] | ArrayLike = (1.0,),
    strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None,
    anchor_offset: float = 0.0,
    round_anchors: bool = True,
    score_threshold: float | None = 0.2,
    pre_nms_top_n: int | None = 1000,
    iou_threshold: float | None = 0.6,
    max_detections: int | None = 100,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'sigmoid',
    multi_label: bool = True,
    class_agnostic: bool = False,
    inclusive: bool = False,
) -> Detections[T]:
    """The `fcos` stage: `Detections`, or `PaddedDetections` with `padded`.

    The first four arguments are lists of the levels' arrays, or single tables that `level_sizes`
    splits. Boxes are xyxy in the pixels of the network's input.

    Options:
        anchor_sizes: Generate anchors of these sizes instead of reading them: an entry for each
            level, which is a size or a list of sizes. With one level, a plain list is its sizes.
        anchor_ratios: Height over width of generated anchors.
        strides: Pixels from cell to cell, for each level: a number, or [y, x]. Without it, the
            input's array strides; else input_hw // the feature map's size, for each axis.
        anchor_offset: Where generated anchors are centred in their cell, in strides.
        round_anchors: Round generated half sides to whole pixels, as torchvision does.
        score_threshold: Keep scores of at least this.
        pre_nms_top_n: Examine only this many of the best candidates of each image and level.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        max_detections: Keep at most this many in each image.
        activation: What turns the input's values into scores. Thresholds apply after it.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        class_agnostic: Boxes of different labels suppress each other too.
        inclusive: Also suppress at an overlap equal to the threshold.
    """

@overload
def fcos(scores: ArrayLike, deltas: ArrayLike, centerness: ArrayLike, anchors: ArrayLike | None = None, image_shape: ArrayLike | None = None, *, input_hw: ArrayLike | None = None, level_sizes: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_ratios: Sequence[float] | ArrayLike = (1.0,), strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_offset: float = 0.0, round_anchors: bool = True, score_threshold: float | None = 0.2, pre_nms_top_n: int | None = 1000, iou_threshold: float | None = 0.6, max_detections: int | None = 100, activation: Literal['none', 'sigmoid', 'softmax'] = 'sigmoid', multi_label: bool = True, class_agnostic: bool = False, inclusive: bool = False) -> Detections[NDArray[Any]]: ...

@overload
def fcos(scores: ArrayLike, deltas: ArrayLike, centerness: ArrayLike, anchors: ArrayLike | None = None, image_shape: ArrayLike | None = None, *, input_hw: ArrayLike | None = None, level_sizes: ArrayLike | None = None, padded: Literal[True], device: str | None = None, anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_ratios: Sequence[float] | ArrayLike = (1.0,), strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_offset: float = 0.0, round_anchors: bool = True, score_threshold: float | None = 0.2, pre_nms_top_n: int | None = 1000, iou_threshold: float | None = 0.6, max_detections: int | None = 100, activation: Literal['none', 'sigmoid', 'softmax'] = 'sigmoid', multi_label: bool = True, class_agnostic: bool = False, inclusive: bool = False) -> PaddedDetections: ...

@overload
def fcos(scores: ArrayLike, deltas: ArrayLike, centerness: ArrayLike, anchors: ArrayLike | None = None, image_shape: ArrayLike | None = None, *, input_hw: ArrayLike | None = None, level_sizes: ArrayLike | None = None, padded: bool, device: str | None = None, anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_ratios: Sequence[float] | ArrayLike = (1.0,), strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_offset: float = 0.0, round_anchors: bool = True, score_threshold: float | None = 0.2, pre_nms_top_n: int | None = 1000, iou_threshold: float | None = 0.6, max_detections: int | None = 100, activation: Literal['none', 'sigmoid', 'softmax'] = 'sigmoid', multi_label: bool = True, class_agnostic: bool = False, inclusive: bool = False) -> Detections | PaddedDetections: ...

def filter(
    found: Detections[A],
    *,
    score_threshold: float | None = None,
    class_thresholds: Mapping[Any, float] | None = None,
    labels: Sequence[int | str] | ArrayLike | None = None,
    exclude_labels: Sequence[int | str] | ArrayLike | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    min_area: float | None = None,
    max_area: float | None = None,
    min_volume: float | None = None,
    max_volume: float | None = None,
    max_distance: float | None = None,
    centre_range: Sequence[float] | ArrayLike | None = None,
    max_detections: int | None = None,
) -> Detections[A]:
    """The `filter` stage. Rows keep their order, and every image stays listed.

    Options:
        score_threshold: Keep scores of at least this.
        class_thresholds: Labels with a score threshold of their own.
        labels: Keep only these labels.
        exclude_labels: Drop these labels.
        min_size: Drop boxes with a side under this.
        max_size: Drop boxes with a side over this.
        min_area: Drop boxes with an area under this.
        max_area: Drop boxes with an area over this.
        min_volume: Drop 3D boxes with a volume under this.
        max_volume: Drop 3D boxes with a volume over this.
        max_distance: Drop 3D boxes whose centre is further from the origin, seen from above.
        centre_range: Keep 3D boxes whose centre is within these: the lowest x, y and z, then the
            highest.
        max_detections: Keep at most this many in each image.
    """

def fuse(
    inputs: Sequence[Detections | ArrayLike],
    scores: Sequence[ArrayLike] | None = None,
    *,
    labels: Sequence[ArrayLike] | None = None,
    device: str | None = None,
    box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None,
    angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees',
    pixel_offset: bool = False,
    overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou',
    compare: Literal['volume', 'footprint', 'distance'] = 'volume',
    radius: float | None = None,
    weights: Sequence[float] | ArrayLike | None = None,
    iou_threshold: float = 0.55,
    score_threshold: float | None = None,
    scoring: Literal['avg', 'max', 'box_and_model_avg', 'absent_model_aware_avg'] = 'avg',
    allow_overflow: bool = False,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    inclusive: bool = False,
) -> Detections:
    """The `fuse` stage. `inputs` has a result for each model, or else its boxes.

    With boxes, `scores` and `labels` are lists too, and each model's arrays have any shapes that
    `suppress` takes. Equal scores go by model, then by rank. A box with a side of zero or less
    stays alone, and a score of zero or less does not move a fused box.

    Options:
        box_format: How to read the columns. Four are xyxy and eight are quad unless this says
            otherwise.
        angle: Direction and unit of the angles in the input; clockwise is with y pointing down.
        pixel_offset: Count both edge pixels: add 1 to every width and height.
        overlap: The measure of overlap: IoU, intersection over the smaller box, distance IoU or
            ProbIoU.
        compare: What of 3D boxes is compared: their volumes, their footprints, or their centres.
        radius: With compare: distance, boxes match if their centres are closer than this, seen from
            above. It takes the place of iou_threshold, and their overlap is 1 - distance / radius.
        weights: A weight for each model. Without it, all are 1.
        iou_threshold: A box joins a cluster that it overlaps by more than this.
        score_threshold: Fuse only boxes with a score of at least this, before weighting.
        scoring: A cluster's score. avg is the mean, lowered if it has fewer boxes than there are
            models.
        allow_overflow: With avg, more boxes than models raise a score, even above 1.
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels are fused too.
        inclusive: Also fuse at an overlap equal to the threshold.
    """

def georeference(
    detections: Detections[A],
    transform: ArrayLike | None = None,
    *,
    rasters: str | None = None,
    crs: str | None = None,
) -> Detections[A]:
    """The `georeference` stage. `transform` is (6,) or (B, 6), unless `rasters` gives it.

    Options:
        transform: a, b, c, d, e and f, for every image.
        rasters: A folder of GeoTIFFs or world files, named as the images are; or one for every
            image.
        crs: The coordinate system, such as EPSG:32633. Nothing is reprojected.
    """

@overload
def hough(
    label_map: T | Sequence[T],
    vertex_map: ArrayLike,
    extents: ArrayLike,
    intrinsics: ArrayLike,
    *,
    quaternions: ArrayLike | None = None,
    gt: ArrayLike | None = None,
    padded: Literal[False] = False,
    device: str | None = None,
    skip_pixels: int = 10,
    min_pixels: int | None = 500,
    inlier_threshold: float = 0.9,
    vote_threshold: float | None = None,
    refine: bool = True,
    voting: Literal['cone', 'ray'] = 'cone',
    training_targets: bool = False,
) -> Detections[T]:
    """Object centres, boxes and poses from PoseCNN's per-pixel outputs.

    `label_map` is (B, H, W) with 0 as background. `vertex_map` is (B, H, W, 3C): for each class,
    the direction (u, v) from the pixel to the centre, and the log of the centre's depth in metres.
    It may have its channels first, or 3 channels for all classes. `extents` is (C, 3) in metres,
    `intrinsics` (B, 3, 3) or (3, 3), and `quaternions` (B, C, 4) as w, x, y, z. A single image may
    leave out the batch axis. `gt` (G, 13) is read only for `training_targets`.

    Rows are ordered by image, then by descending votes, cell and class. Without `vote_threshold`
    there is at most one for each class of an image. On a GPU the host waits for their number.

    With `padded` it does not wait, and returns `PaddedPoses` with C - 1 rows for each image. A GPU
    then reports a label or camera that cannot be used as counts of -1.

    Options:
        skip_pixels: Every this many pixels of a class, one votes.
        min_pixels: A class takes part if it has more pixels than this.
        inlier_threshold: A pixel votes for a cell if the cosine between its direction and the
            cell's exceeds this.
        vote_threshold: Find every object with more votes than this. With null, the best one of each
            class.
        refine: Move each centre to the sub-pixel point that best fits its voters' rays.
        voting: Vote in cones, as PoseCNN's GPU layer, or along rays.
        training_targets: Give nine jittered rows for each detection, with their targets from `gt`.
    """

@overload
def hough(label_map: ArrayLike, vertex_map: ArrayLike, extents: ArrayLike, intrinsics: ArrayLike, *, quaternions: ArrayLike | None = None, gt: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, skip_pixels: int = 10, min_pixels: int | None = 500, inlier_threshold: float = 0.9, vote_threshold: float | None = None, refine: bool = True, voting: Literal['cone', 'ray'] = 'cone', training_targets: bool = False) -> Detections[NDArray[Any]]: ...

@overload
def hough(label_map: ArrayLike, vertex_map: ArrayLike, extents: ArrayLike, intrinsics: ArrayLike, *, quaternions: ArrayLike | None = None, gt: ArrayLike | None = None, padded: Literal[True], device: str | None = None, skip_pixels: int = 10, min_pixels: int | None = 500, inlier_threshold: float = 0.9, vote_threshold: float | None = None, refine: bool = True, voting: Literal['cone', 'ray'] = 'cone', training_targets: bool = False) -> PaddedPoses: ...

@overload
def hough(label_map: ArrayLike, vertex_map: ArrayLike, extents: ArrayLike, intrinsics: ArrayLike, *, quaternions: ArrayLike | None = None, gt: ArrayLike | None = None, padded: bool, device: str | None = None, skip_pixels: int = 10, min_pixels: int | None = 500, inlier_threshold: float = 0.9, vote_threshold: float | None = None, refine: bool = True, voting: Literal['cone', 'ray'] = 'cone', training_targets: bool = False) -> Detections | PaddedPoses: ...

@overload
def iou(
    a: T | Sequence[T],
    b: ArrayLike,
    *,
    paired: bool = False,
    device: str | None = None,
    box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None,
    angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees',
    pixel_offset: bool = False,
    overlap: Literal['iou', 'ios', 'diou', 'probiou', 'iof'] = 'iou',
    compare: Literal['volume', 'footprint', 'distance'] = 'volume',
    radius: float | None = None,
) -> T:
    """The (N, M) overlaps of boxes `a` (N, k) and `b` (M, k); with `paired`, (N,) row by row.

    Options: `box_format`, `angle`, `pixel_offset`, `overlap`, `compare` and `radius`, as in the
    `nms` stage. `overlap` may also be iof, the intersection over the box of `a`. The result is
    float64 if either input is, else float32. It is 0 for boxes that do not intersect, have a side
    of zero or less, or are not finite. Rotated, quad and 3D IoU are symmetric, within 1e-4 of the
    exact value, and exactly 1 for identical boxes.

    Options:
        box_format: How to read the columns. Four are xyxy and eight are quad unless this says
            otherwise.
        angle: Direction and unit of the angles in the input; clockwise is with y pointing down.
        pixel_offset: Count both edge pixels: add 1 to every width and height.
        overlap: Also iof, the intersection over the first box.
        compare: What of 3D boxes is compared: their volumes, their footprints, or their centres.
        radius: With compare: distance, boxes match if their centres are closer than this, seen from
            above. It takes the place of iou_threshold, and their overlap is 1 - distance / radius.
    """

@overload
def iou(a: ArrayLike, b: ArrayLike, *, paired: bool = False, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou', 'iof'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None) -> NDArray[Any]: ...

def keypoint_nms(
    detections: Detections[A],
    *,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    inclusive: bool = False,
    iou_threshold: float = 0.9,
    sigmas: Sequence[float] | ArrayLike | None = None,
    keypoint_threshold: float = 0.0,
) -> Detections[A]:
    """The `keypoint_nms` stage, on a result with keypoints.

    Options:
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels suppress each other too.
        inclusive: Also suppress at an overlap equal to the threshold.
        iou_threshold: A kept detection suppresses those that are more similar than this.
        sigmas: The tolerance of each keypoint. By default those of COCO's 17.
        keypoint_threshold: Only keypoints that score over this count.
    """

@overload
def keypoint_voting(
    label_map: T | Sequence[T],
    vertex_map: ArrayLike,
    *,
    device: str | None = None,
    inlier_threshold: float = 0.99,
    iterations: int = 128,
    min_pixels: int = 50,
    max_points: int | None = 4096,
    max_instances: int = 1,
    centre_keypoint: int = 0,
    y_first: bool = False,
    seed: int = 0,
) -> Detections[T]:
    """Boxes and keypoints from PVNet's per-pixel outputs. `pnp` turns them into poses.

    `label_map` is (B, H, W) with 0 as background. `vertex_map` is (B, H, W, 2K), or has its
    channels first: the direction x, y from each pixel to each keypoint. A single image may leave
    out the batch axis. Rows are ordered by image, then by descending score and class. On a GPU the
    host waits for them.

    Options:
        inlier_threshold: A pixel points at a place if the cosine of the angle by which it misses
            exceeds this.
        iterations: Pairs of pixels that are tried for each keypoint.
        min_pixels: An object takes part if it has more pixels than this.
        max_points: Use at most this many of an object's pixels, from all over it.
        max_instances: Look for up to this many objects of a class, at most 64.
        centre_keypoint: The keypoint by which objects of a class are told apart; -1 is the last.
        y_first: The directions are y, x.
        seed: Chooses the samples. The same seed gives the same result.
    """

@overload
def keypoint_voting(label_map: ArrayLike, vertex_map: ArrayLike, *, device: str | None = None, inlier_threshold: float = 0.99, iterations: int = 128, min_pixels: int = 50, max_points: int | None = 4096, max_instances: int = 1, centre_keypoint: int = 0, y_first: bool = False, seed: int = 0) -> Detections[NDArray[Any]]: ...

def keypoints(
    detections: Detections[A],
    heat_maps: ArrayLike,
    *,
    padding: float = 1.0,
    keep_aspect: bool = False,
    alignment: Literal['centres', 'origin', 'corners'] = 'centres',
    refine: Literal['none', 'quarter', 'gaussian'] = 'gaussian',
) -> Detections[A]:
    """The `keypoints` stage, on a result whose source indices pick from `heat_maps`.

    Options:
        padding: The crop's sides over the box's.
        keep_aspect: The box was first grown to the maps' shape.
        alignment: Where cell i of n lies in the crop: at (i + 0.5) / n; at i / n, as in HRNet; or
            at i / (n - 1), as with unbiased data processing.
        refine: Along each axis, move a peak a quarter of a cell to its higher neighbour, or to the
            top of a Gaussian through the three cells. For values of 0 or less, such as logits, that
            is a parabola.
    """

def mask_nms(
    detections: Detections[A],
    *,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    inclusive: bool = False,
    iou_threshold: float = 0.5,
) -> Detections[A]:
    """The `mask_nms` stage, on a result with masks.

    Options:
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels suppress each other too.
        inclusive: Also suppress at an overlap equal to the threshold.
        iou_threshold: A kept mask suppresses those that overlap it by more than this.
    """

def masks(
    detections: Detections[A],
    prototypes: ArrayLike | None = None,
    *,
    query_masks: ArrayLike | None = None,
    box_masks: ArrayLike | None = None,
    device: str | None = None,
    quantisation: Mapping[str, Sequence[float | Sequence[float] | ArrayLike] | ArrayLike] | None = None,
    channels_last: bool = False,
    activation: Literal['none', 'sigmoid'] = 'none',
    threshold: float | None = None,
) -> Detections[A]:
    """The `masks` stage, in the frame `detections.image_shape`.

    To have masks from prototypes or queries in the photograph's pixels, use a `Pipeline`.

    Options:
        quantisation: For an array X of integers, [scale, zero point], each a number or one for each
            channel. Else the arrays X_scale and X_zero_point. A value is (X - zero point) × scale.
        channels_last: The axis P, Q or C comes after h and w.
        activation: What is applied to a map's cells before sampling.
        threshold: By default 0.5 for box_masks or after a sigmoid, and otherwise 0, as for logits.
    """

@overload
def matrix_nms(
    boxes: Detections[A],
    scores: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    image_index: ArrayLike | None = None,
    padded: Literal[False] = False,
    device: str | None = None,
    box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None,
    angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees',
    pixel_offset: bool = False,
    overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou',
    compare: Literal['volume', 'footprint', 'distance'] = 'volume',
    radius: float | None = None,
    method: Literal['gaussian', 'linear'] = 'gaussian',
    sigma: float = 0.5,
    score_threshold: float | None = 0.001,
    pre_nms_top_n: int | None = None,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    multi_label: bool = True,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'none',
) -> Detections[A]:
    """The `matrix_nms` stage. Its input and result are those of `soft_nms`.

    Options:
        box_format: How to read the columns. Four are xyxy and eight are quad unless this says
            otherwise.
        angle: Direction and unit of the angles in the input; clockwise is with y pointing down.
        pixel_offset: Count both edge pixels: add 1 to every width and height.
        overlap: The measure of overlap: IoU, intersection over the smaller box, distance IoU or
            ProbIoU.
        compare: What of 3D boxes is compared: their volumes, their footprints, or their centres.
        radius: With compare: distance, boxes match if their centres are closer than this, seen from
            above. It takes the place of iou_threshold, and their overlap is 1 - distance / radius.
        method: How a score falls as the overlap grows.
        sigma: Gaussian decay is exp(-iou² / sigma): smaller is harsher.
        score_threshold: Keep scores of at least this, before and after decay.
        pre_nms_top_n: Examine only this many of the best candidates of each image.
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels suppress each other too.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        activation: What turns the input's values into scores. Thresholds apply after it.
    """

@overload
def matrix_nms(boxes: T | Sequence[T], scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, method: Literal['gaussian', 'linear'] = 'gaussian', sigma: float = 0.5, score_threshold: float | None = 0.001, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none') -> Detections[T]: ...

@overload
def matrix_nms(boxes: ArrayLike, scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, method: Literal['gaussian', 'linear'] = 'gaussian', sigma: float = 0.5, score_threshold: float | None = 0.001, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none') -> Detections[NDArray[Any]]: ...

@overload
def matrix_nms(boxes: ArrayLike | Detections, scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: Literal[True], device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, method: Literal['gaussian', 'linear'] = 'gaussian', sigma: float = 0.5, score_threshold: float | None = 0.001, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none') -> PaddedDetections: ...

@overload
def matrix_nms(boxes: ArrayLike | Detections, scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: bool, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, method: Literal['gaussian', 'linear'] = 'gaussian', sigma: float = 0.5, score_threshold: float | None = 0.001, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none') -> Detections | PaddedDetections: ...

def merge_tiles(
    tiles: Detections | Sequence[Detections],
    offsets: ArrayLike | None = None,
    *,
    tile_scales: ArrayLike | None = None,
    parent_ids: ArrayLike | None = None,
    parent_hw: ArrayLike | None = None,
    device: str | None = None,
    box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None,
    angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees',
    pixel_offset: bool = False,
    overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou',
    method: Literal['suppress', 'merge'] = 'suppress',
    iou_threshold: float | None = 0.5,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    inclusive: bool = False,
    ignore_rate: bool = False,
) -> Detections:
    """The `merge_tiles` stage, on a result whose images are tiles, or on a list of such results.

    The arrays have a row for each tile. One that is not given is taken from the image extras.
    Whole images are listed in the order of their first tiles, and equal scores rank by tile.

    Options:
        box_format: How to read the columns. Four are xyxy and eight are quad unless this says
            otherwise.
        angle: Direction and unit of the angles in the input; clockwise is with y pointing down.
        pixel_offset: Count both edge pixels: add 1 to every width and height.
        overlap: The measure of overlap: IoU, intersection over the smaller box, distance IoU or
            ProbIoU.
        method: Whether a kept box stays as it is, or grows to cover those that it suppressed.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        score_threshold: Keep scores of at least this.
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels suppress each other too.
        inclusive: Also suppress at an overlap equal to the threshold.
        ignore_rate: The RATE of tile names is no scale: some tools put the tile's size there.
    """

@overload
def nms(
    boxes: T | Sequence[T],
    scores: ArrayLike | None = None,
    iou_threshold: float | None = 0.5,
    *,
    labels: ArrayLike | None = None,
    device: str | None = None,
    box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None,
    angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees',
    pixel_offset: bool = False,
    overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou',
    compare: Literal['volume', 'footprint', 'distance'] = 'volume',
    radius: float | None = None,
    class_iou_thresholds: Mapping[int, float] | None = None,
    class_radii: Mapping[int, float] | None = None,
    score_threshold: float | None = None,
    pre_nms_top_n: int | None = None,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    multi_label: bool = True,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'none',
    inclusive: bool = False,
    eta: float = 1.0,
) -> T:
    """The int64 indices of the boxes that survive, by descending score and then by index.

    `boxes` is (N, k); `scores` and `labels` are (N,). Only boxes of one label suppress each other,
    at an IoU above the threshold. A NaN score or a box that is not finite is dropped; a box with
    a side of zero or less is kept. Other options are those of the `nms` stage. For batches and
    scores with an axis of classes, use `suppress`.

    Options:
        box_format: How to read the columns. Four are xyxy and eight are quad unless this says
            otherwise.
        angle: Direction and unit of the angles in the input; clockwise is with y pointing down.
        pixel_offset: Count both edge pixels: add 1 to every width and height.
        overlap: The measure of overlap: IoU, intersection over the smaller box, distance IoU or
            ProbIoU.
        compare: What of 3D boxes is compared: their volumes, their footprints, or their centres.
        radius: With compare: distance, boxes match if their centres are closer than this, seen from
            above. It takes the place of iou_threshold, and their overlap is 1 - distance / radius.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        class_iou_thresholds: Labels with an IoU threshold of their own.
        class_radii: Labels with a radius of their own.
        score_threshold: Keep scores of at least this.
        pre_nms_top_n: Examine only this many of the best candidates of each image.
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels suppress each other too.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        activation: What turns the input's values into scores. Thresholds apply after it.
        inclusive: Also suppress at an overlap equal to the threshold.
        eta: Each kept box multiplies the IoU threshold by this, while it is above 0.5.
    """

@overload
def nms(boxes: ArrayLike, scores: ArrayLike | None = None, iou_threshold: float | None = 0.5, *, labels: ArrayLike | None = None, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, class_iou_thresholds: Mapping[int, float] | None = None, class_radii: Mapping[int, float] | None = None, score_threshold: float | None = None, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False, eta: float = 1.0) -> NDArray[Any]: ...

def pnp(
    detections: Detections[A],
    model_keypoints: ArrayLike,
    intrinsics: ArrayLike,
    *,
    distortion: ArrayLike | None = None,
    device: str | None = None,
    max_error: float = 8.0,
    min_inliers: int = 4,
    iterations: int = 128,
    min_keypoint_score: float = 0.1,
    min_pixels: int = 50,
    max_points: int | None = 4096,
    seed: int = 0,
) -> Detections[A]:
    """The detections with `poses` that fit their keypoints. Those that have none are left out.

    `model_keypoints` is (C, K, 3) in metres, indexed by label, or (K, 3). `intrinsics` is (B, 3, 3)
    or (3, 3), and `distortion` (B, D) or (D,) in OpenCV's order. On a GPU the host waits.

    Options:
        max_error: An inlier's error is under this many pixels.
        min_inliers: A pose needs at least this many inliers.
        iterations: Triples of points that are tried. If there are no more, each is tried once.
        min_keypoint_score: Keypoints with a lower score are not used.
        min_pixels: An object takes part if it has more pixels than this.
        max_points: Use at most this many of an object's pixels, from all over it.
        seed: Chooses the samples. The same seed gives the same result.
    """

@overload
def proposals(
    scores: T | Sequence[T],
    deltas: ArrayLike,
    anchors: ArrayLike,
    image_shape: ArrayLike,
    *,
    variances: ArrayLike | None = None,
    input_hw: ArrayLike | None = None,
    level_sizes: ArrayLike | None = None,
    padded: Literal[False] = False,
    device: str | None = None,
    anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None,
    anchor_ratios: Sequence[float] | ArrayLike = (0.5, 1.0, 2.0),
    strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None,
    anchor_offset: float = 0.0,
    round_anchors: bool = True,
    pre_nms_top_n: int | None = 6000,
    max_detections: int | None = 1000,
    iou_threshold: float | None = 0.7,
    min_size: float | None = 1.0,
    score_threshold: float | None = None,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'none',
    pixel_offset: bool = False,
    inclusive: bool = False,
    eta: float = 1.0,
    angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees',
    anchor_angles: Sequence[float] | ArrayLike | None = None,
    post_nms_top_n: int | None = 1000,
) -> Detections[T]:
    """The `proposals` stage: `Detections`, or `PaddedDetections` with `padded`.

    `scores` is (B, A, H, W), `deltas` (B, 4A, H, W), `anchors` (H, W, A, 4) or (HWA, 4), and
    `image_shape` (B, 2). For a pyramid, pass lists of the levels' arrays. `anchors` may be None
    if `anchor_sizes` is given. Boxes are xyxy in the pixels of the network's input.

    Options:
        anchor_sizes: Generate anchors of these sizes instead of reading them: an entry for each
            level, which is a size or a list of sizes. With one level, a plain list is its sizes.
        anchor_ratios: Height over width of generated anchors. A cell has every size of its first
            ratio first.
        strides: Pixels from cell to cell, for each level: a number, or [y, x]. Without it, the
            input's array strides; else input_hw // the feature map's size, for each axis.
        anchor_offset: Where generated anchors are centred in their cell, in strides.
        round_anchors: Round generated half sides to whole pixels, as torchvision does.
        pre_nms_top_n: Examine only this many of the best candidates of each image and level.
        max_detections: Keep at most this many in each image.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        min_size: Drop boxes with a side under this.
        score_threshold: Keep scores of at least this.
        activation: What turns the input's values into scores. Thresholds apply after it.
        pixel_offset: Count both edge pixels: add 1 to every width and height.
        inclusive: Also suppress at an overlap equal to the threshold.
        eta: Each kept box multiplies the IoU threshold by this, while it is above 0.5.
        angle: Direction and unit of the angles in the input; clockwise is with y pointing down.
        anchor_angles: Generate rotated anchors, each size at these angles.
        post_nms_top_n: Another name for max_detections.
    """

@overload
def proposals(scores: ArrayLike, deltas: ArrayLike, anchors: ArrayLike, image_shape: ArrayLike, *, variances: ArrayLike | None = None, input_hw: ArrayLike | None = None, level_sizes: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_ratios: Sequence[float] | ArrayLike = (0.5, 1.0, 2.0), strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_offset: float = 0.0, round_anchors: bool = True, pre_nms_top_n: int | None = 6000, max_detections: int | None = 1000, iou_threshold: float | None = 0.7, min_size: float | None = 1.0, score_threshold: float | None = None, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', pixel_offset: bool = False, inclusive: bool = False, eta: float = 1.0, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', anchor_angles: Sequence[float] | ArrayLike | None = None, post_nms_top_n: int | None = 1000) -> Detections[NDArray[Any]]: ...

@overload
def proposals(scores: ArrayLike, deltas: ArrayLike, anchors: ArrayLike, image_shape: ArrayLike, *, variances: ArrayLike | None = None, input_hw: ArrayLike | None = None, level_sizes: ArrayLike | None = None, padded: Literal[True], device: str | None = None, anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_ratios: Sequence[float] | ArrayLike = (0.5, 1.0, 2.0), strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_offset: float = 0.0, round_anchors: bool = True, pre_nms_top_n: int | None = 6000, max_detections: int | None = 1000, iou_threshold: float | None = 0.7, min_size: float | None = 1.0, score_threshold: float | None = None, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', pixel_offset: bool = False, inclusive: bool = False, eta: float = 1.0, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', anchor_angles: Sequence[float] | ArrayLike | None = None, post_nms_top_n: int | None = 1000) -> PaddedDetections: ...

@overload
def proposals(scores: ArrayLike, deltas: ArrayLike, anchors: ArrayLike, image_shape: ArrayLike, *, variances: ArrayLike | None = None, input_hw: ArrayLike | None = None, level_sizes: ArrayLike | None = None, padded: bool, device: str | None = None, anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_ratios: Sequence[float] | ArrayLike = (0.5, 1.0, 2.0), strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_offset: float = 0.0, round_anchors: bool = True, pre_nms_top_n: int | None = 6000, max_detections: int | None = 1000, iou_threshold: float | None = 0.7, min_size: float | None = 1.0, score_threshold: float | None = None, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', pixel_offset: bool = False, inclusive: bool = False, eta: float = 1.0, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', anchor_angles: Sequence[float] | ArrayLike | None = None, post_nms_top_n: int | None = 1000) -> Detections | PaddedDetections: ...

def relabel(
    detections: Detections[A],
    *,
    mapping: Literal['coco80_to_91', 'coco91_to_80', 'category_ids', 'names'] | Sequence[int] | ArrayLike | Mapping[int, int] | None = None,
    offset: int | None = None,
    class_names: Sequence[str] | ArrayLike | None = None,
    unmapped: Literal['error', 'drop', 'keep'] = 'error',
) -> Detections[A]:
    """The `relabel` stage: the same rows, with a data set's ids as labels.

    Options:
        mapping: The new id of each class: a list indexed by label, a mapping, or the name of a
            rule.
        offset: Add this to every label, instead of a mapping.
        class_names: The model's class names, indexed by label. Else the input's.
        unmapped: What becomes of a label that has no new id.
    """

def rescale(
    detections: Detections[A],
    *,
    mode: Literal['stretch', 'letterbox_top_left', 'letterbox_center'],
    input_hw: Sequence[int] | ArrayLike | None = None,
    image_hw: Sequence[int] | ArrayLike | None = None,
    clip: bool = False,
    round_sides: bool = False,
) -> Detections[A]:
    """The `rescale` stage: boxes, keypoints and masks in the pixels of the photographs.

    `image_hw` may also be a (B, 2) array. Without it, the result's image extra is used.

    Options:
        mode: How the photograph was fitted to the network's input.
        input_hw: Height and width of the network's input. Else the array of that name, else the
            frame of the boxes.
        image_hw: Height and width of every photograph. Else the array of that name, or --images.
        clip: Clip upright boxes, and keypoints, to the photograph.
        round_sides: The letterbox resized each side to whole pixels, so each axis has a scale of
            its own.
    """

@overload
def retinanet(
    scores: T | Sequence[T],
    deltas: ArrayLike,
    anchors: ArrayLike | None = None,
    image_shape: ArrayLike | None = None,
    *,
    input_hw: ArrayLike | None = None,
    level_sizes: ArrayLike | None = None,
    padded: Literal[False] = False,
    device: str | None = None,
    anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None,
    anchor_ratios: Sequence[float] | ArrayLike = (0.5, 1.0, 2.0),
    strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None,
    anchor_offset: float = 0.0,
    round_anchors: bool = True,
    score_threshold: float | None = 0.05,
    pre_nms_top_n: int | None = 1000,
    iou_threshold: float | None = 0.5,
    max_detections: int | None = 300,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'sigmoid',
    multi_label: bool = True,
    class_agnostic: bool = False,
    inclusive: bool = False,
    variances: Sequence[float] | ArrayLike = (1.0, 1.0, 1.0, 1.0),
) -> Detections[T]:
    """The `retinanet` stage: `Detections`, or `PaddedDetections` with `padded`.

    `scores` (logits), `deltas` and `anchors` are lists of the levels' arrays, or single tables
    that `level_sizes` splits. Boxes are xyxy in the pixels of the network's input.

    Options:
        anchor_sizes: Generate anchors of these sizes instead of reading them: an entry for each
            level, which is a size or a list of sizes. With one level, a plain list is its sizes.
        anchor_ratios: Height over width of generated anchors. A cell has every size of its first
            ratio first.
        strides: Pixels from cell to cell, for each level: a number, or [y, x]. Without it, the
            input's array strides; else input_hw // the feature map's size, for each axis.
        anchor_offset: Where generated anchors are centred in their cell, in strides.
        round_anchors: Round generated half sides to whole pixels, as torchvision does.
        score_threshold: Keep scores of at least this.
        pre_nms_top_n: Examine only this many of the best candidates of each image and level.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        max_detections: Keep at most this many in each image.
        activation: What turns the input's values into scores. Thresholds apply after it.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        class_agnostic: Boxes of different labels suppress each other too.
        inclusive: Also suppress at an overlap equal to the threshold.
        variances: Factors for the deltas of x, y, width and height.
    """

@overload
def retinanet(scores: ArrayLike, deltas: ArrayLike, anchors: ArrayLike | None = None, image_shape: ArrayLike | None = None, *, input_hw: ArrayLike | None = None, level_sizes: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_ratios: Sequence[float] | ArrayLike = (0.5, 1.0, 2.0), strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_offset: float = 0.0, round_anchors: bool = True, score_threshold: float | None = 0.05, pre_nms_top_n: int | None = 1000, iou_threshold: float | None = 0.5, max_detections: int | None = 300, activation: Literal['none', 'sigmoid', 'softmax'] = 'sigmoid', multi_label: bool = True, class_agnostic: bool = False, inclusive: bool = False, variances: Sequence[float] | ArrayLike = (1.0, 1.0, 1.0, 1.0)) -> Detections[NDArray[Any]]: ...

@overload
def retinanet(scores: ArrayLike, deltas: ArrayLike, anchors: ArrayLike | None = None, image_shape: ArrayLike | None = None, *, input_hw: ArrayLike | None = None, level_sizes: ArrayLike | None = None, padded: Literal[True], device: str | None = None, anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_ratios: Sequence[float] | ArrayLike = (0.5, 1.0, 2.0), strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_offset: float = 0.0, round_anchors: bool = True, score_threshold: float | None = 0.05, pre_nms_top_n: int | None = 1000, iou_threshold: float | None = 0.5, max_detections: int | None = 300, activation: Literal['none', 'sigmoid', 'softmax'] = 'sigmoid', multi_label: bool = True, class_agnostic: bool = False, inclusive: bool = False, variances: Sequence[float] | ArrayLike = (1.0, 1.0, 1.0, 1.0)) -> PaddedDetections: ...

@overload
def retinanet(scores: ArrayLike, deltas: ArrayLike, anchors: ArrayLike | None = None, image_shape: ArrayLike | None = None, *, input_hw: ArrayLike | None = None, level_sizes: ArrayLike | None = None, padded: bool, device: str | None = None, anchor_sizes: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_ratios: Sequence[float] | ArrayLike = (0.5, 1.0, 2.0), strides: Sequence[float | Sequence[float] | ArrayLike] | ArrayLike | None = None, anchor_offset: float = 0.0, round_anchors: bool = True, score_threshold: float | None = 0.05, pre_nms_top_n: int | None = 1000, iou_threshold: float | None = 0.5, max_detections: int | None = 300, activation: Literal['none', 'sigmoid', 'softmax'] = 'sigmoid', multi_label: bool = True, class_agnostic: bool = False, inclusive: bool = False, variances: Sequence[float] | ArrayLike = (1.0, 1.0, 1.0, 1.0)) -> Detections | PaddedDetections: ...

@overload
def soft_nms(
    boxes: Detections[A],
    scores: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    image_index: ArrayLike | None = None,
    padded: Literal[False] = False,
    device: str | None = None,
    box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None,
    angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees',
    pixel_offset: bool = False,
    overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou',
    compare: Literal['volume', 'footprint', 'distance'] = 'volume',
    radius: float | None = None,
    method: Literal['gaussian', 'linear'] = 'gaussian',
    sigma: float = 0.5,
    score_threshold: float | None = 0.001,
    pre_nms_top_n: int | None = None,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    multi_label: bool = True,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'none',
    iou_threshold: float = 0.3,
    inclusive: bool = False,
) -> Detections[A]:
    """The `soft_nms` stage, on any input that `suppress` takes. Returns `Detections`.

    Its scores are the decayed ones, in descending order and then by position in the input;
    `source_index` gives each row's place there. Scores of zero or less do not decay. With
    `padded` and `max_detections` it returns `PaddedDetections`, as `suppress` does.

    Options:
        box_format: How to read the columns. Four are xyxy and eight are quad unless this says
            otherwise.
        angle: Direction and unit of the angles in the input; clockwise is with y pointing down.
        pixel_offset: Count both edge pixels: add 1 to every width and height.
        overlap: The measure of overlap: IoU, intersection over the smaller box, distance IoU or
            ProbIoU.
        compare: What of 3D boxes is compared: their volumes, their footprints, or their centres.
        radius: With compare: distance, boxes match if their centres are closer than this, seen from
            above. It takes the place of iou_threshold, and their overlap is 1 - distance / radius.
        method: How a score falls as the overlap grows.
        sigma: Gaussian decay is exp(-iou² / sigma): smaller is harsher.
        score_threshold: Keep scores of at least this, before and after decay.
        pre_nms_top_n: Examine only this many of the best candidates of each image.
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels suppress each other too.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        activation: What turns the input's values into scores. Thresholds apply after it.
        iou_threshold: Linear decay applies above this overlap. Gaussian decay ignores it.
        inclusive: Linear decay also applies at the threshold itself.
    """

@overload
def soft_nms(boxes: T | Sequence[T], scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, method: Literal['gaussian', 'linear'] = 'gaussian', sigma: float = 0.5, score_threshold: float | None = 0.001, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', iou_threshold: float = 0.3, inclusive: bool = False) -> Detections[T]: ...

@overload
def soft_nms(boxes: ArrayLike, scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, method: Literal['gaussian', 'linear'] = 'gaussian', sigma: float = 0.5, score_threshold: float | None = 0.001, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', iou_threshold: float = 0.3, inclusive: bool = False) -> Detections[NDArray[Any]]: ...

@overload
def soft_nms(boxes: ArrayLike | Detections, scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: Literal[True], device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, method: Literal['gaussian', 'linear'] = 'gaussian', sigma: float = 0.5, score_threshold: float | None = 0.001, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', iou_threshold: float = 0.3, inclusive: bool = False) -> PaddedDetections: ...

@overload
def soft_nms(boxes: ArrayLike | Detections, scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: bool, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, method: Literal['gaussian', 'linear'] = 'gaussian', sigma: float = 0.5, score_threshold: float | None = 0.001, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', iou_threshold: float = 0.3, inclusive: bool = False) -> Detections | PaddedDetections: ...

@overload
def ssd(
    scores: T | Sequence[T],
    deltas: ArrayLike,
    anchors: ArrayLike,
    *,
    padded: Literal[False] = False,
    device: str | None = None,
    score_threshold: float | None = 0.01,
    iou_threshold: float | None = 0.5,
    pre_nms_top_n: int | None = None,
    max_detections: int | None = None,
    variances: Sequence[float] | ArrayLike | None = None,
    clip: bool = True,
    class_agnostic: bool = False,
    multi_label: bool = False,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'none',
    inclusive: bool = False,
) -> Detections[T]:
    """The `ssd` stage: `Detections`, or `PaddedDetections` with `padded` and `max_detections`.

    `scores` is (B, C, A) with class 0 as background, `deltas` (B, 4A) or (B, A, 4), and `anchors`
    (A, 4) corners in 0..1. Boxes are xyxy in 0..1. `variances` may be numbers or an array.

    Options:
        score_threshold: Keep scores of at least this.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        pre_nms_top_n: Examine only this many of the best candidates of each image.
        max_detections: Keep at most this many in each image.
        variances: Factors for the deltas of x, y, width and height. Without it, the input's array
            of that name; else 0.1, 0.1, 0.2, 0.2.
        clip: Clip boxes to 0..1.
        class_agnostic: Boxes of different labels suppress each other too.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        activation: What turns the input's values into scores. Thresholds apply after it.
        inclusive: Also suppress at an overlap equal to the threshold.
    """

@overload
def ssd(scores: ArrayLike, deltas: ArrayLike, anchors: ArrayLike, *, padded: Literal[False] = False, device: str | None = None, score_threshold: float | None = 0.01, iou_threshold: float | None = 0.5, pre_nms_top_n: int | None = None, max_detections: int | None = None, variances: Sequence[float] | ArrayLike | None = None, clip: bool = True, class_agnostic: bool = False, multi_label: bool = False, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False) -> Detections[NDArray[Any]]: ...

@overload
def ssd(scores: ArrayLike, deltas: ArrayLike, anchors: ArrayLike, *, padded: Literal[True], device: str | None = None, score_threshold: float | None = 0.01, iou_threshold: float | None = 0.5, pre_nms_top_n: int | None = None, max_detections: int | None = None, variances: Sequence[float] | ArrayLike | None = None, clip: bool = True, class_agnostic: bool = False, multi_label: bool = False, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False) -> PaddedDetections: ...

@overload
def ssd(scores: ArrayLike, deltas: ArrayLike, anchors: ArrayLike, *, padded: bool, device: str | None = None, score_threshold: float | None = 0.01, iou_threshold: float | None = 0.5, pre_nms_top_n: int | None = None, max_detections: int | None = None, variances: Sequence[float] | ArrayLike | None = None, clip: bool = True, class_agnostic: bool = False, multi_label: bool = False, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False) -> Detections | PaddedDetections: ...

@overload
def suppress(
    boxes: Detections[A],
    scores: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    image_index: ArrayLike | None = None,
    padded: Literal[False] = False,
    device: str | None = None,
    box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None,
    angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees',
    pixel_offset: bool = False,
    overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou',
    compare: Literal['volume', 'footprint', 'distance'] = 'volume',
    radius: float | None = None,
    iou_threshold: float | None = 0.5,
    class_iou_thresholds: Mapping[int, float] | None = None,
    class_radii: Mapping[int, float] | None = None,
    score_threshold: float | None = None,
    pre_nms_top_n: int | None = None,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    multi_label: bool = True,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'none',
    inclusive: bool = False,
    eta: float = 1.0,
) -> Detections[A]:
    """The `nms` stage, on input of any of its shapes, or on a result. Returns `Detections`.

    With `padded` and `max_detections` it returns `PaddedDetections`, and does not wait for the
    GPU unless there is an `image_index`.

    Options:
        box_format: How to read the columns. Four are xyxy and eight are quad unless this says
            otherwise.
        angle: Direction and unit of the angles in the input; clockwise is with y pointing down.
        pixel_offset: Count both edge pixels: add 1 to every width and height.
        overlap: The measure of overlap: IoU, intersection over the smaller box, distance IoU or
            ProbIoU.
        compare: What of 3D boxes is compared: their volumes, their footprints, or their centres.
        radius: With compare: distance, boxes match if their centres are closer than this, seen from
            above. It takes the place of iou_threshold, and their overlap is 1 - distance / radius.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        class_iou_thresholds: Labels with an IoU threshold of their own.
        class_radii: Labels with a radius of their own.
        score_threshold: Keep scores of at least this.
        pre_nms_top_n: Examine only this many of the best candidates of each image.
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels suppress each other too.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        activation: What turns the input's values into scores. Thresholds apply after it.
        inclusive: Also suppress at an overlap equal to the threshold.
        eta: Each kept box multiplies the IoU threshold by this, while it is above 0.5.
    """

@overload
def suppress(boxes: T | Sequence[T], scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, iou_threshold: float | None = 0.5, class_iou_thresholds: Mapping[int, float] | None = None, class_radii: Mapping[int, float] | None = None, score_threshold: float | None = None, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False, eta: float = 1.0) -> Detections[T]: ...

@overload
def suppress(boxes: ArrayLike, scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: Literal[False] = False, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, iou_threshold: float | None = 0.5, class_iou_thresholds: Mapping[int, float] | None = None, class_radii: Mapping[int, float] | None = None, score_threshold: float | None = None, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False, eta: float = 1.0) -> Detections[NDArray[Any]]: ...

@overload
def suppress(boxes: ArrayLike | Detections, scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: Literal[True], device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, iou_threshold: float | None = 0.5, class_iou_thresholds: Mapping[int, float] | None = None, class_radii: Mapping[int, float] | None = None, score_threshold: float | None = None, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False, eta: float = 1.0) -> PaddedDetections: ...

@overload
def suppress(boxes: ArrayLike | Detections, scores: ArrayLike | None = None, *, labels: ArrayLike | None = None, image_index: ArrayLike | None = None, padded: bool, device: str | None = None, box_format: Literal['xyxy', 'xywh', 'cxcywh', 'rotated', 'quad', 'box3d'] | None = None, angle: Literal['cw_degrees', 'ccw_degrees', 'cw_radians', 'ccw_radians'] = 'cw_degrees', pixel_offset: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', compare: Literal['volume', 'footprint', 'distance'] = 'volume', radius: float | None = None, iou_threshold: float | None = 0.5, class_iou_thresholds: Mapping[int, float] | None = None, class_radii: Mapping[int, float] | None = None, score_threshold: float | None = None, pre_nms_top_n: int | None = None, max_detections: int | None = None, class_agnostic: bool = False, multi_label: bool = True, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False, eta: float = 1.0) -> Detections | PaddedDetections: ...

def weighted_nms(
    detections: Detections[A],
    *,
    device: str | None = None,
    iou_threshold: float = 0.3,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    inclusive: bool = False,
) -> Detections[A]:
    """The `weighted_nms` stage, on a result.

    Options:
        iou_threshold: A kept box takes those that overlap it by more than this.
        max_detections: Keep at most this many in each image.
        class_agnostic: Boxes of different labels suppress each other too.
        inclusive: Also suppress at an overlap equal to the threshold.
    """

@overload
def yolo(
    pred: T | Sequence[T],
    *,
    padded: Literal[False] = False,
    device: str | None = None,
    variant: Literal['v5', 'v8', 'yolox', 'obb'],
    score_threshold: float | None = 0.25,
    iou_threshold: float | None = 0.45,
    pre_nms_top_n: int | None = None,
    max_detections: int | None = 300,
    multi_label: bool = False,
    class_agnostic: bool = False,
    activation: Literal['none', 'sigmoid', 'softmax'] = 'none',
    inclusive: bool = False,
    overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou',
    class_count: int | None = None,
    channels_first: bool | None = None,
    strides: Sequence[float] | ArrayLike = (8.0, 16.0, 32.0),
    input_hw: Sequence[int] | ArrayLike | None = None,
) -> Detections[T]:
    """The `yolo` stage: `Detections`, or `PaddedDetections` with `padded`.

    `variant` is required: "v5", "v8", "yolox" or "obb". Boxes are xyxy, or rotated for "obb", in
    the pixels of the network's input.

    Options:
        variant: The export's layout: v5 (also v7), v8 (also later ones), yolox, or obb (oriented
            boxes).
        score_threshold: Keep scores of at least this.
        iou_threshold: A kept box suppresses those that overlap it by more than this.
        pre_nms_top_n: Examine only this many of the best candidates of each image.
        max_detections: Keep at most this many in each image.
        multi_label: A row proposes every class that passes the threshold, not only its best.
        class_agnostic: Boxes of different labels suppress each other too.
        activation: What turns the input's values into scores. Thresholds apply after it.
        inclusive: Also suppress at an overlap equal to the threshold.
        overlap: The measure of overlap: IoU, intersection over the smaller box, distance IoU or
            ProbIoU.
        class_count: The number of classes, if mask or keypoint channels follow them.
        channels_first: Whether channels come before rows, if not as usual for the variant.
        strides: The steps of yolox's grids, in their order.
        input_hw: Height and width of yolox's input. Else the array of that name, else a square.
    """

@overload
def yolo(pred: ArrayLike, *, padded: Literal[False] = False, device: str | None = None, variant: Literal['v5', 'v8', 'yolox', 'obb'], score_threshold: float | None = 0.25, iou_threshold: float | None = 0.45, pre_nms_top_n: int | None = None, max_detections: int | None = 300, multi_label: bool = False, class_agnostic: bool = False, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', class_count: int | None = None, channels_first: bool | None = None, strides: Sequence[float] | ArrayLike = (8.0, 16.0, 32.0), input_hw: Sequence[int] | ArrayLike | None = None) -> Detections[NDArray[Any]]: ...

@overload
def yolo(pred: ArrayLike, *, padded: Literal[True], device: str | None = None, variant: Literal['v5', 'v8', 'yolox', 'obb'], score_threshold: float | None = 0.25, iou_threshold: float | None = 0.45, pre_nms_top_n: int | None = None, max_detections: int | None = 300, multi_label: bool = False, class_agnostic: bool = False, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', class_count: int | None = None, channels_first: bool | None = None, strides: Sequence[float] | ArrayLike = (8.0, 16.0, 32.0), input_hw: Sequence[int] | ArrayLike | None = None) -> PaddedDetections: ...

@overload
def yolo(pred: ArrayLike, *, padded: bool, device: str | None = None, variant: Literal['v5', 'v8', 'yolox', 'obb'], score_threshold: float | None = 0.25, iou_threshold: float | None = 0.45, pre_nms_top_n: int | None = None, max_detections: int | None = 300, multi_label: bool = False, class_agnostic: bool = False, activation: Literal['none', 'sigmoid', 'softmax'] = 'none', inclusive: bool = False, overlap: Literal['iou', 'ios', 'diou', 'probiou'] = 'iou', class_count: int | None = None, channels_first: bool | None = None, strides: Sequence[float] | ArrayLike = (8.0, 16.0, 32.0), input_hw: Sequence[int] | ArrayLike | None = None) -> Detections | PaddedDetections: ...
