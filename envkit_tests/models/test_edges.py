import dm_env
import gymnasium
import numpy as np
import pytest

import envkit
from envkit import models, specs, wrappers
from envkit.media.panels import Panels
from envkit.testing import fakes
from envkit_tests.models.test_models import SPEC, count


class Plain(dm_env.Environment):
    """Three steps with no snapshots. Action 1 earns the step's number."""

    def reset(self):
        self.steps = 0
        return dm_env.restart("0")

    def step(self, action):
        self.steps += 1
        make = dm_env.termination if self.steps == 3 else dm_env.transition
        return make(float(action * self.steps), str(self.steps))

    def observation_spec(self):
        return dm_env.specs.StringArray(())

    def action_spec(self):
        return specs.DiscreteArray(2)


def test_a_dm_env_without_snapshots_is_planned_in_through_a_simulator():
    env = wrappers.SinglePrecisionWrapper(Plain())
    with pytest.raises(envkit.UnsupportedError, match="Pass a Simulator of it"):
        models.Planner(env, 2, 0)
    planner = models.Planner(models.Simulator(env), 2, 0)
    assert envkit.EnvironmentLoop(env, planner).run_episode()["episode_return"] == 1 + 2 + 3


def test_a_planner_refuses_a_recorder_at_once(tmp_path):
    env = envkit.recording.EpisodeRecorder(fakes.DiscreteEnvironment(), tmp_path)
    with pytest.raises(envkit.UnsupportedError, match="writes files"):
        models.Planner(env, 2, 0)


def test_a_source_that_will_not_be_copied_is_named():
    class Fixed(Plain):
        def __deepcopy__(self, memo):
            raise NotImplementedError("attachments")

    with pytest.raises(envkit.UnsupportedError, match="Fixed cannot be copied"):
        models.Simulator(wrappers.DmEnvWrapper(Fixed()))


@pytest.mark.extras
@pytest.mark.parametrize("task", ["cartpole/0", "catch_noise/0"])
@pytest.mark.parametrize("wrapper", [wrappers.SinglePrecisionWrapper, wrappers.DmEnvWrapper])
def test_simulator_of_wrapped_bsuite_foretells_the_original(task, wrapper):
    import bsuite

    def episodes(env):
        return [str((env.reset(), env.step(0))) for _ in range(3)]

    real = wrapper(bsuite.load_from_id(task))
    simulator = models.Simulator(real)
    foretold = episodes(simulator)
    simulator.load_checkpoint()
    assert foretold == episodes(simulator) == episodes(real)


def test_evaluate_refuses_a_planner_that_is_tied_to_the_real_episode():
    simulated = models.SimulatedEnvironment(count, SPEC)
    real = simulated.as_environment()
    with pytest.raises(ValueError, match="cannot follow a simulated episode"):
        models.evaluate(models.Planner(real, 2, 0), real, simulated)


@pytest.mark.parametrize("use", [models.play, lambda env: models.Planner(env, 2, 0)])
def test_a_gymnasium_environment_is_told_its_bridge(use):
    with pytest.raises(TypeError, match="Put GymWrapper"):
        use(gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize(
    ("output", "message"),
    [(([1e300], [0]), r"finite float32, got 1e\+300"), (([0], [0], [0.3]), "Return a bool")],
)
def test_overflow_and_probabilities_of_ending_are_refused(output, message):
    spec = SPEC._replace(observations=specs.Array((), np.float32))
    env = models.SimulatedEnvironment(lambda *_: output, spec, num_frames=1, clip=True)
    env.start_from([0])
    with pytest.raises(envkit.SpecError, match=message):
        env.step([0])


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_an_image_with_channels_first_is_drawn_whole(channels):
    image = np.zeros((channels, 16, 18), np.uint8)
    image[:, 2, 5] = 255
    picture = Panels(specs.BoundedArray(image.shape, np.uint8, 0, 255)).one(image)
    assert picture.shape == (16, 18, 3)
    assert np.argwhere(picture.all(-1)).tolist() == [[2, 5]]


def test_a_dry_run_counts_episodes_and_takes_text_that_renders():
    class Drawn(Plain):
        def render(self):
            return np.zeros((4, 4, 3), np.uint8)

    assert len(models.play(Drawn(), dry_run=True, num_episodes=2)) == 2
