import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { isMainThread } from "node:worker_threads";
import { createRuntime, defineTool } from "toolbay";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { calling, scripted } from "../support/agent.js";
import { loopbackCertificate } from "../support/certificate.js";
import { listen } from "../support/loopback.js";
import { warnings } from "../support/runtime.js";
import { freePorts, missing, type S3Server, START_MS, startS3 } from "../support/servers.js";

type Options = NonNullable<Parameters<typeof createRuntime>[0]>;

const value = { rows: Array.from({ length: 200_000 }, (_, n) => ({ n, name: `é${n}` })) };
const json = JSON.stringify(value);
const owner = { tenantId: "acme", sessionId: "s1" };
const tools = [defineTool({ name: "give", description: "Gives.", resultTrust: "untrusted", execute: () => value })];

function open(options: Options): ReturnType<typeof createRuntime> {
  const runtime = createRuntime({ tools, ...options });
  onTestFinished(() => runtime.close());
  return runtime;
}

function scratch(): string {
  const folder = mkdtempSync(join(tmpdir(), "toolbay-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Replaces all the `AWS_*` variables, so that no test can reach a real account. */
function useAws(env: Record<string, string>): void {
  expect(isMainThread, "native code does not see a worker thread's variables").toBe(true);
  for (const name of Object.keys(process.env)) if (/^AWS_|_proxy$/i.test(name)) vi.stubEnv(name, undefined);
  for (const [name, text] of Object.entries(env)) vi.stubEnv(name, text);
}
afterEach(() => void vi.unstubAllEnvs());

async function expectSharedBetweenRuntimes(options: Options): Promise<string> {
  const writer = open(options);
  await writer.ready();
  const { id, artifact } = await writer.call({ name: "give" }, owner);
  await writer.close();

  const reader = open(options);
  expect(Buffer.from(await reader.artifacts.read(artifact?.url ?? "")).toString() === json).toBe(true);
  const read = (input: object, caller: object = owner) =>
    reader.call({ name: "read_result", arguments: { id, ...input } }, caller);
  expect(await read({ path: "rows[199999].name" })).toMatchObject({ value: { text: "é199999" }, trust: "untrusted" });
  expect((await read({ offset: Buffer.byteLength(json) - 4 })).value).toMatchObject({ text: '"}]}', nextOffset: null });
  expect((await read({}, { ...owner, tenantId: "other" })).error?.code).toBe("not_found");
  expect((await read({ id: `tc_${"0".repeat(32)}` })).error?.code).toBe("not_found");
  return id;
}

async function expectUnusable(artifacts: string, cause: RegExp): Promise<void> {
  const runtime = open({ artifacts });
  const ready = expect(runtime.ready()).rejects.toMatchObject({
    code: "store_unavailable",
    message: expect.stringMatching(cause),
  });
  const [result] = await Promise.all([runtime.call({ name: "give" }), ready]);
  expect(result.status).toBe("ok");
  expect(JSON.stringify(result.value) === json).toBe(true);
  expect(result.artifact).toBeUndefined();
  expect(result.content).toMatch(/could not be stored.*200000 items/s);
  expect(result.content).not.toContain("read_result");
}

async function expectSwept(artifacts: string, names: () => Promise<string[]>): Promise<void> {
  const kept = await open({ artifacts }).call({ name: "give" });
  const before = (await names()).sort();
  expect(before.join()).toContain(kept.id);
  const brief = { artifacts, results: { keepMs: 1 } };
  expect((await open(brief).call({ name: "give" })).artifact).toBeDefined();
  await expect
    .poll(
      async () =>
        open(brief)
          .ready()
          .then(names)
          .then((now) => now.sort()),
      { timeout: 15_000, interval: 300 },
    )
    .toEqual(before);
}

describe("a folder", () => {
  test("is made on first use, and outlives the runtime", async () => {
    const artifacts = join(scratch(), "a", "b");
    open({ artifacts });
    expect(existsSync(artifacts)).toBe(false);
    const id = await expectSharedBetweenRuntimes({ artifacts });
    expect(readdirSync(artifacts)).toEqual([`${id}.toolbay`]);
  });

  test("loses its expired results and nothing else", async () => {
    const artifacts = scratch();
    writeFileSync(join(artifacts, "notes.txt"), "mine");
    await expectSwept(artifacts, async () => readdirSync(artifacts));
  });

  test("that can't be written leaves the call ok", async () => {
    const file = join(scratch(), "file");
    writeFileSync(file, "");
    await expectUnusable(join(file, "artifacts"), /artifact folder/);
  });

  test("with a damaged file gives an error that names no path", async () => {
    const artifacts = scratch();
    const runtime = open({ artifacts });
    const { id } = await runtime.call({ name: "give" });
    writeFileSync(join(artifacts, `${id}.toolbay`), "toolbay-result 1 {");
    const result = await runtime.call({ name: "read_result", arguments: { id } });
    expect(result.error?.code).toBe("store_unavailable");
    expect(result.content).not.toContain(artifacts);
  });
});

test("a URL of another kind is refused at once", () => {
  expect(() => createRuntime({ artifacts: "gs://bucket" })).toThrow(/s3:\/\/bucket\/prefix/);
});

describe.skipIf(missing("seaweedfs"))("S3", () => {
  let s3: S3Server;
  beforeAll(async () => {
    s3 = await startS3();
  }, START_MS);
  afterAll(() => s3?.stop());
  beforeEach(() => useAws(s3.env));

  test("keeps results under the prefix", async () => {
    const id = await expectSharedBetweenRuntimes({ artifacts: `s3://${s3.bucket}/agents/one/` });
    expect(await s3.keys()).toContain(`agents/one/${id}.toolbay`);
  });

  test("keeps a small result, with no prefix", async () => {
    const small = [defineTool({ name: "give", description: "Gives.", execute: () => "x".repeat(11_000) })];
    const runtime = open({ tools: small, artifacts: `s3://${s3.bucket}` });
    await runtime.ready();
    expect((await runtime.artifacts.read((await runtime.call({ name: "give" })).id)).length).toBe(11_002);
  });

  test("loses its expired results and nothing else", async () => {
    await s3.put("swept/notes.txt", "mine");
    await s3.put(`swept/tc_${"1".repeat(32)}.toolbay`, "only the name is like ours");
    await expectSwept(`s3://${s3.bucket}/swept`, s3.keys);
  });

  test("with a wrong key leaves the call ok", async () => {
    useAws({ ...s3.env, AWS_SECRET_ACCESS_KEY: "wrong" });
    await expectUnusable(`s3://${s3.bucket}`, /SignatureDoesNotMatch/);
  });

  test("with a missing bucket is not ready", async () => {
    await expect(open({ artifacts: "s3://no-such-bucket" }).ready()).rejects.toThrow(/NoSuchBucket/);
  });
});

describe("S3 out of reach leaves the call ok", () => {
  const keys = { AWS_ACCESS_KEY_ID: "key", AWS_SECRET_ACCESS_KEY: "secret" };

  const serve = async (listener: RequestListener) => (await listen(listener)).url;

  test("when nothing listens", async () => {
    useAws({ ...keys, AWS_ENDPOINT_URL: `http://127.0.0.1:${await freePorts(1)}` });
    await expectUnusable("s3://bucket", /s3:\/\/bucket failed/);
  });

  test("when the server never answers", async () => {
    useAws({ ...keys, AWS_ENDPOINT_URL: await serve(() => {}) });
    await expectUnusable("s3://bucket", /no answer in 5 s/);
  });

  test("when there are no credentials, and asks for an instance's only if told to", async () => {
    const asked: string[] = [];
    const url = await serve((request, response) => {
      asked.push(request.url ?? "");
      response.writeHead(404).end();
    });
    useAws({ AWS_ENDPOINT_URL: url, AWS_METADATA_ENDPOINT: url });
    await expectUnusable("s3://bucket", /AWS_ACCESS_KEY_ID/);
    expect(asked).toEqual([]);
    await expectUnusable("s3://bucket?credentials=instance", /404/);
    expect(asked).toContain("/latest/api/token");
  });
});

describe("an S3 server", () => {
  const keys = { AWS_ACCESS_KEY_ID: "key", AWS_SECRET_ACCESS_KEY: "secret" };

  /** Keeps one object, and may not delete it. */
  async function serve(tls?: { key: Buffer; cert: Buffer }): Promise<string> {
    let kept: { key: string; body: Buffer } | undefined;
    const listener: RequestListener = async (request, response) => {
      const { pathname, searchParams } = new URL(request.url ?? "", "http://127.0.0.1");
      const [body, date] = [await buffer(request), new Date(0)];
      const denied = `<Error><Key>${kept?.key}</Key><Code>AccessDenied</Code><Message>No</Message></Error>`;
      response.setHeader("etag", '"1"').setHeader("last-modified", date.toUTCString());
      if (request.method === "PUT") kept = { key: pathname.replace("/bucket/", ""), body };
      else if (request.method === "DELETE") response.writeHead(403).write(denied);
      else if (searchParams.has("delete")) response.write(`<DeleteResult>${denied}</DeleteResult>`);
      else if (searchParams.has("list-type")) {
        const listed = `<Key>${kept?.key}</Key><Size>1</Size><LastModified>${date.toISOString()}</LastModified>`;
        response.write(`<ListBucketResult>${kept ? `<Contents>${listed}</Contents>` : ""}</ListBucketResult>`);
      } else if (kept) {
        const part = kept.body.subarray(0, Number(request.headers.range?.split("-")[1]) + 1);
        const range = `bytes 0-${part.length - 1}/${kept.body.length}`;
        response.writeHead(206, { "content-range": range, "content-length": part.length }).write(part);
      }
      response.end();
    };
    const server = (tls ? createTlsServer(tls, listener) : createServer(listener)).listen(0, "127.0.0.1");
    onTestFinished(() => server.close().closeAllConnections());
    await once(server, "listening");
    return `${tls ? "https" : "http"}://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  test("that refuses to delete a result fails the deletion", async () => {
    useAws({ ...keys, AWS_ENDPOINT_URL: await serve() });
    const { agent } = scripted([calling("give", {}), "Done."], { tools, artifacts: "s3://bucket" });
    const session = await agent.sessions.create();
    await session.send("Give.");
    await expect(agent.sessions.delete(session.id)).rejects.toThrow(/AccessDenied/);
  });

  test.each(["AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])("is trusted by %s", async (variable) => {
    const { file, ...tls } = loopbackCertificate();
    const env = { ...keys, AWS_ENDPOINT_URL: await serve(tls) };
    const ready = () => open({ artifacts: "s3://bucket" }).ready();
    useAws(env);
    await expect(ready()).rejects.toThrow(/s3:\/\/bucket failed/);
    useAws({ ...env, [variable]: file });
    await ready();
    useAws({ ...env, AWS_CA_BUNDLE: `${file}.absent` });
    await expect(ready()).rejects.toThrow("AWS_CA_BUNDLE can't be read");
  });
});

test("a SQLite store keeps results in a folder beside it", async () => {
  const store = join(scratch(), "agent.db");
  const { id } = await open({ store }).call({ name: "give" }, owner);
  expect(readdirSync(`${store}-artifacts`)).toEqual([`${id}.toolbay`]);
  expect((await open({ store }).artifacts.read(id)).length).toBe(Buffer.byteLength(json));
});

test("a storage failure warns the app", async () => {
  const warned = warnings();
  const file = join(scratch(), "file");
  writeFileSync(file, "");
  const { id, status } = await open({ artifacts: join(file, "below") }).call({ name: "give" }, owner);
  expect(status).toBe("ok");
  expect(await warned("TOOLBAY_ARTIFACTS")).toEqual([expect.stringContaining(id)]);
});
