// Runs an `onToolResult`, and writes its answer for `crates/toolbay-node/src/executor/overrides.rs`.

import type { ResultHook, ToolOutcome } from "../../define/call.js";
import { isObject } from "../../define/fields.js";
import type { Report } from "../../native/index.js";
import type { ResultQuestion } from "../../native/messages.js";
import { parseWithMedia } from "../../values/placeholders.js";
import { serialize } from "../../values/serialize.js";
import type { Bridge } from "./bridge.js";
import { asEnvelope, reportNotes, reportOutcome, whenSettled } from "./report.js";

const BAD_ANSWER = 'must answer { status: "ok", value, content? }, { status: "error", error } or nothing';

export function askResultHook(
  bridge: Bridge,
  question: ResultQuestion,
  heldValue: unknown,
  send: (report: Report) => void,
): void {
  const { tool, layer = 0, call, event } = question;
  const owner = tool === undefined ? bridge.hooks : bridge.tool(tool).overrides[layer];
  const hook = owner?.onToolResult as ResultHook;
  const { value, media } = bridge.original(question, heldValue);
  // A value that came as JSON has its media beside it, which a changed value would leave behind.
  const outcome = outcomeOf(question, question.media ? parseWithMedia(JSON.stringify(value ?? null), media) : value);
  const written = (): string | undefined => serialize(outcome, bridge.limits.resultBytes).json;
  const before = written();
  const report = (answer: unknown = outcome): Report => {
    // A hook that deletes a field in place means it gone, whatever it returns.
    if (isCopyOf(outcome, answer) && written() === before) return reportNotes({ is: "nothing" });
    const { content, ...rest } = isObject(answer) ? { ...answer } : ({} as Record<string, unknown>);
    const { status } = asEnvelope(rest) ?? {};
    if ((status !== "ok" && status !== "error") || (content !== undefined && typeof content !== "string")) {
      return withheld(BAD_ANSWER);
    }
    // The same error, changed in place, still has its `cause`.
    if (outcome.status === "error" && rest.error === outcome.error) rest.error = { ...outcome.error };
    return reportOutcome(bridge, rest, content).report;
  };
  whenSettled(
    () => hook(call, outcome, { event }),
    (answer) => send(report(answer)),
    (thrown) => send(withheld("threw", bridge.keep({ value: thrown, media: [] }))),
  );
}

function isCopyOf(outcome: object, answer: unknown): boolean {
  const fields = Object.entries(outcome);
  if (!isObject(answer) || Object.keys(answer).length !== fields.length) return false;
  return fields.every(([key, field]) => Object.hasOwn(answer, key) && answer[key] === field);
}

function withheld(message: string, kept?: number): Report {
  return reportNotes({ is: "withheld", thrown: { message }, kept });
}

/** An error's `cause` and `content` restate it. They aren't enumerable, so that a reworded copy leaves them behind. */
function outcomeOf({ error, content }: ResultQuestion, value: unknown): ToolOutcome {
  if (!error) return content === undefined ? { status: "ok", value } : { status: "ok", value, content };
  Object.defineProperty(error, "cause", { value, writable: true });
  return Object.defineProperty({ status: "error", error } as const, "content", { value: content, writable: true });
}
