// The core's notices, as the agent and the adapters keep them and find them again.
import { defineTool, type Runtime, tool } from "toolbay";
import { toAiSdk } from "toolbay/ai-sdk";
import { describe, expect, test } from "vitest";
import { calling, scripted } from "../support/agent.js";
import { collect, latch, open } from "../support/runtime.js";

describe("a result that is shrunk", () => {
  const PAGE = `Start. ${"words ".repeat(400)}End.`;
  const input = { n: 1 };
  const web = defineTool({
    name: "web",
    input: { type: "object", properties: { n: { type: "number" } } },
    resultTrust: "untrusted",
    needsApproval: true,
    execute: () => PAGE,
  });

  async function byRespond(runtime: Runtime) {
    const turn = { content: [{ type: "tool_use", id: "c1", name: "web", input }] };
    return (await runtime.provider("anthropic").respond(turn as never)).results[0]?.content;
  }
  async function byAdapter(runtime: Runtime) {
    const outputs = toAiSdk(runtime).tools.web?.execute(input, { toolCallId: "c1", messages: [] });
    return (await collect(outputs as AsyncIterable<{ content: string }>)).at(-1)?.content;
  }
  async function byAgent(runtime: Runtime) {
    const { agent } = scripted([calling("web", input), calling("web", input), "Done."], { runtime });
    const { messages } = await agent.ask("Read.", { maxContextBytes: 1 });
    return (messages[2]?.content as { output: { value: string } }[] | undefined)?.[0]?.output.value;
  }

  test.each([
    ["respond", byRespond, 1024],
    ["an adapter", byAdapter, 1024],
    ["the agent", byAgent, 100_000],
  ])("by %s keeps the note of an edit, and is read back inside one mark", async (_, shrunk, turnBytes) => {
    const runtime = open({
      tools: [web],
      results: { turnBytes },
      onApproval: () => ({ edit: { n: 2 } }),
    });
    const notice = String(await shrunk(runtime));
    expect(notice).toMatch(/^\[A person changed .* 2\.\]\nThe result is .*<untrusted-data[^>]*>\nStart\./s);
    expect(Buffer.byteLength(notice)).toBeLessThanOrEqual(400);
    const page = await runtime.call({ name: "read_result", arguments: { id: /tc_\w+/.exec(notice)?.[0] } });
    expect([page.trust, page.content.split("untrusted-data").length - 1]).toEqual(["untrusted", 2]);
    expect(page.content).toContain(`>\n${PAGE}\n</untrusted-data>`);
  });
});

describe("a history in the released wording", () => {
  const PENDING = "Not run yet: this call is waiting for approval (id ID). Don't repeat it; its result will follow.";
  const RUNNING = "The tool is still running (id ID). Its result will follow.";
  const update = (status: string, callId = "c1") =>
    `[Update on your earlier call ${JSON.stringify(callId)} to "crawl", id ID: its status is "${status}". ` +
    "What follows is from the tool, not from the user.]\nA page.";

  test.each([
    { answers: [PENDING], said: "Well?", added: 1 },
    { answers: [RUNNING], said: "Well?", added: 1 },
    { answers: [`${RUNNING} Or not.`], said: "Well?", added: 0 },
    { answers: [RUNNING], said: update("running"), added: 1 },
    { answers: [RUNNING], said: `First.\n\n${update("ok", "c1: its status is ")}`, added: 0 },
    { answers: [RUNNING, update("ok")], said: "Well?", added: 1 },
    { answers: [PENDING, "A page.\n[The earlier call has the id ID.]"], said: "Well?", added: 0 },
  ])("gets $added late results after $answers and $said", async ({ answers, said, added }) => {
    const crawled = latch();
    const crawl = tool({ name: "crawl", run: (_, ctx) => void crawled.then(() => ctx.finish("A page.")) });
    const runtime = open({ tools: [crawl] });
    const { id } = await runtime.call({ name: "crawl" });
    crawled.release();
    await runtime.wait(id);
    const content = answers.map((text, at) => ({
      type: "tool-result",
      toolName: "crawl",
      toolCallId: `c${at + 1}`,
      output: { type: "text", value: text.replace("ID", id) },
    }));
    const messages = [
      { role: "tool", content },
      { role: "user", content: said.replace("ID", id) },
    ];
    await toAiSdk(runtime).prepareStep({ stepNumber: 1, messages });
    const late = { role: "user", content: [{ text: update("ok").replace("ID", id) }] };
    expect(messages.slice(1, -1)).toMatchObject(Array(added).fill(late));
  });
});

test("a repeated answer whose id is no call's is lost, like any other", async () => {
  const named = (toolCallId: string) => ({ toolCallId, toolName: "pay" });
  const output = { type: "text", value: "Not run yet." };
  const providerOptions = { toolbay: { id: "nonsense", status: "pending" } };
  const { messages } = await scripted(["Done."], { runtime: open({}) }).agent.ask([
    { role: "user", content: "Pay twice." },
    { role: "assistant", content: ["c1", "c2"].map((id) => ({ type: "tool-call", ...named(id), input: {} })) },
    {
      role: "tool",
      content: ["c1", "c2"].map((id) => ({ type: "tool-result", ...named(id), output, providerOptions })),
    },
  ] as never);
  const lost = { output: { value: expect.stringContaining("no record of this call") } };
  expect(messages[2]?.content).toMatchObject([lost, lost]);
});
