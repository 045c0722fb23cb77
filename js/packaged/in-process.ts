// Runs a packaged tool in the app's own process. Its code is loaded by the first call, or by `runtime.ready()`.

import { join } from "node:path";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Binding } from "../define/bind.js";
import type { ComponentSpec } from "../define/component.js";
import type { CallerContext, Context } from "../define/context.js";
import { environmentError } from "../define/environment.js";
import { ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import type { Schema } from "../define/infer.js";
import { isNpmExport, listIssues } from "../define/placement.js";
import type { ToolSpec } from "../define/types.js";
import type { Validator } from "../schemas/validator.js";
import { sourceKind } from "../values/unread.js";
import { LazyImplementation, type Loaded } from "./implementation.js";
import { findPackage } from "./load.js";
import { isInside } from "./manifest.js";
import { overlay } from "./overlay.js";

/** Turns a tool from `bindTool` into an ordinary one, whose validators, predicate and handler are the library's. */
export function inProcess(tool: ToolSpec): ToolSpec {
  if (tool.work.kind !== "bound") return tool;
  const binding = tool.work as Binding;
  const { deferred } = binding;
  const component = componentOf(binding);
  if (!component) checkEntry(tool.name, binding);
  const lazy = new LazyImplementation(tool, binding);
  const validateInput: Validator = (value) => lazy.use((loaded) => loaded.validateInput?.(value) ?? { value });
  const validateOutput: Validator = (value) => lazy.use((loaded) => loaded.validateOutput?.(value) ?? { value });

  return {
    ...tool,
    options: deferred.includes("options") ? lazy.checkOptions(!!component) : tool.options,
    input: deferred.includes("input") ? validatedBy(validateInput, () => tool.input) : tool.input,
    output: deferred.includes("output") ? validatedBy(validateOutput, () => tool.output) : tool.output,
    needsApproval: binding.hasPredicate ? (input, context) => ask(lazy, input, context) : tool.needsApproval,
    work: component
      ? { kind: "component", component }
      : { kind: "run", handler: (input, context) => start(lazy, binding, input, context) },
    lifecycle: {
      ready: async () => void (await lazy.use(() => {})),
      close: async () => {},
    },
  };
}

function checkEntry(name: string, { implementation: { entry } }: Binding): void {
  if (isNpmExport(entry)) return;
  const problem = `only an npm export such as "./runtime" can run in this process, not ${JSON.stringify(entry)}`;
  throw environmentError("placement", `Tool "${name}": env: ${problem}. A Python module runs in pythonEnv().`);
}

/** A validator with a JSON Schema to describe it, which the core takes for a library's. */
export function validatedBy(validate: Validator, describe: () => Schema | undefined): StandardSchemaV1 {
  const document = (): Schema => describe() ?? {};
  const standard = { version: 1, vendor: "toolbay", validate, jsonSchema: { input: document, output: document } };
  return { "~standard": standard as StandardSchemaV1.Props };
}

/** If the predicate can't be loaded, the call needs approval. */
function ask(lazy: LazyImplementation, input: unknown, context: CallerContext<unknown>): unknown {
  return lazy.use(
    ({ needsApproval, options }) =>
      typeof needsApproval === "function" ? needsApproval(input, overlay(context, { options })) : needsApproval,
    () => true,
  );
}

function start(lazy: LazyImplementation, { deferred }: Binding, input: unknown, context: Context): unknown {
  const fail = (error: unknown): undefined => void context.finish({ status: "error", error });
  const begin = (loaded: Loaded): unknown =>
    deferred.includes("input") || !loaded.validateInput
      ? run(loaded, input, context)
      : Promise.resolve(loaded.validateInput(input)).then((verdict) =>
          verdict.issues ? fail(refusal(verdict.issues)) : run(loaded, verdict.value, context),
        );
  if (lazy.loaded) return begin(lazy.loaded);
  // The call may end while its code loads, and then it must not start.
  const { signal } = context;
  return lazy.use((loaded) => (signal.aborted ? undefined : begin(loaded)), fail);
}

function run({ work, options, name }: Loaded, input: unknown, context: Context): unknown {
  if (!("handler" in work)) {
    const error = environmentError("placement", `Tool "${name}" has no handler to run in this process.`);
    return void context.finish({ status: "error", error });
  }
  // The runtime has the options as they were given. The library's code expects them as its schema parsed them.
  const returned = work.handler(input, overlay(context, { options }));
  if (work.kind === "run") return returned;
  // A generator finishes a `run` too. The envelope keeps anything else that `execute` returns from being read as one.
  return Promise.resolve(returned).then((value) =>
    sourceKind(value) === "generator" ? value : void context.finish({ status: "ok", value }),
  );
}

/** For a binding written by hand, whose JSON Schema has let through what the library's validator refuses. */
function refusal(issues: readonly StandardSchemaV1.Issue[]): ToolbayError {
  return new ToolbayError("invalid_input", `Invalid arguments: ${listIssues(issues)}`);
}

/** A packaged component is a file in the package, or a download. */
function componentOf({ implementation, from }: Binding): ComponentSpec | undefined {
  const { component } = implementation;
  if (component === undefined) return undefined;
  if (typeof component === "string" && isInside(component)) {
    return { from: "file", location: join(findPackage(implementation, from).folder, component) };
  }
  if (isObject(component) && typeof component.url === "string" && typeof component.sha256 === "string") {
    return { from: "url", url: component.url, sha256: component.sha256 };
  }
  const problem = 'implementation.component must be a path in the package, such as "./tool.wasm", or { url, sha256 }.';
  throw new ToolbayError("invalid_definition", problem);
}
