"""The pictures of many images: a file for each, or one sheet for all."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError, warn
from detpost.detections import Detections
from detpost.evaluate.truth.truth import pick_images
from detpost.formats import Images, match_images
from detpost.formats.text.folders import to_file_name
from detpost.ops.transforms.filter import Filter
from detpost.plot.backgrounds import open_photograph
from detpost.plot.canvas import contact_sheet, picture_format, save_picture
from detpost.plot.draw import Drawing
from detpost.plot.poses import Camera

_MOST_ON_A_SHEET = 64

Votes = Iterable[tuple[int, Array, Camera | None]]


def select(
    detections: Detections, ids: Sequence[str], limit: int | None, score_threshold: float | None
) -> Detections:
    """The images with these ids, or else all; of those the first `limit`; and the higher scores."""
    images = np.arange(detections.image_count)
    if ids:
        images = match_images(np.array(ids), Images(detections.image_ids), "the results")
    if not len(images):
        raise InputError("the results list no images, so there is nothing to draw.")
    return Filter(score_threshold=score_threshold).apply(
        pick_images(detections, images[:limit]), {}
    )


class Gallery:
    def __init__(
        self, drawing: Drawing, output: str, ending: str, photographs: Mapping[int, Path]
    ) -> None:
        """A folder `output` gets a file ID.`ending` for each image. `paths` are all files."""
        self._drawing, count = drawing, len(drawing.ids)
        self.paths = [output]
        if output.endswith(("/", os.sep)) or Path(output).is_dir():
            self.paths = [
                str(Path(output, f"{to_file_name(str(n))}.{ending}")) for n in drawing.ids
            ]
        elif picture_format(output) and count > _MOST_ON_A_SHEET:
            raise ConfigError(
                f"{count:,} images are too many for one picture. Pass -o FOLDER/, or choose up to "
                f"{_MOST_ON_A_SHEET} with --image or --limit."
            )
        self._files = photographs
        if 0 < len(self._files) < count:
            warn(
                f"{count - len(self._files):,} of {count:,} images have no photograph, "
                "and are drawn on blank sheets."
            )

    def save(
        self, votes: Votes = (), advance: Callable[[float], object] = lambda share: None
    ) -> None:
        """`votes` gives images their vote maps and cameras. `advance` hears of each share done."""
        ids, pictures = self._drawing.ids, self._pictures(votes, advance)
        if len(self.paths) == len(ids):
            for image, picture in pictures:
                save_picture(picture, self.paths[image])
        else:
            named = ((str(ids[image]), picture) for image, picture in pictures)
            save_picture(contact_sheet(named, len(ids)), self.paths[0])

    def _pictures(
        self, votes: Votes, advance: Callable[[float], object]
    ) -> Iterator[tuple[int, Image.Image]]:
        drawing, count = self._drawing, len(self._drawing.ids)
        left = dict(enumerate(drawing.detections.image_extras.get("camera", [None] * count)))

        def picture(image: int, camera: Camera | None, heat: Array) -> tuple[int, Image.Image]:
            photograph = open_photograph(self._files[image]) if image in self._files else None
            advance(1 / count)
            return image, drawing.picture(image, photograph, camera, heat)

        for image, heat, camera in votes:
            del left[image]
            yield picture(image, camera, heat)
        for image, camera in left.items():
            yield picture(image, camera, None)
