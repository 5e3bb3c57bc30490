"""`detpost diff`."""

import json
from typing import Any

import click

from detpost.batch.results import load_results
from detpost.cli import truth_options as shared
from detpost.cli.options import PATH, id_pattern_option, strict_option
from detpost.evaluate.difference.compare import Tolerances, diff
from detpost.evaluate.report import difference_report

_FATE = "They are compared as they are"


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@shared.option_flags(Tolerances)
@id_pattern_option
@strict_option
@shared.json_option
def command(a: str, b: str, **flags: Any) -> None:
    """Compare two results box by box; exit 1 if they differ.

    A and B may be in different formats and orders. If one scale, offset or shift of the labels
    explains the difference, it is named.

    \b
    Example:
      detpost diff float32.npz float16.json --tolerance 0.5 --max-unmatched 0.01
    """
    limits = shared.given_options(Tolerances, flags)
    one, other = (load_results([path], None, flags["strict"], _FATE) for path in (a, b))
    difference = diff(one, other, id_pattern=flags["id_pattern"], **limits)
    click.echo(
        json.dumps(difference.to_dict()) if flags["as_json"] else difference_report(difference)
    )
    if not difference.agree:
        raise click.exceptions.Exit(1)
