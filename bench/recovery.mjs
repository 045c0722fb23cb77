// That a channel which is down holds up neither `recover()` nor the undos that are owed beside its effects.
//
//   node bench/recovery.mjs
//
// Every result is checked. The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime, defineTool } from "toolbay";
import { inFlight, onStores } from "./stores.mjs";

const [STUCK, UNDOS] = [[0, 100, 1000], 20];
const tools = [
  defineTool({ name: "mail", execute: (_, context) => context.stageEffect("mail", 1) }),
  defineTool({
    name: "book",
    async execute(_, context) {
      await context.registerUndo("release", 1);
      throw new Error("Full.");
    },
  }),
];
const refuse = () => Promise.reject(new Error("It is down."));
// Each stuck effect is warned of.
process.removeAllListeners("warning");

async function measure(kind, newStore) {
  console.log(`\nrecover() on ${kind}, with ${UNDOS} undos owed`);
  for (const [how, mail] of Object.entries({ refuses: refuse, "refuses after 10 ms": () => sleep(10).then(refuse) })) {
    let most;
    for (const stuck of STUCK) {
      const store = newStore();
      const earlier = createRuntime({ tools, store, undo: { release: refuse }, effects: { mail: refuse } });
      await inFlight(stuck + UNDOS, 64, (n) => earlier.call({ name: n < stuck ? "mail" : "book", arguments: {} }));
      await earlier.close();

      const undoneAt = [];
      const runtime = createRuntime({
        store,
        undo: { release: () => void undoneAt.push(performance.now()) },
        effects: { mail },
      });
      assert.equal((await runtime.outbox.list()).length, stuck);
      const start = performance.now();
      await runtime.recover();
      const [undone, all] = [undoneAt.at(-1) - start, performance.now() - start];
      assert.equal(undoneAt.length, UNDOS);
      await runtime.close();
      // The undos share the store with the effects, and must lose less to them than one pause between attempts.
      most ??= 2 * undone + 100;
      console.log(
        `  ${stuck} effects on a channel that ${how}: undone after ${undone.toFixed(0)} ms`,
        `(at most ${most.toFixed(0)}: ${undone <= most ? "met" : "MISSED"}), all tried after ${all.toFixed(0)} ms`,
      );
      if (undone > most) process.exitCode = 1;
    }
  }
}

await onStores(["SQLite", "PostgreSQL"], measure);
