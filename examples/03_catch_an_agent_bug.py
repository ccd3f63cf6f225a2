"""`check_agent` passes a sound Q-learner, and names the part at fault in five broken ones."""

import collections
import functools

import numpy as np

from envkit import testing


class QLearner:
    """Learns a table of action values, keyed by the observation and the one before it."""

    def __init__(self, spec, seed, discount_factor, bug=None):
        self.actions, self.discount, self.bug = spec.actions, discount_factor, bug
        self.rng = np.random.default_rng(seed)
        self.table = collections.defaultdict(lambda: np.zeros(spec.actions.num_values))
        self.latest = {}

    def state(self, observation, before):
        return observation.argmax(), None if self.bug == "forgets" else before

    def observe_first(self, timestep):
        self.now = self.state(timestep.observation, None)

    def select_action(self, observation):
        self.latest[observation.argmax()] = values = self.table[self.now]
        action = values.argmin() if self.bug == "picks the worst" else values.argmax()
        if self.rng.random() < 0.1:
            action = self.rng.integers(len(values))
        return self.actions.dtype.type(action)

    def observe(self, action, next_timestep):
        before, self.now = self.now, self.state(next_timestep.observation, self.now[0])
        if self.now[0] == before[0]:  # Nothing has changed, so there is nothing to remember.
            self.now = before
        goes_on = (
            not next_timestep.last()
            if self.bug == "stops at a time limit"
            else next_timestep.discount
        )
        discount = 1 if self.bug == "does not discount" else self.discount
        reward = next_timestep.reward / (2 if self.bug == "halves rewards" else 1)
        target = reward + discount * goes_on * self.table[self.now].max()
        self.table[before][action] += 0.2 * (target - self.table[before][action])

    def update(self):
        """It learns as it observes."""


def value(learner, observation):
    return learner.latest[observation.argmax()].max()


def examine(bug):
    make_agent = functools.partial(QLearner, bug=bug)
    return testing.check_agent(make_agent, value=value, memory=True, steps=2000)


assert examine(None).ok
for bug, part in {
    "halves rewards": "value loss",
    "does not discount": "discounting",
    "stops at a time limit": "bootstrapping",
    "picks the worst": "policy",
    "forgets": "memory",
}.items():
    report = examine(bug)
    print(f"A learner that {bug}:\n{report}\n")
    assert report.faults == [part]
