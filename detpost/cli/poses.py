"""`detpost poses`."""

from typing import Any

from detpost.cli.running import run_command
from detpost.cli.stage_command import stage_command


@stage_command("hough")
def command(**flags: Any) -> None:
    """Find object centres and poses by PoseCNN's Hough voting.

    An INPUT holds label_map, vertex_map, extents and intrinsics. With --config, that pipeline
    runs, and the flags set its hough stage.

    \b
    Example:
      detpost poses sample_data/poses.npz --vote-threshold 100 -o poses.npz
    """
    run_command(flags, "hough")
