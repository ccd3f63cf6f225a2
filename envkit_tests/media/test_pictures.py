import numpy as np
import pytest

from envkit import specs, wrappers
from envkit.media.pictures import ObservationPicture
from envkit_tests.sources import observing

COLOUR = np.random.default_rng(0).integers(0, 255, (130, 140, 3), np.uint8)
GREY = COLOUR[..., 0]


def stacked(**options):
    return lambda env: wrappers.FrameStackingWrapper(env, 4, **options)


@pytest.mark.parametrize("frame", [COLOUR, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize(
    "wrap",
    [
        stacked(),
        stacked(axis=0),
        lambda env: wrappers.CastWrapper(env, "float32"),
        wrappers.ScaleObservationWrapper,
    ],
)
def test_the_newest_frame_is_shown_whatever_the_layout(frame, wrap):
    env = wrap(observing(specs.BoundedArray(frame.shape, np.uint8, 0, 255), frame))
    picture = ObservationPicture(env.observation_spec())(env.reset().observation)
    np.testing.assert_array_equal(picture, COLOUR if frame is COLOUR else np.dstack([GREY] * 3))


@pytest.mark.parametrize(
    "frame",
    [
        np.dstack([COLOUR, np.full_like(GREY, 255)]),
        np.moveaxis(COLOUR, -1, 0),
        np.stack([COLOUR * 0, COLOUR], -1).reshape(130, 140, 6),
    ],
    ids=["rgba", "channels first", "flattened stack"],
)
def test_other_forms_of_colour(frame):
    picture = ObservationPicture(specs.Array(frame.shape, np.uint8))(frame)
    np.testing.assert_array_equal(picture, COLOUR)
