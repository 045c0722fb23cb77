/** Runs a test's own functions in the JavaScript sandbox. They go as text, so they can't use the test's variables. */
import * as buffer from "node:buffer";
import * as crypto from "node:crypto";
import * as fs from "node:fs/promises";
import path from "node:path";
import * as timers from "node:timers/promises";
import * as url from "node:url";
import { type CallResult, loadSandboxed, wasmEnv } from "toolbay";
import { root, runtimeWith } from "./wasm.js";

const modules = { buffer, crypto, fs, path, timers, url };

export type Work<Given = undefined> = (node: typeof modules, given: Given) => unknown;

let loaded: ReturnType<typeof loadSandboxed> | undefined;

export async function guest(grants: Parameters<typeof wasmEnv>[0] = {}, timeoutMs = 20_000) {
  loaded ??= loadSandboxed(path.join(root, "__test__/fixtures/evaluate.mjs"));
  const { evaluate } = await loaded;
  if (evaluate === undefined) throw new Error("The fixture has no tool.");
  const runtime = runtimeWith({ tools: [evaluate({ env: wasmEnv(grants) })], limits: { timeoutMs } });
  await runtime.ready();
  const call = <Given>(work: Work<Given>, given?: Given): Promise<CallResult> =>
    runtime.call({ name: "evaluate", arguments: { source: `${work}`, given } });
  /** What the function gave, in a call that must succeed. */
  const run = async <Given>(work: Work<Given>, given?: Given): Promise<unknown> => {
    const result = await call(work, given);
    if (result.status !== "ok") throw new Error(`The guest ended as ${result.status}: ${result.error?.message}`);
    return JSON.parse((result.value as { json: string }).json);
  };
  return { runtime, call, run };
}

/** What the function gives in Node itself, as JSON. */
export async function inNode<Given>(work: Work<Given>, given?: Given): Promise<unknown> {
  return JSON.parse(JSON.stringify(await work(modules, given as Given)));
}
