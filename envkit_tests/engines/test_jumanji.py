import numpy as np
import pytest

import envkit
from envkit import batch, specs

pytestmark = pytest.mark.engines
UP, RIGHT = 0, 1


def test_the_time_limit_is_a_truncation_unless_the_task_ends_there_too():
    env = batch.make("jumanji:Snake-v1", 16, seed=0, num_rows=3, num_cols=3, time_limit=1)
    is_legal = env.reset().observation["action_mask"][:, UP]
    timestep = env.step([UP] * 16)
    assert timestep.last().all() and 0 < is_legal.sum() < 16
    assert timestep.discount.tolist() == is_legal.tolist()  # The others hit the wall.
    assert timestep.observation["step_count"].tolist() == [1] * 16
    specs.validate(env.batched_spec().observations, timestep.observation)


def test_values_and_infos_are_those_of_jumanji():
    import jax
    import jumanji

    source, env = jumanji.make("Game2048-v1"), envkit.load("jumanji:Game2048-v1", seed=3)
    state, expected = source.reset(jax.random.split(jax.random.PRNGKey(3))[1])
    np.testing.assert_array_equal(env.reset().observation["board"], expected.observation.board)
    step = jax.jit(source.step)
    for action in [UP, RIGHT] * 4:
        (state, expected), timestep = step(state, action), env.step(action)
        np.testing.assert_array_equal(timestep.observation["board"], expected.observation.board)
        assert (timestep.reward, env.get_info()) == (expected.reward, expected.extras)


@pytest.mark.parametrize(
    "task, arguments",
    [("TSP-v1", {}), ("Maze-v0", {"time_limit": 5}), ("SearchAndRescue-v0", {"time_limit": 5})],
)
def test_tasks_keep_to_their_specs(task, arguments):
    report = envkit.check(batch.make(f"jumanji:{task}", 2, seed=0, **arguments))
    assert report.ok, report


def test_unknown_names_get_suggestions():
    with pytest.raises(TypeError, match="no argument 'timelimit'.*time_limit"):
        envkit.load("jumanji:Snake-v1", timelimit=1)
    with pytest.raises(ValueError, match="no task 'snake-v1'.*Snake-v1"):
        batch.make("jumanji:snake-v1", 2)
