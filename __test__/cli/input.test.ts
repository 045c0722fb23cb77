// The CLI stops reading arguments at the limit.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { SAMPLE_TOOLS, toolLog } from "../support/api.js";
import { BIN, root, toolbay } from "../support/runtime.js";

test
  .skipIf(process.platform === "win32")
  .each([
    [["call", SAMPLE_TOOLS, "look", "@/dev/zero"]],
    [["approvals", "approve", "tc_1", "--store", "absent.db", "--input", "@/dev/zero"]],
  ])("%j refuses an endless file", async (args) => {
  const { code, stdout } = await toolbay([...args, "--json"]);
  const error = { code: "limit_exceeded", message: expect.stringMatching(/16777216 bytes.*argumentBytes/) };
  expect([code, JSON.parse(stdout)]).toEqual([1, { error }]);
});

test("endless standard input is refused", async () => {
  const child = spawn(process.execPath, [BIN, "call", SAMPLE_TOOLS, "look", "-"]);
  const spaces = new Readable({ read: () => spaces.push(" ".repeat(65_536)) });
  spaces.pipe(child.stdin).on("error", () => spaces.destroy());
  const [said, [code]] = await Promise.all([text(child.stderr), once(child, "exit")]);
  expect([code, said]).toEqual([1, expect.stringContaining("argumentBytes")]);
});

test("the limit is the module's own, and doesn't count a byte order mark", async () => {
  const { folder } = toolLog();
  const [module, file] = [join(folder, "app.mjs"), join(folder, "arguments.json")];
  writeFileSync(
    module,
    `import { createRuntime } from "${pathToFileURL(join(root, "dist/index.js"))}";
    import { tools } from "${pathToFileURL(SAMPLE_TOOLS)}";
    export default createRuntime({ tools, requireTenant: true, limits: { argumentBytes: 100 } });`,
  );
  const call = (bytes: number) => {
    writeFileSync(file, `\ufeff${"{}".padEnd(bytes)}`);
    return toolbay(["call", module, "refund", `@${file}`, "--tenant", "acme", "--approve"]);
  };
  expect((await call(100)).code).toBe(0);
  expect((await call(101)).stderr).toContain("over the limit of 100 bytes");
});
