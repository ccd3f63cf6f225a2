import os
import subprocess
import sys

import pytest

from envkit import recording

MODEL = "def still(history, actions):\n    return history[:, -1], actions * 0.0\n"


@pytest.mark.extras
def test_real_key_presses_are_played_and_recorded(tmp_path):
    from PIL import ImageGrab

    (tmp_path / "mine.py").write_text(MODEL)
    command = "Xvfb -displayfd 1 -nolisten tcp -noreset -screen 0 640x440x24"
    with subprocess.Popen(command.split(), stdout=subprocess.PIPE, text=True) as server:
        display = f":{server.stdout.readline().strip()}"
        variables = {**os.environ, "DISPLAY": display, "SDL_VIDEODRIVER": "x11"}
        words = "-m envkit play bsuite:catch/0 --raw --wait --zoom 24 --record out"
        words += " --model mine:still"
        player = subprocess.Popen([sys.executable, *words.split()], env=variables, cwd=tmp_path)
        try:

            def xdotool(text):
                subprocess.run(["xdotool", *text.split()], env=variables, check=True, timeout=60)

            xdotool("search --sync --onlyvisible --class . sleep 1")
            xdotool("mousemove 320 220 key --delay 150 a x d Right n sleep 0.3")
            ImageGrab.grab(xdisplay=display).save(tmp_path / "screen.png")
            xdotool("key --delay 150 r 0 Escape")
            assert player.wait(30) == 0
        finally:
            player.kill()
            server.terminate()
    episodes = recording.load_episodes(tmp_path / "out")
    assert [episode.action[1:].tolist() for episode in episodes] == [[0, 2, 2, 1], [0]]
