// A channel that is down holds up only its own effects.
import { join } from "node:path";
import { defineTool } from "toolbay";
import { expect, test, vi } from "vitest";
import { latch, open, scratchFolder } from "../support/runtime.js";

const [STUCK, OTHERS] = [40, 5];
const refuse = () => Promise.reject(new Error("It is down."));
const tools = [
  ...["mail", "text"].map((name) => defineTool({ name, execute: (_, context) => context.stageEffect(name, 1) })),
  defineTool({ name: "book", execute: (_, context) => context.registerUndo("release", 1).then(refuse) }),
];

/** A store that owes many mails, and a few texts and undos. */
async function owing(): Promise<string> {
  const store = join(scratchFolder(), "calls.db");
  const earlier = open({ tools, store, undo: { release: refuse }, effects: { mail: refuse, text: refuse } });
  const names = [...Array(STUCK).fill("mail"), ...Array(OTHERS).fill("text"), ...Array(OTHERS).fill("book")];
  await Promise.all(names.map((name) => earlier.call({ name, arguments: {} })));
  await earlier.close();
  return store;
}

test.each(["recover", "ready"] as const)("after %s(), the rest is done while a channel hangs", async (method) => {
  const [text, release, answer] = [vi.fn(), vi.fn(), latch()];
  const runtime = open({
    store: await owing(),
    limits: { stepTimeoutMs: Infinity },
    undo: { release },
    effects: { mail: () => answer, text },
  });
  const begun = runtime[method]();
  await vi.waitFor(
    () => expect([text, release].map(({ mock }) => mock.calls.length)).toEqual([OTHERS, OTHERS]),
    45_000,
  );
  answer.release();
  await begun;
  await vi.waitFor(async () => expect(await runtime.outbox.list()).toEqual([]), 45_000);
});

test("once a channel has kept failing, recover() tries its other effects without pausing to try again", async () => {
  const tried: string[] = [];
  const mail = (_: unknown, { key }: { key: string }) => refuse().finally(() => tried.push(key));
  const runtime = open({ store: await owing(), undo: { release() {} }, effects: { mail, text() {} } });
  await runtime.recover();
  expect(new Set(tried).size).toBe(STUCK);
  // The recovery in the background may have tried each once more.
  expect(tried.length).toBeLessThan(3 * STUCK);
});
