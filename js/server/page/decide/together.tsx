// Several calls, each shown in full, and decided at once. The address names them, so no other can join.

import { useMemo, useState } from "preact/hooks";
import { Arguments, UntrustedNotice } from "../call/arguments.js";
import { HeldFor } from "../call/held-for.js";
import { Verdict } from "../call/outcome.js";
import { BackLink, focusHeading } from "../call/view.js";
import { linkTo } from "../data/address.js";
import { codeOf, isInDoubt } from "../data/api.js";
import { isFinal, isWaiting, type Review } from "../data/calls.js";
import { parseExactly } from "../data/json.js";
import { loadReview, useAction, useLoaded } from "../data/server.js";
import { useKept } from "../data/storage.js";
import { Problem } from "../parts/blocks.js";
import { useKeptFocus } from "../parts/focus.js";
import { Labels } from "../parts/labels.js";
import { Line } from "../parts/text.js";
import { count } from "../parts/words.js";
import { Decider, FoldedNote, Step, TextField } from "./controls.js";
import { REASON_LABEL } from "./decide.js";

const ifGone = (error: unknown): undefined => {
  if (codeOf(error) !== "not_found") throw error;
  return undefined;
};

export function Together({ ids }: { ids: readonly string[] }) {
  const { value, error } = useLoaded(
    "",
    (api) => Promise.all(ids.map((id) => loadReview(api, id).catch(ifGone))),
    ({ id }) => ids.includes(id),
    (reviews) => reviews.every((review) => !review || isFinal(review.call)),
  );
  if (!value) return <Problem error={error} />;
  return <Reviews reviews={value.filter((review) => review !== undefined)} name={ids.join()} />;
}

function Reviews({ reviews, name }: { reviews: readonly Review[]; name: string }) {
  const action = useAction();
  const [leftOut, setLeftOut] = useKept<readonly string[]>(`left-out:${name}`);
  const [reason, setReason] = useKept<string>(`reason:${name}`);
  /** For each call that was sent, why it failed, or `null`. */
  const [answers, setAnswers] = useState<Readonly<Record<string, unknown>>>({});
  const open = reviews.map(({ call }) => call).filter((call) => isWaiting(call) && answers[call.id] !== null);
  const chosen = open.filter(({ id }) => !leftOut?.includes(id));
  const toggle = (id: string) =>
    setLeftOut(leftOut?.includes(id) ? leftOut.filter((it) => it !== id) : [...(leftOut ?? []), id]);

  // One at a time, so that they start in the order shown. After an answer is lost, no later call may overtake that one.
  const decide = (verdict: "approve" | "deny", body = {}) =>
    action.run(async (api) => {
      for (const { id } of chosen) {
        const failure = await api.change(`calls/${id}/${verdict}`, body).then(
          () => null,
          (error: unknown) => error,
        );
        if (isInDoubt(failure)) throw failure;
        setAnswers((earlier) => ({ ...earlier, [id]: failure }));
      }
      setReason(undefined);
    });
  const isDisabled = action.isBusy || chosen.length === 0;
  const calls = count(chosen.length, "call");
  const deny = (
    <Decider tone="deny" {...{ isDisabled }} onPress={() => decide("deny", { reason: reason?.trim() || undefined })}>
      Deny {calls}
    </Decider>
  );

  return (
    <article class="call together" ref={useKeptFocus()}>
      <header>
        <BackLink />
        <h2 tabIndex={-1} ref={focusHeading}>
          {count(reviews.length, "call")} together
        </h2>
      </header>
      <div class="main">
        {reviews.map((review) => {
          const { id } = review.call;
          const isChosen = open.some((call) => call.id === id) ? !leftOut?.includes(id) : undefined;
          return (
            <Member
              key={id}
              {...{ review, isChosen }}
              failure={answers[id]}
              onToggle={() => action.isBusy || toggle(id)}
            />
          );
        })}
        {open.length === 0 && (
          <p class="card" role="status">
            None of these calls waits any more.
          </p>
        )}
        {open.length > 0 && reason !== undefined && (
          <Step title="Deny these calls" action={action} submit={deny} onBack={() => setReason(undefined)}>
            <TextField label={REASON_LABEL} text={reason} onInput={setReason} />
          </Step>
        )}
        {open.length > 0 && reason === undefined && (
          // These come after the last call, so that each call has been passed on the way to them.
          <div class="stack">
            <FoldedNote />
            <Problem error={action.error} ofChange />
            <div class="actions">
              <Decider tone="approve" {...{ isDisabled }} onPress={() => decide("approve")}>
                Approve {calls}
              </Decider>
              <button type="button" class="button" onClick={() => isDisabled || setReason("")}>
                Deny
              </button>
            </div>
          </div>
        )}
      </div>
    </article>
  );
}

interface MemberProps {
  readonly review: Review;
  /** `undefined` once it can't be decided. */
  readonly isChosen: boolean | undefined;
  readonly failure: unknown;
  onToggle(): void;
}

function Member({ review, isChosen, failure, onToggle }: MemberProps) {
  const { call, inputJson, editedInputJson = inputJson } = review;
  const input = useMemo(() => parseExactly(editedInputJson), [editedInputJson]);
  const who = [call.userId, call.sessionId].filter((name) => name !== undefined);
  return (
    <div class={isChosen === false ? "member left-out" : "member"}>
      <header>
        <h3>
          <a href={linkTo({ calls: [call.id] })}>
            <Line text={call.name} />
          </a>
        </h3>
        <Labels call={call} brief />
        <span class="who">
          {who.map((name) => (
            <Line text={name} />
          ))}
        </span>
        {isChosen !== undefined && (
          <label class="check">
            <input type="checkbox" checked={isChosen} onChange={onToggle} />
            Include
          </label>
        )}
      </header>
      {isChosen !== undefined && <UntrustedNotice call={call} />}
      {isChosen !== undefined && call.heldFor?.some(({ gate }) => gate !== "tool") && (
        <HeldFor {...{ review, input }} />
      )}
      <Arguments {...{ call, input }} />
      {!isWaiting(call) && <Verdict call={call} />}
      <Problem error={failure} />
    </div>
  );
}
