"""Like files run as batches. Results and messages must be those of each file alone."""

import subprocess
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from commandline import invoke, start, visible

from detpost import Pipeline
from detpost.backend.loading import READS_LIKE_FILES, LikeFiles
from detpost.base.npz.skeleton import read_skeleton
from detpost.batch.stacking import Stacking
from detpost.batch.worker import Worker

pytestmark = pytest.mark.usefixtures("in_tmp_path")
compiled_reader = pytest.mark.skipif(not READS_LIKE_FILES, reason="no carry-less multiplication")


def made_arrays(number, rows=40, images=1):
    rng = np.random.default_rng(number)
    pred = rng.random((images, 7, rows), np.float32)
    pred[:, :4] *= 60
    return {"pred": pred, "image_hw": rng.integers(50, 99, (images, 2))}


def write_all(make, count=48, save=np.savez):
    Path("in").mkdir()
    for number in range(count):
        save(f"in/{number:03}", **make(number))
    stages = [{"yolo": {"variant": "v8"}}, {"rescale": {"mode": "stretch", "input_hw": [64, 64]}}]
    Path("config.yaml").write_text(Pipeline(stages).to_yaml())


@pytest.fixture
def compare(monkeypatch):
    """Runs the folder with and without batches. Returns the messages, and how many ran alone."""

    def run(*flags, device="cpu", status=0, output="out.npz", threads=1):
        results, alone, original = [], [], Worker.run_alone
        for stacks in (False, True):
            with monkeypatch.context() as patch:
                if stacks:
                    patch.setattr(Worker, "run_alone", lambda *a: alone.append(1) or original(*a))
                else:
                    patch.setattr(Stacking, "of", lambda *_: None)
                where = ["--device", device if stacks else "cpu", "--threads", threads]
                command = ["run", "-c", "config.yaml", "in", "-qo", output, *where, *flags]
                done = invoke(*command, status=status)
            files = sorted(Path(output).glob("[!.]*")) if output[-1] == "/" else [Path(output)]
            results.append((done.stderr, [file.read_bytes() for file in files]))
        assert results[0] == results[1]
        return results[0][0], len(alone)

    return run


def damage(path, at):
    content = bytearray(Path(path).read_bytes())
    content[at] ^= 1
    Path(path).write_bytes(content)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("output", ["out.npz", "out/"])
def test_a_mixed_folder_gives_what_its_files_give_alone(compare, device, output, threads):
    write_all(lambda number: made_arrays(number, rows=50 if number in (20, 50, 51) else 40), 60)
    np.savez_compressed("in/025", **made_arrays(25))
    damage("in/030.npz", 600)
    np.savez("in/035", **made_arrays(35) | {"pred": np.full((1, 7, 40), np.nan, "f4")})
    np.savez("in/040", **made_arrays(40) | {"image_hw": np.array([[0, 9]])})
    Path("in/045.npz").write_bytes(bytes(Path("in/045.npz").stat().st_size))
    messages, alone = compare(
        "--keep-going", device=device, status=1, output=output, threads=threads
    )
    assert [line.split(":")[1] for line in messages.splitlines()] == [
        f" in/0{number}.npz" for number in (30, 35, 40, 45)
    ]
    assert "checksum" in messages and alone < 50


EXTRAS = {
    "unbatched": lambda n, a: {name: array[0] for name, array in a.items()},
    "several_images": lambda n, a: made_arrays(n, images=3),
    "one_size_for_three": lambda n, a: made_arrays(n, images=3) | {"image_hw": np.array([70, 80])},
    "numbers": lambda n, a: a | {"image_ids": np.array(1000 - n)},
    "names": lambda n, a: a | {"image_ids": np.array(["é" * (n % 7) + str(n)])},
    "extras": lambda n, a: a | {"frame": np.array(n), "depth": a["pred"][:, 0] * 2},
    "text_extras": lambda n, a: a | {"camera": np.array(["x" * (n // 20 + 1)])},
    "class_names": lambda n, a: a | {"class_names": np.array(["a", "b", "cd"[n // 30]])},
    "half": lambda n, a: a | {"pred": a["pred"].astype("f2")},
    "fortran": lambda n, a: a | {"pred": np.asfortranarray(a["pred"])},
}


@pytest.mark.parametrize("output", ["out.npz", "out/"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("kind", EXTRAS)
def test_files_as_loops_save_them_are_stacked(compare, kind, save, output):
    write_all(lambda number: EXTRAS[kind](number, made_arrays(number)), save=save)
    assert compare(output=output)[1] < 22


@pytest.mark.parametrize("apart", [1, 20])
def test_a_repeated_id_names_both_files(compare, apart):
    write_all(lambda n: made_arrays(n) | {"image_ids": np.array([n - apart * (n == 40)])})
    messages, _ = compare("--keep-going", status=1)
    assert f"in/040.npz: the image id '{40 - apart}' is also in in/0{40 - apart}.npz" in messages


@pytest.mark.parametrize(
    ("config", "sample"),
    [
        ("rpn", "rpn"),
        ("rpn_fpn", "rpn_fpn"),
        ("ssd", "ssd"),
        ("yolox_coco", "yolox"),
        ("detr_coco", "detr"),
        ("poses", "poses"),
    ],
)
def test_every_head_is_stacked(compare, sample_data, device, config, sample):
    arrays = {n: a for n, a in np.load(sample_data / f"{sample}.npz").items() if n != "image_ids"}
    Path("config.yaml").write_text(Pipeline.from_yaml(config).to_yaml())
    Path("in").mkdir()
    np.savez_compressed("in/000", **arrays) if sample == "poses" else np.savez("in/000", **arrays)
    for number in range(1, 20):
        Path(f"in/{number:03}.npz").hardlink_to("in/000.npz")
    assert compare(device=device)[1] == 16


def test_two_workers_on_one_gpu(compare, gpu):
    write_all(made_arrays, 120)
    assert compare(device="cuda:0,0", threads=2)[1] < 22


def like_files(path, same=()):
    with Path(path).open("rb") as file:
        arrays = dict(np.load(path))
        return LikeFiles(read_skeleton(file), {n: arrays[n] for n in same}, list(arrays))


@compiled_reader
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1"])
def test_the_reader_checks_every_value(device, dtype):
    rng = np.random.default_rng(0)
    for count in (1, 3, 31, 64, 65, 127, 1000, 300_001):
        values, into = rng.uniform(0, 200, count).astype(dtype), np.zeros(count, dtype)
        np.savez("a", values=values)
        reader = like_files("a.npz")
        assert reader.read(["a.npz"], {"values": into}) == 1 and np.array_equal(into, values)
        for at in {0, count - 1, *rng.integers(count, size=4)} if dtype != "u1" else ():
            for value in (np.nan, -np.inf, -np.finfo(dtype).max):
                np.savez("b", values=np.where(np.arange(count) == at, value, values).astype(dtype))
                assert reader.read(["b.npz"], {"values": into}) == np.isfinite(value)


@compiled_reader
def test_the_reader_takes_no_file_with_a_changed_bit_that_matters():
    arrays = {"a": np.arange(90, dtype="f4"), "b": np.arange(3)}
    np.savez("first", **arrays)
    reader, content = like_files("first.npz", ["b"]), Path("first.npz").read_bytes()
    taken = 0
    for at in range(len(content)):
        Path("other.npz").write_bytes(content)
        damage("other.npz", at)
        if reader.read(["other.npz"], {"a": (into := np.zeros(90, "f4"))}):
            taken += 1
            assert zipfile.ZipFile("other.npz").testzip() is None
            assert np.array_equal(into, arrays["a"])
    assert taken == 4 * 4 + 4  # four times, and the copy of a checksum that readers pass over
    assert reader.read(["first.npz", "missing.npz", "."], {"a": np.zeros(270, "f4")}) == 1


def test_a_signal_ends_a_kernel_and_leaves_nothing():
    rng = np.random.default_rng(0)
    boxes = rng.normal([100, 100, 300, 300], 30, (200_000, 4)).astype("f4")
    np.savez("a.npz", boxes=boxes, scores=rng.random(len(boxes), "f4"))
    Path("slow.yaml").write_text("stages: [soft_nms: {score_threshold: null}]")
    flags = "-o", "out", "--format", "dota", "--device", "cpu"
    with start("run", "-c", "slow.yaml", "a.npz", *flags, stderr=subprocess.PIPE) as process:
        try:
            while int(Path(f"/proc/{process.pid}/stat").read_text().split()[13]) < 150:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            process.terminate()
            assert process.wait(60) == 143
        finally:
            process.kill()
    assert (
        visible(Path()) == sorted(path.name for path in Path().iterdir()) == ["a.npz", "slow.yaml"]
    )
