"""Samplers that follow a folder, make transitions, and go through a pipeline."""

import collections
import functools
import itertools
import os

import numpy as np
import pytest
import tree

import envkit
from envkit import Pipeline, specs, transforms, wrappers
from envkit.recording import (
    EpisodeRecorder,
    NoEpisodesError,
    NStepTransitions,
    load_episodes,
    sample_transitions,
    sample_windows,
)
from envkit.testing import fakes
from envkit_tests.recording.test_table import exit_code, in_child, reads  # noqa: F401
from envkit_tests.sources import Smooth


def record(folder, *lengths):
    """Rewards count an episode's steps."""
    for length in lengths:
        with EpisodeRecorder(fakes.CountingEnvironment(length), folder) as env:
            for _ in range(length + 1):
                env.step(0)


def last_steps(batches):
    """The step at which each of some windows ends."""
    return set(next(batches)["step"][:, -1].tolist())


def test_a_folder_is_followed_and_episodes_are_not(tmp_path, reads):  # noqa: F811
    following = sample_windows(tmp_path, 300, 3, seed=0)
    with pytest.raises(NoEpisodesError, match="holds no episodes"):
        next(following)
    record(tmp_path, 1)
    with pytest.raises(NoEpisodesError, match="no episode has 3 rows"):
        next(following)
    record(tmp_path, 2)
    fixed = sample_windows(load_episodes(tmp_path), 300, 3, seed=0)
    assert last_steps(following) == {2}
    children = [in_child(functools.partial(record, tmp_path, length)) for length in (3, 4)]
    assert [*map(exit_code, children)] == [0, 0]
    assert last_steps(following) == {2, 3, 4}
    assert set((+reads).values()) == {1}
    assert last_steps(fixed) == {2}
    load_episodes(tmp_path).paths[1].unlink()
    assert set(next(following)["is_last"][:, -1]) == {False, True}


def test_a_folder_whose_time_stands_still_is_followed_within_a_second(tmp_path, monkeypatch):
    record(tmp_path, 1)
    os.utime(tmp_path, (0, 0))
    batches, now = sample_windows(tmp_path, 50, 2), envkit.recording.buffer.time.monotonic()
    next(batches), record(tmp_path, 2), os.utime(tmp_path, (0, 0))
    monkeypatch.setattr("time.monotonic", lambda: now + 1)
    assert last_steps(batches) == {1, 2}


def test_a_file_that_is_written_in_place_is_taken_once_it_is_whole(tmp_path):
    rows = {"action": [0, 0], "reward": [0, 1]}
    np.savez(tmp_path / "1.npz", **rows, step=[0, 1])
    (tmp_path / "2.npz").touch()
    with pytest.warns(UserWarning, match="Skipping"):
        batches = sample_windows(tmp_path, 50, 2, seed=0)
    np.savez(tmp_path / "2.npz", **rows, step=[0, 2])
    assert last_steps(batches) == {1, 2}
    np.savez(tmp_path / "3.npz", **rows, step=[0, 0.5])
    with pytest.raises(ValueError, match="3.npz: 'step' has rows of float64"):
        next(batches)


@pytest.mark.parametrize("memory_bytes", [0, 1000, 2**28])
def test_capacity_keeps_the_newest_steps_in_few_rows(tmp_path, memory_bytes):
    batches = sample_transitions(tmp_path, 400, capacity=20, seed=0, memory_bytes=memory_bytes)
    steps = []
    for index, length in enumerate(np.random.default_rng(0).integers(1, 12, 60)):
        names = index * 100 + np.arange(length + 1)
        np.savez(tmp_path / f"{index:03}.npz", x=names, action=names, reward=names)
        steps += names[1:].tolist()
        batch = next(batches)
        assert set(batch.action) == set(steps[-20:])
        assert (batch.observation["x"] + 1 == batch.next_observation["x"]).all()
    assert batches._buffer.table._size < 80  # Of over 400 rows.


def test_a_fork_follows_the_folder_apart_from_its_parent(tmp_path):
    record(tmp_path, 3)
    batches = sample_windows(tmp_path, 50, 2, capacity=3, memory_bytes=0)
    before = last_steps(batches)

    def work():
        np.savez(tmp_path / "9.npz", **dict(load_episodes(tmp_path)[0], step=np.full(4, 7)))
        assert last_steps(batches) == {7}
        (tmp_path / "9.npz").unlink()

    assert exit_code(in_child(work)) == 0
    assert last_steps(batches) == before == {1, 2, 3}


def test_capacity_goes_by_age_and_a_file_that_comes_back_is_read_again(tmp_path):
    def write(name):
        np.savez(tmp_path / f"{name}.npz", step=[0, name], action=[0, 0], reward=[0, 0])

    batches = sample_windows(tmp_path, 50, 2, capacity=2, seed=0)
    write(5), write(6), next(batches), write(1)
    assert last_steps(batches) == {5, 6}
    (tmp_path / "5.npz").unlink(), write(7)
    assert last_steps(batches) == {6, 7}
    (tmp_path / "7.npz").unlink(), write(5)
    assert last_steps(batches) == {5, 6}


def test_forks_of_an_unseeded_sampler_draw_apart(tmp_path):
    record(tmp_path / "a", 50)
    batches = sample_windows(tmp_path / "a", 20, 1)
    assert exit_code(in_child(lambda: np.save(tmp_path / "b.npy", next(batches)["step"]))) == 0
    assert not np.array_equal(np.load(tmp_path / "b.npy"), next(batches)["step"])


def test_transitions_are_even_over_steps_and_stop_at_the_episodes_end(tmp_path):
    record(tmp_path, 1, 3)
    batch = next(sample_transitions(tmp_path, 4000, n=2, discount=0.5, seed=0))
    rows = zip(batch.observation["step"], batch.reward, batch.next_observation["step"], strict=True)
    expected = {(0, 1, 1): 1000, (0, 2, 2): 1000, (1, 3.5, 3): 1000, (2, 3, 3): 1000}
    assert collections.Counter(rows) == pytest.approx(expected, rel=0.1)


class Change(transforms.Stateful):
    """Adds the reward of two steps ago, and the last action's first element, to the reward."""

    looks_back = 2

    def init(self, batch_shape):
        return np.zeros((*batch_shape, 3))

    def act(self, state, action):
        return np.concatenate([state[..., :2], action[..., :1]], -1), action

    def observe(self, state, timestep):
        reward = timestep.reward + state[..., 0] + state[..., 2]
        kept = np.stack([state[..., 1], timestep.reward, state[..., 2]], -1)
        return kept, timestep._replace(reward=reward)


def layer(kind, *arguments, **options):
    return lambda env: kind(env, *arguments, **options)


STACKS = {
    "none": [],
    "drq": [
        layer(wrappers.CanonicalSpecWrapper),
        layer(wrappers.RewardDelayWrapper, 1),
        layer(wrappers.FrameStackingWrapper, 3, flatten=True, padding="repeat", axis=0),
        layer(wrappers.StepLimitWrapper, 5),
    ],
    "stacks of stacks": [
        layer(wrappers.FrameStackingWrapper, 2),
        layer(wrappers.MapObservationWrapper, lambda x: x + 1.0, keys=["x"]),
        layer(wrappers.FrameStackingWrapper, 3, padding="repeat", keys=["x"]),
        layer(wrappers.ObservationDelayWrapper, 1),
    ],
    "images": [
        layer(wrappers.MaxPoolWrapper, 2),
        layer(wrappers.PartialFrameStackingWrapper, 3),
        layer(wrappers.ImageToFloatWrapper),
    ],
    "history": [
        layer(wrappers.RewardDelayWrapper, 2),
        layer(wrappers.StatefulWrapper, Change),
        layer(wrappers.TimeoutObservationWrapper, 9),
        layer(wrappers.ObservationActionRewardWrapper),
        layer(wrappers.FrameStackingWrapper, 2),
    ],
}


def recorded(folder):
    observations = {
        "x": specs.Array((2,), float),
        "image": specs.BoundedArray((4, 4, 3), np.uint8, 0, 255),
    }
    spec = specs.EnvironmentSpec(
        observations,
        specs.BoundedArray((2,), float, 1, 5),
        specs.Array((), float),
        specs.BoundedArray((), float, 0, 1),
    )
    return EpisodeRecorder(fakes.RandomEnvironment(spec, 7, seed=0), folder)


def as_rows(value):
    """A row of numbers for each item of a batch."""
    return np.hstack([np.reshape(x, (len(x), -1)) for x in tree.flatten(value)])


def assert_same_items(found, expected):
    matches = np.isclose(as_rows(found)[:, None], expected, atol=1e-6).all(-1)
    assert matches.any(0).all() and matches.any(1).all()


@pytest.mark.parametrize("name", STACKS)
def test_through_a_pipeline_rows_are_what_the_agent_saw(tmp_path, name):
    stack = wrappers.wrap_all(recorded(tmp_path / "raw"), STACKS[name])
    with EpisodeRecorder(stack, tmp_path / "seen") as env:
        for seed in range(19):
            env.step(specs.sample(env.action_spec(), seed))
    pipeline, seen = Pipeline.of(stack), load_episodes(tmp_path / "seen")

    names = sorted(seen[0])
    windows = [[[e[k][t : t + 2]] for k in names] for e in seen for t in range(e.length)]
    expected = np.vstack([as_rows([np.array(x) for x in window]) for window in windows])
    batch = next(sample_windows(tmp_path / "raw", 600, 2, pipeline=pipeline, seed=0))
    assert_same_items([batch[k] for k in names], expected)
    specs.validate(pipeline.spec.observations, batch.observation, batch_shape=(600, 2))

    for raw, episode in zip(load_episodes(tmp_path / "raw"), seen, strict=True):
        tree.map_structure(np.testing.assert_allclose, dict(pipeline.replay(raw)), dict(episode))

    steps = NStepTransitions(env, 3, 0.9)
    expected = np.vstack([as_rows(steps.of_episode(episode)) for episode in seen])
    for folder, through in ((tmp_path / "raw", pipeline), (seen, None)):
        batches = sample_transitions(folder, 400, 3, 0.9, pipeline=through, seed=0)
        assert_same_items(next(batches), expected)


def test_noise_is_new_in_each_batch_and_one_frame_has_the_same_in_each_stack(tmp_path):
    noisy = wrappers.ObservationNoiseWrapper(recorded(tmp_path), 1)
    with wrappers.FrameStackingWrapper(noisy, 3, padding="repeat") as env:
        env.reset(), env.step([1, 1])
    batches = sample_windows(tmp_path, 1, 2, pipeline=Pipeline.of(env), seed=0)
    one, other = (batch["x"][0, :, 0] for batch in itertools.islice(batches, 2))
    assert len({*one[0], *one[1, :2]}) == 1 and not set(one.flat) & set(other.flat)


@pytest.mark.parametrize(
    ("kind", "argument", "words"),
    [
        (wrappers.StatefulWrapper, Smooth, "Smooth.* may look back .* set its looks_back"),
        (wrappers.DelayedRewardWrapper, 3, "DelayedRewardWrapper may look back"),
        (wrappers.ActionDelayWrapper, 1, "ActionDelayWrapper, the agent's action cannot be told"),
    ],
)
def test_a_layer_that_windows_cannot_show_is_refused_at_once(tmp_path, kind, argument, words):
    pipeline = Pipeline.of(
        kind(EpisodeRecorder(envkit.load("gym:Pendulum-v1"), tmp_path), argument)
    )
    with pytest.raises(envkit.UnsupportedError, match=f"sample_transitions: .*{words}"):
        sample_transitions(tmp_path, 1, pipeline=pipeline)


def test_a_pipeline_of_other_specs_or_of_the_layers_beneath_is_refused(tmp_path):
    env = EpisodeRecorder(envkit.make_environment("gym:Pendulum-v1"), tmp_path)
    for pipeline, words in [
        (Pipeline.of(env), "applied twice"),
        (Pipeline.of(fakes.CountingEnvironment()), "specs"),
        (env, "must be a Pipeline"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            sample_windows(tmp_path, 1, 1, pipeline=pipeline)
