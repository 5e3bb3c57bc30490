"""A pipeline as one plan gives what its stages give one after another."""

import numpy as np
import pytest
from devices import torch_for
from made_boxes import crowd, quads, rotated
from made_heads import pyramid, ssd

import detpost
from detpost import Pipeline
from detpost.ops.transforms.filter import Filter
from detpost.ops.transforms.relabel import Relabel
from detpost.ops.transforms.rescale import Rescale

NAMES = np.array(["cat", "dog", "owl", "emu", "yak"])


def pick(rng, *values):
    return values[rng.integers(len(values))]


def made_head(rng):
    seed, kind = rng.integers(1000), rng.integers(6)
    if kind == 0:
        pred = rng.random((2, 9, 300), np.float32)
        pred[:, :4] *= 200
        return {"yolo": {"variant": pick(rng, "v8", "obb")}}, {"pred": pred}
    if kind == 1:
        return "ssd", dict(
            zip(("scores", "deltas", "anchors"), ssd(90, 5, seed=seed), strict=False)
        )
    if kind == 2:
        levels = pyramid([(9, 7), (5, 4)], seed=seed)
        names = "scores", "deltas", "anchors"
        arrays = {
            f"{n}_{i}": a
            for n, both in zip(names, levels, strict=False)
            for i, a in enumerate(both)
        }
        return {"proposals": {"post_nms_top_n": 70}}, arrays | {
            "image_shape": np.int64([[60, 50]] * 2)
        }
    boxes = crowd(1400, seed, pick(rng, np.float32, np.float64))[0]
    options = {"box_format": "rotated"} if kind == 4 else {}
    boxes = [boxes, rotated(boxes), quads(rotated(boxes))][kind - 3].reshape(2, 700, -1)
    arrays = {
        "boxes": boxes,
        "scores": rng.random((2, 700)),
        "labels": rng.integers(-1, 5, (2, 700)),
    }
    return {pick(rng, "nms", "nms", "soft_nms"): options}, arrays


def made_step(rng):
    def some(**options):
        return {name: value for name, value in options.items() if rng.random() < 0.3}

    kind = rng.integers(3)
    if kind == 0:
        return {
            "filter": some(
                score_threshold=0.4,
                class_thresholds={1: 0.7, pick(rng, "cat", 3): 0.1},
                labels=[0, 1, 2, 11],
                exclude_labels=[pick(rng, "owl", 2)],
                min_size=pick(rng, 0.1, 9),
                max_area=pick(rng, 0.3, 3000),
                max_detections=pick(rng, 0, 7, 40),
            )
        }
    if kind == 1:
        mode = pick(rng, "stretch", "letterbox_top_left", "letterbox_center")
        return {"rescale": {"mode": mode} | some(input_hw=[320, 256], image_hw=[99, 77], clip=True)}
    rule = pick(rng, {"offset": 10}, {"mapping": "coco80_to_91"}, {"mapping": {0: 2, 2: 0, 11: 1}})
    return {"relabel": rule | {"unmapped": pick(rng, "error", "drop", "keep")}}


def made_job(seed):
    rng = np.random.default_rng(seed)
    head, arrays = made_head(rng)
    sizes = rng.integers(50, 900, (2, 2)).astype(pick(rng, "i8", "i4", "i2", "f4", "f8"))
    sizes[1, 0] *= rng.random() > 0.05
    optional = {
        "image_hw": pick(rng, sizes, sizes, sizes[0]),
        "input_hw": np.int32([300, 400]),
        "ratio": np.float32([0.3, 1.7]),
        "image_shape": np.float64([100.1, 200.3]),
        "class_names": NAMES,
    }
    arrays = {name: a for name, a in optional.items() if rng.random() < 0.75} | arrays
    return Pipeline([head, *(made_step(rng) for _ in range(rng.integers(1, 4)))]), arrays


def one_by_one(pipeline, arrays):
    bound = pipeline.bind(arrays)
    detections = bound.head.detect(bound.arrays, "cpu")
    pipeline.annotate(detections, bound)
    return pipeline.refine(detections, bound, "cpu")


def outcome(run):
    try:
        arrays = run().numpy().to_arrays()
    except detpost.DetpostError as error:
        return str(error)
    return {name: (a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()}


def test_folded_steps_give_the_bytes_and_errors_of_separate_ones(device):
    results = 0
    for seed in range(250):
        pipeline, arrays = made_job(seed)
        expected = outcome(lambda: one_by_one(pipeline, arrays))  # noqa: B023
        assert outcome(lambda: pipeline(arrays, device=device)) == expected, seed  # noqa: B023
        results += isinstance(expected, dict)
    assert 100 < results < 250


def test_a_filter_folds_into_nms_of_3d_boxes(device):
    rng = np.random.default_rng(0)
    arrays = {"boxes": rng.uniform(1, 9, (2, 300, 7)), "scores": rng.random((2, 300))}
    pipeline = Pipeline([{"nms": {"box_format": "box3d"}}, {"filter": {"score_threshold": 0.5}}])
    expected = outcome(lambda: one_by_one(pipeline, arrays))
    assert outcome(lambda: pipeline(arrays, device=device)) == expected
    assert 0 < expected["scores"][1][0] < 400


def test_folded_steps_on_tensors(place):
    torch = torch_for(place)
    for seed in range(80):
        pipeline, arrays = made_job(seed)
        moved = {n: a if a is NAMES else torch.tensor(a, device=place) for n, a in arrays.items()}
        expected = outcome(lambda: one_by_one(pipeline, arrays))  # noqa: B023
        assert outcome(lambda: pipeline(moved)) == expected, seed  # noqa: B023


def test_a_padded_pipeline_holds_the_rows_of_the_flat_one(device):
    compared = 0
    for seed in range(250):
        pipeline, arrays = made_job(seed)
        try:
            flat, padded = (
                one_by_one(pipeline, arrays),
                pipeline(arrays, device=device, padded=True),
            )
        except detpost.DetpostError:
            continue
        real = np.arange(padded.scores.shape[1]) < padded.counts[:, None]
        assert padded.counts.tolist() == np.diff(flat.image_offsets()).tolist()
        for name in ("boxes", "scores", "labels", "source_index"):
            assert getattr(padded, name)[real].tobytes() == getattr(flat, name).tobytes(), seed
        assert (padded.labels[~real] == -1).all() and not padded.boxes[~real].any()
        compared += 1
    assert compared > 40


USUAL = [
    {"yolo": {"variant": "v8", "max_detections": 20}},
    {"filter": {"class_thresholds": {1: 0.99}}},
    {"rescale": {"mode": "letterbox_center", "input_hw": [64, 64], "clip": True}},
    {"relabel": {"mapping": "coco80_to_91"}},
]


def usual_arrays(seed=0, classes=3):
    pred = np.random.default_rng(seed).random((2, 4 + classes, 50), np.float32)
    pred[:, :4] *= 64
    return {"pred": pred, "image_hw": np.int64([[480, 640], [333, 200 + seed]])}


def test_the_usual_steps_never_run_by_themselves(device, monkeypatch):
    for step in (Filter, Rescale, Relabel):
        monkeypatch.delattr(step, "apply")
    assert Pipeline(USUAL)(usual_arrays(), device=device).space == "image"


def test_padded_refuses_what_it_could_not_report():
    with pytest.raises(detpost.ConfigError, match="label 80 may occur and has no new id"):
        Pipeline(USUAL)(usual_arrays(classes=81), padded=True)
    for stage in ("soft_nms", "fuse"):
        with pytest.raises(detpost.ConfigError, match=f"{stage}: padded=True"):
            Pipeline([*USUAL, stage])(usual_arrays(), padded=True)


def test_a_padded_pipeline_marks_an_impossible_size_with_nan(device):
    arrays = usual_arrays() | {"image_hw": np.int64([[480, 640], [0, 5]])}
    padded = Pipeline(USUAL)(arrays, device=device, padded=True)
    assert np.isfinite(padded.boxes[0]).all() and np.isnan(padded.boxes[1, 0]).all()


def as_tensors(arrays, place):
    return {name: torch_for(place).tensor(array, device=place) for name, array in arrays.items()}


def same(tensors, arrays):
    return [t.cpu().numpy().tobytes() for t in tensors] == [a.tobytes() for a in arrays]


def test_a_padded_pipeline_compiles_into_one_graph(place):
    torch, pipeline = torch_for(place), Pipeline(USUAL)
    compiled = torch.compile(
        lambda a: pipeline(a, padded=True), fullgraph=True, backend="aot_eager"
    )
    for arrays in map(usual_arrays, range(2)):
        assert same(compiled(as_tensors(arrays, place)), pipeline(arrays, padded=True))


def test_a_flat_pipeline_breaks_the_graph(place):
    torch, pipeline, arrays = torch_for(place), Pipeline(USUAL), usual_arrays()
    compiled = torch.compile(lambda a: pipeline(a), backend="aot_eager")
    assert outcome(lambda: compiled(as_tensors(arrays, place))) == outcome(lambda: pipeline(arrays))


def test_a_padded_pipeline_replays_in_a_cuda_graph(gpu):
    torch, pipeline, inputs = torch_for(gpu), Pipeline(USUAL), as_tensors(usual_arrays(), gpu)
    pipeline(inputs, padded=True)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        padded = pipeline(inputs, padded=True)
    for arrays in map(usual_arrays, range(1, 4)):
        for name, tensor in as_tensors(arrays, gpu).items():
            inputs[name].copy_(tensor)
        graph.replay()
        assert same(padded, pipeline(arrays, padded=True))
