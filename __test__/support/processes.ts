// Starts real processes that share one store, and drives their runtimes from a test.

import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { CallEvent, CallOptions, CallRequest, CallResult, Runtime, RuntimeOptions } from "toolbay";
import { afterAll, beforeAll, describe, onTestFinished, vi } from "vitest";
import { missing, type PostgresServer, startPostgres } from "./servers.js";

const PROGRAM = fileURLToPath(new URL("runtime-process.mjs", import.meta.url));
const METHODS = `call get wait cancel resume resolve ready close list approve deny
  events readArtifact readStoreFiles lastCall churn churnEndings`.split(/\s+/);

type Access = Parameters<Runtime["get"]>[1];

export interface ProcessOptions extends Pick<RuntimeOptions, "store" | "limits" | "journal" | "results" | "scripts"> {
  /** Where the process kills itself. */
  readonly dieAt?: "parked" | "claimed" | "effect";
  readonly approver?: "yes" | "dies";
  /** The most that the refund tool's schema allows. */
  readonly maxCents?: number;
  readonly toolless?: boolean;
  /** Where it sends notices. */
  readonly hook?: { readonly url: string; readonly secret: string };
  readonly uid?: number | undefined;
  /** The size that no file may pass, in the blocks of `ulimit -f`. */
  readonly fileBlocks?: number;
}

type Remote = Pick<Runtime, "call" | "get" | "wait" | "cancel" | "resume" | "resolve" | "ready" | "close"> &
  Runtime["approvals"] & {
    events(id: string, access?: Access): Promise<CallEvent[]>;
    readArtifact(url: string, access?: Access): Promise<number>;
    readStoreFiles(): Promise<number[]>;
    lastCall(request: CallRequest, options?: CallOptions): Promise<never>;
    churn(loops: number): Promise<void>;
    churnEndings(loops: number): Promise<void>;
  };

export interface RuntimeProcess extends Remote {
  readonly process: ChildProcess;
  kill(): Promise<void>;
}

export interface Note {
  readonly what: string;
  readonly id: string;
  readonly pid: number;
  readonly cents?: number;
  readonly idempotencyKey?: string;
}

/** A folder with a store and a ledger. It is removed, and its processes are ended, when the test finishes. */
export class SharedStore {
  readonly folder = mkdtempSync(join(tmpdir(), "toolbay-"));
  readonly store: string;
  readonly artifacts = join(this.folder, "calls.db-artifacts");
  readonly ledger = join(this.folder, "ledger");
  /** A refund with `until: releaseFile` runs until `release`. */
  readonly releaseFile = join(this.folder, "release");
  readonly #kills: (() => Promise<void>)[] = [];

  readonly #options: object;

  /** Without a database, the store is a SQLite file in the folder. */
  constructor(database?: string) {
    this.store = database ?? join(this.folder, "calls.db");
    this.#options = {
      store: this.store,
      ledger: this.ledger,
      artifacts: database && pathToFileURL(this.artifacts).href,
    };
    writeFileSync(this.ledger, "");
    onTestFinished(async () => {
      await Promise.all(this.#kills.map((kill) => kill()));
      rmSync(this.folder, { recursive: true, force: true });
    });
  }

  async spawn({ fileBlocks, ...options }: ProcessOptions = {}): Promise<RuntimeProcess> {
    const node = [process.execPath, PROGRAM, JSON.stringify({ ...this.#options, ...options })];
    const [command = "", ...args] = fileBlocks
      ? ["sh", "-c", `ulimit -f ${fileBlocks}; exec "$@"`, "sh", ...node]
      : node;
    const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe", "ipc"] });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream?.on("data", (chunk) => (output += chunk));

    const waiting = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
    const answer = (number: number) => new Promise((resolve, reject) => waiting.set(number, { resolve, reject }));
    child.on("message", ({ number, value, error }: { number: number; value?: unknown; error?: Error }) => {
      if (error) waiting.get(number)?.reject(Object.assign(new Error(), error));
      else waiting.get(number)?.resolve(value);
    });
    const ended = new Promise<void>((resolve) => {
      child.on("close", (code, signal) => {
        for (const { reject } of waiting.values())
          reject(new Error(`The child ended with ${signal ?? code}. ${output}`));
        resolve();
      });
    });
    const kill = (): Promise<void> => {
      child.kill("SIGKILL");
      return ended;
    };
    this.#kills.push(kill);
    await answer(0);

    const send = (method: string, args: unknown[]) => {
      child.send({ number: waiting.size, method, args });
      return answer(waiting.size);
    };
    const remote = METHODS.map((method) => [method, (...args: unknown[]) => send(method, args)]);
    return { ...(Object.fromEntries(remote) as Remote), process: child, kill };
  }

  notes(what: string): Note[] {
    const lines = readFileSync(this.ledger, "utf8").split("\n").slice(0, -1);
    return lines.map((line) => JSON.parse(line) as Note).filter((note) => note.what === what);
  }

  /** The ids of the refunds that have started, once for each start. */
  starts(): string[] {
    return this.notes("start").map(({ id }) => id);
  }

  async started(id: string): Promise<void> {
    await vi.waitUntil(() => this.starts().includes(id), { timeout: 30_000, interval: 5 });
  }

  release(): void {
    writeFileSync(this.releaseFile, "");
  }
}

/** Starts a server for the suite that calls it. `newStore` gives the URL of a store that nothing has used. */
export function withPostgres(): { server(): PostgresServer; newStore(): string } {
  let server: PostgresServer;
  beforeAll(async () => {
    server = await startPostgres();
  });
  afterAll(() => server?.stop());
  return { server: () => server, newStore: () => `${server.url}?schema=${randomUUID()}` };
}

/** Declares a suite once for each durable store. */
export function onEachStore(suite: (newShared: () => SharedStore) => void): void {
  describe("on SQLite", () => suite(() => new SharedStore()));
  describe.skipIf(missing("postgresql"))("on PostgreSQL", () => {
    const { newStore } = withPostgres();
    suite(() => new SharedStore(newStore()));
  });
}

export const refund = (input: object = {}, callId?: string): CallRequest => ({
  name: "refund",
  arguments: { cents: 500, ...input },
  callId,
});

/** Parks a refund and approves it. */
export async function approved(child: RuntimeProcess, input: object = {}, options: CallOptions = {}): Promise<string> {
  const { id }: CallResult = await child.call(refund(input), options);
  await child.approve(id, { by: "operator" });
  return id;
}
