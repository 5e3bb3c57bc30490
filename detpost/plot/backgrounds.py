"""What goes with the detections of an image: its photograph, its camera and its vote map."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError, warn
from detpost.base.files import reading
from detpost.base.formatting import listing
from detpost.batch.inputs import Source
from detpost.batch.job import RunConfig
from detpost.detections import Detections
from detpost.detections.images import name_of_file
from detpost.formats import ImageMatcher, Images, match_images, pick_ids
from detpost.formats.image_ids import ids_from_stem
from detpost.formats.images import IMAGE_EXTENSIONS, open_image
from detpost.ops.stage import Arrays
from detpost.pipeline.names import camera_matrices
from detpost.plot.poses import Camera

_MOST_PIXELS = 1 << 29
"""Above the largest aerial images of DOTA. Pillow's own limit is below them."""


def find_photographs(detections: Detections, source: Path) -> dict[int, Path]:
    """The file of each image that has one. `source` is a folder, or one photograph."""
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    files = [f for f in files if f.suffix.lower() in IMAGE_EXTENSIONS and f.name[0] != "."]
    if not source.is_dir() and detections.image_count == 1:
        return {0: source}
    names = [file.name for file in files]
    matcher = ImageMatcher(Images(np.array(names, str), names))
    rows = matcher.find(detections.image_ids)
    if (rows < 0).all():  # The folders of a BOP data set are part of an image's name.
        in_scene = np.array([name_of_file(file.absolute().as_posix()) for file in files], str)
        rows = ImageMatcher(Images(in_scene)).find(detections.image_ids)
    if "file_name" in detections.image_extras:
        listed = [
            name.replace("\\", "/").rpartition("/")[2]
            for name in detections.image_extras["file_name"]
        ]
        by_name = matcher.find(np.array(listed, str))
        rows = np.where(by_name >= 0, by_name, rows)
    if (rows < 0).all() and len(rows):
        raise InputError(
            f"{source}: no photograph ({listing(names, 4)}) is named like an image of the results "
            f"({listing(detections.image_ids.tolist(), 4)})."
        )
    return {image: files[row] for image, row in enumerate(rows.tolist()) if row >= 0}


def open_photograph(path: Path) -> Image.Image:
    """As it is shown, after its EXIF orientation, and with 8 bits for each colour."""
    with reading(path), open_image(path) as file:
        if file.width * file.height > _MOST_PIXELS:
            raise InputError(f"{file.width} × {file.height} pixels are too many to draw on.")
        photograph = ImageOps.exif_transpose(file)
    if photograph.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(photograph, np.float32))
        scaled = (values - values.min()) * (255 / (np.ptp(values) or 1))
        return Image.fromarray(scaled.astype(np.uint8))
    return photograph


def with_cameras(detections: Detections, arrays: Arrays) -> Detections:
    """With the image extra `camera`, from the array `intrinsics` and any `extents`."""
    ids = np.ravel(arrays.get("image_ids", detections.image_ids))
    views = cameras(arrays, len(ids))
    if views is None:
        raise InputError(f"--with needs the array intrinsics; found {listing([*arrays])}.")
    same = all(np.array_equal(view.intrinsics, views[0].intrinsics) for view in views)
    rows = (
        [0] * detections.image_count
        if same
        else match_images(detections.image_ids, Images(ids), "--with")
    )
    return with_camera_list(detections, [views[row] for row in rows])


def with_camera_list(detections: Detections, views: Sequence[Camera]) -> Detections:
    picked = np.fromiter(views, object, detections.image_count)
    return detections.replace(image_extras=detections.image_extras | {"camera": picked})


def cameras(arrays: Arrays, count: int) -> list[Camera] | None:
    """One for each of `count` images, from `intrinsics` or `meta_data`, and `extents`."""
    intrinsics, extents = arrays.get("intrinsics"), arrays.get("extents")
    if intrinsics is None and "meta_data" in arrays:
        intrinsics = camera_matrices(arrays["meta_data"])
    if intrinsics is None:
        return None
    if intrinsics.shape[-2:] != (3, 3) or not intrinsics.size:
        raise InputError(f"intrinsics must have shape (B, 3, 3) or (3, 3); got {intrinsics.shape}.")
    if extents is not None and extents.shape[1:] != (3,):
        raise InputError(f"extents must have shape (C, 3); got {extents.shape}.")
    matrices = intrinsics.reshape(-1, 3, 3).astype(float)
    if (matrices == matrices[0]).all():
        matrices = matrices[:1].repeat(count, axis=0)
    if len(matrices) != count:
        raise InputError(f"there are {len(matrices)} different intrinsics for {count} images.")
    return [Camera(matrix, extents) for matrix in matrices]


def vote_maps(
    run_config: RunConfig, sources: Sequence[Source], ids: Array
) -> Iterator[tuple[int, Array, Camera | None]]:
    """The vote map and camera of each row of `ids`, from the inputs of a hough stage."""
    from detpost.ops.poses.hough import Hough

    stage = run_config.pipeline.stages[0]
    if not isinstance(stage, Hough):
        raise ConfigError(f"--votes needs a config that begins with hough, not with {stage.name}.")
    matcher, left = ImageMatcher(Images(ids)), set(range(len(ids)))
    for source in sources:
        if not left:
            return
        arrays = run_config.read(source)
        with reading(source.label):
            arrays = run_config.pipeline.bind(arrays, run_config.common).arrays
            maps = stage.vote_maps(arrays, "cpu")
            own = arrays.get("image_ids")
            own = ids_from_stem(source.stem, len(maps)) if own is None else np.ravel(own)
            if run_config.naming.pattern is not None:
                own = pick_ids(own, run_config.naming.pattern)
            views = cameras(arrays, len(maps))
        for at, image in enumerate(matcher.find(own).tolist()):
            if image in left:
                left.remove(image)
                yield image, maps[at], views[at] if views else None
    if left:
        missing = listing(ids[sorted(left)].tolist())
        warn(f"--votes has no input for the images {missing}.")
