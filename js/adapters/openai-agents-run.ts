// What this process knows of one of the OpenAI Agents SDK's runs. None of it is in a stored state.

import type { RunContext } from "@openai/agents";
import { newRun } from "./adapter.js";

/** How many requests have been made under each context, for a model that doesn't report them. */
const requests = new WeakMap<object, number>();

export function noteRequest(context: object): void {
  requests.set(context, (requests.get(context) ?? 0) + 1);
}

class RunMemory {
  readonly runId = newRun();
  /** Toolbay's id for each call that paused here, by its position and the SDK's id. */
  readonly paused = new Map<string, string>();
  /** The rejections that have been recorded. */
  readonly rejected = new Set<string>();
  readonly #run: RunContext<unknown>;
  readonly #firstPosition: string;
  readonly #firstRequests: number | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(run: RunContext<unknown>) {
    this.#run = run;
    this.#firstPosition = this.position;
    this.#firstRequests = requests.get(run.context as object);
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
    if (this.hasUsage) return this.position !== this.#firstPosition;
    return requests.get(this.#run.context as object) !== this.#firstRequests;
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
