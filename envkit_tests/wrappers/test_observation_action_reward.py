import numpy as np

from envkit import wrappers
from envkit.specs import BoundedArray
from envkit.testing import fakes


def test_observation_action_reward_starts_from_defaults_however_it_starts():
    source = fakes.CountingEnvironment(1, action_spec=BoundedArray((2,), float, [-np.inf, 1], 5))
    env = wrappers.ObservationActionRewardWrapper(source)
    observations = [env.step([2, 3]).observation for _ in range(3)]
    assert [(o.action.tolist(), o.reward) for o in observations] == [
        ([0, 1], 0),
        ([2, 3], 1),
        ([0, 1], 0),
    ]
