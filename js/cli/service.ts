// What `serve`, `worker` and `keys` share: where the store is, the log, and how a long-lived process starts and stops.

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf } from "../define/errors.js";
import { type Documents, internalsOf, type RuntimeInternals } from "../internals.js";
import { isPrivate } from "../runs/calls.js";
import { createRuntime } from "../runtime.js";
import type { Runtime } from "../runtime-types.js";
import { isPostgres } from "../server/options.js";
import { type Command, type Invocation, numberFlag, stringFlag, UsageError } from "./command.js";
import { type Opened, openModule } from "./module.js";
import { oneLine } from "./terminal.js";

const DEFAULT_STORE = "toolbay.db";
const GRACE_SECONDS = 25;
const REPEAT_QUIET_MS = 10_000;

export const SERVICE_FLAGS: Command["flags"] = {
  store: { type: "string" },
  artifacts: { type: "string" },
  journal: { type: "string" },
  concurrency: { type: "string" },
  lease: { type: "string" },
  grace: { type: "string" },
};

export interface Service extends Omit<Opened, "isOwn"> {
  /** Absent if the module has chosen one for itself. */
  readonly store: string | undefined;
  readonly limits: { readonly runs: number | undefined; readonly leaseMs: number | undefined };
  readonly graceMs: number;
  /** Resolves on the first signal to stop. A second ends the process at once. */
  readonly stopped: Promise<void>;
  log(line: string): void;
  report(error: unknown): void;
}

export function storeOf(invocation: Invocation): { store: string; isChosen: boolean } {
  const chosen = stringFlag(invocation, "store") ?? (process.env.TOOLBAY_STORE || undefined);
  return { store: chosen ?? DEFAULT_STORE, isChosen: chosen !== undefined };
}

export function storeExists(store: string): boolean {
  return isPostgres(store) || existsSync(/^file:/i.test(store) ? new URL(store) : store);
}

/** A store as it can be printed: a URL has neither its user and password nor its parameters. */
export function storeName(store: string | undefined): string {
  if (store === undefined) return "the module's own";
  if (!isPostgres(store)) return store;
  return URL.canParse(store) ? `postgres://${new URL(store).host}` : "PostgreSQL";
}

export function documentsOf(runtime: Runtime): Documents {
  return (internalsOf(runtime) as RuntimeInternals).documents;
}

/** Opens the module on its store, works with it, and closes its runtime. */
export async function withService(invocation: Invocation, work: (service: Service) => Promise<void>): Promise<number> {
  const [module = ""] = invocation.positionals;
  const { store, isChosen } = storeOf(invocation);
  const [artifacts, journal] = [stringFlag(invocation, "artifacts"), stringFlag(invocation, "journal")];
  if (journal !== undefined && journal !== "all" && journal !== "gated") {
    throw new UsageError("--journal takes all or gated.");
  }
  const lease = numberFlag(invocation, "lease", 1, 3600);
  const limits = { runs: numberFlag(invocation, "concurrency", 1, 10_000), leaseMs: lease && lease * 1000 };
  const graceMs = (numberFlag(invocation, "grace", 0, 86_400) ?? GRACE_SECONDS) * 1000;

  const log = (line: string): void => void process.stderr.write(`toolbay: ${oneLine(line)}\n`);
  const report = quietly(log);
  // The log may be closed, and one tool's forgotten promise shouldn't end every other call.
  process.stderr.on("error", () => {});
  process.on("unhandledRejection", (reason) => report(`a promise was rejected and not handled: ${messageOf(reason)}`));
  // This is how a module that makes its own runtime learns of the store.
  process.env.TOOLBAY_STORE = /^[a-z][a-z\d+]+:/i.test(store) ? store : resolve(store);

  const { runtime, isOwn, agent } = await openModule(module, { store, artifacts, journal });
  const awake = setInterval(() => {}, 2 ** 30);
  try {
    const ignored = isOwn && (artifacts ? "artifacts" : journal && "journal");
    if (ignored)
      throw new UsageError(`${module} makes its own runtime, so give ${ignored} to that, and not as a flag.`);
    await runtime.ready();
    const isOnStore = !isOwn || (await keepsIn(runtime, store));
    const advice = "Give its createRuntime or Agent { store: process.env.TOOLBAY_STORE }";
    if (!isOnStore && isChosen) {
      throw new UsageError(`${module} makes its own runtime, which doesn't use ${storeName(store)}. ${advice}.`);
    }
    if (!isOnStore)
      log(`${module} makes its own runtime. If that has no store, a restart loses everything. ${advice}.`);
    runtime.on("tool_result", ({ id, name, error }) => {
      if (error && isPrivate(error)) report(`call ${id} to ${name} failed with ${error.code}: ${error.message}`);
    });
    const stopped = untilStopped(log);
    await work({ runtime, agent, store: isOnStore ? store : undefined, limits, graceMs, stopped, log, report });
    return 0;
  } finally {
    await runtime.close({ graceMs: 0 });
    clearInterval(awake);
  }
}

/** Whether what a runtime writes can be read in a store. */
async function keepsIn(runtime: Runtime, store: string): Promise<boolean> {
  const other = createRuntime({ store });
  try {
    if (!storeExists(store)) return false;
    const probe = { collection: "probes", tenantId: "-", id: randomUUID() };
    await documentsOf(runtime).save([{ ...probe, value: { format: 1 }, keepMs: 600_000 }]);
    return (await documentsOf(other).load(probe)) !== undefined;
  } finally {
    await other.close();
  }
}

/** An outage fails every request alike, and is logged now and then. */
function quietly(log: (line: string) => void): (error: unknown) => void {
  const recent = new Set<string>();
  return (error) => {
    const message = messageOf(error).slice(0, 2000);
    if (recent.has(message)) return;
    recent.add(message);
    setTimeout(() => recent.delete(message), REPEAT_QUIET_MS).unref();
    log(message);
  };
}

function untilStopped(log: (line: string) => void): Promise<void> {
  return new Promise((stop) => {
    let isStopping = false;
    for (const signal of ["SIGINT", "SIGTERM"]) {
      process.on(signal, () => {
        if (isStopping) process.exit(1);
        isStopping = true;
        log("finishing the work in hand");
        stop();
      });
    }
  });
}
