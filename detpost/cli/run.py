"""`detpost run`."""

from typing import Any

import click

from detpost.cli.options import config_options, inputs_argument
from detpost.cli.running import run_command, run_options


@click.command()
@inputs_argument
@config_options(required=True)
@run_options
def command(**flags: Any) -> None:
    """Run a config's pipeline on each input.

    An INPUT is a file, a folder, a glob, @list.txt, or - for standard input.

    \b
    Example:
      detpost run --config yolox_coco sample_data/yolox.npz -o detections.npz
    """
    run_command(flags)
