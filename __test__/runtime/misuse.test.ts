// What the functions for tool authors, agents and frameworks do with an argument of the wrong type.
import { bindTool, component, createRuntime, defineSkill, defineTool, media, ToolError, tool } from "toolbay";
import { Agent, Brick, Structure } from "toolbay/agent";
import { toAiSdk } from "toolbay/ai-sdk";
import { builtinTools } from "toolbay/builtins";
import { B } from "toolbay/compat";
import { createMcpHandler, mcpTools, serveMcp } from "toolbay/mcp";
import { toOpenAIAgents } from "toolbay/openai-agents";
import { scriptedModel } from "toolbay/testing";
import { afterAll, expect, test } from "vitest";
import { script } from "../support/runtime.js";

const runtime = createRuntime();
afterAll(() => runtime.close());
const agent = new Agent({ model: scriptedModel(() => "Hi."), runtime });
const brick = new Brick({ intelligence: agent }).program({ name: "p", steps: [{ actions: [{ method() {} }] }] });
const packaged = { package: "p", version: "1.0.0", entry: ".", export: "t" };
const client = {
  request: async () => ({}),
  callTool: async () => ({}),
  getServerCapabilities: () => ({}),
  transport: {},
};
const saying = (step: never) => scriptedModel([step]).doStream({ prompt: [] });

type Use = (wrong: never) => unknown;
const withEach = (name: string, keys: string, use: Use) =>
  Object.fromEntries(
    keys.split(" ").map((key): [string, Use] => [`${name}'s ${key}`, (x) => use({ [key]: x } as never)]),
  );

const USES: Record<string, Use> = {
  tool,
  defineTool,
  defineSkill,
  component,
  builtinTools,
  scriptedModel,
  toAiSdk,
  mcpTools,
  createMcpHandler,
  "a factory": tool({ name: "t", execute() {} }),
  "component's options": (x) => component("a.wasm", x),
  "bindTool's options": (x) => bindTool({ name: "t" }, packaged, x),
  "ToolError's options": (x) => ToolError.failed("No.", x),
  media: (x) => media(x, "image/png"),
  Agent: (x) => new Agent(x),
  ask: (x) => agent.ask(x),
  stream: (x) => agent.stream("Hi.", x).result,
  resume: (x) => agent.resume(x),
  close: (x) => agent.close(x),
  "sessions.create": (x) => agent.sessions.create(x),
  Brick: (x) => new Brick(x),
  "brick.run": (x) => brick.run(x),
  "brick.use": (x) => brick.use([x]),
  "structure.remove": (x) => new Structure().remove(x),
  "B.ai.call": B.ai.call,
  "the AI SDK's pausedCall": (x) => toAiSdk(runtime).pausedCall(x),
  "OpenAI Agents' pausedCall": (x) => toOpenAIAgents(runtime).pausedCall(x),
  wrapModel: (x) => toOpenAIAgents(runtime).wrapModel(x),
  "an MCP handler's fetch": (x) => createMcpHandler(runtime).fetch(x),
  "a scripted call": (x) => saying({ calls: [x] } as never),
  ...withEach("a scripted step", "text calls usage", saying),
  ...withEach("bindTool", "from", (x) => bindTool({ name: "t" }, packaged, x)),
  ...withEach("Structure", "name bricks", (x) => new Structure(x)),
  ...withEach("brick.run", "tenantId onToolCall", (x) => brick.run("p", {}, x)),
  ...withEach("an adapter", "approver skills", (x) => toAiSdk(runtime, x)),
  ...withEach("an MCP handler", "name elicit sampling onError identify", (x) => createMcpHandler(runtime, x)),
  ...withEach("serveMcp", "streams transport", (x) => serveMcp(runtime, x)),
  ...withEach("mcpTools", "filter signal", (x) => mcpTools(client, x)),
};

test.each(Object.entries(USES))("%s refuses it with a code", async (_, use) => {
  for (const wrong of [null, 7, 7n, Symbol("wrong")]) {
    await expect((async () => use(wrong as never))(), String(wrong)).rejects.toMatchObject({
      name: "ToolbayError",
      code: expect.stringMatching(/^invalid_(argument|definition)$/),
    });
  }
});

test("an options schema that rejects or throws is refused, and leaves nothing unhandled", async () => {
  const { code, stdout, stderr } = await script(
    `import { tool } from "toolbay/define";
     import * as v from "valibot";
     import { z } from "zod";
     const throws = () => { throw new Error("no"); };
     const rejects = async () => throws();
     for (const options of [
       z.object({ key: z.string().refine(rejects) }),
       z.object({ key: z.string().transform(rejects) }),
       z.object({ key: z.string().refine(throws) }),
       v.objectAsync({ key: v.pipeAsync(v.string(), v.checkAsync(rejects)) }),
       v.object({ key: v.pipe(v.string(), v.check(throws)) }),
     ]) {
       try { tool({ name: "t", options, execute() {} })({ key: "k" }); } catch (error) { console.log(error.code); }
     }`,
  );
  expect([code, stderr, stdout]).toEqual([0, "", "invalid_definition\n".repeat(5)]);
});

test("a runtime of a version with other internals is refused by name", () => {
  const older = { ...runtime, [Symbol.for("toolbay.runtime")]: { records: async () => [] } };
  expect(() => createMcpHandler(older)).toThrow(/made by another version of Toolbay/);
  expect(() => toAiSdk(older)).toThrow(/made by another version of Toolbay/);
});
