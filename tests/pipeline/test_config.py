import pickle

import pytest

from detpost import ConfigError, Pipeline
from detpost.cli.options import load_pipeline
from detpost.pipeline.config import shipped_configs
from detpost.pipeline.registry import STAGES, stage_class

CLEAN = """\
stages:
  - nms:
      iou_threshold: 0.6
      class_agnostic: true
      max_detections: 1000
"""


@pytest.fixture
def read(tmp_path, in_tmp_path):
    def read(content):
        (tmp_path / "c.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return Pipeline.from_yaml("c.yaml")

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.upper(),
        CLEAN.replace("_", "-"),
        CLEAN.replace("0.6", '"0.6"').replace("1000", "'1000'").replace("true", '"True"'),
        CLEAN.replace("0.6", "0,6"),
        CLEAN.replace("0.6", "6e-1").replace("1000", "1e3").replace("true", "yes"),
        "stages: [nms: {iou_threshold: 0,6, class_agnostic: true, max_detections: 1_000}]",
        "stages: [nms: {<<: &a {iou_threshold: .6, max_detections: 5}, class_agnostic: on, "
        "max_detections: 1000}]",
        "---\n" + CLEAN + "inputs:\n",
    ],
)
def test_configs_as_people_save_them(read, content):
    given = {"iou_threshold": 0.6, "class_agnostic": True, "max_detections": 1000}
    assert read(content).to_dict() == {"stages": [{"nms": given}]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("iou_threshold", "iou_treshold"), "line 3: .*Did you mean 'iou_threshold'"),
        (CLEAN.replace("nms", "nsm"), "line 2: unknown stage 'nsm'. Did you mean 'nms'"),
        (CLEAN.replace("stages", "stage"), "line 1: unknown key 'stage'. Did you mean 'stages'"),
        (CLEAN + "      iou_threshold: 0.2\n", r"line 6: duplicate key .*line 3"),
        (CLEAN + "      IOU_threshold: 0.2\n", "line 6: duplicate key"),
        (CLEAN + "stages: []\n", "line 6: duplicate key 'stages'"),
        (CLEAN.replace("0.6", "1.5"), "line 3: nms: iou_threshold must be .* got 1.5"),
        (CLEAN.replace("0.6", "high"), "line 3: .* got 'high'"),
        (CLEAN.replace("0.6", ".nan"), "line 3: nms: iou_threshold must be"),
        (CLEAN.replace("0.6", "[0.6, x]"), "line 3: nms: iou_threshold must be"),
        (CLEAN.replace("true", "1"), "line 4: .*true or false"),
        (CLEAN.replace("1000", "1.000"), "line 5: .*whole number"),
        (CLEAN.replace("1000", "1,000"), "line 5: the comma in 1,000 is ambiguous"),
        (CLEAN.replace("      ", "    "), "line 3: 'iou_threshold' stands beside the stage"),
        (CLEAN.replace("      ", "\t"), "line 3: .*Indent with spaces"),
        (CLEAN + "---\n" + CLEAN, "line 6: .*another document"),
        (CLEAN + "  - proposals\n", "line 6: .*must be the first stage"),
        (CLEAN + "  - rescale\n", "line 6: rescale: mode is required"),
        (CLEAN + "inputs: {score: s}\n", "line 6: .*Did you mean 'scores'"),
        (CLEAN + "extras: {track: column}\n", "line 6: .*row, image, drop"),
        ("stages: [ssd: {variances: [0,1, 0,1]}]", "line 1: .*decimal comma"),
        ("stages: [proposals: {post_nms_top_n: 1, max_detections: 2}]", "line 1: .*twice"),
        ("stages: [nms: {iou_threshold: 0.5]", "line 1: this is not valid YAML"),
        ("stages: !!python/name:os.getcwd ''", "line 1: .*plain values only"),
        ("stages: &a [*a]", "line 1: .*alias stands inside"),
        ("stages: [nms: 0.5]", "line 1: nms: its options must be a mapping"),
        ("stages: {nms: {}}", "line 1: 'stages' must be a list"),
        ("", "a config is a mapping"),
        (b"stages: [nms]\n# caf\xe9\n", "line 2 is not UTF-8"),
    ],
)
def test_mistakes_name_their_line(read, content, message):
    with pytest.raises(ConfigError, match=f"^c.yaml(, |: ){message}"):
        read(content)


def test_words_get_their_type_from_the_option(read):
    ssd, relabel = read(
        "stages:\n- ssd: {activation: None, max_detections: None, score_threshold: 1e-3}\n"
        "- relabel: {class_names: [007, no, 1e3, null], mapping: [010,2, 3,4]}"
    ).stages
    assert ssd.given == {"activation": "none", "max_detections": None, "score_threshold": 0.001}
    assert relabel.given == {"class_names": ("007", "no", "1e3", "null"), "mapping": (10, 2, 3, 4)}


def test_aliases_that_multiply_are_refused(read):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    with pytest.raises(ConfigError, match="DETPOST_MAX_YAML_NODES"):
        read("\n".join(["a0: &a0 [x]", *lines]))


@pytest.mark.parametrize(
    "content",
    [
        "[" * 100 + "]" * 100,
        "\n".join(["a0: &a0 [x]", *(f"a{n + 1}: &a{n + 1} [*a{n}]" for n in range(99))]),
    ],
)
def test_deep_nesting_is_refused(read, content):
    with pytest.raises(ConfigError, match="DETPOST_MAX_NESTING"):
        read(content)


def test_nesting_past_pythons_stack_is_refused(read):
    with pytest.raises(ConfigError, match="nested more deeply"):
        read("[" * 5000)


@pytest.mark.parametrize("limit", ["CONFIG_BYTES", "NESTING", "YAML_NODES"])
def test_limits_can_be_moved(read, monkeypatch, limit):
    monkeypatch.setenv(f"DETPOST_MAX_{limit}", "3")
    with pytest.raises(ConfigError, match=f"DETPOST_MAX_{limit}"):
        read(CLEAN)
    monkeypatch.setenv(f"DETPOST_MAX_{limit}", "1000")
    assert read(CLEAN).stages[0].iou_threshold == 0.6


def test_flags_win_over_set_and_set_over_the_config():
    settings = ["proposals.max_detections=7", "proposals.eta=0,9", "proposals.min_size=3"]
    flags = {"min_size": "4", "iou_threshold": "null", "pre_nms_top_n": None}
    (stage,) = load_pipeline("rpn", settings, "proposals", flags).stages
    assert (stage.max_detections, stage.eta, stage.min_size) == (7, 0.9, 4)
    assert (stage.iou_threshold, stage.pre_nms_top_n) == (None, 6000)


@pytest.mark.parametrize("text", ["1,2,3,4", "[1, 2, 3, 4]", "1,0;2,0;3,0;4,0"])
def test_a_list_as_a_flag(text):
    assert load_pipeline(None, (), "ssd", {"variances": text}).stages[0].variances == (1, 2, 3, 4)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("ssd.clip=true", "--set ssd.clip: the pipeline has no stage 'ssd'"),
        ("nms.eta=0.9", "--set nms.eta: the pipeline has 2 'nms' stages"),
        ("relabel.ofset=1", "--set relabel.ofset: .*Did you mean 'offset'"),
        ("relabel.offset=x", "--set relabel.offset: .*whole number"),
        ("relabel.offset=", "the value is empty"),
        ("offset=1", "must be STAGE.OPTION"),
        ("relabel.offset", "write it as in"),
    ],
)
def test_bad_overrides(read, setting, message):
    read("stages: [nms, nms, relabel: {offset: 1}]")
    with pytest.raises(ConfigError, match=message):
        load_pipeline("c.yaml", [setting])


def test_an_override_supplies_a_required_option(tmp_path):
    (tmp_path / "c.yaml").write_text("stages: [rescale]")
    assert (
        Pipeline.from_yaml(tmp_path / "c.yaml", {"rescale.mode": "stretch"}).stages[0].mode
        == "stretch"
    )


def test_an_unknown_config_names_the_nearest_shipped_one():
    with pytest.raises(ConfigError, match="Did you mean 'yolox_coco'"):
        Pipeline.from_yaml("yolox-coco")


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_survive_being_written_out(read, name):
    pipeline = Pipeline.from_yaml(name)
    assert read(pipeline.to_yaml()).to_dict() == pipeline.to_dict()
    assert pickle.loads(pickle.dumps(pipeline)).to_dict() == pipeline.to_dict()


@pytest.mark.parametrize("name", STAGES)
def test_every_stage_is_described(name):
    stage = stage_class(name)
    assert stage.name == name
    assert stage.__doc__
    assert all(option.help for option in stage.options.values())
