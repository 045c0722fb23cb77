// Says what the host needs to know of a tool, in JSON.

import { messageOf } from "../../../define/errors.js";
import type { Unplaced } from "../../../define/fields.js";
import type { Schema } from "../../../define/infer.js";
import { isStandard } from "../../../define/placement.js";
import { withoutDefaults, withStableDefaults } from "../../../packaged/stable-defaults.js";
import { exportSchema } from "../../../schemas/export.js";
import type { Json } from "../../../schemas/extensions.js";
import { mapSubschemas } from "../../../schemas/subschemas.js";
import type { Description } from "../protocol.js";
import type { ExportedTool } from "./tools.js";

export function describeTool(exportName: string, tool: ExportedTool, withSchemas: boolean): Description {
  const { name, description, annotations, needsApproval, resultTrust, timeoutMs, parallel, retry, concurrency } =
    tool.definition;
  const described = {
    export: exportName,
    name,
    description,
    annotations,
    needsApproval: needsApproval !== false,
    resultTrust,
    timeoutMs,
    parallel,
    retry,
    concurrency,
    problem: problemOf(tool.definition),
  };
  try {
    return withSchemas ? { ...described, ...schemasOf(tool.definition) } : described;
  } catch (error) {
    return { ...described, problem: `input: ${messageOf(error)}` };
  }
}

function problemOf({ work, overrides }: Unplaced): string | undefined {
  if (overrides)
    return "an overridden tool can't be sandboxed. Export the tool itself, and override what loadSandboxed gives.";
  if (work.kind === "bound") return "it only describes a tool. Load the runtime entry that has its code.";
  return "handler" in work ? undefined : "its work is a component, which can't run inside another. Use loadComponent.";
}

function schemasOf({ input, output, options }: Unplaced): Partial<Description> {
  let hasDefaults = false;
  const noteDefault = (schema: Json): Json => {
    hasDefaults ||= "default" in schema;
    return schema;
  };
  const hasInputLibrary = input !== undefined && isStandard(input);
  return {
    input: hasInputLibrary ? withStableDefaults(() => mapSubschemas(exportSchema(input, "input"), noteDefault)) : input,
    output: ifAble(output, "output", {}),
    options: ifAble(options, "input", { type: "object" }),
    hasInputLibrary,
    hasOutputLibrary: output !== undefined && isStandard(output),
    hasDefaults,
  };
}

/** The library checks these whether or not it can export them, and fills in their defaults itself. */
function ifAble(schema: Schema | undefined, side: "input" | "output", otherwise: Json): Schema | undefined {
  if (schema === undefined || !isStandard(schema)) return schema;
  try {
    const exported = () => exportSchema(schema, side);
    return side === "output" ? withStableDefaults(exported) : withoutDefaults(exported());
  } catch {
    return otherwise;
  }
}
