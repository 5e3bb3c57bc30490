"""The commands that run one stage, with a flag for each of its options."""

from collections.abc import Callable
from functools import cache
from typing import Any

import click

from detpost.base.options import REQUIRED, Choice, Flag, Integer, Number, Option
from detpost.cli.options import PATH, config_options, inputs_argument, together
from detpost.cli.running import run_command, run_options
from detpost.pipeline.registry import stage_class

# For each command: its stage, its summary, its input and an example.
_COMMANDS = {
    "proposals": (
        "proposals",
        "Turn a region proposal network's outputs into proposals.",
        "An INPUT holds scores, deltas, anchors and image_shape, for one level or a pyramid.",
        "detpost proposals sample_data/rpn.npz --post-nms-top-n 300 -o proposals.npz",
    ),
    "ssd": (
        "ssd",
        "Turn an SSD's outputs into detections.",
        "An INPUT holds scores, deltas and anchors.",
        "detpost ssd sample_data/ssd.npz --score-threshold 0.5 -o detections.npz",
    ),
    "nms": (
        "nms",
        "Suppress overlapping boxes.",
        "An INPUT holds boxes and scores, or is a result in any format.",
        "detpost nms results.json --iou-threshold 0.6 -o filtered.json",
    ),
    "poses": (
        "hough",
        "Find object centres and poses by PoseCNN's Hough voting.",
        "An INPUT holds label_map, vertex_map, extents and intrinsics.",
        "detpost poses sample_data/poses.npz --vote-threshold 100 -o poses.npz",
    ),
}
_EXPLAIN = click.option(
    "--explain",
    type=PATH,
    metavar="FILE",
    help="Also write, as .csv or .jsonl, whether each row was kept or which rule dropped it.",
)
_TRUTHS = {"true": "--", "false": "--no-"}


class _StageCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Takes `--clip false` and `--clip=false`, as a config would, for `--no-clip`."""
        switches = {param.opts[0] for param in self.params if param.secondary_opts}
        plain: list[str] = []
        for arg in args:
            flag, _, value = arg.partition("=")
            if flag in switches and value.lower() in _TRUTHS:
                plain.append(_TRUTHS[value.lower()] + flag[2:])
            elif plain and plain[-1] in switches and arg.lower() in _TRUTHS:
                plain[-1] = _TRUTHS[arg.lower()] + plain[-1][2:]
            else:
                plain.append(arg)
        return super().parse_args(ctx, plain)


@cache
def stage_command(command: str) -> click.Command:
    """Only this command's stage is imported."""
    name, summary, inputs, example = _COMMANDS[command]
    stage = stage_class(name)
    flags = [
        _flag(key, [alias for alias, main in stage.aliases.items() if main == key], declared)
        for key, declared in stage.options.items()
    ]
    own = [_EXPLAIN] if command == "nms" else []
    decorate = together(inputs_argument, config_options(), *flags, run_options, *own)
    described = (
        f"{summary}\n\n{inputs} With --config, that pipeline runs, and the flags set its {name} "
        f"stage.\n\n\b\nExample:\n  {example}"
    )
    run = decorate(lambda **given: run_command(given, name))
    return click.command(command, _StageCommand, help=described)(run)


def _flag(name: str, aliases: list[str], declared: Option) -> Callable[[Any], Any]:
    words = [each.replace("_", "-") for each in (name, *aliases)]
    default = (
        "required" if declared.default is REQUIRED else f"default: {as_yaml(declared.default)}"
    )
    described = f"{declared.help}  [{default}]"
    kind = declared.kind
    if isinstance(kind, Flag):
        return click.option(f"--{words[0]}/--no-{words[0]}", name, default=None, help=described)
    choices = kind.choices if isinstance(kind, Choice) else ()
    metavar = "|".join(choices) or {Number: "NUMBER", Integer: "N"}.get(type(kind), "VALUE")
    return click.option(
        *(f"--{word}" for word in words),
        name,
        metavar=metavar,
        help=described,
        shell_complete=lambda _, __, start: [each for each in choices if each.startswith(start)],
    )


def as_yaml(value: Any) -> str:
    """A default as a config would write it."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "null" if value is None else str(value).lower()
