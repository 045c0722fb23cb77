// What holds of the three adapters with no framework running.
import { cpSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { defineSkill, defineTool } from "toolbay";
import { toAiSdk } from "toolbay/ai-sdk";
import { toLangChain } from "toolbay/langchain";
import { toOpenAIAgents } from "toolbay/openai-agents";
import { expect, onTestFinished, test, vi } from "vitest";
import { shop } from "../support/adapter-contract.js";
import { collect, exec, latch, open, root, scratchFolder, script } from "../support/runtime.js";

test.each([toAiSdk, toOpenAIAgents, toLangChain])("%o refuses what it would otherwise ignore", (adapt) => {
  const { runtime } = shop();
  const refuses = (source: unknown, options: unknown, message: RegExp) =>
    expect(() => adapt(source as never, options as never)).toThrow(message);
  refuses({}, {}, /takes a runtime or an array of tools/);
  refuses(runtime, { tenantID: "acme" }, /no option tenantID/);
  refuses(runtime, { tenantId: "" }, /tenantId must be/);
  refuses(runtime, { trustApprovals: "false" }, /trustApprovals must be true or false/);
  refuses(runtime, { caller: { tenantId: "acme" } }, /caller must be a function/);
  refuses(runtime, { skills: ["nothing"] }, /nothing/);
});

test.each([toAiSdk, toOpenAIAgents, toLangChain])("%o gives the active skills' prompt", (adapt) => {
  const { runtime } = shop({ skills: [defineSkill({ name: "sums", systemPrompt: "Add.", toolNames: ["math.add"] })] });
  expect([adapt(runtime, { skills: ["sums"] }).systemPrompt, adapt(runtime).systemPrompt]).toEqual(["Add.", undefined]);
});

test.each([undefined, { tenant: "acme" }])("a caller that gives %o runs nothing", async (given) => {
  const { runtime, hooked } = shop();
  const { whoami } = toAiSdk(runtime, { caller: () => given as never }).tools;
  await expect(collect(whoami.execute({}, { toolCallId: "c1", messages: [] }))).rejects.toThrow(/what caller returns/);
  expect(hooked).toEqual([]);
});

test("a turn whose calls run one at a time is capped too, and a small result waits for no other", async () => {
  const slow = latch<string>();
  const say = defineTool({
    name: "say",
    parallel: true,
    input: { properties: { bytes: { type: "integer" } } },
    execute: ({ bytes }) => (bytes ? "x".repeat(bytes) : slow),
  });
  const { tools } = toAiSdk(open({ tools: [say], results: { turnBytes: 5000 } }));
  const messages = [{ role: "user", content: "Go." }];
  const sizeOf = async (bytes: number, at: number) =>
    (await collect(tools.say.execute({ bytes }, { toolCallId: `c${at}`, messages }))).at(-1)?.content.length ?? 0;

  const last = sizeOf(0, 0);
  expect(await sizeOf(10, 1)).toBe(10);
  slow.release("Done.");
  await last;
  const areWhole = [];
  for (let at = 2; at < 12; at++) areWhole.push((await sizeOf(2000, at)) === 2000);
  expect(areWhole).toEqual([true, true, ...Array(8).fill(false)]);
});

test("a large result stops waiting for the rest of its turn when its signal fires", async () => {
  const slow = latch<string>();
  const ended = latch<string>();
  const runtime = open({
    tools: [
      defineTool({ name: "slow", parallel: true, execute: () => slow }),
      defineTool({ name: "large", parallel: true, execute: () => "x".repeat(2000) }),
    ],
  });
  runtime.on("tool_result", ({ id }) => ended.release(id));
  const { tools } = toAiSdk(runtime);
  const messages = [{ role: "user", content: "Go." }];
  const stop = new AbortController();
  const other = collect(tools.slow.execute({}, { toolCallId: "c1", messages }));
  const large = collect(tools.large.execute({}, { toolCallId: "c2", messages, abortSignal: stop.signal }));

  await ended;
  stop.abort();
  expect((await large).at(-1)).toMatchObject({ status: "ok", content: expect.stringContaining("read_result") });
  slow.release("Done.");
  await other;
});

test("a turn is weighed under fake timers", async () => {
  const { tools } = toAiSdk(open({ tools: [defineTool({ name: "large", execute: () => "x".repeat(2000) })] }));
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const replies = await collect(tools.large.execute({}, { toolCallId: "c1", messages: [] }));
  expect(replies.at(-1)?.content).toHaveLength(2000);
});

test("a call that was prepared and never run is released", async () => {
  const { stdout, stderr } = await script(
    `import { createRuntime, defineTool } from "toolbay";
     import { toAiSdk } from "toolbay/ai-sdk";
     const runtime = createRuntime({ tools: [defineTool({ name: "t", description: "d", execute() {} })] });
     const { tools } = toAiSdk(runtime, { caller: (locals) => ({ locals }) });
     const abandon = async (locals) => {
       await tools.t.needsApproval({}, { toolCallId: "c", messages: [], context: locals });
       return new WeakRef(locals);
     };
     const kept = await abandon({});
     for (let round = 0; round < 3; round++) await new Promise((done) => setTimeout(done, 10)).then(() => gc());
     console.log(kept.deref(), Object.keys(tools).join());`,
    "--expose-gc",
  );
  expect(stdout + stderr).toBe("undefined t,read_result\n");
});

test("each can be required without its framework, and then gives the install command", async () => {
  const app = scratchFolder();
  const installed = join(app, "node_modules/toolbay");
  for (const name of ["dist", "package.json"]) cpSync(join(root, name), join(installed, name), { recursive: true });
  for (const name of readdirSync(root).filter((name) => name.endsWith(".node"))) {
    symlinkSync(join(root, name), join(installed, name));
  }
  const source = `
    require("toolbay/ai-sdk").toAiSdk([]);
    require("toolbay/openai-agents").toOpenAIAgents([]);
    const { toLangChain } = require("toolbay/langchain");
    try { toLangChain([]); } catch (error) { console.log(error.code, error.message); }`;
  const { code, stdout, stderr } = await exec(process.execPath, ["--eval", source], {
    cwd: app,
    env: { ...process.env, NODE_PATH: "" },
  });
  expect(code, stderr).toBe(0);
  expect(stderr).toMatch(/npm install ai\n[\s\S]*npm install @openai\/agents\n/);
  expect(stdout).toMatch(/^missing_dependency .*npm install langchain @langchain\/core @langchain\/langgraph/);
});
