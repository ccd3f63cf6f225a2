"""Trains PPO on a batch of Pendulums, then runs the policy in a process that has no environment.

Needs PyTorch. Each function imports it for itself: the workers import this file again, and would
otherwise all load it for nothing.
"""

import pathlib
import subprocess
import sys
import tempfile

import dm_env
import numpy as np
from dm_env import StepType

import envkit
from envkit import wrappers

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


def evaluate(batch, actor):
    """Plays an episode on each member. Returns what the simulators showed, and what they got."""
    import torch

    timestep, observations, torques = batch.reset(), [], []
    while not np.any(timestep.step_type == StepType.LAST):
        angle, spin = np.transpose(batch.get("unwrapped.state"))
        observations.append(np.column_stack([np.cos(angle), np.sin(angle), spin]))
        timestep = batch.step(actor(torch.tensor(timestep.observation)).numpy())
        torques.append(batch.get("unwrapped.last_u"))
    return np.array(observations, np.float32), np.array(torques)


def main(folder):
    import torch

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

        # A pipeline never updates its statistics, so it matches the stack only once that is frozen.
        batch.frozen = True
        observations, torques = evaluate(batch, actor)
        print(f"frozen, and without exploration: mean return {latest_return(batch):.0f}")
        assert latest_return(batch) > -300

        envkit.Pipeline.of(batch).save(folder / "pipeline.json")
        torch.save(actor.state_dict(), folder / "actor.pt")

    np.save(folder / "observations.npy", observations)
    subprocess.run([sys.executable, __file__, folder], check=True)
    difference = np.abs(np.load(folder / "torques.npy") - torques).max()
    print(f"{torques.size} torques from the fresh process differ by at most {difference:.1e}")
    assert difference < 1e-4


def deploy(folder):
    """What a robot would run: raw observations in, torques out."""
    import torch

    torch.set_num_threads(1)
    pipeline = envkit.Pipeline.load(folder / "pipeline.json")
    actor = network().requires_grad_(False)
    actor.load_state_dict(torch.load(folder / "actor.pt", weights_only=True))
    print("loaded", pipeline)

    state, torques = pipeline.init((SIZE,)), []
    for t, raw in enumerate(torch.tensor(np.load(folder / "observations.npy"))):
        step_type = torch.full((SIZE,), StepType.MID if t else StepType.FIRST)
        # The policy reads neither reward nor discount, so any will do.
        timestep = dm_env.TimeStep(step_type, torch.zeros(SIZE), torch.ones(SIZE), raw)
        state, timestep = pipeline.observe(state, timestep)
        # The members' own layers came along: they clip the action, and scale it to [-2, 2].
        state, torque = pipeline.act(state, actor(timestep.observation))
        torques.append(torque[:, 0])

    np.save(folder / "torques.npy", torch.stack(torques).numpy())
    assert "gymnasium" not in sys.modules


if __name__ == "__main__":
    if len(sys.argv) > 1:
        deploy(pathlib.Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(pathlib.Path(temporary))
