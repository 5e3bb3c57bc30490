import json
import os
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from commandline import crowd, invoke, start, visible
from numpy.testing import assert_array_equal

import detpost
from detpost.cli import COMMANDS, main
from detpost.pipeline.config import shipped_configs


@pytest.fixture(autouse=True)
def scratch(in_tmp_path):
    np.savez("a.npz", **crowd(0))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_an_example(name):
    assert f"detpost {name}" in invoke(name, "--help").stdout.partition("Example")[2]
    options = main.get_command(click.Context(main), name).params
    assert all(option.help for option in options if isinstance(option, click.Option))


def test_a_misspelt_command():
    assert "Did you mean 'proposals'" in invoke("proposal", status=2).stderr


@pytest.mark.parametrize("name", ["proposals", "ssd"])
def test_a_stage_command_gives_what_the_pipeline_gives(sample_data, device, name):
    sample = sample_data / ("rpn.npz" if name == "proposals" else "ssd.npz")
    invoke(name, sample, "--iou-threshold", "0.4", "-o", "out.npz", "--device", device)
    detpost.Pipeline([{name: {"iou_threshold": 0.4}}])(np.load(sample)).save("expected.npz")
    assert Path("out.npz").read_bytes() == Path("expected.npz").read_bytes()


@pytest.mark.parametrize(
    "flag", [["--no-clip"], ["--clip", "false"], ["--clip=False"], ["--set", "ssd.clip=no"]]
)
def test_ways_to_switch_an_option_off(sample_data, flag):
    invoke("ssd", *flag, sample_data / "ssd.npz", "--config", "ssd", "-o", "out.npz")
    assert detpost.load("out.npz").boxes.min() < 0


def test_a_pipe_gets_json_lines_and_the_summary_goes_to_standard_error():
    done = invoke("nms", "a.npz", "--max-detections", "3")
    assert [json.loads(line)["image_id"] for line in done.stdout.splitlines()] == ["a"] * 3
    assert done.stderr.startswith("3 detections on 1 image from 1 input in ")
    assert not invoke("nms", "a.npz", "--quiet").stderr


def test_commands_chain_through_standard_input():
    first = invoke("nms", "a.npz", "--iou-threshold", "0.9", "--format", "npz").stdout_bytes
    invoke("nms", "-", "--max-detections", "4", "-o", "out.npz", stdin=first)
    assert_array_equal(detpost.load("out.npz").source_index, detpost.nms(**crowd(0))[:4])


def test_a_terminal_gets_a_table():
    pty = pytest.importorskip("pty")
    np.savez("b.npz", **crowd(0), image_ids=["\x1b[2Jx"])
    screen, terminal = pty.openpty()
    with start("nms", "b.npz", "--iou-threshold", "null", stdout=terminal) as process:
        process.communicate()
    lines = click.unstyle(os.read(screen, 1 << 16).decode()).splitlines()
    os.close(screen)
    os.close(terminal)
    assert lines[0].split() == ["image", "label", "score", "x1", "y1", "x2", "y2"]
    assert lines[1].split()[0] == r"\x1b[2Jx"
    assert lines[41].startswith("... and 10 more")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("nms missing.npz", 1, "missing.npz: No such file"),
        ("nms cut.npz", 1, "cut.npz: the file is cut short"),
        ("proposals a.npz", 1, "a.npz: proposals: "),
        ("nms wide.npz", 1, "wide.npz: nms: boxes has shape (3, 7)"),
        ("nms *.pt", 1, "no file matches"),
        ("nms a.npz a.npz", 1, "the image id 'a' is also in a.npz"),
        ("nms a.npz --device cuda:99", 1, "cannot run on cuda:99"),
        ("nms a.npz --iou-threshold 7", 2, "--iou-threshold: nms: iou_threshold must be"),
        ("nms a.npz --config rpn --eta 0.9", 2, "--eta: the pipeline has no stage 'nms'"),
        ("nms a.npz --resume", 2, "--resume needs a result for each input"),
        ("nms a.npz --shard 0/2", 2, "--shard needs a result for each input"),
        ("nms a.npz --format xml", 2, "formats that can be written"),
        ("nms a.npz --id-pattern (", 2, "not a regular expression"),
        ("run a.npz --config typo.yaml", 2, "typo.yaml, line 1: nms: unknown option 'etta'"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(arguments, status, message):
    Path("cut.npz").write_bytes(Path("a.npz").read_bytes()[:500])
    Path("typo.yaml").write_text("stages: [nms: {etta: 1}]")
    np.savez("wide.npz", boxes=np.zeros((3, 7)))
    before = visible(Path())
    (line,) = invoke(*arguments.split(), "-o", "out.npz", status=status).stderr.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert visible(Path()) == before


@pytest.mark.parametrize("flags", ["--device gpu", "--threads 0", "--shard 3/2", "--shard 0/0"])
def test_bad_usage(flags):
    assert flags.split()[0] in invoke("nms", "a.npz", "-o", "out/", *flags.split(), status=2).stderr


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8"])
def test_unusable_values_are_counted(dtype):
    arrays = {name: array.astype(dtype) for name, array in crowd(0).items()}
    arrays["scores"][:4] = [np.nan, np.nan, np.inf, -np.inf]
    arrays["boxes"][5:8, 0] = [np.nan, np.inf, -np.inf]
    for name in ("b", "c"):
        np.savez(name, **arrays)
    first, total = invoke("nms", "a.npz", "b.npz", "c.npz", "-q").stderr.splitlines()
    assert first.startswith(
        "warning: b.npz: boxes has 3 NaN or infinite values and scores has 2 NaN"
    )
    assert "2 inputs have 10 NaN" in total
    assert "b.npz: boxes has 3" in invoke("nms", "b.npz", "--strict", status=1).stderr


def test_huge_finite_values_are_usable():
    np.savez("b", boxes=np.float32([[0, 0, 3e38, 1e-40]]), scores=np.float32([3e38]))
    assert not invoke("nms", "b.npz", "--strict", "-q").stderr


def test_each_kind_of_doubt_is_printed_once():
    for number in range(3):
        boxes = [[5.0, 5, 40, 20, 0.5 + number / 7], [50, 50, 40, 20, -1.2]]
        np.savez(f"r{number}", boxes=boxes, scores=[0.9, 0.8], stray=np.zeros(5 + number))
    lines = invoke("nms", "r?.npz", "--box-format", "rotated", "-q").stderr.splitlines()
    assert [line.startswith("warning: r0.npz: ") for line in lines] == [True, True]
    assert "'stray' (5,) fits neither" in lines[0]
    assert "radians" in lines[1]


def test_an_angle_option_that_a_result_overrides_is_reported():
    detpost.suppress([[5.0, 5, 4, 2, 30]], box_format="rotated").save("r.npz")
    assert "angle has no effect" in invoke("nms", "r.npz", "--angle", "ccw_degrees").stderr
    assert not invoke("nms", "r.npz", "--config", "nms_rotated", "-q").stderr


def test_iou():
    np.savez("b.npz", arr_0=np.array([[0, 0, 10, 10], [5, 0, 15, 10]], np.float32))
    assert invoke("iou", "b.npz", "0,0,10,5").stdout == "[0.5]\n[0.2]\n"
    assert invoke("iou", "b.npz", "b.npz", "--paired").stdout == "1.0\n1.0\n"
    assert invoke("iou", "5,5,4,2,0", "5,5,2,4,90", "--box-format", "rotated").stdout == "[1.0]\n"
    readers = {
        "npy": np.load,
        "npz": lambda path: np.load(path)["iou"],
        "csv": lambda path: np.loadtxt(path, delimiter=","),
        "json": lambda path: json.loads(Path(path).read_text()),
    }
    for extension, read in readers.items():
        invoke("iou", "a.npz", "b.npz", "-o", f"iou.{extension}")
        expected = detpost.iou(crowd(0)["boxes"], np.load("b.npz")["arr_0"])
        assert_array_equal(np.asarray(read(f"iou.{extension}"), np.float32), expected)
    invoke("iou", "a.npz", "-o", "a.npz", status=2)


def test_init_writes_a_config_that_runs_and_replaces_nothing():
    assert [line.split()[0] for line in invoke("init").stdout.splitlines()] == [*shipped_configs()]
    invoke("init", "nms", "-o", "mine.yaml")
    assert Path("mine.yaml").read_text("utf-8") == invoke("init", "nms").stdout
    assert invoke("run", "-c", "mine.yaml", "a.npz").stdout == invoke("nms", "a.npz").stdout
    assert "--force" in invoke("init", "rpn", "-o", "mine.yaml", status=2).stderr
    invoke("init", "rpn", "-o", "mine.yaml", "--force")


def test_info():
    facts = json.loads(invoke("info", "--json").stdout)
    assert facts["version"] == detpost.__version__
    assert facts["simd"] in invoke("info").stdout
    assert facts["gpu"] in invoke("info").stdout


@pytest.mark.parametrize(
    ("words", "expected"),
    [("pro", "proposals"), ("nms --iou-t", "--iou-threshold"), ("run -c yolox_", "yolox_coco")],
)
def test_shell_completion(words, expected):
    place = str(len(words.split()))
    env = {
        "_DETPOST_COMPLETE": "bash_complete",
        "COMP_WORDS": f"detpost {words}",
        "COMP_CWORD": place,
    }
    with start(env={**os.environ, **env}) as process:
        assert f"plain,{expected}" in process.communicate()[0].split()


def test_a_small_job_loads_nothing_heavy_and_leaves_the_gpu_alone():
    script = (
        "import sys; from detpost import backend, cli\n"
        "cli.main(['nms', 'a.npz', '-o', 'out.npz'], standalone_mode=False)\n"
        "print(backend.gpu_status.cache_info().misses, *sys.modules)"
    )
    asked, *loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert asked == "0"
    assert not {"torch", "yaml", "tqdm", "matplotlib", "concurrent.futures"} & set(loaded)


def test_the_environment_is_left_alone_once_the_gpu_is_starting():
    """The driver reads it in another thread, and could crash on a change."""
    script = """if True:
        import sys
        from detpost.backend import devices
        from detpost.cli import main
        events = []
        changes = "os.putenv", "os.unsetenv"
        sys.addaudithook(lambda name, _: name in changes and events.append(name))
        devices.listed_devices = lambda names: events.append("start") or []
        main(["nms", "--device", "cuda", "--help"], standalone_mode=False)
        assert events[-1] == "start", events
    """
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
