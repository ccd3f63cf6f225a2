import copy

import numpy as np
import pytest

import envkit
from envkit import specs, wrappers
from envkit.loops.open_spiel_loop import OpenSpielEnvironmentLoop
from envkit_tests.suites.games import ListGame
from envkit_tests.trajectories import assert_same, rollout

extras = pytest.mark.extras


class FirstLegal:
    def __init__(self):
        self.seen, self.updates = [], 0

    def select_action(self, observation):
        return np.int32(observation.legal_actions.argmax())

    def observe_first(self, timestep):
        self.seen.append(timestep)

    def observe(self, action, next_timestep):
        self.seen.append(next_timestep)

    def update(self):
        self.updates += 1


def acme_style():
    from open_spiel.python.rl_environment import Environment

    return wrappers.SinglePrecisionWrapper(wrappers.OpenSpielWrapper(Environment("tic_tac_toe")))


@extras
def test_acmes_specs_describe_one_player():
    env = acme_style()
    assert env.action_spec() == specs.DiscreteArray(9, np.int32)
    assert env.observation_spec().legal_actions == specs.Array((9,), np.float32)
    env.reset()
    timestep = env.step([4])
    for view in timestep.observation:
        specs.validate(env.observation_spec(), view)
    assert timestep.observation[1].legal_actions.tolist() == [1, 1, 1, 1, 0, 1, 1, 1, 1]
    assert_same(timestep.reward, np.float32([0, 0]))
    assert (env.current_player, env.num_players) == (1, 2)
    with pytest.raises(envkit.SpecError, match="4 is not legal for player 1"):
        env.step([4])


@extras
@pytest.mark.parametrize("make", [acme_style, lambda: envkit.load("openspiel:tic_tac_toe")])
def test_the_loop_shows_each_actor_its_turns_and_the_end(make):
    actors = [FirstLegal(), FirstLegal()]
    result = OpenSpielEnvironmentLoop(make(), actors).run_episode()
    # Crosses take 0, 2, 4 and 6, a diagonal.
    assert (result["episode_length"], result["episode_return"].tolist()) == (7, [1, -1])
    assert [[t.reward for t in actor.seen] for actor in actors] == [
        [None, 0, 0, 0, 1],
        [None, 0, 0, -1],
    ]
    for actor in actors:
        assert actor.seen[0].first() and actor.seen[-1].last() and actor.seen[-1].discount == 0
        assert actor.seen[-1].observation.terminal == [1]
        assert actor.updates == len(actor.seen) - 1
    with pytest.raises(ValueError, match="2 players, and got 1"):
        OpenSpielEnvironmentLoop(make(), actors[:1])


@extras
def test_rewards_between_turns_add_up():
    class Wage(wrappers.EpisodeWrapper):
        def _on_step(self, timestep):
            return timestep._replace(reward=np.ones(2))

    actors = [FirstLegal(), FirstLegal()]
    OpenSpielEnvironmentLoop(Wage(envkit.load("openspiel:tic_tac_toe")), actors).run_episode()
    assert [[t.reward for t in actor.seen[1:]] for actor in actors] == [[2, 2, 2, 1], [3, 2, 2]]


@extras
def test_an_illegal_move_is_an_error_unless_it_is_to_lose():
    env = envkit.load("openspiel:tic_tac_toe", illegal_actions="lose")
    last = [env.step(4) for _ in range(3)][-1]
    assert last.last() and last.reward.tolist() == [0, -1] and env.get_info()["illegal_action"]
    strict = envkit.load("openspiel:tic_tac_toe")
    with pytest.raises(envkit.SpecError, match="not legal"):
        [strict.step(4) for _ in range(3)]


@extras
@pytest.mark.parametrize(
    "name",
    [
        "openspiel:kuhn_poker(players=3)",
        "openspiel:goofspiel",
        "pettingzoo:rps_v2",
        "pettingzoo:sisl/pursuit",
        "pettingzoo:multiwalker",
    ],
)
@pytest.mark.usefixtures("no_seed_notes")
def test_games_pass_check_repeat_and_render(name):
    report = envkit.check(lambda seed: envkit.make_environment(name, seed=seed), steps=25)
    assert report.ok, report
    np.random.seed(0)
    options = {"illegal_actions": "lose"} if name.startswith("openspiel") else {}
    with envkit.load(name, seed=1, **options) as env:
        expected = [env.reset(), *rollout(env, 12)]
        env.reseed(1)
        assert_same([env.reset(), *rollout(env, 12)], expected)
        assert np.random.random() == np.random.RandomState(0).random()
        frame = env.render()
    assert frame.dtype == np.uint8 and frame.shape[2] == 3 and frame.std() > 0


@extras
def test_pettingzoo_lists_both_kinds_of_task_and_names_a_missing_family():
    tasks = envkit.suites.list_tasks("pettingzoo")
    assert {"classic/rps-v2", "classic/tictactoe-v3"} < set(tasks)
    with pytest.raises(envkit.MissingExtraError, match=r"pettingzoo\[atari\]"):
        envkit.load("pettingzoo:boxing")


@extras
def test_agents_that_leave_early_keep_their_place():
    import pettingzoo

    name = "butterfly/knights_archers_zombies"
    if hasattr(pettingzoo, "make"):
        crowded = {"spawn_delay": 2}
        raw = pettingzoo.make("parallel", name, **crowded)
    else:
        from pettingzoo.butterfly import knights_archers_zombies_v10

        crowded = {"spawn_rate": 2}
        raw = knights_archers_zombies_v10.parallel_env(**crowded)
    env = envkit.load(f"pettingzoo:{name}", seed=0, **crowded)
    raw.reset(seed=0)
    timestep, absences = env.reset(), 0
    while not timestep.last():
        observations, rewards, *_ = raw.step(dict.fromkeys(raw.agents, 5))
        timestep = env.step(dict.fromkeys(raw.possible_agents, 5))
        specs.validate(env.observation_spec(), timestep.observation)
        for agent in raw.possible_agents:
            assert timestep.reward[agent] == rewards.get(agent, 0)
            np.testing.assert_array_equal(timestep.observation[agent], observations.get(agent, 0))
            if agent not in observations:
                absences += 1
                assert timestep.discount[agent] == 0 and agent not in env.active_agents
    assert absences and not raw.agents
    with pytest.raises(envkit.UnsupportedError, match="PettingZooWrapper cannot be copied"):
        copy.deepcopy(env)


def test_lists_become_dicts_until_all_are_done():
    env = wrappers.MultiAgentGymWrapper(ListGame(), seed=7)
    _, *steps = [env.step({"0": 1, "1": 2}) for _ in range(5)]
    assert env.seeded == 7
    assert [t.last() for t in steps] == [False, False, False, True]
    assert [list(t.reward.values()) for t in steps] == [[2, 3], [2, 3], [0, 3], [0, 3]]
    assert [list(t.discount.values()) for t in steps] == [[1, 1], [0, 1], [0, 1], [0, 0]]
    assert [t.observation["0"][0] for t in steps] == [2, 3, 1, 1]


def test_a_shared_reward_and_truncation_in_gymnasiums_style():
    class Team(ListGame):
        def reset(self, seed=None):
            return super().reset(), {"seed": seed}

        def step(self, actions):
            return self.observe(), 5, False, True, {}

    env = wrappers.MultiAgentGymWrapper(Team(), seed=3)
    env.reset()
    assert env.get_info() == {"seed": 3, "active_agents": ("0", "1")}
    last = env.step({"0": 0, "1": 0})
    assert last.last() and (last.reward, last.discount) == ({"0": 5, "1": 5}, {"0": 1, "1": 1})
