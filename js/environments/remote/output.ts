// A library's `output` schema, for a tool that runs elsewhere. Each value is parsed once, as a transform may not be repeatable.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { TOOL } from "../../define/brand.js";
import type { PlacedTool } from "../../define/environment.js";
import type { Schema } from "../../define/infer.js";
import type { ToolSpec } from "../../define/types.js";
import { validatedBy } from "../../packaged/in-process.js";
import { jsonSchema } from "../../runtime/json-schema.js";
import { exportSchema } from "../../schemas/export.js";
import { validatorOf } from "../../schemas/validator.js";
import { serialize } from "../../values/serialize.js";

const parsedByRunner = new WeakSet<ToolSpec>();

/** For a built-in environment's `open`, which a custom one may call: its runner has the library parse each value. */
export function noteRunnerParsesOutput(tool: PlacedTool): void {
  parsedByRunner.add(tool[TOOL]);
}

/** Accepts, unchanged, a value that such a runner has parsed. Any other, or one without the parsed shape, is parsed here. */
export function remoteOutput(tool: ToolSpec, schema: StandardSchemaV1): StandardSchemaV1 {
  const [validate, exported] = [validatorOf(schema), exportIfAble(schema)];
  let shape: StandardSchemaV1 | undefined;
  function hasParsedShape(value: unknown): boolean {
    shape ??= jsonSchema(exported as object, { formats: false });
    const verdict = shape["~standard"].validate(JSON.parse(serialize(value).json ?? "null"));
    return !("issues" in verdict);
  }
  return validatedBy(
    (value) => (parsedByRunner.has(tool) && hasParsedShape(value) ? { value } : validate(value)),
    () => exported,
  );
}

function exportIfAble(schema: StandardSchemaV1): Schema {
  try {
    return exportSchema(schema, "output");
  } catch {
    return {};
  }
}
