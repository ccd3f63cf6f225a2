import dm_env
import numpy as np
import pytest
import tree

import envkit
from envkit import recording, specs
from envkit.recording import NStepTransitions
from envkit.testing import fakes

NUMBER = specs.Array((), np.float32)
SPEC = specs.EnvironmentSpec(NUMBER, NUMBER, NUMBER, NUMBER)


def rows(*transitions):
    return [row for item in transitions for row in np.stack(item[:5], 1).tolist()]


@pytest.mark.parametrize("final", [0.0, 1.0])
def test_values_by_hand(final):
    steps = NStepTransitions(SPEC, n=2, discount=0.5)
    found = rows(
        steps.add(None, dm_env.restart(10)),
        steps.add(1, dm_env.transition(1, 11, 0.5)),
        steps.add(2, dm_env.transition(2, 12)),
        steps.add(3, dm_env.truncation(4, 13, final)),
        steps.add(4, dm_env.restart(20)),
    )
    assert found == [[10, 1, 1.5, 0.25, 12], [11, 2, 4, 0.5 * final, 13], [12, 3, 4, final, 13]]


def by_definition(episode, n, g):
    found = []
    for start in range(episode.length):
        end, reward, discount = min(start + n, episode.length), 0.0, 1 / g
        for t in range(start + 1, end + 1):
            reward += g * discount * episode.reward[t]
            discount *= g * episode.discount[t]
        ends = episode.observation[start], episode.observation[end]
        found.append([ends[0], episode.action[start + 1], reward, discount, ends[1]])
    return found


@pytest.mark.parametrize("n", [1, 3, 20])
def test_a_live_batch_and_its_stored_episodes_give_the_definition(tmp_path, n):
    spec = SPEC._replace(discounts=specs.BoundedArray((), np.float32, 0, 1))

    def member(index, seed):
        return recording.EpisodeRecorder(
            fakes.RandomEnvironment(spec, 2 + 3 * index, seed=seed), tmp_path
        )

    rng = np.random.default_rng(0)
    with envkit.batch.make(member, 3, seed=0) as batch:
        steps = NStepTransitions(batch, n, 0.9)
        live = [steps.add(None, batch.reset())]
        for step in range(25):
            action = batch.sample_actions(rng)
            live.append(steps.add(action, batch.step(action, restart=[2] * (step == 4))))
            if step == 9:
                live.append(steps.add(None, batch.reset([2, 1]), members=[2, 1]))
        live.append(steps.add(None, batch.reset()))
    episodes = list(recording.load_episodes(tmp_path))
    assert {"interrupted"} < {episode.ending for episode in episodes}
    expected = sorted(row for episode in episodes for row in by_definition(episode, n, 0.9))
    np.testing.assert_allclose(sorted(rows(*live)), expected, rtol=1e-5, atol=1e-6)
    assert sorted(rows(*map(steps.of_episode, episodes))) == sorted(rows(*live))


def test_a_tree_of_rewards_shares_one_discount():
    spec = SPEC._replace(rewards={"a": specs.Array((2,), np.int32), "b": NUMBER})
    steps = NStepTransitions(spec, 2, 0.5)
    steps.add(None, dm_env.restart(0))
    steps.add(0, dm_env.transition({"a": [1, 2], "b": 1}, 0))
    made = steps.add(0, dm_env.transition({"a": [1, 3], "b": 2}, 0))
    assert tree.map_structure(np.ndarray.tolist, made.reward) == {"a": [[1.5, 3.5]], "b": [2]}


def test_a_missed_first_and_a_wrong_size_are_refused():
    with pytest.raises(ValueError, match="must begin with FIRST"):
        NStepTransitions(SPEC).add(0, dm_env.transition(0, 0))
    batch = envkit.batch.make(fakes.CountingEnvironment, 2)
    with pytest.raises(ValueError, match="expected 2 rows"):
        NStepTransitions(batch).add(None, batch.reset([1]))
