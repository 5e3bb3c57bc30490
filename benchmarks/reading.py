"""CPU time to read and check .npz files, beside numpy.load and each installed inflate library.

python benchmarks/reading.py [FILE.npz ...]
"""

import sys
import tempfile
import time
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import deflate
import numpy as np

from detpost.formats import read_arrays

REPEATS = 7


def milliseconds(call):
    times = []
    for _ in range(REPEATS):
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return np.median(times) * 1000


def inflaters():
    found = {"deflate": lambda data, size: deflate.crc32(deflate.deflate_decompress(data, size))}
    for name in ("zlib", "isal.isal_zlib", "zlib_ng.zlib_ng"):
        with suppress(ImportError):
            found[name.partition(".")[0]] = partial(inflate_like_zlib, import_module(name))
    return found


def inflate_like_zlib(module, data, size):
    return module.crc32(module.decompress(data, -zlib.MAX_WBITS, size))


def inflate_all(inflate, streams):
    return [inflate(data, size) for data, size in streams]


def numpy_load(path):
    with np.load(path) as file:
        return dict(file)


def measure(source, scratch):
    arrays, row = numpy_load(source), {}
    for kind, save in (("stored", np.savez), ("deflated", np.savez_compressed)):
        save(scratch, **arrays)
        for name, array in read_arrays(scratch).items():
            np.testing.assert_array_equal(array, arrays[name])
        row[f"{kind}: detpost"] = milliseconds(partial(read_arrays, scratch))
        row[f"{kind}: numpy"] = milliseconds(partial(numpy_load, scratch))
    with zipfile.ZipFile(scratch) as archive:
        members = [archive.read(name) for name in archive.namelist()]
    streams = [(zlib.compress(member)[2:-4], len(member)) for member in members]
    for name, inflate in inflaters().items():
        row[f"bare {name}"] = milliseconds(partial(inflate_all, inflate, streams))
    return row


if __name__ == "__main__":
    samples = sorted((Path(__file__).parents[1] / "sample_data").glob("*.npz"))
    with tempfile.TemporaryDirectory() as folder:
        for source in sys.argv[1:] or samples:
            print(Path(source).name)
            for name, value in measure(source, Path(folder, "copy.npz")).items():
                print(f"  {name:20}{value:9.2f} ms")
