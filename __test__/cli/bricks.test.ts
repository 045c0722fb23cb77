import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { root, scratchFolder, toolbay } from "../support/runtime.js";

const dist = (file: string) => JSON.stringify(pathToFileURL(join(root, "dist", file)));

function call(exported: string, program: string) {
  const module = join(scratchFolder(), "bricks.mjs");
  const source = `import { Agent, Brick, Structure } from ${dist("agent/index.js")};
    import { scriptedModel } from ${dist("testing/index.js")};
    const method = async (_, { model }) => (await model({ messages: [{ role: "user", content: "Hi." }] })).text;
    const brick = (name, options) =>
      new Brick({ intelligence: new Agent({ model: scriptedModel(["Hello."]), ...options }) })
        .program({ name, steps: [{ actions: [{ method }] }] });
    const denying = () => ({ onToolCall: () => ({ action: "deny", reason: "Closed today." }) });
    export default ${exported};`;
  writeFileSync(module, source);
  return toolbay(["call", module, program]);
}

test("an exported brick's programs have its model, and meet its hooks", async () => {
  expect((await call('brick("greet")', "greet")).stdout).toBe("Hello.\n");
  const structure = 'new Structure({ bricks: [brick("wave"), brick("greet", denying())] })';
  expect((await call(structure, "greet")).stdout).toContain("Closed today.");
});

test("bricks whose hooks differ are refused", async () => {
  const { code, stderr } = await call('[brick("wave", denying()), brick("greet", denying())]', "greet");
  expect([code, stderr]).toEqual([2, expect.stringContaining("differ in onToolCall")]);
});
