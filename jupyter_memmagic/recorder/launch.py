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
import sys; sys.path[:] = sys.argv[3:]
import os; hasattr(os, "fork") and os.fork() and os._exit(0)
from jupyter_memmagic.recorder.service import main; main(int(sys.argv[1]), int(sys.argv[2]))
"""


def launch() -> Channel:
    """Raises OSError where no process can be started."""
    ours, theirs = socket.socketpair()
    with theirs:
        try:
            _spawn(theirs.fileno())
        except BaseException:
            ours.close()
            raise
    return Channel(ours)


def _spawn(descriptor: int) -> None:
    # -S skips the environment's start-up hooks, some of which import a great deal.
    arguments = ["-S", "-c", _BOOTSTRAP, str(os.getpid()), str(descriptor), *_library_paths()]
    quiet = subprocess.DEVNULL
    root = os.path.abspath(os.sep)
    if sys.platform == "win32":
        os.set_handle_inheritable(descriptor, True)
        # A virtual environment's python.exe is a launcher, which would not pass the socket on.
        subprocess.Popen(
            [getattr(sys, "_base_executable", sys.executable), *arguments],
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            cwd=root,
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [descriptor]}),
            creationflags=subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP,
        )
    else:
        subprocess.call(
            [sys.executable, *arguments],
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            cwd=root,
            pass_fds=[descriptor],
            start_new_session=True,
        )


def _library_paths() -> list[str]:
    """The kernel's search path, arranged so that a user's own `json.py` cannot get in."""
    standard = os.path.dirname(os.__file__)
    paths = [path for path in map(str, sys.path) if os.path.isabs(path)]
    installed = [path for path in paths if path.endswith("-packages")]
    builtin = [path for path in paths if path.startswith(standard) and path not in installed]
    return list(dict.fromkeys([*builtin, *installed, str(Path(__file__).parents[2]), *paths]))
