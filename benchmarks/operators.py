"""Checks each operator workload, then times it beside the installed peers."""

import os
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import numpy as np

import detpost
from benchmarks.timing import milliseconds, placed, side_by_side
from benchmarks.workloads import WORKLOADS
from detpost import backend
from detpost.base.arrays import to_numpy

# torchvision's NMS on the CPU is quadratic: minutes for each call beyond this.
MOST_BOXES_FOR_TORCHVISION = 100_000
# OpenCV gives a rotated box inside another an IoU of 1, and so keeps fewer.
COMPUTE_SOMETHING_ELSE = ("OpenCV",)


def arrays_of(result):
    if isinstance(result, detpost.Detections):
        return [
            to_numpy(a) for a in (result.boxes, result.scores, result.labels, result.source_index)
        ]
    return [to_numpy(result)]


def check_one_answer(workload, arrays, result):
    """The result has the bytes that the plainest CPU path gives."""
    level = backend.simd_level()
    backend.set_simd_level("baseline")
    try:
        expected = workload.call(arrays)
    finally:
        backend.set_simd_level(level)
    for ours, plain in zip(arrays_of(result), arrays_of(expected), strict=True):
        assert ours.tobytes() == plain.tobytes(), "the devices or SIMD levels disagree"


def check_agreement(result, theirs, peer):
    """Peers break ties and round in their own ways, which may change a few rows."""
    if isinstance(result, detpost.Detections):
        result, theirs = result.scores, np.concatenate([to_numpy(image[1]) for image in theirs])
    ours, theirs = (Counter(to_numpy(rows).ravel().tolist()) for rows in (result, theirs))
    assert (ours & theirs).total() >= 0.99 * (ours | theirs).total(), f"{peer} disagrees"


def time_elsewhere(python, peer, arrays):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "input.npz"), **arrays)
        command = [python, "-m", "benchmarks.other_environment", peer, Path(folder, "input.npz")]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        root = Path(__file__).parents[1]
        done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{peer} failed:\n{done.stderr[-1000:]}")
    return float(done.stdout.split()[-1])


def peer_calls(workload, arrays, result, device):
    calls = {}
    for peer, prepare in workload.peers.items():
        if device != "cpu" and peer != "torchvision":
            continue
        if (
            device == "cpu"
            and peer == "torchvision"
            and len(arrays.get("boxes", ())) > MOST_BOXES_FOR_TORCHVISION
        ):
            continue
        try:
            call = prepare(arrays, device)
        except ImportError:
            continue
        if workload.check is None and peer not in COMPUTE_SOMETHING_ELSE:
            check_agreement(result, call(), peer)
        calls[peer] = call
    return calls


def on_threads(count, call):
    detpost.set_threads(count)
    try:
        return call()
    finally:
        detpost.set_threads(1)


def peak_megabytes(call):
    """GPU memory for workspace and result. A new thread starts without a workspace."""
    import torch

    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: [len(call()) for _ in range(2)]).result()
    torch.cuda.synchronize()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def measure(name, data, device, pythons, with_peers):
    workload = WORKLOADS[name]
    arrays = workload.load(data)
    call = partial(workload.call, placed(arrays, device))
    detpost.set_threads(1)
    result = call()
    check_one_answer(workload, arrays, result)
    if workload.check:
        workload.check(result, arrays)
    batch = isinstance(result, detpost.Detections) and not name.startswith("hough")
    calls = {
        "detpost": call,
        **(peer_calls(workload, arrays, result, device) if with_peers else {}),
    }
    if device == "cpu" and batch and result.image_count > 1:
        calls["two threads"] = partial(on_threads, 2, call)
    times = side_by_side(calls, device)
    if device == "cpu" and with_peers and (peer := workload.elsewhere) in pythons:
        times[peer] = time_elsewhere(pythons[peer], peer, arrays)
    row = {"name": name, "device": device, "ms": times.pop("detpost"), "peers": times}
    if "two threads" in times:
        row["note"] = f"{row['ms'] / times.pop('two threads'):.2f}× with two threads"
    elif device != "cpu" and batch:
        row["note"] = f"padded {milliseconds(partial(call, padded=True), device):.3f}"
    elif device != "cpu" and name.startswith("nms"):
        row["note"] = f"{peak_megabytes(call):.0f} MB"
    return row


def report(row):
    workload, ours = WORKLOADS[row["name"]], row["ms"]
    ratio = min(row["peers"].values()) / ours if row["peers"] else None
    target, verdicts = "", ("missed", "met")
    if row["device"] != "cpu" and (most := workload.gpu_target_ms):
        target = f"{most:g} ms, {verdicts[ours <= most]}"
    elif row["device"] == "cpu" and (least := workload.cpu_target_ratio) and ratio:
        target = f"{least:g}×, {verdicts[ratio >= least]}"
    others = ", ".join(
        f"{peer} {ms:.4g}" for peer, ms in sorted(row["peers"].items(), key=lambda p: p[1])
    )
    cells = [
        row["name"],
        f"{ours:.3g}",
        others,
        f"{ratio:.1f}×" if ratio else "",
        target,
        row.get("note", ""),
    ]
    click.echo(f"| {' | '.join(cells)} |")


def run(data, device, prefixes, pythons, with_peers):
    click.echo(
        "| Workload | detpost, ms | Peers, ms | Ahead | Target | Also |\n" + "|---" * 6 + "|"
    )
    rows = []
    for name in WORKLOADS:
        if name.startswith(prefixes or ""):
            rows.append(measure(name, data, device, pythons, with_peers))
            report(rows[-1])
    return rows
