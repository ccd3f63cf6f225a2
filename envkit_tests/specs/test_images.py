"""Every user of an image's axes agrees with the layers that made them."""

import copy
import itertools
import json
import pickle

import numpy as np
import pytest

import envkit
from envkit import SpecError, recording, specs, transforms
from envkit import wrappers as w
from envkit.media.panels import Panels
from envkit.media.pictures import ObservationPicture
from envkit.specs.images import image_axes
from envkit.testing import fakes
from envkit_tests.trajectories import assert_same, rollout

extras = pytest.mark.extras


def source(*shape):
    screen = specs.BoundedArray(shape, np.uint8, 0, 255)
    spec = envkit.make_environment_spec(fakes.CountingEnvironment())
    return fakes.RandomEnvironment(spec._replace(observations=screen), 9)


def stack(count, axis, flatten):
    return lambda env: w.FrameStackingWrapper(env, count, flatten, axis=axis)


STACKS = {
    f"{count} on {axis}{', flat' * flatten}": [stack(count, axis, flatten)]
    for count, axis, flatten in itertools.product((3, 4), (0, -1), (False, True))
}
LAYOUTS = {
    **STACKS,
    "channels first": [w.ChannelsFirstWrapper],
    **{f"{name}, then first": [*rest, w.ChannelsFirstWrapper] for name, rest in STACKS.items()},
    **{f"first, then {name}": [w.ChannelsFirstWrapper, *rest] for name, rest in STACKS.items()},
    "a stack of stacks": [stack(2, -1, True), stack(3, 0, False)],
    "mapped, out and back": [
        stack(3, 0, True),
        lambda env: w.MapObservationWrapper(env, np.copy),
        lambda env: w.GymWrapper(envkit.to_gymnasium(env)),
    ],
    "other values": [
        stack(3, 0, True),
        w.MaxPoolWrapper,
        lambda env: w.ObservationDelayWrapper(env, 1),
        lambda env: w.CastWrapper(env, "float32"),
        lambda env: w.DroppedObservationWrapper(env, 0.0),
        lambda env: w.CastWrapper(env, "uint8"),
    ],
}
layouts = pytest.mark.parametrize("layout", LAYOUTS)
# Sides as small as the counts of frames, so that no shape can give the layout away.
shapes = pytest.mark.parametrize("shape", [(4, 6), (3, 4, 3), (20, 24, 3)], ids=str)


def last_observation(env):
    return specs.validate(env.observation_spec(), rollout(env, 6)[-1].observation)


@extras
@layouts
def test_a_trace_resizes_and_greys_the_same_axes(layout):
    import jax

    env = w.wrap_all(source(3, 4, 3), LAYOUTS[layout])
    spec, value = env.observation_spec(), last_observation(env)
    greys = [transforms.Grayscale(spec, keep_channel) for keep_channel in (False, True)]
    for transform in (transforms.Resize(spec, (2, 5)), *greys):
        found = specs.validate(transform.spec, np.asarray(jax.jit(transform)(value)))
        np.testing.assert_allclose(found.astype(int), transform(value), atol=1)


@extras
@shapes
@pytest.mark.parametrize("layout", list(LAYOUTS)[:-1])
@pytest.mark.parametrize("size", [(2, 3), (7, 5)], ids=str)
def test_resizing_a_stack_equals_stacking_resized_frames(layout, shape, size):
    after = w.ResizeWrapper(w.wrap_all(source(*shape), LAYOUTS[layout]), size)
    before = w.wrap_all(w.ResizeWrapper(source(*shape), size), LAYOUTS[layout])
    assert_same(last_observation(after), last_observation(before))
    assert image_axes(after.observation_spec()) == image_axes(before.observation_spec())


@extras
@pytest.mark.parametrize("layout", list(LAYOUTS)[:-1])
def test_greying_a_stack_equals_stacking_grey_frames(layout):
    after = w.GrayscaleWrapper(w.wrap_all(source(3, 4, 3), LAYOUTS[layout]), keep_channel=True)
    before = w.wrap_all(w.GrayscaleWrapper(source(3, 4, 3), keep_channel=True), LAYOUTS[layout])
    assert_same(last_observation(after), last_observation(before))


@shapes
@layouts
def test_a_film_and_the_player_show_the_newest_frame(layout, shape):
    env, plain = w.wrap_all(source(*shape), LAYOUTS[layout]), source(*shape)
    if layout == "other values":
        plain = w.ObservationDelayWrapper(w.MaxPoolWrapper(plain), 1)
    frame, stacked = last_observation(plain), last_observation(env)
    frame = frame if frame.ndim == 3 else np.dstack([frame] * 3)
    assert_same(Panels(env.observation_spec()).one(stacked), frame)
    # Through JSON, as for a recorded episode.
    picture = ObservationPicture(specs.from_json(specs.to_json(env.observation_spec())))(stacked)
    zoom = len(picture) // len(frame)
    assert_same(picture[::zoom, ::zoom], frame)


def test_a_partial_stack_is_shown_by_its_newest_frame():
    env = w.PartialFrameStackingWrapper(source(5, 6, 3))
    picture = Panels(env.observation_spec()).one(last_observation(env))
    assert_same(picture, last_observation(source(5, 6, 3)))


def test_a_normalised_or_noisy_stack_keeps_its_axes():
    env = w.ImageToFloatWrapper(stack(3, 0, True)(source(4, 6)))
    env = w.ObservationNoiseWrapper(w.NormalizeObservationWrapper(env), 0.1)
    assert Panels(env.observation_spec()).one(last_observation(env)).shape == (4, 6, 3)


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda: w.GrayscaleWrapper(stack(3, -1, False)(source(8, 8))), "expected RGB"),
        (lambda: w.PartialFrameStackingWrapper(w.ChannelsFirstWrapper(source(8, 8, 3))), "last"),
        (lambda: w.ResizeWrapper(source(8, 20, 32), 4), "channels first or last"),
        (lambda: ObservationPicture(source(8, 20, 32).observation_spec()), "first or last"),
    ],
)
def test_what_would_be_wrong_or_a_guess_is_refused(wrap, message):
    with pytest.raises(SpecError, match=message):
        wrap()


@extras
@pytest.mark.parametrize(
    ("shape", "resized"),
    [
        ((30, 40), (8, 9)),
        ((30, 40, 4), (8, 9, 4)),
        ((30, 40, 12), (8, 9, 12)),
        ((4, 30, 40), (4, 8, 9)),
        ((12, 60, 80), (12, 8, 9)),
        ((20, 40, 32), (8, 9, 32)),
        ((6, 7, 7), (8, 9, 7)),
        ((4, 30, 40, 3), (4, 8, 9, 3)),
        ((4, 3, 30, 40), (4, 3, 8, 9)),
        ((30, 40, 3, 4), (8, 9, 3, 4)),
    ],
)
def test_the_rule_for_an_unmarked_image(shape, resized):
    assert transforms.Resize(specs.Array(shape, np.uint8), (8, 9)).spec.shape == resized


@pytest.mark.parametrize("grid", [(5, 9, 26), (17, 21, 26), (4, 5, 16), (6, 7, 7), (8, 20, 32)])
def test_channels_first_moves_a_grids_many_planes_once(grid):
    once = transforms.ChannelsFirst(specs.Array(grid, np.uint8))
    assert once.spec.shape == transforms.ChannelsFirst(once.spec).spec.shape == (grid[2], *grid[:2])


def test_the_mark_survives_copies_and_counts_in_no_comparison():
    spec = stack(2, 0, False)(source(4, 6)).observation_spec()
    axes = [[["frame", 2]], [["height", 4]], [["width", 6]]]
    for twin in (copy.deepcopy(spec), pickle.loads(pickle.dumps(spec)), spec.replace(name="x")):
        assert json.loads(specs.to_json(twin))["spec"]["axes"] == axes
    assert "axes" not in specs.to_json(spec.replace(shape=(48,)))
    plain = specs.BoundedArray((2, 4, 6), np.uint8, 0, 255)
    assert (spec == plain, specs.diff(spec, plain), repr(spec)) == (True, [], repr(plain))


@pytest.mark.parametrize(
    "axes",
    [
        [[["height", 4]], [["width", 7]]],
        [[["height", 4]], [["height", 6]]],
        [[["height", 4]], [["width", 3], ["colour", 2]]],
        [[["height", 4]], [["width", 6], ["depth", 1]]],
        "hw",
    ],
)
def test_a_mark_that_does_not_fit_is_refused(axes):
    document = json.loads(specs.to_json(specs.Array((4, 6), np.uint8)))
    document["spec"]["axes"] = axes
    with pytest.raises(SpecError, match="not a valid spec"):
        specs.from_json(json.dumps(document))


def test_a_folder_from_before_the_marks_can_be_recorded_into_and_replayed(tmp_path):
    def make():
        return stack(2, 0, False)(source(4, 6))

    def record():
        with recording.EpisodeRecorder(make(), tmp_path) as env:
            rollout(env, 10)

    record()
    document = json.loads((tmp_path / "envkit.json").read_text())
    del document["spec"]["spec"]["items"][0][1]["axes"]
    (tmp_path / "envkit.json").write_text(json.dumps(document))
    record()
    assert recording.load_episodes(tmp_path).lengths == [9, 9]
    assert recording.find_divergence(tmp_path, make) is None


@extras
def test_a_subclass_that_films_the_observation_gets_its_newest_frame(tmp_path):
    import imageio_ffmpeg

    class Films(w.VideoWrapper):
        def _render_frame(self, observation):
            return observation

    with Films(stack(4, 0, True)(source(16, 20, 3)), path=tmp_path, record_every=1) as env:
        rollout(env, 10)
    assert next(imageio_ffmpeg.read_frames(env.video_paths[0]))["size"] == (20, 16)


def test_a_spec_made_from_the_type_of_a_marked_one_is_unmarked():
    marked = w.FrameStackingWrapper(source(8, 8), 4).observation_spec()
    made, plain = (kind((8, 8, 4), np.uint8, 0, 255) for kind in (type(marked), specs.BoundedArray))
    for leaf in (made, made.replace(name=None), copy.copy(made), pickle.loads(pickle.dumps(made))):
        assert image_axes(leaf).roles == ["height", "width", "channel"]
        assert specs.to_json(leaf) == specs.to_json(plain)
    assert transforms.ImageToFloat(made).spec.shape == (8, 8, 4)


@extras
@pytest.mark.parametrize(("keep_channel", "shape"), [(False, (8, 8)), (True, (8, 8, 1))])
def test_a_flattened_stack_of_one_frame_is_greyed_as_that_frame(keep_channel, shape):
    env = w.GrayscaleWrapper(w.FrameStackingWrapper(source(8, 8, 3), 1, True), keep_channel)
    plain = w.GrayscaleWrapper(source(8, 8, 3), keep_channel)
    assert env.observation_spec().shape == shape
    assert_same(env.reset(), plain.reset())
