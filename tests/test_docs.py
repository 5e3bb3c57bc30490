"""The examples in the README and docs/ run, links lead somewhere, and the reference is current."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
OPTIONAL = ("torch", "torchvision", "onnx", "onnxruntime", "distributed", "pandas", "supervision")


def examples(page):
    """The ```sh and ```python blocks, in order, each with its language and line."""
    text = page.read_text("utf-8")
    return [
        (match[2], text.count("\n", 0, match.start()) + 1, re.sub(f"(?m)^{match[1]}", "", match[3]))
        for match in BLOCK.finditer(text)
        if match[2] in ("sh", "python")
    ]


def driver(page):
    """One Python program for the page: later blocks see the names and files of earlier ones."""
    lines = ["import subprocess", "names = {'__name__': '__main__'}"]
    for language, line, code in examples(page):
        if language == "python":
            padded = "\n" * line + code
            lines.append(f"exec(compile({padded!r}, {page.name!r}, 'exec'), names)")
        else:
            lines.append(f"subprocess.run(['bash', '-euc', {code!r}], check=True)")
    return "\n".join(lines)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    code = "\n".join(code for _, _, code in examples(page))
    for package in OPTIONAL:
        if re.search(rf"(?m)^\s*(import|from) {package}\b", code):
            pytest.importorskip(package)
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    tools = tmp_path / ".bin"
    tools.mkdir()
    for name, arguments in {"detpost": "-m detpost", "python": ""}.items():
        (tools / name).write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        )
        (tools / name).chmod(0o755)
    done = subprocess.run(
        [sys.executable, "-c", driver(page)],
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub("`[^`\n]*`", "", prose)):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_reference_is_current():
    for name, text in runpy.run_path(ROOT / "docs" / "make_reference.py")["pages"]().items():
        current = (ROOT / "docs" / name).read_text("utf-8")
        assert current == text, f"docs/{name} is stale: run `python docs/make_reference.py`"
