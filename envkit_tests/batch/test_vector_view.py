"""Reset options and attributes of the vector view, and the seeds and infos of vector sources."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import batch, wrappers
from envkit.testing import fakes
from envkit_tests.batch.test_gymnasium import HAS_MODES, MODES, Tally
from envkit_tests.testing.test_zoo import Rows

EXACT = {"low": 0.25, "high": 0.25}
BUILDS = {
    "inline": lambda task: batch.make(f"gym:{task}", 2, agent_ready=True),
    "process": lambda task: batch.make(f"gym:{task}", 2, "process", workers=1),
    "sync": lambda task: batch.from_gymnasium(gymnasium.make_vec(task, 2, "sync")),
    "async": lambda task: batch.from_gymnasium(gymnasium.make_vec(task, 2, "async")),
}


@pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)
def test_options_and_attributes_reach_the_sources(build):
    with build("CartPole-v1") as members:
        vector = members.wrap(wrappers.EpisodeStatisticsWrapper).to_gymnasium()
        assert vector.reset(options=EXACT)[0].tolist() == [[0.25] * 4] * 2
        assert abs(vector.reset()[0]).max() <= 0.05
        if HAS_MODES:
            seen, _ = vector.reset(options={**EXACT, "reset_mask": np.array([False, True])})
            assert (seen == 0.25).all(1).tolist() == [False, True]
        assert vector.get_attr("gravity") == vector.call("gravity") == (9.8, 9.8)
        assert vector.get_attr("episode_length") == (0, 0)
        vector.set_attr("force_mag", [0.0, 10.0])
        vector.set_attr("gravity", 0.0)
        vector.reset(options={"low": 0, "high": 0})
        assert (vector.step([1, 1])[0][:, 1] > 0).tolist() == [False, True]
        assert vector.call("get_wrapper_attr", "gravity") == (0, 0)
        assert vector.get_attr("action_space") == (vector.single_action_space,) * 2


def test_a_members_own_options_come_back():
    vector = batch.make("gym:CartPole-v1", 2, options=EXACT).to_gymnasium()
    assert not vector.reset(options={"low": 0, "high": 0})[0].any()
    assert (vector.reset()[0] == 0.25).all()


def test_the_mode_the_limit_and_the_frame_rate():
    members = batch.make("gym:CartPole-v1", 2).wrap(wrappers.StepLimitWrapper, 9)
    for mode in MODES:
        vector = members.to_gymnasium(autoreset_mode=mode)
        assert getattr(vector.autoreset_mode, "value", vector.autoreset_mode) == mode
    assert [spec.max_episode_steps for spec in vector.get_attr("spec")] == [9, 9]
    assert vector.metadata["render_fps"] == 50


def test_refusals():
    members = batch.make(fakes.ContinuousEnvironment, 2)
    vector = members.wrap(wrappers.NormalizeObservationWrapper).to_gymnasium()
    with pytest.raises(envkit.UnsupportedError, match="Gymnasium source"):
        vector.reset(options=EXACT)
    with pytest.raises(AttributeError, match="Member 0.*'nothing'"):
        vector.get_attr("nothing")
    with pytest.raises(ValueError, match="expected 2 values"):
        vector.set_attr("x", [1, 2, 3])
    with pytest.raises(ValueError, match="call reset on the view"):
        vector.call("reset")
    with pytest.raises(envkit.UnsupportedError, match="share one NormalizeObservationWrapper"):
        vector.set_attr("frozen", [True, False])


def test_a_seed_gives_member_i_that_seed_plus_i_and_wraps_around():
    vector = batch.make("gym:CartPole-v1", 2).to_gymnasium()
    for seed, each in ((3, [3, 4]), (2**32 - 1, [2**32 - 1, 0])):
        expected = [gymnasium.make("CartPole-v1").reset(seed=own)[0].tolist() for own in each]
        assert vector.reset(seed=seed)[0].tolist() == expected


def test_a_seed_reaches_random_layers_on_the_batch():
    def noisy(members):
        return members.wrap(wrappers.ObservationNoiseWrapper, 1.0).to_gymnasium()

    vector = noisy(batch.make(fakes.ContinuousEnvironment, 2))
    three, four, again = (vector.reset(seed=seed)[0].tolist() for seed in (3, 4, 3))
    assert three == again and three[1] == four[0] != three[0]
    vector = noisy(Rows(noise=1))
    three, four, again = (vector.reset(seed=seed)[0].tolist() for seed in (3, 4, 3))
    assert three == again != four


class Telling(gymnasium.Env):
    """Shows its last action, and always gives one info."""

    def __init__(self, info, space=None):
        self.observation_space = self.action_space = space or spaces.Box(0, 9, (1,))
        self.info = info

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(0)
        return self.observation_space.sample(), self.info

    def step(self, action):
        return action, 0.0, False, False, self.info


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 2], int),
        ([1, 0.5], float),
        ([False, 2], int),
        ([np.int8(1), 300], int),
        ([np.float32(0.5), 0.1], float),
        ([np.float64(0.5), np.inf], float),
        ([np.array([1, 2]), np.array([0.5, 2.5])], float),
        ([1, "lost"], object),
        ([1.5, None], object),
        ([2**53 + 1, 0.5], object),
        ([1, 2**70], object),
        ([{"a": 1}, 2], object),
        ([[1, 2], [3, 4]], object),
        ([np.array([1, 2]), 3], object),
        ([np.array([1, 2]), np.array([3])], object),
        ([np.array([1]), np.array(["a"])], object),
    ],
    ids=repr,
)
def test_an_info_keeps_each_members_own_value(values, dtype):
    infos = [
        {"x": values[0], "deep": {"x": values[0]}},
        {},
        {"x": values[1], "deep": {"x": values[1]}},
    ]
    vector = batch.make(lambda index: Telling(infos[index]), 3).to_gymnasium()
    for info in (vector.reset()[1], vector.step(np.zeros((3, 1)))[4]):
        for level in (info, info["deep"]):
            assert level["x"].dtype == dtype and level["_x"].tolist() == [True, False, True]
            np.testing.assert_equal(list(level["x"][::2]), values)
            assert level["x"][1] is None if dtype is object else not level["x"][1].any()


def test_texts_and_choices_go_in_and_out_beside_arrays():
    choice = spaces.OneOf([spaces.Discrete(3), spaces.Box(0, 9, (2,))])
    space = spaces.Dict(n=spaces.Discrete(5), pair=spaces.Tuple([spaces.Text(4), choice]))
    vector = batch.make(lambda: Telling({}, space), 2).to_gymnasium()
    vector.reset()
    actions = {"n": np.array([4, 1]), "pair": (("ab", "c"), ((0, 2), (1, np.float32([3, 4]))))}
    seen = vector.step(actions)[0]
    np.testing.assert_equal(seen, actions)
    assert seen in vector.observation_space


def test_observations_are_the_callers_own():
    space = spaces.Dict(x=spaces.Box(0, 9, (1,)))
    vector = batch.make(lambda: Telling({}, space), 2).to_gymnasium()
    vector.reset()
    seen = vector.step({"x": np.array([[1.0], [2.0]])})[0]["x"]
    seen[:] = 7
    after = vector.reset(options={"reset_mask": np.array([True, False])})[0]["x"]
    assert after[1] == 2 and seen.tolist() == [[7], [7]]


class Labelled(gymnasium.vector.VectorWrapper):
    def step(self, actions):
        *values, infos = self.env.step(actions)
        return *values, {**infos, "label": np.arange(self.num_envs)}


@pytest.mark.parametrize("mode", MODES)
def test_a_last_info_has_what_vector_wrappers_add_and_nothing_of_the_restart(mode):
    arguments = {"autoreset_mode": mode} if HAS_MODES else {}
    source = gymnasium.vector.SyncVectorEnv([lambda: Tally(0), lambda: Tally(3)], **arguments)
    env = batch.from_gymnasium(Labelled(source), skip_episodes=True)
    env.reset()
    assert env.step(env.sample_actions(np.random.default_rng(0))).last().tolist() == [True, False]
    last, other = env.get_info()
    assert last.keys() == other.keys() and (last["label"], other["label"]) == (0, 1)


@pytest.mark.extras
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_seeds_and_last_infos_of_ale(mode):
    from ale_py import vector_env as ale

    def make():
        return ale.AtariVectorEnv("breakout", 3, autoreset_mode=mode, max_num_frames_per_episode=60)

    def noops(infos):
        return [info["episode_frame_number"] for info in infos]

    expected = make().reset(seed=7)[1]["episode_frame_number"].tolist()
    assert len(set(expected)) == 3
    env = batch.from_gymnasium(make(), seed=2**31 + 7, skip_episodes=True)
    env.reset()
    assert noops(env.get_info()) == expected
    env.to_gymnasium().reset(seed=[9, 8, 7])
    assert noops(env.get_info()) == expected[::-1]
    while not env.step([0, 0, 0]).last().any():
        pass
    assert [set(info) for info in env.get_info()] == [
        {"env_id", "lives", "frame_number", "episode_frame_number"}
    ] * 3


def test_rows_that_take_one_seed_are_given_one_for_a_list():
    view = Rows(noise=1).to_gymnasium()
    first, again, other = (view.reset(seed=[0, 1, 2, last])[0].tolist() for last in (3, 3, 4))
    assert first == again != other
    with pytest.raises(envkit.UnsupportedError, match="rows of arrays"):
        view.reset(seed=[0, None, None, None])
