// The store's file: when it is touched, what happens when it can't be used, and that every format still opens.

import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "libsql";
import { type CallResult, createRuntime } from "toolbay";
import { describe, expect, test } from "vitest";
import { approved, Office, refund } from "../support/processes.js";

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
  const office = new Office();
  const desk = await office.desk();
  expect((await desk.call({ name: "ping" }, { sessionId: "s" })).value).toBe("pong");
  await desk.close();
  expect(readdirSync(office.folder)).toEqual(["ledger"]);

  writeFileSync(office.store, "Any use of this file as a store would fail.");
  expect((await (await office.desk()).call({ name: "ping" }, { sessionId: "s" })).value).toBe("pong");
});

test("a relative path stays where it was, and a parked call doesn't keep Node alive", async () => {
  const office = new Office();
  mkdirSync(join(office.folder, "elsewhere"));
  const program = `
    import { createRuntime, defineTool } from "toolbay";
    process.chdir(process.argv[1]);
    const tools = [defineTool({ name: "refund", description: "Pays.", needsApproval: true, execute() {} })];
    const runtime = createRuntime({ tools, store: "calls.db" });
    process.chdir("elsewhere");
    process.stdout.write((await runtime.call({ name: "refund" })).id);`;
  const id = execFileSync(process.execPath, ["--input-type=module", "-e", program, office.folder], { timeout: 30_000 });
  expect(await (await office.desk()).list()).toMatchObject([{ id: String(id) }]);
});

test("processes that create the file together all succeed", async () => {
  const office = new Office();
  const desks = await Promise.all(Array.from({ length: 6 }, () => office.desk()));
  await Promise.all(desks.map((desk) => desk.ready()));
  await Promise.all(desks.map((desk) => desk.call(refund())));
  expect(await desks[0].list()).toHaveLength(6);
  for (const desk of desks) await desk.close();
  expect(readdirSync(office.folder).sort()).toEqual(["calls.db", "ledger"]);
});

test("an app that copies its own store, and so drops its locks, still shares it", async () => {
  const office = new Office();
  const [app, visitor, later] = await Promise.all([office.desk(), office.desk(), office.desk()]);
  const id = await approved(app);
  await app.readStoreFiles();
  await visitor.list();
  await visitor.close();

  const result = await app.resume(id);
  expect(await later.resume(id)).toEqual(result);
  expect(office.starts()).toEqual([id]);
});

describe("a store that can't be used says why, and the gated call doesn't run", () => {
  test("another program's database", async () => {
    const office = new Office();
    const theirs = new Database(office.store);
    theirs.exec("CREATE TABLE calls (n)");
    theirs.close();
    const before = readFileSync(office.store);

    const desk = await office.desk({ approver: "yes" });
    expectUnavailable(await desk.call(refund()), office.store, /not a Toolbay store/);
    await expect(desk.ready()).rejects.toMatchObject({ code: "store_unavailable" });
    const withheld = await desk.call({ name: "browse" }, { sessionId: "s" });
    expect([withheld.status, withheld.value, withheld.content.includes("Refund")]).toEqual(["error", undefined, false]);
    expect(readFileSync(office.store)).toEqual(before);
    expect(readdirSync(office.folder).sort()).toEqual(["calls.db", "ledger"]);
    expect(office.starts()).toEqual([]);
  });

  test("a locked file, until it is let go", async () => {
    const office = new Office();
    const desk = await office.desk();
    const id = await approved(desk);
    const holder = new Database(office.store);
    holder.exec("BEGIN EXCLUSIVE");

    const refused = Promise.all([desk.call(refund()), desk.resume(id).catch((error) => error)]);
    expect((await desk.get(id)).status).toBe("pending");
    const [call, resumed] = await refused;
    expectUnavailable(call, office.store, /locked/);
    expect([call.error?.retryable, resumed.code, office.starts()]).toEqual([true, "store_unavailable", []]);

    const patient = desk.resume(id);
    setTimeout(() => holder.exec("ROLLBACK"), 200);
    expect((await patient).status).toBe("ok");
    holder.close();
  });

  test.runIf(onUnix)("a full disk, which loses nothing that was parked", async () => {
    const office = new Office();
    const desk = await office.desk({ fileBlocks: 2000 });
    const [tooLarge, small] = await Promise.all([desk.call(refund({ note: "x".repeat(3e6) })), desk.call(refund())]);
    expectUnavailable(tooLarge, office.store, /disk (is|may be) full/);

    const parked: string[] = [];
    let last = small;
    for (; last.status === "pending"; last = await desk.call(refund({ note: "x".repeat(20_000) })))
      parked.push(last.id);
    expectUnavailable(last, office.store, /disk (is|may be) full/);
    expect(parked.length).toBeGreaterThan(1);
    await desk.kill();

    const roomy = await office.desk();
    expect((await roomy.list()).map(({ id }) => id)).toEqual(parked);
    expect(office.starts()).toEqual([]);
  });

  test.runIf(onUnix)("a disk too full to make the file", async () => {
    const office = new Office();
    const desk = await office.desk({ fileBlocks: 10, approver: "yes" });
    expectUnavailable(await desk.call(refund()), office.store, /disk (is|may be) full/);
    expect(office.starts()).toEqual([]);
    expect((await (await office.desk()).call(refund())).status).toBe("pending");
  });

  test.runIf(onUnix)("a read-only folder or file, until it is writable", async () => {
    const office = new Office();
    const folder = join(office.folder, "data");
    const store = join(folder, "calls.db");
    mkdirSync(folder);
    chmodSync(office.folder, 0o755);
    chmodSync(office.ledger, 0o666);
    // Nothing is read-only to root.
    const uid = process.getuid?.() === 0 ? 65534 : undefined;

    for (const [round, path] of [folder, folder, store].entries()) {
      const desk = await office.desk({ store, uid, approver: "yes" });
      chmodSync(path, 0o555);
      expectUnavailable(await desk.call(refund()), store, /read-only/);
      expect(office.starts()).toHaveLength(round);
      chmodSync(path, 0o777);
      expect((await desk.call(refund())).status).toBe("ok");
      await desk.close();
    }
  });
});

// The fixture was written by release 0.1.0 and is never made again: every later release must open it as it is.
test("a store of format 1 opens", async () => {
  const office = new Office();
  copyFileSync(new URL("../fixtures/format-1.db", import.meta.url), office.store);
  const ids = JSON.parse(readFileSync(new URL("../fixtures/format-1.json", import.meta.url), "utf8"));
  const caller = { tenantId: "acme", userId: "user_1", sessionId: "session_1" };
  const desk = await office.desk({ limits: { keepRecordsMs: Number.MAX_SAFE_INTEGER } });

  expect(await desk.list()).toEqual([
    { id: ids.pending, name: "refund", input: { cents: 1 }, annotations: {}, trust: "trusted", ...caller },
  ]);
  expect(await desk.call(refund({ cents: 1 }, "another"), caller)).toMatchObject({ id: ids.pending });
  expect(await desk.call(refund({ cents: 3 }, "done"), caller)).toMatchObject({ id: ids.done, value: { cents: 3 } });
  expect(await desk.events(ids.done)).toMatchObject([{}, {}, { kind: "paying", data: { cents: 3 } }, { status: "ok" }]);
  expect(await desk.get(ids.denied)).toMatchObject({ status: "denied", decision: { reason: "Paid already." } });
  expect(await desk.get(ids.failed)).toMatchObject({ status: "error", error: { code: "invalid_input" } });
  expect(await desk.get(ids.background)).toMatchObject({ status: "running", value: { rows: 1 } });
  expect(await desk.get(ids.resolved)).toMatchObject({ status: "ok", value: "paid" });
  expect((await desk.get(ids.cancelled)).status).toBe("cancelled");
  expect((await desk.get(ids.expired)).status).toBe("denied");
  expect((await desk.resume(ids.lost)).status).toBe("unknown");
  expect((await desk.call({ name: "trust" }, { ...caller, sessionId: "session_2" })).value).toBe("untrusted");

  expect(await desk.approve(ids.pending, { resume: true })).toMatchObject({
    value: { cents: 1, tenantId: "acme" },
    repairs: [{ path: "cents" }],
  });
  expect((await desk.resume(ids.edited)).value).toMatchObject({ cents: 20 });
  expect(office.starts()).toEqual([ids.pending, ids.edited]);
});

test("processes that upgrade a store of format 1 together all succeed", async () => {
  const office = new Office();
  copyFileSync(new URL("../fixtures/format-1.db", import.meta.url), office.store);
  const limits = { keepRecordsMs: Number.MAX_SAFE_INTEGER };
  const desks = await Promise.all(Array.from({ length: 6 }, () => office.desk({ limits })));
  await Promise.all(desks.map((desk) => desk.ready()));
  await Promise.all(desks.map((desk) => desk.call(refund())));
  expect(await desks[0].list()).toHaveLength(7);
  for (const desk of desks) await desk.close();

  const userVersionOffset = 60;
  expect(readFileSync(office.store).readUInt32BE(userVersionOffset)).toBe(3);
});
