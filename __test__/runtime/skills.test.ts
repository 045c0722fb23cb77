import { createRuntime, defineSkill, ToolbayError } from "toolbay";
import { scriptedModel } from "toolbay/testing";
import { describe, expect, test } from "vitest";
import { add, calling, fetchPage, refunds, scripted, whoami } from "../support/agent.js";
import { open } from "../support/runtime.js";

const sums = defineSkill({ name: "sums", systemPrompt: "Add.", toolNames: ["add", "whoami"], preferredTier: "fast" });
const research = defineSkill({
  name: "research",
  description: "Reads the web.",
  systemPrompt: "Cite.",
  toolNames: ["fetch_page", "whoami"],
  preferredTier: "premium",
});
const setup = { tools: [add, fetchPage, whoami], skills: [sums, research] };
const names = (request?: { tools: readonly { name: string }[] }) => request?.tools.map(({ name }) => name);

describe("in a runtime", () => {
  test("skills are registered at once or later, and checked", () => {
    const runtime = open({ ...setup, skills: [sums] });
    runtime.skills.register(research);
    expect(runtime.skills.list()).toMatchObject([sums, research]);
    expect(() => runtime.skills.register(sums)).toThrow(/duplicate/);
    expect(() => runtime.skills.register({ name: "x", tools: [] } as never)).toThrow(/tools/);
    expect(() => createRuntime({ tools: [whoami], skills: [{ name: "x", toolNames: ["whoam"] }] })).toThrow(/whoami/);
  });

  test("a provider offers and runs only the active skills' tools", async () => {
    const runtime = open(setup);
    const { tools, respond } = runtime.provider("anthropic", { skills: ["sums"] });
    expect(tools.map(({ name }) => name)).toEqual(["add", "whoami", "read_result"]);
    const { results } = await respond({ content: [{ type: "tool_use", id: "c", name: "fetch_page", input: {} }] });
    expect(results[0]?.error?.code).toBe("unknown_tool");
    expect((await runtime.call({ name: "fetch_page" }, { skills: [sums] })).error?.code).toBe("unknown_tool");
    expect((await runtime.call({ name: "whoami" }, { skills: ["sums"] })).status).toBe("ok");
    expect(() => runtime.provider("anthropic", { skills: ["reserch"] })).toThrow(/research/);
  });

  test("a misspelt one throws a ToolbayError with the core's code and details", () => {
    const misspelt = () => open(setup).provider("anthropic", { skills: ["reserch"] });
    expect(misspelt).toThrow(ToolbayError);
    const details = { nearest: expect.arrayContaining(["research"]) };
    expect(misspelt).toThrow(expect.objectContaining({ code: "not_found", details }));
  });
});

describe("in an ask", () => {
  test("they choose the tools, the prompt and the tier", async () => {
    const fast = scriptedModel(["Fast.", "Fast."]);
    const { agent, model } = scripted(["Default.", "Default."], { ...setup, system: "Help.", tiers: { fast } });
    const texts = [];
    for (const skills of [["sums"], [sums, "research"], ["research"], []])
      texts.push((await agent.ask("Go.", { skills })).text);
    expect(texts).toEqual(["Fast.", "Fast.", "Default.", "Default."]);
    expect([...fast.requests, ...model.requests].map((request) => [request.system, names(request)?.join()])).toEqual([
      ["Help.\n\nAdd.", "add,whoami,read_result"],
      ["Help.\n\nAdd.\n\nCite.", "add,fetch_page,whoami,read_result"],
      ["Help.\n\nCite.", "fetch_page,whoami,read_result"],
      ["Help.", "add,fetch_page,whoami,read_result"],
    ]);
  });

  test("a tool outside them can't be called or suggested, unless the ask brings it", async () => {
    const { agent } = scripted(({ results }) => results[0]?.content ?? calling("fetch_page"), setup);
    const refused = await agent.ask("Go.", { skills: ["sums"] });
    expect(refused.calls[0]?.error?.code).toBe("unknown_tool");
    expect(refused.text.split("fetch_page")).toHaveLength(2);
    expect((await agent.ask("Go.", { skills: ["sums"], tools: [fetchPage] })).calls[0]?.status).toBe("ok");
  });

  test("a misspelt one fails with the nearest, before the model is asked", async () => {
    const { agent, model } = scripted([], setup);
    await expect(agent.ask("Go.", { skills: ["reserch"] })).rejects.toThrow(/research/);
    expect(model.requests).toEqual([]);
  });

  test("they still hold after a pause", async () => {
    const skills = [{ name: "billing", toolNames: ["refund"] }];
    const options = { tools: [refunds().refund, add], skills, approval: "pause" };
    const { agent, model } = scripted([calling("refund", { cents: 1 }), "Paid."], options);
    const { state, calls } = await agent.ask("Go.", { skills });
    await agent.runtime.approvals.approve(calls[0]?.id as string);
    await agent.resume(state as never);
    expect(names(model.requests[1])).toEqual(["refund", "read_result"]);
  });
});
