// Keeps track of intervals, which would otherwise go on forever once a script has returned.

import { defineGlobal } from "./globals.js";

const start = setInterval;
let intervals: ReturnType<typeof start>[] = [];

defineGlobal("setInterval", (...given: Parameters<typeof start>) => {
  const interval = start(...given);
  intervals.push(interval);
  return interval;
});

export function clearIntervals(): void {
  for (const interval of intervals) clearInterval(interval);
  intervals = [];
}
