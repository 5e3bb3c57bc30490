"""`detpost convert`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click
import numpy as np

from detpost.base.errors import ConfigError, InputError, warn
from detpost.base.files import reading
from detpost.batch.inputs import Source
from detpost.batch.naming import Naming
from detpost.batch.outputs import DistinctIds, protect_inputs, result_paths
from detpost.batch.results import read_result
from detpost.cli import options
from detpost.cli.destination import files_read, open_output, protect_from_one, writes_one_each
from detpost.detections import Detections, is_result
from detpost.detections.concatenation import empty_result
from detpost.detections.fields import RECORD
from detpost.detections.images import FILE_NAME, images_of
from detpost.formats import FORMATS, ImageMatcher, folder_format, output_format, write_detections
from detpost.formats.catalog import data_file, formats_of, named_format
from detpost.formats.text import records
from detpost.formats.text.shapes import with_masks
from detpost.pipeline.extras import carry_plain

_ON_IMAGES = ("coco", "yolo", "dota", "voc")
_FATE = "They are converted as they are"


@click.command()
@options.inputs_argument
@options.output_options
@options.naming_options
@options.classes_option
@click.option("--split", metavar="NAME", help="Of a data.yaml. Default: val.")
@options.strict_option
def command(**flags: Any) -> None:
    """Convert results or label sets to another format, or merge several into one.

    Results are npz, coco, jsonl, csv, yolo, dota, voc-results, kitti or bop. Label sets are read
    from COCO, YOLO, DOTA, VOC, CVAT, labelme and BOP files, and written as coco-labels, yolo or
    dota-labels.

    Merging a folder of shards gives the bytes of a single run.
    --images takes YOLO text to pixels, and pixels to YOLO text. A label set that is written to a
    .json file becomes a COCO data set.

    \b
    Example:
      detpost convert detections.npz -o results.json
      detpost convert parts/ -o merged.npz
      detpost convert results.json --images instances.json -o labels/ --format yolo
      detpost convert Annotations/ --images JPEGImages/ -o instances.json
    """
    output = None if flags["output"] == "-" else flags["output"]
    one_each = writes_one_each(flags, output)
    sources = options.find_inputs(flags["inputs"], flags)
    format = output_format(output, flags["format"] or ("npz" if one_each else None))
    if format.name == "coco" and not flags["format"] and _is_label_set(sources[0].path, flags):
        flags["format"] = "coco-labels"
        format = FORMATS["coco-labels"]
    read = files_read(flags, sources)
    naming = Naming(flags["images"], flags["id_pattern"], options.load_classes(flags["classes"]))
    results = _results(sources, flags, naming, format.name)

    if output is not None and one_each:
        paths = result_paths(output, sources, format)
        protect_inputs(paths, read)
        for path, (_, detections) in zip(paths, results, strict=True):
            write_detections(
                detections, path, format.name, identity_rotations=flags["identity_rotations"]
            )
        return

    protect_from_one(output, read)
    ids = DistinctIds()
    seen: list[Any] = []
    with open_output(output, flags) as writer:
        for source, detections in results:
            try:
                ids.check(detections, source)
                writer.add(detections)
            except InputError as error:
                raise InputError(f"{source.label}: {error}") from None
            seen += detections.image_ids.tolist() if format.labels else []
        if format.labels and naming.matcher is not None:
            writer.add(_backgrounds(naming.matcher, seen, format.name))


def _is_label_set(path: str, flags: Mapping[str, Any]) -> bool:
    """A COCO data set is not one here, since results come in that form too."""
    name = flags["input_format"] or (folder_format(path) if os.path.isdir(path) else None)
    return any(f.labels for f in ([named_format(name)] if name else formats_of(path)[:1]))


def _backgrounds(matcher: ImageMatcher, seen: list[Any], format: str) -> Detections:
    """The other images of --images, which a label set lists without objects."""
    rows = np.setdiff1d(np.arange(len(matcher.images.ids)), matcher.find(np.array(seen)))
    empty = empty_result().replace(image_ids=matcher.images.ids[rows], space="image")
    if matcher.images.sizes is not None:
        empty.image_extras = {"image_hw": matcher.images.sizes[rows]}
    return _with_file_names(empty, matcher, format)


def _results(
    sources: Sequence[Source], flags: Mapping[str, Any], naming: Naming, format: str
) -> Iterator[tuple[Source, Detections]]:
    for source in sources:
        detections, arrays = _read(source, flags)
        with reading(source.label):
            input_warnings = [] if is_result(arrays) else carry_plain(detections, arrays)
            naming.name_classes(detections)
            input_warnings += naming.name_images(
                detections, None if "image_ids" in arrays else [source.stem]
            )
            for warning in input_warnings:
                warn(warning, source.label)
            if format.startswith(_ON_IMAGES) and detections.box_format == "box3d":
                detections = _image_boxes(detections)
            if not format.startswith("yolo") and (
                naming.matcher or "image_hw" in detections.image_extras
            ):
                detections = _in_pixels(detections)
            if naming.matcher is not None:
                detections = _with_file_names(detections, naming.matcher, format)
            elif FORMATS[format].many_files and detections.image_ids.dtype.kind == "i":
                own = ImageMatcher(images_of(detections))
                detections = _with_file_names(detections, own, format)
        yield source, detections


def _read(source: Source, flags: Mapping[str, Any]) -> tuple[Detections, Mapping[str, Any]]:
    if not flags["split"]:
        return read_result(source, flags["input_format"], flags["strict"], _FATE)
    from detpost.formats.labels.yolo import read_split

    if not (path := data_file(source.path)):
        raise ConfigError(f"--split is for a data.yaml, and {source.label} is none.")
    with reading(path):
        detections = read_split(
            path, flags["split"], getattr(flags["input_format"], "columns", None)
        )
    return detections, detections.to_arrays()


def _image_boxes(detections: Detections) -> Detections:
    """KITTI's 2D boxes, for a format that has no others."""
    from detpost.formats.labels.kitti import IMAGE_BOX

    extras = dict(detections.row_extras)
    if np.shape(boxes := extras.pop(IMAGE_BOX, ())) != (len(detections), 4):
        return detections
    return detections.replace(boxes=np.asarray(boxes, float), row_extras=extras, space="image")


def _in_pixels(detections: Detections) -> Detections:
    # YOLO's 0..1 spans the photograph. A network's may span padding too, so that needs rescale.
    is_yolo = RECORD in detections.row_extras and records.origin(detections) in (
        "yolo",
        "lines",
        "",
    )
    if not is_yolo or detections.space != "unit":
        return detections
    from detpost.ops.transforms.rescale import Rescale

    return with_masks(Rescale(mode="stretch").apply(detections, {}))


def _with_file_names(detections: Detections, matcher: ImageMatcher, format: str) -> Detections:
    if format == "coco-labels" and (names := matcher.images.file_names):
        own = np.array([names[row] for row in matcher.find(detections.image_ids).tolist()], str)
        return detections.replace(image_extras=detections.image_extras | {FILE_NAME: own})
    if FORMATS[format].many_files:  # Their tools know an image by the name of its file.
        stems = matcher.stems_of(detections.image_ids)
        if all(stems) and len(set(stems)) == len(stems):
            return detections.replace(image_ids=np.array(stems, str))
    return detections
