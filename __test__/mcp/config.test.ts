// biome-ignore-all lint/suspicious/noTemplateCurlyInString: a config file's variables

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import { describe, expect, test } from "vitest";
import { follow, httpServer, start, stdioEntry } from "../support/mcp-servers.js";
import { eventually, root, scratchFolder, warnings } from "../support/runtime.js";

function saved(content: string | Buffer) {
  const path = join(scratchFolder(), "mcp.json");
  writeFileSync(path, content);
  return path;
}

const withShop = async (toolbay: object) => ({
  mcpServers: { shop: { url: (await httpServer("stateless")).url } },
  toolbay,
});

describe("a file", () => {
  const CLEAN = '{\n"mcpServers": { "shop": { "url": "URL" } },\n"toolbay": { "deny": ["shop_a*"] }\n}\n';
  test.each<[string, (text: string) => string | Buffer]>([
    ["with a BOM and CRLF", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["in UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
    ["with comments and trailing commas", (text) => `// Mine\n${text.replace("] }", '], /* more */ "//": "x", },')}`],
    ["of Claude Desktop", (text) => text.replace("{", '{ "globalShortcut": "", "preferences": { "a": 1 },')],
    [
      "of VS Code",
      (text) => text.replace('"mcpServers"', '"inputs": [], "servers"').replace('"url"', '"type": "http", "url"'),
    ],
    ["of VS Code's settings", (text) => text.replace(/"mcpServers"(.*),/, '"mcp": { "servers"$1 },')],
    ["with another spelling of the type", (text) => text.replace('"url"', '"type": "Streamable-HTTP", "url"')],
  ])("%s is read as a clean one", async (_, vary) => {
    const { url } = await httpServer("stateless");
    const { tools } = await start(saved(vary(CLEAN.replace("URL", url))));
    expect(tools.map(({ name }) => name)).toEqual(["shop_wait", "shop_linger", "shop_crash"]);
  });

  test("in .vscode has the folder above as its workspace", async () => {
    const folder = scratchFolder();
    mkdirSync(join(folder, ".vscode"));
    const path = join(folder, ".vscode/mcp.json");
    writeFileSync(path, JSON.stringify({ servers: { shop: { ...stdioEntry(), env: { AT: "${workspaceFolder}" } } } }));
    expect(await (await follow(path)).about()).toMatchObject({ cwd: folder, env: { AT: folder } });
  });

  test.each([
    ["", /line 1 is not valid JSON/],
    ['{\n"servers": { "a": { "command": "C:\\Users" } } }', /line 2 .*backslash/],
    ["[]", /must be an object/],
    ['{ "mcpservers": {} }', /neither "mcpServers" nor "servers"/],
    ['{ "servers": {}, "toolbay": { "deny": ["a"],\n"deny": [] } }', /line 2 repeats the key "deny"/],
    ['{ "servers": { "a b": {}, "a_b": {} } }', /would all start with a_b_/],
    ['{ "servers": {}, "toolbay": { "needApproval": [] } }', /no option needApproval. Did you mean needsApproval/],
    ['{ "servers": {}, "toolbay": { "needsApproval": "*" } }', /needsApproval must be an array/],
    ['{ "servers": {}, "toolbay": { "overrides": { "a": { "needsAproval": true } } } }', /needsAproval/],
    [
      '{ "servers": {}, "toolbay": { "notify": { "url": "http://127.0.0.1", "secret": "${UNSET}" } } }',
      /UNSET is not set/,
    ],
    ['{ "servers": {}, "toolBay": {} }', /"toolBay" would be ignored/],
    ['{ "servers": {}, "tolbay": { "deny": [] } }', /"tolbay" would be ignored/],
    ['{ "servers": {}, "needsApproval": [] }', /"needsApproval" would be ignored/],
    ['{ "servers": { "toolbay": { "deny": [] } } }', /"deny" in the server "toolbay" would be ignored/],
    ['{ "servers": { "a": { "command": "a", "needsApproval": true } } }', /in the server "a" would be ignored/],
    ["[".repeat(100_000), /nests too deeply/],
    [`{ "servers": {}, "toolbay": ${'{"a":'.repeat(2000)}0${"}".repeat(2001)}`, /nests too deeply/],
  ])("that is mistaken is refused, with the cause (%#)", async (text, cause) => {
    await expect(start(saved(text))).rejects.toThrow(cause);
  });
});

test("a file's text, given for its path, isn't printed", async () => {
  const text = JSON.stringify({ mcpServers: { shop: { command: "a", env: { KEY: "hidden" } } } });
  await expect(start(text)).rejects.toThrow(/^mcpServers takes a file's path, and not its text. Or parse it first.$/);
});

test.each([
  [{ command: "no-such-program --stdio" }, /arguments, they go in args/],
  [{ command: "a", env: { KEY: "${UNSET}" } }, /The variable UNSET is not set/],
  [{ command: "a", args: ["${input:key}"] }, /Only an editor can fill in \$\{input:key\}/],
  [{ command: "a", args: "-y" }, /args must be an array/],
  [{ command: "a", sandboxEnabled: true }, /sandbox/],
  [{ comand: "a" }, /Did you mean command.*Give it a command or a url/s],
  [{ type: "ws", url: "ws://127.0.0.1" }, /must be stdio, http or sse/],
  [{ url: "http://127.0.0.1", headers: { key: "hidden\nvalue" } }, /HTTP doesn't allow/],
])("the entry %j costs only its server", async (bad, cause) => {
  const [warned, { mcpServers }] = [warnings(), await withShop({})];
  expect((await start({ mcpServers: { bad, ...mcpServers } })).tools).toHaveLength(6);
  const said = (await warned("TOOLBAY_MCP_SERVER")).join("\n");
  expect(said).toMatch(cause);
  expect(said).not.toContain("hidden");
});

describe("the toolbay key", () => {
  const POLICY = {
    needsApproval: ["Shop.A*"],
    deny: ["*_crash", "shop_linger"],
    overrides: { shop_add: { name: "plus_ten", fixed: { b: 10 } }, shop_about: { needsApproval: false } },
    quotas: [{ name: "looks", tools: ["shop_about"], per: "all", max: 1 }],
  };

  test("gates, denies, overrides and counts", async () => {
    const { runtime } = await follow(await withShop(POLICY));
    expect(runtime.tools.list().map(({ name, approval }) => `${name} ${approval}`)).toEqual([
      "plus_ten always",
      "shop_about never",
      "shop_wait never",
      "shop_announce always",
    ]);
    const { id } = await runtime.call({ name: "plus_ten", arguments: { a: 1 } });
    expect(await runtime.approvals.approve(id, { resume: true })).toMatchObject({ value: "11" });
    await runtime.call({ name: "shop_about" });
    expect((await runtime.call({ name: "shop_about" })).error?.code).toBe("quota_exceeded");
  });

  test.each([
    { needsApproval: ["shop_ad"] },
    { deny: ["add"] },
    { search: { always: ["shop_ad"] } },
    { overrides: { shop_ad: { needsApproval: true } } },
    { quotas: [{ name: "q", tools: ["shop_ad"], per: "all", max: 1 }] },
  ])("a name that no tool has is refused: %j", async (toolbay) => {
    await expect(start(await withShop(toolbay))).rejects.toThrow(/no tool matches.*Did you mean shop_add/);
  });

  test("a glob that matches nothing is named, as is a name whose server is down", async () => {
    const [warned, config] = [warnings(), await withShop({ needsApproval: ["shpo_*", "gone_x"] })];
    await start({ ...config, mcpServers: { ...config.mcpServers, gone: { command: "no-such-program" } } });
    expect((await warned("TOOLBAY_MCP_CONFIG")).join("\n")).toMatch(/matches "shpo_\*".*matches "gone_x"/s);
  });

  const GATE = { needsApproval: true };
  const WAIVED = { "shop_a*": { needsApproval: false } };

  test.each([
    [{ overrides: { shop_wait: { name: "shop_and_wait" }, "shop_a*": GATE } }, "shop_and_wait"],
    [{ needsApproval: ["shop_add"], overrides: WAIVED }, "shop_add"],
    [{ overrides: { shop_add: GATE, ...WAIVED } }, "shop_add"],
  ])("%j gates %s", async (toolbay, name) => {
    const { runtime } = await follow(await withShop(toolbay));
    expect((await runtime.call({ name })).status).toBe("pending");
  });

  test("a tool whose name gets a suffix stays under its patterns, and no other comes under them", async () => {
    const { url, descriptions } = await httpServer("stateless");
    Object.assign(descriptions, { "a/b": "Slash.", a_b: "Plain.", 删除: "Deletes.", 查询: "Finds.", 清空: "Wipes." });
    const toolbay = { needsApproval: ["shop_a_b", "shop_删除"], deny: ["shop_清空"] };
    const { runtime } = await follow({ mcpServers: { shop: { url } }, toolbay });
    const added = runtime.tools.list().slice(-4);
    expect(added.map(({ description, approval }) => `${description} ${approval}`)).toEqual([
      "Slash. always",
      "Plain. always",
      "Deletes. always",
      "Finds. never",
    ]);
  });

  test("a quota's glob counts a tool that has been renamed", async () => {
    const quotas = [{ name: "q", tools: ["shop_*"], per: "all", max: 1 }];
    const { runtime } = await follow(await withShop({ overrides: { shop_about: { name: "info" } }, quotas }));
    await runtime.call({ name: "info" });
    expect((await runtime.call({ name: "info" })).error?.code).toBe("quota_exceeded");
  });

  test("a misspelt name withholds the tools of a server that comes up late", async () => {
    const [warned, server] = [warnings(), await httpServer("stateless")];
    await server.stop();
    const mcpServers = { shop: { url: server.url }, other: { url: server.url } };
    const { names } = await follow({ mcpServers, toolbay: { needsApproval: ["shop_ad"] } });
    await server.start();
    await eventually(async () => {
      expect((await warned("TOOLBAY_MCP_CONFIG")).join("\n")).toMatch(/"shop" are withheld.*Did you mean shop_add/);
      expect(names()).toContain("other_add");
    });
    expect(names().filter((name) => name.startsWith("shop_"))).toEqual([]);
  });

  test.each([{ servers: { deny: ["a_*"] } }, { servers: {}, requiresApproval: ["a_*"] }, { servers: {}, Deny: [] }])(
    "a policy in the wrong place is refused: %j",
    (config) => expect(start(config)).rejects.toThrow(/would be ignored/),
  );

  test("the JSON Schema has its keys, and no other", async () => {
    const schema = JSON.parse(readFileSync(join(root, "mcp.schema.json"), "utf8"));
    const fits = new Ajv({ allowUnionTypes: true }).compile(schema);
    expect(fits({ mcpServers: { a: stdioEntry(), b: { url: "${URL}" } }, toolbay: POLICY })).toBe(true);
    expect(fits({ mcpServers: {}, toolbay: { needApproval: [] } })).toBe(false);
    const taken = async (toolbay: object) => {
      const { message } = await start({ servers: {}, toolbay }).catch((error) => error);
      return /It takes (.*)\./.exec(message)?.[1]?.split(", ").sort();
    };
    expect(Object.keys(schema.properties.toolbay.properties).sort()).toEqual(await taken({ other: 1 }));
    const inCodeOnly = ["onToolResult", "requiresApproval"];
    const fields = [...Object.keys(schema.definitions.override.properties), ...inCodeOnly];
    expect(fields.sort()).toEqual(await taken({ overrides: { a: { other: 1 } } }));
  });
});
