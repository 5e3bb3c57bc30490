"""A folder of like .npz files with a mutated member gives what its files give one by one."""

import io
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from damage import damaged

from detpost import InputError
from detpost.backend.loading import READS_LIKE_FILES, LikeFiles
from detpost.base.npz.reader import read_npz
from detpost.base.npz.skeleton import read_skeleton
from detpost.batch.stacking import Stacking
from detpost.cli import main

pytestmark = [
    pytest.mark.usefixtures("in_tmp_path"),
    pytest.mark.skipif(not READS_LIKE_FILES, reason="no carry-less multiplication"),
]
TYPES = ["f2", "f4", "f4", "f8", "u1", "i8", "?", "U1"]
SIZES = [0, 1, 3, 15, 16, 17, 63, 64, 65, 255, 257, 1000]


def saved(arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def with_other_values(data, rng):
    """Any bytes in a member, with the checksums that go with them."""
    skeleton, content = read_skeleton(io.BytesIO(data)), bytearray(data)
    member = rng.choice(list(skeleton.members.values()))
    end = member.start + member.size
    old = struct.pack("<I", zlib.crc32(data[member.start : end], member.header_crc))
    at = rng.randrange(member.start, max(end, member.start + 1))
    new = rng.choice([rng.randbytes(4), b"\xff" * 8, b"\x80\x7f", b"\x7c", bytes(8)])[: end - at]
    content[at : at + len(new)] = new
    crc = struct.pack("<I", zlib.crc32(content[member.start : end], member.header_crc))
    return bytes(content).replace(old, crc)


def mutated(data, rng):
    """Mostly of the same length, since the reader takes no other."""
    at = rng.choice([rng.randrange(len(data)), rng.randrange(190), -rng.randrange(2, 200)])
    kind = rng.randrange(8)
    if kind < 3:
        return with_other_values(data, rng)
    if kind < 6:
        return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
    if kind == 6:
        return (damaged(data[:300], rng) + data[300:]).ljust(len(data), b"\0")[: len(data)]
    return rng.choice([data[:at], data + b"\0", data[at:] + data[:at]])


def values_in(data):
    """By the reader that parses everything. None if it refuses."""
    try:
        return {name: array.tobytes() for name, array in read_npz(io.BytesIO(data)).items()}
    except InputError:
        return None


def try_reader(rng):
    """Whether the mutated file was taken."""
    noise = np.random.default_rng(rng.getrandbits(32))
    sizes = SIZES if rng.random() < 0.99 else [65_535, 65_536, 65_537]  # around its window
    models = {name: (rng.choice(sizes), rng.choice(TYPES)) for name in "abc"[: rng.randint(1, 3)]}

    def made(names):
        return {n: noise.uniform(0, 9, models[n][0]).astype(models[n][1]) for n in names}

    same = made([name for name in models if rng.random() < 0.2])
    finite = [name for name in models if rng.random() < 0.6 and name not in same]
    files = [saved(made(models) | same) for _ in range(3)]
    reader = LikeFiles(read_skeleton(io.BytesIO(files[0])), same, finite)
    victim = rng.randrange(3)
    whole, files[victim] = files[victim], mutated(files[victim], rng)
    for number, data in enumerate(files):
        Path(f"{number}.npz").write_bytes(data)
    into = {n: np.zeros((3, size), dtype) for n, (size, dtype) in models.items() if n not in same}
    count = reader.read(["0.npz", "1.npz", "2.npz"], into)
    assert count == 3 or (count == victim and files[victim] != whole)
    for number in range(count):
        ours = {name: array[number] for name, array in into.items()} | same
        if all(a.view("u4").max(initial=0) < 0x110000 for a in ours.values() if a.dtype == "U1"):
            assert values_in(files[number]) == {name: a.tobytes() for name, a in ours.items()}
        assert all(np.isfinite(ours[n]).all() for n in finite if ours[n].dtype.kind == "f")
    return count == 3


def test_the_compiled_reader_takes_only_what_the_full_reader_would(device, seeds):
    if device == "cuda":
        pytest.skip("the reader runs on the host")
    assert {try_reader(random.Random(seed)) for seed in seeds(300)} == {False, True}


def dump(number, extras):
    noise = np.random.default_rng(number)
    pred = noise.random((1, 6, 9), np.float32) * np.float32([60] * 4 + [1] * 2)[:, None]
    arrays = {
        "image_ids": np.array([f"{number:03}"]),
        "ratio": np.float32([0.5]),
        "frame": np.array(number),
        "class_names": np.array(["a", "b"]),
        "depth": noise.random((1, 9)),
    }
    return {"pred": pred, "image_hw": noise.integers(50, 99, (1, 2))} | {
        n: arrays[n] for n in extras
    }


def test_a_run_gives_what_its_files_give_alone(seeds, monkeypatch):
    stages = "yolo: {variant: v8}, rescale: {mode: stretch, input_hw: [64, 64]}"
    Path("config.yaml").write_text(f"stages: [{stages}]")
    Path("in").mkdir()
    read, stacked = Stacking.read, []
    monkeypatch.setattr(Stacking, "read", lambda *a: stacked.append(read(*a)) or stacked[-1])

    def outcome(flags):
        Path("out.npz").unlink(missing_ok=True)
        command = ["run", "-c", "config.yaml", "in", "-qo", "out.npz", "--device", "cpu", *flags]
        done = CliRunner().invoke(main, command, catch_exceptions=False)
        assert "fault in detpost" not in done.stderr
        return done.exit_code, done.stderr, [each.read_bytes() for each in Path().glob("out.npz")]

    for rng in map(random.Random, seeds(12)):
        extras = rng.sample(["image_ids", "ratio", "frame", "class_names", "depth"], 2)
        victims = rng.sample(range(14, 24), 3)
        for number in range(24):
            data = saved(dump(number, extras))
            Path(f"in/{number:03}.npz").write_bytes(
                mutated(data, rng) if number in victims else data
            )
        flags = ["--threads", "1", *["--keep-going"] * (rng.random() < 0.8)]
        with monkeypatch.context() as patch:
            patch.setattr(Stacking, "of", lambda *_: None)
            expected = outcome(flags)
        assert outcome(flags) == expected
    assert any(stacked)
