"""What `of` takes and refuses, and the rules of `observe`, `act`, `wrap` and `replay`."""

import copy
import functools

import dm_env
import gymnasium
import numpy as np
import pytest
import tree

import envkit
from envkit import Pipeline, recording, wrappers
from envkit.testing import fakes
from envkit_tests.sources import Foreign, Smooth
from envkit_tests.trajectories import assert_same, rollout

PENDULUM = "gym:Pendulum-v1"


def counting():
    return fakes.CountingEnvironment(episode_length=5)


@pytest.mark.parametrize("backend", ["inline", pytest.param("process", marks=pytest.mark.slow)])
def test_a_batchs_members_give_their_layers(backend):
    with envkit.batch.make(PENDULUM, 2, backend, agent_ready=True) as batch:
        stack = batch.wrap(wrappers.ScaleRewardWrapper, 3)
        pipeline, taken = Pipeline.of(stack), wrappers.stack_transforms(stack)
        outer = Pipeline.of(stack, above=wrappers.SinglePrecisionWrapper)
    assert pipeline.act(pipeline.init(), [1.0])[1].tolist() == [2.0]
    assert (taken.actions.inverse([1.0]).tolist(), taken.rewards(1.0)) == ([2.0], 3)
    assert repr(outer) == "<Pipeline: ScaleRewardWrapper>"


def test_layers_beneath_a_bridge_are_taken_or_refused_and_never_dropped():
    alone = envkit.batch.make(PENDULUM, 1, agent_ready=True).as_environment()
    for stack in (alone, wrappers.DmEnvWrapper(envkit.make_environment(PENDULUM))):
        assert Pipeline.of(stack).source_spec.actions.maximum == 2
    assert wrappers.stack_transforms(alone).actions.inverse([1.0]).tolist() == [2.0]
    with pytest.raises(envkit.UnsupportedError, match="above=Foreign"):
        Pipeline.of(Foreign(envkit.make_environment(PENDULUM)))
    with pytest.raises(envkit.UnsupportedError, match="above=GymWrapper"):
        Pipeline.of(wrappers.GymWrapper(envkit.to_gymnasium(envkit.make_environment(PENDULUM))))


def test_the_refusal_names_an_above_that_works():
    repeat = wrappers.ActionRepeatWrapper(wrappers.StepLimitWrapper(counting(), 4), 2)
    env = wrappers.EpisodeStatisticsWrapper(wrappers.FrameStackingWrapper(repeat))
    with pytest.raises(envkit.UnsupportedError, match="above=ActionRepeatWrapper"):
        Pipeline.of(env)
    for above in (repeat, wrappers.ActionRepeatWrapper):
        assert repr(Pipeline.of(env, above)) == "<Pipeline: FrameStackingWrapper>"
    with pytest.raises(ValueError, match="not a layer"):
        Pipeline.of(repeat.environment, wrappers.SignRewardWrapper)
    with pytest.raises(envkit.UnsupportedError, match="above=TimeoutObservationWrapper"):
        Pipeline.of(wrappers.TimeoutObservationWrapper(env), repeat)


def test_a_subclass_that_changes_values_is_not_passed_over():
    class Doubling(wrappers.EpisodeStatisticsWrapper):
        def _on_step(self, timestep):
            return timestep._replace(reward=2 * timestep.reward)

    with pytest.raises(envkit.UnsupportedError, match="above=Doubling"):
        Pipeline.of(Doubling(counting()))


def test_members_that_differ_are_refused():
    batch = envkit.batch.make(lambda index: wrappers.StepLimitWrapper(counting(), 2 + index), 2)
    with pytest.raises(envkit.UnsupportedError, match="0 and 1 differ in StepLimitWrapper: step_l"):
        Pipeline.of(batch)

    def trained(index):
        env = wrappers.NormalizeObservationWrapper(envkit.load(PENDULUM, seed=index))
        env.reset()
        env.frozen = True
        return env

    batch = envkit.batch.make(trained, 2)
    with pytest.raises(envkit.UnsupportedError, match="statistics of NormalizeObservationWrapper"):
        Pipeline.of(batch)


def test_statistics_are_copied_and_never_updated():
    env = wrappers.NormalizeObservationWrapper(envkit.load(PENDULUM, seed=0))
    rollout(env, 20)
    pipeline, expected = Pipeline.of(env), env.statistics.normalize(np.ones(3, np.float32))
    rollout(env, 20)
    layer = pipeline.wrap(envkit.load(PENDULUM))
    layer.frozen = False
    rollout(layer, 20)
    assert_same(pipeline.observe(pipeline.init(), dm_env.restart(np.ones(3)))[1][3], expected)
    assert not env.frozen


def remembering():
    env = wrappers.StatefulWrapper(wrappers.StickyActionWrapper(counting(), 0.5, seed=0), Smooth)
    env = wrappers.ObservationActionRewardWrapper(wrappers.ObservationDelayWrapper(env, 1))
    return wrappers.StepLimitWrapper(wrappers.FrameStackingWrapper(env, 2), 2)


def test_observe_and_act_are_pure_and_share_no_memory():
    pipeline, batch = Pipeline.of(remembering()), envkit.batch.make(counting, 2)
    state, _ = pipeline.observe(pipeline.init(2), batch.reset())
    for function, value in (
        (pipeline.act, np.array([1, 0])),
        (pipeline.observe, batch.step([0, 0])),
    ):
        before = copy.deepcopy((state, value))
        new, result = function(state, value)
        assert_same((state, value), before)
        assert_same(function(state, value), (new, result))
        assert_same(*(tree.map_structure(np.zeros_like, item) for item in (new, pipeline.init(2))))
        for ours in tree.flatten(result):
            assert not any(np.shares_memory(ours, x) for x in tree.flatten((new, state, value)))
        state = new


def test_only_first_follows_last_and_an_action_then_draws_nothing():
    pipeline, source = Pipeline.of(remembering()), counting()
    with pytest.raises(ValueError, match="expected FIRST"):
        pipeline.observe(pipeline.init(), rollout(counting(), 2)[1])
    state = pipeline.init()
    for _ in range(3):
        state, timestep = pipeline.observe(pipeline.act(state, 0)[0], source.step(0))
    assert timestep.step_type is dm_env.StepType.LAST
    with pytest.raises(ValueError, match="restart the source"):
        pipeline.observe(state, source.step(0))
    assert pipeline.act(state, 1)[0].layers[0][1].position == state.layers[0][1].position == 2
    assert pipeline.act(state, None) == (state, None)
    assert pipeline.observe(state, source.reset())[1][:3] == (dm_env.StepType.FIRST, None, None)


def test_first_rows_come_out_with_reward_0_and_discount_1():
    pipeline = Pipeline.of(wrappers.MapRewardWrapper(envkit.load(PENDULUM), lambda r: r + 1))
    given = dm_env.TimeStep(np.array([0, 1]), np.full(2, 5.0), np.zeros(2), np.zeros((2, 3)))
    seen = pipeline.observe(pipeline.init(2), given)[1]
    assert (seen.reward.tolist(), seen.discount.tolist()) == ([0, 6], [1, 0])


def test_a_wrong_state_is_refused():
    pipeline, first = Pipeline.of(wrappers.FrameStackingWrapper(counting())), counting().reset()
    with pytest.raises(envkit.SpecError, match=r"init\(\(\)\)"):
        pipeline.observe(pipeline.init(3), first)
    with pytest.raises(ValueError, match="state is of other layers"):
        pipeline.observe(Pipeline.of(wrappers.FrameStackingWrapper(counting(), 2)).init(), first)
    with pytest.raises(TypeError, match="a state first"):
        pipeline.observe(first, pipeline.init())


def test_wrap_is_one_layer_that_forwards_and_refuses_other_specs():
    stack = wrappers.FrameStackingWrapper(envkit.make_environment(PENDULUM, seed=0))
    pipeline = Pipeline.of(stack)
    env = pipeline.wrap(gymnasium.make("Pendulum-v1"))
    env.reseed(0)
    assert len(wrappers.layers(env)) == 2
    assert_same(rollout(env, 3), rollout(stack, 3))
    saved, expected = env.snapshot(), rollout(env, 3)
    env.restore(saved)
    assert_same(rollout(env, 3), expected)
    assert repr(Pipeline.of(env)) == repr(pipeline)
    assert envkit.check(env, steps=30).ok
    for source in (envkit.make_environment(PENDULUM), envkit.batch.make("gym:CartPole-v1", 2)):
        with pytest.raises(envkit.SpecError, match=r"other specs .*actions"):
            pipeline.wrap(source)


def recorded(folder, *layers):
    env = wrappers.wrap_all(recording.EpisodeRecorder(envkit.load(PENDULUM, 0), folder), layers)
    seen = [env.step([3.0]) for _ in range(6)]
    env.close()
    return env, seen, recording.load_episodes(folder)[0]


def test_replay_maps_actions_forward_and_a_limit_cuts(tmp_path):
    canonical = functools.partial(wrappers.CanonicalSpecWrapper, clip=True)
    env, seen, stored = recorded(tmp_path, canonical, wrappers.FrameStackingWrapper)
    episode = Pipeline.of(wrappers.StepLimitWrapper(env, 3)).replay(stored)
    assert (stored.ending, episode.ending, episode.length) == ("interrupted", "truncation", 3)
    assert episode.action.tolist() == [[0], [1], [1], [1]]
    assert_same(episode.observation, np.stack([timestep.observation for timestep in seen[:4]]))
    with pytest.raises(envkit.SpecError, match="other specs"):
        Pipeline.of(env, above=wrappers.CanonicalSpecWrapper).replay(stored)


@pytest.mark.parametrize(
    "kind, argument",
    [
        (wrappers.ActionDelayWrapper, 1),
        (wrappers.ActionHoldWrapper, 2),
        (wrappers.StickyActionWrapper, 0.5),
        (wrappers.ActionNoiseWrapper, 0.1),
        (wrappers.MapActionWrapper, np.negative),
    ],
)
def test_replay_refuses_layers_that_lose_the_action(tmp_path, kind, argument):
    env, _, stored = recorded(tmp_path, lambda inner: kind(inner, argument))
    with pytest.raises(envkit.UnsupportedError, match=f"under {kind.__name__}"):
        Pipeline.of(env).replay(stored)


def test_a_step_that_shows_the_action_needs_one():
    pipeline, source = Pipeline.of(wrappers.ObservationActionRewardWrapper(counting())), counting()
    state, first = pipeline.observe(pipeline.init(), source.reset())
    assert {first.observation.action} == {0}
    with pytest.raises(ValueError, match="Call act before"):
        pipeline.observe(state, source.step(1))


def test_layers_beneath_a_vector_environment_are_refused():
    def member():
        return envkit.to_gymnasium(envkit.make_environment(PENDULUM))

    ours = envkit.batch.make(PENDULUM, 2, agent_ready=True).to_gymnasium()
    for vector in (ours, gymnasium.vector.SyncVectorEnv([member] * 2)):
        batch = envkit.batch.from_gymnasium(vector)
        with pytest.raises(envkit.UnsupportedError, match="pass that batch as `above`"):
            Pipeline.of(batch)
        assert repr(Pipeline.of(batch.wrap(Smooth), above=batch)) == "<Pipeline: Smooth>"
    plain = envkit.batch.from_gymnasium(gymnasium.make_vec("Pendulum-v1", 2))
    assert repr(Pipeline.of(plain)) == "<Pipeline: no layers>"


def test_replay_applies_no_layer_twice_and_gives_no_infinite_action(tmp_path):
    env = recording.EpisodeRecorder(wrappers.ScaleRewardWrapper(counting(), 0.1), tmp_path / "a")
    rollout(env, 6)
    with pytest.raises(ValueError, match="applied twice"):
        Pipeline.of(env).replay(recording.load_episodes(tmp_path / "a")[0])
    steep = functools.partial(wrappers.MapActionWrapper, function=lambda action: 9 * action)
    env, _, stored = recorded(
        tmp_path / "b", lambda e: wrappers.SquashActionWrapper(e, "tanh"), steep
    )
    with pytest.raises(envkit.UnsupportedError, match="under SquashActionWrapper"):
        Pipeline.of(env.environment).replay(stored)


def test_each_replayed_episode_has_its_own_noise_and_the_same_each_time(tmp_path):
    source = recording.EpisodeRecorder(fakes.ContinuousEnvironment(episode_length=3), tmp_path)
    env = wrappers.ObservationNoiseWrapper(source, 1, seed=0)
    rollout(env, 8)
    first, second = recording.load_episodes(tmp_path)
    np.testing.assert_array_equal(first.observation, second.observation)
    one, other, again = (Pipeline.of(env).replay(x).observation for x in (first, second, first))
    assert (one != other).all() and (one == again).all()


def test_a_pipeline_wraps_its_own_task_in_gymnasium_whatever_its_rewards_dtype():
    def task():
        return fakes.ContinuousEnvironment(dtype=np.float32)

    pipeline = Pipeline.of(wrappers.FrameStackingWrapper(task(), 2))
    assert pipeline.source_spec.rewards.dtype == np.float32
    robot = pipeline.wrap(envkit.to_gymnasium(task()))
    robot.reset()
    assert robot.step([0]).reward.dtype == np.float32
