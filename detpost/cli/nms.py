"""`detpost nms`."""

from typing import Any

import click

from detpost.cli.options import PATH
from detpost.cli.running import run_command
from detpost.cli.stage_command import stage_command


@stage_command("nms")
@click.option(
    "--explain",
    type=PATH,
    metavar="FILE",
    help="Also write, as .csv or .jsonl, whether each row was kept or which rule dropped it.",
)
def command(**flags: Any) -> None:
    """Suppress overlapping boxes.

    An INPUT holds boxes and scores, or is a result in any format. With --config, that pipeline
    runs, and the flags set its nms stage.

    \b
    Example:
      detpost nms results.json --iou-threshold 0.6 -o filtered.json
    """
    run_command(flags, "nms")
