import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import envkit
from envkit import batch, wrappers
from envkit_tests.batch.members import assert_identical, play

# Gymnasium 1.0 has only the first mode, and cannot reset chosen members.
HAS_MODES = hasattr(gymnasium.vector, "AutoresetMode")
MODES = ["NextStep", "SameStep", "Disabled"] if HAS_MODES else ["NextStep"]


class Tally(gymnasium.Env):
    """Adds up its actions. Odd lengths terminate, and even ones are truncated."""

    observation_space = spaces.Dict(
        {"total": spaces.Box(-99, 99, (1,)), "step": spaces.Discrete(9, start=-1)}
    )
    action_space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(0, 1, (1,))])

    def __init__(self, index):
        self.length = index + 1

    def _observe(self):
        return {"total": np.array([self.total], np.float32), "step": self.steps}

    def reset(self, *, seed=None, options=None):
        self.total, self.steps = 0.0, 0
        return self._observe(), {"fresh": True}

    def step(self, action):
        assert self.action_space.contains(action) and self.steps < self.length
        self.total += float(action[0]) + float(action[1][0])
        self.steps += 1
        done, odd = self.steps == self.length, self.length % 2 == 1
        info = {"steps": self.steps, "deep": {"length": self.length}}
        return self._observe(), float(self.steps), done and odd, done and not odd, info


def vector(factories, mode, kind=SyncVectorEnv):
    return kind(factories, **({"autoreset_mode": mode} if HAS_MODES else {}))


TALLIES = [functools.partial(Tally, index) for index in range(4)]


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_comes_in_as_the_same_batch(mode):
    ours = batch.make(Tally, 4)
    theirs = batch.from_gymnasium(vector(TALLIES, mode), skip_episodes=True)
    steps = 30 if HAS_MODES else 7
    assert_identical(play(theirs, steps), play(ours, steps))
    if HAS_MODES:
        ours, theirs = (env.wrap(wrappers.StepLimitWrapper, 2) for env in (ours, theirs))
        assert_identical(play(theirs), play(ours))
    assert theirs.get("length", [3, 0]) == [4, 1]


@pytest.mark.extras
def test_async_vector_environments_come_in_and_render():
    spawned = functools.partial(AsyncVectorEnv, context="spawn")
    source = vector(TALLIES[1:3], "SameStep", spawned)
    with batch.from_gymnasium(source, skip_episodes=True) as theirs:
        assert_identical(play(theirs), play(batch.make(lambda index: Tally(index + 1), 2)))
    source = gymnasium.make_vec("CartPole-v1", 2, "sync", render_mode="rgb_array")
    with batch.from_gymnasium(source) as env:
        env.reset()
        assert [frame.shape for frame in env.render([1])] == [(400, 600, 3)]


def test_a_seed_gives_the_members_that_make_gives():
    theirs = batch.from_gymnasium(gymnasium.make_vec("CartPole-v1", 3, "sync"), seed=3)
    ours = batch.make("gym:CartPole-v1", 3, seed=3)
    for _ in range(30):
        assert_identical(theirs.step([1, 1, 0]), ours.step([1, 1, 0]))


def test_a_native_vector_steps_but_cannot_restart_chosen_members():
    env = batch.from_gymnasium(gymnasium.make_vec("CartPole-v1", 3, "vector_entry_point"), seed=0)
    steps = [env.step([1, 1, 1]) for _ in range(14)]
    last = next(number for number, timestep in enumerate(steps) if timestep.last()[0])
    assert abs(steps[last].observation[0, 2]) > 0.2 and steps[last].discount[0] == 0
    assert steps[last + 1].first()[0] and abs(steps[last + 1].observation[0]).max() <= 0.05
    with pytest.raises(envkit.UnsupportedError, match="CartPoleVectorEnv ignores reset_mask"):
        env.reset([0])
    with pytest.raises(TypeError, match="batch.make"):
        batch.from_gymnasium(Tally(0))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", ["Tally", "CartPole-v1", "FrozenLake-v1"])
def test_a_batch_goes_out_as_what_gymnasium_itself_builds(mode, task):
    factories = TALLIES if task == "Tally" else [functools.partial(gymnasium.make, task)] * 4
    theirs = vector(factories, mode)
    ours = batch.make(lambda index: factories[index](), 4).to_gymnasium(autoreset_mode=mode)
    assert isinstance(ours, gymnasium.vector.VectorEnv)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    np.testing.assert_equal(ours.reset(seed=6), theirs.reset(seed=6))
    theirs.action_space.seed(0)
    for _ in range(40):
        actions = theirs.action_space.sample()
        found, expected = ours.step(actions), theirs.step(actions)
        assert_identical(found[:4], expected[:4])
        for key in found[4].keys() | expected[4].keys():
            pair = [info[key] for info in (found[4], expected[4])]
            if key == "prob":  # Gymnasium casts 1/3 to 0 where member 0 has the 1 of a reset.
                pair[0] = pair[0].astype(pair[1].dtype)
            np.testing.assert_equal(*(map(list, pair) if key == "final_obs" else pair))
        if mode == "Disabled" and (done := found[2] | found[3]).any():
            with pytest.raises(gymnasium.error.ResetNeeded):
                ours.step(actions)
            np.testing.assert_equal(
                *(e.reset(options={"reset_mask": done}) for e in (ours, theirs))
            )
    np.testing.assert_equal(ours.reset(seed=[1, 2, 3, 4]), theirs.reset(seed=[1, 2, 3, 4]))


def test_gymnasiums_vector_wrappers_work_on_top():
    env = batch.make(Tally, 3)
    outer = gymnasium.wrappers.vector.RecordEpisodeStatistics(env.to_gymnasium())
    outer.reset()
    for _ in range(3):
        info = outer.step(outer.action_space.sample())[4]
    assert info["episode"]["r"].tolist() == [1, 0, 6]
    outer.close()
    with pytest.raises(RuntimeError, match="closed"):
        env.reset()


class Sloppy(gymnasium.Env):
    """Returns the wrong dtypes, in one buffer that all instances share."""

    observation_space = spaces.Box(-99, 99, (2,))
    action_space = spaces.Discrete(3, start=-1)
    buffer = np.zeros(2)

    def __init__(self, index, old=False):
        self.index, self.old = index, old

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return [self.index, 0], {}

    def step(self, action):
        assert type(action) is int
        self.steps += 1
        self.buffer[:] = self.index + action / 3, self.steps
        reward = (1, np.array([0.5]), np.float32(0.1), True)[self.index]
        terminated, truncated = self.steps == 3 and self.index < 2, self.steps == 3 + self.index % 2
        if self.old:
            return self.buffer, reward, truncated, {"TimeLimit.truncated": self.index > 1}
        return self.buffer, reward, terminated, truncated, {"steps": self.steps}


@pytest.mark.parametrize("old", [False, True])
def test_a_wrapper_that_only_forwards_changes_no_value(old):
    bridged = batch.make(Sloppy, 4, old=old, wrappers=[wrappers.EnvironmentWrapper])
    assert_identical(play(batch.make(Sloppy, 4, old=old)), play(bridged))


def test_a_patched_bridge_is_stepped_and_a_wrong_shape_is_blamed():
    env = batch.make(Sloppy, 2)
    env.reset()
    env.call("__setattr__", "_on_step", lambda timestep: timestep._replace(reward=7), members=[1])
    assert env.step([0, 0]).reward.tolist() == [1, 7]
    env = batch.make(Sloppy, 2)
    env.reset()
    env.get("environment")[1].step = lambda action: (np.zeros(1), 0, False, False, {})
    with pytest.raises(batch.MemberError, match=r"Member 1 .*expected shape \(2,\), got \(1,\)"):
        env.step([0, 0])


def pendulums(kind):
    return batch.from_gymnasium(gymnasium.make_vec("Pendulum-v1", 2, kind, g=3.0))


def test_a_sync_vector_takes_dotted_names_and_chosen_members():
    with pendulums("sync") as env:
        env.call("unwrapped.__setattr__", "g", 5.0, members=[1])
        assert env.get("unwrapped.g") == env.get("g") == [3.0, 5.0]


def test_an_async_vector_refuses_dotted_names_and_stays_open():
    with pendulums("async") as env:
        with pytest.raises(envkit.errors.UnsupportedError, match="no dotted name"):
            env.get("unwrapped.g")
        with pytest.raises(AttributeError, match="no attribute 'nothing'"):
            env.get("nothing")
        assert env.get("g") == [3.0, 3.0]


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_reading_a_method_of_a_vector_does_not_call_it(kind):
    with pendulums(kind) as env:
        env.reset()
        assert [method.__name__ for method in env.get("_get_obs")] == ["_get_obs"] * 2


@pytest.mark.parametrize(
    "make", [lambda: pendulums("sync"), lambda: batch.make("gym:Pendulum-v1", 2)]
)
def test_numpy_seeds_reach_each_member_once(make):
    def starts(*seeds):
        return [gymnasium.make("Pendulum-v1").reset(seed=seed)[0].tolist() for seed in seeds]

    with make() as env:
        outer = env.to_gymnasium()
        assert outer.reset(seed=np.array([1, 2], np.int32))[0].tolist() == starts(1, 2)
        assert outer.reset()[0].tolist() != starts(1, 2)
        assert outer.reset(seed=np.int32(7))[0].tolist() == starts(7, 8)


class Answers(gymnasium.vector.VectorWrapper):
    """Gives a fixed reward and flags, in whatever form."""

    def __init__(self, *answer):
        super().__init__(gymnasium.make_vec("CartPole-v1", 2, "sync"))
        self.answer = answer

    def step(self, actions):
        observations, *_, infos = self.env.step(actions)
        return observations, *self.answer, infos


def answered(*answer):
    with batch.from_gymnasium(Answers(*answer), seed=0) as env:
        env.reset()
        return env.step(np.zeros(2, int))


@pytest.mark.parametrize("form", [list, np.array, np.int8, lambda x: np.array(x, object)])
def test_flags_in_any_form(form):
    timestep = answered(np.array([1.0, 2.0]), form([True, False]), form([False, False]))
    assert [x.tolist() for x in timestep[:3]] == [[2, 1], [1, 2], [0, 1]]


@pytest.mark.parametrize("shapes", [[(2, 1), (2, 1)], [(2, 1), 2], [(), 2], [1, 2]])
def test_flags_of_a_wrong_shape_are_refused(shapes):
    with pytest.raises(envkit.SpecError, match="shape"):
        answered(np.ones(2), *(np.zeros(shape, bool) for shape in shapes))
