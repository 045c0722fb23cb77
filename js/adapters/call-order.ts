// Puts a turn's calls in the core's queue in the order written, whatever order a framework hands them over in.

import { clearTimeout, setTimeout } from "node:timers";
import type { CallQueue, Place } from "../runtime/internals.js";
import { unlessAborted } from "../shared/abort.js";

/** A framework may drop a call silently, so later ones wait only this long for it to be handed over. */
const GRACE_MS = 1000;

/** One call's position in its turn. */
export interface Slot {
  readonly index: number;
  /** The call is back with the framework, which may or may not ask for it to be run. */
  suspend(): void;
  /** The call won't run in this turn. It does nothing once the call has. */
  skip(): void;
  /** Gives the call its place, once every earlier one has a place or has been skipped. */
  run<T>(signal: AbortSignal | undefined, start: (place: Place) => Promise<T>): Promise<T>;
}

interface Entry {
  /** `absent`: the framework has it. `present`: it is being prepared. `ready`: it waits for earlier calls. */
  state: "absent" | "present" | "ready" | "done";
  isClaimed: boolean;
  wake?: () => void;
}

export class CallOrder {
  readonly #queue: CallQueue;
  #entries: Entry[] = [];
  /** The first that isn't done. */
  #head = 0;
  #ready = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(queue: CallQueue) {
    this.#queue = queue;
  }

  /** The slot of the call that was written at this index, or else the next one. */
  claim(written?: number): Slot {
    // The turn is being made again, as when a paused run is resumed in memory.
    if (written !== undefined && this.#entries[written]?.isClaimed && this.#head === this.#entries.length) {
      [this.#entries, this.#head] = [[], 0];
    }
    const index = written === undefined || this.#entries[written]?.isClaimed ? this.#entries.length : written;
    while (this.#entries.length <= index) this.#entries.push({ state: "absent", isClaimed: false });
    const entry = this.#entries[index] as Entry;
    entry.isClaimed = true;
    this.#move(entry, "present");
    return {
      index,
      suspend: () => this.#move(entry, "absent"),
      skip: () => this.#move(entry, "done"),
      run: (signal, start) => this.#run(entry, signal, start),
    };
  }

  async #run<T>(entry: Entry, signal: AbortSignal | undefined, start: (place: Place) => Promise<T>): Promise<T> {
    if (entry.state !== "done") {
      const woken = new Promise<void>((wake) => (entry.wake = wake));
      this.#move(entry, "ready");
      // The core answers a call whose signal has fired.
      await unlessAborted(woken, signal).catch(() => {});
    }
    const place = this.#queue.take();
    this.#move(entry, "done");
    try {
      return await start(place);
    } finally {
      place.release();
    }
  }

  #move(entry: Entry, state: Entry["state"]): void {
    if (entry.state === "done") return;
    this.#ready += Number(state === "ready") - Number(entry.state === "ready");
    entry.state = state;
    this.#advance();
  }

  #advance(): void {
    while (this.#entries[this.#head]?.state === "done") this.#head++;
    const first = this.#entries[this.#head];
    clearTimeout(this.#timer);
    if (first?.state === "ready") first.wake?.();
    if (first?.state === "absent" && this.#ready > 0) this.#timer = setTimeout(() => this.#giveUp(), GRACE_MS);
  }

  /** Stops waiting for absent calls. One that does arrive later takes the next place in the queue. */
  #giveUp(): void {
    for (const entry of this.#entries.slice(this.#head)) {
      if (entry.state === "ready") break;
      if (entry.state === "absent") entry.state = "done";
    }
    this.#advance();
  }
}
