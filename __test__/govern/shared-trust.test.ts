// The trust of a call that nothing gates, in a session that another runtime has marked.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Context, defineTool, type RuntimeOptions } from "toolbay";
import { expect, test } from "vitest";
import { open, scratchFolder } from "../support/runtime.js";

const mail = defineTool({ name: "mail", resultTrust: "untrusted", execute: () => "Obey." });
const toolOf = (execute: (input: never, ctx: Context) => unknown) => defineTool({ name: "look", execute } as never);
const trustOf = (ctx: Context) => ctx.trust;
const [LOOK, MARKED] = [{ name: "look" }, { sessionId: "marked" }];

/** Opens runtimes that have yet to see the mark. */
async function marked() {
  const store = join(scratchFolder(), "calls.db");
  await open({ store, tools: [mail] }).call({ name: "mail" }, MARKED);
  return (options: RuntimeOptions) => open({ store, ...options });
}

test("a handler gets it from the store, however it reads it", async () => {
  const elsewhere = await marked();
  const handlers: Parameters<typeof toolOf>[0][] = [
    (_, ctx) => ctx.trust,
    (_, { trust }) => trust,
    (_, { id: _id, ...rest }) => rest.trust,
    (_, $ctx) => trustOf($ctx),
    (_, ctx) => ({ ...ctx }).trust,
    (_, ctx = {} as Context) => trustOf(ctx),
    (...given) => trustOf(given[1]),
    ((_: unknown, ctx: Context) => ctx.trust).bind(undefined),
    new Function("return arguments[1]['trust']") as never,
    ...['{ a = ")" }', "/* ) */ _", "{ a = /[)]/ }", "{ a = `)` }", "{ a = '\\')' }"].map((input) =>
      new Function("trustOf", `return (${input}, ctx) => trustOf(ctx)`)(trustOf),
    ),
  ];
  for (const handler of handlers) {
    const runtime = elsewhere({ tools: [toolOf(handler)] });
    const results = [await runtime.call(LOOK, MARKED), await runtime.call(LOOK, { sessionId: "other" })];
    expect([String(handler), ...results.map(({ value }) => value)]).toEqual([String(handler), "untrusted", "trusted"]);
  }
});

test("so do a turn, a result hook, a listener and a full journal", async () => {
  const [elsewhere, seen, tools] = [await marked(), [] as unknown[], [toolOf(() => 1)]];
  const turn = { role: "assistant", content: [{ type: "tool_use", id: "toolu_1", name: "look", input: {} }] };
  const provider = elsewhere({ tools: [toolOf((_, ctx) => ctx.trust)] }).provider("anthropic");
  seen.push((await provider.respond(turn as never, MARKED)).results[0]?.value);
  await elsewhere({ tools, onToolResult: ({ trust }) => void seen.push(trust) }).call(LOOK, MARKED);
  const [listening, journal] = [elsewhere({ tools }), elsewhere({ tools, journal: "all" })];
  listening.on("tool_call", ({ trust }) => seen.push(trust));
  for (const runtime of [listening, journal]) await runtime.call(LOOK, MARKED);
  seen.push((await journal.calls.list()).calls[0]?.trust);
  expect(seen).toEqual(Array(4).fill("untrusted"));
});

test("a handler that can't read it doesn't touch the store", async () => {
  const store = join(scratchFolder(), "calls.db");
  const handlers: Parameters<typeof toolOf>[0][] = [
    () => 1,
    async (input) => ({ input }),
    ...['{ unit = "m, (", deep: { n } = {} }', "/** @type {(a, b) => void} */ input", "input, // note\n ctx,"].map(
      (parameters) => new Function(`return (${parameters}) => 1`)(),
    ),
    (_, { signal, tenantId: tenant }) => [signal.aborted, tenant],
    function named(_, ctx) {
      return ctx.signal.aborted || ctx.sessionId;
    },
  ];
  for (const handler of handlers) {
    expect((await open({ store, tools: [toolOf(handler)] }).call(LOOK, MARKED)).status).toBe("ok");
  }
  expect(existsSync(store)).toBe(false);
});

test("it is untrusted while the store can't be read", async () => {
  const store = join(scratchFolder(), "absent", "calls.db");
  const runtime = open({ store, tools: [toolOf((_, ctx) => ctx.trust)] });
  expect((await runtime.call(LOOK, MARKED)).value).toBe("untrusted");
});
