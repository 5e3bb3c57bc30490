"""One .npy file, or a folder with one for each array."""

import os
from typing import BinaryIO

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.files import FilePath, reading
from detpost.base.npz.npy import array_from_npy
from detpost.base.npz.reader import read_exactly
from detpost.formats.catalog import ONLY_ARRAY, input_files


def read(file: BinaryIO) -> dict[str, Array]:
    return {ONLY_ARRAY: array_from_npy(read_whole(file))}


def read_folder(folder: FilePath) -> dict[str, Array]:
    paths = input_files(folder, ".npy")
    if not paths:
        raise InputError("there are no .npy files in it.")
    limits.ARRAY_COUNT.check(len(paths), "it has {} arrays")
    limits.ARRAY_BYTES.check(sum(map(os.path.getsize, paths)), "it has {} bytes of arrays")
    arrays = {}
    for path in paths:
        name = os.path.basename(path)
        with reading(name), open(path, "rb", buffering=0) as file:
            arrays[os.path.splitext(name)[0]] = read(file)[ONLY_ARRAY]
    return arrays


def read_whole(file: BinaryIO) -> Array:
    size = file.seek(0, os.SEEK_END)
    if not size:
        raise InputError("the file is empty.")
    limits.ARRAY_BYTES.check(size, "it has {} bytes of arrays")
    return read_exactly(file, 0, size)
