import { setTimeout as sleep } from "node:timers/promises";
import { defineTool, type Overrides, override, type Tool, tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { never, open } from "../support/runtime.js";

const ran = () => "ran";
const gated = (needsApproval: boolean | ((input: { n: number }) => boolean)) =>
  defineTool({ name: "pay", input: z.object({ n: z.number() }), needsApproval, execute: ran });
const statusOf = async (made: Tool, n: number) =>
  (await open({ tools: [made] }).call({ name: made.name, arguments: { n } })).status;

test("gives a new tool with what the app says, and leaves the old one as it was", async () => {
  const own = defineTool({
    name: "get",
    description: "Theirs.",
    annotations: { readOnly: true, destructive: false },
    results: { inlineBytes: 300 },
    execute: () => "x".repeat(1000),
  });
  const ours = override(own, {
    name: "fetch",
    description: "Ours.",
    annotations: { readOnly: false, openWorld: true },
    resultTrust: "untrusted",
    results: { keepMs: 1000 },
  });
  const runtime = open({ tools: [own, ours] });
  expect(ours).toEqual({ name: "fetch", description: "Ours." });
  expect(runtime.tools.list()).toMatchObject([
    { name: "get", description: "Theirs.", annotations: { readOnly: true }, resultTrust: "trusted" },
    { name: "fetch", description: "Ours.", annotations: { readOnly: false, destructive: false, openWorld: true } },
  ]);
  const result = await runtime.call({ name: "fetch" });
  expect(result).toMatchObject({ name: "fetch", trust: "untrusted" });
  expect(result.content.length).toBeLessThanOrEqual(300);
});

test("of a factory gives a factory, which takes the same options", async () => {
  const greet = tool({ name: "greet", options: z.object({ word: z.string() }), execute: (_, ctx) => ctx.options.word });
  const runtime = open({ tools: [override(greet, { name: "hail" })({ word: "ahoy" })] });
  expect((await runtime.call({ name: "hail" })).value).toBe("ahoy");
  expect((await runtime.call({ name: "greet" })).error?.code).toBe("unknown_tool");
});

test("sets a deadline", async () => {
  const slow = override(defineTool({ name: "slow", timeoutMs: Infinity, execute: never }), { timeoutMs: 20 });
  expect((await open({ tools: [slow] }).call({ name: "slow" })).status).toBe("timeout");
});

test.each([
  [undefined, 2],
  [false, 1],
])("with parallel: %s, a read-only tool runs %i at a time in a turn", async (parallel, most) => {
  const counts = [0];
  const execute = async () => {
    counts.push((counts.at(-1) ?? 0) + 1);
    await sleep(10);
    counts.push((counts.at(-1) ?? 0) - 1);
  };
  const look = override(defineTool({ name: "look", annotations: { readOnly: true }, execute }), { parallel });
  const content = ["a", "b"].map((id) => ({ type: "tool_use", id, name: "look", input: {} }));
  await open({ tools: [look] })
    .provider("anthropic")
    .respond({ role: "assistant", content } as never);
  expect(Math.max(...counts)).toBe(most);
});

describe("needsApproval", () => {
  const [small, large] = [({ n }: { n: number }) => n < 10, ({ n }: { n: number }) => n > 100];

  test.each([
    [true, undefined, ["pending", "pending", "pending"]],
    [true, false, ["ok", "ok", "ok"]],
    [true, large, ["pending", "pending", "pending"]],
    [false, true, ["pending", "pending", "pending"]],
    [false, large, ["ok", "ok", "pending"]],
    [small, large, ["pending", "ok", "pending"]],
    [small, false, ["ok", "ok", "ok"]],
  ])("%s, overridden with %s, gives %j", async (own, needsApproval, statuses) => {
    const made = override(gated(own), { needsApproval });
    expect(await Promise.all([1, 50, 500].map((n) => statusOf(made, n)))).toEqual(statuses);
  });

  test("is replaced by waiving it first", async () => {
    const made = override(override(gated(true), { needsApproval: false }), { needsApproval: large });
    expect([await statusOf(made, 1), await statusOf(made, 500)]).toEqual(["ok", "pending"]);
  });

  test("that forgets to answer runs nothing", async () => {
    expect(await statusOf(override(gated(false), { needsApproval: (() => {}) as never }), 1)).toBe("error");
  });
});

test.each<[object, RegExp]>([
  [{ needApproval: true }, /"pay": needApproval: override has no such field. Did you mean needsApproval/],
  [{ input: {} }, /input: override has no such field/],
  [{ name: "two words" }, /name: must be/],
  [{ annotations: { openWorld: "no" } }, /annotations: must be/],
  [{ fixed: { m: 1 } }, /fixed\.m: the tool's input has no such key/],
  [{ fixed: [1] }, /fixed: must be an object/],
  [{ retry: { attempts: 2 } }, /retry: only a tool whose annotations say readOnly or idempotent/],
  [{ retry: { attempts: 0 }, annotations: { idempotent: true } }, /retry: must be/],
  [{ concurrency: 1.5 }, /concurrency: must be a whole number/],
  [{ onToolResult: {} }, /onToolResult: must be a function/],
])("%j throws at once", (changes, message) => {
  const overriding = () => override(gated(false), changes as Overrides);
  expect(overriding).toThrow(message);
  expect(overriding).toThrow(expect.objectContaining({ code: "invalid_definition" }));
});

test("takes only a tool", () => {
  expect(() => override(undefined as never, {})).toThrow(/pass it a tool or a factory/);
});
