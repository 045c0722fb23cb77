// What the soak does again and again. A workload takes the runtime, its own count and a new caller, and checks every result.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { client } from "./gateway.mjs";
import { KEEP_MS, rowsOf, world } from "./runtime.mjs";

const request = (name, input) => ({ name, arguments: JSON.stringify(input) });

async function expectValue(pending, value) {
  const result = await pending;
  assert.deepEqual([result.status, result.value], ["ok", value], `${result.name} gave: ${result.content}`);
  return result;
}

async function expectStatus(pending, status, code) {
  const result = await pending;
  assert.deepEqual(
    [result.status, code && result.error?.code],
    [status, code],
    `${result.name} gave: ${result.content}`,
  );
  return result;
}

function latch() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

const javascript = {
  async plain(runtime, n, caller) {
    await expectValue(runtime.call(request("plain", { n }), caller), { n });
    await expectValue(runtime.call(request("schema", { n: `${n}` }), caller), { n });
    await expectValue(runtime.call(request("plain", { n: `${n}` }), { ...caller, onToolCall: async () => {} }), { n });
  },
  async failures(runtime, n, caller) {
    await expectStatus(runtime.call(request("throws", { n }), caller), "error", "tool_error");
    await expectStatus(runtime.call(request("plain", { [`key${n}`]: n }), caller), "error", "invalid_input");
    await expectStatus(runtime.call(request(`missing${n}`, {}), caller), "error", "unknown_tool");
  },
  async background(runtime, n, caller) {
    const { open, opened } = latch();
    const started = runtime.call(request("background", { n }), { ...caller, locals: { released: opened } });
    const { id } = await expectStatus(started, "running");
    const types = [];
    const final = runtime.wait(id);
    for await (const { type } of runtime.events(id)) {
      types.push(type);
      open();
    }
    assert.deepEqual(types, ["tool_call", "tool_event", "tool_event", "tool_result"]);
    await expectValue(final, n);
  },
  async cancellations(runtime, n, caller) {
    const controller = new AbortController();
    const locals = { onStart: () => setImmediate(() => controller.abort()) };
    const aborted = runtime.call(request("waits", { n }), { ...caller, locals, signal: controller.signal });
    await expectStatus(aborted, "cancelled");
    const started = runtime.call(request("background", { n }), { ...caller, locals: { released: latch().opened } });
    await expectStatus(runtime.cancel((await started).id), "cancelled");
    await expectStatus(runtime.call(request("stalls", { n }), caller), "timeout");
  },
  async turns(runtime, n, caller) {
    const calls = [request("plain", { n }), request("echo", { n }), request("throws", { n })];
    const tool_calls = calls.map((call, index) => ({ id: `call_${n}_${index}`, type: "function", function: call }));
    const provider = runtime.provider("openai-chat", { strict: n % 2 === 0 });
    const { messages } = await provider.respond({ role: "assistant", tool_calls }, caller);
    const [plain, echo, thrown] = messages.map(({ content }) => content);
    assert.deepEqual([plain, echo, thrown.includes(`no ${n}`)], [`{"n":${n}}`, `{"n":${n}}`, true]);
  },
  async untrusted(runtime, n, caller) {
    await expectValue(runtime.call(request("trust", { n }), caller), "trusted");
    await expectValue(runtime.call(request("browse", { n }), caller), `page ${n}`);
    await expectValue(runtime.call(request("trust", { n }), caller), "untrusted");
    // The store keeps a row for each such session for good, so these come at the pace of people.
    await sleep(50);
  },
};

const write = { op: "write", path: "/scratch/note", text: "kept for one call" };
const wasm = {
  echo: (runtime, n, caller) => expectValue(runtime.call(request("echo", { n }), caller), { n }),
  async scratch(runtime, _, caller) {
    const steps = [{ op: "list", path: "/scratch" }, write, { op: "read", path: write.path }];
    await expectValue(runtime.call(request("probe", { steps }), caller), [
      { ok: [] },
      { ok: null },
      { ok: write.text },
    ]);
    const trapped = runtime.call(request("probe", { steps: [write, { op: "panic", message: "no" }] }), caller);
    await expectStatus(trapped, "error", "trap");
  },
  async spinners(runtime, _, caller) {
    const steps = [write, { op: "spin" }];
    await expectStatus(runtime.call(request("spinner", { steps }), caller), "timeout");
    const signal = AbortSignal.timeout(20);
    await expectStatus(runtime.call(request("probe", { steps }), { ...caller, signal }), "cancelled");
    await sleep(200);
  },
  async state(runtime, n, caller) {
    const steps = [
      { op: "put", key: "count", value: n },
      { op: "get", key: "count" },
    ];
    await expectValue(runtime.call(request("clerk", { steps }), caller), [null, n]);
  },
};

const park = (runtime, n, caller) =>
  expectStatus(runtime.call({ ...request("refund", { n }), callId: `call_${n}` }, caller), "pending");

const approvals = {
  async decisions(runtime, n, caller) {
    const operator = { by: "operator", tenantId: caller.tenantId };
    const [approved, denied, dropped] = await Promise.all([1, 2, 3].map((n) => park(runtime, n, caller)));
    await expectValue(runtime.approvals.approve(approved.id, { ...operator, input: { n }, resume: true }), n);
    await runtime.approvals.deny(denied.id, operator);
    await expectStatus(runtime.resume(denied.id), "denied");
    await expectStatus(runtime.cancel(dropped.id), "cancelled");
  },
  /** One is waited for, and the others are abandoned. */
  async expiries(runtime, _, caller) {
    await Promise.all(Array.from({ length: 100 }, (_, n) => park(runtime, n, caller)));
    await expectStatus(runtime.wait((await park(runtime, 100, caller)).id), "denied");
  },
};

const transactions = {
  async transactions(runtime, n, caller) {
    const [kept, rewound, failed] = ["kept", "rewound", "failed"].map((outcome) => `${outcome}-${n}`);
    const transaction = await runtime.begin(caller);
    await expectValue(transaction.call(request("book", { seat: kept })), { seat: kept });
    await expectValue(transaction.call(request("book", { seat: rewound })), { seat: rewound });
    await expectStatus(transaction.call(request("book", { seat: failed, fails: true })), "error", "tool_error");
    assert.deepEqual(await transaction.rewind(2), { nextStep: 2, undoErrors: [] });
    await expectValue(transaction.call(request("booked", {})), kept);
    const commits = n % 3 !== 0;
    if (commits) assert.deepEqual(await transaction.commit(), { delivered: 1, undelivered: 0 });
    else assert.deepEqual((await transaction.rollback()).undoErrors, []);
    const expected = commits ? [kept] : [];
    assert.deepEqual([[...world.seats], [...world.mail]], [expected, expected]);
    world.seats.clear();
    world.mail.clear();
  },
  async recovery(runtime) {
    assert.deepEqual(await runtime.recover(), { rolledBack: 0, delivered: 0, undoErrors: [] });
    await sleep(1000);
  },
};

const read = (runtime, input, caller) => runtime.call(request("read_result", input), caller);

const results = {
  async big(runtime, n, caller) {
    const count = n % 2 ? 300 : 3000;
    const { id, artifact, value } = await expectValue(
      runtime.call(request("rows", { n: count }), caller),
      rowsOf(count),
    );
    const page = await expectStatus(read(runtime, { id, path: `[${n % count}].n` }, caller), "ok");
    assert.equal(page.value.text, `${n % count}`);
    if (count > 300) assert.equal(`${Buffer.from(await runtime.artifacts.read(artifact.url))}`, JSON.stringify(value));
    await sleep(100);
  },
  async stale(runtime, _, caller) {
    const { id } = await expectStatus(runtime.call(request("rows", { n: 3000 }), caller), "ok");
    await sleep(KEEP_MS + 100);
    await expectStatus(read(runtime, { id }, caller), "error", "not_found");
  },
};

const script = (code) => request("run_script", { code });

const strangers = {
  async sandboxed(runtime, n, caller) {
    await expectValue(runtime.call(request("slugify", { text: `Row ${n}`, waitMs: n % 2 }), caller), `row-${n}`);
    await expectStatus(runtime.call(request("slugify", { text: "" }), caller), "error", "invalid_input");
  },
  async scripts(runtime, n, caller) {
    await expectValue(runtime.call(script(`return Promise.all([${n}, 2].map((n) => tools.look({ n })))`), caller), [
      n,
      2,
    ]);
    await expectStatus(runtime.call(script("await tools.throws({ n: 1 })"), caller), "error", "tool_error");
    const refund = script(`return tools.refund({ n: await tools.look({ n: ${n} }) })`);
    const { id, waitingFor } = await expectStatus(runtime.call(refund, caller), "pending");
    await runtime.approvals.approve(waitingFor[0], { tenantId: caller.tenantId, resume: true });
    await expectValue(runtime.wait(id), n);
  },
  async quotas(runtime, _, caller) {
    await expectValue(runtime.call(request("spend", { n: 6 }), caller), 6);
    await expectStatus(runtime.call(request("spend", { n: 6 }), caller), "denied", "quota_exceeded");
  },
  async gateway(_, n) {
    const { content } = await client.callTool({ name: "bench_echo", arguments: { text: `echo ${n}` } });
    assert.match(content[0].text, new RegExp(`\\becho ${n}\\b`));
  },
};

export const workloads = { ...javascript, ...wasm, ...approvals, ...transactions, ...results, ...strangers };
