"""Small sources for tests."""

from typing import Any, NamedTuple

import dm_env
import gymnasium
import numpy as np
import tree

from envkit import specs, transforms, wrappers
from envkit.testing import fakes

REWARD = specs.Array((), np.float64)
DISCOUNT = specs.BoundedArray((), np.float64, 0, 1)


class Echo(gymnasium.Env):
    """Observes the action that it was given."""

    def __init__(self, space):
        self.observation_space = self.action_space = space
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        self.actions.append(action)
        return action, 0.0, False, False, {}


def acting(action_spec):
    """A fake that validates and remembers actions of this spec."""
    return fakes.CountingEnvironment(None, action_spec=action_spec)


def observing(spec, *observations):
    """One episode of these observations."""
    first, *middle, last = (*observations, observations[0])[: max(len(observations), 2)]
    script = [dm_env.restart(first), *(dm_env.transition(0, item) for item in middle)]
    full = specs.EnvironmentSpec(spec, specs.DiscreteArray(2), REWARD, DISCOUNT)
    return fakes.ScriptedEnvironment([*script, dm_env.termination(0, last)], full)


def paying(rewards, discounts=None, spec=REWARD, infos=None):
    """One episode of these rewards, observing the step's number."""
    discounts = [1] * len(rewards) if discounts is None else discounts
    script = [dm_env.restart(0.0)]
    for step, (reward, discount) in enumerate(zip(rewards, discounts, strict=True), 1):
        kind = dm_env.StepType.LAST if step == len(rewards) else dm_env.StepType.MID
        script.append(dm_env.TimeStep(kind, reward, discount, float(step)))
    full = specs.EnvironmentSpec(specs.Array((), float), specs.DiscreteArray(2), spec, DISCOUNT)
    return fakes.ScriptedEnvironment(script, full, infos=infos)


def sent(wrapper, action_spec, action, *args, **kwargs):
    """What reaches the source when `action` is given to the wrapper."""
    source = acting(action_spec)
    env = wrapper(source, *args, **kwargs)
    env.reset()
    env.step(action)
    return source.actions[0]


def field(env, name, calls):
    """One field of the timesteps of `calls` steps, as plain Python values."""
    return [np.asarray(getattr(env.step(0), name)).tolist() for _ in range(calls)]


class Sloppy(dm_env.Environment):
    """Returns whatever it is told to, and keeps actions without looking at them."""

    def __init__(self, spec, observe, reward=0.0, action_spec=None):
        self.spec, self.observe, self.reward = spec, observe, reward
        self.actions, self.steps = [], 0
        self._action_spec = specs.DiscreteArray(2) if action_spec is None else action_spec

    def reset(self):
        self.steps = 0
        return dm_env.restart(self.observe(0))

    def step(self, action):
        self.actions.append(action)
        self.steps += 1
        return dm_env.transition(self.reward, self.observe(self.steps))

    def observation_spec(self):
        return self.spec

    def action_spec(self):
        return self._action_spec


class Foreign(dm_env.Environment):
    """Another library's wrapper, which forwards no attribute."""

    def __init__(self, env):
        self._env = env

    def reset(self):
        return self._env.reset()

    def step(self, action):
        return self._env.step(action)

    def observation_spec(self):
        return self._env.observation_spec()

    def action_spec(self):
        return self._env.action_spec()


class Forwarding(Foreign):
    """One that forwards, to an environment that it keeps under a name of its own."""

    def __init__(self, env):
        self.wrapped = env

    @property
    def _env(self):
        return self.wrapped

    def __getattr__(self, name):
        return getattr(self.__dict__["wrapped"], name)


class Smooth(transforms.Stateful):
    """A user's stateful transform: a moving average of the reward, in any library."""

    def __init__(self, spec, rate=0.5):
        rewards = tree.map_structure(lambda x: specs.Array(x.shape, np.float32), spec.rewards)
        super().__init__(spec, spec._replace(rewards=rewards))
        self.rate = rate

    def init(self, batch_shape):
        return specs.default_value(self.spec.rewards, batch_shape)

    def observe(self, state, timestep):
        mean = tree.map_structure(lambda m, r: m + self.rate * (r - m), state, timestep.reward)
        return mean, timestep._replace(reward=mean)


class Extended(NamedTuple):
    """A timestep like DrQ-v2's: a further field, and names in place of indices."""

    step_type: Any
    action: Any
    reward: Any
    discount: Any
    observation: Any

    first, mid, last = dm_env.TimeStep.first, dm_env.TimeStep.mid, dm_env.TimeStep.last

    def __getitem__(self, name):
        return getattr(self, name)


class Extending(wrappers.EnvironmentWrapper):
    def reset(self):
        return Extended(action="none", **self.environment.reset()._asdict())

    def step(self, action):
        return Extended(action="taken", **self.environment.step(action)._asdict())
