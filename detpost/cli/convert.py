"""`detpost convert`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click
import numpy as np

from detpost.base.errors import InputError, warn
from detpost.base.files import reading
from detpost.batch.inputs import Source, expand_inputs
from detpost.batch.naming import Naming
from detpost.batch.outputs import DistinctIds, protect_inputs, result_paths
from detpost.batch.results import read_result
from detpost.cli import options
from detpost.cli.destination import files_read, open_output, protect_from_one, writes_one_each
from detpost.detections import Detections, is_result
from detpost.detections.schema import RECORD
from detpost.formats import ImageMatcher, output_format, write_detections
from detpost.formats.text import records
from detpost.pipeline.extras import carry_plain

_FATE = "They are converted as they are"


@click.command()
@options.inputs_argument
@options.output_options
@options.naming_options
@options.strict_option
def command(**flags: Any) -> None:
    """Convert results to another format, or merge several into one.

    The formats are npz, coco, jsonl, csv, yolo, dota and bop. Merging a folder of shards gives the
    bytes of a single run. --images takes YOLO text to pixels, and pixels to YOLO text.

    \b
    Example:
      detpost convert found.npz -o results.json
      detpost convert parts/ -o merged.npz
      detpost convert results.json --images instances.json -o labels/ --format yolo
    """
    output = None if flags["output"] == "-" else flags["output"]
    one_each = writes_one_each(flags, output)
    format = output_format(output, flags["format"] or ("npz" if one_each else None))
    beside = [flags["images"]] if flags["images"] else []
    sources = expand_inputs(flags["inputs"], flags["input_format"], beside)
    read = files_read(flags, sources, beside)
    results = _results(sources, flags, format.name)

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
    with open_output(output, flags) as writer:
        for source, detections in results:
            try:
                ids.check(detections, source)
                writer.add(detections)
            except InputError as error:
                raise InputError(f"{source.label}: {error}") from None


def _results(
    sources: Sequence[Source], flags: Mapping[str, Any], format: str
) -> Iterator[tuple[Source, Detections]]:
    naming = Naming(flags["images"], flags["id_pattern"])
    for source in sources:
        detections, arrays = read_result(source, flags["input_format"], flags["strict"], _FATE)
        with reading(source.label):
            input_warnings = [] if is_result(arrays) else carry_plain(detections, arrays)
            input_warnings += naming.apply(
                detections, None if "image_ids" in arrays else source.stem
            )
            for warning in input_warnings:
                warn(warning, source.label)
            if naming.matcher is not None:
                detections = _with_images(detections, naming.matcher, format)
        yield source, detections


def _with_images(detections: Detections, matcher: ImageMatcher, format: str) -> Detections:
    # YOLO's 0..1 spans the photograph. A network's may span padding too, so that needs rescale.
    is_yolo = RECORD in detections.row_extras and records.origin(detections) in ("yolo", "")
    if is_yolo and detections.space == "unit" and format != "yolo":
        from detpost.ops.transforms.rescale import Rescale

        detections = Rescale(mode="stretch").apply(detections, {})
    if format in ("yolo", "dota"):  # Their tools know an image by the name of its file.
        stems = matcher.stems_of(detections.image_ids)
        detections = (
            detections.replace(image_ids=np.array(stems, str)) if all(stems) else detections
        )
    return detections
