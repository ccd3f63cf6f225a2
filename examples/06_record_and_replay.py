"""Records episodes, samples training batches, and replays them with and without the simulator."""

import tempfile

import envkit
from envkit import loops, recording
from envkit.testing import fakes

with tempfile.TemporaryDirectory() as folder:
    with recording.EpisodeRecorder(envkit.load("gym:Pendulum-v1", seed=0), folder) as env:
        actor = envkit.RandomActor(env.action_spec(), seed=0)
        envkit.EnvironmentLoop(env, actor, logger=loops.NoOpLogger()).run(num_episodes=3)

    episodes = recording.load_episodes(folder)
    print("returns:", [round(float(episode.episode_return)) for episode in episodes])
    print("a batch:", next(recording.sample_windows(episodes, 16, 50, seed=0)).observation.shape)
    print("as a fake:", fakes.ReplayEnvironment(episodes).reset().observation)
    assert recording.find_divergence(episodes) is None
    print("the live simulator still gives these episodes")
