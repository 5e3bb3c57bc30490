"""`detpost ssd`."""

from typing import Any

from detpost.cli.running import run_command
from detpost.cli.stage_command import stage_command


@stage_command("ssd")
def command(**flags: Any) -> None:
    """Turn an SSD's outputs into detections.

    An INPUT holds scores, deltas and anchors. With --config, that pipeline runs, and the flags set
    its ssd stage.

    \b
    Example:
      detpost ssd sample_data/ssd.npz --score-threshold 0.5 -o found.npz
    """
    run_command(flags, "ssd")
