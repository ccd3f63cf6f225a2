import json

import pytest

from envkit import from_config, to_config
from envkit.config.files import read_file

YAML = """\
environment: gym:Pendulum-v1
kwargs:
wrappers:
  - name: frame_stacking
    kwargs:
      num_frames: 2
  - name: ScaleRewardWrapper
    kwargs: {scale: 1e-3}
  - name: single_precision
    kwargs:
"""
DATA = {
    "environment": "gym:Pendulum-v1",
    "wrappers": [
        {"name": "FrameStackingWrapper", "kwargs": {"num_frames": 2}},
        {"name": "ScaleRewardWrapper", "kwargs": {"scale": 0.001}},
        {"name": "SinglePrecisionWrapper"},
    ],
}
JSON = json.dumps(DATA, indent=1)
extras = pytest.mark.extras


@pytest.fixture
def write(tmp_path):
    def write(text, suffix="yaml", encoding="utf-8"):
        path = tmp_path / f"stack.{suffix}"
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("suffix", [pytest.param("yaml", marks=extras), "json"])
def test_files_as_editors_save_them(write, suffix, newline, encoding):
    text = (YAML if suffix == "yaml" else JSON).replace("\n", newline)
    assert to_config(from_config(write(text, suffix, encoding))) == DATA


@extras
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("wrappers", "wrapers", "line 3: .*Did you mean 'wrappers'"),
        ("frame_stacking", "frame_stack", "line 4: .*Did you mean 'frame_stacking'"),
        ("num_frames", "num_frame", "line 6: .*Did you mean 'num_frames'"),
        ("num_frames: 2", "num_frames: 0", "line 6: .*num_frames must"),
        ("Pendulum", "Pendulm", "line 1: .*'Pendulum-v1'"),
        ("kwargs:\nw", "kwargs:\n  render_mod: 1\nw", "line 3: .*'render_mode'"),
        ("      num", "\tnum", "line 6: .*not tabs"),
        ("kwargs:\nw", "wrappers: []\nw", "line 3: .*given twice"),
        ("1e-3", "!!python/name:math.pi ''", "line 8: .*not allowed"),
        ("kwargs:\nw", "kwargs:\xa0\n  g: 1\nw", "line 3: .*non-breaking"),
        ("num_frames: 2", "num_frames: '2'", "line 6: .*without quotes"),
        ("num_frames: 2", "flatten:", "line 6: .*True or False"),
        ("1e-3", "!!int x", "line 8: Cannot read"),
    ],
)
def test_a_mistake_in_yaml_gets_its_line(write, old, new, message):
    with pytest.raises(ValueError, match=f"stack.yaml, {message}"):
        from_config(write(YAML.replace(old, new, 1)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num_frames", "num_frame", "line 7: .*Did you mean 'num_frames'"),
        ("SinglePrecision", "SinglePrecison", "line 17: .*Did you mean 'SinglePrecision'"),
        ("0.001", "0.001,", "line 1[34]: Not valid JSON"),
        ('"scale"', '"scale": 1, "scale"', "given twice"),
    ],
)
def test_a_mistake_in_json_gets_its_line(write, old, new, message):
    with pytest.raises(ValueError, match=message):
        from_config(write(JSON.replace(old, new), "json"))


@extras
def test_yaml_scalars_mean_what_people_mean(write):
    text = "a: [1e-3, 1E5, 010, 1_000, None, '1e-3', 1:30, 2024-01-02, -inf, yes]\non: 1"
    expected = [0.001, 1e5, 10, 1000, None, "1e-3", "1:30", "2024-01-02", float("-inf"), True]
    assert read_file(write(text)).data == {"a": expected, "on": 1}


@extras
def test_aliases_and_merges_work(write):
    data = read_file(write("a: &a {x: 1, y: 2}\nb: &b {<<: *a, y: 3}\nc: *b")).data
    assert data["b"] == data["c"] == {"x": 1, "y": 3}


DOUBLING = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25))
CHAIN = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(99))


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        pytest.param(DOUBLING, "yaml", "over 20000 values", marks=extras, id="doubling"),
        pytest.param(CHAIN, "yaml", "nested over 32", marks=extras, id="chain"),
        pytest.param("&a [*a]", "yaml", "holds itself", marks=extras, id="cycle"),
        pytest.param("[" * 99_999, "yaml", "nested over 32", marks=extras, id="deep-yaml"),
        pytest.param("", "yaml", "got nothing", marks=extras, id="empty"),
        pytest.param("[" * 99_999, "json", "nested over 32", id="deep-json"),
        pytest.param(" " * 300_000, "json", "too large", id="large"),
        pytest.param("{}", "txt", ".yaml, .yml or .json", id="suffix"),
    ],
)
def test_absurd_files_are_refused(write, text, suffix, message):
    with pytest.raises(ValueError, match=message):
        from_config(write(text, suffix))


def test_other_encodings_are_refused_with_the_line(write):
    with pytest.raises(ValueError, match="line 2: .*UTF-8"):
        from_config(write('{\n"é": 1}', "json", "cp1252"))


@extras
@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("reward_observation", "key:"),
        ("pixel_observation", "key: ''"),
        ("rename_observation", "names: {reward: }"),
    ],
)
def test_an_empty_name_makes_no_leaf(tmp_path, name, argument):
    (path := tmp_path / "stack.yaml").write_text(
        "environment: gym:Pendulum-v1\nwrappers:\n  - reward_observation\n"
        f"  - name: {name}\n    kwargs:\n      {argument}\n"
    )
    with pytest.raises(ValueError, match=r"line [46]: .*(must be a name|a mapping of names)"):
        from_config(path)
