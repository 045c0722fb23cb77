// An approved call starts at most once, and a parked one is never lost: with real processes, races and SIGKILL.

import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { approved, onEachStore, refund } from "../support/processes.js";

const SHORT_LEASE = { limits: { leaseMs: 300 } };

function seeded(seed: number): () => number {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

onEachStore((newShared) => {
  describe("races", () => {
    test("8 processes that resume each of 200 approvals start each once, and all get its result", async () => {
      const shared = newShared();
      const children = await Promise.all(Array.from({ length: 8 }, () => shared.spawn()));
      // Their first calls also race to create the store.
      const ids = await Promise.all(Array.from({ length: 200 }, (_, n) => approved(children[n % 8], { cents: n })));

      for (let from = 0; from < ids.length; from += 10) {
        const race = async (id: string, n: number) => {
          const inTurn = [...children.slice(n % 8), ...children.slice(0, n % 8)];
          const [first, ...others] = await Promise.all(inTurn.map((child) => child.resume(id)));
          expect(first).toMatchObject({ id, status: "ok", value: { cents: from + n } });
          expect(others).toEqual(Array(7).fill(first));
        };
        await Promise.all(ids.slice(from, from + 10).map(race));
      }
      expect(shared.starts().sort()).toEqual(ids.sort());
      expect(new Set(shared.notes("start").map(({ pid }) => pid)).size).toBeGreaterThan(1);
    });

    test("of a yes and a no from two processes, one stands", async () => {
      const shared = newShared();
      const [one, other] = await Promise.all([shared.spawn(), shared.spawn()]);
      for (let round = 0; round < 20; round++) {
        const { id } = await one.call(refund());
        const answers = await Promise.allSettled([one.approve(id), other.deny(id)]);
        expect(answers.filter(({ status }) => status === "rejected")).toMatchObject([
          { reason: { code: "already_decided" } },
        ]);
        expect((await other.resume(id)).status).toBe(answers[0].status === "fulfilled" ? "ok" : "denied");
      }
    });

    test("one call that several processes approve inline starts once", async () => {
      const shared = newShared();
      const children = await Promise.all([1, 2, 3].map(() => shared.spawn({ approver: "yes" })));
      for (let n = 0; n < 20; n++) {
        const results = await Promise.all(
          children.map((child) => child.call(refund({}, `call_${n}`), { sessionId: "s" })),
        );
        expect(results[0].status).toBe("ok");
        expect(results).toEqual(Array(3).fill({ ...results[0], content: expect.any(String) }));
        expect(results.filter(({ content }) => content.includes("nothing more ran"))).toHaveLength(2);
      }
      expect(shared.starts()).toHaveLength(20);
    });
  });

  describe("SIGKILL", () => {
    test("once parked: the call was on disk before anyone heard of it", async () => {
      const shared = newShared();
      await expect((await shared.spawn({ dieAt: "parked" })).call(refund())).rejects.toThrow("SIGKILL");
      const [{ id }] = shared.notes("parked");
      const next = await shared.spawn();
      expect(await next.list()).toMatchObject([{ id, name: "refund", input: { cents: 500 } }]);
      expect((await next.resume(id)).status).toBe("pending");
      expect((await next.approve(id, { resume: true })).status).toBe("ok");
      expect(shared.starts()).toEqual([id]);
    });

    test("once approved: another process runs it", async () => {
      const shared = newShared();
      const [first, next] = await Promise.all([shared.spawn(), shared.spawn()]);
      const id = await approved(first);
      await first.kill();
      expect(await next.resume(id)).toMatchObject({ status: "ok", decision: { approved: true, by: "operator" } });
      expect(shared.notes("start")).toMatchObject([{ id, idempotencyKey: expect.stringContaining(id) }]);
    });

    test.each([
      ["claimed", 0],
      ["effect", 1],
    ] as const)("at stage %s: it is unknown and never runs again, until someone resolves it", async (dieAt, starts) => {
      const shared = newShared();
      const [first, next] = await Promise.all([shared.spawn({ dieAt, ...SHORT_LEASE }), shared.spawn()]);
      const { id } = await first.call(refund({}, "call_1"), { sessionId: "s" });
      await expect(first.approve(id, { resume: true })).rejects.toThrow("SIGKILL");

      expect(await next.resume(id)).toMatchObject({ status: "unknown", content: expect.stringContaining("check") });
      expect(await next.call(refund({}, "call_1"), { sessionId: "s" })).toMatchObject({ id, status: "unknown" });
      await next.resolve(id, { status: "ok", value: { receipt: 7 } }, { by: "operator" });
      await next.kill();

      const last = await shared.spawn();
      expect(await last.resume(id)).toMatchObject({ status: "ok", value: { receipt: 7 } });
      await expect(last.resolve(id, { status: "cancelled" })).rejects.toMatchObject({ code: "conflict" });
      expect(shared.starts()).toHaveLength(starts);
    });

    test("once finished: the result stands", async () => {
      const shared = newShared();
      const [first, next] = await Promise.all([shared.spawn(), shared.spawn()]);
      const result = await first.resume(await approved(first));
      await first.kill();
      expect(await next.resume(result.id)).toEqual(result);
      expect(shared.starts()).toEqual([result.id]);
    });

    test("while onApproval thinks: a repeat of the call asks again, or parks it", async () => {
      const shared = newShared();
      const ask = async (sessionId: string, approver?: "yes" | "dies") =>
        (await shared.spawn(approver && { approver })).call(refund(), { sessionId });
      for (const sessionId of ["a", "b"]) await expect(ask(sessionId, "dies")).rejects.toThrow("SIGKILL");
      const [a, b] = await (await shared.spawn()).list();

      expect(await ask("a", "yes")).toMatchObject({ id: a.id, status: "ok" });
      expect(await ask("b")).toMatchObject({ id: b.id, status: "pending" });
      await vi.waitFor(() => expect(shared.notes("parked")).toMatchObject([{ id: b.id }]), 10_000);
    });

    test("at random moments: nothing that was confirmed is lost, and nothing starts twice", async () => {
      const shared = newShared();
      const random = seeded(5);
      const killOneByOne = async (after: string, pauses: number[]) => {
        for (const pause of pauses) {
          const child = await shared.spawn(SHORT_LEASE);
          await child.churn(8);
          await vi.waitUntil(() => shared.notes(after).some(({ pid }) => pid === child.process.pid), {
            timeout: 30_000,
            interval: 2,
          });
          await sleep(pause);
          await child.kill();
        }
      };
      // On a slow machine, a process that is killed soon after it has parked a call has yet to start one.
      const pauses = () => Array.from({ length: 8 }, () => random() * 80);
      await Promise.all(["pending", "start"].map((after) => killOneByOne(after, pauses())));

      const confirmed = (what: string) => new Set(shared.notes(what).map(({ id }) => id));
      const [wasApproved, wasOk, hadStarted] = [confirmed("approved"), confirmed("ok"), new Set(shared.starts())];
      const survivor = await shared.spawn();
      const undecided = (await survivor.list()).map(({ id }) => id);
      expect(undecided.filter((id) => wasApproved.has(id) || hadStarted.has(id))).toEqual([]);
      await Promise.all(undecided.map((id) => survivor.approve(id)));

      const results = await Promise.all([...confirmed("pending")].map((id) => survivor.resume(id)));
      const starts = new Set(shared.starts());
      expect(shared.starts()).toHaveLength(starts.size);
      for (const { id, status } of results) {
        if (status === "ok") expect(starts.has(id)).toBe(true);
        else expect([status, wasApproved.has(id), wasOk.has(id)]).toEqual(["unknown", true, false]);
      }
      expect(new Set(results.map(({ status }) => status))).toEqual(new Set(["ok", "unknown"]));
    });
  });

  describe("leases", () => {
    test("a blocked event loop keeps its lease", async () => {
      const shared = newShared();
      const [busy, watcher] = await Promise.all([shared.spawn({ limits: { leaseMs: 1500 } }), shared.spawn()]);
      const id = await approved(busy, { blockMs: 3500 });
      const [waited, ran] = await Promise.all([watcher.wait(id), busy.resume(id)]);
      expect(waited).toEqual(ran);
      expect(ran.status).toBe("ok");
    });

    describe.skipIf(process.platform === "win32")("a process that was frozen past its lease", () => {
      async function frozen() {
        const shared = newShared();
        const [slow, operator] = await Promise.all([shared.spawn(SHORT_LEASE), shared.spawn()]);
        const id = await approved(slow, { until: shared.releaseFile });
        const outcome = slow.resume(id);
        await shared.started(id);
        // A process that is stopped in the middle of a commit holds the file's lock, so it is tried again.
        for (let isFree = false; !isFree; ) {
          slow.process.kill("SIGSTOP");
          isFree = await Promise.race([operator.wait(id).then(() => true), sleep(1500, false)]).catch(() => false);
          if (!isFree) slow.process.kill("SIGCONT");
        }
        expect((await operator.resume(id)).status).toBe("unknown");
        const thaw = () => {
          shared.release();
          slow.process.kill("SIGCONT");
          return outcome;
        };
        return { shared, operator, id, thaw };
      }

      test("replaces unknown with its late outcome", async () => {
        const { shared, operator, id, thaw } = await frozen();
        const late = await thaw();
        expect(late.status).toBe("ok");
        expect(await operator.get(id)).toEqual(late);
        expect(shared.starts()).toEqual([id]);
      });

      test("yields to what an operator recorded meanwhile", async () => {
        const { operator, id, thaw } = await frozen();
        const resolved = await operator.resolve(id, { status: "ok", value: "Seen on the bank statement." });
        expect(await thaw()).toEqual(resolved);
        expect(await operator.get(id)).toEqual(resolved);
      });
    });
  });
});
