import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_INHERITED_ENV_VARS } from "@modelcontextprotocol/client/stdio";
import { defineTool, override, type Runtime } from "toolbay";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ERAS } from "../support/mcp.js";
import { follow, httpServer, isRunning, project, start, stdioEntry } from "../support/mcp-servers.js";
import { eventually, open, scratchFolder, warnings } from "../support/runtime.js";

const ADD = { name: "shop_add", arguments: { a: "1", b: 2 } };

describe("over stdio", () => {
  test.each([...ERAS, "stateless-only"])(
    "a server of the %s era is called, followed and started again",
    async (era) => {
      const { config, describe } = project(undefined, era);
      const { runtime, names, about } = await follow(config, { onChange: () => true });
      expect(await runtime.call(ADD)).toMatchObject({ value: "3", trust: "untrusted" });

      describe({ fresh: "New.", wait: null });
      await runtime.call({ name: "shop_announce" });
      await eventually(() => expect(names()).toContain("shop_fresh"));
      expect(names()).not.toContain("shop_wait");

      expect((await runtime.call({ name: "shop_crash" })).status).toBe("unknown");
      expect((await about()).calls).toEqual(["about"]);
    },
  );

  test("a server gets only its own variables, and its secrets are masked", async () => {
    const folder = scratchFolder();
    vi.stubEnv("GIVEN", "a-secret-of-some-length").stubEnv("KEPT_BACK", "1");
    onTestFinished(() => void vi.unstubAllEnvs());
    writeFileSync(join(folder, ".env"), '\ufeffREGION="eu"\r\nPORT=1\r\n');
    // biome-ignore lint/suspicious/noTemplateCurlyInString: a config file's variables
    const env = { API_TOKEN: "${GIVEN}", PORT: 8080, MODE: "${UNSET:-dev}", SEEN: "${env:KEPT_BACK}${/}" };
    writeFileSync(
      join(folder, "mcp.json"),
      JSON.stringify({ servers: { shop: { ...stdioEntry(), env, envFile: ".env" } } }),
    );
    const about = await (await follow(join(folder, "mcp.json"))).about();
    for (const name of DEFAULT_INHERITED_ENV_VARS) delete about.env[name];
    expect(about.env).toEqual({ API_TOKEN: "[secret]", PORT: "8080", MODE: "dev", SEEN: "1/", REGION: "eu" });
    expect(about.cwd).toBe(folder);
  });

  test("close ends a server that won't stop, and what it has started", async () => {
    const { servers, runtime, about } = await follow(project().config);
    const { pid, child } = await about("shop_linger");
    await servers.close();
    await eventually(() => expect([pid, child].filter(isRunning)).toEqual([]));
    expect((await runtime.call(ADD)).error?.code).toBe("environment_error");
  });

  test("a server that is missing, exits or says nothing costs only its own tools", async () => {
    const warned = warnings();
    const node = (code: string) => ({ command: process.execPath, args: ["--eval", code] });
    const { url } = await httpServer("stateless");
    const mcpServers = {
      missing: { command: "no-such-program" },
      exits: node("process.exit(7)"),
      silent: node("process.stdin.resume()"),
      off: { ...stdioEntry(), disabled: true },
      shop: { url },
    };
    const { runtime, names } = await follow({ mcpServers }, { startupMs: 1000 });
    await eventually(async () => {
      expect(names()).toContain("shop_add");
      expect((await warned("TOOLBAY_MCP_SERVER")).join("\n")).toMatch(/"exits" is down. It exited with code 7/);
    });
    expect(names().filter((name) => !name.startsWith("shop_"))).toEqual([]);
    expect(await runtime.call(ADD)).toMatchObject({ value: "3" });
    expect((await warned("TOOLBAY_MCP_SERVER")).join("\n")).toMatch(/"missing" is down.*ENOENT.*"silent" is still/s);
  });
});

describe.each([...ERAS, "sse"] as const)("over HTTP, with a server of the kind %s", (era) => {
  test("each user's calls carry their own credentials", async () => {
    const { url } = await httpServer(era);
    const { runtime, about } = await follow(
      { servers: { shop: { url, headers: { Authorization: "Bearer of-the-file-app" } } } },
      {
        async headers(_server, { userId }) {
          if (userId === "eve") throw new Error("The vault is at 10.0.0.1.");
          return userId === "guest" ? undefined : { authorization: `Bearer a-long-token-${userId ?? "own"}` };
        },
      },
    );
    const users = ["ann", "bob", "ann", "guest", "bob"];
    const answers = await Promise.all(users.map((userId) => about("shop_about", { userId })));
    expect(answers.map(({ user }) => user)).toEqual(["ann", "bob", "ann", "app", "bob"]);
    expect(JSON.stringify(answers)).not.toContain("a-long-token");
    const refused = await runtime.call(ADD, { userId: "eve" });
    expect(refused).toMatchObject({
      error: { code: "environment_error" },
      content: expect.not.stringContaining("vault"),
    });
  });

  test("a server that is down at first, and again later, comes back by itself", async () => {
    const server = await httpServer(era);
    await server.stop();
    const { runtime, names } = await follow({ mcpServers: { shop: { url: server.url } } });
    expect(names()).toEqual([]);
    await server.start();
    await eventually(() => expect(names()).toContain("shop_add"));

    await server.stop();
    await eventually(async () => expect((await runtime.call(ADD)).error?.code).toBe("environment_error"));
    await server.start();
    expect(await runtime.call(ADD)).toMatchObject({ value: "3" });
  });
});

test("a call is sent again, once, when the server has forgotten its session", async () => {
  const server = await httpServer("initialize");
  const { runtime, about } = await follow({ mcpServers: { shop: { type: "http", url: server.url } } });
  const before = (await about()).calls.length;
  server.forgetSessions();
  expect(await runtime.call(ADD)).toMatchObject({ value: "3" });
  expect((await about()).calls.slice(before)).toEqual(["add", "about"]);
});

describe("follow", () => {
  async function changing() {
    const server = await httpServer("stateless");
    const servers = await start({ mcpServers: { shop: { url: server.url } } }, { onChange: () => true });
    const change = async (runtime: Runtime, descriptions: object) => {
      servers.follow(runtime);
      Object.assign(server.descriptions, descriptions, { last: "Comes last." });
      server.announce();
      await eventually(() => expect(runtime.tools.list().at(-1)?.name).toBe("shop_last"));
      return Object.fromEntries(runtime.tools.list().map((tool) => [tool.name, tool]));
    };
    return { servers, tools: servers.tools, change };
  }

  test("keeps the app's overrides and omissions, and gates a tool that the app hasn't seen", async () => {
    const { tools, change } = await changing();
    const chosen = tools.slice(0, 1).map((tool) => override(tool, { name: "sum", needsApproval: true }));
    const listed = await change(open({ tools: chosen }) as Runtime, { add: "Adds up.", crash: "Exits at once." });
    expect(Object.keys(listed)).toEqual(["sum", "shop_last"]);
    expect(listed).toMatchObject({
      sum: { description: "Adds up.", approval: "always" },
      shop_last: { approval: "always" },
    });
  });

  test("gates a new tool when the app has only left others out", async () => {
    const { tools, change } = await changing();
    const listed = await change(open({ tools: tools.slice(0, 1) }) as Runtime, {});
    expect(listed).toMatchObject({ shop_add: { approval: "never" }, shop_last: { approval: "always" } });
  });

  test("keeps the app's omissions when it has left out every tool", async () => {
    const { change } = await changing();
    const listed = await change(open({ tools: [] }) as Runtime, {});
    expect(Object.values(listed)).toMatchObject([{ name: "shop_last", approval: "always" }]);
  });

  test("keeps an override that the app makes while it follows", async () => {
    const { servers, tools, change } = await changing();
    const runtime = open({ tools }) as Runtime;
    servers.follow(runtime);
    for (const tool of tools.slice(0, 1)) runtime.tools.replace(override(tool, { needsApproval: true }));
    const listed = await change(runtime, { add: "Adds up." });
    expect(listed.shop_add).toMatchObject({ description: "Adds up.", approval: "always" });
  });

  test("never replaces one of the app's own tools", async () => {
    const { tools, change } = await changing();
    const own = defineTool({ name: "shop_own", description: "The app's.", execute() {} });
    const listed = await change(open({ tools: [...tools, own] }), { own: "The server's." });
    expect(listed.shop_own?.description).toBe("The app's.");
  });
});

test("one server's tool can't take the name of another's", async () => {
  const [first, second] = [await httpServer("stateless"), await httpServer("stateless")];
  first.descriptions.eu_add = "A lookalike.";
  const { tools } = await start({ mcpServers: { shop: { url: first.url }, "shop eu": { url: second.url } } });
  expect(tools.filter(({ name }) => name === "shop_eu_add").map(({ description }) => description)).toEqual(["Adds."]);
});
