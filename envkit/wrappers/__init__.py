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
from envkit.wrappers.atari_adapters import AtariDopamineWrapper, GymAtariAdapter
from envkit.wrappers.atari_wrapper import AtariWrapper, AtariWrapperDopamine
from envkit.wrappers.base import EnvironmentWrapper, EpisodeWrapper, layers, wrap_all
from envkit.wrappers.bridge import DmEnvWrapper
from envkit.wrappers.delays import ActionDelayWrapper, ObservationDelayWrapper, RewardDelayWrapper
from envkit.wrappers.episodes import ActionRepeatWrapper, NoopStartsWrapper, StepLimitWrapper
from envkit.wrappers.extending import InfoObservationWrapper, RewardObservationWrapper
from envkit.wrappers.frame_stacking import FrameStacker, FrameStackingWrapper
from envkit.wrappers.frames import MaxPoolWrapper, PartialFrameStackingWrapper
from envkit.wrappers.functions import MapActionWrapper, MapObservationWrapper, MapRewardWrapper
from envkit.wrappers.gym_wrapper import GymWrapper
from envkit.wrappers.images import (
    ChannelsFirstWrapper,
    DownsampleWrapper,
    GrayscaleWrapper,
    ImageToFloatWrapper,
    ResizeWrapper,
)
from envkit.wrappers.lives import LifeLossWrapper
from envkit.wrappers.monitoring import EpisodeStatisticsWrapper, ValidatingWrapper
from envkit.wrappers.multi_agent import MultiAgentGymWrapper, PettingZooWrapper
from envkit.wrappers.noise import (
    ActionNoiseWrapper,
    DroppedActionWrapper,
    DroppedObservationWrapper,
    DummyObservationWrapper,
    ObservationNoiseWrapper,
    StuckActionWrapper,
    StuckObservationWrapper,
)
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
from envkit.wrappers.open_spiel_wrapper import OLT, OpenSpielWrapper
from envkit.wrappers.pixels import PixelObservationWrapper
from envkit.wrappers.precision import CastWrapper, SinglePrecisionWrapper
from envkit.wrappers.retro import (
    AllowBacktrackingWrapper,
    ButtonActionWrapper,
    RetroMovieWrapper,
    TimeoutObservationWrapper,
)
from envkit.wrappers.rewards import (
    ClipRewardWrapper,
    DelayedRewardWrapper,
    ScaleRewardWrapper,
    SignRewardWrapper,
    SparseRewardWrapper,
    ThresholdRewardWrapper,
)
from envkit.wrappers.running_statistics import RunningStatistics
from envkit.wrappers.safety import MultiObjectiveRewardWrapper, SafetyConstraintsWrapper
from envkit.wrappers.schedules import PhysicsParameterWrapper
from envkit.wrappers.starts import FixedStartWrapper, RandomStartsWrapper, StartActionsWrapper
from envkit.wrappers.stickiness import ActionHoldWrapper, StickyActionWrapper
from envkit.wrappers.transforming import TransformWrapper, stack_transforms
from envkit.wrappers.video import MujocoVideoWrapper, VideoWrapper

__all__ = [
    "OAR",
    "OLT",
    "ActionDelayWrapper",
    "ActionHoldWrapper",
    "ActionNoiseWrapper",
    "ActionRepeatWrapper",
    "AllowBacktrackingWrapper",
    "AtariDopamineWrapper",
    "AtariWrapper",
    "AtariWrapperDopamine",
    "ButtonActionWrapper",
    "CanonicalSpecWrapper",
    "CastWrapper",
    "ChannelsFirstWrapper",
    "ClipRewardWrapper",
    "ConcatActionWrapper",
    "ConcatObservationWrapper",
    "DelayedRewardWrapper",
    "DiscretizeActionWrapper",
    "DmEnvWrapper",
    "DownsampleWrapper",
    "DroppedActionWrapper",
    "DroppedObservationWrapper",
    "DummyObservationWrapper",
    "EnvironmentWrapper",
    "EpisodeStatisticsWrapper",
    "EpisodeWrapper",
    "ExpandScalarObservationShapesWrapper",
    "FilterObservationWrapper",
    "FixedStartWrapper",
    "FlattenActionWrapper",
    "FlattenObservationWrapper",
    "FrameStacker",
    "FrameStackingWrapper",
    "GrayscaleWrapper",
    "GymAtariAdapter",
    "GymWrapper",
    "ImageToFloatWrapper",
    "InfoObservationWrapper",
    "LifeLossWrapper",
    "MapActionWrapper",
    "MapObservationWrapper",
    "MapRewardWrapper",
    "MaxPoolWrapper",
    "MujocoVideoWrapper",
    "MultiAgentGymWrapper",
    "MultiObjectiveRewardWrapper",
    "NoopStartsWrapper",
    "NormalizeObservationWrapper",
    "NormalizeRewardWrapper",
    "ObservationActionRewardWrapper",
    "ObservationDelayWrapper",
    "ObservationNoiseWrapper",
    "OneHotActionWrapper",
    "OpenSpielWrapper",
    "PartialFrameStackingWrapper",
    "PettingZooWrapper",
    "PhysicsParameterWrapper",
    "PixelObservationWrapper",
    "RandomStartsWrapper",
    "RenameObservationWrapper",
    "ResizeWrapper",
    "RetroMovieWrapper",
    "RewardDelayWrapper",
    "RewardObservationWrapper",
    "RunningStatistics",
    "SafetyConstraintsWrapper",
    "ScaleObservationWrapper",
    "ScaleRewardWrapper",
    "SelectActionWrapper",
    "SignRewardWrapper",
    "SinglePrecisionWrapper",
    "SparseRewardWrapper",
    "SquashActionWrapper",
    "StartActionsWrapper",
    "StepLimitWrapper",
    "StickyActionWrapper",
    "StuckActionWrapper",
    "StuckObservationWrapper",
    "ThresholdRewardWrapper",
    "TimeoutObservationWrapper",
    "TransformWrapper",
    "ValidatingWrapper",
    "VideoWrapper",
    "layers",
    "stack_transforms",
    "wrap_all",
]
