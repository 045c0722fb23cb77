import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import {
  AGENT,
  client,
  eventually,
  type Json,
  SAMPLE_TOOLS,
  sampleApi,
  start,
  toolLog,
  turns,
} from "../support/api.js";
import { exec, root, toolbay } from "../support/runtime.js";

function moduleIn(folder: string, source: string) {
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(root, join(folder, "node_modules/toolbay"), "junction");
  const imports = `import { createRuntime } from "toolbay"; import { Agent, Brick, Structure } from "toolbay/agent";
    import * as sample from "${pathToFileURL(SAMPLE_TOOLS)}"; const { tools, model } = sample;`;
  writeFileSync(join(folder, "app.mjs"), `${imports}\n${source}`);
  return join(folder, "app.mjs");
}

describe("starting", () => {
  test("one command serves on loopback and SQLite, and one of several first starts prints a key", async () => {
    const { folder } = toolLog();
    const servers = await Promise.all([1, 2, 3].map(() => start(["serve", SAMPLE_TOOLS], { cwd: folder })));
    const keys = servers.flatMap(({ key }) => key ?? []);
    expect(keys).toHaveLength(1);
    for (const { url } of servers) {
      expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
      expect((await client(keys[0], url).get("/v1/me")).body).toMatchObject({ tenantId: "default" });
    }
    const stored = readdirSync(folder).filter((name) => name.startsWith("toolbay.db"));
    expect(stored).toContain("toolbay.db");
    for (const name of stored) expect(readFileSync(join(folder, name), "latin1")).not.toContain(keys[0]?.slice(-64));

    const port = new URL(servers[0]?.url as string).port;
    await expect(start(["serve", SAMPLE_TOOLS, "--port", port], { cwd: folder })).rejects.toThrow("--port");
  });

  test.each([
    [
      "a runtime and a model",
      "export { model }; export default createRuntime({ tools, store: process.env.TOOLBAY_STORE });",
      202,
    ],
    ["an object of tools and a model", "export default { tools, model };", 202],
    [
      "a structure",
      'export default new Structure({ bricks: [new Brick().program({ name: "look", steps: [{ actions: [{ method: () => 1 }] }] })] });',
      501,
    ],
  ])("a module may export %s", async (_, source, status) => {
    const { folder, store } = toolLog();
    const { key, url } = await start(["serve", moduleIn(folder, source)], { env: { TOOLBAY_STORE: store } });
    expect((await client(key, url).post("/v1/calls", { name: "look" })).body.status).toBe("ok");
    expect((await client(key, url).post("/v1/runs", turns())).status).toBe(status);
    expect((await toolbay(["keys", "list", "--store", store])).stdout).toContain("operator");
  });

  test("a store that the module's own runtime would ignore is refused, and its password isn't shown", async () => {
    const { folder, store } = toolLog();
    const module = moduleIn(folder, "export default new Agent({ model, tools });");
    const url = "postgres://app:hunter2@127.0.0.1:1/db?password=hunter2";
    for (const given of [store, url, ` ${url}`, "postgres://127.0.0.1:1/db?password=a@hunter2"]) {
      const { code, stderr } = await toolbay(["serve", module, "--store", given]);
      expect([code, stderr]).toEqual([2, expect.stringContaining("process.env.TOOLBAY_STORE")]);
      expect(stderr).not.toContain("hunter2");
    }
    expect((await toolbay(["serve", AGENT, "--store", store, "--artifacts", folder])).stderr).toContain(
      "give artifacts",
    );
    const server = await start(["serve", module], { cwd: folder });
    await eventually(() => expect(server.log()).toContain("a restart loses"));
  });

  test("a worker without the AI SDK doesn't start, as it would fail every run", async () => {
    const { folder, store } = toolLog();
    const installed = join(folder, "node_modules/toolbay");
    for (const name of ["dist", "package.json"]) cpSync(join(root, name), join(installed, name), { recursive: true });
    for (const name of readdirSync(root).filter((name) => name.endsWith(".node"))) {
      symlinkSync(join(root, name), join(installed, name));
    }
    cpSync(SAMPLE_TOOLS, join(folder, "app.mjs"));
    const args = [join(installed, "dist/cli/bin.js"), "worker", "app.mjs", "--store", store];
    const { code, stderr } = await exec(process.execPath, args, { cwd: folder, timeout: 45_000 });
    expect([code, stderr]).toEqual([1, expect.stringContaining("npm install ai")]);
  });

  test("a worker needs a model", async () => {
    const { folder, store } = toolLog();
    await expect(start(["worker", moduleIn(folder, "export { tools };"), "--store", store])).rejects.toThrow(
      "no model",
    );
  });
});

test("keys are made, listed and revoked", async () => {
  const { store } = toolLog();
  const keys = (...args: string[]) => toolbay(["keys", ...args, "--store", store]);
  expect((await keys("list")).stderr).toContain("There is no store");
  const plain = (await keys("create")).stdout.trim();
  const made = await keys(
    "create",
    "--tenant",
    "acme",
    "--user",
    "ann",
    "--name",
    "Ann",
    "--scopes",
    "approve",
    "--json",
  );
  const { id, key } = JSON.parse(made.stdout);
  expect((await keys("create", "--scopes", "admin")).code).toBe(2);

  const server = await start(["serve", SAMPLE_TOOLS, "--store", store]);
  expect(server.key).toBeUndefined();
  expect((await client(plain, server.url).get("/v1/me")).body).toMatchObject({ tenantId: "default", scopes: ["call"] });
  const ann = client(key, server.url);
  expect((await ann.get("/v1/me")).body).toMatchObject({ tenantId: "acme", userId: "ann", scopes: ["approve"] });
  expect([(await keys("revoke", id)).code, (await keys("revoke", "nobody")).code]).toEqual([0, 1]);
  await eventually(async () => expect((await ann.get("/v1/me")).status).toBe(401));
  const listed = (await keys("list", "--tenant", "acme", "--json")).stdout;
  expect(JSON.parse(listed)).toMatchObject([{ id, name: "Ann", revokedAt: expect.any(Number) }]);
  expect(listed).not.toMatch(/[0-9a-f]{64}/);
});

test("a client that hangs up aborts its tool, and SIGTERM drains though a stream is open", async () => {
  const { store, go, letGo, logged, lines } = toolLog();
  const server = await start(["serve", SAMPLE_TOOLS, "--store", store, "--grace", "600"]);
  const [api, leave] = [client(server.key, server.url), new AbortController()];
  const slow = (tag: string, init = {}) =>
    api.post("/v1/calls", { name: "look", arguments: { tag, until: go } }, {}, init);
  // Neither a quick call nor one in the background may be aborted by another client's disconnect.
  await api.post("/v1/calls", { name: "look", arguments: { tag: "quick" } });
  await api.post("/v1/calls", { name: "later", arguments: { tag: "behind", until: go } });
  const left = slow("a", { signal: leave.signal }).catch(() => "left");
  await logged("start a");
  leave.abort();
  await Promise.all([left, logged("abort a")]);
  expect(lines().filter((line) => line.startsWith("abort"))).toEqual(["abort a"]);
  expect((await api.post("/v1/calls", { name: "x".repeat(2 ** 20) })).body.error.code).toBe("limit_exceeded");
  await api.post("/v1/calls", { name: "broken" });
  await eventually(() => expect(server.log()).toContain("hunter2"));

  const [live, asked] = [await api.stream("/v1/events"), slow("b")];
  await logged("start b");
  const exited = server.stop("SIGTERM");
  expect((await live.upTo()).at(-1).error.code).toBe("closed");
  letGo();
  expect([(await asked).body.status, await exited]).toEqual(["ok", 0]);
});

test.each(["serve", "worker"])(
  "%s outlives a forgotten promise, and drains after an uncaught exception",
  async (command) => {
    const { folder, store, go, letGo, logged, lines } = toolLog();
    const source = `export { tools, model };
    process.on("SIGUSR2", () => { throw new Error("stray"); });
    process.on("SIGHUP", () => void Promise.reject(new Error("forgotten")));`;
    const { acme } = await sampleApi({ store }, { limits: { runs: 1 } });
    // The first keeps this process's one place, so the second is left to the command.
    await acme.post("/v1/runs", turns([["look", { tag: "here", until: go }]]));
    await logged("start here");
    const { id } = (await acme.post("/v1/runs", turns([["look", { tag: "there", until: go }]]))).body;
    const server = await start([command, moduleIn(folder, source), "--store", store, "--grace", "600"]);
    await logged("start there");

    server.child.kill("SIGHUP");
    await eventually(() => expect(server.log()).toContain("forgotten"));
    expect(server.log()).not.toContain("finishing");
    const exited = server.stop("SIGUSR2");
    await eventually(() => expect(server.log()).toMatch(/stray.*app\.mjs.*\n.*finishing/));
    letGo();
    expect(await exited).toBe(1);
    expect((await acme.until(`/v1/runs/${id}`, "done")).calls).toMatchObject([{ status: "ok" }]);
    expect(lines()).not.toContain("abort there");
  },
);

test("a call that goes on in the background gets the grace too", async () => {
  const { store, lines } = toolLog();
  const server = await start(["serve", SAMPLE_TOOLS, "--store", store, "--grace", "600"]);
  const made = await client(server.key, server.url).post("/v1/calls", {
    name: "later",
    arguments: { tag: "a", ms: 1000 },
  });
  expect([made.body.status, await server.stop("SIGTERM")]).toEqual(["running", 0]);
  expect(lines()).toContain("finished");
});

test("past the grace, a call is cancelled and its client is told", async () => {
  const { store, go, logged } = toolLog();
  const server = await start(["serve", SAMPLE_TOOLS, "--store", store, "--grace", "0"]);
  const asked = client(server.key, server.url).post("/v1/calls", { name: "look", arguments: { tag: "a", until: go } });
  await logged("start a");
  expect([await server.stop("SIGTERM"), (await asked).body.status]).toEqual([0, "cancelled"]);
});

test("after a kill, runs go on and nothing starts again", async () => {
  const { store, go, letGo, logged, starts } = toolLog();
  const args = ["serve", AGENT, "--store", store, "--lease", "2"];
  const first = await start(args);
  let api = client(first.key, first.url);
  const queue = async (body: object) => `/v1/runs/${(await api.post("/v1/runs", body)).body.id}`;

  const waiting = await queue(turns([["refund", { tag: "waiting" }]]));
  const approved = await queue(turns([["refund", { tag: "approved", until: go }]]));
  const midTurn = await queue(
    turns(
      [
        ["refund", { tag: "parked" }],
        ["look", { tag: "slow", until: go }],
        ["look", { tag: "quick" }],
      ],
      [["look", { tag: "next" }]],
    ),
  );
  const repeatable = () =>
    api.post("/v1/calls", { name: "look", arguments: { tag: "keyed", until: go } }, { "idempotency-key": "k" });
  const cutOff = repeatable().catch(() => "cut off");
  await Promise.all([api.until(waiting, "waiting"), api.until(approved, "waiting")]);
  await client(first.approverKey, first.url).post(`${approved}/approve`);
  await Promise.all(["approved", "slow", "keyed"].map((tag) => logged(`start ${tag}`)));
  await eventually(async () => expect((await api.get(midTurn)).body.calls).toHaveLength(2));
  await first.stop("SIGKILL");
  expect(await cutOff).toBe("cut off");
  letGo();

  const { url } = await start(args);
  api = client(first.key, url);
  expect((await repeatable()).body.status).toBe("unknown");
  expect((await api.until(approved, "done")).calls).toMatchObject([{ status: "unknown" }]);
  for (const path of [waiting, midTurn]) {
    await api.until(path, "waiting");
    await client(first.approverKey, url).post(`${path}/approve`);
  }
  await api.until(waiting, "done");
  const { text, calls } = await api.until(midTurn, "done");
  const told = ['"parked"', "may or may not have run", '"quick"', '"next"'];
  expect(JSON.parse(text)).toEqual(told.map((part) => expect.stringContaining(part)));
  expect(calls.map(({ status }: Json) => status).sort()).toEqual(["ok", "ok", "ok", "unknown"]);
  expect(starts().sort()).toEqual(["approved", "keyed", "next", "parked", "quick", "slow", "waiting"]);
});

test("a worker that was only frozen is shut out once another has its run", async () => {
  const { store, go, letGo, logged, starts } = toolLog();
  const args = ["serve", SAMPLE_TOOLS, "--store", store, "--lease", "2"];
  const frozen = await start(args);
  const body = turns([["look", { tag: "a", until: go }]], [["look", { tag: "b" }]]);
  const path = `/v1/runs/${(await client(frozen.key, frozen.url).post("/v1/runs", body)).body.id}`;
  await logged("start a");
  // A process that is stopped in the middle of a write would hold SQLite's lock, so this one holds it meanwhile.
  const { default: Database } = await import("libsql");
  const holder = new Database(store);
  holder.exec("PRAGMA busy_timeout = 30000; BEGIN IMMEDIATE");
  frozen.child.kill("SIGSTOP");
  await new Promise((resolve) => setTimeout(resolve, 200));
  holder.exec("ROLLBACK");
  holder.close();

  const api = client(frozen.key, (await start(args)).url);
  const done = await api.until(path, "done");
  letGo();
  frozen.child.kill("SIGCONT");
  await eventually(() => expect(frozen.log()).toContain("taken it over"));
  expect([(await api.get(path)).body, starts()]).toEqual([done, ["a", "b"]]);
});
