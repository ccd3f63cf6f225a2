"""Text that is given for a number or a switch."""

import inspect
import warnings

import pytest

import envkit
from envkit import wrappers
from envkit.cli.target import Target
from envkit.core.registries import SUITES
from envkit.suites.suite import Suite
from envkit.testing import fakes

extras = pytest.mark.extras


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
def test_every_suite_converts_clear_text_with_a_warning(name, key, text, value):
    with pytest.warns(UserWarning, match=f"{key}.* is the text"):
        env = envkit.load(name, **{key: text})
    with env:
        assert repr(envkit.to_config(env)["kwargs"][key]) == repr(value)


def test_the_converted_value_is_the_one_in_force():
    with pytest.warns(UserWarning, match="is_slippery"):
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
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        envkit.load("mine:a", n="2", hard="no", mode="1", size="4", label="true")
    assert got == [(2, False, "1", "4", {"label": "true"})] and len(caught) == 2


def test_a_word_reaches_a_users_unannotated_parameter(monkeypatch):
    def loader(task, seed, level=0):
        return fakes.DiscreteEnvironment(num_actions={"hard": 7, 2: 2}[level])

    monkeypatch.setitem(SUITES, "mine", Suite(loader))
    with pytest.warns(UserWarning, match="gets the text 'hard' as it is"):
        assert envkit.load("mine:a", level="hard").action_spec().num_values == 7
    with pytest.warns(UserWarning, match="read as 2"):
        assert envkit.load("mine:a", level="2").action_spec().num_values == 2
    with pytest.raises(ValueError, match="level must be a number"):
        envkit.load("mine:a", level="2,5")


def test_a_command_reads_text_for_a_factory():
    target = Target("envkit.testing.fakes:DiscreteEnvironment", {"num_actions": "2,5"}, None, True)
    with pytest.raises(ValueError, match="num_actions must be a number"):
        target()


def switches():
    for name in wrappers.__all__:
        kind = getattr(wrappers, name)
        if isinstance(kind, type) and issubclass(kind, wrappers.EnvironmentWrapper):
            for key, parameter in inspect.signature(kind.__init__).parameters.items():
                if isinstance(parameter.default, bool) and not inspect.isabstract(kind):
                    yield kind, key


@pytest.mark.parametrize(("kind", "key"), list(switches()))
def test_no_wrapper_takes_text_for_true(kind, key):
    with pytest.raises(ValueError, match=f"{key} must be True or False, got 'no'"):
        kind(fakes.ContinuousEnvironment(), **{key: "no"})


def test_a_switch_is_checked_by_position_and_on_a_batch():
    with pytest.raises(ValueError, match="clip must be True or False"):
        wrappers.CanonicalSpecWrapper(fakes.ContinuousEnvironment(), "false")
    batch = envkit.batch.make("gym:Pendulum-v1", 2)
    with batch, pytest.raises(ValueError, match="clip must be True or False"):
        batch.wrap(wrappers.CanonicalSpecWrapper, clip="false")
