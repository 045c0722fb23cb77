// One call in the timeline: a line, which opens to show all that is known of it.

import type { Api } from "./api.js";
import { type Call, type Emitted, isOver, isStale, type LiveEvent } from "./calls.js";
import { type Child, element, fill, hasFocus } from "./dom.js";
import { age, decisionOf, factsOf, labelsOf, repairsOf, resultOf, section, statusOf, trustLabelOf } from "./parts.js";
import { count, line, shorten } from "./text.js";
import { preview, table } from "./values.js";

const KEEP_EVENTS = 50;
const EVENT_CHARS = 500;
/** A running call's stream stays open, and a browser has few connections, so it is read for only this long. */
const REPLAY_MS = 5000;

export class TimelineEntry {
  /** Fixed, so that an entry never has to move. */
  readonly createdAt: number;
  readonly #summary = element("summary");
  readonly #body = element("div", { class: "body" });
  readonly #details = element("details", {}, this.#summary, this.#body);
  readonly element = element("li", {}, this.#details);
  readonly #eventsPart = element("div");
  readonly #api: Api;
  readonly #onChange: () => void;
  /** The latest, by their numbers. */
  readonly #events = new Map<number, { readonly kind: string; readonly data: string }>();
  #hasDroppedEvents = false;
  #call: Call;
  #isDrawn = false;
  /** What the body was last drawn from. It is left alone while that holds, to keep what was unfolded or selected. */
  #bodyDrawnFrom: string | undefined;

  constructor(call: Call, api: Api, onChange: () => void) {
    this.#call = call;
    this.#api = api;
    this.#onChange = onChange;
    this.createdAt = call.createdAt;
    this.#details.addEventListener("toggle", () => {
      this.#drawBody();
      void this.replay();
    });
  }

  get call(): Call {
    return this.#call;
  }

  get isInUse(): boolean {
    return this.#details.open || hasFocus(this.element);
  }

  update(incoming: Call): void {
    if (isStale(incoming, this.#call)) return;
    const hasEnded = isOver(incoming) && !isOver(this.#call);
    this.#call = { ...this.#call, ...incoming };
    this.#changed();
    if (hasEnded) void this.replay();
  }

  addEvent({ seq, kind, data }: Emitted): void {
    this.#events.set(seq, { kind: shorten(kind, EVENT_CHARS), data: shorten(JSON.stringify(data) ?? "", EVENT_CHARS) });
    if (this.#events.size > KEEP_EVENTS) {
      this.#events.delete(Math.min(...this.#events.keys()));
      this.#hasDroppedEvents = true;
    }
    this.#changed();
  }

  /** If it is open, reads the events from before the page was listening, and from other servers. */
  async replay(): Promise<void> {
    if (!this.#details.open || this.#call.status === "pending") return;
    try {
      const path = `calls/${this.#call.id}/events`;
      for await (const event of await this.#api.stream<LiveEvent>(path, AbortSignal.timeout(REPLAY_MS))) {
        if (event.type === "tool_event") this.addEvent(event);
      }
    } catch {
      // The call is still running, or the server has forgotten it. The events that came live are all there is.
    }
  }

  draw(): void {
    if (this.#isDrawn) return;
    this.#isDrawn = true;
    const call = this.#call;
    const tally = (amount: number, noun: string, prefix = ""): Child =>
      amount > 0 && element("span", { class: "label plain" }, prefix + count(amount, noun));
    fill(
      this.#summary,
      element("span", { class: "name" }, line(call.name), statusOf(call), age(this.createdAt)),
      element(
        "span",
        { class: "marks" },
        element("span", { class: "preview" }, preview(call.editedInput ?? call.input)),
        trustLabelOf(call),
        tally(call.repairs.length, "repair"),
        tally(this.#events.size, "event", this.#hasDroppedEvents ? "over " : ""),
      ),
    );
    this.#drawBody();
  }

  #changed(): void {
    this.#isDrawn = false;
    this.#onChange();
  }

  #drawBody(): void {
    if (!this.#details.open) return;
    this.#drawEvents();
    const call = this.#call;
    const { status, content, decision, repairs, editedInput, input } = call;
    const from = JSON.stringify([status, content, !decision, repairs.length, editedInput === undefined]);
    if (from === this.#bodyDrawnFrom) return;
    this.#bodyDrawnFrom = from;
    if (hasFocus(this.#body)) this.#summary.focus();
    const labels = labelsOf(call);
    fill(
      this.#body,
      labels.length > 0 && element("p", { class: "labels" }, ...labels),
      input !== null && input !== undefined && section("Arguments", table(input)),
      repairsOf(call),
      decision && section("Decision", decisionOf(decision)),
      editedInput !== undefined && section("Edited arguments", table(editedInput)),
      this.#eventsPart,
      resultOf(call),
      factsOf(call),
    );
  }

  #drawEvents(): void {
    const items = [...this.#events]
      .sort(([a], [b]) => a - b)
      .map(([, { kind, data }]) => element("li", {}, element("strong", {}, line(kind)), " ", line(data, Infinity)));
    const title = this.#hasDroppedEvents ? `Latest ${KEEP_EVENTS} events` : "Events";
    this.#eventsPart.hidden = items.length === 0;
    fill(this.#eventsPart, section(title, element("ol", { class: "events" }, ...items)));
  }
}
