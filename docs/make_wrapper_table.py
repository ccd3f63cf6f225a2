"""Writes the tables in docs/wrappers.md: `python -m docs.make_wrapper_table`.

The words come from `GROUPS`. The marks come from trying each wrapper's cases in the tests.
"""

import inspect
import pathlib
import tempfile

import jax
from dm_env import TimeStep

import envkit
from envkit import recording, wrappers
from envkit.core.bridge import Bridge
from envkit.core.extraction import has_only_transforms
from envkit.core.wrapper import keeps_values
from envkit_tests.contract.catalogue import all_cases
from envkit_tests.trajectories import rollout

PAGE = pathlib.Path(__file__).with_name("wrappers.md")
_ON_BATCHES = (wrappers.EpisodeStatisticsWrapper, wrappers.ActionRepeatWrapper)
START = "<!-- The rest is written by `python -m docs.make_wrapper_table`. -->\n"

# Every wrapper, by what it changes, with a few words. Its docstring says the rest.
GROUPS = {
    "The core four": {
        "ConcatObservationWrapper": "Joins all leaves into one vector",
        "CanonicalSpecWrapper": "Makes actions run from -1 to 1",
        "SinglePrecisionWrapper": "Makes 64-bit values 32-bit",
        "FrameStackingWrapper": "Stacks the last few observations",
    },
    "Observations": {
        "NormalizeObservationWrapper": "Normalises by a running mean and deviation",
        "ScaleObservationWrapper": "Maps bounded values to [0, 1]",
        "CastWrapper": "Changes dtypes",
        "FilterObservationWrapper": "Keeps some leaves",
        "RenameObservationWrapper": "Renames keys",
        "FlattenObservationWrapper": "Makes each leaf a vector",
        "ExpandScalarObservationShapesWrapper": "Gives scalars the shape `(1,)`",
        "ObservationActionRewardWrapper": "Adds the last action and reward",
        "RewardObservationWrapper": "Adds the last reward",
        "TimeoutObservationWrapper": "Adds the share of time left",
        "InfoObservationWrapper": "Adds entries of the info",
        "MultiagentDictKeyWrapper": "Turns lists of agents into dicts",
    },
    "Images": {
        "PixelObservationWrapper": "Adds the rendering to the observation",
        "MujocoPixelWrapper": "Makes a camera's frame the observation",
        "ResizeWrapper": "Resizes to a height and width",
        "DownsampleWrapper": "Shrinks by a ratio",
        "GrayscaleWrapper": "Turns RGB grey",
        "ChannelsFirstWrapper": "Moves channels to the front",
        "ImageToFloatWrapper": "Divides by 255",
        "MaxPoolWrapper": "Takes the maximum of the last frames",
        "PartialFrameStackingWrapper": "Stacks one channel of older frames",
        "AtariWrapper": "Preprocesses Atari as Acme does",
        "AtariWrapperDopamine": "The same, in Dopamine's order",
        "BaseAtariWrapper": "The same, with your own frames",
    },
    "Actions": {
        "ActionRepeatWrapper": "Repeats each action, and sums the rewards",
        "SquashActionWrapper": "Brings actions within bounds, by clipping or tanh",
        "DiscretizeActionWrapper": "Makes continuous actions discrete",
        "OneHotActionWrapper": "Takes discrete actions as one-hot vectors",
        "ButtonActionWrapper": "Makes combinations of buttons one discrete action",
        "ConcatActionWrapper": "Takes one vector for all leaves",
        "FlattenActionWrapper": "Makes each leaf a vector",
        "SelectActionWrapper": "Takes one key of a dict",
    },
    "Rewards": {
        "NormalizeRewardWrapper": "Divides by the return's running deviation",
        "ScaleRewardWrapper": "Multiplies by a number",
        "ClipRewardWrapper": "Clips to a range",
        "SignRewardWrapper": "Keeps only the sign",
        "DelayedRewardWrapper": "Pays sums at intervals",
        "SparseRewardWrapper": "Pays 1 when the info reports success",
        "ThresholdRewardWrapper": "Pays 1 once, on reaching a threshold",
        "AllowBacktrackingWrapper": "Pays only for a new best total",
        "MultiObjectiveRewardWrapper": "Makes a vector of objectives",
    },
    "Starts and ends of episodes": {
        "StepLimitWrapper": "Truncates after a number of steps",
        "LifeLossWrapper": "Gives discount 0 for a lost life",
        "NoopStartsWrapper": "Starts with a random number of no-ops",
        "RandomStartsWrapper": "Starts with random actions",
        "StartActionsWrapper": "Starts with the actions that you list",
        "FixedStartWrapper": "Starts every episode alike",
    },
    "Noise, delays and physics": {
        "ObservationNoiseWrapper": "Adds Gaussian noise to observations",
        "ActionNoiseWrapper": "Adds Gaussian noise to actions",
        "ObservationDelayWrapper": "Shows observations late",
        "ActionDelayWrapper": "Takes actions late",
        "RewardDelayWrapper": "Pays rewards late",
        "DroppedObservationWrapper": "Sometimes zeroes a sensor",
        "DroppedActionWrapper": "Sometimes zeroes an actuator",
        "StuckObservationWrapper": "Sometimes freezes a sensor",
        "StuckActionWrapper": "Sometimes freezes an actuator",
        "StickyActionWrapper": "Sometimes takes the last action again",
        "ActionHoldWrapper": "Keeps an action for several steps",
        "DummyObservationWrapper": "Adds meaningless numbers",
        "SafetyConstraintsWrapper": "Shows which constraints hold",
        "PhysicsParameterWrapper": "Varies the physics between episodes",
    },
    "Watching and recording": {
        "EpisodeStatisticsWrapper": "Keeps returns and lengths",
        "ValidatingWrapper": "Raises at the first bad value",
        "EpisodeRecorder": "Writes episodes to a folder",
        "VideoWrapper": "Films episodes",
        "MujocoVideoWrapper": "Films through a dm_control camera",
        "RetroMovieWrapper": "Saves a retro game's buttons",
    },
    "Your own code": {
        "MapObservationWrapper": "Applies a function to observations",
        "MapActionWrapper": "Applies a function to actions",
        "MapRewardWrapper": "Applies a function to rewards",
        "TransformWrapper": "Applies transforms",
        "StatefulWrapper": "Applies a transform with state",
        "EpisodeWrapper": "A base class with hooks",
        "EnvironmentWrapper": "A base class that only forwards",
    },
    "Bridges": {
        "DmEnvWrapper": "Takes any dm_env",
        "GymWrapper": "Takes a Gymnasium or old gym environment",
        "MultiAgentGymWrapper": "Takes one with several agents",
        "GymAtariAdapter": "Takes Gymnasium's Atari, for `AtariWrapper`",
        "AtariDopamineWrapper": "Takes a game that Dopamine has preprocessed",
        "PettingZooWrapper": "Takes a parallel PettingZoo environment",
        "PettingZooAECWrapper": "Takes a turn-based PettingZoo game",
        "OpenSpielWrapper": "Takes an OpenSpiel game, as Acme does",
    },
}


def classes():
    found = [*map(vars(wrappers).get, wrappers.__all__), recording.EpisodeRecorder]
    return [x for x in found if inspect.isclass(x) and issubclass(x, wrappers.EnvironmentWrapper)]


def _batches(case):
    with envkit.batch.make(case.source, 1) as batch:
        batch.wrap(case.build)


def _pipeline(case):
    source = case.source()
    env = case.build(source)
    rollout(env, 3)  # A normaliser is saved only with some statistics.
    return envkit.Pipeline.of(env, above=source)


def _traces(case):
    pipeline = _pipeline(case)
    source, agent = pipeline.source_spec, pipeline.spec
    fields = (source.rewards, source.discounts, source.observations)
    timestep = TimeStep(1, *map(envkit.specs.default_value, fields))
    jax.eval_shape(pipeline.observe, pipeline.init(), timestep)
    jax.eval_shape(pipeline.act, pipeline.init(), envkit.specs.default_value(agent.actions))


def _saves(case):
    with tempfile.TemporaryDirectory() as folder:
        _pipeline(case).save(f"{folder}/pipeline.json")


def _mark(trial, cases):
    try:
        for case in cases:
            trial(case)
    except envkit.UnsupportedError:
        return "no"
    return "yes"


def _marks(kind, cases):
    if issubclass(kind, Bridge) or kind in (wrappers.EnvironmentWrapper, wrappers.EpisodeWrapper):
        return ["", "", ""]
    if kind in (wrappers.StatefulWrapper, wrappers.TransformWrapper):
        return [_mark(_batches, cases), "yours", "yours"]
    if kind.__name__.startswith("Map"):
        return [_mark(_batches, cases), "yours", _mark(_saves, cases)]
    if has_only_transforms(kind) and kind is not wrappers.EpisodeStatisticsWrapper:
        return [_mark(trial, cases) for trial in (_batches, _traces, _saves)]
    # These are told by their class, so that no emulator is started for a refusal.
    batches = _mark(_batches, cases) if kind in _ON_BATCHES else "no"
    return [batches, *["skipped" if keeps_values(kind) else "no"] * 2]


def _row(kind, words, cases):
    name = kind.__name__
    module = "envkit.wrappers" if name in wrappers.__all__ else "envkit.recording"
    marks = _marks(kind, [case for case in cases if case.wrapper is kind])
    return [f"[`{name}`](api/{module}.md#{module}.{name})", words, *marks]


def _table(rows):
    has_marks = any(row[2] for row in rows)
    head = ["Wrapper", "What it does", "Batch", "jit", "File"][: 5 if has_marks else 2]
    first, *rest = (f"| {' | '.join(row[: len(head)])} |\n" for row in [head, *rows])
    return first + "|---" * len(head) + "|\n" + "".join(rest)


def page():
    kinds, cases = {kind.__name__: kind for kind in classes()}, all_cases()
    unlisted = set(kinds).difference(*GROUPS.values())
    assert not unlisted, f"Add {sorted(unlisted)} to GROUPS in docs/make_wrapper_table.py."
    text = PAGE.read_text().partition(START)[0] + START
    for title, group in GROUPS.items():
        rows = [_row(kinds[name], words, cases) for name, words in group.items()]
        text += f"\n### {title}\n\n{_table(rows)}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
