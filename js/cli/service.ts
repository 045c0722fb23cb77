// What `serve`, `worker` and `keys` share: where the store is, the log, and how a long-lived process starts and stops.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf } from "../define/errors.js";
import { type Documents, internalsOf, type RuntimeInternals } from "../internals.js";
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
  /** Absent for memory. */
  readonly store: string | undefined;
  readonly limits: { readonly runs: number | undefined; readonly leaseMs: number | undefined };
  readonly graceMs: number;
  /** Resolves on the first signal to stop. A second ends the process at once. */
  readonly stopped: Promise<void>;
  /** Closes the runtime. Calls that go on in the background get what is left of the grace. */
  close(): Promise<void>;
  log(line: string): void;
  report(error: unknown): void;
}

export function storeOf(invocation: Invocation): { store: string; isChosen: boolean } {
  const chosen = stringFlag(invocation, "store") ?? (process.env.TOOLBAY_STORE || undefined);
  return { store: chosen ?? DEFAULT_STORE, isChosen: chosen !== undefined };
}

export function storeExists(store: string): boolean {
  return isPostgres(store) || existsSync(absolute(store));
}

/** A store as it can be printed: a URL has neither its user and password nor its parameters. */
export function storeName(store: string | undefined): string {
  if (store === undefined) return "memory";
  if (!store.includes("://")) return store;
  // An @ after the ? may end a password or be part of one, so neither side of it is safe to show.
  if (/[?#].*@/s.test(store)) return `${store.slice(0, store.indexOf("://"))}://…`;
  // A password that wasn't escaped may have a slash in it, and then reads as a port and a path.
  return store.replace(/\/\/.*@/s, "//").replace(/[?#].*/s, "");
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
  process.env.TOOLBAY_STORE = absolute(store);

  const { runtime, isOwn, agent } = await openModule(module, { store, artifacts, journal });
  const awake = setInterval(() => {}, 2 ** 30);
  try {
    const { settings } = internalsOf(runtime) as RuntimeInternals;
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
    const stopped = untilStopped(log);
    const deadline = stopped.then(() => performance.now() + graceMs);
    const close = async () => runtime.close({ graceMs: Math.max(0, (await deadline) - performance.now()) });
    await work({ runtime, agent, store: settings.store, limits, graceMs, stopped, close, log, report });
    return 0;
  } finally {
    await runtime.close({ graceMs: 0 });
    clearInterval(awake);
  }
}

function absolute(store: string): string {
  if (/^file:/i.test(store)) return fileURLToPath(store);
  return /^\s*[a-z][a-z\d+]+:/i.test(store) ? store : resolve(store);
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
