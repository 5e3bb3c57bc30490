"""Inputs that could be cliffs, and how time and memory grow with size."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np

import detpost
from benchmarks import inputs, poses
from benchmarks.operators import check_one_answer, peak_megabytes
from benchmarks.timing import milliseconds, placed
from benchmarks.workloads import WORKLOADS, hough

F = np.float32
COUNT = 100_000


def crowd(data, count):
    tiles = inputs.tiled_crowd(data, -(-count // 8345))
    return {name: array[:count] for name, array in tiles.items()}


def arrangements(data):
    plain = crowd(data, COUNT)
    boxes, scores = plain["boxes"], plain["scores"]
    steps, rng = np.arange(COUNT), np.random.default_rng(0)
    giants, outlier = boxes.copy(), boxes.copy()
    giants[:: COUNT // 100] = np.r_[boxes.min(0)[:2], boxes.max(0)[2:]] + rng.normal(
        0, 300, (100, 4)
    )
    outlier[COUNT // 2] += 1e7
    return {
        "a crowd": plain,
        "identical boxes": {"boxes": np.tile(boxes[0], (COUNT, 1)), "scores": scores},
        "one chain": {
            "boxes": F(steps[:, None] * [3, 0, 3, 0] + [0, 0, 10, 10]),
            "scores": F(-steps),
        },
        "equal scores": {"boxes": boxes, "scores": np.ones(COUNT, F)},
        "100 image-sized boxes": {"boxes": giants, "scores": scores},
        "one box 1e7 px away": {"boxes": outlier, "scores": scores},
        "10,000 classes": {**plain, "labels": rng.integers(10_000, size=COUNT)},
        "10,000 images": {"boxes": boxes.reshape(-1, 10, 4), "scores": scores.reshape(-1, 10)},
        "10,000 images, flat": {**plain, "image_index": steps // 10},
    }


def suppress(arrays):
    return partial(detpost.suppress, **arrays, iou_threshold=0.4)


def timed(bind, arrays, device, **options):
    call = partial(bind(placed(arrays, device)), **options)
    check_one_answer(partial(bind(arrays), **options), call())
    return milliseconds(call, device, 0.25)


def cliffs(data, device):
    click.echo(f"\n| {COUNT:,} boxes, {device} | ms | Of a crowd's |\n|---|---|---|")
    times = {name: timed(suppress, a, device) for name, a in arrangements(data).items()}
    for name, ms in times.items():
        click.echo(f"| {name} | {ms:.3g} | {ms / times['a crowd']:.1f}× |")

    click.echo("\n| Input | ms | Usual setting, ms |\n|---|---|---|")
    given = suppress, crowd(data, COUNT), device
    for name, options, usual in (
        ("padded", {"padded": True, "max_detections": COUNT}, {}),
        ("with eta 0.999", {"iou_threshold": 0.7, "eta": 0.999}, {"iou_threshold": 0.7}),
    ):
        ms, usual = timed(*given, **options), timed(*given, **usual)
        click.echo(f"| the crowd, {name} | {ms:.3g} | {usual:.3g} |")
    for name in ("ssd-32", "yolo-eval-16"):
        workload = WORKLOADS[name]
        given = workload.bind, workload.load(data), device
        ms, usual = timed(*given, score_threshold=0), timed(*given)
        click.echo(f"| {name} at a score threshold of 0 | {ms:.3g} | {usual:.3g} |")
    filled, usual = hough(poses.filled, skip_pixels=10, refine=True), WORKLOADS["hough-refine"]
    ms, usual = (timed(own.bind, own.load(data), device) for own in (filled, usual))
    click.echo(f"| 3840 × 2160 map filled by one class | {ms:.3g} | {usual:.3g} |")
    spread = crowd(data, 60_000)
    pile = F(np.random.default_rng(0).normal([100, 100, 300, 300], 10, spread["boxes"].shape))
    ms, usual = (
        timed(lambda own: partial(detpost.matrix_nms, **own), {**spread, "boxes": boxes}, device)
        for boxes in (pile, spread["boxes"])
    )
    click.echo(f"| `matrix_nms` on one pile of 60,000 boxes | {ms:.3g} | {usual:.3g} |")


def _sized(kind, data, size):
    if kind == "boxes":
        return suppress, crowd(data, size)
    return WORKLOADS["proposals-1"].bind, inputs.rpn(data, size)


def _resident_megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def _host_megabytes(kind, data, size):
    """What the input and one call add to a new process's peak. Linux only."""
    bind, arrays = _sized(kind, data, 1)
    detpost.set_threads(1)
    bind(arrays)()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = _resident_megabytes("VmRSS")
    bind(_sized(kind, data, size)[1])()
    return _resident_megabytes("VmHWM") - before


def growth(data, device):
    click.echo("\n| Ten times the | ms | Time | MB | Memory |\n|---|---|---|---|---|")
    for kind, size in (("boxes", COUNT), ("images", 16)):
        times, memory = [], []
        for count in (size, 10 * size):
            bind, arrays = _sized(kind, data, count)
            times.append(timed(bind, arrays, device))
            if device != "cpu":
                memory.append(peak_megabytes(bind(placed(arrays, device))))
                continue
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                memory.append(fresh.submit(_host_megabytes, kind, data, count).result())
        pairs = (f"{a:.3g} → {b:.3g} | {b / a:.1f}×" for a, b in (times, memory))
        click.echo(f"| {kind}, from {size:,} | {' | '.join(pairs)} |")


def run(settings):
    detpost.set_threads(1)
    for device in settings.devices:
        cliffs(settings.data, device)
        growth(settings.data, device)
