import numpy as np
import pytest

from envkit.transforms import streams
from envkit.transforms.stateful import Draws
from envkit.transforms.streams import Numbers, Stream


def alone(draws, seeds, positions):
    return [Numbers(draws, 1).at(Stream(*row)) for row in zip(seeds, positions, strict=True)]


@pytest.mark.parametrize("size", [1, 300, 2000])
def test_a_row_draws_what_it_would_alone_whatever_it_comes_with(size, monkeypatch):
    monkeypatch.setattr(streams, "_MOST_KEPT", 1)
    rng, numbers = np.random.default_rng(0), Numbers(draws := Draws("normal", size), 1)
    for _ in range(60):
        count = rng.integers(1, 6)
        seeds, positions = rng.integers(-9, 9, count, np.int32), rng.integers(7, size=count)
        drawn = numbers.at(Stream(seeds, positions))
        assert np.array_equal(drawn, alone(draws, seeds, positions))


def test_a_block_is_drawn_once_though_the_members_that_step_change(monkeypatch):
    rng, numbers, drawn = np.random.default_rng(0), Numbers(Draws("uniform", 3), 1), []
    block = numbers._block
    monkeypatch.setattr(numbers, "_block", lambda *name: drawn.append(name) or block(*name))
    for position in range(100):
        members = rng.permutation(8)[: 4 if position else 8].astype(np.int32)
        numbers.at(Stream(members, np.full(len(members), position)))
    assert sorted(drawn) == [(member, 0) for member in range(8)]
