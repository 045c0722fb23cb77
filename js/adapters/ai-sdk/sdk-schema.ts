// Reads the AI SDK's kinds of schema: a library's, a lazy one, and what its `jsonSchema` and `zodSchema` give.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { messageOf } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import type { Schema } from "../../define/infer.js";
import { FOREIGN, PASS_UNDECLARED } from "../../schemas/extensions.js";

type Verdict = { success: true; value: unknown } | { success: false; error: unknown };

interface SdkSchema {
  readonly jsonSchema?: unknown;
  readonly validate?: (value: unknown) => Verdict | PromiseLike<Verdict>;
}

export function schemaOf(given: unknown, isForeign: boolean): Schema | undefined {
  if (given === undefined || given === null) return undefined;
  // ArkType's schemas are functions too.
  if ("~standard" in Object(given)) return given as Schema;
  if (typeof given === "function") return schemaOf(given(), isForeign);
  const { jsonSchema: json, validate } = given as SdkSchema;
  if (!isObject(json)) throw new Error("expected a library's schema, or one from the SDK's jsonSchema().");
  if (typeof json.then === "function") throw new Error("its JSON Schema is a promise. Await that first.");
  if (!validate) return isForeign ? { ...json, [FOREIGN]: true, [PASS_UNDECLARED]: true } : json;
  const standard = {
    version: 1,
    vendor: "ai-sdk",
    async validate(value: unknown): Promise<StandardSchemaV1.Result<unknown>> {
      const verdict = await validate.call(given, value);
      return verdict.success ? { value: verdict.value } : { issues: issuesOf(verdict.error) };
    },
    jsonSchema: { input: () => json, output: () => json },
  };
  return { "~standard": standard };
}

function issuesOf(error: unknown): readonly StandardSchemaV1.Issue[] {
  return isObject(error) && Array.isArray(error.issues) ? error.issues : [{ message: messageOf(error) }];
}
