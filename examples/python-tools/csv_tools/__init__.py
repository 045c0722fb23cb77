"""Tools that read CSV files."""

import csv
import statistics
from pathlib import Path

from toolbay import Context, ToolError, tool


@tool(
    input={
        "type": "object",
        "properties": {
            "path": {"type": "string", "description": "A CSV file in the workspace, with a header row."},
            "column": {"type": "string"},
        },
        "required": ["path", "column"],
    },
    options={"type": "object", "properties": {"delimiter": {"type": "string", "default": ","}}},
    annotations={"readOnly": True},
)
def summarize_column(arguments: dict[str, str], ctx: Context) -> dict[str, float]:
    """Give the count, the mean and the range of the numbers in a column of a CSV file."""
    path, column = Path(arguments["path"]).resolve(), arguments["column"]
    # The workspace is only where the process starts, so keeping to it is the tool's own job.
    if not path.is_relative_to(Path.cwd()):
        raise ToolError.failed("That file is outside the workspace.")
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file, delimiter=ctx.options["delimiter"])
        columns = rows.fieldnames or []
        if column not in columns:
            raise ToolError.failed(f"There is no column {column}. There are: {', '.join(columns)}.")
        ctx.emit("reading", {"columns": columns})
        numbers = [float(row[column]) for row in rows if row[column]]
    if not numbers:
        raise ToolError.failed(f"The column {column} is empty.")
    return {"count": len(numbers), "mean": statistics.fmean(numbers), "min": min(numbers), "max": max(numbers)}
