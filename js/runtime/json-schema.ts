import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { messageOf } from "../define/errors.js";
import type { JsonSchema, Unparsed } from "../define/infer.js";
import { BOOLEAN, checkOptions } from "../define/option-rules.js";
import { native } from "../native/index.js";
import { jsonOf } from "../values/arguments.js";
import { boundedJson } from "../values/plain.js";

/**
 * Wraps a JSON Schema as a Standard Schema that the core validates. It only validates: a value comes back as it was,
 * with no defaults filled in. No `$ref` is ever fetched.
 */
export function jsonSchema<const S extends JsonSchema | boolean>(
  schema: S,
  options: { readonly formats?: boolean } = {},
): StandardSchemaV1<Unparsed<S>> & StandardJSONSchemaV1<Unparsed<S>> {
  checkOptions("jsonSchema", options, { formats: BOOLEAN });
  const { formats = true } = options;
  const text = boundedJson(schema) ?? "null";
  const compiled = native().schemas.compile(text, formats, "jsonSchema");
  const document = (): Record<string, unknown> => JSON.parse(text);
  const validate = (value: unknown): StandardSchemaV1.Result<Unparsed<S>> => {
    let json: string | undefined;
    try {
      json = jsonOf(value);
    } catch (error) {
      return { issues: [{ message: messageOf(error) }] };
    }
    if (json === undefined) return { issues: [{ message: `expected a JSON value, got ${typeof value}` }] };
    const issues = native().schemas.check(compiled, json);
    return issues === null ? { value: value as Unparsed<S> } : { issues: JSON.parse(issues) };
  };
  return {
    "~standard": { version: 1, vendor: "toolbay", validate, jsonSchema: { input: document, output: document } },
  };
}
