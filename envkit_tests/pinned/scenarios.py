"""Seeded runs of the wrappers, on sources that need no simulator."""

import functools
import tempfile

import dm_env
import gymnasium
import numpy as np
import tree
from gymnasium import spaces

import envkit
from envkit import recipes, recording, specs, transforms
from envkit import wrappers as w
from envkit.core.walking import walk
from envkit.testing import fakes

STATE = {
    "b": specs.BoundedArray((2, 3), np.float64, 0.1, 0.7),
    "a": specs.Array((), np.float64),
    "c": {"n": specs.DiscreteArray(4, np.int64), "v": specs.Array((3,), np.float32)},
}
SCREEN = {"image": specs.BoundedArray((12, 10, 3), np.uint8, 3, 250), "a": STATE["a"]}
MOTORS = {
    "a": specs.BoundedArray((2,), np.float64, [-0.1, 2], [0.1, 5]),
    "f": specs.BoundedArray((), np.float32, -3, 0.7),
}
MIXED = {**MOTORS, "b": specs.DiscreteArray(3, np.int64)}


def draw(spec, random):
    """From the legacy generator, whose stream NumPy has frozen."""

    def leaf(item):
        low, high = (getattr(item, "minimum", -2), getattr(item, "maximum", 2))
        if isinstance(item, specs.OneHotArray):
            return np.eye(item.num_values, dtype=item.dtype)[random.randint(item.num_values)]
        low, high = np.maximum(low, -300.0), np.minimum(high, 300.0)
        if item.dtype.kind == "f":
            return np.asarray(random.uniform(low, high, item.shape), item.dtype)
        return np.floor(random.uniform(low, high + 1, item.shape)).astype(item.dtype)

    return tree.map_structure(leaf, spec)


class World(dm_env.Environment):
    """Random episodes whose rewards depend on every element of the action."""

    def __init__(self, seed=0, observations=STATE, actions=MIXED):
        self._spaces, self.gravity, self._left = (observations, actions), 1.0, 0
        self.reseed(seed)

    def reseed(self, seed):
        self._random = np.random.RandomState(seed)

    def reset(self):
        self._left = self._random.randint(4, 12)
        return dm_env.restart(draw(self._spaces[0], self._random))

    def step(self, action):
        if not self._left:
            return self.reset()
        self._left -= 1
        push = np.concatenate([np.ravel(leaf) for leaf in tree.flatten(action)]).astype(float)
        reward = sum(push / np.arange(2, len(push) + 2)) * self.gravity - self._random.rand()
        kind = dm_env.StepType.MID if self._left else dm_env.StepType.LAST
        discount = np.float64(0.9 if self._left else self._random.randint(2))
        return dm_env.TimeStep(kind, reward, discount, draw(self._spaces[0], self._random))

    def get_info(self):
        return {"success": self._left % 3 == 0, "lives": 1 + self._left // 4}

    def render(self):
        return np.full((6, 8, 3), self._left, np.uint8)

    def observation_spec(self):
        return self._spaces[0]

    def action_spec(self):
        return self._spaces[1]


class GymWorld(gymnasium.Env):
    observation_space = spaces.Dict(x=spaces.Box(-9, 9, (2,)), n=spaces.Discrete(9))
    action_space = spaces.Box(-2, 3, (2,))

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self._random = np.random.RandomState(seed)
        self._steps = 0
        return {"x": self._random.rand(2), "n": 0}, {}

    def step(self, action):
        self._steps += 1
        seen = {"x": action + self._random.rand(2), "n": self._steps}
        return seen, float(action[0]), self._random.rand() < 0.2, self._steps == 6, {}


class Team:
    observation_space = [spaces.Box(0, 9, (1,)), spaces.Box(0, 9, (2,))]
    action_space = [spaces.Discrete(2), spaces.Discrete(3)]

    def reset(self, seed=None):
        self._steps = 0
        return [np.zeros(1), np.zeros(2)]

    def step(self, actions):
        self._steps += 1
        seen = [np.full(size, self._steps) for size in (1, 2)]
        return seen, [a + 0.5 for a in actions], [self._steps >= 2, self._steps >= 4], {}


def register():
    def loader(task, seed):
        return GymWorld() if task == "gym" else World(seed, actions=MOTORS)

    envkit.register_suite("pinned", loader, concat_observations=True, replace=True)


def run(env, steps=30):
    """A reset in mid-episode and a reseed are among the calls."""
    random, seen = np.random.RandomState(1), []
    with env:
        for step in range(steps):
            if step == 2 * steps // 3:
                env.reseed(7)
            is_reset = step in (steps // 3, 2 * steps // 3)
            seen.append(env.reset() if is_reset else env.step(draw(env.action_spec(), random)))
    return seen


def run_batch(batch):
    random, seen = np.random.RandomState(1), []
    with batch:
        for step in range(24):
            rows = [draw(batch.action_spec(), random) for _ in range(batch.size)]
            actions = tree.map_structure(lambda *leaves: np.stack(leaves), *rows)
            seen.append(batch.step(actions, restart=[1] if step == 5 else None))
            if step == 9:
                seen.append(batch.reset([2, 0]))
            if step == 15:
                batch.reseed(7)
                seen.append(batch.reset())
    return seen


def on(source, *layers):
    """Each layer is a wrapper, alone or with its arguments; a dict among those is keywords."""

    def scenario():
        env = source()
        for wrapper, *args in (item if isinstance(item, tuple) else (item,) for item in layers):
            keywords = args.pop() if args and type(args[-1]) is Keywords else {}
            env = wrapper(env, *args, **keywords)
        return run(env)

    return scenario


class Keywords(dict):
    pass


SEED = Keywords(seed=3)
screen = functools.partial(World, observations=SCREEN)
motors = functools.partial(World, actions=MOTORS)
buttons = functools.partial(World, actions=specs.BoundedArray((3,), np.int8, 0, 1))
NOOP = {"a": [0, 2], "f": 0, "b": 1}


def gains(environment, timestep):
    return timestep.observation["a"] > 0


def gravity(environment, value):
    [*walk(environment)][-1].gravity = value


def noisy(env):
    return w.StickyActionWrapper(w.ObservationNoiseWrapper(env, 0.1), 0.4)


def agent_ready(env):
    env = w.CanonicalSpecWrapper(w.ConcatObservationWrapper(env), clip=True)
    return w.SinglePrecisionWrapper(env)


def batched(backend):
    register()
    return run_batch(envkit.batch.make("pinned:dm", 3, backend, 5, workers=2, wrappers=[noisy]))


def wrapped_batch():
    batch = envkit.batch.make(lambda seed: World(seed), 3, seed=5).wrap(agent_ready)
    batch = batch.wrap(w.FrameStackingWrapper, 3, padding="repeat").wrap(w.StepLimitWrapper, 5)
    return run_batch(batch.wrap(w.ScaleRewardWrapper, 0.3).wrap(w.MapRewardWrapper, np.abs))


def windows(**options):
    with tempfile.TemporaryDirectory() as folder:
        run(recording.EpisodeRecorder(World(), folder), 60)
        batches = recording.sample_windows(folder, 4, 3, seed=2, **options)
        return [dict(next(batches)) for _ in range(3)]


def registered(build, *args, **kwargs):
    def scenario():
        register()
        return run(build(*args, **kwargs))

    return scenario


def fake():
    return fakes.RandomEnvironment(envkit.make_environment_spec(World()), 7, seed=4)


SCENARIOS = {
    "action delay": on(World, (w.ActionDelayWrapper, 2)),
    "action hold": on(World, (w.ActionHoldWrapper, 3, 0.5, SEED)),
    "action noise": on(World, (w.ActionNoiseWrapper, 0.3, SEED)),
    "action repeat": on(World, (w.ActionRepeatWrapper, 3)),
    "backtracking": on(motors, (w.MapRewardWrapper, np.negative), w.AllowBacktrackingWrapper),
    "bases": on(World, w.EnvironmentWrapper, w.EpisodeWrapper, w.ValidatingWrapper),
    "buttons": on(buttons, (w.ButtonActionWrapper, ["", "A+C", "B"], ["A", "B", "C"])),
    "canonical": on(World, w.CanonicalSpecWrapper),
    "canonical, clipped": on(World, (w.CanonicalSpecWrapper, True)),
    "cast": on(World, (w.CastWrapper, "float16", ("observation", "reward", "discount"))),
    "cast actions": on(World, (w.CastWrapper, {"float64": "float16", "int64": "uint8"}, "action")),
    "channels first": on(screen, w.ChannelsFirstWrapper, w.ImageToFloatWrapper),
    "clip reward": on(World, (w.ClipRewardWrapper, 0.2, 0.9)),
    "concat": on(motors, w.ConcatObservationWrapper, w.ConcatActionWrapper),
    "concat, filtered": on(World, (w.ConcatObservationWrapper, ["b", "c/v"])),
    "delayed reward": on(World, (w.DelayedRewardWrapper, 3)),
    "delayed reward, at the end": on(World, (w.DelayedRewardWrapper, None)),
    "discretize": on(World, (w.DiscretizeActionWrapper, 3)),
    "discretize, apart": on(World, (w.DiscretizeActionWrapper, 4, False)),
    "dm_env bridge": on(World, w.DmEnvWrapper),
    "dropped": on(
        World, (w.DroppedActionWrapper, 0.3, 2, SEED), (w.DroppedObservationWrapper, 0.3, 2, SEED)
    ),
    "dummy": on(World, (w.DummyObservationWrapper, 3, SEED)),
    "expand, filter, rename": on(
        World,
        w.ExpandScalarObservationShapesWrapper,
        (w.FilterObservationWrapper, ["a", "c/n"]),
        (w.RenameObservationWrapper, {"a": "z"}),
    ),
    "fixed start": on(World, (w.ObservationNoiseWrapper, 0.1), (w.FixedStartWrapper, SEED)),
    "flatten": on(World, w.FlattenObservationWrapper, w.FlattenActionWrapper),
    "frames": on(World, (w.FrameStackingWrapper, 3)),
    "frames, first": on(screen, (w.FrameStackingWrapper, 2, Keywords(axis=0, padding="repeat"))),
    "frames, flat": on(screen, (w.FrameStackingWrapper, 2, True), w.ChannelsFirstWrapper),
    "gym bridge": on(GymWorld, (w.GymWrapper, SEED)),
    "info": on(World, (w.InfoObservationWrapper, ["success", "lives"])),
    "life loss": on(World, (w.LifeLossWrapper, "end", NOOP)),
    "life loss, discount": on(World, (w.LifeLossWrapper, "discount")),
    "map": on(
        motors,
        (w.MapObservationWrapper, lambda seen: seen["b"] * seen["a"]),
        (w.MapActionWrapper, lambda action: {**action, "f": action["f"] / 2}),
    ),
    "max pool": on(screen, w.MaxPoolWrapper),
    "no-ops": on(World, (w.NoopStartsWrapper, NOOP, 5, SEED)),
    "normalize": on(World, w.NormalizeObservationWrapper, w.NormalizeRewardWrapper),
    "normalize, clipped": on(World, (w.NormalizeObservationWrapper, ["c"], Keywords(clip=1))),
    "oar": on(World, w.ObservationActionRewardWrapper),
    "observation delay": on(World, (w.ObservationDelayWrapper, 2)),
    "observation noise, twice": on(World, *[(w.ObservationNoiseWrapper, 0.3, SEED)] * 2),
    "one-hot": on(World, w.OneHotActionWrapper),
    "one-hot, argmax": on(World, (w.OneHotActionWrapper, False)),
    "partial frames": on(screen, w.PartialFrameStackingWrapper),
    "physics": on(World, (w.PhysicsParameterWrapper, gravity, 1, 3, SEED)),
    "physics, saw": on(World, (w.PhysicsParameterWrapper, gravity, 1, 3, "saw_wave", SEED)),
    "random starts": on(World, (w.RandomStartsWrapper, 4, True, True, SEED)),
    "reward delay": on(World, (w.RewardDelayWrapper, 2), w.RewardObservationWrapper),
    "safety": on(World, (w.SafetyConstraintsWrapper, {"a": gains}), w.MultiObjectiveRewardWrapper),
    "scale": on(World, w.ScaleObservationWrapper, (w.ScaleRewardWrapper, -0.3)),
    "select": on(World, (w.SelectActionWrapper, "b")),
    "sign": on(World, w.SignRewardWrapper, w.EpisodeStatisticsWrapper),
    "single precision": on(World, w.SinglePrecisionWrapper),
    "sparse": on(World, w.SparseRewardWrapper),
    "squash": on(World, (w.SquashActionWrapper, "clip"), (w.SquashActionWrapper, "tanh")),
    "start actions": on(World, (w.StartActionsWrapper, [NOOP, NOOP])),
    "step limit": on(World, (w.StepLimitWrapper, 4.5), w.TimeoutObservationWrapper),
    "sticky": on(World, (w.StickyActionWrapper, 0.5, SEED)),
    "stuck": on(
        World, (w.StuckActionWrapper, 0.3, 2, SEED), (w.StuckObservationWrapper, 0.3, 2, SEED)
    ),
    "team": on(Team, (w.MultiAgentGymWrapper, SEED)),
    "threshold": on(World, (w.ThresholdRewardWrapper, 1.0)),
    "transform": on(World, (w.TransformWrapper, Keywords(observation=transforms.Flatten))),
    "a random fake": on(fake),
    "make_environment": registered(envkit.make_environment, "pinned", "dm", seed=1),
    "make_environment, gym": registered(envkit.make_environment, "pinned:gym", seed=1),
    "dreamer": registered(
        recipes.dreamer, "pinned_dm", seed=1, state_only=True, randomize={gravity: (1, 2)}
    ),
    "config": registered(
        envkit.from_config,
        {"environment": "pinned:dm", "wrappers": [{"name": "action_noise", "kwargs": {"std": 1}}]},
        seed=1,
    ),
    "batch, inline": functools.partial(batched, "inline"),
    "batch, process": functools.partial(batched, "process"),
    "batch of a factory": lambda: run_batch(envkit.batch.make(GymWorld, 3, seed=5)),
    "batch, wrapped": wrapped_batch,
    "windows": windows,
    "windows, balanced": functools.partial(windows, balance=True, capacity=30),
}


def leaves(scenario):
    """Each leaf's values over a run, end to end, by its path, shape and dtype."""
    found = {}
    for item in scenario():
        for path, leaf in tree.flatten_with_path(item):
            if leaf is not None:
                leaf = np.asarray(leaf)
                name = f"{'/'.join(map(str, path))} {leaf.shape} {leaf.dtype}"
                found.setdefault(name, []).append(leaf.ravel())
    return {name: np.concatenate(parts) for name, parts in found.items()}
