"""The messages of the JSON-lines protocol, which conformance/protocol.md defines."""

import json
from typing import Any, NamedTuple

from qrf_conformance.core.faults import ChangedArguments, Crashed, Malformed, PortError, Rejected
from qrf_conformance.core.kinds import INTEGER, TEXT, Unreadable, plain
from qrf_conformance.core.operation import Arguments, Operation
from qrf_conformance.core.standard import Standard
from qrf_conformance.core.text import brief
from qrf_conformance.transport.operations import all_operations
from qrf_conformance.transport.port import Port

VERSION = 1


class Hello(NamedTuple):
    operations: frozenset[str]
    precision: Any
    borrowed: frozenset[str]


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


def write_hello(port: Port) -> bytes:
    hello = {"protocol": VERSION, "precision": plain(port.precision)}
    hello["operations"] = [name for name in all_operations() if name in port.operations]
    hello["operations"] += sorted(port.operations - set(all_operations()))
    return encode(hello | ({"borrowed": sorted(port.borrowed)} if port.borrowed else {}))


def read_hello(line: bytes) -> Hello:
    """The hello on a line, or Malformed."""
    try:
        message = decode(line)
        if message.get("protocol") not in (VERSION, [VERSION]):
            raise ValueError(f'"protocol" is {brief(message.get("protocol"))}')
        offered = _names(message.get("operations"))
        borrowed = _names(message.get("borrowed", []))
        return Hello(offered, _precision(message.get("precision", "float64")), borrowed)
    except (ValueError, RecursionError) as error:
        raise Malformed(
            f'the first line must be a hello, {{"protocol": {VERSION}, "operations": [...]}}, '
            f"but {error}"
        ) from None


def _names(given: Any) -> frozenset[str]:
    return frozenset(
        TEXT.read(n, "an operation") for n in (given if type(given) is list else [given])
    )


def _precision(given: Any) -> Any:
    if isinstance(given, dict):
        precision = {part: TEXT.read(name, "precision", loose=True) for part, name in given.items()}
    else:
        precision = TEXT.read(given, "precision", loose=True)
    try:
        Standard.declared(precision)
    except ValueError as error:
        raise ValueError(f"precision {error}") from None
    return precision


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


def answer(line: bytes, port: Port) -> bytes:
    """The reply to one line of input, whatever it holds."""
    reply: dict[str, Any] = {"id": None}
    try:
        request = decode(line)
        encode({"id": request.get("id")})  # an id of NaN could not be sent back
        reply["id"], name, given = request.get("id"), request.get("op"), request.get("args")
        if not isinstance(name, str) or name not in port.operations & all_operations().keys():
            raise ValueError(f'"op" must be an operation in the hello, not {brief(name)}')
        if not isinstance(given, dict):
            raise ValueError(f'"args" must be an object, not {brief(given)}')
        operation = all_operations()[name]
        arguments = operation.read(given, loose=True)
        result = port.call(operation, arguments)
        reply["result"] = operation.result_kind(arguments).write(result)
    except (ValueError, RecursionError) as error:
        reply["error"] = str(error)
    except PortError as error:
        reply[_key(type(error))] = str(error)
    return encode(reply)


def _key(error: type[PortError]) -> str:
    return "error" if error is Rejected else error.kind
