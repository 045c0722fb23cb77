// A program: a sequence of actions, run as one tool.

import { AsyncLocalStorage } from "node:async_hooks";
import { branded, FACTORY, held, TOOL } from "../define/brand.js";
import type { Context } from "../define/context.js";
import { badDefinition, ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import type { Parsed, Schema } from "../define/infer.js";
import { checkOptions, passedOn } from "../define/option-rules.js";
import { defineTool } from "../define/tool.js";
import type { Fields, Tool, ToolSpec } from "../define/types.js";
import type { CallOptions, CallResult, Runtime, ToolEntry } from "../runtime/types.js";
import { jsonOf } from "../values/arguments.js";
import { inFrame } from "./running-tools.js";

/** An action may declare the type of its input, which is the result of the one before. */
export interface Action<Self, Input = unknown> {
  readonly name?: string | undefined;
  readonly description?: string | undefined;
  method(this: Self, input: Input, context: Context): unknown;
}

export interface Step<Self, Input = unknown> {
  readonly name?: string | undefined;
  readonly description?: string | undefined;
  readonly actions: readonly [first?: Action<Self, Input>, ...others: Action<Self>[]];
}

/** A tool's fields, with steps in place of a handler. Without `input`, it takes anything. */
export interface Program<Self, Input extends Schema | undefined = undefined>
  extends Fields<string, Input, Schema | undefined, undefined> {
  readonly steps: readonly [first?: Step<Self, Parsed<Input, unknown>>, ...others: Step<Self>[]];
}

/** What `brick.run` was given, which JSON may not have carried whole. */
const originals = new AsyncLocalStorage<{ readonly name: string; readonly text: string; readonly input: unknown }>();

export function programTool(brick: object, program: Program<never, Schema | undefined>): Tool {
  if (!isObject(program as unknown))
    throw badDefinition(undefined, "program", "pass an object, as in { name, steps }.");
  const { steps, ...fields } = program;
  const { name } = fields;
  if ("execute" in fields) throw badDefinition(name, "execute", "a program has steps in its place.");
  const methods = methodsOf(name, steps);
  const takesAnything = (fields.input ?? fields.inputSchema) === undefined;

  async function execute(json: unknown, context: Context): Promise<unknown> {
    const original = takesAnything ? originals.getStore() : undefined;
    // If an approver edited the input, the edit is used.
    const isOriginal = original?.name === name && original.text === JSON.stringify(json);
    let value = isOriginal && original.input !== undefined ? original.input : json;
    for (const method of methods) {
      context.signal.throwIfAborted();
      value = await originals.exit(() => method.call(brick, value, context));
    }
    return value;
  }
  return attach(brick, defineTool({ ...fields, ...(takesAnything ? { input: {} } : {}), execute } as never));
}

function methodsOf(name: string, steps: unknown): Action<object>["method"][] {
  if (!Array.isArray(steps)) throw badDefinition(name, "steps", "must be an array, as in [{ actions: [{ method }] }].");
  const methods = Array.from(steps).flatMap((step, at) => {
    if (!Array.isArray(step?.actions)) throw badDefinition(name, `steps[${at}].actions`, "must be an array.");
    checkOptions(`${name}: steps[${at}]`, step, passedOn("name", "description", "actions"), "invalid_definition");
    return Array.from(step.actions as Partial<Action<object>>[], (action, index) => {
      const path = `steps[${at}].actions[${index}]`;
      if (typeof action?.method !== "function") throw badDefinition(name, `${path}.method`, "must be a function.");
      checkOptions(`${name}: ${path}`, action, passedOn("name", "description", "method"), "invalid_definition");
      return action.method;
    });
  });
  if (methods.length === 0) throw badDefinition(name, "steps", "there is no action, so it has nothing to do.");
  return methods;
}

/** A copy of a tool whose context has the brick. The tool itself can go on to be attached to another. */
export function attach(brick: object, entry: ToolEntry): Tool {
  const spec = held<ToolSpec>(held(entry, FACTORY) ? (entry as () => Tool)() : entry, TOOL);
  if (!spec) throw new ToolbayError("invalid_definition", "use: expected a tool from tool() or defineTool().");
  const { name, description, work: own } = spec;
  const work: ToolSpec["work"] =
    "handler" in own
      ? { ...own, handler: (input, ctx) => inFrame(name, ctx, own.kind === "run", () => own.handler(input, ctx)) }
      : own;
  return branded({ name, description }, TOOL, { ...spec, work, brick });
}

/** Calls a program through the runtime's pipeline. */
export function callProgram(runtime: Runtime, tool: Tool, input: unknown, caller: CallOptions): Promise<CallResult> {
  const { name } = tool;
  const text = textOf(tool, input);
  return originals.run({ name, text, input }, () => runtime.call({ name, arguments: text }, caller));
}

/** A program's value, or else its failure as a throw. */
export function valueOrThrow(result: CallResult): unknown {
  if (result.status === "ok") return result.value;
  const { error } = result;
  if (error && "cause" in error && (error.code === "tool_error" || error.code === "internal")) throw error.cause;
  throw refusal(result);
}

function textOf(tool: Tool, input: unknown): string {
  try {
    return jsonOf(input) ?? "{}";
  } catch (error) {
    // With no schema to validate it and no approver to read it, it needn't be JSON.
    const { input: schema, needsApproval } = tool[TOOL];
    if (needsApproval || Object.keys(schema ?? {}).length > 0) throw error;
    return "{}";
  }
}

function refusal({ id, name, status, error }: CallResult): ToolbayError {
  const details = { id, status };
  if (error) return new ToolbayError(error.code, `Program "${name}": ${error.message}`, { ...error, details });
  const advice = `To run it: brick.runtime.approvals.approve("${id}"), then brick.resume("${id}")`;
  return new ToolbayError("approval_required", `Program "${name}" is waiting for approval. ${advice}`, { details });
}
