// What one call to a wasm tool costs: beside Extism, jco and a Worker, and beside the same call made in Rust.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";
import { component, createRuntime, tool } from "toolbay";
import { z } from "zod";
import { cargo, targetDir } from "../scripts/toolchain.mjs";
import { printRace, race } from "./measure.mjs";
import { installPeers } from "./peers/install.mjs";

const GUEST = new URL("../guests/echo.wasm", import.meta.url);
const FINISHER = new URL("../guests/finisher.wasm", import.meta.url);
const TEXT = JSON.stringify({ city: "Lisbon", days: 3, units: "metric", detail: true });
/** Calls in one go, where asking for each would show in the time. */
const BATCH = 2048;

installPeers();
cargo("build", ["--quiet", "--example", "echo_rate"]);

const forecast = z.object({
  city: z.string(),
  days: z.number().int(),
  units: z.enum(["metric", "imperial"]),
  detail: z.boolean(),
});
const runtime = createRuntime({
  tools: [
    tool({ name: "echo", input: { type: "object" }, implementation: component(GUEST) }),
    tool({ name: "forecast", input: forecast, implementation: component(FINISHER) }),
  ],
});
await runtime.ready();
const call = () => runtime.call({ name: "echo", arguments: TEXT });
const read = (result) => result.content;

async function besidePeers() {
  const { extism } = await import("./peers/extism.mjs");
  const { jco } = await import("./peers/jco.mjs");
  const plugins = await extism(TEXT);
  const transpiled = await jco(GUEST, TEXT);
  const tuned = await jco(GUEST, TEXT, { perfSyncFastPath: true });
  const worker = new Worker(
    "const { parentPort } = require('node:worker_threads'); parentPort.on('message', (text) => parentPort.postMessage(text));",
    { eval: true },
  );
  let onReply;
  worker.on("message", (text) => onReply(text));
  const roundTrip = () =>
    new Promise((resolve) => {
      onReply = resolve;
      worker.postMessage(TEXT);
    });

  const contenders = {
    "a message round trip to a reused Worker": { run: roundTrip },
    "Toolbay, fresh, with a Zod schema and finish": {
      run: () => runtime.call({ name: "forecast", arguments: TEXT }),
      read,
    },
    "Toolbay, fresh, a bare echo": { run: call, read },
    "Extism, fresh": plugins.fresh,
    "jco, fresh": transpiled.fresh,
    "Extism, reused, in a worker with a timeout": plugins.inWorker,
    "Extism, reused": plugins.reused,
    "jco, reused": transpiled.reused,
    "jco, reused, with perfSyncFastPath": tuned.reused,
  };
  printRace("A wasm echo, awaited from JavaScript, in a fresh or a reused instance", await race(contenders, TEXT));
  await Promise.all([worker.terminate(), plugins.close()]);
}

async function besideRust() {
  const program = join(targetDir, "release/examples/echo_rate");
  const rust = spawn(program, [fileURLToPath(GUEST), TEXT], { stdio: ["pipe", "pipe", "inherit"] });
  const answers = createInterface(rust.stdout)[Symbol.asyncIterator]();
  async function inRust() {
    rust.stdin.write(`${BATCH}\n`);
    return (await answers.next()).value;
  }
  async function loop() {
    for (let count = 1; count < BATCH / 64; count++) if (read(await call()) !== TEXT) return "a wrong output";
    return read(await call());
  }
  const contenders = {
    "Engine::call in Rust, one at a time, on one thread": { run: inRust, count: BATCH },
    "Toolbay from JavaScript, 64 in flight": {
      run: () => Promise.all(Array.from({ length: 64 }, loop)),
      read: (outputs) => [...new Set(outputs)].join(),
      count: BATCH,
    },
  };
  printRace("A wasm echo in a fresh instance, by the time between results", await race(contenders, TEXT));
  rust.stdin.end();
  await once(rust, "exit");
}

await besideRust();
await besidePeers();
