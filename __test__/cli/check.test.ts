import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { BIN } from "../support/runtime.js";

const DEFINE = new URL("../../dist/define/index.js", import.meta.url).href;
const folder = mkdtempSync(join(tmpdir(), "toolbay-check-"));
afterAll(() => rmSync(folder, { recursive: true }));

function check(tools: object[], ...flags: string[]): { status: number | null; stdout: string; stderr: string } {
  const module = join(folder, "tools.mjs");
  writeFileSync(
    module,
    `import { defineTool } from ${JSON.stringify(DEFINE)};
     export default ${JSON.stringify(tools)}.map((fields) => defineTool({ ...fields, execute() {} }));`,
  );
  return spawnSync(process.execPath, [BIN, "check", module, ...flags], { encoding: "utf8" });
}

const order = {
  name: "shop.order",
  description: "Order copies.",
  input: {
    type: "object",
    properties: {
      copies: { type: "integer", minimum: 1, description: "How many." },
      shelf: { type: "integer", minimum: 0 },
    },
    required: ["copies"],
  },
};

test("it shows what is lost and changed, what has no description, and the size", () => {
  const { status, stdout } = check([order], "--provider", "anthropic", "--strict");
  expect(stdout.replaceAll(/\d+ bytes/g, "N bytes")).toBe(`anthropic (strict): N bytes
  shop.order: N bytes
    lost     copies, shelf: minimum is moved into the description.
    changed  The tool is sent under the name "shop_order".
    changed  The object is closed to other keys.
  read_result: N bytes

Missing descriptions
  shop.order: shelf

Nothing would be refused.
`);
  expect(status).toBe(0);
});

test("--json gives a report for each provider", () => {
  const reports: { provider: string }[] = JSON.parse(check([order], "--json").stdout);
  expect(reports.map(({ provider }) => provider)).toEqual([
    "openai-chat",
    "openai-responses",
    "anthropic",
    "gemini",
    "mcp",
  ]);
  expect(reports[2]).toMatchObject({
    ok: true,
    strict: false,
    bytes: expect.any(Number),
    tools: [{ exportedName: "shop_order", lost: [], missingDescriptions: ["shelf"] }, { name: "read_result" }],
  });
});

test("it exits 1 for a schema that one provider can't take, and goes on to the other tools", () => {
  const either = (n: number) => ({
    anyOf: ["a", "b"].map((key) => ({ properties: { [key + n]: { type: "string" } } })),
  });
  const input = { type: "object", properties: { all: { allOf: Array.from({ length: 20 }, (_, n) => either(n)) } } };
  const { status, stdout } = check([{ name: "wide", description: "Wide.", input }, order]);
  expect(stdout).toMatch(/gemini: \d+ bytes\n {2}wide\n {4}refused {2}all: .*limit.*\n {2}shop\.order: \d+ bytes/);
  expect(stdout).toContain("Refused for gemini.");
  expect(status).toBe(1);
});

test("it exits 1 for too many tools", () => {
  const tools = Array.from({ length: 128 }, (_, n) => ({ name: `t${n}`, description: "One." }));
  expect(check(tools, "--provider", "openai-chat")).toMatchObject({
    status: 1,
    stdout: expect.stringContaining("129 tools"),
  });
  expect(check(tools, "--provider", "gemini").status).toBe(0);
});

test("a property's name stays text", () => {
  const input = { type: "object", properties: { "a\u001b[2J\nb": { type: "string" } } };
  expect(check([{ ...order, input }], "--provider", "mcp").stdout).toContain("shop.order: a\\u001b[2J\\u000ab\n");
});

test("an unknown provider is a usage error", () => {
  expect(check([order], "--provider", "openai")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("openai-chat"),
  });
});
