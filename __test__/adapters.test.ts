// What holds of the three adapters with no framework running.
import { cpSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { defineSkill } from "toolbay";
import { toAiSdk } from "toolbay/ai-sdk";
import { toLangChain } from "toolbay/langchain";
import { toOpenAIAgents } from "toolbay/openai-agents";
import { expect, test } from "vitest";
import { shop } from "./support/adapter-contract.js";
import { collect, exec, root, scratchFolder, script } from "./support/runtime.js";

test.each([toAiSdk, toOpenAIAgents, toLangChain])("%o refuses what it would otherwise ignore", (adapt) => {
  const { runtime } = shop();
  const refuses = (source: unknown, options: unknown, message: RegExp) =>
    expect(() => adapt(source as never, options as never)).toThrow(message);
  refuses({}, {}, /takes a runtime or an array of tools/);
  refuses(runtime, { tenantID: "acme" }, /no tenantID/);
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

test("a call that was admitted and never run is let go", async () => {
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
     for (let round = 0; round < 3; round++) await new Promise((done) => setTimeout(done, 10)).then(gc);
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
