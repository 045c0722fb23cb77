// A queued run whose worker is killed in the middle of a script.

import { join } from "node:path";
import { expect, test } from "vitest";
import { client, start, toolLog, turns } from "../support/api.js";
import { root } from "../support/runtime.js";

const AGENT = join(root, "__test__/fixtures/scripts-agent.mjs");

test("another worker goes on with it, unless a call is in doubt", { timeout: 120_000 }, async () => {
  const { store, go, letGo, logged, starts } = toolLog();
  const serve = () => start(["serve", AGENT, "--lease", "3"], { env: { TOOLBAY_STORE: store } });
  const { key, url, child } = await serve();
  const ids = [];
  for (const tool of ["look", "later"]) {
    const code = `await tools.later({ tag: "${tool} before" });
      await tools.${tool}({ tag: "${tool} during", until: ${JSON.stringify(go)} });
      return (await tools.later({ tag: "${tool} after" })).tag;`;
    ids.push((await client(key, url).post("/v1/runs", turns([["run_script", { code }]]))).body.id);
    await logged(`start ${tool} during`);
  }
  child.kill("SIGKILL");
  const api = client(key, (await serve()).url);
  letGo();

  const [read, write] = await Promise.all(ids.map((id) => api.until(`/v1/runs/${id}`, "done")));
  expect([JSON.parse(read.text), read.calls]).toMatchObject([["look after"], [{ name: "run_script", status: "ok" }]]);
  expect([write.text, write.calls[0].status]).toEqual([expect.stringContaining("Don't repeat it"), "unknown"]);
  expect(starts().sort()).toEqual([
    ...["before", "during"].map((when) => `later ${when}`),
    ...["after", "before", "during", "during"].map((when) => `look ${when}`),
  ]);
});
