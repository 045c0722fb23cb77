// Approving a call, and later ones like it.

import { useMemo, useState } from "preact/hooks";
import type { Call, Terms } from "../data/calls.js";
import { isRecord } from "../data/json.js";
import type { Action } from "../data/server.js";
import { Line } from "../parts/text.js";
import { Values } from "../parts/values.js";
import { Decider, FoldedNote, Step } from "./controls.js";

const HOUR_MS = 3_600_000;
const HOURS = { "1 hour": 1, "8 hours": 8, "1 day": 24, "7 days": 7 * 24, "30 days": 30 * 24 };
/** With more fields than this, all must be the same. */
const MOST_FIELDS = 30;

/** A standing approval belongs to a session or a user, and never answers a quota. */
export const canAlwaysAllow = ({ sessionId, userId, heldFor }: Call): boolean =>
  (sessionId ?? userId) !== undefined && !heldFor?.every(({ gate }) => gate === "quota");

/** The calls that a standing approval answers, in plain words. */
export function Scope({ terms: { name, per, userId, sessionId, same, input, trust } }: { terms: Terms }) {
  const strong = (text = "") => (
    <strong>
      <Line text={text} />
    </strong>
  );
  const isAny = same?.length === 0;
  const condition = same
    ? "when these arguments are the same, whatever the others are:"
    : "with exactly these arguments:";
  return (
    <div class="scope">
      <p>
        {strong(name)} runs without asking,{" "}
        {per === "user" ? <>in every session of the user {strong(userId)}</> : <>in the session {strong(sessionId)}</>},{" "}
        {isAny ? <strong class="warning">whatever its arguments are.</strong> : condition}
      </p>
      {!isAny && <Values value={input} />}
      <p class="quiet">
        {trust === "trusted"
          ? "It doesn't apply once a session has read untrusted content. "
          : "It applies even where untrusted content has been read. "}
        A quota, or a rule that didn't hold the first call, can still stop a later one.
      </p>
    </div>
  );
}

interface Props {
  readonly call: Call;
  readonly input: unknown;
  readonly action: Action;
  onBack(): void;
  approve(body: object): void;
}

export function AlwaysAllow({ call, input, action, onBack, approve }: Props) {
  const [per, setPer] = useState<Terms["per"]>(call.sessionId === undefined ? "user" : "session");
  const [hours, setHours] = useState(24);
  const [free, setFree] = useState<readonly string[]>([]);
  const entries = useMemo(() => (isRecord(input) ? Object.entries(input) : []), [input]);
  const fixed = entries.filter(([field]) => !free.includes(field));
  const same = free.length > 0 ? fixed.map(([field]) => field) : undefined;
  const toggle = (field: string) =>
    setFree(free.includes(field) ? free.filter((it) => it !== field) : [...free, field]);
  const submit = (
    <Decider
      tone="approve"
      isDisabled={action.isBusy}
      onPress={() => approve({ remember: { per, same, forMs: hours * HOUR_MS } })}
    >
      Approve and always allow
    </Decider>
  );
  return (
    <Step title="Approve this call, and later ones like it" {...{ action, submit, onBack }}>
      <div class="fields">
        <label class="field">
          Where
          <select value={per} onChange={({ currentTarget }) => setPer(currentTarget.value as Terms["per"])}>
            {call.sessionId !== undefined && <option value="session">In this session</option>}
            {call.userId !== undefined && <option value="user">In all this user's sessions</option>}
          </select>
        </label>
        <label class="field">
          For
          <select value={hours} onChange={({ currentTarget }) => setHours(Number(currentTarget.value))}>
            {Object.entries(HOURS).map(([label, value]) => (
              <option value={value}>{label}</option>
            ))}
          </select>
        </label>
      </div>
      {entries.length > 0 && entries.length <= MOST_FIELDS && (
        <fieldset class="options">
          <legend>Arguments that must be the same</legend>
          {entries.map(([field]) => (
            <label key={field}>
              <input type="checkbox" checked={!free.includes(field)} onChange={() => toggle(field)} />
              <Line text={field} />
            </label>
          ))}
        </fieldset>
      )}
      <Scope terms={{ ...call, per, same, input: same ? Object.fromEntries(fixed) : input }} />
      <FoldedNote />
    </Step>
  );
}
