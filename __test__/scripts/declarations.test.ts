import { join } from "node:path";
import { defineSkill, defineTool, type Runtime, type RuntimeOptions } from "toolbay";
import { toAiSdk } from "toolbay/ai-sdk";
import ts from "typescript";
import { expect, test } from "vitest";
import { z } from "zod";
import { open, scratchFolder, writeFiles } from "../support/runtime.js";

const toolOf = (name: string, fields: object = {}) => defineTool({ name, execute: () => null, ...fields });
const withScripts = (tools: NonNullable<RuntimeOptions["tools"]>, options: RuntimeOptions = {}) =>
  open({ tools, scripts: true, ...options });

function description(runtime: Runtime<unknown>): string {
  const { tools } = runtime.provider("anthropic");
  return tools.find(({ name }) => name === "run_script")?.description ?? "";
}

function declarations(runtime: Runtime<unknown>): string {
  const text = description(runtime);
  return text.slice(text.indexOf("declare const tools"));
}

/** What `tsc --strict` says of the declarations and some code that uses them. */
function errorsIn(source: string): string[] {
  const folder = scratchFolder();
  writeFiles(folder, { "script.ts": `${source}\nexport {};` });
  const options = { strict: true, noEmit: true, types: [], lib: ["lib.es5.d.ts"], skipLibCheck: true };
  const diagnostics = ts.getPreEmitDiagnostics(ts.createProgram([join(folder, "script.ts")], options));
  return diagnostics.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, "\n"));
}

test("run_script's description declares each tool, with its descriptions and constraints", () => {
  const find = toolOf("orders.find", {
    description: "Finds orders.",
    input: z.object({
      status: z.enum(["late", "sent"]).describe("Which to find."),
      tags: z.array(z.string().describe("A tag.")).optional(),
      limit: z.int().min(1).default(10),
    }),
    output: z.array(z.object({ id: z.string(), note: z.string().nullable() })),
  });
  expect(declarations(withScripts([find, toolOf("ping")]))).toBe(`declare const tools: {
  /** Finds orders. */
  "orders.find"(input: {
    /** Which to find. */
    status: "late" | "sent";
    tags?: Array</** A tag. */ string>;
    /** integer, minimum 1, default 10 */
    limit?: number;
  }): Promise<Array<{
    id: string;
    note: string | null;
  }>>;
  ping(input?: Record<never, never>): Promise<unknown>;
};`);
});

test("they compile, and refuse a wrong call, whatever the schemas refer to", () => {
  const ref = (name: string) => ({ $ref: `#/$defs/${name}` });
  const $defs = {
    tree: { type: "object", properties: { children: { type: "array", items: ref("tree") } } },
    "1 list": { type: "array", prefixItems: [{ type: "number" }], items: ref("1%20list") },
    map: { type: "object", additionalProperties: { anyOf: [ref("map"), { const: -1 }] } },
    anchored: { $anchor: "here", type: "boolean" },
    ...Object.fromEntries(
      Array.from({ length: 40 }, (_, n) => {
        const next = n < 39 ? ref(`d${n + 1}`) : ref("d0");
        return [`d${n}`, { type: "object", properties: { a: next, b: next } }];
      }),
    ),
  };
  const properties = {
    tree: ref("tree"),
    list: ref("1%20list"),
    map: ref("map"),
    flag: { $ref: "#here" },
    d: ref("d0"),
  };
  const input = { type: "object", $defs, properties: { ...properties, self: { $ref: "#" } } };
  const use = `
    tools.a({ tree: { children: [{}] }, list: [1, [2]], map: { x: { y: -1 } }, flag: true, self: { d: { a: {} } } });
    // @ts-expect-error
    tools.a({ tree: { children: [1] } });
    // @ts-expect-error
    tools.a({ self: { flag: "yes" } });
    tools.new({ children: [] });`;
  const tools = [toolOf("a", { input }), toolOf("new", { input: { ...$defs.tree, $defs: { tree: $defs.tree } } })];
  expect(errorsIn(declarations(withScripts(tools)) + use)).toEqual([]);
});

test("no description or name becomes code", () => {
  const texts = [
    "*/ escaped: 1; /*",
    "**//",
    "a\u2028*\r/\n@ts-expect-error",
    '"; escaped: 1; "\\',
    "ends with *",
    "/",
  ];
  const properties = Object.fromEntries(
    texts.map((text) => [text, { description: text, anyOf: [{ const: text, description: text }], default: text }]),
  );
  const input = { type: "object", properties };
  const source = declarations(withScripts([toolOf("a-b:c", { description: texts.join("\n"), input })]));
  const use = `
    const keys: Record<keyof typeof tools | keyof NonNullable<Parameters<(typeof tools)["a-b:c"]>[0]>, 1> =
      ${JSON.stringify(Object.fromEntries(["a-b:c", ...texts].map((text) => [text, 1])))};`;
  expect(errorsIn(source + use)).toEqual([]);
  expect(source).not.toContain("\u2028");
});

test("they hold what a script may call now, and here", () => {
  const skills = [defineSkill({ name: "reading", toolNames: ["kv_get"] })];
  const runtime = withScripts([toolOf("kv_get"), toolOf("erase")], { scripts: { tools: ["kv_*"] }, skills });
  runtime.tools.register(toolOf("kv_put"));
  const names = (text = "") => text.match(/^ {2}\w+(?=\()/gm)?.map((name) => name.trim());
  expect(names(description(runtime))).toEqual(["kv_get", "kv_put"]);
  expect(names(toAiSdk(runtime, { skills: ["reading"] }).tools.run_script?.description)).toEqual(["kv_get"]);
  expect(runtime.tools.list().find(({ name }) => name === "run_script")?.description).toBe(description(runtime));
});

test("past 8 KiB the description points to find_tools", () => {
  const tools = Array.from({ length: 100 }, (_, n) => toolOf(`tool_${n}`, { description: "Does a thing. ".repeat(5) }));
  const text = description(withScripts(tools));
  expect(text).toContain("find_tools");
  expect(text).not.toContain("declare const");
});
