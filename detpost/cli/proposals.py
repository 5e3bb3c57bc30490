"""`detpost proposals`."""

from typing import Any

from detpost.cli.running import run_command
from detpost.cli.stage_command import stage_command


@stage_command("proposals")
def command(**flags: Any) -> None:
    """Turn a region proposal network's outputs into proposals.

    An INPUT holds scores, deltas, anchors and image_shape, for one level or a pyramid. With
    --config, that pipeline runs, and the flags set its proposals stage.

    \b
    Example:
      detpost proposals sample_data/rpn.npz --post-nms-top-n 300 -o proposals.npz
    """
    run_command(flags, "proposals")
