"""What a notebook shows. Its HTML is read back by a parser, and its pictures by pygame."""

import base64
import html.parser
import io

import numpy as np
import pygame
import pytest

import envkit
from envkit import recording, specs, testing, wrappers
from envkit.testing import fakes

NASTY = "<script>alert('$x$ & \"y\"')</script>"
TAGS = {
    "p",
    "b",
    "span",
    "table",
    "tr",
    "th",
    "td",
    "figure",
    "figcaption",
    "img",
    "div",
    "svg",
    "polyline",
    "text",
}


class Shown(html.parser.HTMLParser):
    def __init__(self, item):
        super().__init__()
        self.rows, self.text, self.tags, self._in_cell = [], "", [], False
        self.feed(item._repr_html_())
        assert {tag for tag, _ in self.tags} <= TAGS

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self._in_cell = True
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data


def source(leaf=None):
    spec = envkit.make_environment_spec(fakes.DiscreteEnvironment())
    observations = {NASTY: leaf or specs.Array((2,), float)}
    return fakes.RandomEnvironment(
        spec._replace(observations=observations), episode_length=3, seed=0
    )


@pytest.mark.parametrize(
    "form",
    [
        wrappers.SinglePrecisionWrapper,
        lambda env: envkit.batch.make(source, 2).wrap(wrappers.SinglePrecisionWrapper),
        lambda env: envkit.Pipeline.of(wrappers.SinglePrecisionWrapper(env)),
        lambda env: envkit.inspect(wrappers.SinglePrecisionWrapper(env), time=True, steps=5),
    ],
    ids=["stack", "batch", "pipeline", "inspection"],
)
def test_layers_and_specs(form):
    rows = Shown(form(source())).rows
    change = f"observations/{NASTY}: (2,) float64 any -> (2,) float32 any"
    assert rows[2] == ["SinglePrecisionWrapper", change]
    assert [f"observations/{NASTY}", "(2,)", "float32", "any"] in rows


def test_a_bridge_names_its_source():
    env = wrappers.StepLimitWrapper(envkit.load("gym:CartPole-v1"), 5)
    assert Shown(env).rows[1:3] == [
        ["GymWrapper(CartPoleEnv)", "the source"],
        ["StepLimitWrapper", "no change"],
    ]


def test_reports():
    problem = testing.Problem(NASTY, "dtype", "observation", NASTY, 2, 7)
    shown = Shown(testing.Report([problem], 10, 1, [NASTY]))
    assert shown.text.startswith("1 problem: 10 steps, 1 episode")
    assert shown.rows[1:] == [
        [NASTY, "dtype", "observation", NASTY, "2", "7"],
        ["", "note", "", NASTY, "", ""],
    ]
    assert Shown(testing.Report([], 10, 1, [])).rows == []
    assert Shown(testing.AgentReport({"policy": "wrong"}, {"policy": NASTY})).rows[1][::2] == [
        "policy",
        NASTY,
    ]


def recorded(env, folder):
    with recording.EpisodeRecorder(env, folder) as recorder:
        while not recorder.step(0).last():
            pass
    return recording.load_episodes(folder)[0]


def test_an_episode_shows_its_own_pixels(tmp_path):
    episode = recorded(source(specs.BoundedArray((130, 140, 3), np.uint8, 0, 255)), tmp_path)
    shown = Shown(episode)
    images = [found["src"].partition(",")[2] for tag, found in shown.tags if tag == "img"]
    surfaces = (pygame.image.load(io.BytesIO(base64.b64decode(data))) for data in images)
    pictures = [pygame.surfarray.array3d(surface).swapaxes(0, 1) for surface in surfaces]
    assert np.array_equal(pictures, episode.observation[NASTY])
    assert [NASTY, "(4, 130, 140, 3)", "uint8"] in shown.rows


def test_an_episode_without_pictures_shows_its_return(tmp_path):
    shown = Shown(recorded(fakes.CountingEnvironment(3), tmp_path))
    assert "length 3, ending in truncation" in shown.text and "step by step: 6.0" in shown.text
    (line,) = (found["points"] for tag, found in shown.tags if tag == "polyline")
    # The sums 0, 1, 3 and 6, on 76 pixels.
    assert line == "0.0,78.0 160.0,65.3 320.0,40.0 480.0,2.0"


def test_inspect_takes_factories_and_batches():
    found = envkit.inspect(lambda: wrappers.SinglePrecisionWrapper(source())).specs
    assert [name for name, _ in found] == ["RandomEnvironment", "SinglePrecisionWrapper"]
    batch = envkit.batch.make(source, 2).wrap(wrappers.SinglePrecisionWrapper)
    assert envkit.inspect(batch).specs[1] == found[1]
    with pytest.raises(envkit.UnsupportedError, match="Time one member"):
        envkit.inspect(batch, time=True)
