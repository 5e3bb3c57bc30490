"""`detpost inspect`."""

import json
import os
import textwrap
from contextlib import suppress
from typing import Any

import click
import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import DetpostError, InputError
from detpost.base.files import atomic_output
from detpost.base.text import encode_text, plain_name
from detpost.batch.inputs import expand_inputs, read_common
from detpost.batch.outputs import protect_inputs
from detpost.cli.errors import printable, say
from detpost.cli.options import PATH, force_option, protect_config, with_option
from detpost.cli.table import print_table
from detpost.formats import read_arrays
from detpost.inspect.recognise import Recognition, recognise

_PIECE = 1 << 20


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@with_option("Arrays that go with the input, such as anchors.")
@click.option("--all", "every", is_flag=True, help="Show every file of a folder, glob or list.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each file.")
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    help="Write a config for the first file; with -, print only that.",
)
@force_option
def command(
    inputs: tuple[str, ...],
    with_files: tuple[str, ...],
    every: bool,
    as_json: bool,
    output: str | None,
    force: bool,
) -> None:
    """List a file's arrays, and say which head they look like.

    The config that -o writes is tried on the file first, and its comments name each guess. Of a
    folder, a glob or a list, the first file is shown.

    \b
    Example:
      detpost inspect sample_data/yolox.npz -o my_detector.yaml
    """
    groups = [expand_inputs([argument], None, with_files) for argument in inputs]
    if output is not None and output != "-":
        protect_inputs([output], [*(each.path for group in groups for each in group), *with_files])
        protect_config(output, force)
    common = read_common(with_files)
    shown = [source for group in groups for source in (group if every else group[:1])]
    for position, source in enumerate(shown[:1] if output == "-" else shown):
        arrays, is_truth = _read(source.path)
        rejected: list[str] = []
        found = None if is_truth else recognise(arrays, common, rejected=rejected)
        if output != "-":
            facts = {name: _facts(array) for name, array in arrays.items()}
            if as_json:
                click.echo(json.dumps(_record(source.label, facts, found)))
            else:
                click.echo("\n" * (position > 0) + printable(source.label))
                _print_arrays(facts)
                _print_recognition(found, is_truth, rejected)
        if output is not None and position == 0:
            _write(found, source.label, output)
    if hidden := sum(map(len, groups)) - len(shown):
        say(f"{hidden} more not shown; --all shows every file.")


def _read(path: str) -> tuple[dict[str, Array], bool]:
    """The arrays, and whether they are ground truth: labels that `eval` reads, without scores."""
    failure = None
    try:
        arrays = read_arrays(path)
    except InputError as error:
        arrays, failure = {"scores": np.ones(0)}, error
    is_text = os.path.isdir(path) or plain_name(path).lower().endswith((".txt", ".json", ".xml"))
    if is_text and np.all(arrays.get("scores", 0) == 1):
        from detpost.evaluate import read_truth

        with suppress(DetpostError):
            return read_truth(path).objects.to_arrays(), True
    if failure is not None:
        raise failure
    return arrays, False


def _facts(array: Array) -> dict[str, Any]:
    """The range is that of the finite values, and None if there are none."""
    facts = {"shape": list(array.shape), "type": array.dtype.name, "min": None, "max": None}
    if array.dtype.kind not in "biuf":
        kind = "text" if array.dtype.kind in "SU" else array.dtype.name
        return {**facts, "type": kind, "not_finite": 0}
    ends, finite, values = [], 0, array.ravel("K")
    for start in range(0, values.size, _PIECE):
        piece = values[start : start + _PIECE]
        if piece.dtype.kind == "f":
            piece = piece.astype(np.float32 if piece.itemsize <= 4 else np.float64, copy=False)
            piece = piece[np.isfinite(piece)]
        finite += piece.size
        ends += [piece.min().item(), piece.max().item()] if piece.size else []
    low, high = min(ends, default=None), max(ends, default=None)
    return {**facts, "min": low, "max": high, "not_finite": values.size - finite}


def _record(label: str, facts: dict[str, Any], found: Recognition | None) -> dict[str, Any]:
    blank: dict[str, Any] = dict.fromkeys(Recognition._fields) | {"guesses": []}
    return {"file": label, "arrays": facts, **(found._asdict() if found else blank)}


def _print_arrays(facts: dict[str, Any]) -> None:
    rows = []
    for name, fact in facts.items():
        ends = [fact["min"], fact["max"]]
        cells = ["" if e is None else f"{e:.4g}" if isinstance(e, float) else str(e) for e in ends]
        rows.append([name, str(tuple(fact["shape"])), fact["type"], *cells, fact["not_finite"]])
    names = ["array", "shape", "type", "min", "max", "not finite"]
    width = len(names) if any(row[-1] for row in rows) else -1
    print_table(names[:width], [list(map(str, row[:width])) for row in rows])


def _print_recognition(found: Recognition | None, is_truth: bool, rejected: list[str]) -> None:
    if found is None:
        truth = "This looks like ground truth, for `detpost eval --gt`."
        click.echo(f"\n{truth if is_truth else 'The head is unknown: no guess fits these arrays.'}")
        for reason in rejected:
            click.echo(textwrap.fill(printable(reason), 100, subsequent_indent="  "))
        return
    click.echo(f"\nThis looks like {found.summary}, for the stage {found.stage}.")
    for guess in found.guesses:
        click.echo(textwrap.fill(printable(f"Guess: {guess}"), 100, subsequent_indent="  "))
    if found.problem:
        click.echo(printable(f"A trial run failed: {found.problem}"))
    else:
        click.echo(f"A trial run gave {found.detections} detections.")


def _write(found: Recognition | None, label: str, output: str) -> None:
    if found is None:
        raise InputError(
            f"{label}: its arrays look like no head, so there is no config to write. "
            "`detpost init` lists configs to start from."
        )
    if found.problem:
        raise InputError(f"{label}: no config was written, as it would not run. {found.problem}")
    if output == "-":
        click.echo(found.to_yaml(), nl=False)
        return
    with atomic_output(output) as file:
        file.write(encode_text(found.to_yaml()))
