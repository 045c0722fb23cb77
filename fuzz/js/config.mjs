// An MCP client's config file, which is also read as a lock file. No server is started, and no notice is sent.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createRuntime, defineTool } from "../../js/index.ts";
import { readEntry } from "../../js/mcp/servers/config/entry.ts";
import { readConfig } from "../../js/mcp/servers/config/index.ts";
import { unmatched } from "../../js/mcp/servers/config/unmatched.ts";
import { Pins } from "../../js/mcp/servers/pins.ts";
import { assertUnpolluted, valuesIn } from "./invariants.mjs";

process.removeAllListeners("warning");

const SECRET = "hunter2-hunter2";
const NAMES = [["shop_refund"], ["shop_find"]];
const folder = mkdtempSync(join(tmpdir(), "toolbay-"));
const path = join(folder, "mcp.json");
process.env.FUZZ_KEY = SECRET;
writeFileSync(join(folder, ".env"), "PORT=8080");
process.on("exit", () => rmSync(folder, { recursive: true }));

/** Gives `undefined` for a refusal, which must be in our own words. */
function unlessRefused(read) {
  try {
    return read();
  } catch (error) {
    assert.ok(["Error", "ToolbayError"].includes(error.name), error);
    assert.doesNotMatch(error.message, /is not (a function|iterable)|Cannot (read|convert)|call stack/);
    return undefined;
  }
}

function meaningOf(text) {
  writeFileSync(path, text);
  unlessRefused(() => new Pins([], { path, create: false }));
  const config = unlessRefused(() => readConfig(path));
  if (!config) return undefined;
  const { servers, policy } = config;
  const entries = servers.map(({ entry }) => unlessRefused(() => entryOf(entry)));
  const problems = unmatched(policy, NAMES, []);
  const govern = (names) => policy.govern(defineTool({ name: names[0], execute() {} }), names);
  const runtime = unlessRefused(() => createRuntime({ ...policy.runtimeOptions, tools: NAMES.map(govern) }));
  const tools = runtime?.tools.list();
  void runtime?.close();
  return JSON.stringify({ entries, problems, tools });
}

function entryOf(given) {
  try {
    return readEntry(given, folder, () => {});
  } catch (error) {
    // A type and a file's path are named, and no one keeps a key there.
    assert.ok(!error.message.includes(SECRET) || /Its type|can't be read/.test(error.message), error);
    throw error;
  }
}

export function fuzz(bytes) {
  const meaning = meaningOf(bytes);
  const values = valuesIn(bytes);
  if (meaning && values.length === 1) {
    const saved = `\uFEFF// Saved on Windows\n${JSON.stringify(values[0], undefined, "\t")}`.replaceAll("\n", "\r\n");
    assert.equal(meaningOf(saved), meaning);
  }
  assertUnpolluted();
}
