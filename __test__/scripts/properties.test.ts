// Random scripts, disturbed at random, do what plain JavaScript does with them, and do it once.

import { setTimeout as sleep } from "node:timers/promises";
import { type CallResult, type Runtime, tool } from "toolbay";
import { expect, test } from "vitest";
import { Random } from "../support/random.mjs";
import { open } from "../support/runtime.js";
import { run } from "../support/scripts.js";
import { onEveryStore } from "../support/stores.js";

const SEEDS = Number(process.env.TOOLBAY_SCRIPT_SEEDS ?? 25);
const NAMES = ["read", "pay", "refund"] as const;

/** An expression whose calls each have a key of their own. `scope` is an expression for the keys' prefix. */
function generate(random: Random, depth: number, scope: string): string {
  const inner = (index: number, within = scope) => generate(random, depth - 1, `${within} + ".${index}"`);
  const some = () => Array.from({ length: random.between(2, 3) }, (_, index) => inner(index)).join();
  switch (depth === 0 ? "call" : random.pick(["all", "race", "loop", "then", "timer"])) {
    case "all":
      return `Promise.all([${some()}])`;
    case "race":
      // Either may win, but the call that follows must go by the one that did.
      return `Promise.race([${some()}]).then(async (won) => won === await tools.${random.pick(NAMES)}({ key: ${scope} + "!", echo: won }) || typeof won === "object")`;
    case "loop":
      return `(async () => { const all = []; for (const i${depth} of [0, 1]) all.push(await ${inner(0, `${scope} + i${depth}`)}); return all; })()`;
    case "then":
      return `${inner(0)}.then(async (first) => [first, await ${inner(1)}])`;
    case "timer":
      return `new Promise((wake) => setTimeout(wake, 2)).then(() => ${inner(0)})`;
    default:
      return random.chance(0.2)
        ? `tools.refund({ key: ${scope} + " refused" }).catch((error) => error.status)`
        : `tools.${random.pick(NAMES)}({ key: ${scope} })`;
  }
}

type Input = { key: string; echo?: unknown };
const answerTo = ({ key, echo }: Input) => echo ?? key;

async function undisturbed(code: string) {
  const effects: string[] = [];
  const call = (name: string) => async (input: Input) => {
    if (input.key.endsWith("refused")) throw { status: "denied" };
    if (name !== "read") effects.push(input.key);
    return answerTo(input);
  };
  const value = await new Function("tools", code)(Object.fromEntries(NAMES.map((name) => [name, call(name)])));
  // The losers of races go on.
  for (let before = -1; before < effects.length; await sleep(30)) before = effects.length;
  return { value, effects: effects.sort() };
}

onEveryStore((newStore) => {
  test(`${SEEDS} random scripts end as undisturbed ones do`, { timeout: 60_000 + SEEDS * 2000 }, async () => {
    const store = newStore();
    let [random, effects] = [new Random(0), [] as string[]];
    const lost = new Map<string, unknown>();
    const tools = NAMES.map((name) =>
      tool({
        name,
        input: { type: "object", additionalProperties: true },
        annotations: { readOnly: name === "read" },
        needsApproval: name === "refund",
        async run(input, { id, finish }) {
          if (random.chance(0.5)) await sleep(random.between(0, 3));
          if (name !== "read") effects.push((input as Input).key);
          if (name !== "read" && random.chance(0.15)) lost.set(id, answerTo(input as Input));
          await finish(
            lost.has(id) ? { status: "unknown", message: "Lost." } : { status: "ok", value: answerTo(input as Input) },
          );
        },
      }),
    );
    const runtimes = Array.from({ length: store ? 3 : 1 }, () => open({ tools, store, scripts: true }));
    const any = (): Runtime => random.pick(runtimes);

    async function settleSome({ id, status, waitingFor = [] }: CallResult): Promise<void> {
      if (status === "unknown") {
        for (const call of waitingFor) await any().resolve(call, { status: "ok", value: lost.get(call) });
        return;
      }
      const chosen = (await any().approvals.list()).filter(({ parentId }) => parentId === id && random.chance(0.6));
      const decide = ({ id: call, input }: (typeof chosen)[number]) =>
        (input as Input).key.endsWith("refused")
          ? any().approvals.deny(call)
          : any().approvals.approve(call, { resume: random.chance(0.5) });
      await Promise.all([...chosen.map(decide), any().resume(id)]);
    }

    for (let seed = 1; seed <= SEEDS; seed++) {
      [random, effects] = [new Random(seed), []];
      const code = `return ${generate(random, random.between(1, 3), `"${seed}"`)};`;
      let result = await run(any(), code);
      while (result.status === "pending" || result.status === "unknown") {
        await settleSome(result);
        result = await any().resume(result.id);
      }
      const expected = await undisturbed(code);
      expect({ value: result.value, effects: effects.sort() }, `seed ${seed}: ${result.content}\n${code}`).toEqual(
        expected,
      );
    }
  });
});
