import numpy as np
import pytest
from dense_reference import inside, sampled, sigmoid
from devices import torch_for

import detpost
from detpost import ConfigError, Detections, InputError, Pipeline
from detpost.detections.masks import from_bitmaps, to_bitmaps

HEAD = {"layout": "rows", "box": "corners", "boxes": "out[:4]", "scores": "out[4]"}
HEAD |= {"iou_threshold": None, "score_threshold": None}


def made(seed, cells=(12, 17), prototypes=5, rows=12):
    """Boxes on an input of 48 × 64, some of which reach past it or have no area."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-10, 50, (2, rows, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(-2, 40, (2, rows, 2))], -1)
    boxes[:, 0] = -5, -5, 70, 70
    out = np.concatenate([boxes, rng.normal(size=(2, rows, 1 + prototypes))], -1)
    return {
        "out": out.astype(np.float32),
        "prototypes": rng.normal(size=(2, prototypes, *cells)).astype(np.float32),
        "input_hw": np.array([48, 64]),
        "image_hw": rng.integers(3, 200, (2, 2)),
    }


def assert_masks(got, margins):
    """`margins(row, frame)` is over 0 where a pixel is set. Very near 0, float32 may differ."""
    assert len(got)
    for row in range(len(got)):
        frame = got.image_shape[got.image_index[row]].astype(int)
        bitmap, margin = to_bitmaps(got.masks[row : row + 1], *frame), margins(row, frame)
        assert (abs(margin[bitmap[0] != (margin > 0)]) < 1e-3).all()
        assert got.masks[row].tolist() == from_bitmaps(bitmap)[0].tolist()


@pytest.mark.parametrize("seed", range(12))
def test_prototypes_are_sampled_in_the_photograph(device, seed):
    arrays = made(seed, [(12, 17), (1, 1), (130, 150), (48, 64)][seed % 4], [5, 1, 35][seed % 3])
    mode = ["stretch", "letterbox_center", "letterbox_top_left"][seed % 3]
    head = {"dense": {**HEAD, "mask_coefficients": "out[5:]"}}
    pipeline = Pipeline([head, {"rescale": {"mode": mode, "clip": bool(seed % 2)}}, "masks"])
    got = pipeline(arrays, device=device)
    whole = {**arrays, "out": np.tile(np.float32([0, 0, 64, 48, 1]), (2, 1, 1))}
    del whole["prototypes"]
    windows = Pipeline([{"dense": HEAD}, {"rescale": {"mode": mode}}])(whole).boxes

    def margins(row, frame):
        image = got.image_index[row]
        weights = arrays["out"][image, got.source_index[row], 5:]
        logits = sampled(
            np.tensordot(weights, arrays["prototypes"][image], 1), windows[image], frame
        )
        return np.where(inside(got.boxes[row], frame), logits, -1)

    assert_masks(got, margins)
    assert not got.row_extras
    assert got.masks.data.tobytes() == pipeline(arrays, device="cpu").masks.data.tobytes()


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("activation", ["none", "sigmoid"])
def test_a_map_for_each_box_fills_its_box(device, classes, activation):
    rng, arrays = np.random.default_rng(0), made(0)
    maps = rng.normal(0.4, 1, (2, 12, classes, 7, 9)).astype(np.float32)
    arrays["out"][..., 5] = rng.integers(0, 3, (2, 12))
    found = detpost.dense(arrays, **HEAD, labels="out[5]", input_hw=[48, 64])
    got = detpost.masks(found, box_masks=maps, activation=activation, device=device)

    def margins(row, frame):
        own = maps[got.image_index[row], got.source_index[row], got.labels[row] % classes]
        own = sigmoid(own) if activation == "sigmoid" else own
        return np.where(
            inside(got.boxes[row], frame), sampled(own, got.boxes[row], frame, True) - 0.5, -1
        )

    assert_masks(got, margins)


@pytest.mark.parametrize("cells", [(12, 17), (90, 130)])
def test_a_map_for_each_query_spans_the_input(device, cells):
    rng = np.random.default_rng(1)
    maps = rng.normal(size=(2, 6, *cells)).astype(np.float32)
    arrays = {"logits": rng.normal(size=(2, 6, 4)), "pred_boxes": rng.random((2, 6, 4))}
    arrays |= {"query_masks": maps, "image_hw": np.array([[150, 1100], [31, 20]])}
    got = Pipeline(["detr", {"rescale": {"mode": "stretch"}}, "masks"])(arrays, device=device)

    def margins(row, frame):
        return sampled(
            maps[got.image_index[row], got.source_index[row]], (0, 0, *frame[::-1]), frame
        )

    assert_masks(got, margins)


def in_network(arrays):
    return detpost.dense(arrays, **HEAD, mask_coefficients="out[5:]", input_hw=[48, 64])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "float16"])
def test_prototypes_of_any_type_and_order_give_the_same_masks(device, dtype):
    arrays = made(3)
    stored = np.random.default_rng(0).integers(0, 120, (2, 12, 17, 5)).astype(dtype)
    values = np.ascontiguousarray((stored.astype(np.float32) - 60).transpose(0, 3, 1, 2)) / 4
    found, quantisation = in_network(arrays), {"prototypes": [0.25, 60]}
    got = detpost.masks(found, stored, channels_last=True, quantisation=quantisation, device=device)
    assert got.masks.data.tobytes() == detpost.masks(found, values).masks.data.tobytes()


def test_tensors_give_the_masks_of_arrays(place):
    torch, arrays = torch_for(place), made(4)
    head = {"dense": {**HEAD, "mask_coefficients": "out[5:]"}}
    pipeline = Pipeline([head, {"rescale": {"mode": "letterbox_center"}}, "masks"])
    got = pipeline({name: torch.as_tensor(array, device=place) for name, array in arrays.items()})
    assert got.masks.data.tobytes() == pipeline(arrays).masks.data.tobytes()


def test_no_rows_give_no_masks(device):
    arrays = made(0)
    assert (
        len(detpost.masks(in_network(arrays)[:0], arrays["prototypes"], device=device).masks) == 0
    )


def test_what_does_not_fit_is_named(device):
    arrays = made(0)
    found, prototypes = in_network(arrays), arrays["prototypes"]
    with pytest.raises(InputError, match=r"prototypes must have shape \(B, 5, h, w\), got \(2, 4,"):
        detpost.masks(found, prototypes[:, :4], device=device)
    with pytest.raises(InputError, match=r"shape \(2, P, h, w\), got \(1, 5, 12, 17\)"):
        detpost.masks(found, prototypes[:1], device=device)
    with pytest.raises(InputError, match="has 5 maps for source_index"):
        detpost.masks(found, query_masks=prototypes, device=device)
    with pytest.raises(InputError, match="one pipeline"):
        detpost.masks(found.replace(space="image"), prototypes, device=device)
    with pytest.raises(InputError, match="whole pixels"):
        detpost.masks(found.replace(image_shape=np.full((2, 2), 4.5)), prototypes, device=device)
    with pytest.raises(InputError, match="mask_coefficients"):
        detpost.masks(Detections(**{**vars(found), "row_extras": {}}), prototypes)


def test_prototypes_span_the_padding_of_a_smaller_frame():
    arrays = made(5)
    head = {"dense": {**HEAD, "mask_coefficients": "out[5:]"}}
    whole = Pipeline([head, "masks"])(arrays)
    part = Pipeline([head, "masks"])(arrays | {"image_shape": np.array([40, 50])})
    expected = to_bitmaps(whole.masks, 48, 64)[:, :40, :50]
    np.testing.assert_array_equal(to_bitmaps(part.masks, 40, 50), expected)


def test_a_flat_list_of_boxes_picks_its_maps_by_row(device):
    maps = np.zeros((3, 1, 2, 2), np.float32)
    maps[1] = 9
    arrays = {"boxes": np.float32([[0, 0, 4, 4]] * 3), "image_index": np.array([0, 1, 1])}
    arrays |= {"box_masks": maps, "image_shape": np.array([[4, 4], [4, 4]])}
    got = Pipeline([{"nms": {"iou_threshold": None}}, "masks"])(arrays, device=device)
    assert [runs.tolist() for runs in got.masks] == [[16], [0, 16], [16]]


def test_renamed_prototypes_keep_their_scale_and_zero_point(sample_data):
    arrays = dict(np.load(sample_data / "yolo_segment.npz"))
    pipeline, scale = Pipeline.from_yaml("yolo_segment"), np.abs(arrays["output1"]).max() / 100
    stored = np.uint8(np.round(arrays["output1"] / scale) + 128)
    expected = pipeline(arrays | {"output1": (np.float32(stored) - 128) * np.float32(scale)})
    got = pipeline(arrays | {"output1": stored, "output1_scale": scale, "output1_zero_point": 128})
    np.testing.assert_equal(got.to_arrays(), expected.to_arrays())
    with pytest.raises(ConfigError, match=r"quantisation names 'output1'.*prototypes"):
        pipeline.with_options({"masks.quantisation": {"output1": [0.5, 128]}})
