"""How values, outcomes and exceptions are written into frames. See docs/internals/protocol.md."""

import base64
import dataclasses
import datetime
import enum
import errno
import math
import traceback
from collections.abc import AsyncIterable, Awaitable, Coroutine, Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any

Json = dict[str, Any]

MAX_FRAME_BYTES = 64 * 2**20

_MAX_DEPTH = 200
# Items of iterators, and parts that are too deep. A value with more of them is taken to have no end.
_MAX_ITERATED, _MAX_CUTS = 2**20, 1000
# A smaller object is cheaper to write again than to remember.
_REMEMBERED_BYTES = 256
_MAX_CAUSES = 8
_MAX_SAFE_INTEGER = 2**53 - 1
# The key that each status of an envelope comes with.
_ENVELOPES = {"ok": {"value"}, "error": {"error"}, "unknown": {"message"}, "timeout": set(), "cancelled": set()}


@dataclasses.dataclass(frozen=True)
class Media:
    """An image, a sound or a file, which goes to the model in its provider's own form."""

    data: bytes
    type: str


class ToolError(Exception):
    """An error that says how much of it the model may see. `retryable` and `details` reach the app."""

    def __init__(
        self, message: str, *, code: str = "tool_error", retryable: bool | None = None, details: Any = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.retryable = retryable
        self.details = details

    @classmethod
    def failed(cls, message: str, *, retryable: bool | None = None, details: Any = None) -> "ToolError":
        """Like any exception: the model gets a cleaned hint."""
        return cls(message, retryable=retryable, details=details)

    @classmethod
    def internal(cls, message: str, *, retryable: bool | None = None, details: Any = None) -> "ToolError":
        """The model learns only that the tool is unavailable. The app gets the message."""
        return cls(message, code="internal", retryable=retryable, details=details)


class WriteError(ToolError):
    """A value can't be written. Its code becomes the result's."""


def too_large() -> WriteError:
    return WriteError("It is too large to cross between environments: over 64 MiB of JSON.", code="limit_exceeded")


def write_outcome(given: Any) -> Json:
    """What a tool gave to `finish` or `emit_result`: a value, or an envelope."""
    status = given.get("status") if isinstance(given, dict) else None
    if not isinstance(status, str) or _ENVELOPES.get(status) != given.keys() - {"status"}:
        return write_value(given)
    if status == "ok":
        return write_value(given["value"])
    if status == "error":
        return {"status": status, "error": write_error(given["error"])}
    return {"status": status, "message": str(given["message"])} if status == "unknown" else {"status": status}


def write_value(value: Any) -> Json:
    """An outcome of `ok`."""
    writer = _Writer()
    return {"status": "ok", "value": writer.write(value), "attachments": writer.attachments}


def write_error(error: Any, causes: int = 0) -> Json:
    if isinstance(error, Mapping) and isinstance(error.get("message"), str):
        return {"message": error["message"], "properties": {str(key): _write_part(error[key]) for key in error}}
    if not isinstance(error, BaseException):
        return {"message": str(error)}
    name = type(error).__name__
    fields = ("code", "status", "status_code", "retryable", "details")
    properties = {key: _write_part(getattr(error, key, None)) for key in fields}
    properties["status"] = properties.pop("status_code") or properties["status"]
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        properties["code"] = errno.errorcode[error.errno]
    written: Json = {
        "name": name,
        # Python's messages need their class: that of a KeyError is only the key.
        "message": str(error) if isinstance(error, ToolError) else f"{name}: {error}",
        "properties": {key: value for key, value in properties.items() if value is not None},
        "internal": isinstance(error, ToolError) and error.code == "internal",
        "stack": "".join(traceback.format_exception(error, chain=False)),
    }
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    # The exception that a tool was handling when it raised a ToolError is not shown to the model.
    if isinstance(error, ToolError):
        cause = error.__cause__
    if cause is not None and causes < _MAX_CAUSES:
        written["cause"] = write_error(cause, causes + 1)
    return written


def _write_part(part: Any) -> Any:
    """An error is reported whatever it holds."""
    try:
        return _Writer().write(part)
    except WriteError as refusal:
        return f"[{refusal}]"


class _Writer:
    """Makes plain data of any value, and sets its bytes aside."""

    def __init__(self) -> None:
        self.attachments: list[Json] = []
        self._path: list[str | int] = []
        self._ancestors: set[int] = set()
        # By id: the object, so that its id stays its own, what was written, and the size of that.
        self._written: dict[int, tuple[Any, Any, int]] = {}
        self._bytes = self._iterated = self._cuts = 0

    def write(self, value: Any) -> Any:
        written = self._write(value)
        self._count(len(written) + 2 if isinstance(written, str) else 1)
        return written

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_FRAME_BYTES or self._iterated > _MAX_ITERATED or self._cuts > _MAX_CUTS:
            raise too_large()

    def _write(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return self._write(value.value)
        if value is None or isinstance(value, (str, bool)):
            return value
        if isinstance(value, int):
            return value if abs(value) <= _MAX_SAFE_INTEGER else str(value)
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value).replace("nan", "NaN").replace("inf", "Infinity")
        if isinstance(value, (datetime.date, datetime.time)):
            return value.isoformat()
        if isinstance(value, Media):
            return self._attach(value.data, {"type": value.type})
        if isinstance(value, (bytes, bytearray, memoryview)):
            return self._attach(bytes(value), {})
        if id(value) in self._ancestors:
            return "[Circular]"
        if len(self._ancestors) > _MAX_DEPTH:
            self._cuts += 1
            return "[Too deep]"
        if known := self._written.get(id(value)):
            self._count(known[2])
            return known[1]
        size, attached = self._bytes, len(self.attachments)
        self._ancestors.add(id(value))
        written = self._write_object(value)
        self._ancestors.remove(id(value))
        # Each attachment has a path of its own.
        if self._bytes - size > _REMEMBERED_BYTES and len(self.attachments) == attached:
            self._written[id(value)] = (value, written, self._bytes - size)
        return written

    def _write_object(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): self._write_at(str(key), field) for key, field in value.items()}
        if isinstance(value, (Sequence, Set, ValuesView)):
            self._count(len(value))
            return [self._write_at(index, item) for index, item in enumerate(value)]
        if isinstance(value, type):
            return str(value)
        if dataclasses.is_dataclass(value):
            return self.write({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
        if hasattr(value, "model_dump"):
            return self.write(value.model_dump(mode="json", by_alias=True))
        self._refuse_unread(value)
        if isinstance(value, Iterator):
            items = []
            for index, item in enumerate(value):
                self._iterated += 1
                items.append(self._write_at(index, item))
            return items
        # NumPy's arrays and numbers have this.
        return self.write(value.tolist()) if hasattr(value, "tolist") else str(value)

    def _refuse_unread(self, value: Any) -> None:
        is_response = hasattr(value, "headers") and (hasattr(value, "status_code") or hasattr(value, "status"))
        if not is_response and not isinstance(value, (Awaitable, AsyncIterable)):
            return
        if isinstance(value, Coroutine):
            value.close()
        place = f" at {'.'.join(map(str, self._path))[:100]}" if self._path else ""
        problem = f"a {type(value).__name__}{place}, which it must first read or await"
        raise WriteError(f"The tool ran, but its result holds {problem}.", code="invalid_output")

    def _write_at(self, key: str | int, value: Any) -> Any:
        self._path.append(key)
        written = self.write(value)
        self._path.pop()
        return written

    def _attach(self, data: bytes, fields: Json) -> str:
        # The frame has the path, the keys and the bytes for each place where they are.
        self._count(len(data) + 2 * len(self._path) + 20)
        self.attachments.append({"path": list(self._path), "base64": base64.b64encode(data).decode(), **fields})
        return f"[{len(data)} bytes]"
