"""Times whole commands on folders of files, each run a process of its own."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import numpy as np

import detpost
from benchmarks import inputs, simulated, workloads
from benchmarks.timing import print_head, print_row
from detpost import backend

DETPOST = (
    [shutil.which("detpost")] if shutil.which("detpost") else [sys.executable, "-m", "detpost"]
)
DISTINCT_IMAGES = 30

# A child's peak memory starts from its parent's, so a small process stands in between.
_LAUNCHER = """
import os, sys, time
cores, *command = sys.argv[1:]
if int(cores):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of all its threads and processes. A busy machine disturbs this less."""
    megabytes: float
    """Of its largest process."""


def cost(*command, cores=0, printed=None):
    """What the command prints is added to the set `printed`."""
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, (cores, *command))]
    *output, figures = subprocess.check_output(launcher, text=True).splitlines()
    if printed is not None:
        printed.add("\n".join(output))
    return Cost(*map(float, figures.split()))


def typical(runs):
    return Cost(*map(median, zip(*runs, strict=True)))


class Job(NamedTuple):
    """A command on one-image files."""

    network: Callable
    files: int
    stage: dict
    common: Callable = dict
    """Makes the arrays for --with."""
    deflated: bool = False
    output: str = "out.npz"
    scoring: tuple = ()
    """The words of a command that scores the results, in place of `run`."""


def small_rpn(image):
    arrays = inputs.rpn(None, 2)
    return {n: a if n == "anchors" else a[image % 2][None] for n, a in arrays.items()}


_V8_EVAL = Job(simulated.yolov8, 5000, {"yolo": workloads.V8_EVAL})
_TEN_SETTINGS = "sweep", "--grid", "yolo.iou_threshold=0.3:0.75:0.05"
_FIVE_MORE = "--grid", "yolo.score_threshold=0.001,0.005,0.01,0.05,0.1"

JOBS = {
    "files-rpn-fpn": Job(
        simulated.rpn_fpn, 2000, {"proposals": workloads.RPN_FPN}, simulated.rpn_anchors
    ),
    "files-v8-eval": _V8_EVAL,
    "files-to-ap": _V8_EVAL._replace(scoring=("eval",)),
    "files-sweep-10": _V8_EVAL._replace(scoring=_TEN_SETTINGS),
    "files-sweep-50": _V8_EVAL._replace(scoring=(*_TEN_SETTINGS, *_FIVE_MORE)),
    "files-deflated": Job(simulated.yolov8, 1000, {"yolo": workloads.V8_EVAL}, deflated=True),
    "files-small-rpn": Job(small_rpn, 5000, {"proposals": {}}, output="out/"),
}


def make_files(job, count, folder):
    """The job's files, which go round a few images. Those of an earlier run are kept."""
    folder = folder / (job.network.__name__ + "-deflated" * job.deflated)
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number:06}.npz" for number in range(count)]

    def write(image):
        if missing := [path for path in paths[image::DISTINCT_IMAGES] if not path.exists()]:
            content = io.BytesIO()
            (np.savez_compressed if job.deflated else np.savez)(content, **job.network(image))
            for path in missing:
                path.with_suffix(".part").write_bytes(content.getbuffer())
                path.with_suffix(".part").rename(path)

    with ThreadPoolExecutor(backend.get_threads()) as threads:
        list(threads.map(write, range(DISTINCT_IMAGES)))
    return paths


def prepare(job, paths, scratch):
    """A function that runs the command on a device and returns its cost. It checks each result."""
    pipeline, common, output = detpost.Pipeline([job.stage]), job.common(), scratch / job.output
    (scratch / "config.yaml").write_text(pipeline.to_yaml())
    (scratch / "inputs.txt").write_text("\n".join(map(str, paths)))
    command = [*DETPOST, "run", "--config", scratch / "config.yaml", f"@{scratch}/inputs.txt"]
    if common:
        np.savez(scratch / "common.npz", **common)
        command += ["--with", scratch / "common.npz"]
    expected, digests = pipeline({**np.load(paths[-1]), **common}), set()

    def run_on(device, cores=0):
        taken = cost(*command, "-qo", f"{scratch}/{job.output}", "--device", device, cores=cores)
        results = sorted(output.glob("*.npz")) if output.is_dir() else [output]
        last = detpost.load(results[-1])
        assert len(results) * last.image_count == len(paths), "images are missing"
        last = last.images(last.image_count - 1, last.image_count)
        assert last.boxes.tobytes() == expected.boxes.tobytes(), "the command and the call disagree"
        digests.add(tuple(hashlib.sha256(path.read_bytes()).digest() for path in results))
        assert len(digests) == 1, f"{device} wrote other bytes than an earlier run"
        (shutil.rmtree if output.is_dir() else Path.unlink)(output)
        return taken

    return run_on


def prepare_scoring(job, paths, scratch):
    """As `prepare`, for a command that prints figures. Every device must print the same."""
    truth = simulated.yolov8_truth([number % DISTINCT_IMAGES for number in range(len(paths))])
    (scratch / "truth.json").write_text(json.dumps(truth))
    stages = [job.stage, {"rescale": {"mode": "stretch", "input_hw": simulated.YOLO_FRAME}}]
    (scratch / "config.yaml").write_text(detpost.Pipeline(stages).to_yaml())
    (scratch / "inputs.txt").write_text("\n".join(map(str, paths)))
    command = [*DETPOST, *job.scoring, "--config", scratch / "config.yaml", "-q"]
    command += [f"@{scratch}/inputs.txt", "--gt", scratch / "truth.json"]
    command += ["--images", scratch / "truth.json"]
    printed = set()

    def run_on(device, cores=0):
        taken = cost(*command, "--device", device, cores=cores, printed=printed)
        assert len(printed) == 1, f"{device} printed other figures than an earlier run"
        return taken

    return run_on


def on_devices(run_on, settings):
    """The typical cost on each device, and on `auto` where it has a choice. They take turns."""
    devices = [*settings.devices, *["auto"] * (len(settings.devices) > 1)]
    turns = [[run_on(device) for device in devices] for _ in range(settings.repeats)]
    return dict(zip(devices, map(typical, zip(*turns, strict=True)), strict=True))


def run(settings):
    available = backend.get_threads()
    pinned = [n for n in settings.cores if n < available and hasattr(os, "sched_setaffinity")]
    click.echo("\nThe inputs are simulated, but for files-small-rpn.")
    print_head("Job", "Files", "Cores", "Device", "Seconds", "CPU seconds", "Peak MB")
    for name in settings.rows:
        job = JOBS[name]
        paths = make_files(job, settings.scaled(job.files), settings.folder)
        size = f"{len(paths):,}, {sum(path.stat().st_size for path in paths) / 1e9:.3g} GB"
        with tempfile.TemporaryDirectory(dir=settings.folder) as scratch:
            run_on = (prepare_scoring if job.scoring else prepare)(job, paths, Path(scratch))
            for cores in pinned or [0]:
                for device, taken in on_devices(partial(run_on, cores=cores), settings).items():
                    times = f"{taken.seconds:.2f}", f"{taken.cpu_seconds:.2f}"
                    print_row(name, size, cores or available, device, *times, int(taken.megabytes))
