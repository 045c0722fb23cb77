// What a call's tool has emitted, as far as this server remembers it.

import type { Api } from "../data/api.js";
import { type Call, isOver } from "../data/calls.js";
import { useLoaded } from "../data/server.js";
import { Part } from "../parts/blocks.js";
import { Line, shorten } from "../parts/text.js";

const KEEP_EVENTS = 50;
const EVENT_CHARS = 500;
/** A running call's stream stays open, and a browser has few connections, so it is read for only this long. */
const READ_MS = { running: 500, over: 10_000 };

interface Emitted {
  readonly type: string;
  readonly seq: number;
  readonly kind: string;
  readonly data?: unknown;
}

/** The latest, and one more if there are more. */
async function readEvents(api: Api, call: Call) {
  const events: { seq: number; kind: string; data: string }[] = [];
  const signal = AbortSignal.timeout(isOver(call) ? READ_MS.over : READ_MS.running);
  try {
    for await (const { type, seq, kind, data } of await api.stream<Emitted>(`calls/${call.id}/events`, signal)) {
      if (type === "tool_event") events.push({ seq, kind, data: shorten(JSON.stringify(data) ?? "", EVENT_CHARS) });
      if (events.length > KEEP_EVENTS + 1) events.shift();
    }
  } catch (error) {
    if (events.length === 0) throw error;
  }
  return events;
}

export function Events({ call }: { call: Call }) {
  const { value: events = [] } = useLoaded(
    call.status,
    (api) => readEvents(api, call),
    ({ id }) => id === call.id,
    () => isOver(call),
  );
  if (events.length === 0) return null;
  return (
    <Part title={events.length > KEEP_EVENTS ? `Latest ${KEEP_EVENTS} events` : "Events"}>
      <ol class="events">
        {events.slice(-KEEP_EVENTS).map(({ seq, kind, data }) => (
          <li key={seq}>
            <strong>
              <Line text={kind} />
            </strong>{" "}
            <Line text={data} chars={Infinity} />
          </li>
        ))}
      </ol>
    </Part>
  );
}
