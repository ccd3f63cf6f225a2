"""The paths and names that Acme's users import, and the parts that only they need."""

import base64
import copy
import importlib
import pickle
import subprocess
import sys
import threading

import dm_env
import numpy as np
import pytest

import envkit
from envkit import loops, specs, wrappers
from envkit.testing import fakes
from envkit_tests.sources import Extended, Extending, acting, observing
from envkit_tests.suites.games import gym_game

HOMES = {
    "specs": "Array BoundedArray DiscreteArray EnvironmentSpec make_environment_spec",
    "environment_loop": "EnvironmentLoop",
    "loops": "Counter",
    "testing.fakes": "Environment DiscreteEnvironment NestedDiscreteEnvironment "
    "ContinuousEnvironment Actor VariableSource Learner transition_iterator "
    "transition_iterator_from_spec fake_atari_wrapped",
    "wrappers.action_repeat": "ActionRepeatWrapper",
    "wrappers.atari_wrapper": "AtariWrapper BaseAtariWrapper",
    "wrappers.atari_wrapper_dopamine": "AtariWrapperDopamine",
    "wrappers.base": "EnvironmentWrapper wrap_all",
    "wrappers.canonical_spec": "CanonicalSpecWrapper",
    "wrappers.concatenate_observations": "ConcatObservationWrapper",
    "wrappers.delayed_reward": "DelayedRewardWrapper",
    "wrappers.expand_scalar_observation_shapes": "ExpandScalarObservationShapesWrapper",
    "wrappers.frame_stacking": "FrameStackingWrapper FrameStacker",
    "wrappers.gym_wrapper": "GymWrapper GymAtariAdapter AtariDopamineWrapper",
    "wrappers.mujoco": "MujocoPixelWrapper",
    "wrappers.multiagent_dict_key_wrapper": "MultiagentDictKeyWrapper",
    "wrappers.noop_starts": "NoopStartsWrapper",
    "wrappers.observation_action_reward": "ObservationActionRewardWrapper OAR",
    "wrappers.open_spiel_wrapper": "OpenSpielWrapper OLT",
    "wrappers.single_precision": "SinglePrecisionWrapper",
    "wrappers.step_limit": "StepLimitWrapper",
    "wrappers.video": "VideoWrapper MujocoVideoWrapper",
}


@pytest.mark.parametrize("path", HOMES)
def test_module_paths(path):
    module = importlib.import_module(f"envkit.{path}")
    for name in HOMES[path].split():
        assert getattr(module, name).__name__ == name
        assert not path.startswith("wrappers") or getattr(wrappers, name) is getattr(module, name)


def test_module_constants():
    atari = wrappers.atari_wrapper
    assert (atari.RGB_INDEX, atari.LIVES_INDEX, atari.NUM_COLOR_CHANNELS) == (0, 1, 3)
    assert envkit.environment_loop.EnvironmentLoop is envkit.EnvironmentLoop


def test_lists_become_dicts_in_the_order_of_their_indices():
    number = specs.Array((), float)
    spec = specs.EnvironmentSpec([number] * 12, [specs.DiscreteArray(12)] * 12, (number,), number)
    script = [dm_env.restart([*range(12)]), dm_env.termination((5,), [0] * 12)]
    source = fakes.ScriptedEnvironment(script, spec)
    env = wrappers.MultiagentDictKeyWrapper(source)
    assert env.reset().observation == {str(index): index for index in range(12)}
    assert env.step({str(index): index for index in range(12)}).reward == (5,)
    assert source.actions == [[*range(12)]]
    env.reset()
    with pytest.raises(envkit.SpecError, match="MultiagentDictKeyWrapper: action: missing keys"):
        env.step({"0": 0})


@pytest.mark.extras
def test_mujoco_pixels_are_the_cameras_frame():
    env = wrappers.MujocoPixelWrapper(
        envkit.load("control:walker:walk"), height=20, width=30, camera_id=1
    )
    np.testing.assert_array_equal(env.reset().observation, env.physics.render(20, 30, camera_id=1))


def test_a_counter_passes_prefixed_counts_on_at_intervals():
    parent = loops.Counter()
    parent.increment(learner_steps=7)
    child = loops.Counter(parent, "actor", time_delta=1000)
    assert child.increment(steps=2) == {"learner_steps": 7, "actor_steps": 2}
    assert child.increment(steps=3) == {"learner_steps": 7, "actor_steps": 5}
    assert parent.get_counts()["actor_steps"] == 2
    saved = child.save()
    child.increment(steps=100)
    child.restore(saved)
    assert child.get_counts() == parent.get_counts() == {"learner_steps": 7, "actor_steps": 5}

    only = loops.Counter(parent, "actor", 0, return_only_prefixed=True)
    assert only.increment(steps=1) == {"steps": 6}
    assert [c.get_steps_key() for c in (parent, child, only)] == ["steps", "actor_steps", "steps"]
    for twin in (copy.deepcopy(only), pickle.loads(pickle.dumps(only))):
        assert twin.increment(steps=1) == {"steps": 7}


def test_threads_lose_no_count():
    class Slow(int):
        def __radd__(self, other):
            threading.Event().wait(0.0002)
            return other + int(self)

    parent = loops.Counter()
    child = loops.Counter(parent, time_delta=0.001)
    threads = [
        threading.Thread(target=lambda: [child.increment(n=Slow(1)) for _ in range(50)])
        for _ in range(4)
    ]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert child.get_counts() == {"n": 200}


def test_the_loops_durations(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def taking(seconds, function):
        def call(*args):
            clock[0] += seconds
            return function(*args)

        return call

    env, rows = fakes.DiscreteEnvironment(episode_length=4), []
    actor = fakes.Actor(specs.make_environment_spec(env))
    env.reset, env.step = taking(5, env.reset), taking(2, env.step)
    actor.select_action, actor.update = taking(3, actor.select_action), taking(1, actor.update)
    logger = type("Logger", (), {"write": rows.append})
    envkit.EnvironmentLoop(env, actor, logger=logger).run(1)
    keys = ("env_reset_duration_sec", "env_step_duration_sec", "select_action_duration_sec")
    assert [rows[0][key] for key in (*keys, "episode_duration")] == [5, 2, 3, 29]


@pytest.mark.parametrize(("ending", "last"), [(None, 0.5), ("truncation", 1), ("termination", 0)])
def test_a_fakes_own_values_hold_at_last(ending, last):
    class Own(fakes.ContinuousEnvironment):
        def _generate_fake_observation(self):
            return np.float32([self._step])

        def _generate_fake_reward(self):
            return np.float32(3)

        def _generate_fake_discount(self):
            return np.float32(0.5)

    env = Own(episode_length=2, ending=ending)
    env.reset()
    assert [tuple(env.step([0])[1:]) for _ in range(2)] == [(3, 0.5, 1), (3, last, 2)]


def test_fake_variables_and_learner():
    assert fakes.VariableSource().get_variables(["policy"]) == [[]]
    assert fakes.VariableSource({"a": 1, "b": 2}, None, False).get_variables("ba") == [2, 1]
    barrier, found = threading.Barrier(2), []
    learner = fakes.Learner(5, barrier)
    thread = threading.Thread(target=lambda: found.extend(learner.get_variables(["policy"])))
    thread.start()
    learner.step()
    assert found == []
    barrier.wait(10)
    thread.join()
    assert (found, learner.step_counter) == ([5], 1)


def test_fake_transitions_and_atari():
    env = fakes.fake_atari_wrapped(3, oar_wrapper=True)
    spec = env.observation_spec().observation
    assert spec == specs.BoundedArray((84, 84, 4), np.float32, 0, 1)
    assert env.action_spec().num_values == 18
    assert [env.step(0).last() for _ in range(4)] == [False, False, False, True]
    batches = fakes.transition_iterator(env)(5)
    first, second = next(batches), next(batches)
    assert first.next_observation.observation.shape == (5, 84, 84, 4)
    assert (first.action.dtype, first.reward.shape, first.extras) == (np.int32, (5,), ())
    assert not np.shares_memory(first.reward, second.reward)


@pytest.mark.extras
@pytest.mark.parametrize(("figsize", "size"), [((20, 30), (30, 20)), (100, (80, 60))])
def test_video_arguments(tmp_path, figsize, size):
    import imageio_ffmpeg

    screen = specs.BoundedArray((300, 400, 3), np.uint8, 0, 255)
    options = {"process_path": lambda path, part: f"{path}/run/{part}", "figsize": figsize}
    source = observing(screen, screen.generate_value())
    with wrappers.VideoWrapper(
        source, path=tmp_path, record_every=1, to_html=True, **options
    ) as env:
        env.reset()
        env.step(0)
    (page,) = (tmp_path / "run" / "videos").iterdir()
    assert page.name == "episode_0001.html"
    video = tmp_path / "video.mp4"
    video.write_bytes(base64.b64decode(page.read_text().split("base64,")[1].split('"')[0]))
    facts, *frames = imageio_ffmpeg.read_frames(video)
    assert (facts["size"], len(frames)) == (size, 2)


MOVES = [[1], np.array([1]), [np.array([1])], [np.array(1)], (np.int32(1),)]


@pytest.mark.parametrize("move", MOVES)
def test_a_list_of_one_move_in_any_form(move):
    source = acting([specs.DiscreteArray(3, np.int64)])
    env = wrappers.NoopStartsWrapper(source, move, noop_max=5, seed=0)
    env = wrappers.SinglePrecisionWrapper(wrappers.ActionRepeatWrapper(env, 2))
    env.reset()
    env.step(move)
    assert source.actions == [[1]] * (np.random.RandomState(0).randint(6) + 2)
    with pytest.raises(envkit.SpecError):
        env.step(np.array([1, 2]))


@pytest.mark.extras
@pytest.mark.parametrize("move", MOVES)
def test_real_games_take_them(move):
    from open_spiel.python import rl_environment

    game = wrappers.OpenSpielWrapper(rl_environment.Environment("tic_tac_toe"))
    for env in (game, wrappers.SinglePrecisionWrapper(game), envkit.load("openspiel:tic_tac_toe")):
        env.reset()
        assert env.step(move).observation[1].legal_actions.tolist() == [1, 0, *[1] * 7]
    for source in (wrappers.GymAtariAdapter(gym_game()), envkit.load("atari:pong")):
        env = wrappers.AtariWrapper(wrappers.NoopStartsWrapper(source, move, 5, seed=0))
        env.reset()
        assert env.get_info()["episode_frame_number"] == np.random.RandomState(0).randint(6)


def extended(seed=None):
    return wrappers.FrameStackingWrapper(Extending(fakes.CountingEnvironment(2)), 2)


@pytest.mark.parametrize("backend", ["inline", pytest.param("process", marks=pytest.mark.slow)])
def test_members_may_have_further_fields(backend):
    with envkit.batch.make(extended, 2, backend) as batch:
        batch.reset()
        assert [batch.step([0, 0]).reward.tolist() for _ in range(3)] == [[1, 1], [2, 2], [0, 0]]


def test_the_checker_and_pipelines_take_further_fields():
    assert envkit.check(extended, steps=60).ok
    pipeline = envkit.Pipeline.of(extended(), above=Extending)
    first = Extending(fakes.CountingEnvironment(2)).reset()
    for found in (
        pipeline.observe(pipeline.init(), first)[1],
        pipeline.wrap(Extending(fakes.CountingEnvironment(2))).reset(),
    ):
        assert (type(found), found.action, found.observation["step"].shape) == (
            Extended,
            "none",
            (2,),
        )


def test_modules_are_attributes_of_the_package():
    names = [path.split(".")[1] for path in HOMES if path.startswith("wrappers.")]
    code = f"from envkit import wrappers; [getattr(wrappers, name) for name in {names}]"
    subprocess.run([sys.executable, "-c", code], check=True)
