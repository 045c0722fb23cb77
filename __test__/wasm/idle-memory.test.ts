// The memory of a burst of guests is given back, and the slots that it was in still work.
import { expect, test } from "vitest";
import { script } from "../support/runtime.js";

test.runIf(process.platform === "linux")("a burst's memory is given back", { timeout: 180_000 }, async () => {
  const { stdout, stderr } = await script(`
    import { setTimeout as sleep } from "node:timers/promises";
    import { createRuntime, loadSandboxed } from "toolbay";
    const { hoard } = await loadSandboxed("./bench/javascript/hoard.mjs");
    const runtime = createRuntime({ tools: [hoard()] });
    const call = async () => (await runtime.call({ name: "hoard", arguments: { waitMs: 1000 } })).value;
    const burst = async () => [...new Set(await Promise.all(Array.from({ length: 100 }, call)))];
    await call();
    const before = process.memoryUsage.rss();
    const first = await burst();
    while (process.memoryUsage.rss() > before + 80 * 2 ** 20) await sleep(200);
    console.log(JSON.stringify([first, await burst()]));
    await runtime.close();`);
  expect(stdout.trim(), stderr).toBe(JSON.stringify([[2 ** 21], [2 ** 21]]));
});
