"""A private copy of a real environment, as the perfect model of it."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, NoReturn

import dm_env
import numpy as np

from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.bridges.gym import GymWrapper
from envkit.bridges.plain import DmEnvWrapper
from envkit.bridges.saving.gym_state import refuse_inexact
from envkit.core.batch import one_dm_env
from envkit.core.builds import Build
from envkit.core.episode import has_ended
from envkit.core.infos import copied
from envkit.core.resets import hiding_keywords, keywords_error
from envkit.core.snapshots import Snapshot, require_snapshot_of
from envkit.core.stack import layers
from envkit.core.wrapper import reseeder
from envkit.errors import cannot_copy
from envkit.models.chance import restart_generators
from envkit.specs.environment import make_environment_spec
from envkit.suites.bsuite import BsuiteWrapper

if TYPE_CHECKING:
    from typing_extensions import Self


def _source(environment: Any) -> Any:
    bottom = layers(environment)[-1]
    return bottom.environment if type(bottom) is DmEnvWrapper else bottom


def _copied(environment: Any, memo: dict[int, Any]) -> Any:
    source = _source(environment)
    try:
        if type(source).__module__.startswith("bsuite."):
            # Acme's users pass these with no bridge, and a plain deep copy of many is wrong.
            memo[id(source)] = copy.deepcopy(BsuiteWrapper(source))
        return copy.deepcopy(environment, memo)
    except (TypeError, RecursionError, NotImplementedError, copy.Error) as error:
        raise cannot_copy(
            f"Simulator: {type(source).__name__}",
            f"{error}. Give it __deepcopy__, or give it snapshot() and restore(snapshot) and pass "
            "it to Planner.",
        ) from None


class Simulator(dm_env.Environment):
    """A copy of `env` with checkpoints, as in Acme's MCTS agent. `env` itself is never stepped.

    Checkpoints are snapshots, or deep copies for an environment that has no `snapshot`. The copy
    starts with no episode under way, even if `env` is in one.

    >>> from envkit.testing import fakes
    >>> model = Simulator(fakes.CountingEnvironment())
    >>> _ = model.reset()
    >>> model.save_checkpoint()
    >>> [int(model.step(0).observation["step"]) for _ in range(2)]
    [1, 2]
    >>> model.load_checkpoint()
    >>> int(model.step(0).observation["step"])
    1
    """

    def __init__(self, env: dm_env.Environment) -> None:
        env = one_dm_env(env, "Simulator")
        # Deep copies serve more sources than saved attributes do: dm_control's, for one.
        self._snapshots = hasattr(_source(env), "snapshot")
        if self._snapshots:
            env.snapshot()  # Refuses before a copy is tried.
        if isinstance(bottom := layers(env)[-1], GymWrapper):
            refuse_inexact(bottom, bottom.environment, "be simulated")
        self._env = _copied(env, {})
        self._build = Build.of("Simulator", make_environment_spec(env), snapshots=self._snapshots)
        self._needs_reset = True
        self._observation: ValueTree = None
        self.save_checkpoint()

    if TYPE_CHECKING:  # mypy cannot see dm_env's own.

        def __enter__(self) -> Self: ...

    @property
    def needs_reset(self) -> bool:
        """Whether no episode is under way, so that the next step starts one."""
        return self._needs_reset

    def save_checkpoint(self) -> None:
        """Remembers the present state, in place of the last checkpoint."""
        self._checkpoint = self.snapshot()

    def load_checkpoint(self) -> None:
        """Goes back to the checkpoint, which stays for another time."""
        self.restore(self._checkpoint)

    def update(self, timestep: TimeStep, action: ValueTree, next_timestep: TimeStep) -> TimeStep:
        """Follows a real transition, by taking its `action`.

        It takes `timestep` and `next_timestep` because Acme's agent passes them.
        """
        return self.step(action)

    def reset(self, initial_state: Any = None, **keywords: NoReturn) -> TimeStep:
        """Starts an episode. It ignores `initial_state`, which Acme's agent passes."""
        if keywords:
            raise keywords_error(self, keywords)
        self._needs_reset = True
        return self._arrive(self._env.reset())

    hiding_keywords(reset)

    def step(self, action: ValueTree) -> TimeStep:
        if self._needs_reset:
            return self.reset()
        self._needs_reset = True  # So it stays after Ctrl-C.
        try:
            timestep = self._env.step(action)
        except Exception:
            self._needs_reset = has_ended(self._env)
            raise
        return self._arrive(timestep)

    def _arrive(self, timestep: TimeStep) -> TimeStep:
        self._observation = copied(timestep.observation, {})
        self._needs_reset = timestep.last()
        return timestep

    def reseed(self, seed: int) -> None:
        """Restarts the generators from `seed`.

        For a source with no `reseed`, it seeds all the generators that the copy holds.
        """
        if self._snapshots or hasattr(_source(self._env), "reseed"):
            reseeder(self._env)(seed)
        else:
            copies: dict[int, Any] = {}
            self._env = _copied(self._env, copies)
            restart_generators(copies.values(), np.random.default_rng(seed))

    def snapshot(self) -> Snapshot:
        """Saves the state, apart from the checkpoint, for any number of calls of `restore`."""
        inner = self._env.snapshot() if self._snapshots else _copied(self._env, {})
        return Snapshot(self._build, (self._needs_reset, self._observation), inner)

    def restore(self, snapshot: Snapshot) -> None:
        """Puts the simulator back as it was at `snapshot`."""
        require_snapshot_of(self._build, snapshot)
        if self._snapshots:
            self._env.restore(snapshot.inner)
        else:
            self._env = _copied(snapshot.inner, {})
        self._needs_reset, self._observation = snapshot.state

    def observation_spec(self) -> SpecTree:
        return self._env.observation_spec()

    def action_spec(self) -> SpecTree:
        return self._env.action_spec()

    def reward_spec(self) -> SpecTree:
        return self._env.reward_spec()

    def discount_spec(self) -> SpecTree:
        return self._env.discount_spec()

    def close(self) -> None:
        self._env.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'Simulator' object has no attribute {name!r}")
        return getattr(self._env, name)

    def __repr__(self) -> str:
        return f"Simulator({self._env!r})"
