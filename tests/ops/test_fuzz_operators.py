"""Damaged arrays and extreme options give a DetpostError, or one well-formed result everywhere."""

import inspect
import random
import warnings

import made_calls
import made_steps
import numpy as np
import pytest
from array_damage import VAST, damaged, extreme, odd_values, other_scale
from devices import simd_level

import detpost
from detpost import Detections, DetpostError, DetpostWarning, PaddedDetections

MAKERS = made_calls.MAKERS | made_steps.MAKERS
# These keep the order of their input, and all its rows, or have an order of their own.
UNRANKED = {"hough", "masks", "keypoints", "pnp", "correct_depth", "georeference"}
UNRANKED |= {"filter", "rescale", "relabel", "mask_nms", "keypoint_nms"}


def resized(value, sizes):
    """Changes the axes of some lengths in all arrays alike, so that their shapes still agree."""
    if isinstance(value, list):
        return [resized(item, sizes) for item in value]
    if isinstance(value, dict):
        return {name: resized(item, sizes) for name, item in value.items()}
    if not isinstance(value, np.ndarray):
        return value
    shape = [sizes.get(length, length) for length in value.shape]
    fits = VAST not in shape or (0 in shape and shape.count(VAST) == 1)
    return np.resize(value, shape) if fits else value


def takes(name, argument):
    return argument in inspect.signature(getattr(detpost, name)).parameters


@np.errstate(all="ignore")
def made_case(name, rng):
    call = MAKERS[name](rng)
    if rng.random() < 0.15:
        main = next(iter(call.values()))
        if isinstance(main, Detections) and rng.random() < 0.7:
            main = next((each for each in call.values() if isinstance(each, np.ndarray)), main)
        main = list(main.values()) if isinstance(main, dict) else main
        shape = np.shape(main[0] if isinstance(main, list) else getattr(main, "boxes", main))
        sizes = {rng.choice(shape): rng.choice([1, VAST]), rng.choice(shape): 0}
        call = {key: resized(value, sizes) for key, value in call.items()}
    options = made_calls.options_of(name)
    arrays = [key for key in call if isinstance(call[key], np.ndarray | list | dict | Detections)]
    for key in rng.choices(
        [key for key in arrays if key not in options], k=rng.choice([0, 1, 1, 2, 3])
    ):
        call[key] = damaged(call[key], rng)
    if takes(name, "padded") and rng.random() < 0.2:
        call |= {"padded": True, "max_detections": rng.choice([1, 9, 300])}
    most = 2 if name in made_steps.MAKERS else 4
    for key, option in rng.sample(list(options.items()), rng.randint(0, most)):
        call[key] = None if option.nullable and rng.random() < 0.2 else extreme(option.kind, rng)
    return call


def checked_arrays(name, result):
    """The arrays of a result, which must be well formed."""
    if isinstance(result, Detections):
        same_image = np.diff(result.image_index) == 0
        assert (np.diff(result.image_index) >= 0).all()
        assert ((result.image_index >= 0) & (result.image_index < result.image_count)).all()
        assert (result.source_index >= 0).all()
        if name not in UNRANKED:
            assert np.isfinite(result.boxes).all() and not np.isnan(result.scores).any()
            assert (result.scores[1:] <= result.scores[:-1])[same_image].all()
        arrays = result.to_arrays()
        assert len(Detections.from_arrays(arrays)) == len(result)
        return arrays
    if isinstance(result, PaddedDetections):
        filled = np.arange(result.scores.shape[1]) < result.counts[:, None]
        assert ((result.source_index >= 0) == filled).all()
        assert np.isfinite(result.boxes).all() and not np.isnan(result.scores).any()
    elif name == "nms":
        assert (result >= 0).all() and len(set(result.tolist())) == len(result)
    elif name == "iou":
        assert not np.isnan(result).any()
    return result._asdict() if isinstance(result, tuple) else {"result": result}


def outcome(name, call, device):
    """The message of the refusal, or the result's bytes by name."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DetpostWarning)
        try:
            result = getattr(detpost, name)(
                **call, **{"device": device} if takes(name, "device") else {}
            )
        except DetpostError as error:
            assert "\n" not in str(error)
            return str(error)
    return {k: (a.dtype, a.shape, a.tobytes()) for k, a in checked_arrays(name, result).items()}


def try_case(name, seed, device):
    """Whether the call was accepted."""
    call = made_case(name, random.Random(seed))
    with simd_level("baseline"):
        expected = outcome(name, call, "cpu")
    assert outcome(name, call, device) == expected
    return not isinstance(expected, str)


def try_both_searches(seed, device):
    """A threshold for a label that no box has changes only the way that the CPU searches."""
    rng = random.Random(seed)
    call = made_calls.nms(rng, count=rng.choice([130, 257, 700]))
    with np.errstate(all="ignore"):
        for harm in rng.choices([odd_values, other_scale], k=rng.randrange(3)):
            call["boxes"] = harm(call["boxes"], rng)
    threshold = rng.choice([0.2, 0.25, 1 / 3, 0.5, 0.7, 1.0, rng.random()])
    call |= {"iou_threshold": threshold, "inclusive": rng.random() < 0.5}
    call["pixel_offset"] = call["boxes"].shape[1] == 4 and rng.random() < 0.3
    expected = outcome("nms", call | {"class_iou_thresholds": {-9: threshold}}, "cpu")
    assert outcome("nms", call, device) == expected
    return not isinstance(expected, str)


@pytest.mark.parametrize("name", MAKERS)
def test_damaged_calls(device, name, seeds):
    accepted = [try_case(name, seed, device) for seed in seeds(60)]
    assert len(accepted) / 5 < sum(accepted) < len(accepted)


def test_overflow_on_the_host_gives_no_warning_of_numpy():
    tiles = detpost.suppress([[[0, 0, 5, 5]]], [[1.0]])
    vast = tiles.replace(boxes=np.full((1, 4), 1e308), space="unit", image_shape=np.full((1, 2), 9))
    rows = {"out": np.uint32([[[0, 0, 9, 9, 0x7F800001]]]).view(np.float32), "out_scale": [1] * 5}
    layout = {"layout": "rows", "box": "corners", "boxes": "out[:4]", "scores": "out[4]"}
    for name, call in {
        "merge_tiles": {"tiles": tiles, "offsets": [[0, 0]], "tile_scales": [1e-320]},
        "masks": {"detections": vast, "box_masks": np.ones((1, 1, 1, 2, 2))},
        "dense": {"arrays": rows, **layout},
    }.items():
        assert isinstance(outcome(name, call, "cpu"), dict)


def test_damaged_boxes_in_both_searches(device, seeds):
    assert all(try_both_searches(seed, device) for seed in seeds(60))
