"""`detpost info`."""

import json
import platform

import click
import numpy as np

from detpost import __version__, backend


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool) -> None:
    """Show the version, the SIMD level and the GPU.

    Where there is no usable GPU, it says why.

    \b
    Example:
      detpost info
    """
    count, description = backend.gpu_status()
    facts = {
        "version": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "simd": backend.simd_level(),
        "simd_levels": backend.simd_levels(),
        "threads": backend.get_threads(),
        "gpu_count": count,
        "gpu": description,
        "configs": str(backend.INSTALL_FOLDER / "configs"),
    }
    if as_json:
        click.echo(json.dumps(facts))
        return
    lines = {
        "detpost": f"{__version__} (Python {facts['python']}, NumPy {facts['numpy']})",
        "SIMD": f"{facts['simd']} (this CPU runs {', '.join(backend.simd_levels())})",
        "threads": facts["threads"],
        "GPU": description if count else f"none: {description}",
        "configs": facts["configs"],
    }
    for label, text in lines.items():
        click.echo(f"{label:9}{text}")
