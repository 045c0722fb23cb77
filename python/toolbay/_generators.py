"""Runs a tool that yields. Each yield is a partial result, and the last is the value."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import Any

from ._context import Context
from ._values import write_value


def run_generator(generator: Generator[Any, None, Any], context: Context) -> None:
    """Finishes the call. What the generator returns, if anything, wins over its last yield."""
    with closing(generator):
        try:
            while context._emit_outcome(write_value(value := next(generator)), value) is not None:
                pass
        except StopIteration as end:
            if end.value is None:
                context.finish()
            else:
                context._finish({"outcome": write_value(end.value)}, end.value)


async def run_async_generator(generator: AsyncGenerator[Any, None], context: Context) -> None:
    """Finishes the call."""
    async with aclosing(generator):
        async for value in generator:
            if context._emit_outcome(write_value(value), value) is None:
                return
    context.finish()
