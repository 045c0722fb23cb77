// Zod compiles an object's parser when it is first used. Each call starts from the snapshot, and would do that again, so it
// is done before the snapshot is taken.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isStandard } from "../../../define/placement.js";
import { validatorOf } from "../../../schemas/validator.js";
import type { ExportedTool } from "./tools.js";

/** Each field is there and is invalid, so that no default is made, and no refinement or transform is reached. */
const INVALID = new Proxy({}, { get: (_, key) => (key === "then" ? undefined : Number.NaN), has: () => true });

export async function warmUp({ definition: { input, output, options }, validateInput }: ExportedTool): Promise<void> {
  for (const schema of zodObjectsIn([input, output, options], new Set())) {
    try {
      // The arguments may be validated by a copy of their schema.
      await (schema === input ? validateInput : validatorOf(schema))?.(INVALID);
    } catch {
      // The parser was compiled first.
    }
  }
}

function* zodObjectsIn(part: unknown, seen: Set<unknown>): Generator<StandardSchemaV1> {
  if (typeof part !== "object" || part === null || seen.has(part)) return;
  seen.add(part);
  const { _zod, _def } = part as { _zod?: { def: Record<string, unknown> }; _def?: Record<string, unknown> };
  const def = _zod?.def ?? _def;
  if (!def && !Array.isArray(part)) return;
  const shape: unknown = typeof def?.shape === "function" ? def.shape() : def?.shape;
  if ((shape || def?.discriminator) && isStandard(part)) yield part;
  // Reading a default would make one.
  const fields = Object.values(Object.getOwnPropertyDescriptors(def ?? part)).map(({ value }) => value);
  for (const inner of [...fields, ...Object.values(shape ?? {})]) yield* zodObjectsIn(inner, seen);
}
