"""Draws what the agent sees under each recipe: `python docs/images/make.py [PICTURE ...]`."""

import pathlib
import sys

import numpy as np
from PIL import Image

import envkit
from envkit import specs


def seen(name, steps, **arguments):
    """The observations of some random steps."""
    rng = np.random.default_rng(0)
    with envkit.load(name, seed=0, **arguments) as env:
        return [env.step(specs.sample(env.action_spec(), rng)).observation for _ in range(steps)]


def frames(name, steps):
    """A stack's frames side by side, oldest first."""
    stack = np.atleast_3d(seen(name, steps)[-1])
    strip = np.hstack(np.moveaxis(stack, -1, 0))
    return strip if strip.dtype == np.uint8 else np.rint(strip * 255).astype(np.uint8)


def dreamer(*tasks, steps=30):
    return np.hstack([seen(f"dreamer:{task}", steps)[-1]["image"] for task in tasks])


def sensors():
    """The cosine of the pole's angle over time, under each preset."""
    picture = np.full((84, 3, 112), 255, np.uint8)
    for index, difficulty in enumerate(("easy", "medium", "hard")):
        observations = seen(f"realworld:cartpole:swingup:{difficulty}", 104)
        rows = np.clip([30 - 12 * item["position"][1] for item in observations], 0, 82).astype(int)
        picture[rows, index, np.arange(104)] = picture[rows + 1, index, np.arange(104)] = 0
    picture[:, :2, 107:109] = 160
    return picture.reshape(84, -1)


PICTURES = {
    "atari-acme": lambda: frames("atari-acme:breakout", 20),
    "atari-dopamine": lambda: frames("atari-dopamine:pong", 40),
    "atari-baselines": lambda: frames("atari-baselines:space_invaders", 60),
    "retro": lambda: frames("retro-baselines:Airstriker-Genesis-v0", 130),
    "dreamer-dmc": lambda: dreamer(
        "dmc_walker_walk", "dmc_cup_catch", "dmc_quadruped_run", steps=9
    ),
    "dreamer-composer": lambda: dreamer(
        "dmc_manip_lift_brick",
        "dmc_locom_humanoid_run_walls",
        "dmc_locom_rodent_maze_forage",
        steps=2,
    ),
    "dreamer-atari": lambda: dreamer("atari_james_bond", "atari_ms_pacman", "atari_seaquest"),
    "dreamer-gym": lambda: dreamer(
        "gym_LunarLander-v3", "gym_CarRacing-v3", "gym_MiniGrid-DoorKey-5x5-v0"
    ),
    "realworld": sensors,
}

if __name__ == "__main__":
    for key in sys.argv[1:] or PICTURES:
        path = pathlib.Path(__file__).with_name(f"{key}.png")
        Image.fromarray(PICTURES[key]()).save(path, optimize=True)
