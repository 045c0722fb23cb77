"""The runner's end of docs/internals/protocol.md. Tools run on the main thread, while another listens to the app."""

import importlib
import inspect
import json
import os
import queue
import threading
from collections.abc import Awaitable, Mapping
from functools import cache
from importlib import metadata
from typing import Any

from ._context import Context
from ._generators import run_async_generator, run_generator
from ._tool import Schema, Tool
from ._values import MAX_FRAME_BYTES, Json, ToolError, WriteError, too_large, write_error, write_value

_PROTOCOL = 1
_FROM_APP, _TO_APP = 3, 4


def serve() -> None:
    """Serves calls until the app closes the pipe."""
    _Runner().run()


class _Runner:
    def __init__(self) -> None:
        for descriptor in (_FROM_APP, _TO_APP):
            os.set_inheritable(descriptor, False)
        self._output = os.fdopen(_TO_APP, "wb")
        self._writing = threading.Lock()
        self._work: queue.SimpleQueue[tuple[Json, Context | None]] = queue.SimpleQueue()
        self._output_schema: Schema | None = None
        self._workspace = os.getcwd()

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            frame, context = self._work.get()
            if context is None:
                self._prepare(frame)
            else:
                self._call(frame, context)
            self._send({"type": "idle"})

    def _listen(self) -> None:
        context = None
        try:
            for line in os.fdopen(_FROM_APP, "rb"):
                frame = json.loads(line)
                if frame["type"] in ("call", "prepare"):
                    context = Context(frame, self._send, self._check_output) if frame["type"] == "call" else None
                    self._work.put((frame, context))
                elif frame["type"] in ("cancel", "answer") and context is not None:
                    context._receive(frame)
        finally:
            os._exit(0)

    def _send(self, frame: Json) -> None:
        # Half of a surrogate pair can't be UTF-8, and the escape that stands in for it is JSON's own.
        line = json.dumps(frame, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace") + b"\n"
        if len(line) > MAX_FRAME_BYTES:
            raise too_large()
        with self._writing:
            self._output.write(line)
            self._output.flush()

    def _prepare(self, frame: Json) -> None:
        try:
            _validate(_load(frame).options, frame["options"], "invalid_input", "options")
            self._send({"type": "finish"})
        except Exception as error:
            self._send({"type": "finish", **_failure(error)})

    def _call(self, frame: Json, context: Context) -> None:
        try:
            # An earlier call may have left it, or the app may have made the folder anew.
            os.chdir(self._workspace)
            tool = _load(frame)
            if tool.needs_approval and not frame["approved"]:
                problem = f'This call to "{tool.name}" needs approval, and had none. Export its metadata again.'
                raise _fault("approval_required", problem)
            context.options = _validate(tool.options, frame["options"], "invalid_input", "options")
            arguments = _validate(tool.input, frame["input"], "invalid_input", "arguments")
        except Exception as error:
            context._end({"type": "finish", **_failure(error)})
            return
        if context.cancelled.is_set():
            return
        self._output_schema = tool.output
        self._send({"type": "started", "protocol": _PROTOCOL})
        try:
            value = tool(arguments, context)
            if inspect.isawaitable(value) or inspect.isasyncgen(value):
                value = _wait_for(_settle(value, context), context)
            elif tool.is_generator and inspect.isgenerator(value):
                run_generator(value, context)
                return
            context._finish({"outcome": write_value(value)}, value)
        except WriteError as error:
            context._end({"type": "finish", **_failure(error)})
        # A library that calls sys.exit() has failed this call, but the process can go on.
        except BaseException as error:
            context._end({"type": "threw", "error": write_error(error)})

    def _check_output(self, fields: Json, given: Any) -> Json:
        outcome = fields.get("outcome", {"status": "ok"})
        if outcome["status"] != "ok" or self._output_schema is None or isinstance(self._output_schema, Mapping):
            return fields
        # An instance was validated when it was made. Its JSON need not read back, as where a field has an alias.
        if isinstance(self._output_schema, type) and isinstance(given, self._output_schema):
            return fields
        try:
            value = _validate(self._output_schema, outcome.get("value"), "invalid_output", "result")
        except ToolError as error:
            return _failure(error)
        return {**fields, "outcome": write_value(value)}


async def _settle(value: Any, context: Context) -> Any:
    if inspect.isawaitable(value):
        value = await value
    if not inspect.isasyncgen(value):
        return value
    await run_async_generator(value, context)
    return None


def _wait_for(work: Awaitable[Any], context: Context) -> Any:
    # It is slow to import, and most tools do without.
    import asyncio

    async def cancellable() -> Any:
        task = asyncio.ensure_future(work)
        loop = asyncio.get_running_loop()
        with context._lock:
            context._on_cancel = lambda: loop.call_soon_threadsafe(task.cancel)
            if context.cancelled.is_set():
                task.cancel()
        try:
            return await task
        finally:
            with context._lock:
                context._on_cancel = None

    return asyncio.run(cancellable())


def _load(frame: Json) -> Tool:
    if frame["protocol"] != _PROTOCOL:
        raise _fault("protocol", f"Version {frame['protocol']} of the protocol met version {_PROTOCOL}.")
    return _import(*(frame["implementation"][key] for key in ("package", "version", "entry", "export")))


@cache
def _import(package: str, version: str, entry: str, export: str) -> Tool:
    label = f"{package}=={version}"
    try:
        found = metadata.version(package)
        exported = getattr(importlib.import_module(entry), export, None) if found == version else None
    except Exception as error:
        problem = f'"{entry}" of {label} could not be loaded: {type(error).__name__}: {error}'
        raise _fault("package_unavailable", problem) from error
    if found != version:
        raise _fault("version_mismatch", f"The tool was built for {label}, but its venv has version {found}.")
    if not callable(exported):
        raise _fault("package_unavailable", f'{label} has no tool named "{export}" in "{entry}".')
    return exported if isinstance(exported, Tool) else Tool(exported, export)


def _validate(schema: Schema | None, value: Any, code: str, what: str) -> Any:
    """Validates with a model. A plain JSON Schema is skipped, as the app has validated against it."""
    if schema is None or isinstance(schema, Mapping):
        return value
    try:
        return schema.model_validate_json(json.dumps(value))
    except ValueError as error:
        issues: list[Json] = error.errors() if hasattr(error, "errors") else [{"loc": [], "msg": str(error)}]
        problems = [": ".join(filter(None, [".".join(map(str, issue["loc"])), issue["msg"]])) for issue in issues[:10]]
        raise ToolError(f"Invalid {what}: {'; '.join(problems)}", code=code) from None


def _fault(reason: str, message: str) -> ToolError:
    return ToolError(message, code="environment_error", details={"reason": reason})


def _failure(error: Exception) -> Json:
    return {"outcome": {"status": "error", "error": write_error(error)}}
