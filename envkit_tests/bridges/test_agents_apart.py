"""Each agent's flags, infos and returns are its own."""

import json
import re

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import models, recording, specs, wrappers
from envkit.cli.main import main
from envkit.core.returns import by_agent
from envkit.models.choices import Choices
from envkit.models.keys import KeyBindings
from envkit.models.player import Controls, Game
from envkit.recording.summary import Summary
from envkit.testing import fakes

extras = pytest.mark.extras
OUT = "TimeLimit.truncated"
BOX = gymnasium.spaces.Box(0, 9, (1,), np.float32)
FRAMES = [np.float32([1]), np.float32([2])]
MOVES = {"0": 0, "1": 0}


class Pair:
    observation_space = [BOX, BOX]
    action_space = [gymnasium.spaces.Discrete(2)] * 2

    def __init__(self, *ending, first=FRAMES, rewards=(1.0, -1.0)):
        self.ending, self.first, self.rewards = ending, first, rewards

    def reset(self, seed=None):
        return self.first

    def step(self, actions):
        return (FRAMES, self.rewards, *self.ending)


def started(*ending, **arguments):
    env = wrappers.MultiAgentGymWrapper(Pair(*ending, **arguments))
    env.reset()
    return env


@pytest.mark.parametrize(
    "ending",
    [
        (True, [{OUT: False}, {OUT: True}]),
        (True, np.array([{}, {OUT: True}])),
        (True, {1: {OUT: True}}),
        (True, {"n": [{}, {OUT: True}]}),
        ([True, True], {OUT: [False, True]}),
        ([True, True], {OUT: np.array([False, True])}),
        ([True, True], {OUT: {1: True}}),
        ({"1": False, "0": True}, {1: True, 0: False}, {}),
    ],
)
def test_each_agents_truncation_is_its_own(ending):
    timestep = started(*ending).step(MOVES)
    assert timestep.last() and timestep.discount == {"0": 0, "1": 1}


def test_an_array_of_one_flag_truncates_every_agent():
    assert started(True, {OUT: np.array([True])}).step(MOVES).discount == {"0": 1, "1": 1}


def test_dicts_are_read_by_their_keys():
    env = started({1: False, 0: True}, {}, rewards={1: 5.0, 0: 3.0})
    assert env.step(MOVES).reward == {"0": 3, "1": 5} and env.active_agents == ("1",)
    with pytest.raises(envkit.SpecError, match=r"expected the keys \['0', '1'\], got \['red'\]"):
        started({"red": False}, {}).step(MOVES)


@pytest.mark.parametrize("frames", [FRAMES, {1: FRAMES[1], 0: FRAMES[0]}])
@pytest.mark.parametrize("info", [[{"a": 1}, {"a": 2}], {"0": {"a": 1}, "1": {"a": 2}}])
def test_a_reset_may_give_an_info_for_each(frames, info):
    env = started(first=(frames, info))
    assert env.reset().observation == {"0": 1, "1": 2} and env.get_info()["1"] == {"a": 2}


def test_a_second_agents_dict_is_not_taken_for_an_info():
    source = Pair(first=(FRAMES[0], {"x": FRAMES[1]}))
    source.observation_space = [BOX, gymnasium.spaces.Dict(x=BOX)]
    assert wrappers.MultiAgentGymWrapper(source).reset().observation == {"0": 1, "1": {"x": 2}}


def test_infos_are_copies():
    info = [{"seen": [1]}, {}]
    env = started(False, info)
    env.step(MOVES)
    info[0]["seen"].append(2)
    env.get_info()["0"]["seen"].append(3)
    assert env.get_info()["0"] == {"seen": [1]}


def test_an_error_after_the_source_has_moved_ends_the_episode():
    env = started(False, {}, rewards=[1.0])
    with pytest.raises(envkit.SpecError):
        env.step(MOVES)
    assert env.step(MOVES).first()


def test_the_parts_of_one_agents_reward_are_no_agents():
    one, two = specs.Array((), float), specs.Array((2,), float)
    assert by_agent(specs.EnvironmentSpec(one, one, two, two), [1, -1]) == {"0": 1, "1": -1}
    assert by_agent(specs.EnvironmentSpec(one, two, two, one), [1, -1]) == {}
    named = specs.EnvironmentSpec(one, one, {"a": one, "b": one}, one)
    assert by_agent(named, {"a": 1, "b": -1}) == {}


def test_metrics_and_summaries_have_each_agents_return(tmp_path):
    metrics = recording.MetricsWriter(tmp_path / "metrics.jsonl")
    with recording.EpisodeRecorder(started(True, {}), tmp_path, callbacks=[metrics]) as env:
        env.reset()
        env.step(MOVES)
    line = json.loads(metrics.path.read_text())
    assert [line[f"train/return{end}"] for end in ("", "/0", "/1")] == [0, 1, -1]
    text = str(Summary(recording.load_episodes(tmp_path)))
    assert re.findall(r"return (\d) +(\S+)", text) == [("0", "1"), ("1", "-1")]


def test_objectives_are_never_added_together(tmp_path):
    def model(history, actions):
        return {key: frames[:, -1] for key, frames in history.items()}, [[1, 50]] * len(actions)

    real = wrappers.MultiObjectiveRewardWrapper(
        fakes.CountingEnvironment(3), {"safety": lambda env, timestep: 100}
    )
    for _ in range(2):
        metrics = recording.MetricsWriter(tmp_path)
        with recording.EpisodeRecorder(real, tmp_path, callbacks=[metrics]) as env:
            assert np.array(models.play(env, dry_run=True, num_episodes=1)).tolist() == [[6, 300]]
    line = json.loads(metrics.path.read_text().splitlines()[1])
    assert line == {
        "step": 6,
        "train/return/0": 6,
        "train/return/1": 300,
        "train/length": 3,
        "episodes": 2,
    }
    text = str(Summary(recording.load_episodes(tmp_path)))
    assert re.findall(r"return (\d) +(\S+)", text) == [("0", "6"), ("1", "300")]
    simulated = models.SimulatedEnvironment(model, envkit.make_environment_spec(real), num_frames=1)
    result = models.evaluate(lambda _: 0, real, simulated, num_episodes=1)
    assert (result.real_returns.tolist(), result.simulated_returns.tolist()) == (
        [[6, 300]],
        [[3, 150]],
    )


def test_evaluate_has_each_agents_return():
    def model(history, actions):
        seen = {agent: frames[:, -1] for agent, frames in history.items()}
        return seen, {"0": [2.0], "1": [-2.0]}, [True]

    real = started(True, {})
    simulated = models.SimulatedEnvironment(model, envkit.make_environment_spec(real), num_frames=1)
    result = models.evaluate(lambda _: MOVES, real, simulated, num_episodes=1)
    assert result.real_returns.tolist() == [[1, -1]]
    assert result.simulated_returns.tolist() == [[2, -2]]
    assert re.search(r"simulated 1 +-2", result.table())


@extras
def test_play_keeps_to_legal_moves_and_outlives_an_illegal_key():
    env = envkit.load("openspiel:tic_tac_toe")
    assert [each.sum() for each in models.play(env, dry_run=True, seed=0)] == [0] * 5
    game = Game(env, Choices("play", env.action_spec()), None, renders=True)
    controls = Controls(game, KeyBindings(env, 9, None, None), wait=True)
    game.reset()
    assert controls.frame(["4", "4"], set())
    assert re.search(r"step 1 .*illegal", controls.header()[0])


@extras
def test_play_has_each_players_return():
    returns = models.play(envkit.load("openspiel:kuhn_poker", seed=0), dry_run=True, seed=0)
    assert len(returns) == 5 and all(abs(a) in (1, 2) and b == -a for a, b in returns)


@extras
@pytest.mark.parametrize("words", [["run"], ["run", "--batch=2"], ["play", "--dry_run"]])
def test_commands_print_each_players_return(capsys, words):
    assert main([*words, "openspiel:kuhn_poker", "--episodes=4", "--seed=0"]) == 0
    pairs = re.findall(r"\d: return \{0: (-?[12]), 1: (-?[12])\}", capsys.readouterr().out)
    assert len(pairs) == 4 and all(int(a) == -int(b) for a, b in pairs)


@extras
def test_nobody_is_to_move_after_a_forfeit():
    env = envkit.load("openspiel:tic_tac_toe", illegal_actions="lose")
    env.reset()
    env.step(0)
    assert env.step(0).reward.tolist() == [0, -1]
    assert env.current_player == env.get_info()["current_player"] < 0
    assert env.reset().first() and env.current_player == 0


@extras
@pytest.mark.parametrize(("game", "differ"), [("", True), ("(rng_seed=3)", False)])
def test_unseeded_loads_of_negotiation_differ(game, differ):
    firsts = [envkit.load(f"openspiel:negotiation{game}").reset() for _ in range(6)]
    assert (len({first.observation[0].observation.tobytes() for first in firsts}) > 1) == differ


@extras
def test_every_listed_game_loads():
    from envkit.suites.openspiel import _tasks

    assert all(envkit.load(f"openspiel:{game}").reset().first() for game in _tasks())
