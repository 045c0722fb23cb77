// A call's status, annotations and times, wherever they are shown.

import { type Call, isWaiting, type Status } from "../data/calls.js";
import { Icon, type IconName } from "./icon.js";
import { ageOf, dateOf } from "./words.js";

type Look = readonly [words: string, icon: IconName, tone: string];

export const STATUSES: Record<Status, Look> = {
  pending: ["Waiting", "clock", "busy"],
  running: ["Running", "play", "busy"],
  ok: ["Done", "check", "good"],
  error: ["Failed", "cross", "bad"],
  timeout: ["Timed out", "clock", "bad"],
  denied: ["Denied", "stop", "plain"],
  cancelled: ["Cancelled", "stop", "plain"],
  unknown: ["Outcome unknown", "warning", "warn"],
};

const ANNOTATIONS: Record<string, readonly [yes: string, no: string]> = {
  destructive: ["Destructive", "Not destructive"],
  readOnly: ["Read-only", "Not read-only"],
  idempotent: ["Idempotent", "Not idempotent"],
  openWorld: ["Can reach outsiders", "Can't reach outsiders"],
};

function lookOf(call: Call): Look {
  if (call.status !== "pending" || isWaiting(call)) return STATUSES[call.status];
  return call.waitingFor ? ["Paused", "clock", "busy"] : ["Not started", "clock", "busy"];
}

export function StatusLabel({ call }: { call: Call }) {
  const [words, icon, tone] = lookOf(call);
  return (
    <span class={`status ${tone}`}>
      <Icon name={icon} />
      {words}
    </span>
  );
}

/** With `brief`, only those that warn. */
export function Labels({ call: { annotations, trust }, brief }: { call: Call; brief?: boolean }) {
  return (
    <>
      {Object.entries(ANNOTATIONS).map(([name, [yes, no]]) => {
        const warns = name === "destructive" && annotations[name];
        if (!(name in annotations) || (brief && !warns)) return null;
        return <span class={`label ${warns ? "bad" : "plain"}`}>{annotations[name] ? yes : no}</span>;
      })}
      {trust === "untrusted" && (
        <span class="label warn">
          <Icon name="warning" />
          Untrusted
        </span>
      )}
    </>
  );
}

export function Age({ time }: { time: number }) {
  return (
    <time dateTime={new Date(time).toISOString()} title={dateOf(time)}>
      {ageOf(time)}
    </time>
  );
}
