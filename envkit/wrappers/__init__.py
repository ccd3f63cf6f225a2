"""Wrappers, each of which changes specs and timesteps together.

Start with the four that most agents use: `single_precision`, `canonical_spec`,
`concatenate_observations` and `frame_stacking`. Each of Acme's wrappers is in the file that Acme
names, and the rest are grouped by what they change.

Most only name a transform, which has the arithmetic. `core.layer.Layer` steps it, and runs the
transforms of adjacent wrappers as one chain, from the `step` of the outermost.
"""

from envkit.bridges.gym import GymWrapper
from envkit.bridges.gym_atari import AtariDopamineWrapper, GymAtariAdapter
from envkit.bridges.plain import DmEnvWrapper
from envkit.bridges.players.multi_agent import MultiAgentGymWrapper, PettingZooWrapper
from envkit.bridges.players.open_spiel import OLT, OpenSpielWrapper
from envkit.bridges.players.pettingzoo_turns import PettingZooAECWrapper
from envkit.core.episode import EpisodeWrapper
from envkit.core.extraction import stack_transforms
from envkit.core.layer import StatefulWrapper, TransformWrapper
from envkit.core.stack import layers
from envkit.core.wrapper import EnvironmentWrapper, wrap_all
from envkit.transforms.statistics import RunningStatistics
from envkit.wrappers import atari_wrapper_dopamine, base, gym_wrapper, open_spiel_wrapper  # noqa: F401
from envkit.wrappers.action_repeat import ActionRepeatWrapper
from envkit.wrappers.actions import (
    ButtonActionWrapper,
    ConcatActionWrapper,
    DiscretizeActionWrapper,
    FlattenActionWrapper,
    MapActionWrapper,
    OneHotActionWrapper,
    SelectActionWrapper,
    SquashActionWrapper,
)
from envkit.wrappers.atari_wrapper import AtariWrapper, AtariWrapperDopamine, BaseAtariWrapper
from envkit.wrappers.canonical_spec import CanonicalSpecWrapper
from envkit.wrappers.casting import CastWrapper
from envkit.wrappers.concatenate_observations import ConcatObservationWrapper
from envkit.wrappers.delayed_reward import DelayedRewardWrapper
from envkit.wrappers.delays import ActionDelayWrapper, ObservationDelayWrapper, RewardDelayWrapper
from envkit.wrappers.expand_scalar_observation_shapes import ExpandScalarObservationShapesWrapper
from envkit.wrappers.extra_observations import (
    DummyObservationWrapper,
    InfoObservationWrapper,
    RewardObservationWrapper,
    TimeoutObservationWrapper,
)
from envkit.wrappers.frame_stacking import FrameStacker, FrameStackingWrapper
from envkit.wrappers.image_history import MaxPoolWrapper, PartialFrameStackingWrapper
from envkit.wrappers.images import (
    ChannelsFirstWrapper,
    DownsampleWrapper,
    GrayscaleWrapper,
    ImageToFloatWrapper,
    ResizeWrapper,
)
from envkit.wrappers.lives import LifeLossWrapper
from envkit.wrappers.monitoring import EpisodeStatisticsWrapper, ValidatingWrapper
from envkit.wrappers.mujoco import MujocoPixelWrapper
from envkit.wrappers.multiagent_dict_key_wrapper import MultiagentDictKeyWrapper
from envkit.wrappers.noise import (
    ActionNoiseWrapper,
    DroppedActionWrapper,
    DroppedObservationWrapper,
    ObservationNoiseWrapper,
    StuckActionWrapper,
    StuckObservationWrapper,
)
from envkit.wrappers.noop_starts import NoopStartsWrapper
from envkit.wrappers.normalization import NormalizeObservationWrapper, NormalizeRewardWrapper
from envkit.wrappers.observation_action_reward import OAR, ObservationActionRewardWrapper
from envkit.wrappers.observations import (
    FilterObservationWrapper,
    FlattenObservationWrapper,
    MapObservationWrapper,
    RenameObservationWrapper,
    ScaleObservationWrapper,
)
from envkit.wrappers.physics_parameter import PhysicsParameterWrapper
from envkit.wrappers.pixels import PixelObservationWrapper
from envkit.wrappers.retro_movie import RetroMovieWrapper
from envkit.wrappers.rewards import (
    AllowBacktrackingWrapper,
    ClipRewardWrapper,
    MapRewardWrapper,
    ScaleRewardWrapper,
    SignRewardWrapper,
    SparseRewardWrapper,
    ThresholdRewardWrapper,
)
from envkit.wrappers.safety import MultiObjectiveRewardWrapper, SafetyConstraintsWrapper
from envkit.wrappers.single_precision import SinglePrecisionWrapper
from envkit.wrappers.starts import FixedStartWrapper, RandomStartsWrapper, StartActionsWrapper
from envkit.wrappers.step_limit import StepLimitWrapper
from envkit.wrappers.stickiness import ActionHoldWrapper, StickyActionWrapper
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
    "BaseAtariWrapper",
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
    "MujocoPixelWrapper",
    "MujocoVideoWrapper",
    "MultiAgentGymWrapper",
    "MultiObjectiveRewardWrapper",
    "MultiagentDictKeyWrapper",
    "NoopStartsWrapper",
    "NormalizeObservationWrapper",
    "NormalizeRewardWrapper",
    "ObservationActionRewardWrapper",
    "ObservationDelayWrapper",
    "ObservationNoiseWrapper",
    "OneHotActionWrapper",
    "OpenSpielWrapper",
    "PartialFrameStackingWrapper",
    "PettingZooAECWrapper",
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
    "StatefulWrapper",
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
