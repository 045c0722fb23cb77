// How a server starts approved calls: how many at once, and in which order.
import { setTimeout as sleep } from "node:timers/promises";
import { type CallOptions, defineTool, type Runtime, type RuntimeOptions, tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { eventually, handle, toolLog } from "../support/api.js";
import { withPostgres } from "../support/processes.js";
import { faultyProxy } from "../support/proxy.js";
import { latch, open } from "../support/runtime.js";
import { missing } from "../support/servers.js";

const input = { type: "object", properties: { tag: { type: "string" } }, required: ["tag"] } as const;

/** Gated tools that work until their tag is let go, or else for a moment. */
function workshop(held: string[] = []) {
  const gates = new Map(held.map((tag) => [tag, latch()]));
  const [log, count] = [[] as string[], { now: 0, most: 0 }];
  async function execute({ tag }: { tag: string }) {
    log.push(`start ${tag}`);
    count.most = Math.max(count.most, ++count.now);
    await (gates.get(tag) ?? sleep(5));
    count.now--;
    log.push(`end ${tag}`);
    return tag;
  }
  const gated = { input, needsApproval: true };
  const tools = [
    defineTool({ ...gated, name: "write", execute }),
    defineTool({ ...gated, name: "hasty", timeoutMs: 20, execute }),
    defineTool({ ...gated, name: "fan", parallel: true, execute }),
    tool({ ...gated, name: "later", run: (args, { finish }) => void execute(args).then(finish) }),
  ];
  return {
    log,
    count,
    letGo: (tag: string) => gates.get(tag)?.release(),
    logged: (line: string) => eventually(() => expect(log).toContain(line)),
    runtime: (options: RuntimeOptions = {}) => open({ tools, ...options }) as Runtime,
  };
}

const park = async (runtime: Runtime, name: string, tag: string, options: CallOptions = {}) =>
  (await runtime.call({ name, arguments: { tag } }, { tenantId: "acme", ...options })).id;

/** Parks the calls in order, and approves them last first. */
async function approved(runtime: Runtime, calls: [name: string, tag: string, options?: CallOptions][]) {
  const ids: string[] = [];
  for (const call of calls) ids.push(await park(runtime, ...call));
  for (const id of ids.toReversed()) await runtime.approvals.approve(id);
  return ids;
}

test.each(["write", "later"])("a backlog of calls to %s keeps to the server's concurrency", async (name) => {
  const tags = Array.from({ length: 120 }, (_, at) => `${at}`);
  const { runtime, count, log, letGo } = workshop(tags.slice(0, 4));
  const app = runtime();
  await approved(
    app,
    tags.map((tag) => [name, tag]),
  );
  await handle(app, { limits: { runs: 4 } });
  await eventually(() => expect(count.now).toBe(4));
  for (const tag of tags) letGo(tag);
  await eventually(() => expect(log).toHaveLength(240));
  expect(count.most).toBe(4);
});

test.each([{ sessionId: "s" }, { runId: "r" }])(
  "the calls of %j run in the order that they were made",
  async (whose) => {
    const { runtime, log, logged } = workshop();
    const [app, tags] = [runtime({ store: toolLog().store }), ["a", "b", "c", "d", "e"]];
    await approved(
      app,
      tags.map((tag) => ["write", tag, whose]),
    );
    await handle(app);
    await logged("end e");
    expect(log).toEqual(tags.flatMap((tag) => [`start ${tag}`, `end ${tag}`]));
  },
);

test("a slow conversation holds up only itself", async () => {
  const { runtime, log, logged, letGo } = workshop(["slow"]);
  const [app, s] = [runtime(), { sessionId: "s" }];
  await approved(app, [
    ["write", "slow", s],
    ["write", "second", s],
    ["fan", "third", s],
    ["write", "other", { sessionId: "t" }],
    ["write", "stranger", { ...s, userId: "bob" }],
  ]);
  await handle(app, { limits: { runs: 2 } });
  await logged("end stranger");
  expect(log.filter((line) => line.startsWith("start")).sort()).toEqual([
    "start other",
    "start slow",
    "start stranger",
  ]);
  letGo("slow");
  await logged("end third");
});

test("parallel neighbours run side by side, and a call in the background holds up nothing", async () => {
  const { runtime, log, logged, letGo } = workshop(["behind", "a", "b"]);
  const [app, s] = [runtime(), { sessionId: "s" }];
  await approved(app, [
    ["later", "behind", s],
    ["fan", "a", s],
    ["fan", "b", s],
    ["write", "last", s],
  ]);
  await handle(app);
  await Promise.all([logged("start a"), logged("start b")]);
  for (const tag of ["a", "b"]) letGo(tag);
  await logged("end last");
  letGo("behind");
  expect(log.slice(3, 6)).toEqual(["end a", "end b", "start last"]);
});

test("a server waits for the earlier call that another process runs", async () => {
  const [{ runtime, log, logged, letGo }, { store }] = [workshop(["first"]), toolLog()];
  const [app, s] = [runtime({ store }), { sessionId: "s" }];
  const [first, second] = [await park(app, "write", "first", s), await park(app, "write", "second", s)];
  const running = app.approvals.approve(first, { resume: true });
  await logged("start first");
  const { acme } = await handle(runtime({ store }));
  await acme.post(`/v1/calls/${second}/approve`);
  await acme.post(`/v1/calls/${await park(app, "write", "other")}/approve`);
  await logged("end other");
  letGo("first");
  await Promise.all([running, logged("end second")]);
  expect(log.slice(3)).toEqual(["end first", "start second", "end second"]);
});

test("behind a write that timed out and works on, an approved write waits with its yes", async () => {
  const { runtime, log, logged, letGo } = workshop(["stuck"]);
  const [app, s] = [runtime(), { sessionId: "s" }];
  await approved(app, [
    ["hasty", "stuck", s],
    ["write", "next", s],
  ]);
  const { errors } = await handle(app);
  await eventually(() =>
    expect(errors).toMatchObject([{ message: expect.stringContaining("timed out and works on") }]),
  );
  letGo("stuck");
  await logged("end next");
  expect(log).toEqual(["start stuck", "end stuck", "start next", "end next"]);
});

test("a server that closes starts no more, and leaves the rest approved", async () => {
  const { runtime, log, logged, letGo } = workshop(["a"]);
  const app = runtime();
  const [, left = ""] = await approved(app, [
    ["write", "a"],
    ["write", "b"],
  ]);
  const { api } = await handle(app, { limits: { runs: 1 } });
  await logged("start a");
  const closed = api.close();
  letGo("a");
  await closed;
  expect([log, await app.get(left)]).toMatchObject([
    ["start a", "end a"],
    { status: "pending", decision: { approved: true } },
  ]);
});

describe.skipIf(missing("postgresql"))("on PostgreSQL", () => {
  const { newStore } = withPostgres();

  test("no call overtakes an earlier one that can't be read for now", async () => {
    const [{ runtime, log, logged }, store] = [workshop(), newStore()];
    const [first = ""] = await approved(runtime({ store }), [
      ["write", "first", { sessionId: "s" }],
      ["write", "second", { sessionId: "s" }],
      ["write", "another tenant's", { tenantId: "globex" }],
    ]);
    const { url, faults } = await faultyProxy(store);
    faults.losesAnswerTo = first;
    await handle(runtime({ store: url }));
    await logged("end another tenant's");
    faults.losesAnswerTo = "";
    await logged("end second");
    expect(log.slice(2)).toEqual(["start first", "end first", "start second", "end second"]);
  });
});
