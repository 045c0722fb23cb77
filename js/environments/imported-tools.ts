// What the tools that are made of an MCP server's, an OpenAPI document's or the AI SDK's have in common.

import type { CallerContext, Context, Outcome, Trust } from "../define/context.js";
import type { Schema } from "../define/infer.js";
import { tool } from "../define/tool.js";
import type { Annotations, ResultPolicy, Tool } from "../define/types.js";
import { sha256 } from "../shared/hash.js";

export const MAX_NAME_CHARS = 128;

/** How a call ended. */
export interface Ending {
  readonly outcome: Outcome;
  /** Absent where the model is best given the value. */
  readonly content?: string | undefined;
}

export type Run = (input: unknown, context: Context) => Promise<Ending>;

/** What the other side says of a tool. */
interface Imported {
  readonly name: string;
  readonly description: string | undefined;
  readonly input: Schema;
  readonly annotations: Annotations;
  readonly run: Run;
}

/** What the app says of all the tools that it imports. */
interface Policy<Origin> {
  readonly needsApproval?:
    | boolean
    | ((input: unknown, context: CallerContext<object> & Origin) => boolean | PromiseLike<boolean>)
    | undefined;
  readonly resultTrust?: Trust | undefined;
  readonly timeoutMs?: number | undefined;
  readonly results?: ResultPolicy | undefined;
  readonly parallel?: boolean | undefined;
}

/** Its results are untrusted by default. `origin` is added to the context of `needsApproval`, to say which tool is called. */
export function importedTool<Origin extends object>(
  { run, ...fields }: Imported,
  { needsApproval, resultTrust = "untrusted", timeoutMs, results, parallel }: Policy<Origin>,
  origin: Origin,
): Tool {
  return tool({
    ...fields,
    needsApproval:
      typeof needsApproval === "function"
        ? (input, context) => needsApproval(input, { ...context, ...origin })
        : needsApproval,
    resultTrust,
    timeoutMs,
    results,
    parallel,
    async run(input, context) {
      const { outcome, content } = await run(input, context);
      await context.finish(outcome, { content });
    },
  })();
}

/** An error that the model is told in these very words. */
export function failure(code: string, message: string, fields: object = {}): Ending {
  return { outcome: { status: "error", error: { code, message, ...fields } }, content: message };
}

/** For a name that is taken or too long: one that fits, and ends in a hash of what tells its tool from the others. */
export function withHash(name: string, identity: string): string {
  const suffix = `_${sha256(identity).slice(0, 8)}`;
  return name.slice(0, MAX_NAME_CHARS - suffix.length) + suffix;
}
