import type { Runtime } from "toolbay";
import { expect, test, vi } from "vitest";
import type { RuntimeInternals } from "../../js/runtime/internals.js";
import { bookingApp, fail } from "../support/booking.js";
import { collect, warnings } from "../support/runtime.js";
import { onSqlStores } from "../support/sql-stores.js";

const NOT_UTF8 = Buffer.from([0x22, 0xff, 0x22]);
/** Spliced into a message, it would be valid JSON. */
const SPLICE = '1,"token":0';

const internals = (runtime: Runtime): RuntimeInternals => Reflect.get(runtime, Symbol.for("toolbay.runtime"));

onSqlStores((newStore) => {
  /** Two transactions that each owe two undos, and two that each owe two effects. */
  async function owing() {
    const made = newStore();
    const { runtime, booking } = bookingApp({
      store: made.store,
      undo: { release: fail() },
      effects: { mail: fail() },
    });
    const ids: string[] = [];
    const work = ["AB", "CD", "EF", "GH"].map(async (seats, index) => {
      const tx = await runtime.begin({ tenantId: seats });
      for (const seat of seats) await tx.call(booking(seat));
      ids[index] = tx.id;
      await (index < 2 ? tx.rollback() : tx.commit());
    });
    await Promise.all(work);
    await runtime.close();
    const heir = bookingApp({ store: made.store });
    const done = () => [...heir.undone, ...heir.sent.map(([key]) => key.at(-1))].sort().join("");
    return { ...made, ...heir, ids, done };
  }

  test.each([
    ["payload", "{"],
    ["payload", SPLICE],
    ["payload", NOT_UTF8],
    ["name", NOT_UTF8],
  ])("an undo and an effect whose %s is %s cost only themselves", async (column, text) => {
    const warned = warnings();
    const { runtime, sql, bytes, outbox, ids, done } = await owing();
    const [kind, channel] = column === "name" ? ["kind", "channel"] : [column, column];
    sql(`UPDATE undos SET ${kind} = ${bytes(text)} WHERE owner = '${ids[0]}' AND number = 2`);
    sql(`UPDATE ${outbox} SET ${channel} = ${bytes(text)} WHERE key = ${bytes("mail-E")}`);
    expect((await runtime.outbox.list()).map(({ key }) => key).sort()).toEqual(["mail-F", "mail-G", "mail-H"]);
    await runtime.ready();
    await vi.waitFor(() => expect(done()).toBe("ACDFGH"), 30_000);
    expect(await runtime.recover()).toEqual({ rolledBack: 0, delivered: 0, undoErrors: [] });
    const named = [expect.stringContaining("mail-E"), expect.stringContaining(`undo 2 of transaction "${ids[0]}"`)];
    expect(await warned("TOOLBAY_STORE")).toEqual(named);
    expect(sql(`SELECT owner FROM undos UNION ALL SELECT owner FROM ${outbox} WHERE owner IS NOT NULL`)).toEqual([
      ids[0],
      ids[2],
    ]);
  });

  test.each(["tenant", "parking", "id"])("a transaction whose %s is damaged costs only itself", async (column) => {
    const warned = warnings();
    const { runtime, sql, bytes, outbox, ids, done } = await owing();
    if (column === "id")
      sql(
        `INSERT INTO transactions SELECT 'tx_0', tenant, is_open, ${outbox === "outbox" ? "has_effects, " : ""}claim, lease_until, parking FROM transactions WHERE id = '${ids[0]}'`,
      );
    else
      sql(
        `UPDATE transactions SET ${column} = ${column === "tenant" ? bytes(NOT_UTF8) : "'?'"} WHERE id = '${ids[0]}'`,
      );
    expect(await runtime.recover()).toEqual({ rolledBack: 0, delivered: 4, undoErrors: [] });
    const id = column === "id" ? "tx_0" : ids[0];
    expect([done(), sql("SELECT id FROM transactions")]).toEqual([column === "id" ? "ABCDEFGH" : "CDEFGH", [id]]);
    expect(await warned("TOOLBAY_STORE")).toEqual([expect.stringContaining(id)]);
  });

  test.each([
    ["json", "{"],
    ["json", SPLICE],
    ["json", NOT_UTF8],
    ["version", undefined],
    ["tenant", NOT_UTF8],
  ])("a document whose %s is %s is left out of a selection", async (column, text) => {
    const warned = warnings();
    const { store, sql, bytes } = newStore();
    const { documents } = internals(bookingApp({ store }).runtime);
    const at = (id: string) => ({ collection: "notes", tenantId: "acme", id });
    await documents.save([..."abcd"].map((id) => ({ ...at(id), value: id })));
    sql(`UPDATE documents SET ${column} = ${text ? bytes(text) : "'?'"} WHERE id = ${bytes("b")}`);
    const selected = async (selection: object) =>
      (await documents.select({ collection: "notes", ...selection })).map(({ value }) => value).join("");
    expect([await selected({}), await selected({ tenantId: "acme", limit: 2 })]).toEqual(["acd", "ac"]);
    expect(await warned("TOOLBAY_STORE")).toEqual([expect.stringContaining('"b" in "notes"')]);
    expect(sql("SELECT count(*) FROM documents")).toEqual(["4"]);
    if (column === "tenant") return;

    const message = expect.stringContaining('"b" in "notes"');
    await expect(documents.load(at("b"))).rejects.toMatchObject({ code: "store_unavailable", message });
    expect(await documents.save([{ ...at("b"), expect: null, value: "new" }])).toBeUndefined();
    await documents.save([{ ...at("b"), value: "B" }]);
    expect(await selected({})).toBe("aBcd");
  });

  test("a call's damaged event is left out, and its damaged result is a clear error", async () => {
    const warned = warnings();
    const { store, sql, bytes, outbox } = newStore();
    const first = bookingApp({ store, journal: "all" });
    const { id } = await first.runtime.call(
      first.doing(({ emit }) => {
        for (const kind of "ab") emit(kind, 1);
        return 12345.5;
      }),
    );
    const { runtime } = bookingApp({ store });
    sql(`UPDATE emissions SET json = ${bytes("{")} WHERE kind = ${bytes("a")}`);
    expect(await collect(runtime.events(id))).toMatchObject([{}, { kind: "b" }, { value: 12345.5 }]);
    expect(await warned("TOOLBAY_STORE")).toEqual([expect.stringContaining(id)]);

    const [record] = sql(`SELECT ${outbox === "outbox" ? "record" : "convert_from(record, 'UTF8')"} FROM calls`);
    sql(`UPDATE calls SET record = ${bytes(record.replaceAll("12345.5", "{"))}`);
    await expect(runtime.get(id)).rejects.toMatchObject({
      code: "store_unavailable",
      message: expect.stringContaining(id),
    });
  });
});
