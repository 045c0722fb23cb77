// What `serve` and `worker` share: their flags, their log, and how they start and stop.

import { messageOf } from "../define/errors.js";
import { internalsOf } from "../runtime/internals.js";
import { GRACE_MS } from "../server/options.js";
import { log } from "../shared/terminal.js";
import { type Flags, type Invocation, numberFlag, UsageError, valueFlags } from "./command.js";
import { surviveStrayErrors, untilStopped } from "./lifetime.js";
import { absolute, serviceStoreOf, storeName } from "./location.js";
import { type Opened, openModule } from "./module.js";

const REPEAT_QUIET_MS = 10_000;
const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;

export const SERVICE_FLAGS: Flags = valueFlags("store", "artifacts", "journal", "concurrency", "lease", "grace");

export interface Service extends Omit<Opened, "isOwn"> {
  /** Absent for memory. */
  readonly store: string | undefined;
  readonly limits: { readonly runs: number | undefined; readonly leaseMs: number | undefined };
  readonly graceMs: number;
  /** Resolves on the first signal to stop, or on an uncaught exception. A second signal ends the process at once. */
  readonly stopped: Promise<unknown>;
  /** Closes the runtime. Calls that go on in the background get what is left of the grace. */
  close(): Promise<void>;
  report(error: unknown): void;
}

/** Opens the module on its store, works with it, and closes its runtime. Gives the exit code. */
export async function withService(invocation: Invocation, work: (service: Service) => Promise<void>): Promise<number> {
  const [module = ""] = invocation.positionals;
  const { store, isChosen } = serviceStoreOf(invocation, module);
  const { artifacts, journal } = invocation.values;
  if (journal !== undefined && journal !== "all" && journal !== "gated") {
    throw new UsageError("--journal takes all or gated.");
  }
  const lease = numberFlag(invocation, "lease", 1, 3600);
  const limits = { runs: numberFlag(invocation, "concurrency", 1, 10_000), leaseMs: lease && lease * 1000 };
  const graceMs = (numberFlag(invocation, "grace", 0, 86_400) ?? GRACE_MS / 1000) * 1000;

  const report = dedupedLog();
  surviveStrayErrors(report);
  // This is how a module that makes its own runtime learns of the store.
  process.env.TOOLBAY_STORE = absolute(store);

  const { runtime, isOwn, agent } = await openModule(module, { store, artifacts, journal }, invocation.values.lock);
  const awake = setInterval(() => {}, 2 ** 30);
  try {
    const { settings } = internalsOf(runtime);
    if (isOwn) {
      const own = `${module} makes its own runtime`;
      const advice = "Give its createRuntime or Agent { store: process.env.TOOLBAY_STORE }.";
      if (isChosen && (settings.store === undefined || absolute(settings.store) !== absolute(store))) {
        throw new UsageError(`${own}, which doesn't use ${storeName(store)}. ${advice}`);
      }
      if (journal || (artifacts && artifacts !== settings.artifacts)) {
        throw new UsageError(`${own}, so give ${journal ? "journal" : "artifacts"} to that, and not as a flag.`);
      }
      if (settings.store === undefined) log(`${own} with no store, so a restart loses keys, calls and runs. ${advice}`);
    }
    await runtime.ready();
    const stopped = untilStopped(STOP_SIGNALS, report);
    exitOnSecondSignal();
    void stopped.then(() => log("finishing the work in hand"));
    const deadline = stopped.then(() => performance.now() + graceMs);
    const close = async () => runtime.close({ graceMs: Math.max(0, (await deadline) - performance.now()) });
    await work({ runtime, agent, store: settings.store, limits, graceMs, stopped, close, report });
    return await stopped;
  } finally {
    await runtime.close({ graceMs: 0 });
    clearInterval(awake);
  }
}

/** Logs each message at most once in `REPEAT_QUIET_MS`, as an outage fails every request alike. */
function dedupedLog(): (error: unknown) => void {
  const recent = new Set<string>();
  return (error) => {
    const message = messageOf(error).slice(0, 2000);
    if (recent.has(message)) return;
    recent.add(message);
    setTimeout(() => recent.delete(message), REPEAT_QUIET_MS).unref();
    log(message);
  };
}

function exitOnSecondSignal(): void {
  let signals = 0;
  for (const signal of STOP_SIGNALS) process.on(signal, () => ++signals > 1 && process.exit(1));
}
