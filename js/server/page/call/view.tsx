// One call: all that is known of it, and whatever can be done about it. A view is made for its call and never shows another.

import { useEffect, useMemo } from "preact/hooks";
import { linkTo } from "../data/address.js";
import { codeOf } from "../data/api.js";
import { isFinal, isOfApproval, isWaiting, type Review } from "../data/calls.js";
import { parseExactly } from "../data/json.js";
import { loadReview, useAction, useLoaded, useServer } from "../data/server.js";
import { keep, useKept } from "../data/storage.js";
import { Decide, type Draft } from "../decide/decide.js";
import { Empty, Part, Problem } from "../parts/blocks.js";
import { isTyping, useKeptFocus } from "../parts/focus.js";
import { Icon } from "../parts/icon.js";
import { Labels } from "../parts/labels.js";
import { Line, Passage } from "../parts/text.js";
import { Changes } from "../parts/values.js";
import { Arguments, Repairs, UntrustedNotice } from "./arguments.js";
import { Facts, ScriptCalls, ScriptCode, Session } from "./context.js";
import { Events } from "./events.js";
import { HeldFor } from "./held-for.js";
import { Outcome } from "./outcome.js";

/** Shown only where the list and the call don't fit side by side. */
export function BackLink() {
  return (
    <a class="back" href={linkTo({ calls: [] })} aria-label="Back to the list">
      <Icon name="back" />
    </a>
  );
}

/** A ref for the heading of what has just been opened. */
export function focusHeading(heading: HTMLElement | null): void {
  if (!isTyping()) heading?.focus({ preventScroll: true });
}

/** `next` is the call that waits after it. */
export function CallView({ id, next }: { id: string; next: string | undefined }) {
  // Another approval may have used more of a quota.
  const { value, error } = useLoaded(
    "",
    (api) => loadReview(api, id),
    (event) => (event.id === id && event.type !== "tool_event") || isOfApproval(event),
    ({ call }) => isFinal(call),
  );
  if (codeOf(error) === "not_found") {
    return (
      <Empty icon="search" title="There is no such call">
        It may be another tenant's, or too old to be kept. <a href={linkTo({ calls: [] })}>Back to the list</a>
      </Empty>
    );
  }
  return value ? <Loaded review={value} next={next} /> : <Problem error={error} />;
}

function Loaded({ review, next }: { review: Review; next: string | undefined }) {
  const { call, inputJson, editedInputJson, description, prompt } = review;
  const { me } = useServer();
  const action = useAction();
  const [draft, onDraft] = useKept<Draft>(`draft:${call.id}`);
  const asked = useMemo(() => parseExactly(inputJson), [inputJson]);
  const edited = useMemo(() => editedInputJson && parseExactly(editedInputJson), [editedInputJson]);
  const input = editedInputJson ? edited : asked;
  const waits = isWaiting(call);
  useEffect(() => void (waits || keep(`draft:${call.id}`, undefined)), [waits]);
  // A draft whose answer was lost may be the very decision.
  const unsent = call.decision?.by !== (me.userId ?? me.name) && draft?.text;
  const script = call.isScript ? call.id : call.parentId;

  return (
    <article class="call" ref={useKeptFocus()}>
      <header>
        <BackLink />
        <h2 tabIndex={-1} ref={focusHeading}>
          <Line text={call.name} />
        </h2>
        <Labels call={call} />
      </header>
      <div class="main">
        {description && !call.isScript && (
          <p class="quiet">
            <Line text={description} chars={400} />
          </p>
        )}
        {waits && <UntrustedNotice call={call} />}
        {prompt && (
          <Part title="The user asked">
            <blockquote>
              <Passage text={prompt} />
            </blockquote>
          </Part>
        )}
        {!!call.heldFor?.length && (
          <Part title="Held because">
            <HeldFor {...{ review, input }} />
          </Part>
        )}
        {waits && call.editRefusal && (
          <Part title="An earlier edit was refused">
            <p class="output">
              <Passage text={call.editRefusal} />
            </p>
          </Part>
        )}
        <Part title={editedInputJson ? "Arguments, as edited" : call.isScript ? "Code" : "Arguments"}>
          <Arguments {...{ call, input }} />
        </Part>
        {editedInputJson && (
          <Part title="Changed from what the model asked for">
            <Changes before={asked} after={edited} />
          </Part>
        )}
        <Repairs call={call} />
        <div class="decision" ref={useKeptFocus()}>
          {waits ? <Decide {...{ call, input, action, draft, onDraft }} /> : <Outcome {...{ review, action }} />}
          {!waits && ["already_decided", "conflict"].includes(codeOf(action.error) ?? "") && (
            <Problem error="The call had been settled already, so your last answer didn't count." />
          )}
          {!waits && unsent && (
            <details class="unsent">
              <summary>What you were writing wasn't used</summary>
              <p class="output">
                <Passage text={unsent} />
              </p>
            </details>
          )}
          {!waits && next && (
            <a class="button next" href={linkTo({ calls: [next] })}>
              Next call
            </a>
          )}
        </div>
        {call.status !== "pending" && <Events call={call} />}
        {call.parentId && <ScriptCode id={call.parentId} />}
        {script && <ScriptCalls id={script} open={call.id} />}
      </div>
      <div class="side">
        <Facts call={call} />
        {(call.sessionId ?? call.runId) && <Session call={call} />}
      </div>
    </article>
  );
}
