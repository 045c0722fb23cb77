import { component, type RuntimeOptions, tool, type WasmEnvOptions, wasmEnv } from "toolbay";
import { describe, expect, test } from "vitest";
import { bookingApp, STORES } from "../support/booking.js";
import { eventually } from "../support/runtime.js";
import { ANY_OBJECT, CLERK, cli, inProcess, type Step, TYPED } from "../support/wasm.js";

const clerk = tool({ name: "clerk", description: "Obeys.", input: ANY_OBJECT, implementation: component(CLERK) });
const obey = (...steps: Step[]) => ({ name: "clerk", arguments: { steps } });
const booking = (seat: string): Step[] => [
  { op: "undo", kind: "release", payload: { seat } },
  { op: "put", key: "last", value: seat },
  { op: "stage", channel: "mail", payload: { seat }, key: `mail-${seat}` },
];

async function clerkApp(transaction: WasmEnvOptions["transaction"], options: RuntimeOptions = {}) {
  const env = wasmEnv(transaction === undefined ? {} : { transaction });
  const made = bookingApp({ ...options, tools: [clerk({ env })] });
  await made.runtime.ready();
  return made;
}

describe.each(["memory", "sqlite"] as const)("on %s", (kind) => {
  const granted = (options: RuntimeOptions = {}) => {
    const store = STORES[kind]();
    return clerkApp(true, { ...(store ? { store } : {}), ...options });
  };

  test("a guest's steps are rewound and committed with those of JavaScript tools", async () => {
    const { runtime, undone, sent, read, booking: inJavaScript } = await granted();
    const tx = await runtime.begin();
    await tx.call(inJavaScript("A"));
    expect((await tx.call(obey({ op: "get", key: "last" }, ...booking("B")))).value).toEqual(["A", null, null, null]);
    await tx.call(obey(...booking("C"), { op: "delete", key: "last" }));
    expect([await read("last", tx), await read("last")]).toEqual([undefined, undefined]);
    await tx.rewind(3);
    expect([undone, sent]).toEqual([["C"], []]);
    await tx.commit();
    expect([await read("last"), undone, sent.map(([key]) => key)]).toEqual(["B", ["C"], ["mail-A", "mail-B"]]);
  });

  test("a lone call commits for its own tenant, and can do no more once it has finished", async () => {
    const { runtime, sent, read } = await granted();
    await runtime.call(obey(...booking("A"), { op: "finish" }, ...booking("B")), { tenantId: "north" });
    expect([await read("last", runtime, "north"), sent]).toEqual(["A", [["mail-A", { seat: "A" }]]]);
    expect((await runtime.call(obey({ op: "get", key: "last" }), { tenantId: "south" })).value).toEqual([null]);
  });

  test.each([
    ["fail", "tool_error"],
    ["panic", "trap"],
  ])("a guest that ends with %s has been undone when its result comes", async (op, code) => {
    const { runtime, undone, sent, read } = await granted();
    expect((await runtime.call(obey(...booking("A"), { op }))).error?.code).toBe(code);
    expect(undone).toEqual(["A"]);
    const tx = await runtime.begin();
    expect(await tx.call(obey(...booking("B"), { op }))).toMatchObject({ error: { code }, nextStep: 1 });
    expect(undone).toEqual(["A", "B"]);
    await tx.commit();
    expect([await read("last"), sent]).toEqual([undefined, []]);
  });

  test("one that times out is undone, and its transaction goes on", async () => {
    const { runtime, undone, sent, read } = await granted({ limits: { stepTimeoutMs: 1500 } });
    const tx = await runtime.begin();
    expect((await tx.call(obey(...booking("A"), { op: "spin" }))).status).toBe("timeout");
    expect(await tx.call(obey(...booking("B")))).toMatchObject({ status: "ok", step: 1 });
    await tx.commit();
    expect([await read("last"), undone, sent.length]).toEqual(["B", ["A"], 1]);
  });

  test("one that is stopped in the middle of a host call is undone, and leaves nothing in the store", async () => {
    const { runtime, undone } = await granted({ limits: { leaseMs: 400 } });
    for (let round = 0; round < 8; round++) {
      undone.length = 0;
      const tx = round % 2 === 0 ? await runtime.begin() : undefined;
      const stop = new AbortController();
      const off = runtime.on("tool_event", () => stop.abort());
      const call = obey(...booking("first"), { op: "emit", kind: "begun" }, { op: "churn", kind: "release" });
      const result = await (tx ?? runtime).call(call, { signal: stop.signal });
      off();
      expect(result.status).toBe("cancelled");
      await eventually(() => expect(undone.at(-1)).toBe("first"));
      expect(undone.toReversed().slice(1)).toEqual([...undone.slice(1).keys()]);
      if (tx) expect(await tx.commit()).toEqual({ delivered: 0, undelivered: 0 });
    }
    await new Promise((resolve) => setTimeout(resolve, 500));
    expect(await runtime.recover()).toEqual({ rolledBack: 0, delivered: 0, undoErrors: [] });
  });
});

test.each(["", "await runtime.close();"])("a process lasts for a stopped guest's undos: %j", async (ending) => {
  const call = obey(...booking("A"), ...booking("B"), { op: "emit", kind: "held" }, { op: "spin" });
  const program = `
    const undone = [];
    process.on("exit", () => console.log(JSON.stringify(undone)));
    const implementation = component(${JSON.stringify(CLERK)});
    const clerk = tool({ name: "clerk", description: "Obeys.", input: ${JSON.stringify(ANY_OBJECT)}, implementation });
    const undo = { release: ({ seat }) => undone.push(seat) };
    const runtime = createRuntime({ tools: [clerk({ env: wasmEnv({ transaction: true }) })], undo, effects: { mail() {} } });
    const stop = new AbortController();
    runtime.on("tool_event", () => stop.abort());
    const call = ${JSON.stringify(call)};
    await runtime.call(call, { signal: stop.signal });
    ${ending}
  `;
  expect(await inProcess(program)).toEqual(["B", "A"]);
});

test("an undo gets what was amended, an effect with no key gets one, and values may be any bytes", async () => {
  const payloads: unknown[] = [];
  const { runtime, sent, read } = await clerkApp(true, { undo: { release: (payload) => payloads.push(payload) } });
  await runtime.call(obey({ op: "undo", kind: "release", payload: { seat: "A" }, amend: { row: 2 } }, { op: "fail" }));
  expect(payloads).toEqual([{ seat: "A", row: 2 }]);

  const mail = { op: "stage", channel: "mail", payload: 1 };
  const steps = [mail, mail, { op: "putBytes", key: "raw", bytes: [0, 255] }, { op: "getBytes", key: "raw" }];
  expect((await runtime.call(obey(...steps))).value).toEqual([null, null, null, [0, 255]]);
  expect([new Set(sent.map(([key]) => key)).size, [...((await read("raw")) as Uint8Array)]]).toEqual([2, [0, 255]]);
});

describe("the grant", () => {
  const uses = {
    'state: "read"': { op: "get", key: "last" },
    'state: "write"': { op: "put", key: "last", value: 1 },
    'undo: ["release"]': { op: "undo", kind: "release", payload: { seat: "A" } },
    'effects: ["mail"]': { op: "stage", channel: "mail", payload: 1 },
  };

  test.each<[WasmEnvOptions["transaction"], boolean[]]>([
    [undefined, [false, false, false, false]],
    [false, [false, false, false, false]],
    [{}, [false, false, false, false]],
    [{ state: "read" }, [true, false, false, false]],
    [{ state: "write" }, [true, true, false, false]],
    [{ undo: ["release"], effects: ["release"] }, [false, false, true, false]],
    [{ undo: ["mail"], effects: ["mail"] }, [false, false, false, true]],
    [true, [true, true, true, true]],
  ])("%j allows only what it names, and a refusal says what to add", async (grant, allowed) => {
    const { runtime, sent } = await clerkApp(grant);
    const tx = await runtime.begin();
    for (const [index, [missing, step]] of Object.entries(uses).entries()) {
      const message = expect.stringContaining(`wasmEnv({ transaction: { ${missing} } })`);
      const expected = allowed[index] ? { status: "ok" } : { error: { code: "denied", message } };
      for (const caller of [runtime, tx]) expect(await caller.call(obey(step))).toMatchObject(expected);
    }
    expect((await tx.call(obey({ op: "delete", key: "last" }))).status).toBe(allowed[1] ? "ok" : "error");
    expect(sent).toHaveLength(allowed[3] ? 1 : 0);
  });

  test.each([
    "write",
    1,
    null,
    [["read"]],
    { state: true },
    { undo: "release" },
    { undo: new Set(["release"]) },
    { effect: ["mail"] },
    { undo: ["toolbay.fs"] },
  ])("%j is refused at once", (transaction) => {
    expect(() => wasmEnv({ transaction } as never)).toThrow(/transaction/);
  });

  test("inspect shows it for a guest that uses its transaction, and no other imports it", () => {
    expect(cli("inspect", CLERK).stdout).toMatch(/Grants.*\n +transaction +wasmEnv\(\{ transaction/s);
    expect(cli("inspect", TYPED).stdout).not.toContain("transaction");
  });
});

test.each<[Step, string, string]>([
  [{ op: "undo", kind: "refund", payload: 1 }, "invalid_argument", "no undo kind"],
  [{ op: "undo", kind: "toolbay.fs", payload: 1 }, "invalid_argument", "built-in"],
  [{ op: "stage", channel: "fax", payload: 1 }, "invalid_argument", "no effect channel"],
  [{ op: "rawUndo", kind: "release", json: '1,"step":9' }, "invalid_argument", "JSON"],
  [{ op: "rawStage", channel: "mail", json: "[".repeat(5000) }, "invalid_argument", "JSON"],
  [{ op: "rawAmend", undo: 0, json: "1" }, "invalid_argument", "no such undo"],
  [{ op: "get", key: "" }, "invalid_argument", "1 to 1024 bytes"],
  [{ op: "hoard" }, "limit_exceeded", "limits.transactionBytes"],
])("%j is refused", async (step, code, message) => {
  const { runtime, sent } = await clerkApp(true, { limits: { transactionBytes: 50_000 } });
  expect((await runtime.call(obey(step))).error).toMatchObject({ code, message: expect.stringContaining(message) });
  expect(sent).toEqual([]);
});
