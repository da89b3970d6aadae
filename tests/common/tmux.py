"""A private tmux server with one shell, for tests of full-screen commands."""
import os
import re
import shlex
import time
from pathlib import Path

from support import SONDE, need, run

PATIENCE = 60


class Terminal:
    def __init__(self, width=80, height=24):
        need("tmux", "bash")
        self.socket = Path("tmux.socket").resolve()
        # The delscreen of ncurses 6.6 forgets its own table of line characters.
        leaks = Path("known-leaks").resolve()
        leaks.write_text("leak:_nc_init_wacs\n")
        self.tmux("new-session", "-d", "-x", width, "-y", height,
                  "env", "PS1=$ ", f"COLUMNS={width}", f"LINES={height}",
                  f"LSAN_OPTIONS=suppressions='{leaks}':print_suppressions=0",
                  "LC_ALL=C.UTF-8", "bash", "--norc", "--noprofile", "--noediting")

    def tmux(self, *arguments):
        return run("tmux", "-u", "-f", os.devnull, "-S", self.socket, *arguments).stdout

    def close(self):
        self.tmux("kill-server")

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def start(self, *arguments, before=""):
        """Runs Sonde, with its pid in the file `pid`, between two readings of the modes."""
        command = shlex.join(str(word) for word in (SONDE, *arguments))
        Path("start").write_text(
            "trap : INT; stty -g > modes\n"
            f"{before} sh -c 'echo $$ > pid; exec \"$@\"' sh {command}\n"
            "status=$?; stty -g | cmp - modes && echo \"ended with $status\"\n")
        self.type("bash start\n")

    def pid(self):
        return int(Path("pid").read_text())

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def wait_until(self, holds):
        deadline = time.monotonic() + PATIENCE
        while not holds(screen := self.screen()):
            assert time.monotonic() < deadline, screen
            time.sleep(0.02)
        return screen

    def expect(self, *patterns, without=None):
        return self.wait_until(
            lambda screen: all(re.search(pattern, screen, re.M) for pattern in patterns)
            and not (without and re.search(without, screen, re.M)))

    def press(self, keys, *patterns, without=None):
        """`keys` are tmux's names, apart by spaces. Waits for the patterns."""
        self.tmux("send-keys", *keys.split())
        return self.expect(*patterns, without=without)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def expect_restored(self, status):
        self.expect(f"ended with {status}$")
        state = self.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}")
        assert state.split() == ["0", "1", "0"]
