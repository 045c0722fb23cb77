// The program that `nodeEnv` starts. Its arguments are the folder of the package whose tools it serves, and the workspace.

import { writeSync } from "node:fs";
import { Socket } from "node:net";
import { environmentError } from "../../../define/environment.js";
import { loadImplementation } from "../../../packaged/load.js";
import type { LocalRunner } from "../local-runner.js";
import { type CallFrame, encodeFrame, Lines, type PrepareFrame, parseCallerFrame } from "../protocol/frames.js";
import { runnerCache } from "../protocol/runner-cache.js";
import { refusal, type Send, ServedCall } from "../protocol/served-call.js";

const [FROM_APP, TO_APP] = [3, 4];
const [folder, workspace = ""] = process.argv.slice(2);
const caches = new Map<string, ReturnType<typeof runnerCache>>();
let current: ServedCall | undefined;

/** It blocks, so that a frame is out before the tool can spin or crash, and an app that lags slows the tool down. */
const send: Send = (frame) => {
  const bytes = encodeFrame(frame);
  for (let written = 0; written < bytes.length; ) written += writeSync(TO_APP, bytes, written);
};

async function open({ implementation, options }: CallFrame | PrepareFrame): Promise<LocalRunner> {
  if (!implementation) throw environmentError("placement", "A child process runs only packaged tools.");
  // An earlier call may have left it, or the app may have made the folder anew.
  process.chdir(workspace);
  const key = JSON.stringify(implementation);
  const withOptions = caches.get(key) ?? runnerCache(await loadImplementation(implementation, folder));
  caches.set(key, withOptions);
  return withOptions(options);
}

async function serve(frame: CallFrame): Promise<void> {
  current = new ServedCall(frame, send);
  // Without this frame, the app kills the process.
  if (await current.run(() => open(frame))) send({ type: "idle" });
}

async function prepare(frame: PrepareFrame): Promise<void> {
  send(await open(frame).then(() => ({ type: "finish" }) as const, refusal));
  send({ type: "idle" });
}

const lines = new Lines();
new Socket({ fd: FROM_APP, readable: true, writable: false })
  .on("data", (chunk) => {
    for (const line of lines.take(chunk)) {
      const frame = parseCallerFrame(line);
      if (frame?.type === "call") void serve(frame);
      else if (frame?.type === "prepare") void prepare(frame);
      else if (frame) current?.receive(frame);
    }
  })
  .on("error", () => {})
  .on("close", () => process.exit());
