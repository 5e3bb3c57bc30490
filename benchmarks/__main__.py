"""The one benchmark command: `python -m benchmarks --help`."""

import json
import subprocess
import sys
from pathlib import Path

import click

from benchmarks import operators, scaling
from detpost import backend

PARTS = ("operators", "scaling", "thinning", "commands", "sweep")


@click.command()
@click.option("--data", type=click.Path(exists=True), help="The full data set; else sample_data.")
@click.option(
    "--device",
    "devices",
    type=click.Choice(["cpu", "cuda"]),
    multiple=True,
    help="Default: the CPU, and the GPU if there is one.",
)
@click.option("--only", multiple=True, help="Operator workloads whose names begin so.")
@click.option("--peers/--no-peers", default=True, help="Time the installed peers too.")
@click.option(
    "--python",
    "pythons",
    type=(click.Choice(["paddle", "mxnet"]), str),
    multiple=True,
    help="A peer, and the interpreter of the environment that has it.",
)
@click.option("--json", "saved", type=click.Path(path_type=Path), help="Save the operator rows.")
@click.argument("parts", type=click.Choice(PARTS), nargs=-1)
def main(data, devices, only, peers, pythons, saved, parts):
    """Check results, then time detpost beside its peers. Without PARTS, all of them run."""
    devices = devices or ["cpu", *["cuda"] * bool(backend.gpu_status()[0])]
    hardware = {"cpu": f"one CPU thread, {backend.simd_level()}", "cuda": backend.gpu_status()[1]}
    rows = []
    for part in parts or (PARTS[:1] if only else PARTS):
        for device in devices if part in PARTS[:3] else [None]:
            click.echo(f"\n## {part}" + (f": {hardware[device]}\n" if device else "\n"))
            if part == "operators":
                rows += operators.run(data, device, only, dict(pythons), peers)
            elif part == "scaling":
                scaling.run(data, device)
            else:  # these time processes, or need one without torch's threads
                flags = ["--data", data] * bool(data) + ["--device", device] * bool(device)
                subprocess.run([sys.executable, "-m", f"benchmarks.{part}", *flags], check=True)
            if saved:
                saved.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
