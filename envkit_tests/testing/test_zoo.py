"""Environments with one planted fault each, and sound ones with odd habits."""

import copy
import pickle
import random

import dm_env
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import specs, transforms, wrappers
from envkit.cli.main import main


class Walk(gymnasium.Env):
    """Sound. A point that starts near 0, and drifts."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.start(), 0
        return self.seen(), {}

    def start(self):
        return self.np_random.uniform(-0.1, 0.1, 2)

    def seen(self):
        return self.x.astype(np.float32)

    def pay(self, action):
        return 1

    def step(self, action):
        self.x, self.t = self.x + 1 + action / 4, self.t + 1
        return self.seen(), self.pay(action), False, self.t == 6, {}


def variant(base=Walk, **methods):
    return type("Mine", (base,), methods)


def into_buffer(self):
    vars(self).setdefault("buffer", np.zeros(2, np.float32))[:] = self.x
    return self.buffer


def writing_late(self, action):
    vars(self).get("kept", np.zeros(2)).fill(7)
    self.kept = action
    return 1


def telling_its_last(self, action):
    observation, *rest, truncated, _ = Walk.step(self, action)
    return observation, *rest, truncated, {"terminal_observation": observation} if truncated else {}


def halved(env):
    return gymnasium.wrappers.TransformObservation(env, lambda x: x / 2, env.observation_space)


def restarting(key):
    def step(self, action):
        observation, reward, _, truncated, _ = Walk.step(self, action)
        info = {key: observation} if key and truncated else {}
        return self.reset()[0] if truncated else observation, reward, False, truncated, info

    return variant(step=step)


def found(report):
    return [(problem.layer, problem.kind, problem.path) for problem in report.problems]


pytestmark = pytest.mark.slow  # Whole checks, with all their runs on seeds.


def check(environment, steps=40, **options):
    """Five episodes of a `Walk`, so that each way to begin one is tried."""
    return envkit.check(environment, steps=steps, **options)


@pytest.mark.parametrize(
    ("kind", "path", "source"),
    [
        ("dtype", "observation", variant(seen=lambda self: self.x.copy())),
        ("dtype", "observation", variant(seen=lambda self: self.x.tolist())),
        ("reused-buffer", "observation", variant(seen=into_buffer)),
        ("shape", "reward", variant(pay=lambda self, action: np.ones(1))),
        ("modified-action", "action", variant(pay=lambda self, action: action.fill(7) or 1)),
        ("modified-action", "action", variant(pay=writing_late)),
    ],
)
def test_a_repair_is_a_note_or_with_strict_a_problem(kind, path, source, request):
    def stack(seed):
        return envkit.make_environment(source(), seed=seed)

    report = check(stack)
    (note,) = report.notes
    assert report.ok and note.startswith(f"Mine: {path} [{kind}], ") and "times, repaired" in note
    request.getfixturevalue("no_seed_notes")
    assert (
        found(check(stack, strict=True))
        == found(check(source(), strict=True))
        == [("Mine", kind, path)]
    )


class Keeps(wrappers.EnvironmentWrapper):
    last = None

    def step(self, action):
        if self.last is not None:
            self.last *= 0.5
        self.last = action
        return self.environment.step(action)


class Sums(wrappers.EnvironmentWrapper):
    total = 0.0

    def reset(self):
        self.total = 0.0
        return self.environment.reset()

    def step(self, action):
        timestep = self.environment.step(action)
        self.total += timestep.reward or 0
        return timestep if timestep.first() else timestep._replace(reward=self.total)


def over_walk(kind):
    return lambda seed=0: wrappers.FrameStackingWrapper(
        kind(wrappers.GymWrapper(Walk(), seed=seed))
    )


def over_walk_alone(kind):
    return lambda seed=0: kind(wrappers.GymWrapper(Walk(), seed=seed))


def paying(function):
    return variant(pay=lambda self, action: function(*action.tolist()))


BRIDGE = "GymWrapper(Mine)"


@pytest.mark.parametrize("in_hand", [False, True])
@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (restarting("final_observation"), (BRIDGE, "same-step-restart", "observation")),
        (over_walk_alone(Sums), ("Sums", "leak", "reward")),
        (over_walk(Keeps), ("Keeps", "modified-action", "action")),
        (paying(lambda a, b: 1 / (a * a + b * b)), (BRIDGE, "action-at-zero", "")),
        (paying(lambda a, b: 1 / (a - b - 2)), (BRIDGE, "action-at-bound", "")),
        (paying(lambda a, b: np.nan if (a, b) == (-1, 1) else 0), (BRIDGE, "nan", "reward")),
    ],
)
def test_planted_faults(make, problem, in_hand):
    assert found(check(make() if in_hand else make)) == [problem]


def ignoring_seeds(self, *, seed=None, options=None):
    return Walk.reset(self, seed=None if hasattr(self, "x") else 0)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (restarting(None), "looks like an episode's first"),
        (lambda seed: variant(reset=ignoring_seeds)(), "the factory's seed changes nothing"),
        (variant(reset=ignoring_seeds), "reseed does not fix the run"),
        (variant(start=lambda self: np.zeros(2)), "reseed changes nothing"),
        (variant(start=lambda self: np.zeros(2)), "episodes all begin the same"),
        (
            variant(pay=lambda self, _: 0 * np.random.rand()),
            "draws from the global generator `np.random`",
        ),
        (variant(pay=lambda self, _: random.seed(1) or 0), "seeds the global generator `random`"),
        (paying(lambda a, b: np.inf), "GymWrapper(Mine): reward [infinite]"),
    ],
)
def test_what_a_task_may_mean_is_a_note(make, words):
    report = check(make, steps=80)
    assert report.ok and any(words in note for note in report.notes), report


class LooksAhead(wrappers.EnvironmentWrapper):
    """Plays each episode out in a copy, or in a snapshot, before every step."""

    def __init__(self, environment, way):
        super().__init__(environment)
        self.way = way

    def step(self, action):
        inner = self.environment
        saved = inner.snapshot()
        twin = {
            "deep": copy.deepcopy,
            "pickle": lambda x: pickle.loads(pickle.dumps(x)),
            "snapshot": lambda x: x,
        }[self.way](inner)
        while not twin.step(np.zeros(2, np.float32)).last():
            pass
        inner.restore(saved)
        return inner.step(action=action)


class CopiesItself(Walk):
    def step(self, move, again=True):
        if again:
            for twin in (copy.copy(self), copy.deepcopy(self), pickle.loads(pickle.dumps(self))):
                twin.step(move=move, again=False)
        return super().step(move)


class Masked(Walk):
    action_space = spaces.Discrete(5)

    def __init__(self, place):
        self.place = place
        if place == "observation":
            self.observation_space = spaces.Dict(
                x=Walk.observation_space, action_mask=spaces.MultiBinary(5)
            )
        if place == "method":
            self.action_masks = self.mask

    def mask(self):
        return np.int8(np.arange(5) == 1 + self.t % 3)

    def seen(self):
        x = super().seen()
        return {"x": x, "action_mask": self.mask()} if self.place == "observation" else x

    def info(self):
        return {"action_mask": self.mask()} if self.place == "info" else {}

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.info()

    def step(self, action):
        assert self.mask()[action]
        return *super().step(action)[:4], self.info()


class Raw(dm_env.Environment):
    def __init__(self, dtype):
        self.leaf, self.t = specs.Array((2,), dtype), 3

    def observation_spec(self):
        return self.leaf

    action_spec = observation_spec

    def reset(self):
        self.t = 0
        return dm_env.restart(self.leaf.generate_value())

    def step(self, action):
        if self.t == 3:
            return self.reset()
        self.t += 1
        return (dm_env.termination if self.t == 3 else dm_env.transition)(0.0, np.copy(action))


SOUND = [
    Walk,
    CopiesItself,
    lambda: halved(variant(step=telling_its_last)()),
    *(
        over_walk(lambda env, way=way: LooksAhead(env, way))
        for way in ("deep", "pickle", "snapshot")
    ),
    *(lambda place=place: Masked(place) for place in ("observation", "info", "method")),
    lambda: envkit.make_environment(Masked("observation"), concat_observations=True),
    lambda: wrappers.OneHotActionWrapper(wrappers.GymWrapper(Masked("info"))),
    lambda: wrappers.NormalizeObservationWrapper(wrappers.GymWrapper(Walk())),
    lambda: envkit.batch.make(Walk, 1, seed=0).as_environment(),
]


@pytest.mark.parametrize("make", SOUND)
def test_sound_environments_get_no_problem_and_no_note(make, request):
    report = check(make, strict=True)
    assert (report.problems, report.notes) == ([], [])
    request.getfixturevalue("no_seed_notes")
    assert check(make(), strict=True).ok
    assert Walk.step.__code__.co_name == "step"


@pytest.mark.parametrize(
    "dtype", ["complex64", "longdouble", "datetime64[s]", "U3", "i1,f8", "bool", "uint64"]
)
def test_any_dtype(dtype):
    assert check(lambda: Raw(dtype)).ok


class Rows(envkit.batch.BatchEnvironment):
    def __init__(self, bug=None, noise=0):
        number = specs.BoundedArray((), np.float32, -9, 99)
        super().__init__(specs.EnvironmentSpec(number, specs.DiscreteArray(3), number, number), 4)
        self.bug, self.noise = bug, noise
        self.x, self.t, self.age = np.zeros(4, np.float32), np.zeros(4), np.zeros(4)
        self._reseed(0)

    def _reseed(self, seed):
        self.rng = np.random.default_rng(seed)

    def _reset(self, members):
        self.x[members] = self.rng.random(len(members)) * self.noise
        self.t[... if self.bug == "resets all" else members] = 0
        self.age[... if self.bug == "one clock" else members] = 0
        return self.x[members]

    def _step(self, actions, restart):
        self.x = np.float32(self.x + actions + self.t + self.noise * self.rng.random(4))
        self.t += 1
        self.age += 1
        clock = self.t.copy()
        self._reset(np.flatnonzero(restart)) if restart.any() else None
        self.t = clock % 6 if self.bug == "keeps time" else self.t
        if self.bug == "one clock":
            return dm_env.TimeStep(1 + (self.age >= 20), *np.ones((3, 4), np.float32))
        shown = {"wide": np.float64(self.x), "outside": self.x + np.float32([0, 0, 100, 0])}
        return dm_env.TimeStep(
            1 + (self.t >= 5), self.t, np.ones(4), shown.get(self.bug, self.x.copy())
        )


class Wide(gymnasium.vector.VectorObservationWrapper):
    def observations(self, observations):
        return observations.astype(np.float64)


class Centres(transforms.Stateful):
    def observe(self, state, timestep):
        return state, timestep._replace(
            observation=timestep.observation - timestep.observation.mean() / 99
        )


@pytest.mark.parametrize(
    ("make", "problems"),
    [
        (Rows, []),
        (lambda: Rows(noise=1).wrap(wrappers.NormalizeObservationWrapper), []),
        (
            lambda: Rows().wrap(wrappers.StepLimitWrapper, 2).wrap(wrappers.ActionDelayWrapper, 1),
            [],
        ),
        (lambda: envkit.batch.make(Walk, 3).wrap(wrappers.ObservationNoiseWrapper, 0.1), []),
        (lambda: envkit.batch.make(lambda: Masked("info"), 3), []),
        (lambda: envkit.batch.from_gymnasium(gymnasium.make_vec("CartPole-v1", 3)), []),
        (
            lambda: Rows("resets all").wrap(wrappers.FrameStackingWrapper),
            [("Rows", "crosstalk", "step_type")],
        ),
        (lambda: Rows("one clock"), [("Rows", "crosstalk", "step_type")]),
        (
            lambda: envkit.batch.make(
                lambda: wrappers.MapObservationWrapper(
                    wrappers.GymWrapper(variant(step=telling_its_last)()), lambda x: x / 2
                ),
                2,
            ),
            [],
        ),
        (
            lambda: envkit.batch.from_gymnasium(Wide(gymnasium.make_vec("CartPole-v1", 3))),
            [("CartPoleVectorEnv", "dtype", "observation")],
        ),
        (lambda: Rows("keeps time"), [("Rows", "leak", "step_type")]),
        (lambda: Rows("wide"), [("Rows", "dtype", "observation")]),
        (
            lambda: Rows("outside").wrap(wrappers.FrameStackingWrapper),
            [("Rows", "bounds", "observation")],
        ),
        (lambda: Rows().wrap(Centres), [("StatefulWrapper", "leading-axes", "observation")]),
        (
            lambda: envkit.batch.make(variant(seen=lambda self: self.x.copy()), 2),
            [("Mine", "dtype", "observation")],
        ),
        (
            lambda: envkit.batch.make(paying(lambda a, b: np.nan), 2, "process", workers=1),
            [(BRIDGE, "nan", "reward")],
        ),
    ],
)
def test_batches(make, problems):
    with make() as batch:
        assert found(check(batch, strict=True)) == problems
    if "process" not in repr(batch):
        assert found(check(make, strict=True)) == problems


def test_the_command_checks_a_batch(capsys):
    assert main(["check", "gym:CartPole-v1", "--batch", "3", "--steps", "60", "--strict"]) == 0
    assert capsys.readouterr().out.startswith("OK: 60 steps")


@pytest.mark.extras
@pytest.mark.parametrize(
    "name",
    [
        "gym:Taxi",
        "gym:Hopper-v5",
        "control:cartpole:swingup",
        "bsuite:memory_len/1",
        "atari:pong",
        "retro:Airstriker-Genesis-v0",
        "openspiel:tic_tac_toe",
        "pettingzoo:rps",
        "manipulation:reach_site_features",
    ],
)
@pytest.mark.usefixtures("no_seed_notes")
def test_no_suite_gets_a_false_alarm(name):
    options = {"illegal_actions": "error"} if name.startswith("openspiel") else {}
    with envkit.load(name, seed=0, **options) as env:
        report = envkit.check(env, steps=40)
    assert report.ok and not any("looks like" in note for note in report.notes), report
