"""A child process that trades lines, in bounded time and memory whatever it does."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread

from qrf_conformance.core.faults import Crashed, Malformed, TimedOut

LONGEST_LINE = 32 * 2**20
MOST_LOGGED = 32 * 2**20  # bytes of standard error during one call
LOG_KEPT = 1500
GRACE = 2.0  # seconds that a process gets to exit by itself


class Process:
    """After any error from `exchange` the process is out of step, and must be stopped."""

    def __init__(self, command: Sequence[str]) -> None:
        if os.name == "posix":
            keeper = str(Path(__file__).with_name("keeper.py"))
            command = [sys.executable, "-I", "-S", keeper, str(os.getpid()), *command]
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            command, bufsize=2**16, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        assert self._child.stdin and self._child.stdout  # noqa: PT018
        self._input, self._output = self._child.stdin, self._child.stdout
        self._log, self._logged = b"", 0
        self._logger = self._trader = Thread(target=self._read_log, daemon=True)
        self._logger.start()

    @property
    def log(self) -> str:
        """The end of what the process wrote to standard error since the last request."""
        return self._log.decode(errors="replace").strip()

    def exchange(self, request: bytes, timeout: float) -> bytes:
        """Send the request, which may be empty, and return the next line of output."""
        lines: list[bytes] = []

        def trade() -> None:
            with suppress(OSError):  # a port that has gone is diagnosed below
                self._input.write(request)
                self._input.flush()
            lines.append(self._output.readline(LONGEST_LINE + 1))

        if request:
            self._log, self._logged = b"", 0
        # Writing can block as well as reading, so both happen in a thread that can be given up.
        self._trader = Thread(target=trade, daemon=True)
        self._trader.start()
        self._trader.join(timeout)
        if self._logged > MOST_LOGGED:
            raise Malformed(f"the port flooded its log with over {MOST_LOGGED >> 20} MiB")
        if not lines:
            raise TimedOut(f"no answer came within {timeout:g} s")
        if len(lines[0]) > LONGEST_LINE:
            raise Malformed(
                f"the port flooded its output with a line over {LONGEST_LINE >> 20} MiB"
            )
        if not lines[0]:
            raise Crashed(f"the port {self._ending()} without answering")
        return lines[0]

    def stop(self, *, politely: bool = False) -> None:
        """End the process and all that it started; `politely` first lets it see end of input."""
        try:
            if politely and not self._trader.is_alive():
                with suppress(OSError, subprocess.TimeoutExpired):
                    self._input.close()
                    self._child.wait(GRACE)
        finally:
            self._child.terminate()
            self._child.wait()
        self._logger.join(GRACE)
        self._trader.join(GRACE)
        if not self._trader.is_alive():  # closing a pipe in use would block
            self._output.close()
            with suppress(OSError):
                self._input.close()

    def _read_log(self) -> None:
        assert self._child.stderr
        with self._child.stderr as stream:
            while chunk := os.read(stream.fileno(), 2**16):
                self._log = (self._log + chunk)[-LOG_KEPT:]
                self._logged += len(chunk)
                if self._logged > MOST_LOGGED:
                    self._child.terminate()

    def _ending(self) -> str:
        try:
            status = self._child.wait(GRACE)
        except subprocess.TimeoutExpired:
            return "closed its output"
        with suppress(ValueError):
            return f"was killed by {signal.Signals(status - 128).name}"
        return f"exited with status {status}"
