import { mkdtempSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { type Connected, connect, ERAS, idIn, SHOP, serve, serveHttp, statelessRequest } from "../support/mcp.js";
import { BIN, eventually, exec, scratchFolder, toolbay } from "../support/runtime.js";

const line = (message: object) => `${JSON.stringify(message)}\n`;

describe.each(ERAS.flatMap((era) => ["stdio", "HTTP"].map((transport) => [era, transport] as const)))(
  "a client of the %s era, over %s",
  (era, transport) => {
    let peer: Connected;
    let log: () => string;
    let store: string;
    beforeAll(async () => {
      const folder = mkdtempSync(join(tmpdir(), "toolbay-"));
      store = join(folder, "calls.db");
      const args = [SHOP, "--store", store, "--tenant", "acme", "--user", "u1"];
      const http = transport === "HTTP" ? await serveHttp(args) : undefined;
      peer = await connect(era, http?.url ?? [BIN, "mcp", "serve", ...args], http);
      log = (http ?? peer).log;
      // From now on, the client holds structured content to the output schemas.
      await peer.client.listTools();
      return async () => {
        await peer.client.close();
        await http?.stop();
        rmSync(folder, { recursive: true, force: true });
      };
    });

    test("sees schemas and annotations", async () => {
      const { tools } = await peer.client.listTools();
      expect(tools[0]).toMatchObject({
        name: "shop_add",
        description: "Adds two numbers.",
        inputSchema: { required: ["a", "b"] },
        outputSchema: { properties: { sum: { type: "number" } } },
        annotations: { readOnlyHint: true, idempotentHint: true },
      });
      expect(tools.at(-1)?.name).toBe("read_result");
    });

    test("gets structured content, media and errors", async () => {
      expect(await peer.call("shop_add", { a: 1, b: 2 })).toMatchObject({
        structuredContent: { sum: 3 },
        text: '{"sum":3}',
      });
      expect((await peer.call("photo")).content).toContainEqual({ type: "image", data: "AQID", mimeType: "image/png" });
      expect(await peer.call("fail")).toMatchObject({ isError: true, text: "The depot is shut." });
      expect((await peer.call("whoami")).structuredContent).toMatchObject({ tenantId: "acme", userId: "u1" });
    });

    test("has its arguments repaired, or refused in Toolbay's words", async () => {
      expect((await peer.call("shop_add", { a: "1", b: 2 })).structuredContent).toEqual({ sum: 3 });
      expect((await peer.call("shop_add", '{"a":1,"b":4}')).structuredContent).toEqual({ sum: 5 });
      expect((await peer.call("whoami", null)).isError).toBeFalsy();
      expect(await peer.call("shop_add", { a: "one", b: 2 })).toMatchObject({
        isError: true,
        text: expect.stringMatching(/a: .*number/),
      });
      await expect(peer.call("shop_ad")).rejects.toMatchObject({
        code: -32602,
        message: expect.stringContaining("shop_add"),
      });
    });

    test("reads a large result in parts", async () => {
      const summary = await peer.call("rows");
      expect(summary.text.length).toBeLessThan(10_240);
      expect((await peer.call("read_result", { id: idIn(summary), path: "[4321]" })).text).toContain("4321");
    });

    test("waits for a background tool, and receives its progress", async () => {
      const steps: { progress: number }[] = [];
      const { text } = await peer.call("export", {}, { onprogress: (step) => steps.push(step as never) });
      expect(text).toBe("exported");
      // A client may drop the last report if it reads the result in the same chunk.
      expect(steps.slice(0, 2)).toMatchObject([
        { progress: 0, total: 2, message: "starting" },
        { message: 'step: {"file":"a.csv"}' },
      ]);
      expect(steps.every(({ progress }, index) => progress > (steps[index - 1]?.progress ?? -1))).toBe(true);
      expect(JSON.stringify(steps)).not.toContain("half");
    });

    test("cancels a call", async () => {
      const controller = new AbortController();
      const call = peer.call("hang", { tag: "a" }, { signal: controller.signal });
      await eventually(() => expect(log()).toContain("[hanging a]"));
      controller.abort("The user left.");
      await expect(call).rejects.toThrow("The user left.");
      await eventually(() => expect(log()).toContain("[stopped a]"));
    });

    test("repeats a parked call, which runs once after an operator's yes", async () => {
      const parked = await peer.call("refund", { order: "A-1", cents: 5 });
      expect(parked.text).toMatch(/waiting for approval.*repeat it/);
      expect(idIn(await peer.call("refund", { order: "A-1", cents: 5 }))).toBe(idIn(parked));
      expect(log()).not.toContain("[refunded");

      expect(await toolbay(["approvals", "approve", idIn(parked), "--store", store])).toMatchObject({ code: 0 });
      expect((await peer.call("refund", { cents: 5, order: "A-1" })).structuredContent).toEqual({ refunded: 5 });
      const again = await peer.call("refund", { order: "A-1", cents: 5 });
      expect(again.text).toContain("waiting for approval");
      expect(idIn(again)).not.toBe(idIn(parked));
      await eventually(() => expect(log()).toContain(idIn(again)));
      expect(log().match(/\[refunded/g)).toHaveLength(1);
    });
  },
);

describe("stdio", () => {
  const start = (...args: string[]) => {
    const served = serve([SHOP, ...args]);
    onTestFinished(async () => void (await served.stop()));
    const call = (id: number, name: string, args = {}) =>
      served.child.stdin.write(line(statelessRequest(id, "tools/call", { name, arguments: args })));
    return { ...served, call };
  };

  test("carries only messages, whatever the tools print and the client sends", async () => {
    const { call, out, log, child, ended } = start();
    call(1, "noisy");
    await eventually(() => expect(out()).toContain("quiet"));
    child.stdin.write('not JSON\n{"not":"JSON-RPC"}\n');
    call(2, "shop_add", { a: 1, b: 1 });
    await eventually(() => expect(out()).toContain("sum"));
    child.stdin.end();
    expect(await ended).toBe(0);
    expect(
      out()
        .trimEnd()
        .split("\n")
        .map((each) => JSON.parse(each).id),
    ).toEqual([1, 2]);
    for (const source of ["at import", "from console", "from stdout", "from fd 1", "from a child, which read 0"]) {
      expect(log()).toContain(`noise ${source}`);
    }
    expect(log()).toContain("a forgotten promise");
  });

  test("answers requests that were piped in", async () => {
    const input = line(statelessRequest(1, "server/discover")) + line(statelessRequest(2, "tools/list"));
    const { code, stdout } = await exec(process.execPath, [BIN, "mcp", "serve", SHOP], { input });
    expect([
      code,
      ...stdout
        .trimEnd()
        .split("\n")
        .map((each) => JSON.parse(each).id),
    ]).toEqual([0, 1, 2]);
  });

  test("serveMcp keeps what the app prints from the client, and lets the app end", async () => {
    const source = `const { createRuntime, defineTool } = require("toolbay");
      const tools = [defineTool({ name: "hi", execute: () => console.log("noise") })];
      require("toolbay/mcp").serveMcp(createRuntime({ tools })).closed.then(() => console.log('"closed"'));`;
    const input = line(statelessRequest(1, "tools/call", { name: "hi" }));
    const { code, stdout, stderr } = await exec(process.execPath, ["--input-type=commonjs", "--eval", source], {
      input,
    });
    expect(
      stdout
        .trimEnd()
        .split("\n")
        .map((each) => JSON.parse(each)),
    ).toMatchObject([{ id: 1, result: {} }, "closed"]);
    expect([code, stderr]).toEqual([0, expect.stringContaining("noise")]);
  });

  test.each([
    ["its input ends", undefined, 0],
    ["it gets SIGTERM", "SIGTERM", 0],
    ["it is killed", "SIGKILL", "SIGKILL"],
  ] as const)("cancels its calls and leaves nothing behind when %s", async (_, signal, code) => {
    const { call, log, child, ended } = start();
    call(1, "hang", { tag: "b" });
    await eventually(() => expect(log()).toContain("[hanging b]"));
    if (signal) child.kill(signal);
    else child.stdin.end();
    expect(await ended).toBe(code);
    expect(log()).toContain("[stopped b]");
  });

  test("exits even if a tool never yields", async () => {
    const { call, log, child, ended } = start();
    call(1, "spin");
    await eventually(() => expect(log()).toContain("[spinning]"));
    child.stdin.end();
    expect(await ended).toBe(0);
  });

  test("--session carries a parked call across a restart", async () => {
    const store = join(scratchFolder(), "calls.db");
    const refund = async (...flags: string[]) => {
      const peer = await connect("initialize", [BIN, "mcp", "serve", SHOP, "--store", store, ...flags]);
      return peer.call("refund", { order: "A-2", cents: 7 }).finally(() => peer.client.close());
    };
    await toolbay(["approvals", "approve", idIn(await refund("--session", "desk")), "--store", store]);
    expect((await refund()).text).toContain("waiting for approval");
    expect((await refund("--session", "desk")).structuredContent).toEqual({ refunded: 7 });
  });

  test.each(ERAS)("--elicit asks the user of a client of the %s era", async (era) => {
    const onElicit = () => ({ action: "accept", content: { approve: true } });
    const peer = await connect(era, [BIN, "mcp", "serve", SHOP, "--elicit"], { onElicit });
    onTestFinished(() => peer.client.close());
    expect((await peer.call("refund", { order: "A-3", cents: 9 })).structuredContent).toEqual({ refunded: 9 });
  });
});

describe("HTTP", () => {
  let server: Awaited<ReturnType<typeof serveHttp>>;
  beforeAll(async () => {
    server = await serveHttp([SHOP]);
  });
  afterAll(() => server.stop());

  const post = (headers: Record<string, string>, body = line({ jsonrpc: "2.0", id: 1, method: "ping" }), path = "") =>
    new Promise((resolve, reject) => {
      const usual = { "content-type": "application/json", accept: "application/json, text/event-stream" };
      request(server.url + path, { method: "POST", headers: { ...usual, ...server.headers, ...headers } }, (response) =>
        resolve(response.resume().statusCode),
      )
        .on("error", reject)
        .end(body);
    });

  test("listens on loopback, and refuses other hosts, other origins and bad requests", async () => {
    expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/mcp$/);
    expect(await post({ origin: "http://localhost:5173" })).toBe(200);
    expect(await post({ host: "shop.example" })).toBe(403);
    expect(await post({ origin: "https://shop.example" })).toBe(403);
    expect(await post({ origin: "null" })).toBe(403);
    expect(await post({ "content-type": "text/plain" })).toBe(415);
    expect(await post({ "mcp-session-id": "made-up" })).toBe(404);
    expect(await post({}, "{")).toBe(400);
    expect(await post({}, "{}", "/other")).toBe(404);
  });

  test.each(ERAS)("keeps trust, results and parked calls from another client of the %s era", async (era) => {
    const [one, other] = await Promise.all([
      connect(era, server.url, { name: "a", headers: server.headers }),
      connect(era, server.url, { name: "b", headers: server.headers }),
    ]);
    onTestFinished(async () => void (await Promise.all([one.client.close(), other.client.close()])));
    await one.call("browse");
    expect((await one.call("whoami")).text).toContain('"untrusted"');
    expect((await other.call("whoami")).text).toContain('"trusted"');
    expect(await other.call("read_result", { id: idIn(await one.call("rows")) })).toMatchObject({ isError: true });
    const refund = { order: "A-4", cents: 1 };
    expect(idIn(await other.call("refund", refund))).not.toBe(idIn(await one.call("refund", refund)));
  });

  test("says when its port is taken", async () => {
    const { port } = new URL(server.url);
    expect(await toolbay(["mcp", "serve", SHOP, "--http", "--port", port])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`port ${port}`),
    });
  });

  test("cancels its calls and exits on SIGTERM", async () => {
    const peer = await connect("stateless", server.url, server);
    const call = peer.call("hang", { tag: "c" }).catch(() => {});
    await eventually(() => expect(server.log()).toContain("[hanging c]"));
    expect(await server.stop()).toBe(0);
    expect(server.log()).toContain("[stopped c]");
    await peer.client.close();
    await call;
  });
});

test.each([
  [[], "serve"],
  [["serve"], "MODULE"],
  [["serve", "absent.mjs"], "absent.mjs"],
  [["serve", SHOP, "--port", "80"], "--http"],
  [["serve", SHOP, "--http", "--port", "x"], "--port"],
])("mcp %j is a usage error", async (args, mention) => {
  expect(await toolbay(["mcp", ...args])).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(mention) });
});
