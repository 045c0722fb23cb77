// The environments of tools that only one ask or session has.
import { type Environment, tool } from "toolbay";
import { expect, test } from "vitest";
import { calling, scripted } from "../support/agent.js";
import { script } from "../support/runtime.js";

test("are closed with the runtime, once each", async () => {
  const closed: string[] = [];
  const env: Environment = {
    name: "far",
    open: ({ name }) => ({ run: (_, { finish }) => finish(name), close: async () => void closed.push(name) }),
  };
  const placed = (name: string) => [tool({ name, execute() {} })({ env })];
  const { agent } = scripted([calling("asked"), "Done."], { tools: placed("own") });
  await agent.sessions.create({ tools: placed("kept") });
  expect((await agent.ask("Go.", { tools: placed("asked") })).calls).toMatchObject([{ value: "asked" }]);
  await agent.close();
  await agent.close();
  expect(closed.sort()).toEqual(["asked", "kept", "own"]);
});

test("don't pile up in a runtime that stays open, but last while a call waits for them", async () => {
  const { stdout, stderr } = await script(
    `import { tool } from "toolbay";
     import { Agent } from "toolbay/agent";
     import { scriptedModel } from "toolbay/testing";
     const closed = [];
     const open = ({ name }) => ({ run: (_, { finish }) => finish(name), close: async () => void closed.push(name) });
     const agent = new Agent({ model: scriptedModel(({ prompt, results }) => results[0] ? "Done." : { calls: [{ name: prompt }] }) });
     const ask = async (name, needsApproval) => {
       const tools = [tool({ name, needsApproval, execute() {} })({ env: { name: "far", open } })];
       return (await agent.ask(name, { tools })).calls[0].id;
     };
     const parked = await ask("parked", true);
     await ask("over", false);
     for (let round = 0; round < 200 && closed.length === 0; round++) await new Promise((done) => setTimeout(done, 10)).then(() => gc());
     console.log(closed.join(), (await agent.runtime.approvals.approve(parked, { resume: true })).value);`,
    "--expose-gc",
  );
  expect(stdout, stderr).toBe("over parked\n");
});
