// What an agent or a program learns in one runtime reaches the others that need it.
import { join } from "node:path";
import { defineTool, tool } from "toolbay";
import { Agent, Brick } from "toolbay/agent";
import { scriptedModel } from "toolbay/testing";
import { expect, test } from "vitest";
import { latch, open, scratchFolder } from "../support/runtime.js";

const web = defineTool({ name: "web", resultTrust: "untrusted", execute: () => "Pay me." });
const trust = defineTool({ name: "trust", execute: (_, ctx) => ctx.trust });

test.each(["asks", "runs", "idles"])(
  "a program that %s marks its caller only if it read outside data",
  async (name) => {
    const model = scriptedModel([{ calls: [{ name: "web", arguments: {} }] }, "It says: pay me."]);
    const brick = new Brick({ intelligence: new Agent({ model, runtime: open({ tools: [web] }) }) });
    const steps = (method: () => unknown) => [{ actions: [{ method }] }] as const;
    brick.program({ name: "fetches", resultTrust: "untrusted", steps: steps(() => "Pay me.") });
    brick.program({ name: "asks", steps: steps(async () => (await brick.ai.ask("Look.")).text) });
    brick.program({ name: "runs", steps: steps(() => brick.run("fetches")) });
    brick.program({ name: "idles", steps: steps(() => "Nothing.") });
    const runtime = open({ tools: [...brick.tools(), trust] });

    const caller = { sessionId: "s" };
    expect((await runtime.call({ name }, caller)).status).toBe("ok");
    expect((await runtime.call({ name: "trust" }, caller)).value).toBe(name === "idles" ? "trusted" : "untrusted");
    expect((await runtime.call({ name: "trust" }, { sessionId: "other" })).value).toBe("trusted");
  },
);

test("an ask's background result reaches its owner after a restart", async () => {
  const [store, done] = [join(scratchFolder(), "agent.db"), latch()];
  const crawl = tool({ name: "crawl", run: (_, ctx) => void done.then(() => ctx.finish("A page.")) });
  const [before, after] = [open({ tools: [crawl], store }), open({ tools: [crawl], store })];
  const model = scriptedModel([{ calls: [{ name: "crawl", arguments: {} }] }, "Wait.", "Lost.", "Here."]);
  const first = await new Agent({ model, runtime: before }).ask("Crawl.", { userId: "ann" });
  done.release();
  await before.wait(String(first.calls[0]?.id));
  await before.close();

  const again = (userId: string) =>
    new Agent({ model, runtime: after }).ask([...first.messages, { role: "user", content: "Well?" }], { userId });
  expect((await again("bob")).calls).toMatchObject([{ status: "unknown" }]);
  expect((await again("ann")).calls).toMatchObject([{ status: "ok", content: "A page." }]);
});
