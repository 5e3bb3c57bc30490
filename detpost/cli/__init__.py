"""The `detpost` command. Command NAME is `command` in cli/NAME.py, imported when it is used."""

import gc
import os
import sys
import threading
from importlib import import_module
from itertools import pairwise
from typing import Any

import click

from detpost import __version__
from detpost.cli.errors import reported_errors

STAGE_COMMANDS = ("proposals", "ssd", "nms", "poses")
COMMANDS = (
    "run",
    *STAGE_COMMANDS,
    "eval",
    "sweep",
    "diff",
    "draw",
    "iou",
    "inspect",
    "convert",
    "init",
    "info",
)


def _import_numpy() -> None:
    if "numpy" not in sys.modules:
        # Nothing here multiplies large matrices, and starting these threads takes time.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        import_module("numpy")


def _start_meanwhile(devices: str) -> None:
    """CUDA takes about as long to start as the command takes to import its modules."""
    _import_numpy()  # It sets variables of the environment, which the driver reads without a lock.
    from detpost.backend.devices import listed_devices, start_gpu

    for device in set(listed_devices(devices)):
        threading.Thread(target=start_gpu, args=(device,)).start()


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if is_starting := "detpost.base.arrays" not in sys.modules:
            gc.disable()
            _import_numpy()
        command: click.Command = (
            import_module("detpost.cli.stage_command").stage_command(cmd_name)
            if cmd_name in STAGE_COMMANDS
            else import_module(f"detpost.cli.{cmd_name}").command
        )
        if is_starting:  # Modules live to the end, so the collector need never go through them.
            gc.freeze()
            gc.enable()
        command.name = cmd_name
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from detpost.base.options import suggest

            ctx.fail(f"No such command '{args[0]}'. {suggest(args[0], COMMANDS)}")
        words = [word for arg in args for word in arg.split("=")]
        for flag, device in pairwise(words):
            if flag == "--device" and device.startswith("cuda") and "--scheduler" not in words:
                _start_meanwhile(device)
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with reported_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with reported_errors():
            try:
                return super().invoke(ctx)
            except click.NoSuchOption as error:
                # By likeness alone, --iou is nearer to --output than to --iou-threshold.
                params = error.ctx.command.params if error.ctx else []
                flags = [flag for param in params for flag in param.opts]
                longer = [flag for flag in flags if flag.startswith(error.option_name)]
                if not longer:
                    raise
                hint = f"Did you mean {' or '.join(map(repr, longer))}?"
                message = f"No such option '{error.option_name}'. {hint}"
                raise click.UsageError(message, error.ctx) from None


@click.group(
    "detpost",
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="detpost %(version)s")
def main() -> None:
    """Turn a detector's raw outputs into boxes, poses and metrics.

    \b
    Example:
      detpost run --config yolox_coco sample_data/yolox.npz -o detections.npz

    \b
    Shell completion (for zsh or fish, write that in place of bash):
      eval "$(_DETPOST_COMPLETE=bash_source detpost)"
    """
