"""The result of every stage."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from detpost.base.arrays import A
from detpost.base.errors import ConfigError
from detpost.base.files import FilePath, atomic_output, reading
from detpost.detections.fields import BOX_FORMATS, SPACES
from detpost.detections.schema import checked_ids
from detpost.detections.table import DetectionTable

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["BOX_FORMATS", "SPACES", "Detections", "PaddedDetections", "load"]

_OTHER_EXTENSIONS = (
    *(".json", ".jsonl", ".ndjson", ".geojson", ".csv", ".tsv", ".txt", ".parquet"),
    *(".gz", ".xz"),
)


class Detections(DetectionTable[A]):
    """M detections on B images, as flat arrays ordered by image and then by rank.

    Arrays with a row for each detection are NumPy arrays or torch tensors, like the input that
    they came from. `image_ids`, `class_names`, `masks` and text are always on the host.

    The constructor takes its arguments on trust, and does nothing but keep them. `from_arrays`
    checks them.
    """

    if TYPE_CHECKING:  # These two change the type of the arrays, which `Self` cannot say.

        def numpy(self) -> Detections[NDArray[Any]]: ...  # type: ignore[override]
        def to(self, device: Any) -> Detections[Any]: ...

    def _repr_html_(self) -> str:
        from detpost.detections.display import html_table

        return html_table(self)

    def image(self, image_id: int | str) -> Detections[A]:
        """The image of this id or file name, as a result of its own. InputError if there is none.

        It is found as the commands find it: 5001 is also "000000005001" and "000000005001.jpg".
        """
        from detpost.detections.images import row_of_image

        row = row_of_image(self, image_id)
        return self.images(row, row + 1)

    def boxes_as(
        self,
        box_format: Literal["xyxy", "xywh", "cxcywh", "rotated", "quad", "box3d"],
        *,
        angle: Literal["cw_degrees", "ccw_degrees", "cw_radians", "ccw_radians"] = "cw_degrees",
    ) -> A:
        """The boxes in this format, of their own type and on their own device.

        In an upright format, a rotated box or a quad is the smallest box around it. A quad cannot
        be given as `rotated`, nor a 3D box as anything else.
        """
        from detpost.detections.geometry import converted

        return converted(self, box_format, angle)  # type: ignore[return-value]

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each detection, from which `from_pandas` gets all back."""
        from detpost.detections.exchange.pandas import to_pandas

        return to_pandas(self)

    @staticmethod
    def from_pandas(frame: Any) -> Detections:
        """From the columns of `to_pandas`, of which only a box's are needed. Rows are ranked.

        A box may also be x, y, w, h or cx, cy, w, h. Other columns become extras.
        """
        from detpost.detections.exchange.pandas import from_pandas

        return from_pandas(Detections, frame)

    def to_supervision(self) -> Any:
        """A result of one image as a `supervision.Detections`, which shares no array with it."""
        from detpost.detections.exchange.supervision import to_supervision

        return to_supervision(self)

    @staticmethod
    def from_supervision(images: Any, image_ids: Sequence[int | str] | None = None) -> Detections:
        """From a `supervision.Detections`, or a list of one for each image. Rows are ranked.

        Without `image_ids`, images are numbered from 0.
        """
        from detpost.detections.exchange.supervision import from_supervision

        detections = from_supervision(Detections, images)
        return detections._named(range(detections.image_count) if image_ids is None else image_ids)

    def to_torchvision(self) -> list[dict[str, Any]]:
        """For each image, tensors by the names that torchvision's detectors and torchmetrics use.

        They are boxes, labels, scores, the extras that are numbers, and if the result has them,
        masks (N, H, W) bool, keypoints and keypoints_scores.
        """
        from detpost.detections.exchange.torchvision import to_torchvision

        return to_torchvision(self)

    @staticmethod
    def from_torchvision(
        images: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        image_ids: Sequence[int | str] | None = None,
    ) -> Detections:
        """From a detector's output or its targets. Tensors stay on their device. Rows are ranked.

        A mask of probabilities is set where it is over 0.5. Without `image_ids`, an image has its
        entry image_id, or else its place in the list.
        """
        from detpost.detections.exchange.torchvision import from_torchvision

        detections = from_torchvision(Detections, images)
        return detections._named(detections.image_ids if image_ids is None else image_ids)

    def save(self, path: FilePath) -> None:
        """Write the .npz file that `detpost.load` and `numpy.load` open, whole or not at all.

        Equal results give equal bytes.
        """
        from detpost.detections.result_file import write_whole

        if os.fspath(path).lower().endswith(_OTHER_EXTENSIONS):
            raise ConfigError(
                f"save writes an .npz file, which the name {path} would hide. For other formats, "
                "call detpost.write, or save it as .npz and run `detpost convert`."
            )
        columns = self.columns()
        with atomic_output(path) as file:
            write_whole(file, columns)

    def _named(self, image_ids: Any) -> Detections:
        return self.replace(image_ids=checked_ids(image_ids, self.image_count))


def load(path: FilePath) -> Detections[NDArray[Any]]:
    """Open a result's .npz file, as NumPy arrays. Nothing is ever unpickled.

    Raises InputError if the file is damaged, is no result, or is of a later format version.
    """
    from detpost.base.npz.reader import read_npz

    with reading(path), open(path, "rb", buffering=0) as file:
        return Detections.from_arrays(read_npz(file))


class PaddedDetections(NamedTuple):
    """A result of fixed shape, which the host never waits for. Image i has `counts[i]` rows."""

    boxes: Any
    """(B, cap, k), filled with 0."""
    scores: Any
    """(B, cap) float32, filled with 0."""
    labels: Any
    """(B, cap) int64, filled with -1."""
    source_index: Any
    """(B, cap) int64, filled with -1."""
    counts: Any
    """(B,) int64."""


class PaddedPoses(NamedTuple):
    """The fields of `PaddedDetections`, and a pose for each row."""

    boxes: Any
    scores: Any
    labels: Any
    source_index: Any
    counts: Any
    poses: Any
    """(B, cap, 7) float32, filled with 0."""
