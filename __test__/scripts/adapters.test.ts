import { describe, expect, test } from "vitest";
import { chatModel } from "../support/chat-model.js";
import { CHATS, langChainChat, told } from "../support/chats.js";
import { REFUND_ALL, REFUND_ONE, shop } from "../support/orders.js";

const modelFor = (code: string) => chatModel([["call_a1b2c3d4e5", "run_script", { code }]]);
const options = { sessionId: "s" };

describe.each(CHATS)("in %s", (name, start) => {
  test("the caller's hook judges a script's calls", async () => {
    const { runtime, ran } = shop();
    const model = await modelFor(REFUND_ALL);
    const onToolCall = ({ name }: { name: string }) =>
      name === "refund" ? ({ action: "deny", reason: "No." } as const) : undefined;
    await start(runtime, model, { options: { onToolCall } }).say("Go.");
    expect([told(model), ran]).toEqual([["denied,denied,denied"], ["list"]]);
  });

  if (name === "LangChain") return;
  test("a script that waits is continued for a later request", async () => {
    const { runtime, ran, approveAll } = shop();
    const model = await modelFor(REFUND_ONE);
    const chat = start(runtime, model, { options: { ...options, trustApprovals: true, onToolCall: () => undefined } });
    expect(await chat.say("Go.")).toEqual([]);
    expect(told(model)[0]).toContain("waiting for approval");
    await approveAll();
    await chat.say("Now?");
    expect(JSON.stringify(model.requests.at(-1)?.messages)).toContain("Sent: refunded a");
    expect(ran).toEqual(["list", "a"]);
  });
});

describe("a graph", () => {
  test("is interrupted for each of a script's calls, and an answer reaches only its own", async () => {
    const { runtime, ran, waiting } = shop();
    const model = await modelFor(REFUND_ALL);
    const chat = langChainChat(runtime, model);
    const first = await chat.say("Go.");
    const [a, b] = (await waiting()).map(({ id }) => id);
    expect(first).toEqual([a]);
    expect(await chat.answer(true)).toEqual([b]);
    const third = await chat.answer(false);
    expect(third).toEqual((await waiting()).map(({ id }) => id));
    expect(await chat.answer(undefined)).toEqual(third);
    expect(await chat.answer(true)).toEqual([]);
    expect([told(model), ran]).toEqual([["refunded a,denied,refunded c"], ["list", "a", "c"]]);
  });

  test("gets the result of a script that was finished elsewhere", async () => {
    const { runtime, ran } = shop();
    const model = await modelFor(REFUND_ONE);
    const chat = langChainChat(runtime, model);
    const [id = ""] = await chat.say("Go.");
    await runtime.approvals.approve(id, { resume: true });
    await chat.answer(undefined);
    expect([told(model), ran]).toEqual([["Sent: refunded a"], ["list", "a"]]);
  });
});
