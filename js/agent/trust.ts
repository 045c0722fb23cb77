// Carries the mark of outside data into a run that didn't read it itself.

import type { ModelMessage, ToolResultPart } from "ai";
import { isObject } from "../define/fields.js";
import { CALL_TOOL, READ_RESULT, RUN_SCRIPT } from "../runtime/built-in-names.js";
import { internalsOf } from "../runtime/internals.js";
import { noticesIn } from "../runtime/results.js";
import type { CallOptions, Runtime } from "../runtime/types.js";
import { ifUnavailable } from "../shared/errors.js";
import { noteOf, type Part, partsOf, textOf } from "./transcript.js";

export function isMarked(text: string): boolean {
  return noticesIn(text).isMarked;
}

export function hasMark(messages: readonly ModelMessage[]): boolean {
  return messages.some(({ content }) =>
    typeof content === "string" ? isMarked(content) : content.some((part) => isMarked(textOf(part))),
  );
}

/**
 * Gives a function that says whether a tool's results are trusted, or `null` if the runtime lacks it. A script or
 * `read_result` may pass on any tool's result, so they are trusted only if every tool is.
 */
export function trustByName(runtime: Runtime): (name: string) => boolean | null {
  const { isTrusted } = internalsOf(runtime).frameworkTools();
  let areAllTrusted: boolean | undefined;
  return (name) => {
    const trusted = isTrusted(name.toWellFormed());
    if (!trusted || (name !== RUN_SCRIPT && name !== READ_RESULT)) return trusted;
    areAllTrusted ??= runtime.tools.list().every(({ resultTrust }) => resultTrust !== "untrusted");
    return areAllTrusted;
  };
}

/**
 * Whether messages from elsewhere may hold outside data. They do if they have the mark, or a result of a tool that is
 * untrusted, or that the runtime doesn't have and so can't vouch for.
 */
export function holdsOutsideData(messages: readonly ModelMessage[], runtime: Runtime): boolean {
  if (hasMark(messages)) return true;
  const parts = messages.flatMap(partsOf);
  if (!parts.some(({ type }) => type === "tool-result")) return false;

  const isTrusted = trustByName(runtime);
  // By the model's id, the tool that each call of `call_tool` named. An id that has come twice may be either's.
  const namedInside = new Map<string, string>();
  const innerName = ({ toolName, toolCallId }: ToolResultPart): string =>
    (toolName === CALL_TOOL && namedInside.get(toolCallId)) || "";
  const isSuspect = (part: Part): boolean => {
    if (part.type === "tool-call" && part.toolName === CALL_TOOL) {
      const name = isObject(part.input) ? String(part.input.name) : "";
      namedInside.set(part.toolCallId, (namedInside.get(part.toolCallId) ?? name) === name ? name : "");
    }
    if (part.type !== "tool-result" || noteOf(part).status === "pending") return false;
    const trusted = isTrusted(String(part.toolName)) ?? isTrusted(innerName(part));
    // The error for a name that the model made up is our own.
    return trusted === null ? !part.output.type.startsWith("error") : !trusted;
  };
  return parts.some(isSuspect);
}

/**
 * A call with neither a session nor a run has its user's trust, so a run that Toolbay made for such a caller starts
 * with that trust. If the store is unavailable, each call that needs the trust asks again, and fails by itself.
 */
export async function inheritFromUser(runtime: Runtime, identity: CallOptions): Promise<void> {
  const trust = await internalsOf(runtime).trust.ofUser(identity).catch(ifUnavailable);
  if (trust === "untrusted") await distrust(runtime, identity);
}

/** Marks the user of such a run, once it has read outside data. A run with no user marks nobody. */
export async function shareWithUser(runtime: Runtime, { tenantId, userId, sessionId }: CallOptions): Promise<void> {
  if (userId !== undefined && sessionId === undefined) await distrust(runtime, { tenantId, userId });
}

/** Marks a session (else a run) as untrusted. */
export function distrust(runtime: Runtime, identity: CallOptions): Promise<void> {
  return internalsOf(runtime).trust.distrust(identity);
}
