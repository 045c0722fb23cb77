// PostgreSQL as hosts offer it: behind a pooler, by a URL that was written for libpq, and as a role with few rights.

import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import { defineTool } from "toolbay";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { sampleApi, turns } from "../support/api.js";
import { bookingApp } from "../support/booking.js";
import { withPostgres } from "../support/processes.js";
import { expectQueueWorks } from "../support/queue.js";
import { open } from "../support/runtime.js";
import { missing, program, type Server, START_MS, startPgBouncer } from "../support/servers.js";

describe.skipIf(missing("postgresql"))("PostgreSQL", () => {
  const { server, newStore } = withPostgres();
  const sql = (text: string, url = server().url) =>
    execFileSync(join(dirname(program("postgresql")), "psql"), ["-XAtqc", text, url], { encoding: "utf8" }).trim();
  const schemasOf = (database: string) =>
    sql("SELECT nspname FROM pg_namespace WHERE nspname ~ '^toolbay' ORDER BY 1", `${server().url}?dbname=${database}`);

  describe.skipIf(missing("pgbouncer"))("behind PgBouncer in transaction mode", () => {
    let pooler: Server;
    beforeAll(async () => {
      pooler = await startPgBouncer(server());
    }, START_MS);
    afterAll(() => pooler?.stop());
    const pooled = () => newStore().replace(server().url, pooler.url);

    test.each(["", "&pgbouncer=true"])("runs each approved call once, and leaves nothing behind %s", async (flag) => {
      const store = pooled() + flag;
      const paid: string[] = [];
      const pay = defineTool({
        name: "pay",
        description: "Pays.",
        needsApproval: true,
        execute: (_, { idempotencyKey }) => paid.push(idempotencyKey) && "x".repeat(20_000),
      });
      const [one, other] = [open({ store, tools: [pay] }), open({ store, tools: [pay] })];
      await Promise.all([one.ready(), other.ready()]);
      const ids = (await Promise.all(Array.from({ length: 20 }, () => one.call({ name: "pay" })))).map(({ id }) => id);
      await Promise.all(ids.map((id) => other.approvals.approve(id)));
      await Promise.all(ids.flatMap((id) => [one.resume(id), other.resume(id)]));
      for (const id of ids) expect((await one.wait(id)).status).toBe("ok");
      expect([paid.length, new Set(paid).size]).toEqual([20, 20]);
      expect(await other.artifacts.read(ids[0])).toHaveLength(20_002);

      const { runtime, booking } = bookingApp({ store });
      expect((await runtime.call(booking("A"))).status).toBe("ok");
      expect(sql("SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace")).toBe("0");
      const left = `SELECT current_setting('search_path'), current_setting('enable_seqscan'), count(*)
                    FROM pg_prepared_statements`;
      expect([1, 2].map(() => sql(left, pooler.url))).toEqual(Array(2).fill('"$user", public|on|0'));
    });

    test("queues runs", { timeout: START_MS }, () => expectQueueWorks(pooled()));
  });

  test.each([
    "postgres://nobody@127.0.0.1:1/nothing?user=postgres&port=PORT&dbname=postgres",
    "postgres://postgres@no.invalid/postgres?host=127.0.0.1&port=PORT",
    "postgres://postgres@/postgres?host=127.0.0.1,127.0.0.1&port=1,PORT",
    "postgres:///postgres?hostaddr=127.0.0.1&port=PORT&%75ser=postgres",
    "postgres://postgres@127.0.0.1:PORT?sslmode=&connect_timeout=0&keepalives_count=3&target_session_attrs=any",
    "postgres://postgres@127.0.0.1:PORT/?gssencmode=disable&client_encoding=UTF8&fallback_application_name=it's",
    "postgres://postgres@127.0.0.1:PORT/?options=-c%20search_path%3Dpublic",
  ])("reads %s as libpq does", async (written) => {
    const url = written.replace("PORT", new URL(server().url).port);
    expect(sql("SELECT current_database()", url.replace("sslmode=&", ""))).toBe("postgres");
    const schema = new URL(newStore()).searchParams.get("schema");
    await open({ store: `${url}&schema=${schema}` }).ready();
    expect(sql(`SELECT count(*) FROM "${schema}".toolbay_format`)).toBe("1");
  });

  test.each([
    ["service=shop", "service"],
    ["gssencmode=require", "gssencmode can only be"],
    ["target_session_attrs=standby", "target_session_attrs can only be"],
  ])("refuses %s by name", (parameter, message) => {
    expect(() => open({ store: `${newStore()}&${parameter}` })).toThrow(message);
  });

  test("runs are queued in the store's own tables", { timeout: START_MS }, async () => {
    for (const name of ["named", "decoy"]) sql(`CREATE DATABASE ${name}`);
    await expectQueueWorks(`${server().url.replace(/postgres$/, "decoy")}?dbname=named`, { PGDATABASE: "decoy" });
    expect([schemasOf("named"), schemasOf("decoy")]).toEqual(["toolbay", ""]);
  });

  test("processes that start at once can all use the queue", { timeout: START_MS }, async () => {
    sql("CREATE DATABASE crowd");
    const stores = ["a", "a", "a", "b", "b", "c"].map((schema) => `${server().url}?dbname=crowd&schema=${schema}`);
    const servers = await Promise.all(stores.map((store) => sampleApi({ store }, { workers: true })));
    const answers = await Promise.all(
      servers.map(({ acme }) => acme.post("/v1/runs", turns([["look", { tag: "a" }]]))),
    );
    expect(answers.map(({ status }) => status)).toEqual(stores.map(() => 202));
    expect(servers.flatMap(({ errors }) => errors)).toEqual([]);
  });

  test("a role needs only the store's schema to queue runs", { timeout: START_MS }, async () => {
    for (const statement of ["CREATE DATABASE shop", "CREATE ROLE teller LOGIN"]) sql(statement);
    sql("CREATE SCHEMA toolbay AUTHORIZATION teller", `${server().url}?dbname=shop`);
    await expectQueueWorks(`${server().url}?dbname=shop&user=teller`);
  });
});
