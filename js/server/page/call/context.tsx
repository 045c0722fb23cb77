// What surrounds a call: who made it, its script, and the rest of its session.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { type Filter, linkTo, MOST_TOGETHER } from "../data/address.js";
import { type Call, isWaiting } from "../data/calls.js";
import { loadCalls } from "../data/lists.js";
import { loadReview, useLoaded } from "../data/server.js";
import { Part, Problem } from "../parts/blocks.js";
import { StatusLabel } from "../parts/labels.js";
import { Line } from "../parts/text.js";
import { Preview } from "../parts/values.js";
import { count, dateOf, isDate, spanOf } from "../parts/words.js";
import { Arguments } from "./arguments.js";

const SESSION_CALLS = 8;

export function Facts({ call }: { call: Call }) {
  const { id, createdAt, expiresAt, durationMs } = call;
  const link = (filter: Filter & keyof Call) =>
    call[filter] && (
      <a href={linkTo({ view: "history", filters: { [filter]: call[filter] }, calls: [] })}>
        <Line text={call[filter]} />
      </a>
    );
  const facts: Record<string, ComponentChildren> = {
    User: link("userId"),
    Session: link("sessionId"),
    Run: link("runId"),
    Asked: dateOf(createdAt),
    Expires: isDate(expiresAt) && `${dateOf(expiresAt)} (in ${spanOf(expiresAt - Date.now())})`,
    Took: durationMs !== undefined && spanOf(durationMs),
    Call: (
      <a class="id" href={linkTo({ filters: {}, calls: [id] })}>
        {id}
      </a>
    ),
  };
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, fact]) =>
          fact && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{fact}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

function CallLinks({ calls, open }: { calls: readonly Call[]; open: string }) {
  return (
    <ol class="related">
      {calls.map((call) => (
        <li key={call.id}>
          <a href={linkTo({ calls: [call.id] })} aria-current={call.id === open}>
            <span class="name">
              <Line text={call.name} />
              <StatusLabel call={call} />
            </span>
            <Preview value={call.editedInput ?? call.input} />
          </a>
        </li>
      ))}
    </ol>
  );
}

export function Session({ call: { id, userId, sessionId, runId } }: { call: Call }) {
  // Two users may give their sessions one name.
  const filters = { ...(userId && { userId }), ...(sessionId ? { sessionId } : { runId: runId ?? "" }) };
  const { value } = useLoaded(
    "",
    (api) => loadCalls(api, "calls", { ...filters, limit: SESSION_CALLS }),
    (event) => (sessionId ? event.sessionId === sessionId : event.runId === runId),
  );
  if (!value?.calls.some((call) => call.id !== id)) return null;
  return (
    <Part title={sessionId ? "In this session" : "In this run"}>
      {value.hasMore && <a href={linkTo({ view: "history", filters, calls: [] })}>Earlier calls</a>}
      <CallLinks calls={value.calls.toReversed()} open={id} />
    </Part>
  );
}

/** The code of the script that made a call. */
export function ScriptCode({ id }: { id: string }) {
  const { value, error } = useLoaded(
    "",
    (api) => loadReview(api, id),
    undefined,
    () => true,
  );
  return (
    <Part title="The script that made this call">
      {value ? (
        <Arguments call={value.call} input={value.call.editedInput ?? value.call.input} />
      ) : (
        <Problem error={error} />
      )}
      <a href={linkTo({ calls: [id] })}>Open the script</a>
    </Part>
  );
}

export function ScriptCalls({ id, open }: { id: string; open: string }) {
  const [pages, setPages] = useState(1);
  const { value } = useLoaded(
    String(pages),
    async (api) => {
      const [made, waiting] = await Promise.all([
        loadCalls(api, "calls", { parentId: id, order: "oldest", limit: 20 }, pages),
        loadCalls(api, "approvals", { parentId: id, limit: MOST_TOGETHER }),
      ]);
      return { made: made.calls.filter((call) => !isWaiting(call)), hasMore: made.hasMore, waiting: waiting.calls };
    },
    (event) => event.parentId === id || event.id === id,
  );
  if (!value) return null;
  const { made, hasMore, waiting } = value;
  return (
    <>
      {made.length > 0 && (
        <Part title="Calls that the script has made">
          <CallLinks calls={made} open={open} />
          {hasMore && (
            <button type="button" class="button fold" onClick={() => setPages(pages + 1)}>
              Show more
            </button>
          )}
        </Part>
      )}
      {waiting.length > 0 && (
        <Part title="Calls that the script waits for">
          <CallLinks calls={waiting} open={open} />
          {waiting.length > 1 && (
            <a class="button" href={linkTo({ calls: waiting.map((call) => call.id) })}>
              Review {count(waiting.length, "call")} together
            </a>
          )}
        </Part>
      )}
    </>
  );
}
