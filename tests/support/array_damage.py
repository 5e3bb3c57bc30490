"""Random damage to arrays and results, and extreme options, for fuzzing."""

import numpy as np
from made_calls import noise as noise_of

from detpost import Detections
from detpost.base import options as kinds

VAST = 2**40  # An array without elements may have such an axis, and its file is tiny.
FLOATS = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 1 - 2**-24, 88.8, -104.0]
FLOATS += [3.4e38, -3.4e38, 1e30, 2e19, 2.0**31, 2.0**63, 1.7e308, -1e200, 1e-20, 1e-45, 5e-324]
INTEGERS = [-(2**63), -1, 0, 1, 2, 3, 7, 33, 255, 1000, 2**31 + 1, 2**32 + 1, 2**53 + 1, 2**63 - 1]
TYPES = ["f2", "f4", "f8", "g", ">f4", ">f8", "i1", "u1", "i4", "i8", "u8", ">i8", "?"]
WRONG_TYPES = ["c8", "U3", "S2", "O", "m8[s]"]
NOT_ARRAYS = [None, [], 1.5, "boxes", [[1, 2], [3]], {}]


def odd_values(array, rng):
    array, noise = array.copy(), noise_of(rng)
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


def damaged_result(detections, rng):
    """It keeps its form, as any result does."""
    names = ["boxes", "scores", "keypoints", "poses", "image_shape", "labels", "source_index"]
    arrays = {name: getattr(detections, name) for name in names} | detections.row_extras
    if detections.masks is not None:
        del arrays["image_shape"]  # Their run lengths add up to it.
    name = rng.choice([name for name, array in arrays.items() if isinstance(array, np.ndarray)])
    array = rng.choice([odd_values, other_scale, other_strides])(arrays[name], rng)
    array = array if name == "boxes" else array.astype(arrays[name].dtype, copy=False)
    if name not in names:
        return detections.replace(row_extras=detections.row_extras | {name: array})
    return detections.replace(**{name: array.clip(0) if name == "source_index" else array})


def damaged(value, rng):
    if isinstance(value, Detections):
        return damaged_result(value, rng)
    if isinstance(value, list) and value:
        chosen = rng.randrange(len(value))
        return [damaged(item, rng) if i == chosen else item for i, item in enumerate(value)]
    if isinstance(value, dict) and value:
        chosen = rng.choice(list(value))
        return value | {chosen: damaged(value[chosen], rng)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and VAST not in value.shape:
        return rng.choice(DAMAGE)(value, rng) if value.ndim else value
    return value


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
