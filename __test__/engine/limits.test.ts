import { expect, test } from "vitest";
import { guest, type Work } from "../support/engine.js";

const ENDLESS: Record<string, Work> = {
  spins: () => {
    for (;;);
  },
  "spins in microtasks": async () => {
    for (;;) await null;
  },
  backtracks: () => /^(a+)+$/.test(`${"a".repeat(60)}b`),
  "never settles": () => new Promise(() => {}),
  "sleeps for weeks": ({ timers }) => timers.setTimeout(2 ** 31 - 1),
};

test.each(Object.entries(ENDLESS))("a guest that %s times out", async (_, work) => {
  expect((await (await guest({}, 100)).call(work)).status).toBe("timeout");
});

const FAILING: [string, Work, code: string, message: string][] = [
  [
    "recurses",
    function deeper(): number {
      return deeper() + 1;
    },
    "trap",
    "stack overflow",
  ],
  ["parses deep JSON", () => JSON.parse("[".repeat(1e6)), "trap", "stack overflow"],
  ["allocates", () => Array.from({ length: 1e3 }, () => new Uint8Array(1e6)), "limit_exceeded", "memoryBytes"],
  [
    "doubles a string",
    () => {
      for (let text = "x"; ; ) text += text;
    },
    "limit_exceeded",
    "out of memory",
  ],
  ["exits", () => process.exit(3), "trap", "process.exit(3)"],
  ["throws in a timer", () => new Promise(() => setTimeout(() => JSON.parse("{"))), "tool_error", "JSON"],
  ["leaves a rejection unhandled", () => new Promise(() => Promise.reject(new Error("lost"))), "tool_error", "lost"],
];

test.each(FAILING)("a guest that %s fails, and the next call is well", async (_, work, code, message) => {
  const { call, run } = await guest({ memoryBytes: 32 * 1024 * 1024 });
  expect((await call(work)).error).toMatchObject({ code, message: expect.stringContaining(message) });
  expect(await run(() => 1)).toBe(1);
});

test("a rejection that is handled before the next timer is no error, and timers don't outlast the call", async () => {
  const work: Work = async ({ timers }) => {
    setInterval(() => {}, 1);
    const rejected = Promise.reject(new Error("late"));
    await null;
    return timers.setTimeout(5, await rejected.catch(({ message }) => message));
  };
  expect(await (await guest()).run(work)).toBe("late");
});

test("recursion of an ordinary depth works", async () => {
  const work: Work = () => {
    const depth = (left: number): number => (left === 0 ? 0 : depth(left - 1) + 1);
    return depth(1000);
  };
  expect(await (await guest()).run(work)).toBe(1000);
});
