// An app that has installed the library. Its arguments are a workspace and the library's tarball.

import assert from "node:assert/strict";
import { join } from "node:path";
import { readText } from "packaged-tools-example";
import { createRuntime, nodeEnv, type Tool, wasmEnv } from "toolbay";

const [workspace = "", tarball = ""] = process.argv.slice(2);

async function read(tool: Tool<"read_text", string>, path: unknown): Promise<string | undefined> {
  const runtime = createRuntime({ tools: [tool] });
  const result = await runtime.call({ name: "read_text", arguments: { path } });
  await runtime.close();
  if (result.error) console.log(result.error.message);
  return result.status === "ok" ? result.value : result.error?.code;
}

assert.equal(await read(readText(), join(workspace, "note.txt")), "Héllo");
assert.equal(await read(readText({ maxBytes: 2 }), join(workspace, "note.txt")), "tool_error");
assert.equal(await read(readText(), ""), "invalid_input");

// The first runs the app's own copy of the library, the second installs the tarball, and the third is a sandbox.
const sandbox = wasmEnv({ filesystem: { workspace: "read" }, workspaceDir: workspace });
for (const env of [
  nodeEnv({ workspace }),
  nodeEnv({ workspace, packages: { "packaged-tools-example": tarball } }),
  sandbox,
]) {
  assert.equal(await read(readText({ env }), "note.txt"), "Héllo");
  assert.equal(await read(readText({ env, maxBytes: 2 }), "note.txt"), "tool_error");
}

assert.equal(await read(readText({ env: sandbox }), join(workspace, "note.txt")), "tool_error");

// @ts-expect-error: the options have a type
assert.throws(() => createRuntime({ tools: [readText({ maxBytes: "many" })] }), /maxBytes/);
