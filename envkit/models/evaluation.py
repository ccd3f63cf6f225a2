"""Runs one agent in the real and the simulated environment, and measures the model's error."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from dm_env import StepType

from envkit._arguments import optional_seed, whole_number
from envkit._extras import require
from envkit._types import FilePath, SpecTree, TimeStep
from envkit.core.batch import one_dm_env
from envkit.core.returns import ReturnCounter, by_part, total
from envkit.models.planner import Planner
from envkit.models.simulated import SimulatedEnvironment
from envkit.models.starts import padded
from envkit.specs.printing import columns
from envkit.wrappers.step_limit import limits_in

_OWNER = "evaluate"


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` returns. It prints as a table. Index h of an error is h + 1 steps ahead.

    Attributes:
        real_returns: Each real episode's return. Agents or objectives have a column each.
        simulated_returns: The return from the same start in the model. It is NaN if the episode
            ended within the real frames that the model starts from.
        observation_error: The root mean square error, over all numbers of the observation.
        reward_error: The same for the reward.
        termination_error: The share of steps at which the model is wrong about termination.
        counts: How many predictions each horizon's errors rest on.
    """

    real_returns: Any
    simulated_returns: Any
    observation_error: Any
    reward_error: Any
    termination_error: Any
    counts: Any

    def table(self) -> str:
        """Both returns, and a row of errors for each horizon."""
        returns = [("return", "mean", "deviation", "episodes")]
        for name, values in self._returns():
            known = values[~np.isnan(values)]
            figures = (known.mean(), known.std()) if len(known) else (np.nan, np.nan)
            returns.append((name, f"{figures[0]:.4g}", f"{figures[1]:.4g}", str(len(known))))
        errors = [["horizon", "observation", "reward", "termination", "predictions"]]
        for index, count in enumerate(self.counts):
            cells = [f"{values[index]:.4g}" for _, values in self._errors()]
            errors.append([str(index + 1), *cells, str(count)])
        return f"{columns(returns)}\n\n{columns(errors)}"

    def plot(self, path: FilePath | None = None) -> Any:
        """A matplotlib figure of the returns and the errors, saved at `path` if one is given."""
        figure = require("matplotlib.figure", "plot").Figure((13, 3.2), layout="constrained")
        first, *others = panels = figure.subplots(1, 4)
        episodes = np.arange(1, len(self.real_returns) + 1)
        width = 0.8 / len(self._returns())
        for index, (name, values) in enumerate(self._returns()):
            first.bar(episodes - 0.4 + (index + 0.5) * width, values, width, label=name)
        first.set(title="Return", xlabel="episode")
        first.margins(y=0.25)
        first.legend(ncols=2, loc="upper center")
        for axes, (title, values) in zip(others, self._errors(), strict=True):
            axes.plot(np.arange(1, len(values) + 1), values, marker=".", clip_on=False)
            axes.set(title=title, xlabel="steps ahead", ylim=(0, None))
        for axes in panels:
            axes.xaxis.get_major_locator().set_params(integer=True)
        if path is not None:
            figure.savefig(path)
        return figure

    def _returns(self) -> list[tuple[str, Any]]:
        both = [("real", self.real_returns), ("simulated", self.simulated_returns)]
        if self.real_returns.ndim == 1:
            return both
        parts = range(self.real_returns.shape[1])
        return [(f"{name} {i}", values[:, i]) for i in parts for name, values in both]

    def _errors(self) -> list[tuple[str, Any]]:
        return [
            ("Observation error (RMS)", self.observation_error),
            ("Reward error (RMS)", self.reward_error),
            ("Termination error (share)", self.termination_error),
        ]

    def __str__(self) -> str:
        return self.table()


class _Run(NamedTuple):
    """An episode. Action t leads from timestep t to the next."""

    timesteps: list[TimeStep]
    actions: list[Any]

    def total(self, reward_spec: SpecTree) -> Any:
        """The return, or each agent's or objective's."""
        counter = ReturnCounter(reward_spec, _OWNER)
        for timestep in self.timesteps[1:]:
            counter.add(timestep.reward)
        return np.squeeze([*by_part(counter.total).values()])


def _terminates(timestep: TimeStep) -> bool:
    return timestep.last() and not total(timestep.discount)


def _finish(agent: Any, env: Any, run: _Run, limit: float, own: SimulatedEnvironment) -> _Run:
    """Shows the agent the episode so far, and lets it play the rest in `env`."""
    act = getattr(agent, "select_action", agent)
    observe = getattr(agent, "observe", lambda *_: None)
    if hasattr(agent, "observe_first"):
        agent.observe_first(run.timesteps[0])
    for action, timestep in zip(run.actions, run.timesteps[1:], strict=True):
        observe(action, timestep)
    while not run.timesteps[-1].last() and len(run.actions) < limit:
        action = own._rows.actions.read_one(act(run.timesteps[-1].observation))
        run.actions.append(action)
        run.timesteps.append(_kept(env.step(action), own))
        timestep = run.timesteps[-1]
        is_cut = len(run.actions) >= limit
        observe(action, timestep._replace(step_type=StepType.LAST) if is_cut else timestep)
    return run


def _kept(timestep: TimeStep, own: SimulatedEnvironment) -> TimeStep:
    return timestep._replace(observation=own._rows.observations.read_one(timestep.observation))


def _history(run: _Run, end: int, own: SimulatedEnvironment) -> list[Any]:
    recent = run.timesteps[max(end + 1 - own.num_frames, 0) : end + 1]
    return own._rows.observations.stack(
        padded([step.observation for step in recent], own.num_frames)
    )


def _mean_square(rows: Any, predicted: Any, real: list[Any], kept: Any) -> float:
    gaps = [
        (ours[kept].astype(float) - theirs[kept]).ravel()
        for ours, theirs in zip(rows.flatten(predicted), rows.stack(real), strict=True)
        if ours.dtype != object
    ]
    return float(np.mean(np.concatenate(gaps) ** 2)) if gaps else np.nan


def _errors(
    runs: list[_Run], simulated: SimulatedEnvironment, horizon: int, most: int, seed: int | None
) -> list[Any]:
    """Replays real actions in the model, from real windows spread over all episodes."""
    starts = [
        (run, end)
        for run in runs
        for end in range(min(simulated.num_frames, len(run.actions)) - 1, len(run.actions))
    ]
    starts = [starts[i] for i in np.linspace(0, len(starts) - 1, min(most, len(starts)), dtype=int)]
    env = simulated._sibling(len(starts), seed)
    histories = zip(*(_history(run, end, env) for run, end in starts), strict=True)
    env.start_from(env._rows.observations.unflatten([np.stack(leaf) for leaf in histories]))
    rows = []
    for ahead in range(horizon):
        kept = np.array([end + ahead < len(run.actions) for run, end in starts])
        if not kept.any():
            break
        at = [(run, min(end + ahead, len(run.actions) - 1)) for run, end in starts]
        actions = env._rows.actions.unflatten(
            env._rows.actions.stack([run.actions[t] for run, t in at])
        )
        real = [run.timesteps[t + 1] for run, t in at]
        observation, reward, terminated, _ = env._advance(actions, ~kept)
        ended = [_terminates(step) for step in real]
        rows.append(
            (
                _mean_square(
                    env._rows.observations, observation, [s.observation for s in real], kept
                ),
                _mean_square(env._rows.rewards, reward, [s.reward for s in real], kept),
                np.mean((terminated != ended)[kept]),
                kept.sum(),
            )
        )
    observations, rewards, terminations, counts = map(np.array, zip(*rows, strict=True))
    return [np.sqrt(observations), np.sqrt(rewards), terminations, counts]


def evaluate(
    agent: Any,
    real: Any,
    simulated: SimulatedEnvironment,
    *,
    num_episodes: int = 5,
    horizon: int = 20,
    step_limit: int = 1000,
    max_windows: int = 256,
    seed: int | None = None,
) -> Evaluation:
    """Runs `agent` in both environments, and measures how the model's error grows.

    Each simulated episode takes over from the first `num_frames` frames of a real one, whose
    rewards count for both, and is held to the real time limit. Errors come from replaying the
    real actions in the model, which is fed its own predictions.

    The real time limit is that of a `StepLimitWrapper` or of Gymnasium, or the step at which the
    real episode was truncated. If the agent is a `Planner`, it must plan in a
    `SimulatedEnvironment`.

    Args:
        agent: An actor, or a function from one observation to one action.
        real: The real environment.
        simulated: Supplies the model. It is not stepped, and its starts are not used.
        num_episodes: Episodes in each environment.
        horizon: The most steps ahead that errors are measured at.
        step_limit: The most steps of an episode. A lower one of `simulated` also ends its own.
        max_windows: The most real windows that predictions start from, all in one batch.
        seed: Fixes the model's `rng`.
    """
    if not isinstance(simulated, SimulatedEnvironment):
        raise TypeError(f"{_OWNER}: expected a SimulatedEnvironment, got {simulated!r:.60}.")
    if not callable(getattr(agent, "select_action", agent)):
        raise TypeError(f"{_OWNER}: agent must be a function or have select_action, got {agent!r}.")
    if isinstance(agent, Planner) and not agent._simulated:
        raise ValueError(
            f"{_OWNER}: a Planner in snapshots of the real environment cannot follow a simulated "
            "episode. Give the Planner the SimulatedEnvironment."
        )
    num_episodes = whole_number(_OWNER, "num_episodes", num_episodes)
    horizon = whole_number(_OWNER, "horizon", horizon)
    limit = whole_number(_OWNER, "step_limit", step_limit)
    max_windows = whole_number(_OWNER, "max_windows", max_windows)
    real = one_dm_env(real, _OWNER)
    simulated._require_specs_of(real, _OWNER)
    model = simulated._sibling(1, optional_seed(_OWNER, seed))
    view = model.as_environment()
    spec = real.reward_spec()
    most = min(limit, simulated._step_limit or math.inf, *(n for _, n in limits_in(real)))
    runs, dreams = [], []
    for _ in range(num_episodes):
        run = _finish(agent, real, _Run([_kept(real.reset(), model)], []), limit, model)
        end = min(model.num_frames - 1, len(run.actions))
        model._given = [leaf[None] for leaf in _history(run, end, model)]
        view.reset()
        opening = _Run(run.timesteps[: end + 1], run.actions[:end])
        runs.append(run)
        # A truncation also shows a limit that no layer declares.
        steps = most if _terminates(run.timesteps[-1]) else min(most, len(run.actions))
        dream = _finish(agent, view, opening, steps, model)
        dreams.append(np.where(len(dream.actions) > end, dream.total(spec), np.nan))
    returns = np.array([run.total(spec) for run in runs])
    return Evaluation(
        returns, np.array(dreams), *_errors(runs, simulated, horizon, max_windows, seed)
    )
