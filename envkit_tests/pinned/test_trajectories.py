"""A safety net: seeded runs give the values that they gave before.

After a deliberate change, write them again, and read the diff:
python -m envkit_tests.pinned.test_trajectories
"""

import json
import pathlib

import numpy as np
import pytest

from envkit_tests.pinned.scenarios import SCENARIOS, leaves

STORED = pathlib.Path(__file__).with_name("checksums.json")


def checksums(scenario):
    """For each leaf, a sum in which every element has a weight of its own."""
    return {
        name: float(f"{values @ np.random.RandomState(0).uniform(1, 2, values.size):.10g}")
        for name, values in leaves(scenario).items()
    }


@pytest.mark.parametrize("name", SCENARIOS)
def test_values_are_those_stored(name):
    # Not to the bit, since processors and versions of NumPy round differently.
    expected = json.loads(STORED.read_text())[name]
    assert checksums(SCENARIOS[name]) == pytest.approx(expected, rel=1e-6, abs=1e-6)


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(checksums(run))}" for name, run in SCENARIOS.items()]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
