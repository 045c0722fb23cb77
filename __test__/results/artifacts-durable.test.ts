import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { defineTool } from "toolbay";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { internalsOf } from "../../js/runtime/internals.js";
import { open, scratchFolder } from "../support/runtime.js";
import { missing, type PostgresServer, type S3Server, START_MS, startPostgres, startS3 } from "../support/servers.js";

const value = { rows: Array.from({ length: 100_000 }, (_, n) => ({ n, name: `é${n}` })) };
const tools = [defineTool({ name: "give", execute: () => value })];
const give = { name: "give" };

async function expectLost(runtime: ReturnType<typeof open>, id: string) {
  const lost = { code: "store_unavailable", retryable: false, message: expect.stringContaining("lost") };
  const result = await runtime.call({ name: "read_result", arguments: { id, path: "rows[99999]" } });
  expect(result.error).toMatchObject(lost);
  expect(result.content).toBe("The stored result is lost: it is damaged, and can never be read.");
  await expect(runtime.artifacts.read(id)).rejects.toMatchObject(lost);
}

test("the default folder is beside the store's path as it is written, where `..` follows a link too", async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, "deep/down"), { recursive: true });
  symlinkSync(join(folder, "deep/down"), join(folder, "link"));
  const { id } = await open({ tools, store: `${folder}/link/../calls.db` }).call(give);
  expect(readdirSync(join(folder, "calls.db-artifacts"))).toEqual([`${id}.toolbay`]);
});

describe("a damaged file is a lost result", () => {
  test.each<[string, (file: Buffer) => Buffer]>([
    ["emptied", () => Buffer.alloc(0)],
    ["cut in its first line", (file) => file.subarray(0, 16)],
    ["cut in its text", (file) => file.subarray(0, -9)],
    ["with no version", (file) => file.fill("?", 15, 16)],
    ["zeroed in part", (file) => file.fill(0, 4096, 8192)],
    ["overwritten in part", (file) => file.fill("x", file.length - 500)],
  ])("%s", async (_, damage) => {
    const artifacts = scratchFolder();
    const runtime = open({ tools, artifacts });
    const { id } = await runtime.call(give);
    const file = join(artifacts, `${id}.toolbay`);
    writeFileSync(file, damage(readFileSync(file)));
    await expectLost(runtime, id);
  });
});

test("storage that is only out of reach is worth another try", async () => {
  const artifacts = join(scratchFolder(), "file");
  writeFileSync(artifacts, "");
  const result = await open({ artifacts }).call({ name: "read_result", arguments: { id: `tc_${"0".repeat(32)}` } });
  expect([result.error?.retryable, result.content]).toEqual([true, expect.stringContaining("at the moment")]);
});

/** `keepMs` is 1, so only the record can keep the result. A turn that stores it again must not shorten that. */
async function expectKeptWithItsRecord(store: string) {
  const gated = defineTool({ name: "gated", needsApproval: true, execute: () => value });
  const options = { tools: [...tools, gated], store, results: { keepMs: 1, turnBytes: 100 } };
  const runtime = open({ ...options, onApproval: () => true });
  const provider = runtime.provider("anthropic");
  const turn = await provider.respond({ content: [{ type: "tool_use", id: "toolu_01A", name: "gated", input: {} }] });
  const id = JSON.stringify(turn).match(/tc_[0-9a-f]{32}/)?.[0] ?? "";
  const plain = await runtime.call(give);
  await runtime.close();
  await sleep(5);

  const later = open(options);
  await later.ready();
  await expect(later.artifacts.read(plain.id)).rejects.toMatchObject({ code: "not_found" });
  expect((await later.artifacts.read(id)).length).toBe(Buffer.byteLength(JSON.stringify(value)));
}

test("a gated call's result lasts as long as its record", () =>
  expectKeptWithItsRecord(join(scratchFolder(), "agent.db")));

describe.skipIf(missing("seaweedfs"))("S3", () => {
  let s3: S3Server;
  beforeAll(async () => {
    s3 = await startS3();
    for (const name of Object.keys(process.env)) if (/^AWS_|_proxy$/i.test(name)) vi.stubEnv(name, undefined);
    for (const [name, text] of Object.entries(s3.env)) vi.stubEnv(name, text);
  }, START_MS);
  afterAll(() => {
    vi.unstubAllEnvs();
    return s3?.stop();
  });

  test("a damaged object is a lost result", async () => {
    const runtime = open({ tools, artifacts: `s3://${s3.bucket}` });
    const { id } = await runtime.call(give);
    for (const text of ["toolbay-result 1 {", ""]) {
      await s3.put(`${id}.toolbay`, text);
      await expectLost(runtime, id);
    }
  });

  test("ending a session deletes its results and no others", async () => {
    const runtime = open({ tools, artifacts: `s3://${s3.bucket}/ended` });
    const session = { tenantId: "acme", sessionId: "s1" };
    await runtime.call(give, { ...session, tenantId: "globex" });
    await runtime.call(give, { ...session, sessionId: "s2" });
    await open({ tools, artifacts: `s3://${s3.bucket}/ended/below` }).call(give, session);
    const others = await s3.keys();
    await runtime.call(give, session);
    await runtime.call(give, { ...session, userId: "ada" });
    expect(await s3.keys()).toHaveLength(others.length + 2);
    await internalsOf(runtime).calls.endSession(session);
    expect(await s3.keys()).toEqual(others);
  });
});

describe.skipIf(missing("postgresql"))("PostgreSQL", () => {
  let server: PostgresServer;
  beforeAll(async () => {
    server = await startPostgres();
  }, START_MS);
  afterAll(() => server?.stop());

  async function sql(text: string) {
    const client = new pg.Client(server.url);
    await client.connect();
    return (await client.query(text).finally(() => client.end())).rows;
  }

  test("keeps results where another runtime reads them", async () => {
    const [store, acme] = [`${server.url}?schema=kept`, { tenantId: "acme" }];
    const writer = open({ tools, store });
    const { id } = await writer.call(give, acme);
    await writer.close();
    const reader = open({ store });
    expect(Buffer.from(await reader.artifacts.read(id, acme)).toString() === JSON.stringify(value)).toBe(true);
    const request = { name: "read_result", arguments: { id, path: "rows[99999].name" } };
    expect((await reader.call(request, acme)).value).toMatchObject({ text: "é99999" });
    expect((await reader.call(request)).error?.code).toBe("not_found");
  });

  test("keeps a gated call's result as long as its record", () =>
    expectKeptWithItsRecord(`${server.url}?schema=gated`));

  test("deletes the rows of expired results", async () => {
    const store = `${server.url}?schema=swept`;
    const kept = await open({ tools, store }).call(give);
    expect((await open({ tools, store, results: { keepMs: 1 } }).call(give)).artifact).toBeDefined();
    await sleep(5);
    await open({ store }).ready();
    const ids = "SELECT DISTINCT id FROM swept.artifact_chunks LEFT JOIN swept.artifacts USING (version)";
    await expect.poll(() => sql(ids), { timeout: 15_000 }).toEqual([{ id: kept.id }]);
  });

  test.each([
    "DELETE FROM lost.artifact_chunks WHERE number = 1",
    "UPDATE lost.artifact_chunks SET bytes = substr(bytes, 2)",
    "UPDATE lost.artifacts SET metadata = '{'",
  ])("a result is lost after %s", async (damage) => {
    const runtime = open({ tools, store: `${server.url}?schema=lost` });
    const { id } = await runtime.call(give);
    await sql(damage);
    await expectLost(runtime, id);
  });
});
