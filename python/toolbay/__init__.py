"""Write tools in Python, for Toolbay's `pythonEnv` to run. See docs/guides/environments.md."""

from ._context import Context
from ._tool import Tool, describe, tool
from ._values import Media, ToolError

__all__ = ["Context", "Media", "Tool", "ToolError", "describe", "tool"]
