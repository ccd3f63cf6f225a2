"""Minari's datasets as episode folders, and exports that recover their environment."""

import copy
import importlib.util
import json
import warnings
import zipfile

import gymnasium
import numpy as np
import pytest
import tree
from gymnasium import spaces

import envkit
from envkit import recording, specs, wrappers
from envkit.testing import fakes
from envkit_tests.contract.cases_general import SPEC
from envkit_tests.trajectories import assert_same, rollout
from envkit_tests.versions import installed

pytestmark = pytest.mark.extras


@pytest.fixture(autouse=True)
def own_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.chdir(tmp_path)


def from_buffers(buffers, **arguments):
    import minari

    buffers = [minari.data_collector.EpisodeBuffer(**buffer) for buffer in buffers]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Minari asks for an author and the like.
        return minari.create_dataset_from_buffers("tests/made-v0", buffers, **arguments)


def collected(source, seeds):
    """A dataset of random play, and each episode's steps as the source gave them."""
    import minari

    # Minari's collector needs JAX, which the floors lack. There, its buffers are filled here.
    collects = importlib.util.find_spec("jax") is not None
    env = minari.DataCollector(source, record_infos=True) if collects else source
    env.action_space.seed(0)
    episodes = []
    for seed in seeds:
        observation, info = env.reset(seed=seed)
        rows = {"observations": [observation], "infos": [info]}
        rows |= {"actions": [], "rewards": [], "terminations": [], "truncations": []}
        while not any(rows["terminations"] + rows["truncations"]):
            rows["actions"].append(env.action_space.sample())
            names = ("observations", "rewards", "terminations", "truncations", "infos")
            for name, value in zip(names, env.step(rows["actions"][-1]), strict=True):
                rows[name].append(copy.deepcopy(value))
        episodes.append({k: tree.map_structure(lambda *x: list(x), *v) for k, v in rows.items()})
    if not collects:
        buffers = [{**rows, "seed": seed} for rows, seed in zip(episodes, seeds, strict=True)]
        return from_buffers(buffers, env=source, author="A test"), episodes
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return env.create_dataset("tests/made-v0", author="A test"), episodes


class EverySpace(gymnasium.Env):
    def __init__(self):
        parts = {
            "box": spaces.Box(-1, 1, (2, 3)),
            "pair": spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Text(4, min_length=1)]),
        }
        if installed("minari").release >= (0, 5, 3):
            parts |= {"bits": spaces.MultiBinary(3), "dials": spaces.MultiDiscrete([2, 5])}
        self.observation_space, self.action_space = spaces.Dict(parts), spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.count = 0
        return self.observation_space.sample(), self.info()

    def info(self):
        return {"count": self.count, "deep": {"word": "é" * self.count, "on": np.ones(2, bool)}}

    def step(self, action):
        self.count += 1
        return (
            self.observation_space.sample(),
            0.1 * self.count,
            self.count == 3,
            False,
            self.info(),
        )


def assert_rows(found, expected, first=0):
    found = tree.map_structure(lambda rows: rows[first:].tolist(), found)
    assert found == tree.map_structure_up_to(
        tree.traverse(lambda x: 0 if isinstance(x, list) else None, expected),
        lambda rows: np.asarray(rows).tolist(),
        expected,
    )


def test_every_space_and_info_arrives_unchanged():
    source = EverySpace()
    dataset, played = collected(source, [3, 2**40])
    episodes = recording.import_minari(dataset, "folder")
    assert specs.equal(episodes.spec.observations, specs.from_space(source.observation_space))
    assert [(e.seed, e.length) for e in episodes] == [(3, 3), (2**40, 3)]
    for episode, rows in zip(episodes, played, strict=True):
        assert_rows(episode.observation, rows["observations"])
        assert_rows(episode.action, rows["actions"], 1)
        assert_rows(episode.info, rows["infos"])
        assert episode.reward.tolist() == [0, 0.1, 0.2, 0.1 * 3]
        assert episode.discount.tolist() == [1, 1, 1, 0]
    assert episodes[0].run["minari"]["author"] == ["A test"]
    replay = fakes.ReplayEnvironment("folder")
    specs.validate(replay.observation_spec(), replay.reset().observation)


def test_a_collected_task_replays_and_goes_back():
    raw = gymnasium.make("CartPole-v1", max_episode_steps=20)
    dataset, played = collected(raw, range(12))
    flags = [(rows["terminations"][-1], rows["truncations"][-1]) for rows in played]
    assert {(True, False), (False, True)} <= set(flags)
    episodes = recording.import_minari("tests/made-v0", "folder")
    endings = ["termination" if terminated else "truncation" for terminated, _ in flags]
    assert [episode.ending for episode in episodes] == endings
    same = envkit.load("gym:CartPole-v1", max_episode_steps=20)
    assert recording.find_divergence(episodes, same) is None
    again = recording.export_minari(episodes, "tests/again-v0")
    assert again.recover_environment().spec.max_episode_steps == 20
    for ours, theirs in zip(again, dataset, strict=True):
        for name in ("observations", "actions", "rewards", "terminations", "truncations"):
            assert_same(getattr(ours, name), getattr(theirs, name))
    some = recording.import_minari(dataset.filter_episodes(lambda e: e.id % 5 == 0), "some")
    assert [episode.seed for episode in some] == [0, 5, 10]


def test_images_are_those_that_minari_reads():
    frames = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
    screen, choice = spaces.Box(0, 255, (32, 32, 3), np.uint8), spaces.Discrete(2)
    dataset = from_buffers(
        [steps(observations=frames)], observation_space=screen, action_space=choice
    )
    assert_same(recording.import_minari(dataset, "folder")[0].observation, dataset[0].observations)


def test_an_export_comes_back_with_its_discounts_and_interruptions():
    with recording.EpisodeRecorder(fakes.RandomEnvironment(SPEC, 3), "own", seed=4) as env:
        rollout(env, 7)
    back = recording.import_minari(recording.export_minari("own", "tests/own-v0"), "back")
    assert [(e.ending, e.seed) for e in back][1:] == [("interrupted", None)] and back[0].seed == 4
    for ours, theirs in zip(recording.load_episodes("own"), back, strict=True):
        assert_same(dict(theirs), dict(ours))


def steps(**changes):
    rows = {"observations": np.float32([[0], [0.5], [1]]), "actions": np.int64([0, 1])}
    ends = {"terminations": [False, True], "truncations": [False, False]}
    return {**rows, "rewards": [1, 2], **ends, **changes}


def by_hand(*buffers):
    box, choice = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    return from_buffers(buffers, observation_space=box, action_space=choice)


def test_both_flags_neither_and_options_are_kept():
    both = steps(truncations=[False, True], seed=1, options={"level": 3})
    episodes = recording.import_minari(by_hand(both, steps(terminations=[False] * 2)), "folder")
    assert [episode.ending for episode in episodes] == ["termination", "interrupted"]
    about = json.loads(zipfile.ZipFile(episodes.paths[0]).comment)["minari"]
    assert about["options"] == {"level": 3} and about["truncated"]
    again = recording.export_minari(episodes, "tests/again-v0")
    assert again[0].terminations[-1] and again[0].truncations[-1]
    assert next(iter(again.storage.get_episode_metadata([0])))["options"] == {"level": 3}


def test_what_does_not_fit_is_named_and_no_value_changes():
    first = steps(infos={"late": [5, 6], "once": [1, 2, 3]}, actions=np.int64([0, 2]))
    second = steps(infos={"late": [7, 8.5]}, observations=np.float64([[0], [0.1], [1]]))
    with pytest.warns(UserWarning) as caught:
        episodes = recording.import_minari(by_hand(first, second), "folder")
    named = sorted(str(item.message).split()[1] for item in caught)
    assert named == ["action", "observation"]
    assert episodes.spec.observations == specs.BoundedArray((1,), np.float64, 0, 1)
    assert type(episodes.spec.actions) is specs.Array
    assert episodes[1].observation[1, 0] == 0.1 and episodes[0].action.tolist() == [0, 0, 2]
    assert [episode.info["late"].tolist() for episode in episodes] == [[0, 5, 6], [0, 7, 8.5]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terminations": [True, True]}, "episode 1: terminations: .*Split the episode"),
        ({"observations": np.float32([[0], [1]])}, r"episode 1: observation: .*shape \(3, 1\)"),
    ],
)
def test_a_broken_episode_is_refused_before_anything_is_written(tmp_path, changes, message):
    with pytest.raises(envkit.SpecError, match=message):
        recording.import_minari(by_hand(steps(), steps(**changes)), "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["minari"]


def test_wrong_arguments_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="minari download tests/none-v0"):
        recording.import_minari("tests/none-v0", "folder")
    with pytest.raises(TypeError, match="MinariDataset or its id"):
        recording.import_minari(tmp_path, "folder")
    (tmp_path / "folder").mkdir()
    assert len(recording.import_minari(by_hand(steps()), "folder")) == 1
    with pytest.raises(ValueError, match="not an empty folder"):
        recording.import_minari("tests/made-v0", "folder")


def pendulum(**arguments):
    return envkit.load("gym:Pendulum-v1", **{"seed": 5, "max_episode_steps": 4, **arguments})


def exported(*stacks, **arguments):
    for stack in stacks:
        with recording.EpisodeRecorder(stack, "own", **arguments) as env:
            rollout(env, 10)
    return recording.export_minari("own", "tests/own-v0")


def test_an_export_recovers_a_bare_task():
    dataset = exported(wrappers.ValidatingWrapper(pendulum(g=3.0)), pendulum(g=3.0, seed=None))
    env, episode = dataset.recover_environment(), dataset[0]
    assert env.render_mode is None and env.action_space == dataset.action_space
    assert_same(env.reset(seed=5)[0], episode.observations[0])
    found = [env.step(action) for action in episode.actions]
    assert_same(np.stack([step[0] for step in found]), episode.observations[1:])
    assert [step[3] for step in found] == [False, False, False, True]


@pytest.mark.parametrize(
    "export",
    [
        lambda: exported(wrappers.ActionRepeatWrapper(pendulum(), 2)),
        lambda: exported(wrappers.StepLimitWrapper(pendulum(), 2)),
        lambda: exported(envkit.make_environment("gym:Pendulum-v1", seed=0)),
        lambda: exported(pendulum(), pendulum(g=3.0)),
        lambda: exported(pendulum(options={"x_init": 0.1})),
        lambda: exported(pendulum(), precision=32),
    ],
)
def test_no_other_export_claims_an_environment(export):
    assert export().env_spec is None


def test_an_older_run_that_differs_is_not_claimed(monkeypatch):
    env = pendulum()
    env.unwrapped.g = 3.0
    with monkeypatch.context() as patch:
        patch.setattr(envkit, "__version__", "0.1.0")
        rollout(recording.EpisodeRecorder(env, "own"), 5)
    with pytest.warns(UserWarning, match="cannot recover.*envkit 0.1.0"):
        assert exported().env_spec is None


def test_a_task_that_was_edited_by_hand_is_not_claimed():
    env = pendulum()
    env.unwrapped.g = 3.0
    with pytest.warns(UserWarning, match="cannot recover.*step 1, observation"):
        assert exported(env).env_spec is None
