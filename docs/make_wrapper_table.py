"""Writes the table in docs/wrappers.md: `python -m docs.make_wrapper_table`.

The words come from each wrapper's docstring. The marks come from trying its cases in the tests.
"""

import inspect
import pathlib
import tempfile

import jax
from dm_env import TimeStep

import envkit
from envkit import recording, wrappers
from envkit.core.bridge import Bridge
from envkit.core.taking import has_only_transforms
from envkit.core.wrapper import keeps_values
from envkit_tests.contract.catalogue import all_cases
from envkit_tests.trajectories import rollout

PAGE = pathlib.Path(__file__).with_name("wrappers.md")
_ON_BATCHES = (wrappers.EpisodeStatisticsWrapper, wrappers.ActionRepeatWrapper)
START = "| Wrapper | What it does | What it does to the specs | Batches | Traces | Saves | Seed |\n"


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


def _row(kind, cases):
    paragraphs = [" ".join(text.split()) for text in inspect.cleandoc(kind.__doc__).split("\n\n")]
    (specs,) = (text.removeprefix("Specs: ") for text in paragraphs if text.startswith("Specs: "))
    seed = "yes" if "seed" in inspect.signature(kind.__init__).parameters else ""
    cells = [f"`{kind.__name__}`", paragraphs[0], specs[0].upper() + specs[1:]]
    return f"| {' | '.join([*cells, *_marks(kind, cases), seed])} |\n"


def page():
    every = all_cases()
    kinds = sorted(classes(), key=lambda kind: kind.__name__.lower())
    rows = (_row(kind, [case for case in every if case.wrapper is kind]) for kind in kinds)
    return PAGE.read_text().partition(START)[0] + START + "|---" * 7 + "|\n" + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page())
