// The HTTP API as a Fetch handler, with the work that goes on between its requests.

import { setMaxListeners } from "node:events";
import type { Agent } from "../agent/agent.js";
import { checkOptions } from "../define/option-rules.js";
import type { Runtime } from "../runtime/types.js";
import { deferred } from "../shared/deferred.js";
import { createLock } from "../shared/lock.js";
import { repeat, waitAtMost } from "../shared/timers.js";
import { safeOnError } from "../shared/warn.js";
import { Authenticator } from "./auth/authenticate.js";
import { type ApiKeys, keysOf } from "./auth/keys.js";
import { Backlog } from "./calls/backlog.js";
import { recordOf } from "./calls/records.js";
import { Resumer } from "./calls/resumer.js";
import { summaryOf, Timeline } from "./calls/timeline.js";
import type { TenantKey } from "./collection.js";
import { Feed } from "./events/feed.js";
import { failure, Refusal } from "./http/errors.js";
import { Idempotency } from "./http/idempotency.js";
import { createRouter } from "./http/router.js";
import { Streams } from "./http/streams.js";
import { type ApiHandlerOptions, CLOSE_OPTIONS, GRACE_MS, readOptions } from "./options.js";
import { Runs } from "./runs/runs.js";

const SWEEP_MS = 1000;
const READY_RETRY_MS = 15_000;
const STREAM_CHECK_MS = 500;

export interface ApiHandler {
  /** Serves a request. It never rejects. */
  readonly fetch: (request: Request) => Promise<Response>;
  readonly keys: ApiKeys;
  /** Refuses new requests, ends streams, and gives the work in progress `graceMs` (25 s). The runtime stays open. */
  close(options?: { readonly graceMs?: number | undefined }): Promise<void>;
}

/** Serves a runtime, or an agent and its runs. Until `close`, it also resumes approved calls. */
export function createApiHandler(served: Runtime<unknown> | Agent, options: ApiHandlerOptions = {}): ApiHandler {
  const { runtime, internals, agent, workers, appCalls, limits, onError } = readOptions(served, options);
  const report = safeOnError(onError);
  const keys = keysOf(runtime);
  const authenticator = new Authenticator(keys, limits.requestsPerSecond);
  const streams = new Streams(authenticator, limits.streams);
  const backlog = new Backlog(limits);
  const timeline = new Timeline(runtime, internals);
  const stopWatching = appCalls ? timeline.watch() : () => {};
  const feed = new Feed({ runtime, internals, timeline, sweep, report });
  const resumer = new Resumer(runtime, internals, limits.runs, report);
  const runs = new Runs({
    runtime,
    internals,
    leaseMs: limits.leaseMs,
    report,
    onCall: (call) => timeline.add(call),
  });
  if (agent && !workers) runs.work(agent, limits.runs);
  const closing = new AbortController();
  const { signal } = closing;
  setMaxListeners(0, signal);

  async function afterDecision(callKey: TenantKey): Promise<void> {
    try {
      const call = await recordOf(internals, callKey);
      if (!call) return;
      feed.announce(summaryOf(call));
      const run = call.runId === undefined ? undefined : { tenantId: call.tenantId, id: call.runId };
      // A run's call is started by the run's worker.
      if (run && (await runs.store.open.load(run))) runs.wake(run);
      else if (call.status === "pending") resumer.resume(call);
      else if (call.parentId !== undefined) {
        // It has the same run as its call.
        const script = await recordOf(internals, { ...callKey, id: call.parentId });
        if (script) resumer.resume(script);
      }
    } catch (error) {
      // The decision stands, and a sweep will find it.
      report(error);
    }
  }

  const [sweeper, inTurn] = [internals.documents.createSweeper({ onlyRuns: false }), createLock()];
  function sweep(): Promise<void> {
    return inTurn(async () => {
      const found = await backlog.recount(() => sweeper(resumer.failing));
      runs.note(found.runs);
      feed.note(found.calls);
      if (!signal.aborted) resumer.resumeAll(found.resumable);
    });
  }

  /** The route needs no key, so concurrent requests share one read. */
  let probe: Promise<unknown> | undefined;
  function checkHealth(): Promise<unknown> {
    probe ??= internals.documents.load({ collection: "health", tenantId: "-", id: "-" }).finally(() => {
      probe = undefined;
    });
    return probe;
  }

  const router = createRouter({
    services: { runtime, internals, agent, runs, backlog, timeline, feed, streams, report, afterDecision },
    authenticator,
    idempotency: new Idempotency(internals.documents, limits.leaseMs, report),
    bodyBytes: limits.bodyBytes,
    checkHealth,
  });
  // This starts the core's recovery. It is tried until it has worked, as the store may be unavailable at first.
  const readying = new AbortController();
  signal.addEventListener("abort", () => readying.abort());
  void repeat(READY_RETRY_MS, readying.signal, report, () => runtime.ready().then(() => readying.abort()));
  /** Streams with much to read must not hold up the next sweep. */
  let polling: Promise<void> | undefined;
  const loops = Promise.all([
    repeat(SWEEP_MS, signal, report, async () => {
      authenticator.prune();
      await sweep();
      polling ??= feed
        .poll()
        .catch((error) => void (signal.aborted || report(error)))
        .finally(() => (polling = undefined));
    }),
    repeat(STREAM_CHECK_MS, signal, report, () => streams.checkOpen()),
  ]);

  let serving = 0;
  const idle = deferred();
  let closed: Promise<void> | undefined;

  async function drain(graceMs: number): Promise<void> {
    closing.abort();
    streams.close();
    stopWatching();
    if (serving === 0) idle.resolve();
    const served = Promise.all([loops, idle.promise, resumer.close()]);
    await Promise.all([waitAtMost(graceMs, served), runs.close(graceMs)]);
  }

  return {
    async fetch(request) {
      if (signal.aborted) return failure(new Refusal("closed"), report);
      serving++;
      try {
        return await router.fetch(request);
      } catch (error) {
        return failure(error, report);
      } finally {
        if (--serving === 0 && signal.aborted) idle.resolve();
      }
    },
    keys: { create: keys.create.bind(keys), list: keys.list.bind(keys), revoke: keys.revoke.bind(keys) },
    async close(options = {}) {
      checkOptions("close", options, CLOSE_OPTIONS);
      closed ??= drain(options.graceMs ?? GRACE_MS);
      return closed;
    },
  };
}
