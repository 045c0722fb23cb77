// Writes what the app's code gave or threw, for `crates/toolbay-node/src/wire/incoming.rs`.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { ToolbayError } from "../../define/errors.js";
import { pathOf } from "../../define/placement.js";
import { native, type Report, wire } from "../../native/index.js";
import { jsonOf } from "../../values/arguments.js";
import { serialize } from "../../values/serialize.js";
import { describeThrown, isInternal, weighThrown } from "../../values/thrown.js";
import type { Bridge } from "./bridge.js";

/** What writing a report needs of a bridge. */
export interface Keeper extends Pick<Bridge, "limits"> {
  keep(original: Parameters<Bridge["keep"]>[0]): number | undefined;
}

export const ACCEPTED: Report = [undefined];
/** Says that a schema library's output equals its input. */
export const UNCHANGED: Report = [""];

/** A report that has no value. */
export const reportNotes = (notes: object): Report => [undefined, wire(notes)];

export function isThenable(given: unknown): given is PromiseLike<unknown> {
  return typeof (given as Partial<PromiseLike<unknown>> | null | undefined)?.then === "function";
}

/** Runs the app's code and calls one of the two back, at once if the code was synchronous. */
export function whenSettled<T>(
  work: () => T | PromiseLike<T>,
  onValue: (value: T) => void,
  onThrown: (thrown: unknown) => void,
): void {
  try {
    const given = work();
    if (!isThenable(given)) onValue(given as T);
    else Promise.resolve(given).then((value) => whenSettled(() => value, onValue, onThrown), onThrown);
  } catch (thrown) {
    onThrown(thrown);
  }
}

/** `isForLibrary` says that a schema library is yet to parse the value. Its output is reported separately. */
export function reportValue(bridge: Keeper, value: unknown, content?: string, isForLibrary = false): Report {
  const { json, exact, media, oversized, omittedBytes, unread } = serialize(value, bridge.limits.resultBytes);
  if (exact && content === undefined) return [json];
  if (unread !== undefined && !isForLibrary) {
    const message = `The tool ran, but its result holds ${unread}, which it must first read or await.`;
    return reportThrown(bridge, new ToolbayError("invalid_output", message), "reported");
  }
  // The library would walk all of it.
  if (oversized && isForLibrary) {
    const message =
      "The tool ran, but its result is too large to check against the output schema: over limits.resultBytes.";
    return reportThrown(bridge, new ToolbayError("limit_exceeded", message), "reported");
  }
  const notes = {
    is: oversized ? "oversized" : "value",
    content,
    kept: exact ? undefined : bridge.keep({ value, media }),
    keptBytes: omittedBytes,
    mediaTypes: media.map((part) => part.type),
  };
  return [json, wire(notes), media.map((part) => part.bytes)];
}

/** A hook's answer. One that isn't JSON, such as a function, must not read as no answer, which means "run". */
export function reportAnswer(answer: unknown): Report {
  return answer === undefined ? ACCEPTED : [jsonOf(answer) ?? JSON.stringify(`a ${typeof answer}`)];
}

export function reportThrown(bridge: Keeper, thrown: unknown, is = "threw", content?: string): Report {
  const kept = bridge.keep({ value: thrown, media: [] });
  const notes = { thrown: describeThrown(thrown), content, kept, keptBytes: weighThrown(thrown) };
  return reportNotes({ is: isInternal(thrown) ? "internal" : is, ...notes });
}

export function reportIssues(issues: readonly StandardSchemaV1.Issue[], is = "issues"): Report {
  const listed = Array.from(issues, (issue) => ({ path: pathOf(issue), message: String(issue.message) }));
  // An empty list would read as valid.
  return reportNotes({ is, issues: listed.length > 0 ? listed : [{ path: [], message: "is not valid" }] });
}

/** The envelope that a value is, if the core says that it is one. */
export function asEnvelope(given: unknown): Record<string, unknown> | undefined {
  try {
    if (typeof given !== "object" || given === null || !Object.hasOwn(given, "status")) return undefined;
    const { status, ...others } = given as Record<string, unknown>;
    const isEnvelope = typeof status === "string" && native().calls.isEnvelope(status, Object.keys(others));
    return isEnvelope ? { status, ...others } : undefined;
  } catch {
    return undefined;
  }
}

/** Reports a value, or the outcome that an envelope states. `value` is what is left once that is unwrapped. */
export function reportOutcome(
  bridge: Keeper,
  given: unknown,
  content?: string,
  isForLibrary = false,
): { value: unknown; report: Report } {
  const envelope = asEnvelope(given) ?? { status: "ok", value: given };
  const { status, value } = envelope;
  if (status === "ok") return { value, report: reportValue(bridge, value, content, isForLibrary) };
  if (status === "error") return { value, report: reportThrown(bridge, envelope.error, "reported", content) };
  return { value, report: reportNotes({ is: status, thrown: describeThrown(envelope.message) }) };
}
