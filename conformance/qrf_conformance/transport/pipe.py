"""A port in another process, reached over the JSON-lines protocol."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from qrf_conformance.core.faults import NotChecked, PortError, TimedOut
from qrf_conformance.core.operation import Arguments, Operation
from qrf_conformance.transport import protocol
from qrf_conformance.transport.child import Process

T = TypeVar("T")

TIMEOUT = 20.0
LARGE = 10_000  # bytes in a request

# A port that is lost is started again, but not for ever: that bounds the time a broken one takes.
MOST_STRIKES_FOR_OPERATION = 10  # one timeout counts as this many
MOST_STRIKES = 30
MOST_SLOW = 3  # operations that time out on large input, before only small input is sent


class Piped:
    """Starts the port at once, and again whenever a call finds it stopped."""

    def __init__(self, command: Sequence[str], timeout: float, *, is_python: bool = False) -> None:
        self.is_python = is_python
        self._command, self._timeout = command, timeout
        self._process: Process | None = None
        self._strikes: Counter[str] = Counter()
        self._timed_out: set[str] = set()
        self._slow: set[str] = set()
        self._requests = 0
        self.operations, self.precision, self.borrowed = self._start()

    def call(self, operation: Operation, arguments: Arguments, *, trial: bool = False) -> Any:
        name, number = operation.name, self._requests + 1 if self._process else 1
        if not trial:
            self._refuse_if_given_up(name)
        line = protocol.encode({"id": number, "op": name, "args": operation.write(arguments)})
        large = len(line) >= LARGE
        if large and not trial and (name in self._slow or len(self._slow) >= MOST_SLOW):
            raise NotChecked("the port timed out on large input, so it was sent no more of that")
        try:
            if self._process is None:
                self._start()
            self._requests = number
            reply = self._exchange(line, lambda got: protocol.read_reply(got, number))
        except TimedOut:
            if large:  # a port that is only slow can still be judged on small input
                self._slow.add(name)
            else:
                self._timed_out.add(name)
                self._strikes[name] += MOST_STRIKES_FOR_OPERATION
            raise
        except PortError:
            self._strikes[name] += not trial
            raise
        return protocol.read_answer(reply, operation, arguments)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.stop(politely=True)

    def _refuse_if_given_up(self, name: str) -> None:
        if name in self._timed_out:
            raise NotChecked(f"{name} timed out, so it was not called again")
        if self._strikes[name] >= MOST_STRIKES_FOR_OPERATION:
            raise NotChecked(f"{name} died or broke the protocol too often")
        if self._strikes.total() >= MOST_STRIKES:
            raise NotChecked("the port timed out, died or broke the protocol too often")

    def _why_late(self, request: bytes) -> str:
        causes = ["the port hangs"]
        if len(request) >= LARGE:
            causes.append("it is quadratic, and too slow for an input that is large on purpose")
        if not self.is_python:
            causes.append("it does not flush its output after each line")
        return f"Perhaps {'; or '.join(causes)}. A slow port needs a longer --timeout"

    def _start(self) -> protocol.Hello:
        self._process = Process(self._command)
        return self._exchange(b"", protocol.read_hello)

    def _exchange(self, request: bytes, read: Callable[[bytes], T]) -> T:
        process = self._process
        assert process
        try:
            return read(process.exchange(request, self._timeout))
        except BaseException as error:  # Ctrl-C too: the reply would be left in the pipe
            self._process = None
            process.stop()
            if isinstance(error, PortError):
                error.log = process.log
            if isinstance(error, TimedOut):
                error.args = (f"{error}. {self._why_late(request)}",)
            raise
