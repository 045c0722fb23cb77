// Real processes that share scripts are killed at random moments. TOOLBAY_SCRIPT_KILLS says how often, on each store.

import { fork } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { CallResult } from "toolbay";
import { expect, onTestFinished, test, vi } from "vitest";
import { onEachStore } from "../support/processes.js";
import { Random } from "../support/random.mjs";
import { collect, open } from "../support/runtime.js";

const KILLS = Number(process.env.TOOLBAY_SCRIPT_KILLS ?? 6);
const [OPEN_JOBS, LEASE_MS] = [5, 400];
const KEYS = ["a", "b", "drawn", "last", "loop 1", "loop 2", "loop 3", "x", "y"];

interface Line {
  readonly job: string;
  readonly key: string;
  readonly value: unknown;
  readonly result: CallResult;
}

onEachStore((newShared) => {
  test(`after ${KILLS} kills, every script has done its work once`, { timeout: 120_000 + KILLS * 10_000 }, async () => {
    const shared = newShared();
    const { store, ledger } = shared;
    const [operator, random] = [open({ store }), new Random(KILLS)];
    const lines = (what: string) => shared.notes(what) as unknown as Line[];
    let [begun, kills] = [0, 0];
    const openJobs = () => {
      const ended = new Set(lines("ended").map(({ job }) => job));
      return Array.from({ length: begun }, (_, n) => `job ${n}`).filter((job) => !ended.has(job));
    };

    /** Runs a process, and perhaps kills it soon after so many of its calls have ended. */
    async function work(jobs: string[], killAfter = Number.POSITIVE_INFINITY): Promise<void> {
      const program = new URL("../support/script-process.mjs", import.meta.url);
      const child = fork(program, [JSON.stringify({ store, ledger, jobs, leaseMs: LEASE_MS })], { execArgv: [] });
      onTestFinished(() => void child.kill("SIGKILL"));
      let calls = 0;
      child.on("message", () => {
        if (++calls === killAfter) setTimeout(() => child.kill("SIGKILL"), random.between(0, 10));
      });
      const [code, signal] = await once(child, "exit");
      if (signal === "SIGKILL") kills++;
      else expect(code).toBe(0);
    }

    /** With no process alive, an operator looks in the ledger, and does by hand what a lost call didn't. */
    async function resolveLostCalls(): Promise<void> {
      for (const id of new Set(lines("unknown").flatMap(({ result }) => result.waitingFor ?? []))) {
        if (resolved.has(id)) continue;
        resolved.add(id);
        const [call, ...events] = await collect(operator.events(id));
        // A process that was only slow has given its outcome late.
        if ((events.at(-1) as CallResult).status !== "unknown" || call?.type !== "tool_call") continue;
        const effect = { what: "effect", job: call.sessionId, ...(call.input as Pick<Line, "key" | "value">) };
        const isDone = lines("effect").some(({ job, key }) => job === effect.job && key === effect.key);
        if (!isDone) appendFileSync(ledger, `${JSON.stringify(effect)}\n`);
        await operator.resolve(id, { status: "ok", value: effect.value });
      }
    }
    const resolved = new Set<string>();

    while (kills < KILLS) {
      begun += OPEN_JOBS - openJobs().length;
      const jobs = openJobs();
      await Promise.all([1, 2].map(() => work(jobs, random.between(1, 16))));
      await resolveLostCalls();
    }
    await sleep(LEASE_MS);
    while (openJobs().length > 0) {
      await work(openJobs());
      await resolveLostCalls();
    }

    const effects = lines("effect");
    for (const { job, result } of lines("ended")) {
      const own = effects.filter((effect) => effect.job === job);
      const drawn = own.find(({ key }) => key === "drawn")?.value;
      expect(result.value, `${job}: ${result.content}`).toEqual({
        total: 6,
        refunds: ["a", "b", "denied"],
        drawn,
        last: 7,
      });
      expect(own.map(({ key }) => key).sort(), job).toEqual(KEYS);
    }
    expect(effects).toHaveLength(begun * KEYS.length);
  });
});

onEachStore((newShared) => {
  const options = { scripts: true, limits: { leaseMs: LEASE_MS } };
  const code = "return [await tools.ping(), (await tools.refund({ cents: 5 })).cents]";
  const request = { name: "run_script", arguments: { code }, callId: "the same" };

  test("a call that was killed after its effect makes its script unknown, until it is resolved", async () => {
    const shared = newShared();
    const [dying, next] = await Promise.all([shared.spawn({ ...options, dieAt: "effect" }), shared.spawn(options)]);
    const { id, waitingFor: [refund = ""] = [] } = await next.call(request);
    await expect(dying.approve(refund, { resume: true })).rejects.toThrow("SIGKILL");
    expect(await next.resume(id)).toMatchObject({ status: "unknown", waitingFor: [refund] });
    await next.resolve(refund, { status: "ok", value: { cents: 5 } });
    expect([(await next.resume(id)).value, shared.starts()]).toEqual([["pong", 5], [refund]]);
  });

  test("onApproval is asked again if its process was killed before it answered", async () => {
    const shared = newShared();
    const [dying, next] = await Promise.all(
      (["dies", "yes"] as const).map((approver) => shared.spawn({ ...options, approver })),
    );
    await expect(dying.call(request)).rejects.toThrow("SIGKILL");
    expect([(await next.call(request)).value, shared.starts().length]).toEqual([["pong", 5], 1]);
  });

  test("an atomic script is undone if its process is killed while it waits", async () => {
    const shared = newShared();
    const [dying, next] = await Promise.all([1, 2].map(() => shared.spawn({ ...options, scripts: { atomic: true } })));
    const { id, waitingFor: [refund = ""] = [] } = await dying.call(request);
    await dying.kill();
    await vi.waitUntil(async () => (await next.resume(id)).status !== "pending", { timeout: 20_000 });
    expect([(await next.get(id)).error?.code, (await next.get(refund)).status]).toEqual(["conflict", "cancelled"]);
  });
});
