// What has become of a call that doesn't wait for a decision.

import { linkTo } from "../data/address.js";
import { type Call, isOver, type Review } from "../data/calls.js";
import type { Action } from "../data/server.js";
import { Cancel, Resolve } from "../decide/settle.js";
import { Part } from "../parts/blocks.js";
import { StatusLabel } from "../parts/labels.js";
import { Line, Passage } from "../parts/text.js";
import { count, dateOf, isDate } from "../parts/words.js";
import { WholeResult } from "./whole-result.js";

/** An approved call usually starts within this, so nothing is said of its wait until then. */
const USUAL_WAIT_MS = 3000;

export function verbOf({ decision }: Call): string | undefined {
  if (!decision?.approved) return decision && "Denied";
  return decision.standingId ? "Always allowed" : decision.edited ? "Edited and approved" : "Approved";
}

function DecisionLine({ verb, by, at, reason }: { verb: string; by?: string | null; at: number; reason?: string }) {
  return (
    <p>
      <strong>
        {verb}
        {by && " by "}
        {by && <Line text={by} />}
      </strong>
      {reason && ": "}
      {reason && <Passage text={reason} />}
      <span class="when">{dateOf(at)}</span>
    </p>
  );
}

/** Who decided what, when and why, and how the call stands. */
export function Verdict({ call }: { call: Call }) {
  const { decision, resolution, heldFor } = call;
  const unheld = call.status === "denied" ? "A rule or a quota of the app refused it." : "It needed no approval.";
  const undecided = heldFor?.length ? "Nobody decided this call." : unheld;
  return (
    <div class="verdict" role="status">
      <div class="stack">
        {decision ? <DecisionLine {...decision} verb={verbOf(call) ?? ""} /> : <p>{undecided}</p>}
        {resolution && <DecisionLine {...resolution} verb="Settled" />}
      </div>
      <StatusLabel call={call} />
    </div>
  );
}

export function Outcome({ review, action }: { review: Review; action: Action }) {
  const { call, result } = review;
  const { content, error, decision, status } = call;
  const hasResult =
    decision?.approved !== false && status !== "unknown" && (isOver(call) || (status === "running" && content));
  return (
    <div class="card stack">
      <Verdict call={call} />
      {hasResult && (
        <Part title={result ? "Result, as the model was told it" : "Result"}>
          <p class="output">{content ? <Passage text={content} /> : "Empty"}</p>
          {error && (
            <p class="quiet">
              <Line text={error.code} />
              {!content.includes(error.message) && <Passage text={`: ${error.message}`} />}
            </p>
          )}
        </Part>
      )}
      {result && <WholeResult {...{ call, result }} />}
      {status === "unknown" && <Unknown {...{ call, action }} />}
      {!isOver(call) && <Unfinished review={review} />}
    </div>
  );
}

function Unknown({ call, action }: { call: Call; action: Action }) {
  return (
    <>
      <p class="output">
        <Passage text={call.content} />
      </p>
      {call.isScript && <p>If one of its calls has an unknown outcome, settle that call, and the script goes on.</p>}
      <Resolve {...{ call, action }} />
    </>
  );
}

function Unfinished({ review: { call, description } }: { review: Review }) {
  const { status, decision, waitingFor, expiresAt } = call;
  const isUnstarted = status === "pending" && expiresAt !== undefined;
  const lacksTool = isUnstarted && description === undefined;
  if (decision && !lacksTool && !waitingFor && Date.now() - decision.at < USUAL_WAIT_MS) return null;
  return (
    <>
      {waitingFor && (
        <p>
          It waits for <a href={linkTo({ calls: waitingFor })}>{count(waitingFor.length, "call")}</a> that it made.
        </p>
      )}
      {isUnstarted && (
        <p>
          {lacksTool
            ? "This server doesn't have the tool, so the call waits for a process that does."
            : "It waits for earlier calls of its session to end, or for a server or worker to be free."}
          {isDate(expiresAt) && ` If it hasn't started by ${dateOf(expiresAt)}, it is denied.`}
        </p>
      )}
      <Cancel call={call} />
    </>
  );
}
