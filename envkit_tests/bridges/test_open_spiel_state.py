import pickle
import subprocess
import sys

import numpy as np
import pytest

import envkit
from envkit import wrappers
from envkit_tests.trajectories import assert_same

pytestmark = pytest.mark.extras
# Deals, dice, simultaneous moves, and a game whose own text for a state is not enough.
GAMES = ["kuhn_poker", "pig(winscore=10)", "goofspiel(num_cards=3)", "breakthrough", "acme"]


def make(name, seed):
    from open_spiel.python import rl_environment

    if name != "acme":
        return envkit.load(f"openspiel:{name}", seed=seed)
    chance = rl_environment.ChanceEventSampler(seed)
    game = rl_environment.Environment("leduc_poker", chance_event_sampler=chance)
    return wrappers.OpenSpielWrapper(game)


def play(env, steps):
    rng, timesteps = np.random.default_rng(0), []
    for _ in range(steps):
        legal = env.get_state.legal_actions() if env.get_state is not None else []
        timesteps.append(env.step([rng.choice(legal or [0])]))
    return timesteps


@pytest.mark.parametrize("name", GAMES)
def test_a_snapshot_is_exact_at_any_time_and_any_number_of_times(name):
    env = make(name, 0)
    for steps in range(5):
        play(env, steps)
        saved, expected = env.snapshot(), play(env, 12)
        for _ in range(2):
            env.restore(saved)
            assert_same(play(env, 12), expected)


def test_a_pickled_snapshot_resumes_in_a_new_process():
    saved, expected = {}, []
    for name in GAMES:
        play(env := make(name, 0), 6)
        saved[name] = env.snapshot()
        expected.append(play(env, 30))
    program = f"""
import pickle, sys
from {__name__} import make, play
found = []
for name, snapshot in pickle.load(sys.stdin.buffer).items():
    env = make(name, 99)
    env.restore(snapshot)
    found.append(play(env, 30))
pickle.dump(found, sys.stdout.buffer)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(saved), capture_output=True, timeout=60
    )
    assert done.returncode == 0, done.stderr.decode()
    assert_same(pickle.loads(done.stdout), expected)


def test_a_position_that_was_set_up_by_hand_is_kept():
    env = make("chess", 0)
    env.reset()
    env.set_state(env.game.new_initial_state(position := "4k3/8/8/8/8/8/4P3/4K3 w - - 0 1"))
    twin = make("chess", 0)
    try:
        saved = pickle.dumps(env.snapshot())
    except envkit.UnsupportedError as error:  # Older versions cannot write such a position.
        assert "set up by hand" in str(error)
    else:
        twin.restore(pickle.loads(saved))
        assert str(twin.get_state) == position


def test_a_forfeit_is_undone():
    env = envkit.load("openspiel:tic_tac_toe", illegal_actions="lose")
    env.reset(), env.step(4)
    saved = env.snapshot()
    assert env.step(4).last()
    env.restore(saved)
    assert env.current_player == 1 and env.step(0).mid()


def test_what_would_not_be_exact_is_refused():
    from open_spiel.python.rl_environment import Environment

    with pytest.raises(envkit.UnsupportedError, match="negotiation keeps its generator"):
        make("negotiation", 0).snapshot()
    game = Environment("kuhn_poker", chance_event_sampler=lambda state: state.legal_actions()[0])
    with pytest.raises(envkit.UnsupportedError, match="chance_event_sampler"):
        wrappers.OpenSpielWrapper(game).snapshot()
    with pytest.raises(ValueError, match="built differently"):
        make("tic_tac_toe", 0).restore(make("kuhn_poker", 0).snapshot())
