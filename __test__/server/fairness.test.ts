// Tenants take turns at the workers.
import pg from "pg";
import { describe, expect, test } from "vitest";
import { type Client, SAMPLE_TOOLS, sampleApi, start, toolLog, turns } from "../support/api.js";
import { withPostgres } from "../support/processes.js";
import { missing, START_MS } from "../support/servers.js";

const FLOOD = Array.from({ length: 12 }, (_, n) => `a${n}`);

/** Queues one tenant's flood, and then two runs each of two others. Gives a function that waits for all. */
async function queueAll({ acme, as }: Awaited<ReturnType<typeof sampleApi>>) {
  const queued: [Client, string][] = [];
  const tenants = [
    [acme, FLOOD],
    [await as({ tenantId: "b" }), ["b0", "b1"]],
    [await as({ tenantId: "c" }), ["c0", "c1"]],
  ] as const;
  for (const [who, tags] of tenants) {
    for (const tag of tags) {
      const { id, createdAt } = (await who.post("/v1/runs", turns([["look", { tag }]]))).body;
      queued.push([who, `/v1/runs/${id}`]);
      // Runs of one millisecond have no order.
      await expect.poll(Date.now, { interval: 1 }).toBeGreaterThan(createdAt);
    }
  }
  return () => Promise.all(queued.map(([who, path]) => who.until(path, "done")));
}

const IN_TURN = ["a0", "b0", "c0", "a1", "b1", "c1", ...FLOOD.slice(2)];

test("at a server's own", async () => {
  const { store, go, letGo, logged, starts } = toolLog();
  const server = await sampleApi({ store }, { limits: { runs: 1 } });
  await (await server.as({ tenantId: "z" })).post("/v1/runs", turns([["look", { tag: "first", until: go }]]));
  await logged("start first");
  const allDone = await queueAll(server);
  letGo();
  await allDone();
  expect(starts()).toEqual(["first", ...IN_TURN]);
});

describe.skipIf(missing("postgresql"))("on PostgreSQL", () => {
  const { newStore } = withPostgres();

  test("at a worker that starts after the runs were queued", { timeout: START_MS }, async () => {
    const [{ starts }, store] = [toolLog(), newStore()];
    const allDone = await queueAll(await sampleApi({ store }, { workers: true }));
    await start(["worker", SAMPLE_TOOLS, "--concurrency", "1"], { env: { TOOLBAY_STORE: store } });
    await allDone();
    expect(starts()).toEqual(IN_TURN);
  });

  test("a run as the last release stored it is worked on", async () => {
    const store = newStore();
    const { acme } = await sampleApi({ store }, { workers: true });
    const { id } = (await acme.post("/v1/runs", turns())).body;
    const [client, table] = [new pg.Client(store), `"${new URL(store).searchParams.get("schema")}".documents`];
    await client.connect();
    await client.query(`UPDATE ${table} SET json = '{"format":1,"waitingFor":[]}' WHERE collection = 'open-runs'`);
    await client.end();
    await (await sampleApi({ store })).acme.until(`/v1/runs/${id}`, "done");
  });
});
