"""Minari's seeds and reset options replay, and its infos and spaces come back."""

import importlib.util
import shutil
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import recording, wrappers
from envkit.testing import fakes
from envkit_tests.recording.test_minari_import import by_hand, from_buffers, steps
from envkit_tests.trajectories import assert_same
from envkit_tests.versions import installed

pytestmark = pytest.mark.extras


@pytest.fixture(autouse=True)
def own_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.chdir(tmp_path)


def imported(source, *resets):
    """An episode of action 0 for each of `resets`, which are the arguments of a reset."""
    import minari

    # Minari's collector needs JAX, which the floors lack. There, its buffers are filled here.
    collects = importlib.util.find_spec("jax") is not None
    env, buffers = minari.DataCollector(source) if collects else source, []
    for reset in resets:
        if not collects and "minari_autoseed" not in reset.get("options", {}):
            reset = {"seed": 2**64 - 1 - len(buffers), **reset}
        first, rows = env.reset(**reset)[0], []
        while not rows or not any(rows[-1][2:]):
            rows.append(env.step(0)[:4])
        observations, *rest = map(list, zip(*rows, strict=True))
        buffer = dict(zip(("rewards", "terminations", "truncations"), rest, strict=True))
        buffer |= {"observations": [first, *observations], "actions": [0] * len(rows)}
        buffers.append(buffer | reset)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        made = env.create_dataset("tests/made-v0") if collects else from_buffers(buffers, env=env)
    return recording.import_minari(made, "folder")


NARROW = {"low": 0.1, "high": 0.11}


@pytest.mark.parametrize(
    "resets",
    [
        [{}, {}, {}],
        [{"seed": 2**32 + 5}, {"seed": 5}, {"seed": 2**64 - 1}],
        [{"options": NARROW}, {}, {"seed": 1, "options": {"low": -0.11, "high": -0.1}}],
        [{}, {"options": {"minari_autoseed": False, **NARROW}}],
    ],
    ids=["drawn", "given", "options", "no new seed"],
)
def test_seeds_and_options_replay(resets):
    episodes = imported(gymnasium.make("CartPole-v1"), *resets)
    env = envkit.load("gym:CartPole-v1")
    assert recording.find_divergence(episodes, env) is None
    assert abs(env.reset().observation).max() <= 0.05  # The options are gone again.
    assert recording.find_divergence("folder", "gym:CartPole-v1") is None
    env.unwrapped.gravity = 9.0
    assert recording.find_divergence(episodes, wrappers.ValidatingWrapper(env)).step == 1
    again = recording.import_minari(recording.export_minari(episodes, "tests/again-v0"), "again")
    assert recording.find_divergence(again, "gym:CartPole-v1") is None


def test_a_dataset_collected_from_a_view_replays():
    def noisy():
        return wrappers.ObservationNoiseWrapper(envkit.load("gym:CartPole-v1"), 0.01)

    episodes = imported(envkit.to_gymnasium(noisy()), {}, {"options": NARROW})
    assert recording.find_divergence(episodes, noisy) is None


class Goal(gymnasium.Env):
    observation_space, action_space = spaces.Box(-9, 9, (2,), float), spaces.Discrete(2)

    def __init__(self, seed=None):
        self.level = np.random.default_rng(seed).random()

    def reset(self, *, seed=None, options=None):
        self.options, self.steps = options, 0
        return np.zeros(2), {}

    def step(self, action):
        self.steps += 1  # Minari 0.5.0 stores a lone step's action without its axis.
        return np.zeros(2), self.level, self.steps == 2, False, {}


def test_options_keep_their_types_and_the_source_is_not_built_again(monkeypatch):
    task = gymnasium.envs.registration.EnvSpec("Goal-v0", f"{__name__}:Goal")
    monkeypatch.setitem(gymnasium.registry, "Goal-v0", task)
    options = {"goal": {"at": np.float32([0.1, 2]), "size": np.uint8(3)}, "gain": 0.5, "name": "a"}
    episodes = imported(gymnasium.make("Goal-v0", seed=3), {"options": options})
    env = envkit.load("gym:Goal-v0", seed=3)
    assert recording.find_divergence(episodes, env) is None
    found = env.unwrapped.options
    assert_same(found["goal"], options["goal"])
    assert (type(found["gain"]), found["gain"], found["name"]) == (float, 0.5, "a")
    again = recording.export_minari(episodes, "tests/again-v0")
    about = next(iter(again.storage.get_episode_metadata([0])))
    assert_same(about["options"]["goal"], options["goal"])


def test_options_that_cannot_be_given_are_refused():
    episodes = recording.import_minari(by_hand(steps(seed=1, options={"level": 3})), "folder")
    with pytest.raises(envkit.UnsupportedError, match="only a Gymnasium source"):
        recording.find_divergence(episodes, fakes.ReplayEnvironment("folder"))


def test_options_too_large_for_a_zip_comment_replay_and_come_back(tmp_path):
    options = {"map": np.random.default_rng(0).random(4000, np.float32)}
    buffer = steps(observations=np.zeros((3, 2)), rewards=[0.0, 0.0], seed=1, options=options)
    dataset = from_buffers(
        [buffer], observation_space=Goal.observation_space, action_space=Goal.action_space
    )
    episodes, source = recording.import_minari(dataset, "folder"), Goal()
    source.level = 0.0
    assert recording.find_divergence(episodes, wrappers.GymWrapper(source)) is None
    assert_same(source.options, options)
    again = recording.export_minari(episodes, "tests/again-v0")
    assert_same(next(iter(again.storage.get_episode_metadata([0])))["options"], options)
    shutil.rmtree(tmp_path / "folder" / "runs")
    with pytest.raises(FileNotFoundError, match="lacks its Minari metadata"):
        recording.export_minari("folder", "tests/lacking-v0")


@pytest.mark.filterwarnings("ignore:import_minari")
def test_metadata_that_could_not_be_read_again_is_refused(tmp_path):
    dataset = by_hand(steps(infos={"map": np.zeros(25 << 20, np.uint8)}))
    with pytest.raises(envkit.UnsupportedError, match=r"episode 0 .* 32 MiB\. Give those infos"):
        recording.import_minari(dataset, "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["minari"]


def test_what_hdf5_cannot_hold_is_refused_and_goes_to_arrow():
    infos = {"goal": [None, "a", "b"], "speed": list(np.float32([1, 2, 3]))}
    box, choice = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    dataset = from_buffers(
        [steps(infos=infos)], observation_space=box, action_space=choice, data_format="arrow"
    )
    with pytest.warns(UserWarning, match="infos/goal"):
        episodes = recording.import_minari(dataset, "folder")
    with pytest.raises(envkit.UnsupportedError, match=r'cannot store \S+npz.*data_format="arrow"'):
        recording.export_minari(episodes, "tests/again-v0")
    again = recording.export_minari(episodes, "tests/again-v0", data_format="arrow")[0].infos
    assert again["goal"].tolist() == [None, "a", "b"]
    assert_same(again["speed"], np.float32([1, 2, 3]))


def test_an_info_that_some_episodes_lack_comes_back_for_the_others():
    infos = [
        {"all": [1, 2, 3], "deep": {"word": ["a", "b", "c"]}, "late": [5, 6]},
        {"all": [4, 5, 6], "pair": np.ones((3, 2), np.float32), "late": [7, 8, 9]},
    ]
    dataset = by_hand(*(steps(infos=info) for info in infos))
    episodes = recording.import_minari(dataset, "folder")
    assert [e.info["deep"]["word"].tolist() for e in episodes] == [["a", "b", "c"], [""] * 3]
    has = episodes[0].info["envkit"]["has"]
    assert set(has) == {"deep", "late", "pair"}
    assert (has["late"].tolist(), has["pair"].tolist()) == ([False, True, True], [False] * 3)
    again = recording.export_minari(episodes, "tests/again-v0")
    for ours, theirs in zip(again, dataset, strict=True):
        assert set(ours.infos.pop("envkit")) == {"discount", "interrupted"}
        np.testing.assert_equal(ours.infos, theirs.infos)
    assert again[1].infos["pair"].dtype == np.float32


@pytest.mark.parametrize(
    "other",
    [
        {"x": [1, 2, 3]},
        np.ones((3, 1), np.float16),
        [1],
        1,
        ["a", "é"],
        np.ones(2 << 20, np.uint8),
        np.ones((3, 0, 2)),
    ],
    ids=["nested", "shape", "short", "scalar", "text", "large", "empty"],
)
def test_an_info_of_no_one_form_is_named_and_comes_back(other):
    dataset = by_hand(steps(infos={"odd": [1, 2, 3]}), steps(infos={"odd": other}))
    with pytest.warns(UserWarning, match="infos/odd is not numbers or text of one shape"):
        episodes = recording.import_minari(dataset, "folder")
    assert not isinstance(episodes[0].info.get("odd"), np.ndarray)
    for ours, theirs in zip(
        recording.export_minari(episodes, "tests/again-v0"), dataset, strict=True
    ):
        assert_same(ours.infos["odd"], theirs.infos["odd"])


def every_space():
    parts = [
        ("z", spaces.Box(-np.inf, np.float32([1, np.inf]))),
        ("flags", spaces.Box(0, 1, (2,), bool)),
        ("like_bits", spaces.Box(0, 1, (2,), np.int8)),
        ("count", spaces.Box(0, 5, (), np.int64)),
        ("half", spaces.Box(-1, 1, (), np.float16)),
        ("pair", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Discrete(1)])),
        ("word", spaces.Text(4, min_length=2, charset="abé")),
    ]
    if installed("minari").release >= (0, 5, 3):
        parts += [
            ("bits", spaces.MultiBinary(3)),
            ("grid", spaces.MultiBinary([2, 3])),
            ("dials", spaces.MultiDiscrete([[2, 5]], np.int32, start=[[-1, 4]])),
        ]
    if installed("minari").release >= (0, 6):
        parts += [("small", spaces.Discrete(3, dtype=np.int16))]
    return spaces.Dict(parts)


class Sampled(gymnasium.Env):
    def __init__(self):
        self.observation_space, self.action_space = every_space(), every_space()

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


def test_every_space_survives_export_import_and_export():
    with recording.EpisodeRecorder(wrappers.GymWrapper(Sampled()), "own") as env:
        env.reset(), env.step(envkit.specs.sample(env.action_spec(), 0))
    first = recording.export_minari("own", "tests/first-v0")
    again = recording.export_minari(recording.import_minari(first, "folder"), "tests/again-v0")
    for dataset in (first, again):
        assert dataset.observation_space == dataset.action_space == every_space()
        if installed("minari").release >= (0, 6):  # An earlier one sorts the keys as it loads.
            assert list(dataset.observation_space) == list(every_space())
    np.testing.assert_equal(again[0].observations, first[0].observations)
