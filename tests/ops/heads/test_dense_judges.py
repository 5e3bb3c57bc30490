"""Configs against the libraries that they stand in for, run as black boxes with random weights."""

from types import SimpleNamespace

import numpy as np
import pytest
from dense_reference import sigmoid
from scipy.optimize import linear_sum_assignment

import detpost
from detpost import Pipeline
from detpost.detections.masks import to_bitmaps

torch = pytest.importorskip("torch")

PHOTOGRAPH = np.random.default_rng(0).integers(0, 256, (201, 333, 3), np.uint8)
UNLIMITED = {"score_threshold": None, "iou_threshold": None, "max_detections": None}
QUIETLY = {"device": torch.device("cpu"), "verbose": False}  # "cpu" would hide the GPUs.


@pytest.fixture
def network(offline):
    ultralytics = pytest.importorskip("ultralytics")

    def make(name):
        """With its normalisation fitted to noise: else all cells would give the same."""
        torch.manual_seed(0)
        made = (ultralytics.RTDETR if "rtdetr" in name else ultralytics.YOLO)(f"{name}.yaml")
        for module in made.model.modules():
            module.momentum = 1.0
        with torch.no_grad():
            made.model.train()(torch.rand(2, 3, 96, 160))
        made.model.eval()
        return made

    return make


@pytest.mark.parametrize("name", ["yolov8n", "yolov8n-pose", "yolov8n-obb"])
def test_undecoded_outputs_give_the_decoded_ones(network, name):
    with torch.no_grad():
        decoded, raw = network(name).model(torch.rand(1, 3, 96, 160))
    raw.pop("feats")
    options = {"layout": "columns", "strides": [8, 16, 32], "input_hw": [96, 160], "box": "bins"}
    options |= {"boxes": "boxes", "scores": "scores", "activation": "sigmoid"}
    if "kpts" in raw:
        options |= {"keypoints": "kpts", "keypoint_shape": [17, 3], "keypoint_scale": 2}
        options |= {"keypoint_offset": 0, "keypoint_activation": "sigmoid"}
    if "angle" in raw:
        options |= {"angles": "angle", "angle": "cw_radians"}
    got = detpost.dense(raw, **options, **UNLIMITED).to("cpu")
    rows, classes = decoded[0].T[got.source_index].numpy(), raw["scores"].shape[1]
    assert len(got) == 315
    boxes = got.boxes_as("rotated" if "angle" in raw else "cxcywh", angle="cw_radians")
    np.testing.assert_allclose(boxes[:, :4], rows[:, :4], atol=2e-3)
    np.testing.assert_allclose(got.scores, rows[:, 4 : 4 + classes].max(1), rtol=1e-5)
    if "kpts" in raw:
        np.testing.assert_allclose(got.keypoints.reshape(-1, 51), rows[:, -51:], atol=1e-3)


@pytest.mark.parametrize("task", ["segment", "pose", "obb"])
def test_end_to_end_rows_give_the_predictions(network, task):
    made, seen = network(f"yolo26n-{task[:3] if task == 'segment' else task}"), {}

    def note(module, inputs, outputs):
        if type(module) is type(made.model):
            rows, *rest = outputs[0] if task == "segment" else outputs[:1]
            seen.update(zip(("output0", "output1"), (rows, *rest), strict=False))
            seen.update(input_hw=np.array(inputs[0].shape[2:]))

    with torch.nn.modules.module.register_module_forward_hook(note):
        options = {"imgsz": 160, "conf": 0, "max_det": 20, "retina_masks": True, "nms": False}
        (expected,) = made.predict(PHOTOGRAPH, **options, **QUIETLY)
    arrays = {name: np.array(np.asarray(value)) for name, value in seen.items()}
    overrides = {"dense.score_threshold": 0, "rescale.image_hw": PHOTOGRAPH.shape[:2]}
    got = Pipeline.from_yaml(f"yolo_end_to_end_{task}", overrides)(arrays)
    rows = expected.obb if task == "obb" else expected.boxes
    # Scores tie at 1, so rows are paired by their place too; clipped boxes tie, so by their mask.
    places = got.boxes[:, :4] - np.asarray(rows.xywhr if task == "obb" else rows.xyxy)[:, None, :4]
    same = (got.scores == rows.conf.numpy()[:, None]) & (got.labels == rows.cls.numpy()[:, None])
    apart = abs(places).sum(-1)
    if task == "segment":
        apart += [(got.bitmaps() != (m > 0)).mean((1, 2)) for m in expected.masks.data.numpy()]
    got = got[linear_sum_assignment(np.where(same, apart, np.inf))[1]]
    assert len(got) > 5 and got.labels.tolist() == rows.cls.tolist()
    if task == "obb":
        # Ultralytics scales a box's sides by the axes' gains, whichever way it is turned.
        boxes = got.boxes_as("rotated", angle="cw_radians")
        np.testing.assert_allclose(boxes[:, :2], rows.xywhr[:, :2], atol=0.01)
        np.testing.assert_allclose(boxes[:, 2:], rows.xywhr[:, 2:], rtol=0.005, atol=0.005)
    else:
        np.testing.assert_allclose(got.boxes, rows.xyxy, atol=0.01)
    if task == "pose":
        np.testing.assert_allclose(got.keypoints, expected.keypoints.data, atol=0.01)
    if task == "segment":
        ours, theirs = to_bitmaps(got.masks, *PHOTOGRAPH.shape[:2]), expected.masks.data.numpy() > 0
        assert (ours & theirs).sum() > 0.9 * (ours | theirs).sum()


def test_probiou_is_that_of_ultralytics_where_boxes_intersect(network, device):
    from ultralytics.utils.metrics import batch_probiou

    boxes = np.random.default_rng(0).uniform([0, 0, 5, 5, -4], [90, 90, 60, 60, 4], (150, 5))
    options = {"box_format": "rotated", "angle": "cw_radians", "device": device}
    ours, touch = (
        detpost.iou(boxes, boxes, overlap="probiou", **options),
        detpost.iou(boxes, boxes, **options) > 0,
    )
    theirs = batch_probiou(*[torch.from_numpy(boxes)] * 2).numpy()
    np.testing.assert_allclose(ours, theirs * touch, atol=1e-3)  # Its epsilons cost 5e-4 at 1.
    assert theirs[~touch].max() < 0.25


def test_mask_rcnn_gives_torchvisions_masks_but_for_their_edges():
    heads = pytest.importorskip("torchvision.models.detection.roi_heads")
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:28, :28]
    cx, cy, radius = rng.uniform(9, 15, (3, 8, 3, 1, 1))
    logits, labels = np.float32(radius - np.hypot(x - cx, y - cy)), rng.integers(0, 3, 8)
    corners = rng.uniform(0, 100, (8, 2))
    boxes = np.float32(np.c_[corners, corners + rng.uniform(60, 100, (8, 2))])
    arrays = {"boxes": boxes, "labels": labels, "box_masks": logits}
    got = Pipeline.from_yaml("mask_rcnn")(
        arrays | {"image_shape": [200, 200], "image_hw": [400, 600]}
    )
    maps = torch.from_numpy(sigmoid(logits[np.arange(8), labels, None]))
    theirs = (
        heads.paste_masks_in_image(maps, torch.from_numpy(got.boxes), (400, 600))[:, 0].numpy()
        > 0.5
    )
    ours = to_bitmaps(got.masks, 400, 600)
    assert ((ours & theirs).sum((1, 2)) > 0.97 * (ours | theirs).sum((1, 2))).all()


def test_rt_detr_gives_the_predictions(network):
    made, seen = network("rtdetr-l"), {}

    def note(module, inputs, outputs):
        if type(module) is type(made.model):
            seen["output0"] = outputs[0].numpy().copy()

    with torch.nn.modules.module.register_module_forward_hook(note):
        (expected,) = made.predict(PHOTOGRAPH, imgsz=160, conf=0, **QUIETLY)
    overrides = {"dense.score_threshold": 0, "rescale.image_hw": PHOTOGRAPH.shape[:2]}
    got, rows = Pipeline.from_yaml("rt_detr", overrides)(seen), expected.boxes.data.numpy()
    ours = np.c_[got.boxes, got.scores, got.labels]
    assert len(ours) == len(rows) > 100
    assert abs(ours - rows[:, None]).max(-1).min(1).max() < 1e-3  # Tied scores have no order.


def test_yolov5_maps_give_what_its_head_decodes(offline):
    detect = pytest.importorskip("yolov5.models.yolo").Detect
    pipeline = Pipeline.from_yaml("yolov5_maps", {f"dense.{n}": None for n in UNLIMITED})
    stage = pipeline.stages[0]
    torch.manual_seed(0)
    strides = torch.tensor(stage.strides)
    anchors = torch.tensor(stage.anchor_sizes).flatten(1) / strides[:, None]
    head = detect(7, anchors.tolist(), [8] * 3).eval()
    head.stride = strides
    with torch.no_grad():
        decoded, maps = head([3 * torch.randn(1, 8, 96 // s, 160 // s) for s in (8, 16, 32)])
    arrays = {
        f"head_{at}": each.permute(0, 1, 4, 2, 3).flatten(1, 2) for at, each in enumerate(maps)
    }
    got = stage.detect(arrays).numpy()
    rows = decoded[0].numpy()
    scores = rows[:, 4:5] * rows[:, 5:]
    ours = np.c_[got.boxes_as("cxcywh"), 100 * got.scores, got.labels]
    theirs = np.c_[rows[:, :4], 100 * scores.max(1), scores.argmax(1)]
    assert len(ours) == len(theirs) == 945
    assert abs(ours - theirs[:, None]).max(-1).min(1).max() < 1e-3  # Its rows run anchor by anchor.


def test_scrfd_gives_insightfaces_faces():
    scrfd = pytest.importorskip("insightface.model_zoo.scrfd")
    rng, rows = np.random.default_rng(0), {s: 2 * (96 // s) * (160 // s) for s in (8, 16, 32)}
    arrays = {f"score_{s}": rng.random((n, 1), np.float32) ** 9 for s, n in rows.items()}
    arrays |= {f"bbox_{s}": 1 + 2 * rng.random((n, 4), np.float32) for s, n in rows.items()}
    arrays |= {f"kps_{s}": rng.standard_normal((n, 10), np.float32) for s, n in rows.items()}
    session = SimpleNamespace(
        get_inputs=lambda: [SimpleNamespace(name="image", shape=[1, 3, 96, 160])],
        get_outputs=lambda: [SimpleNamespace(name=n, shape=a.shape) for n, a in arrays.items()],
        run=lambda *_: list(arrays.values()),
    )
    boxes, points = scrfd.SCRFD(session=session).detect(np.zeros((300, 640, 3), np.uint8))
    got = Pipeline.from_yaml("scrfd")(arrays | {"input_hw": [96, 160], "image_hw": [300, 640]})
    assert len(got) > 20
    np.testing.assert_allclose(np.c_[got.boxes, got.scores], boxes, atol=1e-3)
    np.testing.assert_allclose(got.keypoints[..., :2], points, atol=1e-3)


def test_centernet_gives_mmdetections_peaks():
    heads = pytest.importorskip("mmdet.models.dense_heads")
    limits = SimpleNamespace(topk=100, local_maximum_kernel=3)
    head = heads.CenterNetHead(1, 1, 5, test_cfg=limits)
    torch.manual_seed(0)
    arrays = {"hm": torch.randn(1, 5, 24, 40), "wh": 9 * torch.rand(1, 2, 24, 40)}
    arrays["reg"] = torch.rand(1, 2, 24, 40)
    maps = [arrays["hm"].sigmoid()], [arrays["wh"]], [arrays["reg"]]
    meta = {"batch_input_shape": (96, 160), "border": np.zeros(4)}
    (expected,) = head.predict_by_feat(*maps, [meta], rescale=False)
    got = Pipeline.from_yaml("centernet")(arrays | {"image_hw": [96, 160]})
    assert got.labels.tolist() == expected.labels.tolist()
    np.testing.assert_allclose(got.scores, expected.scores, atol=1e-6)
    np.testing.assert_allclose(got.boxes, expected.bboxes, atol=1e-3)


def test_query_masks_are_those_of_transformers():
    processor = pytest.importorskip("transformers").Mask2FormerImageProcessor()
    torch.manual_seed(0)
    maps, logits = torch.randn(1, 6, 24, 32), 20 * torch.eye(6, 7)[None]
    outputs = SimpleNamespace(class_queries_logits=logits, masks_queries_logits=maps)
    # It samples at 384 × 384, and takes the nearest pixel of that for any other size.
    (expected,) = processor.post_process_instance_segmentation(outputs, 0, return_binary_maps=True)
    arrays = {"logits": logits, "pred_boxes": torch.rand(1, 6, 4), "query_masks": maps}
    stages = [{"detr": {}}, {"rescale": {"mode": "stretch"}}, {"masks": {}}]
    got = Pipeline(stages)(arrays | {"image_hw": [384, 384]}).numpy()
    order = [got.labels.tolist().index(each["label_id"]) for each in expected["segments_info"]]
    assert len(order) == 6
    assert (got.bitmaps()[order] != expected["segmentation"].numpy()).mean() < 1e-5


def test_top_down_peaks_are_those_of_transformers():
    processor = pytest.importorskip("transformers").VitPoseImageProcessor()
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:64, :48]
    cx, cy = rng.uniform(10, 38, (2, 4, 17, 1, 1))
    maps = np.float32(np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / 8))
    boxes = rng.uniform(40, 200, (4, 4))
    outputs = SimpleNamespace(heatmaps=torch.from_numpy(maps))
    (people,) = processor.post_process_pose_estimation(outputs, [boxes.tolist()])
    arrays = {"boxes": np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], "heat_maps": maps}
    got = Pipeline.from_yaml("top_down_pose", {"keypoints.alignment": "corners"})(arrays)
    expected = [np.c_[each["keypoints"], each["scores"]] for each in people]
    np.testing.assert_allclose(got.keypoints, expected, atol=0.05)
