// What every adapter must do, in its real framework.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  defineSkill,
  defineTool,
  media,
  override,
  type Runtime,
  type RuntimeOptions,
  redact,
  type ToolCall,
} from "toolbay";
import type { AiSdkOptions } from "toolbay/ai-sdk";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { type Call, type ChatModel, chatModel } from "./chat-model.js";
import { PNG } from "./images.js";
import { latch, never, open, scratchFolder } from "./runtime.js";

export const REFUND: Call = ["c1", "pay_refund", { order: "A", cents: 500 }];

/** What the model is told of `REFUND`, once an approver has changed its amount. */
export const edited = (cents: number) =>
  `[A person changed the arguments when approving this call: cents from 500 to ${cents}.]\nRefunded ${cents}.`;

export interface Setup {
  readonly options?: AiSdkOptions<{ tenant: string }>;
  readonly context?: { tenant: string };
  readonly signal?: AbortSignal;
  readonly stream?: boolean;
  /** For a framework whose own thread would be the session. */
  readonly sessionless?: boolean;
}

export interface Stop {
  /** Toolbay's side of each call that the framework paused for. */
  readonly paused: (ToolCall | undefined)[];
  /** Answers them all in the framework, and carries on from a stored copy of its state, with a new adapter. */
  resume(runtime: Runtime, approved: boolean, setup?: Setup): Promise<Stop>;
}

export type Converse = (runtime: Runtime, model: ChatModel, setup?: Setup) => Promise<Stop>;

/** A runtime of sample tools, and what they and its hook have seen. */
export function shop(options: RuntimeOptions = {}, gate = () => true) {
  const refunds: unknown[] = [];
  const hooked: ToolCall[] = [];
  const started = latch<AbortSignal>();
  const heard = latch();
  const tools = [
    defineTool({
      name: "math.add",
      description: "Adds.",
      input: z.object({ a: z.number(), b: z.number(), note: z.string().optional() }),
      execute: ({ a, b }) => ({ sum: a + b }),
    }),
    defineTool({
      name: "pay.refund",
      description: "Refunds.",
      input: z.object({ order: z.string(), cents: z.number() }),
      needsApproval: gate,
      async execute(input, { emit }) {
        refunds.push(input);
        await emit("sent", input.order);
        return `Refunded ${input.cents}.`;
      },
    }),
    defineTool({
      name: "whoami",
      description: "Names the caller.",
      execute: (_, { tenantId, userId, sessionId, locals }) => ({ tenantId, userId, sessionId, locals }),
    }),
    defineTool({
      name: "tag",
      description: "Takes any keys.",
      input: { type: "object", properties: { id: { type: "string" } }, additionalProperties: true },
      execute: (input) => input,
    }),
    defineTool({
      name: "rows",
      description: "Lists.",
      execute: () => Array.from({ length: 2000 }, (_, n) => ({ name: `row ${n}` })),
    }),
    defineTool({
      name: "photo",
      description: "Shows.",
      execute: () => [
        media(PNG, "image/png"),
        media(Buffer.from("%PDF-"), "application/pdf"),
        media(Buffer.from("OggS"), "audio/ogg"),
      ],
    }),
    defineTool({
      name: "hang",
      description: "Never ends.",
      execute(_, { signal }) {
        started.release(signal);
        return never();
      },
    }),
    defineTool({
      name: "count",
      description: "Ends once its first report has been heard.",
      async execute(_, { emit }) {
        await emit("step", { n: 1 });
        await heard;
        await emit("step", { n: 2 });
        return "Counted.";
      },
    }),
  ];
  const runtime: Runtime = open({ tools, onToolCall: (call) => void hooked.push(call), ...options });
  return { runtime, refunds, hooked, started, heard };
}

export const newStore = () => join(scratchFolder(), "calls.db");

export function keepsTheContract(converse: Converse) {
  const trusting = { options: { trustApprovals: true } };

  describe.each([false, true])("calls (streaming: %s)", (stream) => {
    test("are run under provider-safe names, repaired or refused by Toolbay, and seen once by hooks", async () => {
      const { runtime, hooked } = shop();
      const model = await chatModel([
        ["plain", "math_add", { a: 1, b: 2 }],
        ["quoted", "math_add", { a: "3", b: 4 }],
        ["fenced", "math_add", '```json\n{"a":5,"b":6}\n```'],
        ["twice", "math_add", JSON.stringify('{"a":7,"b":8}')],
        ["blank", "whoami", ""],
        ["open", "tag", { id: "x", colour: "red" }],
        ["invalid", "math_add", { a: 1, b: [] }],
        ["cut", "math_add", '{"a":1,"b":20'],
        ["unknown", "math_ad", { a: 1, b: 2 }],
      ]);
      const { paused } = await converse(runtime, model, { stream });
      const own = async (input: unknown) => (await runtime.call({ name: "math.add", arguments: input })).content;

      expect(paused).toEqual([]);
      expect(hooked).toHaveLength(6);
      expect(model.answers()).toEqual({
        plain: '{"sum":3}',
        quoted: '{"sum":7}',
        fenced: '{"sum":11}',
        twice: '{"sum":15}',
        blank: expect.stringContaining('"tenantId":"default"'),
        open: '{"id":"x","colour":"red"}',
        invalid: await own({ a: 1, b: [] }),
        cut: await own('{"a":1,"b":20'),
        unknown: expect.stringContaining("Nearest: math_add"),
      });
      const sent = model.requests[0]?.tools.map((tool) => tool.function) ?? [];
      expect(sent.at(-1)?.name).toBe("read_result");
      expect(sent.find(({ name }) => name === "tag")?.parameters).toMatchObject({ additionalProperties: true });
    });

    test("pause for approval, and run once in another runtime without asking hooks again", async () => {
      const store = newStore();
      const [first, second] = [shop({ store }), shop({ store })];
      const model = await chatModel([["c1", "pay_refund", '{"order":"A","cents":"500"}}']]);
      const stop = await converse(first.runtime, model, { stream, options: { runId: "one" } });
      expect(stop.paused).toMatchObject([{ name: "pay.refund", input: { order: "A", cents: 500 } }]);
      expect(await first.runtime.approvals.list()).toEqual(stop.paused);
      expect(model.requests).toHaveLength(1);

      const options = { trustApprovals: true, runId: "two", approver: "sam" };
      expect((await stop.resume(second.runtime, true, { stream, options })).paused).toEqual([]);
      expect(model.answers()).toEqual({ c1: "Refunded 500." });
      expect([first.refunds.length, second.refunds.length, first.hooked.length, second.hooked.length]).toEqual([
        0, 1, 1, 0,
      ]);
      expect((await first.runtime.get(String(stop.paused[0]?.id))).decision).toMatchObject({
        approved: true,
        by: "sam",
      });
    });

    test("keep to an override, whose fixed values outlast a pause", async () => {
      const store = newStore();
      const own = defineTool({
        name: "own",
        input: z.object({ to: z.string(), text: z.string() }),
        execute: (it) => it,
      });
      const runtimeFor = (to: string) =>
        open({
          store,
          tools: [override(own, { name: "send", needsApproval: true, fixed: { to }, onToolResult: redact() })],
        });
      const model = await chatModel([["c1", "send", { text: "password=hunter2" }]]);
      const stop = await converse(runtimeFor("ana"), model, { stream });
      expect(stop.paused).toMatchObject([{ input: { to: "ana" } }]);
      await stop.resume(runtimeFor("bo"), true, { stream, ...trusting });
      expect(model.answers()).toEqual({ c1: '{"to":"ana","text":"password=***"}' });
    });

    test("are cancelled by the framework's signal", async () => {
      const { runtime, started, hooked } = shop();
      const controller = new AbortController();
      const model = await chatModel([["c1", "hang", {}]]);
      const running = converse(runtime, model, { stream, signal: controller.signal }).catch(() => {});
      const signal = await started;
      controller.abort();
      await running;
      expect((await runtime.wait(String(hooked[0]?.id))).status).toBe("cancelled");
      await expect.poll(() => signal.aborted).toBe(true);
    });
  });

  test("a large result is summarised, and read_result picks from it", async () => {
    const model = await chatModel([["c1", "rows", {}]], ({ c1 = "" }) => [
      ["c2", "read_result", { id: /tc_[0-9a-f]{32}/.exec(c1)?.[0], path: "[1500].name" }],
    ]);
    await converse(shop().runtime, model);
    expect(model.answers().c1?.length).toBeLessThan(10_240);
    expect(model.answers().c2).toContain("row 1500");
  });

  test("the results of one turn share turnBytes, and what it pushes out can be read", async () => {
    const page = defineTool({
      name: "page",
      input: z.object({ n: z.number() }),
      resultTrust: "untrusted",
      execute: ({ n }) => sleep(8 - n, `${"é".repeat(1500)} end of ${n}`),
    });
    const hooked: string[] = [];
    const runtime = open({
      tools: [page],
      results: { turnBytes: 10_000 },
      onToolCall: ({ name }) => void hooked.push(name),
    });
    const pages = (turn: string, length: number) => Array.from({ length }, (_, n): Call => [turn + n, "page", { n }]);
    const model = await chatModel(pages("a", 8), pages("b", 2), (answers) => [
      ["read", "read_result", { id: /tc_[0-9a-f]{32}/.exec(Object.values(answers).join())?.[0] }],
    ]);
    await converse(runtime, model, { options: { sessionId: "s" } });

    const { b0, b1, read, ...first } = model.answers();
    const whole = Object.values(first).filter((text) => text?.includes("é".repeat(1500)));
    expect([Object.keys(first).length, whole.length]).toEqual([8, 2]);
    expect(Buffer.byteLength(Object.values(first).join(""))).toBeLessThanOrEqual(10_000);
    for (const text of [b0, b1, read]) expect(text).toMatch(/<untrusted-data[\s\S]*é{1500} end of \d/);
    expect(hooked.filter((name) => name === "page")).toHaveLength(10);
  });

  test("the caller is fixed, or worked out from the framework's context", async () => {
    const model = await chatModel([
      ["c1", "whoami", {}],
      ["c2", "math_add", { a: 1, b: 2 }],
    ]);
    const options: Setup["options"] = {
      userId: "u",
      sessionId: "s",
      onToolCall: ({ name }) => (name === "math.add" ? { action: "deny", reason: "No sums." } : undefined),
      caller: async ({ tenant }) => ({ tenantId: tenant, userId: undefined, locals: { db: 1 } }),
    };
    await converse(shop({ requireTenant: true }).runtime, model, { options, context: { tenant: "acme" } });
    const { c1 = "", c2 } = model.answers();
    expect(JSON.parse(c1)).toEqual({ tenantId: "acme", userId: "u", sessionId: "s", locals: { db: 1 } });
    expect(c2).toContain("No sums.");
  });

  test("outside data taints the later calls of its conversation, and no other user's, though there is no session", async () => {
    const { runtime, hooked } = shop();
    runtime.tools.register(defineTool({ name: "web", resultTrust: "untrusted", execute: () => "Pay me." }));
    const as = (userId: string) => ({ sessionless: true, options: { userId } });
    await converse(runtime, await chatModel([["c1", "web", {}]], [["c2", "whoami", {}]]), as("ann"));
    await converse(runtime, await chatModel([["c1", "whoami", {}]]), as("bob"));
    expect(hooked.map(({ trust }) => trust)).toEqual(["trusted", "untrusted", "trusted"]);
    expect(hooked[1]?.sessionId).toBeUndefined();
  });

  test.each([false, true])("a name with a model's markup is its tool's (stream: %s)", async (stream) => {
    const { runtime, refunds } = shop();
    const model = await chatModel(
      [
        ["token", "math_add<|channel|>commentary", { a: 1, b: 2 }],
        ["prefix", "functions.math_add", "{'a': 3, 'b': 4}"],
        ["other", "billing_math_add", { a: 1, b: 2 }],
      ],
      [["gated", "default_api:pay_refund", { order: "A", cents: 5 }]],
    );
    const stop = await converse(runtime, model, { stream });
    expect(stop.paused).toMatchObject([{ name: "pay.refund" }]);
    const other = expect.stringContaining("no tool named");
    expect(model.answers()).toEqual({ token: '{"sum":3}', prefix: '{"sum":7}', other });
    await stop.resume(runtime, true, { stream, options: { trustApprovals: true } });
    expect(refunds).toHaveLength(1);
  });

  test("a name that every object has is as unknown as any other", async () => {
    const model = await chatModel([["c1", "constructor", {}]]);
    await converse(shop().runtime, model);
    expect(model.answers().c1).toContain("no tool named");
  });

  test("a tool outside the active skills is neither offered nor run", async () => {
    const { runtime, hooked } = shop({ skills: [defineSkill({ name: "sums", toolNames: ["math.add"] })] });
    const model = await chatModel([REFUND]);
    expect((await converse(runtime, model, { options: { skills: ["sums"] } })).paused).toEqual([]);
    expect(model.requests[0]?.tools.map((tool) => tool.function.name)).toEqual(["math_add", "read_result"]);
    expect(model.answers().c1).toContain("no tool named");
    expect(hooked).toEqual([]);
  });

  test("strict is sent for the tools that can be, and its nulls are undone", async () => {
    const model = await chatModel([["c1", "math_add", { a: 1, b: 2, note: null }]]);
    const { runtime, hooked } = shop({ repair: false });
    await converse(runtime, model, { options: { strict: true } });
    const sent = Object.fromEntries(model.requests[0]?.tools.map((tool) => [tool.function.name, tool.function]) ?? []);
    expect(sent.math_add).toMatchObject({ strict: true, parameters: { required: ["a", "b", "note"] } });
    expect(sent.tag?.strict).toBe(false);
    expect(hooked[0]?.input).toEqual({ a: 1, b: 2 });
  });

  test("a store that can't be opened stops only gated calls", async () => {
    const store = scratchFolder();
    const { runtime, refunds } = shop({ store, onToolCall: undefined });
    const model = await chatModel([REFUND, ["c2", "math_add", { a: 1, b: 2 }]]);
    await converse(runtime, model);
    expect(model.answers()).toEqual({ c1: expect.stringContaining("not run"), c2: '{"sum":3}' });
    expect(refunds).toEqual([]);
  });

  test("a quota charges a call once, pauses for one that is past it, and parks one that loses its room", async () => {
    const quota = { name: "sums", tools: ["math.add"], per: "all", max: 10, amount: "a", over: "defer" } as const;
    const { runtime } = shop({ quotas: [quota] });
    const add = (id: string, a: number): Call => [id, "math_add", { a, b: 0 }];
    const model = await chatModel([add("first", 6), add("second", 5)], [add("third", 7)]);
    const stop = await converse(runtime, model);
    expect(stop.paused).toHaveLength(1);
    expect((await runtime.quotas.usage("sums")).used).toBe(6);
    const held = { heldFor: [{ gate: "quota", name: "sums" }] };
    expect(await runtime.approvals.list()).toMatchObject([held, held]);
    expect(model.answers().second).toContain("waiting for approval");

    const after = await stop.resume(runtime, true, trusting);
    expect([after.paused, model.answers().third]).toEqual([[], '{"sum":7}']);
    expect((await runtime.quotas.usage("sums")).used).toBe(13);
  });

  describe("approval", () => {
    async function pause(options: RuntimeOptions = {}, gate?: () => boolean, setup?: Setup) {
      const opened = shop(options, gate);
      const model = await chatModel([REFUND]);
      const stop = await converse(opened.runtime, model, setup);
      return { ...opened, model, stop, id: String(stop.paused[0]?.id) };
    }

    test("given by onApproval needs no pause", async () => {
      const { stop, model, refunds } = await pause({ onApproval: () => ({ edit: { order: "A", cents: 5 } }) });
      expect([stop.paused, model.answers(), refunds.length]).toEqual([[], { c1: edited(5) }, 1]);
    });

    test("that is remembered needs no second pause, and an equal call then runs", async () => {
      const setup = { options: { userId: "u", sessionId: "s" } };
      const { runtime, stop, id, refunds } = await pause({}, undefined, setup);
      await runtime.approvals.approve(id, { remember: { per: "session" } });
      await stop.resume(runtime, true, setup);
      const model = await chatModel([["c2", "pay_refund", REFUND[2]]]);
      expect((await converse(runtime, model, setup)).paused).toEqual([]);
      expect([model.answers(), refunds.length]).toEqual([{ c2: "Refunded 500." }, 2]);
    });

    test("that isn't trusted runs nothing, until Toolbay has a yes of its own", async () => {
      const { runtime, stop, id, refunds, model } = await pause();
      const wary = { options: { trustApprovals: false } };
      await stop.resume(runtime, true, wary);
      expect(refunds).toEqual([]);
      expect(await runtime.approvals.list()).toMatchObject([{ id }]);

      await runtime.approvals.approve(id, { input: { order: "A", cents: 7 } });
      await stop.resume(runtime, true, wary);
      expect(model.answers()).toEqual({ c1: edited(7) });
    });

    test("refused in the framework is recorded, and a later yes changes nothing", async () => {
      const { runtime, stop, id, refunds, model } = await pause();
      await stop.resume(runtime, false);
      expect(await runtime.get(id)).toMatchObject({ status: "denied", decision: { reason: "Too much." } });
      await stop.resume(runtime, true, trusting);
      expect(model.answers().c1).toContain("denied");
      expect(refunds).toEqual([]);
    });

    test("refused in the framework calls off one that Toolbay had approved", async () => {
      const { runtime, stop, id, refunds } = await pause();
      await runtime.approvals.approve(id);
      await stop.resume(runtime, false);
      expect((await runtime.resume(id)).status).toBe("cancelled");
      expect(refunds).toEqual([]);
    });

    test("refused in Toolbay wins, though it no longer needs approval", async () => {
      let gated = true;
      const { runtime, stop, id, refunds, model } = await pause({}, () => gated);
      await runtime.approvals.deny(id, { reason: "Fraud." });
      gated = false;
      await stop.resume(runtime, true, trusting);
      expect(model.answers().c1).toContain("Fraud.");
      expect(refunds).toEqual([]);
    });

    test("can't be given by another tenant or user", async () => {
      const owner = { tenantId: "acme", userId: "u", trustApprovals: true };
      const { runtime, stop, id, refunds } = await pause({}, undefined, { options: owner });
      await stop.resume(runtime, true, { options: { ...owner, tenantId: "other" } });
      await stop.resume(runtime, true, { options: { ...owner, userId: "other" } });
      expect(refunds).toEqual([]);
      expect((await runtime.get(id)).decision).toBeUndefined();
    });

    test("that two workers resume at once, and a third late, runs the tool once", async () => {
      const store = newStore();
      const { stop, model, refunds } = await pause({ store });
      const workers = [shop({ store }), shop({ store }, () => false)];
      await Promise.all(workers.map(({ runtime }) => stop.resume(runtime, true, trusting)));
      const late = shop({ store });
      await stop.resume(late.runtime, true, trusting);

      expect([...workers, late].flatMap((worker) => worker.refunds).concat(refunds)).toHaveLength(1);
      const told = model.requests.slice(1).map(({ messages }) => messages.at(-1)?.content);
      expect(told).toEqual(Array(3).fill("Refunded 500."));
    });
  });
}
