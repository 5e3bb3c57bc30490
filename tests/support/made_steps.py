"""As made_calls, for `dense`, the stages of poses, and those that take a result."""

import dense_reference
import numpy as np
import pose_fields
from made_calls import COUNTS, F, boxes_of, noise

from detpost import Detections
from detpost.detections import masks as run_lengths

FRAME = (23, 31)


def result(rng, box_format="xyxy", space="network", shapes=False):
    """Two images. With `shapes`, it has keypoints and masks."""
    count, values = rng.choice(COUNTS[:8]), noise(rng)
    boxes = boxes_of(rng, count, box_format)
    more = {"image_shape": F([FRAME] * 2), "space": space}
    if shapes:
        more["keypoints"] = F(values.uniform(0, 30, (count, 17, 3)))
        more["masks"] = run_lengths.from_bitmaps(values.random((count, *FRAME)) < rng.random())
    rows = values.random(count, F), values.integers(3, size=count), values.integers(2, size=count)
    return Detections(boxes / 8, *rows, np.arange(count), np.arange(2), **more).ranked()


def dense(rng):
    options, arrays, _, _ = dense_reference.random_head(rng.getrandbits(32))
    return {"arrays": arrays, **options, "pre_nms_top_n": None if "labels" in options else 200}


def end_to_end(rng):
    count = rng.choice(COUNTS)
    rows = np.c_[boxes_of(rng, count, "xyxy"), noise(rng).random(count), np.arange(count) % 3]
    counts = rng.choice([None, np.array([count, count // 2])])
    return {"boxes": np.stack([rows, rows[::-1]]), "num_dets": counts}


def masks(rng):
    detections, values = result(rng, space=rng.choice(["network", "unit"])), noise(rng)
    count, cells = len(detections), rng.choice([(1, 1), (5, 7), (17, 16)])
    name, shape = rng.choice(
        [("prototypes", (2, 9)), ("query_masks", (2, count)), ("box_masks", (2, count, 3))]
    )
    detections.row_extras = {"mask_coefficients": F(values.normal(size=(count, 9)))}
    return {"detections": detections, name: F(values.normal(size=shape + cells))}


def keypoints(rng):
    detections = result(rng)
    shape = (2, len(detections), 3, *rng.choice([(1, 1), (5, 7)]))
    return {"detections": detections, "heat_maps": noise(rng).random(shape, F)}


SCENES = [pose_fields.noisy(seed)[1] for seed in range(2)]


def scene(rng, *names):
    """Every fourth pixel of two images, and their camera."""
    arrays = {name: np.stack([each[name][::4, ::4] for each in SCENES]) for name in names}
    camera = np.diag([0.25, 0.25, 1]) @ pose_fields.CAMERA
    return arrays, rng.choice([camera, np.stack([camera] * 2)])


def keypoint_voting(rng):
    arrays, _ = scene(rng, "label_map", "vertex_map")
    return arrays | {"min_pixels": 9, "iterations": 16, "max_instances": rng.choice([1, 3])}


def lens(rng):
    return rng.choice([None, noise(rng).normal(0, 0.01, rng.choice([4, 5, 8]))])


def dense_pnp(rng):
    arrays, camera = scene(rng, "label_map", "coordinate_map")
    return arrays | {"intrinsics": camera, "distortion": lens(rng), "min_pixels": 9}


def pnp(rng):
    objects = pose_fields.three_objects(noise(rng))
    detections = pose_fields.with_keypoints([o.project(pose_fields.KEYPOINTS) for o in objects])
    if rng.random() < 0.5:
        detections.row_extras = {"keypoint_covariances": np.tile(np.eye(2, dtype=F), (3, 9, 1, 1))}
    arrays = {"model_keypoints": pose_fields.KEYPOINTS, "intrinsics": pose_fields.CAMERA}
    return {"detections": detections, **arrays, "distortion": lens(rng)}


def correct_depth(rng):
    arrays, camera = scene(rng, "depth_map", "label_map", "coordinate_map")
    if rng.random() < 0.5:
        arrays |= {"coordinate_map": None, "points": noise(rng).normal(0, 0.03, (3, 200, 3))}
    detections = result(rng)
    poses = np.tile(F([1, 0, 0, 0, -0.1, 0.03, 0.7]), (len(detections), 1))
    detections = detections.replace(poses=poses, has_rotation=True)
    return {"detections": detections, **arrays, "intrinsics": camera}


def any_result(rng, **more):
    box_format = rng.choice(["xyxy", "xyxy", "rotated", "quad", "box3d"])
    return result(rng, box_format, shapes=box_format == "xyxy" and rng.random() < 0.5, **more)


def georeference(rng):
    transform = np.array([0.5, 0, 5e5, 0, -0.5, 4e6])
    return {"detections": any_result(rng, space="image"), "transform": transform}


MAKERS = {
    **{maker.__name__: maker for maker in (dense, end_to_end, masks, keypoints, georeference)},
    **{maker.__name__: maker for maker in (keypoint_voting, pnp, dense_pnp, correct_depth)},
    "weighted_nms": lambda rng: {"detections": any_result(rng)},
    "mask_nms": lambda rng: {"detections": result(rng, shapes=True)},
    "keypoint_nms": lambda rng: {"detections": result(rng, shapes=True)},
    "filter": lambda rng: {"found": any_result(rng)},
    "relabel": lambda rng: {"detections": any_result(rng), "offset": 1},
    "rescale": lambda rng: {
        "detections": any_result(rng),
        "mode": rng.choice(["stretch", "letterbox_center"]),
        "image_hw": [50, 40],
    },
}
