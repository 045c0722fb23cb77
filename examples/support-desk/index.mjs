// Answers one model turn, which is replayed from turn.json, and prints what the model gets for each call.

import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createRuntime, loadSandboxed } from "toolbay";
import * as tools from "./tools.mjs";

/** @type {{ tool_calls: { id: string, function: { name: string, arguments: string } }[] }} */
const turn = JSON.parse(readFileSync(new URL("./turn.json", import.meta.url), "utf8"));
const caller = { tenantId: "lamp-shop", sessionId: "chat-1" };

/**
 * @param {string} heading
 * @param {import("toolbay").CallResult} result
 */
function show(heading, { status, content, repairs, artifact }) {
  const notes = [
    status,
    ...repairs.map(({ path, kind }) => `repaired ${path}: ${kind}`),
    ...(artifact ? [`${(artifact.bytes / 1e6).toFixed(1)} MB stored, ${Buffer.byteLength(content)} bytes sent`] : []),
  ];
  // A stored result's content is one line of JSON, which is easier to read a field at a time.
  const fields = artifact && Object.entries(JSON.parse(content)).map(([key, text]) => `${key}: ${text}`);
  const text = fields
    ? fields
        .join("\n")
        .replace(/(.{1,110})(?: |(?<=,)|$)\n?/gm, "$1\n")
        .trimEnd()
    : content;
  console.log(`\n${heading}\n  [${notes.join("; ")}]\n${text.replace(/^/gm, "  ")}`);
}

// Someone else's TypeScript. None of it runs in this process, and nothing is granted to it.
const theirs = await loadSandboxed(new URL("./stranger/labels.ts", import.meta.url));

const folder = mkdtempSync(join(tmpdir(), "support-desk-"));
const runtime = createRuntime({ tools: Object.values({ ...tools, ...theirs }), store: join(folder, "desk.db") });
try {
  console.log("A recorded model turn makes six calls. Under each is what the model gets back.");
  const { results } = await runtime.provider("openai-chat").respond(turn, caller);
  for (const [index, result] of results.entries()) {
    show(`${index + 1}. ${result.name} ${turn.tool_calls[index]?.function.arguments}`, result);
  }

  for (const { id, name, input } of await runtime.approvals.list({ tenantId: caller.tenantId })) {
    const result = await runtime.approvals.approve(id, { by: "supervisor", resume: true });
    show(`Later, a supervisor approves ${name} ${JSON.stringify(input)}, and it runs.`, result);
  }

  const report = results.find((result) => result.artifact);
  const read = { id: report?.id, path: "tickets[41]" };
  show(
    `The model looks into the report: read_result ${JSON.stringify(read)}`,
    await runtime.call({ name: "read_result", arguments: read }, caller),
  );
} finally {
  await runtime.close();
  rmSync(folder, { recursive: true });
}
