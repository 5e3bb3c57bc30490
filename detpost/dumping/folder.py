"""A dump: one .npz file for each image, and a config."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

import numpy as np

from detpost.base.arrays import Array, is_tensor, to_numpy
from detpost.base.errors import ConfigError, InputError
from detpost.base.files import atomic_output, writing
from detpost.base.text import encode_text
from detpost.dumping.images import opened


class Network(Protocol):
    def run(self, image: Array) -> dict[str, Array]:
        """The raw outputs and the sizes of one image."""

    def config(self, arrays: Mapping[str, Array]) -> str:
        """The text of a config for what `run` gave."""


def dump(
    model: Any,
    images: Iterable[Any] | Mapping[Any, Any],
    folder: str | os.PathLike[str],
    *,
    stage: str | None = None,
    store_anchors: bool = True,
    preprocess: Callable[[Any], Any] | None = None,
    rescale: str | None = None,
) -> Path:
    """Write each image's raw outputs, id and sizes to FOLDER/ID.npz. Returns FOLDER/config.yaml.

    `model` is a torchvision detector or an ONNX Runtime `InferenceSession`. `images` is a mapping
    from id to image, or any iterable of images or of (id, image) pairs. An image is an array, a
    tensor, a Pillow image, or the path of a file, which is read as (H, W, 3) RGB. An id is a whole
    number or text; without one, a file is named by its stem and any other image by its position.
    `preprocess` turns an image into the model's input. `folder` must not hold a dump already.

    For torchvision, images are (3, H, W) or (H, W, 3), as uint8 or as floats in 0..1, and the
    config has the model's own settings. `stage="proposals"` dumps a Faster R-CNN's RPN instead of
    its box head, and `stage="masks"` a Mask R-CNN's finished boxes with their maps. With
    `store_anchors=False` the config generates the anchors.

    For a session, the input is an array or a mapping of input names, and the config is guessed as
    by `detpost inspect`. `rescale` is the mode of that stage which undoes `preprocess`.
    """
    network = _network(model, stage, store_anchors, preprocess, rescale)
    folder = Path(folder)
    config, names = folder / "config.yaml", set[str]()
    if config.exists() or any(folder.glob("*.npz")):
        raise ConfigError(
            f"dump: {folder} holds a config or .npz files already, which would mix with the new "
            "ones. Name an empty folder."
        )
    for image_id, image in _identified(images):
        name = _file_name(image_id)
        if name.casefold() in names:
            raise InputError(f"dump: two images have the id {image_id!r}, letter case aside.")
        arrays = {key: to_numpy(array) for key, array in network.run(opened(image)).items()}
        arrays["image_ids"] = np.array([image_id])
        if not names:
            text = network.config(arrays)
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
            with atomic_output(config) as file:
                file.write(encode_text(text))
        with atomic_output(folder / name) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
        names.add(name.casefold())
    if not names:
        raise InputError("dump: there are no images.")
    return config


def _network(
    model: Any,
    stage: str | None,
    store_anchors: bool,
    preprocess: Callable[[Any], Any] | None,
    rescale: str | None,
) -> Network:
    if hasattr(model, "get_outputs") and hasattr(model, "run"):
        from detpost.dumping.onnx_runtime import Session

        if stage is not None or not store_anchors:
            raise ConfigError("dump: stage and store_anchors are for torchvision's detectors.")
        return Session(model, preprocess, rescale)
    if hasattr(model, "backbone") and hasattr(model, "transform"):
        from detpost.dumping.torchvision import Detector

        if rescale is not None:
            raise ConfigError("dump: a torchvision detector resizes by itself; leave rescale out.")
        return Detector(model, stage, store_anchors, preprocess)
    raise InputError(
        "dump: model must be a torchvision detector or an ONNX Runtime InferenceSession; got "
        f"{type(model).__name__}. Save another model's outputs with numpy.savez."
    )


def _identified(images: Iterable[Any] | Mapping[Any, Any]) -> Iterator[tuple[int | str, Any]]:
    if isinstance(images, str | os.PathLike):
        raise InputError(
            "dump: images must be several, not one path. For a folder, pass "
            "sorted(Path(folder).glob('*.jpg'))."
        )
    shape = tuple(getattr(images, "shape", ()))
    if hasattr(images, "convert") or (len(shape) == 3 and 3 in (shape[0], shape[2])):
        raise InputError("dump: images must be several, not one image. Pass [image].")
    for position, item in enumerate(images.items() if isinstance(images, Mapping) else images):
        if isinstance(item, str | os.PathLike):
            yield Path(item).stem, item
        elif not isinstance(item, tuple):
            yield position, item
        elif len(item) == 2 and isinstance(item[0], str) and item[0]:
            yield str(item[0]), item[1]
        elif len(item) == 2 and _is_whole(item[0]):
            yield int(item[0]), item[1]
        else:
            raise InputError(
                "dump: a pair must be (id, image), with a whole number or text as the id; got "
                f"({', '.join(type(part).__name__ for part in item)})."
            )


def _is_whole(value: Any) -> bool:
    number = value.item() if is_tensor(value) and value.numel() == 1 else value
    return isinstance(number, Integral) and -(2**63) <= int(number) < 2**63


def _file_name(image_id: int | str) -> str:
    """Numbers sort in order, and no text leaves the folder or makes a hidden file."""
    if isinstance(image_id, int):
        return f"{image_id:012d}.npz"
    marks = (
        mark if mark.isalnum() else quote(mark, safe=" ", errors="replace") for mark in image_id
    )
    name = "".join(marks)
    return ("%2E" + name[1:] if name[0] == "." else name) + ".npz"
