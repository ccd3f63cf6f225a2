"""Text that is given for a number or a switch."""

import inspect

import numpy as np
import pytest

import envkit
from envkit import wrappers
from envkit.cli.target import Target
from envkit.core.registries import SUITES
from envkit.suites.suite import Suite
from envkit.testing import fakes
from envkit_tests.test_public_api import API

extras = pytest.mark.extras
pytestmark = pytest.mark.filterwarnings("error:.*text")


def case(*values):
    return pytest.param(*values, marks=extras)


@pytest.mark.parametrize(
    ("name", "key", "text", "value"),
    [
        ("gym:FrozenLake-v1", "is_slippery", "false", False),
        ("gym:Pendulum-v1", "g", " 3.7", 3.7),
        ("gym:Pendulum-v1", "max_episode_steps", "1e2", 100),
        case("gym:Hopper-v5", "healthy_z_range", ["0.5", "inf"], [0.5, float("inf")]),
        case("gym:MiniGrid-Empty-5x5-v0", "agent_view_size", "5", 5),
        case("control:cartpole:swingup", "flat_observation", "No", False),
        case("control:cartpole:swingup", "visualize_reward", "off", False),
        case("control:cartpole:swingup", "task_kwargs", {"time_limit": "2"}, {"time_limit": 2.0}),
        case("manipulation:reach_site_features", "cameras", "false", False),
        case("bsuite:deep_sea/0", "size", "4", 4),
        case("bsuite:catch/0", "overwrite", "false", False),
        case("atari:pong", "full_action_space", "false", False),
        case("openspiel:kuhn_poker", "players", "3", 3),
        case("pettingzoo:pursuit", "surround", "false", False),
        case("retro:Airstriker-Genesis-v0", "players", "1", 1),
    ],
)
def test_every_suite_converts_clear_text(name, key, text, value):
    with envkit.load(name, **{key: text}) as env:
        assert repr(envkit.to_config(env)["kwargs"][key]) == repr(value)


def test_the_converted_value_is_the_one_in_force():
    env = envkit.load("gym:FrozenLake-v1", is_slippery="FALSE", map_name="8x8")
    assert len(env.unwrapped.P) == 64 and len(env.unwrapped.P[0][0]) == 1


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("gym:Pendulum-v1", "g: 3,7", "line 3: .*g must be a number.*'3,7'"),
        ("gym:Pendulum-v1", "g: nan", "line 3: .*g must be a number"),
        ("gym:FrozenLake-v1", "is_slippery: falsch", "line 3: .*must be True or False"),
        ("gym:Hopper-v5", "healthy_z_range: 1, 2", "line 3: .*must be a list"),
        ("control:walker:run", "task_kwargs:\n    time_limit: 2 s", "line 4: .*time_limit must"),
    ],
)
@extras
def test_other_text_is_refused_with_its_line(tmp_path, name, lines, message):
    (tmp_path / "a.yaml").write_text(f"environment: {name}\nkwargs:\n  {lines}\n")
    with pytest.raises(ValueError, match=message):
        envkit.load(tmp_path / "a.yaml")


def test_a_users_signature_tells_what_is_text(monkeypatch):
    got = []

    def loader(task, seed, n: int | None = None, hard=True, mode="0", size: int | str = 3, **rest):
        got.append((n, hard, mode, size, rest))
        return fakes.CountingEnvironment()

    monkeypatch.setitem(SUITES, "mine", Suite(loader))
    envkit.load("mine:a", n="2", hard="no", mode="1", size="4", label="true")
    assert got == [(2, False, "1", "4", {"label": "true"})]


def test_a_number_for_a_default_means_that_only_numbers_are_taken(monkeypatch):
    def loader(task, seed, level=0):
        return fakes.DiscreteEnvironment(num_actions=level)

    monkeypatch.setitem(SUITES, "mine", Suite(loader))
    assert envkit.load("mine:a", level="2").action_spec().num_values == 2
    for text in ("hard", "2,5"):
        with pytest.raises(ValueError, match="level must be a number.*annotation includes `str`"):
            envkit.load("mine:a", level=text)


def test_a_command_reads_text_for_a_factory():
    target = Target("envkit.testing.fakes:DiscreteEnvironment", {"num_actions": "2,5"}, None, True)
    with pytest.raises(ValueError, match="num_actions must be a number"):
        target()


def switches():
    for _, name, _, item, _ in API["entries"]():
        function = item.__init__ if isinstance(item, type) else item
        if inspect.isfunction(function) and not inspect.isabstract(item):
            for key, parameter in inspect.signature(function).parameters.items():
                if isinstance(parameter.default, bool) or parameter.annotation == "bool | None":
                    yield name, item, key


def test_every_public_switch_refuses_unclear_text():
    found = list(switches())
    assert len(found) > 70
    for name, item, key in found:
        with pytest.raises(ValueError, match=f"{name}: {key} must be True or False, got 'maybe'"):
            item(**{key: "maybe"})


@pytest.mark.parametrize(
    ("clip", "sent"),
    [*((x, 6) for x in (False, 0, np.False_, " No", "off")), *((x, 2) for x in (1, "TRUE", "1"))],
)
def test_a_clear_switch_means_what_it_says_at_every_door(clip, sent):
    config = [{"name": "canonical_spec", "kwargs": {"clip": clip}}]
    batch = envkit.batch.make("gym:Pendulum-v1", 1)
    for stack in (
        wrappers.CanonicalSpecWrapper(envkit.load("gym:Pendulum-v1"), clip),
        envkit.from_config(config, envkit.load("gym:Pendulum-v1")),
        batch.wrap(wrappers.CanonicalSpecWrapper, clip=clip),
    ):
        assert wrappers.stack_transforms(stack).actions.inverse([3.0]) == sent


@pytest.mark.parametrize("value", [None, 2, 1.0, "", [False]])
def test_anything_else_is_no_switch(value):
    with pytest.raises(ValueError, match="make: agent_ready must be True or False"):
        envkit.batch.make("gym:Pendulum-v1", 1, agent_ready=value)


def test_text_turns_a_batchs_switch_off():
    assert envkit.batch.make("gym:Pendulum-v1", 1, agent_ready="false").action_spec().maximum == 2
