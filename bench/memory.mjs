// Whether memory stays flat over a million finished calls of every kind.

import assert from "node:assert/strict";
import { component, createRuntime, defineTool, tool } from "toolbay";
import { z } from "zod";

const CALLS = 1_000_000;
const input = z.object({ n: z.number() });
const runtime = createRuntime({
  onApproval: () => true,
  tools: [
    defineTool({ name: "plain", input, execute: async ({ n }) => ({ n }) }),
    defineTool({ name: "exotic", input, execute: ({ n }) => new Map([["at", new Date(n)]]) }),
    defineTool({ name: "throws", input, execute: ({ n }) => Promise.reject(new Error(`no ${n}`)) }),
    tool({ name: "events", input, run: ({ n }, ctx) => ctx.emit("step", n).then(() => ctx.finish(n)) }),
    defineTool({ name: "gated", input, needsApproval: true, execute: ({ n }) => n }),
    tool({ name: "wasm", input, implementation: component(new URL("../guests/echo.wasm", import.meta.url)) }),
  ],
});
runtime.on("tool_event", () => {});
const mix = [...Array(14).fill("plain"), "exotic", "throws", "events", "gated", "wasm", "missing"];
const { signal } = new AbortController();

console.log("\nMemory after finished calls: plain, throwing, emitting, gated, wasm and refused");
for (let n = 1; n <= CALLS; n++) {
  const name = mix[n % mix.length];
  const { status } = await runtime.call(
    { name, arguments: `{"n":${n}}`, callId: `call_${n}` },
    { sessionId: `s${n}`, signal },
  );
  assert.equal(status, name === "throws" || name === "missing" ? "error" : "ok");
  if (n % (CALLS / 5) === 0) {
    globalThis.gc?.();
    const { rss, heapUsed } = process.memoryUsage();
    console.log(
      `  ${n.toLocaleString("en").padStart(9)} calls  ${(rss / 2 ** 20).toFixed(1)} MiB resident, ${(heapUsed / 2 ** 20).toFixed(1)} MiB heap`,
    );
  }
}
