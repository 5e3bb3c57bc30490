"""BOP's scene_gt.json: for each frame of a scene, the poses of its objects in millimetres."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detpost.base.errors import InputError
from detpost.detections.geometry import quaternions_of
from detpost.evaluate.truth.truth import Truth, true_objects


def read(files: Sequence[Path], documents: Sequence[Any]) -> Truth:
    """An image is SCENE/FRAME, where SCENE is the name of the file's folder without its zeros.

    Translations stay in the file's unit. A lone file in a folder that is not named by a number
    gives the frames alone.
    """
    ids: list[Any] = []
    image_index, labels, rotations, translations = [], [], [], []
    for file, document in zip(files, documents, strict=True):
        scene = file.absolute().parent.name
        prefix = f"{int(scene)}/" if scene.isdecimal() else f"{scene}/" * (len(files) > 1)
        frame = "?"
        try:
            for frame, objects in document.items():
                for item in objects:
                    labels.append(np.int64(item["obj_id"]))
                    rotations.append(np.array(item["cam_R_m2c"], float).reshape(3, 3))
                    translations.append(np.array(item["cam_t_m2c"], float).reshape(3))
                    image_index.append(len(ids))
                ids.append(f"{prefix}{int(frame)}" if prefix else int(frame))
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            raise InputError(
                f"{file}: frame '{frame}' must be a number with a list of objects, each with "
                "obj_id, cam_R_m2c (9 numbers) and cam_t_m2c (3 numbers)."
            ) from None
    turns = quaternions_of(np.reshape(rotations, (-1, 3, 3)))
    poses = np.concatenate([turns, np.reshape(translations, (-1, 3))], axis=1)
    detections = true_objects(ids, image_index, labels).replace(poses=poses, has_rotation=True)
    return Truth(detections, metric="pose")
