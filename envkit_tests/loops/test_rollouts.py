import dm_env
import numpy as np
import pytest

import envkit
from envkit import batch, specs
from envkit.loops.rollouts import run_rollouts
from envkit.testing import fakes


def counting():
    """Episodes of 1, 2 and 4 steps, whose rewards are 1, 2, 3, ..."""
    return batch.make(lambda index: fakes.CountingEnvironment(2**index), 3)


def zeros(observations):
    return [0, 0, 0]


class Rows(list):
    write = list.append


def test_first_episodes_count_with_their_last_reward():
    observations, returns = run_rollouts(counting(), zeros)
    assert returns.tolist() == [1, 3, 10]
    assert observations["step"].tolist() == [1, 2, 4]
    assert observations["episode"].tolist() == [0, 0, 0]


def test_step_t_has_weight_discount_to_the_t():
    returns = run_rollouts(counting(), zeros, None, 0.5).returns
    assert returns.tolist() == [1, 1 + 2 / 2, 1 + 2 / 2 + 3 / 4 + 4 / 8]
    assert run_rollouts(counting(), zeros, None, 0).returns.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("limit", "expected"), [(0, [0, 0, 0]), (1, [1, 1, 1]), (3, [1, 3, 6])])
def test_step_limit(limit, expected):
    assert run_rollouts(counting(), zeros, limit).returns.tolist() == expected


def test_many_episodes_each_with_its_own_limit_weights_and_row():
    rows = Rows()
    result = run_rollouts(counting(), zeros, 3, 0.5, episodes_per_member=2, logger=rows)
    assert result.returns.tolist() == [[1, 1], [2, 2], [2.75, 2.75]]
    assert result.observations["episode"].tolist() == [1, 1, 1]
    assert [(row["member"], row["episode_length"], row["episode_return"]) for row in rows] == [
        *[(0, 1, 1), (1, 2, 2), (0, 1, 1)],
        *[(2, 3, 2.75), (1, 2, 2), (2, 3, 2.75)],
    ]
    assert (rows[-1]["episodes"], rows[-1]["steps"]) == (6, 12)


def test_initial_observations_continue_the_episodes():
    env = counting()
    env.reset()
    start = env.step([0, 0, 0]).observation
    assert run_rollouts(env, zeros, initial_observations=start).returns.tolist() == [1, 2, 9]


def test_an_actor_sees_batched_timesteps():
    env = counting()
    actor = fakes.Actor(env.batched_spec())
    seen = []
    validate, actor.observe = actor.observe, lambda *pair: (validate(*pair), seen.append(pair[1]))
    run_rollouts(env, actor, 3)
    assert [timestep.step_type[2] for timestep in seen] == [1, 1, 2]


def test_nested_integer_rewards_add_up_in_float64():
    number = specs.Array((), float)
    rewards = {"pair": specs.Array((2,), np.int8)}
    spec = specs.EnvironmentSpec(number, specs.DiscreteArray(1), rewards, number)
    reward = {"pair": [100, -1]}
    script = [dm_env.restart(0), dm_env.transition(reward, 0), dm_env.termination(reward, 0)]
    env = batch.make(lambda: fakes.ScriptedEnvironment(script, spec), 3)
    assert run_rollouts(env, zeros, None, 0.5).returns["pair"].tolist() == [[150, -1.5]] * 3


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"env": fakes.CountingEnvironment()}, TypeError, "expected a batch"),
        ({"agent": 3}, TypeError, "select_action"),
        ({"step_limit": -1}, ValueError, "step_limit"),
        ({"discount_factor": 1.5}, ValueError, "discount_factor"),
        ({"episodes_per_member": 0}, ValueError, "episodes_per_member"),
        ({"video": "unused.gif"}, envkit.UnsupportedError, "neither renders"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        run_rollouts(**{"env": counting(), "agent": zeros, **arguments})


@pytest.mark.extras
def test_video_of_observed_images_is_a_grid(tmp_path):
    import imageio.v3

    def build(index):
        frames = [np.full((4, 6, 3), 60 * index + 20 * step, np.uint8) for step in (1, 2)]
        return fakes.ScriptedEnvironment(
            [dm_env.restart(frames[0]), dm_env.termination(0, frames[1])]
        )

    run_rollouts(batch.make(build, 3), zeros, video=tmp_path / "grid.gif")
    frames = imageio.v3.imread(tmp_path / "grid.gif", index=None)
    assert frames.shape[:3] == (2, 8, 12)
    assert frames[:, ::4, ::6, 0].tolist() == [[[20, 80], [140, 0]], [[40, 100], [160, 0]]]


@pytest.mark.extras
def test_video_of_rendered_members(tmp_path):
    import imageio.v3

    with batch.make("gym:CartPole-v1", 2, seed=0) as env:
        run_rollouts(env, lambda _: [0, 1], 4, video=tmp_path / "poles.mp4")
    assert np.stack(list(imageio.v3.imiter(tmp_path / "poles.mp4"))).shape == (5, 400, 1200, 3)
