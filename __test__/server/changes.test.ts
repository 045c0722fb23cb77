// Servers, streams and `wait` read only what has changed in the store, and miss nothing that another process does.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { tools } from "../fixtures/server-tools.mjs";
import { eventually, type Json, sampleApi, turns } from "../support/api.js";
import { latch, never, open } from "../support/runtime.js";
import { onSqlStores } from "../support/sql-stores.js";

const ACME = { tenantId: "acme" };
/** Past a wait's own first reads. A shorter pause would only make a test prove less. */
const settle = () => sleep(500);
const typesOf = (events: Json[], id: string) => events.filter((event) => event.id === id).map(({ type }) => type);

onSqlStores((newStore) => {
  function elsewhere(limits = {}) {
    const { store } = newStore();
    const app = open({ tools, store, limits });
    const park = async (tag = "") => (await app.call({ name: "refund", arguments: { tag } }, ACME)).id;
    return { store, app, park };
  }

  test("each of many waits ends with its own call", async () => {
    const { store, app, park } = elsewhere();
    const ids = await Promise.all(Array.from({ length: 40 }, (_, n) => park(`${n}`)));
    const here = open({ store });
    const waits = ids.map((id) => here.wait(id, ACME));
    await settle();
    await Promise.all(
      ids.map((id, n) => (n % 2 ? app.approvals.deny(id) : app.approvals.approve(id, { resume: true }))),
    );
    expect(await Promise.all(waits)).toMatchObject(ids.map((id, n) => ({ id, status: n % 2 ? "denied" : "ok" })));
  });

  test("a wait ends when its call expires, though the process that parked it has gone", async () => {
    const { store, app, park } = elsewhere({ approvalMs: 1000 });
    const id = await park();
    await app.close();
    expect((await open({ store }).wait(id, ACME)).status).toBe("denied");
  });

  test("a call that waits in onApproval learns of a decision, though the first read of it fails", async () => {
    const { store, sql, bytes } = newStore();
    const [isPostgres, asked] = [store.startsWith("postgres"), latch<string>()];
    const onApproval = ({ id }: { id: string }) => {
      asked.release(id);
      return never();
    };
    const result = open({ tools, store, onApproval }).call({ name: "refund", arguments: {} }, ACME);
    const id = await asked;
    await settle();
    // From here on the store tells of one change only, and that while the record is unreadable.
    sql(isPostgres ? "DROP TRIGGER changed ON calls" : "DROP TRIGGER call_changed");
    await open({ store }).approvals.deny(id);
    sql(`UPDATE calls SET record = ${bytes("x")} || record`);
    sql(
      isPostgres
        ? "UPDATE calls SET changed = txid_current()"
        : "INSERT INTO changes SELECT NULL, NULL, tenant, id, false FROM calls",
    );
    await settle();
    sql("UPDATE calls SET record = substr(record, 2)");
    expect((await result).status).toBe("denied");
  });

  test("a stream has all that another process does, and nothing from before", async () => {
    const { store, app, park } = elsewhere();
    const [old, ended] = [await park("old"), await park("ended")];
    const { acme } = await sampleApi({ store });
    await app.approvals.deny(ended);
    const live = await acme.stream("/v1/events");
    // More than a page of any list, and each is over before the server looks.
    const quick = await Promise.all(
      Array.from({ length: 250 }, (_, n) => park(`${n}`).then((id) => app.approvals.deny(id).then(() => id))),
    );
    await app.approvals.deny(old);
    const events: Json[] = [];
    for (const _ of [old, ...quick]) events.push(...(await live.upTo("tool_result")));
    expect([typesOf(events, old), typesOf(events, ended)]).toEqual([["tool_result"], []]);
    for (const id of quick) {
      expect(typesOf(events, id).filter((type) => type !== "tool_awaiting_approval")).toEqual([
        "tool_call",
        "tool_result",
      ]);
    }
  });

  test("a key that lists only its own calls hears of them from another server", async () => {
    const { store, app, park } = elsewhere();
    const [here, there] = [await sampleApi({ store }), await sampleApi({ store })];
    const { key } = await here.api.keys.create({ ...ACME, scopes: ["call"] });
    const live = await here.using(key).stream("/v1/events");
    await park("someone else's");
    const { id } = (await there.using(key).post("/v1/calls", { name: "refund" })).body;
    const events = await live.upTo("tool_awaiting_approval");
    await app.approvals.deny(id);
    events.push(...(await live.upTo("tool_result")));
    expect(events).toMatchObject(["tool_call", "tool_awaiting_approval", "tool_result"].map((type) => ({ type, id })));
  });

  test("the stream of a paused run goes on when another process decides", async () => {
    const { store, app } = elsewhere();
    const { acme } = await sampleApi({ store });
    const path = `/v1/runs/${(await acme.post("/v1/runs", turns([["refund", {}]]))).body.id}`;
    const [call] = (await acme.until(path, "waiting")).waiting;
    const events = (await acme.stream(`${path}/events`)).upTo();
    await sleep(1500);
    await app.approvals.approve(call.id);
    expect((await events).at(-1)).toMatchObject({ type: "done", run: { calls: [{ status: "ok" }] } });
  });

  test("a tenant has room again once its call has ended elsewhere, even if that is pruned at once", async () => {
    const { store, app, park } = elsewhere({ keepRecordsMs: 1 });
    const id = await park();
    const { acme } = await sampleApi({ store }, { limits: { waitingBytes: 1000 } });
    const status = async () => (await acme.post("/v1/runs", turns())).status;
    await eventually(async () => expect(await status()).toBe(429));
    await app.approvals.deny(id);
    await open({ tools, store, limits: { keepRecordsMs: 1 } }).call({ name: "refund", arguments: {} });
    await eventually(async () => expect(await status()).toBe(202));
  });
});
