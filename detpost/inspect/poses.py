"""Recognising a label map, and the map of directions or of model points that goes with it."""

import numpy as np

from detpost.base.arrays import Array
from detpost.inspect.clues import Match, floats, likeliest, rows_of
from detpost.ops.stage import Arrays


def pixel_maps(arrays: Arrays, known: Arrays) -> Match | None:
    label_maps = [n for n, a in arrays.items() if a.dtype.kind in "iu" and a.ndim in (2, 3)]
    for labels in sorted(label_maps, key=lambda name: "label" not in name.lower()):
        grid = arrays[labels].shape[-2:]
        for name, array in floats(arrays).items():
            if array.ndim != arrays[labels].ndim + 1 or min(grid) < 8:
                continue
            values = array if array.shape[-3:-1] == grid else np.moveaxis(array, -3, -1)
            if values.shape[:-1] != arrays[labels].shape:
                continue
            if match := _match(name, values, arrays[labels] > 0, known):
                match.inputs["label_map"] = labels
                cameras = [n for n in arrays if arrays[n].shape[-2:] == (3, 3) and n != "extents"]
                if camera := likeliest(cameras, "intrinsics"):
                    match.inputs["intrinsics"] = camera
                return match
    return None


def _match(name: str, values: Array, foreground: Array, known: Arrays) -> Match | None:
    channels = values.shape[-1]
    places = np.flatnonzero(foreground)
    rows = rows_of(values[np.unravel_index(places[:: len(places) // 4096 | 1], foreground.shape)])
    is_posecnn = "extents" in known and name != "coordinate_map" and "model_keypoints" not in known
    if not is_posecnn and channels % 2 == 0 and ("model_keypoints" in known or _are_unit(rows)):
        match = Match("keypoint_voting", "PVNet's label map and directions", {"vertex_map": name})
        match.guess("an image holds one object of each class.", max_instances=1)
        match.after = ["pnp"] if "model_keypoints" in known else []
    elif not is_posecnn and channels == 3 and not _are_unit(rows[:, :2]):
        match = Match("pnp", "a label map and model points", {"coordinate_map": name})
        match.guess("the points are in metres, and an image holds one object of each class.")
    elif channels % 3 == 0:
        match = Match("hough", "PoseCNN's label and vertex maps", {"vertex_map": name})
        match.guess(
            "an image holds one object of each class. For more, set vote_threshold.",
            vote_threshold=None,
        )
    else:
        return None
    if "depth_map" in known and (match.stage == "pnp" or (match.after and "points" in known)):
        match.guess("depth_map is in metres. For millimetres, set depth_scale to 0.001.")
        match.after.append("correct_depth")
    return match


def _are_unit(rows: Array) -> bool:
    """Whether most pairs of columns have a length of about 1."""
    lengths = np.hypot(rows[:, ::2], rows[:, 1::2])
    return bool(lengths.size and (np.abs(lengths - 1) < 0.2).mean() > 0.8)
