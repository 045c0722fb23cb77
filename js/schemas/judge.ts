// A schema library's own validator, which has the last word on its tool's values.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Revival } from "../bridge/messages.js";
import type { Schema } from "../define/infer.js";

type Verdict = StandardSchemaV1.Result<unknown>;

/** The core only asks about schemas that were registered as a library's. */
export function judge(schema: Schema | undefined, value: unknown): Verdict | Promise<Verdict> {
  return (schema as StandardSchemaV1)["~standard"].validate(value);
}

/** Turns the strings that stand for Dates and BigInts into those. The core has found them and checked their text. */
export function revive(input: unknown, revivals: readonly Revival[]): unknown {
  const root: Record<PropertyKey, unknown> = { input };
  for (const { path, kind } of revivals) {
    let [holder, key]: [Record<PropertyKey, unknown>, PropertyKey] = [root, "input"];
    for (const step of path) [holder, key] = [holder[key] as Record<PropertyKey, unknown>, step];
    const text = holder[key] as string;
    holder[key] = kind === "date" ? new Date(text) : BigInt(text);
  }
  return root.input;
}
