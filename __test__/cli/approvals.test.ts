import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { defineTool } from "toolbay";
import { expect, test } from "vitest";
import { approved, refund, SharedStore } from "../support/processes.js";
import { BIN, open } from "../support/runtime.js";

function toolbay(shared: SharedStore, ...args: string[]) {
  return spawnSync(process.execPath, [BIN, ...args], { cwd: shared.folder, encoding: "utf8" });
}

async function setUp(options: Parameters<SharedStore["spawn"]>[0] = {}) {
  const shared = new SharedStore();
  const cli = (...args: string[]) => toolbay(shared, ...args, "--store", "calls.db");
  const json = (...args: string[]) => JSON.parse(cli(...args, "--json").stdout);
  return { shared, child: await shared.spawn(options), cli, json };
}

test("lists, shows and approves a call that a running app then resumes", async () => {
  const { child, cli, json } = await setUp();
  const { id } = await child.call(refund(), { tenantId: "acme", userId: "u" });
  expect(cli("approvals", "list").stdout).toMatch(new RegExp(`${id} +acme +u +refund +tool +trusted +{"cents":500}\n`));
  expect(json("approvals", "list")).toEqual(await child.list());
  expect(cli("approvals", "show", id).stdout).toMatch(/Status +pending\n.*"cents": 500/s);

  expect(cli("approvals", "approve", id, "--by", "operator", "--input", '{"cents":5}').status).toBe(0);
  expect(cli("approvals", "show", id).stdout).toMatch(/pending \(approved\).*by "operator".*Edited.*"cents": 5\n/s);
  expect(cli("approvals", "list").stdout).toBe("No call is waiting for a decision.\n");
  expect(await child.resume(id)).toMatchObject({ value: { cents: 5 }, decision: { by: "operator" } });
});

test("the store may come from the environment, and has no default", async () => {
  const { shared, child } = await setUp();
  const { id } = await child.call(refund());
  const listed = (TOOLBAY_STORE: string, ...args: string[]) =>
    spawnSync(process.execPath, [BIN, ...args], { cwd: shared.folder, encoding: "utf8", env: { TOOLBAY_STORE } });
  expect(listed("calls.db", "approvals", "list").stdout).toContain(id);
  expect(listed("other.db", "calls", "--store", "calls.db").stdout).toContain(id);
  expect(listed("", "calls")).toMatchObject({ status: 2, stderr: expect.stringContaining("--store FILE is missing") });
});

test("denies once, in the name of the user", async () => {
  const { child, cli, json } = await setUp();
  const { id } = await child.call(refund());
  expect(json("approvals", "deny", id, "--reason", "Paid already.")).toMatchObject({
    status: "denied",
    decision: { by: userInfo().username },
  });
  expect((await child.get(id)).content).toContain("Paid already.");
  expect(cli("approvals", "approve", id)).toMatchObject({ status: 1, stderr: expect.stringContaining("denied") });
});

test("a refused command decides nothing", async () => {
  const { child, cli, json } = await setUp();
  const { id } = await child.call(refund(), { tenantId: "acme" });
  expect(json("approvals", "approve", id, "--tenant", "globex").error.code).toBe("not_found");
  expect(json("approvals", "show", id, "--tenant", "globex").error.code).toBe("not_found");
  expect(json("approvals", "list", "--tenant", "globex")).toEqual([]);
  expect(json("approvals", "approve", id, "--input", "{cents: 5}").error.code).toBe("invalid_input");
  for (const args of [["approve"], ["aprove", id], ["approve", id, "--reason", "no"], ["approve", id, "--tenant="]]) {
    expect(cli("approvals", ...args).status).toBe(2);
  }
  expect(await child.list()).toMatchObject([{ id }]);
});

test("prints the journal, by tenant, status and number", async () => {
  const { child, cli, json } = await setUp({ journal: "all" });
  const first = await approved(child, {}, { tenantId: "acme" });
  const second = (await child.call({ name: "ping" })).id;
  const ids = (...args: string[]) => json("calls", ...args).map(({ id }: { id: string }) => id);
  expect(ids()).toEqual([first, second]);
  expect(ids("--tenant", "acme")).toEqual([first]);
  expect(ids("--status", "pending")).toEqual([first]);
  expect(ids("--limit", "1")).toEqual([second]);
  expect(cli("calls").stdout).toMatch(/acme +refund +pending \(approved\) +operator .*\n.*default +ping +ok/);
  expect([cli("calls", "--status", "done").status, cli("calls", "--limit", "0").status]).toEqual([2, 2]);
});

test("model text can't act on the terminal, forge a line or hide, and show has all of it", async () => {
  const { child, cli, json } = await setUp({ journal: "all" });
  const tricks = "\u001b[2J\u009b1m\r\nFORGED\u2028FORGED\u202e\u200b\u{e0041}\u007f";
  const note = `${tricks}${"x".repeat(5000)}END`;
  const { id } = await child.call(refund({ note }), { userId: tricks });
  const unknown = await child.call({ name: tricks });

  const outputs = [["approvals", "list"], ["approvals", "show", id], ["approvals", "show", unknown.id], ["calls"]];
  const [list, show, ...others] = outputs.map((args) => cli(...args).stdout);
  for (const text of [list, show, ...others]) {
    expect(text).toContain("FORGED");
    expect(text).not.toMatch(/^FORGED|[^\n -~…]/m);
  }
  expect(list).toMatch(/… \(\d+ more\)/);
  expect(JSON.parse(show.split("Arguments:\n")[1])).toEqual({ cents: 500, note });
  expect(json("approvals", "show", id).input.note).toBe(note);
});

test("never creates a store, nor changes another file", () => {
  const shared = new SharedStore();
  for (const command of [["approvals", "list"], ["calls"]]) {
    expect(toolbay(shared, ...command).status).toBe(2);
    for (const file of ["typo.db", "ledger"]) {
      expect(toolbay(shared, ...command, "--store", file)).toMatchObject({
        status: 1,
        stderr: expect.stringContaining(`no store at ${file}`),
      });
    }
  }
  writeFileSync(shared.ledger, "notes");
  expect(toolbay(shared, "calls", "--store", "ledger").stderr).toContain("not a Toolbay store");
  expect([readdirSync(shared.folder), readFileSync(shared.ledger, "utf8")]).toEqual([["ledger"], "notes"]);
});

test("shows and exports every digit of a call's arguments, and of an edit", async () => {
  const { shared, cli } = await setUp();
  const input = { type: "object", additionalProperties: true } as const;
  const tools = [defineTool({ name: "send", description: "Sends.", input, needsApproval: true, execute() {} })];
  const runtime = open({ tools, store: join(shared.folder, "calls.db") });
  const [long, edit] = ["0.1234567890123456789012", "-1.00000000000000000001"];
  const text = `{"n":${long},"s":"\\"${long}\\\\","z":[1152921504606846976,1e-400]}`;
  const { id } = await runtime.call({ name: "send", arguments: text });
  for (const args of [["approvals", "list"], ["calls"], ["calls", "--jsonl"]]) {
    expect(cli(...args).stdout).toContain(text);
  }
  expect(cli("approvals", "show", id, "--json").stdout).toContain(`"n": ${long},`);

  await runtime.approvals.approve(id, { input: `{"n":${edit}}` });
  expect(cli("approvals", "show", id).stdout).toMatch(new RegExp(`"n": ${long},.*Edited.*"n": ${edit}\n`, "s"));
  expect(cli("calls", "--jsonl").stdout).toContain(`"editedInput":{"n":${edit}}`);
  expect((await runtime.calls.list()).calls).toMatchObject([{ input: { n: Number(long) } }]);
});
