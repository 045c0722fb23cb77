// The JavaScript engine, which turns a bundle into a component. Its source is in guests/javascript.

import { readFileSync } from "node:fs";
import { Bridge } from "../../runtime/bridge/bridge.js";
import { wholeMs } from "../../runtime/options.js";
import type { Limits } from "../../runtime/types.js";
import { ownPath } from "../../shared/own-package.js";

const engineFile = (name: string): string => ownPath(`dist/engine/${name}`);

/** Changes whenever the engine or its globals do. */
export function engineDigest(): string {
  return readFileSync(engineFile("digest"), "utf8");
}

/**
 * Evaluates a bundle in the sandbox, with nothing granted, and gives a component that starts from the state it left.
 * The bundle is the body of an async function, whose `__toolbay` is in guests/javascript/js/main.ts.
 */
export async function snapshot(
  bundle: string,
  limits: Pick<Limits, "memoryBytes" | "compileMs" | "componentBytes"> = {},
): Promise<Uint8Array> {
  const engine = readFileSync(engineFile("engine.wasm"));
  const globals = readFileSync(engineFile("globals.js"), "utf8");
  const bridge = new Bridge({ limits: wholeMs(limits) });
  const base64 = await bridge.operate<string>((token) =>
    bridge.native.wasm.snapshot(bridge.runtimeId, token, engine, globals, bundle),
  );
  return Buffer.from(base64, "base64");
}
