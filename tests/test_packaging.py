"""The type stub says what the extension offers, and an installation has its data."""

import ast
import re
from pathlib import Path
from types import ModuleType

import pytest

import detpost
from detpost.backend import INSTALL_FOLDER
from detpost.backend.extension import native

ROOT = Path(__file__).parents[1]
PACKAGE = Path(detpost.__file__).parent
CUDA_ONLY = {"gpu_names", "start_gpu", "allocate", "upload", "download", "wait"}
CUDA_ONLY |= {"mirrored_block", "mirror_of"}
PARTS = {name: part for name, part in vars(native).items() if isinstance(part, ModuleType)}


def plain_type(annotation):
    """Containers and callables are spelt more loosely in the stub, so they count as `object`."""
    text = ast.unparse(annotation)
    text = re.sub(r"detpost\._native\.(\w+\.)?", "", text)
    return "object" if "[" in text or text in ("tuple", "list", "Any", "_Array") else text


def outline(function):
    """What a caller depends on. The names of positional-only parameters are not part of it."""
    arguments = function.args
    return (
        [plain_type(each.annotation) for each in arguments.posonlyargs if each.arg != "self"],
        [(each.arg, plain_type(each.annotation)) for each in arguments.args if each.arg != "self"],
        len(arguments.defaults),
        plain_type(function.returns),
    )


def declared(body, prefix=""):
    found = {}
    for node in body:
        if isinstance(node, ast.ClassDef):
            found |= declared(node.body, f"{node.name}.")
        elif isinstance(node, ast.FunctionDef) and (native.WITH_CUDA or node.name not in CUDA_ONLY):
            found.setdefault(prefix + node.name, []).append(outline(node))
    return found


def compiled(owner, prefix=""):
    found = {}
    for name, value in vars(owner).items():
        if isinstance(value, type):
            found |= compiled(value, f"{name}.")
        elif hasattr(value, "__nb_signature__"):
            # nanobind writes a backslash and a number for each default.
            texts = [re.sub(r"\\=?\d+", "...", each[0]) for each in value.__nb_signature__]
            texts = [re.sub(r"(numpy\.)?ndarray\[[^]]*\]", "_Array", text) for text in texts]
            found[prefix + name] = [outline(ast.parse(f"{text}: ...").body[0]) for text in texts]
    return found


@pytest.mark.parametrize("name", ["__init__", *PARTS])
def test_the_stub_matches_the_extension(name):
    stub = ast.parse((PACKAGE / "_native" / f"{name}.pyi").read_text("utf-8"))
    module = PARTS.get(name, native)
    assert declared(stub.body) == compiled(module)
    constants = {node.target.id for node in stub.body if isinstance(node, ast.AnnAssign)} - {
        "_Array"
    }
    values = {n for n, v in vars(module).items() if n[0] != "_" and not callable(v)}
    assert constants == values - set(PARTS)


def test_configs_and_the_type_marker_are_installed():
    installed, shipped = (
        sorted(path.name for path in (folder / "configs").iterdir())
        for folder in (INSTALL_FOLDER, ROOT)
    )
    assert installed == shipped
    assert (PACKAGE / "py.typed").exists()


def test_the_version_is_that_of_the_project():
    assert f'\nversion = "{detpost.__version__}"\n' in (ROOT / "pyproject.toml").read_text("utf-8")
