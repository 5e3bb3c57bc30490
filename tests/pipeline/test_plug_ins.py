"""Stages from other packages, and functions as stages."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commandline import crowd, start

import detpost

EXAMPLE = Path(__file__).parents[2] / "examples" / "detpost_zones"


def test_an_installed_package_serves_a_config(tmp_path):
    pytest.importorskip("flit_core")
    flags = (
        "--quiet",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        tmp_path / "lib",
    )
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, EXAMPLE], check=True)
    points = [[50, 50, 0.9], [52, 50, 0.8], [150, 50, 0.9], [10, 90, 0.7], [90, 10, 0.2]]
    np.savez(tmp_path / "a.npz", points=points)
    path = os.pathsep.join([str(tmp_path / "lib"), os.environ.get("PYTHONPATH", "")])

    def run(*flags):
        command = "run", "-qc", EXAMPLE / "entrance.yaml", tmp_path / "a.npz", *flags
        return start(*command, env=os.environ | {"PYTHONPATH": path}).communicate()

    assert [json.loads(line)["source_index"] for line in run()[0].splitlines()] == [0, 3]
    assert "Did you mean 'side'?" in run("--set", "points.sid=3")[1]


@pytest.mark.parametrize("name", ["this", "this:s", "detpost.ops.suppression.nms:Nms"])
def test_a_config_cannot_name_a_module(name):
    with pytest.raises(detpost.ConfigError, match="unknown stage"):
        detpost.Pipeline([name])
    assert "this" not in sys.modules


def halved(detections):
    return detections.replace(scores=detections.scores / 2)


def test_a_function_is_a_stage():
    pipeline = detpost.Pipeline(["nms", halved, {"filter": {"score_threshold": 0.1}}])
    scores = detpost.suppress(**crowd(0)).scores / 2
    assert pipeline(crowd(0)).scores.tolist() == scores[scores >= 0.1].tolist()
    stricter = pipeline.with_options({"filter.score_threshold": 0.4})
    assert stricter(crowd(0)).scores.tolist() == scores[scores >= 0.4].tolist()
    with pytest.raises(detpost.ConfigError, match="halved: a function cannot be named"):
        pipeline.to_yaml()
    with pytest.raises(detpost.ConfigError, match="len must return Detections, not int"):
        detpost.Pipeline(["nms", len])(crowd(0))
