"""detpost against yardsticks that every machine has, so that figures compare between machines."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from isal.isal_zlib import crc32

import detpost
from benchmarks import bop, boxes_3d, evaluation, inputs, simulated, workloads
from benchmarks.commands import DETPOST, JOBS, Job, cost, make_files, on_devices, prepare
from benchmarks.operators import check_one_answer, on_threads
from benchmarks.timing import print_head, print_row, side_by_side
from detpost import backend

# Each function yields rows: the job, its seconds, the yardstick, and the yardstick's seconds.

_JSON_LOAD = sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))"


def read_and_checksum(paths):
    threads, largest = backend.get_threads(), max(path.stat().st_size for path in paths)

    def read(first):
        buffer = memoryview(bytearray(largest))
        for path in paths[first::threads]:
            with path.open("rb", buffering=0) as file:
                crc32(buffer[: file.readinto(buffer)])

    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, range(threads)))
    return time.perf_counter() - start


def folder(settings, scratch):
    job = Job(simulated.yolov8, 5000, {"yolo": workloads.V8})
    paths = make_files(job, settings.scaled(job.files), settings.folder)
    (scratch / "one").mkdir()
    many, one = prepare(job, paths, scratch), prepare(job, paths[:1], scratch / "one")
    turns = [
        (many("cpu").seconds, one("cpu").seconds, read_and_checksum(paths[1:]))
        for _ in range(settings.repeats)
    ]
    whole, start_up, reading = map(median, zip(*turns, strict=True))
    name = f"{len(paths):,} stored v8 files on the CPU, less one"
    yield name, whole - start_up, "reading and checksumming", reading


def _beside(workload, arrays, yardstick, calls):
    """Seconds for one call of each on one thread, timed `calls` at a time."""

    def repeat(call):
        for _ in range(calls):
            call()

    ours = workload.bind(arrays)
    check_one_answer(workload.bind(arrays), ours())
    pair = {"ours": partial(repeat, ours), "yardstick": partial(repeat, yardstick)}
    return [ms / 1000 / calls for ms in on_threads(1, partial(side_by_side, pair)).values()]


def tiny_call(settings, scratch):
    workload = workloads.FULL_SIZE["v8-pipeline-1"]
    arrays = workload.load(None)
    best = np.sort(np.argsort(-arrays["pred"][0, 4:].max(0))[:16])
    arrays["pred"] = np.ascontiguousarray(arrays["pred"][..., best])
    ours, numpy = _beside(workload, arrays, np.ones(16, "f4").sum, 100)
    yield "v8-pipeline on 16 rows", ours, "NumPy's sum of 16 numbers", numpy


def one_pass(settings, scratch):
    workload = workloads.FULL_SIZE["v8-1"]
    arrays = workload.load(None)
    ours, numpy = _beside(workload, arrays, arrays["pred"].max, 10)
    yield "v8-1 on one thread", ours, "NumPy's max of its input", numpy


def start_up(settings, scratch):
    arrays, small, output = inputs.crowd(None, 1000), scratch / "small.npz", scratch / "kept.npz"
    np.savez(small, **arrays)
    commands = [*DETPOST, "nms", small, "-qo", output], [sys.executable, "-c", "import numpy"]
    turns = [[cost(*c).seconds for c in commands] for _ in range(1 + 3 * settings.repeats)]
    np.testing.assert_array_equal(detpost.load(output).source_index, detpost.nms(**arrays))
    ours, numpy = map(median, zip(*turns[1:], strict=True))
    yield "detpost nms on a small file", ours, "importing NumPy", numpy


def json_to_json(settings, scratch):
    job = evaluation.JOBS["eval-boxes"]
    _, results = evaluation.make_files(job, settings.scaled(job.images), settings.folder)
    output = scratch / "kept.json"
    commands = [*DETPOST, "nms", results, "-qo", output], [*_JSON_LOAD, results]
    turns = [[cost(*c).seconds for c in commands] for _ in range(settings.repeats)]
    found = detpost.read(results)
    groups = found.image_index * (job.classes + 1) + found.labels
    kept = np.sort(detpost.nms(found.boxes, found.scores, labels=groups))
    np.testing.assert_array_equal(detpost.read(output).boxes, found.boxes[kept])
    ours, standard = map(median, zip(*turns, strict=True))
    yield f"detpost nms on {len(found):,} COCO records", ours, "json.load of them", standard


def sweep_of_results(settings, scratch):
    job = evaluation.JOBS["eval-boxes"]
    truth, results = evaluation.make_files(job, settings.scaled(2000), settings.folder)
    detpost.read(results).save(saved := scratch / "results.npz")
    grid = "--grid", "nms.iou_threshold=0.3:0.75:0.05"
    commands = [*DETPOST, "sweep", saved, "--gt", truth, *grid, "-q"], [*_JSON_LOAD, results]
    turns = [[cost(*c).seconds for c in commands] for _ in range(settings.repeats)]
    ours, standard = map(median, zip(*turns, strict=True))
    yield "detpost sweep of 10 NMS settings on an .npz", ours, "json.load of its records", standard


def _auto(name, run_on, settings):
    times = {device: taken.seconds for device, taken in on_devices(run_on, settings).items()}
    auto = times.pop("auto", None) or median(
        run_on("auto").seconds for _ in range(settings.repeats)
    )
    others = ", ".join(f"{device} {seconds:.2f} s" for device, seconds in times.items())
    return f"auto, {name}", auto, f"the best of {others}", min(times.values())


def auto_on_files(settings, scratch):
    job = JOBS["files-v8-eval"]
    paths = make_files(job, settings.scaled(job.files), settings.folder)
    for count in sorted({1, *(max(1, len(paths) // share) for share in (50, 5, 1))}):
        yield _auto(f"{count:,} v8-eval files", prepare(job, paths[:count], scratch), settings)


def auto_on_boxes(settings, scratch):
    source = scratch / "boxes.npz"
    command = *DETPOST, "nms", source, "--iou-threshold", 0.4, "-qo", scratch / "kept.npz"
    for tiles in sorted({1, *map(settings.scaled, (120, 240, 960))}):
        np.savez(source, **(arrays := inputs.tiled_crowd(settings.data, tiles)))
        name = f"one file of {len(arrays['boxes']):,} boxes"
        yield _auto(name, partial(cost, *command, "--device"), settings)


ROWS = {
    "folder": folder,
    "tiny-call": tiny_call,
    "one-pass": one_pass,
    "start-up": start_up,
    "nms-json": json_to_json,
    "sweep-npz": sweep_of_results,
    "auto-files": auto_on_files,
    "auto-boxes": auto_on_boxes,
    "bop": bop.recalls,
    "nms-3d": boxes_3d.nms,
}


def run(settings):
    print_head("Job", "ms", "Yardstick", "ms", "Ratio")
    for row in settings.rows:
        with tempfile.TemporaryDirectory(dir=settings.folder) as scratch:
            for name, ours, yardstick, theirs in ROWS[row](settings, Path(scratch)):
                times = f"{ours * 1000:.4g}", yardstick, f"{theirs * 1000:.4g}"
                print_row(name, *times, f"{ours / theirs:.2f}×")
