import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { access, constants, readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import Sqlite from "libsql";
import mysql from "mysql2/promise";
import OpenAI from "openai";
import pg from "pg";
import { createRuntime, defineTool, ToolError } from "toolbay";
import * as v from "valibot";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod3";
import { freePorts, missing, type Server, START_MS, startMysql, startPostgres } from "../support/servers.js";

type Options = NonNullable<Parameters<typeof createRuntime>[0]>;
const run = promisify(execFile);

/** What the model and the app learn when a tool does this. */
async function failure(execute: () => unknown, options: Options = {}) {
  const runtime = createRuntime({ tools: [defineTool({ name: "act", description: "Acts.", execute })], ...options });
  const { status, content, error } = await runtime.call({ name: "act" });
  expect(status).toBe("error");
  expect(content).toMatch(/^.{1,240}$/);
  return { content, message: error?.message, retryable: error?.retryable, ...(error?.details as object) };
}

/** Statements that fail alike in every database, with the category and the key that each should get. */
function testStatements(query: (sql: string) => unknown, keys: { orphan?: string; parent?: string }): void {
  beforeAll(async () => {
    await query("create table users (id integer primary key, email varchar(20) not null unique, note text)");
    await query(`create table orders (id integer primary key, user_id integer, qty integer,
      constraint qty_positive check (qty > 0), foreign key (user_id) references users (id))`);
    await query("insert into users values (1, 'a@example.com', null)");
    await query("insert into orders values (1, 1, 1)");
  });

  test.each([
    ["insert into users values (2, 'a@example.com', null)", "unique_violation", "email"],
    ["insert into users values (2, null, 'private')", "not_null_violation", "email"],
    ["insert into users (id) values (2)", "not_null_violation", "email"],
    ["insert into orders values (2, 9, 1)", "foreign_key_violation", keys.orphan],
    ["delete from users", "foreign_key_violation", keys.parent],
    ["insert into orders values (2, 1, 0)", "check_violation", "qty_positive"],
    ["select emial from users", "unknown_column", "emial"],
    ["select u.emial from users u", "unknown_column", "emial"],
    ["insert into users (emial) values ('x')", "unknown_column", "emial"],
    ["select * from parcels", "unknown_table", "parcels"],
    ["drop table parcels", "unknown_table", "parcels"],
    ["insert into orders values ('one', 1, 1)", "invalid_value", expect.toBeOneOf(["id", undefined])],
    ["selct 1", "syntax_error", undefined],
  ])("%s", async (sql, category, key) => {
    const hint: { content: string; key?: string } = await failure(() => query(sql));
    expect({ key: undefined, ...hint }).toMatchObject({ category, key, retryable: false });
    expect(hint.content).toContain(hint.key ?? "");
    expect(hint.content).not.toContain("private");
  });
}

describe("SQLite", () => {
  const database = new Sqlite(":memory:");
  afterAll(() => void database.close());
  testStatements((sql) => database.prepare(sql).run(), {});
});

describe.skipIf(missing("postgresql"))("PostgreSQL", () => {
  let server: Server;
  let client: pg.Client;
  beforeAll(async () => {
    server = await startPostgres();
    client = new pg.Client(server.url);
    await client.connect();
  }, START_MS);
  afterAll(async () => {
    await client?.end();
    await server?.stop();
  });
  testStatements((sql) => client.query(sql), { orphan: "user_id", parent: "id" });

  test("the detail of a wrapped error is found, and the app keeps the original wording", async () => {
    const insert = (): Promise<unknown> => client.query("insert into users values (2, 'a@example.com', null)");
    const hint = await failure(() => insert().catch((cause) => Promise.reject(new Error("Sign-up failed", { cause }))));
    expect(hint.message).toBe("Sign-up failed");
    expect(hint.content).toMatch(/^Sign-up failed: A record with email = a@example.com already exists/);
  });

  test("a statement that times out", async () => {
    const hint = await failure(() => client.query("set statement_timeout = 50; select pg_sleep(5)"));
    expect(hint).toMatchObject({ category: "timeout", retryable: true });
  });
});

describe.skipIf(missing("mysql"))("MySQL", () => {
  let server: Server;
  let connection: mysql.Connection;
  beforeAll(async () => {
    server = await startMysql();
    connection = await mysql.createConnection(server.url);
  }, START_MS);
  afterAll(async () => {
    await connection?.end();
    await server?.stop();
  });
  testStatements((sql) => connection.query(sql), { orphan: "user_id", parent: "user_id" });
});

describe("HTTP", () => {
  const server = createServer((request, response) => {
    const [, step] = request.url?.split("/") ?? [];
    if (step === "drop") request.socket.destroy();
    else if (step !== "hang") response.writeHead(Number(step)).end("No.");
  });
  const url = (step: string | number): string => `http://127.0.0.1:${(server.address() as AddressInfo).port}/${step}`;
  beforeAll(() => once(server.listen(0, "127.0.0.1"), "listening").then(() => {}));
  afterAll(() => server.close().closeAllConnections());

  test("a refused connection is found in fetch's cause", async () => {
    const hint = await failure(async () => fetch(`http://127.0.0.1:${await freePorts(1)}`));
    expect(hint).toMatchObject({ category: "connection_refused", retryable: true, message: "fetch failed" });
  });

  test("a time-out", async () => {
    const hint = await failure(() => fetch(url("hang"), { signal: AbortSignal.timeout(20) }));
    expect(hint).toMatchObject({ category: "timeout", retryable: true });
  });

  test("a dropped connection", async () => {
    expect(await failure(() => fetch(url("drop")))).toMatchObject({ category: "connection_lost", retryable: true });
  });

  test("a password that fetch quotes is masked", async () => {
    const hint = await failure(() => fetch(url(200).replace("//", "//app:hunter2@")));
    expect(hint.message).toContain("hunter2");
    expect(hint.content).toContain("//app:***@127.0.0.1");
  });

  test.each([
    [401, "unauthorized", false],
    [404, "not_found", false],
    [422, "bad_request", false],
    [429, "rate_limited", true],
    [503, "unavailable", true],
  ])("an SDK's error for %i", async (status, category, retryable) => {
    const client = new OpenAI({ baseURL: url(status), apiKey: "none", maxRetries: 0 });
    expect(await failure(() => client.models.list())).toMatchObject({ category, retryable });
  });

  test("a status in a code, or on a response", async () => {
    for (const fields of [{ code: "billing_api_503" }, { response: await fetch(url(503)) }]) {
      const hint = await failure(() => Promise.reject(Object.assign(new Error("Charge failed"), fields)));
      expect(hint).toMatchObject({ category: "unavailable", content: expect.stringMatching(/^Charge failed.*503/) });
    }
  });
});

describe("files and programs", () => {
  const folder = mkdtempSync(join(tmpdir(), "toolbay-"));
  afterAll(() => rmSync(folder, { recursive: true }));

  test("ENOENT", async () => {
    const key = join(folder, "absent.txt");
    expect(await failure(() => readFile(key))).toMatchObject({ category: "file_not_found", key, retryable: false });
    expect(await failure(() => run(key))).toMatchObject({ category: "file_not_found", key });
  });

  // Even root may not run a file that has no execute bit.
  test.skipIf(process.platform === "win32")("EACCES", async () => {
    const key = join(folder, "plain.txt");
    writeFileSync(key, "");
    expect(await failure(() => access(key, constants.X_OK))).toMatchObject({ category: "permission_denied", key });
  });

  test.skipIf(missing("python")).each([
    ["int('x')", "python_exception", /^ValueError: invalid literal for int\(\) with base 10: 'x'$/],
    ["{}['sku']", "missing_field", /^KeyError: 'sku'/],
    ["open('absent.txt')", "file_not_found", /^No such file or directory: absent.txt/],
    [
      "try: 1 / 0\n    except Exception as e: raise RuntimeError('no rate') from e",
      "python_exception",
      /^RuntimeError: no rate$/,
    ],
    ["work()", "python_exception", /^RecursionError: [\w ]+$/],
  ])("a Python traceback: %s", async (statement, category, content) => {
    writeFileSync(join(folder, "job.py"), `def work():\n    ${statement}\nwork()\n`);
    const hint = await failure(() => run("python3", ["job.py"], { cwd: folder }));
    expect(hint.message).toContain("Traceback");
    expect(hint).toMatchObject({ category, content: expect.stringMatching(content) });
  });
});

describe("any other error", () => {
  test.each([new Error("Shut on Sundays."), ToolError.failed("Shut on Sundays."), "Shut on Sundays."])(
    "keeps its message %#",
    async (thrown) => {
      expect(await failure(() => Promise.reject(thrown))).toEqual({
        content: "Shut on Sundays.",
        message: "Shut on Sundays.",
      });
    },
  );

  test("loses its stack frames and tokens", async () => {
    const hint = await failure(() => Promise.reject(new Error(new TypeError("sent Bearer abc.123").stack)));
    expect(hint.content).toBe("TypeError: sent Bearer ***");
  });

  test("may be its own cause", async () => {
    const error = new Error("Round and round");
    error.cause = error;
    expect((await failure(() => Promise.reject(error))).content).toBe("Round and round");
  });

  test("says nothing to the model if it is internal", async () => {
    expect((await failure(() => Promise.reject(ToolError.internal("HTTP 503 at vault")))).content).not.toMatch(
      /503|vault/,
    );
  });
});

describe("an app's rules", () => {
  const hints = [
    { match: /plan (?<plan>\w+) has no seats/i, hint: "The $plan plan is full.", category: "quota", key: "$plan" },
    { match: "HTTP 503 (depot)", hint: "$message. Try after 9:00.", retryable: false },
  ];

  test("match by pattern or plain text, before the built-in ones", async () => {
    const full = await failure(() => Promise.reject(new Error("Plan gold has no seats")), { hints });
    expect(full).toMatchObject({ content: "The gold plan is full.", category: "quota", key: "gold" });
    const shut = await failure(() => Promise.reject(new Error("HTTP 503 (depot)")), { hints });
    expect(shut).toMatchObject({ content: "HTTP 503 (depot). Try after 9:00.", retryable: false });
  });

  test("are checked when the runtime is created", () => {
    expect(() => createRuntime({ hints: [{ match: /(a)\1/, hint: "Twice." }] })).toThrow(/hints\[0\].*backreferences/);
  });
});

describe("a schema library's error, thrown by the tool", () => {
  test.each([
    ["Zod 4", () => z.object({ to: z.object({ city: z.string() }) }).parse({ to: {} })],
    ["Zod 3", () => z3.object({ to: z3.object({ city: z3.string() }) }).parse({ to: {} })],
    ["Valibot", () => v.parse(v.object({ city: v.string() }), {})],
  ])("%s names the missing field", async (_, execute) => {
    expect(await failure(execute)).toMatchObject({ category: "missing_field", key: "city", retryable: false });
  });

  test.each([
    ["Zod 4", () => z.object({ qty: z.number().min(1, "too few") }).parse({ qty: 0 })],
    ["Zod 3", () => z3.object({ qty: z3.number().min(1, "too few") }).parse({ qty: 0 })],
  ])("%s names the bad field", async (_, execute) => {
    expect(await failure(execute)).toMatchObject({ content: "qty is not valid: too few.", key: "qty" });
  });
});

test.each([
  ["Sent x-api-key: hunter2abc to it", "Sent x-api-key: *** to it"],
  ['{"X-Amz-Security-Token":"hunter2abc"}', '{"X-Amz-Security-Token":"***"}'],
  ["Sent Cookie: sid=hunter2; theme=dark to it", "Sent Cookie: *** to it"],
  ["Bad cookie: it has expired", "Bad cookie: it has expired"],
])("credentials in headers are masked: %s", async (message, content) => {
  expect(await failure(() => Promise.reject(new Error(message)))).toMatchObject({ content });
});
