"""Learns a value function in JAX from raw stored episodes, which it preprocesses inside `jax.jit`.

Needs JAX.
"""

import tempfile

import jax
import jax.numpy as jnp
import numpy as np

import envkit
from envkit import loops, recording, wrappers

SEED, GAMMA = 0, 0.9

with tempfile.TemporaryDirectory() as folder:
    # The recorder lies beneath the stack, so the files stay valid as the statistics move on.
    env = recording.EpisodeRecorder(envkit.load("gym:Pendulum-v1", seed=SEED), folder)
    env = wrappers.NormalizeObservationWrapper(env)
    env = wrappers.NormalizeRewardWrapper(env, GAMMA)
    with wrappers.FrameStackingWrapper(env, 2) as stack:
        actor = envkit.RandomActor(stack.action_spec(), seed=SEED)
        envkit.EnvironmentLoop(stack, actor, logger=loops.NoOpLogger()).run(num_episodes=50)
        pipeline = envkit.Pipeline.of(stack)
    episodes = list(recording.load_episodes(folder))
training, held_out = episodes[:40], episodes[40:]


def value(layers, observation):
    x = observation.reshape(len(observation), -1)
    for weights, bias in layers[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    weights, bias = layers[-1]
    return (x @ weights + bias)[:, 0]


def loss(layers, timesteps):
    """The squared error against one-step targets. Row t has the reward that led to it."""
    values = value(layers, timesteps.observation)
    targets = timesteps.reward[1:] + GAMMA * timesteps.discount[1:] * values[1:]
    return jnp.mean((jax.lax.stop_gradient(targets) - values[:-1]) ** 2)


traces = 0


@jax.jit
def update(layers, momentum, raw):
    global traces
    traces += 1  # Python runs this only while JAX traces the function to compile it.
    _, timesteps = jax.lax.scan(pipeline.observe, pipeline.init(), raw)
    gradient = jax.grad(loss)(layers, timesteps)
    momentum = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, momentum, gradient)
    return jax.tree.map(lambda p, m: p - 0.01 * m, layers, momentum), momentum, timesteps


def unexplained(layers):
    """The squared error against held-out Monte Carlo returns, as a share of their variance."""
    # After 50 steps, GAMMA has left under 1% of a return, so the rest can be dropped.
    steps = recording.NStepTransitions(pipeline.spec, 50, GAMMA)
    errors, returns = [], []
    for episode in held_out:
        transitions = steps.of_episode(pipeline.replay(episode))
        # The last transitions are cut short by the end of the episode.
        returns.append(transitions.reward[:-49])
        errors.append(value(layers, transitions.observation[:-49]) - returns[-1])
    return np.mean(np.square(errors)) / np.var(returns)


rng = np.random.default_rng(SEED)
shapes = [(6, 64), (64, 64), (64, 1)]
layers = [(jnp.array(rng.normal(0, i**-0.5, (i, o))), jnp.zeros(o)) for i, o in shapes]
momentum = jax.tree.map(jnp.zeros_like, layers)

before = unexplained(layers)
for index in rng.integers(len(training), size=6000):
    layers, momentum, _ = update(layers, momentum, training[index].timestep)
after = unexplained(layers)
print(f"squared error over the variance of held-out returns: {before:.2f}, then {after:.2f}")
assert after < 0.25

# What the compiled update saw is what NumPy makes of the same files.
for episode in training:
    *_, timesteps = update(layers, momentum, episode.timestep)
    for inside, outside in zip(timesteps, pipeline.replay(episode).timestep, strict=True):
        np.testing.assert_allclose(inside, outside, rtol=1e-6, atol=1e-6)
print(f"{pipeline} agrees with its replay, and was compiled {traces} time")
assert traces == 1
