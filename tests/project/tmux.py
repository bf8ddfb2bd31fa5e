"""A program in a real terminal, on a tmux server of the test's own."""

import os
import shlex
import subprocess
from contextlib import contextmanager

from tests.helpers import wait_until


class Screen:
    def text(self):
        return _tmux("capture-pane", "-p").rstrip()

    def wait_for(self, words):
        try:
            wait_until(lambda: words in self.text())
        except AssertionError:
            raise AssertionError(f"{words!r} never showed in:\n{self.text()}") from None

    def press(self, *keys):
        _tmux("send-keys", *keys)


@contextmanager
def terminal(*command):
    """When the program ends, the screen shows its status, as in `exit 0`."""
    script = f"{shlex.join(command)}; echo exit $?; cat"
    _tmux("new-session", "-d", "-x", "140", "-y", "40", "sh", "-c", script)
    try:
        yield Screen()
    finally:
        _tmux("kill-server")


def _tmux(*arguments):
    # The socket is named from the working directory, since its whole path could be too long.
    command = ["tmux", "-u", "-f", os.devnull, "-S", "../tmux.socket", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
