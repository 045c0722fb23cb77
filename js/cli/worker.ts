import { agentInternalsOf } from "../agent/internals.js";
import { loadSdk } from "../runtime/ai-sdk.js";
import { internalsOf } from "../runtime/internals.js";
import { LIMITS } from "../server/options.js";
import { PostgresQueue } from "../server/runs/postgres-queue.js";
import { isPostgres } from "../server/runs/postgres-url.js";
import { LocalQueue } from "../server/runs/queue.js";
import { Runs } from "../server/runs/runs.js";
import { repeat } from "../shared/timers.js";
import { expectArguments, type Flags, type ServerCommand, UsageError } from "./command.js";
import { storeName } from "./location.js";
import { SERVICE_FLAGS, withService } from "./service.js";

/** Servers sweep more often. This is for when none is up. */
const SWEEP_MS = 3000;

export const flags: Flags = SERVICE_FLAGS;

export const serve: ServerCommand["serve"] = async (invocation, print) => {
  const [module] = expectArguments(invocation, "MODULE");
  return withService(invocation, async ({ runtime, store, limits, graceMs, stopped, report, ...service }) => {
    const agent = agentInternalsOf(await service.agent());
    if (!agent)
      throw new UsageError(`${module} has no model. Export an Agent, or a model as \`model\` beside its tools.`);
    if (store === undefined) throw new UsageError(`${module} has no store, so no server can give it runs.`);
    // Without it, this worker would fail every run that it took.
    await loadSdk();
    const queue = isPostgres(store) ? new PostgresQueue(store, report) : new LocalQueue();
    const internals = internalsOf(runtime);
    const runs = new Runs({ runtime, internals, queue, leaseMs: limits.leaseMs ?? LIMITS.leaseMs, report });
    const [closing, concurrency] = [new AbortController(), limits.runs ?? LIMITS.runs];
    runs.work(agent, concurrency);
    void repeat(SWEEP_MS, closing.signal, report, () => runs.sweep());
    const text = `Working on the runs in ${storeName(store)}, ${concurrency} at a time.`;
    await print({ text, json: { store: storeName(store), concurrency } });

    await stopped;
    closing.abort();
    await runs.close(graceMs);
    await service.close();
  });
};
