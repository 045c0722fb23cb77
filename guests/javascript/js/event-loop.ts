// Runs microtasks, timers and requests until one promise settles.

import Queue from "tinyqueue";
import { loading } from "./loading.js";
import { type Native, native } from "./native.js";

export interface Timer {
  readonly dueAt: number;
  readonly order: number;
  /** Cleared to cancel it. */
  callback: (() => void) | undefined;
}

type Ending = { readonly value: unknown } | { readonly thrown: unknown };

const LONGEST_WAIT_MS = 3_600_000;

const timers = new Queue<Timer>([], (a, b) => a.dueAt - b.dueAt || a.order - b.order);
let scheduled = 0;
const waiting = new Map<number, () => void>();
const unhandled = new Map<Promise<unknown>, unknown>();
let ending: Ending | undefined;
let awaited: unknown;
export let isTakenOver = false;

let origin: number | undefined;
let elapsedWhenPaused = 0;

/** Milliseconds since loading began, without the time between the snapshot and this call. */
export function now(): number {
  const time = native.now();
  origin ??= time - elapsedWhenPaused;
  return time - origin;
}

export function pauseClock(): void {
  elapsedWhenPaused = now();
  origin = undefined;
}

export function schedule(callback: () => void, delayMs: number): Timer {
  const timer = { dueAt: now() + delayMs, order: scheduled++, callback };
  timers.push(timer);
  return timer;
}

export function clearTimers(): void {
  while (timers.pop());
}

/** Resolves when the request can go on, or is woken. */
export function ready(request: number): Promise<void> {
  return new Promise((resolve) => waiting.set(request, resolve));
}

export function wake(request: number): void {
  waiting.get(request)?.();
  waiting.delete(request);
}

export function rejected(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void {
  if (isHandled) unhandled.delete(promise);
  else unhandled.set(promise, reason);
}

/** Ends the loop, as an uncaught error does. */
export function fail(thrown: unknown): void {
  ending ??= { thrown };
}

/** Gives the value, once it has settled. It throws whatever goes uncaught before then. */
export function settle<T>(work: T | Promise<T>): T {
  awaited = work;
  // Work that was given up, such as a warm-up that failed, must not end a later call.
  const end = (how: Ending): void => {
    if (Object.is(awaited, work)) ending ??= how;
  };
  if (work instanceof Promise)
    work.then(
      (value) => end({ value }),
      (thrown) => end({ thrown }),
    );
  else end({ value: work });
  runMicrotasks();
  while (ending === undefined) turn();
  const ended: Ending = ending;
  ending = undefined;
  if ("thrown" in ended) throw ended.thrown;
  return ended.value as T;
}

/** Throws what is left uncaught once the microtasks have run, so that none of them is in the snapshot. */
export function flush(): void {
  runMicrotasks();
  settle(undefined);
}

function runMicrotasks(): void {
  while (ending === undefined && native.runJob());
  if (ending === undefined && unhandled.size > 0) {
    fail(unhandled.values().next().value);
    unhandled.clear();
  }
}

function nextTimer(): Timer | undefined {
  while (timers.length > 0 && timers.peek()?.callback === undefined) timers.pop();
  return timers.peek();
}

function turn(): void {
  const next = nextTimer();
  if (next === undefined && loading.isUnderWay) throw new Error("The top level awaits a promise that never settles.");
  const ms = next === undefined ? LONGEST_WAIT_MS : Math.min(next.dueAt - now(), LONGEST_WAIT_MS);
  if (ms > 0 || waiting.size > 0) {
    for (const request of native.wait([...waiting.keys()], Math.max(ms, 0))) wake(request);
    runMicrotasks();
  }
  const time = now();
  while (ending === undefined && (timers.peek()?.dueAt ?? Infinity) <= time) {
    timers.pop()?.callback?.();
    runMicrotasks();
  }
}

/** For a bundle that runs the loop itself, and gives every global its own clock, randomness and output. */
export function takeOver(replacements: Pick<Native, "now" | "random" | "randomBytes" | "print">) {
  const { print, crash, digest, runJob, interruptibly } = native;
  Object.assign(native, replacements);
  isTakenOver = true;
  [origin, elapsedWhenPaused] = [undefined, 0];
  return {
    print,
    crash,
    digest,
    runJob,
    interruptibly,
    /** When the next timer is due, by the bundle's clock. */
    nextTimerAt(): number | undefined {
      const next = nextTimer();
      return next && next.dueAt + (origin as number);
    },
    fireNextTimer: (): void => nextTimer() && timers.pop()?.callback?.(),
    /** Why each promise that still has no handler was rejected. */
    unhandled: (): unknown[] => [...unhandled.values()],
  };
}
