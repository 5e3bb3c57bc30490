import json

import pytest
import yaml
from commandline import invoke

from detpost.pipeline.config import shipped_configs

jsonschema = pytest.importorskip("jsonschema")


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(invoke("init", "--schema").stdout, parse_constant=pytest.fail)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_are_valid(validator, name):
    validator.validate(yaml.safe_load(shipped_configs()[name].read_text("utf-8")))


@pytest.mark.parametrize(
    "text",
    [
        "stages: []",
        "stage: [nms]",
        "stages: [nms: {iou_treshold: 0.5}]",
        "stages: [nms: {iou_threshold: 1.5}]",
        "stages: [nms: {eta: 0}]",
        "stages: [nms: {eta: null}]",
        "stages: [nms: {max_detections: 2.5}]",
        "stages: [yolo: {variant: v9}]",
        "stages: [ssd: {variances: [1, 2, 3]}]",
        "stages: [{nms: null, iou_threshold: 0.5}]",
        "{stages: [nms], extras: {track: column}}",
    ],
)
def test_mistakes_are_invalid(validator, text):
    assert not validator.is_valid(yaml.safe_load(text))


def test_init_points_to_the_schema_that_it_writes(tmp_path, sample_data):
    assert "--schema" in invoke("init", "rpn", "-o", tmp_path / "plain.yaml").stderr
    invoke("init", "rpn", "--schema", "-o", tmp_path / "mine.yaml")
    first = (tmp_path / "mine.yaml").read_text().splitlines()[0]
    assert "properties" in json.loads((tmp_path / first.partition("$schema=")[2]).read_text())
    invoke("run", "-c", tmp_path / "mine.yaml", sample_data / "rpn.npz", "-o", tmp_path / "a.npz")
