// The tenant's latest calls, newest first.

import type { Api } from "./api.js";
import { type Call, type Emitted, isOver } from "./calls.js";
import { element } from "./dom.js";
import { TimelineEntry } from "./timeline-entry.js";

export const KEEP_CALLS = 200;
/** Changes are drawn together, so that a busy server can't keep the page busy. */
const DRAW_MS = 100;

export class Timeline {
  readonly #list = element("ol");
  readonly #empty = element("p", { class: "empty" }, "No calls yet.");
  readonly element = element(
    "section",
    { class: "timeline", "aria-label": "Timeline" },
    element("header", {}, element("h2", {}, "Timeline")),
    this.#list,
    this.#empty,
  );
  readonly #api: Api;
  readonly #entries = new Map<string, TimelineEntry>();
  #drawing: number | undefined;

  constructor(api: Api) {
    this.#api = api;
  }

  /** The calls that had not ended at their last update. */
  get unfinished(): Call[] {
    return [...this.#entries.values()].map(({ call }) => call).filter((call) => !isOver(call));
  }

  update(call: Call): void {
    const entry = this.#entries.get(call.id);
    if (entry) entry.update(call);
    else this.#entries.set(call.id, new TimelineEntry(call, this.#api, () => this.#drawSoon()));
    // A hidden tab's timers hardly run.
    if (this.#entries.size > 2 * KEEP_CALLS) this.#trim();
    this.#drawSoon();
  }

  addEvent(event: Emitted): void {
    this.#entries.get(event.id)?.addEvent(event);
  }

  remove(id: string): void {
    this.#entries.get(id)?.element.remove();
    this.#entries.delete(id);
    this.#drawSoon();
  }

  /** Fetches the events that its open entries may have missed. */
  async replay(): Promise<void> {
    for (const entry of [...this.#entries.values()]) await entry.replay();
  }

  #drawSoon(): void {
    this.#drawing ??= setTimeout(() => this.#draw(), DRAW_MS);
  }

  /** Drops the oldest, except those being read, and gives the rest oldest first. */
  #trim(): TimelineEntry[] {
    const entries = [...this.#entries.values()].sort((a, b) => a.createdAt - b.createdAt);
    for (const entry of entries.slice(0, -KEEP_CALLS)) if (!entry.isInUse) this.remove(entry.call.id);
    return entries.filter(({ call }) => this.#entries.has(call.id));
  }

  #draw(): void {
    let older: Element | null = null;
    for (const entry of this.#trim()) {
      entry.draw();
      if (!entry.element.parentNode) this.#list.insertBefore(entry.element, older);
      older = entry.element;
    }
    this.#empty.hidden = older !== null;
    this.#drawing = undefined;
  }
}
