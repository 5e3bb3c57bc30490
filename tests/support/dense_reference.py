"""The dense head and its masks in plain NumPy, and heads made up of random choices."""

import numpy as np

BOXES = ("corners", "centre_size", "deltas", "distances", "bins", "darknet", "yolov5")
LAYOUTS = ("nchw", "nhwc", "nahwc", "rows", "columns")
TYPES = ("float32", "float16", "float64", "int8", "uint8", "int16", "uint16", "int32")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    terms = np.exp(x - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def decode(options, levels, stored=None):
    """Every candidate over the threshold, in no order, as a dict of columns.

    A level maps each role to its values (B, H, W, anchors, channels).
    """
    parts, first = [], 0
    for at, level in enumerate(levels):
        shape = level["scores"].shape[:4]
        rows = np.arange(np.prod(shape[1:])).reshape(shape[1:]) + first
        first += rows.size
        prior = _prior(options, at, shape, None if stored is None else stored[rows])
        boxes = _boxes(options, level, *prior)
        columns = {name: level[name] for name in ("mask_coefficients", "depth") if name in level}
        if "keypoints" in level:
            columns["keypoints"] = _keypoints(options, level["keypoints"], boxes, *prior)
        if options.get("clip"):
            boxes = boxes.clip(0, 1 if options.get("space") else options["input_hw"][::-1] * 2)
        scores, passing = _scores(options, level)
        image, y, x, anchor, label = np.nonzero(passing)
        place = image, y, x, anchor
        part = {name: values[place] for name, values in {**columns, "boxes": boxes}.items()}
        part |= {"scores": scores[(*place, label)], "image_index": image}
        part["labels"] = level["labels"][place][:, 0].round() if "labels" in level else label
        part["source_index"], part["level"] = rows[y, x, anchor], np.full(len(image), at)
        parts.append({name: values[part["labels"] >= 0] for name, values in part.items()})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _pairs(options, values):
    """Adjacent channels as x and y."""
    pairs = values.reshape(*values.shape[:-1], -1, 2)
    return pairs[..., ::-1] if options.get("y_first") else pairs


def _prior(options, at, shape, stored):
    stride, centre, size = 1, np.zeros(2), np.ones(2)
    if "strides" in options:
        stride = options["strides"][at]
        cells = np.stack(np.meshgrid(np.arange(shape[2]), np.arange(shape[1])), -1)[:, :, None]
        centre, size = (cells + options.get("grid_offset", 0.5)) * stride, np.full(2, stride)
    if "anchor_sizes" in options:
        size = np.array(options["anchor_sizes"][at])
    if stored is not None:
        centre, size = np.moveaxis(_pairs(options, stored), -2, 0)
        if options["anchor_format"] == "xyxy":
            centre, size = (centre + size) / 2, size - centre
    return centre, np.ones(2) if options.get("box_unit") == "pixel" else size, stride


def _boxes(options, level, centre, unit, stride):
    box, values = options["box"], level["boxes"]
    if "sizes" in level:
        values = np.concatenate([values, level["sizes"]], -1)
    if box == "bins":
        weights = softmax(values.reshape(*values.shape[:-1], 4, -1))
        values = weights @ np.arange(weights.shape[-1])
    values = _pairs(options, values) * np.reshape(options.get("variances", [1] * 4), (2, 2))
    first, second = values[..., 0, :], values[..., 1, :]
    grown = np.exp(np.minimum(second, options.get("max_log_scale", np.inf)))
    reach = options.get("centre_range", 2 if box == "yolov5" else 1)
    squashed = (sigmoid(first) * reach - reach / 2) * stride
    offset, size = {
        "corners": ((first + second) / 2 * unit, (second - first) * unit),
        "centre_size": (first * unit, second * unit),
        "deltas": (first * unit, grown * unit),
        "darknet": (squashed, grown * unit),
        "yolov5": (squashed, (2 * sigmoid(second)) ** 2 * unit),
    }.get(box, ((second - first) / 2 * unit, (first + second) * unit))
    if "angles" not in level:
        return np.concatenate([centre + offset - size / 2, centre + offset + size / 2], -1)
    angle = level["angles"]
    if "angle_range" in options:
        low, high = options["angle_range"]
        angle = low + sigmoid(angle) * (high - low)
    angle = np.degrees(angle) if "radians" in options["angle"] else angle
    angle = -angle if "ccw" in options["angle"] else angle
    if box in ("distances", "bins"):
        turned = (offset[..., :1] + 1j * offset[..., 1:]) * np.exp(1j * np.radians(angle))
        offset = np.concatenate([turned.real, turned.imag], -1)
    return np.concatenate([centre + offset, size, angle], -1)


def _keypoints(options, values, boxes, centre, unit, stride):
    values = values.reshape(*values.shape[:-1], *options["keypoint_shape"])
    if "keypoint_offset" in options:
        centre = centre + (options["keypoint_offset"] - options.get("grid_offset", 0.5)) * stride
    if options.get("keypoint_origin") == "box":
        centre, unit = boxes[..., :2], boxes[..., 2:] - boxes[..., :2]
    places = _pairs(options, values[..., :2])[..., 0, :] * options.get("keypoint_scale", 1)
    scores = values[..., 2:] if values.shape[-1] == 3 else np.ones_like(values[..., :1])
    if options.get("keypoint_activation") == "sigmoid" and values.shape[-1] == 3:
        scores = sigmoid(scores)
    return np.concatenate([centre[..., None, :] + places * unit[..., None, :], scores], -1)


def _scores(options, level):
    raw, activation = level["scores"], options["activation"]
    scores = {"none": np.copy, "sigmoid": sigmoid, "softmax": softmax}[activation](raw)
    if "objectness" in level:
        scores *= level["objectness"] if activation == "none" else sigmoid(level["objectness"])
    if options.get("geometric_mean"):
        scores = np.sqrt(np.where(scores < 0, np.nan, scores))
    classes = {"first": slice(1, None), "last": slice(-1)}.get(
        options.get("background"), slice(None)
    )
    raw, scores = raw[..., classes], scores[..., classes]
    passing = scores >= options["score_threshold"]
    if not options.get("multi_label"):
        passing &= np.arange(raw.shape[-1]) == raw.argmax(-1)[..., None]
    if options.get("peaks"):
        padded = np.pad(raw, [(0, 0), (1, 1), (1, 1), (0, 0), (0, 0)], constant_values=-np.inf)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
        passing &= raw == windows.max((-1, -2))
    return scores, passing


def random_head(seed):
    """Options, the arrays that a network would give, and what `decode` takes for them."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def maybe(chance=0.3, **more):
        options.update(more if (taken := rng.random() < chance) else {})
        return taken

    box, layout, images = BOXES[seed % 7], LAYOUTS[seed % 5], pick(1, 2, 3)
    options = {"box": box, "layout": layout, "input_hw": [pick(40, 56), pick(48, 72)]}
    options |= {"activation": pick("none", "sigmoid", "sigmoid", "softmax")}
    options |= {"score_threshold": pick(0.0513, 0.3137, 0.7071)}
    priors = pick("grid", "grid", "sizes", "stored", *["none"] * 2 * (box in BOXES[:2]))
    priors = "sizes" if box in ("darknet", "yolov5") else priors
    strides = [4, 8, 16][: pick(1, 2, 3)]
    anchors = [pick(1, 1, 2, 3) for _ in strides]
    if priors in ("grid", "sizes"):
        options["strides"] = strides
        maybe(grid_offset=pick(0.0, 1.0)), maybe(peaks=True)
    else:
        maybe(space="unit")
    if priors == "sizes":
        options["anchor_sizes"] = [rng.integers(4, 40, (n, 2)).tolist() for n in anchors]
    else:
        options["anchors_per_cell"] = anchors
    if box in ("darknet", "yolov5"):
        maybe(centre_range=1.2)
    maybe(y_first=True), maybe(box_unit="pixel"), maybe(variances=[0.1, 0.2, 0.3, 0.4])
    maybe(max_log_scale=0.25), maybe(0.5, multi_label=True)

    channels = {"boxes": 4 * pick(2, 8, 16, 17, 33) if box == "bins" else 4}
    channels["scores"] = pick(1, 2, 5, 16, 21, 100)
    if box != "bins" and priors in ("grid", "none") and maybe():
        channels |= {"boxes": 2, "sizes": 2}
    if len(strides) == 1 and maybe():
        channels |= {"scores": 1, "labels": 1}
    if channels["scores"] > 1:
        maybe(background=pick("first", "last"))
    if maybe():
        channels["objectness"] = 1
        maybe(0.5, geometric_mean=True)
    if maybe(angle=pick("cw_degrees", "ccw_degrees", "cw_radians", "ccw_radians")):
        channels["angles"] = 1
        maybe(0.5, angle_range=[-0.7, 2.3])
    else:
        maybe(clip=True)
    if maybe(0.5, keypoint_shape=[pick(1, 5, 40), pick(2, 3)]):
        channels["keypoints"] = int(np.prod(options["keypoint_shape"]))
        maybe(keypoint_scale=2.0), maybe(keypoint_activation="sigmoid")
        maybe(0.4 * ("strides" in options), keypoint_offset=0.25)
        maybe(0.4 * ("angles" not in channels), keypoint_origin="box")
    channels |= {name: pick(2, 35) for name in ("mask_coefficients", "depth") if maybe()}

    groups = [list(rng.permutation(list(channels)))] if maybe(0.6) else [[r] for r in channels]
    joined = layout in ("rows", "columns") and "strides" in options and maybe(0.5)
    grids = [[-(-side // stride) for side in options["input_hw"]] for stride in strides]
    arrays, levels, batched = {}, [{} for _ in strides], images > 1 or maybe(0.5)
    for group in groups:
        ends = np.cumsum([channels[role] for role in group]).tolist()
        dtype = "float32" if "labels" in group else pick(*TYPES, "int8", "uint8")
        count = ends[-1] if layout in ("rows", "columns", "nahwc") else None
        factors, blocks = _factors(rng, dtype, count if count and maybe(0.2) else 1), []
        for level, grid, each in zip(levels, grids, anchors, strict=True):
            block, values = _numbers(rng, (images, *grid, each, ends[-1]), dtype, factors)
            for role, end in zip(group, ends, strict=True):
                if role == "labels":
                    block[..., end - 1] = values[..., end - 1] = rng.integers(
                        -1, 4, block.shape[:-1]
                    )
                level[role] = values[..., end - channels[role] : end]
            blocks.append(_laid_out(block, layout))
        if joined:
            blocks = [np.concatenate(blocks, 1 if layout == "rows" else 2)]
        names = [f"{group[0]}/{at}" for at in range(len(blocks))]
        for name, block in zip(names, blocks, strict=True):
            arrays[name] = block if batched else block[0]
            if factors and maybe(0.5):
                arrays[f"{name}_scale"], arrays[f"{name}_zero_point"] = factors
            elif factors:
                options.setdefault("quantisation", {})[name] = [each.tolist() for each in factors]
        for role, end in zip(group, ends, strict=True):
            span = f"[{end - channels[role]}:{end}]" * (len(group) > 1)
            texts = [name + span for name in names]
            text = f"{group[0]}/{{level}}{span}" if "strides" in options and maybe(0.5) else texts
            text = texts[0] if joined else text
            options |= {"carry": {role: text}} if role == "depth" else {str(role): text}
    stored = None
    if priors == "stored":
        options |= {"anchors": "priors", "anchor_format": pick("xyxy", "cxcywh")}
        rows = sum(height * width * n for (height, width), n in zip(grids, anchors, strict=True))
        arrays["priors"] = rng.integers(0, 255, (rows, 4), np.uint8)
        arrays["priors_scale"], stored = np.float32(0.125), arrays["priors"] / 8
    return options, arrays, levels, stored


def _factors(rng, dtype, count):
    if dtype.startswith("float"):
        return None
    scale = rng.uniform(0.02, 0.04, count) / (1 if "8" in dtype else 100)
    middle = {"uint8": 128, "uint16": 32768}.get(dtype, 0)
    return scale.astype(np.float32), middle + rng.integers(-20, 20, count)


def _numbers(rng, shape, dtype, factors):
    """As stored, and what they stand for."""
    values = rng.normal(-0.5, 1.5, shape)
    if factors is None:
        stored = values.astype(np.float32).astype(dtype)
        return stored, stored.astype(np.float64)
    scale, zero_point = factors
    limits = np.iinfo(dtype)
    stored = (values / scale + zero_point).round().clip(limits.min, limits.max)
    return stored.astype(dtype), ((stored - zero_point).astype(np.float32) * scale).astype(
        np.float64
    )


def _laid_out(block, layout):
    images, height, width, _, channels = block.shape
    nhwc, rows = block.reshape(images, height, width, -1), block.reshape(images, -1, channels)
    laid_out = {
        "nhwc": nhwc,
        "nchw": nhwc.transpose(0, 3, 1, 2),
        "nahwc": block.transpose(0, 3, 1, 2, 4),
        "rows": rows,
        "columns": rows.swapaxes(1, 2),
    }
    return np.ascontiguousarray(laid_out[layout])


def sampled(values, window, frame, bordered=False):
    """A map that spans `window`, at the centres of the frame's pixels."""
    values = np.pad(values.astype(np.float64), 1, "constant" if bordered else "edge")
    for axis in (0, 1):
        low, high, cells = window[1 - axis], window[3 - axis], values.shape[axis] - 2
        at = (np.arange(frame[axis]) + 0.5 - low) / (high - low) * cells - 0.5
        values = np.apply_along_axis(
            lambda line, at=at: np.interp(at, np.arange(len(line)) - 1, line), axis, values
        )
    return values


def inside(box, frame):
    y, x = np.ogrid[: frame[0], : frame[1]]
    return (box[0] <= x + 0.5) & (x + 0.5 < box[2]) & (box[1] <= y + 0.5) & (y + 0.5 < box[3])
