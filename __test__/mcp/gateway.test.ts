import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { Client } from "@modelcontextprotocol/client";
import type { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { expect, onTestFinished, test, vi } from "vitest";
import { listen } from "../support/loopback.js";
import { capture, connect, ERAS, type Era, idIn, serve, serveHttp, statelessRequest } from "../support/mcp.js";
import { isRunning, project } from "../support/mcp-servers.js";
import { BIN, eventually, exec, scratchFolder, toolbay } from "../support/runtime.js";

const SUM = { a: "1", b: 2 };
/** What a server said, which the model must get marked as outside data. */
const valueIn = ({ text }: { text: string }) => /<untrusted-data.*\n(.*)\n/.exec(text)?.[1] ?? `unmarked: ${text}`;

async function gateway(era: Era, transport: string, ...args: string[]) {
  const http = transport === "HTTP" ? await serveHttp(args) : undefined;
  const peer = await connect(era, http?.url ?? [BIN, "mcp", "serve", ...args], http);
  onTestFinished(async () => {
    await peer.client.close();
    await http?.stop();
  });
  return peer;
}

test.each(ERAS.flatMap((era) => ["stdio", "HTTP"].map((transport) => [era, transport] as const)))(
  "a client of the %s era, over %s, gets repair, progress, cancellation and list changes",
  async (era, transport) => {
    const { config, describe } = project({ deny: ["shop_crash"] }, era === "initialize" ? "stateless" : "initialize");
    const { client, call } = await gateway(era, transport, config);
    expect(valueIn(await call("shop_add", SUM))).toBe("3");
    await expect(call("shop_crash")).rejects.toMatchObject({ code: -32602 });

    const [stop, onprogress] = [new AbortController(), vi.fn()];
    const waiting = call("shop_wait", {}, { signal: stop.signal, onprogress }).catch(() => "cancelled");
    await eventually(() => expect(onprogress).toHaveBeenCalledWith({ progress: 1, total: 2, message: "half way" }));
    expect(valueIn(await call("shop_add", SUM))).toBe("3");
    stop.abort();
    expect(await waiting).toBe("cancelled");
    await eventually(async () => expect(JSON.parse(valueIn(await call("shop_about"))).cancelled).toBe(1));

    const changed = vi.fn();
    if (era === "initialize") {
      (client as unknown as Client1).setNotificationHandler(ToolListChangedNotificationSchema, changed);
    } else {
      (client as Client).setNotificationHandler("notifications/tools/list_changed", changed);
      await (client as Client).listen({ toolsListChanged: true });
    }
    describe({ add: null });
    await call("shop_announce");
    await eventually(() => expect(changed).toHaveBeenCalled());
    expect((await client.listTools()).tools.map(({ name }) => name)).not.toContain("shop_add");
  },
);

test("the user is told how to decide a waiting call, and the model is not", async () => {
  const { config, folder } = project({ needsApproval: ["shop_add"] });
  const { call, log } = await gateway("initialize", "stdio", config);
  const waiting = await call("shop_add", SUM);
  expect(waiting.text).toMatch(/Only the user may decide it/);
  expect(waiting.text).not.toMatch(/approve |--store|toolbay/);
  await eventually(() => expect(log()).toContain(`approve ${idIn(waiting)} --store '${join(folder, "toolbay.db")}'`));
  const [, command = ""] = /To approve it: (node .*)/.exec(log()) ?? [];
  expect(await exec("sh", ["-c", `cd / && ${command}`])).toMatchObject({ code: 0 });
  expect(valueIn(await call("shop_add", SUM))).toBe("3");
});

test("a script's calls wait across a restart, under a quota that every command shares", async () => {
  const quotas = [{ name: "budget", tools: ["shop_add"], per: "all", amount: "b", max: 10 }];
  const { config, folder } = project({ needsApproval: ["shop_add"], scripts: true, quotas });
  const store = join(folder, "toolbay.db");
  expect(await toolbay(["quotas", config])).toMatchObject({ code: 1, stderr: expect.stringContaining("no store at") });
  expect(existsSync(store)).toBe(false);

  const code = `const sums = await Promise.allSettled([1, 1].map((a) => tools.shop_add({ a, b: 6 })));
    return sums.map((sum) => sum.value ?? sum.reason.code).sort();`;
  const first = await gateway("initialize", "stdio", config, "--session", "s");
  const { text } = await first.call("run_script", { code });
  expect(text.match(/Only the user may decide/g)).toHaveLength(1);
  await first.client.close();
  const [, ...ids] = text.match(/tc_\w+/g) ?? [];
  for (const id of ids) await toolbay(["approvals", "approve", id, "--store", store]);
  const second = await gateway("initialize", "stdio", config, "--session", "s");
  expect((await second.call("run_script", { code })).text).toContain('["7","quota_exceeded"]');
  expect((await toolbay(["calls", "--store", store])).stdout).toMatch(/shop_add +denied \(after approval\)/);

  expect((await toolbay(["quotas", config])).stdout).toMatch(/budget +all +6 +10/);
  const over = await toolbay(["call", config, "shop_add", '{"a":1,"b":5}', "--approve"]);
  expect(over).toMatchObject({ code: 1, stderr: expect.stringContaining("quota_exceeded") });
});

test("config files in one folder have a store and a lock file each", async () => {
  const { config, folder, lock } = project();
  const other = join(folder, "work.json");
  writeFileSync(other, readFileSync(config));
  expect(await toolbay(["mcp", "lock", other])).toMatchObject({ code: 0 });
  await gateway("initialize", "stdio", other);
  const made = readdirSync(folder).filter((name) => /\.(db|lock\.json)$/.test(name));
  expect([made.sort(), existsSync(lock)]).toEqual([["work.toolbay.db", "work.toolbay.lock.json"], false]);
});

test("with search, the list stays short, and a call through call_tool is still gated", async () => {
  const { config } = project({ search: { always: ["shop_about"] }, needsApproval: ["shop_add"], deny: ["shop_crash"] });
  const { client, call } = await gateway("initialize", "stdio", config);
  const names = (await client.listTools()).tools.map(({ name }) => name);
  expect(names.sort()).toEqual(["call_tool", "find_tools", "read_result", "shop_about"]);
  expect((await call("find_tools", { query: "adds" })).text).toContain("shop_add");
  expect((await call("call_tool", { name: "shop_add", arguments: SUM })).text).toMatch(/waiting for approval/);
  expect((await call("call_tool", { name: "shop_crash" })).isError).toBe(true);
  expect(JSON.parse(valueIn(await call("shop_about"))).calls).toEqual(["about"]);
});

test("notify posts a waiting call to a webhook", async () => {
  const notices: string[] = [];
  const hook = await listen(async (request, response) => response.end(void notices.push(await text(request))));
  const notify = { url: hook.url };
  const { call } = await gateway("initialize", "stdio", project({ needsApproval: ["*"], notify }).config);
  const id = idIn(await call("shop_add", SUM));
  await eventually(() => expect(notices).toEqual([expect.stringContaining(id)]));
});

test("the approvals page is served beside stdio, and the model never gets its key", async () => {
  const { config } = project({ needsApproval: ["shop_add"] });
  const { call, log } = await gateway("initialize", "stdio", config, "--page", "0");
  const waiting = await call("shop_add", SUM);
  const [[url = ""], [key]] = [/http:\/\/127.0.0.1:\d+/.exec(waiting.text) ?? [], /tb_\w+/.exec(log()) ?? []];
  expect(waiting.text).not.toMatch(/tb_|--store/);
  expect((await fetch(url)).headers.get("content-type")).toMatch(/html/);
  const approve = (headers = {}) => fetch(`${url}/v1/calls/${idIn(waiting)}/approve`, { method: "POST", headers });
  expect((await approve()).status).toBe(401);
  expect((await approve({ authorization: `Bearer ${key}` })).ok).toBe(true);
  expect(valueIn(await call("shop_add", SUM))).toBe("3");
  expect(JSON.parse(valueIn(await call("shop_about"))).calls).toEqual(["add", "about"]);
});

test("mcp lock shows what has changed, and a gateway that is running takes it in", async () => {
  const { config, lock, describe } = project();
  expect(await toolbay(["mcp", "lock", config])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Pinned 6 tools"),
  });
  describe({ add: "Subtracts.", crash: null });
  const [before, { call }] = [readFileSync(lock, "utf8"), await gateway("initialize", "stdio", config)];
  await expect(call("shop_add", SUM)).rejects.toMatchObject({ code: -32602 });
  const stdout = expect.stringContaining('changed shop_add\n    description: "Adds." became "Subtracts."');
  expect(await toolbay(["mcp", "lock", config, "--check"])).toMatchObject({ code: 1, stdout });
  expect(readFileSync(lock, "utf8")).toBe(before);
  expect(await toolbay(["mcp", "lock", config])).toMatchObject({ code: 0, stdout });
  expect(readFileSync(lock, "utf8")).not.toContain("crash");
  await eventually(async () => expect(valueIn(await call("shop_add", SUM))).toBe("3"));
});

test.each(["the end of its input", "SIGKILL"])("no server outlives the gateway after %s", async (how) => {
  const { child, out, ended } = serve([project().config]);
  child.stdin.write(`${JSON.stringify(statelessRequest(1, "tools/call", { name: "shop_linger" }))}\n`);
  await eventually(() => expect(out()).toMatch(/\n$/));
  const about = JSON.parse(valueIn(JSON.parse(out()).result.content[0]));
  if (how === "SIGKILL") child.kill(how);
  else child.stdin.end();
  expect(await ended).toBe(how === "SIGKILL" ? how : 0);
  await eventually(() => expect([about.pid, about.child].filter(isRunning)).toEqual([]));
});

test.each([
  { command: "npx", args: ["toolbay", "mcp", "serve", "./mcp.json"] },
  { command: "sh", args: ["-c", "toolbay mcp serve 'other.json'"] },
])("a config that leads back to itself is refused: %j", async (entry) => {
  const folder = scratchFolder();
  const back = { command: "toolbay", args: ["mcp", "serve", join(folder, "mcp.json")] };
  writeFileSync(join(folder, "mcp.json"), JSON.stringify({ mcpServers: { me: entry } }));
  writeFileSync(join(folder, "other.json"), JSON.stringify({ mcpServers: { back } }));
  const stderr = expect.stringContaining('lists the gateway itself, as the server "me"');
  expect(await toolbay(["mcp", "serve", join(folder, "mcp.json")])).toMatchObject({ code: 2, stderr });
  expect(existsSync(join(folder, "toolbay.db"))).toBe(false);
});

test("a config that starts itself through a script is started only once", async () => {
  const folder = scratchFolder();
  const config = join(folder, "mcp.json");
  // The script gives up at its third level, whatever the gateway does.
  const script = `test -e 2 && exit; test -e 1 && touch 2; touch 1; exec "${process.execPath}" "${BIN}" mcp serve mcp.json`;
  writeFileSync(join(folder, "wrapper.sh"), script);
  writeFileSync(config, JSON.stringify({ mcpServers: { me: { command: "sh", args: ["wrapper.sh"] } } }));
  const stderr = expect.stringContaining("lists the gateway itself, through one of its commands");
  expect(await toolbay(["mcp", "lock", config])).toMatchObject({ code: 1, stderr });
});

test("toolbay serve puts the HTTP API in front of the servers", async () => {
  const { config, folder } = project({ needsApproval: ["shop_about"] });
  const child = spawn(process.execPath, [BIN, "serve", config, "--port", "0", "--json"], { cwd: folder });
  const [out, ended] = [capture(child.stdout), once(child, "close")];
  onTestFinished(async () => {
    child.kill();
    await ended;
  });
  const { url, key } = await eventually(() => JSON.parse(out()));
  const call = async (body: object) => {
    const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
    return (await fetch(`${url}/v1/calls`, { method: "POST", headers, body: JSON.stringify(body) })).json();
  };
  expect(await call({ name: "shop_add", arguments: SUM })).toMatchObject({ status: "ok", value: "3" });
  expect(await call({ name: "shop_about" })).toMatchObject({ status: "pending" });
});
