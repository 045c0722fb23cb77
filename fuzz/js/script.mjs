// Whatever a model writes as a script, it runs or gets an error of its own making.

import assert from "node:assert/strict";
import { createRuntime, defineTool } from "toolbay";
import { textsIn } from "./invariants.mjs";

const CODES = ["invalid_input", "tool_error", "unknown_tool", "limit_exceeded", "timeout"];
const look = defineTool({ name: "look", annotations: { readOnly: true }, execute: () => [1, 2] });
const runtime = createRuntime({ tools: [look], scripts: true, limits: { timeoutMs: 500 } });

export async function fuzz(bytes) {
  for (const code of textsIn(bytes)) {
    const { status, error, content } = await runtime.call({ name: "run_script", arguments: { code } });
    assert.ok(status === "ok" || CODES.includes(error.code), `${JSON.stringify(code)}: ${content}`);
  }
}

export const close = () => runtime.close();
