import tempfile

from envkit import recording
from envkit_tests.contract.cases_general import mixed
from envkit_tests.contract.catalogue import Case


def in_a_folder(build):
    def wrap(env):
        folder = tempfile.TemporaryDirectory()
        wrapper = build(env, folder.name)
        wrapper.folder = folder  # Removed when the wrapper is.
        return wrapper

    return wrap


def walker():
    import envkit

    return envkit.load("control:cartpole:swingup", seed=0, time_limit=0.1)


def cases():
    from envkit.wrappers.video import MujocoVideoWrapper, VideoWrapper

    def film(wrapper, **kwargs):
        return in_a_folder(lambda env, path: wrapper(env, path=path, record_every=4, **kwargs))

    files = {"general": False, "copies": False}
    return [
        Case(recording.EpisodeRecorder, in_a_folder(recording.EpisodeRecorder), mixed, **files),
        Case(VideoWrapper, film(VideoWrapper), mixed, extras=True, **files),
        Case(
            MujocoVideoWrapper, film(MujocoVideoWrapper, height=8, width=8), walker, True, **files
        ),
    ]


CASES = cases()
