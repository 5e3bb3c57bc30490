"""From an image's pixels to a map."""

import os
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from detpost.base.arrays import Array, astype, like, to_numpy
from detpost.base.errors import InputError, warn
from detpost.base.options import ListOf, Number, Text, option
from detpost.detections import Detections
from detpost.detections.geometry import to_quads
from detpost.detections.images import ImageMatcher, Images
from detpost.ops.stage import Arrays, Step
from detpost.ops.transforms.rasters import Placement, raster_files, read_placement

_MOST_UNEVEN = 100
"""No pixel is this much longer than wide. With the numbers in another order, it would be."""


class Georeference(Step):
    """Move boxes from an image's pixels to map coordinates, as float64 quads.

    With a transform a to f, the point (column, row) goes to x = a column + b row + c and
    y = d column + e row + f, where (0, 0) is the outer corner of the first pixel. That is the
    order of rasterio's `transform[:6]`. It comes from the option `transform`, else from `rasters`,
    else from the array. The image extra `crs` names the coordinate system, and is empty if that is
    not known. Keypoints become the float64 row extra `map_keypoints`; masks are left out.
    """

    name = "georeference"
    inputs = {
        "transform": "(B, 6) or (6,) optional: a to f for each image, or for all",
        "crs": "(B,) text, or one for all, optional",
    }

    transform: tuple[float, ...] | None = option(
        None, ListOf(Number(-1e300, 1e300), 6), "a, b, c, d, e and f, for every image."
    )
    rasters: str | None = option(
        None,
        Text(),
        "A folder of GeoTIFFs or world files, named as the images are; or one for every image.",
    )
    crs: str | None = option(
        None, Text(), "The coordinate system, such as EPSG:32633. Nothing is reprojected."
    )

    def check(self) -> None:
        if self.transform and self.rasters:
            raise self.config_error("rasters", "give either transform or rasters, not both.")

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        self._check_frame(detections)
        transforms, systems = self._placements(detections, arrays)
        self._check_transforms(transforms, detections.image_ids)
        by_row = transforms[to_numpy(detections.image_index), None]

        def moved(points: Array) -> Array:
            x, y = points[..., :1], points[..., 1:2]
            with np.errstate(all="ignore"):
                return by_row[..., 0::3] * x + by_row[..., 1::3] * y + by_row[..., 2::3]

        corners = to_quads(astype(to_numpy(detections.boxes), "float64")).reshape(-1, 4, 2)
        rows = dict(detections.row_extras)
        if detections.keypoints is not None:
            points = to_numpy(detections.keypoints)
            scored = np.concatenate([moved(points), points[..., 2:]], axis=2)
            rows["map_keypoints"] = like(scored, detections.keypoints)
        if detections.masks is not None:
            warn(f"{self.name}: masks lie on pixels, and are left out.")
        images = {n: array for n, array in detections.image_extras.items() if n != "transform"}
        return detections.replace(
            boxes=like(moved(corners).reshape(-1, 8), detections.boxes),
            keypoints=None,
            masks=None,
            image_shape=None,
            space="unknown",
            row_extras=rows,
            image_extras=images | {"crs": systems},
        )

    def file_contents(self) -> object:
        placements = {}
        for paths in self._files[0] if self.rasters else ():
            with suppress(InputError):  # Only the inputs that need this raster fail.
                placements[os.path.basename(paths[0])] = read_placement(paths)
        return placements

    def _check_frame(self, detections: Detections) -> None:
        if detections.box_format in ("none", "box3d"):
            raise self.input_error("it needs boxes that lie on an image.")
        if detections.space in ("unit", "network"):
            raise self.input_error(
                "the boxes are not in the image's pixels. Put a rescale stage before this one."
            )
        extras = detections.image_extras
        if "crs" in extras and "transform" not in extras and detections.image_shape is None:
            raise self.input_error("the boxes are in map coordinates already. Remove the stage.")

    def _placements(self, detections: Detections, arrays: Arrays) -> tuple[Array, Array]:
        """(B, 6) float64, and (B,) text."""
        count = detections.image_count
        given = {n: arrays.get(n, detections.image_extras.get(n)) for n in self.inputs}
        if self.rasters:
            placements = self._of_rasters(detections)
            given["transform"] = np.reshape([each.transform for each in placements], (count, 6))
            given["crs"] = [each.crs for each in placements]
        if (transform := self.transform or given["transform"]) is None:
            raise self.input_error(
                "the images' places are not known. Set the option transform or rasters, or save an "
                "array transform (B, 6)."
            )
        transforms = astype(stored := to_numpy(transform), "float64")
        if transforms.shape not in ((count, 6), (1, 6), (6,)):
            raise self.wrong_shape("transform", transforms, f"({count}, 6) or (6,)")
        if stored.dtype.kind == "f" and stored.itemsize < 8:
            warn(f"{self.name}: transform is {stored.dtype}, too coarse for a map. Save float64.")
        systems = to_numpy("" if given["crs"] is None else given["crs"]).astype(str).reshape(-1)
        if len(systems) not in (1, count):
            raise self.wrong_shape("crs", systems, f"({count},), or be one name")
        if self.crs:
            own = self.crs.upper().removeprefix("EPSG:")
            if others := {s for s in systems.tolist() if s and s.removeprefix("EPSG:") != own}:
                warn(f"{self.name}: crs renames {min(others)} to {self.crs}, and moves nothing.")
            systems = np.array([self.crs])
        return np.broadcast_to(transforms, (count, 6)), np.broadcast_to(systems, count).copy()

    @cached_property
    def _files(self) -> tuple[list[list[str]], ImageMatcher]:
        files = raster_files(self.rasters or "")
        names = [os.path.basename(paths[0]) for paths in files.values()]
        return list(files.values()), ImageMatcher(Images(np.array(names, str), names))

    def _of_rasters(self, detections: Detections) -> list[Placement]:
        files, matcher = self._files
        if not os.path.isdir(self.rasters or ""):
            return [read_placement(files[0])] * detections.image_count
        rows = matcher.find(detections.image_ids)
        if "file_name" in detections.image_extras:
            by_name = matcher.find(detections.image_extras["file_name"])
            rows = np.where(by_name >= 0, by_name, rows)
        if (rows < 0).any():
            missing = detections.image_ids[rows < 0][0].item()
            raise self.input_error(f"{self.rasters} has no GeoTIFF or world file for {missing!r}.")
        return [read_placement(files[row]) for row in rows.tolist()]

    def _check_transforms(self, transforms: Array, ids: Array) -> None:
        a, b, _, d, e, _ = transforms.T
        with np.errstate(all="ignore"):
            flat = ~np.isfinite(transforms).all(axis=1) | (a * e == b * d)
            across, down = np.hypot(a, d), np.hypot(b, e)
            wrong = flat | (across > _MOST_UNEVEN * down) | (down > _MOST_UNEVEN * across)
        if wrong.any():
            raise self.input_error(
                f"the transform of image {ids[wrong][0].item()!r} flattens it or is not finite: "
                f"{transforms[wrong][0].tolist()}. The order is a, b, c, d, e, f with c and f the "
                "corner; GDAL's GetGeoTransform gives c, a, b, f, d, e."
            )


def georeference(detections: Detections, transform: Array = None, **options: Any) -> Detections:
    """The `georeference` stage. `transform` is (6,) or (B, 6), unless `rasters` gives it."""
    arrays = {} if transform is None else {"transform": transform}
    return Georeference(**options).apply_to(detections, arrays)
