"""The least that a run over many files must do: each part timed alone, spread over every core."""

import struct
import time
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import detpost
from detpost import backend
from detpost.base.npz.zip import crc32, inflate


def kernel(rpn: dict) -> detpost.Detections:
    return detpost.proposals(rpn["scores"], rpn["deltas"], rpn["anchors"], rpn["im_shape"])


def seconds(paths: list[Path], rpn: dict, result: bytes, output: Path) -> dict[str, np.ndarray]:
    """Wall and CPU time of each part.

    `paths` go round the images of `rpn`. `result` is written once for each.
    """
    images, threads = len(rpn["scores"]), backend.get_threads()
    members = [_members(path) for path in paths[:images]]
    largest = max(path.stat().st_size for path in paths[:images])
    buffers = [memoryview(bytearray(largest)) for _ in range(threads)]
    output.mkdir()

    def read(number: int) -> None:
        content = buffers[number % threads]
        with paths[number].open("rb", buffering=0) as file:
            file.readinto(content)
        for start, member in members[number % images]:
            data = content[start : start + member.compress_size]
            if member.compress_type:
                data = inflate(data, member.file_size)
            assert crc32(data) == member.CRC

    def write(number: int) -> None:
        (output / paths[number].name).write_bytes(result)

    calls = -(-len(paths) // images)
    times = {"reading": _spread(read, range(len(paths)), threads)}
    backend.set_threads(1)
    times["kernel"] = _spread(lambda _: kernel(rpn), range(calls), threads)
    times["kernel"] *= len(paths) / (calls * images)
    backend.set_threads(threads)
    times["writing"] = _spread(write, range(len(paths)), threads)
    return times


def _members(path: Path) -> list[tuple[int, zipfile.ZipInfo]]:
    """Where each array's data begins, so that no parsing is timed."""
    content = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return [
            (at + 30 + sum(struct.unpack_from("<HH", content, at + 26)), member)
            for member in archive.infolist()
            for at in [member.header_offset]
        ]


def _spread(work: Callable[[int], object], numbers: Sequence[int], threads: int) -> np.ndarray:
    def share(first: int) -> None:
        for number in numbers[first::threads]:
            work(number)

    with ThreadPoolExecutor(threads) as pool:
        start = _clocks()
        list(pool.map(share, range(threads)))
        return _clocks() - start


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])
