// A library's output schema applies to the events of partial results.
import { join } from "node:path";
import { component, defineTool, type Environment, hostEnv, httpEnv, nodeEnv, tool } from "toolbay";
import { createToolHandler } from "toolbay/server";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { emits, emitsSlowly, yields, yieldsSlowly } from "../fixtures/parsing-tools.mjs";
import { bound, library, serve } from "../support/environments.js";
import { latch, open, scratchFolder } from "../support/runtime.js";
import { ANY_OBJECT, emitted, PROBE } from "../support/wasm.js";

const tools = { emits, emitsSlowly, yields, yieldsSlowly };
type Name = keyof typeof tools;
const FIXTURE = new URL("../fixtures/parsing-tools.mjs", import.meta.url);
const message = "This partial result is withheld, as it has not passed the output schema.";
const WITHHELD = ["result", { status: "error", error: { code: "invalid_output", message } }];
const AFTER = ["progress", "after"];
const user = (n: unknown) => ({ n, hash: "secret" });
const shown = (n: number) => ["result", { n }];
const output = z.object({ n: z.number() });

const packaged = (name: Name, env: Environment) => bound(name, {}, library(`export * from "${FIXTURE}";`))({ env });

const PLACES = {
  "the app's process": async (name: Name) => tools[name](),
  "an environment that wraps hostEnv": async (name: Name) =>
    tools[name]({ env: { name: "wrapper", open: (placed) => hostEnv().open(placed) } }),
  nodeEnv: async (name: Name) => packaged(name, nodeEnv({ workspace: scratchFolder() })),
  async httpEnv(name: Name) {
    const { url } = await serve(createToolHandler({ tools: Object.values(tools), authorize: () => true }));
    return packaged(name, httpEnv({ url }));
  },
  async "httpEnv, with one definition on both sides"(name: Name) {
    const { url } = await serve(createToolHandler({ tools: Object.values(tools), authorize: () => true }));
    return tools[name]({ env: httpEnv({ url }) });
  },
};

describe.each(Object.entries(PLACES))("in %s", (_, place) => {
  async function calling(name: Name) {
    const runtime = open({ tools: [await place(name)] });
    return async (given: object) => {
      const received: unknown[] = [];
      const stop = runtime.on("tool_event", ({ kind, data }) => received.push([kind, data]));
      const result = await runtime.call({ name, arguments: given });
      if (result.status === "running") await runtime.cancel(result.id);
      expect(await emitted(runtime, result.id)).toEqual(received);
      stop();
      return { result, received };
    };
  }

  test.each(["yields", "yieldsSlowly"] as const)("%s: each yield is parsed once, or withheld", async (name) => {
    const { result, received } = await (await calling(name))({ partials: [user(0), user("secret"), user(1)] });
    expect([result.value, received]).toEqual([{ n: 2 }, [shown(1), WITHHELD, shown(2)]]);
  });

  test.each(["emits", "emitsSlowly"] as const)(
    "%s: events keep their order, however the handler ends",
    async (name) => {
      const call = await calling(name);
      const partials = [user(0), user(1)];
      const events = [shown(1), AFTER, shown(2), AFTER];
      const finished = await call({ partials, ends: "finish" });
      expect([finished.result.value, finished.received]).toEqual([{ n: 2 }, events]);
      const failed = await call({ partials, ends: "throw" });
      expect([failed.result.error?.message, failed.received]).toEqual(["Out of paper.", events]);
      const { result, received } = await call({ partials, ends: user(5) });
      expect([result.status, result.value, received]).toEqual(["running", { n: 6 }, [...events, shown(6)]]);
    },
  );

  test("a validator that throws withholds only that partial result", async () => {
    const { result, received } = await (await calling("yieldsSlowly"))({ partials: [user(13), user(1)] });
    expect([result.value, received]).toEqual([{ n: 2 }, [WITHHELD, shown(2)]]);
  });
});

test.each(["a runner of the app's own", "a server whose tool has no output"])(
  "the app parses what %s gives",
  async (from) => {
    const bare = tool({
      name: "t",
      execute: function* () {
        yield user(1);
      },
    });
    const { url } = await serve(createToolHandler({ tools: [bare], authorize: () => true }));
    const own: Environment = {
      name: "own",
      open: () => ({ run: async (_, ctx) => void (await ctx.emitResult(user(1)).then(() => ctx.finish(user(1)))) }),
    };
    const env = from.includes("runner") ? own : httpEnv({ url });
    const runtime = open({ tools: [tool({ name: "t", output, execute: () => ({ n: 0 }) })({ env })] });
    const { id, value } = await runtime.call({ name: "t" });
    expect([value, await emitted(runtime, id)]).toEqual([{ n: 1 }, [shown(1)]]);
  },
);

test("a component's partial results are parsed too", async () => {
  const guest = tool({ name: "guest", input: ANY_OBJECT, output, implementation: component(PROBE) });
  const runtime = open({ tools: [guest] });
  const steps = [...["x", 1].map((n) => ({ op: "emitResult", json: JSON.stringify(user(n)) })), { op: "finish" }];
  const { id, value } = await runtime.call({ name: "guest", arguments: { steps } });
  expect([value, await emitted(runtime, id)]).toEqual([{ n: 1 }, [WITHHELD, shown(1)]]);
});

test("the store gets what was parsed, from the background too", async () => {
  const [store, go] = [join(scratchFolder(), "calls.db"), latch()];
  const later = tool({
    name: "later",
    output: output.refine(async () => true),
    run: (_, ctx) => void go.then(() => [ctx.emitResult(user(1) as never), ctx.finish({ n: 2 })]),
  });
  const runtime = open({ tools: [later], store, journal: "all" });
  const { id } = await runtime.call({ name: "later" });
  go.release();
  await runtime.wait(id);
  expect(await emitted(open({ store }), id)).toEqual([shown(1)]);
});

test("an object that is yielded again is shown as it was each time", async () => {
  const count = defineTool({
    name: "count",
    output,
    async *execute() {
      for (const state = { n: 0, since: new Date() }; state.n < 3; state.n++) yield state;
      return { n: 9 };
    },
  });
  const runtime = open({ tools: [count] });
  expect(await emitted(runtime, (await runtime.call({ name: "count" })).id)).toEqual([0, 1, 2].map(shown));
});

test.each(["timeout", "cancelled"])(
  "a validator that never answers doesn't hold up a call that is %s",
  async (status) => {
    const asked = latch();
    const stuck = tool({
      name: "stuck",
      timeoutMs: status === "timeout" ? 200 : Infinity,
      output: output.refine(() => new Promise(() => asked.release())),
      run(_, ctx) {
        void ctx.emitResult(user(1) as never);
        void ctx.emit("progress", "after");
        return new Promise<never>(() => {});
      },
    });
    const [runtime, controller] = [open({ tools: [stuck] }), new AbortController()];
    const calling = runtime.call({ name: "stuck" }, { signal: controller.signal });
    await asked;
    if (status === "cancelled") controller.abort();
    const result = await calling;
    expect([result.status, await emitted(runtime, result.id)]).toEqual([status, [WITHHELD, AFTER]]);
  },
);

test("what a transform adds counts towards limits.eventBytes", async () => {
  const grows = defineTool({
    name: "grows",
    output: z.string().transform((text) => text.repeat(600)),
    async *execute() {
      yield* ["a", "b", "c"];
    },
  });
  const runtime = open({ tools: [grows], limits: { eventBytes: 1000 } });
  const { id, error } = await runtime.call({ name: "grows" });
  expect([error?.code, await emitted(runtime, id)]).toEqual([
    "limit_exceeded",
    [["result", "a".repeat(600)], WITHHELD],
  ]);
});

test("a plain JSON Schema strips nothing, so its partial results are shown as emitted", async () => {
  const plain = defineTool({
    name: "plain",
    output: { type: "number" },
    *execute() {
      yield "half way";
      return 1;
    },
  });
  const runtime = open({ tools: [plain] });
  expect(await emitted(runtime, (await runtime.call({ name: "plain" })).id)).toEqual([["result", "half way"]]);
});
