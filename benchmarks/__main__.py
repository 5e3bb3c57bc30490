"""The one benchmark command: `python -m benchmarks --help`."""

import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from benchmarks import (
    commands,
    evaluation,
    operators,
    ratios,
    scaling,
    suppression,
    sweep,
    workloads,
)
from benchmarks.settings import Settings
from detpost import backend

# Each part's function, and the rows that can be chosen from it.
PARTS = {
    "full-size": (operators.run, workloads.FULL_SIZE),
    "commands": (commands.run, commands.JOBS),
    "ratios": (ratios.run, ratios.ROWS),
    "evaluation": (evaluation.run, evaluation.ROWS),
    "small": (operators.run, workloads.SMALL),
    "scaling": (scaling.run, ["scaling"]),
    "suppression": (suppression.run, ["suppression"]),
    "sweep": (sweep.run, ["sweep"]),
}
USUAL = "full-size", "commands", "ratios"
LISTING = "\n\n".join(f"\b\n{part}:\n  " + "\n  ".join(rows) for part, (_, rows) in PARTS.items())


def chosen_rows(names):
    chosen = {part: {} for part in PARTS}
    for name in names:
        pairs = [
            (part, row)
            for part, (_, rows) in PARTS.items()
            for row in rows
            if name in (part, "all") or f"{row}-".startswith(f"{name}-")
        ]
        if not pairs:
            raise click.UsageError(f"No part or row is called '{name}'. --help lists them.")
        for part, row in pairs:
            chosen[part][row] = None
    return {part: tuple(rows) for part, rows in chosen.items() if rows}


@click.command(epilog=LISTING)
@click.argument("names", nargs=-1)
@click.option(
    "--device",
    "devices",
    type=click.Choice(["cpu", "cuda"]),
    multiple=True,
    help="Default: the CPU, and the GPU if there is one.",
)
@click.option("--peer", "peers", multiple=True, help="Time only these peers, or `none`.")
@click.option(
    "--python",
    "pythons",
    type=(click.Choice(["paddle", "mxnet"]), str),
    multiple=True,
    help="A peer, and the interpreter of the environment that has it.",
)
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the commands' input files (30 GB) are made, and kept for the next run. "
    "Default: a temporary folder.",
)
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="A factor for the numbers of files.",
)
@click.option("--repeats", type=click.IntRange(1), default=3, help="Runs of each command.")
@click.option(
    "--cores",
    type=click.IntRange(0),
    multiple=True,
    default=[0, 4],
    help="Pin commands to so many cores; 0 is all. Default: 0 and 4.",
)
@click.option(
    "--data",
    type=click.Path(exists=True, path_type=Path),
    help="More real outputs than sample_data has; inputs.py names the files.",
)
@click.option("--json", "saved", type=click.Path(path_type=Path), help="Save the calls' rows.")
def main(names, devices, peers, pythons, folder, saved, **others):
    """Check results, then time detpost beside the peers that are installed.

    NAMES are parts, rows, the first words of rows (v8-eval), or `all`. The default is full-size,
    commands and ratios, whose inputs are simulated.
    """
    devices = devices or ("cpu", *["cuda"] * bool(backend.gpu_status()[0]))
    peers, measured = tuple(map(str.lower, peers)) or None, []
    click.echo(f"CPU: {backend.get_threads()} threads, {backend.simd_level()}")
    if "cuda" in devices:
        click.echo(f"GPU: {backend.gpu_status()[1]}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for part, rows in chosen_rows(names or USUAL).items():
            click.echo(f"\n## {part}")
            settings = Settings(rows, devices, peers, dict(pythons), folder=folder, **others)
            # Peers leave threads, GPU memory and environment variables behind.
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                measured += fresh.submit(PARTS[part][0], settings).result() or []
            if saved:
                saved.write_text(json.dumps(measured, indent=1))


if __name__ == "__main__":
    main()
