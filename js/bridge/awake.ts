// A short wasm call is over sooner than a sleeping thread can be woken. So for a moment after one begins, the event
// loop is kept from sleeping. It still turns, and holds up nothing else.

import { availableParallelism } from "node:os";
import { performance } from "node:perf_hooks";
import { setImmediate } from "node:timers";
import type { Task } from "./task.js";

const MOMENT_MS = 0.1;
/** On one core, staying awake would only keep the guest waiting. */
const hasSpareCore = availableParallelism() > 1;

let awaited: Pick<Task, "ended"> | undefined;
let until = 0;

export function stayAwakeFor(task: Pick<Task, "ended">): void {
  if (!hasSpareCore) return;
  if (!awaited) setImmediate(turn);
  awaited = task;
  until = performance.now() + MOMENT_MS;
}

function turn(): void {
  if (awaited?.ended || performance.now() > until) awaited = undefined;
  else setImmediate(turn);
}
