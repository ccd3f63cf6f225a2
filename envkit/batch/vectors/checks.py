"""What a Gymnasium vector environment can do, and the refusal of those that make no true batch."""

from __future__ import annotations

from typing import Any

from envkit.batch.autoreset import NEXT_STEP, SAME_STEP, mode_name
from envkit.bridges.engines.envpool import is_envpool
from envkit.core.walking import walk
from envkit.errors import UnsupportedError
from envkit.specs.comparison import diff
from envkit.specs.conversions.from_spaces import from_space

_OWNER = "from_gymnasium"
# At any reset, these of Gymnasium's vector wrappers change what they keep for every member.
_RESET_ALL = {
    "NormalizeObservation": "NormalizeObservationWrapper",
    "NormalizeReward": "NormalizeRewardWrapper",
    "RecordEpisodeStatistics": "EpisodeStatisticsWrapper",
}


def _stock_classes(layer: Any) -> set[str]:
    """The names of Gymnasium's own classes that it is an instance of, the base of all aside."""
    kinds = (kind for kind in type(layer).__mro__ if kind.__module__.startswith("gymnasium."))
    return {kind.__name__ for kind in kinds} - {"VectorEnv"}


def _stock_layers(source: Any) -> set[str]:
    return set().union(*map(_stock_classes, walk(source, ["env"])))


def _refusal(layer: Any, cause: str, fix: str) -> UnsupportedError:
    return UnsupportedError(f"{_OWNER}: {type(layer).__name__} {cause}. {fix}")


def has_members(source: Any) -> bool:
    """Whether each member is a Gymnasium environment of its own."""
    return bool(_stock_classes(source.unwrapped) & {"SyncVectorEnv", "AsyncVectorEnv"})


def is_ale(source: Any) -> bool:
    return any(kind.__module__.startswith("ale_py.") for kind in type(source.unwrapped).__mro__)


def why_no_partial_reset(source: Any) -> str | None:
    """The cause and the fix, if the vector is known to be unable to reset chosen members."""
    from gymnasium import vector

    if found := _stock_layers(source) & _RESET_ALL.keys():
        return (
            f"Gymnasium's {min(found)} cannot reset chosen members. Leave it out, and use "
            f"batch.wrap({_RESET_ALL[min(found)]})."
        )
    takes_mask = has_members(source) and hasattr(vector, "AutoresetMode")
    return ignores_mask(source) if _stock_classes(source.unwrapped) and not takes_mask else None


def ignores_mask(source: Any) -> str:
    return (
        f"{type(source.unwrapped).__name__} ignores reset_mask, so it cannot restart chosen "
        "members. Leave restarts to it, in NextStep mode, or use batch.make."
    )


def require_suitable(source: Any) -> None:
    """Refuses what is no open vector that answers for all its members, in the spaces it gives."""
    from gymnasium import vector

    if not isinstance(source, vector.VectorEnv):
        raise TypeError(
            f"{_OWNER}: expected a gymnasium.vector.VectorEnv, got {type(source).__name__}. "
            "For single environments, use batch.make."
        )
    base: Any = source.unwrapped
    if is_envpool(base):
        cause = "hides an EnvPool, which then takes no seed and no reset of chosen members"
        raise _refusal(source, cause, "Give the pool itself, and then use batch.wrap.")
    if base.closed:
        raise _refusal(base, "is closed", "Make a new one.")
    if is_ale(source) and base.batch_size != base.num_envs:
        cause = f"steps only {base.batch_size} of its {base.num_envs} members at a time"
        raise _refusal(base, cause, "Make it without batch_size.")
    layers = _stock_layers(source)  # Gymnasium's newer conversions take arrays of any library.
    if layers & {"NumpyToTorch", "JaxToTorch"} and "ArrayConversion" not in layers:
        raise _refusal(source, "takes only tensors", "Leave out the conversion to PyTorch.")
    for name in ("observation_space", "action_space"):
        for layer in (base, source):  # A wrapper builds its spaces from member 0's.
            _require_one_space(layer, name)


def _require_one_space(layer: Any, name: str) -> None:
    from gymnasium.vector.utils import batch_space

    single = getattr(layer, f"single_{name}", None)
    if single is None:
        raise _refusal(layer, f"has no single_{name}", "Set it to the space of one member.")
    whole = getattr(layer, name, single)
    if whole is single:
        return
    if differences := diff(from_space(batch_space(single, layer.num_envs)), from_space(whole)):
        raise _refusal(
            layer,
            f"has members whose space is not its single_{name} ({'; '.join(differences)})",
            "A batch has one spec for all its members, so give each the same space, wide enough "
            f"for them all, and have single_{name} say so.",
        )


def accepted_mode(source: Any, skip_episodes: bool) -> str:
    """The vector's autoreset mode, unless a batch cannot follow it."""
    mode = _declared_mode(source)
    if mode == NEXT_STEP:
        return mode
    if not skip_episodes:
        raise _refusal(
            source.unwrapped,
            f"is in {mode} mode, where a member that restarts has to take a step with the others "
            "and be reset again, so every second episode is skipped",
            "Make it in NextStep mode, or pass skip_episodes=True if its episodes have no order.",
        )
    if (reason := why_no_partial_reset(source)) is not None:
        raise UnsupportedError(f"{_OWNER}: {mode} mode needs resets of chosen members. {reason}")
    if mode == SAME_STEP and "VectorObservationWrapper" in _stock_layers(source):
        cause = "has an observation wrapper, which may leave final_obs as it was"
        raise _refusal(source, cause, "Make it in NextStep mode, or use batch.wrap.")
    return mode


def _declared_mode(source: Any) -> str:
    from gymnasium import vector

    base = source.unwrapped
    # The attribute first, since vectors may share a `metadata`. ALE's writes to that of them all.
    mode = getattr(base, "autoreset_mode", None)
    if mode is None and source.metadata is not vector.VectorEnv.metadata:
        mode = source.metadata.get("autoreset_mode")
    if mode is None and _stock_classes(base):
        mode = NEXT_STEP  # The only mode of Gymnasium 1.0, which has no name for it.
    if mode is None:
        raise _refusal(
            base,
            "declares no autoreset mode, so its last observations cannot be told from its first",
            "Set its autoreset_mode to 'NextStep', 'SameStep' or 'Disabled', whichever it follows.",
        )
    return mode_name(_OWNER, mode)
