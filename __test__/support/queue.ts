import { expect } from "vitest";
import { client, SAMPLE_TOOLS, start, toolLog, turns } from "./api.js";

/** Has a worker finish a run that a server has queued. */
export async function expectQueueWorks(store: string, variables = {}) {
  toolLog();
  const env = { TOOLBAY_STORE: store, ...variables };
  const [{ key, url }, worker] = await Promise.all([
    start(["serve", SAMPLE_TOOLS], { env }),
    start(["worker", SAMPLE_TOOLS], { env }),
  ]);
  const api = client(key, url);
  const { id } = (await api.post("/v1/runs", turns([["look", { tag: "a" }]]))).body;
  expect((await api.until(`/v1/runs/${id}`, "done")).calls).toMatchObject([{ status: "ok" }]);
  expect(worker.log()).not.toContain("can't be used");
}
