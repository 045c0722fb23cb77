// What one call to a JavaScript tool costs, beside hand-written code and the agent frameworks.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createRuntime, defineTool } from "toolbay";
import { z } from "zod";
import { frameworks } from "./frameworks.mjs";
import { printRace, race } from "./measure.mjs";

const forecast = z.object({
  city: z.string(),
  days: z.number().int(),
  units: z.enum(["metric", "imperial"]),
  detail: z.boolean(),
});
const order = z.object({ lines: z.array(z.object({ sku: z.string(), quantity: z.number().int(), note: z.string() })) });
const small = JSON.stringify({ city: "Lisbon", days: 3, units: "metric", detail: true });
const large = JSON.stringify({
  lines: Array.from({ length: 18 }, (_, n) => ({ sku: `SKU-10${n}`, quantity: n, note: "leave at the door" })),
});

/** @param {import("toolbay").CallResult} result */
const read = (result) => result.content;

const folder = mkdtempSync(join(tmpdir(), "toolbay-"));

for (const [input, text] of /** @type {const} */ ([
  [forecast, small],
  [order, large],
])) {
  const tools = [
    defineTool({ name: "sync", input, execute: (args) => args }),
    defineTool({ name: "async", input, execute: async (args) => args }),
  ];
  const runtime = createRuntime({ tools });
  const hooked = createRuntime({ tools, onToolCall() {} });
  const awaited = createRuntime({ tools, async onToolCall() {} });
  const watched = createRuntime({ tools, onToolCall() {} });
  watched.on("tool_call", () => {});
  const durable = createRuntime({ tools, onToolCall() {}, store: join(folder, "bench.db") });
  const session = { sessionId: "session-1" };
  const provider = hooked.provider("openai-chat");
  const turn = {
    role: "assistant",
    content: null,
    tool_calls: [
      { id: "call_Ab3dEf9hIjKlMnOpQrStUvWx", type: "function", function: { name: "sync", arguments: text } },
    ],
  };
  const times = await race(
    {
      "hand-written JSON.parse + Zod + stringify": { run: () => JSON.stringify(input.parse(JSON.parse(text))) },
      "Toolbay, with an onToolCall and a session": {
        run: () => hooked.call({ name: "sync", arguments: text }, session),
        read,
      },
      "the same, with an async hook and execute": {
        run: () => awaited.call({ name: "async", arguments: text }, session),
        read,
      },
      "the same, from a turn to its messages, by respond": {
        run: () => provider.respond(turn, session),
        read: ({ messages }) => messages[0].content,
      },
      "the same, with a listener, in the pipeline": {
        run: () => watched.call({ name: "sync", arguments: text }, session),
        read,
      },
      "the same, on SQLite": { run: () => durable.call({ name: "sync", arguments: text }, session), read },
      "Toolbay, with no hook": { run: () => runtime.call({ name: "sync", arguments: text }), read },
      "the same, with no hook and an async execute": {
        run: () => runtime.call({ name: "async", arguments: text }),
        read,
      },
      ...(await frameworks(input, text)),
    },
    text,
  );
  printRace(`A Zod tool, from ${text.length} bytes of raw arguments to content`, times);
  await durable.close();
}
rmSync(folder, { recursive: true });
