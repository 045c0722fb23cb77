// The store's file: when it is touched, what happens when it can't be used, and that every format still opens.

import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "libsql";
import { type CallResult, createRuntime } from "toolbay";
import { describe, expect, test } from "vitest";
import { approved, refund, SharedStore } from "../support/processes.js";

const onUnix = process.platform !== "win32";

function expectUnavailable(result: CallResult, path: string, cause: RegExp): void {
  expect(result).toMatchObject({ status: "error", error: { code: "store_unavailable" } });
  expect(result.error?.message).toContain(path);
  expect(result.error?.message).toMatch(cause);
  expect(result.content).not.toContain(path);
}

test.each([
  ["", "invalid_definition"],
  [":memory:", "invalid_definition"],
  ["mysql://localhost/app", "unsupported"],
])("store: %j is refused at once", (store, code) => {
  expect(() => createRuntime({ store })).toThrow(expect.objectContaining({ code }));
});

test("an ungated call neither creates nor touches the file", async () => {
  const shared = new SharedStore();
  const child = await shared.spawn();
  expect((await child.call({ name: "ping" }, { sessionId: "s" })).value).toBe("pong");
  await child.close();
  expect(readdirSync(shared.folder)).toEqual(["ledger"]);

  writeFileSync(shared.store, "Any use of this file as a store would fail.");
  expect((await (await shared.spawn()).call({ name: "ping" }, { sessionId: "s" })).value).toBe("pong");
});

test("a relative path stays where it was, and a parked call doesn't keep Node alive", async () => {
  const shared = new SharedStore();
  mkdirSync(join(shared.folder, "elsewhere"));
  const program = `
    import { createRuntime, defineTool } from "toolbay";
    process.chdir(process.argv[1]);
    const tools = [defineTool({ name: "refund", description: "Pays.", needsApproval: true, execute() {} })];
    const runtime = createRuntime({ tools, store: "calls.db" });
    process.chdir("elsewhere");
    process.stdout.write((await runtime.call({ name: "refund" })).id);`;
  const id = execFileSync(process.execPath, ["--input-type=module", "-e", program, shared.folder], { timeout: 30_000 });
  expect(await (await shared.spawn()).list()).toMatchObject([{ id: String(id) }]);
});

test("processes that create the file together all succeed", async () => {
  const shared = new SharedStore();
  const children = await Promise.all(Array.from({ length: 6 }, () => shared.spawn()));
  await Promise.all(children.map((child) => child.ready()));
  await Promise.all(children.map((child) => child.call(refund())));
  expect(await children[0].list()).toHaveLength(6);
  for (const child of children) await child.close();
  expect(readdirSync(shared.folder).sort()).toEqual(["calls.db", "ledger"]);
});

test("an app that copies its own store, and so drops its locks, still shares it", async () => {
  const shared = new SharedStore();
  const [app, visitor, later] = await Promise.all([shared.spawn(), shared.spawn(), shared.spawn()]);
  const id = await approved(app);
  await app.readStoreFiles();
  await visitor.list();
  await visitor.close();

  const result = await app.resume(id);
  expect(await later.resume(id)).toEqual(result);
  expect(shared.starts()).toEqual([id]);
});

describe("a store that can't be used says why, and the gated call doesn't run", () => {
  test("another program's database", async () => {
    const shared = new SharedStore();
    const theirs = new Database(shared.store);
    theirs.exec("CREATE TABLE calls (n)");
    theirs.close();
    const before = readFileSync(shared.store);

    const child = await shared.spawn({ approver: "yes" });
    expectUnavailable(await child.call(refund()), shared.store, /not a Toolbay store/);
    await expect(child.ready()).rejects.toMatchObject({ code: "store_unavailable" });
    const withheld = await child.call({ name: "browse" }, { sessionId: "s" });
    expect([withheld.status, withheld.value, withheld.content.includes("Refund")]).toEqual(["error", undefined, false]);
    expect(readFileSync(shared.store)).toEqual(before);
    expect(readdirSync(shared.folder).sort()).toEqual(["calls.db", "ledger"]);
    expect(shared.starts()).toEqual([]);
  });

  test("a locked file, until it is let go", async () => {
    const shared = new SharedStore();
    const child = await shared.spawn();
    const id = await approved(child);
    const holder = new Database(shared.store);
    holder.exec("BEGIN EXCLUSIVE");

    const refused = Promise.all([child.call(refund()), child.resume(id).catch((error) => error)]);
    expect((await child.get(id)).status).toBe("pending");
    const [call, resumed] = await refused;
    expectUnavailable(call, shared.store, /locked/);
    expect([call.error?.retryable, resumed.code, shared.starts()]).toEqual([true, "store_unavailable", []]);

    const patient = child.resume(id);
    setTimeout(() => holder.exec("ROLLBACK"), 200);
    expect((await patient).status).toBe("ok");
    holder.close();
  });

  test.runIf(onUnix)("a full disk, which loses nothing that was parked", async () => {
    const shared = new SharedStore();
    const child = await shared.spawn({ fileBlocks: 2000 });
    const [tooLarge, small] = await Promise.all([child.call(refund({ note: "x".repeat(3e6) })), child.call(refund())]);
    expectUnavailable(tooLarge, shared.store, /disk (is|may be) full/);

    const parked: string[] = [];
    let last = small;
    for (; last.status === "pending"; last = await child.call(refund({ note: "x".repeat(20_000) })))
      parked.push(last.id);
    expectUnavailable(last, shared.store, /disk (is|may be) full/);
    expect(parked.length).toBeGreaterThan(1);
    await child.kill();

    const roomy = await shared.spawn();
    expect((await roomy.list()).map(({ id }) => id)).toEqual(parked);
    expect(shared.starts()).toEqual([]);
  });

  test.runIf(onUnix)("a disk too full to make the file", async () => {
    const shared = new SharedStore();
    const child = await shared.spawn({ fileBlocks: 10, approver: "yes" });
    expectUnavailable(await child.call(refund()), shared.store, /disk (is|may be) full/);
    expect(shared.starts()).toEqual([]);
    expect((await (await shared.spawn()).call(refund())).status).toBe("pending");
  });

  test.runIf(onUnix)("a read-only folder or file, until it is writable", async () => {
    const shared = new SharedStore();
    const folder = join(shared.folder, "data");
    const store = join(folder, "calls.db");
    mkdirSync(folder);
    chmodSync(shared.folder, 0o755);
    chmodSync(shared.ledger, 0o666);
    // Nothing is read-only to root.
    const uid = process.getuid?.() === 0 ? 65534 : undefined;

    for (const [round, path] of [folder, folder, store].entries()) {
      const child = await shared.spawn({ store, uid, approver: "yes" });
      chmodSync(path, 0o555);
      expectUnavailable(await child.call(refund()), store, /read-only/);
      expect(shared.starts()).toHaveLength(round);
      chmodSync(path, 0o777);
      expect((await child.call(refund())).status).toBe("ok");
      await child.close();
    }
  });
});

// The fixture was written by release 0.1.0 and is never made again: every later release must open it as it is.
test("a store of format 1 opens", async () => {
  const shared = new SharedStore();
  copyFileSync(new URL("../fixtures/format-1.db", import.meta.url), shared.store);
  const ids = JSON.parse(readFileSync(new URL("../fixtures/format-1.json", import.meta.url), "utf8"));
  const caller = { tenantId: "acme", userId: "user_1", sessionId: "session_1" };
  const child = await shared.spawn({ limits: { keepRecordsMs: Number.MAX_SAFE_INTEGER } });

  expect(await child.list()).toMatchObject([
    {
      id: ids.pending,
      status: "pending",
      callId: "pending",
      name: "refund",
      input: { cents: 1 },
      annotations: {},
      trust: "trusted",
      ...caller,
    },
  ]);
  expect(await child.call(refund({ cents: 1 }, "another"), caller)).toMatchObject({ id: ids.pending });
  expect(await child.call(refund({ cents: 3 }, "done"), caller)).toMatchObject({ id: ids.done, value: { cents: 3 } });
  expect(await child.events(ids.done)).toMatchObject([
    {},
    {},
    { kind: "paying", data: { cents: 3 } },
    { status: "ok" },
  ]);
  expect(await child.get(ids.denied)).toMatchObject({ status: "denied", decision: { reason: "Paid already." } });
  expect(await child.get(ids.failed)).toMatchObject({ status: "error", error: { code: "invalid_input" } });
  expect(await child.get(ids.background)).toMatchObject({ status: "running", value: { rows: 1 } });
  expect(await child.get(ids.resolved)).toMatchObject({ status: "ok", value: "paid" });
  expect((await child.get(ids.cancelled)).status).toBe("cancelled");
  expect((await child.get(ids.expired)).status).toBe("denied");
  expect((await child.resume(ids.lost)).status).toBe("unknown");
  expect((await child.call({ name: "trust" }, { ...caller, sessionId: "session_2" })).value).toBe("untrusted");

  expect(await child.approve(ids.pending, { resume: true })).toMatchObject({
    value: { cents: 1, tenantId: "acme" },
    repairs: [{ path: "cents" }],
  });
  expect((await child.resume(ids.edited)).value).toMatchObject({ cents: 20 });
  expect(shared.starts()).toEqual([ids.pending, ids.edited]);
});

test("processes that upgrade a store of format 1 together all succeed", async () => {
  const shared = new SharedStore();
  copyFileSync(new URL("../fixtures/format-1.db", import.meta.url), shared.store);
  const limits = { keepRecordsMs: Number.MAX_SAFE_INTEGER };
  const children = await Promise.all(Array.from({ length: 6 }, () => shared.spawn({ limits })));
  await Promise.all(children.map((child) => child.ready()));
  await Promise.all(children.map((child) => child.call(refund())));
  expect(await children[0].list()).toHaveLength(7);
  for (const child of children) await child.close();

  const userVersionOffset = 60;
  expect(readFileSync(shared.store).readUInt32BE(userVersionOffset)).toBe(3);
});
