"""A copy of a stack is exact and independent, or refused."""

import copy
import functools
import itertools
import multiprocessing
import pickle
import random
import threading

import numpy as np
import pytest

import envkit
from envkit import specs, transforms, wrappers
from envkit.testing import fakes
from envkit_tests.trajectories import rollout

NUMBER = specs.Array((), float)


def closure():
    total, lock = 0, threading.Lock()

    def add(*_):
        nonlocal total
        with lock:
            total += 1
        return total

    return add


def in_a_default():
    count = itertools.count(1)
    return lambda *_, numbers=count: next(numbers)


class Counts:
    def __init__(self):
        self.total, self.lock = 0, threading.Lock()

    def __call__(self, *_):
        self.total += 1
        return self.total


def decorated():
    count = closure()
    return functools.wraps(closure)(lambda *_: count())


def in_containers():
    held = {"lock": threading.Lock(), "steps": [(closure(),)]}
    return lambda *_: held["steps"][0][0]()


def by_a_method():
    pop = list(range(9, 0, -1)).pop
    return lambda *_: pop()


UNSET = object()


def beside_what_is_shared():
    count, shared = closure(), multiprocessing.Value("i", 1)
    return lambda *_, marker=UNSET: count() * shared.value * (marker is UNSET)


class CountsTransform(transforms.Transform):
    def __init__(self, spec, function):
        super().__init__(spec, NUMBER)
        self.function = function

    def apply(self, value, lead):
        return np.float64(self.function())


@pytest.mark.parametrize(
    "function",
    [
        closure,
        Counts,
        in_a_default,
        decorated,
        in_containers,
        by_a_method,
        beside_what_is_shared,
        lambda: Counts().__call__,
        lambda: functools.partial(closure(), 0),
    ],
)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda env, f: wrappers.MapRewardWrapper(env, f, NUMBER),
        lambda env, f: wrappers.TransformWrapper(
            env, reward=lambda s: transforms.Chain(s, CountsTransform(s, f))
        ),
        lambda env, f: wrappers.MultiObjectiveRewardWrapper(env, {"count": f}),
    ],
)
def test_a_function_with_state_is_not_shared(wrap, function):
    env = wrap(fakes.CountingEnvironment(), function())
    env.reset(), env.step(0)
    twin = copy.deepcopy(env)
    assert [np.ravel(x.step(0).reward)[-1] for x in (env, twin, env, twin)] == [2, 2, 3, 3]


@pytest.mark.parametrize(
    "draw, is_own",
    [
        (random.Random(0).random, True),
        (np.random.default_rng(0).random, True),
        (random.random, False),
        (np.random.normal, False),
    ],
)
def test_a_copy_repeats_a_functions_own_draws_and_shares_the_global_ones(draw, is_own):
    env = wrappers.MapRewardWrapper(fakes.CountingEnvironment(), lambda _: draw(), NUMBER)
    env.reset()
    assert (copy.deepcopy(env).step(0).reward == env.step(0).reward) == is_own


def test_a_function_that_holds_a_generator_is_refused():
    numbers = (n for n in itertools.count())
    env = wrappers.MapRewardWrapper(fakes.CountingEnvironment(), lambda _: next(numbers), NUMBER)
    with pytest.raises(envkit.UnsupportedError, match="generator"):
        copy.deepcopy(env)


@pytest.mark.extras
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("Hopper-v5", lambda core: core.model.opt.gravity.fill(-1.6)),
        ("Hopper-v5", lambda core: setattr(core, "_forward_reward_weight", 50.0)),
        ("PointMaze_UMaze-v3", lambda core: core.point_env.model.actuator_gear.fill(9)),
        ("LunarLander-v3", lambda core: setattr(core, "gravity", -2.0)),
    ],
)
def test_edits_before_the_first_reset_are_kept(clone, name, edit):
    env, plain = (envkit.load(f"gym:{name}", seed=0) for _ in range(2))
    edit(env.unwrapped)
    runs = [repr(rollout(item, 5)) for item in (clone(env), env, plain)]
    assert runs[0] == runs[1] != runs[2]
