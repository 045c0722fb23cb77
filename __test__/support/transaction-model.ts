/** Plays random moves on a real runtime and on the reference, and compares the two after each. */
import { randomUUID } from "node:crypto";
import { createRuntime, defineTool, type EffectHandler, type Runtime, ToolError, type Transaction } from "toolbay";
import { expect, vi } from "vitest";
import { Random } from "./random.mjs";
import { type Op, ReferenceLadder, ReferenceTransaction, ReferenceWorld } from "./transaction-reference.js";

const KEYS = ["a", "b", "c", "é/d", "e", "f"];
const VALUES = [0, null, false, "", "text", [1, [2]], { deep: { er: true } }];
const FAILURES = {
  plain: () => new Error("It broke."),
  blaming: () => new Error('Key (owner_id)=(x) is not present in table "owners".'),
  retryable: () => ToolError.failed("Busy.", { retryable: true }),
};

/** What a run must have met for its passing to mean anything. */
const SITUATIONS = `step reference bad-arguments failure jump back-up abort rewind rollback commit conflict stale-read
  reused-key  repeated-key lone-call lone-failure approved denied parked-and-rewound parked-and-rolled-back ended`.split(
  /\s+/,
);

interface Input {
  id: string;
  ops: Op[];
  fails?: keyof typeof FAILURES;
  carried?: unknown;
  ownerId?: string;
}

interface Pair {
  readonly name: string;
  readonly real: Transaction;
  readonly reference: ReferenceTransaction;
  readonly ladder: ReferenceLadder | undefined;
  readonly failureRate: number;
  parked?: { readonly id: string; readonly input: Input } | undefined;
}

function runtimeOn(store: string | undefined, happenings: string[]): Runtime {
  const fields = { input: { type: "object", additionalProperties: true } } as const;
  const execute: Parameters<typeof defineTool>[0]["execute"] = async (given, context) => {
    const { id, ops, fails, carried } = given as Input;
    const seen: unknown[] = [];
    for (const op of ops) {
      if (op.do === "get")
        seen.push(await context.store.get(op.key).then((got) => (got === undefined ? "missing" : got)));
      else if (op.do === "put") await context.store.put(op.key, op.value);
      else if (op.do === "delete") await context.store.delete(op.key);
      else if (op.do === "stage") await context.stageEffect(op.channel, op.label, op.key);
      else if (op.do === "undo") {
        const undo = await context.registerUndo("record", { label: op.label });
        if (op.amended) await undo.amend({ mark: "+" });
      }
    }
    if (fails) throw FAILURES[fails]();
    return { id, seen, carried };
  };
  const channel =
    (name: string): EffectHandler =>
    (label, { tenantId, key }) =>
      happenings.push(`${tenantId} sends ${label} on ${name} as ${key}`);
  return createRuntime({
    ...(store === undefined ? {} : { store }),
    tools: [
      defineTool({ name: "free", ...fields, execute }),
      defineTool({ name: "gated", ...fields, execute, needsApproval: true }),
    ],
    undo: {
      record: ({ label, mark = "" }: { label: string; mark?: string }, { tenantId }) =>
        happenings.push(`${tenantId} undoes ${label}${mark}`),
    },
    effects: { mail: channel("mail"), hook: channel("hook") },
  });
}

class Game {
  readonly moves: string[] = [];
  readonly #world = new ReferenceWorld();
  readonly #happenings: string[] = [];
  readonly #tenants = ["north", "south"].map((name) => `${name}-${randomUUID().slice(0, 8)}`);
  readonly #pairs: Pair[] = [];
  readonly #runtime: Runtime;
  #count = 0;

  constructor(
    store: string | undefined,
    readonly random: Random,
    readonly met: Set<string>,
  ) {
    this.#runtime = runtimeOn(store, this.#happenings);
  }

  async play(moves: number): Promise<void> {
    try {
      for (let move = 0; move < moves; move++) {
        await this.#move();
        this.#compare();
      }
      for (const pair of this.#pairs) if (pair.reference.status === "open") await this.#rollback(pair);
      for (const tenantId of this.#tenants) {
        await this.#alone(tenantId, { id: "last", ops: KEYS.map((key) => ({ do: "get", key })) });
        await this.#recoverNothing(tenantId);
      }
      this.#compare();
    } finally {
      await this.#runtime.close({ graceMs: 0 });
    }
  }

  #compare(): void {
    expect(this.#happenings).toEqual(this.#world.happenings);
    for (const { real, reference } of this.#pairs) {
      expect([real.status, real.nextStep]).toEqual([reference.status, reference.nextStep]);
    }
  }

  /** A failed call doesn't wait long for its undos, which a busy machine may be slow to start. */
  async #undosOfFailure(): Promise<void> {
    const haveRun = () => this.#happenings.length >= this.#world.happenings.length;
    await vi.waitUntil(haveRun, { interval: 1, timeout: 5000 }).catch(() => {});
  }

  #note(situation: string, ...details: unknown[]): void {
    this.met.add(situation);
    this.moves.push([situation, ...details.map((detail) => JSON.stringify(detail))].join(" "));
  }

  async #move(): Promise<void> {
    const { chance, pick, between } = this.random;
    const tenantId = pick([0, 0, 0, 1].map((index) => this.#tenants[index] as string));
    if (chance(0.12)) return this.#alone(tenantId, this.#input(0.25, true));
    if (chance(0.02)) return this.#recoverNothing(tenantId);
    const pair = this.#pairs[between(0, 2)];
    if (!pair) return this.#begin(tenantId);
    if (pair.reference.status !== "open") return this.#retire(pair);
    if (pair.parked && chance(0.65)) return this.#decide(pair, pair.parked);
    if (chance(pair.parked ? 0.6 : 0.07)) return this.#rewind(pair, between(1, pair.reference.nextStep));
    if (pair.parked || chance(0.03)) return this.#rollback(pair);
    if (chance(0.14)) return this.#commit(pair);
    if (chance(0.05)) return this.#badStep(pair);
    return chance(0.12) ? this.#park(pair) : this.#step(pair);
  }

  /** `isAlone` lets its effects reuse a key, which within one transaction would cut a step short. */
  #input(failureRate: number, isAlone = false): Input {
    const { chance, pick, between } = this.random;
    // Few keys are in use at a time, so that they repeat; and they move on, so that there are always unsent ones.
    const era = Math.floor(this.#count / 40);
    const version = isAlone && chance(0.3) ? "other" : "usual";
    const ops = Array.from({ length: between(0, 5) }, (): Op => {
      const [key, label] = [pick(KEYS), `#${++this.#count}`];
      const effect = `key-${era + between(0, 1)}`;
      return pick<Op>([
        { do: "get", key },
        { do: "get", key },
        { do: "put", key, value: chance(0.7) ? label : pick(VALUES) },
        { do: chance(0.4) ? "delete" : "get", key },
        { do: "undo", label, amended: chance(0.3) },
        { do: "stage", channel: pick(["mail", "mail", "mail", "hook"]), key: effect, label: `${version} ${effect}` },
      ]);
    });
    const input = { id: `id-${++this.#count}`, ops };
    return chance(failureRate) ? { ...input, fails: pick(["plain", "plain", "blaming", "retryable"]) } : input;
  }

  async #begin(tenantId: string): Promise<void> {
    const [name, onFailure] = [`tx${++this.#count}`, this.random.pick(["step", "rewind"])];
    this.#note("begin", name, tenantId, onFailure);
    const real = await this.#runtime.begin({ tenantId, onFailure, references: true });
    const ladder = onFailure === "rewind" ? new ReferenceLadder() : undefined;
    const reference = new ReferenceTransaction(this.#world, tenantId);
    this.#pairs.push({ name, real, reference, ladder, failureRate: this.random.pick([0.15, 0.3, 0.7]) });
  }

  async #step({ name, real, reference, ladder, failureRate }: Pair): Promise<void> {
    const { chance, between } = this.random;
    const step = reference.nextStep;
    const input = this.#input(failureRate);
    const source = between(1, step - 1);
    const earlier = reference.steps[source - 1]?.output;
    let carried: unknown;
    if (earlier && chance(0.4)) {
      this.met.add("reference");
      const mark = `\${steps.${source}.seen}`;
      const inText = [`$${mark} is ${mark}`, `${mark} is ${JSON.stringify(earlier.seen)}`];
      [input.carried, carried] = chance(0.5) ? [mark, earlier.seen] : inText;
    }
    const producer = earlier && input.fails === "blaming" ? source : undefined;
    if (earlier && producer) input.ownerId = chance(0.5) ? `\${steps.${source}.id}` : earlier.id;

    this.#note(input.fails ? "failure" : "step", name, input);
    const result = await real.call({ name: "free", arguments: input });
    const output = reference.run(input.id, input.ops);
    if (!input.fails) {
      ladder?.succeeded(step);
      expect(result).toMatchObject({ status: "ok", step, nextStep: step + 1, undoErrors: [] });
      return expect(result.value).toEqual({ ...output, carried });
    }
    const allowed = ladder && input.fails !== "retryable" ? ladder.failed(step, producer) : [step];
    const taken = real.status === "aborted" ? "abort" : result.nextStep;
    expect(allowed).toContain(taken);
    expect(result).toMatchObject({ status: "error", step, error: { code: "tool_error" }, undoErrors: [] });
    if (taken === "abort") reference.end("aborted");
    else reference.rewind(taken);
    if (taken !== step) this.met.add(taken === "abort" ? taken : producer ? "jump" : "back-up");
    await this.#undosOfFailure();
  }

  async #badStep({ name, real, reference }: Pair): Promise<void> {
    const step = reference.nextStep;
    const text = this.random.pick(['{"id":', JSON.stringify({ ...this.#input(0), carried: `\${steps.${step}.id}` })]);
    this.#note("bad-arguments", name, text);
    const result = await real.call({ name: "free", arguments: text });
    expect(result).toMatchObject({ error: { code: "invalid_input" }, step, nextStep: step });
  }

  async #park(pair: Pair): Promise<void> {
    const input = this.#input(0.25);
    // `resume` doesn't wait for the runtime to go back, so there would be no moment at which to compare.
    if (input.fails && pair.ladder) input.fails = "retryable";
    this.#note("park", pair.name, input);
    const result = await pair.real.call({ name: "gated", arguments: input });
    expect(result).toMatchObject({ status: "pending", step: pair.reference.nextStep });
    pair.parked = { id: result.id, input };
  }

  async #decide(pair: Pair, { id, input }: NonNullable<Pair["parked"]>): Promise<void> {
    const isApproved = this.random.chance(0.7);
    this.#note(isApproved ? "approved" : "denied", pair.name);
    pair.parked = undefined;
    await this.#runtime.approvals[isApproved ? "approve" : "deny"](id, { by: "operator" });
    const result = await this.#runtime.resume(id);
    if (!isApproved) return expect(result.status).toBe("denied");
    const step = pair.reference.nextStep;
    const output = pair.reference.run(input.id, input.ops);
    expect([result.status, result.value]).toEqual(input.fails ? ["error", undefined] : ["ok", output]);
    if (input.fails) pair.reference.rewind(step);
    else pair.ladder?.succeeded(step);
    await this.#undosOfFailure();
  }

  async #expectCalledOff(pair: Pair, situation: string): Promise<void> {
    if (!pair.parked) return;
    const { id } = pair.parked;
    pair.parked = undefined;
    this.met.add(situation);
    await expect(this.#runtime.approvals.approve(id, { by: "operator" })).rejects.toMatchObject({
      code: "already_decided",
    });
    expect((await this.#runtime.resume(id)).status).toBe("cancelled");
  }

  async #rewind(pair: Pair, step: number): Promise<void> {
    this.#note("rewind", pair.name, step);
    pair.reference.rewind(step);
    expect(await pair.real.rewind(step)).toEqual({ nextStep: step, undoErrors: [] });
    await this.#expectCalledOff(pair, "parked-and-rewound");
  }

  async #rollback(pair: Pair): Promise<void> {
    this.#note("rollback", pair.name);
    pair.reference.end("rolled_back");
    expect(await pair.real.rollback()).toEqual({ nextStep: 1, undoErrors: [] });
    await this.#expectCalledOff(pair, "parked-and-rolled-back");
  }

  async #commit({ name, real, reference }: Pair): Promise<void> {
    const staged = reference.steps.flatMap(({ ops }) => ops).filter((op) => op.do === "stage").length;
    const delivered = reference.commit();
    this.#note(typeof delivered === "string" ? delivered : "commit", name);
    if (typeof delivered === "string") return expect(real.commit()).rejects.toMatchObject({ code: "conflict" });
    if (delivered < staged) this.met.add("repeated-key");
    expect(await real.commit()).toEqual({ delivered, undelivered: 0 });
  }

  /** One that has ended does nothing more. */
  async #retire(pair: Pair): Promise<void> {
    this.#note("ended", pair.name);
    expect((await pair.real.call({ name: "free", arguments: this.#input(0) })).error?.code).toBe("conflict");
    await expect(pair.real.commit()).rejects.toMatchObject({ code: "conflict" });
    await expect(pair.real.rewind(1)).rejects.toMatchObject({ code: "conflict" });
    this.#compare();
    this.#pairs.splice(this.#pairs.indexOf(pair), 1);
  }

  async #alone(tenantId: string, input: Input): Promise<void> {
    this.#note(input.fails ? "lone-failure" : "lone-call", tenantId, input);
    const result = await this.#runtime.call({ name: "free", arguments: input }, { tenantId });
    const reference = new ReferenceTransaction(this.#world, tenantId);
    const output = reference.run(input.id, input.ops);
    if (input.fails) reference.end("rolled_back");
    else if (typeof reference.commit() === "number")
      return expect([result.status, result.value]).toEqual(["ok", output]);
    expect([result.status, result.error?.code]).toEqual(["error", input.fails ? "tool_error" : "conflict"]);
    await this.#undosOfFailure();
  }

  async #recoverNothing(tenantId: string): Promise<void> {
    this.#note("recover", tenantId);
    expect(await this.#runtime.recover({ tenantId })).toEqual({ rolledBack: 0, delivered: 0, undoErrors: [] });
    expect(await this.#runtime.outbox.list({ tenantId })).toEqual([]);
  }
}

/** Plays a game for each seed, or for `TOOLBAY_SEED` alone. Games have tenants of their own, so they can share a store. */
export async function checkAgainstReference(store: string | undefined, games: number, moves = 120): Promise<void> {
  const only = process.env.TOOLBAY_SEED;
  const met = new Set<string>();
  for (const seed of only ? [Number(only)] : Array(games).keys()) {
    const game = new Game(store, new Random(seed), met);
    await game.play(moves).catch((error: Error) => {
      error.message += `\nRepeat it with TOOLBAY_SEED=${seed}. Its last moves:\n${game.moves.slice(-12).join("\n")}`;
      throw error;
    });
  }
  if (!only) expect(SITUATIONS.filter((situation) => !met.has(situation))).toEqual([]);
}
