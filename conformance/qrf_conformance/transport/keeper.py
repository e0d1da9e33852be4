"""Run a command, and see that nothing it started outlives it or the suite.

A script for POSIX systems, started as `python keeper.py SUITE_PID COMMAND...`. It is a process of
its own so that it can still clean up when the suite has been killed outright.
"""

import ctypes
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def keep(suite: int, command: list[str]) -> int:
    """The command's exit status, or 128 plus the signal that ended it."""
    stop: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stop.append(number))
    if sys.platform == "linux":  # adopt orphans, even those that leave the process group
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        port = subprocess.Popen(command, start_new_session=True)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    os.close(0)  # the pipes must close when the port closes them
    os.close(1)
    while port.poll() is None and not stop and os.getppid() == suite:
        with suppress(subprocess.TimeoutExpired):
            port.wait(0.05)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(port.pid, signal.SIGKILL)
    status = port.wait()
    adopted = Path(f"/proc/self/task/{os.getpid()}/children")
    while adopted.exists() and (orphans := adopted.read_text().split()):
        for orphan in map(int, orphans):
            os.kill(orphan, signal.SIGKILL)
            os.waitpid(orphan, 0)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(keep(int(sys.argv[1]), sys.argv[2:]))
