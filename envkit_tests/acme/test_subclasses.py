"""Subclasses as Acme's users write them. Each override takes effect, or is refused."""

import copy

import dm_env
import gymnasium
import numpy as np
import pytest
import tree
from gymnasium import spaces

import envkit
from envkit import specs, wrappers
from envkit.testing import fakes
from envkit.wrappers import atari_wrapper, gym_wrapper
from envkit_tests.sources import Echo, observing
from envkit_tests.suites.games import gym_game
from envkit_tests.trajectories import assert_same, rollout


def kinds(env, calls, action=0):
    return "".join(env.step(action).step_type.name[0] for _ in range(calls))


def cartpole():
    return gymnasium.make("CartPole-v1", max_episode_steps=2)


class OwnReset(wrappers.GymWrapper):
    def reset(self):
        self._last_info = None
        return dm_env.restart(self._environment.reset()[0])


class OwnStep(wrappers.GymWrapper):
    def step(self, action):
        if self._reset_next_step:
            return self.reset()
        observation, reward, terminated, truncated, _ = self._environment.step(action)
        self._reset_next_step, self._last_info = terminated or truncated, {"own": 1}
        kind = dm_env.termination if self._reset_next_step else dm_env.transition
        return kind(reward, observation)


class OwnInit(wrappers.GymWrapper):
    def __init__(self, environment):
        self._environment = environment
        self._reset_next_step, self._last_info = True, None
        self._observation_spec = gym_wrapper._convert_to_spec(environment.observation_space, "eye")
        self._action_spec = gym_wrapper._convert_to_spec(environment.action_space)


class OwnAll(OwnInit, OwnStep, OwnReset):
    pass


@pytest.mark.parametrize("kind", [OwnReset, OwnStep, OwnInit, OwnAll])
def test_gym_subclasses_keep_the_protocol_and_the_seed(kind):
    env = kind(cartpole())
    assert kinds(env, 7) == "FMLFMLF"
    assert env.get_info() == {}
    env.step(0)
    assert env.get_info() == ({"own": 1} if issubclass(kind, OwnStep) else {})
    assert env.observation_spec().name == ("eye" if issubclass(kind, OwnInit) else "observation")
    starts = []
    for seed in (1, 1, 2):
        env.reseed(seed)
        starts.append(env.reset().observation.tolist())
    assert starts[0] == starts[1] != starts[2]


def test_options_that_an_own_reset_would_lose_are_refused():
    with pytest.raises(TypeError, match="OwnReset: its own reset cannot be given options"):
        OwnReset(cartpole(), options={"low": 0}).reset()


def test_values_are_cast_to_the_specs_that_a_gym_subclass_declares():
    class Narrow(wrappers.GymWrapper):
        def __init__(self, environment):
            super().__init__(environment)
            self._observation_spec["x"] = specs.Array((1,), np.float32)
            self._action_spec = {"x": specs.BoundedArray((1,), np.float32, 0, 0.5)}

        def reward_spec(self):
            return specs.Array((), np.float16)

        def discount_spec(self):
            return [specs.BoundedArray((), np.float32, 0, 1)] * 2

    source = Echo(spaces.Dict(x=spaces.Box(0, 1, (1,), np.float64)))
    env = wrappers.ValidatingWrapper(Narrow(source))
    env.reset()
    timestep = env.step({"x": [0.25]})
    assert (timestep.observation["x"].dtype, timestep.reward.dtype) == (np.float32, np.float16)
    assert timestep.discount == [1, 1]
    assert source.actions[0]["x"].dtype == np.float64


def test_a_gym_subclass_may_convert_to_its_own_specs_itself():
    class Doubled(wrappers.GymWrapper):
        def __init__(self, environment):
            self._observation_spec = specs.Array((2, 4), np.float32)
            super().__init__(environment)

        def reward_spec(self):
            return specs.Array((2,), float)

        def step(self, action):
            timestep = super().step(action)
            both = {
                name: np.stack([getattr(timestep, name)] * 2) for name in ("observation", "reward")
            }
            return timestep._replace(**both)

    env = Doubled(cartpole())
    env.reset()
    timestep = env.step(0)
    specs.validate(env.observation_spec(), timestep.observation)
    assert timestep.reward.tolist() == [1, 1]


def test_a_gym_subclass_with_its_own_specs_needs_no_spaces():
    class Source:
        def reset(self):
            return [1, 2]

        def step(self, action):
            return action, (3, 4), True, [{"agent": 0}, {"agent": 1}]

    class Agents(wrappers.GymWrapper):
        def __init__(self, environment):
            self._environment = environment
            self._observation_spec = self._action_spec = [specs.DiscreteArray(3)] * 2

        def step(self, action):
            observation, reward, _, self._last_info = self._environment.step(action)
            return dm_env.termination(reward, observation)

    env = Agents(Source())
    assert env.reset().observation == [1, 2]
    assert env.step([0, 1]).observation == [0, 1]
    assert env.get_info() == [{"agent": 0}, {"agent": 1}]


def test_single_precision_hook_can_be_called_and_overridden():
    class Calls(wrappers.SinglePrecisionWrapper):
        def __init__(self, environment):
            self._environment = environment

        def reset(self, **unused):
            return self._convert_timestep(self._environment.reset())

    class Overrides(wrappers.SinglePrecisionWrapper):
        def _convert_timestep(self, timestep):
            timestep = super()._convert_timestep(timestep)
            return timestep._replace(observation=timestep.observation + 1)

    for kind, value in ((Calls, 0), (Overrides, 1)):
        env = kind(
            wrappers.CanonicalSpecWrapper(
                fakes.ContinuousEnvironment(dtype=float, episode_length=2)
            )
        )
        timesteps = [env.reset(), *(env.step([0]) for _ in range(4))]
        assert [item.step_type for item in timesteps] == [0, 1, 2, 0, 1]
        assert {(x.observation.dtype.name, x.observation[0]) for x in timesteps} == {
            ("float32", value)
        }
    with pytest.raises(envkit.UnsupportedError, match="Overrides cannot be taken"):
        envkit.Pipeline.of(env)


def test_concat_hook_decides_the_values_and_the_spec():
    class WithSum(wrappers.ConcatObservationWrapper):
        def _convert_observation(self, observation):
            total = sum(observation[name] for name in self._obs_names)
            return np.append(super()._convert_observation(observation), total)

    env = WithSum(fakes.CountingEnvironment(), ["step"])
    assert env.observation_spec().shape == (2,)
    assert [env.step(0).observation.tolist() for _ in range(2)] == [[0, 0], [1, 1]]


class StacksSteps(wrappers.FrameStackingWrapper):
    def __init__(self, environment):
        self._environment = environment
        self._stackers = {"episode": wrappers.FrameStacker(1), "step": wrappers.FrameStacker(3)}
        self._observation_spec = tree.map_structure(
            lambda stacker, spec: stacker.update_spec(spec),
            self._stackers,
            environment.observation_spec(),
        )


class EditsStackers(wrappers.FrameStackingWrapper):
    def __init__(self, environment):
        super().__init__(environment, 3)
        self._stackers["episode"] = wrappers.FrameStacker(1)


class ProcessesItself(EditsStackers):
    def _process_timestep(self, timestep):
        stacks = tree.map_structure(lambda s, x: s.step(x), self._stackers, timestep.observation)
        return timestep._replace(observation=stacks)


class ResetsItself(EditsStackers):
    def reset(self):
        for stacker in tree.flatten(self._stackers):
            stacker.reset()
        return self._process_timestep(self._environment.reset())


@pytest.mark.parametrize("kind", [StacksSteps, EditsStackers, ProcessesItself, ResetsItself])
def test_own_stackers(kind):
    env = kind(fakes.CountingEnvironment(2))
    seen = [env.step(0).observation for _ in range(5)]
    assert [x["step"].tolist() for x in seen] == [
        [0, 0, 0],
        [0, 0, 1],
        [0, 1, 2],
        [0, 0, 0],
        [0, 0, 1],
    ]
    assert [x["episode"].tolist() for x in seen] == [[0], [0], [0], [1], [1]]
    snapshot, twin, expected = env.snapshot(), copy.deepcopy(env), rollout(env, 4)
    env.restore(snapshot)
    assert_same(rollout(env, 4), expected)
    assert_same(rollout(twin, 4), expected)
    envkit.testing.assert_conforms(lambda: kind(fakes.CountingEnvironment(2)), steps=20)
    with pytest.raises(envkit.UnsupportedError, match="cannot wrap a whole batch"):
        envkit.batch.make(fakes.CountingEnvironment, 2).wrap(kind)


def test_oar_hook():
    class Plain(wrappers.ObservationActionRewardWrapper):
        def _augment_observation(self, action, reward, timestep):
            return super()._augment_observation(action, -reward, timestep)

    env = Plain(fakes.CountingEnvironment())
    assert [env.step(1).observation[1:] for _ in range(3)] == [(0, 0), (1, -1), (1, -2)]


@pytest.mark.parametrize(
    ("base", "argument", "rewards"),
    [
        (wrappers.StepLimitWrapper, 2, [1, 2]),
        (wrappers.DelayedRewardWrapper, 2, [0, 3]),
        (wrappers.ActionRepeatWrapper, 2, [3, 7]),
    ],
)
def test_an_own_reset_starts_the_count_again(base, argument, rewards):
    class Own(base):
        def reset(self, **options):
            return self._environment.reset(**options)

    env = Own(fakes.CountingEnvironment(), argument)
    env.reset()
    env.step(0)
    env.reset()
    assert [env.step(0).reward for _ in range(2)] == rewards


@pytest.mark.parametrize(
    ("base", "name", "instead"),
    [
        (wrappers.DelayedRewardWrapper, "_zero_reward", "_on_step"),
        (wrappers.AtariWrapper, "_postprocess_pixels", "_preprocess_pixels"),
        (wrappers.AtariWrapper, "_observation_on_reset", "_preprocess_pixels"),
        (wrappers.MujocoPixelWrapper, "_convert_timestep", "_on_step"),
        (wrappers.MultiagentDictKeyWrapper, "_dict_to_list", "_step_source"),
    ],
)
def test_overrides_that_would_do_nothing_are_refused(base, name, instead):
    with pytest.raises(TypeError, match=f"Own: envkit would not use its {name}.*{instead}"):
        type("Own", (base,), {name: lambda self: 0})


def test_what_cannot_go_round_super_is_refused():
    class NoInit(wrappers.DelayedRewardWrapper):
        def __init__(self, environment):
            self._environment = environment

    class NoReset(wrappers.ActionDelayWrapper):
        def reset(self):
            return self.environment.reset()

    class NoFakeReset(fakes.DiscreteEnvironment):
        def reset(self):
            return dm_env.restart(0)

    with pytest.raises(TypeError, match="NoInit: its __init__ must call super"):
        NoInit(fakes.ContinuousEnvironment())
    for env in (NoReset(fakes.DiscreteEnvironment(), 1), NoFakeReset()):
        env.reset()
        with pytest.raises(TypeError, match="its reset goes round super"):
            env.step(0)


def test_write_frames_gets_each_filmed_episode(tmp_path):
    written = {}

    class Own(wrappers.VideoWrapper):
        def _render_frame(self, observation):
            return observation["step"]

        def _write_frames(self):
            written[self._path, self._filename, self._counter] = self._frames

    with Own(fakes.CountingEnvironment(2), path=tmp_path, filename="a", record_every=2) as env:
        kinds(env, 11)
    assert written == {(str(tmp_path), "a", 2): [0, 1, 2], (str(tmp_path), "a", 4): [0, 1]}


@pytest.mark.extras
def test_write_frames_may_call_super(tmp_path):
    class Reversed(wrappers.VideoWrapper):
        def _write_frames(self):
            self._frames.reverse()
            super()._write_frames()

    screen = specs.BoundedArray((8, 8, 3), np.uint8, 0, 255)
    with Reversed(observing(screen, screen.generate_value()), path=tmp_path, record_every=1) as env:
        kinds(env, 2)
    assert [path.name for path in tmp_path.iterdir()] == ["episode_0001.mp4"]


class Red(wrappers.BaseAtariWrapper):
    def _preprocess_pixels(self, timestep_stack):
        self.stack = timestep_stack
        return timestep_stack[-1].observation[atari_wrapper.RGB_INDEX][
            : self._height, : self._width, 0
        ]

    def _postprocess_observation(self, timestep):
        timestep = super()._postprocess_observation(timestep)
        return timestep if timestep.first() else timestep._replace(reward=timestep.reward + 5)


@pytest.mark.extras
@pytest.mark.parametrize("adapted", [False, True])
def test_atari_hooks(adapted):
    source = wrappers.GymAtariAdapter(gym_game()) if adapted else envkit.load("atari:breakout")
    env = Red(source, action_repeats=3, scale_dims=(100, 90))
    assert env.raw_observation is None
    env.reset()
    timestep = env.step(0)
    assert (timestep.reward, len(env.stack)) == (5, 3)
    assert env.stack[0].observation[atari_wrapper.LIVES_INDEX] == source.get_info()["lives"]
    np.testing.assert_array_equal(timestep.observation[..., -1], env.raw_observation[:100, :90, 0])
    with pytest.raises(TypeError, match="abstract.*_preprocess_pixels"):
        wrappers.BaseAtariWrapper(source)
    with pytest.raises(envkit.SpecError, match=r"_preprocess_pixels: expected shape \(84, 84, 3\)"):
        Red(source, grayscaling=False).reset()


@pytest.mark.extras
def test_adapter_hooks():
    class Own(wrappers.GymAtariAdapter):
        def _wrap_observation(self, observation):
            return observation, 9

        def reset(self):
            return dm_env.restart(self._wrap_observation(self._environment.reset()[0]))

    env = wrappers.AtariWrapper(Own(gym_game()), expose_lives_observation=True)
    assert [(x.step_type, x.observation[1]) for x in (env.reset(), env.step(0))] == [(0, 9), (1, 9)]
    assert env.environment._observation_spec.shape == (210, 160, 3)


@pytest.mark.extras
def test_open_spiel_hook():
    from open_spiel.python import rl_environment

    class Mover(wrappers.OpenSpielWrapper):
        def _convert_observation(self, open_spiel_timestep):
            return open_spiel_timestep.current_player()

    env = Mover(rl_environment.Environment("tic_tac_toe"))
    assert [env.reset().observation, env.step([0]).observation] == [0, 1]


def setting(base, *arguments, **attributes):
    class Own(base):
        def __init__(self, environment):
            super().__init__(environment, *arguments)
            for name, value in attributes.items():
                setattr(self, name, value)

    return Own


def test_acmes_attributes_take_effect():
    assert (
        kinds(setting(wrappers.StepLimitWrapper, _step_limit=2)(fakes.CountingEnvironment()), 4)
        == "FMLF"
    )
    env = setting(wrappers.NoopStartsWrapper, 0, 9, np_random=np.random.RandomState(1))(
        fakes.CountingEnvironment()
    )
    assert env.reset().observation["step"] == np.random.RandomState(1).randint(10)


@pytest.mark.parametrize(
    ("attributes", "sent"),
    [({}, 6), ({"_clip": True}, 2), ({"_action_spec": specs.BoundedArray((1,), "f", 0, 1)}, 2)],
)
@pytest.mark.parametrize("calls_super", [True, False])
def test_the_settings_of_a_canonical_spec_are_obeyed(attributes, sent, calls_super):
    class NoInit(wrappers.CanonicalSpecWrapper):
        def __init__(self, environment):
            self._environment = environment
            for name, value in attributes.items():
                setattr(self, name, value)

    kind = setting(wrappers.CanonicalSpecWrapper, **attributes) if calls_super else NoInit
    source = fakes.CountingEnvironment(action_spec=specs.BoundedArray((1,), "f", -2, 2))
    seen = []
    env = kind(wrappers.MapActionWrapper(source, lambda action: seen.append(action) or 0 * action))
    env.reset(), env.step([3.0])
    assert seen == [sent] and env.action_spec().maximum == 1


def test_the_names_of_a_concat_are_obeyed():
    env = setting(wrappers.ConcatObservationWrapper, _obs_names=["step"])(
        fakes.CountingEnvironment()
    )
    assert env.observation_spec().shape == (1,)
    assert [env.step(0).observation.tolist() for _ in range(2)] == [[0], [1]]


def test_a_setting_beneath_other_layers_takes_effect_in_mid_episode():
    limit = wrappers.StepLimitWrapper(fakes.CountingEnvironment(), 9)
    env = wrappers.SinglePrecisionWrapper(limit)
    assert kinds(env, 3) == "FMM"
    limit._step_limit = 4
    assert kinds(env, 3) == "MLF"


def test_names_keep_the_filters_order():
    env = wrappers.ConcatObservationWrapper(fakes.CountingEnvironment(), ["step", "episode"])
    assert env._obs_names == ["step", "episode"]


def test_a_gym_subclass_keeps_a_seed_of_its_own():
    class Seeded(wrappers.GymWrapper):
        def __init__(self, environment):
            self._seed = 3
            super().__init__(environment)

        def reset(self):
            return dm_env.restart(self._environment.reset(seed=self._seed)[0])

    env, expected = Seeded(cartpole()), cartpole().reset(seed=3)[0].tolist()
    assert [env.reset().observation.tolist() for _ in range(2)] == [expected] * 2


def test_a_hook_of_a_gym_subclass_sees_the_reward_uncast():
    class Shifted(wrappers.GymWrapper):
        def reward_spec(self):
            return specs.Array((), np.float32)

        def _on_step(self, timestep):
            return timestep._replace(reward=np.float32(timestep.reward - 1e8))

    env = Shifted(gymnasium.wrappers.TransformReward(cartpole(), lambda r: r + 1e8))
    env.reset()
    assert env.step(0).reward == 1


def test_padding_with_the_first_frame_by_hand():
    class Padded(wrappers.FrameStackingWrapper):
        def _process_timestep(self, timestep):
            for _ in range(2 * timestep.first()):
                super()._process_timestep(timestep)
            return super()._process_timestep(timestep)

    assert Padded(observing(specs.Array((), int), 7), 3).reset().observation.tolist() == [7, 7, 7]


def test_stackers_that_are_asked_for_in_mid_episode_carry_on():
    env = wrappers.FrameStackingWrapper(fakes.CountingEnvironment(), 3)
    kinds(env, 2)
    snapshot = env.snapshot()
    assert env._stackers["step"].num_frames == 3
    assert env.step(0).observation["step"].tolist() == [0, 1, 2]
    env._stackers["step"].reset()
    assert env.step(0).observation["step"].tolist() == [0, 0, 3]
    env.restore(snapshot)
    assert env.step(0).observation["step"].tolist() == [0, 1, 2]


@pytest.mark.extras
def test_an_atari_subclass_with_its_own_step_and_size():
    class Own(setting(wrappers.AtariWrapper, _height=42, _width=40, _zero_discount=True)):
        def step(self, action):
            timestep = self._environment.step(action)
            observation = self._observation_from_timestep_stack([timestep])
            return self._postprocess_observation(timestep._replace(observation=observation))

    env = Own(envkit.load("atari:breakout", seed=0))
    assert env.reset().observation.shape == env.observation_spec().shape == (42, 40, 4)
    seen = [(env.step(1).discount, env.get_info()["lives"]) for _ in range(150)]
    assert [lives for discount, lives in seen if discount == 0] == [4]
