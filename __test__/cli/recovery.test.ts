// Which commands start the recovery of what an app left in its store.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually, SAMPLE_TOOLS, start, toolLog } from "../support/api.js";
import { script, toolbay } from "../support/runtime.js";

test("commands that list or decide leave a crashed transaction alone, and a server rolls it back", async () => {
  const { folder, store } = toolLog();
  const file = join(folder, "files/note.txt");
  // Every runtime can undo a write of the fs tools, the CLI's too.
  const { stdout } = await script(`
    import { mkdirSync, writeFileSync, writeSync } from "node:fs";
    import { createRuntime, defineTool } from "toolbay";
    import { fsTools } from "toolbay/builtins";
    mkdirSync(${JSON.stringify(join(folder, "files"))});
    writeFileSync(${JSON.stringify(file)}, "before");
    const pay = defineTool({ name: "pay", needsApproval: true, execute() {} });
    const tools = [pay, ...fsTools(${JSON.stringify(join(folder, "files"))})];
    const runtime = createRuntime({ tools, store: ${JSON.stringify(store)}, limits: { leaseMs: 200 } });
    for (const _ of [1, 2]) writeSync(1, (await runtime.call({ name: "pay" })).id + " ");
    await (await runtime.begin()).call({ name: "fs.write", arguments: { path: "note.txt", contents: "after" } });
    process.kill(process.pid, "SIGKILL");`);
  const [first = "", second = ""] = stdout.split(" ");
  const commands = [
    "calls",
    "approvals list",
    `approvals show ${first}`,
    `approvals approve ${first}`,
    `approvals deny ${second}`,
    "keys create",
    "keys list",
  ];
  for (const command of commands)
    expect((await toolbay([...command.split(" "), "--store", store])).code, command).toBe(0);
  expect(readFileSync(file, "utf8")).toBe("after");

  await start(["serve", SAMPLE_TOOLS, "--store", store]);
  await eventually(() => expect(readFileSync(file, "utf8")).toBe("before"));
});
