// What this process knows of one of the OpenAI Agents SDK's runs. None of it is in a stored state.

import type { AsyncLocalStorage } from "node:async_hooks";
import type { RunContext } from "@openai/agents";
import { createLock } from "../../shared/lock.js";
import { newRun } from "../adapter.js";

class RunMemory {
  readonly runId = newRun();
  /** Toolbay's id for each call that paused here, by its position and the SDK's id. */
  readonly paused = new Map<string, string>();
  /** The rejections that have been recorded. */
  readonly rejected = new Set<string>();
  /** Whether its latest request held outside data. A tool is never shown the history. */
  heldOutsideData = false;
  /** Whether a request has been prepared here, for a model that doesn't report them. */
  hasMadeRequest = false;
  /** The SDK starts a turn's calls in the order written. This keeps that order across what each awaits first. */
  readonly inOrder = createLock();
  readonly #run: RunContext<unknown>;
  readonly #firstPosition: string;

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
    return this.hasUsage ? this.position !== this.#firstPosition : this.hasMadeRequest;
  }
}

const memories = new WeakMap<object, RunMemory>();

export function memoryOf(run: RunContext<unknown>): RunMemory {
  const memory = memories.get(run) ?? new RunMemory(run);
  memories.set(run, memory);
  return memory;
}

interface TraceScope {
  readonly span?: { readonly spanData?: { readonly type?: string } };
}

/** Where every copy of the SDK keeps its tracing context. Each run has an object of its own there, traced or not. */
const SDK_STORAGE = Symbol.for("openai.agents.core.asyncLocalStorage");
const runs = new WeakMap<TraceScope, RunContext<unknown>>();

function currentScope(): TraceScope | undefined {
  return (globalThis as { [SDK_STORAGE]?: AsyncLocalStorage<TraceScope> })[SDK_STORAGE]?.getStore();
}

/** For `isEnabled`, which the SDK asks in an agent's turn before each request, and outside one as it loads a state. */
export function noteRun(run: RunContext<unknown>): void {
  const [memory, scope] = [memoryOf(run), currentScope()];
  const type = scope?.span?.spanData?.type;
  if (!scope || (type !== "turn" && type !== "agent")) return;
  memory.hasMadeRequest = true;
  runs.set(scope, run);
}

/** The run that a model is being asked for, which its request doesn't say. */
export function currentRun(): RunContext<unknown> | undefined {
  const scope = currentScope();
  return scope && runs.get(scope);
}
