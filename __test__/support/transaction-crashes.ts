/** Kills and freezes real processes in the middle of transactions, and checks what `recover` makes of that. */
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { createRuntime, defineTool, type Runtime } from "toolbay";
import { expect, onTestFinished, vi } from "vitest";
import { Random } from "./random.mjs";
import { open, scratchFolder } from "./runtime.js";

const PROGRAM = fileURLToPath(new URL("booking-process.mjs", import.meta.url));
const LEASE_MS = 250;
const RUNS_AT_ONCE = 5;
const PHASES = ["step", "parked", "undo", "rewind", "rollback", "commit", "delivery", "lone call"];

const AIMS = [...PHASES, "commit", "commit", "delivery"];

interface Note {
  readonly what: string;
  readonly tx?: string;
  readonly seat?: string;
  readonly seats?: string[];
  readonly key?: string;
  readonly id?: string;
  readonly phase?: string;
  readonly span?: string;
}

/** The test's own runtime, which reads. Each run has a tenant and a ledger of its own. */
class Observer {
  readonly folder = scratchFolder();
  readonly runtime: Runtime;

  constructor(readonly store: string) {
    const stored = defineTool({
      name: "stored",
      input: {
        type: "object",
        properties: { seats: { type: "array", items: { type: "string" } } },
        required: ["seats"],
      },
      execute: async ({ seats }, { store }) => {
        const values = await Promise.all(seats.map((seat) => store.get(seat)));
        return seats.filter((_, index) => values[index] !== undefined);
      },
    });
    this.runtime = open({ store, tools: [stored] });
  }
}

class Run {
  readonly tenantId = randomUUID();
  readonly #ledger: string;

  constructor(readonly observer: Observer) {
    this.#ledger = join(observer.folder, this.tenantId);
    writeFileSync(this.#ledger, "");
  }

  /** In a runtime that lives no longer, so that nothing is recovered in the background between the kills. */
  async recover() {
    const { tenantId } = this;
    const note = (fields: Note) => appendFileSync(this.#ledger, `${JSON.stringify(fields)}\n`);
    const runtime = createRuntime({
      store: this.observer.store,
      undo: { [`release/${tenantId}`]: (seat: object) => note({ what: "release", ...seat }) },
      effects: { [`mail/${tenantId}`]: (seat: object, { key }) => note({ what: "send", ...seat, key }) },
    });
    return runtime.recover({ tenantId }).finally(() => runtime.close());
  }

  start(settings: object) {
    const common = { store: this.observer.store, ledger: this.#ledger, tenantId: this.tenantId, leaseMs: LEASE_MS };
    const child = spawn(process.execPath, [PROGRAM, JSON.stringify({ ...common, ...settings })]);
    let errors = "";
    child.stderr.on("data", (chunk) => (errors += chunk));
    const ended = new Promise<string>((resolve) =>
      child.on("close", (code, signal) => resolve(signal ?? (code === 0 ? "done" : errors))),
    );
    onTestFinished(async () => {
      child.kill("SIGKILL");
      await ended;
    });
    return { child, ended };
  }

  /** A kill can cut a line short, and then what it tells of has not happened. */
  notes(): Note[] {
    const lines = readFileSync(this.#ledger, "utf8").matchAll(/\{"what":(?:(?!\{"what":).)*\}\n/g);
    return Array.from(lines, ([line]) => JSON.parse(line) as Note);
  }

  /** The phases that were entered and never left, from this note on. */
  cutShort(from = 0): Note[] {
    const notes = this.notes().slice(from);
    const left = new Set(notes.filter(({ what }) => what === "leave").map(({ span }) => span));
    return notes.filter(({ what, span }) => what === "enter" && !left.has(span));
  }

  /** Checks that each transaction is whole or absent, and gives those that are whole. */
  async audit(): Promise<Set<string | undefined>> {
    const { runtime } = this.observer;
    const access = { tenantId: this.tenantId };
    // Nothing is left. This also waits for a transaction that the observer has taken over in the background.
    expect(await runtime.recover(access)).toEqual({ rolledBack: 0, delivered: 0, undoErrors: [] });
    const notes = this.notes();
    const tried = notes.filter(({ what }) => what === "try");
    const reading = await runtime.call({ name: "stored", arguments: { seats: tried.map(({ seat }) => seat) } }, access);
    expect(reading.status).toBe("ok");

    const whole = new Set<string | undefined>();
    for (const tx of new Set(tried.map((note) => note.tx))) {
      const own = notes.filter((note) => note.tx === tx);
      const find = (what: string) => own.find((note) => note.what === what);
      const seats = own.filter(({ what }) => what === "try").map(({ seat = "" }) => seat);
      const lastDone = (seat: string) => own.findLast((note) => note.seat === seat && /hold|release/.test(note.what));
      const found = {
        stored: seats.filter((seat) => (reading.value as string[]).includes(seat)),
        held: seats.filter((seat) => lastDone(seat)?.what === "hold"),
        sent: seats.filter((seat) => own.some((note) => note.what === "send" && note.seat === seat)),
      };
      // Only a commit that was asked for and never answered may have gone either way.
      const isWhole = find("committed") || (find("intend") && !find("refused") && found.stored.length > 0);
      const due = isWhole ? find("intend")?.seats : [];
      expect(found, `${tx}, after ${JSON.stringify(own)}`).toEqual({ stored: due, held: due, sent: due });
      if (isWhole) whole.add(tx);
    }
    expect(notes.filter(({ what, seat, key }) => what === "send" && key !== seat)).toEqual([]);

    for (const { id = "" } of notes.filter(({ what }) => what === "park")) {
      const mayHaveRun = notes.some((note) => note.what === "approve" && note.id === id);
      const allowed = mayHaveRun ? ["cancelled", "ok", "error", "unknown"] : ["cancelled"];
      expect(allowed).toContain((await runtime.resume(id, access)).status);
    }
    expect(await runtime.approvals.list(access)).toEqual([]);
    expect(await runtime.outbox.list(access)).toEqual([]);
    return whole;
  }
}

const leasesRunOut = () => sleep(LEASE_MS + 50);

/** One run: a kill, perhaps another in the middle of recovery, and a recovery. It gives the phases that were hit. */
async function killOnce(observer: Observer, seed: number): Promise<string[]> {
  const { between, pick } = new Random(seed);
  const run = new Run(observer);
  // Half are killed from outside at any moment. The others die just after entering a phase, so that short ones are hit.
  const phase = AIMS[(seed >> 1) % AIMS.length];
  const aim = seed % 2 === 0 ? undefined : { phases: [phase], after: between(0, 2) };
  const { child, ended } = run.start({ job: "work", seed, aim });
  const delay = between(0, 80);
  if (!aim) child.stdout.once("data", () => setTimeout(() => child.kill("SIGKILL"), delay));
  expect(await ended).toBe("SIGKILL");
  const [hit, before] = [run.cutShort(), run.notes()];
  const hits = hit.map(({ phase = "" }) => phase);
  await leasesRunOut();

  // What was cut short is still owed, so recovery is sure to come to it.
  const owed = ["delivery", "undo"].find((handler) => aim && hits.includes(handler));
  if (owed || seed % 4 === 0) {
    const target = owed ?? pick(["recover", "undo"]);
    const [phases, after] = [[target], owed || target === "recover" ? 0 : between(0, 2)];
    const recovery = run.start({ job: "recover", seed, aim: { phases, after } });
    expect(["SIGKILL", "done"]).toContain(await recovery.ended);
    hits.push(...run.cutShort(before.length).map(({ phase }) => (phase === "recover" ? phase : `recover's ${phase}`)));
    await leasesRunOut();
  }

  expect((await run.recover()).undoErrors).toEqual([]);
  const whole = await run.audit();
  for (const { tx } of hit.filter(({ phase }) => phase === "commit")) {
    const hadSent = before.some((note) => note.tx === tx && note.phase === "delivery");
    if (!hadSent) hits.push(whole.has(tx) ? "commit, stored and unsent" : "commit, not stored");
  }
  return [...new Set(hits)];
}

/**
 * Makes `runs` runs on the store at this location, and checks that every phase was hit.
 * It gives how many runs hit each.
 */
export async function checkKills(store: string, runs = 200): Promise<Record<string, number>> {
  const observer = new Observer(store);
  await observer.runtime.ready();
  const hits: Record<string, number> = {};
  const failures: unknown[] = [];
  let next = 0;
  const loop = async () => {
    while (next < runs && failures.length === 0) {
      const phases = await killOnce(observer, next++).catch((error: unknown) => void failures.push(error));
      for (const phase of phases ?? []) hits[phase] = (hits[phase] ?? 0) + 1;
    }
  };
  await Promise.all(Array.from({ length: RUNS_AT_ONCE }, loop));
  if (failures.length > 0) throw failures[0];

  const inRecovery = ["recover", "recover's undo", "recover's delivery"];
  const wanted = [...PHASES, ...inRecovery, "commit, stored and unsent", "commit, not stored"];
  const missed = wanted.filter((phase) => (hits[phase] ?? 0) < runs / 100);
  expect(missed, `The phases that were hit: ${JSON.stringify(hits)}`).toEqual([]);
  return hits;
}

/** Where an owner of a transaction of three steps can be frozen, and whether its transaction is then whole. */
export const FREEZES = [
  ["before the undo of B", false],
  ["before holding B", false],
  ["before the commit", false],
  ["before sending B", true],
] as const;

/** Freezes an owner, recovers its transaction, and wakes it. */
export async function checkFreeze(store: string, freezeAt: string, isWhole: boolean, tries = 3): Promise<void> {
  const observer = new Observer(store);
  await observer.runtime.ready();
  const run = new Run(observer);
  const { child, ended } = run.start({ job: "bookThree", freezeAt });
  await vi.waitUntil(() => run.notes().some(({ what }) => what === "frozen"), { timeout: 30_000, interval: 10 });
  const report = await vi.waitUntil(
    async () => {
      await leasesRunOut();
      const report = await run.recover().catch((error: { code: string }) => {
        // It was frozen in the instant of renewing its lease, with the store's lock.
        if (error.code === "store_unavailable" && tries > 1) return "locked" as const;
        throw error;
      });
      return (report === "locked" || report.rolledBack + report.delivered > 0) && report;
    },
    { timeout: 45_000 },
  );
  if (report === "locked") {
    child.kill("SIGKILL");
    return checkFreeze(store, freezeAt, isWhole, tries - 1);
  }
  expect(report).toEqual({ rolledBack: isWhole ? 0 : 1, delivered: isWhole ? 2 : 0, undoErrors: [] });
  await run.audit();

  child.kill("SIGCONT");
  expect(await ended).toBe("done");
  expect(run.notes().at(-1)).toEqual({ what: isWhole ? "committed" : "refused", tx: "tx" });
  expect((await run.audit()).has("tx")).toBe(isWhole);
}
