// An environment's child processes: a bounded number, reused, with a queue in front.

import type { ProcessSettings } from "../settings.js";
import { Child, type Program } from "./child.js";
import { startGraceTimer } from "./grace-timer.js";

/** How long a child is kept without a call. */
const IDLE_MS = 5 * 60_000;
/** How long a call waits for a child that has just given its result, before another is started. */
const HANDOVER_MS = 250;

interface Slot {
  readonly program: Program;
  state: "busy" | "finishing" | "idle";
  stopWaiting?: () => void;
}

interface Waiter {
  readonly program: Program;
  readonly give: (child: Child | undefined) => void;
  readonly fail: (error: unknown) => void;
}

export class Pool {
  readonly #settings: ProcessSettings;
  readonly #slots = new Map<Child, Slot>();
  readonly #queue = new Set<Waiter>();
  #isClosed = false;

  constructor(settings: ProcessSettings) {
    this.#settings = settings;
  }

  /** Reserves a child until `release`. It gives none if the signal fires or the pool closes first. */
  acquire(program: Program, signal: AbortSignal): Promise<Child | undefined> {
    if (signal.aborted || this.#isClosed) return Promise.resolve(undefined);
    return new Promise((resolve, reject) => {
      const leave = (): void => waiter.give(undefined);
      const settling =
        <T>(settle: (value: T) => void) =>
        (value: T): void => {
          signal.removeEventListener("abort", leave);
          this.#queue.delete(waiter);
          settle(value);
        };
      const waiter: Waiter = { program, give: settling(resolve), fail: settling(reject) };
      signal.addEventListener("abort", leave, { once: true });
      this.#queue.add(waiter);
      this.#dispatch();
    });
  }

  /** Says that a child has given its result, and so should be free in a moment. */
  expect(child: Child): void {
    this.#enter(child, "finishing", HANDOVER_MS, () => {
      this.#enter(child, "busy");
      this.#dispatch();
    });
  }

  release(child: Child): void {
    if (this.#isClosed || !child.isAlive) this.#retire(child);
    else this.#enter(child, "idle", IDLE_MS, () => this.#retire(child));
    this.#dispatch();
  }

  /** Resolves once every child has gone. Those whose calls were cancelled still get their time to stop. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const waiter of this.#queue) waiter.give(undefined);
    const slots = [...this.#slots];
    for (const [child, { state }] of slots) {
      if (state === "idle") this.#retire(child);
      child.hold(true);
    }
    const late = setTimeout(() => {
      for (const [child] of slots) this.#retire(child);
    }, this.#settings.graceMs);
    await Promise.all(slots.map(([child]) => child.exited));
    clearTimeout(late);
  }

  #enter(child: Child, state: Slot["state"], afterMs = 0, then?: () => void): void {
    const slot = this.#slots.get(child);
    if (!slot) return;
    slot.stopWaiting?.();
    slot.state = state;
    if (then) slot.stopWaiting = startGraceTimer(afterMs, then);
    child.hold(state !== "idle");
  }

  #retire(child: Child): void {
    this.#slots.get(child)?.stopWaiting?.();
    this.#slots.delete(child);
    child.kill("was stopped");
  }

  #dispatch(): void {
    const promised = new Set<Child>();
    for (const waiter of this.#queue) {
      const idle = this.#find("idle", (child, slot) => slot.program === waiter.program && child.isAlive);
      const soon = this.#find("finishing", (child, slot) => slot.program === waiter.program && !promised.has(child));
      if (idle) {
        this.#enter(idle, "busy");
        waiter.give(idle);
      } else if (soon) {
        promised.add(soon);
      } else if (this.#makeRoom()) {
        this.#start(waiter);
      } else {
        return;
      }
    }
  }

  #find(state: Slot["state"], fits: (child: Child, slot: Slot) => boolean): Child | undefined {
    for (const [child, slot] of this.#slots) if (slot.state === state && fits(child, slot)) return child;
    return undefined;
  }

  /** In a full pool, an idle child of another package is stopped to make room. */
  #makeRoom(): boolean {
    if (this.#slots.size < this.#settings.maxProcesses) return true;
    const spare = this.#find("idle", () => true);
    if (spare) this.#retire(spare);
    return spare !== undefined;
  }

  #start({ program, give, fail }: Waiter): void {
    try {
      const child = new Child(program, this.#settings);
      this.#slots.set(child, { program, state: "busy" });
      void child.exited.then(() => this.release(child));
      give(child);
    } catch (error) {
      fail(error);
    }
  }
}
