// Notes the line that sets each timer, and keeps track of intervals, which would otherwise outlast a script.

import { defineGlobal } from "./globals.js";
import { outermostLine } from "./stack.js";

type Start = (callback: unknown, ...given: unknown[]) => NodeJS.Timeout;

const timers = new WeakSet<object>();
let intervals: NodeJS.Timeout[] = [];

/** The timer that fired last. */
export let fired: { readonly line: number | undefined; readonly repeats: boolean } = {
  line: undefined,
  repeats: false,
};

for (const name of ["setTimeout", "setImmediate", "setInterval"] as const) {
  const [start, repeats] = [globalThis[name] as Start, name === "setInterval"];
  defineGlobal(name, (callback: unknown, ...given: unknown[]) => {
    if (typeof callback !== "function") return start(callback);
    const own = { line: outermostLine(), repeats };
    function fire(this: unknown, ...values: unknown[]): void {
      fired = own;
      Reflect.apply(callback as () => void, this, values);
    }
    const timer = start(fire, ...given);
    timers.add(timer);
    if (repeats) intervals.push(timer);
    return timer;
  });
}

export const isTimer = (value: unknown): boolean => timers.has(value as object);

export function clearIntervals(): void {
  for (const interval of intervals) clearInterval(interval);
  intervals = [];
}
