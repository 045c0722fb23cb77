"""Defining a tool, and describing it to JavaScript."""

import importlib
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, overload

from ._context import Context

Handler = Callable[[Any, Context], Any] | Callable[[Any], Any] | Callable[[], Any]


class Model(Protocol):
    """A class that describes and validates its own values, as Pydantic's do."""

    def model_json_schema(self, *, mode: Any) -> dict[str, Any]: ...

    def model_validate_json(self, text: str, /) -> Any: ...


Schema = Mapping[str, Any] | Model


@dataclass(frozen=True)
class Tool:
    """A function, with what a model and an app are told of it. It can still be called."""

    handler: Handler
    name: str
    description: str = ""
    input: Schema | None = None
    output: Schema | None = None
    options: Schema | None = None
    annotations: Mapping[str, bool] | None = None
    needs_approval: bool = False
    result_trust: Literal["trusted", "untrusted"] | None = None
    timeout_ms: int | None = None
    parallel: bool | None = None

    def __call__(self, arguments: Any = None, ctx: Context | None = None) -> Any:
        handler: Callable[..., Any] = self.handler
        return handler(*(arguments, ctx)[: self._arity])

    @cached_property
    def is_generator(self) -> bool:
        """Whether its own function yields. A generator that another function returns is a list."""
        handlers = (self.handler, inspect.unwrap(self.handler))
        return any(inspect.isgeneratorfunction(handler) for handler in handlers)

    @cached_property
    def _arity(self) -> int:
        """A function may leave out the context, and the arguments too."""
        for count in (2, 1, 0):
            with suppress(TypeError, ValueError):
                inspect.signature(self.handler).bind(*[None] * count)
                return count
        return 2

    def metadata(self) -> dict[str, Any]:
        """The first argument of `bindTool`."""
        fields = {
            "name": self.name,
            "description": self.description,
            "input": _json_schema(self.input, "validation"),
            "output": _json_schema(self.output, "serialization"),
            "options": _json_schema(self.options, "validation"),
            "annotations": self.annotations and dict(self.annotations),
            "needsApproval": self.needs_approval,
            "resultTrust": self.result_trust,
            "timeoutMs": self.timeout_ms,
            "parallel": self.parallel,
        }
        return {key: value for key, value in fields.items() if value is not None}


@overload
def tool(handler: Handler, /) -> Tool: ...


@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    input: Schema | None = None,
    output: Schema | None = None,
    options: Schema | None = None,
    annotations: Mapping[str, bool] | None = None,
    needs_approval: bool = False,
    result_trust: Literal["trusted", "untrusted"] | None = None,
    timeout_ms: int | None = None,
    parallel: bool | None = None,
) -> Callable[[Handler], Tool]: ...


def tool(handler: Handler | None = None, /, **fields: Any) -> Tool | Callable[[Handler], Tool]:
    """Marks a function of its arguments and a context as a tool. Its name and docstring are the defaults."""
    if handler is not None and not callable(handler):
        raise TypeError('give the fields of a tool by name, as in @tool(name="count_rows")')
    if not isinstance(fields.get("needs_approval", False), bool):
        raise TypeError("needs_approval must be True or False: the app decides before any Python runs")

    def mark(handler: Handler) -> Tool:
        name = fields.get("name") or handler.__name__
        description = fields.get("description") or inspect.getdoc(handler) or ""
        return Tool(handler, **{**fields, "name": name, "description": description})

    return mark if handler is None else mark(handler)


def describe(module: str, *, package: str, version: str) -> dict[str, dict[str, Any]]:
    """The `metadata` and the `implementation` of each of a module's tools, by the name that it exports."""
    return {
        export: {
            "metadata": value.metadata(),
            "implementation": {"package": package, "version": version, "entry": module, "export": export}
            | _deferred(value),
        }
        for export, value in vars(importlib.import_module(module)).items()
        if isinstance(value, Tool)
    }


def _deferred(tool: Tool) -> dict[str, list[str]]:
    """Tells the app which schemas only describe a model, which does the validating."""
    schemas = {"input": tool.input, "output": tool.output}
    fields = [field for field, schema in schemas.items() if schema is not None and not isinstance(schema, Mapping)]
    return {"deferred": fields} if fields else {}


def _json_schema(schema: Schema | None, mode: str) -> dict[str, Any] | None:
    if schema is None:
        return None
    return dict(schema) if isinstance(schema, Mapping) else schema.model_json_schema(mode=mode)
