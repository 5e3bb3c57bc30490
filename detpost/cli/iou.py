"""`detpost iou`."""

import os
import sys
from typing import Any, BinaryIO

import click
import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError, warn
from detpost.base.files import atomic_output, reading
from detpost.base.npz.writer import write_npz
from detpost.batch import scan
from detpost.batch.outputs import protect_inputs
from detpost.cli.options import PATH, device_options, strict_option
from detpost.cli.table import SHOWN_ROWS, print_table
from detpost.detections import is_result
from detpost.formats import read_arrays
from detpost.ops.box_options import GIVEN_ANGLE
from detpost.ops.input_checks import angle_warnings, box3d_warnings
from detpost.ops.iou import Iou, iou

_SHOWN_COLUMNS = 10
_EXTENSIONS = (".npy", ".npz", ".csv", ".json", ".jsonl")


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH, required=False)
@click.option("--paired", is_flag=True, help="Only row i of A against row i of B.")
@click.option("--box-format", metavar="FORMAT", help="xyxy, xywh, cxcywh, rotated, quad or box3d.")
@click.option(
    "--angle", metavar="ANGLE", help="cw_degrees, ccw_degrees, cw_radians or ccw_radians."
)
@click.option("--pixel-offset", is_flag=True, help="Add 1 to every width and height.")
@click.option(
    "--overlap",
    metavar="MEASURE",
    help="iou; ios or iof, the intersection over the smaller or the first box; or diou.",
)
@click.option("--compare", metavar="WHAT", help="Of 3D boxes: volume, footprint or distance.")
@click.option("--radius", type=float, help="By distance, the overlap is 1 - distance / radius.")
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    help="An .npy, .npz (the array iou), .csv, .json or .jsonl file. Without it: a table on a "
    "terminal, and in a pipe a line of JSON for each row.",
)
@strict_option
@device_options
def command(a: str, b: str | None, output: str | None, strict: bool, **options: Any) -> None:
    """Compute the IoU of each box of A with each box of B.

    Without B, A is compared with itself. A and B are results, files with an array of boxes, or
    single boxes such as 0,0,10,10. Images and labels play no part.

    \b
    Example:
      detpost iou 0,0,10,10 5,0,15,10
    """
    if output is not None and not output.lower().endswith(_EXTENSIONS):
        raise ConfigError(f"{output}: the name must end in one of {', '.join(_EXTENSIONS)}.")
    protect_inputs(filter(None, [output]), filter(None, [a, b]))
    del options["threads"]
    first = _boxes(a, options, strict)
    second = first if b is None else _boxes(b, options, strict)
    overlaps = iou(first, second, **{k: v for k, v in options.items() if v is not None})
    if output is not None:
        with atomic_output(output) as file:
            _write(overlaps, file, output.lower().rpartition(".")[2])
    elif sys.stdout.isatty():
        _show(overlaps[:, None] if overlaps.ndim == 1 else overlaps, options["paired"])
    else:
        _write(overlaps, sys.stdout.buffer, "jsonl")


def _boxes(argument: str, options: dict[str, Any], strict: bool) -> Array:
    """A result says what its boxes are, which then goes into `options`."""
    boxes = _written_box(argument)
    if boxes is None:
        # Angles stay as a text file has them, so that one unit holds for both A and B.
        arrays = read_arrays(argument, angle="cw_degrees" if options["angle"] else None)
        with reading(argument):
            boxes = arrays.get("boxes", next(iter(arrays.values())) if len(arrays) == 1 else None)
            if boxes is None:
                raise InputError(f"there is no array 'boxes' (found: {', '.join(arrays)}).")
            if is_result(arrays):
                _adopt_format(arrays, options)
    if boxes.ndim == 3 and len(boxes) == 1:
        boxes = boxes[0]
    with reading(argument):
        boxes, _ = Iou(box_format=options["box_format"]).read("boxes", boxes)
        unusable = scan.unusable_values({"boxes": boxes}, None, strict)
    scan.warn_of(unusable, argument, "Such boxes overlap nothing")
    if boxes.shape[1:] == (5,) and options["box_format"] == "rotated":
        for warning in angle_warnings("iou", boxes[:, -1], options["angle"]):
            warn(warning, argument)
    if options["box_format"] == "box3d":
        for warning in box3d_warnings("iou", boxes):
            warn(warning, argument)
    return boxes


def _adopt_format(result: dict[str, Array], options: dict[str, Any]) -> None:
    stated = str(result["box_format"])
    angle = options["angle"] if GIVEN_ANGLE in result else "cw_degrees"
    if options["box_format"] not in (None, stated) or options["angle"] not in (None, angle):
        raise InputError(f"a result's boxes are {stated}; drop --box-format and --angle.")
    options.update(box_format=stated, angle=options["angle"] if stated == "box3d" else angle)


def _written_box(argument: str) -> Array:
    if "," not in argument or os.path.exists(argument):
        return None
    try:
        return np.array([[float(number) for number in argument.strip("[]()").split(",")]])
    except ValueError:
        return None


def _write(overlaps: Array, file: BinaryIO, format: str) -> None:
    if format == "npy":
        np.save(file, overlaps)
    elif format == "npz":
        write_npz(file, {"iou": (overlaps.dtype, overlaps.shape)}, [{"iou": overlaps}])
    else:
        listed = overlaps.ndim == 2 and format != "csv"
        rows = (",".join(map(str, np.atleast_1d(row))) for row in overlaps)
        lines = (f"[{row}]" if listed else row for row in rows)
        if format == "json":
            lines = (text for text in ["[" + ",\n".join(lines) + "]"])
        for line in lines:
            file.write(f"{line}\n".encode())


def _show(overlaps: Array, paired: bool) -> None:
    corner = overlaps[:SHOWN_ROWS, :_SHOWN_COLUMNS]
    names = ["iou"] if paired else [f"B {column}" for column in range(corner.shape[1])]
    rows = [[str(at), *(f"{value:.4f}" for value in row)] for at, row in enumerate(corner)]
    print_table(["A", *names], rows)
    if corner.shape != overlaps.shape:
        click.echo("... of {:,} × {:,}. For all of it, pass -o FILE.".format(*overlaps.shape))
