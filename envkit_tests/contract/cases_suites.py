"""The wrappers of images, Atari, retro, the real-world challenges and several players."""

import tempfile

import dm_env
import gymnasium
import numpy as np

import envkit
from envkit import specs
from envkit import wrappers as w
from envkit.testing import fakes
from envkit_tests.contract.cases_general import SPEC, case, mixed
from envkit_tests.contract.catalogue import Case
from envkit_tests.suites.games import ListGame, gym_game

SCREEN = specs.BoundedArray((12, 10, 3), np.uint8, 3, 250)


def images():
    observations = {"image": SCREEN, "speed": specs.Array((), np.float32)}
    return fakes.RandomEnvironment(SPEC._replace(observations=observations), 7)


def console():
    buttons = specs.BoundedArray((3,), np.int8, 0, 1)
    return fakes.RandomEnvironment(SPEC._replace(actions=buttons), 7)


def with_lives():
    script = [dm_env.restart(0.0), *[dm_env.transition(1, float(i)) for i in range(1, 6)]]
    infos = [{"lives": lives} for lives in (3, 3, 2, 2, 2, 1, 0)]
    return fakes.ScriptedEnvironment([*script, dm_env.termination(0, 6.0)], infos=infos)


def breakout():
    return envkit.load("atari:breakout", seed=0, max_num_frames_per_episode=30)


class Corner(w.BaseAtariWrapper):
    def _preprocess_pixels(self, timestep_stack):
        return timestep_stack[-1].observation[0][:84, :84, 0]


def cartpole():
    return envkit.load("control:cartpole:swingup", seed=0, time_limit=0.1)


def pendulum():
    return envkit.load("gym:Pendulum-v1", seed=0, max_episode_steps=6)


def dopamine_game():
    return gymnasium.wrappers.AtariPreprocessing(gym_game(), 0, grayscale_newaxis=True)


def kuhn_poker():
    """Both of its actions are always legal, so the checker's random ones are too."""
    from open_spiel.python import rl_environment

    return rl_environment.Environment(
        "kuhn_poker", chance_event_sampler=rl_environment.ChanceEventSampler(0)
    )


def rock_paper_scissors():
    import pettingzoo

    return pettingzoo.make("parallel", "classic/rps-v2")


def rock_paper_scissors_in_turns():
    import pettingzoo

    return pettingzoo.make("aec", "classic/rps-v2", max_cycles=5)


def movie(env):
    directory = tempfile.TemporaryDirectory()
    env = w.RetroMovieWrapper(env, directory.name, 2)
    env.directory = directory
    return env


def short_airstriker():
    return w.StepLimitWrapper(envkit.load("retro:Airstriker-Genesis-v0"), 9)


def start_actions(env):
    return w.StartActionsWrapper(env, [specs.default_value(env.action_spec())])


def is_first(environment, timestep):
    return timestep.first()


def special(*args, extras=False, copies=True, **kwargs):
    return case(*args, general=False, **kwargs)._replace(extras=extras, copies=copies)


CASES = [
    special(w.ResizeWrapper, (5, 7), source=images, extras=True),
    special(w.DownsampleWrapper, 2, source=images, extras=True),
    special(w.GrayscaleWrapper, source=images, extras=True),
    case(w.ChannelsFirstWrapper, source=images),
    case(w.ImageToFloatWrapper, source=images),
    case(w.MaxPoolWrapper, source=images),
    case(w.PartialFrameStackingWrapper, source=images),
    special(w.PixelObservationWrapper, 16, source=pendulum, extras=True, copies=False),
    Case(w.StartActionsWrapper, start_actions, mixed),
    case(w.RandomStartsWrapper, 3, every_episode=True, seed=0),
    special(w.FixedStartWrapper, seed=0),
    special(w.LifeLossWrapper, source=with_lives),
    Case(w.BaseAtariWrapper, Corner, breakout, extras=True, general=False),
    special(w.MujocoPixelWrapper, height=8, width=6, source=cartpole, extras=True, copies=False),
    special(w.AtariWrapper, source=breakout, extras=True),
    special(w.AtariWrapperDopamine, source=breakout, extras=True),
    special(w.GymAtariAdapter, seed=0, source=gym_game, extras=True, copies=False),
    special(w.AtariDopamineWrapper, 5, seed=0, source=dopamine_game, extras=True, copies=False),
    case(w.StickyActionWrapper, 0.5, seed=0),
    case(w.ActionHoldWrapper, 2, 0.5, seed=0),
    case(w.ButtonActionWrapper, ["", "A+C"], ["A", "B", "C"], source=console),
    case(w.TimeoutObservationWrapper, 5),
    case(w.AllowBacktrackingWrapper),
    Case(w.RetroMovieWrapper, movie, short_airstriker, extras=True, general=False, copies=False),
    case(w.ActionDelayWrapper, 2),
    case(w.ObservationDelayWrapper, 2),
    case(w.RewardDelayWrapper, 2),
    case(w.ActionNoiseWrapper, 0.3, seed=0),
    case(w.ObservationNoiseWrapper, 0.3, seed=0),
    case(w.DroppedActionWrapper, 0.3, 2, seed=0),
    case(w.DroppedObservationWrapper, 0.3, 2, seed=0),
    case(w.StuckActionWrapper, 0.3, 2, seed=0),
    case(w.StuckObservationWrapper, 0.3, 2, seed=0),
    case(w.DummyObservationWrapper, 3, seed=0),
    case(w.SafetyConstraintsWrapper, {"begun": is_first}),
    case(w.MultiObjectiveRewardWrapper, {"begun": is_first}),
    special(w.PhysicsParameterWrapper, "g", 5, 15, seed=0, source=pendulum, copies=False),
    special(w.OpenSpielWrapper, source=kuhn_poker, extras=True, copies=False),
    special(
        w.PettingZooAECWrapper,
        seed=0,
        source=rock_paper_scissors_in_turns,
        extras=True,
        copies=False,
    ),
    special(w.PettingZooWrapper, seed=0, source=rock_paper_scissors, extras=True, copies=False),
    special(w.MultiAgentGymWrapper, seed=0, source=ListGame, copies=False),
]
