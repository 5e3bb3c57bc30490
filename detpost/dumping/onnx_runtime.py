"""Dumping an ONNX Runtime session, whose outputs may be those of any head."""

import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from detpost.base.arrays import Array, to_numpy
from detpost.base.errors import DetpostWarning, InputError
from detpost.dumping.images import photograph_size
from detpost.inspect.recognise import recognise
from detpost.ops.transforms.rescale import Rescale

_TAKEN = ("image_ids", "image_hw", "input_hw", "format_version", "file", "allow_pickle")
"""Names that a dump gives a meaning, and those of `numpy.savez`'s own arguments."""
_FLOATS = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(double)": "float64"}


class Session:
    def __init__(
        self, session: Any, preprocess: Callable[[Any], Any] | None, rescale: str | None
    ) -> None:
        self._session, self._preprocess = session, preprocess
        self._mode = None if rescale is None else Rescale(mode=rescale).mode
        self._inputs = {each.name: each for each in session.get_inputs()}
        self._names: list[str] = []
        for output in session.get_outputs():
            name = re.sub(r"\W+", "_", output.name).strip("_") or "output"
            while name in (*_TAKEN, *self._names):
                name += "_"
            self._names.append(name)

    def run(self, image: Array) -> dict[str, Array]:
        feed = self._feed(image if self._preprocess is None else self._preprocess(image))
        arrays = dict(zip(self._names, self._session.run(None, feed), strict=True))
        for name, array in arrays.items():
            if not isinstance(array, np.ndarray) or array.dtype.kind == "O":
                raise InputError(f"dump: the output '{name}' is not a tensor of numbers.")
        if pictures := [array for array in feed.values() if array.ndim == 4]:
            arrays["input_hw"] = np.array(photograph_size(pictures[0]), np.int32)
        if self._preprocess is not None:  # otherwise it is no photograph, but the network's input
            arrays["image_hw"] = np.array([photograph_size(image)], np.int32)
        return arrays

    def config(self, arrays: Mapping[str, Array]) -> str:
        # Without preprocess the photographs' sizes come later, from --images.
        stand_in = {"image_hw": np.ones(2)} if self._mode and "image_hw" not in arrays else {}
        guessed = recognise(arrays, stand_in, self._mode)
        if guessed is not None and guessed.problem is None:
            return guessed.to_yaml()
        problem = "the outputs look like no head." if guessed is None else guessed.problem
        message = f"dump: the config needs work before it runs: {problem}"
        warnings.warn(message, DetpostWarning, stacklevel=3)
        if guessed is None:
            return "# The outputs look like no head. `detpost init` lists configs.\nstages: []\n"
        return guessed.to_yaml()

    def _feed(self, given: Any) -> dict[str, Array]:
        """With the batch axis and the type of float that each input declares."""
        if not isinstance(given, Mapping):
            given = {next(iter(self._inputs)): given}
        if missing := [name for name in self._inputs if name not in given]:
            raise InputError(
                f"dump: the session also needs the input '{missing[0]}'. Let preprocess return a "
                f"mapping with {', '.join(self._inputs)}."
            )
        feed = {name: to_numpy(value) for name, value in given.items()}
        for name, declared in self._inputs.items():
            array = feed[name][None] if feed[name].ndim == len(declared.shape) - 1 else feed[name]
            sizes = zip(declared.shape, array.shape, strict=False)
            fits = all(wanted == got for wanted, got in sizes if isinstance(wanted, int))
            unscaled = declared.type in _FLOATS and array.dtype == np.uint8
            if unscaled or not fits or len(declared.shape) not in (0, array.ndim):
                raise InputError(
                    f"dump: the input '{name}' must be a {declared.type} of shape "
                    f"{declared.shape}; got {array.dtype} {array.shape}. Pass a preprocess "
                    "function that makes it so."
                )
            feed[name] = array.astype(_FLOATS.get(declared.type, array.dtype), copy=False)
        return feed
