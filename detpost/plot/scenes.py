"""The cameras, photographs and models of a BOP data set, found from its scene_camera.json."""

from pathlib import Path

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.files import reading
from detpost.base.text import parse_json, read_text
from detpost.detections import Detections
from detpost.formats import Images, match_images
from detpost.formats.images import IMAGE_EXTENSIONS
from detpost.formats.labels.bop import SCENE, scene_files, scene_prefix
from detpost.plot.poses import Camera


class Scenes:
    def __init__(self, files: list[Path]) -> None:
        self.files = files
        self._frames: list[tuple[Path, int, Array]] = []
        ids = []
        for file in self.files:
            prefix = scene_prefix(file, alone=len(self.files) == 1)
            for frame, matrix in _matrices(file).items():
                self._frames.append((file, frame, matrix))
                ids.append(f"{prefix}{frame}")
        self._images = Images(np.array(ids, str))

    @classmethod
    def at(cls, path: str, split: str | None) -> "Scenes":
        """`path` is a scene_camera.json, or the folder of a scene, a split or a data set."""
        return cls(_camera_files(Path(path), split))

    @classmethod
    def beside(cls, objects: Detections) -> "Scenes | None":
        """Those of true poses that were read from scene_gt.json files, if each has its cameras."""
        scenes = np.unique(objects.image_extras.get(SCENE, []))  # "" for what --images added
        files = [_cameras_of(Path(file)) for file in scenes if file]
        return cls(files) if files and all(map(Path.exists, files)) else None

    def cameras(self, ids: Array) -> list[Camera]:
        return [Camera(matrix) for _, _, matrix in self._frames_of(ids)]

    def photographs(self, ids: Array) -> dict[int, Path]:
        """For those rows of `ids` that have one."""
        photographs = {}
        for row, (file, frame, _) in enumerate(self._frames_of(ids)):
            sensor = file.stem.removeprefix("scene_camera")
            stems = [file.parent / (kind + sensor) / f"{frame:06}" for kind in ("rgb", "gray")]
            paths = (stem.with_suffix(end) for stem in stems for end in sorted(IMAGE_EXTENSIONS))
            if path := next(filter(Path.exists, paths), None):
                photographs[row] = path
        return photographs

    def model_folder(self) -> Path | None:
        root = self.files[0].absolute().parent.parent.parent
        return next(filter(Path.is_dir, (root / "models_eval", root / "models")), None)

    def _frames_of(self, ids: Array) -> list[tuple[Path, int, Array]]:
        return [self._frames[row] for row in match_images(ids, self._images, "scene_camera.json")]


def _camera_files(path: Path, split: str | None) -> list[Path]:
    if not path.is_dir():
        return [path]
    for folder in [split] if split else ["", "test", "test_primesense", "val"]:
        own = path / folder
        if files := sorted([*own.glob("scene_camera.json"), *own.glob("*/scene_camera.json")]):
            return files
    # With several sensors, the true poses say which one is scored.
    if truths := scene_files(path, split):
        return list(map(_cameras_of, truths))
    raise InputError(f"{path}: there is no scene_camera.json in it, nor in its folders.")


def _cameras_of(truth: Path) -> Path:
    return truth.with_name("scene_camera" + truth.name.removeprefix("scene_gt"))


def _matrices(file: Path) -> dict[int, Array]:
    with reading(file):
        document = parse_json(read_text(file))
        try:
            return {
                int(frame): np.array(camera["cam_K"], float).reshape(3, 3)
                for frame, camera in document.items()
            }
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise InputError("it must have cam_K, of 9 numbers, for each frame.") from None
