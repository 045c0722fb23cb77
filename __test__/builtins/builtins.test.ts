import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { defineTool } from "toolbay";
import { builtinTools, effectTools, fsTools, kvTools, recordTools } from "toolbay/builtins";
import { expect, onTestFinished, test, vi } from "vitest";
import { root as checkout, open, scratchFolder } from "../support/runtime.js";

const call = (name: string, args: object) => ({ name, arguments: args });

test("each group offers its tools, with the core's descriptions", () => {
  const folder = scratchFolder();
  const groups = [kvTools(), recordTools(), fsTools(pathToFileURL(folder)), effectTools()];
  expect(groups.map((tools) => tools.map(({ name }) => name))).toEqual([
    ["kv.get", "kv.put", "kv.delete"],
    ["record.insert", "record.get"],
    ["fs.read", "fs.write"],
    ["effect.stage"],
  ]);
  expect(builtinTools(folder)).toEqual(groups.flat());
  const runtime = open({ tools: builtinTools(folder) });
  for (const provider of ["openai-chat", "anthropic", "gemini"] as const) {
    expect(JSON.stringify(runtime.provider(provider, { strict: true }).tools)).toContain("Read a record by its table");
  }
});

test("a bad root or a misspelt setting throws at once", () => {
  const mistakes = [
    () => builtinTools(undefined as never),
    () => fsTools(""),
    () => kvTools({ "kv.del": { needsApproval: true } } as never),
    () => kvTools({ needsApproval: true } as never),
    () => kvTools({ "kv.put": { needApproval: true } } as never),
    () => kvTools({ "kv.put": { needsApproval: "yes" } } as never),
  ];
  for (const mistake of mistakes) expect(mistake).toThrow(expect.objectContaining({ code: "invalid_definition" }));
});

test("kv shares its keys with ctx.store", async () => {
  const bump = defineTool({
    name: "bump",
    execute: async (_, { store }) => store.put("n", ((await store.get("n")) as number) + 1),
  });
  const runtime = open({ tools: [...kvTools(), bump] });
  await runtime.call(call("kv.put", { key: "n", value: 1 }));
  await runtime.call(call("bump", {}));
  expect((await runtime.call(call("kv.get", { key: "n" }))).value).toEqual({ key: "n", value: 2 });
  expect(await runtime.call(call("kv.get", { key: "n" }), { tenantId: "other" })).toMatchObject({
    content: expect.stringContaining("No value is stored"),
  });
});

test.each(["commit", "rollback"] as const)("records, files and effects follow a %s", async (ending) => {
  const [folder, sent] = [scratchFolder(), [] as unknown[]];
  const runtime = open({ tools: builtinTools(folder), effects: { email: (mail) => void sent.push(mail) } });
  const tx = await runtime.begin({ references: true });
  await tx.call(call("record.insert", { table: "users", id: 7, fields: { name: "Ada" } }));
  await tx.call(call("fs.write", { path: "users/7.txt", contents: `\${steps.1.name}` }));
  await tx.call(call("effect.stage", { channel: "email", payload: { to: `\${steps.1.id}` } }));
  expect([readFileSync(join(folder, "users/7.txt"), "utf8"), sent]).toEqual(["Ada", []]);
  await tx[ending]();
  const { status } = await runtime.call(call("record.get", { table: "users", id: 7 }));
  expect([status, readdirSync(folder), sent]).toEqual(
    ending === "commit" ? ["ok", ["users"], [{ to: 7 }]] : ["error", [], []],
  );
});

test("an app can require approval for one tool, and distrust another", async () => {
  const folder = scratchFolder();
  const tools = fsTools(folder, {
    "fs.write": { needsApproval: ({ path }) => !path.endsWith(".txt") },
    "fs.read": { resultTrust: "untrusted" },
  });
  const runtime = open({ tools });
  await runtime.call(call("fs.write", { path: "a.txt", contents: "hi" }));
  expect(await runtime.call(call("fs.read", { path: "a.txt" }))).toMatchObject({
    value: { contents: "hi" },
    trust: "untrusted",
  });
  const parked = await runtime.call(call("fs.write", { path: "a.sh", contents: "" }));
  expect([parked.status, existsSync(join(folder, "a.sh"))]).toEqual(["pending", false]);
  await runtime.approvals.approve(parked.id, { resume: true });
  expect(existsSync(join(folder, "a.sh"))).toBe(true);
});

const WRITER = `
  import { createRuntime } from "toolbay";
  import { fsTools } from "toolbay/builtins";
  const [root, store] = process.argv.slice(1);
  const runtime = createRuntime({ tools: fsTools(root), store, limits: { leaseMs: 1000 } });
  const tx = await runtime.begin();
  for (let round = 0; ; round++) {
    for (const path of ["old.bin", "a/b/new.txt", "old.bin", "a/b/new.txt"]) {
      const step = await tx.call({ name: "fs.write", arguments: { path, contents: path + Math.random() } });
      if (step.status !== "ok") throw new Error(step.content);
    }
    if (round === 0) console.log("under way");
    await tx.rewind(1);
  }`;

test("writes and their undos that are killed at any moment are recovered, by a runtime with no tools", async () => {
  const bytes = Buffer.from([0xff, 0, 0xfe]);
  const crashes = [];
  for (let round = 0; round < 12; round++) {
    const [root, store] = [scratchFolder(), join(scratchFolder(), "store.db")];
    writeFileSync(join(root, "old.bin"), bytes, { mode: 0o600 });
    const child = spawn(process.execPath, ["--input-type=module", "--eval", WRITER, root, store], {
      cwd: checkout,
      stdio: ["ignore", "pipe", "inherit"],
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    const exit = once(child, "exit");
    await Promise.race([once(child.stdout, "data"), exit]);
    await sleep(round * 3);
    child.kill("SIGKILL");
    expect(await exit).toEqual([null, "SIGKILL"]);
    crashes.push({ root, runtime: open({ store }) });
  }
  for (const { root, runtime } of crashes) {
    const recovered = async () => expect(await runtime.recover()).toMatchObject({ rolledBack: 1, undoErrors: [] });
    await vi.waitFor(recovered, { timeout: 10_000 });
    const old = join(root, "old.bin");
    expect([readdirSync(root), readFileSync(old), statSync(old).mode & 0o777]).toEqual([["old.bin"], bytes, 0o600]);
  }
}, 120_000);

test("a file that two processes have written comes back, though the earlier write is undone first", async () => {
  const [folder, store] = [scratchFolder(), join(scratchFolder(), "calls.db")];
  const file = join(folder, "plan.txt");
  writeFileSync(file, "original");
  const source = `
    import { once } from "node:events";
    import { createRuntime } from "toolbay";
    import { fsTools } from "toolbay/builtins";
    const tx = await createRuntime({ tools: fsTools(process.argv[1]), store: process.argv[2] }).begin();
    console.log((await tx.call({ name: "fs.write", arguments: { path: "plan.txt", contents: "earlier" } })).status);
    await once(process.stdin.resume(), "end");
    await tx.rollback();`;
  const child = spawn(process.execPath, ["--input-type=module", "--eval", source, folder, store], { cwd: checkout });
  onTestFinished(() => void child.kill());
  await once(child.stdout, "data");
  const tx = await open({ tools: fsTools(folder), store }).begin();
  await tx.call(call("fs.write", { path: "plan.txt", contents: "later" }));
  child.stdin.end();
  expect([await once(child, "exit"), readFileSync(file, "utf8")]).toEqual([[0, null], "later"]);
  expect((await tx.rollback()).undoErrors).toEqual([]);
  expect([readFileSync(file, "utf8"), readdirSync(folder)]).toEqual(["original", ["plan.txt"]]);
});
