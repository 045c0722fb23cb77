// What this process knows of one of the OpenAI Agents SDK's runs. None of it is in a stored state.

import type { RunContext } from "@openai/agents";
import { newRun } from "./adapter.js";

class RunMemory {
  readonly runId = newRun();
  /** Toolbay's id for each call that paused here, by its position and the SDK's id. */
  readonly paused = new Map<string, string>();
  /** The rejections that have been recorded. */
  readonly rejected = new Set<string>();
  readonly #run: RunContext<unknown>;
  readonly #firstPosition: string;
  #last: Promise<unknown> = Promise.resolve();

  constructor(run: RunContext<unknown>) {
    this.#run = run;
    this.#firstPosition = this.position;
  }

  /** Which turn the run is at. A stored state keeps the count. */
  get position(): string {
    return String(this.#run.usage.requests);
  }

  /** Whether the model reports its requests, without which the position says nothing. */
  get hasUsage(): boolean {
    return this.#run.usage.requests > 0;
  }

  /** Whether the model has taken a turn since the run began or was loaded. Its calls are then new ones. */
  get hasAskedModel(): boolean {
    return this.position !== this.#firstPosition;
  }

  /** The SDK begins a turn's calls in the order written, which must outlast whatever is awaited first. */
  inOrder<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#last.then(work);
    this.#last = done.catch(() => {});
    return done;
  }
}

const memories = new WeakMap<object, RunMemory>();

export function memoryOf(run: RunContext<unknown>): RunMemory {
  const memory = memories.get(run) ?? new RunMemory(run);
  memories.set(run, memory);
  return memory;
}
