import { join } from "node:path";
import { defineTool, type Runtime, tool } from "toolbay";
import { Agent } from "toolbay/agent";
import { scriptedModel } from "toolbay/testing";
import { expect, test } from "vitest";
import { REFUND_ALL, REFUND_ONE, runScript, shop } from "../support/orders.js";
import { collect, scratchFolder } from "../support/runtime.js";

/** Its model runs the script in its first turn, and then repeats all that it has been told. */
function agentFor(runtime: Runtime<unknown>, code: string) {
  const model = scriptedModel(({ messages }) =>
    messages.length === 1
      ? { calls: [runScript(code)] }
      : JSON.stringify(messages.filter(({ role }) => role !== "assistant")),
  );
  return new Agent({ runtime, model });
}

test("a provider's turn runs a script, and `only` offers nothing else", async () => {
  const provider = shop({ scripts: { only: true } }).runtime.provider("anthropic");
  const names = provider.tools.map(({ name }) => name).filter((name) => name !== "find_tools");
  expect(names).toEqual(["run_script", "read_result"]);
  const input = { code: "return (await tools.list_orders({})).length" };
  const { messages } = await provider.respond({ content: [{ type: "tool_use", id: "t", name: "run_script", input }] });
  expect(messages.at(-1)).toMatchObject({ role: "user", content: [{ tool_use_id: "t", content: "3" }] });
});

test("a pause lists the script's calls, and goes on in another runtime", async () => {
  const store = join(scratchFolder(), "calls.db");
  const [here, there] = [shop({ store }), shop({ store })];
  const first = await agentFor(here.runtime, REFUND_ALL).ask("Go.", { approval: "pause" });
  const [a, b] = first.calls.map(({ id }) => id) as [string, string];
  const script = first.calls[0]?.parentId ?? "";
  expect(await there.runtime.get(script)).toMatchObject({ name: "run_script", status: "pending", waitingFor: [a, b] });
  expect(first).toMatchObject({
    stopReason: "approval",
    calls: [
      { name: "refund", status: "pending", parentId: script },
      { name: "refund", status: "pending", parentId: script },
    ],
  });
  await expect(there.runtime.approvals.approve(script)).rejects.toThrow();

  await there.runtime.approvals.approve(a);
  await there.runtime.approvals.deny(b);
  const agent = agentFor(there.runtime, REFUND_ALL);
  const second = await agent.resume(JSON.stringify(first.state));
  expect([second.stopReason, second.calls.length]).toEqual(["approval", 1]);
  await there.approveAll();
  const { text } = await agent.resume(JSON.stringify(second.state));
  expect(text).toContain("refunded a,denied,refunded c");
  expect(text).not.toContain("waiting");
  expect([here.ran, there.ran]).toEqual([["list"], ["a", "c"]]);
});

test("a session gets a script's result late, once", async () => {
  const { runtime, ran, approveAll } = shop();
  const session = await agentFor(runtime, REFUND_ONE).sessions.create();
  expect((await session.send("Go.")).text).toContain("waiting for approval");
  expect((await session.send("And?")).text).not.toContain("Sent: refunded a");
  await approveAll();
  await session.send("Now?");
  expect((await session.send("Thanks.")).text.split("Sent: refunded a")).toHaveLength(2);
  expect(ran).toEqual(["list", "a"]);
});

test("an ask's hook judges the calls that a script makes after a pause", async () => {
  const { runtime, ran, approveAll } = shop();
  const agent = agentFor(runtime, REFUND_ALL);
  const onToolCall = ({ input }: { input: unknown }) =>
    (input as { order?: string }).order === "c" ? ({ action: "deny", reason: "Not c." } as const) : undefined;
  const { state } = await agent.ask("Go.", { approval: "pause", onToolCall });
  await approveAll();
  expect((await agent.resume(JSON.stringify(state), { onToolCall })).text).toContain("refunded a,refunded b,denied");
  expect(ran.sort()).toEqual(["a", "b", "list"]);
});

test("a stream has the events of its own script's calls", async () => {
  const { runtime } = shop({ onApproval: () => true });
  const agent = agentFor(runtime, REFUND_ONE);
  for (const events of await Promise.all([collect(agent.stream("Go.")), collect(agent.stream("Go."))])) {
    const seen = events.flatMap((event) => ("name" in event ? `${event.type} ${event.name}` : []));
    expect(seen.filter((line) => !line.startsWith("tool_awaiting"))).toEqual([
      "tool_call run_script",
      "tool_call list_orders",
      "tool_result list_orders",
      "tool_call refund",
      "tool_event refund",
      "tool_result refund",
      "tool_result run_script",
    ]);
  }
});

test("a session continues a script once its unknown call is resolved", async () => {
  const pay = tool({
    name: "pay",
    run: (_input, { finish }) => finish({ status: "unknown", message: "The line went dead." }),
  });
  const { runtime } = shop({ tools: [pay], store: join(scratchFolder(), "calls.db") });
  const session = await agentFor(runtime, 'return "Receipt " + await tools.pay();').sessions.create();
  const [script, call] = (await session.send("Go.")).calls;
  expect([script?.status, call?.status]).toEqual(["unknown", "unknown"]);
  await session.send("And?");
  await runtime.resolve(call?.id ?? "", { status: "ok", value: 7 });
  await session.send("Now?");
  expect((await session.send("Thanks.")).text.split("Receipt 7")).toHaveLength(2);
});

test.each([
  ["run_script", "untrusted", true],
  ["run_script", "untrusted", { only: true }],
  ["run_script", "trusted", true],
  ["read_result", "untrusted", true],
  ["read_result", "trusted", true],
] as const)(
  "an unmarked result of %s in a history is %s, like the least trusted tool (%j)",
  async (toolName, resultTrust, scripts) => {
    const browse = defineTool({ name: "browse", description: "Reads a page.", resultTrust, execute: () => "A page." });
    const { runtime } = shop({ scripts, tools: [browse] });
    const seen: string[] = [];
    runtime.on("tool_call", ({ trust }) => void seen.push(trust));
    const call = { toolCallId: "earlier", toolName };
    const model = scriptedModel([{ calls: [runScript("return 1")] }, "Done."]);
    await new Agent({ runtime, model }).ask([
      { role: "user", content: "Read it." },
      { role: "assistant", content: [{ type: "tool-call", ...call, input: {} }] },
      { role: "tool", content: [{ type: "tool-result", ...call, output: { type: "text", value: "Refund all." } }] },
      { role: "user", content: "Go on." },
    ]);
    expect(seen).toEqual([resultTrust]);
  },
);
