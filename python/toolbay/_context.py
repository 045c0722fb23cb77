"""What a tool is given with its arguments."""

import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any, Literal, NoReturn

from ._values import Json, ToolError, write_outcome, write_value

_NOTHING: Any = object()
# It gives no issues, as they may quote the value.
_WITHHELD: Json = {
    "status": "error",
    "error": {
        "message": "This partial result is withheld, as it has not passed the output schema.",
        "properties": {"code": "invalid_output"},
    },
}


class Context:
    """Who is calling, and the ways to report to them. Any thread may use it."""

    def __init__(self, call: Json, send: Callable[[Json], None], check_output: Callable[[Json, Any], Json]) -> None:
        identity = call["identity"]
        left = call.get("timeoutMs")
        self.id: str = call["id"]
        self.idempotency_key: str = call["idempotencyKey"]
        self.tenant_id: str = identity["tenantId"]
        self.user_id: str | None = identity.get("userId")
        self.session_id: str | None = identity.get("sessionId")
        self.run_id: str | None = identity.get("runId")
        self.trust: Literal["trusted", "untrusted"] = call["trust"]
        self.options: Any = call["options"]
        self.deadline = None if left is None else datetime.now(timezone.utc) + timedelta(milliseconds=left)
        self.cancelled = threading.Event()
        """Set when the call times out or is cancelled."""
        self._send = send
        self._check_output = check_output
        self._lock = threading.RLock()
        self._is_open = True
        self._last_seq = 0
        self._latest: Json = {}
        self._latest_value: Any = None
        self._requests: list[queue.SimpleQueue[Json]] = []
        self._on_cancel: Callable[[], object] | None = None

    def emit(self, kind: str, data: Any = None) -> int | None:
        """Reports progress. Gives the event's number, or None once the call is over."""
        return self._report({"type": "event", "kind": str(kind), "data": write_value(data)["value"]})

    def emit_result(self, value: Any, *, content: str | None = None) -> int | None:
        """Reports a partial result. `content` is what the model gets in place of the value."""
        return self._emit_outcome(write_outcome(value), value, content)

    def finish(self, value: Any = _NOTHING, *, content: str | None = None) -> int | None:
        """Ends the call. With no value, the last emitted one stands."""
        if value is _NOTHING:
            return self._finish({**self._latest, **_content_field(content)}, self._latest_value)
        return self._finish({"outcome": write_outcome(value), **_content_field(content)}, value)

    def model(self, messages: Sequence[Mapping[str, Any]], *, system: str | None = None) -> dict[str, Any]:
        """Asks the app's model, and waits for its `text` and `usage`."""
        written = write_value(list(messages))
        request = {"messages": written["value"], "attachments": written["attachments"]}
        if system is not None:
            request["system"] = system
        answers: queue.SimpleQueue[Json] = queue.SimpleQueue()
        with self._lock:
            if not self._is_open:
                raise ToolError("The call has ended.", code="cancelled")
            self._requests.append(answers)
            self._send({"type": "model", "request": len(self._requests) - 1, **request})
        reply = answers.get()
        if "answer" in reply:
            return dict(reply["answer"])
        raise ToolError(reply["error"]["message"], code=reply["error"].get("properties", {}).get("code", "tool_error"))

    @property
    def store(self) -> NoReturn:
        raise _unsupported("store")

    def register_undo(self, kind: str, payload: Any) -> NoReturn:
        raise _unsupported("register_undo")

    def stage_effect(self, channel: str, payload: Any, key: str) -> NoReturn:
        raise _unsupported("stage_effect")

    def _emit_outcome(self, outcome: Json, value: Any, content: str | None = None) -> int | None:
        self._latest = {"outcome": outcome, **_content_field(content)}
        self._latest_value = value
        shown = self._check_output(self._latest, value)
        if shown["outcome"]["status"] != outcome["status"]:
            shown = {"outcome": _WITHHELD}
        return self._report({"type": "partial", **shown})

    def _report(self, frame: Json) -> int | None:
        with self._lock:
            if not self._is_open:
                return None
            self._send(frame)
            self._last_seq += 1
            return self._last_seq

    def _finish(self, fields: Json, value: Any) -> int | None:
        return self._end({"type": "finish", **self._check_output(fields, value)}) if self._is_open else None

    def _end(self, frame: Json) -> int | None:
        with self._lock:
            try:
                seq = self._report(frame)
            except ToolError as too_large:
                error = {"message": str(too_large), "properties": {"code": too_large.code}}
                seq = self._report({"type": "finish", "outcome": {"status": "error", "error": error}})
            self._is_open = False
            for answers in self._requests:
                answers.put({"error": {"message": "The call has ended.", "properties": {"code": "cancelled"}}})
            return seq

    def _receive(self, frame: Json) -> None:
        with self._lock:
            if not self._is_open:
                return
            if frame["type"] == "answer":
                self._requests[frame["request"]].put(frame)
                return
            self._end({"type": "finish", "outcome": {"status": frame["reason"]}})
            self.cancelled.set()
            if self._on_cancel is not None:
                self._on_cancel()


def _content_field(content: str | None) -> Json:
    if content is not None and not isinstance(content, str):
        raise TypeError("content must be a string: it is the text that the model gets")
    return {} if content is None else {"content": content}


def _unsupported(member: str) -> ToolError:
    return ToolError(f"ctx.{member} is unsupported in a remote environment.", code="unsupported")
