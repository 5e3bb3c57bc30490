"""A public call's options as parameters and as help, from their declaration in its stage."""

import inspect
import textwrap
from collections.abc import Callable
from importlib import import_module
from typing import Any

from detpost.base.options import REQUIRED, Option, Options
from detpost.pipeline.registry import STAGES, stage_class

_OTHER_OWNERS = {"suppress": "nms", "explain": "nms", "dense_pnp": "pnp"}


def options_of(name: str) -> dict[str, Option]:
    """Those that the public call of this name takes as `**options`."""
    if name == "iou":
        owner: type[Options] = import_module("detpost.ops.iou").Iou
    elif (stage := _OTHER_OWNERS.get(name, name)) in STAGES:
        owner = stage_class(stage)
    else:
        return {}
    return owner.options | {
        alias: owner.options[main]._replace(help=f"Another name for {main}.")
        for alias, main in owner.aliases.items()
    }


def document(name: str, function: Callable[..., Any]) -> None:
    """Lets help() and notebooks show the options. The function itself stays as it is."""
    options, signature = options_of(name), inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    if not options or len(own) == len(signature.parameters):
        return
    lines = []
    for key, option in options.items():
        if key not in signature.parameters:
            default = inspect.Parameter.empty if option.default is REQUIRED else option.default
            kind = inspect.Parameter.KEYWORD_ONLY
            own.append(inspect.Parameter(key, kind, default=default, annotation=_Hint(option.hint)))
        lines.append(textwrap.fill(f"{key}: {option.help}", 92, subsequent_indent="    "))
    listed = textwrap.indent("\n".join(lines), "    ")
    function.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:\n{listed}"
    vars(function)["__signature__"] = signature.replace(parameters=own)


class _Hint(str):
    """An annotation that is shown without quotes."""

    __repr__ = str.__str__
