// What one call costs: a JavaScript tool beside hand-written code, and a wasm tool beside a Worker.

import { Worker } from "node:worker_threads";
import { component, createRuntime, defineTool, tool } from "toolbay";
import { z } from "zod";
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

for (const [input, text] of /** @type {const} */ ([
  [forecast, small],
  [order, large],
])) {
  const runtime = createRuntime({
    tools: [
      defineTool({ name: "sync", input, execute: (args) => args }),
      defineTool({ name: "async", input, execute: async (args) => args }),
    ],
  });
  const hooked = createRuntime({
    tools: [defineTool({ name: "sync", input, execute: (args) => args })],
    onToolCall() {},
  });
  const times = await race(
    {
      "hand-written JSON.parse + Zod + stringify": { run: () => JSON.stringify(input.parse(JSON.parse(text))) },
      "Toolbay, execute": { run: () => runtime.call({ name: "sync", arguments: text }), read },
      "Toolbay, async execute": { run: () => runtime.call({ name: "async", arguments: text }), read },
      "Toolbay, the whole road, with an onToolCall": {
        run: () => hooked.call({ name: "sync", arguments: text }),
        read,
      },
    },
    { expected: text, operations: text === small ? 20_000 : 4000 },
  );
  printRace(`A Zod tool, from ${text.length} bytes of raw arguments to content`, times);
}

const worker = new Worker(
  "const { parentPort } = require('node:worker_threads'); parentPort.on('message', (text) => parentPort.postMessage(text));",
  { eval: true },
);
/** @type {(text: string) => void} */
let onReply = () => {};
worker.on("message", (text) => onReply(text));
const roundTrip = () =>
  new Promise((resolve) => {
    onReply = resolve;
    worker.postMessage(small);
  });

const echo = tool({
  name: "echo",
  input: { type: "object" },
  implementation: component(new URL("../guests/echo.wasm", import.meta.url)),
});
const runtime = createRuntime({ tools: [echo] });
await runtime.ready();
const times = await race(
  {
    "message round trip to a reused Worker": { run: roundTrip },
    "Toolbay, a fresh instance for each call": { run: () => runtime.call({ name: "echo", arguments: small }), read },
  },
  { expected: small, operations: 1500 },
);
printRace("A wasm echo, awaited from JavaScript", times);
await worker.terminate();
