"""What a BOP data set has beside its true poses: targets, visibility, cameras, depth and models."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.files import reading
from detpost.base.formatting import counted, listing
from detpost.base.text import parse_json, read_bytes, read_text
from detpost.detections import Detections
from detpost.detections.geometry import rotation_matrices
from detpost.formats.images import IMAGE_EXTENSIONS, open_image
from detpost.formats.labels.bop import SCENE
from detpost.formats.labels.ply import Mesh, read_ply

LEAST_VISIBLE = 0.1
"""The share of an object that must be visible for BOP to make it a target."""

_STEPS = math.ceil(math.pi / 0.01)
"""Of a continuous symmetry: a point half a diameter from the axis moves by 1% of the diameter."""


class Conventions(NamedTuple):
    """What the toolkit knows of a data set by the name of its folder, and its files do not say."""

    ambiguous: tuple[int, ...] | None = None
    """The objects scored by ADD-S. None stands for those that have symmetries."""
    width: int | None = None
    margin: float = 0.015
    """Metres behind the measured depth to which VSD takes a surface to be visible."""


_ITODD = (2, 3, 4, 5, 7, 8, 9, 11, 12, 14, 17, 18, 19, 23, 24, 25, 27, 28)
_CONVENTIONS = {
    "lm": Conventions((3, 7, 10, 11), 640),
    "lmo": Conventions((10, 11), 640),
    "tless": Conventions(tuple(range(1, 31))),
    "tudl": Conventions((), 640),
    "tyol": Conventions((3, 4, 5, 6, 7, 8, 10, 11, 12, 13, 15, 16, 17, 18, 19, 21), 640),
    "ruapc": Conventions((8, 9, 12, 13), 640),
    "icmi": Conventions((1, 2, 6), 640),
    "icbin": Conventions((1,), 640),
    "itodd": Conventions(_ITODD, 1280, 0.005),
    "hb": Conventions((6, 10, 11, 12, 13, 14, 18, 24, 29)),
    "ycbv": Conventions((1, 13, 14, 16, 18, 19, 20, 21), 640),
    "hope": Conventions((), 1920),
}


class Model(NamedTuple):
    """In metres."""

    mesh: Mesh
    diameter: float
    symmetries: Array
    """(S, 3, 4), the identity among them."""
    ambiguous: bool
    """Whether it is scored by ADD-S."""


class Camera(NamedTuple):
    intrinsics: Array
    width: float
    depth_file: Path | None
    depth_scale: float
    """Metres for each unit of the depth image."""

    def depths(self) -> Array:
        assert self.depth_file is not None
        with reading(self.depth_file), open_image(self.depth_file) as image:
            limits.check_inflation(4 * math.prod(image.size), self.depth_file.stat().st_size)
            if len(image.getbands()) > 1:
                raise InputError("a depth image has one channel, and this is in colour.")
            return np.multiply(np.asarray(image), self.depth_scale, dtype=np.float32)


class DataSet:
    """The folders around the scene_gt.json files that `objects` were read from."""

    def __init__(self, objects: Detections) -> None:
        if SCENE not in objects.image_extras or not objects.image_count:
            raise InputError("the bop metric needs the folder of a BOP data set as --gt.")
        self.objects = objects
        self._files: list[str] = objects.image_extras[SCENE].tolist()
        """For each image; "" for one that --images added."""
        names = zip(objects.image_ids.tolist(), self._files, strict=True)
        self._frames = [int(str(name).rpartition("/")[2]) if file else -1 for name, file in names]
        self.split = Path(max(self._files)).parent.parent
        self.root = self.split.parent
        self.conventions = _CONVENTIONS.get(self.root.name.lower(), Conventions())

    @cached_property
    def targets_file(self) -> Path | None:
        path = self.root / f"{self.split.name.partition('_')[0]}_targets_bop19.json"
        return path if path.exists() else None

    def targets(self, *, all_listed: bool) -> Array:
        """The mask of the objects that count: for a target of n instances, the n most visible.

        Without a list of targets they are those that are visible enough. With `all_listed`, a
        target on an image that the truth lacks is an error.
        """
        objects = self.objects
        if self.targets_file is None:
            return ~(self._visibility() < LEAST_VISIBLE)
        images = {str(name): row for row, name in enumerate(objects.image_ids.tolist())}
        with _json(self.targets_file, "a list of scene_id, im_id, obj_id and inst_count") as listed:
            wanted = {
                (f"{int(t['scene_id'])}/{int(t['im_id'])}", int(t["obj_id"])): int(t["inst_count"])
                for t in listed
            }
        if all_listed and (lacking := list(dict.fromkeys(i for i, _ in wanted if i not in images))):
            raise InputError(
                f"{self.targets_file} has targets on {counted(len(lacking), 'image')} that the "
                f"ground truth lacks, such as {lacking[0]}. To score a part of the data set, pass "
                "--listed-images-only."
            )
        names, groups = list(images), defaultdict(list)
        keys = zip(objects.image_index.tolist(), objects.labels.tolist(), strict=True)
        for row, (image, label) in enumerate(keys):
            groups[names[image], label].append(row)
        chosen, visibility = [], cache(self._visibility)
        for (name, label), count in wanted.items():
            rows = groups[name, label]
            if count > len(rows) and name in images:
                raise InputError(
                    f"{self.targets_file} wants more objects {label} on image {name} than the "
                    "ground truth has. Is it the list of another data set?"
                )
            if 0 < count < len(rows):
                if np.isnan(visibility()[rows]).any():
                    raise InputError(
                        f"image {name} has more objects {label} than targets, and no "
                        "scene_gt_info.json says which are the most visible."
                    )
                rows.sort(key=visibility().__getitem__, reverse=True)
            chosen += rows[: max(count, 0)]
        return np.isin(np.arange(len(objects)), chosen)

    def _visibility(self) -> Array:
        """The visible share of each object, or NaN."""
        shares, offsets = np.full(len(self.objects), np.nan), self.objects.image_offsets().tolist()
        places = self.objects.source_index.tolist()
        for scene, rows in self._by_scene(range(len(self._files))).items():
            path = scene.with_name(scene.name.replace("scene_gt", "scene_gt_info"))
            if path != scene and path.exists():
                with _json(path, "visib_fract for every object of the scene") as document:
                    frames = {int(frame): objects for frame, objects in document.items()}
                    for row in rows:
                        own, listed = (
                            slice(*offsets[row : row + 2]),
                            frames.get(self._frames[row], []),
                        )
                        shares[own] = [listed[place]["visib_fract"] for place in places[own]]
        return shares

    def _by_scene(self, images: Iterable[int]) -> dict[Path, list[int]]:
        rows: dict[str, list[int]] = {}
        for image in images:
            rows.setdefault(self._files[image], []).append(image)
        return {Path(file): own for file, own in rows.items() if file}

    def cameras(self, images: Array) -> dict[int, Camera]:
        """For these rows of the images."""
        cameras = {}
        for scene, rows in self._by_scene(images.tolist()).items():
            sensor = scene.stem.removeprefix("scene_gt")
            folders = [scene.with_name(kind + sensor) for kind in ("depth", "rgb", "gray")]
            depth_files = _pictures(folders[0])
            width = self._width([*folders, scene.with_name(sensor[1:] or "rgb")], sensor)
            path = scene.with_name(f"scene_camera{sensor}.json")
            with _json(path, "cam_K, of 9 numbers, for every frame of the scene") as document:
                frames = {int(frame): camera for frame, camera in document.items()}
                for row in rows:
                    camera = frames[self._frames[row]]
                    matrix = _finite(camera["cam_K"]).reshape(3, 3)
                    scale = _positive(camera.get("depth_scale", 1)) / 1000
                    cameras[row] = Camera(matrix, width, depth_files.get(self._frames[row]), scale)
        return cameras

    def _width(self, folders: list[Path], sensor: str) -> float:
        for folder in folders:
            for path in _pictures(folder).values():
                with reading(path), open_image(path) as image:
                    return float(image.width)
        kind = sensor or "_" + self.split.name.partition("_")[2]
        for path in (self.root / f"camera{kind}.json", self.root / "camera.json"):
            if path.exists():
                with _json(path, "the width of the images") as camera:
                    return _positive(camera["width"])
        if self.conventions.width is None:
            warn(
                f"{self.root} has neither images nor a camera.json, so MSPD takes the images to be "
                "640 pixels wide."
            )
        return self.conventions.width or 640

    def model_folder(self) -> Path:
        folders = [self.root / name for name in ("models_eval", "models", "models_cad")]
        if (folder := next(filter(Path.is_dir, folders), None)) is None:
            raise InputError(
                f"the bop metric needs the data set's models, and there is no {folders[0]}. Unpack "
                "them there."
            )
        return folder

    def models(self, labels: list[int], *, faces: bool) -> dict[int, Model]:
        folder, models = self.model_folder(), {}
        if folder.name != "models_eval":
            warn(f"BOP scores with models_eval. With {folder}, the figures may differ a little.")
        wanted = f"a diameter, and any symmetries, for the objects {listing(labels)}"
        with _json(folder / "models_info.json", wanted) as document:
            entries = {int(label): entry for label, entry in document.items()}
            facts = {n: (_positive(entries[n]["diameter"]), symmetries(entries[n])) for n in labels}
        for label, (diameter, turns) in facts.items():
            path = folder / f"obj_{label:06}.ply"
            with reading(path):
                vertices, triangles = read_ply(read_bytes(path), faces=faces)
                if not len(vertices) or not np.isfinite(vertices).all():
                    raise InputError("it is empty, or has NaN or infinite points.")
                size = max(float(axis.max()) - float(axis.min()) for axis in vertices.T)
                if not 0.5 * diameter < size < 1.1 * diameter:
                    raise InputError(
                        f"it measures {size:.4g}, but models_info.json gives it a diameter of "
                        f"{diameter:.4g}. Both must be in millimetres."
                    )
                if faces and not len(triangles):
                    raise InputError("it has no faces, which VSD needs.")
            listed = self.conventions.ambiguous
            ambiguous = len(turns) > 1 if listed is None else label in listed
            mesh, turns = Mesh(vertices / 1000, triangles), turns / [1, 1, 1, 1000]
            models[label] = Model(mesh, diameter / 1000, turns, ambiguous)
        return models


def symmetries(entry: dict[str, Any]) -> Array:
    """(S, 3, 4): the identity and each discrete one, each followed by every continuous step."""
    listed = [_finite(matrix).reshape(4, 4) for matrix in entry.get("symmetries_discrete", ())]
    steps, axes = [], entry.get("symmetries_continuous", ())
    count = (1 + len(listed)) * max(_STEPS * len(axes), 1)
    limits.SYMMETRIES.check(count, "an object has {} symmetric poses")
    for symmetry in axes:
        axis, offset = (_finite(symmetry[key]).reshape(3) for key in ("axis", "offset"))
        halves = np.arange(_STEPS)[:, None] * math.pi / _STEPS
        unit = axis / _positive(math.hypot(*axis))
        turns = rotation_matrices(np.hstack([np.cos(halves), np.sin(halves) * unit]))
        steps.append(np.dstack([turns, offset - turns @ offset]))
    following = np.concatenate(steps) if steps else np.eye(4)[None, :3]
    return (following @ np.array([np.eye(4), *listed])[:, None]).reshape(-1, 3, 4)


def _positive(value: Any) -> float:
    if not 0 < float(value) < math.inf:
        raise ValueError
    return float(value)


def _finite(values: Any) -> Array:
    if not np.isfinite(array := np.array(values, float)).all():
        raise ValueError
    return array


def _pictures(folder: Path) -> dict[int, Path]:
    """By frame."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return {
        int(p.stem): p for p in paths if p.stem.isdecimal() and p.suffix.lower() in IMAGE_EXTENSIONS
    }


@contextmanager
def _json(path: Path, wanted: str) -> Iterator[Any]:
    """The document. Whatever then fails to fit is an error that says what is `wanted`."""
    with reading(path):
        document = parse_json(read_text(path))
        try:
            yield document
        except InputError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            lacking = f" {error} is missing." if isinstance(error, KeyError) else ""
            raise InputError(f"it must have {wanted}.{lacking}") from None
