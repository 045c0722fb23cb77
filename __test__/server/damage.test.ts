// A damaged row costs a server only that row, which is kept and named in a warning.
import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { type Client, eventually, sampleApi, toolLog, turns } from "../support/api.js";
import { root, warnings } from "../support/runtime.js";

const queue = async (who: Client) => {
  const { id } = (await who.post("/v1/runs", turns([["refund", {}]]))).body;
  return {
    id: id as string,
    path: `/v1/runs/${id}`,
    call: (await who.until(`/v1/runs/${id}`, "waiting")).waiting[0].id,
  };
};

async function finish(who: Client, { path }: { path: string }) {
  await who.post(`${path}/approve`);
  await who.until(path, "done");
}

/** Runs a statement in another process, and gives its rows. Two copies of SQLite in one don't see each other's locks. */
function sql(store: string, statement: string, ...values: string[]): unknown[] {
  const program = `
    const [store, statement, ...values] = process.argv.slice(1);
    const database = new (require("libsql"))(store);
    database.exec("PRAGMA busy_timeout = 30000");
    console.log(JSON.stringify(database.prepare(statement).all(values)));`;
  const args = ["-e", program, store, statement, ...values];
  return JSON.parse(execFileSync(process.execPath, args, { cwd: root, encoding: "utf8" }));
}

describe.each(["{not json", "null", '{"format":1}', '{"format":2}'])("a row that holds %s", (json) => {
  async function damaged() {
    const [{ store, starts }, warned] = [toolLog(), warnings()];
    const server = await sampleApi({ store });
    const where = "WHERE collection = ? AND id LIKE ?";
    const rowOf = (...place: string[]) =>
      sql(store, `SELECT id, json FROM documents ${where}`, ...place)[0] as { id: string; json: string };
    /** Gives the check that the row is still there, and has been named. */
    const damage = (collection: string, pattern: string) => {
      const { id, json: whole } = rowOf(collection, pattern);
      const write = (text: string) => sql(store, `UPDATE documents SET json = ? ${where}`, text, collection, id);
      write(json);
      // What `onError` receives is a warning too, where the app gives none.
      const named = async () => expect([await warned("TOOLBAY_STORE"), server.errors].join()).toContain(id);
      return {
        isKept: () => eventually(named).then(() => expect(rowOf(collection, id).json).toBe(json)),
        restore: () => write(whole),
      };
    };
    return { ...server, damage, starts };
  }

  test("as a key", async () => {
    const { api, using, acme, damage } = await damaged();
    const { id, key } = await api.keys.create();
    const row = damage("api-keys", id);
    expect((await using(key).get("/v1/me")).status).toBe(503);
    expect(await api.keys.list()).toMatchObject([{ name: "desk" }]);
    expect((await acme.get("/v1/me")).status).toBe(200);
    await row.isKept();
  });

  test("as the use of an Idempotency-Key", async () => {
    const { acme, damage, starts } = await damaged();
    const post = (key: string) =>
      acme.post("/v1/calls", { name: "look", arguments: { tag: key } }, { "idempotency-key": key });
    await post("a");
    const row = damage("idempotency-keys", "%");
    expect([(await post("a")).status, (await post("b")).status, starts()]).toEqual([503, 200, ["a", "b"]]);
    await row.isKept();
  });

  test.each(["runs", "open-runs", "run-states"])("in %s", async (collection) => {
    const { acme, runtime, damage } = await damaged();
    const [hurt, whole] = [await queue(acme), await queue(acme)];
    const row = damage(collection, hurt.id);
    // Only a sweep finds decisions that are made like this.
    const { id } = (await acme.post("/v1/calls", { name: "refund" })).body;
    for (const call of [hurt.call, whole.call, id]) await runtime.approvals.approve(call);
    await Promise.all([acme.until(whole.path, "done"), acme.until(`/v1/calls/${id}`, "ok")]);
    await row.isKept();
    row.restore();
    expect((await acme.until(hurt.path, "done")).calls).toMatchObject([{ status: "ok" }]);
  });

  test("as a run's first and last events", async () => {
    const { acme, damage } = await damaged();
    const run = await queue(acme);
    await finish(acme, run);
    const read = async () => (await acme.stream(`${run.path}/events`)).upTo();
    const events = await read();
    const rows = [0, events.length - 1].map((seq) => damage("run-events", `${run.id}:%0${seq}`));
    const [after, done] = [await read(), events.at(-1)];
    expect(after).toEqual([...events.slice(1, -1), { ...done, run: { ...done.run, updatedAt: expect.any(Number) } }]);
    for (const row of rows) await row.isKept();
  });
});

test("a key whose scopes aren't a list gets none of them", async () => {
  const { store } = toolLog();
  const { api, using } = await sampleApi({ store });
  const { id, key } = await api.keys.create();
  sql(store, "UPDATE documents SET json = json_set(json, '$.key.scopes', 'never approve') WHERE id = ?", id);
  expect((await using(key).get("/v1/approvals")).status).toBe(503);
});

test("a damaged call stops neither the list nor the live stream", async () => {
  const { store } = toolLog();
  const [here, there] = [await sampleApi({ store }), await sampleApi({ store })];
  const park = async (who: Client) => (await who.post("/v1/calls", { name: "refund" })).body.id;
  const live = await here.acme.stream("/v1/events");
  const hurt = await park(here.acme);
  await live.upTo("tool_awaiting_approval");
  sql(store, "UPDATE calls SET record = '{not json' WHERE id = ?", hurt);
  // Each is found by a later look at the store, and the third comes after the damaged one has been missed.
  for (let count = 1; count <= 4; count++) {
    const id = await park(there.acme);
    expect((await live.upTo("tool_awaiting_approval")).at(-1).id).toBe(id);
    expect((await here.acme.get("/v1/calls")).body.calls).toHaveLength(count);
  }
});
