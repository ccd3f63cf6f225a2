import copy
import pickle

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import recipes, specs, wrappers
from envkit.core.stack import find_layer
from envkit.suites.atari import AleWrapper
from envkit_tests.suites.games import gym_game
from envkit_tests.trajectories import assert_same, rollout

pytestmark = pytest.mark.extras
STYLES = ["acme", "dopamine", "baselines"]


def actions(count, choices=4):
    return np.random.default_rng(0).integers(choices, size=count).tolist()


@pytest.mark.parametrize("game", ["Pong", "SpaceInvaders"])
def test_dopamine_frames_equal_gymnasiums_byte_for_byte(game):
    theirs = gymnasium.wrappers.AtariPreprocessing(gym_game(game, 108_000), noop_max=0)
    ours = recipes.atari(game, "dopamine", sticky_actions=False)
    assert_same(ours.reset().observation, theirs.reset(seed=0)[0])
    for action in actions(150):
        timestep, (frame, reward, *_) = ours.step(action), theirs.step(action)
        assert_same(timestep.observation, frame)
        assert timestep.reward == reward


def test_the_bridges_own_skip_equals_the_general_wrappers():
    options = {"seed": 0, "max_num_frames_per_episode": 102, "noop_max": 3}
    fast = envkit.load("atari:space_invaders", frameskip=4, max_pool=True, **options)
    general = wrappers.MaxPoolWrapper(envkit.load("atari:space_invaders", **options))
    assert_same(rollout(fast, 60), rollout(wrappers.ActionRepeatWrapper(general, 4), 60))


@pytest.mark.parametrize("wrapper", [wrappers.AtariWrapper, wrappers.AtariWrapperDopamine])
def test_acmes_wrappers_against_the_formula(wrapper):
    import cv2
    from PIL import Image

    raw = gym_game(frames=99)
    raw.reset(seed=0)
    adapted = wrapper(wrappers.GymAtariAdapter(gym_game(frames=99), seed=0), scale_dims=(60, 50))
    loaded = wrapper(
        envkit.load("atari:breakout", repeat_action_probability=0), scale_dims=(60, 50)
    )
    assert adapted.action_spec() == specs.DiscreteArray(4, np.int32)
    previous = adapted.reset().observation
    assert previous.shape == (60, 50, 4) and not previous[..., :3].any()
    loaded.reset()
    for action in actions(10):
        screens = np.array([raw.step(action)[0] for _ in range(4)][2:])
        if wrapper is wrappers.AtariWrapper:
            grey = np.tensordot(screens.max(0), [0.299, 0.587, 1 - (0.299 + 0.587)], 1)
            frame = np.array(Image.fromarray(grey.astype("uint8")).resize((50, 60), Image.BILINEAR))
        else:
            grey = (screens @ [0.2989, 0.587, 0.114]).max(0).round().astype("uint8")
            frame = cv2.resize(grey, (50, 60), interpolation=cv2.INTER_AREA)
        previous = np.dstack([previous[..., 1:], frame])
        assert_same([env.step(action).observation for env in (adapted, loaded)], [previous] * 2)
    assert_same(adapted.get_raw_observation(), screens.max(0))


def test_acmes_options():
    env = wrappers.AtariWrapper(
        envkit.load("atari:breakout", seed=0),
        zero_discount_on_life_loss=True,
        expose_lives_observation=True,
        max_episode_len=201,
        max_abs_reward=0.5,
        to_float=True,
        grayscaling=False,
        flatten_frame_stack=True,
    )
    _, *steps = [env.step(1) for _ in range(52)]
    assert env.observation_spec()[0] == specs.BoundedArray((84, 84, 12), float, 0, 1)
    lives = np.array([5, *(t.observation[1] for t in steps)])
    assert lives[-1] < 5
    assert [t.discount for t in steps] == (np.diff(lives) == 0).tolist()
    assert steps[-1].last() and env.game_frames == 201
    with pytest.raises(ValueError, match="pooled_frames must be"):
        wrappers.AtariWrapper(env.environment, action_repeats=1)


def test_baselines_frames_against_the_formula():
    import cv2

    def warp(screens):
        grey = cv2.cvtColor(np.maximum(*screens[-2:]), cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (84, 84), interpolation=cv2.INTER_AREA)

    env, raw = recipes.atari("breakout", "baselines", seed=0), gym_game(frames=999)
    first = env.reset().observation
    raw.reset(seed=0)
    noops = env.game_frames - 8
    frame = warp([raw.step(action)[0] for action in [0] * noops + [1] * 4 + [2] * 4])
    assert 1 <= noops <= 30
    assert_same(first, np.dstack([frame] * 4))
    second = warp([raw.step(3)[0] for _ in range(4)])
    assert_same(env.step(3).observation, np.dstack([frame, frame, frame, second]))


def test_the_true_score_is_readable_beneath_clipping_and_lost_lives():
    env = recipes.atari("space_invaders", "baselines", seed=0)
    env.reset()
    clipped, ends, scores = 0, 0, [0]
    for action in actions(3000, 6):
        timestep = env.step(action)
        clipped, ends = clipped + (timestep.reward or 0), ends + timestep.last()
        scores.append(env.game_score)
        if env.game_over:
            break
    assert ends == 3 and env.game_frames == env.ale.getEpisodeFrameNumber()
    assert clipped == np.count_nonzero(np.diff(scores)) and env.game_score >= 5 * clipped > 0
    assert env.get_info()["game_score"] == env.game_score
    score = env.game_score
    env.reset()
    assert env.last_game_score == score
    assert env.game_score == 0 and env.game_frames < 40 < env.total_frames


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.usefixtures("no_seed_notes")
def test_each_style_passes_check_and_is_rebuilt_from_its_config(style):
    def make(seed):
        return recipes.atari("breakout", style, seed=seed, max_num_frames_per_episode=90)

    report = envkit.check(make, steps=60)
    assert report.ok and report.episodes, report
    env = make(1)
    twin = envkit.from_config(envkit.config.to_config(env))
    expected = rollout(env, 40)
    assert_same(rollout(twin, 40), expected)
    env.reseed(1)
    env.reset()
    rng = np.random.default_rng(0)
    again = [specs.sample(env.action_spec(), rng) for _ in range(40)]
    assert_same([env.step(action) for action in again[1:]], expected[1:])


def test_snapshots_and_copies_are_exact_with_sticky_actions():
    env = recipes.atari("space_invaders", "baselines", sticky_actions=True, seed=0)
    rollout(env, 50)
    snapshot, screen = env.snapshot(), env.render()
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = rollout(env, 60, seed=1)
    for twin in (*twins, env, env):
        if twin is env:
            env.restore(snapshot)
        assert_same(twin.render(), screen)
        assert_same(rollout(twin, 60, seed=1), expected)


def test_sticky_actions_and_noops_follow_the_seed():
    env = envkit.load("atari:pong", seed=0, obs_type="ram", noop_max=3)
    assert {env.reset() and env.game_frames for _ in range(20)} == {1, 2, 3}
    taken, act = [], env.environment.act
    env.environment.act = lambda action: taken.append(action) or act(action)
    for step in range(600):
        env.step(step % 6)
    assert 0.2 < np.mean(np.diff(taken) == 0) < 0.3


def test_dopamines_bridge_drops_the_channel_and_truncates():
    source = gymnasium.wrappers.AtariPreprocessing(gym_game(), 0, grayscale_newaxis=True)
    env = wrappers.AtariDopamineWrapper(source, 2)
    last = [env.step(0) for _ in range(3)][-1]
    assert last.last() and last.discount == 1 and last.observation.shape == (84, 84)
    with pytest.raises(envkit.UnsupportedError, match="AtariDopamineWrapper cannot be copied"):
        copy.deepcopy(env)


@pytest.mark.parametrize(
    ("game", "arguments", "message"),
    [
        ("pongg", {}, "Did you mean 'pong'"),
        ("combat", {}, "two players"),
        ("pong", {"mode": 99}, "mode must be one of"),
        ("pong", {"style": "deepmind"}, "style must be"),
        ("pong", {"sticky_action": True}, "Did you mean 'sticky_actions'"),
        ("pong", {"full_actions": True}, "'full_action_space'"),
    ],
)
def test_mistakes_are_explained(game, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        recipes.atari(game, **arguments)


def to_last(env, action):
    timestep, gained = env.reset(), 0.0
    while not timestep.last():
        assert not env.game_over
        timestep = env.step(action)
        gained += float(timestep.reward)
    return gained


def invaders(**arguments):
    return envkit.load("atari:space_invaders", seed=0, **arguments)


@pytest.mark.parametrize(
    "build",
    [
        lambda: recipes.atari("space_invaders", "dopamine", life_loss="restart", seed=0),
        lambda: wrappers.StepLimitWrapper(invaders(frameskip=4), 150),
        lambda: wrappers.AtariWrapper(invaders(), max_episode_len=600),
        lambda: wrappers.FixedStartWrapper(wrappers.LifeLossWrapper(invaders(frameskip=4)), 0),
    ],
)
def test_a_game_that_a_wrapper_ends_is_over_and_keeps_its_score(build):
    env = build()
    gained = to_last(env, 1)
    assert env.game_over and env.get_info()["game_over"] and env.get_info()["lives"] > 0
    env.reset()
    assert env.last_game_score == gained > 0 and not env.game_over


def test_a_game_that_goes_on_after_a_life_is_not_over():
    env = wrappers.StepLimitWrapper(wrappers.LifeLossWrapper(invaders(frameskip=4)), 10_000)
    to_last(env, 1)
    assert not env.game_over and env.last_game_score is None


def test_total_frames_count_the_run_under_a_fixed_start():
    env = wrappers.FixedStartWrapper(invaders(max_num_frames_per_episode=7), 0)
    for _ in range(2):
        for frames in (7, 14, 21):
            to_last(env, 0)
            assert env.total_frames == frames
        env.reseed(0)


def test_dreamers_time_limit_may_pass_the_emulators():
    env = recipes.dreamer("atari_pong", state_only=True, time_limit=200_000, noop_max=0)
    env.reset()
    find_layer(env, AleWrapper).game_frames = 107_999
    assert env.step(np.eye(6)[0]).mid()


def test_an_error_after_a_frame_ends_the_episode(monkeypatch):
    env = invaders()
    env.reset()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(env, "_observe", lambda: 1 / 0)
        env.step(0)
    assert env.step(0).first()


def test_the_acme_style_is_the_stack_of_acmes_baselines():
    ours = recipes.atari("pong", seed=0)
    game = envkit.load("atari:pong", seed=0, full_action_space=True)
    theirs = wrappers.SinglePrecisionWrapper(wrappers.AtariWrapper(game, to_float=True))
    assert ours.action_spec().num_values == 18
    assert_same(rollout(ours, 20), rollout(theirs, 20))
    assert recipes.atari("pong", full_action_space=False).action_spec().num_values == 6
