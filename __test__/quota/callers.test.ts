import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Client, InMemoryTransport } from "@modelcontextprotocol/client";
import type { Quota } from "toolbay";
import { serveMcp } from "toolbay/mcp";
import { expect, onTestFinished, test } from "vitest";
import { add, calling, scripted } from "../support/agent.js";
import { handle } from "../support/api.js";
import { budget, till } from "../support/quotas.js";
import { root, scratchFolder, toolbay } from "../support/runtime.js";

const QUOTAS: Quota[] = [
  budget({ tools: ["pay"], over: "defer" }),
  { name: "everyone", per: "all", max: 3 },
  { name: "loops", per: "run", sameInput: true, max: 3 },
];

test("an agent's runs each have an allowance, and its model is told of a denial", async () => {
  const turn = calling("add", { a: 1, b: 2 });
  const quotas = [{ name: "loops", per: "run", sameInput: true, max: 1 }] as const;
  const { agent, model } = scripted([turn, turn, "Stuck.", turn, "Three."], { tools: [add], quotas });
  expect((await agent.ask("Add.")).calls.map(({ status }) => status)).toEqual(["ok", "denied"]);
  expect(model.requests[2]?.results.at(-1)).toMatchObject({ isError: true, content: expect.stringContaining("loops") });
  expect((await agent.ask("Add.")).calls).toMatchObject([{ status: "ok" }]);
});

test("an MCP client is told of a denial", async () => {
  const { runtime } = till([budget()]);
  const [ours, theirs] = InMemoryTransport.createLinkedPair();
  const [server, client] = [serveMcp(runtime, { transport: ours }), new Client({ name: "desk", version: "1" })];
  onTestFinished(() => server.close());
  await client.connect(theirs);
  const pay = () => client.callTool({ name: "pay", arguments: { cents: 60 } });
  expect((await pay()).isError).toBeFalsy();
  expect(await pay()).toMatchObject({ isError: true, content: [{ text: expect.stringContaining("Try again in") }] });
});

test("the HTTP API charges a key's calls, and shows the use that the key may see", async () => {
  const { as, acme } = await handle(till(QUOTAS).runtime);
  const [ann, plain, other] = [
    await as({ userId: "ann" }),
    await as({ scopes: ["call"] }),
    await as({ tenantId: "b" }),
  ];
  const pay = async (cents: number) => (await ann.post("/v1/calls", { name: "pay", arguments: { cents } })).body;
  await pay(70);
  const { id } = await pay(40);
  expect((await acme.get("/v1/approvals")).body.approvals).toMatchObject([
    { heldFor: [{ gate: "quota", name: "budget" }] },
  ]);
  await acme.post(`/v1/calls/${id}/approve`);
  await acme.until(`/v1/calls/${id}`, "ok");
  await pay(0);
  expect(await pay(0)).toMatchObject({ status: "denied", error: { code: "quota_exceeded" } });

  const { quotas } = (await ann.get("/v1/quotas")).body;
  expect(quotas).toMatchObject(QUOTAS);
  expect(quotas.map(({ used }: { used?: number }) => used)).toEqual([110, undefined, undefined]);
  expect((await acme.get("/v1/quotas?userId=ann")).body.quotas[0].used).toBe(110);
  expect((await other.get("/v1/quotas?userId=ann")).body.quotas[0].used).toBe(0);
  for (const client of [ann, plain]) expect((await client.get("/v1/quotas?userId=bob")).status).toBe(403);
});

test("the CLI shows a caller's use, and the quota that holds a call", async () => {
  const folder = scratchFolder();
  const [module, store] = [join(folder, "app.mjs"), join(folder, "calls.db")];
  writeFileSync(
    module,
    `import { createRuntime, defineTool } from "${pathToFileURL(join(root, "dist/index.js"))}";
     const input = { type: "object", properties: { cents: { type: "number" } } };
     const tools = [defineTool({ name: "pay", input, execute: () => 1 })];
     export default createRuntime({ tools, store: process.env.TOOLBAY_STORE, quotas: ${JSON.stringify(QUOTAS)} });`,
  );
  const show = (...flags: string[]) => toolbay(["quotas", module, "--store", store, "--user", "ann", ...flags]);
  expect(await show()).toMatchObject({ code: 1, stderr: expect.stringContaining("There is no store") });

  const { pay } = till(QUOTAS, { store });
  await pay(70.5, { userId: "ann" });
  const { id } = await pay(40, { userId: "ann" });
  expect((await show()).stdout).toMatch(
    /budget +user +70.5 +100 +86400 s +defer +pay\neveryone +all +1 +3 .*\nloops +run, input +- /,
  );
  expect(JSON.parse((await show("--json", "--tenant", "b")).stdout)[0]).toMatchObject({ used: 0, max: 100 });
  expect((await toolbay(["approvals", "show", id, "--store", store])).stdout).toMatch(/Held for +quota: budget\n/);
});
