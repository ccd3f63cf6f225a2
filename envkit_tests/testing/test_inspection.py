import envkit
from envkit import wrappers
from envkit.cli.main import main
from envkit.testing import fakes


def test_each_layer_is_charged_its_own_time(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: now[0])

    class Source(fakes.CountingEnvironment):
        def _next(self, action):
            now[0] += 3
            return super()._next(action)

    class Slow(wrappers.EpisodeWrapper):
        def _on_first(self, timestep):
            now[0] += 50
            return timestep

    env = wrappers.ActionRepeatWrapper(Slow(wrappers.DmEnvWrapper(Source(8))), 2)
    # Of each 5 steps, 4 take two of the source's, and one begins an episode.
    assert envkit.inspect(env, time=True, steps=10).seconds == [
        ("Source", 4 * 2 * 3 / 5),
        ("DmEnvWrapper", 0),
        ("Slow", 50 / 5),
        ("ActionRepeatWrapper", 0),
    ]
    assert not any("step" in vars(layer) for layer in wrappers.layers(env))


def test_the_commands(capsys):
    assert main(["inspect", "gym:CartPole-v1", "--time", "--steps", "20"]) == 0
    rows = capsys.readouterr().out.partition("Time a step\n")[2].splitlines()
    names = "layer CartPoleEnv GymWrapper CanonicalSpecWrapper SinglePrecisionWrapper all"
    assert [row.split()[0] for row in rows] == names.split()

    run = ["run", "gym:CartPole-v1", "--seed", "0", "--batch", "2"]
    outputs = [
        (main(run + more), capsys.readouterr().out.splitlines()[:-1])
        for more in ([], ["--workers", "1"])
    ]
    assert outputs[0] == outputs[1] != (0, [])
    assert main(["run", "gym:CartPole-v1", "--workers", "2"]) == 2
