"""Which GPUs a build is for, with stand-ins for nvidia-smi and nvcc."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

MODULE = Path(__file__).parents[2] / "cmake" / "local_gpus.cmake"


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
@pytest.mark.parametrize(
    ("driver", "architectures"),
    [
        ("echo 9.0", "90"),
        ("echo 8.6; echo 12.0; echo 8.6", "86;120"),
        ("echo 6.1", ""),
        ("echo 9.0; echo 13.0", ""),
        ("echo No devices were found; exit 6", ""),
        ("echo NVML library version: 580.9.0; exit 18", ""),
    ],
)
def test_a_build_is_for_the_listed_gpus_that_nvcc_knows(tmp_path, driver, architectures):
    for name, body in {"nvidia-smi": driver, "nvcc": "printf 'compute_%s\\n' 61 86 90 120"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    script = tmp_path / "try.cmake"
    script.write_text(f'include({MODULE})\nlocal_architectures(nvcc a)\nmessage("[${{a}}]")\n')
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["cmake", "-P", script], env={"PATH": path}, capture_output=True)
    assert done.stderr.decode() == f"[{architectures}]\n"
