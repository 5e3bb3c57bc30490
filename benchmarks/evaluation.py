"""Times `detpost eval` from JSON files beside other evaluators, each a process of its own.

The data is simulated, at the size of COCO's validation set. A peer's AP must equal detpost's
before its time is printed.
"""

import json
import subprocess
import sys
import time
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from benchmarks.commands import DETPOST, cost, typical
from benchmarks.timing import print_head, print_row, synchronise

HEIGHT, WIDTH, OBJECTS_PER_IMAGE = 480, 640, 7.4
AP_TOLERANCE = 1e-6  # detpost ranks scores as float32, which ties a few more of them.
PEERS = {"hotcoco": "hotcoco", "ultrafast-pycocotools": "ultrafast_pycocotools"}

_PEER = """
import sys
from {module} import COCO, COCOeval
truth = COCO(sys.argv[1])
run = COCOeval(truth, truth.loadRes(sys.argv[2]), {kind!r}, **{options})
run.evaluate(), run.accumulate(), run.summarize()
print(run.stats[0])
"""


class Job(NamedTuple):
    metric: str
    kind: str
    images: int = 5000
    classes: int = 80
    per_image: int = 100


JOBS = {
    "eval-boxes": Job("coco", "bbox"),
    "eval-masks": Job("masks", "segm"),
    "eval-keypoints": Job("keypoints", "keypoints", classes=1, per_image=20),
    "eval-lvis": Job("lvis", "bbox", classes=1203, per_image=300),
    "eval-tenfold": Job("coco", "bbox", 50_000),
}
ROWS = [*JOBS, "eval-loop"]


def scene(job, rng):
    """An image's objects and detections, as xywh boxes and labels; and the scores."""
    shares = 1 / np.arange(1, job.classes + 1)
    count = 1 + rng.poisson(OBJECTS_PER_IMAGE - 1)
    sizes = np.exp(rng.uniform(np.log(10), np.log(300), (count, 1))) * rng.uniform(
        0.6, 1.4, (count, 2)
    )
    objects = np.hstack([rng.random((count, 2)) * ([WIDTH, HEIGHT] - sizes), sizes])
    labels = 1 + rng.choice(job.classes, count, p=shares / shares.sum())

    ranks, near = np.arange(job.per_image), rng.integers(count, size=job.per_image)
    slips = rng.normal(0, 0.04 + ranks[:, None] / 150, (job.per_image, 4)).clip(-1, 1)
    boxes = np.hstack(
        [objects[near, :2] + sizes[near] * slips[:, :2], sizes[near] * np.exp(slips[:, 2:])]
    )
    others = 1 + rng.integers(job.classes, size=job.per_image)
    guesses = np.where(rng.random(job.per_image) < 0.6, labels[near], others)
    scores = np.sort(rng.random(job.per_image) * 0.97**ranks)[::-1]
    return (objects.round(2), labels), (boxes.round(3), guesses), scores.round(5)


def ellipses(boxes, corners):
    """(N, corners, 2) points on the ellipse in each box."""
    turns = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    circle = (1 + np.column_stack([np.cos(turns), np.sin(turns)])) / 2
    return (boxes[:, None, :2] + boxes[:, None, 2:] * circle).round(2)


def records(job, image, boxes, labels, scores=None):
    columns = {"category_id": labels.tolist(), "bbox": boxes.tolist()}
    outlines = ellipses(boxes, 28).reshape(len(boxes), -1).tolist()
    if scores is None:
        columns |= {"area": (boxes[:, 2:].prod(axis=1) * np.pi / 4).tolist()}
        columns |= {"segmentation": [[outline] for outline in outlines]}
    else:
        columns["score"] = scores.tolist()
    if job.kind == "keypoints":
        points = np.pad(ellipses(boxes, 17), ((0, 0), (0, 0), (0, 1)), constant_values=2)
        columns["keypoints"] = points.reshape(len(boxes), -1).tolist()
        columns |= {"num_keypoints": [17] * len(boxes)} if scores is None else {}
    if job.kind == "segm" and scores is not None:
        from pycocotools.mask import frPyObjects

        masks = frPyObjects(outlines, HEIGHT, WIDTH)
        columns["segmentation"] = [mask | {"counts": mask["counts"].decode()} for mask in masks]
    rows = zip(*columns.values(), strict=True)
    return [{"image_id": image, **dict(zip(columns, row, strict=True))} for row in rows]


def make_files(job, images, folder):
    """truth.json and results.json. Those of an earlier run are kept."""
    folder = folder / f"eval-{job.metric}-{images}"
    paths = folder / "truth.json", folder / "results.json"
    if paths[0].exists():
        return paths
    folder.mkdir(exist_ok=True)
    rng, entries, annotations = np.random.default_rng(0), [], []
    with paths[1].open("w") as results:
        for image in range(1, images + 1):
            objects, detections, scores = scene(job, rng)
            entries.append(
                {"id": image, "height": HEIGHT, "width": WIDTH, "file_name": f"{image}.jpg"}
            )
            if job.metric == "lvis":
                absent = set(rng.integers(1, job.classes, 9).tolist()) - set(objects[1].tolist())
                entries[-1] |= {"neg_category_ids": [*absent], "not_exhaustive_category_ids": []}
            annotations += records(job, image, *objects)
            text = json.dumps(records(job, image, *detections, scores))[1:-1]
            results.write(("[" if image == 1 else ", ") + text + "]" * (image == images))
    categories = [
        {"id": n, "name": f"class {n}", "frequency": "fcr"[3 * (n - 1) // job.classes]}
        for n in range(1, job.classes + 1)
    ]
    annotations = [each | {"id": n, "iscrowd": 0} for n, each in enumerate(annotations, 1)]
    document = {"info": {}, "images": entries, "annotations": annotations, "categories": categories}
    paths[0].write_text(json.dumps(document))
    return paths


def time_commands(name, job, settings):
    truth, results = make_files(job, settings.scaled(job.images), settings.folder)
    ours = [*DETPOST, "eval", results, "--gt", truth, "--metric", job.metric, "--json"]
    expected, commands = json.loads(subprocess.check_output(ours))["AP"], {"detpost": ours}
    for peer, module in PEERS.items():
        if settings.allows(peer) and find_spec(module):
            options = {"lvis_style": True} if job.metric == "lvis" else {}
            script = _PEER.format(module=module, kind=job.kind, options=options)
            commands[peer] = [sys.executable, "-c", script, truth, results]
            value = float(subprocess.check_output(commands[peer]).split()[-1])
            assert abs(value - expected) <= AP_TOLERANCE, f"{peer} has AP {value}, not {expected}"
    for cores in settings.cores:
        turns = [
            [cost(*c, cores=cores) for c in commands.values()] for _ in range(settings.repeats)
        ]
        costs = dict(zip(commands, map(typical, zip(*turns, strict=True)), strict=True))
        cells = {
            n: f"{c.seconds:.2f} ({c.cpu_seconds:.2f}), {c.megabytes:.0f}" for n, c in costs.items()
        }
        own, *others = (each.seconds for each in costs.values())
        ahead = f"{min(others) / own:.2f}×" if others else ""
        print_row(name, cores or "all", *(cells.get(n, "") for n in ("detpost", *PEERS)), ahead)


def time_loop(settings):
    """A validation pass in batches of 16, with targets, beside torchmetrics."""
    import torch

    from detpost.evaluate import Evaluator

    rng, images = np.random.default_rng(0), settings.scaled(5000)
    scenes = [scene(JOBS["eval-boxes"], rng) for _ in range(images)]
    metrics = {"detpost": Evaluator}
    if settings.allows("torchmetrics") and find_spec("torchmetrics"):
        from torchmetrics.detection import MeanAveragePrecision

        metrics["torchmetrics"] = MeanAveragePrecision
    print_head("Row", "Device", "Evaluator", "update, ms a batch", "compute, s", "AP")
    for device in settings.devices:

        def entry(boxes, labels, device=device, **scores):
            corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).astype(np.float32)
            arrays = {"boxes": corners, "labels": labels, **scores}
            return {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}

        outputs = [
            entry(*detections, scores=scores.astype(np.float32)) for _, detections, scores in scenes
        ]
        targets = [entry(*objects) for objects, _, _ in scenes]
        for name, make in metrics.items():
            metric, start = make(), time.perf_counter()
            for first in range(0, images, 16):
                metric.update(outputs[first : first + 16], targets[first : first + 16])
            synchronise(device)()
            updated, score = time.perf_counter(), metric.compute()
            value = score.to_dict()["AP"] if name == "detpost" else float(score["map"])
            each, rest = (updated - start) / -(-images // 16), time.perf_counter() - updated
            print_row(
                "eval-loop", device, name, f"{1000 * each:.2f}", f"{rest:.2f}", f"{value:.6f}"
            )


def run(settings):
    if jobs := {name: JOBS[name] for name in settings.rows if name in JOBS}:
        print("\nSeconds (CPU seconds), peak megabytes")
        print_head("Row", "Cores", "detpost", *PEERS, "Ahead")
    for name, job in jobs.items():
        if job.kind != "segm" or find_spec("pycocotools"):
            time_commands(name, job, settings)
    if "eval-loop" in settings.rows and find_spec("torch"):
        time_loop(settings)
