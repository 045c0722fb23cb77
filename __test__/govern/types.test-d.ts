import {
  bindTool,
  component,
  createRuntime,
  defineTool,
  guardUntrusted,
  override,
  redact,
  type Tool,
  tool,
} from "toolbay";
import { override as fromDefine } from "toolbay/define";
import { expectTypeOf, test } from "vitest";
import { z } from "zod";

const input = z.object({ owner: z.string(), repo: z.string(), body: z.string() });
const own = defineTool({ name: "create_comment", input, execute: (): { id: number } => ({ id: 1 }) });

test("a new name is the literal, and a fixed key leaves the input", async () => {
  const comment = override(own, { name: "comment", fixed: { owner: "acme", repo: (ctx) => ctx.tenantId } });
  expectTypeOf(comment).toEqualTypeOf<Tool<"comment", { id: number }, { body: string }>>();
  expectTypeOf(fromDefine(own, {}).name).toEqualTypeOf<"create_comment">();
  override(comment, { needsApproval: (given) => expectTypeOf(given).toEqualTypeOf<{ body: string }>() });
  const runtime = createRuntime({
    tools: [comment, override(own, { needsApproval: true })],
    onToolCall: guardUntrusted(),
    onToolResult: redact(),
  });
  expectTypeOf((await runtime.call({ name: "comment" })).value).toEqualTypeOf<{ id: number } | undefined>();
});

test("a fixed key and its value are checked", () => {
  // @ts-expect-error there is no such key
  override(own, { fixed: { org: "acme" } });
  // @ts-expect-error it is a string
  override(own, { fixed: { owner: 5 } });
  // @ts-expect-error it is fixed already
  override(override(own, { fixed: { owner: "a" } }), { fixed: { owner: "b" } });
});

test("a factory keeps its options, and a tool with no input type takes any key", () => {
  const factory = tool({ name: "a", input, options: z.object({ url: z.string() }), execute: (): number => 1 });
  const made = override(factory, { name: "b", fixed: { owner: "acme" } });
  expectTypeOf(made({ url: "" })).toEqualTypeOf<Tool<"b", number, { repo: string; body: string }>>();
  // @ts-expect-error it needs its options
  made();
  override(bindTool({ name: "c" }, component("c.wasm")), { fixed: { any: 1, other: (ctx) => ctx.userId } });
});
