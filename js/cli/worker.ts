import { agentInternalsOf } from "../agent/internals.js";
import { loadSdk } from "../runtime/ai-sdk.js";
import { internalsOf } from "../runtime/internals.js";
import { LIMITS } from "../server/options.js";
import { Runs } from "../server/runs/runs.js";
import { repeat } from "../shared/timers.js";
import { expectArguments, type Flags, type ServerCommand, UsageError } from "./command.js";
import { storeName } from "./location.js";
import { SERVICE_FLAGS, withService } from "./service.js";

/** A worker learns of a run only by sweeping, so this is how long a new one may wait. */
const SWEEP_MS = 250;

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
    const internals = internalsOf(runtime);
    const runs = new Runs({ runtime, internals, leaseMs: limits.leaseMs ?? LIMITS.leaseMs, report });
    const [closing, concurrency] = [new AbortController(), limits.runs ?? LIMITS.runs];
    runs.work(agent, concurrency);
    const sweep = internals.documents.createSweeper({ onlyRuns: true });
    // A busy worker sweeps no less often, as it would be slow to learn of other tenants' runs.
    void repeat(SWEEP_MS, closing.signal, report, async () => runs.note((await sweep()).runs), SWEEP_MS);
    const text = `Working on the runs in ${storeName(store)}, ${concurrency} at a time.`;
    await print({ text, json: { store: storeName(store), concurrency } });

    await stopped;
    closing.abort();
    await runs.close(graceMs);
    await service.close();
  });
};
