"""What the tests of commands share."""

import subprocess
import sys

import numpy as np
from click.testing import CliRunner

from detpost.cli import main

COMMAND = [sys.executable, "-m", "detpost"]


def invoke(*arguments, status=0, stdin=None):
    """Run a command in this process, and check its exit status."""
    done = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert done.exit_code == status, done.stderr
    assert "fault in detpost" not in done.stderr, done.stderr
    return done


def start(*arguments, **options):
    """Run a command as a process of its own."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **options)


def crowd(seed, count=50):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 100, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 40, (count, 2))])
    return {"boxes": boxes.astype(np.float32), "scores": rng.random(count, np.float32)}


def write_crowds(folder, count):
    """Inputs for `nms` of three different lengths, named 000.npz, 001.npz and so on."""
    folder.mkdir(exist_ok=True)
    for number in range(count):
        np.savez(folder / f"{number:03}.npz", **crowd(number, 50 + number % 3))
    return sorted(folder.iterdir())


def visible(folder):
    return sorted(
        path.name for path in folder.iterdir() if not path.name.startswith(".detpost-done")
    )
