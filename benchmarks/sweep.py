"""Times `detpost sweep` on 50 settings.

detpost runs as a process of its own, start-up and 1,000 resamples of each setting included. The
peer is a torchvision and pycocotools loop that decodes once, timed without its imports. Every
setting's AP must agree before a ratio is printed.
"""

import contextlib
import io
import json
import subprocess
import time
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.commands import DETPOST
from benchmarks.inputs import SAMPLE_DATA
from benchmarks.timing import print_head, print_row

IOU_THRESHOLDS = (0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75)
SCORE_THRESHOLDS = (0.001, 0.005, 0.01, 0.05, 0.1)
AP_TOLERANCE = 2e-4  # torchvision orders equal scores arbitrarily, and its exp rounds differently.


def ours(outputs: Path, truth: Path) -> tuple[float, dict]:
    grid = {"iou_threshold": IOU_THRESHOLDS, "score_threshold": SCORE_THRESHOLDS}
    flags = [f"--grid=yolo.{name}={','.join(map(str, values))}" for name, values in grid.items()]
    command = [*DETPOST, "sweep", "--config=yolox_coco", outputs, "--gt", truth, *flags]
    start = time.perf_counter()
    printed = subprocess.check_output([*command, "--device=cpu", "--json"])
    seconds = time.perf_counter() - start
    return seconds, {tuple(s["options"].values()): s["AP"] for s in json.loads(printed)["settings"]}


def peer(outputs: Path, truth: Path) -> tuple[float, dict]:
    import torch
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval
    from torchvision.ops import batched_nms

    start = time.perf_counter()
    arrays, judge = dict(np.load(outputs)), COCO(truth)
    pred, (height, width) = torch.from_numpy(arrays["pred"]).float(), arrays["input_hw"]
    cells = torch.tensor(
        [
            (x, y, stride)
            for stride in arrays["strides"].tolist()
            for y, x in product(range(height // stride), range(width // stride))
        ]
    )
    centres = (pred[..., :2] + cells[:, :2]) * cells[:, 2:]
    halves = pred[..., 2:4].exp() * cells[:, 2:] / 2
    boxes = torch.cat([centres - halves, centres + halves], dim=2)
    scores, labels = (pred[..., 4:5] * pred[..., 5:]).max(dim=2)

    figures = {}
    for iou_threshold, score_threshold in product(IOU_THRESHOLDS, SCORE_THRESHOLDS):
        rows = []
        for image, image_id in enumerate(arrays["image_ids"]):
            passed = scores[image] >= score_threshold
            box, score, label = (array[image][passed] for array in (boxes, scores, labels))
            keep = batched_nms(box, score, label, iou_threshold)[:100]
            kept = box[keep].numpy() / arrays["ratio"][image]
            columns = [kept[:, :2], kept[:, 2:] - kept[:, :2], score[keep].numpy()]
            categories = arrays["category_ids"][label[keep].numpy()]
            rows.append(np.column_stack([np.full(len(keep), image_id), *columns, categories]))
        run = COCOeval(judge, judge.loadRes(np.concatenate(rows)), "bbox")
        run.evaluate()
        run.accumulate()
        run.summarize()
        figures[iou_threshold, score_threshold] = run.stats[0]
    return time.perf_counter() - start, figures


def run(settings):
    files = SAMPLE_DATA / "yolox.npz", SAMPLE_DATA / "truth.json"
    if data := settings.data:
        files = data / "yolox" / "nano_128_pruned.npz", data / "coco" / "instances.json"
    times, figures = zip(*(ours(*files) for _ in range(settings.repeats)), strict=True)
    cells = "", ""
    with contextlib.suppress(ImportError), contextlib.redirect_stdout(io.StringIO()):
        if settings.allows("torchvision"):
            seconds, expected = peer(*files)
            gap = max(abs(figures[0][setting] - value) for setting, value in expected.items())
            assert gap <= AP_TOLERANCE, f"AP differs from the peer's by up to {gap:.2g}"
            cells = f"{seconds:.1f}", f"{seconds / median(times):.1f}×"
    print_head("Job", "Seconds", "torchvision and pycocotools", "Ahead")
    print_row(f"{len(figures[0])} settings on {files[0].name}", f"{median(times):.2f}", *cells)
