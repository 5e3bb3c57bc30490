"""Checks each workload of a Python call, then times it beside the installed peers."""

import os
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from inspect import signature
from pathlib import Path

import click
import numpy as np
from scipy.spatial import KDTree

import detpost
from benchmarks.peers import ON_THE_GPU
from benchmarks.timing import milliseconds, placed, print_head, print_row, side_by_side
from benchmarks.workloads import FULL_SIZE, WORKLOADS
from detpost import backend
from detpost.base.arrays import to_numpy

# torchvision's NMS on the CPU is quadratic: minutes for each call beyond this.
MOST_BOXES_FOR_TORCHVISION = 100_000
# OpenCV gives a rotated box inside another an IoU of 1, and so keeps fewer.
COMPUTE_SOMETHING_ELSE = ("OpenCV",)


def arrays_of(result):
    if isinstance(result, detpost.Detections):
        rows = result.boxes, result.scores, result.labels, result.source_index, result.poses
        rows += (result.keypoints, None if result.masks is None else result.masks.data)
        return [to_numpy(array) for array in rows if array is not None]
    return [to_numpy(array) for array in (result if isinstance(result, tuple) else [result])]


def check_one_answer(on_the_cpu, result):
    """The result has the bytes that the call `on_the_cpu` gives on its plainest path."""
    level = backend.simd_level()
    backend.set_simd_level("baseline")
    try:
        expected = on_the_cpu()
    finally:
        backend.set_simd_level(level)
    for ours, plain in zip(arrays_of(result), arrays_of(expected), strict=True):
        assert ours.tobytes() == plain.tobytes(), "the devices or SIMD levels disagree"


def _points(boxes, scores, labels=None):
    """Rows that are within 1 of each other on every axis where two detections are the same."""
    labels = np.zeros(len(scores)) if labels is None else to_numpy(labels)
    return np.c_[to_numpy(boxes) * 100, np.log(to_numpy(scores)) * 1e4, labels * 2]


def check_agreement(result, theirs, peer, ties):
    """Peers break ties and round in their own ways, which may change a few rows."""
    if isinstance(result, detpost.Detections):
        columns = [i if isinstance(i, tuple) else (i[:, :4], i[:, 4], i[:, 5]) for i in theirs]
        ours, theirs = _points(*arrays_of(result)[:3]), np.vstack([_points(*c) for c in columns])
        if ties:
            shared = (Counter(ours[:, 4]) & Counter(theirs[:, 4])).total()
        else:
            shared = (KDTree(theirs).query(ours, p=np.inf)[0] < 1).sum()
    else:
        ours = to_numpy(result)
        shared = np.isin(ours, to_numpy(theirs)).sum()
    most = max(len(ours), len(theirs))
    assert shared >= 0.99 * most, f"{peer} agrees on only {shared} rows of {most}"


def time_elsewhere(python, peer, arrays):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "input.npz"), **arrays)
        command = [python, "-Em", "benchmarks.other_environment", peer, Path(folder, "input.npz")]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        root = Path(__file__).parents[1]
        done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{peer} failed:\n{done.stderr[-1000:]}")
    return float(done.stdout.split()[-1])


def peer_calls(workload, arrays, result, device, settings):
    calls = {}
    for peer, prepare in workload.peers.items():
        if not settings.allows(peer) or (device != "cpu" and peer not in ON_THE_GPU):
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
            check_agreement(result, call(), peer, workload.ties)
        calls[peer] = call
    return calls


def on_threads(count, call):
    before = backend.get_threads()
    detpost.set_threads(count)
    try:
        return call()
    finally:
        detpost.set_threads(before)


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


def replayed(call):
    """The call's kernels as a CUDA graph, which leaves Python out."""
    import torch

    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    return lambda: (graph.replay(), result)


def remark(name, call, result, device):
    """What else is worth knowing of this workload."""
    if name.startswith("nms") and device != "cpu":
        return f"{peak_megabytes(call):.0f} MB"
    if not isinstance(result, detpost.Detections):
        return ""
    if device == "cpu" and result.image_count > 1:
        one, two = side_by_side({n: partial(on_threads, n, call) for n in (1, 2)}).values()
        return f"{one / two:.2f}× with two threads"
    if device != "cpu" and "padded" in signature(call).parameters and result.poses is None:
        padded = partial(call, padded=True)
        eager, graph = (milliseconds(own, device, 0.2) for own in (padded, replayed(padded)))
        return f"padded {eager:.3f}, as a graph {graph:.3f}"
    return ""


def measure(name, device, settings):
    workload = WORKLOADS[name]
    arrays = workload.load(settings.data)
    call = workload.bind(placed(arrays, device))
    result = call()
    check_one_answer(partial(on_threads, None, workload.bind(arrays)), result)
    if workload.check:
        workload.check(result, arrays)
    calls = {"detpost": call, **peer_calls(workload, arrays, result, device, settings)}
    times = side_by_side(calls, device)
    if device == "cpu" and (peer := workload.elsewhere) in settings.pythons:
        times[peer] = time_elsewhere(settings.pythons[peer], peer, arrays)
    ours, note = times.pop("detpost"), remark(name, call, result, device)
    others = ", ".join(f"{peer} {times[peer]:.4g}" for peer in sorted(times, key=times.get))
    ahead = f"{min(times.values()) / ours:.1f}×" if times else ""
    print_row(name, f"{ours:.3g}", others, ahead, note)
    return {"name": name, "device": device, "ms": ours, "peers": times, "note": note}


def run(settings):
    detpost.set_threads(1)
    rows, kind = [], " (simulated)" * (settings.rows[0] in FULL_SIZE)
    for device in settings.devices:
        title = "One CPU thread" if device == "cpu" else "GPU"
        print_head(title + kind, "detpost, ms", "Peers, ms", "Ahead", "Also")
        rows += [measure(name, device, settings) for name in settings.rows]
    return rows
