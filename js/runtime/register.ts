// Hands a tool to the core: its schemas as JSON Schema, and a note of which parts stay in JavaScript.

import { FACTORY, held, TOOL } from "../define/brand.js";
import type { ComponentSpec } from "../define/component.js";
import { badDefinition, messageOf, ToolbayError } from "../define/errors.js";
import { frozen, isComponent, isStandard } from "../define/placement.js";
import type { OverrideSpec, ToolSpec } from "../define/types.js";
import { optionsWithDefaults, wire } from "../native/index.js";
import { exportSchema } from "../schemas/export.js";
import { inputValidatorOf, validatorOf } from "../schemas/validator.js";
import { jsonOf } from "../values/arguments.js";
import { plainJson } from "../values/plain.js";
import type { Registered } from "./bridge/bridge.js";
import type { View } from "./bridge/view.js";
import { localPath } from "./local-path.js";
import { wholeMs } from "./options.js";
import { mayReadTrust } from "./reads-trust.js";
import { resultHookSpec } from "./redact.js";

export function isToolEntry(entry: unknown): boolean {
  return held(entry, TOOL) !== undefined || held(entry, FACTORY) !== undefined;
}

export function register({ bridge, runtimeId }: View, entry: unknown, replace = false): Registered {
  const placed = held<ToolSpec>(held(entry, FACTORY) ? (entry as () => unknown)() : entry, TOOL);
  if (!placed) {
    const problem = `tools: expected a tool from tool() or defineTool(), got ${mistakenForTool(entry)}.`;
    throw new ToolbayError("invalid_definition", problem);
  }
  const { name, ownName = name, vouched, overrides: added = [] } = placed;
  const overrides = vouched ? [vouched, ...added] : added;
  const own = { ...placed, name: ownName, overrides: undefined, options: validatedOptions(placed) };
  const tool = { ...(bridge.hooks.runnable?.(own) ?? own), name };
  const validateInput = tool.input && isStandard(tool.input) ? inputValidatorOf(tool.input) : undefined;
  const validateOutput = tool.output && isStandard(tool.output) ? validatorOf(tool.output) : undefined;
  const { description, work, environment } = tool;
  const component = work.kind === "component" ? locate(work.component) : undefined;
  const spec = wire({
    description,
    ...policyOf(tool),
    readsTrust: bridge.store !== undefined && mayReadTrust(tool),
    overrides: overrides.map(overrideOf),
    sandboxedElsewhere: isComponent(placed) && placed.environment?.kind === "elsewhere",
    input: contract(tool, "input"),
    output: contract(tool, "output"),
    wasm: component && {
      source: component.source,
      grants: environment?.kind === "wasm" ? environment.grants : undefined,
      options: optionsJson(tool),
    },
    builtin: work.kind === "builtin" ? { name: ownName, root: work.root, shared: work.shared } : undefined,
  });
  const resultTrust = overrides.findLast((each) => each.resultTrust)?.resultTrust ?? tool.resultTrust;
  const registered: Registered = { ...tool, resultTrust, overrides, limitMs: null, validateInput, validateOutput };
  const kept = bridge.keep({ value: registered, media: [] });
  const { lifecycle } = tool;
  let closing: Promise<void> | undefined;
  if (lifecycle) bridge.closers.set(kept, () => (closing ??= lifecycle.close()));
  registered.limitMs = bridge.native.tools.register(
    runtimeId,
    name,
    spec,
    kept,
    component?.bytes,
    component?.module,
    replace,
  );
  bridge.hasGuests ||= component !== undefined;
  return registered;
}

function mistakenForTool(entry: unknown): string {
  if (typeof entry !== "object" || entry === null) return entry === null ? "null" : typeof entry;
  if (entry instanceof Promise) return "a promise. Await it first";
  if (Array.isArray(entry)) return "an array. Spread it, as in [...tools]";
  if (Object.values(entry).some(isToolEntry)) return "an object of tools. Spread it, as in [...Object.values(tools)]";
  return "an object that isn't one. For the AI SDK's tools, use fromAiSdk";
}

/** The fields that a tool and an override share. */
function policyOf(said: OverrideSpec): object {
  const { annotations, needsApproval, resultTrust, parallel, timeoutMs, results, retry, concurrency } = said;
  const approval = typeof needsApproval === "function" ? "sometimes" : needsApproval ? "always" : "never";
  return {
    annotations,
    resultTrust,
    parallel,
    concurrency,
    approval: needsApproval === undefined ? undefined : approval,
    timeoutMs: timeoutMs && Math.ceil(timeoutMs),
    results: wholeMs(results),
    retry: wholeMs(retry),
  };
}

function overrideOf(said: OverrideSpec): object {
  return { ...policyOf(said), fixed: Object.keys(said.fixed ?? {}), onToolResult: resultHookSpec(said.onToolResult) };
}

/** Where the core finds a component. */
export function locate(component: ComponentSpec): { source: object; bytes?: Uint8Array; module?: object } {
  if (component.from === "module")
    return { source: { from: "module", export: component.export }, module: component.module };
  if (component.from === "bytes") return { source: { from: "bytes" }, bytes: component.bytes };
  return { source: component.from === "url" ? component : { from: "path", path: localPath(component.location) } };
}

function contract(tool: ToolSpec, side: "input" | "output"): { json: string; library: boolean } | undefined {
  const schema = tool[side];
  if (schema === undefined) return undefined;
  const library = isStandard(schema);
  try {
    return { json: schemaJson(library ? exportSchema(schema, side) : schema), library };
  } catch (error) {
    // The library still validates the output. Only MCP would have been told its shape.
    if (library && side === "output") return { json: "{}", library };
    throw badDefinition(tool.name, side, messageOf(error), error);
  }
}

/** A default of a BigInt is written as a string, as a BigInt argument is. */
function schemaJson(schema: unknown): string {
  const json = plainJson(schema);
  if (json !== undefined) return json;
  return JSON.stringify(schema, (_key, field: unknown) =>
    typeof field === "bigint" || typeof field === "string" ? String(field).toWellFormed() : field,
  );
}

function validatedOptions(tool: ToolSpec): object {
  const { name, options, optionsSchema } = tool;
  if (!optionsSchema) return options;
  return frozen(optionsWithDefaults(optionsSchema, optionsJson(tool), `Tool ${JSON.stringify(name)}: options`));
}

function optionsJson({ name, options }: ToolSpec): string {
  try {
    return jsonOf(options) ?? "{}";
  } catch (error) {
    throw badDefinition(name, "options", "they must be JSON.", error);
  }
}
