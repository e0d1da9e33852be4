"""The messages of the JSON-lines protocol, which conformance/protocol.md defines."""

import json
from typing import Any, NamedTuple

from qrf_conformance.core.faults import ChangedArguments, Crashed, Malformed, PortError, Rejected
from qrf_conformance.core.kinds import INTEGER, TEXT, Unreadable
from qrf_conformance.core.operation import Arguments, Operation
from qrf_conformance.core.standard import Precision
from qrf_conformance.core.text import brief
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.port import Port

VERSION = 1


class Hello(NamedTuple):
    operations: frozenset[str]
    precision: Precision


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message, allow_nan=False, separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> dict[str, Any]:
    """The JSON object on a line, or a ValueError."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        text = line[:200].decode(errors="replace").rstrip("\r\n")
        raise ValueError(f"this line is not one JSON object: {brief(text, 120)}")
    return message


def write_hello(implementation: Port) -> bytes:
    offered = [name for name in all_operations() if name in implementation.operations]
    return encode(
        {"protocol": VERSION, "precision": implementation.precision, "operations": offered}
    )


def read_hello(line: bytes) -> Hello:
    """The hello on a line, or Malformed."""
    try:
        message = decode(line)
        if message.get("protocol") not in (VERSION, [VERSION]):
            raise ValueError(f'"protocol" is {brief(message.get("protocol"))}')
        names = message.get("operations")
        names = [TEXT.read(n, "an operation") for n in (names if type(names) is list else [names])]
        precision = TEXT.read(message.get("precision", "float64"), "precision", loose=True)
        if precision not in ("float64", "float32"):
            raise ValueError(f'precision must be "float64" or "float32", not {brief(precision)}')
    except (ValueError, RecursionError) as error:
        raise Malformed(
            f'the first line must be a hello, {{"protocol": {VERSION}, "operations": [...]}}, '
            f"but {error}"
        ) from None
    return Hello(frozenset(names), precision)


def read_reply(line: bytes, request_id: int) -> dict[str, Any]:
    """The reply on a line. Malformed here means that the two sides are out of step."""
    try:
        reply = decode(line)
    except ValueError as error:
        raise Malformed(f"noise on standard output (log to standard error): {error}") from None
    try:
        in_step = INTEGER.read(reply.get("id"), "id", loose=True) == request_id
    except Unreadable:
        in_step = False
    if not in_step:
        raise Malformed(f"the reply has the wrong id: {brief(reply.get('id'))}, not {request_id}")
    return reply


def read_answer(reply: dict[str, Any], operation: Operation, arguments: Arguments) -> Any:
    """The result of a reply in normal form, or the PortError that the reply amounts to."""
    for error in (Crashed, Malformed, ChangedArguments, Rejected):
        if (text := reply.get(_key(error))) is not None:
            raise error(text if isinstance(text, str) else brief(text))
    if "result" not in reply:
        raise Malformed(f'the reply has neither "result" nor "error": {brief(reply)}')
    try:
        return operation.result_kind(arguments).read(reply["result"], "the result", loose=True)
    except (Unreadable, RecursionError) as error:
        raise Malformed(str(error)) from None


def answer(line: bytes, implementation: Port) -> bytes:
    """The reply to one line of input, whatever it holds."""
    reply: dict[str, Any] = {"id": None}
    try:
        request = decode(line)
        encode({"id": request.get("id")})  # an id of NaN could not be sent back
        reply["id"], name, given = request.get("id"), request.get("op"), request.get("args")
        if not isinstance(name, str) or name not in implementation.operations:
            raise ValueError(f'"op" must be an operation in the hello, not {brief(name)}')
        if not isinstance(given, dict):
            raise ValueError(f'"args" must be an object, not {brief(given)}')
        operation = all_operations()[name]
        arguments = operation.read(given, loose=True)
        result = implementation.call(operation, arguments)
        reply["result"] = operation.result_kind(arguments).write(result)
    except (ValueError, RecursionError) as error:
        reply["error"] = str(error)
    except PortError as error:
        reply[_key(type(error))] = str(error)
    return encode(reply)


def _key(error: type[PortError]) -> str:
    return "error" if error is Rejected else error.kind
