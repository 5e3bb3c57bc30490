"""Writes detpost/_calls.pyi, from which editors and mypy learn the calls' options."""

import ast
import inspect
import textwrap
from pathlib import Path

import detpost
from detpost.base.options import REQUIRED
from detpost.pipeline.signatures import options_of

STUB = Path(__file__).parents[1] / "detpost" / "_calls.pyi"
HEAD = '''"""The calls of the stages, with their options. Written by docs/make_stubs.py."""

# fmt: off
# ruff: noqa
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, overload

from detpost.base.arrays import Array, ArrayLike
from detpost.base.files import FilePath
from detpost.detections import Detections, PaddedDetections, PaddedPoses
from detpost.ops.suppression.explain import Explanation
'''


def parameters(function, options):
    """The text of each parameter by name, with * where the keywords begin."""
    arguments = ast.parse(inspect.getsource(function)).body[0].args
    hints = {a.arg: ast.unparse(a.annotation) for a in (*arguments.args, *arguments.kwonlyargs)}
    texts = {}
    for name, each in inspect.signature(function).parameters.items():
        hint = hints.get(name) or options[name].hint
        if hint == "Array":
            hint = "ArrayLike | None" if each.default is None else "ArrayLike"
        if hint == "ArrayLike" and not texts and "labels" in hints and "padded" in hints:
            hint += " | Detections"
        if each.kind == each.KEYWORD_ONLY:
            texts["*"] = "*"
        shown = "..." if isinstance(each.default, float) and each.default - each.default else None
        required = each.default in (each.empty, REQUIRED)
        texts[name] = f"{name}: {hint}" + ("" if required else f" = {shown or repr(each.default)}")
    return texts


def definition(name, texts, result, doc):
    lines = "".join(f"    {text},\n" for text in texts.values())
    body = textwrap.indent(f'"""{doc}\n"""', "    ") if doc else "    ..."
    return f"def {name}(\n{lines}) -> {result}:\n{body}\n"


def definitions(name):
    function = getattr(detpost, name)
    texts, doc = parameters(function, options_of(name)), inspect.getdoc(function)
    if "padded" not in texts:
        result = ast.unparse(ast.parse(inspect.getsource(function)).body[0].returns)
        return [definition(name, texts, result, doc)]
    padded = "PaddedPoses" if name == "hough" else "PaddedDetections"
    forms = [
        ("Literal[False] = False", "Detections", doc),
        ("Literal[True]", padded, doc.partition("\n")[0]),
        ("bool", f"Detections | {padded}", ""),
    ]
    return [
        "@overload\n" + definition(name, texts | {"padded": f"padded: {hint}"}, result, text)
        for hint, result, text in forms
    ]


def stub():
    names = [name for name in detpost.__all__ if options_of(name)]
    return "\n".join(
        [HEAD, f"__all__ = {names}\n", *(text for name in names for text in definitions(name))]
    )


if __name__ == "__main__":
    STUB.write_text(stub(), "utf-8")
