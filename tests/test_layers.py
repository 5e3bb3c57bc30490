"""Imports run one way, from the command line down to the extension."""

import ast
import graphlib
from pathlib import Path

import detpost

LAYERS = [
    ["__main__"],
    ["cli"],
    ["jobs", "stages", "_calls"],
    ["plot"],
    ["sweep"],
    ["evaluate"],
    ["batch"],
    ["compat", "dumping"],
    ["inspect", "torch"],
    ["pipeline", "formats"],
    ["ops"],
    ["detections"],
    ["backend"],
    ["_native", "errors"],
    ["base", "__version__"],
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
ROOT = Path(detpost.__file__).parent


def imports():
    """The importing file, its part of the package, and the dotted name of what it imports."""
    for path in sorted(ROOT.rglob("*.py")):
        file = path.relative_to(ROOT)
        part = file.parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))) if part != "__init__" else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{file} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (prefix + alias.name for alias in node.names):
                    if name.partition(".")[0] == "detpost":
                        yield str(file), part, name


def test_each_part_imports_only_those_below_it():
    upward, found = [], list(imports())
    for file, part, name in found:
        target = f"{name}.".split(".")[1]
        if target != part and DEPTH.get(target, -1) <= DEPTH[part]:
            upward.append((file, name))
    assert len(found) > 500
    assert upward == []


def test_only_the_backend_imports_the_extension():
    assert {part for _, part, name in imports() if name.startswith("detpost._native")} == {
        "backend"
    }


def test_no_modules_import_each_other_in_a_circle():
    def module_of(name):
        path = ROOT.parent / name.replace(".", "/")
        exists = path.is_dir() or path.with_suffix(".py").exists()
        return name if exists else module_of(name.rpartition(".")[0])

    graph = {}
    for file, _, name in imports():
        importer = "detpost." + file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        graph.setdefault(importer, set()).update({module_of(name)} - {importer})
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 100
