"""Dumping torchvision's detectors: their forward pass, up to where post-processing begins."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from detpost.base.arrays import Array, like
from detpost.base.errors import ConfigError, InputError
from detpost.dumping.images import photograph_size
from detpost.inspect.recognise import config_text

_STAGES = {
    "MaskRCNN": ("box_head", "proposals", "masks"),
    "GeneralizedRCNN": ("box_head", "proposals"),
    "RetinaNet": ("retinanet",),
    "FCOS": ("fcos",),
    "SSD": ("ssd",),
}
"""The stages that can read each family's outputs; the first gives its final detections."""
_OUTPUTS = {"cls_logits": "scores", "bbox_regression": "deltas", "bbox_ctrness": "centerness"}


class Detector:
    def __init__(
        self,
        model: Any,
        stage: str | None,
        store_anchors: bool,
        preprocess: Callable[[Any], Any] | None,
    ) -> None:
        model = getattr(model, "_orig_mod", model)  # from under torch.compile
        families = [kind.__name__ for kind in type(model).__mro__ if kind.__name__ in _STAGES]
        if not families:
            raise InputError(
                f"dump: {type(model).__name__} is none of torchvision's Faster R-CNN, RetinaNet, "
                "FCOS and SSD. Save its outputs with numpy.savez."
            )
        stages = _STAGES[families[0]]
        if stage not in (None, *stages):
            raise ConfigError(
                f"dump: for this model, stage must be {' or '.join(stages)}; got {stage!r}."
            )
        self._model, self._stage, self._preprocess = model, stage or stages[0], preprocess
        self._generator = getattr(model, "rpn", model).anchor_generator
        self._generated = (
            {} if store_anchors or self._stage in ("box_head", "masks") else self._anchor_rules()
        )

    def run(self, image: Array) -> dict[str, Array]:
        model = self._model
        pixels = self._pixels(image if self._preprocess is None else self._preprocess(image))
        modes = {module: module.training for module in model.modules()}
        try:
            model.eval()
            with torch.no_grad():
                batch, _ = model.transform([pixels])
                features = model.backbone(batch.tensors)
                named = {"0": features} if isinstance(features, torch.Tensor) else features
                arrays = self._outputs(batch, named)
        finally:
            for module, training in modes.items():
                module.training = training
        return {
            **arrays,
            "image_shape": np.array(batch.image_sizes, np.int32),
            "input_hw": np.array(batch.tensors.shape[-2:], np.int32),
            "image_hw": np.array([photograph_size(image)], np.int32),
        }

    def config(self, arrays: Mapping[str, Array]) -> str:
        stages: list[dict[str, Any]] = [{"rescale": {"mode": "stretch"}}]
        if self._stage == "masks":
            stages = [{"nms": {"iou_threshold": None}}, *stages, {"masks": {}}]
        else:
            stages.insert(0, {self._stage: {**self._settings(), **self._generated}})
        notes = [f"The settings of this {type(self._model).__name__}, in the photograph's pixels."]
        if self._stage == "ssd":
            stages.append({"relabel": {"offset": 1}})
            notes.append(
                f"torchvision also keeps only the best {self._model.topk_candidates} candidates "
                "of each class before NMS. This config examines them all."
            )
        return config_text({"stages": stages}, notes)

    def _pixels(self, image: Array) -> torch.Tensor:
        weight = next(self._model.parameters())
        pixels: torch.Tensor = like(image, weight)
        size = photograph_size(pixels)
        pixels = pixels[0] if pixels.ndim == 4 else pixels
        if pixels.ndim == 2:
            pixels = pixels[None]
        elif pixels.shape[1:] != size:
            pixels = pixels.permute(2, 0, 1)
        if pixels.dtype != torch.uint8 and not pixels.is_floating_point():
            raise InputError(
                f"dump: an image must be uint8, or floats in 0..1; got {pixels.dtype}."
            )
        return (pixels / 255 if pixels.dtype == torch.uint8 else pixels).to(weight.dtype)

    def _outputs(self, batch: Any, features: Mapping[str, torch.Tensor]) -> dict[str, Array]:
        model, maps = self._model, list(features.values())
        if self._stage == "masks":  # The mask head runs on finished boxes.
            proposals, _ = model.rpn(batch, features)
            (finished,), _ = model.roi_heads(features, proposals, batch.image_sizes)
            finished["box_masks"] = finished.pop("masks")
            return {name: array[None] for name, array in finished.items()}
        if self._stage == "box_head":
            proposals, _ = model.rpn(batch, features)
            heads = model.roi_heads
            pooled = heads.box_roi_pool(features, proposals, batch.image_sizes)
            scores, deltas = heads.box_predictor(heads.box_head(pooled))
            return {"proposals": proposals[0][None], "scores": scores[None], "deltas": deltas[None]}
        (anchors,) = self._generator(batch, maps)
        if self._stage == "ssd":
            outputs, (height, width) = model.head(maps), batch.image_sizes[0]
            return {
                "scores": outputs["cls_logits"].transpose(1, 2).contiguous(),
                "deltas": outputs["bbox_regression"],
                "anchors": anchors.float() / anchors.new_tensor([width, height] * 2).float(),
            }
        if self._stage == "proposals":
            levels = dict(zip(("scores", "deltas"), model.rpn.head(maps), strict=True))
        else:
            levels = {_OUTPUTS[key]: _as_maps(rows, maps) for key, rows in model.head(maps).items()}
        arrays = {f"{name}_{i}": each for name in levels for i, each in enumerate(levels[name])}
        return arrays if self._generated else {**arrays, "anchors": anchors}

    def _settings(self) -> dict[str, Any]:
        model = self._model
        if self._stage == "proposals":
            rpn = model.rpn
            if tuple(rpn.box_coder.weights) != (1, 1, 1, 1):
                raise InputError("dump: the weights of the RPN's box coder must all be 1.")
            return {
                "activation": "sigmoid",
                "pre_nms_top_n": rpn._pre_nms_top_n["testing"],
                "min_size": rpn.min_size,
                "score_threshold": rpn.score_thresh,
                "iou_threshold": rpn.nms_thresh,
                "max_detections": rpn._post_nms_top_n["testing"],
            }
        owner = getattr(model, "roi_heads", model)
        # torchvision keeps scores above its threshold, and detpost those at or above.
        above = np.nextafter(np.float32(owner.score_thresh), np.float32(np.inf))
        settings = {
            "activation": "softmax" if self._stage in ("box_head", "ssd") else "sigmoid",
            "multi_label": True,
            "score_threshold": float(str(above)),
            "iou_threshold": owner.nms_thresh,
            "max_detections": owner.detections_per_img,
        }
        if self._stage in ("retinanet", "fcos"):
            settings["pre_nms_top_n"] = owner.topk_candidates
        if self._stage != "fcos":
            settings["variances"] = [1 / weight for weight in owner.box_coder.weights]
        elif not owner.box_coder.normalize_by_size:
            raise InputError("dump: FCOS's box coder must normalise distances by anchor size.")
        return settings

    def _anchor_rules(self) -> dict[str, Any]:
        generator = self._generator
        plain = type(generator).__name__ == "AnchorGenerator"
        if not plain or len({tuple(ratios) for ratios in generator.aspect_ratios}) != 1:
            raise ConfigError(
                "dump: only an AnchorGenerator with the same ratios at every level can be "
                "described in a config. Leave store_anchors on."
            )
        return {"anchor_sizes": generator.sizes, "anchor_ratios": generator.aspect_ratios[0]}


def _as_maps(rows: torch.Tensor, features: list[torch.Tensor]) -> list[torch.Tensor]:
    """(1, rows, K) over all levels as (1, AK, H, W) for each, which shows its grid."""
    cells = [each.shape[-2] * each.shape[-1] for each in features]
    parts = rows.reshape(sum(cells), -1).tensor_split(np.cumsum(cells)[:-1].tolist())
    return [
        part.T.reshape(1, -1, *each.shape[-2:]).contiguous()
        for part, each in zip(parts, features, strict=True)
    ]
