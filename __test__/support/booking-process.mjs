// Books seats in transactions, in a process of its own, until it is killed. See `transaction-crashes.ts`.
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime, defineTool } from "toolbay";
import { Random } from "./random.mjs";

const { job, store, ledger, tenantId, leaseMs, seed = 0, aim, freezeAt } = JSON.parse(process.argv[2]);
const random = new Random(seed);
const { between, chance, pick } = random;

/** The ledger is the outside world: what is written there has happened, whatever becomes of this process. */
const note = (what, fields) => appendFileSync(ledger, `${JSON.stringify({ what, ...fields })}\n`);
const dawdle = () => (chance(0.5) ? sleep(1) : undefined);

let spans = 0;
let entriesToLive = aim?.after;

/** Notes that the process is in a phase. If that is its aim, it dies up to 30 ms in, while the core works on. */
async function during(phase, tx, work) {
  const span = `${process.pid}/${++spans}`;
  note("enter", { phase, span, tx });
  const working = work();
  if (aim?.phases.includes(phase) && entriesToLive-- === 0) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10 ** (random.fraction() * 4 - 2.5) - 0.005);
    process.kill(process.pid, "SIGKILL");
  }
  try {
    return await working;
  } finally {
    note("leave", { span });
  }
}

async function reach(place) {
  if (place !== freezeAt) return;
  await sleep(20);
  note("frozen");
  process.kill(process.pid, "SIGSTOP");
}

const input = { type: "object", additionalProperties: true };

async function execute({ tx, seat, fails, contends, isAlone }, context) {
  note("try", { tx, seat });
  await reach(`before the undo of ${seat}`);
  await context.registerUndo(`release/${tenantId}`, { tx, seat });
  await reach(`before holding ${seat}`);
  note("hold", { tx, seat });
  await dawdle();
  await context.store.put(seat, tx);
  if (contends) await context.store.put("contended", tx);
  await context.stageEffect(`mail/${tenantId}`, { tx, seat }, seat);
  if (fails) throw new Error("The seat is broken.");
  if (isAlone) note("intend", { tx, seats: [seat] });
}

// Runs share a store, so each names its handlers after its tenant, and recovers nothing of the others in the background.
const runtime = createRuntime({
  store,
  limits: { leaseMs },
  tools: [
    defineTool({ name: "book", input, execute }),
    defineTool({ name: "book_gated", input, execute, needsApproval: true }),
  ],
  undo: {
    [`release/${tenantId}`]: ({ tx, seat }) =>
      during("undo", tx, async () => {
        await dawdle();
        note("release", { tx, seat });
        await dawdle();
      }),
  },
  effects: {
    [`mail/${tenantId}`]: ({ tx, seat }, { key }) =>
      during("delivery", tx, async () => {
        await reach(`before sending ${seat}`);
        await dawdle();
        note("send", { tx, seat, key });
        await dawdle();
      }),
  },
});

async function step(transaction, tx, seat) {
  const given = { tx, seat, fails: chance(0.15), contends: chance(0.1) };
  const name = chance(0.15) ? "book_gated" : "book";
  const result = await during("step", tx, () => transaction.call({ name, arguments: given }));
  if (result.status !== "pending") return result;
  note("park", { id: result.id });
  await during("parked", tx, () => sleep(between(1, 4)));
  note("approve", { id: result.id });
  try {
    await runtime.approvals.approve(result.id, { by: "operator" });
    return await during("step", tx, () => runtime.resume(result.id));
  } catch (error) {
    // On a starved machine the lease runs out, and a recovery cancels the step.
    if (error.code !== "conflict" && error.code !== "already_decided") throw error;
    return { status: "cancelled", error };
  }
}

async function commit(transaction, tx, seats) {
  note("intend", { tx, seats });
  try {
    await during("commit", tx, () => transaction.commit());
    note("committed", { tx });
  } catch (error) {
    if (error.code !== "conflict") throw error;
    note("refused", { tx });
  }
}

async function transact(tx) {
  const transaction = await runtime.begin({ tenantId });
  const seats = [];
  for (let tries = 0, wanted = between(1, 4); seats.length < wanted; tries++) {
    const seat = `${tx}/${tries}`;
    const { status, error } = await step(transaction, tx, seat);
    if (status === "ok") seats.push(seat);
    else if (error?.code !== "tool_error") return transaction.rollback();
    if (seats.length > 0 && chance(0.2)) {
      seats.length = between(0, seats.length - 1);
      await during("rewind", tx, () => transaction.rewind(seats.length + 1));
    }
  }
  return chance(0.15) ? during("rollback", tx, () => transaction.rollback()) : commit(transaction, tx, seats);
}

async function callAlone(tx) {
  const call = { name: "book", arguments: { tx, seat: `${tx}/0`, fails: chance(0.2), isAlone: true } };
  const { status } = await during("lone call", tx, () => runtime.call(call, { tenantId }));
  if (status === "ok") note("committed", { tx });
}

const JOBS = {
  async work() {
    let count = 0;
    const loop = async () => {
      for (;;) await pick([transact, transact, transact, callAlone])(`tx${++count}`);
    };
    await runtime.ready();
    process.stdout.write("working\n");
    await Promise.all([loop(), loop(), loop()]);
  },

  recover: () => during("recover", undefined, () => runtime.recover({ tenantId })),

  async bookThree() {
    const transaction = await runtime.begin({ tenantId });
    const seats = ["A", "B", "C"];
    for (const seat of seats) await transaction.call({ name: "book", arguments: { tx: "tx", seat } });
    await reach("before the commit");
    await commit(transaction, "tx", seats);
  },
};

await JOBS[job]();
await runtime.close();
