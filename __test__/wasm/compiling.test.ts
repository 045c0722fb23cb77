import { writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { createRuntime, loadComponent } from "toolbay";
import { expect, test } from "vitest";
import { folder, guestTool, inProcess, runtimeWith } from "../support/wasm.js";
import { branching, carriedLocals, doubling, manyLocals, nestedLoops, wideMemories } from "../support/wasm-bytes.js";

const COSTLY = {
  "one huge function": [() => branching(1, 200_000), /a function that is too large/],
  "many locals across many branches": [() => manyLocals(20_000, 20_000), /a function that is too large/],
  "deeply nested loops": [() => nestedLoops(5000), /a function that is too large/],
  "many locals changed in nested loops": [() => carriedLocals(200, 40_000), /a function that is too large/],
  "instances that double at each level": [() => doubling(60), /too many instances/],
  "many wide memories": [() => wideMemories(900), /too many instances, memories/],
} as const;

test.each(Object.entries(COSTLY))("a component with %s is refused before it is compiled", async (_, [make, cause]) => {
  const bytes = make();
  const refusal = { code: "limit_exceeded", message: expect.stringMatching(/would take.*limits.compileMs \(60000\)/) };
  await expect(loadComponent(bytes)).rejects.toMatchObject(refusal);
  const { error } = await runtimeWith({ tools: [guestTool(bytes)()] }).call({ name: "guest", arguments: {} });
  expect(error).toMatchObject(refusal);
  expect(error?.message).toMatch(cause);
});

test("the same shapes are compiled at a usual size", async () => {
  for (const bytes of [branching(1, 2000), manyLocals(300, 300), nestedLoops(50), doubling(5), wideMemories(1)]) {
    await expect(loadComponent(bytes)).rejects.toThrow(/built for another world/);
  }
});

test("past limits.compileMs every waiting call fails, the work stops, and other components load", async () => {
  // Each function takes a moment, and all of them minutes.
  const file = join(folder(), "slow.wasm");
  writeFileSync(file, nestedLoops(600, 200 * availableParallelism()));
  const program = `
    const slow = tool({ name: "slow", description: "Slow.", implementation: component(${JSON.stringify(file)}) });
    const runtime = createRuntime({ tools: [slow()], limits: { compileMs: 8000 } });
    const waiting = Promise.all([1, 2].map(() => runtime.call({ name: "slow" })));
    const other = await (await open(ECHO))({ a: 1 });
    const failed = [...(await waiting), await runtime.call({ name: "slow" })];
    for (let busy = true; busy; ) {
      const before = process.cpuUsage();
      await new Promise((resolve) => setTimeout(resolve, 500));
      busy = process.cpuUsage(before).user > 20_000;
    }
    console.log(JSON.stringify([other.status, ...failed.map(({ error }) => error.code + ": " + error.message)]));`;
  const failure = expect.stringMatching(
    /^limit_exceeded: .* takes too long to compile: over limits.compileMs \(8000\)/,
  );
  expect(await inProcess(program, { env: { TOOLBAY_CACHE_DIR: folder() } })).toEqual(["ok", failure, failure, failure]);
}, 60_000);

test("loadComponent takes the limit too, and a wrong one is refused", async () => {
  await expect(loadComponent(nestedLoops(1000), { limits: { compileMs: 2000 } })).rejects.toThrow("compileMs (2000)");
  await expect(loadComponent(doubling(1), { limits: { compilMs: 1 } as never })).rejects.toThrow(/compilMs.*compileMs/);
  expect(() => createRuntime({ limits: { compileMs: 0 } })).toThrow("limits.compileMs must be above 0");
});
