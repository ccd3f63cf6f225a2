"""Trains PPO on gymnax's Pendulum inside one `jit`, and then scores it on Gymnasium's.

The wrappers do all the preprocessing, restarts and statistics. Needs `pip install ".[gymnax]"`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from dm_env import StepType

import envkit
from envkit import loops, wrappers

MEMBERS, STEPS, UPDATES, EPOCHS, MINIBATCHES = 128, 50, 300, 6, 8
GAMMA, LAMBDA, CLIP, RATE = 0.97, 0.9, 0.2, 2e-3

batch = envkit.batch.make("gymnax:Pendulum-v1", MEMBERS, agent_ready=True)
batch = batch.wrap(wrappers.NormalizeObservationWrapper, clip=10)
functions = batch.wrap(wrappers.NormalizeRewardWrapper, GAMMA, clip=10).to_jax()


def new_network(key, outputs, gain):
    shapes, gains = [(3, 64), (64, 64), (64, outputs)], [1.4, 1.4, gain]
    return [
        (jax.nn.initializers.orthogonal(scale)(own, shape), jnp.zeros(shape[1]))
        for own, shape, scale in zip(jax.random.split(key, 3), shapes, gains, strict=True)
    ]


def apply(network, x):
    for weights, bias in network[:-1]:
        x = jnp.tanh(x @ weights + bias)
    return x @ network[-1][0] + network[-1][1]


def log_probability(params, observation, action):
    mean, deviation = apply(params["actor"], observation), jnp.exp(params["log_deviation"])
    return jax.scipy.stats.norm.logpdf(action, mean, deviation).sum(-1)


def value(params, observation):
    return apply(params["critic"], observation)[..., 0]


def collect(params, state, timestep, key):
    """Steps all members, and returns the rows to learn from."""

    def act(carry, key):
        state, before = carry
        noise = jnp.exp(params["log_deviation"]) * jax.random.normal(key, (MEMBERS, 1))
        action = apply(params["actor"], before.observation) + noise
        state, after = functions.step(state, action)
        return (state, after), (before.observation, action, after)

    def look_back(later, row):
        error, step_type = row
        advantage = error + GAMMA * LAMBDA * (step_type == StepType.MID) * later
        return advantage, advantage

    carry, (seen, action, after) = jax.lax.scan(
        act, (state, timestep), jax.random.split(key, STEPS)
    )
    values = value(params, seen)
    error = after.reward + GAMMA * after.discount * value(params, after.observation) - values
    _, advantage = jax.lax.scan(look_back, error[0] * 0, (error, after.step_type), reverse=True)
    is_real = after.step_type != StepType.FIRST
    rows = (
        seen,
        action,
        log_probability(params, seen, action),
        advantage,
        advantage + values,
        is_real,
    )
    return carry, jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), rows)


def loss(params, rows):
    seen, action, old, advantage, target, is_real = rows
    advantage = (advantage - advantage.mean(where=is_real)) / (advantage.std(where=is_real) + 1e-8)
    ratio = jnp.exp(log_probability(params, seen, action) - old)
    gain = jnp.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)
    return (0.5 * (value(params, seen) - target) ** 2 - gain).mean(where=is_real)


def adam(learner, rows):
    params, first, second, count = learner
    gradient, count = jax.grad(loss)(params, rows), count + 1
    norm = jnp.sqrt(sum((g * g).sum() for g in jax.tree.leaves(gradient)))
    gradient = jax.tree.map(lambda g: g * jnp.minimum(1, 0.5 / norm), gradient)
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradient)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradient)
    left = 1 - count / (UPDATES * EPOCHS * MINIBATCHES)
    rate = RATE * left * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    params = jax.tree.map(lambda p, m, v: p - rate * m / (v**0.5 + 1e-8), params, first, second)
    return (params, first, second, count), None


def update(carry, key):
    learner, state, timestep = carry
    key, *shuffles = jax.random.split(key, 1 + EPOCHS)
    (state, timestep), rows = collect(learner[0], state, timestep, key)
    order = jnp.concatenate([jax.random.permutation(own, MEMBERS * STEPS) for own in shuffles])
    minibatches = jax.tree.map(lambda x: x[order.reshape(EPOCHS * MINIBATCHES, -1)], rows)
    return (jax.lax.scan(adam, learner, minibatches)[0], state, timestep), None


@jax.jit
def train(key):
    actor, critic, start, key = jax.random.split(key, 4)
    networks = {"actor": new_network(actor, 1, 0.01), "critic": new_network(critic, 1, 1.0)}
    params = {**networks, "log_deviation": jnp.zeros(1)}
    zeros = jax.tree.map(jnp.zeros_like, params)
    carry = (params, zeros, zeros, 0), *functions.reset(start)
    ((params, *_), state, _), _ = jax.lax.scan(update, carry, jax.random.split(key, UPDATES))
    return params, state


params, state = train(jax.random.key(0))
pipeline, policy = functions.pipeline(state), jax.jit(lambda seen: apply(params["actor"], seen))

for name in ("gymnax:Pendulum-v1", "gym:Pendulum-v1"):
    # Gymnasium's rewards are float64, and the pipeline was built for gymnax's float32.
    source = envkit.batch.make(name, 50, seed=1).wrap(wrappers.SinglePrecisionWrapper)
    with pipeline.wrap(source) as games:
        mean = np.mean(loops.run_rollouts(games, policy).returns)
    print(f"{name}: mean return {mean:.0f}")
    assert mean > -300
