"""Dumping an ONNX Runtime session, and the folder that every dump writes."""

import numpy as np
import pytest
from commandline import invoke
from PIL import Image

import detpost
from detpost.formats import read_images

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def session_giving(outputs):
    """A network whose outputs are these arrays, times the mean of its (1, 3, 416, 416) input."""
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        [
            helper.make_node("ReduceMean", ["images"], ["mean"], keepdims=0),
            *(helper.make_node("Mul", [f"{name}.0", "mean"], [name]) for name in outputs),
        ],
        "network",
        [helper.make_tensor_value_info("images", real, ["batch", 3, 416, 416])],
        [helper.make_tensor_value_info(name, real, a.shape) for name, a in outputs.items()],
        [onnx.numpy_helper.from_array(np.float32(a), f"{name}.0") for name, a in outputs.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)


@pytest.fixture(scope="module")
def pred(sample_data):
    return np.load(sample_data / "yolox.npz")["pred"][:1]


@pytest.fixture(scope="module")
def session(pred):
    return session_giving({"/head/Concat:0": pred})


def white(image=None):
    return np.ones((3, 416, 416))


def test_the_config_gives_boxes_in_each_photograph(session, pred, tmp_path):
    images = {9: np.zeros((832, 600, 3), np.uint8), 10: np.zeros((100, 208, 3), np.uint8)}
    config = detpost.dump(
        session, images, tmp_path / "dump", preprocess=white, rescale="letterbox_top_left"
    )
    invoke("run", "--config", config, config.parent, "-o", tmp_path / "found.npz")
    found, boxes = detpost.load(tmp_path / "found.npz"), detpost.yolo(pred, variant="yolox").boxes
    assert found.image_ids.tolist() == [9, 10] and len(boxes)
    np.testing.assert_array_equal(found.boxes, np.concatenate([boxes * 2, boxes / 2]))


def test_a_photograph_is_turned_as_the_other_commands_turn_it(session, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned a quarter.
    Image.new("RGB", (80, 40)).save(tmp_path / "a.jpg", exif=exif)
    detpost.dump(session, [tmp_path / "a.jpg"], tmp_path, preprocess=white)
    dumped = np.load(tmp_path / "a.npz")["image_hw"]
    assert dumped.tolist() == read_images(tmp_path).sizes.tolist() == [[80, 40]]


def test_sizes_may_come_later_for_images_that_are_ready(session, tmp_path):
    config = detpost.dump(session, [white()], tmp_path, rescale="stretch")
    assert "mode: stretch" in config.read_text()
    assert np.load(tmp_path / f"{0:012}.npz").files == ["head_Concat_0", "input_hw", "image_ids"]


def test_any_id_stays_in_the_folder_and_reads_back(session, tmp_path):
    ids = ["../up", ".hidden", "007", "a/b", "a%2Fb", "café 1", "C:\\x"]
    config = detpost.dump(session, [(each, white()) for each in ids], tmp_path / "dump")
    assert [path.name for path in tmp_path.iterdir()] == ["dump"]
    invoke("run", "--config", config, config.parent, "-o", tmp_path / "found.npz")
    assert sorted(detpost.load(tmp_path / "found.npz").image_ids) == sorted(ids)


def test_unknown_outputs_are_dumped_with_a_warning(tmp_path):
    with pytest.warns(detpost.DetpostWarning, match="no head"):
        detpost.dump(session_giving({"file": np.ones(3)}), [white()], tmp_path)
    assert np.load(tmp_path / f"{0:012}.npz")["file_"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "no images"),
        ("photographs", "not one path"),
        (white(), "not one image"),
        (Image.new("RGB", (8, 8)), "not one image"),
        (["absent.jpg"], "absent.jpg"),
        ([("a", white()), ("A", white())], "two images have the id"),
        ([(white(), {"boxes": []})], r"must be \(id, image\)"),
        ([np.zeros((480, 640, 3), np.uint8)], "Pass a preprocess"),
    ],
)
def test_wrong_images_are_refused(session, tmp_path, images, message):
    with pytest.raises(detpost.InputError, match=message):
        detpost.dump(session, images, tmp_path)


def test_an_earlier_dump_is_left_alone(session, tmp_path):
    detpost.dump(session, [white()], tmp_path)
    with pytest.raises(detpost.ConfigError, match="empty folder"):
        detpost.dump(session, [white()], tmp_path)


@pytest.mark.parametrize("name", ["yolo_segment", "yolo_pose"])
def test_masks_and_keypoints_are_those_of_the_shipped_config(sample_data, tmp_path, name):
    sample = np.load(sample_data / f"{name}.npz")
    session = session_giving({key: sample[key][:1] for key in sample if key.startswith("output")})
    options = {"preprocess": white, "rescale": "letterbox_center"}
    config = detpost.dump(session, [np.zeros((416, 300, 3), np.uint8)], tmp_path, **options)
    arrays = dict(np.load(tmp_path / "000000000000.npz"))
    shipped = detpost.Pipeline.from_yaml(
        name, {"rescale.round_sides": False, "rescale.clip": False}
    )
    got, expected = detpost.Pipeline.from_yaml(config)(arrays), shipped(arrays)
    assert len(got) and (got.masks is None) != (got.keypoints is None)
    np.testing.assert_equal(got.to_arrays(), expected.to_arrays())
