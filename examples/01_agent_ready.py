"""Loads a task from each of three suites, and runs a random actor in it.

Needs the `control` and `bsuite` extras.
"""

import envkit
from envkit import specs

for suite, task in [("gym", "Pendulum-v1"), ("control", "cartpole:swingup"), ("bsuite", "catch/0")]:
    with envkit.make_environment(suite, task, seed=0) as env:
        spec = envkit.make_environment_spec(env)
        print(f"\n{env}\n{specs.table(spec)}")
        envkit.EnvironmentLoop(env, envkit.RandomActor(spec, seed=0), label=task).run(1)
