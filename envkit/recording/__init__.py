"""Episodes on disk: recording, reading, sampling, watching and handing on."""

from envkit.media.video_file import VideoWriter
from envkit.recording.divergence import Divergence, find_divergence
from envkit.recording.episode import Episode, Rows
from envkit.recording.episodes import Episodes, NoEpisodesError, load_episodes
from envkit.recording.metrics import MetricsWriter
from envkit.recording.minari.exporting import export_minari
from envkit.recording.minari.importing import import_minari
from envkit.recording.npz import DamagedEpisodeError
from envkit.recording.recorder import EpisodeRecorder
from envkit.recording.sampling import sample_transitions, sample_windows
from envkit.recording.transitions import NStepTransitions, Transition
from envkit.recording.video import write_video

__all__ = [
    "DamagedEpisodeError",
    "Divergence",
    "Episode",
    "EpisodeRecorder",
    "Episodes",
    "MetricsWriter",
    "NStepTransitions",
    "NoEpisodesError",
    "Rows",
    "Transition",
    "VideoWriter",
    "export_minari",
    "find_divergence",
    "import_minari",
    "load_episodes",
    "sample_transitions",
    "sample_windows",
    "write_video",
]
