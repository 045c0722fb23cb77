// The runtime that is soaked. It forgets in seconds what it would keep for days, so that its pruning is soaked too.

import { setImmediate as nextTurn } from "node:timers/promises";
import { component, createRuntime, defineTool, loadSandboxed, tool, wasmEnv } from "toolbay";
import { z } from "zod";

export const KEEP_MS = 5000;

/** The seats that steps hold and the mail that has left, until a workload has checked them. */
export const world = { seats: new Set(), mail: new Set() };

export const rowsOf = (count) => Array.from({ length: count }, (_, n) => ({ n, name: `row ${n}`.padEnd(80) }));

const input = z.object({ n: z.number() });
const jsonInput = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
const script = z.object({ steps: z.array(z.unknown()) });
const guest = (name) => component(new URL(`../../guests/${name}.wasm`, import.meta.url));
const never = () => new Promise(() => {});

const { slugify } = await loadSandboxed(new URL("../javascript/slugify.ts", import.meta.url));

const tools = [
  slugify(),
  defineTool({ name: "look", input, annotations: { readOnly: true }, execute: ({ n }) => n }),
  defineTool({ name: "spend", input, execute: ({ n }) => n }),
  defineTool({ name: "plain", input, execute: ({ n }) => ({ n }) }),
  defineTool({ name: "schema", input: jsonInput, execute: async ({ n }) => ({ n }) }),
  defineTool({ name: "throws", input, execute: ({ n }) => Promise.reject(new Error(`no ${n}`)) }),
  defineTool({ name: "stalls", input, timeoutMs: 20, execute: never }),
  defineTool({
    name: "waits",
    input,
    execute(_, { locals, signal }) {
      locals.onStart();
      return new Promise((resolve) => signal.addEventListener("abort", resolve));
    },
  }),
  tool({
    name: "background",
    input,
    async run({ n }, context) {
      await context.emit("step", n);
      await context.emitResult("begun");
      context.locals.released.then(() => context.finish(n));
    },
  }),
  defineTool({ name: "rows", input, execute: ({ n }) => rowsOf(n) }),
  defineTool({ name: "browse", input, resultTrust: "untrusted", execute: ({ n }) => `page ${n}` }),
  defineTool({ name: "trust", input, needsApproval: () => false, execute: (_, { trust }) => trust }),
  defineTool({ name: "refund", input, needsApproval: true, execute: ({ n }) => n }),
  defineTool({
    name: "book",
    input: z.object({ seat: z.string(), fails: z.boolean().default(false) }),
    async execute({ seat, fails }, context) {
      await context.registerUndo("release", seat);
      world.seats.add(seat);
      await context.store.put("seat", seat);
      await context.stageEffect("mail", seat);
      await nextTurn();
      if (fails) throw new Error("The seat is taken.");
      return { seat };
    },
  }),
  defineTool({ name: "booked", execute: (_, { store }) => store.get("seat") }),
  tool({ name: "echo", input, implementation: guest("echo") }),
  tool({ name: "probe", input: script, implementation: guest("probe") })({
    env: wasmEnv({ filesystem: { scratch: "write" } }),
  }),
  tool({ name: "spinner", input: script, timeoutMs: 30, implementation: guest("probe") })({
    env: wasmEnv({ filesystem: { scratch: "write" } }),
  }),
  tool({ name: "clerk", input: script, implementation: guest("clerk") })({ env: wasmEnv({ transaction: true }) }),
];

export function openRuntime({ store, artifacts }) {
  return createRuntime({
    tools,
    store,
    artifacts,
    scripts: true,
    quotas: [{ name: "spending", tools: ["spend"], per: "user", max: 10, amount: "n", windowMs: KEEP_MS }],
    results: { keepMs: KEEP_MS },
    limits: { approvalMs: KEEP_MS, keepRecordsMs: KEEP_MS },
    undo: { release: (seat) => world.seats.delete(seat) },
    effects: { mail: (seat) => world.mail.add(seat) },
  });
}
