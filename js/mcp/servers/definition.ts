// The part of a server's listing that is pinned, and how to show a change of it.

import { isDeepStrictEqual } from "node:util";
import { isObject } from "../../define/fields.js";
import { preview } from "../../shared/terminal.js";
import type { McpToolListing } from "../remote/listing.js";

const SHOWN_DIFFERENCES = 10;
const SHOWN_CHARS = 400;
const CONTEXT_CHARS = 40;

/** All of a tool that reaches a model, a hook or an approver. */
export type McpToolDefinition = Pick<McpToolListing, "title" | "description" | "inputSchema" | "annotations">;

/** A tool that isn't as it was pinned. */
export interface McpToolChange {
  readonly server: string;
  /** As the runtime has it: `SERVER_TOOL`. */
  readonly name: string;
  readonly kind: "added" | "changed";
  /** Absent for a new tool. */
  readonly before: McpToolDefinition | undefined;
  readonly after: McpToolDefinition;
}

/** As it would be read back from a lock file. */
export function definitionOf({ title, description, inputSchema, annotations }: McpToolListing): McpToolDefinition {
  return JSON.parse(JSON.stringify({ title, description, inputSchema, annotations }));
}

/** One line for each place that differs. Invisible characters are escaped, as instructions can hide in them. */
export function describeChange({ before, after }: McpToolChange): string[] {
  const lines = [...differences(before ?? {}, after, "")];
  const more = lines.length - SHOWN_DIFFERENCES;
  return more > 0 ? [...lines.slice(0, SHOWN_DIFFERENCES), `and ${more} more`] : lines;
}

function* differences(before: unknown, after: unknown, path: string): Generator<string> {
  if (isObject(before) && isObject(after)) {
    for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
      const step = /^[\w$-]{1,64}$/.test(key) ? key : preview(key);
      yield* differences(before[key], after[key], path ? `${path}.${step}` : step);
    }
  } else if (!isDeepStrictEqual(before, after)) {
    const [was, is] = fromFirstDifference(before, after).map((it) =>
      it === undefined ? it : preview(it, SHOWN_CHARS),
    );
    yield `${path}: ${was === undefined ? is : `${was} became ${is ?? "absent"}`}`;
  }
}

/** A sentence that is added to a long description must not be cut off. */
function fromFirstDifference(before: unknown, after: unknown): unknown[] {
  if (typeof before !== "string" || typeof after !== "string") return [before, after];
  let same = 0;
  while (before[same] === after[same]) same++;
  const start = same - CONTEXT_CHARS;
  return start > 0 ? [`…${before.slice(start)}`, `…${after.slice(start)}`] : [before, after];
}
