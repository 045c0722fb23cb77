// A clock that repeats: it is set by each step, and otherwise moves only by being read.

import { defineGlobal } from "./globals.js";

/** So that a loop that waits for the time to pass does end. A power of two adds exactly. */
const MS_PER_READ = 1 / 1024;

let time = 0;

export function now(): number {
  time += MS_PER_READ;
  return time;
}

/** Gives the time, which never goes back. */
export function advanceTo(ms: number): number {
  time = Math.max(time, ms);
  return time;
}

const RepeatableDate = new Proxy(Date, {
  apply: (RealDate) => new RealDate(now()).toString(),
  construct: (RealDate, given, subclass) => Reflect.construct(RealDate, given.length > 0 ? given : [now()], subclass),
});
Date.now = () => Math.floor(now());
Date.prototype.constructor = RepeatableDate;
defineGlobal("Date", RepeatableDate);
