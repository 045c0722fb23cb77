import { randomUUID } from "node:crypto";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type CallOptions, createRuntime, defineTool, type Quota, ToolError, tool } from "toolbay";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { budget, DAY, till } from "../support/quotas.js";
import { latch, never, open, scratchFolder, warnings } from "../support/runtime.js";
import { onEveryStore } from "../support/stores.js";

const statuses = (results: { status: string }[]) => results.map(({ status }) => status).sort();

onEveryStore((store) => {
  test("a call that would pass the max is denied, and told when to try again", async () => {
    const { pay, paid, runtime } = till([budget()], { store: store() });
    await pay(70);
    const denied = await pay(31);
    expect(denied).toMatchObject({
      status: "denied",
      content: `Not run: the call would exceed the quota "budget". Used: 70 of 100, and this call needs 31. Try again in 24 hours.`,
      error: { code: "quota_exceeded", retryable: true, details: { quota: "budget", used: 70, max: 100, amount: 31 } },
    });
    expect(denied.error?.details).toHaveProperty("retryAfterMs", expect.closeTo(DAY, -5));
    expect(await pay(1e300)).toMatchObject({
      content: expect.stringMatching(/won't help/),
      error: { retryable: false },
    });
    await pay(30);
    await pay(0);
    expect([paid, await runtime.quotas.usage("budget")]).toEqual([[70, 30, 0], { used: 100, max: 100 }]);
  });

  test("there is room again after the time that it gave", async () => {
    const { pay } = till([budget({ windowMs: 700 })], { store: store() });
    await pay(100);
    const { error } = await pay(1);
    await sleep((error as { details: { retryAfterMs: number } }).details.retryAfterMs + 2);
    expect((await pay(100)).status).toBe("ok");
  });

  test("racing calls fill it exactly, and are charged to all of their quotas or none", async () => {
    const { pay, used } = till([{ name: "calls", per: "all", max: 99 }, budget()], { store: store() });
    const results = await Promise.all(Array.from({ length: 30 }, () => pay(10)));
    expect(results.filter(({ status }) => status === "ok")).toHaveLength(10);
    expect([await used(), await used({}, "calls")]).toEqual([100, 10]);
  });

  test("fractions add up as decimals do, and none is too small to count", async () => {
    const { pay, used } = till([budget({ max: 12_345_678.3 })], { store: store() });
    for (const cents of [12_345_678, 0.1, 0.1, 0.3 - 0.2]) expect((await pay(cents)).status).toBe("ok");
    expect([(await pay(1e-20)).status, await used()]).toEqual(["denied", 12_345_678.3]);
  });

  test("a call that started is charged however it ends, and one that didn't is not", async () => {
    const hang = defineTool({ name: "hang", timeoutMs: 500, execute: never });
    const { runtime, pay, refund, used } = till([{ name: "budget", per: "all", max: 9 }], {
      store: store(),
      tools: [hang],
      onToolCall: ({ userId }) => (userId ? { action: "deny" } : undefined),
    });
    await runtime.ready();
    await runtime.call({ name: "pay", arguments: { fails: true } });
    await runtime.call({ name: "hang" });
    await Promise.all([pay("many"), pay(1, { userId: "u" }), pay(1, { signal: AbortSignal.abort() }), refund(1)]);
    await runtime.approvals.deny((await refund(2)).id);
    expect(await used()).toBe(2);
  });

  test("a call that is cancelled as it is being charged gets its charge back", async () => {
    const controller = new AbortController();
    const amount = () => {
      controller.abort();
      return 60;
    };
    const { pay, paid, used } = till([budget({ amount })], { store: store() });
    expect((await pay(1, { signal: controller.signal })).status).toBe("cancelled");
    await sleep(100);
    await vi.waitFor(async () => expect(await used()).toBe(0));
    expect([(await pay(2)).status, paid, await used()]).toEqual(["ok", [2], 60]);
  });

  test("a step is charged though its transaction is rolled back, and one past the max fails it", async () => {
    const { runtime, used } = till([budget()], { store: store() });
    const paying = runtime.transaction(async (tx) => {
      for (const cents of [60, 60]) await tx.call({ name: "pay", arguments: { cents } });
    });
    await expect(paying).rejects.toThrow(/quota "budget"/);
    expect(await used()).toBe(60);
  });
});

test.each<[Quota["per"], CallOptions, CallOptions[], CallOptions[]]>([
  ["all", { tenantId: "a" }, [{ tenantId: "b" }, {}], []],
  ["tenant", {}, [{ tenantId: "default", userId: "u" }], [{ tenantId: "b" }]],
  ["user", { userId: "u" }, [{ userId: "u", sessionId: "s" }], [{ userId: "v" }, { userId: "u", tenantId: "b" }, {}]],
  ["user", { sessionId: "s" }, [{}], [{ userId: "u" }, { tenantId: "b" }]],
  [
    "session",
    { sessionId: "s" },
    [{ sessionId: "s", runId: "r" }],
    [{ runId: "s" }, { sessionId: "s", tenantId: "b" }],
  ],
  ["run", { sessionId: "s", runId: "r" }, [{ runId: "r" }], [{ sessionId: "s" }, { sessionId: "r" }]],
  ["run", { sessionId: "s" }, [{ sessionId: "s", userId: "u" }], [{ sessionId: "t" }, { runId: "s" }, {}]],
])("per %s, %j shares an allowance with %j", async (per, first, sharing, apart) => {
  const { pay, used } = till([budget({ per })]);
  await pay(100, first);
  for (const caller of sharing) expect([await used(caller), (await pay(1, caller)).status]).toEqual([100, "denied"]);
  for (const caller of apart) expect([await used(caller), (await pay(1, caller)).status]).toEqual([0, "ok"]);
});

test("tools are picked by name or glob, later ones too, and read_result only by name", async () => {
  const seen = warnings();
  const quotas: Quota[] = [
    { name: "globs", tools: ["search_*", "*.a*a"], per: "all", max: 0 },
    { name: "every", per: "all", max: 99 },
  ];
  const named = (name: string) => defineTool({ name, execute: () => 1 });
  const runtime = open({ quotas, tools: [named("search_web")] });
  expect(await seen("TOOLBAY_QUOTA")).toEqual([`Quota "globs": tools: no tool matches "*.a*a" yet.`]);
  const denied = { search_: true, "x.aa": true, "x.aba": true, "x.a": false, research_web: false, xbaa: false };
  for (const [name, isDenied] of Object.entries(denied)) {
    runtime.tools.register(named(name));
    expect((await runtime.call({ name })).status, name).toBe(isDenied ? "denied" : "ok");
  }
  await runtime.call({ name: "read_result", arguments: { id: "none" } });
  expect(await runtime.quotas.usage("every")).toEqual({ used: 3, max: 99 });
});

test("sameInput counts each tool and input as the model wrote it, and skips a call that lacks the id", async () => {
  const input = z.object({ q: z.string(), n: z.number().optional(), key: z.string().default(randomUUID) });
  const runtime = open({
    tools: ["a", "b", "gated"].map((name) =>
      defineTool({ name, input, needsApproval: name === "gated", execute: () => 1 }),
    ),
    quotas: [{ name: "loops", per: "run", sameInput: true, max: 2 }],
    onApproval: () => true,
  });
  const call = (name: string, text: string, runId?: string) => runtime.call({ name, arguments: text }, { runId });
  for (const name of ["a", "b", "gated"]) {
    const results = [];
    for (const text of ['{"q":"x","n":1}', '{ "n": 1.0, "q": "x" }', '{"q":"x","n":"1"}', '{"q":"y"}']) {
      results.push(await call(name, text, "r"));
    }
    expect(results.map(({ status }) => status)).toEqual(["ok", "ok", "denied", "ok"]);
    expect(results[2]?.content).toContain("Used by calls with these same arguments: 2 of 2.");
  }
  expect(statuses(await Promise.all([1, 2, 3].map(() => call("a", '{"q":"x"}'))))).toEqual(["ok", "ok", "ok"]);
  await expect(runtime.quotas.usage("loops")).rejects.toMatchObject({ code: "invalid_argument" });
});

describe("an amount", () => {
  test("is that of the input that runs: repaired, with its defaults, and by the last of a repeated key", async () => {
    const input = z.object({ lines: z.array(z.object({ cents: z.number().default(7) })) });
    const runtime = open({
      tools: [defineTool({ name: "pay", input, execute: ({ lines }) => lines[0]?.cents })],
      quotas: [budget({ tools: undefined, amount: "lines[0].cents" })],
    });
    let sum = 0;
    for (const line of ["{}", '{"cents":"20"}', '{"cents":1,"cents":40}']) {
      sum += (await runtime.call({ name: "pay", arguments: `{"lines":[${line}]}` })).value ?? 0;
    }
    expect(sum).toBeGreaterThanOrEqual(27);
    expect((await runtime.quotas.usage("budget")).used).toBe(sum);
  });

  test("may be a function of the call", async () => {
    const amount = vi.fn(async ({ input }) => input.cents * 2);
    const { pay, used } = till([budget({ amount })]);
    const { id } = await pay(21, { userId: "u" });
    expect(amount.mock.calls).toMatchObject([[{ id, name: "pay", input: { cents: 21 }, userId: "u" }]]);
    expect(await used({ userId: "u" })).toBe(42);
  });

  const giving = (value: unknown) => () => value as number;
  test.each<[Quota["amount"], number | undefined]>([
    ["cents", undefined],
    ["cents", -1],
    ...[-1, Number.NaN, Number.POSITIVE_INFINITY, undefined, null, "5", true, [5]].map(
      (it) => [giving(it), 1] as never,
    ),
    [() => Promise.reject(new Error("No rate.")), 1],
  ])("that can't be charged is policy_error (%#)", async (amount, cents) => {
    const { pay, refund, paid, used } = till([{ name: "calls", per: "all", max: 9 }, budget({ amount })]);
    for (const call of [pay, refund]) {
      expect(await call(cents)).toMatchObject({ status: "error", error: { code: "policy_error" } });
    }
    expect([paid, await used({}, "calls")]).toEqual([[], 0]);
  });
});

test("a call is charged once for all its attempts, and not while it is queued", async () => {
  const [attempts, first] = [vi.fn(), latch()];
  const flaky = defineTool({
    name: "flaky",
    annotations: { idempotent: true },
    retry: { attempts: 3, backoffMs: 1 },
    concurrency: 1,
    async execute() {
      attempts();
      await first;
      throw ToolError.failed("Busy.", { retryable: true });
    },
  });
  const { runtime, used } = till([{ name: "budget", per: "all", max: 9 }], { tools: [flaky] });
  const queued = new AbortController();
  const calls = [runtime.call({ name: "flaky" }), runtime.call({ name: "flaky" }, { signal: queued.signal })];
  await sleep(20);
  expect(await used()).toBe(1);
  queued.abort();
  await calls[1];
  first.release();
  expect(statuses(await Promise.all(calls))).toEqual(["cancelled", "error"]);
  expect([attempts.mock.calls.length, await used()]).toEqual([3, 1]);
});

test("a store of the last release takes charges", async () => {
  const store = join(scratchFolder(), "calls.db");
  copyFileSync(new URL("../fixtures/format-2.db", import.meta.url), store);
  const { pay } = till([budget()], { store });
  expect([(await pay(60)).status, (await pay(60)).status]).toEqual(["ok", "denied"]);
});

test("a tool's own quota_exceeded is its error, and no denial", async () => {
  const error = { code: "quota_exceeded", message: "Out of credit." };
  const result = await open({
    tools: [tool({ name: "a", run: (_, { finish }) => finish({ status: "error", error }) })],
  }).call({ name: "a" });
  expect(result).toMatchObject({ status: "error", error: { code: "quota_exceeded" } });
});

test("while the store is down, only the calls that no quota counts run", async () => {
  const free = defineTool({ name: "free", execute: () => 1 });
  const { runtime, pay, paid, used } = till([budget()], { store: scratchFolder(), tools: [free] });
  expect([(await pay(1)).error?.code, paid]).toEqual(["store_unavailable", []]);
  expect((await runtime.call({ name: "free" })).status).toBe("ok");
  await expect(used()).rejects.toMatchObject({ code: "store_unavailable" });
});

test("usage refuses what it can't answer", async () => {
  const { runtime } = till([budget()], { requireTenant: true });
  const { usage } = runtime.quotas;
  await expect(usage("budgt")).rejects.toMatchObject({ code: "not_found", message: expect.stringMatching(/budget/) });
  await expect(usage("budget")).rejects.toMatchObject({ code: "tenant_required" });
  await expect(usage("budget", { user: "u" } as never)).rejects.toMatchObject({ code: "invalid_argument" });
});

describe("a bad definition throws, and names the field", () => {
  const refusal = (message: RegExp) =>
    expect.objectContaining({ code: "invalid_definition", message: expect.stringMatching(message) });

  test.each<[object, RegExp]>([
    [{ tools: ["refnd"] }, /"budget": tools: There is no tool named "refnd". Nearest: refund/],
    [{ tools: [] }, /tools: name at least one/],
    [{ tools: "pay" }, /tools must be an array/],
    [{ tools: ["pa?"] }, /tools: .*wildcard/],
    [{ tools: [1] }, /tools\[0\]/],
    [{ amount: "cent" }, /amount: .*"pay" has no "cent".*Nearest: cents/],
    [{ amount: "cents.total" }, /amount: .*has no "cents.total"/],
    [{ amount: "fails" }, /amount: "fails" is not a number/],
    [{ amount: "" }, /amount: write a path/],
    [{ amount: 5 }, /amount must be/],
    [{ name: "" }, /name: use 1 to/],
    [{ name: undefined }, /`name`/],
    [{ per: "team" }, /per: .*`session`/],
    [{ per: undefined }, /`per`/],
    [{ max: undefined }, /`max`/],
    ...[-1, Number.NaN, Number.POSITIVE_INFINITY, "5", 1e19].map((max) => [{ max }, /max:? must be/] as never),
    ...[0, -1, Number.NaN].map((windowMs) => [{ windowMs }, /windowMs must be/] as never),
    [{ over: "queue" }, /over: .*`defer`/],
    [{ window: 5 }, /no option window.*windowMs/],
  ])("%j", (settings, message) => {
    expect(() => till([budget(settings)])).toThrow(refusal(message));
  });

  test("a name that is taken, a list that is none, and a later tool that lacks the amount", () => {
    expect(() => till([budget(), budget()])).toThrow(refusal(/name: duplicate/));
    expect(() => createRuntime({ quotas: [null as never] })).toThrow(refusal(/quotas\[0\]/));
    expect(() => createRuntime({ quotas: budget() as never })).toThrow(refusal(/quotas must be an array/));
    const { runtime } = till([budget({ tools: ["pay*"] })]);
    expect(() => runtime.tools.register(defineTool({ name: "payout", execute: () => 1 }))).toThrow(refusal(/amount/));
  });

  test.each<[object, string]>([
    [{ $ref: "#/$defs/a", $defs: { a: { type: "object", properties: { n: { type: ["number", "null"] } } } } }, "n"],
    [{ anyOf: [{ properties: { m: {} } }, { properties: { n: { type: "integer" } } }] }, "n"],
    [{ properties: { sums: { additionalProperties: { type: "number" } } } }, "sums.eur"],
    [{ properties: { order: { type: "object" } } }, "/order/total"],
  ])("but not for a path that %j may have", (schema, amount) => {
    const tools = [defineTool({ name: "pay", input: { type: "object", ...schema }, execute: () => 1 })];
    expect(open({ tools, quotas: [budget({ tools: ["pay"], amount })] }).quotas.list()).toMatchObject([{ amount }]);
  });
});

test("an amount that is given in two spellings is refused, as the tool may read either", async () => {
  const pay = defineTool({ name: "pay", input: z.looseObject({ cents: z.number() }), execute: () => "Paid." });
  const runtime = open({ tools: [pay], quotas: [budget({ tools: ["pay"] })] });
  const { error } = await runtime.call({ name: "pay", arguments: { cents: 1, Cents: 9999 } });
  expect(error).toMatchObject({ code: "policy_error", message: expect.stringContaining("given twice") });
});
