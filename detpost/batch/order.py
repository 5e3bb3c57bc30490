"""The order of a run's results in their folder, so that merging them gives the single run's."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from detpost.detections import atomic_output
from detpost.errors import warn

_FILE = ".detpost-done-order"


def note_order(folder: str, results: Sequence[str], sharded: bool) -> None:
    """`results` are the paths of the whole run. Every shard writes the same list."""
    names = [Path(path).name for path in results]
    if sharded or names != sorted(names):
        with atomic_output(Path(folder, _FILE)) as file:
            file.write(b"\0".join(map(os.fsencode, names)))
    else:
        with suppress(FileNotFoundError):
            Path(folder, _FILE).unlink()


def in_run_order(folder: str, paths: list[str]) -> list[str]:
    """A folder's files in the noted order, if all are of that run. Warns of those it lacks."""
    try:
        names = os.fsdecode(Path(folder, _FILE).read_bytes()).split("\0")
    except FileNotFoundError:
        return paths
    present = {Path(path).name: path for path in paths}
    if not present.keys() <= set(names):
        return paths
    if missing := [name for name in names if name not in present]:
        message = (
            f"{folder} lacks {len(missing):,} of its run's {len(names):,} results, such as "
            f"{missing[0]}. A shard may have failed, or may still be running."
        )
        warn(message)
    return [present[name] for name in dict.fromkeys(names) if name in present]
