"""Turn-based PettingZoo games, against PettingZoo's own loop."""

import copy
import importlib

import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import recording, specs, wrappers
from envkit.cli.main import main
from envkit.loops import OpenSpielEnvironmentLoop
from envkit_tests.trajectories import assert_same

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
TICTACTOE = "pettingzoo:tictactoe"


def raw(name, kind="aec", **arguments):
    import pettingzoo

    (found,) = (task for task in envkit.suites.list_tasks("pettingzoo") if f"/{name}-v" in task)
    if hasattr(pettingzoo, "make"):
        return pettingzoo.make(kind, found, **arguments)
    module = importlib.import_module("pettingzoo." + found.replace("/", ".").replace("-", "_"))
    return (module.env if kind == "aec" else module.parallel_env)(**arguments)


def relay(base=None):
    """Three players. Each move pays all. "b" terminates on move 2; "a" and "c" time out on 4."""
    from pettingzoo import AECEnv

    class Relay(AECEnv):
        possible_agents, metadata = ["a", "b", "c"], {}

        def observation_space(self, agent):
            return spaces.Box(0, 99, (1,))

        def action_space(self, agent):
            return spaces.Discrete(4 if agent == "c" else 3)

        def reset(self, seed=None, options=None):
            self.agents, self.moves, self.agent_selection = ["a", "b", "c"], 0, "a"
            self.rewards, self._cumulative_rewards = (dict.fromkeys("abc", 0) for _ in range(2))
            self.terminations, self.truncations = (dict.fromkeys("abc", False) for _ in range(2))
            self.infos = {"a": {"action_mask": [0, 1, 1]}, "b": {}, "c": {}}

        def observe(self, agent):
            return np.float32([self.moves])

        def step(self, action):
            agent = self.agent_selection
            if self.terminations[agent] or self.truncations[agent]:
                return self._was_dead_step(action)
            self.moves += 1
            self._cumulative_rewards[agent] = 0
            self.rewards = {a: self.moves * 10 ** "abc".index(a) for a in self.agents}
            self._accumulate_rewards()
            self.agent_selection = self.agents[(self.agents.index(agent) + 1) % len(self.agents)]
            if self.moves == 2:
                self.terminations["b"] = True
            self.truncations = dict.fromkeys(self.agents, self.moves == 4)
            self._deads_step_first()

    return type("Relay", (base, Relay), {})() if base else Relay()


class Witness:
    """Plays a seeded legal move, and notes each (observation, reward, terminated) that it sees."""

    def __init__(self):
        self.rng, self.seen, self.early = np.random.default_rng(0), [], 0

    def choose(self, mask):
        return self.rng.choice(np.flatnonzero(mask))

    def select_action(self, view):
        return self.choose(view.legal_actions)

    def observe_first(self, timestep):
        self.seen.append((timestep.observation.observation, 0, False))

    def observe(self, action, next_timestep):
        view, reward = next_timestep.observation, next_timestep.reward
        self.seen.append((view.observation, reward, next_timestep.discount == 0))

    def update(self):
        pass


def by_agent_iter(game, seed):
    witnesses = {agent: Witness() for agent in game.possible_agents}
    game.reset(seed=seed)
    for agent in game.agent_iter():
        seen, reward, terminated, truncated, info = game.last()
        own, mask = witnesses[agent], info.get("action_mask", np.ones(game.action_space(agent).n))
        if isinstance(seen, dict):
            seen, mask = seen["observation"], seen["action_mask"]
        # A reward from before a player's first move is shown after that move.
        reward, own.early = (reward + own.early, 0) if own.seen else (0, reward)
        own.seen.append((np.array(seen), reward, terminated))
        game.step(None if terminated or truncated else int(own.choose(mask)))
    return list(witnesses.values())


@pytest.mark.filterwarnings("error:.*do not add up")
@pytest.mark.parametrize(
    "make",
    [
        lambda: raw("tictactoe"),
        lambda: raw("connect_four"),
        lambda: raw("go", board_size=5),
        lambda: raw("rps", max_cycles=5),
        lambda: raw("pursuit", max_cycles=4, n_pursuers=3),
        relay,
    ],
)
def test_each_player_sees_what_pettingzoos_own_loop_shows(make):
    env = wrappers.PettingZooAECWrapper(make(), seed=3)
    ours = [Witness() for _ in range(env.num_players)]
    OpenSpielEnvironmentLoop(env, ours).run_episode()
    for got, expected in zip(ours, by_agent_iter(make(), 3), strict=True):
        for (seen, reward, ended), wanted in zip(got.seen, expected.seen, strict=True):
            np.testing.assert_array_equal(seen, wanted[0])
            assert (reward, ended) == (pytest.approx(wanted[1]), wanted[2])


def test_a_player_that_leaves_early_and_a_truncation():
    env = wrappers.PettingZooAECWrapper(relay())
    timesteps, players = [], []
    for _ in range(5):
        timesteps.append(env.step(1))
        players.append(env.get_info()["current_player"])
        specs.validate(env.observation_spec(), timesteps[-1].observation)
    assert players == [0, 1, 2, 0, -4] and timesteps[-1].last()
    paid = [[1, 10, 100], [2, 20, 200], [3, 0, 300], [4, 0, 400]]
    assert [t.reward.tolist() for t in timesteps[1:]] == paid
    assert [t.discount.tolist() for t in timesteps[1:]] == [[1, 1, 1], *[[1, 0, 1]] * 3]
    masks = [[view.legal_actions.tolist() for view in t.observation] for t in timesteps]
    none, of_a = [0, 0, 0, 0], [0, 1, 1, 0]
    assert masks[:3] == [[of_a, none, none], [none, [1, 1, 1, 0], none], [none, none, [1] * 4]]
    assert masks[-1] == [of_a, none, [1] * 4]
    last = timesteps[-1].observation
    assert [(v.observation[0], v.terminal[0]) for v in last] == [(4, 0), (2, 1), (4, 0)]


def test_rewards_that_disagree_with_last_are_warned_of_and_settled():
    class Forgets:
        def step(self, action):
            super().step(action)
            self._clear_rewards()

    env = wrappers.PettingZooAECWrapper(relay(Forgets))
    env.reset()
    with pytest.warns(UserWarning, match="do not add up"):
        assert sum(env.step(1).reward for _ in range(4)).tolist() == [10, 30, 1000]


def test_a_game_that_never_retires_a_player_is_refused():
    class Stuck:
        def _was_dead_step(self, action):
            self._clear_rewards()

    env = wrappers.PettingZooAECWrapper(relay(Stuck))
    with pytest.raises(RuntimeError, match="turn to b, who has finished"):
        [env.step(1) for _ in range(3)]


def test_the_form_is_openspiels():
    games = [envkit.load(TICTACTOE), envkit.load("openspiel:tic_tac_toe")]
    assert specs.equal(*(specs.make_environment_spec(game)[1:] for game in games))
    for move in (None, 0, 3, 1, 4, 2):
        ours, theirs = (game.step(move) for game in games)
        assert_same(ours[:3], theirs[:3])
        assert_same([v[1:] for v in ours.observation], [v[1:] for v in theirs.observation])
        assert games[0].current_player == games[1].current_player
    assert ours.reward.tolist() == [1, -1] and games[0].render().dtype == np.uint8


def test_an_illegal_move_is_refused_or_loses(capfd):
    env = envkit.load(TICTACTOE)
    env.reset(), env.step(4)
    with pytest.raises(envkit.SpecError, match=r"action: 4 is not legal for player 1.*\[0, 1, 2"):
        env.step(4)
    assert env.step(0).mid() and env.current_player == 0
    env = envkit.load(TICTACTOE, illegal_actions="lose")
    last = [env.step(4) for _ in range(3)][-1]
    assert last.last() and (last.reward.tolist(), last.discount.tolist()) == ([0, -1], [0, 0])
    assert env.get_info()["illegal_action"] and env.step(4).first()
    assert "llegal" not in "".join(capfd.readouterr())


def test_the_switch_and_what_is_refused():
    assert isinstance(envkit.load("pettingzoo:rps").observation_spec(), dict)
    assert envkit.load("pettingzoo:rps", turn_based=True).num_players == 2
    with pytest.raises(ValueError, match="has no parallel form"):
        envkit.load(TICTACTOE, turn_based=False)
    with pytest.raises(ValueError, match="illegal_actions needs turn_based=True"):
        envkit.load("pettingzoo:rps", illegal_actions="lose")
    for bridge, source, fix in [
        (wrappers.PettingZooWrapper, relay(), "PettingZooAECWrapper"),
        (wrappers.GymWrapper, relay(), "PettingZooAECWrapper"),
        (wrappers.PettingZooAECWrapper, raw("rps", "parallel"), "use PettingZooWrapper"),
    ]:
        with pytest.raises(TypeError, match=fix):
            bridge(source)
    with pytest.raises(envkit.UnsupportedError, match="cannot be copied"):
        copy.deepcopy(envkit.load("pettingzoo:connect_four"))


def test_continuous_actions_need_one_space_for_all():
    class Sliders:
        def action_space(self, agent):
            return spaces.Box(0, 1, (2,))

    class Uneven:
        def action_space(self, agent):
            return spaces.Box(0, 1, (3 if agent == "c" else 2,))

    env = wrappers.PettingZooAECWrapper(relay(Sliders))
    assert env.reset().observation[0].legal_actions.shape == (0,)
    assert envkit.check(env, steps=20).ok
    with pytest.raises(envkit.SpecError, match="action: a and c have different spaces"):
        wrappers.PettingZooAECWrapper(relay(Uneven))


def test_seeds():
    def starts(env):
        return [env.reset().observation[0].observation.tolist() for _ in range(2)]

    env = envkit.load("pettingzoo:pursuit", seed=1, turn_based=True)
    first = starts(env)
    env.reseed(1)
    assert starts(env) == first and first[0] != first[1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: envkit.make_environment(TICTACTOE),
        lambda: wrappers.RandomStartsWrapper(envkit.load(TICTACTOE), 6, every_episode=True, seed=0),
        lambda: wrappers.OneHotActionWrapper(envkit.load(TICTACTOE)),
        lambda: envkit.load(TICTACTOE, illegal_actions="lose"),
        lambda: envkit.load("openspiel:tic_tac_toe"),
        lambda: envkit.load("openspiel:connect_four", illegal_actions="lose"),
        lambda: wrappers.OpenSpielWrapper(envkit.load("openspiel:tic_tac_toe").environment),
    ],
)
def test_a_random_actor_follows_the_masks(make):
    env = make()
    actors = [envkit.RandomActor(env.action_spec(), seed) for seed in range(2)]
    loop = envkit.loops.OpenSpielEnvironmentLoop(env, actors)
    assert all(loop.run_episode()["episode_return"].sum() == 0 for _ in range(8))


def test_commands_play_legal_moves_and_a_recording_replays(tmp_path):
    assert main(["run", TICTACTOE, "--seed=0", "--episodes=2", f"--record={tmp_path}"]) == 0
    assert len(recording.load_episodes(tmp_path)) == 2
    assert recording.find_divergence(tmp_path) is None
    assert main(["run", TICTACTOE, "--seed=0", "--episodes=4", "--batch=2"]) == 0
    assert main(["inspect", TICTACTOE, "--time"]) == 0


@pytest.mark.parametrize(
    ("factory", "kind"),
    [(lambda: raw("tictactoe"), list), (relay, list), (lambda: raw("rps", "parallel"), dict)],
)
def test_a_factory_may_return_either_kind(factory, kind):
    report = envkit.check(factory, steps=30)
    assert report.ok, report
    envkit.register_suite("games", lambda task, seed: factory())
    for env in (envkit.load("games:any", seed=0), envkit.make_environment(factory(), seed=0)):
        assert type(env.reset().observation) is kind
    with envkit.batch.make(factory, 2, seed=0) as batch:
        assert type(batch.reset().observation) is kind
        report = envkit.check(batch, steps=20)
    assert report.ok, report
