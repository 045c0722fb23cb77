// Prints a stored result, for the page's sample to be compared with.

import { readFileSync } from "node:fs";
import { createRuntime, defineTool } from "toolbay";

const tools = [defineTool({ name: "count", execute: () => [1, 2, 3] })];
const runtime = createRuntime({ tools, artifacts: "artifacts", results: { inlineBytes: 1 } });
const { id } = await runtime.call({ name: "count" }, { tenantId: "acme", sessionId: "s1" });
console.log(readFileSync(`artifacts/${id}.toolbay`, "utf8"));
