// Calls a tool that is written in Python. The first run makes its venv.

import { readFileSync } from "node:fs";
import { bindTool, createRuntime, pythonEnv } from "toolbay";

const here = new URL(".", import.meta.url);
const { metadata, implementation } = JSON.parse(readFileSync(new URL("tools.json", here), "utf8")).summarize_column;
const summarizeColumn = bindTool(metadata, implementation);

// A package that is on an index needs no `packages`.
const env = pythonEnv({ workspace: new URL("data", here), packages: { "csv-tools": here } });
const runtime = createRuntime({ tools: [summarizeColumn({ env })] });
await runtime.ready();

for (const column of ["weight", "kilograms"]) {
  const { status, content } = await runtime.call({
    name: "summarize_column",
    arguments: { path: "parcels.csv", column },
  });
  console.log(`${status}: ${content}`);
}
await runtime.close();
