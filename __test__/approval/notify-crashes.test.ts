// No notice is lost: with real processes, a real receiver and SIGKILL. TOOLBAY_NOTICE_KILLS sets the count of kills.

import { setTimeout as sleep } from "node:timers/promises";
import { Webhook } from "standardwebhooks";
import { type Notice, webhook } from "toolbay";
import { expect, test } from "vitest";
import { internalsOf } from "../../js/runtime/internals.js";
import { eventually } from "../support/api.js";
import { approved, onEachStore, refund } from "../support/processes.js";
import { Random } from "../support/random.mjs";
import { type Received, receiver, SECRET } from "../support/receiver.js";
import { open, toolbay } from "../support/runtime.js";

const KILLS = Number(process.env.TOOLBAY_NOTICE_KILLS ?? 6);
const read = ({ body, headers }: Received) => new Webhook(SECRET).verify(body, headers) as Notice;
const stageOf = (notice: Notice) => (notice.type === "tool_result" ? notice.status : "awaiting");

/** What has been heard of each call, in order, with each notice once. A repeat must equal the first. */
function stagesOf(received: Received[]): Record<string, string[]> {
  const [bodies, stages] = [new Map<string, string>(), {} as Record<string, string[]>];
  for (const request of received) {
    const notice = read(request);
    if (!bodies.has(notice.noticeId)) stages[notice.id] = [...(stages[notice.id] ?? []), stageOf(notice)];
    expect(request.body).toBe(bodies.get(notice.noticeId) ?? request.body);
    bodies.set(notice.noticeId, request.body);
  }
  return stages;
}

onEachStore((newShared) => {
  test("a later process tells of what the CLI decided, what expired, and what was lost and resolved", async () => {
    const [shared, { url, received }] = [newShared(), await receiver()];
    const [hook, limits] = [{ url, secret: SECRET }, { leaseMs: 300 }];
    const [dying, brief] = await Promise.all([
      shared.spawn({ hook, limits, dieAt: "effect" }),
      shared.spawn({ hook, limits: { ...limits, approvalMs: 1000 } }),
    ]);
    const [denied, lost, expired] = [await dying.call(refund()), await approved(dying), await brief.call(refund())];
    await Promise.all([brief.kill(), expect(dying.resume(lost)).rejects.toThrow("SIGKILL")]);
    expect(await toolbay(["approvals", "deny", denied.id, "--store", shared.store])).toMatchObject({ code: 0 });

    open({ store: shared.store, notify: webhook(url, { secret: SECRET }) });
    const stages = { [denied.id]: ["awaiting", "denied"], [expired.id]: ["awaiting", "denied"] };
    await eventually(() => expect(stagesOf(received)).toEqual({ ...stages, [lost]: ["awaiting", "unknown"] }));
    await open({ store: shared.store }).resolve(lost, { status: "ok", value: 1 });
    await eventually(() => expect(stagesOf(received)[lost]).toEqual(["awaiting", "unknown", "ok"]));
  });

  test(`none is lost in ${KILLS} kills`, { timeout: 60_000 + KILLS * 5000 }, async () => {
    const [shared, random, accepted] = [newShared(), new Random(18), [] as Received[]];
    // A request counts only once it has been accepted. Some are refused, and all take a while.
    const { url, received } = await receiver(async (response, request) => {
      await sleep(random.between(0, 10));
      if (response.destroyed || random.chance(0.1)) return response.writeHead(500).end();
      accepted.push(request);
      return response.end();
    });
    const limits = { leaseMs: 300, approvalMs: 2000 };
    let kills = 0;
    const killOneByOne = async () => {
      while (kills++ < KILLS) {
        const child = await shared.spawn({ hook: { url, secret: SECRET }, limits });
        await child.ready();
        await child.churnEndings(3);
        await sleep(random.between(5, 300));
        await child.kill();
      }
    };
    await Promise.all([killOneByOne(), killOneByOne()]);

    const runtime = open({ store: shared.store, notify: webhook(url, { secret: SECRET }) });
    const records = await eventually(
      async () => {
        await runtime.recover();
        const all = await internalsOf(runtime).calls.records({});
        expect(all.filter(({ status }) => status === "pending" || status === "running")).toEqual([]);
        expect(await runtime.outbox.list()).toEqual([]);
        return all;
      },
      30_000 + KILLS * 1000,
    );
    const stages = stagesOf(accepted);
    expect(records.length).toBeGreaterThan(0);
    expect(Object.keys(stages)).toHaveLength(records.length);
    for (const { id, status } of records) expect([stages[id]?.[0], stages[id]?.at(-1)]).toEqual(["awaiting", status]);
    if (process.env.TOOLBAY_NOTICE_KILLS) {
      const lost = records.filter(({ status }) => status === "unknown").length;
      console.log({
        calls: records.length,
        lost,
        notices: Object.values(stages).flat().length,
        requests: received.length,
      });
    }
  });
});
