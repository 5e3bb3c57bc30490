"""The benchmarks check their own results, so a short run shows that they still work."""

import json
import subprocess
import sys
from pathlib import Path


def test_a_short_run_reports_the_chosen_rows(tmp_path):
    options = ["--scale=0.002", "--repeats=1", "--cores=0", "--peer=none", "--device=cpu"]
    places = ["--folder", tmp_path / "files", "--json", tmp_path / "rows.json"]
    rows = ["box-head", "files-deflated", "eval-lvis"]
    command = [sys.executable, "-m", "benchmarks", *rows, *options, *places]
    for name in ("benchmarks", "sample_data"):  # The clone's source would hide a built detpost.
        (tmp_path / name).symlink_to(Path(__file__).parents[1] / name)
    printed = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")
    (row,) = json.loads((tmp_path / "rows.json").read_text())
    assert (row["name"], row["device"], row["peers"]) == ("box-head-1", "cpu", {})
    assert "| files-deflated | 2, " in printed and "| eval-lvis | all | " in printed
    assert len(list(tmp_path.glob("files/*/*.npz"))) == 2
