import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Quota } from "toolbay";
import { expect, onTestFinished, test, vi } from "vitest";
import { onEachStore, type SharedStore } from "../support/processes.js";
import { budget, DAY, till } from "../support/quotas.js";

const ROUNDS = Number(process.env.TOOLBAY_QUOTA_ROUNDS ?? 1);
const [PROCESSES, KILLS, IN_FLIGHT, MAX] = [8, 5, 2, 150];
const QUOTAS: Quota[] = [budget({ tools: ["pay"], max: MAX }), { name: "calls", per: "all", max: 1e6 }];

/** Starts the processes, which all begin to spend at once. */
async function race({ store, ledger }: SharedStore) {
  const settings = JSON.stringify({ store, ledger, quotas: QUOTAS, inFlight: IN_FLIGHT });
  const children = Array.from({ length: PROCESSES }, () =>
    fork(new URL("../support/quota-process.mjs", import.meta.url), [settings], { execArgv: [] }),
  );
  onTestFinished(() => children.forEach((child) => void child.kill("SIGKILL")));
  const ended = Promise.all(children.map(async (child) => (await once(child, "exit")).find((how) => how !== null)));
  await Promise.all(children.map((child) => once(child, "message")));
  for (const child of children) child.send("go");
  const payments = () => readFileSync(ledger, "utf8").split("\n").slice(0, -1);
  const spent = () => payments().reduce((tenths, cents) => tenths + Math.round(Number(cents) * 10), 0) / 10;
  return { children, ended, payments, spent };
}

onEachStore((newShared) => {
  test("8 processes that race for one budget use all of it, and no more", async () => {
    const shared = newShared();
    const { ended, payments, spent } = await race(shared);
    expect(await ended).toEqual(Array(PROCESSES).fill(0));
    const { used } = till(QUOTAS, { store: shared.store });
    expect([spent(), await used(), await used({}, "calls")]).toEqual([MAX, MAX, payments().length]);
  });

  test("they never pass it, though some are killed", { repeats: ROUNDS - 1 }, async () => {
    const shared = newShared();
    const { children, ended, spent } = await race(shared);
    const moments = Array.from({ length: KILLS }, () => (Math.random() * MAX) / 2).sort((a, b) => a - b);
    for (const [victim, moment] of moments.entries()) {
      await vi.waitUntil(() => spent() >= moment, { timeout: 50_000, interval: 1 });
      children[victim]?.kill("SIGKILL");
    }
    expect(new Set(await ended)).toEqual(new Set([0, "SIGKILL"]));
    expect(await till(QUOTAS, { store: shared.store }).used()).toBe(MAX);
    expect(spent()).toBeLessThanOrEqual(MAX);
    // Only a call that was killed between its charge and its start is charged for nothing.
    expect(spent()).toBeGreaterThanOrEqual(MAX - KILLS * IN_FLIGHT * 0.3);
  });

  test("a call is charged by the runtime that resumes it, under the quotas that it has", async () => {
    const { store } = newShared();
    const before = till([budget({ over: "defer" })], { store });
    const { id } = await before.pay(150, { userId: "u" });
    await before.runtime.close();
    const after = till([budget({ max: 10 }), budget({ name: "double", max: 999, amount: () => 300 })], { store });
    expect((await after.runtime.approvals.approve(id, { resume: true })).status).toBe("ok");
    expect([await after.used({ userId: "u" }), await after.used({ userId: "u" }, "double")]).toEqual([150, 300]);
  });

  test("charges outlast a change of settings, and the pruning of a runtime that has no quotas", async () => {
    const { store } = newShared();
    await till([budget()], { store }).pay(60);
    await till([], { store, limits: { keepRecordsMs: 1 } }).runtime.ready();
    await sleep(200);
    for (const settings of [{ max: 50 }, { windowMs: 7 * DAY }, { windowMs: undefined }, { tools: ["pay"] }]) {
      const { pay, used } = till([budget(settings)], { store });
      expect([await used(), (await pay(41)).status]).toEqual([60, "denied"]);
    }
    for (const settings of [{ windowMs: 100 }, { per: "tenant" } as const]) {
      expect(await till([budget(settings)], { store }).used()).toBe(0);
    }
  });
});
