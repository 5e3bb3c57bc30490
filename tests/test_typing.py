"""What help(), editors and mypy learn of the public calls."""

import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import detpost

ROOT = Path(__file__).parents[1]
# A comment is a pattern for what mypy says of its line. Of the other lines it says nothing.
SCRIPT = r"""
import numpy as np
import torch
import detpost
pred, tensor = np.zeros((1, 84, 100)), torch.zeros(1, 84, 100)
detections = detpost.yolo(pred, variant="v8", score_threshold=0.1)
reveal_type(detections)  # Detections\[numpy.ndarray
reveal_type(detections.boxes)  # "numpy.ndarray
people = detections[(detections.scores > 0.5) & (detections.labels == 0)]
np.maximum(people.boxes[:, 0], np.asarray(people.scores)).tolist()
pred[0, :, people.source_index], people.boxes[detpost.nms(people.boxes, people.scores)]
people.boxes.cpu()  # has no attribute "cpu"
tensors = detpost.rescale(detpost.yolo(tensor, variant="v8"), mode="stretch")
reveal_type(tensors[tensors.scores > 0.5].boxes_as("xywh"))  # Tensor"
torch.cat([tensors.boxes, tensors.keypoints, detections.to("cpu").boxes]).cpu()
np.asarray(tensors.boxes[:, 0]), detections.boxes + tensors.numpy().boxes.astype(int)
reveal_type(detpost.nms(tensors.boxes, tensors.scores))  # Tensor"
reveal_type(detpost.retinanet([tensor], [tensor]).labels)  # Tensor"
reveal_type(detpost.iou([[0, 0, 1, 1]], [[0, 0, 1, 1]]))  # "numpy.ndarray
torch.cat([detpost.compat.torchvision.nms(tensors.boxes, tensors.scores, 0.5)])
padded = detpost.yolo(tensor, variant="v8", padded=True)
reveal_type(padded)  # PaddedDetections
torch.cat([padded.boxes])
reveal_type(detpost.suppress(detpost.run("nms", "dumps"), iou_threshold=None))  # Detections
either: list[detpost.Detections] = [detections, tensors]
detpost.nms([[0, 0, 1, 1]], score_treshold=0.1)  # did you mean "score_threshold"
detpost.iou(pred, pred, box_format="xyhw")  # No overload variant of "iou"
detpost.nms("boxes.npy")  # error: .*"str"
detpost.yolo("file", variant="v8")  # error: .*"str"
"""


def test_the_stub_is_current():
    made = runpy.run_path(ROOT / "docs" / "make_stubs.py")
    assert made["STUB"].read_text("utf-8") == made["stub"](), "run docs/make_stubs.py"


def test_help_lists_the_options():
    parameters = inspect.signature(detpost.yolo).parameters
    assert parameters["iou_threshold"].default == 0.45 and "options" not in parameters
    assert "max_detections: Keep at most" in detpost.yolo.__doc__
    assert all(getattr(detpost, name).__doc__ for name in detpost.__all__)


def test_mypy_knows_results_and_finds_mistakes():
    pytest.importorskip("mypy")
    pytest.importorskip("torch")
    flags = "--config-file=", "--follow-imports=silent", "--cache-dir=.mypy_cache/user"
    command = [sys.executable, "-m", "mypy", *flags, "-c", SCRIPT]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    said = {}
    for line in report.splitlines():
        if line.startswith("<string>:"):
            said.setdefault(int(line.split(":")[1]), line)
    lines = enumerate(SCRIPT.splitlines(), 1)
    expected = {number: line.partition("  # ")[2] for number, line in lines if "  # " in line}
    assert sorted(said) == sorted(expected), report
    for number, pattern in expected.items():
        assert re.search(pattern, said[number]), said[number]
