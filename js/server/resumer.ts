// Starts approved calls. The core's claim makes it safe for every server to try.

import type { RuntimeInternals } from "../internals.js";
import { type Entry, ownerRevision, reportPrivate } from "../runs/calls.js";
import type { Report } from "../runs/pace.js";
import type { Runtime } from "../runtime-types.js";

export class Resumer {
  readonly #runtime: Runtime;
  readonly #inside: RuntimeInternals;
  readonly #report: Report;
  readonly #running = new Map<string, Promise<void>>();
  /** Those that have been reported, such as one whose tool only another app has. */
  #failing = new Set<string>();

  constructor(runtime: Runtime, inside: RuntimeInternals, report: Report) {
    this.#runtime = runtime;
    this.#inside = inside;
    this.#report = report;
  }

  resume(call: Entry): void {
    if (this.#running.has(call.id)) return;
    const failed = (error: unknown): void => {
      if (!this.#failing.has(call.id)) this.#report(error);
      this.#failing.add(call.id);
    };
    const running = this.#run(call).catch(failed);
    this.#running.set(call.id, running);
    void running.then(() => this.#running.delete(call.id));
  }

  /** Takes all the approved calls that the store has, whoever approved them and whenever. */
  resumeAll(calls: readonly Entry[]): void {
    this.#failing = new Set(calls.map(({ id }) => id).filter((id) => this.#failing.has(id)));
    for (const call of calls) this.resume(call);
  }

  idle(): Promise<unknown> {
    return Promise.all(this.#running.values());
  }

  async #run(call: Entry): Promise<void> {
    const result = await this.#runtime.resume(call.id);
    reportPrivate(result, this.#report);
    const { documents } = this.#inside;
    if (result.artifact && call.userId !== undefined)
      await documents.save([ownerRevision(documents, call, call.userId)]);
  }
}
