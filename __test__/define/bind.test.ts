import { join } from "node:path";
import { bindTool, component, hostEnv, wasmEnv } from "toolbay";
import { describe, expect, test } from "vitest";
import { library } from "../support/library.js";
import { open, root } from "../support/runtime.js";

const where = { package: "@acme/tools", version: "1.2.3", entry: "./runtime", export: "greet" };
const input = { type: "object", properties: { name: { type: "string", default: "you" } } } as const;
const echo = component(join(root, "guests/echo.wasm"));

describe("bindTool", () => {
  test("binds plain metadata to a component", async () => {
    const bound = bindTool({ name: "echo", description: "Echoes.", input }, echo);
    const runtime = open({ tools: [bound({ env: wasmEnv() })] });
    expect(await runtime.call({ name: "echo", arguments: {} })).toMatchObject({ status: "ok", value: { name: "you" } });
    expect((await runtime.call({ name: "echo", arguments: { name: [] } })).error?.code).toBe("invalid_input");
    expect(() => bound({ env: hostEnv() })).toThrow("wasmEnv");
  });

  test("reads another language's spelling, and leaves a schema's own keys alone", async () => {
    const metadata = JSON.parse(`{
      "name": "echo", "description": null, "output_schema": null, "timeout_ms": 60000, "needs_approval": true,
      "input_schema": { "type": "object", "properties": { "user_id": { "type": "string" } }, "required": ["user_id"] },
      "annotations": { "read_only": true, "destructive": null }
    }`);
    const runtime = open({ tools: [bindTool(metadata, echo)] });
    expect((await runtime.call({ name: "echo", arguments: { user_id: "u" } })).status).toBe("pending");
    expect(await runtime.approvals.list()).toMatchObject([
      { input: { user_id: "u" }, annotations: { readOnly: true } },
    ]);
  });

  test.each([
    ["needsAproval", { needsAproval: true }, where],
    ["needsApproval", { needsApproval: () => true }, where],
    ["needsApproval", { needsApproval: true, needs_approval: false }, where],
    ["input", { input: { "~standard": {} } }, where],
    ["outputSchema", { output: {}, outputSchema: {} }, where],
    ["execute", { execute: () => 1 }, where],
    ["options", { options: { properties: { env: {} } } }, where],
    ["implementation", {}, "./runtime"],
    ["implementation.entry", {}, { ...where, entry: undefined }],
    ["implementation.version", {}, { ...where, version: "^1.2.3" }],
    ["implementation.version", {}, { ...where, version: "1.x" }],
  ])("names the tool and a bad %s", (field, metadata, implementation) => {
    expect(() => bindTool({ name: "greet", ...metadata } as never, implementation as never)).toThrow(
      expect.objectContaining({ code: "invalid_definition", message: expect.stringContaining(`"greet": ${field}:`) }),
    );
  });

  test("runs a package's own validator after the metadata's schema", async () => {
    const { project } = library(`export const greet = defineTool({
      name: "greet",
      input: z.object({ name: z.string().refine((name) => name !== "root", "is reserved").transform((name) => name.toUpperCase()) }),
      execute: ({ name }) => "Hello, " + name,
    });`);
    const runtime = open({ tools: [bindTool({ name: "hello", input }, where, { from: project })] });
    expect((await runtime.call({ name: "hello", arguments: {} })).value).toBe("Hello, YOU");
    expect((await runtime.call({ name: "hello", arguments: { name: "root" } })).error).toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining("name: is reserved"),
    });
  });

  test("won't run an implementation whose approval rule the metadata has lost", async () => {
    const { project } = library(
      `export const greet = defineTool({ name: "greet", needsApproval: true, execute: () => "ran" });`,
    );
    const runtime = open({ tools: [bindTool({ name: "greet" }, where, { from: project })] });
    expect((await runtime.call({ name: "greet", arguments: {} })).error).toMatchObject({
      code: "environment_error",
      details: { reason: "placement" },
    });
  });

  test.each([
    ["package_unavailable", "@acme/other", { package: "@acme/other" }],
    ["package_unavailable", "./missing", { entry: "./missing" }],
    ["package_unavailable", "missing", { export: "missing" }],
    ["version_mismatch", "1.2.3", { version: "1.2.4" }],
  ])("reports %s, naming %s", async (reason, named, change) => {
    const { project } = library(`export const greet = defineTool({ name: "greet", execute: () => "ran" });`);
    const runtime = open({ tools: [bindTool({ name: "greet" }, { ...where, ...change }, { from: project })] });
    expect((await runtime.call({ name: "greet", arguments: {} })).error).toMatchObject({
      code: "environment_error",
      message: expect.stringContaining(named),
      details: { reason },
    });
  });
});
