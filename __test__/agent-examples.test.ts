import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { modelServer } from "./support/model-server.js";
import { exec, root } from "./support/runtime.js";

/** Runs the command in an example's README, with no key but those given. */
function run(example: string, variables = {}) {
  const [, file = ""] = /^node (\S+)$/m.exec(readFileSync(join(root, "examples", example, "README.md"), "utf8")) ?? [];
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.endsWith("_API_KEY")));
  return exec(process.execPath, [file], { env: { ...env, ...variables } });
}

test.each([
  ["agent", /find_order: .*Desk lamp.*\n.*paused.*\n.*refund: .*"refundedCents":14900.*\nAgent: I'm sorry/],
  ["summariser", /"section":3,"of":3[\s\S]*Lamps can be[\s\S]*Three things[\s\S]*has 4 messages/],
  ["bricks", /With no model: 87\.6\n.*\n.*yearly_kwh: 14\.6.*\nAnswer: It uses/],
])("the %s example says that it replays a script, and runs its tools", async (example, output) => {
  const { code, stdout, stderr } = await run(example);
  expect([code, stderr]).toEqual([0, ""]);
  expect(stdout).toMatch(/^No API key is set, so this replays a recording\. It is a script/);
  expect(stdout).toMatch(output);
});

test("an example uses the provider whose key is set", async () => {
  const { baseURL, requests } = await modelServer([{ text: "From the provider." }]);
  const { stdout } = await run("bricks", { OPENAI_API_KEY: "unused", OPENAI_BASE_URL: baseURL, MODEL: "chosen" });
  expect(stdout).toMatch(/^With no model[\s\S]*Answer: From the provider\./);
  expect(requests).toMatchObject([{ model: "chosen" }]);
});
