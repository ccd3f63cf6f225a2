"""Eight CartPoles on two worker processes, played by a policy that acts for all at once."""

import envkit
from envkit import loops, wrappers


def policy(observations):
    """Pushes each cart the way that its pole is falling. The last axis holds the frames."""
    angle, spin = observations[:, 2, -1], observations[:, 3, -1]
    return (angle + 0.5 * spin > 0).astype(int)


endings = {}
for backend in ("inline", "process"):
    with envkit.batch.make("gym:CartPole-v1", 8, backend, seed=0, workers=2) as batch:
        # One call a step stacks the frames of all eight.
        stacked = batch.wrap(wrappers.FrameStackingWrapper, 2)
        result = loops.run_rollouts(stacked, policy, step_limit=200)
        print(f"{stacked}: returns {result.returns.tolist()}")
        endings[backend] = result.observations.tobytes()

print("The same final observations, bit for bit:", endings["inline"] == endings["process"])
