"""A dump and its config give what the torchvision model gives: small models, random weights."""

import numpy as np
import pytest
from commandline import invoke

import detpost
from detpost.inspect.recognise import recognise

torch = pytest.importorskip("torch")
detection = pytest.importorskip("torchvision.models.detection")

SIZES = {5001: (120, 160), 7: (200, 90), 42: (131, 131)}
RESIZE = {"min_size": 150, "max_size": 230}


class Backbone(torch.nn.Module):
    """Strides 8, 32 and 128. The last does not divide the input, so torchvision's is smaller."""

    out_channels = 32

    def __init__(self):
        super().__init__()
        steps = (3, 8), (32, 4), (32, 4)
        self.layers = torch.nn.ModuleList(
            torch.nn.Conv2d(channels, 32, 2 * step + 1, step, step) for channels, step in steps
        )

    def forward(self, maps):
        return {str(at): (maps := layer(maps).tanh()) for at, layer in enumerate(self.layers)}


def build(family):
    torch.manual_seed(0)
    utils = detection.anchor_utils
    anchors = utils.AnchorGenerator(((16, 25), (50, 64), (101, 128)), ((0.5, 1.0, 2.0),) * 3)
    if family.endswith("rcnn"):
        from torchvision.ops import MultiScaleRoIAlign

        masks = {
            "mask_roi_pool": MultiScaleRoIAlign(["0", "1"], 7, 2),
            "box_detections_per_img": 20,
        }
        model = (detection.MaskRCNN if family == "mask_rcnn" else detection.FasterRCNN)(
            Backbone(),
            6,
            rpn_anchor_generator=anchors,
            rpn_pre_nms_top_n_test=200,
            rpn_post_nms_top_n_test=150,
            box_roi_pool=MultiScaleRoIAlign(["0", "1"], 3, 2),
            **(masks if family == "mask_rcnn" else {}),
            **RESIZE,
        )
    elif family == "retinanet":
        model = detection.RetinaNet(
            Backbone(), 6, anchor_generator=anchors, topk_candidates=150, **RESIZE
        )
    elif family == "fcos":
        anchors = utils.AnchorGenerator(((8,), (32,), (128,)), ((1.0,),) * 3)
        model = detection.FCOS(
            Backbone(), 6, anchor_generator=anchors, topk_candidates=60, **RESIZE
        )
    else:
        backbone = Backbone()
        backbone.out_channels = [32] * 3
        model = detection.ssd.SSD(backbone, utils.DefaultBoxGenerator([[2]] * 3), (96, 128), 6)
    # torchvision starts its heads near zero, where all scores would tie.
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(layer.weight)
            torch.nn.init.zeros_(layer.bias)
    return model


@pytest.fixture(scope="module")
def images():
    seeded = torch.Generator().manual_seed(1)
    return {key: torch.rand(3, *size, generator=seeded) for key, size in SIZES.items()}


def run(config):
    done = invoke("run", "--config", config, config.parent, "-o", config.parent.parent / "out.npz")
    assert "warning" not in done.stderr
    detections = detpost.load(config.parent.parent / "out.npz")
    assert detections.space == "image" and sorted(detections.image_ids) == sorted(SIZES)
    return {
        key: detections.images(at, at + 1) for at, key in enumerate(detections.image_ids.tolist())
    }


@pytest.mark.parametrize(
    ("family", "store_anchors"),
    [
        *[(family, True) for family in ("faster_rcnn", "retinanet", "fcos", "ssd")],
        *[(family, False) for family in ("retinanet", "fcos")],
    ],
)
def test_detections_are_torchvisions(images, tmp_path, family, store_anchors):
    model = build(family)
    detections = run(detpost.dump(model, images, tmp_path / "dump", store_anchors=store_anchors))
    assert all(module.training for module in model.modules())
    for key, image in images.items():
        with torch.no_grad():
            (theirs,) = model.eval()([image])
        assert len(theirs["labels"]) > 50
        np.testing.assert_array_equal(detections[key].labels, theirs["labels"])
        np.testing.assert_allclose(detections[key].scores, theirs["scores"], atol=1e-6)
        np.testing.assert_allclose(detections[key].boxes, theirs["boxes"], atol=1e-3)

    guessed = recognise(dict(np.load(tmp_path / "dump" / "000000000007.npz")))
    assert (guessed.stage, guessed.problem) == (family.replace("faster_rcnn", "box_head"), None)


@pytest.mark.parametrize("store_anchors", [True, False])
def test_proposals_are_torchvisions(images, tmp_path, store_anchors):
    model, options = build("faster_rcnn").eval(), {"store_anchors": store_anchors}
    detections = run(detpost.dump(model, images, tmp_path / "dump", stage="proposals", **options))
    assert ("anchors" in np.load(tmp_path / "dump" / "000000000007.npz")) == store_anchors
    for key, image in images.items():
        with torch.no_grad():
            batch, _ = model.transform([image])
            (boxes,), _ = model.rpn(batch, model.backbone(batch.tensors))
        theirs = detection.transform.resize_boxes(boxes, batch.image_sizes[0], SIZES[key])
        assert len(theirs) > 50
        np.testing.assert_allclose(detections[key].boxes, theirs, atol=1e-3)


def test_masks_are_torchvisions_but_for_their_edges(images, tmp_path):
    model = build("mask_rcnn").eval()
    # Random weights give speckles, so torchvision's rounding of boxes shows on small photographs.
    model.roi_heads.mask_predictor.add_module("blur", torch.nn.AvgPool2d(8, 1))
    images = {key: image.repeat(1, 6, 6) for key, image in images.items()}
    detections = run(detpost.dump(model, images, tmp_path / "dump", stage="masks"))
    for key, image in images.items():
        with torch.no_grad():
            (theirs,) = model([image])
        np.testing.assert_array_equal(detections[key].labels, theirs["labels"])
        np.testing.assert_allclose(detections[key].boxes, theirs["boxes"], atol=1e-3)
        ours, masks = detections[key].bitmaps(), theirs["masks"][:, 0].numpy() > 0.5
        assert (ours & masks).sum() > 0.85 * (ours | masks).sum()
    arrays = dict(np.load(tmp_path / "dump" / "000000000007.npz"))
    guessed = detpost.Pipeline.from_dict(recognise(arrays).config)(arrays)
    np.testing.assert_array_equal(guessed.bitmaps(), detections[7].bitmaps())


def test_every_form_of_an_image_gives_one_dump(tmp_path):
    from PIL import Image

    pixels = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    tensor = torch.from_numpy(pixels).permute(2, 0, 1).contiguous()
    forms = [tmp_path / "a.png", Image.fromarray(pixels), pixels, tensor, tensor[None] / 255]
    detpost.dump(build("fcos"), forms, tmp_path / "dump")
    first, *others = [np.load(path) for path in sorted((tmp_path / "dump").glob("*.npz"))][::-1]
    assert first["image_ids"].tolist() == ["a"] and len(others) == 4
    for other in others:
        assert other["image_hw"].tolist() == [[50, 70]]
        np.testing.assert_array_equal(other["scores_0"], first["scores_0"])


def test_what_a_model_cannot_do_is_refused(images, tmp_path):
    with pytest.raises(detpost.ConfigError, match="stage must be fcos"):
        detpost.dump(build("fcos"), images, tmp_path, stage="proposals")
    with pytest.raises(detpost.ConfigError, match="Leave store_anchors on"):
        detpost.dump(build("ssd"), images, tmp_path, store_anchors=False)
    with pytest.raises(detpost.InputError, match=r"numpy\.savez"):
        detpost.dump(Backbone(), images, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("family", ["retinanet", "fcos", "faster_rcnn"])
def test_a_padded_batch_of_the_heads_own_tensors(images, family):
    model = build(family).eval()
    with torch.no_grad():
        theirs = model(list(images.values()))
        batch, _ = model.transform(list(images.values()))
        features, sizes = model.backbone(batch.tensors), batch.image_sizes
        maps = list(features.values())
        if family == "faster_rcnn":
            heads, (proposals, _) = model.roi_heads, model.rpn(batch, features)
            pooled = heads.box_head(heads.box_roi_pool(features, proposals, sizes))
            index = torch.cat([torch.full((len(each),), at) for at, each in enumerate(proposals)])
            arrays = *heads.box_predictor(pooled), torch.cat(proposals), sizes
            detections = detpost.box_head(*arrays, image_index=index)
        else:
            anchors, generator = model.anchor_generator(batch, maps)[0], model.anchor_generator
            rows = [each[0, 0].numel() * generator.num_anchors_per_location()[0] for each in maps]
            options = {"level_sizes": rows, "pre_nms_top_n": model.topk_candidates}
            detections = getattr(detpost, family)(
                *model.head(maps).values(), anchors, sizes, **options
            )
    for at, (wanted, size) in enumerate(zip(theirs, SIZES.values(), strict=True)):
        ours = detections.images(at, at + 1)
        boxes = detection.transform.resize_boxes(ours.boxes, sizes[at], size)
        assert torch.equal(ours.labels, wanted["labels"])
        torch.testing.assert_close(boxes, wanted["boxes"], rtol=0, atol=1e-3)
