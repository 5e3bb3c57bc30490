"""What help(), editors and mypy learn of the public calls."""

import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import detpost

ROOT = Path(__file__).parents[1]
SCRIPT = """
import numpy as np
import detpost
pred = np.zeros((1, 84, 100))
reveal_type(detpost.yolo(pred, variant="v8", score_threshold=0.1))
reveal_type(detpost.yolo(pred, variant="v8", padded=True))
reveal_type(detpost.suppress(detpost.run("nms", "dumps"), iou_threshold=None))
detpost.nms([[0, 0, 1, 1]], score_treshold=0.1)
detpost.iou(pred, pred, box_format="xyhw")
detpost.nms("boxes.npy")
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
    flags = "--config-file=", "--follow-imports=silent", "--cache-dir=.mypy_cache/user"
    command = [sys.executable, "-m", "mypy", *flags, "-c", SCRIPT]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    said = {}
    for line in report.splitlines():
        if line.startswith("<string>:"):
            said.setdefault(int(line.split(":")[1]), line)
    assert sorted(said) == [5, 6, 7, 8, 9, 10], report
    assert said[5].endswith('.Detections"') and said[7].endswith('.Detections"')
    assert "PaddedDetections" in said[6]
    assert 'did you mean "score_threshold"' in said[8]
    assert '"box_format"' in said[9] and '"str"' in said[10]
