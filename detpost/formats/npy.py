"""One .npy file, or a folder with one for each array."""

import os
from typing import BinaryIO

from detpost import limits
from detpost.backend.arrays import Array
from detpost.detections import reading
from detpost.detections.files import FilePath
from detpost.detections.npy import array_from_npy
from detpost.detections.npz_reader import read_exactly
from detpost.errors import InputError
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
