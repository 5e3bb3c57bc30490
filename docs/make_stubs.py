"""Writes detpost/_calls.pyi, from which editors and mypy learn the calls' options."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import detpost
from detpost.base.options import REQUIRED
from detpost.pipeline.signatures import options_of

STUB = Path(__file__).parents[1] / "detpost" / "_calls.pyi"
HEAD = '''"""The calls of the stages, with their options. Written by docs/make_stubs.py."""

# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap"
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, overload

from numpy.typing import NDArray

from detpost.base.arrays import A, ArrayLike, T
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
        if hint == "Array" and each.default is None:
            hint += " | None"
        hint = re.sub(r"\bArray\b", "ArrayLike", hint)
        if hint == "ArrayLike" and not texts and "labels" in hints and "padded" in hints:
            hint += " | Detections"
        if each.kind == each.KEYWORD_ONLY:
            texts["*"] = "*"
        shown = "..." if isinstance(each.default, float) and each.default - each.default else None
        required = each.default in (each.empty, REQUIRED)
        texts[name] = f"{name}: {hint}" + ("" if required else f" = {shown or repr(each.default)}")
    return texts


def definition(name, texts, result, doc):
    if not doc:
        return f"def {name}({', '.join(texts.values())}) -> {result}: ...\n"
    lines = "".join(f"    {text},\n" for text in texts.values())
    body = textwrap.indent(f'"""{doc}\n"""', "    ")
    return f"def {name}(\n{lines}) -> {result}:\n{body}\n"


def by_library(texts, result):
    """The parameters and the result for each kind of main input, which decides the result's."""
    main, _, hint = next(iter(texts.values())).partition(": ")

    def form(given, arrays):
        returned = {"Detections": f"Detections[{arrays}]", "Array": arrays}[result]
        return texts | {main: f"{main}: {given}"}, returned

    if hint == "Detections" and result == "Detections":
        return [form("Detections[A]", "A")]
    if hint == "Mapping[str, Any]":
        return [
            form("Mapping[str, T]", "T"),
            form("Mapping[str, NDArray[Any]]", "NDArray[Any]"),
            (texts, result),
        ]
    if result not in ("Detections", "Array") or not hint.startswith("ArrayLike"):
        return [(texts, result)]
    forms = [form("T | Sequence[T]", "T"), form("ArrayLike", "NDArray[Any]")]
    return [form("Detections[A]", "A"), *forms] if "Detections" in hint else forms


def definitions(name):
    function = getattr(detpost, name)
    texts, doc = parameters(function, options_of(name)), inspect.getdoc(function)
    if "padded" in texts:
        padded = "PaddedPoses" if name == "hough" else "PaddedDetections"
        forms = [
            *by_library(texts | {"padded": "padded: Literal[False] = False"}, "Detections"),
            (texts | {"padded": "padded: Literal[True]"}, padded),
            (texts | {"padded": "padded: bool"}, f"Detections | {padded}"),
        ]
    else:
        returns = ast.parse(inspect.getsource(function)).body[0].returns
        forms = by_library(texts, ast.unparse(returns))
    mark = "@overload\n" * (len(forms) > 1)
    return [mark + definition(name, *form, doc * (at == 0)) for at, form in enumerate(forms)]


def stub():
    names = [name for name in detpost.__all__ if options_of(name)]
    return "\n".join(
        [HEAD, f"__all__ = {names}\n", *(text for name in names for text in definitions(name))]
    )


if __name__ == "__main__":
    STUB.write_text(stub(), "utf-8")
