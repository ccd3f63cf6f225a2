"""Wrappers, each of which changes specs and timesteps together."""

from envkit.wrappers.actions import (
    CanonicalSpecWrapper,
    ConcatActionWrapper,
    DiscretizeActionWrapper,
    FlattenActionWrapper,
    OneHotActionWrapper,
    SelectActionWrapper,
    SquashActionWrapper,
)
from envkit.wrappers.base import EnvironmentWrapper, EpisodeWrapper, layers, wrap_all
from envkit.wrappers.bridge import DmEnvWrapper
from envkit.wrappers.episodes import ActionRepeatWrapper, NoopStartsWrapper, StepLimitWrapper
from envkit.wrappers.extending import InfoObservationWrapper, RewardObservationWrapper
from envkit.wrappers.frame_stacking import FrameStacker, FrameStackingWrapper
from envkit.wrappers.functions import MapActionWrapper, MapObservationWrapper, MapRewardWrapper
from envkit.wrappers.gym_wrapper import GymWrapper
from envkit.wrappers.monitoring import EpisodeStatisticsWrapper, ValidatingWrapper
from envkit.wrappers.normalization import NormalizeObservationWrapper, NormalizeRewardWrapper
from envkit.wrappers.observation_action_reward import OAR, ObservationActionRewardWrapper
from envkit.wrappers.observations import (
    ConcatObservationWrapper,
    ExpandScalarObservationShapesWrapper,
    FilterObservationWrapper,
    FlattenObservationWrapper,
    RenameObservationWrapper,
    ScaleObservationWrapper,
)
from envkit.wrappers.precision import CastWrapper, SinglePrecisionWrapper
from envkit.wrappers.rewards import (
    ClipRewardWrapper,
    DelayedRewardWrapper,
    ScaleRewardWrapper,
    SignRewardWrapper,
    SparseRewardWrapper,
    ThresholdRewardWrapper,
)
from envkit.wrappers.running_statistics import RunningStatistics
from envkit.wrappers.transforming import TransformWrapper, stack_transforms

__all__ = [
    "OAR",
    "ActionRepeatWrapper",
    "CanonicalSpecWrapper",
    "CastWrapper",
    "ClipRewardWrapper",
    "ConcatActionWrapper",
    "ConcatObservationWrapper",
    "DelayedRewardWrapper",
    "DiscretizeActionWrapper",
    "DmEnvWrapper",
    "EnvironmentWrapper",
    "EpisodeStatisticsWrapper",
    "EpisodeWrapper",
    "ExpandScalarObservationShapesWrapper",
    "FilterObservationWrapper",
    "FlattenActionWrapper",
    "FlattenObservationWrapper",
    "FrameStacker",
    "FrameStackingWrapper",
    "GymWrapper",
    "InfoObservationWrapper",
    "MapActionWrapper",
    "MapObservationWrapper",
    "MapRewardWrapper",
    "NoopStartsWrapper",
    "NormalizeObservationWrapper",
    "NormalizeRewardWrapper",
    "ObservationActionRewardWrapper",
    "OneHotActionWrapper",
    "RenameObservationWrapper",
    "RewardObservationWrapper",
    "RunningStatistics",
    "ScaleObservationWrapper",
    "ScaleRewardWrapper",
    "SelectActionWrapper",
    "SignRewardWrapper",
    "SinglePrecisionWrapper",
    "SparseRewardWrapper",
    "SquashActionWrapper",
    "StepLimitWrapper",
    "ThresholdRewardWrapper",
    "TransformWrapper",
    "ValidatingWrapper",
    "layers",
    "stack_transforms",
    "wrap_all",
]
