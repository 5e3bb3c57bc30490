"""Damaged results and objects are refused, or get the same, sound figures at every SIMD level."""

import random
import warnings

import numpy as np
import pytest
from array_damage import damaged, extreme, odd_values, other_scale
from devices import simd_level
from made_calls import F, noise
from made_steps import result

from detpost import DetpostError, DetpostWarning
from detpost.evaluate import evaluate
from detpost.evaluate.criteria import Criteria

METRICS = ["coco", "masks", "keypoints", "voc", "dota", "proposals", "pose"]


def made_side(metric, rng):
    box_format = rng.choice(["rotated", "quad"]) if metric == "dota" else "xyxy"
    side = result(rng, box_format, "image", shapes=metric in ("masks", "keypoints"))
    if metric == "pose":
        poses = F(noise(rng).normal([1, 0, 0, 0, 0, 0, 1], 0.02, (len(side), 7)))
        side = side.replace(poses=poses, has_rotation=True)
    return side


@np.errstate(all="ignore")
def made_case(metric, rng):
    objects = made_side(metric, rng)
    sides = [rng.choice([objects, made_side(metric, rng)]), objects]
    for at in rng.choices([0, 1], k=rng.randrange(4)):
        sides[at] = damaged(sides[at], rng)
    options = {"metric": metric}
    if metric == "pose":
        points = noise(rng).normal(0, 0.03, (rng.choice([1, 17, 70]), 3))
        points = rng.choice([points, points, odd_values(points, rng), other_scale(points, rng)])
        options["models"] = dict.fromkeys(range(3), points)
    if rng.random() < 0.3:
        key = rng.choice(["class_agnostic", "max_detections", "iou_threshold", "sigmas"])
        options[key] = extreme(Criteria.options[key].kind, rng)
    return sides, options


def figures(sides, options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DetpostWarning)
        try:
            score = evaluate(*sides, **options).to_dict()
        except DetpostError as error:
            assert "\n" not in str(error)
            return str(error)
    for name, value in score.items():
        if name.startswith(("AP", "AR", "mAP", "ADD_", "ADDS_")) and isinstance(value, float):
            assert 0 <= value <= (100 if "AUC" in name else 1) or value == -1, name
    return [repr(score)]


@pytest.mark.parametrize("metric", METRICS)
def test_damaged_results_and_objects(metric, seeds):
    scored = []
    for seed in seeds(40):
        case = made_case(metric, random.Random(seed))
        with simd_level("baseline"):
            expected = figures(*case)
        assert figures(*case) == expected
        scored.append(not isinstance(expected, str))
    assert sum(scored) > len(scored) / 5
