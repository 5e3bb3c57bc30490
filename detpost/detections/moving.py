"""What else moves when a stage takes boxes to another frame."""

import re
from typing import Any

import numpy as np

from detpost.base.arrays import Array, astype, like, namespace, one_nan, to_numpy
from detpost.base.errors import warn
from detpost.detections import masks
from detpost.detections.result import Detections

_POINTS = re.compile(r"(?i)point|landmark|joint|corner|polygon|(^|_)(kpt?|lmk|pt|ldm)s?($|_)")


def moved_fields(
    detections: Detections, scale: Array, shift: Array, frames: Array, clip: bool = False
) -> dict[str, Any]:
    """The keypoints and masks that a result has, after each point went to point × scale + shift.

    `scale` and `shift` are (B, 2) as x and y, and `frames` is (B, 2), the new height and width,
    which only masks and `clip` need. All are NumPy arrays. A keypoint of three zeros is absent,
    and stays so.
    """
    fields = {}
    if (keypoints := detections.keypoints) is not None:
        xp, wide = namespace(keypoints), astype(keypoints, "float64")

        def for_each_point(per_image: Array) -> Array:
            return like(per_image, wide)[like(detections.image_index, wide)][:, None]

        with np.errstate(all="ignore"):
            points = wide[..., :2] * for_each_point(scale) + for_each_point(shift)
        if clip:
            points = xp.minimum(xp.where(points <= 0, 0.0, points), for_each_point(frames[:, ::-1]))
        points = xp.where((wide == 0).all(-1)[..., None], 0.0, points)
        points = xp.concatenate([points, wide[..., 2:]], axis=-1)
        fields["keypoints"] = one_nan(astype(points, "float32"))
    if detections.masks is not None:
        images = to_numpy(detections.image_index)
        sizes, scale = to_numpy(detections.image_shape)[images], scale[images]
        if detections.space == "unit":  # The masks' frame spans 0..1.
            scale = scale / sizes[:, ::-1].clip(1)
        fields["masks"] = masks.moved(detections.masks, sizes, scale, shift[images], frames[images])
    return fields


def warn_of_unmoved(stage: str, detections: Detections) -> None:
    """For plain extras whose name and shape suggest points."""
    for name, array in detections.row_extras.items():
        last = array.shape[-1] if array.ndim > 1 else 1
        if (last % 2 == 0 or last % 3 == 0) and _POINTS.search(name) and "score" not in name:
            warn(
                f"{stage} moves the boxes and leaves the extra '{name}' as it is. If it holds "
                f"points, say so in the config: --set extras.{name}=keypoints."
            )
