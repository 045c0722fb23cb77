// The parts of a call that both the inbox and the timeline show.

import { type Call, type CallState, type Decision, isOver, type Status } from "./calls.js";
import { type Child, element, type Icon, icon, setText } from "./dom.js";
import { count, line, passage } from "./text.js";

const SHOWN_REPAIRS = 20;

const STATUSES: Record<Status | "approved", readonly [words: string, icon: Icon, tone: string]> = {
  ok: ["Done", "check", "good"],
  error: ["Failed", "cross", "bad"],
  timeout: ["Timed out", "clock", "bad"],
  unknown: ["Outcome unknown", "warning", "warn"],
  denied: ["Denied", "stop", "plain"],
  cancelled: ["Cancelled", "stop", "plain"],
  pending: ["Waiting", "clock", "busy"],
  approved: ["Approved", "play", "busy"],
  running: ["Running", "play", "busy"],
};

const ANNOTATIONS: Record<string, readonly [yes: string, no: string]> = {
  destructive: ["Destructive", "Not destructive"],
  readOnly: ["Read-only", "Not read-only"],
  idempotent: ["Idempotent", "Not idempotent"],
  openWorld: ["Can reach outsiders", "Can't reach outsiders"],
};

export function statusOf({ status, decision }: CallState): HTMLElement {
  const [words, picture, tone] = STATUSES[status === "pending" && decision?.approved ? "approved" : status];
  return element("span", { class: `status ${tone}` }, icon(picture), words);
}

export function labelsOf({ annotations }: Call): HTMLElement[] {
  return Object.entries(ANNOTATIONS)
    .filter(([name]) => name in annotations)
    .map(([name, [yes, no]]) => {
      const tone = name === "destructive" && annotations[name] ? "bad" : "plain";
      return element("span", { class: `label ${tone}` }, annotations[name] ? yes : no);
    });
}

export function trustLabelOf({ trust }: Call): Child {
  return trust === "untrusted" && element("span", { class: "label warn" }, icon("warning"), "Untrusted");
}

export function decisionOf({ approved, edited, by, reason }: Decision): HTMLElement {
  const verb = approved ? (edited ? "Edited and approved" : "Approved") : "Denied";
  const who = by === undefined ? [] : [" by ", line(by)];
  return element("p", {}, element("strong", {}, verb, ...who), ...(reason ? [": ", passage(reason)] : []));
}

export function section(title: string, ...children: Child[]): HTMLElement {
  return element("div", { class: "part" }, element("h3", {}, title), ...children);
}

/** What the model was told, and the app's own error where that says more. A denial has only its decision to show. */
export function resultOf(call: CallState): Child {
  const { content, error, decision } = call;
  if (decision?.approved === false || !(isOver(call) || (call.status === "running" && content))) return undefined;
  const cause = error && !content.includes(error.message) ? [": ", passage(error.message)] : [];
  return section(
    "Result",
    content ? element("p", { class: "output" }, passage(content)) : element("p", { class: "quiet" }, "Empty"),
    error && element("p", { class: "quiet" }, element("code", {}, line(error.code)), ...cause),
  );
}

export function repairsOf({ repairs }: Call): Child {
  const items = repairs
    .slice(0, SHOWN_REPAIRS)
    .map(({ path, kind }) =>
      element("li", {}, path ? element("code", {}, line(path)) : "All arguments", `: ${kind.replaceAll("_", " ")}`),
    );
  const rest = repairs.length - items.length;
  if (rest > 0) items.push(element("li", {}, `and ${count(rest, "other")}`));
  return items.length > 0 && section("Repairs", element("ul", { class: "quiet" }, ...items));
}

/** Why the app's policy held the call back. A tool's own `needsApproval` has no reason to show. */
export function reasonsOf({ heldFor = [] }: Call): Child {
  const reasons = heldFor.flatMap(({ gate, name, reason }) => {
    const why = gate === "quota" ? `It would exceed the quota ${name}.` : reason;
    return why ? element("p", {}, passage(why)) : [];
  });
  return reasons.length > 0 && section("Held because", ...reasons);
}

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function factsOf({ id, userId, sessionId, runId, createdAt, expiresAt }: Call): HTMLElement {
  const facts = {
    User: userId,
    Session: sessionId,
    Run: runId,
    Asked: dates.format(createdAt),
    // A limit of forever is a time that no date can hold.
    Expires: expiresAt && !Number.isNaN(new Date(expiresAt).getTime()) && dates.format(expiresAt),
    Call: id,
  };
  const rows = Object.entries(facts).map(
    ([name, fact]) => !!fact && element("div", {}, element("dt", {}, name), element("dd", {}, line(fact))),
  );
  return element("dl", { class: "facts" }, ...rows);
}

function ageOf(time: number): string {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} d`;
}

export function age(time: number): HTMLElement {
  return element("time", { datetime: new Date(time).toISOString(), title: dates.format(time) }, ageOf(time));
}

export function refreshAges(): void {
  for (const time of document.querySelectorAll("time")) setText(time, ageOf(Date.parse(time.dateTime)));
}
