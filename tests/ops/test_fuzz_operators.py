"""Damaged arrays and extreme options give a DetpostError, or one well-formed result everywhere.

DETPOST_FUZZ_SECONDS=300 runs it for that long in all; DETPOST_FUZZ_SEED picks other cases.
"""

import faulthandler
import inspect
import itertools
import os
import random
import time
import warnings

import made_calls
import numpy as np
import pytest
from devices import simd_level

import detpost
from detpost import Detections, DetpostError, DetpostWarning, PaddedDetections, backend
from detpost.base import options as kinds

QUICK_CASES = 60
HANG_SECONDS = 120
VAST = 2**40  # An array without elements may have such an axis, and its file is tiny.
FLOATS = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 1 - 2**-24, 88.8, -104.0]
FLOATS += [3.4e38, -3.4e38, 1e30, 2e19, 2.0**31, 2.0**63, 1.7e308, -1e200, 1e-20, 1e-45, 5e-324]
INTEGERS = [-(2**63), -1, 0, 1, 2, 3, 7, 33, 255, 1000, 2**31 + 1, 2**32 + 1, 2**53 + 1, 2**63 - 1]
TYPES = ["f2", "f4", "f8", "g", ">f4", ">f8", "i1", "u1", "i4", "i8", "u8", ">i8", "?"]
WRONG_TYPES = ["c8", "U3", "S2", "O", "m8[s]"]
NOT_ARRAYS = [None, [], 1.5, "boxes", [[1, 2], [3]], {}]


def odd_values(array, rng):
    array, noise = array.copy(), made_calls.noise(rng)
    pool = np.array(FLOATS if array.dtype.kind == "f" else INTEGERS)
    values = noise.choice(pool, rng.choice([1, array.size]))
    where = noise.random(rng.choice([array.shape, array.shape[-1:]])) < rng.choice([0.03, 0.3, 1])
    array[...] = np.where(where, np.resize(values, array.shape).astype(array.dtype), array)
    return array


def other_scale(array, rng):
    if array.dtype.kind != "f":  # An image_index in the millions is valid, and only slow.
        return odd_values(array, rng)
    factor = rng.choice([-1.0, 1e-42, 1e-22, 1e-6, 1e3, 1e17, 1e36, 1e150, 1e305])
    array = rng.choice([array, array.astype(float)])
    return (array * factor + rng.choice([0, 0, 1e4, -3e38])).astype(array.dtype)


def random_bits(array, rng):
    return np.frombuffer(rng.randbytes(array.nbytes), array.dtype).reshape(array.shape)


def other_type(array, rng):
    return array.astype(rng.choice(TYPES))


def other_strides(array, rng):
    """The same shape, laid out in another way."""
    axis = rng.randrange(array.ndim)
    record = np.zeros(array.shape, [("byte", "u1"), ("value", array.dtype)])
    record["value"] = array
    return rng.choice(
        [
            np.asfortranarray(array),
            np.flip(np.flip(array, axis).copy(), axis),
            np.stack([array, array], -1)[..., 0],
            np.pad(array, 1)[(slice(1, -1),) * array.ndim],
            np.broadcast_to(array[(slice(None),) * axis + (slice(1),)], array.shape),
            record["value"],  # Not aligned.
        ]
    )


def other_shape(array, rng):
    axis, shape = rng.randrange(array.ndim), list(array.shape)
    shape[axis] = rng.choice([0, 0, 1, 2, 4, 5, shape[axis] + 1])
    others = [array[None], array[..., None], array.T, array.ravel(), array.sum(axis)]
    return rng.choice([*others, *[np.resize(array, shape)] * 5])


def not_numbers(array, rng):
    return rng.choice([array.astype(rng.choice(WRONG_TYPES)), array.tolist(), *NOT_ARRAYS])


DAMAGE = [*[odd_values] * 5, *[other_scale, other_type, other_strides] * 2]
DAMAGE += [random_bits, other_shape, other_shape, not_numbers]


def damaged(value, rng):
    if isinstance(value, Detections):  # It keeps its form, as any result does.
        name, harm = rng.choice(["boxes", "scores"]), rng.choice([odd_values, other_strides])
        return value.replace(**{name: harm(getattr(value, name), rng)})
    if isinstance(value, list) and value:
        chosen = rng.randrange(len(value))
        return [damaged(item, rng) if i == chosen else item for i, item in enumerate(value)]
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and VAST not in value.shape:
        return rng.choice(DAMAGE)(value, rng) if value.ndim else value
    return value


def resized(value, sizes):
    """Changes the axes of some lengths in all arrays alike, so that their shapes still agree."""
    if isinstance(value, list):
        return [resized(item, sizes) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    shape = [sizes.get(length, length) for length in value.shape]
    fits = VAST not in shape or (0 in shape and shape.count(VAST) == 1)
    return np.resize(value, shape) if fits else value


def extreme(kind, rng):
    if isinstance(kind, kinds.Number):
        inside = [x for x in [*FLOATS, kind.low, kind.high] if kind.low <= x <= kind.high]
        return rng.choice([*inside, rng.random(), rng.choice(FLOATS)])
    if isinstance(kind, kinds.Integer):
        return rng.choice([x for x in INTEGERS if x >= kind.low - 1])
    if isinstance(kind, kinds.Choice):
        return rng.choice(kind.choices)
    if isinstance(kind, kinds.ListOf):
        return [extreme(kind.item, rng) for _ in range(rng.choice(kind.lengths or (0, 1, 2, 3)))]
    if isinstance(kind, kinds.MapOf):
        return {extreme(kind.key, rng): extreme(kind.item, rng) for _ in range(3)}
    if isinstance(kind, kinds.Either):
        return extreme(rng.choice(kind.kinds), rng)
    return rng.random() < 0.5


@np.errstate(all="ignore")
def made_case(name, rng):
    call = made_calls.MAKERS[name](rng)
    if rng.random() < 0.15:
        main = next(iter(call.values()))
        shape = np.shape(main[0] if isinstance(main, list) else getattr(main, "boxes", main))
        sizes = {rng.choice(shape): rng.choice([1, VAST]), rng.choice(shape): 0}
        call = {key: resized(value, sizes) for key, value in call.items()}
    arrays = [key for key in call if isinstance(call[key], np.ndarray | list | Detections)]
    for key in rng.choices(arrays, k=rng.choice([0, 1, 1, 2, 3])):
        call[key] = damaged(call[key], rng)
    if "padded" in inspect.signature(getattr(detpost, name)).parameters and rng.random() < 0.2:
        call |= {"padded": True, "max_detections": rng.choice([1, 9, 300])}
    for key, option in rng.sample(list(made_calls.options_of(name).items()), rng.randrange(5)):
        call[key] = None if option.nullable and rng.random() < 0.2 else extreme(option.kind, rng)
    return call


def checked_arrays(name, found):
    """The arrays of a result, which must be well formed."""
    if isinstance(found, Detections):
        same_image = np.diff(found.image_index) == 0
        assert (np.diff(found.image_index) >= 0).all()
        assert ((found.image_index >= 0) & (found.image_index < found.image_count)).all()
        assert not np.isnan(found.scores).any() and (found.source_index >= 0).all()
        if name != "hough":  # Its training targets come in their own order.
            assert np.isfinite(found.boxes).all()
            assert (found.scores[1:] <= found.scores[:-1])[same_image].all()
        arrays = found.to_arrays()
        assert len(Detections.from_arrays(arrays)) == len(found)
        return arrays
    if isinstance(found, PaddedDetections):
        filled = np.arange(found.scores.shape[1]) < found.counts[:, None]
        assert ((found.source_index >= 0) == filled).all()
        assert np.isfinite(found.boxes).all() and not np.isnan(found.scores).any()
    elif name == "nms":
        assert (found >= 0).all() and len(set(found.tolist())) == len(found)
    elif name == "iou":
        assert not np.isnan(found).any()
    return found._asdict() if isinstance(found, tuple) else {"result": found}


def outcome(name, call, device):
    """The message of the refusal, or the result's bytes by name."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DetpostWarning)
        try:
            found = getattr(detpost, name)(**call, device=device)
        except DetpostError as error:
            assert "\n" not in str(error)
            return str(error)
    return {k: (a.dtype, a.shape, a.tobytes()) for k, a in checked_arrays(name, found).items()}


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


@pytest.fixture
def seeds(request, tmp_path):
    """A few seeds, or as many as fit this test's share of the time."""
    runs = (len(made_calls.MAKERS) + 1) * len(backend.simd_levels())
    deadline = time.monotonic() + float(os.environ.get("DETPOST_FUZZ_SECONDS", 0)) / runs

    def each(log):
        for case in itertools.count():
            if case >= QUICK_CASES and time.monotonic() > deadline:
                break
            seed = f"{os.environ.get('DETPOST_FUZZ_SEED', 0)} {request.node.name} {case}"
            print(seed, file=log)
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=log)
            yield seed
        print(f"{request.node.name}: {case} cases")

    with (tmp_path / "seeds.txt").open("w", buffering=1) as log:  # It outlasts a crash or a hang.
        yield each(log)
        faulthandler.cancel_dump_traceback_later()


@pytest.mark.parametrize("name", made_calls.MAKERS)
def test_damaged_calls(device, name, seeds):
    accepted = [try_case(name, seed, device) for seed in seeds]
    assert len(accepted) / 5 < sum(accepted) < len(accepted)


def test_damaged_boxes_in_both_searches(device, seeds):
    assert all(try_both_searches(seed, device) for seed in seeds)
