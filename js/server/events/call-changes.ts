// Turns a runtime's events into changes of whole calls. A listener takes every call off the runtime's fast path, so
// there is one of these only while somebody is watching.

import { internalsOf } from "../../runtime/internals.js";
import type { CallEvent, Runtime } from "../../runtime/types.js";
import { codeOf, ifNotFound, type Report } from "../../shared/errors.js";
import { type Summary, summaryOf, summaryOfNew, withResult } from "../calls/timeline.js";

const EVERYONE = { allTenants: true };

export interface Watcher {
  changed(call: Summary): void;
  emitted(call: Summary, event: CallEvent<"tool_event">): void;
  /** It repeated an earlier call, and goes on as that one. */
  joined(call: Summary): void;
}

export class CallChanges {
  readonly #runtime: Runtime;
  readonly #watcher: Watcher;
  readonly #report: Report;
  /** The calls under way. Each event waits on its call's promise, which keeps them in order. */
  readonly #open = new Map<string, Promise<Summary | undefined>>();
  readonly #unsubscribe: (() => void)[];

  constructor(runtime: Runtime, watcher: Watcher, report: Report) {
    this.#runtime = runtime;
    this.#watcher = watcher;
    this.#report = report;
    this.#unsubscribe = [
      runtime.on("tool_call", (event) => {
        this.#open.set(event.id, Promise.resolve(summaryOfNew(event, Date.now())));
        this.#withCall(event.id, (call) => watcher.changed(call));
      }),
      runtime.on("tool_awaiting_approval", ({ id }) => {
        // The event has only what hooks see. The record has the rest, such as its repairs and its run.
        const known = this.#open.get(id);
        const stored = this.#lookUp(id).catch(() => undefined);
        this.#open.set(
          id,
          Promise.all([stored, known]).then(([call]) => call),
        );
        this.#withCall(id, (call) => watcher.changed(call));
        this.#open.delete(id);
      }),
      runtime.on("tool_event", (event) => this.#withCall(event.id, (call) => watcher.emitted(call, event))),
      runtime.on("tool_result", (result) => {
        this.#withCall(result.id, (call) => watcher.changed(withResult(call, result, Date.now())));
        this.#open.delete(result.id);
      }),
    ];
  }

  /** Ends the calls that joined an earlier one. Each was announced under its own id, which gets no further event. */
  async dropJoined(): Promise<void> {
    const check = async (id: string): Promise<void> => {
      const status = await this.#runtime.get(id, EVERYONE).then((result) => result.status, codeOf);
      // A script that waits has no event that says so, and isn't to be read again and again.
      if (status === "pending") this.#open.delete(id);
      if (status !== "not_found" || !this.#open.has(id)) return;
      this.#withCall(id, (call) => this.#watcher.joined(call));
      this.#open.delete(id);
    };
    await Promise.all([...this.#open.keys()].map(check));
  }

  stop(): void {
    for (const stop of this.#unsubscribe) stop();
  }

  #withCall(id: string, use: (call: Summary) => void): void {
    const known = this.#open.get(id) ?? this.#lookUp(id).catch(() => undefined);
    this.#open.set(id, known);
    known.then((call) => call && use(call)).catch(this.#report);
  }

  /** For a call that was parked, or that began before anyone was watching. */
  async #lookUp(id: string): Promise<Summary | undefined> {
    const record = await internalsOf(this.#runtime).calls.record(id, EVERYONE).catch(ifNotFound);
    if (record) return summaryOf(record);
    for await (const first of this.#runtime.events(id, EVERYONE)) {
      return first.type === "tool_call" ? summaryOfNew(first, Date.now()) : undefined;
    }
    return undefined;
  }
}
