// Turns a tool that runs elsewhere into an ordinary one, so that its calls take the same road as any other.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Binding } from "../define/bind.js";
import type { Context } from "../define/context.js";
import { type Environment, environmentError, isEnvironmentError } from "../define/environment.js";
import type { Schema } from "../define/infer.js";
import { asPlaced, isStandard } from "../define/placement.js";
import type { ToolSpec } from "../define/types.js";
import { jsonSchema } from "../json-schema.js";
import { inProcess, judgedBy } from "../packaged/in-process.js";
import { exportSchema } from "../schemas/export.js";
import { judgeOf } from "../schemas/judge.js";
import { jsonOf } from "../values/arguments.js";
import { ApprovalRule } from "./approval-rule.js";
import { workMayGoOn } from "./remote-work.js";

/** The tool as a runtime registers it. */
export function runnable(tool: ToolSpec): ToolSpec {
  return tool.environment?.kind === "elsewhere" ? relayed(tool, tool.environment.environment) : inProcess(tool);
}

/** Arguments that a library has passed. The environment gets the JSON, since transforms run again where the tool does. */
class Judged {
  readonly json: unknown;
  readonly parsed: unknown;

  constructor(json: unknown, parsed: unknown) {
    this.json = json;
    this.parsed = parsed;
  }
}

function relayed(tool: ToolSpec, environment: Environment): ToolSpec {
  const runner = environment.open(asPlaced(tool));
  if (typeof runner?.run !== "function") {
    throw environmentError("placement", `${environment.name}: open must return an object with run, and not a promise.`);
  }
  const rule = new ApprovalRule(tool, (input) => (input instanceof Judged ? input.parsed : input));

  const handler = async (given: unknown, context: Context): Promise<unknown> => {
    const approved = await rule.hasAskedFor(given, context);
    try {
      return await runner.run({ input: given instanceof Judged ? given.json : given, approved }, context);
    } catch (error) {
      if (!isEnvironmentError(error)) throw error;
      return void context.finish({ status: "error", error });
    } finally {
      // A runner that was told to stop may only have hung up.
      if (context.signal.aborted) workMayGoOn(context.signal);
    }
  };
  // What only describes a library's validator must not fill in defaults, or refuse a value that the library has passed.
  const { deferred = [] } = tool.work as Partial<Binding>;
  const input = tool.input && deferred.includes("input") ? jsonSchema(tool.input, { formats: false }) : tool.input;
  const output = tool.output && isStandard(tool.output) ? asJson(tool.output) : tool.output;
  return {
    ...tool,
    input: input && isStandard(input) ? keepingJson(input) : input,
    output: deferred.includes("output")
      ? judgedBy(
          (value) => ({ value }),
          () => output,
        )
      : output,
    options: tool.givenOptions ?? tool.options,
    needsApproval: rule.needsApproval,
    work: { kind: "run", handler },
    environment: undefined,
    lifecycle: { ready: async () => runner.ready?.(), close: async () => runner.close?.() },
  };
}

function keepingJson(schema: StandardSchemaV1): StandardSchemaV1 {
  const judge = judgeOf(schema);
  const validate = async (value: unknown): Promise<StandardSchemaV1.Result<unknown>> => {
    const json: unknown = JSON.parse(jsonOf(value) ?? "{}");
    const verdict = await judge(value);
    return verdict.issues ? verdict : { value: new Judged(json, verdict.value) };
  };
  return judgedBy(validate, () => exportSchema(schema, "input"));
}

/** The library judges the value where the tool runs. What comes back is the JSON of what it made. */
function asJson(schema: StandardSchemaV1): Schema | undefined {
  try {
    return exportSchema(schema, "output");
  } catch {
    return undefined;
  }
}
