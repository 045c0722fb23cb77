// Each example, run by the command that its README gives.

import { delimiter, dirname } from "node:path";
import { expect, test } from "vitest";
import { exampleCommand, exampleFolders, readPage, shown } from "../support/manual/markdown.js";
import { modelServer } from "../support/model-server.js";
import { exec, scratchFolder } from "../support/runtime.js";
import { missing } from "../support/servers.js";

/** Runs an example on this Node, with no key but those given. */
function run(folder: string, variables = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.endsWith("_API_KEY"));
  const PATH = dirname(process.execPath) + delimiter + process.env.PATH;
  const env = { ...Object.fromEntries(inherited), PATH, TOOLBAY_CACHE_DIR: scratchFolder(), ...variables };
  return exec("sh", ["-c", exampleCommand(folder)], { env, timeout: 110_000 });
}

// packaged/example.test.ts runs that one's command, in a clean copy.
for (const folder of exampleFolders.filter((folder) => folder !== "examples/packaged-tools")) {
  const skip = folder === "examples/python-tools" && missing("python");
  test(`${folder} prints what its README shows`, { skip, timeout: 120_000 }, async () => {
    const output = readPage(`${folder}/README.md`).snippets.find(({ language }) => language === "text");
    const { code, stdout, stderr } = await run(folder);
    expect([code, stderr]).toEqual([0, ""]);
    expect(stdout).toMatch(shown(output?.code ?? expect.fail("Its README shows no output.")));
  });
}

test("an example uses the provider whose key is set", async () => {
  const { baseURL, requests } = await modelServer([{ text: "From the provider." }]);
  const variables = { OPENAI_API_KEY: "unused", OPENAI_BASE_URL: baseURL, MODEL: "chosen" };
  const { stdout } = await run("examples/bricks", variables);
  expect(stdout).toMatch(/^With no model[\s\S]*Answer: From the provider\./);
  expect(requests).toMatchObject([{ model: "chosen" }]);
});
