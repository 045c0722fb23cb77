// What only a store across a network can meet: outages, TLS, roles and another clock.

import { execFileSync, spawnSync } from "node:child_process";
import { appendFileSync, chmodSync, chownSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime, defineTool } from "toolbay";
import { describe, expect, onTestFinished, test } from "vitest";
import { bookingApp, fail } from "../support/booking.js";
import { withPostgres } from "../support/processes.js";
import { faultyProxy } from "../support/proxy.js";
import { expectQueueWorks } from "../support/queue.js";
import { open, root } from "../support/runtime.js";
import { missing, program, START_MS } from "../support/servers.js";

const PAY = { name: "pay", description: "Pays.", needsApproval: true } as const;
const tools = [
  defineTool({ ...PAY, execute: () => "paid" }),
  defineTool({ name: "ping", description: "Needs no approval.", execute: () => "pong" }),
];
const UNAVAILABLE = { status: "error", error: { code: "store_unavailable" } };
const schemaOf = (store: string) => `"${new URL(store).searchParams.get("schema")}"`;

/** Why a store can't be opened, or "ready". */
const verdict = (store: string) =>
  open({ store })
    .ready()
    .then(
      () => "ready",
      (error: Error) => error.message,
    );

test.each([
  "postgres:u:secret@127.0.0.1/db",
  "postgres://u:secret",
  "postgres://u:a@secret@127.0.0.1/db",
  "postgres://127.0.0.1/db?password=a&secret=b",
  "postgres://u:secret@127.0.0.1/db?sslmode=verify-ca",
  "postgres://u:secret@127.0.0.1/db?pool_size=1",
  'postgres://u:secret@127.0.0.1/db?schema=a"b',
])("%s is refused at once, and not quoted", (store) => {
  const refusal = { code: "invalid_definition", message: expect.not.stringContaining("secret") };
  expect(() => createRuntime({ store })).toThrow(expect.objectContaining(refusal));
});

describe.skipIf(missing("postgresql"))("PostgreSQL", () => {
  const { server, newStore } = withPostgres();
  const sql = (text: string) =>
    execFileSync(join(dirname(program("postgresql")), "psql"), ["-XAtqc", text, server().url], {
      encoding: "utf8",
    }).trim();

  test("while it is away gated calls fail closed and others work, and the first call after a restart works", async () => {
    const runtime = open({ store: newStore(), tools });
    const [{ id }] = await Promise.all([1, 2, 3, 4].map(() => runtime.call({ name: "pay" })));
    await server().down();
    onTestFinished(() => server().up());
    expect(await runtime.call({ name: "pay" })).toMatchObject(UNAVAILABLE);
    await expect(runtime.approvals.approve(id)).rejects.toMatchObject({ code: "store_unavailable" });
    expect((await runtime.call({ name: "ping" })).value).toBe("pong");
    await server().up();
    expect(await runtime.approvals.list()).toHaveLength(4);
    await server().restart();
    expect((await runtime.approvals.approve(id, { resume: true })).value).toBe("paid");
  });

  test("a connection that died unseen fails no call, and silence fails calls in bounded time", async () => {
    const { url, faults, forget } = await faultyProxy(
      `${newStore()}&statement_timeout=2000&connect_timeout=2&pool_timeout=1`,
    );
    const runtime = open({ store: url, tools });
    const pay = (count: number) => Promise.all(Array.from({ length: count }, () => runtime.call({ name: "pay" })));
    await pay(4);
    forget();
    expect(await pay(1)).toMatchObject([{ status: "pending" }]);
    faults.isSilent = true;
    expect(await pay(200)).toMatchObject(Array(200).fill(UNAVAILABLE));
    faults.isSilent = false;
    expect(await runtime.approvals.list()).toHaveLength(5);
  });

  test("a write whose answer is lost is not sent again, and its error says so", async () => {
    const { url, faults } = await faultyProxy(newStore());
    const runtime = open({ store: url, tools });
    await runtime.ready();
    faults.losesAnswerTo = "the marked call";
    const { error } = await runtime.call({ name: "pay", callId: "the marked call" });
    expect(error).toMatchObject({ code: "store_unavailable", message: expect.stringContaining("may or may not") });
    faults.losesAnswerTo = "";
    await expect.poll(() => runtime.approvals.list()).toHaveLength(1);
  });

  test("a commit that the server refuses leaves its transaction open, and one with no answer is unknown", async () => {
    const store = newStore();
    const { url, faults } = await faultyProxy(store);
    const { runtime, booking } = bookingApp({ store: url });
    const tx = await runtime.begin();
    await tx.call(booking("the marked seat"));
    sql(`ALTER TABLE ${schemaOf(store)}.effects ADD CONSTRAINT never CHECK (false)`);
    await expect(tx.commit()).rejects.toMatchObject({ code: "store_unavailable" });
    expect(tx.status).toBe("open");
    sql(`ALTER TABLE ${schemaOf(store)}.effects DROP CONSTRAINT never`);
    faults.losesAnswerTo = "the marked seat";
    await expect(tx.commit()).rejects.toMatchObject({ code: "store_unavailable" });
    expect(tx.status).toBe("unknown");
  });

  test("a list leaves out the damaged records, though they are due", async () => {
    const store = newStore();
    const runtime = open({ store, tools });
    const [sound, ...others] = await Promise.all([1, 2, 3].map(() => runtime.call({ name: "pay" })));
    sql(`UPDATE ${schemaOf(store)}.calls SET record = '{', due_at = 1 WHERE id = '${others[0].id}'`);
    sql(`UPDATE ${schemaOf(store)}.calls SET input = '{' WHERE id = '${others[1].id}'`);
    expect(await runtime.approvals.list()).toMatchObject([{ id: sound.id }]);
  });

  test("an effect can be discarded, and its key staged anew", async () => {
    const { runtime, booking } = bookingApp({ store: newStore(), effects: { mail: fail() } });
    for (const seat of ["A", "B"]) await runtime.call(booking(seat));
    await runtime.outbox.discard((await runtime.outbox.list())[0]);
    expect(await runtime.outbox.list()).toMatchObject([{ key: "mail-B" }]);
    await runtime.call(booking("A"));
    expect(await runtime.outbox.list()).toMatchObject([{ key: "mail-B" }, { key: "mail-A" }]);
  });

  test.each([-600_000, 600_000])("claims go by its clock when that is %i ms off", async (offset) => {
    const store = newStore();
    const setClock = (ahead: number) =>
      sql(`CREATE OR REPLACE FUNCTION ${schemaOf(store)}.now_ms() RETURNS bigint LANGUAGE sql
           AS 'SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint + ${ahead}'`);
    let stalls = false;
    const validate = async (value: unknown) => {
      if (stalls) {
        setClock(offset + 30_000);
        await sleep(1600);
      }
      return { value };
    };
    const jsonSchema = { input: () => ({ type: "object" }), output: () => ({ type: "object" }) };
    const input = { "~standard": { version: 1, vendor: "slow", validate, jsonSchema } } as const;
    const pay = defineTool({ ...PAY, input, execute: () => "paid" });
    const runtime = open({ store, tools: [pay], limits: { leaseMs: 1500, approvalMs: 120_000 } });
    await runtime.ready();
    setClock(offset);

    const [first, second] = await Promise.all([1, 2].map(() => runtime.call({ name: "pay" })));
    const { value, decision } = await runtime.approvals.approve(first.id, { resume: true });
    expect(value).toBe("paid");
    expect(Math.abs((decision?.at ?? 0) - offset - Date.now())).toBeLessThan(60_000);
    stalls = true;
    expect((await runtime.approvals.approve(second.id, { resume: true })).error?.code).toBe("conflict");
  });

  test("a later format, a schema with other tables and a dropped schema are refused", async () => {
    const [store, foreign] = [newStore(), newStore()];
    const runtime = open({ store, tools });
    await runtime.ready();
    sql(`UPDATE ${schemaOf(store)}.toolbay_format SET version = 3`);
    expect(await verdict(store)).toContain("Upgrade Toolbay");
    expect(await runtime.call({ name: "pay" })).toMatchObject(UNAVAILABLE);
    sql(`SET client_min_messages = error; DROP SCHEMA ${schemaOf(store)} CASCADE`);
    await expect(runtime.approvals.list()).rejects.toThrow("was dropped");
    sql(`CREATE SCHEMA ${schemaOf(foreign)} CREATE TABLE orders (n int)`);
    expect(await verdict(foreign)).toContain("left untouched");
  });

  test("a role that can't create schemas can use one made for it, and its password is never shown", async () => {
    const rules = join(server().data, "pg_hba.conf");
    writeFileSync(rules, `host all clerk 127.0.0.1/32 scram-sha-256\n${readFileSync(rules, "utf8")}`);
    sql("CREATE ROLE clerk LOGIN PASSWORD 'se@cret'");
    await server().restart();
    const store = newStore().replace("postgres@", "clerk:se%40cret@");
    const refusal = await verdict(store.replace("cret", "cret2"));
    expect([refusal.includes("authentication failed"), refusal.includes("cret")]).toEqual([true, false]);
    expect(await verdict(store)).toContain("CREATE SCHEMA");
    sql(`CREATE SCHEMA ${schemaOf(store)} AUTHORIZATION clerk`);
    expect(await verdict(store)).toBe("ready");
  });

  test("the pool keeps to its size, close ends it, and an idle one keeps no process alive", async () => {
    const store = `${newStore()}&pool_size=3&application_name=counted`;
    const connections = () => Number(sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'counted'"));
    const runtime = open({ store, tools, onApproval: () => true });
    await Promise.all(Array.from({ length: 50 }, () => runtime.call({ name: "pay" })));
    expect([2, 3]).toContain(connections());
    await runtime.close();
    await expect.poll(connections, { timeout: 10_000 }).toBe(0);
    const source = `import("toolbay").then((it) => it.createRuntime({ store: process.argv[1] }).ready())`;
    expect(spawnSync(process.execPath, ["-e", source, store], { cwd: root, timeout: 25_000 }).status).toBe(0);
  });

  test("the CLI takes its URL, and creates no store", async () => {
    const store = newStore();
    const bin = JSON.parse(readFileSync(join(root, "package.json"), "utf8")).bin.toolbay;
    const toolbay = (...args: string[]) =>
      spawnSync(process.execPath, [bin, ...args, "--store", store], { cwd: root, encoding: "utf8" });
    expect(toolbay("calls").stderr).toContain("there is no store");
    const runtime = open({ store, tools });
    const { id } = await runtime.call({ name: "pay" });
    expect(toolbay("approvals", "approve", id).status).toBe(0);
    expect((await runtime.resume(id)).value).toBe("paid");
    expect(toolbay("calls").stdout).toContain(id);
  });

  test("TLS is used and checked as sslmode says, by the queue too", { timeout: START_MS }, async () => {
    const { data } = server();
    const certify = (name: string, ...more: string[]) => {
      const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
      const request = ["req", "-x509", "-subj", `/CN=${name}`, "-out", `${name}.crt`];
      execFileSync("openssl", [...request, ...key, ...more], { cwd: data, stdio: "ignore" });
      chownSync(join(data, `${name}.key`), statSync(data).uid, statSync(data).gid);
      chmodSync(join(data, `${name}.key`), 0o600);
    };
    const serve = (name: string) => {
      const settings = `ssl = on\nssl_cert_file = '${name}.crt'\nssl_key_file = '${name}.key'\nssl_ca_file = 'ca.crt'\n`;
      appendFileSync(join(data, "postgresql.conf"), settings);
      return server().restart();
    };
    const store = newStore();
    const [named, unnamed] = [store, `${store.replace("127.0.0.1", "localhost")}&hostaddr=127.0.0.1`];
    const trusting = (name: string) => `sslrootcert=${join(data, `${name}.crt`)}`;
    expect(await verdict(`${store}&sslmode=require`)).toContain("does not support TLS");

    const name = ["-addext", "subjectAltName=IP:127.0.0.1"];
    const signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"];
    certify("ca");
    certify("self", ...name);
    certify("signed", ...name, ...signed);
    certify("holder", ...signed);
    sql("CREATE ROLE holder LOGIN SUPERUSER");
    writeFileSync(
      join(data, "pg_hba.conf"),
      "hostssl all holder 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 trust\n",
    );
    await serve("signed");
    const holder = store.replace("postgres@", "holder@");
    for (const [url, expected] of [
      [named, "ready"],
      [`${named}&sslmode=disable`, "pg_hba.conf"],
      [`${unnamed}&sslmode=require`, "ready"],
      [`${named}&sslmode=require&${trusting("self")}`, "UnknownIssuer"],
      [`${unnamed}&sslmode=verify-ca&${trusting("ca")}`, "ready"],
      [`${named}&sslmode=verify-ca&${trusting("absent")}`, "can't be read"],
      [`${named}&sslmode=verify-full&${trusting("ca")}`, "ready"],
      [`${unnamed}&sslmode=verify-full&${trusting("ca")}`, "not valid for name"],
      [`${named}&sslmode=verify-full`, "TLS"],
      [holder, "client certificate"],
      [`${holder}&sslcert=${join(data, "holder.crt")}&sslkey=${join(data, "holder.key")}`, "ready"],
    ]) {
      expect(await verdict(url), url).toContain(expected);
    }
    const identity = `sslcert=${join(data, "holder.crt")}&sslkey=${join(data, "holder.key")}`;
    await expectQueueWorks(`${unnamed}&user=holder&${identity}&sslmode=verify-ca&${trusting("ca")}`);
    await serve("self");
    expect(await verdict(`${named}&sslmode=verify-full&${trusting("self")}`)).toBe("ready");
    expect(await verdict(`${named}&sslmode=verify-full&${trusting("ca")}`)).toContain("invalid peer certificate");
  });
});
