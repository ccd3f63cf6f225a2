"""Trains PPO on a batch of Pendulums, then runs it from one ONNX file, without envkit or PyTorch.

Needs the `onnx` extra. Each function imports what it needs for itself, since the workers and the
robot run this file too.
"""

import os
import pathlib
import subprocess
import sys
import tempfile

import numpy as np
from dm_env import StepType

SEED, SIZE, HORIZON, ROUNDS = 0, 32, 64, 60
GAMMA, LAMBDA = 0.97, 0.9


def network():
    from torch.nn import Linear, Sequential, Tanh

    return Sequential(Linear(3, 64), Tanh(), Linear(64, 64), Tanh(), Linear(64, 1))


def train(batch):
    import torch

    torch.manual_seed(SEED)
    actor, critic, log_std = network(), network(), torch.full((1,), -0.7, requires_grad=True)
    parameters = [*actor.parameters(), *critic.parameters(), log_std]
    optimizer = torch.optim.Adam(parameters, lr=2e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, ROUNDS)

    def policy(observation):
        return torch.distributions.Normal(actor(observation), log_std.exp(), validate_args=False)

    timestep = batch.reset()
    for number in range(1, ROUNDS + 1):
        with torch.no_grad():
            timesteps, actions = [timestep], []
            for _ in range(HORIZON):
                actions.append(policy(torch.tensor(timestep.observation)).sample())
                timestep = batch.step(actions[-1].numpy())
                timesteps.append(timestep)
            fields = (torch.tensor(np.stack(field)) for field in zip(*timesteps, strict=True))
            step_type, reward, discount, observation = fields

            # A step that lands on FIRST only restarted its member, so it is no transition.
            real = step_type[1:] != StepType.FIRST
            # A truncated episode ends on its true observation with discount 1, so it bootstraps.
            value, carry = critic(observation)[..., 0], GAMMA * discount[1:]
            advantage = reward[1:] + carry * value[1:] - value[:-1]
            for t in reversed(range(HORIZON - 1)):
                advantage[t] += LAMBDA * carry[t] * real[t + 1] * advantage[t + 1]

            seen, action = observation[:-1][real], torch.stack(actions)[real]
            target, advantage = (advantage + value[:-1])[real], advantage[real]
            advantage = (advantage - advantage.mean()) / advantage.std()
            old_log_prob = policy(seen).log_prob(action)

        for _ in range(8):
            for rows in torch.randperm(len(seen)).chunk(8):
                ratio = (policy(seen[rows]).log_prob(action[rows]) - old_log_prob[rows]).exp()[:, 0]
                gain = torch.min(ratio * advantage[rows], ratio.clamp(0.8, 1.2) * advantage[rows])
                error = critic(seen[rows])[:, 0] - target[rows]
                optimizer.zero_grad()
                (error.square().mean() - gain.mean()).backward()
                torch.nn.utils.clip_grad_norm_(parameters, 0.5)
                optimizer.step()
        schedule.step()

        if number % 10 == 0:
            print(f"{number * HORIZON * SIZE} steps: mean return {latest_return(batch):.0f}")
    return actor.requires_grad_(False)


def latest_return(batch):
    # The statistics lie beneath the reward's normaliser, so these are Pendulum's own returns.
    return np.mean([episode.episode_return for episode in batch.finished_episodes][-SIZE:])


def main(path):
    import torch

    import envkit
    from envkit import wrappers

    torch.set_num_threads(1)
    with envkit.batch.make(
        "gym:Pendulum-v1", SIZE, "process", seed=SEED, workers=2, agent_ready=True
    ) as pendulums:
        batch = (
            pendulums.wrap(wrappers.EpisodeStatisticsWrapper)
            .wrap(wrappers.NormalizeObservationWrapper, clip=10)
            .wrap(wrappers.NormalizeRewardWrapper, GAMMA, clip=10)
        )
        actor = train(batch)
        # The members' own layers come along: they clip the action, and scale it to [-2, 2].
        envkit.Pipeline.of(batch).to_onnx(path, actor)
    subprocess.run([sys.executable, __file__, path], check=True)


def robot(path):
    """Raw observations in, torques out."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import gymnasium
    import onnxruntime

    session, pendulums = onnxruntime.InferenceSession(path), gymnasium.make_vec("Pendulum-v1", 20)
    observation, returns = pendulums.reset(seed=SEED)[0], np.zeros(20)
    for t in range(200):
        # These layers remember nothing that the policy sees, so the model has no state.
        inputs = {"observation": observation, "is_first": np.full(20, t == 0)}
        (torque,) = session.run(["action"], inputs)
        observation, reward, *_ = pendulums.step(torque)
        returns += reward
    print(f"from the ONNX file: mean return {returns.mean():.0f}")
    assert returns.mean() > -300
    assert not {"envkit", "torch"} & set(sys.modules)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        robot(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(pathlib.Path(folder) / "pendulum.onnx")
