// Turns a packaged tool, or one that runs elsewhere, into an ordinary one, whose calls take the same pipeline as any other.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Binding } from "../define/bind.js";
import type { Context } from "../define/context.js";
import { type Environment, environmentError, isEnvironmentError } from "../define/environment.js";
import type { Schema } from "../define/infer.js";
import { asPlaced, isComponent, isNpmExport, isStandard } from "../define/placement.js";
import type { ToolSpec } from "../define/types.js";
import { type CompiledSchema, native } from "../native/index.js";
import { inProcess, validatedBy } from "../packaged/in-process.js";
import { overlay } from "../packaged/overlay.js";
import { APPROVED } from "../runtime/bridge/context.js";
import { jsonSchema } from "../runtime/json-schema.js";
import { workMayGoOn } from "../runtime/remote-work.js";
import { exportSchema } from "../schemas/export.js";
import { inputValidatorOf } from "../schemas/validator.js";
import { jsonOf } from "../values/arguments.js";
import { inSandbox } from "./javascript/packaged.js";
import { remoteOutput } from "./remote/output.js";

/** The tool as a runtime registers it. */
export function runnable(tool: ToolSpec): ToolSpec {
  const { environment, work } = tool;
  if (environment?.kind === "elsewhere") return remoteTool(tool, environment.environment);
  return environment?.kind === "wasm" && work.kind === "bound" && !isComponent(tool)
    ? inSandbox(tool, work as Binding)
    : inProcess(tool);
}

/** Arguments that a library has passed. The environment gets the JSON, since transforms run again where the tool does. */
class Validated {
  readonly json: unknown;
  readonly parsed: unknown;
  /** What the core reads the defaults from, which it does only where a hook or an approver will see them. */
  readonly toJSON: () => unknown;

  constructor(json: unknown, parsed: unknown, withDefaults: () => unknown) {
    this.json = json;
    this.parsed = parsed;
    this.toJSON = withDefaults;
  }
}

const parsedInput = (given: unknown): unknown => (given instanceof Validated ? given.parsed : given);

function remoteTool(tool: ToolSpec, environment: Environment): ToolSpec {
  const runner = environment.open(asPlaced(tool));
  if (typeof runner?.run !== "function") {
    throw environmentError("placement", `${environment.name}: open must return an object with run, and not a promise.`);
  }
  const { needsApproval, options } = tool;

  const handler = async (given: unknown, context: Context): Promise<unknown> => {
    const approved = Reflect.get(context, APPROVED) === true;
    try {
      return await runner.run({ input: given instanceof Validated ? given.json : given, approved }, context);
    } catch (error) {
      if (!isEnvironmentError(error)) throw error;
      return void context.finish({ status: "error", error });
    } finally {
      // A runner that was told to stop may only have hung up.
      if (context.signal.aborted) workMayGoOn(context.signal);
    }
  };
  // What only describes a library's validator must not refuse a value that the library has passed.
  const { deferred = [], implementation } = tool.work as Partial<Binding>;
  const described = deferred.includes("input") ? tool.input : undefined;
  const input = described ? jsonSchema(described, { formats: false }) : tool.input;
  const fill = described && defaultsOf(described, !isNpmExport(implementation?.entry ?? "."));
  const output = tool.output && isStandard(tool.output) ? remoteOutput(tool, tool.output) : tool.output;
  return {
    ...tool,
    input: input && isStandard(input) ? keepingJson(input, fill) : input,
    output: deferred.includes("output")
      ? validatedBy(
          (value) => ({ value }),
          () => output,
        )
      : output,
    options: tool.givenOptions ?? tool.options,
    // The runtime has the input's JSON and the options as they were given. A predicate expects both parsed.
    needsApproval:
      typeof needsApproval === "function"
        ? (given, caller) => needsApproval(parsedInput(given), overlay(caller, { options }))
        : needsApproval,
    parsedInput,
    work: { kind: "run", handler },
    environment: undefined,
    lifecycle: { ready: async () => runner.ready?.(), close: async () => runner.close?.() },
  };
}

/** Fills in the defaults that a manifest states, which the library would otherwise add after the approval. */
function defaultsOf(schema: Schema, isPython: boolean): (json: unknown) => unknown {
  // In Python `None` marks a field as optional, and a model tells one that was left out from one that was cleared.
  const text = JSON.stringify(schema, (key, value) =>
    isPython && key === "default" && value === null ? undefined : value,
  );
  let compiled: CompiledSchema | undefined;
  return (json) => {
    compiled ??= native().schemas.compile(text, false, "input");
    return JSON.parse(native().schemas.fillDefaults(compiled, JSON.stringify(json), "input"));
  };
}

function keepingJson(schema: StandardSchemaV1, fill: ((json: unknown) => unknown) | undefined): StandardSchemaV1 {
  const validate = inputValidatorOf(schema);
  const validateAndKeepJson = async (value: unknown): Promise<StandardSchemaV1.Result<unknown>> => {
    const json: unknown = JSON.parse(jsonOf(value) ?? "{}");
    const verdict = await validate(value);
    if (verdict.issues) return verdict;
    return { value: new Validated(json, verdict.value, () => (fill ? fill(json) : verdict.value)) };
  };
  return validatedBy(validateAndKeepJson, () => exportSchema(schema, "input"));
}
