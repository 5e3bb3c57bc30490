"""From the INPUT arguments of a command to the inputs that they mean, in a fixed order."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError, warn
from detpost.base.files import reading
from detpost.batch.resume import flaws_of_parts, latest_run, stamp
from detpost.formats import folder_format, read_arrays
from detpost.formats.catalog import ONLY_ARRAY, input_files, named_format
from detpost.formats.image_ids import stem_of
from detpost.formats.inputs import STANDARD_INPUT, display_name


class Source(NamedTuple):
    """One input: a file, or a folder that a format reads as a whole."""

    path: str
    label: str
    """What messages call it."""
    stem: str
    """What its images and its result are named after."""
    size: int
    position: int
    """Among all inputs of the run."""
    origin: str = ""
    """The folder, pattern or list that named it, or else the folder that it is in."""
    stamp: str = ""
    """Of the file before it was read."""


def expand_inputs(
    arguments: Sequence[str],
    format: str | None = None,
    beside: Iterable[str] = (),
    strict: bool = False,
) -> list[Source]:
    """Arguments keep their order; the files of a folder or glob are sorted by name.

    A named file that is missing is listed all the same, and fails when its turn comes. Folders
    and globs pass over the files `beside`, so that anchors.npz may lie among the inputs.
    Results that are not one complete run of one config get a warning, or if `strict` an error.
    """
    others, paths = {os.path.abspath(path) for path in beside}, []
    origins = []
    for argument in arguments:
        for path in _expand(argument, format):
            if path == argument or not others or os.path.abspath(path) not in others:
                paths.append(path)
                origins.append(os.path.dirname(path) if path == argument else argument)
    if not paths:
        raise InputError("there are no inputs, apart from the files of --with and --images.")
    if paths.count(STANDARD_INPUT) > 1:
        raise ConfigError("standard input (-) can be read only once.")
    for flaw in _flaws(paths, set(arguments)):
        if strict:
            raise InputError(flaw)
        warn(flaw)
    return list(map(_source, paths, range(len(paths)), origins))


def read_common(paths: Iterable[str]) -> dict[str, Array]:
    """The arrays of the `--with` files. One that has no name takes its file's: anchors.npy."""
    common: dict[str, Array] = {}
    for path in paths:
        arrays = read_arrays(path)
        if list(arrays) == [ONLY_ARRAY]:
            arrays = {stem_of(path): arrays[ONLY_ARRAY]}
        if twice := sorted(common.keys() & arrays.keys()):
            raise InputError(f"{path}: an earlier --with file also has an array '{twice[0]}'.")
        common |= arrays
    return common


def _source(path: str, position: int, origin: str) -> Source:
    try:
        status = os.stat(path)
        size, stamped = status.st_size, stamp(status)
    except (OSError, ValueError):
        size, stamped = 0, ""
    return Source(path, str(display_name(path)), stem_of(path), size, position, origin, stamped)


def _flaws(paths: list[str], named: set[str]) -> Iterator[str]:
    """Of each folder that is merged, as a whole or in part. One file that is named is no merge."""
    folders: dict[str, dict[str, None]] = {}
    for path in paths:
        folder, _, name = path.rpartition(os.sep)
        folders.setdefault(folder, {})[name] = None
    for folder, names in folders.items():
        if len(names) > 1 or os.path.join(folder, *names) not in named:
            yield from flaws_of_parts(folder, names)


def _expand(argument: str, format: str | None, *, listed: bool = False) -> Iterator[str]:
    if argument == STANDARD_INPUT:
        yield argument
    elif os.path.isdir(argument):
        yield from _folder(argument, format)
    elif os.path.lexists(argument):
        yield argument
    elif argument.startswith("@") and not listed:
        for line in _list_file(argument[1:]):
            yield from _expand(line, format, listed=True)
    elif _is_pattern(argument):
        from glob import glob

        matches = sorted(glob(os.path.expanduser(argument), recursive=True))
        if not matches:
            raise InputError(f"{argument}: no file matches this pattern.")
        for match in matches:
            yield from _expand(match, format)
    else:
        yield argument


def _list_file(path: str) -> list[str]:
    """One path or glob on each line: relative to the working folder, or else to the list."""
    from glob import escape, iglob

    from detpost.base.text import read_text

    with reading(path):
        lines = [line.strip() for line in read_text(path).split("\n")]
        lines = [line for line in lines if line and (line[0] != "#" or os.path.exists(line))]
        if not lines:
            raise InputError("the list names no inputs.")
    folder, paths = os.path.dirname(path), []
    for line in lines:
        if len(line) > 2 and line[0] == line[-1] == '"' and not os.path.exists(line):
            line = line[1:-1]
        readings = [line, os.path.join(folder, line)]
        found = next(filter(os.path.lexists, readings), None)
        if found is None and _is_pattern(line):
            patterns = [os.path.expanduser(line), os.path.join(escape(folder), line)]
            found = next((p for p in patterns if next(iglob(p, recursive=True), None)), None)
        paths.append(found or line)
    return paths


def _is_pattern(argument: str) -> bool:
    return any(mark in argument for mark in "*?[")


def _folder(folder: str, format: str | None) -> list[str]:
    """The folder itself if it is one input; else its files; else its folders that are inputs."""
    whole = folder_format(folder)
    wanted = named_format(format) if format else None
    if wanted.many_files or wanted.name == whole if wanted else whole:
        return [folder]
    paths = input_files(folder)
    if wanted:
        paths = [path for path in paths if path.lower().endswith(wanted.extensions)]
    if not paths:
        inside = sorted(entry.path for entry in os.scandir(folder) if entry.name[0] != ".")
        paths = [path for path in inside if os.path.isdir(path) and folder_format(path)]
    if not paths:
        raise InputError(
            f"{folder}: there are no inputs directly in this folder. For those further down, "
            f"pass a pattern such as '{os.path.join(folder, '**', '*.npz')}'."
        )
    places = {name: place for place, name in enumerate(latest_run(folder))}
    return sorted(paths, key=lambda path: places.get(path.rpartition(os.sep)[2], len(places)))
