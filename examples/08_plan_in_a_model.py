"""Records random play of CartPole, fits a linear model, plans in it, and plays the real game."""

import tempfile

import numpy as np

import envkit
from envkit import models, recording

real = envkit.load("gym:CartPole-v1", seed=0, max_episode_steps=200)
spec = envkit.make_environment_spec(real)

with tempfile.TemporaryDirectory() as folder:
    recorder = recording.EpisodeRecorder(real, folder)
    envkit.EnvironmentLoop(recorder, envkit.RandomActor(spec, seed=0)).run(num_episodes=40)
    episodes = list(recording.load_episodes(folder))
random_return = np.mean([episode.episode_return for episode in episodes])


def features(observations, actions):
    return np.column_stack([observations, actions, np.ones(len(actions))])


# Row t of an episode has the action that led to observation t.
inputs = np.concatenate([features(e.observation[:-1], e.action[1:]) for e in episodes])
targets = np.concatenate([e.observation[1:] for e in episodes])
weights = np.linalg.lstsq(inputs, targets, rcond=None)[0]
# Termination is learned too: it comes at an angle beyond any that an episode has survived.
safe_angle = np.abs(inputs[:, 2]).max()


def model(history, actions):
    observations = features(history[:, -1], actions) @ weights
    return observations, np.ones(len(actions)), np.abs(observations[:, 2]) > safe_angle


simulated = models.SimulatedEnvironment(model, spec, num_frames=1, clip=True)
planner = models.Planner(simulated, num_rollouts=100, planning_horizon=20, seed=0)
result = models.evaluate(planner, real, simulated, num_episodes=3, horizon=8, step_limit=200)

print(result)
planned_return = result.real_returns.mean()
print(f"\nIn the real CartPole, random play: {random_return:.1f}; planning: {planned_return:.1f}")
assert planned_return >= 3 * random_return
