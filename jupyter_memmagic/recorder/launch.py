"""Starts the recorder process, out of reach of the kernel's signals and of its `wait()`."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from jupyter_memmagic.recorder.channel import Channel

# The fork makes the recorder nobody's child. As the kernel's child it would hang a user's
# `os.wait()` loop, and editors that kill a kernel's whole tree would kill it too.
_BOOTSTRAP = """\
import sys; sys.path[:] = sys.argv[4:]
import os; hasattr(os, "fork") and os.fork() and os._exit(0)
from jupyter_memmagic.recorder.service import main; main(*map(int, sys.argv[1:4]))
"""
# Windows has no fork, so a go-between starts the recorder, names it and ends.
_GO_BETWEEN = """\
import os, subprocess as s, sys
flags = s.CREATE_NO_WINDOW | s.CREATE_NEW_PROCESS_GROUP
recorder = s.Popen(sys.argv[1:], stdin=0, stdout=s.DEVNULL, stderr=s.DEVNULL, creationflags=flags)
print(recorder.pid, flush=True); os._exit(0)
"""


def launch(termination: int) -> Channel:
    """Start a recorder and return the channel to it. Raises OSError if that cannot be done.

    `termination` is the reading end of a `TerminationPipe`.
    """
    ours, theirs = socket.socketpair()
    with theirs:
        try:
            _spawn(theirs, termination)
        except BaseException:
            ours.close()
            raise
    return Channel(ours)


def _spawn(connection: socket.socket, termination: int) -> None:
    descriptor = connection.fileno()
    # -S skips the environment's start-up hooks, some of which import a great deal.
    numbers = map(str, (os.getpid(), descriptor, termination))
    arguments = ["-S", "-c", _BOOTSTRAP, *numbers, *_library_paths()]
    quiet, root = subprocess.DEVNULL, os.path.abspath(os.sep)
    if sys.platform == "win32":
        # A virtual environment's python.exe is a launcher, whose id is not the recorder's.
        python = getattr(sys, "_base_executable", sys.executable)
        with subprocess.Popen(
            [python, "-I", "-S", "-c", _GO_BETWEEN, python, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=quiet,
            cwd=root,
            creationflags=subprocess.CREATE_NO_WINDOW,
        ) as go_between:
            assert go_between.stdin and go_between.stdout
            pid = go_between.stdout.readline().strip()
            if not pid.isdigit():
                raise OSError(f"{python} did not run")
            # Inheriting a socket is not sure to work; this is the way that Winsock documents.
            go_between.stdin.write(connection.share(int(pid)))
    else:
        subprocess.call(
            [sys.executable, *arguments],
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            cwd=root,
            pass_fds=[descriptor, termination],
            start_new_session=True,
        )


def _library_paths() -> list[str]:
    """Return the kernel's search path, in an order that keeps a user's own `json.py` out."""
    standard = os.path.dirname(os.__file__)
    paths = [path for path in map(str, sys.path) if os.path.isabs(path)]
    installed = [path for path in paths if path.endswith("-packages")]
    # Windows keeps the standard library's compiled modules beside it.
    pythons = (standard, os.path.join(os.path.dirname(standard), "DLLs"))
    builtin = [path for path in paths if path.startswith(pythons) and path not in installed]
    return list(dict.fromkeys([*builtin, *installed, str(Path(__file__).parents[2]), *paths]))
