"""What `-o` and `--format` mean, for the commands that write results."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from detpost.base.errors import ConfigError, InputError
from detpost.batch.inputs import Source
from detpost.batch.outputs import Writer, protect_inputs
from detpost.cli.options import named_files
from detpost.formats import open_writer, output_format
from detpost.formats.catalog import data_file, input_files, named_format


def writes_one_each(flags: Mapping[str, Any], output: str | None) -> bool:
    """Whether each input gets its own result. Refuses formats and outputs that cannot be."""
    if flags["input_format"]:
        named_format(flags["input_format"])
    is_folder = output is not None and (output.endswith(("/", os.sep)) or os.path.isdir(output))
    format = output_format(None, flags["format"] or "npz") if is_folder else None
    if format is None:
        output_format(output, flags["format"])
    return format is not None and not format.many_files


def files_read(flags: Mapping[str, Any], sources: Sequence[Source]) -> list[str]:
    lists = [argument[1:] for argument in flags["inputs"] if argument.startswith("@")]
    read = [*(source.path for source in sources), *named_files(flags), *lists]
    for source in sources[:1]:
        if described := data_file(source.path):
            from detpost.formats.labels.yolo import split_files

            with suppress(InputError):  # Its reader will say so.
                read += map(str, split_files(described, flags.get("split")))
    return read


def protect_from_one(output: str | None, read: list[str]) -> None:
    """`protect_inputs` for a single result, which may be a folder of text files."""
    inside = input_files(output, ".txt") if output and os.path.isdir(output) else []
    protect_inputs([output or "-", *inside], read)


def open_output(output: str | None, flags: Mapping[str, Any]) -> AbstractContextManager[Writer]:
    """A writer to a file, or else a table on a terminal and a stream in a pipe."""
    format, identity = flags["format"], flags["identity_rotations"]
    if output is not None and output != "-":
        return open_writer(output, format, identity_rotations=identity)
    if sys.stdout.isatty() and format is None:
        from detpost.cli.table import TableWriter

        return TableWriter()
    if sys.stdout.isatty() and not output_format(None, format).text:
        raise ConfigError(f"the format {format} is not for a terminal. Pass -o FILE.")
    return open_writer(sys.stdout.buffer, format, identity_rotations=identity)
